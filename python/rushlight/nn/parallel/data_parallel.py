"""`DataParallel`, for one GPU."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import rushlight as rl
from rushlight._core import Tensor
from rushlight.nn.modules.module import Module


def _moved(value: Any, device: rl.device) -> Any:
    """`value` with every tensor in it on `device`."""
    if isinstance(value, Tensor) or hasattr(value, "batch_sizes"):
        return value.to(device)
    if isinstance(value, dict):
        return type(value)((key, _moved(item, device)) for key, item in value.items())
    if isinstance(value, list | tuple):
        return getattr(value, "_make", type(value))(_moved(item, device) for item in value)
    return value


class DataParallel(Module):
    """Moves `module` and its inputs to the GPU, if one is available. The whole batch runs there."""

    def __init__(
        self, module: Module, device_ids: Sequence[Any] | None = None, output_device: Any = None, dim: int = 0
    ) -> None:
        super().__init__()
        self.module, self.dim = module, dim
        self.device_ids: list[int] = []
        if rl.gpu.is_available():
            for place in (*(device_ids or ()), output_device):
                rl.gpu.devices.require(place)
            self.device_ids, self.output_device, self.src_device_obj = [0], 0, rl.device("cuda", 0)
            module.to(self.src_device_obj)

    def forward(self, *inputs: Any, **kwargs: Any) -> Any:
        if self.device_ids:
            inputs, kwargs = _moved((inputs, kwargs), self.src_device_obj)
        return self.module(*inputs, **kwargs)


def data_parallel(
    module: Module,
    inputs: Any,
    device_ids: Sequence[Any] | None = None,
    output_device: Any = None,
    dim: int = 0,
    module_kwargs: dict[str, Any] | None = None,
) -> Any:
    """One call of `DataParallel(module)`."""
    arguments = inputs if isinstance(inputs, tuple) else (inputs,)
    return DataParallel(module, device_ids, output_device, dim)(*arguments, **(module_kwargs or {}))
