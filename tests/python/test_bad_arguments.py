"""Whatever a function is given, it returns or raises an ordinary exception: no panic, abort or hang."""

import random
import sys
from pathlib import Path

import numpy as np
import pytest

import rushlight as rl
import usual_calls
from support import run_python

# Each new shader takes long to compile in software, so the GPU gets a sample of the rows.
ROUNDS = {"cpu": 15, "gpu": 0.25}


def printed_lines(*arguments):
    return run_python(*arguments, cwd=Path(__file__).parent, timeout=None).stdout.splitlines()


def test_bad_arguments(device):
    assert len(printed_lines("bad_arguments.py", device, ROUNDS[device])) > 800 * ROUNDS[device]


def test_bad_calls_to_the_subpackages(device):
    assert len(printed_lines("bad_calls.py", device, 4)) > {"cpu": 15_000, "gpu": 200}[device]


# If accepted, each of these would hang, fill the memory or give a wrong result.
REFUSED = {
    "nn.LSTM(2, 2, 2**40)": ValueError,
    "nn.LSTM(2, 2, 2, 0.5)": TypeError,
    "nn.Transformer(4, 2, 2**40)": ValueError,
    "nn.Transformer(4, 2, -1)": ValueError,
    "nn.utils.rnn.pad_sequence([r(3), r(2)], -1)": TypeError,
    "nn.utils.rnn.pad_packed_sequence(lib.nn.utils.rnn.pack_sequence([r(3), r(2)]), -1)": TypeError,
    "optim.Muon(parameters()[:1], ns_steps=2**40)": ValueError,
    "utils.data.DataLoader([1], num_workers=2**40)": ValueError,
    "utils.data.DataLoader([1], num_workers=1, prefetch_factor=2**40)": ValueError,
    "vision.models.ResNet(lib.vision.models.resnet.BasicBlock, [2**40, 1, 1, 1])": ValueError,
    "vision.transforms.CenterCrop(-1)(pixels())": ValueError,
    "vision.transforms.functional.crop(pixels(), 0, 0, -1, 3)": ValueError,
    "vision.utils.make_grid(r(3, 3, 4, 4), padding=-1)": RuntimeError,
}


@pytest.mark.parametrize(("call", "error"), REFUSED.items(), ids=REFUSED)
def test_mistaken_numbers_are_refused(call, error):
    with pytest.raises(error, match=r"must be|were asked for"):
        eval(f"lib.{call}", usual_calls.scope(rl))


def test_a_number_is_no_path():
    for read in (lambda path: rl.UntypedStorage.from_file(path, nbytes=4)), rl.vision.datasets.utils.calculate_md5:
        with pytest.raises(TypeError):
            read(999)  # `open` would take it for a file descriptor, and close it


def test_odd_numbers_give_what_pytorch_gives():
    assert list(rl.utils.data.DistributedSampler(range(4), 2**62, 2**40 + 1, shuffle=False)) == [1]
    for kind, rate in (rl.optim.lr_scheduler.LinearLR, 1 / 3), (rl.optim.lr_scheduler.PolynomialLR, 1):
        scheduler = kind(rl.optim.SGD([rl.ones(1)], 1.0), total_iters=-1)
        scheduler.step()
        assert scheduler.get_last_lr() == [rate]
    turned = rl.vision.transforms.functional.rotate(rl.ones(1, 5, 5), 45, fill=rl.nan)
    assert (turned.isnan().sum(), turned.nansum()) == (4, 21)


# `wide` has 2**40 elements over four bytes, and `hollow` has none in 2**27 rows.
IMPOSSIBLE = [
    *(f"rl.{name}(2**40)" for name in ("empty", "zeros", "rand", "randn", "arange", "randperm", "eye", "Tensor")),
    *(f"wide.{call}" for call in ("clone()", "exp()", "cumsum(0)", "sort()", "tolist()", "unbind()", "roll(1)")),
    *(f"hollow.{call}" for call in ("tolist()", "unbind()", "split(1)", "chunk(2**27, 1)", "tensor_split(2**27)")),
    "rl.zeros(2**31, 2**31, 2**31)",
    "rl.linspace(0, 1, 2**40)",
    "rl.ones(2).repeat(2**40)",
    "rl.ones(2).repeat_interleave(2**40)",
    "rl.ones(2).resize_(2**40)",
    "rl.ones(2**20, 1) @ rl.ones(1, 2**20)",
    "rl.ones(2**20, 1) + rl.ones(2**20)",
    "rl.tensor([2**40]).bincount()",
    "rl.tensor([[[0.0] * 10**4] * 10**4] * 10**4)",
    "rl.tensor(range(2**40))",
    "rl.tensor([[[]] * 10**6] * 10**6)",
    "rl.UntypedStorage(2**40)",
    "rl.combinations(rl.ones(2**20))",
    "rl.linalg.inv(wide.view(2**20, 2**20))",
    "rl.empty(2**26, dtype=rl.int64).argsort()",
]
REFUSALS = """
import sys
import bad_arguments
import rushlight as rl

bad_arguments.cap_memory(3 << 29)
wide, hollow = rl.ones(1).expand(2**40), rl.ones(2**27, 0)
for call in sys.argv[1:]:
    print(call, flush=True)
    try:
        eval(call)
    except (RuntimeError, MemoryError) as error:
        assert "internal error" not in str(error), error
    else:
        sys.exit("it was not refused")
assert rl.ones(2**20).sum() == 2**20
"""


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the cap on memory")
def test_impossible_allocations_are_refused():
    assert printed_lines("-c", REFUSALS, *IMPOSSIBLE) == IMPOSSIBLE


