"""Runs the table of operators, and checks what its rows cannot express."""

import numpy as np
import pytest

import rushlight as rl
from operator_rows import ROWS
from operator_table import suite

TestOperators = suite(ROWS)

# Public names of the core and of the composed operators that compute nothing from a tensor's elements.
NOT_OPERATORS = """
can_cast from_numpy get_default_device get_default_dtype get_num_threads is_grad_enabled is_tensor promote_types
result_type set_default_device set_default_dtype set_num_threads _assert _check
"""
NOT_COMPUTING_METHODS = """
backward bfloat16 bool byte char cpu cuda data_ptr dim double element_size float gpu half int
is_contiguous item long numpy register_hook register_post_accumulate_grad_hook requires_grad_ retain_grad short size
set_ storage_offset stride to tolist type_as
"""


def test_every_operator_has_a_row():
    functions = {name for _, name, _ in signatures_of("function")} | set(rl._ops.__all__)
    functions |= {f"{module}.{name}" for module in ("linalg", "special") for name in getattr(rl, module).__all__}
    tested = {row.name for row in ROWS if row.error is None}
    tested |= {name + "_" for name in tested}
    assert functions - tested - {"linalg.LinAlgError"} == set(NOT_OPERATORS.split())


def test_every_method_has_a_row():
    methods = {name for _, name, _ in signatures_of("method")}
    methods |= {name for name, member in vars(rl.Tensor).items() if "._ops." in str(getattr(member, "__module__", ""))}
    tested = {row.name.removeprefix("Tensor.") for row in ROWS if row.error is None}
    tested |= {name + "_" for name in tested}
    assert {name for name in methods - tested if not name.startswith("_")} == set(NOT_COMPUTING_METHODS.split())


def signatures_of(namespace):
    return [entry for entry in rl._core.runtime.signatures() if entry[0] == namespace]


def test_out_writes_through_a_view(device):
    whole = rl.zeros(2, 4, device=device)
    rl.roll(rl.arange(4, device=device), 1, out=whole[1])
    assert whole.tolist() == [[0, 0, 0, 0], [3, 0, 1, 2]]


@pytest.mark.parametrize("function", [rl.exp, rl.flipud])
def test_out_refuses_to_lose_fractions_or_gradients(function):
    with pytest.raises(RuntimeError):
        function(rl.ones(2), out=rl.empty(2, dtype=rl.int64))
    with pytest.raises(RuntimeError):
        function(rl.ones(2, requires_grad=True), out=rl.empty(2))


def test_in_place_views_keep_memory_and_history(device):
    leaf = rl.arange(6.0, device=device).view(2, 3).requires_grad_()
    product = leaf * 2
    earlier = product[0]
    with rl.no_grad():
        product.t_().unsqueeze_(0)
    assert product.shape == (1, 3, 2)
    assert product.data_ptr() == earlier.data_ptr()
    product[0, 1].sum().backward()
    assert leaf.grad.tolist() == [[0, 2, 0], [0, 2, 0]]
    with pytest.raises(RuntimeError, match="leaf"):
        leaf.t_()
    with rl.no_grad():
        leaf.t_()
    assert (leaf.shape, leaf.requires_grad, leaf.is_leaf) == ((3, 2), True, True)


def test_resize_keeps_the_leading_elements(device):
    tensor = rl.arange(4, device=device)
    assert tensor.resize_(2).tolist() == [0, 1]
    assert tensor.resize_(3, 2)[:2].tolist() == [[0, 1], [2, 3]]


def test_ties_share_the_gradient(device):
    x = rl.tensor([1.0, 2.0, 2.0, 2.0, 2.0], device=device, requires_grad=True)
    largest = rl.zeros(1, device=device).scatter_reduce(0, rl.zeros(5, dtype=rl.int64, device=device), x, "amax")
    for y in x.median(), largest:
        assert rl.autograd.grad(y.sum(), x)[0].tolist() == [0, 0.25, 0.25, 0.25, 0.25]


@pytest.mark.parametrize("length", range(10))
@pytest.mark.parametrize("side", ["left", "right"])
def test_searchsorted_finds_every_place(length, side):
    sequence, values = np.arange(length) // 2 * 2, np.arange(-1, length + 1)
    found = rl.searchsorted(rl.tensor(sequence), rl.tensor(values), side=side)
    assert found.tolist() == np.searchsorted(sequence, values, side).tolist()


