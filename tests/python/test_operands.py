"""What operators and subscripts accept beyond PyTorch's: negative steps, nested lists and `strict=`. Also `dispose`."""

import itertools

import numpy as np
import pytest

import rushlight as torch

ENDS = [None, -9, -5, -2, -1, 0, 1, 4, 5, 2**70]


def test_every_slice_reads_and_writes_as_a_list_does():
    for start, end, step in itertools.product(ENDS, ENDS, [-(2**70), -3, -2, -1, 1, 2]):
        key, values, x = slice(start, end, step), list(range(5)), torch.arange(5)
        assert x[key].tolist() == values[key]
        values[key] = new = list(range(10, 10 + len(values[key])))
        x[key] = torch.tensor(new, dtype=torch.int64)
        assert x.tolist() == values


def test_negative_steps_among_other_indices(device):
    expected = np.arange(24, dtype=np.float32).reshape(2, 3, 4)
    x = torch.tensor(expected, device=device)
    for array in x, expected:
        array[::-1] = array
        array[1, ::-2, [0, 3]] = -1
        array[:, [2, 0], ::-1] += array[0, 0] * 1
    assert x[None, ..., ::-1].tolist() == expected[None, ..., ::-1].tolist()
    source = torch.ones(2, device=device, requires_grad=True)
    x[0, 0, ::-3] = source
    (x[0, 0, ::-1] * torch.arange(4, device=device)).sum().backward()
    assert source.grad.tolist() == [0, 3]


def test_lists_are_operands(device):
    x = torch.tensor([1.0, 2.0], device=device)
    assert (x + [[1], [2]]).tolist() == [[2, 3], [3, 4]]  # noqa: RUF005
    assert ([4, 4] / x).tolist() == [4, 2]
    assert (x @ [3, 1]).item() == 5
    assert torch.maximum(x, (0, 5)).tolist() == [1, 5]
    assert x.eq([1, 1]).tolist() == [True, False]
    assert (x.half() * [0.5, 2]).dtype == torch.float16
    assert (x.long() * [0.5, 2]).tolist() == [0.5, 4]
    x -= [1, 1]
    assert x.tolist() == [0, 1]
    assert (torch.zeros(1, dtype=torch.float64) - [0.1]).item() == -0.1


def test_lists_keep_the_meanings_that_pytorch_leaves_them():
    items, x = [0], torch.tensor([1, 2])
    items += x
    assert len(items) == 3
    assert [7] * x[1] == [7, 7]
    assert (x == [1, 2]) is False


@pytest.mark.parametrize("name", ["add", "sub_", "mul", "div", "pow", "lt", "atan2", "maximum", "logical_and"])
def test_strict_refuses_to_broadcast(name):
    a, b = torch.ones(2, 3), torch.ones(3)
    assert getattr(a, name)(a, strict=True).shape == getattr(a, name)(b, strict=False).shape
    with pytest.raises(RuntimeError, match=r"\(2, 3\) and \(3,?\)"):
        getattr(a, name)(b, strict=True)


def test_dispose(device):
    x = torch.ones(1000, device=device, requires_grad=True)
    x.sum().backward()
    x.grad.dispose()
    assert x.grad is None
    view = x.detach()[:2]
    x.dispose()
    x.dispose()
    assert (x.is_disposed, view.is_disposed, view.tolist()) == (True, False, [1, 1])
    assert "disposed" in repr(x)
    for use in x.sum, x.tolist, x.cpu, x.clone, lambda: view[0] + x, lambda: view.copy_(x[:2]), lambda: x.fill_(0):
        with pytest.raises(RuntimeError, match="disposed"):
            use()


def test_dispose_frees_gpu_memory(gpu):
    x = torch.ones(1 << 20, device=gpu)
    before = torch.gpu.memory_allocated()
    x.dispose()
    assert before - torch.gpu.memory_allocated() == 4 << 20
    torch.gpu.empty_cache()
    assert torch.gpu.max_memory_reserved() - torch.gpu.memory_reserved() >= 4 << 20
