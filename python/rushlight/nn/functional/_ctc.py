"""Connectionist temporal classification: the likelihood of a transcript, summed over all its alignments."""

import math
from collections.abc import Sequence
from typing import TypeAlias

import rushlight as rl
from rushlight._core import Tensor, kernels

from ._arguments import raised, reduced, widen

__all__ = ["ctc_loss"]

Lengths: TypeAlias = Tensor | Sequence[int]

# Stands for log(0). Unlike minus infinity, it keeps the gradient of `logaddexp` finite.
IMPOSSIBLE = -1e30


def _checked_lengths(name: str, lengths: Lengths, batch: int, limit: int) -> list[int]:
    values = rl.as_tensor(lengths).flatten().tolist()
    if len(values) != batch or not all(isinstance(value, int) and 0 <= value <= limit for value in values):
        raise RuntimeError(f"ctc_loss: {name} must be {batch} integers from 0 to {limit}, but it is {values}")
    return values


def _states(targets: Tensor, lengths: list[int], blank: int) -> Tensor:
    """Each transcript with a blank before, between and after its labels, padded with more blanks."""
    positions = rl.arange(max(lengths), device=targets.device)
    used = positions < rl.tensor(lengths, device=targets.device).unsqueeze(1)
    if targets.ndim == 2 and len(targets) == len(lengths):
        labels = targets[:, : len(positions)]
    elif targets.shape == (sum(lengths),):
        labels = targets[(used.flatten().cumsum(0) - 1).view(used.shape)]
    else:
        raise RuntimeError(
            f"ctc_loss: targets must be {len(lengths)} padded rows or {sum(lengths)} concatenated labels, "
            f"but its shape is {tuple(targets.shape)}"
        )
    states = rl.full((len(lengths), 2 * len(positions) + 1), blank, device=targets.device)
    states[:, 1::2] = rl.where(used, labels.long(), blank)
    return states


def _log_likelihood(log_probs: Tensor, states: Tensor, running: Tensor, label_counts: Tensor) -> Tensor:
    """The forward algorithm. At each step a path stays, moves on, or skips the blank between different labels."""
    width = states.size(1)
    emissions = log_probs.gather(2, states.expand(len(log_probs), -1, -1)).clamp_min(IMPOSSIBLE)
    cannot_skip = kernels.constant_pad(states, (2, 0), -1)[:, :width] == states
    paths = rl.full(states.shape, IMPOSSIBLE, dtype=log_probs.dtype, device=log_probs.device)
    paths[:, 0] = 0
    for emission, is_running in zip(emissions.unbind(0), running.unbind(0), strict=True):
        shifted = kernels.constant_pad(paths, (2, 0), IMPOSSIBLE)
        moved = shifted[:, 1:-1].logaddexp(shifted[:, :width].masked_fill(cannot_skip, IMPOSSIBLE))
        paths = rl.where(is_running, paths.logaddexp(moved) + emission, paths)
    # A path ends on the last label or on the blank after it.
    ends = 2 * label_counts.unsqueeze(1) + rl.arange(2, device=states.device)
    return kernels.constant_pad(paths, (1, 0), IMPOSSIBLE).gather(1, ends).logsumexp(1)


def ctc_loss(
    log_probs: Tensor,
    targets: Tensor,
    input_lengths: Lengths,
    target_lengths: Lengths,
    blank: int = 0,
    reduction: str = "mean",
    zero_infinity: bool = False,
) -> Tensor:
    """The negative log-likelihood of `targets` under `log_probs` (time, [batch,] classes), from a `log_softmax`."""
    if log_probs.ndim not in (2, 3) or log_probs.numel() == 0 or not 0 <= blank < log_probs.size(-1):
        raise RuntimeError(
            "ctc_loss needs non-empty log_probs (time, [batch,] classes) and a blank among the classes, "
            f"but got shape {tuple(log_probs.shape)} and blank={blank}"
        )
    log_probs = raised(log_probs)
    frames, device = widen(log_probs if log_probs.ndim == 3 else log_probs.unsqueeze(1)), log_probs.device
    steps, batch, _ = frames.shape
    durations = rl.tensor(_checked_lengths("input_lengths", input_lengths, batch, steps), device=device)
    lengths = _checked_lengths("target_lengths", target_lengths, batch, targets.size(-1))
    label_counts = rl.tensor(lengths, device=device)
    states = _states((targets if log_probs.ndim == 3 else targets.reshape(1, -1)).to(device), lengths, blank)
    running = (rl.arange(steps, device=device).unsqueeze(1) < durations).unsqueeze(2)
    loss = -_log_likelihood(frames, states, running, label_counts)

    # PyTorch's gradient also holds exp(log_probs), which the preceding log_softmax cancels. Add it, with no value.
    mass = frames.masked_fill(~running, -math.inf).exp().sum((0, 2))
    loss = loss + (mass - mass.detach())
    loss = loss.masked_fill(loss > -IMPOSSIBLE / 2, 0 if zero_infinity else math.inf)
    if reduction == "mean":
        loss = loss / label_counts.clamp_min(1)
    return reduced(loss.view(log_probs.shape[1:-1]), reduction).to(log_probs.dtype)
