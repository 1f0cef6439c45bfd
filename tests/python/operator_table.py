"""The machinery behind the tables of operators: describe one call in a row, and `suite` checks it in every way.

ROWS = [
    op("add", real(2, 3), real(3), alpha=2).equals(lambda a, b, alpha: a + alpha * b),
    op("nn.functional.gelu", real(5)),
    op("linalg.cholesky", real(3, 3)).through(lambda f, a: f(a @ a.mT)),
    op("mm", real(2, 3), real(2, 3)).raises(RuntimeError),
]
TestOperators = suite(ROWS)
"""

import dataclasses
import functools
import itertools
from collections.abc import Callable

import numpy as np
import pytest

import rushlight as rl

STEP = 1e-6
# Functions that take no `out=`, as in PyTorch.
WITHOUT_OUT = """
as_strided as_tensor chunk clone detach diagonal flatten flip full_like masked_fill narrow ones_like permute rand_like
randn_like reshape rsub select split split_with_sizes squeeze swapdims t tensor transpose unbind unflatten unsqueeze
zeros_like
"""


@dataclasses.dataclass(frozen=True)
class Input:
    """A tensor argument. `make(rng)` gives its values; floats take the precision that each check needs."""

    make: Callable
    differentiable: bool = True


def real(*shape, low=-2.0, high=2.0):
    """Floats that are all different, so that no finite difference crosses a tie."""

    def make(rng):
        count = int(np.prod(shape))
        places = (rng.permutation(count) + rng.uniform(0.2, 0.8, count)) / max(count, 1)
        return (low + (high - low) * places).reshape(shape)

    return Input(make)


def positive(*shape):
    return real(*shape, low=0.5, high=3.0)


def unit(*shape):
    """Floats strictly between 0 and 1."""
    return real(*shape, low=0.1, high=0.9)


def ints(*shape, low=0, high=5):
    return Input(lambda rng: rng.integers(low, high, shape))


def mask(*shape):
    return Input(lambda rng: rng.permutation(int(np.prod(shape))).reshape(shape) % 2 == 0)


def given(values):
    return Input(lambda rng: np.array(values))


def constant(spec):
    """A floating-point argument that takes no gradient."""
    return dataclasses.replace(spec, differentiable=False)


@dataclasses.dataclass(frozen=True)
class Row:
    name: str  # under `rushlight`: "add", "linalg.det", "Tensor.view"
    args: tuple
    kwargs: dict
    order: int = 2  # how many derivatives to check
    tolerance: float = 1e-4  # between float32 results
    skip: tuple = ()  # names of checks that have no meaning for this row
    wrapper: Callable | None = None
    reference: Callable | None = None
    error: type | None = None

    def but(self, **changes):
        """This row with another `order`, `tolerance` or `skip`."""
        return dataclasses.replace(self, **changes)

    def through(self, wrapper):
        """Call `wrapper(operator, *args, **kwargs)`, to prepare an argument or to pick from the results."""
        return self.but(wrapper=wrapper)

    def equals(self, reference):
        """Expect what `reference` gives for the same arguments as NumPy arrays."""
        return self.but(reference=reference)

    def raises(self, error):
        return self.but(error=error)

    def arguments(self, convert):
        """(args, kwargs) with `convert(array, spec)` in the place of each `Input`: the same values every time."""
        rng = np.random.default_rng(0)

        def build(value):
            if isinstance(value, Input):
                return convert(np.asarray(value.make(rng)), value)
            if type(value) in (list, tuple):
                return type(value)(build(item) for item in value)
            return value

        return build(self.args), {key: build(value) for key, value in self.kwargs.items()}

    def tensors(self, device="cpu", precision=np.float32, strided=False, track=False, lib=rl):
        """(args, kwargs, leaves), where the leaves are the arguments that need a gradient if `track` is set."""
        leaves = []

        def convert(array, spec):
            floating = array.dtype.kind == "f"
            tensor = lib.from_numpy(array.astype(precision) if floating else array).to(device)
            if strided and array.ndim:
                tensor = lib.stack([lib.zeros_like(tensor), tensor], -1)[..., 1]
            if track and self.order and floating and spec.differentiable:
                leaves.append(tensor.requires_grad_())
            return tensor

        args, kwargs = self.arguments(convert)
        if "device" in kwargs:
            kwargs["device"] = device
        return args, kwargs, leaves

    def call(self, args, kwargs, function=None, lib=rl):
        """The row's results as a flat list. The seed is fixed, so samplers repeat."""
        function = function or find(self.name, lib)
        lib.default_generator.manual_seed(0)
        return flatten(self.wrapper(function, *args, **kwargs) if self.wrapper else function(*args, **kwargs))

    def results(self, lib=rl, **options):
        """The outputs of one call, and then the gradients."""
        args, kwargs, leaves = self.tensors(track=True, lib=lib, **options)
        outputs = self.call(args, kwargs, lib=lib)
        return outputs + gradients(outputs, leaves, lib=lib)


