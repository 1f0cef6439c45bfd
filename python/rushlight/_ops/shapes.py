"""Operators that rearrange or repeat one tensor's elements."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import rushlight as rl
from rushlight._core import Tensor
from rushlight._types import Size

from .arguments import Dims, as_ints, require_integer, require_ndim, unpacked, wrap_dim, wrap_dims
from .operator import function, function_and_method


@function_and_method
def broadcast_to(input: Tensor, size: Dims, *more: int) -> Tensor:
    """A view of `input` broadcast to `size`."""
    return input.expand(size, *more)


@function
def broadcast_shapes(*shapes: Dims) -> Size:
    """The shape that tensors of these shapes broadcast to."""
    sizes = [as_ints(shape) for shape in shapes]
    result = [1] * max(map(len, sizes), default=0)
    for shape in sizes:
        for place, size in enumerate(shape, -len(shape)):
            if size < 0 or (size != 1 and result[place] not in (1, size)):
                raise RuntimeError(f"cannot broadcast {sizes}: sizes at dimension {place} must be 1 or one same length")
            if size != 1:
                result[place] = size
    return Size(result)


@function
def broadcast_tensors(*tensors: Tensor) -> tuple[Tensor, ...]:
    """Views of the tensors, all broadcast to one shape."""
    shape = broadcast_shapes(*(tensor.shape for tensor in tensors))
    return tuple(tensor if tensor.shape == shape else tensor.expand(shape) for tensor in tensors)


@function_and_method
def ravel(input: Tensor) -> Tensor:
    """The elements as a contiguous vector, which is a view when it can be."""
    return input.contiguous().view(-1)


@function_and_method
def swapaxes(input: Tensor, axis0: int, axis1: int) -> Tensor:
    """`transpose` with NumPy's names."""
    return input.transpose(axis0, axis1)


@function_and_method
def adjoint(input: Tensor) -> Tensor:
    """A view with the last two dimensions swapped."""
    return input.mT


@function_and_method
def movedim(input: Tensor, source: Dims, destination: Dims) -> Tensor:
    """A view with the dimensions `source` at the places `destination`, and the others in their old order."""
    moved, places = wrap_dims("movedim", source, input.ndim), wrap_dims("movedim", destination, input.ndim)
    if len(moved) != len(places):
        raise RuntimeError(f"movedim: source {source} and destination {destination} must have the same length")
    order = [dim for dim in range(input.ndim) if dim not in moved]
    for place, dim in sorted(zip(places, moved, strict=True)):
        order.insert(place, dim)
    return input.permute(order[: input.ndim])


def _padded(tensors: tuple[Any, ...], keys: Sequence[Any]) -> Any:
    """Each tensor indexed with `keys[ndim]`, if there is such a key."""
    padded = tuple(tensor[keys[tensor.ndim]] if tensor.ndim < len(keys) else tensor for tensor in unpacked(tensors))
    return padded[0] if len(tensors) == 1 and isinstance(tensors[0], Tensor) else padded


@function
def atleast_1d(*tensors: Tensor | Sequence[Tensor]) -> Any:
    """Each tensor, with a scalar viewed as (1,)."""
    return _padded(tensors, [None])


@function
def atleast_2d(*tensors: Tensor | Sequence[Tensor]) -> Any:
    """Each tensor, with a scalar viewed as (1, 1) and a vector as (1, N)."""
    return _padded(tensors, [(None, None), None])


@function
def atleast_3d(*tensors: Tensor | Sequence[Tensor]) -> Any:
    """Each tensor, with a scalar viewed as (1, 1, 1), a vector as (1, N, 1) and a matrix as (M, N, 1)."""
    return _padded(tensors, [(None, None, None), (None, ..., None), (..., None)])


@function_and_method
def fliplr(input: Tensor) -> Tensor:
    """A copy with the columns reversed."""
    require_ndim("fliplr", input, 2)
    return input.flip([1])


@function_and_method
def flipud(input: Tensor) -> Tensor:
    """A copy with the rows reversed."""
    require_ndim("flipud", input, 1)
    return input.flip([0])


@function_and_method
def rot90(input: Tensor, k: int = 1, dims: Sequence[int] = (0, 1)) -> Tensor:
    """A copy turned `k` quarter turns from the first of `dims` towards the second."""
    require_ndim("rot90", input, 2)
    if len(dims) != 2 or not all(-input.ndim <= dim < input.ndim for dim in dims):
        raise RuntimeError(f"rot90: dims must be two dimensions of a {input.ndim}-D tensor, found {dims}")
    first, second = wrap_dims("rot90", dims, input.ndim)
    (k,) = as_ints(k)
    if k % 4 == 0:
        return input.clone()
    flipped = input.flip({1: [second], 2: [first, second], 3: [first]}[k % 4])
    return flipped.transpose(first, second) if k % 2 else flipped


@function_and_method
def tile(input: Tensor, dims: Dims, *more: int) -> Tensor:
    """`repeat`, with 1 for the leading dimensions that `dims` leaves out."""
    counts = as_ints(dims) + more
    return input.repeat((1,) * (input.ndim - len(counts)) + counts)


def _repeated_places(repeats: Tensor, output_size: int | None) -> Tensor:
    """Each index i, `repeats[i]` times."""
    require_ndim("repeat_interleave", repeats, 1, 1)
    require_integer("repeat_interleave", repeats)
    if repeats.numel() == 0:
        return repeats.clone()
    ends = repeats.cumsum(0)
    least, total = rl.stack([repeats.min().long(), ends[-1]]).tolist()
    if least < 0:
        raise RuntimeError(f"repeat_interleave: repeats cannot be negative, found {least}")
    _check_output_size(output_size, total)
    boundaries = rl.zeros(total + 1, dtype=repeats.dtype, device=repeats.device)
    return boundaries.index_add_(0, ends, rl.ones_like(repeats))[:total].cumsum(0, dtype=repeats.dtype)


def _check_output_size(output_size: int | None, total: int) -> None:
    if output_size not in (None, total):
        raise RuntimeError(f"repeat_interleave: output_size is {output_size}, but the repeats add up to {total}")


@function_and_method
def repeat_interleave(
    input: Tensor, repeats: Tensor | int | None = None, dim: int | None = None, *, output_size: int | None = None
) -> Tensor:
    """Each slice along `dim`, `repeats` times in a row. With `input` alone: each index i, `input[i]` times."""
    if repeats is None:
        if dim is not None:
            raise TypeError("repeat_interleave: dim was given without repeats")
        return _repeated_places(input, output_size)
    if dim is None:
        input, dim = input.reshape(-1), 0
    size, dim = input.size(dim), wrap_dim("repeat_interleave", dim, input.ndim)
    if isinstance(repeats, Tensor):
        if repeats.shape not in ((), (1,), (size,)):
            raise RuntimeError(f"repeat_interleave: needs 1 or {size} repeats, found shape {tuple(repeats.shape)}")
        return input.index_select(dim, _repeated_places(repeats.to(input.device).expand(size), output_size))
    if repeats < 0:
        raise RuntimeError(f"repeat_interleave: repeats cannot be negative, found {repeats}")
    _check_output_size(output_size, size * repeats)
    counts = [repeats if place == dim + 1 else -1 for place in range(input.ndim + 1)]
    return input.unsqueeze(dim + 1).expand(counts).clone(memory_format=rl.contiguous_format).flatten(dim, dim + 1)
