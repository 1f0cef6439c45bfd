"""Losses over classes and labels."""

import rushlight as rl
from rushlight._core import Tensor, kernels

from ._arguments import check_choice, chosen_reduction, raised, reduced, widen

__all__ = [
    "binary_cross_entropy", "binary_cross_entropy_with_logits", "cross_entropy", "multi_margin_loss",
    "multilabel_margin_loss", "multilabel_soft_margin_loss", "nll_loss", "soft_margin_loss",
]  # fmt: skip


def _class_dim(input: Tensor) -> int:
    return 0 if input.ndim == 1 else 1


def _is_flat(input: Tensor, target: Tensor) -> bool:
    """Whether there are plain rows of scores with a class for each, as the kernels take them."""
    return input.ndim == 2 and target.ndim == 1 and target.dtype == rl.int64 and len(input) == len(target)


def _class_indices(name: str, input: Tensor, target: Tensor) -> Tensor:
    """`target` as int64, in the shape of `input` (classes) or (batch, classes, ...) without its classes."""
    if input.ndim == 0:
        raise ValueError(f"{name}: the input needs a dimension of classes, but it is a scalar")
    wanted = () if input.ndim == 1 else (input.size(0), *input.shape[2:])
    if target.shape != wanted and not (input.ndim == 1 and target.shape == (1,)):
        error = ValueError if input.ndim == 1 or target.shape[:1] != wanted[:1] else RuntimeError
        raise error(f"{name}: input {tuple(input.shape)} needs a target of shape {wanted}, not {tuple(target.shape)}")
    if target.dtype not in (rl.int64, rl.uint8):
        raise RuntimeError(f"{name}: class indices must be int64, but the target is {target.dtype}: call .long() on it")
    return target.long().reshape(wanted)


def _class_weights(name: str, input: Tensor, weight: Tensor) -> Tensor:
    """`weight`, which has an entry for each class, shaped to broadcast against `input`."""
    classes = input.size(_class_dim(input))
    if weight.shape != (classes,):
        raise RuntimeError(
            f"{name}: weight must have shape ({classes},), one for each class, not {tuple(weight.shape)}"
        )
    return weight.view(classes, *[1] * (input.ndim - 2))


def _likelihood_loss(
    name: str,
    log_probs: Tensor,
    target: Tensor,
    weight: Tensor | None,
    ignore_index: int,
    reduction: str,
    smoothing: float = 0.0,
) -> Tensor:
    dim, ignored = _class_dim(log_probs), target == ignore_index
    target = target.masked_fill(ignored, 0)
    weights = log_probs.new_ones(log_probs.size(dim)) if weight is None else _class_weights(name, log_probs, weight)
    shares = kernels.embedding(target, widen(weights).view(-1, 1), None).squeeze(-1)
    gain = log_probs.gather(dim, target.unsqueeze(dim)).squeeze(dim) * shares
    if smoothing:
        gain = gain * (1 - smoothing) + (log_probs if weight is None else log_probs * weights).mean(dim) * smoothing
    return reduced(-gain.masked_fill(ignored, 0), reduction, shares.masked_fill(ignored, 0))