def op(name, /, *args, **kwargs):
    """A row. Pass `device="cpu"` to a constructor to have it run on each device."""
    return Row(name, args, kwargs)


def find(name, lib=rl):
    found = functools.reduce(getattr, name.split("."), lib)
    return found if callable(found) else lambda tensor: getattr(tensor, name.removeprefix("Tensor."))


def flatten(value):
    return [leaf for item in value for leaf in flatten(item)] if isinstance(value, list | tuple) else [value]


def as_array(value):
    return value.detach().cpu().numpy() if hasattr(value, "detach") else np.asarray(value)


def assert_same(got, want, tolerance, dtypes=True):
    assert len(got) == len(want)
    for ours, theirs in zip(map(as_array, got), map(as_array, want), strict=True):
        assert ours.shape == theirs.shape
        assert not dtypes or ours.dtype == theirs.dtype
        if theirs.dtype.kind == "f":
            np.testing.assert_allclose(ours, theirs, rtol=tolerance, atol=tolerance)
        else:
            np.testing.assert_array_equal(ours, theirs)


def weighted_sum(outputs, lib=rl):
    """One number that depends on every floating-point output, or None if there is none."""
    rng, total = np.random.default_rng(1), None
    for output in outputs:
        if isinstance(output, lib.Tensor) and output.is_floating_point():
            weights = lib.from_numpy(np.asarray(rng.uniform(0.5, 1.5, tuple(output.shape))))
            term = (output * weights.to(output.dtype).to(output.device)).sum()
            total = term if total is None else total + term
    return total


def gradients(outputs, leaves, create_graph=False, lib=rl):
    """The gradient of `weighted_sum(outputs)` for each leaf: zeros where the graph does not reach it."""
    total = weighted_sum(outputs, lib) if leaves else None
    found = [None] * len(leaves)
    if total is not None and total.requires_grad:
        found = lib.autograd.grad(total, leaves, create_graph=create_graph, allow_unused=True)
    return [lib.zeros_like(leaf) if grad is None else grad for leaf, grad in zip(leaves, found, strict=True)]


def check_derivative(row, order):
    """Compare the derivative of that order with a central difference of the one below, along random directions."""

    def evaluate(moved=None, shift=0.0):
        args, kwargs, leaves = row.tensors(precision=np.float64, track=True)
        if moved is not None:
            leaves[moved].data.add_(rl.from_numpy(np.asarray(shift)))
        outputs = row.call(args, kwargs)
        return (gradients(outputs, leaves, create_graph=True) if order == 2 else outputs), leaves

    outputs, leaves = evaluate()
    if weighted_sum(outputs) is None:
        assert not any(getattr(output, "requires_grad", False) for output in outputs)
        return
    rng = np.random.default_rng(2)
    for place, grad in enumerate(gradients(outputs, leaves)):
        direction = rng.standard_normal(tuple(grad.shape))
        above, below = (weighted_sum(evaluate(place, step * direction)[0]).item() for step in (STEP, -STEP))
        slope = (above - below) / (2 * STEP)
        assert (as_array(grad) * direction).sum() == pytest.approx(slope, rel=1e-5, abs=1e-6), f"argument {place}"


