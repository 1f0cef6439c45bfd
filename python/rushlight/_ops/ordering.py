"""Statistics that are read off sorted values."""

from __future__ import annotations

from typing import Any

import rushlight as rl
from rushlight._core import Tensor
from rushlight._types import named_result

from .arguments import along, require_ndim, require_same_dtype, wrap_dim, wrap_dims
from .operator import function_and_method, in_float32
from .shapes import atleast_1d

_ROUNDINGS = {"lower": Tensor.floor, "higher": Tensor.ceil, "nearest": Tensor.round}


@function_and_method
def msort(input: Tensor) -> Tensor:
    """The values sorted along the first dimension."""
    return input.sort(0).values


@function_and_method
def mode(input: Tensor, dim: int = -1, keepdim: bool = False) -> Any:
    """The commonest values along `dim`, the smallest if several are, and the index of each one's last occurrence."""
    source, dim = atleast_1d(input), wrap_dim("mode", dim, input.ndim)
    if source.size(dim) == 0:
        raise IndexError(f"mode: dimension {dim} of shape {tuple(input.shape)} has no elements to choose from")
    ordered, order = source.detach().sort(dim=dim, stable=True)
    ranks = along(rl.arange(ordered.size(dim), device=input.device), dim, ordered.ndim)
    run_starts = (ranks * (ordered != ordered.roll(1, dim))).cummax(dim).values
    indices = order.gather(dim, (ranks - run_starts).argmax(dim, keepdim=True))
    values = source.gather(dim, indices)
    if not (keepdim and input.ndim):
        values, indices = values.squeeze(dim), indices.squeeze(dim)
    return named_result("mode", "values", "indices")(values, indices)


def _fractions(name: str, input: Tensor, q: Tensor | float) -> Tensor:
    if input.dtype not in (rl.float32, rl.float64) or input.numel() == 0:
        raise RuntimeError(f"{name}: needs float32 or float64 values, found {input.numel()} of {input.dtype}")
    valid = (q >= 0) & (q <= 1)
    if not (valid.all() if isinstance(valid, Tensor) else valid):
        raise RuntimeError(f"{name}: q must be from 0 to 1, found {q}")
    if not isinstance(q, Tensor):
        return rl.full((), q, dtype=input.dtype, device=input.device)
    require_ndim(name, q, 0, 1)
    require_same_dtype(name, input, q)
    return q


def _quantile(
    name: str, input: Tensor, q: Tensor | float, dim: int | None, keepdim: bool, interpolation: str, skip_nan: bool
) -> Tensor:
    if interpolation not in ("linear", "midpoint", *_ROUNDINGS):
        raise RuntimeError(f"{name}: {interpolation!r} is not linear, lower, higher, midpoint or nearest")
    fractions = _fractions(name, input, q)
    reduced = range(input.ndim) if dim is None else wrap_dims(name, dim, input.ndim)
    ordered = (input.reshape(-1) if dim is None else atleast_1d(input).movedim(dim, -1)).sort().values
    last = ordered.size(-1) - 1
    if last > 2**24 and input.dtype == rl.float32:
        raise RuntimeError(f"{name}: float32 cannot tell {last + 1} ranks apart: convert the input with .double()")
    if skip_nan:
        ranks = fractions * ((ordered == ordered).sum(-1, keepdim=True) - 1).clamp_min(0)
    else:
        ranks = rl.where(ordered[..., -1:].isnan(), last, fractions * last)
    if interpolation in _ROUNDINGS:
        result = ordered.gather(-1, _ROUNDINGS[interpolation](ranks).long())
    else:
        below, above = ranks.long(), ranks.ceil().long()
        weight = 0.5 if interpolation == "midpoint" else ranks - below
        result = ordered.gather(-1, below).lerp(ordered.gather(-1, above), weight)
    shape = [
        1 if place in reduced else size for place, size in enumerate(input.shape) if keepdim or place not in reduced
    ]
    return result.movedim(-1, 0).reshape([*fractions.shape, *shape])


@function_and_method
@in_float32
def quantile(
    input: Tensor, q: Tensor | float, dim: int | None = None, keepdim: bool = False, *, interpolation: str = "linear"
) -> Tensor:
    """The values below which the fractions `q` of the elements lie. A vector `q` adds a first dimension."""
    return _quantile("quantile", input, q, dim, keepdim, interpolation, skip_nan=False)


@function_and_method
@in_float32
def nanquantile(
    input: Tensor, q: Tensor | float, dim: int | None = None, keepdim: bool = False, *, interpolation: str = "linear"
) -> Tensor:
    """`quantile` of the values that are not NaN."""
    return _quantile("nanquantile", input, q, dim, keepdim, interpolation, skip_nan=True)
