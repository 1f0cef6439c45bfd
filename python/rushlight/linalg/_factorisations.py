"""Cholesky, QR, symmetric eigenvalue and singular value decompositions, with their gradients."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

import rushlight as rl
from rushlight._core import LinAlgError, Tensor, kernels
from rushlight._ops.operator import in_float32, operator
from rushlight._types import named_result
from rushlight.autograd import Function

from ._matrices import identity_like, require_matrices


def _through_numpy(name: str, compute: Callable[..., Any], matrices: Tensor, **options: Any) -> Any:
    """The array or arrays that `compute` gives for the matrices, as tensors of their dtype and device."""
    if matrices.dtype not in (rl.float32, rl.float64):
        raise RuntimeError(f"{name}: needs float32 or float64, found {matrices.dtype}: convert it with .float()")
    # NumPy visits each row of an empty matrix, and each matrix of an empty batch.
    if not matrices.numel() and math.prod(filter(None, matrices.shape)) > 2**27:
        raise RuntimeError(f"{name}: the shape {tuple(matrices.shape)} is empty, and its other sizes are too large")
    values = matrices.detach().cpu().numpy()
    try:
        with np.errstate(all="ignore"):
            result = compute(values, **options)
    except np.linalg.LinAlgError as error:
        raise LinAlgError(f"{name}: failed on the input of shape {values.shape}: {error}") from None

    def upload(array: Any) -> Tensor:
        return rl.from_numpy(np.ascontiguousarray(array, values.dtype)).to(matrices.device)

    return tuple(map(upload, result)) if isinstance(result, tuple) else upload(result)


def _over_gaps(matrices: Tensor, values: Tensor) -> Tensor:
    """Element (i, j) divided by `values[j] - values[i]`, and zeros on the diagonal."""
    gaps = values.unsqueeze(-2) - values.unsqueeze(-1)
    diagonal = identity_like(gaps).bool()
    return (matrices / gaps.masked_fill(diagonal, 1)).masked_fill(diagonal, 0)


@operator
@in_float32
def cholesky(input: Tensor, *, upper: bool = False) -> Tensor:
    """The lower triangular L with `L @ L.mT == input`, or its transpose. Only that triangle of `input` is read."""
    return kernels.cholesky(input.mT).mT if upper else kernels.cholesky(input)


class _QR(Function):
    @staticmethod
    def forward(ctx: Any, a: Tensor, mode: str) -> tuple[Tensor, Tensor]:
        q, r = _through_numpy("linalg.qr", np.linalg.qr, a, mode=mode)
        ctx.save_for_backward(q, r)
        return q, r

    @staticmethod
    def backward(ctx: Any, grad_q: Tensor, grad_r: Tensor) -> tuple[Tensor, None]:
        q, r = ctx.saved_tensors
        rank = q.size(-1)
        if rank > r.size(-1):
            raise RuntimeError("linalg.qr: the complete Q of a tall matrix is not unique: use mode='reduced'")
        # A wide matrix is a square one, and further columns whose part of R is Q.mT times them.
        grad_square, grad_further = grad_r[..., :rank], grad_r[..., rank:]
        square, further = r[..., :rank], r[..., rank:]
        grad_q = grad_q + q @ further @ grad_further.mT
        mixed = square @ grad_square.mT - grad_q.mT @ q
        grad = grad_q + q @ (mixed.tril() + mixed.tril(-1).mT)
        grad = rl.linalg.solve_triangular(square.mT, grad, upper=False, left=False)
        return rl.cat([grad, q @ grad_further], -1), None


@operator
@in_float32
def qr(A: Tensor, mode: str = "reduced") -> Any:
    """Orthonormal Q and upper triangular R with `Q @ R == A`. "complete" makes Q square, and "r" leaves it empty."""
    require_matrices("linalg.qr", A)
    if mode not in ("reduced", "complete", "r"):
        raise RuntimeError(f"linalg.qr: mode must be 'reduced', 'complete' or 'r', found {mode!r}")
    q, r = _QR.apply(A, "reduced" if mode == "r" else mode)
    return named_result("linalg_qr", "Q", "R")(rl.empty(0, dtype=A.dtype, device=A.device) if mode == "r" else q, r)


class _Eigh(Function):
    @staticmethod
    def forward(ctx: Any, a: Tensor, triangle: str) -> tuple[Tensor, Tensor]:
        values, vectors = _through_numpy("linalg.eigh", np.linalg.eigh, a, UPLO=triangle)
        # Unused vectors must add nothing: equal eigenvalues would turn their zero gradient into NaN.
        ctx.set_materialize_grads(False)
        ctx.save_for_backward(values, vectors)
        return values, vectors

    @staticmethod
    def backward(ctx: Any, grad_values: Tensor | None, grad_vectors: Tensor | None) -> tuple[Tensor, None]:
        values, vectors = ctx.saved_tensors
        inner = rl.diag_embed(rl.zeros_like(values) if grad_values is None else grad_values)
        if grad_vectors is not None:
            turn = vectors.mT @ grad_vectors
            inner = inner + _over_gaps((turn - turn.mT) / 2, values)
        return vectors @ inner @ vectors.mT, None


def _check_symmetric(name: str, matrices: Tensor, triangle: str) -> None:
    require_matrices(name, matrices, square=True)
    if triangle.upper() not in ("L", "U"):
        raise RuntimeError(f"{name}: UPLO must be 'L' or 'U', found {triangle!r}")


@operator
@in_float32
def eigh(input: Tensor, UPLO: str = "L") -> Any:
    """Ascending eigenvalues of symmetric matrices, and eigenvectors as columns. Only the triangle `UPLO` is read."""
    _check_symmetric("linalg.eigh", input, UPLO)
    return named_result("linalg_eigh", "eigenvalues", "eigenvectors")(*_Eigh.apply(input, UPLO))


@operator
@in_float32
def eigvalsh(input: Tensor, UPLO: str = "L") -> Tensor:
    """The eigenvalues that `eigh` gives."""
    _check_symmetric("linalg.eigvalsh", input, UPLO)
    if input.requires_grad:
        return _Eigh.apply(input, UPLO)[0]
    return _through_numpy("linalg.eigvalsh", np.linalg.eigvalsh, input, UPLO=UPLO)


def _finite_svd(a: np.ndarray, full_matrices: bool) -> Any:
    # LAPACK may iterate for ever on an infinity.
    if not np.isfinite(a).all():
        raise np.linalg.LinAlgError("it holds NaN or infinity")
    return np.linalg.svd(a, full_matrices)


class _SVD(Function):
    @staticmethod
    def forward(ctx: Any, a: Tensor, full_matrices: bool) -> tuple[Tensor, Tensor, Tensor]:
        u, s, vh = _through_numpy("linalg.svd", _finite_svd, a, full_matrices=full_matrices)
        ctx.set_materialize_grads(False)
        ctx.save_for_backward(u, s, vh)
        return u, s, vh

    @staticmethod
    def backward(ctx: Any, grad_u: Tensor | None, grad_s: Tensor | None, grad_vh: Tensor | None) -> tuple[Tensor, None]:
        u, s, vh = ctx.saved_tensors
        rank, row = s.size(-1), s.unsqueeze(-2)
        u, v = u[..., :rank], vh.mT[..., :rank]

        def through(own: Tensor, other: Tensor, grad: Tensor) -> Tensor:
            """What the gradient of U gives. That of V is the same for the transposed matrix."""
            grad = grad[..., :rank]
            turn = own.mT @ grad
            left = own @ (_over_gaps(turn - turn.mT, s.square()) * row)
            if own.size(-2) > rank:
                left = left + (grad - own @ turn) / row
            return left @ other.mT

        total = (u * (rl.zeros_like(row) if grad_s is None else grad_s.unsqueeze(-2))) @ v.mT
        if grad_u is not None:
            total = total + through(u, v, grad_u)
        if grad_vh is not None:
            total = total + through(v, u, grad_vh.mT).mT
        return total, None


def _check_svd(name: str, matrices: Tensor, driver: str | None) -> None:
    require_matrices(name, matrices)
    if driver is not None:
        raise RuntimeError(f"{name}: driver={driver!r} chooses among cuSOLVER's methods, which are not used: omit it")


@operator
@in_float32
def svd(A: Tensor, full_matrices: bool = True, *, driver: str | None = None) -> Any:
    """U, descending S and Vh with `U @ diag(S) @ Vh == A`. The vectors that `full_matrices` adds pass no gradient."""
    _check_svd("linalg.svd", A, driver)
    return named_result("linalg_svd", "U", "S", "Vh")(*_SVD.apply(A, full_matrices))


@operator
@in_float32
def svdvals(A: Tensor, *, driver: str | None = None) -> Tensor:
    """The singular values, in descending order."""
    _check_svd("linalg.svdvals", A, driver)
    return _SVD.apply(A, False)[1] if A.requires_grad else kernels.singular_values(A)
