"""Inverses, determinants and solutions of linear systems, with their gradients."""

from __future__ import annotations

from typing import Any

import rushlight as rl
from rushlight._core import Tensor, kernels
from rushlight._ops.operator import in_float32, operator
from rushlight._types import named_result
from rushlight.autograd import Function

from ._factorisations import eigh, eigvalsh, svd, svdvals
from ._matrices import identity_like, require_matrices


def _holds_vectors(a: Tensor, b: Tensor) -> bool:
    return b.ndim == 1 or b.shape == a.shape[:-1]


@operator
@in_float32
def solve(A: Tensor, B: Tensor, *, left: bool = True) -> Tensor:
    """The X with `A @ X == B`, or with `X @ A == B` if not `left`. B holds matrices or vectors."""
    if left and _holds_vectors(A, B):
        return kernels.solve(A, B.unsqueeze(-1), left).squeeze(-1)
    return kernels.solve(A, B, left)


@operator
@in_float32
def solve_triangular(
    input: Tensor, B: Tensor, *, upper: bool, left: bool = True, unitriangular: bool = False
) -> Tensor:
    """`solve` that reads one triangle of `input`, and takes its diagonal for ones if `unitriangular`."""
    return kernels.solve_triangular(input, B, left, upper, unitriangular)


@operator
@in_float32
def inv(A: Tensor) -> Tensor:
    """The inverse. A singular matrix raises `LinAlgError`."""
    return kernels.inverse(A)


def inverse_unless(singular: Tensor, a: Tensor) -> Tensor:
    """`inv`, with the identity for the matrices that are marked."""
    return inv(rl.where(singular[..., None, None], identity_like(a), a))


def _cofactors(a: Tensor) -> Tensor:
    """`det(a) * inv(a).mT`, in a form that holds for singular matrices too."""
    u, s, vh = svd(a)
    all_but_one = s.unsqueeze(-2).expand(a.shape).masked_fill(identity_like(a).bool(), 1).prod(-1)
    return det((u @ vh).detach())[..., None, None] * (u * all_but_one.unsqueeze(-2)) @ vh


class _Determinant(Function):
    @staticmethod
    def forward(ctx: Any, a: Tensor) -> Tensor:
        value = kernels.pivots(a, "linalg.det").prod(-1)
        ctx.save_for_backward(a, value)
        return value

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Tensor:
        a, value = ctx.saved_tensors
        return grad[..., None, None] * (value[..., None, None] * inv(a).mT if value.all() else _cofactors(a))


@operator
@in_float32
def det(A: Tensor) -> Tensor:
    """The determinant."""
    return _Determinant.apply(A)


class _LogDeterminant(Function):
    @staticmethod
    def forward(ctx: Any, a: Tensor) -> tuple[Tensor, Tensor]:
        pivots = kernels.pivots(a, "linalg.slogdet")
        sign, magnitude = pivots.sign().prod(-1), pivots.abs().log().sum(-1)
        ctx.save_for_backward(a, sign == 0)
        return sign, magnitude

    @staticmethod
    def backward(ctx: Any, grad_sign: Tensor, grad: Tensor) -> Tensor:
        a, singular = ctx.saved_tensors
        # A singular matrix has no gradient, and must not keep the rest of its batch from theirs.
        return grad.masked_fill(singular, rl.nan)[..., None, None] * inverse_unless(singular, a).mT


@operator
@in_float32
def slogdet(A: Tensor) -> Any:
    """The sign of the determinant, and the logarithm of its magnitude."""
    return named_result("linalg_slogdet", "sign", "logabsdet")(*_LogDeterminant.apply(A))


Tolerance = Tensor | float | None


def _significant(a: Tensor, values: Tensor, atol: Tolerance, rtol: Tolerance) -> Tensor:
    """Which singular values or eigenvalues of `a` count as other than zero."""
    if values.size(-1) == 0:
        return values.bool()

    def as_column(tolerance: Tensor | float) -> Tensor:
        return rl.as_tensor(tolerance, dtype=values.dtype, device=values.device).detach().unsqueeze(-1)

    absolute = as_column(0.0 if atol is None else atol)
    relative = (absolute <= 0).to(values.dtype) * rl.finfo(a.dtype).eps * max(a.shape[-2:])
    if rtol is not None:
        relative = as_column(rtol)
    return values.abs() > rl.maximum(absolute, relative * values.abs().amax(-1, keepdim=True))


