"""A bound on the work that a pickle can ask for.

A few bytes can describe a tuple that holds another twice over, a hundred times down, or a tensor that repeats one
element a trillion times. Hashing, copying or printing such a value would never end, or would overflow the C stack.
And a dict whose keys all have one hash takes quadratic time to fill.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterable
from typing import Any

from rushlight._core import Tensor

_DEEPEST = 100
_STEPS_PER_BYTE = 16
_FREE_STEPS = 2**17


def _cost(value: Any) -> int:
    """The steps that reading through `value` takes, not counting what it contains."""
    if isinstance(value, str | bytes | bytearray | memoryview):
        return 1 + len(value) // 8
    if isinstance(value, int):
        return 1 + value.bit_length() // 64
    if isinstance(value, Tensor):
        extent = math.prod(length or 1 for length in value.shape)
        return extent if extent > max(value.untyped_storage().nbytes(), 1) else 1
    return 1


class Budget:
    """Allows work in proportion to `position()`, the bytes of the pickle that have been read."""

    def __init__(self, position: Callable[[], int]) -> None:
        self.position, self.spent = position, 0
        self.keys_by_hash: dict[int, list[Any]] = {}

    def allowed(self) -> int:
        """The steps that the pickle may have taken so far."""
        return _FREE_STEPS + _STEPS_PER_BYTE * self.position()

    def charge(self, values: Iterable[Any]) -> None:
        """Account for one walk through all that `values` hold."""
        allowed, pending = self.allowed(), [iter(values)]
        while pending:
            for value in pending[-1]:
                self.spent += _cost(value)
                if self.spent > allowed or len(pending) > _DEEPEST:
                    raise ValueError("it holds a value that is nested too deeply, or far larger than the file")
                if isinstance(value, tuple | list | set | frozenset | dict):
                    pending.append(itertools.chain(value, value.values() if isinstance(value, dict) else ()))
                    break
            else:
                pending.pop()

    def charge_keys(self, keys: Iterable[Any]) -> None:
        """Account for hashing each key, and for comparing it with every other key of that hash in the file."""
        for key in keys:
            before = self.spent
            self.charge([key])
            if isinstance(key, str):  # a file cannot choose their hashes, which change with each process
                continue
            rivals = self.keys_by_hash.setdefault(hash(key), [])
            self.spent += (self.spent - before) * len(rivals)
            if self.spent > self.allowed():
                raise ValueError("too many of its keys have the same hash")
            if key not in rivals:
                rivals.append(key)
