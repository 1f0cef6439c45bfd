"""Samplers built on the core's uniform, normal and integer draws, so that a seed means the same on every device."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import rushlight as rl
from rushlight._core import Generator, Tensor

from .arguments import require_floating, require_ndim, widened
from .operator import function, function_and_method, method
from .shapes import broadcast_shapes
from .signature import checked


def _uniform(like: Tensor, generator: Generator | None, shape: Sequence[int] | None = None) -> Tensor:
    """Draws from [0, 1), in float32 unless `like` is float64."""
    dtype = rl.float64 if like.dtype == rl.float64 else rl.float32
    return rl.rand(like.shape if shape is None else shape, generator=generator, dtype=dtype, device=like.device)


def _exponential(like: Tensor, generator: Generator | None) -> Tensor:
    """Draws at rate 1. None is zero, so that callers can divide by them or take their logarithms."""
    draws = _uniform(like, generator)
    return draws.clamp_min_(rl.finfo(draws.dtype).eps / 4).neg_().log1p_().neg_()


def _require(name: str, holds: Tensor | bool, rule: str) -> None:
    if not (holds.all() if isinstance(holds, Tensor) else holds):
        raise RuntimeError(f"{name}: {rule}")


def _coin_flips(like: Tensor, p: Tensor | float, generator: Generator | None) -> Tensor:
    if isinstance(p, Tensor):
        require_floating("bernoulli", p)
        p = p.detach().to(like.device).expand(like.shape)
    _require("bernoulli", (p >= 0) & (p <= 1), "probabilities must be from 0 to 1")
    return _uniform(like, generator) < p


@function_and_method
def bernoulli(input: Tensor, p: float | None = None, *, generator: Generator | None = None) -> Tensor:
    """Ones with the probabilities in `input`, and zeros otherwise. Given `p`, only the shape of `input` counts."""
    return _coin_flips(input, input if p is None else p, generator).to(input.dtype)


@method
@checked
def bernoulli_(self: Tensor, p: Tensor | float = 0.5, *, generator: Generator | None = None) -> Tensor:
    """Fill with ones with probability `p`, and with zeros otherwise."""
    return self.copy_(_coin_flips(self, p, generator))


@method
@checked
def exponential_(self: Tensor, lambd: float = 1.0, *, generator: Generator | None = None) -> Tensor:
    """Fill from the exponential distribution of rate `lambd`."""
    require_floating("exponential_", self)
    _require("exponential_", lambd > 0, f"the rate must be positive, found {lambd}")
    return self.copy_(_exponential(self, generator).div_(lambd))


@method
@checked
def geometric_(self: Tensor, p: float, *, generator: Generator | None = None) -> Tensor:
    """Fill with the number of trials up to the first success, when each succeeds with probability `p`."""
    _require("geometric_", 0 < p < 1, f"p must lie strictly between 0 and 1, found {p}")
    return self.copy_(_exponential(self, generator).div_(-math.log1p(-p)).ceil_())


@method
@checked
def cauchy_(self: Tensor, median: float = 0.0, sigma: float = 1.0, *, generator: Generator | None = None) -> Tensor:
    """Fill from the Cauchy distribution."""
    require_floating("cauchy_", self)
    _require("cauchy_", sigma > 0, f"sigma must be positive, found {sigma}")
    return self.copy_(((_uniform(self, generator) - 0.5) * math.pi).tan() * sigma + median)


@method
@checked
def log_normal_(self: Tensor, mean: float = 1.0, std: float = 2.0, *, generator: Generator | None = None) -> Tensor:
    """Fill with values whose logarithms are normal, with this `mean` and `std`."""
    _require("log_normal_", std > 0, f"std must be positive, found {std}")
    return self.normal_(mean, std, generator=generator).exp_()


@method
@checked
def random_(self: Tensor, *bounds: int | None, generator: Generator | None = None, **named: int | None) -> Tensor:
    """Fill with integers drawn evenly: `random_()`, `random_(to)` or `random_(from, to)`, where `to` is left out.

    By default they go from 0 to the end of the range in which the dtype holds every integer.
    """
    names = ("to",) if len(bounds) == 1 and "to" not in named else ("from", "to")
    given = dict(zip(names, bounds, strict=False))
    if len(bounds) > 2 or not named.keys() <= {"from", "to"} - given.keys():
        raise TypeError(f"random_: takes at most the bounds `from` and `to`, found {bounds} and {named}")
    given |= named
    if self.is_floating_point():
        limits = rl.finfo(self.dtype)
        least, most, default = limits.min, limits.max, int(2 / limits.eps)
    else:
        least, most = (0, 1) if self.dtype == rl.bool else (rl.iinfo(self.dtype).min, rl.iinfo(self.dtype).max)
        default = min(int(most), 2**63 - 2)  # the bound that is left out must fit in int64 too
    low, high = given.get("from") or 0, given.get("to")
    high = default + 1 if high is None else high
    _require("random_", least <= low < high <= most + 1, f"[{low}, {high}) is empty, or does not fit in {self.dtype}")
    return self.copy_(rl.randint(low, high, self.shape, generator=generator, device=self.device))


@function
def randint_like(
    input: Tensor,
    low: int | None = None,
    high: int | None = None,
    *,
    generator: Generator | None = None,
    requires_grad: bool = False,
    **options: Any,
) -> Tensor:
    """Integers drawn evenly from [low, high), or from [0, bound) given one bound. Takes `empty_like`'s options."""
    bounds = [int(bound) for bound in (low, high) if bound is not None]
    if not bounds:
        raise TypeError("randint_like: needs the upper bound `high`")
    return random_(rl.empty_like(input, **options), *bounds, generator=generator).requires_grad_(requires_grad)


