"""The trip to NumPy and back, and the checks that come before it."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

import rushlight as rl
from rushlight._core import LinAlgError, Tensor
from rushlight._ops.arguments import require_ndim


def require_matrices(name: str, matrices: Tensor, square: bool = False) -> None:
    require_ndim(name, matrices, 2)
    if square and matrices.size(-1) != matrices.size(-2):
        raise RuntimeError(f"{name}: needs square matrices, found shape {tuple(matrices.shape)}")


def on_host(name: str, compute: Callable[..., Any], matrices: Tensor, **options: Any) -> Any:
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


def identity_like(matrices: Tensor) -> Tensor:
    return rl.eye(matrices.size(-1), dtype=matrices.dtype, device=matrices.device)
