"""What the families of `linalg` share."""

from __future__ import annotations

import rushlight as rl
from rushlight._core import Tensor
from rushlight._ops.arguments import require_ndim


def require_matrices(name: str, matrices: Tensor, square: bool = False) -> None:
    require_ndim(name, matrices, 2)
    if square and matrices.size(-1) != matrices.size(-2):
        raise RuntimeError(f"{name}: needs square matrices, found shape {tuple(matrices.shape)}")


def identity_like(matrices: Tensor) -> Tensor:
    return rl.eye(matrices.size(-1), dtype=matrices.dtype, device=matrices.device)
