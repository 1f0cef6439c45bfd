"""What Rushlight has beyond PyTorch."""

import math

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
