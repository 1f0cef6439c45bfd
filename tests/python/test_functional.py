import math

import pytest

import extra_rows
import rushlight as rl
import rushlight.nn.functional as F
from functional_rows import DROPOUTS, RANDOM_ROWS, ROWS
from operator_table import suite

pytestmark = pytest.mark.usefixtures("seeded")


@pytest.mark.filterwarnings("ignore:.*(deprecated|batchmean)")
class TestFunctional(suite(ROWS + RANDOM_ROWS)):
    pass


def assert_frequency(events, chance):
    """Within five standard errors."""
    assert abs(events.float().mean().item() - chance) < 5 * math.sqrt(chance * (1 - chance) / events.numel())


def test_every_function_has_a_row():
    public = {f"nn.functional.{name}" for name in dir(F) if not name.startswith("_")}
    assert public == {row.name for row in ROWS + RANDOM_ROWS + extra_rows.SAME_UPPER if row.error is None}


@pytest.mark.parametrize("p", [0.1, 0.5, 0.9])
def test_dropout_drops_independently_and_rescales(p, device):
    first, second = (F.dropout(rl.ones(40_000, device=device), p) for _ in range(2))
    assert_frequency(first == 0, p)
    assert_frequency((first == 0) & (second == 0), p * p)
    assert_frequency((first[::2] == 0) & (first[1::2] == 0), p * p)
    assert rl.allclose(first[first != 0], rl.tensor(1 / (1 - p), device=device))


@pytest.mark.parametrize(
    ("name", "shape", "spatial"),
    [
        ("dropout1d", (50, 80, 3), 1),
        ("dropout1d", (4000, 3), 1),
        ("dropout2d", (50, 80, 2, 3), 2),
        ("dropout2d", (50, 80, 3), 1),
        ("dropout3d", (50, 80, 2, 2, 2), 3),
        ("dropout3d", (4000, 2, 2, 2), 3),
        ("feature_alpha_dropout", (50, 80, 2, 3), 2),
    ],
)
def test_channels_are_dropped_whole(name, shape, spatial, device):
    channels = getattr(F, name)(rl.ones(shape, device=device), 0.3, training=True).flatten(-spatial)
    assert channels.amin(-1).equal(channels.amax(-1))
    assert_frequency(channels[..., 0] <= 0, 0.3)


def test_alpha_dropout_keeps_mean_and_variance(device):
    output = F.alpha_dropout(rl.randn(100_000, device=device), 0.3, training=True)
    assert (output.mean().item(), output.std().item()) == pytest.approx((0, 1), abs=0.02)


@pytest.mark.parametrize(("name", "rank"), DROPOUTS.items())
def test_dropout_at_its_limits(name, rank, device):
    dropout, x = getattr(F, name), rl.randn([2] * (rank + 2), device=device)
    assert dropout(x, 0.5, training=False) is x
    assert dropout(x, 0.0, training=True) is x
    assert not dropout(x, 1.0, training=True).any()


def test_rrelu_draws_slopes_evenly(device):
    slopes = -F.rrelu(-rl.ones(20_000, device=device), 0.2, 0.6, training=True)
    assert 0.2 <= slopes.min() < slopes.max() <= 0.6 + 1e-6
    assert_frequency(slopes < 0.3, 0.25)


def test_hard_gumbel_softmax_samples_the_categories_and_has_a_gradient(device):
    chances = [0.1, 0.2, 0.7]
    logits = rl.tensor(chances, device=device).log().requires_grad_()
    draws = F.gumbel_softmax(logits.expand(20_000, 3), hard=True)
    assert (draws.sum(1) == 1).all() and (draws.amax(1) == 1).all()
    for column, chance in zip(draws.detach().unbind(1), chances, strict=True):
        assert_frequency(column, chance)
    draws[:, 0].sum().backward()
    assert logits.grad[0] > 0 > logits.grad[2]


def test_attention_dropout_is_unbiased(device):
    q, k, v = rl.rand(3, 1, 4, 2, device=device).unbind(0)
    dropped = F.scaled_dot_product_attention(q.expand(5000, 4, 2), k, v, dropout_p=0.4)
    assert dropped.std(0).min() > 0.05
    assert rl.allclose(dropped.mean(0), F.scaled_dot_product_attention(q, k, v)[0], atol=0.03)


