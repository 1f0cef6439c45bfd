"""What Rushlight has beyond PyTorch."""

import collections
import dataclasses
import math
import operator
from types import SimpleNamespace

import numpy as np
import pytest

import functional_rows
import rushlight as rl
import rushlight.nn.functional as F
from extra_rows import ROWS
from operator_table import assert_same, parametrize, suite
from rushlight import nn
from support import run_python

TestExtras = suite(ROWS)

# These names mean something else as PyTorch's methods, or take other arguments there.
PYTORCH_METHODS = {"log_softmax", "relu", "softmax", "unfold"}
ROW_OF_EACH_FUNCTION = {
    row.name: row
    for row in functional_rows.ROWS + functional_rows.RANDOM_ROWS + ROWS
    if row.name.startswith("nn.") and not row.error and row.name.rpartition(".")[2] not in PYTORCH_METHODS
}


@pytest.mark.filterwarnings("ignore:.*(deprecated|batchmean)")
@parametrize(ROW_OF_EACH_FUNCTION.values())
def test_a_function_is_also_a_method(row):
    def method(tensor, *args, **kwargs):
        return getattr(tensor, row.name.rpartition(".")[2])(*args, **kwargs)

    assert_same(row.call(*row.tensors()[:2], method), row.call(*row.tensors()[:2]), 0)


def test_pytorch_keeps_its_own_methods():
    assert rl.arange(4).unfold(0, 2, 2).tolist() == [[0, 1], [2, 3]]


def test_methods_load_nn_only_when_they_are_used():
    program = """
import sys, rushlight
assert "rushlight.nn" not in sys.modules
assert rushlight.tensor([9.0]).relu6().item() == 6
"""
    run_python("-c", program)


def test_sequential_takes_modules_and_functions(device):
    x = rl.tensor([-1.0, 2.0], device=device)
    assert x.sequential([nn.ReLU(), lambda y: y + 1, rl.sum]).item() == 4
    assert x.sequential([]) is x


def test_an_exclusive_sum_leaves_out_infinity_exactly(device):
    assert rl.tensor([1.0, math.inf], device=device).cumsum(0, exclusive=True).tolist() == [0, 1]
    assert rl.tensor(3.0, device=device).cumsum(0, exclusive=True, reverse=True).tolist() == 0


def test_uniform_fills_its_range(device):
    rl.manual_seed(0)
    draws = rl.uniform(2.0, 5.0, (100, 100), device=device, requires_grad=True)
    assert (draws.shape, draws.device.type, draws.requires_grad) == ((100, 100), rl.device(device).type, True)
    assert draws.quantile(rl.tensor([0, 0.5, 1], device=device)).tolist() == pytest.approx([2, 3.5, 5], abs=0.05)
    with pytest.raises(RuntimeError, match="floating-point"):
        rl.uniform(2, 5, 3, dtype=rl.int64)


@pytest.mark.parametrize("rank", [1, 2, 3])
def test_layers_take_same_upper(rank, device):
    x = rl.ones(1, 2, *[5] * rank, device=device)
    for name, arguments, size in [
        ("Conv", (2, 2), 3),
        ("ConvTranspose", (2, 2), 10),
        ("MaxPool", (), 3),
        ("AvgPool", (), 3),
    ]:
        layer = getattr(nn, f"{name}{rank}d")(*arguments, 4, stride=2, padding="same_upper").to(device)
        assert layer(x).shape == (1, 2, *[size] * rank)
        assert layer(x[0]).equal(layer(x)[0])
        assert "padding=same_upper" in repr(layer)


def test_same_upper_leaves_no_room_for_an_output_size():
    with pytest.raises(ValueError, match="output_size"):
        nn.ConvTranspose1d(1, 1, 3, 2, "same_upper")(rl.ones(1, 1, 4), output_size=[7])


def test_padding_never_wins_a_maximum(device):
    lowest = rl.full((1, 1, 3), -math.inf, device=device)
    assert F.max_pool1d(lowest, 4, 1, "same_upper", return_indices=True)[1].tolist() == [[[0, 0, 1]]]


def test_images_stored_channels_last_convolve_through_a_view(device):
    images, weight = rl.rand(2, 5, 6, 3, device=device), rl.rand(4, 3, 3, 3, device=device)
    view = images.permute(0, 3, 1, 2)
    assert view.data_ptr() == images.data_ptr()
    assert rl.allclose(view.conv2d(weight), view.contiguous().conv2d(weight))


def test_gpu_moves_tensors_and_modules(gpu):
    layer = nn.Linear(2, 3)
    assert layer.gpu() is layer
    assert layer(rl.ones(2).gpu()).is_cuda


# nn.state


@dataclasses.dataclass(slots=True)
class Slotted:
    gain: rl.Tensor


