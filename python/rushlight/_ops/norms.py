"""Norms of a tensor's elements."""

from __future__ import annotations

import rushlight as rl
from rushlight._core import Tensor, dtype, kernels

from .arguments import Dims, require_floating, require_ndim, widened, wrap_dim
from .operator import function_and_method, with_in_place


def norm_input(name: str, input: Tensor, dtype: dtype | None) -> Tensor:
    """`input` in the dtype that its norm was asked for in."""
    require_floating(name, input)
    if dtype is not None and rl.promote_types(input.dtype, dtype) != dtype:
        raise RuntimeError(f"{name}: dtype {dtype} would narrow the {input.dtype} input: convert that with .to() first")
    return input if dtype is None else input.to(dtype)


@function_and_method
def norm(
    input: Tensor,
    p: float | str | None = "fro",
    dim: Dims | None = None,
    keepdim: bool = False,
    *,
    dtype: dtype | None = None,
) -> Tensor:
    """The `p`-norm of the elements along `dim`. "fro" is the 2-norm, and "nuc" the nuclear norm of matrices."""
    input = norm_input("norm", input, dtype)
    if p == "nuc":
        return rl.linalg.norm(input, p, dim, keepdim)
    if isinstance(p, str) and p != "fro":
        raise RuntimeError(f"norm: p must be a number, 'fro' or 'nuc', found {p!r}")
    return kernels.vector_norm(input, 2 if p is None or isinstance(p, str) else p, dim, keepdim)


@function_and_method
def dist(input: Tensor, other: Tensor, p: float = 2) -> Tensor:
    """The `p`-norm of `input - other`."""
    return norm(input - other, p)


@with_in_place
@function_and_method
def renorm(input: Tensor, p: float, dim: int, maxnorm: float) -> Tensor:
    """`input` with each slice along `dim` scaled down, if need be, to a `p`-norm of `maxnorm`."""
    require_ndim("renorm", input, 2)
    if not (p > 0 and maxnorm >= 0):
        raise RuntimeError(f"renorm: p must be positive and maxnorm cannot be negative, found {p} and {maxnorm}")
    values, dim = widened(input), wrap_dim("renorm", dim, input.ndim)
    norms = norm(values, p, [other for other in range(input.ndim) if other != dim], keepdim=True)
    return (values * rl.where(norms > maxnorm, maxnorm / (norms + 1e-7), 1)).to(input.dtype)
