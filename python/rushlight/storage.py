"""The bytes behind a tensor, which all its views share."""

from __future__ import annotations

import math
import mmap
import os
import weakref
from collections.abc import Sequence
from typing import Any

import numpy as np

import rushlight as rl
from rushlight import _core
from rushlight._core import Tensor


def flat(host: Tensor) -> Tensor:
    """The elements of a contiguous tensor in one dimension."""
    return host.as_strided((host.numel(),), (1,))


def bytes_of(host: Tensor) -> np.ndarray:
    """The memory of a contiguous tensor on the CPU."""
    return flat(host).view(rl.uint8).numpy()


class UntypedStorage:
    """A block of bytes on a device, made from a size or from a sequence of byte values."""

    def __init__(self, source: Any = 0, *, device: Any = "cpu") -> None:
        if isinstance(source, int):
            source = rl.empty(source, dtype=rl.uint8, device=device)
        elif not isinstance(source, Tensor):
            source = rl.tensor(list(source), dtype=rl.uint8, device=device)
        self.data: Tensor = source

    @staticmethod
    def of(tensor: Tensor) -> UntypedStorage:
        """The storage of `tensor`: one object for all its views, which is how pickle and deepcopy see the sharing."""
        data = tensor._storage()
        key = (data.is_cuda, data.data_ptr(), data.numel())
        storage = _LIVE.get(key)
        if storage is None or storage.data_ptr() != key[1]:  # `share_memory_` moves a storage
            storage = _LIVE[key] = UntypedStorage(data)
        return storage

    @staticmethod
    def from_file(filename: str | os.PathLike[str], shared: bool = False, nbytes: int = 0) -> UntypedStorage:
        """The first `nbytes` of a file, mapped into memory. Writes reach the file only if `shared`."""
        if nbytes == 0:
            return UntypedStorage()
        with open(os.fspath(filename), "a+b" if shared else "rb") as file:
            found = os.fstat(file.fileno()).st_size
            if found < nbytes:
                if not shared:
                    raise RuntimeError(f"from_file: asked for {nbytes} bytes, but {filename} has {found}")
                file.truncate(nbytes)
            memory = mmap.mmap(file.fileno(), nbytes, access=mmap.ACCESS_WRITE if shared else mmap.ACCESS_COPY)
        return UntypedStorage(rl.from_numpy(np.frombuffer(memory, np.uint8)))

    def view(self, dtype: _core.dtype, offset: int, size: Sequence[int], stride: Sequence[int]) -> Tensor:
        """A tensor over these bytes. One that would reach outside them is refused."""
        count, numbers = self.nbytes() // dtype.itemsize, (offset, *size, *stride)
        if len(size) != len(stride) or not all(type(number) is int and 0 <= number < 2**63 for number in numbers):
            raise RuntimeError(f"offset {offset}, size {size} and stride {stride} do not describe a tensor")
        if 0 in size:
            return rl.empty(size, dtype=dtype, device=self.device)
        last = offset + sum((length - 1) * step for length, step in zip(size, stride, strict=True))
        if last >= count:
            raise RuntimeError(f"a tensor of size {size} reaches element {last} of a storage that has {count}")
        elements = self.data[: count * dtype.itemsize].view(dtype)
        return elements.as_strided(size, stride, elements.storage_offset() + offset).detach()

    @property
    def device(self) -> _core.device:
        """Where the bytes are."""
        return self.data.device

    def nbytes(self) -> int:
        """The number of bytes."""
        return self.data.numel()

    size = __len__ = nbytes

    def untyped(self) -> UntypedStorage:
        """This storage, for code that also handles PyTorch's typed ones."""
        return self

    def data_ptr(self) -> int:
        """The address of the first byte."""
        return self.data.data_ptr()

    def is_shared(self) -> bool:
        """Whether other processes can reach these bytes."""
        return self.data.is_shared()

    def share_memory_(self) -> UntypedStorage:
        """Move the bytes to where other processes can reach them."""
        self.data.share_memory_()
        return self

    def tolist(self) -> list[int]:
        """The value of each byte."""
        return self.data.tolist()

    def clone(self) -> UntypedStorage:
        """A copy."""
        return UntypedStorage(self.data.clone())

    def to(self, device: Any, non_blocking: bool = False) -> UntypedStorage:
        """These bytes on `device`, copied only if they are elsewhere."""
        data = self.data.to(device)
        return self if data.device == self.device else UntypedStorage(data)

    def cpu(self) -> UntypedStorage:
        """These bytes on the CPU."""
        return self.to("cpu")

    def cuda(self, device: Any = None, non_blocking: bool = False) -> UntypedStorage:
        """These bytes on the GPU."""
        return self.to("cuda" if device is None else rl.device(device))

    def __getitem__(self, index: int | slice) -> Any:
        part = self.data[index]
        if not isinstance(index, slice):
            return part.item()
        # Only aligned memory can be viewed as wider elements, and a file need not align what it holds.
        return UntypedStorage(part.clone() if part.storage_offset() % math.gcd(len(part), 8) else part)

    def __setitem__(self, index: int | slice, value: int) -> None:
        self.data[index] = value

    def __deepcopy__(self, memo: dict[int, Any]) -> UntypedStorage:
        return self.clone()

    def __reduce__(self) -> tuple[Any, ...]:
        return _from_array, (self.data.cpu().numpy(), str(self.device))

    def __repr__(self) -> str:
        return f"UntypedStorage({self.nbytes()} bytes on {self.device})"


_LIVE: weakref.WeakValueDictionary[tuple[bool, int, int], UntypedStorage] = weakref.WeakValueDictionary()


def _from_array(array: np.ndarray, device: str) -> UntypedStorage:
    # The copy is writable and aligned for every dtype, which an unpickled array need not be.
    return UntypedStorage(rl.from_numpy(array.copy()).to(device))
