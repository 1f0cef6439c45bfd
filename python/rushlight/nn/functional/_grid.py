"""Sampling of images and volumes at arbitrary points, whose coordinates run from -1 to 1."""

import itertools
import math
import warnings
from collections.abc import Sequence
from typing import NamedTuple

import rushlight as rl
from rushlight._core import Tensor, kernels

from ._arguments import check_choice, check_floating, raised, widen
from ._taps import cubic_weights

__all__ = ["affine_grid", "grid_sample"]


def _aligned(name: str, align_corners: bool | None) -> bool:
    if align_corners is None:
        warnings.warn(f"{name}: align_corners defaults to False; pass it to say which you mean", stacklevel=3)
    return bool(align_corners)


def affine_grid(theta: Tensor, size: Sequence[int], align_corners: bool | None = None) -> Tensor:
    """The grid for `grid_sample` that applies the affine maps `theta` to an output of shape `size`."""
    aligned, rank = _aligned("affine_grid", align_corners), len(size) - 2
    if rank not in (2, 3):
        raise NotImplementedError(f"affine_grid: size must be (N, C, H, W) or (N, C, D, H, W), not {tuple(size)}")
    if not theta.is_floating_point() or theta.shape[1:] != (rank, rank + 1) or min(size) < 1:
        raise ValueError(
            f"affine_grid needs positive sizes and a floating-point theta of shape (N, {rank}, {rank + 1}), "
            f"but got size {tuple(size)} and {theta.dtype} {tuple(theta.shape)}"
        )
    maps, spatial = widen(theta), tuple(size[2:])
    points = rl.ones((*spatial, rank + 1), dtype=maps.dtype, device=theta.device)
    for axis, n in enumerate(reversed(spatial)):
        centred = rl.arange(1 - n, n, 2, dtype=maps.dtype, device=theta.device)
        points[..., axis] = (centred / (max(n - 1, 1) if aligned else n)).view(n, *[1] * axis)
    return (points.view(-1, rank + 1) @ maps.mT).view(size[0], *spatial, rank).to(theta.dtype)


class _Axis(NamedTuple):
    """One spatial axis of the sampled input."""

    size: int
    padding_mode: str
    aligned: bool

    def confine(self, position: Tensor) -> Tensor:
        """Bring `position` inside the axis, by reflecting it or by stopping it at the border."""
        if self.padding_mode == "zeros":
            return position
        last = self.size - 1
        if self.padding_mode == "reflection" and last:
            low, span = (0.0, last) if self.aligned else (-0.5, self.size)
            position = low + span - ((position - low).remainder(2 * span) - span).abs()
        # Unlike clamp, this passes no gradient from a point exactly on the border.
        return position.masked_fill(position <= 0, 0).masked_fill(position >= last, last)

    def taps(self, coordinate: Tensor, mode: str, stride: int, outside: int) -> list[tuple[Tensor, Tensor]]:
        """The offsets of the cells that contribute to each point, with their weights. Some may be `outside`."""
        position = (
            ((coordinate + 1) * self.size - 1) / 2 if not self.aligned else (coordinate + 1) / 2 * (self.size - 1)
        )
        if mode != "bicubic":
            position = self.confine(position)
        if mode == "nearest":
            cells, weights = [position.detach().round()], [position * 0 + 1]
        else:
            low = position.detach().floor()
            fraction = position - low
            if mode == "bicubic":
                cells, weights = [self.confine(low + offset) for offset in (-1, 0, 1, 2)], cubic_weights(fraction)
            else:
                cells, weights = [low, low + 1], [1 - fraction, fraction]
        cells = [rl.where((cell >= 0) & (cell < self.size), cell.long() * stride, outside) for cell in cells]
        return list(zip(cells, weights, strict=True))


def grid_sample(
    input: Tensor, grid: Tensor, mode: str = "bilinear", padding_mode: str = "zeros", align_corners: bool | None = None
) -> Tensor:
    """Sample `input` (N, C, *spatial) at the points `grid` (N, *output, rank), given as x, y and perhaps z."""
    check_choice("mode", mode, ("bilinear", "nearest", "bicubic"))
    check_choice("padding_mode", padding_mode, ("zeros", "border", "reflection"))
    check_floating("grid_sample", input)
    input, grid = raised(input), raised(grid)
    aligned, rank = _aligned("grid_sample", align_corners), input.ndim - 2
    if (
        rank not in ((2,) if mode == "bicubic" else (2, 3))
        or (grid.ndim, grid.size(0), grid.size(-1), grid.dtype) != (input.ndim, input.size(0), rank, input.dtype)
        or 0 in input.shape[2:]
    ):
        raise RuntimeError(
            "grid_sample needs images (N, C, H, W) with a grid (N, H', W', 2) or, unless bicubic, volumes with a grid "
            f"(N, D', H', W', 3), of one dtype, but got {input.dtype} {tuple(input.shape)} and "
            f"{grid.dtype} {tuple(grid.shape)}"
        )
    # Every cell outside the input reads one zero, which is added after each flattened plane.
    planes, outside = kernels.constant_pad(widen(input).flatten(2), (0, 1), 0), math.prod(input.shape[2:])
    points = widen(grid).flatten(1, -2).unsqueeze(1)
    axes, stride = [], 1
    for coordinate, size in zip(points.unbind(-1), reversed(input.shape[2:]), strict=True):
        axes.append(_Axis(size, padding_mode, aligned).taps(coordinate, mode, stride, outside))
        stride *= size
    output = rl.zeros((), dtype=planes.dtype, device=input.device)
    for corner in itertools.product(*axes):
        cells, weights = zip(*corner, strict=True)
        values = planes.gather(2, sum(cells[1:], cells[0]).clamp_max(outside).expand(-1, input.size(1), -1))
        output = output.addcmul(values, math.prod(weights[1:], start=weights[0]))
    return output.view(*input.shape[:2], *grid.shape[1:-1]).to(input.dtype)
