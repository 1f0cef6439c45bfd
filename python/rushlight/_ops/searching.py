"""Operators that look values up or count them."""

from __future__ import annotations

import math

import rushlight as rl
from rushlight._core import Tensor

from .arguments import Number, require_floating, require_ndim, widened
from .operator import function, function_and_method

# Up to this many candidates, comparing with each is quicker than sorting and searching them.
_FEW_CANDIDATES = 16


def _promoted(tensor: Tensor, other: Tensor | Number) -> tuple[Tensor, Tensor]:
    """Both as tensors of one dtype, without history."""
    dtype = rl.result_type(tensor, other)
    if not isinstance(other, Tensor):
        other = rl.full((), other, dtype=dtype, device=tensor.device)
    return tensor.detach().to(dtype), other.detach().to(dtype)


@function
def bucketize(input: Tensor | Number, boundaries: Tensor, *, out_int32: bool = False, right: bool = False) -> Tensor:
    """The bucket of each value among sorted `boundaries`. One on a boundary goes below it, or above if `right`."""
    require_ndim("bucketize", boundaries, 1, 1)
    return rl.searchsorted(boundaries, input, out_int32=out_int32, right=right)


@function
def isin(
    elements: Tensor | Number, test_elements: Tensor | Number, *, assume_unique: bool = False, invert: bool = False
) -> Tensor:
    """Whether each element is among `test_elements`. The answer is the same whether or not they are unique."""
    if isinstance(elements, Tensor):
        values, candidates = _promoted(elements, test_elements)
    elif isinstance(test_elements, Tensor):
        candidates, values = _promoted(test_elements, elements)
    else:
        raise TypeError("isin: elements or test_elements must be a tensor")
    candidates = candidates.reshape(-1)
    if len(candidates) <= _FEW_CANDIDATES:
        found = (values.unsqueeze(-1) == candidates).any(-1)
    else:
        candidates = candidates.sort().values
        # NaNs sort last and equal nothing, but would mislead the bisection.
        searched = candidates.masked_fill(candidates.isnan(), math.inf) if values.is_floating_point() else candidates
        found = candidates.take(rl.searchsorted(searched[:-1], values)) == values
    return ~found if invert else found


@function_and_method
def histc(input: Tensor, bins: int = 100, min: float = 0, max: float = 0) -> Tensor:
    """Counts in `bins` equal intervals from `min` to `max`. If those are equal, the data's own range is used."""
    require_floating("histc", input)
    values = widened(input.detach()).reshape(-1)
    if min == max and len(values):
        min, max = rl.stack([values.min(), values.max()]).tolist()
    if min == max:
        min, max = min - 1, max + 1
    if bins <= 0 or not -math.inf < min < max < math.inf:
        raise RuntimeError(f"histc: needs a finite range and at least one bin, found [{min}, {max}] and {bins} bins")
    inside = (values >= min) & (values <= max)
    places = ((values - min) * bins / (max - min)).masked_fill(~inside, 0).long().clamp(0, bins - 1)
    return rl.zeros(bins, dtype=rl.int64, device=input.device).index_add_(0, places, inside.long()).to(input.dtype)
