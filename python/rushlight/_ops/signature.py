"""Checks a call's arguments against the annotations of the function, so that a wrong type is named at once."""

from __future__ import annotations

import functools
import inspect
import numbers
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np

from rushlight._core import Generator, Tensor, dtype

Function = TypeVar("Function", bound=Callable[..., Any])


def _class_of(holds: Callable[[object], bool]) -> type:
    """A class whose instances, for `isinstance`, are the values that pass a test."""
    return type("Test", (type,), {"__instancecheck__": lambda _, value: holds(value)})("Passing", (), {})


_TENSORS = _class_of(lambda value: isinstance(value, tuple | list) and all(isinstance(x, Tensor) for x in value))
# As in the core, a tensor of one element may stand for a number.
_ELEMENT = _class_of(lambda value: isinstance(value, Tensor) and value.numel() == 1)
_INTEGER = (int, numbers.Integral, _ELEMENT)
_NUMBER = (float, int, numbers.Real, np.bool_, _ELEMENT)
# A range of any length costs nothing to make, and walking an endless one would hang.
_SEQUENCE = (tuple, list, _class_of(lambda value: isinstance(value, range) and not value[1 << 20 :]))
_ACCEPTED: dict[str, tuple[type, ...]] = {
    "Tensor": (Tensor,),
    "None": (type(None),),
    "str": (str,),
    "dtype": (dtype, type),
    "Generator": (Generator,),
    "bool": (*_INTEGER, np.bool_),
    "int": _INTEGER,
    "float": _NUMBER,
    "Number": _NUMBER,
    "Dims": _SEQUENCE + _INTEGER,
    "Sequence[int]": _SEQUENCE,
    "Sequence[Tensor]": (_TENSORS,),
}


@functools.cache
def _accepted(annotation: object) -> tuple[type, ...]:
    """The classes that an annotation admits. One that the table does not know admits everything."""
    return tuple(kind for part in str(annotation).split(" | ") for kind in _ACCEPTED.get(part, (object,)))


def checker(function: Callable[..., Any]) -> Callable[[tuple[Any, ...], dict[str, Any]], None]:
    """A function of a call's `args` and `kwargs` that raises TypeError if one contradicts its annotation."""
    code, annotations = inspect.unwrap(function).__code__, function.__annotations__
    names, count = code.co_varnames, code.co_argcount
    accepted = {name: _accepted(annotation) for name, annotation in annotations.items()}
    positional = [(name, accepted.get(name, object)) for name in names[:count]]
    rest = names[count + code.co_kwonlyargcount] if code.co_flags & inspect.CO_VARARGS else None

    def refuse(name: str, value: object) -> TypeError:
        wanted = annotations[name].replace("Dims", "int | Sequence[int]").replace("Number", "float")
        return TypeError(f"{function.__name__}(): argument '{name}' must be {wanted}, not {type(value).__name__}")

    def check(args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        for place, value in enumerate(args):
            name, kinds = positional[place] if place < count else (rest or "", accepted.get(rest or "", object))
            if not isinstance(value, kinds):
                raise refuse(name, value)
        for name, value in kwargs.items():
            if not isinstance(value, accepted.get(name, object)):
                raise refuse(name, value)

    return check


def checked(function: Function) -> Function:
    """`function`, with its arguments checked by `checker`."""
    check = checker(function)

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        check(args, kwargs)
        return function(*args, **kwargs)

    return cast(Function, call)
