"""What the layers share: declared settings, fresh parameters, and sizes given as one number or several."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable
from typing import Any, TypeVar, dataclass_transform

import rushlight as rl
from rushlight.nn.modules.module import Module
from rushlight.nn.parameter import Parameter

Sizes = int | tuple[int, ...]
_Layer = TypeVar("_Layer", bound=type[Module])
_MOST_LAYERS = 100_000


@dataclass_transform(eq_default=False)
def _layer(shown: str | None = None, *, keyword_only: bool = False) -> Callable[[_Layer], _Layer]:
    """Give a module the `__init__` and `extra_repr` that its annotated settings call for, as a dataclass would.

    `__init__` stores each setting, then calls `_setup` if there is one. `shown` is the format of `extra_repr`, by
    default `name=value` for each setting, with `inplace` only when it is on.
    """

    def decorate(cls: _Layer) -> _Layer:
        plain, empty = inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.empty
        kind = inspect.Parameter.KEYWORD_ONLY if keyword_only else plain
        settings = {name: hint for name, hint in inspect.get_annotations(cls).items() if name[0] != "_"}
        fields = [
            inspect.Parameter(name, kind, default=vars(cls).get(name, empty), annotation=hint)
            for name, hint in settings.items()
        ]
        signature = inspect.Signature([inspect.Parameter("self", plain), *fields])
        defaults = {name: vars(cls)[name] for name in settings if name in vars(cls)}
        for name in defaults:
            delattr(cls, name)
        required = len(defaults) < len(settings)

        def __init__(self: Any, *args: Any, **kwargs: Any) -> None:
            try:
                # Scripts often build a loss or an activation at every step, and binding is slow.
                given = signature.bind(self, *args, **kwargs).arguments if args or kwargs or required else {}
            except TypeError as error:
                raise TypeError(f"{type(self).__name__}({', '.join(settings)}): {error}") from None
            Module.__init__(self)
            for name in settings:
                setattr(self, name, given[name] if name in given else defaults[name])
            if setup := getattr(cls, "_setup", None):
                setup(self)

        def extra_repr(self: Module) -> str:
            """The settings that `repr` shows."""
            if shown is not None:
                return shown.format_map(vars(self))
            values = {name: getattr(self, name) for name in settings}
            return ", ".join(f"{name}={value}" for name, value in values.items() if name != "inplace" or value)

        __init__.__signature__ = signature  # type: ignore[attr-defined]
        cls.__init__ = __init__  # type: ignore[method-assign]
        if "extra_repr" not in vars(cls):
            cls.extra_repr = extra_repr  # type: ignore[method-assign]
        return cls

    return decorate


def _add_parameter(module: Module, name: str, shape: Any, device: Any, dtype: Any, wanted: bool = True) -> None:
    """Register an uninitialised parameter, or None if it is not `wanted`."""
    module.register_parameter(name, Parameter(rl.empty(shape, device=device, dtype=dtype)) if wanted else None)


def _depth(count: int) -> range:
    """`range(count)` for a stack of layers. A mistaken count would otherwise fill the memory, a layer at a time."""
    if not 0 <= count <= _MOST_LAYERS:
        raise ValueError(f"a stack holds from 0 to {_MOST_LAYERS} layers, but {count} were asked for")
    return range(count)


def consume_prefix_in_state_dict_if_present(state_dict: dict[str, Any], prefix: str) -> None:
    """Strip `prefix`, such as the "module." that data-parallel wrappers add, from the keys that have it, in place."""
    for table in state_dict, getattr(state_dict, "_metadata", {}):
        # The metadata names the wrapped module itself without the dot.
        root = None if table is state_dict else prefix.removesuffix(".")
        for key in [key for key in table if key.startswith(prefix) or key == root]:
            table[key[len(prefix) :]] = table.pop(key)


def _changed(module: Module, **defaults: Any) -> str:
    """`, name=value` for each of these attributes that differs from its default."""
    values = {name: getattr(module, name) for name in defaults}
    return "".join(f", {name}={value}" for name, value in values.items() if value != defaults[name])


def _ntuple(n: int) -> Callable[[Any], tuple[Any, ...]]:
    """A function that repeats a lone value `n` times, and makes a tuple of a sequence."""
    return lambda value: tuple(value) if isinstance(value, Iterable) else (value,) * n


_single, _pair, _triple, _quadruple = map(_ntuple, (1, 2, 3, 4))
