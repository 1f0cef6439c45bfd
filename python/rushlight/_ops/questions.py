"""Questions about a tensor or a dtype whose answer is a Python bool, and assertions."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from rushlight._core import Tensor, dtype

from .arguments import castable
from .operator import function, function_and_method


@function_and_method
def is_complex(input: Tensor) -> bool:
    """Whether the dtype is complex, which none of Rushlight's are."""
    return input.dtype.is_complex


@function_and_method
def is_signed(input: Tensor) -> bool:
    """Whether the dtype holds negative numbers."""
    return input.dtype.is_signed


@function_and_method
def is_nonzero(input: Tensor) -> bool:
    """Whether the only element differs from zero."""
    return bool(input)


@function_and_method
def is_same_size(input: Tensor, other: Tensor) -> bool:
    """Whether the shapes are equal."""
    return input.shape == other.shape


@function
def can_cast(from_: dtype, to: dtype) -> bool:
    """Whether a result of one dtype may be written to a tensor of another."""
    return castable(from_, to)


@function
def _assert(condition: Any, message: str) -> None:
    """`assert` as a function."""
    if not condition:
        raise AssertionError(message)


@function
def _check(cond: bool, message: Callable[[], str] | None = None) -> None:
    """Raise a `RuntimeError` with the text that `message` returns, unless `cond` holds."""
    if not cond:
        raise RuntimeError(message() if message else "_check: the condition is false")
