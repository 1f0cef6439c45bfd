"""Argument handling that several families of functions share."""

import functools
import operator
import warnings
from collections.abc import Callable, Collection, Sequence
from typing import Any, Concatenate, ParamSpec, TypeAlias, TypeVar

from rushlight._core import Tensor, runtime
from rushlight._ops.arguments import widened

Ints: TypeAlias = int | Sequence[int]
P = ParamSpec("P")
R = TypeVar("R")

widen = widened


def raised(tensor: Tensor) -> Tensor:
    """Half precision as float32 under autocast, for the functions that it keeps out of its 16-bit dtype."""
    wide = widen(tensor)
    return wide if wide is tensor or runtime.get_autocast(tensor.device) else tensor


def for_rank(function: Callable[Concatenate[int, P], R], rank: int) -> Callable[P, R]:
    """The public form of `_name(rank, ...)`, called `name1d`, `name2d` or `name3d`."""
    bound: Any = functools.partial(function, rank)
    bound.__name__ = bound.__qualname__ = f"{function.__name__[1:]}{rank}d"
    bound.__doc__ = function.__doc__
    return bound


def for_each_rank(function: Callable[Concatenate[int, P], R]) -> tuple[Callable[P, R], Callable[P, R], Callable[P, R]]:
    """The forms of `function` for one, two and three spatial dimensions."""
    return for_rank(function, 1), for_rank(function, 2), for_rank(function, 3)


def per_axis(name: str, value: Any, rank: int) -> tuple[int, ...]:
    """`value` as one integer for each spatial axis."""
    if type(value) is int:
        return (value,) * rank
    if not isinstance(value, (tuple, list)):
        return (operator.index(value),) * rank
    if len(value) == rank:
        return tuple(value)
    if len(value) == 1:
        return tuple(value) * rank
    raise RuntimeError(f"{name} must be one integer or a sequence of {rank}, but it is {tuple(value)}")


def same_upper_totals(
    spatial: Sequence[int], kernel: Sequence[int], stride: Sequence[int], dilation: Sequence[int]
) -> list[int]:
    """The padding of each axis that gives `ceil(size / stride)` windows. Half of it, rounded down, goes in front."""
    if len(kernel) != len(spatial) or min(*kernel, *stride, *dilation) < 1:
        raise RuntimeError(
            f"the kernel {tuple(kernel)}, stride {tuple(stride)} and dilation {tuple(dilation)} must be positive, "
            f"with an entry for each of {len(spatial)} spatial dimensions"
        )
    axes = zip(spatial, kernel, stride, dilation, strict=True)
    return [max(gap * (size - 1) - (n - 1) % step, 0) for n, size, step, gap in axes]


def lacks_batch(name: str, input: Tensor, rank: int) -> bool:
    """Whether `input` is (channels, *spatial) rather than (batch, channels, *spatial)."""
    if input.ndim == rank + 2:
        return False
    if input.ndim == rank + 1:
        return True
    raise RuntimeError(
        f"{name}{rank}d: the input must have {rank + 2} dimensions, or {rank + 1} without a batch, "
        f"but its shape is {tuple(input.shape)}"
    )


def check_choice(name: str, value: object, choices: Collection[object], error: type[Exception] = ValueError) -> None:
    """Refuse a `value` that is not among `choices`."""
    if value not in choices:
        raise error(f"{name} must be one of {', '.join(map(repr, choices))}, but it is {value!r}")


def check_floating(name: str, input: Tensor) -> None:
    """Refuse integer and boolean tensors."""
    if not input.is_floating_point():
        raise NotImplementedError(f"{name} needs a floating-point tensor, but got {input.dtype}: call .float() first")


def chosen_reduction(reduction: str, size_average: bool | None, reduce: bool | None) -> str:
    """The reduction asked for, where the two deprecated flags take precedence."""
    if size_average is None and reduce is None:
        return reduction
    if reduce is not None and not reduce:
        reduction = "none"
    else:
        reduction = "mean" if size_average is None or size_average else "sum"
    warnings.warn(f"size_average and reduce are deprecated: pass reduction={reduction!r}", stacklevel=3)
    return reduction


def reduced(loss: Tensor, reduction: str, weight: Tensor | None = None) -> Tensor:
    """`loss` after `reduction`. A mean divides by the sum of `weight`, if one is given."""
    if reduction == "mean":
        return loss.mean() if weight is None else loss.sum() / raised(weight).sum()
    check_choice("reduction", reduction, ("none", "mean", "sum"))
    return loss.sum() if reduction == "sum" else loss
