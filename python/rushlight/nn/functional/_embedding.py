"""Look-ups by integer index."""

import rushlight as rl
from rushlight._core import Tensor, kernels

from ._arguments import check_choice, widen

__all__ = ["embedding", "embedding_bag", "one_hot"]


def one_hot(input: Tensor, num_classes: int = -1) -> Tensor:
    """Add a last dimension that holds 1 at each index and 0 elsewhere. By default the largest index sets its size."""
    if input.dtype != rl.int64:
        raise RuntimeError(f"one_hot needs int64 class indices, but got {input.dtype}: call .long() first")
    if num_classes == -1 and input.numel():
        num_classes = int(input.max()) + 1
    if num_classes < 1:
        raise RuntimeError("one_hot needs a positive num_classes, or some non-negative indices to infer it from")
    output = rl.zeros((*input.shape, num_classes), dtype=rl.int64, device=input.device)
    return output.scatter_(-1, input.unsqueeze(-1), 1)


def _padding_row(padding_idx: int, weight: Tensor) -> int:
    if not -len(weight) <= padding_idx < len(weight):
        raise AssertionError(f"padding_idx is {padding_idx}, but the table has only {len(weight)} rows")
    return padding_idx % len(weight)


def _limit_norms(table: Tensor, input: Tensor, max_norm: float, norm_type: float) -> None:
    """Shrink the rows that `input` names, in place. Repeated indices write the same values."""
    indices = input.flatten().long()
    rows = kernels.embedding(indices, table, None)
    norms = kernels.vector_norm(widen(rows), norm_type, 1, True)
    table[indices] = rl.where(norms > max_norm, rows * (max_norm / (norms + 1e-7)), rows).to(table.dtype)


def embedding(
    input: Tensor,
    weight: Tensor,
    padding_idx: int | None = None,
    max_norm: float | None = None,
    norm_type: float = 2.0,
    scale_grad_by_freq: bool = False,
    sparse: bool = False,
) -> Tensor:
    """The rows of `weight` that `input` names. Row `padding_idx` gets no gradient. Gradients are always dense."""
    if padding_idx is not None:
        padding_idx = _padding_row(padding_idx, weight)
    if max_norm is not None:
        _limit_norms(weight.detach(), input, max_norm, norm_type)
    output = kernels.embedding(input, weight, padding_idx)
    if scale_grad_by_freq and output.requires_grad:
        indices = input.flatten().long()
        counts = rl.zeros(len(weight), dtype=rl.int64, device=weight.device)
        counts.index_add_(0, indices, rl.ones_like(indices))
        constant = output.detach()
        output = constant + (output - constant) / counts[indices].view(*input.shape, 1)
    return output


def _bag_numbers(input: Tensor, offsets: Tensor | None, include_last_offset: bool) -> tuple[Tensor, int]:
    """The bag of each flattened index, and how many bags there are."""
    if input.ndim == 2 and offsets is None:
        return rl.arange(len(input), device=input.device).unsqueeze(1).expand(input.shape).flatten(), len(input)
    if input.ndim != 1 or offsets is None or offsets.ndim != 1:
        raise ValueError(
            "embedding_bag takes a matrix of indices without offsets, or a vector of them with a vector of offsets, "
            f"but got shape {tuple(input.shape)} and offsets {None if offsets is None else tuple(offsets.shape)}"
        )
    if offsets.is_floating_point() or len(offsets) < include_last_offset:
        raise RuntimeError("embedding_bag: offsets must be integers, and at least one with include_last_offset")
    count, starts = len(offsets) - include_last_offset, offsets.long()
    # On the GPU this check would make the host wait. There, an offset out of range still fails as a bad index.
    if (
        starts.is_cpu
        and len(starts)
        and (starts[0] != 0 or starts[-1] > len(input) or (starts[1:] < starts[:-1]).any())
    ):
        raise RuntimeError(f"embedding_bag: offsets must start at 0 and rise to at most {len(input)}, but are {starts}")
    marks = rl.zeros(len(input) + 1, dtype=rl.int64, device=input.device).index_add_(0, starts, rl.ones_like(starts))
    return marks[:-1].cumsum(0) - 1 if len(offsets) else marks[:-1], count


def _bag_maxima(rows: Tensor, bags: Tensor, count: int) -> Tensor:
    """The maximum of each bag, taken from its first holder so that ties do not share the gradient."""
    total, width = rows.shape
    owners, values = bags.unsqueeze(1).expand(total, width), rows.detach()
    lowest = rl.full((count, width), -rl.inf, dtype=rows.dtype, device=rows.device)
    maxima = lowest.scatter_reduce(0, owners, values, "amax")
    positions = rl.where(values < maxima[bags], total, rl.arange(total, device=rows.device).unsqueeze(1))
    holders = rl.full((count, width), total, device=rows.device).scatter_reduce(0, owners, positions, "amin")
    # An empty bag keeps the position `total`, which is this added row of zeros.
    return kernels.constant_pad(rows, (0, 0, 0, 1), 0).gather(0, holders)


def embedding_bag(
    input: Tensor,
    weight: Tensor,
    offsets: Tensor | None = None,
    max_norm: float | None = None,
    norm_type: float = 2,
    scale_grad_by_freq: bool = False,
    mode: str = "mean",
    sparse: bool = False,
    per_sample_weights: Tensor | None = None,
    include_last_offset: bool = False,
    padding_idx: int | None = None,
) -> Tensor:
    """The sum, mean or maximum of each bag of embeddings. A bag is a row of `input`, or starts at an offset."""
    check_choice("mode", mode, ("sum", "mean", "max"))
    if weight.ndim != 2:
        raise ValueError(f"embedding_bag: weight must be a matrix, but its shape is {tuple(weight.shape)}")
    if mode == "max" and (scale_grad_by_freq or sparse):
        raise ValueError("embedding_bag: mode 'max' takes neither scale_grad_by_freq nor sparse")
    bags, count = _bag_numbers(input, offsets, include_last_offset)
    indices = input.flatten()
    rows = widen(embedding(indices, weight, padding_idx, max_norm, norm_type, scale_grad_by_freq, sparse))
    if per_sample_weights is not None:
        if per_sample_weights.shape != input.shape:
            raise ValueError(f"embedding_bag: per_sample_weights must have the input's shape, {tuple(input.shape)}")
        if mode != "sum":
            raise NotImplementedError(f"embedding_bag: per_sample_weights needs mode 'sum', not {mode!r}")
        rows = rows * per_sample_weights.reshape(-1, 1)
    # Padding goes into one spare bag, which is dropped.
    if padding_idx is not None:
        bags = bags.masked_fill(indices == _padding_row(padding_idx, weight), count)
    if mode == "max":
        output = _bag_maxima(rows, bags, count + 1)
    else:
        output = rl.zeros(count + 1, weight.size(1), dtype=rows.dtype, device=rows.device).index_add_(0, bags, rows)
    if mode == "mean":
        sizes = rl.zeros(count + 1, dtype=rl.int64, device=rows.device).index_add_(0, bags, rl.ones_like(bags))
        output = output / sizes.clamp_min(1).unsqueeze(1)
    return output[:count].to(weight.dtype)
