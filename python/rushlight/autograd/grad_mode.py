"""Switches that say whether operations are recorded for differentiation. Each thread has its own."""

from __future__ import annotations

import threading
from collections.abc import Callable
from typing import Any, Self, TypeVar, overload

from rushlight._context import Mode
from rushlight._core import is_grad_enabled, runtime

__all__ = ["enable_grad", "inference_mode", "is_inference_mode_enabled", "no_grad", "set_grad_enabled"]

_F = TypeVar("_F", bound=Callable[..., Any])
_set_enabled = runtime.set_grad_enabled
_thread = threading.local()


class _GradMode(Mode):
    enabled: bool

    @overload
    def __new__(cls, mode: bool = ...) -> Self: ...
    @overload
    def __new__(cls, mode: _F) -> _F: ...  # type: ignore[misc]
    def __new__(cls, mode: Any = None) -> Any:
        # A function in place of the argument means a decorator without parentheses.
        if callable(mode):
            return cls()(mode)
        if mode is not None and hasattr(cls, "enabled"):
            raise TypeError(f"{cls.__name__} takes no setting, but got {mode!r}: use set_grad_enabled")
        return object.__new__(cls)

    def __enter__(self) -> None:
        self.prev = is_grad_enabled()
        _set_enabled(self.enabled)

    def __exit__(self, *error: object) -> None:
        _set_enabled(self.prev)


class no_grad(_GradMode):
    """A context or decorator in which nothing is recorded."""

    enabled = False


class enable_grad(_GradMode):
    """A context or decorator in which operations are recorded, even inside `no_grad`."""

    enabled = True


class set_grad_enabled(_GradMode):
    """Turn recording on or off: at once when called, or for the span of a context or a decorated function."""

    def __init__(self, mode: bool) -> None:
        self.enabled = mode
        self._before_call: bool | None = is_grad_enabled()
        _set_enabled(mode)

    def _undo_call(self) -> None:
        if self._before_call is not None:
            _set_enabled(self._before_call)
            self._before_call = None

    def __enter__(self) -> None:
        self._undo_call()
        super().__enter__()

    def __call__(self, function: _F) -> _F:
        self._undo_call()
        return super().__call__(function)


class inference_mode(_GradMode):
    """Like `no_grad`. Tensors made inside are ordinary ones, and may be used in training afterwards."""

    def __init__(self, mode: bool = True) -> None:
        self.enabled = not mode

    def __enter__(self) -> None:
        self._outer = is_inference_mode_enabled()
        _thread.inference = not self.enabled
        super().__enter__()

    def __exit__(self, *error: object) -> None:
        _thread.inference = self._outer
        super().__exit__()


def is_inference_mode_enabled() -> bool:
    """Whether this thread is inside `inference_mode`."""
    return getattr(_thread, "inference", False)
