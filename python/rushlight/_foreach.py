"""`_foreach_add_` and its kin, with which optimizers and moving averages apply a method to lists of tensors."""

from collections.abc import Callable
from typing import Any

from rushlight._core import Tensor

PREFIX = "_foreach_"

# Their list forms also take numbers, and work in place.
_SPELLINGS = {"maximum": "clamp_min", "minimum": "clamp_max", "maximum_": "clamp_min_", "minimum_": "clamp_max_"}


def _item(operand: Any, place: int) -> Any:
    return operand[place] if isinstance(operand, list | tuple) else operand


def find(name: str) -> Callable[..., Any] | None:
    """The function of this name, if `Tensor` has the method."""
    stem = name.removeprefix(PREFIX)
    method = getattr(Tensor, _SPELLINGS.get(stem, stem), None)
    if not callable(method):
        return None

    def one(tensor: Any, *args: Any, **kwargs: Any) -> Tensor:
        if stem.startswith("addc") and len(args) == 3:
            return method(tensor, *args[:2], value=args[2])
        if "ord" in kwargs:
            kwargs["p"] = kwargs.pop("ord")
        return tensor ** args[0] if stem == "pow" else method(tensor, *args, **kwargs)

    def function(*operands: Any, **kwargs: Any) -> tuple[Tensor, ...]:
        """Apply the method to each tensor. A list holds an operand for each, and anything else serves them all."""
        if stem.startswith("addc") and len(operands) == 4 and isinstance(operands[3], Tensor) and operands[3].ndim:
            operands = (*operands[:3], operands[3].tolist())
        lengths = {len(operand) for operand in (*operands, *kwargs.values()) if isinstance(operand, list | tuple)}
        if len(lengths) != 1:
            raise RuntimeError(f"{name}: expected lists of one length, found {sorted(lengths)}")
        return tuple(
            one(*(_item(each, place) for each in operands), **{key: _item(each, place) for key, each in kwargs.items()})
            for place in range(max(lengths))
        )

    function.__name__ = function.__qualname__ = name
    return function
