"""`with device("gpu"):`, which sets where new tensors go for a while."""

import rushlight as rl
from rushlight import _core

_outer_devices: list[_core.device] = []


def _enter_device(self: _core.device) -> _core.device:
    outer = rl.get_default_device()
    rl.set_default_device(self)
    _outer_devices.append(outer)
    return self


def _exit_device(self: _core.device, *error: object) -> None:
    rl.set_default_device(_outer_devices.pop())


for _name, _function in {"__enter__": _enter_device, "__exit__": _exit_device}.items():
    setattr(_core.device, _name, _function)
