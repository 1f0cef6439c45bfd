"""Schedules that scale the learning rate by a formula of the epoch."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from rushlight.optim.lr_scheduler._base import (
    LRScheduler,
    _Compounding,
    _per_group,
    _require,
    _restore_callable,
    _saved_callable,
)
from rushlight.optim.optimizer import Optimizer, State


def _progress(epoch: Any, total: int) -> float:
    """The share of `total` epochs that has passed. A schedule with no epochs stays at its start."""
    return min(epoch, total) / total if total > 0 else 0.0


class StepLR(_Compounding):
    """Multiplies the rate by `gamma` every `step_size` epochs."""

    def __init__(self, optimizer: Optimizer, step_size: int, gamma: float = 0.1, last_epoch: int = -1) -> None:
        self.step_size, self.gamma = step_size, gamma
        super().__init__(optimizer, last_epoch)

    def _factor(self, epoch: Any) -> float:
        return self.gamma ** (epoch // self.step_size)

    def _ratio(self, epoch: int) -> float:
        return 1.0 if epoch % self.step_size else self.gamma


class MultiStepLR(_Compounding):
    """Multiplies the rate by `gamma` at each milestone."""

    def __init__(
        self, optimizer: Optimizer, milestones: Iterable[int], gamma: float = 0.1, last_epoch: int = -1
    ) -> None:
        self.milestones, self.gamma = Counter(milestones), gamma
        super().__init__(optimizer, last_epoch)

    def _factor(self, epoch: Any) -> float:
        return self.gamma ** sum(count for milestone, count in self.milestones.items() if milestone <= epoch)

    def _ratio(self, epoch: int) -> float:
        return self.gamma ** self.milestones.get(epoch, 0)


class ExponentialLR(_Compounding):
    """Multiplies the rate by `gamma` every epoch."""

    def __init__(self, optimizer: Optimizer, gamma: float, last_epoch: int = -1) -> None:
        self.gamma = gamma
        super().__init__(optimizer, last_epoch)

    def _factor(self, epoch: Any) -> float:
        return self.gamma**epoch

    def _ratio(self, epoch: int) -> float:
        return self.gamma


class ConstantLR(_Compounding):
    """Scales the rate by `factor` for the first `total_iters` epochs."""

    _resumes_in_place = False

    def __init__(self, optimizer: Optimizer, factor: float = 1 / 3, total_iters: int = 5, last_epoch: int = -1) -> None:
        _require(self, 0 <= factor <= 1, "factor must be in [0, 1]", factor)
        self.factor, self.total_iters = factor, total_iters
        super().__init__(optimizer, last_epoch)

    def _factor(self, epoch: Any) -> float:
        return self.factor if epoch < self.total_iters else 1.0


class LinearLR(_Compounding):
    """Scales the rate by a factor that moves in a straight line over `total_iters` epochs."""

    def __init__(
        self,
        optimizer: Optimizer,
        start_factor: float = 1 / 3,
        end_factor: float = 1.0,
        total_iters: int = 5,
        last_epoch: int = -1,
    ) -> None:
        _require(self, 0 < start_factor <= 1, "start_factor must be in (0, 1]", start_factor)
        _require(self, 0 <= end_factor <= 1, "end_factor must be in [0, 1]", end_factor)
        self.start_factor, self.end_factor, self.total_iters = start_factor, end_factor, total_iters
        super().__init__(optimizer, last_epoch)

    def _factor(self, epoch: Any) -> float:
        progress = _progress(epoch, self.total_iters)
        return self.start_factor * (1 - progress) + self.end_factor * progress


class PolynomialLR(_Compounding):
    """Takes the rate to zero over `total_iters` epochs, as a power of the share that is left."""

    def __init__(self, optimizer: Optimizer, total_iters: int = 5, power: float = 1.0, last_epoch: int = -1) -> None:
        self.total_iters, self.power = total_iters, power
        super().__init__(optimizer, last_epoch)

    def _factor(self, epoch: Any) -> float:
        return (1 - _progress(epoch, self.total_iters)) ** self.power


class CosineAnnealingLR(_Compounding):
    """Takes the rate to `eta_min` along half a cosine, over `T_max` epochs."""

    def __init__(self, optimizer: Optimizer, T_max: int, eta_min: float = 0.0, last_epoch: int = -1) -> None:
        self.T_max, self.eta_min = T_max, eta_min
        super().__init__(optimizer, last_epoch)

    def _factor(self, epoch: Any) -> float:
        return (1 + math.cos(math.pi * epoch / self.T_max)) / 2

    def get_lr(self) -> list[Any]:
        epoch, floor, rates = self.last_epoch, self.eta_min, self._current_lrs()
        if self._is_initial or epoch == 0:
            return rates
        # No ratio leads up from the bottom of the wave.
        if (epoch - 1) % (2 * self.T_max) == self.T_max:
            return [lr + (base - floor) * self._factor(epoch) for lr, base in zip(rates, self.base_lrs, strict=False)]
        return [floor + (lr - floor) * self._ratio(epoch) for lr in rates]

    def _get_closed_form_lr(self) -> list[Any]:
        return [self.eta_min + (lr - self.eta_min) * self._factor(self.last_epoch) for lr in self.base_lrs]


class _FromFunctions(LRScheduler):
    def __init__(
        self,
        optimizer: Optimizer,
        lr_lambda: Callable[[int], float] | Sequence[Callable[[int], float]],
        last_epoch: int = -1,
    ) -> None:
        self.lr_lambdas = _per_group("lr_lambda", lr_lambda, optimizer)
        super().__init__(optimizer, last_epoch)

    def _scaled(self, rates: list[Any]) -> list[Any]:
        return [lr * function(self.last_epoch) for lr, function in zip(rates, self.lr_lambdas, strict=False)]

    def state_dict(self) -> State:
        return super().state_dict() | {"lr_lambdas": list(map(_saved_callable, self.lr_lambdas))}

    def load_state_dict(self, state_dict: State) -> None:
        for function, saved in zip(self.lr_lambdas, state_dict["lr_lambdas"], strict=True):
            _restore_callable(function, saved)
        super().load_state_dict(state_dict | {"lr_lambdas": self.lr_lambdas})


class LambdaLR(_FromFunctions):
    """Sets the rate to the initial one times `lr_lambda(epoch)`."""

    def get_lr(self) -> list[Any]:
        return self._scaled(self.base_lrs)


class MultiplicativeLR(_FromFunctions):
    """Multiplies the rate by `lr_lambda(epoch)` every epoch."""

    def get_lr(self) -> list[Any]:
        return self._current_lrs() if self._is_initial else self._scaled(self._current_lrs())
