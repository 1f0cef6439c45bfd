"""`nn.state`, on a model made of plain objects."""

import collections
import dataclasses
from types import SimpleNamespace

import pytest

import rushlight as rl
from rushlight import nn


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
