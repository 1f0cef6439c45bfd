"""Small value types: shapes, numeric limits, memory formats and named results."""

from __future__ import annotations

import collections
import enum
import functools
import math
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rushlight import _core


class Size(tuple[int, ...]):
    """The shape of a tensor."""

    __slots__ = ()

    def numel(self) -> int:
        """The number of elements in a tensor of this shape."""
        return math.prod(self)

    def __getitem__(self, key: Any) -> Any:
        item = tuple.__getitem__(self, key)
        return Size(item) if type(key) is slice else item

    def __add__(self, other: Any) -> Size:
        return Size(tuple.__add__(self, other))

    def __mul__(self, count: Any) -> Size:
        return Size(tuple.__mul__(self, count))

    __rmul__ = __mul__

    def __radd__(self, other: Any) -> Size:
        return Size((*other, *self)) if isinstance(other, tuple) else NotImplemented

    def __repr__(self) -> str:
        return f"torch.Size({list(self)})"


class _Constant(enum.Enum):
    def __repr__(self) -> str:
        return f"torch.{self.name}"

    __str__ = __repr__


class layout(_Constant):
    """How a tensor is stored. Every tensor is strided."""

    strided = 0


class memory_format(_Constant):
    """The order of a tensor's dimensions in memory."""

    contiguous_format = 0
    preserve_format = 1
    channels_last = 2
    channels_last_3d = 3


strided = layout.strided
contiguous_format = memory_format.contiguous_format
preserve_format = memory_format.preserve_format
channels_last = memory_format.channels_last
channels_last_3d = memory_format.channels_last_3d

# Bits of fraction, and the largest exponent.
_FLOAT_FORMATS = {"float16": (10, 15), "bfloat16": (7, 127), "float32": (23, 127), "float64": (52, 1023)}


def _name_of(dtype: object) -> str:
    return {float: "float64", int: "int64"}.get(dtype) or str(dtype).removeprefix("torch.")  # type: ignore[call-overload]


class finfo:
    """The limits of a floating-point dtype, by default the default one."""

    def __init__(self, type: _core.dtype | None = None) -> None:
        from rushlight import _core

        self.dtype = _name_of(_core.get_default_dtype() if type is None else type)
        if self.dtype not in _FLOAT_FORMATS:
            raise TypeError(f"finfo: {type} is not a floating-point dtype: use iinfo for integers")
        fraction_bits, largest_exponent = _FLOAT_FORMATS[self.dtype]
        self.bits: int = 8 * getattr(_core, self.dtype).itemsize
        self.eps = 2.0**-fraction_bits
        self.max = (2 - self.eps) * 2.0**largest_exponent
        self.min = -self.max
        self.tiny = self.smallest_normal = 2.0 ** (1 - largest_exponent)
        self.resolution = 10.0 ** -int(fraction_bits * math.log10(2))

    def __repr__(self) -> str:
        fields = ("resolution", "min", "max", "eps", "smallest_normal", "tiny")
        return f"finfo({', '.join(f'{name}={getattr(self, name):g}' for name in fields)}, dtype={self.dtype})"


class iinfo:
    """The limits of an integer dtype."""

    def __init__(self, type: _core.dtype) -> None:
        self.dtype = _name_of(type)
        unsigned, found, bits = self.dtype.partition("int")
        if not found or not bits.isdigit():
            raise TypeError(f"iinfo: {type} is not an integer dtype: use finfo for floating-point ones")
        self.bits = int(bits)
        self.min = 0 if unsigned else -(1 << (self.bits - 1))
        self.max = self.min + (1 << self.bits) - 1

    def __repr__(self) -> str:
        return f"iinfo(min={self.min}, max={self.max}, dtype={self.dtype})"


def _rebuild_result(name: str, fields: tuple[str, ...], values: tuple[Any, ...]) -> Any:
    return named_result(name, *fields)(*values)


@functools.cache
def named_result(name: str, *fields: str) -> Any:
    """The tuple class that the operation `name` returns. Call it with one value for each field."""

    def show(result: tuple[Any, ...]) -> str:
        lines = ",\n".join(f"{field}={value!r}" for field, value in zip(fields, result, strict=True))
        return f"torch.return_types.{name}(\n{lines})"

    def reduce(result: tuple[Any, ...]) -> tuple[Any, ...]:
        return _rebuild_result, (name, fields, tuple(result))

    base = collections.namedtuple(name, fields)  # type: ignore[misc]
    return type(name, (base,), {"__slots__": (), "__repr__": show, "__reduce__": reduce})
