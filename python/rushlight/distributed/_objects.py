"""Collectives on Python objects. They travel as pickles, so the ranks of a job must trust one another."""

from __future__ import annotations

import pickle
from typing import Any

import numpy as np

import rushlight as rl
from rushlight._core import Tensor

from ._collectives import all_gather, all_gather_into_tensor, broadcast, gather
from ._groups import ProcessGroup, is_outsider, resolve, root_of

__all__ = ["all_gather_object", "broadcast_object_list", "gather_object"]


def _pickled(value: Any) -> Tensor:
    return rl.from_numpy(np.frombuffer(bytearray(pickle.dumps(value)), np.uint8))


def _unpickled(data: Tensor) -> Any:
    return pickle.loads(data.numpy().data)


def _sizes(data: Tensor, group: ProcessGroup) -> list[int]:
    sizes = rl.empty(group.size(), dtype=rl.int64, device="cpu")
    all_gather_into_tensor(sizes, rl.tensor([len(data)], device="cpu"), group)
    return sizes.tolist()


def _room(size: int) -> Tensor:
    return rl.empty(size, dtype=rl.uint8, device="cpu")


def all_gather_object(object_list: list[Any], obj: Any, group: ProcessGroup | None = None) -> None:
    """Fill `object_list` with the `obj` of each rank."""
    if not is_outsider(group):
        data = _pickled(obj)
        parts = [_room(size) for size in _sizes(data, resolve(group))]
        all_gather(parts, data, group)
        object_list[: len(parts)] = map(_unpickled, parts)


def gather_object(
    obj: Any,
    object_gather_list: list[Any] | None = None,
    dst: int | None = None,
    group: ProcessGroup | None = None,
    group_dst: int | None = None,
) -> None:
    """Fill `object_gather_list` on rank `dst`, 0 by default, with the `obj` of each rank."""
    if not is_outsider(group):
        sizes = _sizes(data := _pickled(obj), resolve(group))
        parts = [_room(size) for size in sizes] if object_gather_list else []
        gather(data, parts, dst, group, group_dst=group_dst)
        if object_gather_list:
            object_gather_list[: len(parts)] = map(_unpickled, parts)


def broadcast_object_list(
    object_list: list[Any],
    src: int | None = None,
    group: ProcessGroup | None = None,
    device: Any = None,
    group_src: int | None = None,
) -> None:
    """Give every rank's `object_list` the contents that it has on rank `src`, 0 by default. `device` tunes NCCL."""
    if is_outsider(group):
        return
    root = root_of("broadcast_object_list", group := resolve(group), src, group_src)
    data = _pickled(object_list if root == group.rank() else None)
    size = _sizes(data, group)[root]
    broadcast(data := data if root == group.rank() else _room(size), group=group, group_src=root)
    if root != group.rank():
        object_list[:] = _unpickled(data)
