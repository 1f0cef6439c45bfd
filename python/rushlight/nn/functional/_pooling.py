"""Pooling over fixed and adaptive windows. The batch dimension is optional throughout."""

import functools
import math
import operator
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

import rushlight as rl
from rushlight._core import Tensor, kernels

from ._arguments import (
    Ints,
    check_choice,
    check_floating,
    for_each_rank,
    for_rank,
    lacks_batch,
    per_axis,
    same_upper_totals,
    widen,
)
from ._taps import Array, Taps, resample, table

__all__ = [
    "adaptive_avg_pool1d", "adaptive_avg_pool2d", "adaptive_avg_pool3d", "adaptive_max_pool1d", "adaptive_max_pool2d",
    "adaptive_max_pool3d", "avg_pool1d", "avg_pool2d", "avg_pool3d", "lp_pool1d", "lp_pool2d", "lp_pool3d",
    "max_pool1d", "max_pool2d", "max_pool3d", "max_unpool1d", "max_unpool2d", "max_unpool3d",
]  # fmt: skip

Axes: TypeAlias = tuple[int, ...]
OutputSize: TypeAlias = int | Sequence[int | None] | None


def _window(rank: int, kernel_size: Ints, stride: Ints | None) -> tuple[Axes, Axes]:
    kernel = per_axis("kernel_size", kernel_size, rank)
    return kernel, kernel if stride is None or stride in ((), []) else per_axis("stride", stride, rank)