def test_isin_looks_past_nans():
    candidates = rl.cat([rl.arange(5.0), rl.full((20,), rl.nan)])
    assert rl.isin(rl.tensor([0.0, 4.0, 5.0, rl.nan, rl.inf]), candidates).tolist() == [True, True, False, False, False]


def test_ndtri_is_accurate_in_the_tail():
    p = rl.tensor([1e-300, 1e-20, 1e-3, 0.5], dtype=rl.float64)
    np.testing.assert_allclose(rl.special.ndtr(rl.special.ndtri(p)).numpy(), p.numpy(), rtol=1e-10)


def test_sizes_may_be_a_range_but_not_an_endless_one():
    assert rl.ones(6).set_(rl.ones(6), 0, range(2, 4)).shape == (2, 3)
    with pytest.raises(TypeError, match="size"):
        rl.ones(6).set_(rl.ones(6), 0, range(2**40))


def test_assert():
    rl._assert(rl.ones(()), "holds")
    with pytest.raises(AssertionError, match="fails"):
        rl._assert(False, "fails")


def test_can_cast():
    assert rl.can_cast(rl.int64, rl.float16)
    assert not rl.can_cast(rl.float16, rl.int64)


def test_ldexp_overflows_only_when_its_result_does(device):
    x, powers = rl.tensor([2.0**-100, 0, 2.0**100, 1], device=device), rl.tensor([200, 2**40, -200, 200], device=device)
    assert x.ldexp(powers).tolist() == [2.0**100, 0, 2.0**-100, rl.inf]


def test_a_factor_may_come_first_as_in_old_optimizers():
    x, y = rl.tensor([1.0]), rl.tensor([4.0])
    assert x.add_(0.5, y).addcmul_(2, y, y).addcdiv_(-3, y, y / 2).item() == 29
    assert rl.sub(x, 2, y).item() == 21
    with pytest.raises(TypeError, match="positional"):
        x.add(y, 2)


@pytest.mark.parametrize(
    "call",
    [
        lambda x: x.clamp(0, 256),
        lambda x: x.clamp_max_(300),
        lambda x: x.add(x, alpha=300),
        lambda x: x**256,
        lambda x: x % 256,
        lambda x: x // rl.tensor(256),
        lambda x: rl.where(x > 9, x, 300),
        lambda x: rl.nn.functional.hardtanh(x, 0, 256),
        lambda x: rl.randint(100_000, (3,), dtype=rl.float16),
    ],
)
def test_a_number_that_would_wrap_round_is_refused(call):
    with pytest.raises(RuntimeError):
        call(rl.tensor([5], dtype=rl.uint8))


def test_a_tensor_without_dimensions_is_rounded_as_a_number_is(device):
    x = rl.tensor([5], dtype=rl.uint8, device=device)
    assert rl.maximum(x, rl.tensor(256, device=device)).item() == 5
    assert (x == rl.tensor(261, device=device)).item()
    assert (x.half() == rl.tensor(5.001, device=device)).item()


def test_out_gives_the_dtype_that_was_not_asked_for():
    assert rl.zeros(2, out=rl.empty(2, dtype=rl.int64)).tolist() == [0, 0]
    assert rl.full((1,), 0.1, out=rl.empty(1, dtype=rl.float64)).item() == 0.1
    halves = rl.full((2,), 60_000, dtype=rl.float16)
    assert rl.cumsum(halves, 0, out=rl.empty(2)).tolist() == [60_000, 120_000]
    assert rl.nansum(halves, 0, out=rl.empty(())).item() == 120_000
    assert rl.sum(halves, 0, out=rl.empty(())).item() == 120_000


@pytest.mark.parametrize(
    "call",
    [
        lambda x: x.max(keepdim=True),
        lambda x: x.min(0, other=x),
        lambda x: x.var(False, True),
        lambda x: x.to(rl.float64, dtype=rl.float16),
    ],
)
def test_arguments_that_contradict_each_other_are_refused(call):
    with pytest.raises(TypeError):
        call(rl.ones(3))


@pytest.mark.parametrize("size", [1e-30, 1e20])
def test_std_holds_where_the_variance_leaves_float32(size):
    assert rl.tensor([size, -size]).std(correction=0).item() == pytest.approx(size, rel=1e-6, abs=0)


@pytest.mark.parametrize("start", [0, 1, 15])
def test_a_long_write_in_place_reaches_each_element_once(start):
    values = np.arange(70_001, dtype=np.float32)
    rl.from_numpy(values)[start:].add_(rl.ones(70_001 - start))
    assert (values - np.arange(70_001)).tolist() == [0] * start + [1] * (70_001 - start)
