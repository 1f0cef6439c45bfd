"""Operators that read or overwrite the elements picked by indices, masks or slices."""

from __future__ import annotations

import math
from collections.abc import Callable

import rushlight as rl
from rushlight._core import Tensor

from .arguments import Dims, Number, along, as_ints, require_integer, require_same_dtype, wrap_dim
from .operator import function, function_and_method, method, with_in_place
from .shapes import atleast_1d, broadcast_shapes, broadcast_tensors
from .signature import checked


@function_and_method
def argwhere(input: Tensor) -> Tensor:
    """The indices of the elements that are not zero, one to a row."""
    return input.nonzero()


def _require_long(name: str, index: Tensor) -> None:
    if index.dtype != rl.int64:
        raise RuntimeError(f"{name}: indices must be int64, found {index.dtype}: convert them with .long()")


@function_and_method
def take(input: Tensor, index: Tensor) -> Tensor:
    """The elements at `index`, counting through `input` as one long vector."""
    _require_long("take", index)
    return input.reshape(-1)[index.reshape(-1)].view(index.shape)


@function_and_method
def take_along_dim(input: Tensor, indices: Tensor, dim: int | None = None) -> Tensor:
    """`gather`, with the other dimensions broadcast. Without `dim`, both tensors are flattened."""
    _require_long("take_along_dim", indices)
    if dim is None:
        return input.reshape(-1).gather(0, indices.reshape(-1))
    if input.ndim != indices.ndim:
        raise RuntimeError(f"take_along_dim: the input has {input.ndim} dimensions but indices have {indices.ndim}")
    size, dim = input.size(dim), wrap_dim("take_along_dim", dim, input.ndim)
    shape = list(broadcast_shapes(*((*t.shape[:dim], 1, *t.shape[dim + 1 :]) for t in (input, indices))))
    shape[dim] = -1
    return input.expand(shape).gather(dim, rl.where(indices < 0, indices + size, indices).expand(shape))


