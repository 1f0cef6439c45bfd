"""Printing, checkpoints, DLPack and the autograd API, against PyTorch."""

import inspect
import io
import operator
import random

import numpy as np
import pytest
import torch

import rushlight as rl
from operator_table import flatten
from rushlight._tensor.legacy import LEGACY_NAMES

DTYPES = [str(dtype).removeprefix("torch.") for dtype in LEGACY_NAMES]


def printed(lib, seed):
    rng = random.Random(seed)
    options = {"precision": [0, 1, 6], "threshold": [0, 5], "edgeitems": [0, 1, 4], "linewidth": [20, 37, 120]}
    options["sci_mode"] = [False, True]
    chosen = {name: rng.choice(values) for name, values in options.items() if rng.random() < 0.3}
    shape = [rng.choice([0, 1, 2, 3, 3, 7, 12, 30]) for _ in range(rng.randint(0, 3))]
    dtype = rng.choice(["float32", "float32", "float64", "float16", "bfloat16", "int64", "int32", "bool"])
    scale = 10.0 ** rng.choice([0, 0, 0, -5, 2, 8])
    values = np.array(np.random.default_rng(seed).standard_normal(shape) * scale, np.float32)
    if "float" in dtype and rng.random() < 0.3:
        values[values > 0] = rng.choice([0, np.nan, -np.inf])
    x = lib.from_numpy(values).to(getattr(lib, dtype))
    if "float" in dtype and rng.random() < 0.5:
        x = rng.choice([lib.round, lib.Tensor.requires_grad_, lambda x: x.requires_grad_() * 1, lib.nn.Parameter])(x)
    lib.set_printoptions(profile=rng.choice(["default", "default", "short"]), **chosen)
    try:
        return repr(x), f"{x}"
    finally:
        lib.set_printoptions(profile="default")


def test_printing():
    for seed in range(600):
        assert printed(rl, seed) == printed(torch, seed), seed


def checkpoint(lib, dtypes):
    grid, parameter = lib.arange(6.0).view(2, 3), lib.nn.Parameter(lib.ones(2))
    parameter.note = grid.note = "kept"
    tensors = [grid, grid.t()[1:], parameter, lib.ones(0, 2), lib.ones((), requires_grad=True)]
    tensors += [lib.tensor([0, 1]).to(getattr(lib, name)) for name in dtypes]
    return tensors, [lib.Size([2]), lib.bfloat16, lib.device("cuda:1"), lib.strided, lib.nn.BatchNorm1d(1).state_dict()]


def described(tensors, others):
    tensors[0].add_(1)
    facts = [(type(x).__name__, str(x.dtype), x.tolist(), x.requires_grad, vars(x)) for x in tensors]
    return facts, tensors[1].stride(), repr(others)


@pytest.mark.parametrize("zipped", [True, False])
@pytest.mark.parametrize(("writer", "reader"), [(rl, torch), (torch, rl)])
def test_each_opens_the_others_checkpoints(writer, reader, zipped, tmp_path):
    # PyTorch cannot read back the two newest dtypes in the old format, even its own files.
    dtypes = DTYPES if zipped else DTYPES[:-2]
    writer.save(checkpoint(writer, dtypes), tmp_path / "file.pt", _use_new_zipfile_serialization=zipped)
    for mmap in {False, zipped}:
        assert described(*reader.load(tmp_path / "file.pt", mmap=mmap)) == described(*checkpoint(reader, dtypes))


def test_pytorch_opens_a_checkpoint_from_the_gpu(gpu):
    file = io.BytesIO()
    rl.save(rl.arange(4, device=gpu)[1:], file)
    assert torch.load(io.BytesIO(file.getvalue()), map_location="cpu").tolist() == [1, 2, 3]


def test_a_whole_pytorch_model_opens_with_consent():
    model, file = torch.nn.Sequential(torch.nn.Linear(2, 3), torch.nn.ReLU()), io.BytesIO()
    torch.save(model, file)
    ours = rl.load(io.BytesIO(file.getvalue()), weights_only=False)
    np.testing.assert_allclose(ours(rl.ones(2)).tolist(), model(torch.ones(2)).tolist(), atol=1e-6)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(("owner", "guest"), [(rl, torch), (torch, rl)])
def test_dlpack(owner, guest, dtype):
    x = owner.zeros(2, 3, dtype=getattr(owner, dtype))
    shared = guest.from_dlpack(x.t())
    shared[2, 0] = 1
    assert (str(shared.dtype), x.tolist()) == (str(x.dtype), [[0, 0, 1], [0, 0, 0]])


@pytest.mark.parametrize("name", ["jacobian", "hessian", "vjp", "jvp", "hvp", "vhp"])
@pytest.mark.parametrize("create_graph", [False, True])
def test_autograd_functional(device, name, create_graph):
    def run(lib, device):
        def scalar(a, b, unused):
            return (a.sin() @ b).exp().sum()

        def several(a, b, unused):
            return a @ b, b.cos()

        inputs = tuple(lib.tensor(x, device=device, requires_grad=True) for x in ([[1.0, 2.0]], [0.5, -0.3], 1.0))
        vectors = [] if name in ("jacobian", "hessian") else [several(*inputs) if name == "vjp" else inputs]
        function = scalar if "h" in name else several
        return flatten(getattr(lib.autograd.functional, name)(function, inputs, *vectors, create_graph=create_graph))

    for ours, theirs in zip(run(rl, device), run(torch, "cpu"), strict=True):
        assert ours.shape == theirs.shape
        assert create_graph or not ours.requires_grad
        np.testing.assert_allclose(ours.tolist(), theirs.tolist(), rtol=1e-4, atol=1e-6)


@pytest.mark.parametrize(
    "name",
    [
        "autograd.backward",
        "autograd.grad",
        "autograd.gradcheck",
        "autograd.functional.jacobian",
        "autograd.functional.hessian",
        "autograd.functional.jvp",
        "autograd.functional.hvp",
        "autograd.set_detect_anomaly",
        "set_printoptions",
        "from_dlpack",
        "load",
        "testing.assert_close",
        "use_deterministic_algorithms",
        "autocast",
        "amp.GradScaler",
        "backends.cuda.sdp_kernel",
    ],
)
def test_signatures(name):
    def parameters(lib):
        signature = inspect.signature(operator.attrgetter(name)(lib))
        return [(p.name, p.kind, p.default) for p in signature.parameters.values()]

    assert parameters(rl) == parameters(torch)
