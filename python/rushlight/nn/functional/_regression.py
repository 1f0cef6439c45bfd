"""Losses that compare a prediction with a target, element by element."""

import math
import warnings

import rushlight as rl
from rushlight._core import Tensor, kernels

from ._arguments import check_floating, chosen_reduction, raised, reduced, widen

__all__ = ["gaussian_nll_loss", "huber_loss", "kl_div", "l1_loss", "mse_loss", "poisson_nll_loss", "smooth_l1_loss"]


def _weighted(name: str, loss: Tensor, input: Tensor, target: Tensor, weight: Tensor | None = None) -> Tensor:
    """`loss * weight`, with a warning if the loss came from broadcasting, which is rarely meant."""
    if input.shape != target.shape:
        message = f"{name}: input {tuple(input.shape)} and target {tuple(target.shape)} differ, so they are broadcast"
        warnings.warn(f"{message}: give them the same shape unless you mean that", stacklevel=3)
    if weight is None:
        return loss
    if weight.shape != input.shape:
        raise ValueError(f"{name}: weight {tuple(weight.shape)} must have the input's shape, {tuple(input.shape)}")
    return loss * weight


def mse_loss(
    input: Tensor,
    target: Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    weight: Tensor | None = None,
) -> Tensor:
    """The squared error."""
    loss = _weighted("mse_loss", kernels.squared_difference(raised(input), target), input, target, weight)
    return reduced(loss, chosen_reduction(reduction, size_average, reduce), weight)


def l1_loss(
    input: Tensor,
    target: Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    weight: Tensor | None = None,
) -> Tensor:
    """The absolute error."""
    loss = _weighted("l1_loss", (raised(input) - target).abs(), input, target, weight)
    return reduced(loss, chosen_reduction(reduction, size_average, reduce), weight)


def smooth_l1_loss(
    input: Tensor,
    target: Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    beta: float = 1.0,
) -> Tensor:
    """The absolute error, rounded into a parabola where it is below `beta`."""
    if beta < 0:
        raise RuntimeError(f"smooth_l1_loss: beta must not be negative, but it is {beta}")
    input = raised(input)
    loss = kernels.smooth_l1(input, target, beta) if beta else (input - target).abs()
    return reduced(_weighted("smooth_l1_loss", loss, input, target), chosen_reduction(reduction, size_average, reduce))


def huber_loss(
    input: Tensor, target: Tensor, reduction: str = "mean", delta: float = 1.0, weight: Tensor | None = None
) -> Tensor:
    """Half the squared error up to `delta`, continued as a straight line beyond it."""
    if not delta > 0:
        raise RuntimeError(f"huber_loss: delta must be positive, but it is {delta}")
    if delta <= 1:
        loss = kernels.smooth_l1(raised(input), target, delta) * delta
    else:
        # The form above divides by delta first, which a large one would round to zero.
        error = widen(input) - target
        check_floating("huber_loss", error)
        slope = error.clamp(-delta, delta)
        loss = (slope * (error - slope / 2)).to(rl.result_type(raised(input), target))
    return reduced(_weighted("huber_loss", loss, input, target, weight), reduction)


def kl_div(
    input: Tensor,
    target: Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    log_target: bool = False,
) -> Tensor:
    """The Kullback-Leibler divergence of log-probabilities `input` from `target`, with reduction "batchmean"."""
    reduction = chosen_reduction(reduction, size_average, reduce)
    input, target = raised(input), raised(target)
    loss = target.exp() * (target - input) if log_target else target.xlogy(target) - target * input
    if reduction == "batchmean":
        return loss.sum() / (len(input) if input.ndim else 1)
    if reduction == "mean":
        warnings.warn("kl_div: 'mean' also divides by the number of classes; 'batchmean' does not", stacklevel=2)
    return reduced(loss, reduction)


def poisson_nll_loss(
    input: Tensor,
    target: Tensor,
    log_input: bool = True,
    full: bool = False,
    size_average: bool | None = None,
    eps: float = 1e-8,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """The negative log-likelihood of counts `target`. `full` adds Stirling's estimate of `log(target!)`."""
    input, target = raised(input), raised(target)
    loss = input.exp() - target * input if log_input else input - target * (input + eps).log()
    if full:
        stirling = target * target.log() - target + (2 * math.pi * target).log() / 2
        loss = loss + stirling.masked_fill(target <= 1, 0)
    return reduced(loss, chosen_reduction(reduction, size_average, reduce))


def gaussian_nll_loss(
    input: Tensor, target: Tensor, var: Tensor | float, full: bool = False, eps: float = 1e-6, reduction: str = "mean"
) -> Tensor:
    """The negative log-likelihood of `target` under mean `input` and variance `var`. `full` adds the constant."""
    if not isinstance(var, Tensor):
        var = rl.full_like(input, var)
    if var.shape != input.shape and var.shape == input.shape[:-1]:
        var = var.unsqueeze(-1)
    differing = [size for size, wanted in zip(var.shape, input.shape, strict=False) if size != wanted]
    if var.ndim != input.ndim or differing not in ([], [1]):
        raise ValueError(
            f"gaussian_nll_loss: var {tuple(var.shape)} must match input {tuple(input.shape)}, "
            "but for one dimension of size 1 or a missing last one"
        )
    if (var < 0).any():
        raise ValueError("gaussian_nll_loss: var has negative entries, but a variance cannot")
    # The floor changes the value only: the gradient still reaches a variance below it.
    wide = widen(var)
    wide = wide.detach().clamp_min(eps) + (wide - wide.detach())
    loss = (wide.log() + kernels.squared_difference(widen(input), widen(target)) / wide) / 2
    loss = reduced(loss + math.log(2 * math.pi) / 2 if full else loss, reduction)
    dtype = rl.promote_types(rl.result_type(input, target), var.dtype)
    return loss.to(dtype) if dtype.is_floating_point else loss
