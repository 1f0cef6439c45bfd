"""Limits on the size of gradients. `foreach` only tunes PyTorch's own machinery."""

from __future__ import annotations

from collections.abc import Iterable

import rushlight as rl
from rushlight._core import Tensor, kernels

Tensors = Tensor | Iterable[Tensor]


def _grads(parameters: Tensors) -> list[Tensor]:
    parameters = [parameters] if isinstance(parameters, Tensor) else parameters
    return [grad for parameter in parameters if (grad := parameter.grad) is not None]


def get_total_norm(
    tensors: Tensors, norm_type: float = 2.0, error_if_nonfinite: bool = False, foreach: bool | None = None
) -> Tensor:
    """The norm of all the tensors' elements taken as one vector."""
    total = kernels.total_norm([tensors] if isinstance(tensors, Tensor) else list(tensors), float(norm_type))
    if error_if_nonfinite and not total.isfinite():
        raise RuntimeError(f"the total norm is {total.item()}: pass error_if_nonfinite=False to carry on regardless")
    return total


def clip_grads_with_norm_(
    parameters: Tensors, max_norm: float, total_norm: Tensor, foreach: bool | None = None
) -> None:
    """Scale the gradients, whose norm is known to be `total_norm`, down to `max_norm`."""
    kernels.clip_with_norm(_grads(parameters), float(max_norm), total_norm)


def clip_grad_norm_(
    parameters: Tensors,
    max_norm: float,
    norm_type: float = 2.0,
    error_if_nonfinite: bool = False,
    foreach: bool | None = None,
) -> Tensor:
    """Scale the gradients so that their joint norm is at most `max_norm`. Returns the norm from before."""
    parameters = parameters if isinstance(parameters, Tensor | list) else list(parameters)
    grads = _grads(parameters)
    if grads and norm_type == 2 and not error_if_nonfinite:
        return kernels.clip_grad_norm(grads, float(max_norm))
    total = get_total_norm(grads, norm_type, error_if_nonfinite)
    clip_grads_with_norm_(parameters, max_norm, total)
    return total


def clip_grad_value_(parameters: Tensors, clip_value: float, foreach: bool | None = None) -> None:
    """Clamp each element of the gradients to ±`clip_value`."""
    with rl.no_grad():
        for grad in _grads(parameters):
            grad.clamp_(-float(clip_value), float(clip_value))