@pytest.mark.parametrize(
    "call",
    [
        lambda x: F.interpolate(x, scale_factor=1),
        lambda x: F.interpolate(x, scale_factor=1, mode="bilinear"),
        lambda x: F.pad(x, (0, 0)),
        lambda x: F.pixel_shuffle(x, 1),
        lambda x: F.unfold(x, 1),
        lambda x: F.adaptive_avg_pool2d(x, 3),
    ],
)
def test_a_function_that_changes_nothing_still_copies(call):
    x = rl.ones(1, 2, 3, 3)
    call(x).zero_()
    assert x.all()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: F.mse_loss(rl.ones(3, 1), rl.ones(3)), "broadcast"),
        (lambda: F.mse_loss(rl.ones(3), rl.ones(3), reduce=False), "reduction='none'"),
        (lambda: F.softmax(rl.ones(3, 2)), "dim=1"),
    ],
)
def test_likely_mistakes_warn_at_the_caller(call, message):
    with pytest.warns(UserWarning, match=message) as caught:
        call()
    assert caught[0].filename == __file__


@pytest.mark.parametrize("dtype", [rl.float16, rl.bfloat16])
@pytest.mark.parametrize("options", [{}, {"dropout_p": 1e-12}])
def test_attention_with_a_learned_mask_rounds_once(dtype, options, device):
    inputs = [(4 * rl.randn(2, 8, 8, device=device)).to(dtype).requires_grad_() for _ in range(4)]
    exact = F.scaled_dot_product_attention(*(x.float() for x in inputs))
    found = F.scaled_dot_product_attention(*inputs, **options)
    assert found.dtype == dtype
    assert rl.allclose(found.float(), exact, rtol=rl.finfo(dtype).eps, atol=1e-4)


def test_half_precision_class_weights_add_up_beyond_its_range(device):
    scores, weight = rl.zeros(100, 2, dtype=rl.float16, device=device), rl.full((2,), 1e3, device=device).half()
    loss = F.cross_entropy(scores, rl.zeros(100, dtype=rl.int64, device=device), weight)
    assert (loss.dtype, loss.item()) == (rl.float16, pytest.approx(math.log(2), rel=1e-3))


def test_normalize_leaves_zeros_in_half_precision(device):
    assert F.normalize(rl.zeros(1, 2, dtype=rl.float16, device=device)).tolist() == [[0, 0]]


def test_an_empty_batch_gives_batch_norm_a_zero_gradient(device):
    weight = rl.ones(2, device=device, requires_grad=True)
    F.batch_norm(rl.ones(0, 2, 3, device=device), None, None, weight, training=True).sum().backward()
    assert weight.grad.tolist() == [0, 0]


def test_antialiasing_keeps_an_infinity_within_the_filter(device):
    line = rl.tensor([[[[0, math.inf, 0, 0, 0]]]], device=device)
    resized = F.interpolate(line, (1, 3), mode="bilinear", antialias=True)
    assert resized.flatten().tolist() == [math.inf, math.inf, 0]


def test_binary_cross_entropy_refuses_logits():
    with pytest.raises(RuntimeError, match="between 0 and 1"):
        F.binary_cross_entropy(rl.tensor([1.5]), rl.tensor([1.0]))


@pytest.mark.parametrize("label", [-1, 2])
def test_one_hot_refuses_a_label_outside_the_classes(label, device):
    # The GPU has one report for every bad index.
    with pytest.raises(RuntimeError if device == "cpu" else IndexError):
        F.one_hot(rl.tensor([label], device=device), 2).tolist()


def test_a_sparse_gradient_comes_as_a_dense_one():
    table = rl.ones(2, 2, requires_grad=True)
    F.embedding(rl.tensor([0, 0]), table, sparse=True).sum().backward()
    assert table.grad.tolist() == [[2, 2], [0, 0]]


def test_an_impossible_transcript_has_infinite_loss(device):
    log_probs = rl.zeros(2, 1, 3, device=device).log_softmax(2)
    assert F.ctc_loss(log_probs, rl.tensor([[1, 1]]), [2], [2]).item() == math.inf


def test_a_float32_mask_keeps_its_range_beside_half_precision(device):
    value = rl.tensor([[[1.0], [3.0]]], dtype=rl.float16, device=device)
    mask = rl.full((2, 2), -1e5, device=device)
    out = F.scaled_dot_product_attention(value * 0, value, value, mask)
    assert out.flatten().tolist() == [2, 2]
