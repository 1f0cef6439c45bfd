"""`einsum` and `tensordot`: sums of products over labelled dimensions, done as batched matrix products."""

from __future__ import annotations

import collections
import functools
import itertools
import math
import re
import string
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any, NamedTuple

from rushlight._core import Tensor

from .arguments import as_ints, require_same_dtype, unpacked, wrap_dims
from .operator import function

# A letter, or for the dimensions under an ellipsis a negative number that counts from the right.
_Label = str | int
_Labels = Sequence[Sequence[_Label]]
_LETTERS = string.ascii_uppercase + string.ascii_lowercase
_SUBSCRIPTS = re.compile(r"([a-zA-Z]*)(\.\.\.)?([a-zA-Z]*)")


class _Term(NamedTuple):
    """An operand's place in the list, and a label for each of its dimensions."""

    place: int
    labels: Sequence[_Label]


def _product(a: Tensor, b: Tensor) -> Tensor:
    if a.dtype != b.dtype and not (a.is_floating_point() or b.is_floating_point()):
        a, b = a.long(), b.long()  # a sum has widened one of them
    return a * b if a.size(2) == 1 else a @ b


class _Plan:
    """The calls that contract operands of given shapes. Working them out takes longer than small ones do."""

    def __init__(self, name: str, inputs: _Labels, output: Sequence[_Label], shapes: Sequence[Sequence[int]]) -> None:
        self.steps: list[tuple[int, Callable[..., Tensor], tuple[Any, ...]]] = []
        self.sizes: dict[_Label, int] = {}
        for labels, shape in zip(inputs, shapes, strict=True):
            if len(set(zip(labels, shape, strict=True))) > len(set(labels)):
                raise RuntimeError(f"{name}: a label is repeated over unequal sizes of shape {tuple(shape)}")
            for label, size in zip(labels, shape, strict=True):
                if self.sizes.get(label, 1) == 1:
                    self.sizes[label] = size
                elif size not in (1, self.sizes[label]):
                    found = " and ".join(str(tuple(shape)) for shape in shapes)
                    raise RuntimeError(
                        f"{name}: sizes {self.sizes[label]} and {size} are paired in {found}: they must match"
                    )
        terms = [self._simplified(_Term(place, labels), shapes[place]) for place, labels in enumerate(inputs)]

        def needed_after(pair: tuple[int, ...]) -> set[_Label]:
            return set(output).union(*(term.labels for place, term in enumerate(terms) if place not in pair))

        def result_size(pair: tuple[int, ...]) -> int:
            return self._count(needed_after(pair) & {label for place in pair for label in terms[place].labels})

        while len(terms) > 1:
            pair = (0, 1) if len(terms) == 2 else min(itertools.combinations(range(len(terms)), 2), key=result_size)
            terms[pair[0]] = self._multiplied(terms[pair[0]], terms[pair[1]], needed_after(pair))
            del terms[pair[1]]
        self._permute(self._summed(terms[0], output), output)

    def run(self, operands: Sequence[Tensor]) -> Tensor:
        tensors = dict(enumerate(operands))
        for place, call, arguments in self.steps:
            if call is _product:
                arguments = (tensors.pop(arguments[0]),)
            tensors[place] = call(tensors[place], *arguments)
        return tensors[0]

    def _count(self, labels: Collection[_Label]) -> int:
        return math.prod(self.sizes[label] for label in labels)

    def _permute(self, term: _Term, labels: Sequence[_Label]) -> None:
        self.steps.append((term.place, Tensor.permute, ([term.labels.index(label) for label in labels],)))

    def _reshape(self, place: int, groups: Iterable[Collection[_Label]]) -> None:
        self.steps.append((place, Tensor.reshape, (list(map(self._count, groups)),)))

    def _simplified(self, term: _Term, shape: Sequence[int]) -> _Term:
        """The diagonal over each label that occurs twice, without the dimensions that broadcast."""
        place, labels = term.place, list(term.labels)
        own_sizes = dict(zip(labels, shape, strict=True))
        for label in own_sizes:
            while labels.count(label) > 1:
                first = labels.index(label)
                second = labels.index(label, first + 1)
                self.steps.append((place, Tensor.diagonal, (0, first, second)))
                labels = [*labels[:first], *labels[first + 1 : second], *labels[second + 1 :], label]
        full = [label for label in labels if own_sizes[label] == self.sizes[label]]
        if len(full) < len(labels):
            self._reshape(place, ([label] for label in full))
        return _Term(place, full)

    def _summed(self, term: _Term, kept: Collection[_Label]) -> _Term:
        if dims := [dim for dim, label in enumerate(term.labels) if label not in kept]:
            self.steps.append((term.place, Tensor.sum, (dims,)))
        return _Term(term.place, [label for label in term.labels if label in kept])

    def _multiplied(self, left: _Term, right: _Term, kept: set[_Label]) -> _Term:
        """The product of two terms, summed over the labels that are not `kept`."""
        left = self._summed(left, kept.union(right.labels))
        right = self._summed(right, kept.union(left.labels))
        batch = [label for label in left.labels if label in right.labels and label in kept]
        inner = [label for label in left.labels if label not in kept]
        rows = [label for label in left.labels if label not in right.labels]
        columns = [label for label in right.labels if label not in left.labels]
        for term, groups in (left, [batch, rows, inner]), (right, [batch, inner, columns]):
            self._permute(term, [label for group in groups for label in group])
            self._reshape(term.place, groups)
        self.steps.append((left.place, _product, (right.place,)))
        self._reshape(left.place, ([label] for label in batch + rows + columns))
        return _Term(left.place, batch + rows + columns)


