"""Batches of sequences that differ in length: padded to the longest, or packed with no padding."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, Self

import rushlight as rl
from rushlight._core import Tensor


class _Fields(NamedTuple):
    data: Tensor
    batch_sizes: Tensor
    sorted_indices: Tensor | None
    unsorted_indices: Tensor | None


class PackedSequence(_Fields):
    """Sequences sorted longest first and stored time by time: `batch_sizes[t]` rows of `data` for each time `t`."""

    def __new__(
        cls,
        data: Any,
        batch_sizes: Any = None,
        sorted_indices: Tensor | None = None,
        unsorted_indices: Tensor | None = None,
    ) -> Self:
        if batch_sizes is None:
            return cls(*data) if isinstance(data, list | tuple) else cls(data, ())
        if not isinstance(batch_sizes, Tensor) or not batch_sizes.is_cpu:
            raise ValueError("PackedSequence: batch_sizes must be a tensor on the CPU: use pack_padded_sequence")
        if unsorted_indices is None:
            unsorted_indices = invert_permutation(sorted_indices)
        return super().__new__(cls, data, batch_sizes, sorted_indices, unsorted_indices)

    def to(self, *args: Any, **kwargs: Any) -> Self:
        """Move or cast the data, with the arguments of `Tensor.to`."""
        data = self.data.to(*args, **kwargs)
        orders = (None if order is None else order.to(data.device) for order in self[2:])
        return self if data is self.data else type(self)(data, self.batch_sizes, *orders)

    def cpu(self) -> Self:
        """Move to the CPU."""
        return self.to("cpu")

    def cuda(self) -> Self:
        """Move to the GPU."""
        return self.to("cuda")

    def float(self) -> Self:
        """Cast to float32."""
        return self.to(rl.float32)

    def double(self) -> Self:
        """Cast to float64."""
        return self.to(rl.float64)

    @property
    def is_cuda(self) -> bool:
        """Whether the data is on the GPU."""
        return self.data.is_cuda


def invert_permutation(permutation: Tensor | None) -> Tensor | None:
    """The indices that undo `permutation`."""
    return None if permutation is None else permutation.argsort()


def _require_flags(name: str, **flags: object) -> None:
    """A number here is one that was meant for a later parameter, such as `padding_value` or `dropout`."""
    for key, flag in flags.items():
        if not isinstance(flag, bool):
            raise TypeError(f"{name}: {key} must be True or False, found {flag!r}: check the order of the arguments")


def _occupied(present: Tensor, device: rl.device) -> Tensor:
    """The flat positions of the true cells of a grid of times by sequences."""
    return present.flatten().nonzero().flatten().to(device)


def pack_padded_sequence(
    input: Tensor, lengths: Tensor | Sequence[int], batch_first: bool = False, enforce_sorted: bool = True
) -> PackedSequence:
    """Drop the padding of a batch. Unless `enforce_sorted` is off, the longest sequences must come first."""
    _require_flags("pack_padded_sequence", batch_first=batch_first)
    counts = rl.as_tensor(lengths, dtype=rl.int64, device="cpu")
    if batch_first:
        input = input.transpose(0, 1)
    if input.numel() == 0 or counts.shape != input.shape[1:2]:
        found = f"{tuple(counts.shape)} for {input.size(1)} sequences"
        raise RuntimeError(f"pack_padded_sequence: expected one length for each of some sequences, found {found}")
    if counts.min() < 1 or counts.max() > len(input):
        raise RuntimeError(f"pack_padded_sequence: lengths must be from 1 to {len(input)}, found {counts.tolist()}")
    order = None
    if not enforce_sorted:
        counts, order = counts.sort(descending=True, stable=True)
        order = order.to(input.device)
        input = input.index_select(1, order)
    elif (counts[1:] > counts[:-1]).any():
        raise RuntimeError("pack_padded_sequence: the lengths must not increase: or pass enforce_sorted=False")
    present = rl.arange(int(counts[0]), device="cpu")[:, None] < counts
    return PackedSequence(input.flatten(0, 1).index_select(0, _occupied(present, input.device)), present.sum(1), order)


def pad_packed_sequence(
    sequence: PackedSequence, batch_first: bool = False, padding_value: float = 0.0, total_length: int | None = None
) -> tuple[Tensor, Tensor]:
    """Undo `pack_padded_sequence`. Returns the padded batch and the lengths."""
    _require_flags("pad_packed_sequence", batch_first=batch_first)
    data, sizes, _, order = sequence
    length, batch = len(sizes) if total_length is None else total_length, int(sizes[0])
    if length < len(sizes):
        raise ValueError(f"pad_packed_sequence: total_length {length} is less than the longest length, {len(sizes)}")
    present = rl.arange(batch, device="cpu") < sizes[:, None]
    padded = data.new_full((length * batch, *data.shape[1:]), padding_value)
    padded = padded.index_put((_occupied(present, data.device),), data).unflatten(0, (length, batch))
    lengths = present.sum(0)
    if order is not None:
        padded, lengths = padded.index_select(1, order), lengths[order.cpu()]
    return padded.transpose(0, 1).contiguous() if batch_first else padded, lengths


def pad_sequence(
    sequences: Iterable[Tensor], batch_first: bool = False, padding_value: float = 0.0, padding_side: str = "right"
) -> Tensor:
    """Stack sequences, padding each to the length of the longest."""
    _require_flags("pad_sequence", batch_first=batch_first)
    sequences = list(sequences)
    if not sequences:
        raise RuntimeError("pad_sequence: the list of sequences is empty")
    if padding_side not in ("left", "right"):
        raise RuntimeError(f"pad_sequence: padding_side must be 'left' or 'right', found {padding_side!r}")
    longest = max(sequences, key=len)
    filler = sequences[0].new_full(longest.shape, padding_value)
    order = 1 if padding_side == "right" else -1
    pieces = [piece for row in sequences for piece in (row.to(filler.dtype), filler[len(row) :])[::order]]
    padded = rl.cat(pieces).view(len(sequences), *longest.shape)
    return padded if batch_first else padded.transpose(0, 1).contiguous()


def unpad_sequence(
    padded_sequences: Tensor, lengths: Tensor | Sequence[int], batch_first: bool = False
) -> list[Tensor]:
    """Undo `pad_sequence`."""
    rows = padded_sequences.unbind(0 if batch_first else 1)
    return [row[:length] for row, length in zip(rows, rl.as_tensor(lengths).tolist(), strict=True)]


def pack_sequence(sequences: Sequence[Tensor], enforce_sorted: bool = True) -> PackedSequence:
    """Pack a list of sequences."""
    return pack_padded_sequence(pad_sequence(sequences), [len(row) for row in sequences], enforce_sorted=enforce_sorted)


def unpack_sequence(packed_sequences: PackedSequence) -> list[Tensor]:
    """Undo `pack_sequence`."""
    return unpad_sequence(*pad_packed_sequence(packed_sequences))
