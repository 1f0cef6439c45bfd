"""The base class of distributions."""

import copy
from collections.abc import Sequence
from typing import Any, Self, TypeAlias

import rushlight as rl
from rushlight._core import Tensor
from rushlight._types import Size

from .constraints import Constraint
from .utils import lazy_property

Shape: TypeAlias = Sequence[int]


def _require(constraint: Constraint, value: Tensor, what: str) -> None:
    if not constraint.check(value).all():
        raise ValueError(f"{what} must be {constraint}, but found:\n{value}")


class Distribution:
    """A batch of distributions, whose samples have shape `sample_shape + batch_shape + event_shape`.

    Parameters and scored values are checked, which makes the host wait for a GPU, unless `validate_args` is false.
    """

    has_rsample = False
    has_enumerate_support = False
    # Subclasses give these as attributes or as properties: a dict of constraints by parameter name, and a constraint.
    arg_constraints: Any = {}
    support: Any = None
    _validate_args = __debug__

    def __init__(self, batch_shape: Shape = (), event_shape: Shape = (), validate_args: bool | None = None) -> None:
        self._batch_shape, self._event_shape = Size(batch_shape), Size(event_shape)
        if validate_args is not None:
            self._validate_args = validate_args
        if self._validate_args:
            for name, value in self._parameters().items():
                _require(self.arg_constraints[name], value, f"{type(self).__name__}: {name}")

    @staticmethod
    def set_default_validate_args(value: bool) -> None:
        """Turn checking on or off for distributions that do not say."""
        if value not in (True, False):
            raise ValueError(f"set_default_validate_args takes True or False, not {value!r}")
        Distribution._validate_args = value

    @property
    def batch_shape(self) -> Size:
        """The shape over which the parameters vary."""
        return self._batch_shape

    @property
    def event_shape(self) -> Size:
        """The shape of one outcome."""
        return self._event_shape

    @property
    def mean(self) -> Tensor:
        """The expected value."""
        raise self._lacks("mean")

    @property
    def mode(self) -> Tensor:
        """The most likely value."""
        raise self._lacks("mode")

    @property
    def variance(self) -> Tensor:
        """The variance of each coordinate."""
        raise self._lacks("variance")

    @property
    def stddev(self) -> Tensor:
        """The standard deviation of each coordinate."""
        return self.variance.sqrt()

    def sample(self, sample_shape: Shape = ()) -> Tensor:
        """Draw samples that carry no gradient."""
        with rl.no_grad():
            return self.rsample(sample_shape)

    def rsample(self, sample_shape: Shape = ()) -> Tensor:
        """Draw samples that are differentiable in the parameters."""
        raise self._lacks("rsample")

    def log_prob(self, value: Tensor) -> Tensor:
        """The logarithm of the density, or of the mass, at `value`."""
        raise self._lacks("log_prob")

    def cdf(self, value: Tensor) -> Tensor:
        """The probability of an outcome no greater than `value`."""
        raise self._lacks("cdf")

    def icdf(self, value: Tensor) -> Tensor:
        """The inverse of `cdf`."""
        raise self._lacks("icdf")

    def enumerate_support(self, expand: bool = True) -> Tensor:
        """Every outcome, along a new first dimension. Without `expand`, the batch dimensions have size 1."""
        raise self._lacks("enumerate_support")

    def entropy(self) -> Tensor:
        """The entropy, in nats."""
        raise self._lacks("entropy")

    def perplexity(self) -> Tensor:
        """`exp(entropy())`."""
        return self.entropy().exp()

    def expand(self, batch_shape: Shape, _instance: Self | None = None) -> Self:
        """This distribution over a larger batch, sharing its parameters' memory."""
        batch_shape = rl.empty(()).expand(self.batch_shape).expand(batch_shape).shape  # Fills in any -1.
        new = copy.copy(self) if _instance is None else _instance
        vars(new).update(vars(self) | vars(new), _batch_shape=Size(batch_shape))
        for name, value in vars(self).items():
            if isinstance(value, Distribution):
                # A wrapped distribution may have more batch dimensions, which follow those of this one.
                setattr(new, name, value.expand((*batch_shape, *value.batch_shape[len(self.batch_shape) :])))
            elif name in self.arg_constraints:
                setattr(new, name, value.expand((*batch_shape, *value.shape[len(self.batch_shape) :])))
        return new

    def __repr__(self) -> str:
        shown = (
            f"{name}: {value if value.numel() == 1 else value.shape}" for name, value in self._parameters().items()
        )
        return f"{type(self).__name__}({', '.join(shown)})"

    def _parameters(self) -> dict[str, Tensor]:
        """The constrained parameters, but for alternative forms that nobody has asked for yet."""
        return {
            name: getattr(self, name)
            for name in self.arg_constraints
            if name in vars(self) or not isinstance(getattr(type(self), name, None), lazy_property)
        }

    def _lacks(self, name: str) -> NotImplementedError:
        return NotImplementedError(f"{type(self).__name__} does not define {name}")

    def _get_checked_instance(self, cls: type[Self], _instance: Self | None = None) -> Self:
        """The blank object that a subclass's `expand` fills in."""
        return cls.__new__(type(self)) if _instance is None else _instance

    def _extended_shape(self, sample_shape: Shape = ()) -> Size:
        return Size((*sample_shape, *self._batch_shape, *self._event_shape))

    def _enumerated(self, outcomes: Tensor, expand: bool) -> Tensor:
        outcomes = outcomes.view(len(outcomes), *[1] * len(self._batch_shape), *self._event_shape)
        return outcomes.expand(self._extended_shape((-1,))) if expand else outcomes

    def _validate_sample(self, value: Tensor) -> None:
        """Refuse a value of the wrong shape, or outside the support, if this distribution checks its arguments."""
        if not self._validate_args:
            return
        if not isinstance(value, Tensor):
            raise ValueError(f"{type(self).__name__} scores tensors, not {type(value).__name__}")
        wanted = self._extended_shape()
        if value.shape[max(value.ndim - len(self._event_shape), 0) :] != self._event_shape or any(
            1 not in pair and pair[0] != pair[1] for pair in zip(value.shape[::-1], wanted[::-1], strict=False)
        ):
            raise ValueError(
                f"{type(self).__name__}: a value of shape {tuple(value.shape)} does not fit "
                f"batch shape {tuple(self._batch_shape)} and event shape {tuple(self._event_shape)}"
            )
        if self.support is not None:
            _require(self.support, value, f"{type(self).__name__}: values")
