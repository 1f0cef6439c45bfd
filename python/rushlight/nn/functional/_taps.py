"""Resampling along one axis, where each output cell is a weighted sum of a few input cells: its taps.

Taps depend on sizes alone, so they are worked out once on the host and kept on the device.
"""

import functools
from collections.abc import Callable, Hashable
from typing import Any, TypeAlias

from numpy.typing import NDArray

import rushlight as rl
from rushlight._core import Tensor, kernels

Array: TypeAlias = NDArray[Any]
# The input positions and their weights, both of shape (taps, output cells).
Taps: TypeAlias = tuple[Array, Array]


@functools.lru_cache(maxsize=256)
def table(rule: Callable[..., Array], device: rl.device, *arguments: Hashable) -> Tensor:
    """The integer array `rule(*arguments)` as a tensor on `device`."""
    return rl.tensor(rule(*arguments), dtype=rl.int64, device=device)


@functools.lru_cache(maxsize=256)
def _taps(rule: Callable[..., Taps], dtype: rl.dtype, device: rl.device, *arguments: Hashable) -> tuple[Tensor, Tensor]:
    positions, weights = rule(*arguments)
    return rl.tensor(positions, dtype=rl.int64, device=device), rl.tensor(weights, dtype=dtype, device=device)


def resample(input: Tensor, dim: int, rule: Callable[..., Taps], *arguments: Hashable) -> Tensor:
    """Resample the dimension `dim` with the taps `rule(*arguments)`."""
    return kernels.resample(input, dim, *_taps(rule, input.dtype, input.device, *arguments))


def cubic(distance: Any, sharpness: float) -> tuple[Any, Any]:
    """Keys' cubic kernel at an array or tensor of distances: its piece for [0, 1], and its piece for [1, 2]."""
    near = ((sharpness + 2) * distance - (sharpness + 3)) * distance * distance + 1
    return near, sharpness * (((distance - 5) * distance + 8) * distance - 4)


def cubic_weights(fraction: Any) -> list[Any]:
    """The weights of the four cells around a point that lies `fraction` beyond the second of them."""
    pieces = ((fraction + 1, 1), (fraction, 0), (1 - fraction, 0), (2 - fraction, 1))
    return [cubic(distance, -0.75)[piece] for distance, piece in pieces]
