"""Products and powers of vectors and matrices."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence

import rushlight as rl
from rushlight._core import Tensor
from rushlight._ops.arguments import as_ints, require_floating, require_ndim, require_same_dtype, widened
from rushlight._ops.operator import in_float32, operator

from ._matrices import identity_like, require_matrices
from ._solvers import inv

# For a matrix whose norm is at most 1, the rest of the exponential's series is below float64's precision.
_SERIES_TERMS = 18


@operator
def cross(input: Tensor, other: Tensor, *, dim: int = -1) -> Tensor:
    """The cross products of the vectors along `dim`."""
    return rl.cross(input, other, dim)


@operator
def diagonal(A: Tensor, *, offset: int = 0, dim1: int = -2, dim2: int = -1) -> Tensor:
    """A view of a diagonal, by default of the last two dimensions."""
    return A.diagonal(offset, dim1, dim2)


@operator
def vecdot(x: Tensor, y: Tensor, *, dim: int = -1) -> Tensor:
    """The dot products of the vectors along `dim`, after broadcasting."""
    require_floating("linalg.vecdot", x)
    require_same_dtype("linalg.vecdot", x, y)
    return (widened(x) * y).sum(dim).to(x.dtype)


@operator
def matrix_power(input: Tensor, n: int) -> Tensor:
    """The `n`th power, by repeated squaring. A negative `n` takes powers of the inverse."""
    require_matrices("linalg.matrix_power", input, square=True)
    (n,) = as_ints(n)
    if n < 0:
        input, n = inv(input), -n
    if n == 0:
        return input.clone().copy_(identity_like(input))
    result = input.clone() if n == 1 else input
    for bit in f"{n:b}"[1:]:
        result = result @ result @ input if bit == "1" else result @ result
    return result


@operator
@in_float32
def matrix_exp(A: Tensor) -> Tensor:
    """The matrix exponential: the series for each matrix scaled down by a power of two, squared that many times."""
    require_matrices("linalg.matrix_exp", A, square=True)
    require_floating("linalg.matrix_exp", A)
    if A.numel() == 0:
        return A.clone()
    matrices = widened(A)
    norms = matrices.detach().abs().sum(-2, keepdim=True).amax(-1, keepdim=True)
    halvings = norms.log2().ceil().nan_to_num(0, 0, 0).clamp_min(0)
    scaled = matrices / halvings.exp2()
    result = identity = identity_like(scaled)
    for term in range(_SERIES_TERMS, 0, -1):
        result = identity.add(scaled @ result, alpha=1 / term)
    for done in range(int(halvings.max())):
        result = rl.where(halvings > done, result @ result, result)
    return result.to(A.dtype)


@operator
def multi_dot(tensors: Sequence[Tensor]) -> Tensor:
    """The product of two or more matrices, bracketed for the least work. The first and the last may be vectors."""
    if len(tensors) < 2:
        raise RuntimeError(f"linalg.multi_dot: needs at least two tensors, found {len(tensors)}")
    for place, tensor in enumerate(tensors):
        require_ndim("linalg.multi_dot", tensor, 1 if place in (0, len(tensors) - 1) else 2, 2)
    sizes = [math.prod(tensors[0].shape[:-1]), *map(len, tensors[1:]), math.prod(tensors[-1].shape[1:])]

    @functools.cache
    def cheapest(start: int, stop: int) -> tuple[int, int]:
        """The cost of multiplying `tensors[start:stop]`, and where to cut it."""
        options = (
            (cheapest(start, cut)[0] + cheapest(cut, stop)[0] + sizes[start] * sizes[cut] * sizes[stop], cut)
            for cut in range(start + 1, stop)
        )
        return min(options, default=(0, start))

    def product(start: int, stop: int) -> Tensor:
        cut = cheapest(start, stop)[1]
        return tensors[start] if cut == start else product(start, cut) @ product(cut, stop)

    return product(0, len(tensors))