def _same_upper(
    padding: str, ceil_mode: bool, batch: Tensor, kernel: Axes, steps: Axes, gaps: Axes
) -> tuple[Axes, Axes]:
    """The margins that give "same_upper" in ceil mode, and how many windows to drop from the front of each axis.

    Ceil mode lets the last window overhang by the odd cell. At a stride of 1 it cannot, so both sides take that cell.
    """
    check_choice("padding", padding, ("same_upper",), RuntimeError)
    if ceil_mode:
        raise RuntimeError("padding='same_upper' sets the output's size, so leave out ceil_mode")
    totals = same_upper_totals(batch.shape[2:], kernel, steps, gaps)
    spare = tuple(total % 2 if step == 1 else 0 for total, step in zip(totals, steps, strict=True))
    return tuple(total // 2 + more for total, more in zip(totals, spare, strict=True)), spare


def _without_first(pooled: Tensor, spare: Axes) -> Tensor:
    return kernels.constant_pad(pooled, [side for count in reversed(spare) for side in (-count, 0)], 0)


def _batched(name: str, input: Tensor, rank: int) -> Tensor:
    batch = input.unsqueeze(0) if lacks_batch(name, input, rank) else input
    if batch.numel() == 0 and 0 in batch.shape[1:]:
        raise RuntimeError(f"{name}{rank}d: only the batch may be empty, but the shape is {tuple(input.shape)}")
    return batch


def _max_pool(
    rank: int,
    input: Tensor,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: Ints | str = 0,
    dilation: Ints = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
    """The maximum of each window and, with `return_indices`, its position in the flattened spatial dimensions.

    `padding="same_upper"` gives `ceil(size / stride)` windows.
    """
    batch, gaps = _batched("max_pool", input, rank), per_axis("dilation", dilation, rank)
    kernel, steps = _window(rank, kernel_size, stride)
    if isinstance(padding, str):
        margins, spare = _same_upper(padding, ceil_mode, batch, kernel, steps, gaps)
        values, indices = kernels.max_pool(batch, kernel, steps, margins, gaps, True)
        if any(spare):
            values, indices = _without_first(values, spare), _without_first(indices, spare)
    else:
        margins = per_axis("padding", padding, rank)
        # The core allows half of the dilated window, and PyTorch only half of the kernel.
        if max(gaps) > 1 and any(2 * pad > size for pad, size in zip(margins, kernel, strict=True)):
            raise RuntimeError(f"max_pool: padding {margins} must be at most half of kernel_size {kernel}")
        values, indices = kernels.max_pool(batch, kernel, steps, margins, gaps, ceil_mode)
    if batch is not input:
        values, indices = values.squeeze(0), indices.squeeze(0)
    return (values, indices) if return_indices else values


def _max_unpool(
    rank: int,
    input: Tensor,
    indices: Tensor,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: Ints = 0,
    output_size: Sequence[int] | None = None,
) -> Tensor:
    """Put pooled maxima back at their `indices`, with zeros elsewhere."""
    spatial = _batched("max_unpool", input, rank).shape[2:]
    if indices.shape != input.shape:
        raise RuntimeError(f"max_unpool: indices {tuple(indices.shape)} must be shaped as input {tuple(input.shape)}")
    (kernel, steps), margins = _window(rank, kernel_size, stride), per_axis("padding", padding, rank)
    size = [(n - 1) * step + k - 2 * pad for n, k, step, pad in zip(spatial, kernel, steps, margins, strict=True)]
    if output_size is not None:
        asked = list(output_size)[-rank:]
        if len(output_size) not in (rank, rank + 2) or any(
            abs(a - b) >= step for a, b, step in zip(asked, size, steps, strict=True)
        ):
            raise ValueError(f"max_unpool: output_size {tuple(output_size)} must be within a stride of {tuple(size)}")
        size = asked
    planes = input.shape[:-rank]
    canvas = rl.zeros((*planes, math.prod(size)), dtype=input.dtype, device=input.device)
    return canvas.scatter_(-1, indices.flatten(-rank), input.flatten(-rank)).view(*planes, *size)


def _cell_counts(spatial: Axes, pooled: Axes, kernel: Axes, steps: Axes, margins: Axes, with_padding: bool) -> Array:
    """How many cells each window averages. Those that overhang the padding never count."""
    counts = []
    for n, count, size, step, pad in zip(spatial, pooled, kernel, steps, margins, strict=True):
        starts, reach = np.arange(count) * step - pad, pad if with_padding else 0
        counts.append(np.minimum(starts + size, n + reach) - np.maximum(starts, -reach))
    return functools.reduce(np.multiply.outer, counts)


def _avg_pool(
    rank: int,
    input: Tensor,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: Ints | str = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Tensor:
    """The mean of each window, or its sum divided by `divisor_override`.

    `padding="same_upper"` gives `ceil(size / stride)` windows, and its cells never count toward a mean.
    """
    batch = _batched("avg_pool", input, rank)
    kernel, steps = _window(rank, kernel_size, stride)
    if isinstance(padding, str):
        margins, spare = _same_upper(padding, ceil_mode, batch, kernel, steps, (1,) * rank)
        means = _avg_pool(rank, input, kernel, steps, margins, True, False, divisor_override)
        return _without_first(means, spare) if any(spare) else means
    margins = per_axis("padding", padding, rank)
    divisor: Any = math.prod(kernel) if divisor_override is None else operator.index(divisor_override)
    if divisor == 0:
        raise RuntimeError(f"avg_pool: neither kernel_size {kernel} nor divisor_override ({divisor_override}) may be 0")
    is_uneven = divisor_override is None and (ceil_mode or (any(margins) and not count_include_pad))
    if input.is_floating_point() and not is_uneven:
        means = kernels.sum_pool(batch, kernel, steps, margins, ceil_mode, 1 / divisor)
    else:
        sums = kernels.sum_pool(widen(batch), kernel, steps, margins, ceil_mode)
        if is_uneven:
            geometry = batch.shape[2:], sums.shape[2:], kernel, steps, margins
            divisor = table(_cell_counts, input.device, *geometry, count_include_pad)
        means = sums.div(divisor, rounding_mode=None if input.is_floating_point() else "trunc").to(input.dtype)
    return means if batch is input else means.squeeze(0)


def avg_pool1d(
    input: Tensor,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: Ints | str = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
) -> Tensor:
    """The mean of each window. The cells that `padding="same_upper"` adds never count."""
    return _avg_pool(1, input, kernel_size, stride, padding, ceil_mode, count_include_pad)


def _lp_pool(
    rank: int, input: Tensor, norm_type: float, kernel_size: Ints, stride: Ints | None = None, ceil_mode: bool = False
) -> Tensor:
    """`sum(x ** p) ** (1 / p)` over each window, with `p = norm_type`."""
    if norm_type == 0:
        raise ValueError("lp_pool: norm_type must not be 0")
    if math.isinf(norm_type):
        sign = math.copysign(1, norm_type)
        return _max_pool(rank, input.abs() * sign, kernel_size, stride, ceil_mode=ceil_mode) * sign
    sums = _avg_pool(rank, input**norm_type, kernel_size, stride, 0, ceil_mode)
    sums = sums * math.prod(per_axis("kernel_size", kernel_size, rank))
    # The root has no derivative at zero, where the gradient is defined as zero.
    return sums.masked_fill(sums == 0, 0) ** (1 / norm_type)


def _adaptive_size(name: str, input: Tensor, output_size: OutputSize, rank: int) -> Axes:
    """The spatial size asked for, where `None` keeps that of the input."""
    asked: Sequence[Any] = output_size if isinstance(output_size, (tuple, list)) else (output_size,) * rank
    if input.ndim <= rank:
        raise ValueError(f"{name}{rank}d needs channels and {rank} spatial dimensions, not shape {tuple(input.shape)}")
    spatial = input.shape[-rank:]
    if len(asked) != rank or any(n is not None and n < 0 for n in asked) or 0 in spatial:
        raise RuntimeError(
            f"{name}{rank}d cannot pool {tuple(spatial)} to {output_size}: "
            f"it needs a non-empty input and {rank} sizes that are not negative"
        )
    return tuple(old if new is None else operator.index(new) for old, new in zip(spatial, asked, strict=True))


def _even_kernel(spatial: Axes, size: Axes) -> Axes | None:
    """The fixed window that does the same job, if the output divides the input."""
    pairs = list(zip(spatial, size, strict=True))
    return tuple(old // new for old, new in pairs) if all(new and old % new == 0 for old, new in pairs) else None


def _adaptive_taps(old: int, new: int) -> Taps:
    """Cell `i` spans `floor(i * old / new)` to `ceil((i + 1) * old / new)`. Short windows repeat their end."""
    edges = np.arange(new + 1) * old
    starts, ends = edges[:-1] // max(new, 1), -(-edges[1:] // max(new, 1))
    positions = starts + np.arange((ends - starts).max(initial=1))[:, None]
    # The repeats share one weight, since a weight of zero would turn an infinity into NaN.
    repeated = positions >= ends - 1
    return np.minimum(positions, ends - 1), 1 / (np.where(repeated, repeated.sum(0), 1) * (ends - starts))


def _adaptive_avg_pool(rank: int, input: Tensor, output_size: OutputSize) -> Tensor:
    """The means of windows chosen to give `output_size`."""
    size = _adaptive_size("adaptive_avg_pool", input, output_size, rank)
    check_floating("adaptive_avg_pool", input)
    if size == (1,) * rank:
        return input.mean(tuple(range(-rank, 0)), keepdim=True)
    lacks_batch("adaptive_avg_pool", input, rank)
    if kernel := _even_kernel(input.shape[-rank:], size):
        return _avg_pool(rank, input, kernel)
    output = widen(input)
    for dim, new in enumerate(size, input.ndim - rank):
        output = resample(output, dim, _adaptive_taps, input.size(dim), new)
    return output.to(input.dtype)


def _adaptive_windows(spatial: Axes, size: Axes) -> Array:
    """The flat input positions of every window: (*size, cells), each window in row-major order."""
    rank, flat = len(size), np.zeros((), np.int64)
    for axis, (old, new) in enumerate(zip(spatial, size, strict=True)):
        others = [other for other in range(2 * rank) if other % rank != axis]
        flat = flat * old + np.expand_dims(_adaptive_taps(old, new)[0].T, others)
    return flat.reshape(*size, math.prod(flat.shape[rank:]))


def _adaptive_max_pool(rank: int, input: Tensor, output_size: OutputSize, return_indices: bool = False) -> Any:
    """The maxima of windows chosen to give `output_size` and, with `return_indices`, their flat positions."""
    size = _adaptive_size("adaptive_max_pool", input, output_size, rank)
    lacks_batch("adaptive_max_pool", input, rank)
    spatial, planes = input.shape[-rank:], input.shape[:-rank]
    if kernel := _even_kernel(spatial, size):
        return _max_pool(rank, input, kernel, return_indices=return_indices)
    windows = table(_adaptive_windows, input.device, spatial, size)
    cells = input.flatten(-rank).index_select(-1, windows.flatten()).view(*planes, *windows.shape)
    values, winners = cells.max(-1)
    if not return_indices:
        return values
    return values, windows.expand(cells.shape).gather(-1, winners.unsqueeze(-1)).squeeze(-1)


max_pool1d, max_pool2d, max_pool3d = for_each_rank(_max_pool)
max_unpool1d, max_unpool2d, max_unpool3d = for_each_rank(_max_unpool)
avg_pool2d, avg_pool3d = for_rank(_avg_pool, 2), for_rank(_avg_pool, 3)
lp_pool1d, lp_pool2d, lp_pool3d = for_each_rank(_lp_pool)
adaptive_avg_pool1d, adaptive_avg_pool2d, adaptive_avg_pool3d = for_each_rank(_adaptive_avg_pool)
adaptive_max_pool1d, adaptive_max_pool2d, adaptive_max_pool3d = for_each_rank(_adaptive_max_pool)
