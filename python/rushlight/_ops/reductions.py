"""Counts, sums and statistics composed from the core's reductions."""

from __future__ import annotations

from typing import Any

import rushlight as rl
from rushlight._core import Tensor, dtype
from rushlight._types import named_result

from .arguments import Dims, floating, require_floating, require_integer, require_ndim, widened
from .operator import function, function_and_method


@function_and_method
def aminmax(input: Tensor, *, dim: int | None = None, keepdim: bool = False) -> Any:
    """The least and the greatest values."""
    dims = () if dim is None else dim
    return named_result("aminmax", "min", "max")(input.amin(dims, keepdim), input.amax(dims, keepdim))


@function_and_method
def count_nonzero(input: Tensor, dim: Dims | None = None) -> Tensor:
    """How many elements are not zero."""
    return input.bool().sum(dim)


@function_and_method
def nansum(input: Tensor, dim: Dims | None = None, keepdim: bool = False, *, dtype: dtype | None = None) -> Tensor:
    """`sum` of the values that are not NaN."""
    numbers = input.masked_fill(input.isnan(), 0) if input.is_floating_point() else input
    return numbers.sum(dim, keepdim, dtype=dtype)


@function_and_method
def nanmean(input: Tensor, dim: Dims | None = None, keepdim: bool = False, *, dtype: dtype | None = None) -> Tensor:
    """`mean` of the values that are not NaN."""
    require_floating("nanmean", input)
    values = input.to(dtype or input.dtype)
    require_floating("nanmean", values)
    return (nansum(widened(values), dim, keepdim) / (input == input).sum(dim, keepdim)).to(values.dtype)


def _mean_to_match(input: Tensor, dim: Any = None, unbiased: Any = None, keepdim: bool = False, **rest: Any) -> Tensor:
    """The mean over what `var` reduces when given the same arguments, where a leading bool stands for `unbiased`."""
    return input.mean(None if isinstance(dim, bool) else dim, keepdim)


@function
def var_mean(input: Tensor, *args: Any, **kwargs: Any) -> tuple[Tensor, Tensor]:
    """`var` with these arguments, and the mean over the same dimensions."""
    return input.var(*args, **kwargs), _mean_to_match(input, *args, **kwargs)


@function
def std_mean(input: Tensor, *args: Any, **kwargs: Any) -> tuple[Tensor, Tensor]:
    """`std` with these arguments, and the mean over the same dimensions."""
    return input.std(*args, **kwargs), _mean_to_match(input, *args, **kwargs)


def _check_weights(weights: Tensor, label: str, count: int) -> None:
    if weights.ndim > 1 or weights.numel() != count:
        raise RuntimeError(f"cov: {label} must be a vector of {count} weights, found shape {tuple(weights.shape)}")
    if count and weights.min() < 0:
        raise RuntimeError(f"cov: {label} cannot be negative")


@function_and_method
def cov(
    input: Tensor, *, correction: int = 1, fweights: Tensor | None = None, aweights: Tensor | None = None
) -> Tensor:
    """The covariances between rows. `fweights` count how often each column was seen, `aweights` weigh its worth."""
    require_ndim("cov", input, 0, 2)
    if input.dtype == rl.bool:
        raise RuntimeError("cov: needs numbers, found bool: convert the input with .float()")
    rows = floating(rl.atleast_2d(input))
    weights = rl.ones(rows.size(1), dtype=rl.int64, device=rows.device)
    for label, given, require in ("fweights", fweights, require_integer), ("aweights", aweights, require_floating):
        if given is not None:
            require(f"cov: {label}", given)
            _check_weights(given, label, len(weights))
            weights = weights * given
    dtype = rl.result_type(rows, weights)
    values, weights = widened(rows.to(dtype)), widened(weights)
    total = weights.sum()
    if (fweights is not None or aweights is not None) and total == 0:
        raise RuntimeError("cov: the weights add up to zero")
    centred = values - (values * weights).sum(1, keepdim=True) / total
    freedom = total - (correction if aweights is None else correction * (weights * aweights).sum() / total)
    return (centred @ (centred * weights).t() / freedom.clamp_min(0)).squeeze().to(dtype)


@function_and_method
def corrcoef(input: Tensor) -> Tensor:
    """The correlation coefficients between rows."""
    covariances = cov(input)
    if covariances.ndim == 0:
        return covariances / covariances
    deviations = covariances.diagonal().sqrt()
    return (covariances / deviations[:, None] / deviations).clamp(-1, 1)