@function
def normal(
    mean: Tensor | float = 0.0,
    std: Tensor | float = 1.0,
    size: Sequence[int] | None = None,
    *,
    generator: Generator | None = None,
    requires_grad: bool = False,
    **options: Any,
) -> Tensor:
    """Normal draws. Tensors `mean` and `std` broadcast and get no gradient. Numbers need `size`, as `randn` does."""
    _require("normal", std >= 0, "std cannot be negative or NaN")
    tensors = [value for value in (mean, std) if isinstance(value, Tensor)]
    if (size is not None or options) if tensors else size is None:
        raise TypeError("normal: give either a tensor for mean or std, or two numbers with a size and its options")
    if tensors:
        size = broadcast_shapes(*(tensor.shape for tensor in tensors))
        options = {"dtype": tensors[0].dtype, "device": tensors[0].device}
        require_floating("normal", tensors[0])
    mean, std = (value.detach() if isinstance(value, Tensor) else value for value in (mean, std))
    return rl.randn(size or (), generator=generator, **options).mul_(std).add_(mean).requires_grad_(requires_grad)


@function_and_method
def multinomial(
    input: Tensor, num_samples: int, replacement: bool = False, *, generator: Generator | None = None
) -> Tensor:
    """`num_samples` indices for each row of `input`, drawn in proportion to its weights."""
    require_ndim("multinomial", input, 1, 2)
    require_floating("multinomial", input)
    weights, categories = widened(input.detach()), input.size(-1)
    if num_samples <= 0 or categories == 0 or (num_samples > categories and not replacement):
        how = "with" if replacement else "without"
        raise RuntimeError(f"multinomial: cannot draw {num_samples} of {categories} categories {how} replacement")
    least, most = weights.amin(-1, keepdim=True), weights.amax(-1, keepdim=True)
    valid = (least >= 0) & (most > 0) & most.isfinite()
    _require("multinomial", valid, "weights must be finite and not negative, with a positive one in each row")
    weights = weights / most
    if num_samples == 1 or not replacement:
        # A race between exponential clocks: they ring in the order of draws without replacement.
        speeds = weights / _exponential(weights, generator)
        return speeds.argmax(-1, keepdim=True) if num_samples == 1 else speeds.topk(num_samples).indices
    # Rounding in the running sum must not open an interval for a category of no weight.
    ends = weights.cumsum(-1).masked_fill_(weights == 0, 0).cummax(-1).values
    darts = (1 - _uniform(weights, generator, (*input.shape[:-1], num_samples))) * ends[..., -1:]
    return rl.searchsorted(ends, darts)
