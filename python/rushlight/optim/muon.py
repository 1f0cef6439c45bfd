"""Muon: momentum whose update is made orthogonal."""

from __future__ import annotations

import math
from collections.abc import Callable

import rushlight as rl
from rushlight._core import Tensor, kernels
from rushlight.optim._rule import Rule
from rushlight.optim.optimizer import Group, ParamsT

# The factor on the learning rate for a matrix of so many rows and columns.
_LR_FACTORS: dict[str, Callable[[int, int], float]] = {
    "original": lambda rows, columns: math.sqrt(max(1, rows / columns)),
    "match_rms_adamw": lambda rows, columns: 0.2 * math.sqrt(max(rows, columns)),
}


def _rounded(matrix: Tensor) -> Tensor:
    """Muon is defined in bfloat16. Sums are taken in float32, and rounded once."""
    return matrix.bfloat16().float()


def _orthogonalized(matrix: Tensor, coefficients: tuple[float, float, float], steps: int, eps: float) -> Tensor:
    """Drives the singular values toward 1 by repeating an odd quintic (the Newton-Schulz iteration)."""
    if matrix.size(0) > matrix.size(1):
        return _orthogonalized(matrix.T, coefficients, steps, eps).T
    linear, cubic, quintic = coefficients
    x = _rounded(matrix)
    x = _rounded(x / _rounded(kernels.vector_norm(x)).clamp(min=eps))
    for _ in range(steps):
        gram = _rounded(x @ x.T)
        x = _rounded(linear * x + _rounded(cubic * gram + quintic * (gram @ gram)) @ x)
    return x


class Muon(Rule):
    """For the matrices of hidden layers. Give every other parameter to another optimizer, such as AdamW."""

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 1e-3,
        weight_decay: float = 0.1,
        momentum: float = 0.95,
        nesterov: bool = True,
        ns_coefficients: tuple[float, float, float] = (3.4445, -4.775, 2.0315),
        eps: float = 1e-7,
        ns_steps: int = 5,
        adjust_lr_fn: str | None = None,
    ) -> None:
        if adjust_lr_fn not in (None, *_LR_FACTORS):
            raise ValueError(f"Muon: adjust_lr_fn must be None or one of {list(_LR_FACTORS)}, found {adjust_lr_fn!r}")
        if not 0 <= ns_steps < 100:
            raise ValueError(f"Muon: ns_steps must be from 0 to 99, found {ns_steps}")
        self._configure(locals())

    def add_param_group(self, param_group: Group) -> None:
        super().add_param_group(param_group)
        if shapes := [tuple(parameter.shape) for parameter in param_group["params"] if parameter.ndim != 2]:
            self.param_groups.pop()
            raise ValueError(f"Muon updates only matrices, found shape {shapes[0]}: give it to another optimizer")

    def _update_group(self, group: Group) -> None:
        lr, momentum = float(group["lr"]), group["momentum"]
        for parameter in group["params"]:
            if (grad := parameter.grad) is None:
                continue
            state = self.state[parameter]
            if not state:
                state["momentum_buffer"] = rl.zeros_like(parameter)
            average = state["momentum_buffer"].lerp_(grad, 1 - momentum)
            direction = grad.lerp(average, momentum) if group["nesterov"] else average
            direction = _orthogonalized(direction, group["ns_coefficients"], group["ns_steps"], group["eps"])
            factor = _LR_FACTORS[group["adjust_lr_fn"] or "original"](*parameter.shape)
            parameter.mul_(1 - lr * group["weight_decay"]).sub_(direction, alpha=lr * factor)