def plain_model():
    shared = rl.ones(2, requires_grad=True)
    pair = collections.namedtuple("Pair", "left right")(shared, rl.zeros(1))
    model = SimpleNamespace(blocks=[nn.BatchNorm1d(2, affine=False)], extra={"a": Slotted(shared)}, pair=pair, name="m")
    model.itself, model.head = model, nn.Linear(2, 1, bias=False)
    return model


def test_state_names_every_tensor_and_lists_each_parameter_once():
    model = plain_model()
    assert list(nn.state.get_state_dict(model)) == [
        *(f"blocks.0.{name}" for name in ["running_mean", "running_var", "num_batches_tracked"]),
        *("extra.a.gain", "pair.left", "pair.right", "head.weight"),
    ]
    assert list(map(id, nn.state.get_parameters(model))) == [id(model.pair.left), id(model.head.weight)]


def test_state_loads_in_place(device):
    model, source = plain_model(), plain_model()
    nn.state.move_parameters(model, device)
    weight = model.head.weight
    assert nn.state.load_state_dict(model, nn.state.get_state_dict(source)) == ([], [])
    assert model.head.weight is weight and weight.tolist() == source.head.weight.tolist()


@pytest.mark.parametrize("change", [{"head.weight": rl.ones(3)}, {"head.weight": 1.0}, {"other": rl.ones(1)}])
def test_a_bad_state_loads_nothing(change):
    model = plain_model()
    with pytest.raises(RuntimeError, match=next(iter(change))):
        nn.state.load_state_dict(model, nn.state.get_state_dict(model) | {"pair.right": rl.ones(1)} | change)
    assert model.pair.right == 0


def test_a_partial_state_loads_on_request():
    model = plain_model()
    missing, unexpected = nn.state.load_state_dict(model, {"pair.right": rl.ones(1), "x": rl.ones(1)}, strict=False)
    assert (len(missing), unexpected, model.pair.right.item()) == (6, ["x"], 1)


def test_an_optimizer_survives_a_move(gpu):
    model = plain_model()
    optimizer = rl.optim.SGD(nn.state.get_parameters(model), lr=0.25)
    model.pair.left.sum().backward()
    nn.state.move_parameters(model, gpu)
    optimizer.step()
    assert all(tensor.is_cuda for tensor in nn.state.get_state_dict(model).values())
    assert model.extra["a"].gain.tolist() == [0.75, 0.75]


# uint16 and uint32, for which PyTorch has almost no operators


@pytest.fixture(params=[np.uint16, np.uint32])
def unsigned(request, device):
    """Two arrays with values at both ends and the middle of the range, and the same as tensors."""
    top = np.iinfo(request.param).max
    arrays = np.random.default_rng(0).integers(1, top, (2, 3, 8), dtype=request.param)
    arrays[:, 0] = [[0, 1, top, top, top // 2, top // 2 + 1, 7, 2], [1, top, top, 2, top // 2 + 1, 3, 7, top - 1]]
    return *arrays, *(rl.from_numpy(array).to(device) for array in arrays)


def assert_exact(tensor, array):
    np.testing.assert_array_equal(tensor.cpu().numpy(), array, strict=True)


@pytest.mark.parametrize("name", "add sub mul floordiv mod and_ or_ xor eq ne lt le gt ge".split())  # noqa: SIM905
def test_unsigned_operators_agree_with_numpy(name, unsigned):
    a, b, x, y = unsigned
    apply, large = getattr(operator, name), int(b.max()) - 4
    assert_exact(apply(x, y), apply(a, b))
    assert_exact(apply(x, large), apply(a, large))


def test_unsigned_functions_agree_with_numpy(unsigned):
    a, b, x, y = unsigned
    for found, wanted in [
        (x.maximum(y), np.maximum(a, b)),
        (x.minimum(y), np.minimum(a, b)),
        (x.clamp(5, int(b.max()) - 4), a.clip(5, int(b.max()) - 4)),
        (rl.where(x > y, x, 3), np.where(a > b, a, 3)),
        (x << y % 16, a << b % 16),
        (x >> y % 16, a >> b % 16),
        (x**3, a**3),
        (~x, ~a),
        (-x, -a),
        (x.abs(), a),
        (x.long(), a.astype(np.int64)),
        (x.float(), a.astype(np.float32)),
        (x.sort().values, np.sort(a)),
    ]:
        assert_exact(found, wanted)
    np.testing.assert_allclose((x / y).cpu().numpy(), a / b, rtol=1e-6)


@pytest.mark.parametrize("name", ["sum", "prod", "cumsum", "amax", "amin", "argmax", "argmin", "any", "all"])
@pytest.mark.parametrize("dim", [0, 1])
def test_unsigned_reductions_agree_with_numpy(name, dim, unsigned):
    a, _, x, _ = unsigned
    wanted = getattr(np, name)(a, dim)
    # Totals are int64, since there is no uint64.
    assert_exact(getattr(x, name)(dim), wanted.astype(np.int64) if wanted.dtype == np.uint64 else wanted)
