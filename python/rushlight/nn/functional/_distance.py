"""Distances and similarities, and the losses that learn them."""

from collections.abc import Callable

import rushlight as rl
from rushlight._core import Tensor, kernels

from ._arguments import check_floating, chosen_reduction, raised, reduced, widen

__all__ = [
    "cosine_embedding_loss", "cosine_similarity", "hinge_embedding_loss", "margin_ranking_loss", "pairwise_distance",
    "pdist", "triplet_margin_loss", "triplet_margin_with_distance_loss",
]  # fmt: skip


def pairwise_distance(x1: Tensor, x2: Tensor, p: float = 2.0, eps: float = 1e-6, keepdim: bool = False) -> Tensor:
    """The `p`-norm of `x1 - x2 + eps` along the last dimension."""
    return kernels.vector_norm(x1 - x2 + eps, p, -1, keepdim)


def pdist(input: Tensor, p: float = 2.0) -> Tensor:
    """The `p`-norm distance between each row and every later row."""
    if input.ndim != 2 or p < 0:
        raise RuntimeError(f"pdist needs a matrix and p >= 0, but got shape {tuple(input.shape)} and p={p}")
    rows = rl.arange(len(input), device=input.device)
    first, second = (rows.unsqueeze(1) < rows).nonzero(as_tuple=True)
    return kernels.vector_norm(input[first] - input[second], p, 1, False)


def cosine_similarity(x1: Tensor, x2: Tensor, dim: int = 1, eps: float = 1e-8) -> Tensor:
    """The cosine of the angle between vectors along `dim`, whose norms count as at least `eps`."""
    if eps < 0:
        raise RuntimeError(f"cosine_similarity: eps must not be negative, but it is {eps}")
    dtype = rl.result_type(x1, x2)
    x1, x2 = x1.to(dtype), x2.to(dtype)
    check_floating("cosine_similarity", x1)
    shape = rl.broadcast_shapes(x1.shape, x2.shape)

    def direction(x: Tensor) -> Tensor:
        # Only `dim` is broadcast before the norm, so that comparing all pairs takes each norm once.
        x = widen(x)[(None,) * (len(shape) - x.ndim)]
        if shape and x.size(dim) != shape[dim]:
            x = x.expand(shape)
        norm = kernels.vector_norm(x, 2, dim, True)
        return x / (norm.detach().clamp_min(eps) + (norm - norm.detach()))

    return (direction(x1) * direction(x2)).sum(dim).to(dtype)


def _check_same_rank(name: str, *tensors: Tensor) -> None:
    if len({tensor.ndim for tensor in tensors}) > 1:
        shapes = ", ".join(str(tuple(tensor.shape)) for tensor in tensors)
        raise RuntimeError(f"{name}: the tensors must have equally many dimensions, but their shapes are {shapes}")


def margin_ranking_loss(
    input1: Tensor,
    input2: Tensor,
    target: Tensor,
    margin: float = 0,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """`max(0, margin - target * (input1 - input2))`, for targets of 1 or -1."""
    _check_same_rank("margin_ranking_loss", input1, input2, target)
    loss = (-target * (raised(input1) - input2) + float(margin)).clamp_min(0)
    return reduced(loss, chosen_reduction(reduction, size_average, reduce))


def hinge_embedding_loss(
    input: Tensor,
    target: Tensor,
    margin: float = 1.0,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """The distance `input` where `target` is 1, and `max(0, margin - input)` where it is -1."""
    input = raised(input)
    loss = input.masked_fill(target == -1, 0) + (margin - input).clamp_min(0).masked_fill(target == 1, 0)
    return reduced(loss, chosen_reduction(reduction, size_average, reduce))


def cosine_embedding_loss(
    input1: Tensor,
    input2: Tensor,
    target: Tensor,
    margin: float = 0,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """`1 - cos` where `target` is 1, and `max(0, cos - margin)` where it is -1."""
    if target.ndim > 1 or not input1.ndim == input2.ndim == target.ndim + 1:
        shapes = ", ".join(str(tuple(tensor.shape)) for tensor in (input1, input2, target))
        raise RuntimeError(
            f"cosine_embedding_loss needs inputs ([batch,] features) and a target ([batch]), not {shapes}"
        )
    input1 = raised(input1)
    x, y = widen(input1), widen(input2)
    cosine = (x * y).sum(-1) / (((x * x).sum(-1) + 1e-12) * ((y * y).sum(-1) + 1e-12)).sqrt()
    loss = rl.where(target == 1, 1 - cosine, rl.where(target == -1, (cosine - margin).clamp_min(0), 0))
    loss = loss.to(rl.result_type(input1, input2)) if input1.is_floating_point() else loss
    return reduced(loss, chosen_reduction(reduction, size_average, reduce))


def triplet_margin_with_distance_loss(
    anchor: Tensor,
    positive: Tensor,
    negative: Tensor,
    *,
    distance_function: Callable[[Tensor, Tensor], Tensor] | None = None,
    margin: float = 1.0,
    swap: bool = False,
    reduction: str = "mean",
) -> Tensor:
    """`max(0, margin + d(anchor, positive) - d(anchor, negative))`. With `swap`, the positive may be the anchor."""
    if margin <= 0:
        raise ValueError(f"a triplet loss needs a positive margin, but it is {margin}")
    _check_same_rank("triplet loss", anchor, positive, negative)
    distance = distance_function or pairwise_distance
    apart = distance(anchor, negative)
    if swap:
        apart = apart.minimum(distance(positive, negative))
    return reduced((margin + distance(anchor, positive) - apart).clamp_min(0), reduction)


def triplet_margin_loss(
    anchor: Tensor,
    positive: Tensor,
    negative: Tensor,
    margin: float = 1.0,
    p: float = 2,
    eps: float = 1e-6,
    swap: bool = False,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """`triplet_margin_with_distance_loss` with the `p`-norm as its distance."""
    return triplet_margin_with_distance_loss(
        *map(raised, (anchor, positive, negative)),
        distance_function=lambda x1, x2: pairwise_distance(x1, x2, p, eps),
        margin=margin,
        swap=swap,
        reduction=chosen_reduction(reduction, size_average, reduce),
    )
