"""Calling a module with tensors other than its own."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from rushlight._core import Tensor
from rushlight.nn.modules.module import Module

__all__ = ["functional_call"]


def _merged(tables: Mapping[str, Tensor] | Sequence[Mapping[str, Tensor]]) -> dict[str, Tensor]:
    merged: dict[str, Tensor] = {}
    for table in [tables] if isinstance(tables, Mapping) else tables:
        if repeated := merged.keys() & table.keys():
            raise ValueError(f"functional_call: {sorted(repeated)} are in several of the dicts: give each once")
        merged.update(table)
    return merged


def functional_call(
    module: Module,
    parameter_and_buffer_dicts: Mapping[str, Tensor] | Sequence[Mapping[str, Tensor]],
    args: Any = None,
    kwargs: dict[str, Any] | None = None,
    *,
    tie_weights: bool = True,
    strict: bool = False,
) -> Any:
    """`module(*args, **kwargs)` with the named tensors in the place of its own. Gradients flow to those tensors.

    With `tie_weights`, a tensor is replaced under all of its names. With `strict`, the names must match exactly.
    What the module assigns to one of those names goes into the dict, if a single one is given.
    """
    given = _merged(parameter_and_buffer_dicts)
    own = dict([*module.named_parameters(remove_duplicate=False), *module.named_buffers(remove_duplicate=False)])
    if tie_weights:
        stand_ins: dict[int, Tensor] = {}
        for name in given.keys() & own.keys():
            if stand_ins.setdefault(id(own[name]), given[name]) is not given[name]:
                raise ValueError(f"functional_call: {name!r} is tied, and has several values: pass tie_weights=False")
        given |= {name: stand_ins[id(tensor)] for name, tensor in own.items() if id(tensor) in stand_ins}
    if strict and given.keys() != own.keys():
        missing, unexpected = sorted(own.keys() - given.keys()), sorted(given.keys() - own.keys())
        raise RuntimeError(f"functional_call: keys {missing} are missing and {unexpected} are unexpected")
    originals = []
    try:
        for name, tensor in given.items():
            path, _, leaf = name.rpartition(".")
            owner = module.get_submodule(path)
            if leaf in vars(owner):
                table = vars(owner)[kind] if (kind := owner._kind_of(leaf)) else vars(owner)
                originals.append((name, table, leaf, table[leaf]))
                table[leaf] = tensor
        return module(*(() if args is None else args if isinstance(args, tuple) else (args,)), **(kwargs or {}))
    finally:
        for name, table, leaf, tensor in reversed(originals):
            if isinstance(parameter_and_buffer_dicts, dict) and name in parameter_and_buffer_dicts:
                parameter_and_buffer_dicts[name] = table.get(leaf)
            table[leaf] = tensor
