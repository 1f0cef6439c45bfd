"""The categorical distribution."""

import math

import rushlight as rl
from rushlight._core import Tensor
from rushlight._ops.arguments import floating
from rushlight._types import Size

from . import constraints
from .distribution import Distribution, Shape
from .utils import lazy_property, logits_to_probs, only_given, probs_to_logits


class Categorical(Distribution):
    """An index into the last dimension of `probs` or `logits`, neither of which need be normalised."""

    arg_constraints = {"probs": constraints.simplex, "logits": constraints.real_vector}
    has_enumerate_support = True

    def __init__(
        self, probs: Tensor | None = None, logits: Tensor | None = None, validate_args: bool | None = None
    ) -> None:
        name, value = only_given(probs=probs, logits=logits)
        if value.ndim == 0:
            raise ValueError(f"Categorical: {name} needs a dimension of categories, but it is a scalar")
        setattr(self, name, value / value.sum(-1, keepdim=True) if logits is None else floating(value).log_softmax(-1))
        self._num_events = value.size(-1)
        super().__init__(value.shape[:-1], validate_args=validate_args)

    @lazy_property
    def probs(self) -> Tensor:
        """The probability of each category."""
        return logits_to_probs(self.logits)

    @lazy_property
    def logits(self) -> Tensor:
        """The log-probability of each category."""
        return probs_to_logits(self.probs)

    @property
    def param_shape(self) -> Size:
        """The shape of `probs` and `logits`."""
        return Size((*self.batch_shape, self._num_events))

    @property
    def support(self) -> constraints.Constraint:
        return constraints.integer_interval(0, self._num_events - 1)

    @property
    def mean(self) -> Tensor:
        return rl.full(self.batch_shape, math.nan, dtype=self.probs.dtype, device=self.probs.device)

    @property
    def mode(self) -> Tensor:
        return self.probs.argmax(-1)

    @property
    def variance(self) -> Tensor:
        return self.mean

    def sample(self, sample_shape: Shape = ()) -> Tensor:
        rows = self.probs.detach().reshape(-1, self._num_events)
        shape = self._extended_shape(sample_shape)
        return rl.multinomial(rows, math.prod(sample_shape), True).T.reshape(shape)

    def log_prob(self, value: Tensor) -> Tensor:
        self._validate_sample(value)
        shape = rl.broadcast_shapes(value.shape, self.batch_shape)
        return self.logits.expand(*shape, -1).gather(-1, value.long().expand(shape).unsqueeze(-1)).squeeze(-1)

    def entropy(self) -> Tensor:
        return -(self.probs * self.logits.masked_fill(self.logits.isneginf(), 0)).sum(-1)

    def enumerate_support(self, expand: bool = True) -> Tensor:
        return self._enumerated(rl.arange(self._num_events, device=self.probs.device), expand)
