"""Comparing results in tests."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

import rushlight as rl
from rushlight._core import Tensor

__all__ = ["assert_close"]

# (rtol, atol). Other dtypes must be equal.
_TOLERANCES = {
    rl.float16: (1e-3, 1e-5),
    rl.bfloat16: (1.6e-2, 1e-5),
    rl.float32: (1.3e-6, 1e-5),
    rl.float64: (1e-7, 1e-7),
}


def _leaves(actual: Any, expected: Any, path: str = "") -> Iterator[tuple[Any, Any, str]]:
    where = f" of item {path}" if path else ""
    if isinstance(actual, Mapping) and isinstance(expected, Mapping):
        rl._assert(actual.keys() == expected.keys(), f"the keys{where} differ: {set(actual) ^ set(expected)}")
        keys: Any = actual
    elif all(isinstance(value, Sequence) and not isinstance(value, str) for value in (actual, expected)):
        rl._assert(len(actual) == len(expected), f"the lengths{where} differ: {len(actual)}, {len(expected)}")
        keys = range(len(actual))
    else:
        yield actual, expected, path
        return
    for key in keys:
        yield from _leaves(actual[key], expected[key], f"{path}[{key!r}]")


def _as_tensors(actual: Any, expected: Any, allow_subclasses: bool) -> tuple[Tensor, Tensor]:
    pair = (actual, expected)
    if all(isinstance(value, (int, float, np.number, np.bool_)) for value in pair):
        # As Python's numbers, so that NumPy's widths do not count as different dtypes.
        actual, expected = (np.array(np.array(value).item()) for value in pair)
        return rl.from_numpy(actual), rl.from_numpy(expected)
    related = isinstance(actual, type(expected)) or isinstance(expected, type(actual))
    if related and (allow_subclasses or type(actual) is type(expected)):
        if isinstance(actual, Tensor):
            return actual.detach(), expected.detach()
        if isinstance(actual, np.ndarray):
            return rl.from_numpy(actual.copy("K")), rl.from_numpy(expected.copy("K"))
    raise TypeError(f"assert_close: cannot compare a {type(actual).__name__} with a {type(expected).__name__}")


def _value_mismatch(actual: Tensor, expected: Tensor, rtol: float, atol: float, equal_nan: bool) -> str | None:
    found, wanted = (x.cpu().double().numpy() if x.is_floating_point() else x.cpu().numpy() for x in (actual, expected))
    with np.errstate(all="ignore"):
        # Subtracting the smaller from the larger is exact for integers that float64 would round.
        high, low = np.maximum(found, wanted), np.minimum(found, wanted)
        error = high - low if high.dtype.kind == "f" else (high.astype(np.uint64) - low.astype(np.uint64)).astype(float)
        scale = np.abs(wanted.astype(float))
        close = (found == wanted) | (np.isfinite(error) & (error <= atol + rtol * scale))
        if equal_nan:
            close |= np.isnan(found) & np.isnan(wanted)
        if close.all():
            return None
        lines = [f"{close.size - close.sum()} of {close.size} elements are not close"]
        for kind, errors, limit in (("absolute", error, atol), ("relative", error / scale, rtol)):
            worst = tuple(map(int, np.unravel_index(np.where(close, 0, errors).argmax(), close.shape)))
            lines.append(f"greatest {kind} difference: {errors[worst]} at index {worst}, with {limit} allowed")
    return "\n".join(lines)


def assert_close(
    actual: Any,
    expected: Any,
    *,
    allow_subclasses: bool = True,
    rtol: float | None = None,
    atol: float | None = None,
    equal_nan: bool = False,
    check_device: bool = True,
    check_dtype: bool = True,
    check_layout: bool = True,
    check_stride: bool = False,
    msg: str | Callable[[str], str] | None = None,
) -> None:
    """Assert `|actual - expected| <= atol + rtol * |expected|` for tensors, arrays, numbers, or containers of them.

    The tolerances default to ones that suit the dtype.
    """
    __tracebackhide__ = True
    if (rtol is None) != (atol is None):
        raise ValueError("assert_close: give both rtol and atol, or neither")
    checks = {"shape": True, "device": check_device, "dtype": check_dtype, "layout": check_layout}
    for left, right, path in _leaves(actual, expected):
        if left is None and right is None:
            continue
        found, wanted = _as_tensors(left, right, allow_subclasses)
        pairs = {name: (getattr(found, name), getattr(wanted, name)) for name, check in checks.items() if check}
        if check_stride:
            pairs["stride"] = found.stride(), wanted.stride()
        problem = next((f"the {name}s differ: {a} and {b}" for name, (a, b) in pairs.items() if a != b), None)
        if problem is None:
            loosest = max(_TOLERANCES.get(x.dtype, (0.0, 0.0)) for x in (found, wanted))
            problem = _value_mismatch(
                found, wanted, *loosest if rtol is None or atol is None else (rtol, atol), equal_nan
            )
        if problem is not None:
            problem += f"\nin item {path}" if path else ""
            raise AssertionError(msg(problem) if callable(msg) else problem if msg is None else msg)
