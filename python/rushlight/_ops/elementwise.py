"""Elementwise compositions."""

from __future__ import annotations

import rushlight as rl
from rushlight import _core
from rushlight._core import Tensor
from rushlight._tensor.attach import named_method

from .arguments import Number, floating, require_same_dtype, widened
from .operator import function, function_and_method, with_in_place


@function
def fill(input: Tensor, value: Tensor | Number) -> Tensor:
    """A copy of `input` with every element set to `value`."""
    return input.clone().fill_(value)


@named_method("where")
def _where(self: Tensor, condition: Tensor, other: Tensor | Number) -> Tensor:
    """This tensor where `condition` holds, and `other` elsewhere."""
    return _core.where(condition, self, other)


@function_and_method
def positive(input: Tensor) -> Tensor:
    """`input` itself."""
    return +input


@with_in_place
@function_and_method
def true_divide(input: Tensor | Number, other: Tensor | Number) -> Tensor:
    """`div` without rounding."""
    return rl.div(input, other)


@with_in_place
@function_and_method
def float_power(input: Tensor | Number, exponent: Tensor | Number) -> Tensor:
    """`pow` computed in float64."""
    if not (isinstance(input, Tensor) or isinstance(exponent, Tensor)):
        raise TypeError("float_power: the base or the exponent must be a tensor")
    return rl.pow(*(value.double() if isinstance(value, Tensor) else value for value in (input, exponent)))


@with_in_place
@function_and_method
def ldexp(input: Tensor, other: Tensor) -> Tensor:
    """`input * 2 ** other`."""
    if other.is_floating_point():
        return input * other.to(rl.result_type(input, other)).exp2()
    # The whole power may overflow where the result does not. A third of the most that matters never does.
    input = floating(input)
    values, most = widened(input), 2100 if input.dtype == rl.float64 else 300
    power = other.long().clamp(-most, most).to(values.dtype)
    third = (power / 3).trunc()
    return (values * third.exp2() * third.exp2() * (power - 2 * third).exp2()).to(input.dtype)


@function_and_method
def isclose(input: Tensor, other: Tensor, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False) -> Tensor:
    """Where `|input - other| <= atol + rtol * |other|`. An infinity is close only to itself."""
    require_same_dtype("isclose", input, other)
    if not (rtol >= 0 and atol >= 0):
        raise RuntimeError(f"isclose: tolerances cannot be negative, found rtol={rtol} and atol={atol}")
    close = input == other
    if equal_nan:
        close |= input.isnan() & other.isnan()
    if rtol == 0 and atol == 0:
        return close
    reference = floating(other.detach())
    gap = (floating(input.detach()) - reference).abs()
    return close | (gap.isfinite() & (gap <= (rtol * reference).abs() + atol))


@function_and_method
def allclose(input: Tensor, other: Tensor, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False) -> bool:
    """Whether `isclose` holds everywhere."""
    return bool(isclose(input, other, rtol, atol, equal_nan).all())


@function_and_method
def isreal(input: Tensor) -> Tensor:
    """True for every element, since every dtype is real."""
    return rl.ones_like(input, dtype=rl.bool)


@function_and_method
def conj(input: Tensor) -> Tensor:
    """The complex conjugate, which for real numbers is `input` itself."""
    return input


@function
def real(input: Tensor) -> Tensor:
    """The real part, which is `input` itself."""
    return input
