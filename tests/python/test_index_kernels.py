"""The CPU's kernels for indexing and ordering, at sizes that threads share, against the GPU's compositions."""

import numpy as np
import pytest

import rushlight as rl
from operator_table import as_array, assert_same, flatten, gradients
from support import threads

F = rl.nn.functional
SHAPE = (3, 131, 150)


def indices(x, high, *shape):
    return rl.from_numpy(np.random.default_rng(1).integers(0, high, shape)).to(x.device)


def with_nans(x):
    return x.detach().masked_fill(indices(x, 200, *x.shape) == 0, rl.nan) if x.is_floating_point() else x


CASES = {
    "flip": lambda x: [x.flip(dims) for dims in ([0], [1], [2], [0, 2], [0, 1, 2])] + [x.flatten().flip(0)],
    "roll": lambda x: [x.roll(7), x.roll((1, -3, 400), (0, 1, 2)), x.roll((2, 3), (1, 1)), x[..., :2].roll(1, 1)],
    "pad": lambda x: [
        F.pad(x, amounts, mode)
        for mode in ("reflect", "symmetric", "replicate", "circular")
        for amounts in [(1, 2, 40, 0), (-3, 9, 5, -7)]
    ],
    "triangle": lambda x: [
        cut(x, diagonal) for cut in (rl.tril, rl.triu) for diagonal in (-200, -3, 0, 140, 2**63 - 1)
    ],
    "nonzero": lambda x: [(x > 9).nonzero(), x.flatten().nonzero(), x[..., :1].nonzero(), (x > 99).nonzero()],
    "running": lambda x: [scan(with_nans(x), dim) for scan in (rl.cummax, rl.cummin) for dim in (0, 1, 2)],
    "topk": lambda x: [with_nans(x).topk(k, dim, largest) for k, dim, largest in [(1, 2, 1), (9, 1, 0), (70, 2, 1)]],
    "sort": lambda x: [x.sort(1, descending=True), x[0].flatten().sort()],
    "rank": lambda x: [with_nans(x).median(2), with_nans(x).nanmedian(1), x.kthvalue(2, 0), x[0].median()],
    "search": lambda x: [
        rl.searchsorted(x[0, 0].sort().values, with_nans(x)),
        rl.searchsorted(x.sort().values, x[..., :9], right=True),
    ],
    "bincount": lambda x: [x.long().abs().flatten().bincount(minlength=bins) for bins in (0, 70000)],
    "gather": lambda x: [x.gather(dim, indices(x, 3, *SHAPE)) for dim in (0, 1, 2)],
    "rows": lambda x: [x.index_select(dim, indices(x, 3, 200)) for dim in (1, 2)] + [x[0][indices(x, 131, 400)]],
    "scatter": lambda x: [
        x.scatter_reduce(dim, indices(x, 3, *SHAPE), x.flip(1), reduce, include_self=False)
        for dim, reduce in [(0, "sum"), (1, "amax"), (2, "amin")]
    ],
    "assign": lambda x: x[0].index_put((indices(x, 131, 400),), x[1, 0]),
    "resample": lambda x: F.interpolate(x.float()[None], (70, 211), mode="bicubic"),
    "short sums": lambda x: [x.sum(0), x.permute(2, 0, 1).amax(1), x.unflatten(2, (75, 2)).sum(3), x.mT.contiguous()],
}


def results(case, dtype, device="cpu", strided=False):
    """The outputs and a gradient. The elements are small whole numbers, so that there are ties."""
    x = rl.from_numpy(np.random.default_rng(0).integers(-20, 20, SHAPE)).to(device, dtype)
    if strided:
        x = rl.stack([x, x, x], -1).transpose(0, 1).contiguous().transpose(0, 1)[..., 1]
    leaves = [x.requires_grad_()] if dtype == rl.float32 else []
    outputs = flatten(CASES[case](x))
    return outputs + gradients(outputs, leaves)


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("dtype", [rl.float32, rl.int64])
def test_kernel_agrees_with_composition(case, dtype, gpu):
    assert_same(results(case, dtype), results(case, dtype, gpu), 1e-3)


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("dtype", [rl.float32, rl.float64, rl.float16, rl.int8])
def test_strides_and_threads_change_nothing(case, dtype):
    with threads(1):
        want = results(case, dtype)
    with threads(5):
        assert_same(results(case, dtype), want, 0)
        assert_same(results(case, dtype, strided=True), want, 1e-6)


@pytest.mark.parametrize("mode", ["reflect", "symmetric", "replicate", "circular"])
def test_padding_agrees_with_numpy(mode, device):
    x = rl.arange(24.0, device=device).view(1, 4, 6)
    want = np.pad(as_array(x), [(0, 0), (3, 0), (2, 5)], {"replicate": "edge", "circular": "wrap"}.get(mode, mode))
    assert_same([F.pad(x, (2, 5, 3, 0), mode)], [want], 0)
    with pytest.raises(RuntimeError, match="pad"):
        F.pad(x, (2**62, 2**62), mode)


@pytest.mark.parametrize("dim", [0, 1])
def test_a_late_bad_index_is_found_and_nothing_is_written(dim):
    x, index = rl.zeros(300, 300), rl.zeros(300, 300, dtype=rl.int64)
    index[-1, -1] = 300
    for call in x.gather, lambda *args: x.scatter(*args, 1.0), lambda *args: x.scatter_add_(*args, x + 1):
        with pytest.raises(RuntimeError, match="index 300 is out of bounds"):
            call(dim, index)
    with pytest.raises(IndexError, match="index 300 is out of bounds"):
        x.index_add(dim, index[-1], x)
    assert not x.any()


@pytest.mark.parametrize("dtype", [rl.float16, rl.bfloat16])
def test_half_precision_scatters_do_not_stall(device, dtype):
    start, ones = rl.ones(3, 20, dtype=dtype, device=device), rl.ones(4095, 20, dtype=dtype, device=device)
    index = rl.ones(4095, dtype=rl.int64, device=device)
    for out in start.index_add(0, index, ones), start.clone().scatter_add_(0, index[:, None].repeat(1, 20), ones):
        assert out.tolist() == [[1] * 20, [4096] * 20, [1] * 20]
