"""What every composed operator shares: argument checks, `out=`, NumPy's keywords, and method and in-place forms."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, ParamSpec, Protocol, TypeVar, cast, overload

import rushlight as rl
from rushlight._core import Tensor, runtime
from rushlight._tensor.attach import method as method

from .arguments import castable, require_cast, require_same_dtype, widened
from .signature import Function, checker

P = ParamSpec("P")
R = TypeVar("R", covariant=True)

FUNCTIONS: dict[str, Callable[..., Any]] = {}
"""The operators that `rushlight` exports, by name."""

_NUMPY_KEYWORDS = {"axis": "dim", "keepdims": "keepdim"}


class Operator(Protocol[P, R]):
    """A function that also takes `out=`, `axis=` for `dim=` and `keepdims=` for `keepdim=`."""

    __name__: str

    @overload
    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R: ...
    @overload
    def __call__(self, *args: Any, out: Any, **kwargs: Any) -> R: ...
    @overload
    def __call__(self, *args: Any, axis: Any, **kwargs: Any) -> R: ...
    @overload
    def __call__(self, *args: Any, keepdims: bool, **kwargs: Any) -> R: ...


def operator(compute: Callable[P, R]) -> Operator[P, R]:
    """Give `compute` the shared keywords, and check its arguments against its annotations."""
    name, check = compute.__name__, checker(compute)
    settings = [key for key in ("dtype", "device") if key in (getattr(compute, "__kwdefaults__", None) or ())]

    @functools.wraps(compute)
    def call(*args: Any, out: Any = None, **kwargs: Any) -> Any:
        if kwargs:
            for theirs, ours in _NUMPY_KEYWORDS.items():
                if theirs in kwargs and ours not in kwargs:
                    kwargs[ours] = kwargs.pop(theirs)
        if isinstance(out, Tensor) and all(castable(x.dtype, out.dtype) for x in args[:1] if isinstance(x, Tensor)):
            kwargs |= {key: getattr(out, key) for key in settings if kwargs.get(key) is None}
        check(args, kwargs)
        result = compute(*args, **kwargs)
        return result if out is None else _deliver(name, result, out)

    return call


def _deliver(name: str, result: Any, out: Any) -> Any:
    """Copy `result`, a tensor or a tuple of them, into `out`."""
    if isinstance(result, tuple) and isinstance(out, tuple | list) and len(out) == len(result):
        for part, target in zip(result, out, strict=True):
            if isinstance(part, Tensor) and isinstance(target, Tensor):
                require_same_dtype(name, part, target)
        filled = [_deliver(name, part, target) for part, target in zip(result, out, strict=True)]
        return type(result)(*filled) if hasattr(result, "_fields") else tuple(filled)
    if not (isinstance(result, Tensor) and isinstance(out, Tensor)):
        raise TypeError(f"{name}: out must hold one tensor for each tensor returned, found {type(out).__name__}")
    if rl.is_grad_enabled() and (result.requires_grad or out.requires_grad):
        raise RuntimeError(f"{name}: out= records no gradient, but an argument requires one: use the returned tensor")
    if result.device != out.device:
        raise RuntimeError(f"{name}: the result is on {result.device} but out is on {out.device}: move one of them")
    require_cast(name, result.dtype, out.dtype)
    if out.shape != result.shape:
        out.resize_(result.shape)
    return out.copy_(result)


def in_float32(compute: Function) -> Function:
    """Under autocast, give `compute` its tensors in at least float32, and keep the products inside it so."""

    def raised(value: Any) -> Any:
        return widened(value) if isinstance(value, Tensor) else value

    @functools.wraps(compute)
    def call(*args: Any, **kwargs: Any) -> Any:
        if runtime.get_autocast("cpu") is runtime.get_autocast("cuda") is None:
            return compute(*args, **kwargs)
        with rl.autocast("cpu", enabled=False), rl.autocast("cuda", enabled=False):
            return compute(*map(raised, args), **{name: raised(value) for name, value in kwargs.items()})

    return cast(Function, call)


def function(compute: Callable[P, R]) -> Operator[P, R]:
    """Export `compute` from `rushlight`."""
    FUNCTIONS[compute.__name__] = made = operator(compute)
    return made


def function_and_method(compute: Callable[P, R]) -> Operator[P, R]:
    """Export `compute` from `rushlight`, and make it a method of `Tensor`."""
    return method(function(compute))


def with_in_place(compute: Function) -> Function:
    """Add the method `name_`, which writes the result of `compute` over its first argument."""
    name = compute.__name__ + "_"

    @functools.wraps(compute)
    def in_place(self: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        operands = (self, *args, *kwargs.values())
        recorded = rl.is_grad_enabled() and any(getattr(operand, "requires_grad", False) for operand in operands)
        # The gradient may need the values that are about to be overwritten.
        result = compute(self.clone() if recorded else self, *args, **kwargs)
        if result.shape != self.shape:
            raise RuntimeError(f"{name}: a result of shape {tuple(result.shape)} does not fit in {tuple(self.shape)}")
        require_cast(name, result.dtype, self.dtype)
        return self.copy_(result)

    in_place.__name__ = in_place.__qualname__ = name
    in_place.__doc__ = f"`{compute.__name__}`, in place."
    method(in_place)
    return compute