def _parts(subscripts: str) -> tuple[str, ...]:
    """The letters before the ellipsis, the ellipsis if there is one, and the letters after it."""
    if match := _SUBSCRIPTS.fullmatch(subscripts):
        return match.groups("")
    raise RuntimeError(f"einsum: the subscripts {subscripts!r} may hold only letters and one '...'")


def _parse(equation: str, ndims: Sequence[int]) -> tuple[_Labels, list[_Label]]:
    """The labels of each operand, and of the output."""
    left, arrow, right = equation.replace(" ", "").partition("->")
    if left.count(",") + 1 != len(ndims):
        raise RuntimeError(
            f"einsum: {equation!r} describes {left.count(',') + 1} operands, but {len(ndims)} were given"
        )
    inputs: list[list[_Label]] = []
    widest = 0
    for subscripts, ndim in zip(left.split(","), ndims, strict=True):
        before, ellipsis, after = _parts(subscripts)
        hidden = ndim - len(before) - len(after)
        if hidden < 0 or (hidden and not ellipsis):
            raise RuntimeError(f"einsum: the subscripts {subscripts!r} do not fit an operand of {ndim} dimensions")
        inputs.append([*before, *range(-hidden, 0), *after])
        widest = max(widest, hidden)
    counts = collections.Counter(filter(str.isalpha, left))
    if not arrow:
        right = "..." + "".join(sorted(letter for letter, count in counts.items() if count == 1))
    before, ellipsis, after = _parts(right)
    if len(counts.keys() & set(before + after)) != len(before + after):
        raise RuntimeError(f"einsum: each letter of the output {right!r} must occur there once, and in some operand")
    return inputs, [*before, *range(-widest if ellipsis else 0, 0), *after]


@functools.lru_cache(maxsize=256)
def _einsum_plan(equation: str, *shapes: Sequence[int]) -> _Plan:
    return _Plan("einsum", *_parse(equation, list(map(len, shapes))), shapes)


def _spelled(sublist: Sequence[Any]) -> str:
    if not all(item is Ellipsis or 0 <= item < len(_LETTERS) for item in sublist):
        raise ValueError(f"einsum: subscripts must be ... or from 0 to {len(_LETTERS) - 1}, found {sublist}")
    return "".join("..." if item is Ellipsis else _LETTERS[item] for item in sublist)


@function
def einsum(*args: Any) -> Tensor:
    """A sum of products in Einstein's notation: `einsum("ij,jk->ik", a, b)` or `einsum(a, [0, 1], b, [1, 2], [0, 2])`.

    Three or more operands are multiplied in pairs, each time the pair with the smallest product.
    """
    if len(args) < 2:
        raise ValueError("einsum: needs an equation and at least one operand")
    if isinstance(args[0], str):
        equation, operands = args[0], unpacked(args[1:])
    elif not isinstance(args[0], Tensor):
        raise TypeError(f"einsum: the first argument must be an equation or a tensor, not {type(args[0]).__name__}")
    else:
        equation = ",".join(map(_spelled, args[1::2])) + ("->" + _spelled(args[-1]) if len(args) % 2 else "")
        operands = args[:-1:2]
    if not all(isinstance(operand, Tensor) for operand in operands):
        raise TypeError(f"einsum: operands must be tensors, found {[type(operand).__name__ for operand in operands]}")
    return _einsum_plan(equation, *[operand.shape for operand in operands]).run(operands)


@function
def tensordot(a: Tensor, b: Tensor, dims: Any = 2) -> Tensor:
    """Sum products over the last `dims` dimensions of `a` and the first of `b`, or over two lists of dimensions."""
    require_same_dtype("tensordot", a, b)
    if isinstance(dims, Tensor):
        dims = dims.item() if dims.numel() == 1 else dims.tolist()
    if not isinstance(dims, tuple | list):
        (count,) = as_ints(dims)
        if not 0 <= count <= min(a.ndim, b.ndim):
            raise RuntimeError(f"tensordot: dims must be from 0 to {min(a.ndim, b.ndim)}, found {count}")
        dims = range(-count, 0), range(count)
    of_a, of_b = (wrap_dims("tensordot", listed, tensor.ndim) for listed, tensor in zip(dims, (a, b), strict=True))
    if len(of_a) != len(of_b):
        raise RuntimeError(f"tensordot: the two lists of dimensions in {dims} must have the same length")
    left = list(range(a.ndim))
    right = [of_a[of_b.index(dim)] if dim in of_b else a.ndim + dim for dim in range(b.ndim)]
    output = [label for label in left + right if label not in of_a]
    result = _Plan("tensordot", [left, right], output, [a.shape, b.shape]).run([a, b])
    return result if a.is_floating_point() else result.to(a.dtype)
