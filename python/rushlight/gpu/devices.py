"""Which GPU there is. A process uses one, the best adapter, as device 0."""

from __future__ import annotations

import dataclasses
from typing import Any

import rushlight as rl
from rushlight._core import runtime

__all__ = [
    "DeviceProperties",
    "adapters",
    "current_device",
    "device",
    "device_count",
    "get_device_capability",
    "get_device_name",
    "get_device_properties",
    "is_available",
    "is_bf16_supported",
    "set_device",
    "stats",
    "synchronize",
]


@dataclasses.dataclass(frozen=True)
class DeviceProperties:
    """One adapter. `major` and `minor` stand in for CUDA's compute capability: 0, so scripts take portable paths."""

    name: str
    backend: str
    kind: str
    software: bool
    major: int = 0
    minor: int = 0


def adapters() -> list[DeviceProperties]:
    """Every adapter on this machine, best first, software ones included."""
    fields = ("name", "backend", "kind", "software")
    return [DeviceProperties(*(adapter[field] for field in fields)) for adapter in runtime.gpu_adapters()]


def require(device: Any = None) -> None:
    """Raise unless `device`, an index, a name or a device, means the GPU in use."""
    if device is not None:
        if rl.device(device).type != "cuda":
            raise ValueError(f"expected a GPU, not the device {device}")
        try:
            runtime.get_autocast(device)  # The core decides which indices exist. This asks it without opening the GPU.
        except RuntimeError:
            raise RuntimeError(f"there is no GPU {device}: a process uses one GPU, and its index is 0") from None
    if not runtime.gpu_adapters():
        raise RuntimeError("no GPU was found: run `python -m rushlight doctor` to see what to install")


def is_available() -> bool:
    """Whether there is a GPU worth training on. A software adapter counts only if RUSHLIGHT_SOFTWARE_GPU=1."""
    return runtime.gpu_available()


def device_count() -> int:
    """1 if `is_available`, else 0."""
    return int(is_available())


def current_device() -> int:
    """The index of the GPU in use."""
    require()
    return 0


def set_device(device: Any) -> None:
    """Check that `device` is the GPU in use. A negative index means no choice."""
    if not (isinstance(device, int) and device < 0):
        require(device)


class device:
    """`set_device` as a context."""

    def __init__(self, device: Any) -> None:
        self.device = device

    def __enter__(self) -> None:
        set_device(self.device)

    def __exit__(self, *error: object) -> None:
        pass


def get_device_properties(device: Any = None) -> DeviceProperties:
    """The adapter in use."""
    require(device)
    return adapters()[0]


def get_device_name(device: Any = None) -> str:
    """The name of the adapter in use."""
    return get_device_properties(device).name


def get_device_capability(device: Any = None) -> tuple[int, int]:
    """`(0, 0)`: none of CUDA's own features are here, whatever the card."""
    properties = get_device_properties(device)
    return properties.major, properties.minor


def is_bf16_supported(including_emulation: bool = True) -> bool:
    """Whether bfloat16 works on the GPU. Shaders store it in 16 bits and compute in float32, which is emulation."""
    return including_emulation and is_available()


def synchronize(device: Any = None) -> None:
    """Wait for all the work given to the GPU."""
    require(device)
    runtime.gpu_synchronize()


def stats() -> dict[str, int]:
    """Running totals: `dispatches`, `submissions`, `readbacks`, `buffers_created` and `pipelines_compiled`."""
    return runtime.gpu_stats()
