"""The sets that parameters and samples must lie in."""

from collections.abc import Callable
from typing import TypeAlias

import rushlight as rl
from rushlight._core import Tensor

Bound: TypeAlias = Tensor | float


class Constraint:
    """A set of events, each of which spans the last `event_dim` dimensions of a tensor."""

    is_discrete = False
    event_dim = 0

    def check(self, value: Tensor) -> Tensor:
        """Whether each event of `value` is in the set."""
        raise NotImplementedError

    def __repr__(self) -> str:
        return type(self).__name__


class _Rule(Constraint):
    def __init__(
        self, text: str, test: Callable[[Tensor], Tensor], event_dim: int = 0, is_discrete: bool = False
    ) -> None:
        self.text, self.test, self.event_dim, self.is_discrete = text, test, event_dim, is_discrete

    def check(self, value: Tensor) -> Tensor:
        return self.test(value)

    def __repr__(self) -> str:
        return self.text


class interval(Constraint):
    """The numbers from `lower_bound` to `upper_bound`, both included."""

    brackets = "[]"

    def __init__(self, lower_bound: Bound, upper_bound: Bound) -> None:
        self.lower_bound, self.upper_bound = lower_bound, upper_bound

    def check(self, value: Tensor) -> Tensor:
        above = value >= self.lower_bound if self.brackets[0] == "[" else value > self.lower_bound
        inside = above & (value <= self.upper_bound if self.brackets[1] == "]" else value < self.upper_bound)
        return inside & (value % 1 == 0) if self.is_discrete and value.is_floating_point() else inside

    def __repr__(self) -> str:
        kind = "integers" if self.is_discrete else "numbers"
        return f"{kind} in {self.brackets[0]}{self.lower_bound}, {self.upper_bound}{self.brackets[1]}"


class half_open_interval(interval):
    """The numbers from `lower_bound` up to, but without, `upper_bound`."""

    brackets = "[)"


class integer_interval(interval):
    """The integers from `lower_bound` to `upper_bound`, both included."""

    is_discrete = True


class greater_than_eq(interval):
    """The numbers from `lower_bound` up."""

    def __init__(self, lower_bound: Bound) -> None:
        super().__init__(lower_bound, rl.inf)


class greater_than(greater_than_eq):
    """The numbers above `lower_bound`."""

    brackets = "(]"


class less_than(half_open_interval):
    """The numbers below `upper_bound`."""

    def __init__(self, upper_bound: Bound) -> None:
        super().__init__(-rl.inf, upper_bound)


class independent(Constraint):
    """Events that span `reinterpreted_batch_ndims` more dimensions, all of whose parts meet `base_constraint`."""

    def __init__(self, base_constraint: Constraint, reinterpreted_batch_ndims: int) -> None:
        if not isinstance(reinterpreted_batch_ndims, int) or reinterpreted_batch_ndims < 0:
            raise AssertionError(f"independent needs a count of dimensions, not {reinterpreted_batch_ndims!r}")
        self.base_constraint, self.reinterpreted_batch_ndims = base_constraint, reinterpreted_batch_ndims
        self.is_discrete = base_constraint.is_discrete
        self.event_dim = base_constraint.event_dim + reinterpreted_batch_ndims

    def check(self, value: Tensor) -> Tensor:
        if value.ndim < self.event_dim:
            raise ValueError(f"a value of shape {tuple(value.shape)} has too few dimensions for {self}")
        inside = self.base_constraint.check(value)
        return inside.flatten(-self.reinterpreted_batch_ndims).all(-1) if self.reinterpreted_batch_ndims else inside

    def __repr__(self) -> str:
        return f"{self.event_dim}-dimensional events of {self.base_constraint}"


class multinomial(Constraint):
    """Vectors of non-negative counts that sum to at most `upper_bound`."""

    is_discrete, event_dim = True, 1

    def __init__(self, upper_bound: Bound) -> None:
        self.upper_bound = upper_bound

    def check(self, value: Tensor) -> Tensor:
        return (value >= 0).all(-1) & (value.sum(-1) <= self.upper_bound)

    def __repr__(self) -> str:
        return f"non-negative counts that sum to at most {self.upper_bound}"


def _is_real(value: Tensor) -> Tensor:
    return ~value.isnan()


def _is_simplex(value: Tensor) -> Tensor:
    return (value >= 0).all(-1) & ((value.sum(-1) - 1).abs() < max(1e-6, 4 * rl.finfo(value.dtype).eps))


def _is_one_hot(value: Tensor) -> Tensor:
    return boolean.check(value).all(-1) & (value.sum(-1) == 1)


def _is_lower_cholesky(value: Tensor) -> Tensor:
    return (value == value.tril()).flatten(-2).all(-1) & (value.diagonal(0, -2, -1) > 0).all(-1)


def _is_positive_definite(value: Tensor) -> Tensor:
    symmetric = rl.isclose(value, value.mT, atol=1e-6).flatten(-2).all(-1)
    return symmetric & (rl.linalg.eigvalsh(value.detach().nan_to_num()) > 0).all(-1)


real = _Rule("real numbers", _is_real)
real_vector = independent(real, 1)
positive = greater_than(0.0)
nonnegative = greater_than_eq(0.0)
unit_interval = interval(0.0, 1.0)
boolean = integer_interval(0, 1)
nonnegative_integer = integer_interval(0, rl.inf)
positive_integer = integer_interval(1, rl.inf)
simplex = _Rule("non-negative vectors that sum to 1", _is_simplex, 1)
one_hot = _Rule("one-hot vectors", _is_one_hot, 1, is_discrete=True)
lower_cholesky = _Rule("lower-triangular matrices with a positive diagonal", _is_lower_cholesky, 2)
positive_definite = _Rule("symmetric positive-definite matrices", _is_positive_definite, 2)
