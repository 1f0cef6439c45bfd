"""Factorisations and solvers reconstruct their input, agree with NumPy and pass `gradcheck`."""

import itertools

import numpy as np
import pytest

import rushlight as rl
from operator_table import check_derivative, given, op, real
from support import threads

SHAPES = [(3, 3), (4, 2), (2, 4), (2, 3, 2)]


def matrices(shape, device="cpu", dtype=rl.float32):
    return rl.tensor(np.random.default_rng(0).standard_normal(shape), dtype=dtype, device=device)


def assert_close(got, want):
    assert got.shape == want.shape
    np.testing.assert_allclose(got.cpu().numpy(), want.cpu().numpy(), atol=1e-5)


def assert_orthonormal(columns):
    gram = columns.mT @ columns
    assert_close(gram, rl.eye(gram.size(-1)).expand(gram.shape))


@pytest.mark.parametrize("shape", [*SHAPES, (0, 3), (0, 2, 2)])
@pytest.mark.parametrize("full", [False, True])
def test_svd_and_qr_reconstruct(shape, full, device):
    a = matrices(shape, device)
    u, s, vh = rl.linalg.svd(a, full_matrices=full)
    rank = s.size(-1)
    assert_close(u[..., :rank] @ s.diag_embed() @ vh[..., :rank, :], a)
    assert (s.diff() <= 0).all()
    q, r = rl.linalg.qr(a, "complete" if full else "reduced")
    assert_close(q @ r, a)
    assert r.equal(r.triu())
    for columns in u, vh.mT, q:
        assert_orthonormal(columns)


@pytest.mark.parametrize("triangle", ["L", "U"])
def test_eigh_reconstructs_from_one_triangle(triangle, device):
    a = matrices((2, 4, 4), device)
    values, vectors = rl.linalg.eigh(a if triangle == "L" else a.mT, triangle)
    assert_close(vectors @ values.diag_embed() @ vectors.mT, a.tril() + a.tril(-1).mT)
    assert_orthonormal(vectors)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(
    "factorise",
    [lambda a: rl.linalg.svd(a, False), rl.linalg.qr, lambda a: rl.linalg.eigh(a @ a.mT + a.sum(-1).diag_embed())],
    ids=["svd", "qr", "eigh"],
)
def test_gradcheck(factorise, shape):
    def unsigned(a):
        return tuple(part.square() for part in factorise(a))

    a = matrices(shape, dtype=rl.float64).requires_grad_()
    assert rl.autograd.gradcheck(unsigned, (a,))
    assert rl.autograd.gradgradcheck(unsigned, (a,))


@pytest.mark.parametrize("values_of", [rl.linalg.svdvals, rl.linalg.eigvalsh])
def test_equal_values_have_a_gradient(values_of):
    a = rl.eye(3, requires_grad=True)
    values_of(a).sum().backward()
    assert_close(a.grad, rl.eye(3))


# Kernels halve a matrix until it has at most 16 rows, and share the larger products among threads.
SIZES = [1, 3, 16, 17, 50, 150]
PRECISIONS = pytest.mark.parametrize(("dtype", "tolerance"), [(rl.float32, 2e-4), (rl.float64, 1e-11)])


def assert_near(got, want, tolerance):
    assert got.shape == want.shape
    assert np.abs(got.numpy() - want).max() <= tolerance * np.abs(want).max()


@PRECISIONS
@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize("columns", [1, 5, 40])
def test_solvers_agree_with_numpy(size, columns, dtype, tolerance):
    # The rows are reversed, so that elimination has to swap them.
    regular = matrices((2, 1, size, size), dtype=dtype) + size * rl.eye(size)
    a, b = regular.flip(-2), matrices((3, size, columns), dtype=dtype)
    want = np.linalg.solve(a.double().numpy(), b.double().numpy())
    assert_near(rl.linalg.solve(a, b), want, tolerance)
    assert_near(rl.linalg.solve(a.mT, b.mT, left=False).mT, want, tolerance)
    for upper, unit in itertools.product([False, True], repeat=2):
        half = regular.triu() if upper else regular.tril()
        half = half / size if unit else half
        other_half = rl.ones(size, size).bool().tril(-1) if upper else rl.ones(size, size).bool().triu(1)
        got = rl.linalg.solve_triangular(half.masked_fill(other_half, rl.nan), b, upper=upper, unitriangular=unit)
        read = half.masked_fill(rl.eye(size).bool(), 1) if unit else half
        assert_near(got, np.linalg.solve(read.double().numpy(), b.double().numpy()), tolerance)