@function
def unravel_index(indices: Tensor, shape: Dims) -> tuple[Tensor, ...]:
    """The coordinates in `shape` of flat `indices`, one tensor for each dimension."""
    sizes = as_ints(shape)
    if indices.is_floating_point() or indices.dtype == rl.bool:
        raise TypeError(f"unravel_index: indices must be integers, found {indices.dtype}")
    if min(sizes, default=0) < 0:
        raise ValueError(f"unravel_index: the shape {sizes} has a negative size")
    flat = indices.long()
    return tuple(flat // math.prod(sizes[dim + 1 :]) % size for dim, size in enumerate(sizes))


def _check_index_vector(name: str, index: Tensor) -> None:
    if index.ndim > 1 or index.dtype != rl.int64:
        raise IndexError(f"{name}: index must be an int64 vector, found {index.dtype} of shape {tuple(index.shape)}")


@method
@checked
def index_fill_(self: Tensor, dim: int, index: Tensor, value: Tensor | Number) -> Tensor:
    """Set the slices at `index` along `dim` to `value`."""
    _check_index_vector("index_fill_", index)
    if isinstance(value, Tensor):
        if value.ndim:
            raise RuntimeError(f"index_fill_: value must be a scalar, found shape {tuple(value.shape)}")
        value = value.to(self.device, self.dtype)
    target, dim = atleast_1d(self), wrap_dim("index_fill_", dim, self.ndim)
    if isinstance(value, Tensor) and value.requires_grad:
        # Through a mask, a slice that is named twice counts once in the gradient of `value`.
        chosen = rl.zeros(target.size(dim), dtype=rl.bool, device=self.device).index_fill_(0, index, True)
        target.copy_(rl.where(along(chosen, dim, target.ndim), value, target))
    else:
        target[(slice(None),) * dim + (index.reshape(-1),)] = value
    return self


@function_and_method
def index_fill(input: Tensor, dim: int, index: Tensor, value: Tensor | Number) -> Tensor:
    """A copy of `input` whose slices at `index` along `dim` are `value`."""
    return index_fill_(input.clone(), dim, index, value)


def _spread_index(name: str, input: Tensor, dim: int, index: Tensor, source: Tensor) -> Tensor:
    """The `scatter` index that sends the slices of `source` along `dim` to those of `input` at `index`."""
    shape, dim = list(input.shape or [1]), wrap_dim(name, dim, input.ndim)
    shape[dim] = index.numel()
    found = list(source.shape or [1])
    if found != shape:
        error = IndexError if len(found) != len(shape) or found[dim] != shape[dim] else RuntimeError
        raise error(f"{name}: the source must have shape {tuple(shape)}, found {tuple(source.shape)}")
    return along(index, dim, len(shape)).expand(shape)


@method
@checked
def index_copy_(self: Tensor, dim: int, index: Tensor, source: Tensor) -> Tensor:
    """Copy the slices of `source` along `dim` to the places `index`."""
    _require_long("index_copy_", index)
    _check_index_vector("index_copy_", index)
    require_same_dtype("index_copy_", self, source)
    spread = _spread_index("index_copy_", self, dim, index, source)
    try:
        atleast_1d(self).scatter_(dim, spread, atleast_1d(source))
    except RuntimeError:
        # `scatter_` reports a bad index as a RuntimeError. Looking for one only now keeps good calls from waiting.
        size = atleast_1d(self).size(dim)
        if ((index < 0) | (index >= size)).any():
            raise IndexError(f"index_copy_: an index is out of range: use indices from 0 to {size - 1}") from None
        raise
    return self


@function_and_method
def index_copy(input: Tensor, dim: int, index: Tensor, source: Tensor) -> Tensor:
    """A copy of `input` whose slices at `index` along `dim` come from `source`."""
    return index_copy_(input.clone(), dim, index, source)


@with_in_place
@function_and_method
def index_reduce(
    input: Tensor, dim: int, index: Tensor, source: Tensor, reduce: str, *, include_self: bool = True
) -> Tensor:
    """`scatter_reduce` of whole slices along `dim`, by "prod", "mean", "amax" or "amin"."""
    if reduce == "sum":
        raise RuntimeError("index_reduce: reduce must be prod, mean, amax or amin: use index_add for a sum")
    spread = _spread_index("index_reduce", input, dim, index, source)
    return input.scatter_reduce(dim, spread, source, reduce, include_self=include_self)


@method
@checked
def masked_scatter_(self: Tensor, mask: Tensor, source: Tensor) -> Tensor:
    """Copy the leading elements of `source`, in order, to the places where `mask` holds."""
    require_same_dtype("masked_scatter_", self, source)
    if mask.dtype != rl.bool:
        raise RuntimeError(f"masked_scatter_: the mask must be bool, found {mask.dtype}: convert it with .bool()")
    places = atleast_1d(mask.expand(self.shape)).nonzero(as_tuple=True)
    count = len(places[0])
    if count > source.numel():
        raise RuntimeError(f"masked_scatter_: the mask picks {count} places but the source has {source.numel()} values")
    atleast_1d(self).index_put_(places, source.reshape(-1)[:count])
    return self


@function_and_method
def masked_scatter(input: Tensor, mask: Tensor, source: Tensor) -> Tensor:
    """A copy of `input` with the leading elements of `source`, in order, where `mask` holds."""
    input, mask = broadcast_tensors(input, mask)
    return masked_scatter_(input.clone(memory_format=rl.contiguous_format), mask, source)


@method
@checked
def put_(self: Tensor, index: Tensor, source: Tensor, accumulate: bool = False) -> Tensor:
    """Write or add `source` at `index`, counting through this tensor as one long vector."""
    return self.copy_(put(self, index, source, accumulate))


@function_and_method
def put(input: Tensor, index: Tensor, source: Tensor, accumulate: bool = False) -> Tensor:
    """A copy of `input` with `source` written or added at `index`, counting through it as one long vector."""
    require_integer("put", index)
    if index.numel() != source.numel():
        raise IndexError(f"put: there are {index.numel()} indices but {source.numel()} values")
    return input.reshape(-1).index_put((index.reshape(-1),), source.reshape(-1), accumulate).view(input.shape)


def _with_part_replaced(name: str, input: Tensor, src: Tensor, part_of: Callable[[Tensor], Tensor]) -> Tensor:
    result = input.clone()
    part = part_of(result)
    if part.shape != src.shape:
        raise RuntimeError(f"{name}: src must have shape {tuple(part.shape)}, found {tuple(src.shape)}")
    part.copy_(src)
    return result


@function_and_method
def select_scatter(input: Tensor, src: Tensor, dim: int, index: int) -> Tensor:
    """A copy of `input` with `src` in the place of `input.select(dim, index)`."""
    return _with_part_replaced("select_scatter", input, src, lambda whole: whole.select(dim, index))


@function_and_method
def slice_scatter(
    input: Tensor, src: Tensor, dim: int = 0, start: int | None = None, end: int | None = None, step: int = 1
) -> Tensor:
    """A copy of `input` with `src` in the place of the slice `start:end:step` along `dim`."""
    key = (slice(None),) * wrap_dim("slice_scatter", dim, input.ndim) + (slice(start, end, step),)
    return _with_part_replaced("slice_scatter", input, src, lambda whole: whole[key])


@function_and_method
def diagonal_scatter(input: Tensor, src: Tensor, offset: int = 0, dim1: int = 0, dim2: int = 1) -> Tensor:
    """A copy of `input` with `src` in the place of `input.diagonal(offset, dim1, dim2)`."""
    return _with_part_replaced("diagonal_scatter", input, src, lambda whole: whole.diagonal(offset, dim1, dim2))
