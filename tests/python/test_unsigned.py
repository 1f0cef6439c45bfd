"""uint16 and uint32, for which PyTorch has almost no operators, against NumPy."""

import operator

import numpy as np
import pytest

import rushlight as rl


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
