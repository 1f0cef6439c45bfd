"""Back ends registered from Python, by way of the example on NumPy."""

import runpy

import pytest

import rushlight as torch
from rushlight.backends import register
from rushlight.testing import assert_close
from support import ROOT

EXAMPLE = runpy.run_path(str(ROOT / "examples" / "numpy_backend.py"))
DEVICE = register("numpy", EXAMPLE["NumPy"]())


def test_it_trains_as_the_cpu_does():
    loss, accuracy = EXAMPLE["train"]("numpy", steps=30)
    assert loss == pytest.approx(EXAMPLE["train"]("cpu", steps=30)[0], abs=1e-4)
    assert accuracy > 0.9


@pytest.mark.parametrize(
    "program",
    [
        lambda x: x.sin() * x.abs().log() + x.erf() - x.abs() ** x,
        lambda x: (x * 9).long().div(-2, rounding_mode="trunc") ** 2 % 7 << 2,
        lambda x: x.t()[1:, ::2].cumsum(0).tril(),
        lambda x: x[x > 0].var() + x.max(1).indices,
        lambda x: x.index_add(0, torch.arange(4, device=x.device) // 2, x.flip(1)),
        torch.elementwise(lambda x: torch.where(x > 0, x.sqrt(), x)),
    ],
)
def test_operations_match_the_cpu(program):
    x = torch.randn(4, 5, generator=torch.Generator().manual_seed(0))
    result = program(x.to("numpy"))
    assert result.device == DEVICE == torch.device("numpy")
    assert_close(result.cpu(), program(x))


def test_it_is_a_device_like_the_others(device):
    x = torch.tensor([1.0, 2.0], device=DEVICE, requires_grad=True)
    assert (x.is_cpu, x.is_cuda, x.device.type) == (False, False, "numpy")
    assert "device='numpy'" in repr(x)
    x.to(device).square().sum().backward()
    assert x.grad.device == DEVICE
    assert x.grad.tolist() == [2, 4]
    with pytest.raises(RuntimeError, match="same device"):
        x + torch.ones(2, device=device)


def test_errors_reach_the_caller():
    x = torch.ones(3, device=DEVICE)
    with pytest.raises(NotImplementedError, match="argsort"):
        x.sort()
    with pytest.raises(IndexError):
        x[torch.tensor([3])]

    class Short(EXAMPLE["NumPy"]):
        def download(self, input):
            return b"0"

    with pytest.raises(RuntimeError, match="returned 1 bytes, not 4"):
        torch.ones(1, device=register("short", Short())).item()


@pytest.mark.parametrize("name", ["numpy", "cpu", "gpu", "mps", "", "a:0"])
def test_a_name_must_be_a_free_word(name):
    with pytest.raises(ValueError, match="name"):
        register(name, EXAMPLE["NumPy"]())
