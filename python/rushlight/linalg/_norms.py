"""Norms of vectors and of matrices."""

from __future__ import annotations

import math
from collections.abc import Sequence

from rushlight._core import Tensor, dtype, kernels
from rushlight._ops.arguments import Dims, as_ints, require_ndim, wrap_dims
from rushlight._ops.norms import norm_input
from rushlight._ops.operator import in_float32, operator

from ._factorisations import svdvals
from ._matrices import require_matrices
from ._solvers import inverse_unless


@operator
def vector_norm(
    x: Tensor, ord: float = 2, dim: Dims | None = None, keepdim: bool = False, *, dtype: dtype | None = None
) -> Tensor:
    """The `ord`-norm of the elements along `dim`, or of all of them."""
    return kernels.vector_norm(norm_input("linalg.vector_norm", x, dtype), ord, dim, keepdim)


@operator
def matrix_norm(
    input: Tensor,
    ord: float | str = "fro",
    dim: Sequence[int] = (-2, -1),
    keepdim: bool = False,
    *,
    dtype: dtype | None = None,
) -> Tensor:
    """A norm of the matrices over `dim`: "fro", "nuc", or the largest column sum (1), singular value (2) or row sum
    (inf). The negatives of those take the smallest."""
    require_matrices("linalg.matrix_norm", input)
    input = norm_input("linalg.matrix_norm", input, dtype)
    dims = wrap_dims("linalg.matrix_norm", dim, input.ndim)
    if len(dims) != 2 or ord not in ("fro", "nuc", 1, -1, 2, -2, math.inf, -math.inf):
        raise RuntimeError(
            f"linalg.matrix_norm: needs two dims and an ord of 'fro', 'nuc', ±1, ±2 or ±inf, found {dim} and {ord!r}"
        )
    matrices = input.movedim(dims, (-2, -1))
    if isinstance(ord, str):
        result = kernels.vector_norm(matrices, 2, (-2, -1)) if ord == "fro" else svdvals(matrices).sum(-1)
    else:
        sizes = svdvals(matrices) if abs(ord) == 2 else kernels.vector_norm(matrices, 1, -2 if abs(ord) == 1 else -1)
        result = sizes.amin(-1) if ord < 0 else sizes.amax(-1) if sizes.size(-1) else sizes.sum(-1)
    return result[..., None, None].movedim((-2, -1), dims) if keepdim else result


@operator
def norm(
    input: Tensor,
    ord: float | str | None = None,
    dim: Dims | None = None,
    keepdim: bool = False,
    *,
    dtype: dtype | None = None,
) -> Tensor:
    """`vector_norm` over one dimension, or `matrix_norm` over two. With no `ord`, the 2-norm of the elements."""
    if ord is None:
        return vector_norm(input, 2, dim, keepdim, dtype=dtype)
    if dim is None:
        require_ndim("linalg.norm", input, 1, 2)
    dims = tuple(range(input.ndim)) if dim is None else as_ints(dim)
    if len(dims) == 1 and not isinstance(ord, str):
        return vector_norm(input, ord, dims, keepdim, dtype=dtype)
    return matrix_norm(input, ord, dims, keepdim, dtype=dtype)


@operator
@in_float32
def cond(input: Tensor, p: float | str | None = None) -> Tensor:
    """The condition number in the matrix norm `p`, by default the ratio of the extreme singular values."""
    if p is None or p in (2, -2):
        values = svdvals(input)
        if values.size(-1) == 0:
            return values.sum(-1)
        return values[..., -1] / values[..., 0] if p == -2 else values[..., 0] / values[..., -1]
    singular = (kernels.pivots(input.detach(), "linalg.cond") == 0).any(-1)
    return (matrix_norm(input, p) * matrix_norm(inverse_unless(singular, input), p)).masked_fill(singular, math.inf)