@operator
@in_float32
def matrix_rank(
    input: Tensor, tol: Tolerance = None, hermitian: bool = False, *, atol: Tolerance = None, rtol: Tolerance = None
) -> Tensor:
    """How many singular values exceed both `atol` and `rtol` times the largest. `tol` is `atol` with no `rtol`."""
    if tol is not None:
        if atol is not None or rtol is not None:
            raise TypeError("linalg.matrix_rank: give tol, or atol and rtol, but not both kinds")
        atol, rtol = tol, 0.0
    values = eigvalsh(input.detach()) if hermitian else svdvals(input.detach())
    return _significant(input, values, atol, rtol).sum(-1)


class _PseudoInverse(Function):
    @staticmethod
    def forward(ctx: Any, a: Tensor, atol: Tolerance, rtol: Tolerance, hermitian: bool) -> Tensor:
        if hermitian:
            s, u = eigh(a)
            v = u
        else:
            u, s, vh = svd(a, full_matrices=False)
            v = vh.mT
        inverse = (v * rl.where(_significant(a, s, atol, rtol), s.reciprocal(), 0).unsqueeze(-2)) @ u.mT
        ctx.save_for_backward(a, inverse)
        return inverse

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        """Golub and Pereyra's derivative, which holds while the rank stays the same."""
        a, inverse = ctx.saved_tensors
        tall, wide = grad.mT @ (inverse @ inverse.mT), (inverse.mT @ inverse) @ grad.mT
        beyond_range, beyond_rows = tall - a @ (inverse @ tall), wide - (wide @ inverse) @ a
        return beyond_range + beyond_rows - inverse.mT @ grad @ inverse.mT, None, None, None


@operator
@in_float32
def pinv(
    input: Tensor, rcond: Tolerance = None, hermitian: bool = False, *, atol: Tolerance = None, rtol: Tolerance = None
) -> Tensor:
    """The Moore-Penrose pseudo-inverse, from the singular values that `matrix_rank` counts. `rcond` means `rtol`."""
    if rcond is not None and (atol is not None or rtol is not None):
        raise TypeError("linalg.pinv: give rcond, or atol and rtol, but not both kinds")
    require_matrices("linalg.pinv", input, square=hermitian)
    return _PseudoInverse.apply(input, atol, rtol if rcond is None else rcond, hermitian)


@operator
@in_float32
def lstsq(input: Tensor, b: Tensor, rcond: float | None = None, *, driver: str | None = None) -> Any:
    """The smallest X that minimises the norm of `input @ X - b`, with its residuals, the rank and singular values.

    `driver` decides which of those come back empty: "gelsy" (the default) gives the rank, "gels" the residuals, and
    "gelsd" and "gelss" all three. There are residuals only for tall matrices of full rank.
    """
    require_matrices("linalg.lstsq", input)
    driver = (driver or "gelsy").lower()
    if driver not in ("gels", "gelsy", "gelsd", "gelss"):
        raise RuntimeError(f"linalg.lstsq: driver must be gels, gelsy, gelsd or gelss, found {driver!r}")
    vectors = _holds_vectors(input, b)
    targets = b.unsqueeze(-1) if vectors else b
    rows, columns = input.shape[-2:]
    if input.ndim - b.ndim not in (0, 1) or targets.size(-2) != rows:
        raise RuntimeError(
            f"linalg.lstsq: no X fits A @ X = B for the shapes {tuple(input.shape)} and {tuple(b.shape)}"
        )
    if rcond is not None and rcond < 0:
        rcond = rl.finfo(input.dtype).eps
    solution = pinv(input, rcond) @ targets
    values = svdvals(input.detach()).expand(*solution.shape[:-2], -1).contiguous()
    rank = _significant(input, values, None, rcond).sum(-1)
    nothing = rl.empty(0, dtype=input.dtype, device=input.device)
    has_residuals = rows > columns and driver != "gelsy" and (driver == "gels" or (rank == columns).all())
    return named_result("linalg_lstsq", "solution", "residuals", "rank", "singular_values")(
        solution.squeeze(-1) if vectors else solution,
        (input @ solution - targets).square().sum(-2) if has_residuals else nothing,
        nothing.long() if driver == "gels" else rank,
        values if driver in ("gelsd", "gelss") else nothing.clone(),
    )
