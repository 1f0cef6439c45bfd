"""Small attributes and methods, and the `new_*` constructors."""

from __future__ import annotations

import numbers
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import rushlight as rl
from rushlight import _types
from rushlight._core import Tensor
from rushlight._tensor.attach import attribute, method


def _never(self: Tensor) -> bool:
    """False: tensors are dense, on the CPU or a GPU."""
    return False


for _kind in ("meta", "mkldnn", "mps", "nested", "quantized", "sparse", "sparse_csr", "xla", "xpu"):
    setattr(Tensor, f"is_{_kind}", property(_never))


@attribute
def layout(self: Tensor) -> _types.layout:
    """Always `strided`."""
    return _types.strided


@attribute
def itemsize(self: Tensor) -> int:
    """The bytes in one element."""
    return self.element_size()


@attribute
def nbytes(self: Tensor) -> int:
    """The bytes in all the elements."""
    return self.numel() * self.element_size()


@method
def nelement(self: Tensor) -> int:
    """The same as `numel`."""
    return self.numel()


@method
def ndimension(self: Tensor) -> int:
    """The same as `dim`."""
    return self.ndim


@method
def get_device(self: Tensor) -> int:
    """The index of the GPU, or -1 on the CPU."""
    return (self.device.index or 0) if self.is_cuda else -1


@method
def pin_memory(self: Tensor) -> Tensor:
    """This tensor itself: transfers to the GPU need no special memory."""
    if not self.is_cpu:
        raise RuntimeError(f"pin_memory: only CPU tensors can be pinned, and this one is on {self.device}")
    return self


@method
def is_pinned(self: Tensor) -> bool:
    """Always False: see `pin_memory`."""
    return False


@method
def record_stream(self: Tensor, stream: Any) -> None:
    """Nothing to do: the GPU has one queue, so no other can still be using this memory."""


@attribute
def real(self: Tensor) -> Tensor:
    """This tensor itself, since every dtype is real."""
    return self


@method
def apply_(self: Tensor, callable: Callable[[Any], Any]) -> Tensor:
    """Replace each element of a CPU tensor with what a Python function makes of it."""
    if not self.is_cpu:
        raise TypeError(f"apply_: this tensor is on {self.device}: call .cpu() first")
    if self.requires_grad:
        raise RuntimeError("apply_: a Python function has no gradient: call .detach() first")
    results = [callable(value) for value in self.flatten().tolist()]
    return self.copy_(self.new_tensor(results).view(self.shape))


@method
def __contains__(self: Tensor, element: Any) -> bool:
    """Whether any element equals `element`."""
    if not isinstance(element, (Tensor, numbers.Number)):
        raise RuntimeError(f"`in` looks for a number or a tensor in a tensor, not for a {type(element).__name__}")
    return bool((self == element).any())


@method
def __reversed__(self: Tensor) -> Tensor:
    """A copy with the first dimension reversed."""
    return self.flip(0) if self.ndim else self


@method
def __rdiv__(self: Tensor, other: Any) -> Tensor:
    """`other / self`."""
    return other / self


def _warn_of_override(cls: type) -> None:
    if "__torch_function__" in vars(cls):
        warnings.warn(f"{cls.__name__}.__torch_function__ will never be called: override methods instead", stacklevel=2)


Tensor.__init_subclass__ = classmethod(_warn_of_override)  # type: ignore[assignment, method-assign]


def _like(tensor: Tensor, options: dict[str, Any]) -> dict[str, Any]:
    return options | {name: getattr(tensor, name) for name in ("dtype", "device") if options.get(name) is None}


@method
def new_empty(self: Tensor, *size: Any, **options: Any) -> Tensor:
    """`empty`, by default with this tensor's dtype and device."""
    return rl.empty(*size, **_like(self, options))


@method
def new_zeros(self: Tensor, *size: Any, **options: Any) -> Tensor:
    """`zeros`, by default with this tensor's dtype and device."""
    return rl.zeros(*size, **_like(self, options))


@method
def new_ones(self: Tensor, *size: Any, **options: Any) -> Tensor:
    """`ones`, by default with this tensor's dtype and device."""
    return rl.ones(*size, **_like(self, options))


@method
def new_full(self: Tensor, size: Sequence[int], fill_value: Any, **options: Any) -> Tensor:
    """`full`, by default with this tensor's dtype and device."""
    return rl.full(size, fill_value, **_like(self, options))


@method
def new_tensor(self: Tensor, data: Any, **options: Any) -> Tensor:
    """`tensor`, by default with this tensor's dtype and device."""
    return rl.tensor(data, **_like(self, options))