def nll_loss(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    ignore_index: int = -100,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """The negated log-probability in `input` (batch, classes, ...) of each class index in `target`."""
    input, reduction = raised(input), chosen_reduction(reduction, size_average, reduce)
    if weight is None and _is_flat(input, target):
        loss = kernels.nll_loss(input, target, ignore_index, reduction == "mean")
        return loss if reduction == "mean" else reduced(loss, reduction)
    target = _class_indices("nll_loss", input, target)
    return _likelihood_loss("nll_loss", widen(input), target, weight, ignore_index, reduction).to(input.dtype)


def cross_entropy(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    ignore_index: int = -100,
    reduce: bool | None = None,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
) -> Tensor:
    """The cross entropy between logits (batch, classes, ...) and a target of class indices or probabilities."""
    reduction = chosen_reduction(reduction, size_average, reduce)
    is_plain = weight is None and not label_smoothing
    if is_plain and reduction == "mean" and _is_flat(input, target):
        return kernels.cross_entropy(input, target, ignore_index, True)
    if not 0 <= label_smoothing <= 1:
        raise RuntimeError(f"cross_entropy: label_smoothing must lie between 0 and 1, but it is {label_smoothing}")
    dim, has_probabilities = _class_dim(input), input.shape == target.shape
    if not has_probabilities:
        target = _class_indices("cross_entropy", input, target)
        if is_plain:
            rows = input.permute(*range(dim), *range(dim + 1, input.ndim), dim).reshape(target.numel(), input.size(dim))
            loss = kernels.cross_entropy(rows, target.flatten(), ignore_index, reduction == "mean")
            return loss if reduction == "mean" else reduced(loss.view(target.shape), reduction)
    elif not target.is_floating_point() or ignore_index >= 0:
        raise RuntimeError(
            "cross_entropy: a target of the input's shape holds probabilities, so it must be floating-point "
            f"and cannot have an ignore_index, but got {target.dtype} and ignore_index={ignore_index}"
        )
    input = raised(input)
    log_probs = widen(input).log_softmax(dim)
    if has_probabilities:
        shares = widen(target)
        if label_smoothing:
            shares = shares * (1 - label_smoothing) + label_smoothing / max(input.size(dim), 1)
        if weight is not None:
            shares = shares * _class_weights("cross_entropy", log_probs, weight)
        loss = reduced(-(log_probs * shares).sum(dim), reduction)
    else:
        loss = _likelihood_loss("cross_entropy", log_probs, target, weight, ignore_index, reduction, label_smoothing)
    return loss.to(rl.result_type(input, target))


def _check_same_shape(name: str, input: Tensor, target: Tensor) -> None:
    if input.shape != target.shape:
        raise ValueError(f"{name}: target {tuple(target.shape)} must have the input's shape, {tuple(input.shape)}")


def binary_cross_entropy(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """The cross entropy between two sets of probabilities, with each logarithm held above -100."""
    _check_same_shape("binary_cross_entropy", input, target)
    # On the GPU this check would make the host wait at every step.
    if input.is_cpu and not all(p.detach().clamp(0, 1).equal(p) for p in (input, target)):
        raise RuntimeError(
            "binary_cross_entropy: input and target must lie between 0 and 1: "
            "apply a sigmoid, or call binary_cross_entropy_with_logits"
        )
    loss = kernels.binary_cross_entropy(raised(input), target)
    if weight is not None:
        loss = loss * weight.expand(input.shape)
    return reduced(loss, chosen_reduction(reduction, size_average, reduce))


def binary_cross_entropy_with_logits(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    pos_weight: Tensor | None = None,
) -> Tensor:
    """`binary_cross_entropy` of `sigmoid(input)`, without overflow. `pos_weight` scales the positive examples."""
    _check_same_shape("binary_cross_entropy_with_logits", input, target)
    input = raised(input)
    if pos_weight is None:
        loss = kernels.binary_cross_entropy_with_logits(input, target)
    else:
        x, y = widen(input), widen(target)
        gain = pos_weight.expand(input.shape) * y * kernels.logsigmoid(x) + (1 - y) * kernels.logsigmoid(-x)
        loss = -gain.to(rl.result_type(input, target))
    if weight is not None:
        loss = loss * weight.expand(input.shape)
    return reduced(loss, chosen_reduction(reduction, size_average, reduce))


def soft_margin_loss(
    input: Tensor,
    target: Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """The logistic loss `log(1 + exp(-target * input))`, for targets of 1 or -1."""
    loss = -kernels.logsigmoid(raised(input) * target.expand(input.shape))
    return reduced(loss, chosen_reduction(reduction, size_average, reduce))


def multilabel_soft_margin_loss(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """`binary_cross_entropy_with_logits`, averaged over the labels in the last dimension."""
    loss = kernels.binary_cross_entropy_with_logits(input, target)
    loss = (loss if weight is None else loss * weight).mean(-1)
    return reduced(loss, chosen_reduction(reduction, size_average, reduce))


def _score_rows(name: str, input: Tensor) -> Tensor:
    if input.ndim > 2 or input.shape[-1:] == (0,):
        raise RuntimeError(f"{name}: the input must be ([batch,] classes), but its shape is {tuple(input.shape)}")
    return raised(input if input.ndim == 2 else input.reshape(1, -1))


def multi_margin_loss(
    input: Tensor,
    target: Tensor,
    p: int = 1,
    margin: float = 1.0,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """The hinge loss `max(0, margin - x[target] + x[other]) ** p`, averaged over the classes."""
    check_choice("p", p, (1, 2))
    if weight is not None and weight.ndim != 1:
        raise ValueError(f"multi_margin_loss: weight must be a vector, but its shape is {tuple(weight.shape)}")
    rows = _score_rows("multi_margin_loss", input)
    if target.ndim > 1 or target.numel() != len(rows):
        raise RuntimeError(f"multi_margin_loss needs {len(rows)} class indices, not shape {tuple(target.shape)}")
    chosen = target.reshape(-1, 1)
    loss = ((margin - rows.gather(1, chosen) + rows).relu() ** p).scatter(1, chosen, 0).mean(1)
    if weight is not None:
        loss = loss * _class_weights("multi_margin_loss", rows, weight)[chosen[:, 0]]
    return reduced(loss.view(target.shape), chosen_reduction(reduction, size_average, reduce))


def multilabel_margin_loss(
    input: Tensor,
    target: Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """The hinge loss between each listed class and each other one. A row of `target` ends at its first -1."""
    rows = _score_rows("multilabel_margin_loss", input)
    if target.ndim > 2 or target.numel() != input.numel() or (input.ndim == 2 and target.shape != input.shape):
        raise RuntimeError(
            f"multilabel_margin_loss: target {tuple(target.shape)} must match input {tuple(input.shape)}"
        )
    target = target.reshape(rows.shape)
    listed = (target < 0).cumsum(1) == 0
    labels = target * listed
    is_other = rl.zeros_like(labels).scatter_add_(1, labels, listed.long()) == 0
    hinges = (1 - rows.gather(1, labels).unsqueeze(2) + rows.unsqueeze(1)).relu()
    loss = rl.where(listed.unsqueeze(2) & is_other.unsqueeze(1), hinges, 0).sum(1).mean(1)
    return reduced(loss.view(input.shape[:-1]), chosen_reduction(reduction, size_average, reduce))
