"""Constructors of regular patterns."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import rushlight as rl
from rushlight._core import Tensor, dtype

from .arguments import Number
from .operator import function


@function
def scalar_tensor(s: Number, *, dtype: dtype | None = None, **options: Any) -> Tensor:
    """A tensor of no dimensions, in the default floating-point dtype unless told otherwise. Takes `zeros`' options."""
    return rl.full((), s, dtype=dtype or rl.get_default_dtype(), **options)


@function
def empty_strided(size: Sequence[int], stride: Sequence[int], *, requires_grad: bool = False, **options: Any) -> Tensor:
    """An uninitialised tensor with the given strides. Takes `zeros`' options."""
    span = 1 + sum((count - 1) * step for count, step in zip(size, stride, strict=False)) if all(size) else 0
    return rl.empty(span, **options).as_strided(size, stride).detach().requires_grad_(requires_grad)


@function
def eye(n: int, m: int | None = None, *, requires_grad: bool = False, **options: Any) -> Tensor:
    """An `n` by `m` matrix with ones on its diagonal and zeros elsewhere. Takes `zeros`' options."""
    result = rl.zeros(n, n if m is None else m, **options)
    result.diagonal().fill_(1)
    return result.requires_grad_(requires_grad)


@function
def logspace(
    start: Tensor | Number,
    end: Tensor | Number,
    steps: int,
    base: float = 10.0,
    *,
    requires_grad: bool = False,
    **options: Any,
) -> Tensor:
    """`base` to the powers `linspace(start, end, steps)`. Takes `zeros`' options."""
    like = rl.empty(0, **options)
    if not like.is_floating_point():
        start, end = (value.trunc() if isinstance(value, Tensor) else math.trunc(value) for value in (start, end))
    single = like.is_cuda and like.is_floating_point() and like.dtype != rl.float64
    exponents = rl.linspace(start, end, steps, dtype=rl.float32 if single else rl.float64, device=like.device)
    return (base**exponents).to(like.dtype).requires_grad_(requires_grad)


@function
def tril_indices(row: int, col: int, offset: int = 0, *, dtype: dtype | None = None, **options: Any) -> Tensor:
    """The rows and the columns of the elements that `tril` keeps, as a tensor of shape (2, N)."""
    return rl.ones(row, col, dtype=rl.bool, **options).tril(offset).nonzero().t().contiguous().to(dtype or rl.int64)


@function
def triu_indices(row: int, col: int, offset: int = 0, *, dtype: dtype | None = None, **options: Any) -> Tensor:
    """The rows and the columns of the elements that `triu` keeps, as a tensor of shape (2, N)."""
    return rl.ones(row, col, dtype=rl.bool, **options).triu(offset).nonzero().t().contiguous().to(dtype or rl.int64)


@function
def range(start: Number, end: Number, step: Number = 1, *, requires_grad: bool = False, **options: Any) -> Tensor:
    """The old form of `arange`, which includes `end` and makes floats by default. Takes `zeros`' options."""
    if not step or not 0 <= (end - start) / step < math.inf:
        raise RuntimeError(f"range: steps of {step} never lead from {start} to {end}")
    like = rl.empty(0, **options)
    counts = rl.arange(int((end - start) / step) + 1, dtype=rl.float64, device="cpu")
    return (start + counts * step).to(like).requires_grad_(requires_grad)
