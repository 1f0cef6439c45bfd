"""Padding and shuffling: functions that only move values."""

from collections.abc import Sequence

from rushlight._core import Tensor, kernels

from ._arguments import check_choice

__all__ = ["channel_shuffle", "pad", "pixel_shuffle", "pixel_unshuffle"]


def pad(input: Tensor, pad: Sequence[int], mode: str = "constant", value: float | None = None) -> Tensor:
    """Pad by (before, after) pairs that start from the last dimension. Negative amounts crop.

    `mode` is "constant", "reflect", "replicate", "circular" or "symmetric", a reflection that repeats the edge.
    """
    if mode == "constant":
        return kernels.constant_pad(input, pad, 0 if value is None else value)
    check_choice("mode", mode, ("constant", "reflect", "replicate", "circular", "symmetric"), NotImplementedError)
    rank, odd = divmod(len(pad), 2)
    if odd or rank > input.ndim or value:
        raise RuntimeError(
            f"pad: mode {mode!r} takes no value and at most {input.ndim} pairs of amounts, "
            f"but got pad={tuple(pad)} and value={value}"
        )
    if not 1 <= rank <= 3 or input.ndim - rank not in (1, 2):
        raise NotImplementedError(
            f"pad: mode {mode!r} pads all 1 to 3 spatial dimensions of ([batch,] channels, *spatial), "
            f"but got {rank} pairs of amounts for shape {tuple(input.shape)}"
        )
    return kernels.pad(input, pad, mode)


def _permuted(input: Tensor, split: Sequence[int], order: Sequence[int], merged: Sequence[int]) -> Tensor:
    """A copy with the last three dimensions split, reordered and merged again."""
    leading = input.shape[:-3]
    moved = input.reshape(*leading, *split).permute(*range(len(leading)), *(len(leading) + dim for dim in order))
    return (moved.clone() if moved.is_contiguous() else moved).reshape(*leading, *merged)


def pixel_shuffle(input: Tensor, upscale_factor: int) -> Tensor:
    """Turn (..., C * r * r, H, W) into (..., C, H * r, W * r)."""
    r = upscale_factor
    if input.ndim < 3 or r < 1 or input.size(-3) % (r * r):
        raise RuntimeError(f"pixel_shuffle by {r} needs shape (..., C * {r * r}, H, W), not {tuple(input.shape)}")
    channels, height, width = input.size(-3) // (r * r), input.size(-2), input.size(-1)
    return _permuted(input, (channels, r, r, height, width), (0, 3, 1, 4, 2), (channels, height * r, width * r))


def pixel_unshuffle(input: Tensor, downscale_factor: int) -> Tensor:
    """Turn (..., C, H * r, W * r) into (..., C * r * r, H, W)."""
    r = downscale_factor
    if input.ndim < 3 or r < 1 or input.size(-2) % r or input.size(-1) % r:
        raise RuntimeError(f"pixel_unshuffle by {r} needs shape (..., C, H * {r}, W * {r}), not {tuple(input.shape)}")
    channels, height, width = input.size(-3), input.size(-2) // r, input.size(-1) // r
    return _permuted(input, (channels, height, r, width, r), (0, 2, 4, 1, 3), (channels * r * r, height, width))


def channel_shuffle(input: Tensor, groups: int) -> Tensor:
    """Interleave `groups` consecutive runs of channels."""
    if input.ndim < 3 or groups < 1 or input.size(1) % groups:
        raise RuntimeError(f"channel_shuffle needs shape (batch, C * {groups}, length, ...), not {tuple(input.shape)}")
    planes = input.flatten(2).unsqueeze(-1)
    cells = planes.size(2)
    return _permuted(planes, (groups, input.size(1) // groups, cells), (1, 0, 2), input.shape[1:])
