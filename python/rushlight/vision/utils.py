"""Batches of images as one picture."""

from collections.abc import Sequence
from typing import Any

import rushlight as rl
from rushlight._core import Tensor

from .transforms.functional import to_pil_image

__all__ = ["make_grid", "save_image"]


def _rescaled(images: Tensor, value_range: tuple[float, float] | None, scale_each: bool) -> Tensor:
    if value_range is None:
        dims = (1, 2, 3) if scale_each else (0, 1, 2, 3)
        low, high = images.amin(dims, keepdim=True), images.amax(dims, keepdim=True)
        return (images - low) / (high - low).clamp(min=1e-5)
    if not isinstance(value_range, tuple):
        raise TypeError(f"make_grid: value_range must be a tuple (low, high), found {value_range!r}")
    return (images.clamp(*value_range) - value_range[0]) / max(value_range[1] - value_range[0], 1e-5)


def make_grid(
    tensor: Tensor | Sequence[Tensor],
    nrow: int = 8,
    padding: int = 2,
    normalize: bool = False,
    value_range: tuple[float, float] | None = None,
    scale_each: bool = False,
    pad_value: float = 0.0,
) -> Tensor:
    """Lay images out in rows of `nrow`. `normalize` maps `value_range`, or else the extremes, to [0, 1]."""
    images = (tensor if isinstance(tensor, Tensor) else rl.stack(tensor)).detach()
    if not 2 <= images.ndim <= 4 or not images.numel() or nrow < 1:
        raise ValueError(f"make_grid: needs (N, C, H, W) images and nrow > 0, found {tuple(images.shape)} and {nrow}")
    if padding < 0:
        raise RuntimeError(f"make_grid: padding must be 0 or more, found {padding}")
    images = images[(None,) * (4 - images.ndim)]
    if images.size(1) == 1:
        images = images.repeat(1, 3, 1, 1)
    if normalize:
        images = _rescaled(images, value_range, scale_each)
    count, channels, height, width = images.shape
    if count == 1:
        return images[0]
    columns = min(nrow, count)
    rows = -(-count // columns)
    pad = rl.nn.functional.pad
    cells = pad(images, (padding, 0, padding, 0, 0, 0, 0, rows * columns - count), value=pad_value)
    grid = cells.unflatten(0, (rows, columns)).permute(2, 0, 3, 1, 4)
    grid = grid.reshape(channels, rows * (height + padding), columns * (width + padding))
    return pad(grid, (0, padding, 0, padding), value=pad_value)


def save_image(tensor: Tensor | Sequence[Tensor], fp: Any, format: str | None = None, **kwargs: Any) -> None:
    """Write images with values in [0, 1] to a path or file as one grid. Other keywords go to `make_grid`."""
    pixels = (make_grid(tensor, **kwargs).float() * 255 + 0.5).clamp(0, 255).to(rl.uint8)
    to_pil_image(pixels).save(fp, format=format)