def nested(depth):
    data = 1.0
    for _ in range(depth):
        data = [data]
    return data


def test_a_tensor_has_up_to_64_dimensions(device):
    x = rl.tensor(nested(64), device=device, requires_grad=True)
    (x.transpose(0, 63) * 2).repeat([1] * 64).sum(5).backward(rl.ones([1] * 63, device=device))
    assert (x.ndim, x.grad.item(), x.tolist()) == (64, 2, nested(64))
    assert repr(x).count("[") == 64
    for grow in lambda: x[None], lambda: x.unsqueeze(0), lambda: rl.stack([x, x]), lambda: x.expand([1] * 65):
        with pytest.raises((RuntimeError, IndexError), match="64"):
            grow()


@pytest.mark.parametrize("use", [rl.tensor, rl.as_tensor, rl.asarray, rl.Tensor, rl.LongTensor, rl.ones(2).__getitem__])
def test_endless_nesting_is_refused(use):
    loop = []
    loop.append(loop)
    for data in loop, nested(66), nested(100_000):
        with pytest.raises(ValueError, match="64"):
            use(data)
    late_loop = [[0], None]
    late_loop[1] = late_loop
    with pytest.raises((TypeError, ValueError)):
        use(late_loop)


def random_equation(rng):
    """An equation with operands that fit it, after which a few characters may be changed."""
    sizes = {letter: rng.choice([0, 1, 2, 2, 3, 3]) for letter in "abcD"}
    terms = [rng.choices("abcD", k=rng.randint(0, 3)) for _ in range(rng.randint(1, 4))]
    output = rng.sample(letters := sorted({letter for term in terms for letter in term}), rng.randint(0, len(letters)))
    shapes = [[sizes[letter] for letter in term] for term in terms]
    if rng.random() < 0.4:
        output.insert(rng.randint(0, len(output)), "...")
        for term, shape in zip(terms, shapes, strict=True):
            place = rng.randint(0, len(term))
            term.insert(place, "...")
            shape[place:place] = rng.choice([[], [2], [1], [3, 2], [3, 1]])
    text = list(",".join(map("".join, terms)) + rng.choice(["", "->" + "".join(output)]))
    for _ in range(rng.choice([0, 0, 1, 3])):
        place = rng.randint(0, len(text))
        text[place : place + rng.randint(0, 1)] = rng.choice(["", "...", "->", *"abz.,->1é\n\0"])
    return "".join(text), shapes


def test_einsum_agrees_with_numpy_or_refuses():
    rng, values, agreed, refused = random.Random(0), np.random.default_rng(0), 0, 0
    for _ in range(3000):
        equation, shapes = random_equation(rng)
        arrays = [values.standard_normal(shape) for shape in shapes]
        try:
            expected = np.einsum(equation, *arrays)
        except ValueError:
            expected = None
        try:
            result = rl.einsum(equation, *map(rl.tensor, arrays)).numpy()
        except RuntimeError as error:
            assert str(error).startswith("einsum:"), (equation, shapes)
            # NumPy stops reading at a null character, and does not see a size 0 that differs along a diagonal.
            assert expected is None or "\0" in equation or any(0 in shape for shape in shapes), (equation, shapes)
            refused += 1
            continue
        # NumPy refuses to sum over an ellipsis that the output leaves out, where PyTorch does.
        assert expected is not None or "..." not in equation.partition("->")[2], (equation, shapes)
        if expected is not None:
            np.testing.assert_allclose(result, expected, atol=1e-10, strict=True, err_msg=f"{equation} {shapes}")
            agreed += 1
    assert agreed > 1000
    assert refused > 500