def leaves_of(row):
    return [spec for spec in flatten([row.args, list(row.kwargs.values())]) if isinstance(spec, Input)]


def has_floats(row):
    rng = np.random.default_rng(0)
    return any(spec.differentiable and np.asarray(spec.make(rng)).dtype.kind == "f" for spec in leaves_of(row))


def has_method(row, suffix=""):
    takes_tensor = bool(row.args) and isinstance(row.args[0], Input)
    return takes_tensor and "." not in row.name and callable(getattr(rl.Tensor, row.name + suffix, None))


def has_out(row):
    if row.wrapper or row.name.startswith(("Tensor.", "nn.")) or row.name.endswith("_"):
        return False
    return row.name not in WITHOUT_OUT.split()


def parametrize(rows):
    counters = {}
    ids = [f"{row.name}-{next(counters.setdefault(row.name, itertools.count()))}" for row in rows]
    return pytest.mark.parametrize("row", rows, ids=ids)


def suite(rows):
    """A test class that puts each row through each check that applies to it."""
    valid = [row for row in rows if row.error is None]

    def check(applies=lambda row: True, among=valid):
        def decorate(test):
            chosen = [row for row in among if test.__name__.removeprefix("test_") not in row.skip and applies(row)]
            return parametrize(chosen)(test) if chosen else None

        return decorate

    class Suite:
        @check(lambda row: row.reference)
        def test_values(self, row):
            args, kwargs, _ = row.tensors(precision=np.float64)
            arrays, options = row.arguments(lambda array, spec: array)
            assert_same(row.call(args, kwargs), flatten(row.reference(*arrays, **options)), 1e-6, dtypes=False)

        @check(lambda row: row.order >= 1 and has_floats(row))
        def test_first_derivative(self, row):
            check_derivative(row, 1)

        @check(lambda row: row.order >= 2 and has_floats(row))
        def test_second_derivative(self, row):
            check_derivative(row, 2)

        @check()
        def test_gpu(self, row, gpu):
            got = row.results(device=gpu)
            assert_same(got, row.results(), row.tolerance)
            if leaves_of(row) or "device" in row.kwargs:
                assert all(result.is_cuda for result in got if isinstance(result, rl.Tensor))

        @check(leaves_of)
        def test_strided(self, row):
            assert_same(row.results(strided=True), row.results(), row.tolerance)

        @check(has_method)
        def test_method(self, row):
            method = getattr(rl.Tensor, row.name)
            assert_same(row.call(*row.tensors()[:2], method), row.call(*row.tensors()[:2]), 0)

        @check(lambda row: has_method(row, "_") and not row.wrapper)
        def test_in_place(self, row):
            want = row.results()
            (first, *rest), kwargs, leaves = row.tensors(track=True)
            target = first.clone()
            (result,) = row.call((target, *rest), kwargs, getattr(rl.Tensor, row.name + "_"))
            assert result is target
            same_dtype = want[0].dtype == target.dtype  # a comparison's result is cast to the target's dtype
            assert_same([result], [want[0].to(target.dtype)], row.tolerance)
            if same_dtype:
                assert_same(gradients([result], leaves), want[1:], row.tolerance)

        @check(has_out)
        def test_out(self, row):
            args, kwargs, _ = row.tensors()
            want = row.call(args, kwargs)
            outs = [rl.empty(0, dtype=result.dtype) for result in want]
            got = row.call(args, {**kwargs, "out": outs[0] if len(outs) == 1 else tuple(outs)})
            assert all(result is out for result, out in zip(got, outs, strict=True))
            assert_same(outs, want, row.tolerance)

        @check(among=[row for row in rows if row.error])
        def test_error(self, row, device):
            args, kwargs, _ = row.tensors(device=device)
            with pytest.raises(row.error):
                # The GPU reports a bad index at the next read.
                [as_array(result) for result in row.call(args, kwargs)]

    return Suite