@PRECISIONS
@pytest.mark.parametrize("size", SIZES)
def test_factors_agree_with_numpy(size, dtype, tolerance):
    a = matrices((2, size, size), dtype=dtype)
    definite = a @ a.mT + size * rl.eye(size)
    lower = np.linalg.cholesky(definite.double().numpy())
    assert_near(rl.linalg.cholesky(definite + rl.full((size, size), rl.nan).triu(1)), lower, tolerance)
    assert_near(rl.linalg.inv(definite.flip(-1)), np.linalg.inv(definite.flip(-1).double().numpy()), tolerance)
    for got, want in zip(rl.linalg.slogdet(a), np.linalg.slogdet(a.double().numpy()), strict=True):
        assert_near(got, want, tolerance)


@pytest.mark.parametrize("size", [3, 35])
def test_gradients_of_solvers(size):
    def results(a, b):
        regular, definite = a.flip(-2), a @ a.mT
        triangular = rl.linalg.solve_triangular(a / size, b.mT, upper=True, left=False, unitriangular=True)
        return rl.linalg.solve(regular, b), triangular, rl.linalg.cholesky(definite), rl.linalg.inv(regular)

    start = given(matrices((size, size), dtype=rl.float64).numpy() + size * np.eye(size))
    row = op("linalg.solve", start, real(2, size, 4)).through(lambda _, a, b: results(a, b))
    check_derivative(row, 1)
    check_derivative(row, 2)


@PRECISIONS
@pytest.mark.parametrize("shape", [(1, 1), (1, 9), (2, 5, 3), (17, 17), (40, 131), (300, 200)])
def test_singular_values_agree_with_numpy(shape, dtype, tolerance):
    a = matrices(shape, dtype=dtype)
    limits = rl.finfo(dtype)
    for hard in (
        a,
        a * (limits.max / 64),
        a * limits.tiny * 64,
        a[..., :1] * a[..., :1, :],
        a.triu(1) + (shape == (1, 1)),
    ):
        want = np.linalg.svd(hard.double().numpy(), compute_uv=False)
        assert_near(rl.linalg.svdvals(hard), want, tolerance / 100)


@pytest.mark.parametrize("dtype", [rl.float32, rl.float64])
def test_singular_values_of_a_diagonal_are_exact(dtype):
    values = rl.tensor([2.0**100, 3, 1, 1, 2.0**-100, 0], dtype=dtype)
    assert rl.linalg.svdvals(-values.roll(2).diag()).equal(values)
    assert not rl.linalg.svdvals(rl.zeros(3, 4, dtype=dtype)).any()


def test_results_do_not_depend_on_the_threads():
    a = matrices((300, 300))
    definite, outcomes = a @ a.mT + rl.eye(300), []
    for count in 1, 3:
        with threads(count):
            outcomes.append([rl.linalg.inv(a), rl.linalg.cholesky(definite), rl.linalg.svdvals(a.double())])
    assert all(map(rl.equal, *outcomes))


def test_failures_raise_linalg_error():
    batch = rl.stack([rl.eye(20), rl.eye(20).index_fill(0, rl.tensor(17), 0), rl.zeros(20, 20)])
    with pytest.raises(rl.linalg.LinAlgError, match="matrix 1 of the batch is singular"):
        rl.linalg.solve(batch, rl.ones(20))
    with pytest.raises(rl.linalg.LinAlgError, match=r"matrix 1 of the batch .* order 18"):
        rl.linalg.cholesky(batch)
    for function in rl.linalg.svdvals, rl.linalg.svd:
        with pytest.raises(rl.linalg.LinAlgError, match="NaN"):
            function(rl.full((2, 2), rl.inf))
    assert rl.linalg.cond(batch, 1).tolist() == [1, rl.inf, rl.inf]
    assert rl.linalg.det(batch).tolist() == [1, 0, 0]


def test_autocast_leaves_factorisations_in_float32():
    a = matrices((4, 4))

    def results(a):
        return rl.linalg.lstsq(a, a.mT).solution, rl.linalg.pinv(a), rl.linalg.matrix_exp(a), rl.cdist(a.tile(9, 1), a)

    with rl.autocast("cpu"):
        got = results(a.bfloat16())
    assert all(map(rl.equal, got, results(a.bfloat16().float())))


@pytest.mark.parametrize("name", ["svd", "qr", "pinv"])
def test_an_endless_empty_matrix_is_refused_at_once(name):
    with pytest.raises(RuntimeError, match="too large"):
        getattr(rl.linalg, name)(rl.empty(0, 2**40))
