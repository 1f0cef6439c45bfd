"""Differences between neighbours, and integrals by the trapezoid rule."""

from __future__ import annotations

import rushlight as rl
from rushlight._core import Tensor

from .arguments import along, require_ndim, wrap_dim
from .operator import function, function_and_method


def _neighbours(input: Tensor, dim: int) -> tuple[Tensor, Tensor]:
    """All but the last slice along `dim`, and all but the first."""
    size = input.size(dim)
    count = max(size - 1, 0)
    return input.narrow(dim, 0, count), input.narrow(dim, size - count, count)


@function_and_method
def diff(
    input: Tensor, n: int = 1, dim: int = -1, prepend: Tensor | None = None, append: Tensor | None = None
) -> Tensor:
    """The `n`th differences between neighbours along `dim`, after joining `prepend` and `append` to the ends."""
    require_ndim("diff", input, 1)
    if n < 0:
        raise RuntimeError(f"diff: n cannot be negative, found {n}")
    if n == 0:
        return input.clone()
    if prepend is not None or append is not None:
        input = rl.cat([part for part in (prepend, input, append) if part is not None], dim)
    for _ in range(min(n, input.size(dim) + 1)):
        earlier, later = _neighbours(input, dim)
        input = later ^ earlier if input.dtype == rl.bool else later - earlier
    return input


def _doubled_areas(name: str, y: Tensor, x: Tensor | None, dx: float | None, dim: int) -> tuple[Tensor, int]:
    """Twice the area of each trapezoid, and the dimension that they lie along."""
    if y.dtype == rl.bool or (x is not None and x.dtype == rl.bool):
        raise RuntimeError(f"{name}: cannot integrate bool tensors: convert them with .float()")
    dim = wrap_dim(name, dim, y.ndim) - y.ndim
    heights = rl.add(*_neighbours(y, dim))
    if x is None:
        return heights if dx is None else heights * dx, dim
    if dx is not None:
        raise TypeError(f"{name}: give the points x or their spacing dx, not both")
    if x.ndim == 1:
        if len(x) != y.size(dim):
            raise RuntimeError(f"{name}: there are {len(x)} points in x for {y.size(dim)} values of y")
        x = along(x, dim + y.ndim, y.ndim)
    return heights * diff(x[(None,) * (y.ndim - x.ndim)], dim=dim + y.ndim), dim + y.ndim


@function
def trapezoid(y: Tensor, x: Tensor | None = None, *, dx: float | None = None, dim: int = -1) -> Tensor:
    """The integral of `y` by the trapezoid rule, at the points `x` or `dx` apart (1 by default)."""
    areas, dim = _doubled_areas("trapezoid", y, x, dx, dim)
    return areas.sum(dim) / 2


@function
def cumulative_trapezoid(y: Tensor, x: Tensor | None = None, *, dx: float | None = None, dim: int = -1) -> Tensor:
    """`trapezoid` up to each point after the first."""
    areas, dim = _doubled_areas("cumulative_trapezoid", y, x, dx, dim)
    return areas.cumsum(dim) / 2
