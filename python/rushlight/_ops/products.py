"""Products of vectors and matrices."""

from __future__ import annotations

import rushlight as rl
from rushlight._core import Tensor, kernels, runtime

from .arguments import Number, require_ndim, require_same_dtype, widened
from .operator import function_and_method, with_in_place


@function_and_method
def vdot(input: Tensor, other: Tensor) -> Tensor:
    """`dot`, since every dtype is real."""
    return input.dot(other)


@function_and_method
def outer(input: Tensor, vec2: Tensor) -> Tensor:
    """The matrix of products of each element of one vector with each of another."""
    require_ndim("outer", input, 1, 1)
    require_ndim("outer", vec2, 1, 1)
    return input.unsqueeze(1) * vec2


@function_and_method
def inner(input: Tensor, other: Tensor) -> Tensor:
    """The dot products along the last dimension of each tensor, for every pair of leading indices."""
    if not (input.ndim and other.ndim):
        return input * other
    if input.size(-1) != other.size(-1):
        raise RuntimeError(f"inner: the last sizes of {tuple(input.shape)} and {tuple(other.shape)} must match")
    return rl.tensordot(input, other, ([-1], [-1]))


@function_and_method
def kron(input: Tensor, other: Tensor) -> Tensor:
    """The Kronecker product: a copy of `other` scaled by each element of `input`."""
    ndim = max(input.ndim, other.ndim)
    coarse, fine = ((1,) * (ndim - tensor.ndim) + tuple(tensor.shape) for tensor in (input, other))
    left = input.reshape([size for count in coarse for size in (count, 1)])
    right = other.reshape([size for count in fine for size in (1, count)])
    return (left * right).reshape([a * b for a, b in zip(coarse, fine, strict=True)])


def _accumulate(name: str, input: Tensor, product: Tensor, beta: Number, alpha: Number) -> Tensor:
    """`beta * input + alpha * product`, where a `beta` of zero leaves out even NaNs."""
    if input.dtype != product.dtype and runtime.get_autocast(input.device.type) is not None:
        input = input.to(product.dtype)
    require_same_dtype(name, input, product)
    if not product.is_floating_point():
        beta, alpha = (bool(factor) if product.dtype == rl.bool else int(factor) for factor in (beta, alpha))
    else:
        alpha = alpha * 1  # `add` takes no bool here
    if beta != 1:
        input = input.masked_fill(rl.ones_like(input, dtype=rl.bool), 0) if beta == 0 else widened(input) * beta
    return input.expand(product.shape).add(product, alpha=alpha).to(product.dtype)


@with_in_place
@function_and_method
def addmm(input: Tensor, mat1: Tensor, mat2: Tensor, *, beta: Number = 1, alpha: Number = 1) -> Tensor:
    """`beta * input + alpha * (mat1 @ mat2)` for matrices."""
    is_layer = beta == alpha == 1 and mat1.ndim == mat2.ndim == 2 and input.shape == mat2.shape[1:]
    if is_layer and input.is_floating_point():
        return kernels.linear(mat1, mat2.t(), input)
    return _accumulate("addmm", input, mat1.mm(mat2), beta, alpha)


@with_in_place
@function_and_method
def addmv(input: Tensor, mat: Tensor, vec: Tensor, *, beta: Number = 1, alpha: Number = 1) -> Tensor:
    """`beta * input + alpha * (mat @ vec)`."""
    return _accumulate("addmv", input, mat.mv(vec), beta, alpha)


@with_in_place
@function_and_method
def addr(input: Tensor, vec1: Tensor, vec2: Tensor, *, beta: Number = 1, alpha: Number = 1) -> Tensor:
    """`beta * input + alpha * outer(vec1, vec2)`."""
    product = outer(vec1, vec2)
    dtype = rl.promote_types(input.dtype, product.dtype)
    if not dtype.is_floating_point and (isinstance(beta, float) or isinstance(alpha, float)):
        raise RuntimeError(f"addr: beta and alpha must be integers for {dtype} tensors, found {beta} and {alpha}")
    return _accumulate("addr", input.to(dtype), product.to(dtype), beta, alpha)


@with_in_place
@function_and_method
def baddbmm(input: Tensor, batch1: Tensor, batch2: Tensor, *, beta: Number = 1, alpha: Number = 1) -> Tensor:
    """`beta * input + alpha * (batch1 @ batch2)` for batches of matrices."""
    return _accumulate("baddbmm", input, batch1.bmm(batch2), beta, alpha)


@with_in_place
@function_and_method
def addbmm(input: Tensor, batch1: Tensor, batch2: Tensor, *, beta: Number = 1, alpha: Number = 1) -> Tensor:
    """`beta * input + alpha * (batch1 @ batch2).sum(0)`."""
    products = batch1.bmm(batch2)
    return _accumulate("addbmm", input, products.sum(0, dtype=products.dtype), beta, alpha)


@function_and_method
def cross(input: Tensor, other: Tensor, dim: int | None = None) -> Tensor:
    """The cross products of the vectors along `dim`, by default the first dimension of size 3."""
    require_same_dtype("cross", input, other)
    if dim is None:
        dim = input.shape.index(3) if 3 in input.shape else -1
    if input.ndim != other.ndim or input.size(dim) != 3 or other.size(dim) != 3:
        raise RuntimeError(
            f"cross: the shapes {tuple(input.shape)} and {tuple(other.shape)} must have as many dimensions as each "
            f"other, and size 3 along dimension {dim}"
        )
    a, b = widened(input), widened(other)
    return (a * b.roll(-1, dim) - a.roll(-1, dim) * b).roll(-1, dim).to(input.dtype)
