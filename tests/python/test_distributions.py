import math
import pickle

import pytest

import rushlight as rl
import rushlight.distributions as D
from distribution_rows import DIVERGENCES, REFUSALS, ROWS
from operator_table import find, parametrize, suite

pytestmark = pytest.mark.usefixtures("seeded")

DRAWS = 4000
TestDistributions = suite(ROWS + DIVERGENCES + REFUSALS)


def build(row, device="cpu"):
    args, kwargs, leaves = row.tensors(device, track=True)
    outcome = kwargs.pop("at")
    leaves = [leaf for leaf in leaves if leaf is not outcome]
    return row.wrapper.build(find(row.name), *args, **kwargs), leaves


def assert_mean(draws, expected):
    """Within five standard errors."""
    assert ((draws.mean(0) - expected).abs() <= 5 * draws.std(0) / math.sqrt(len(draws)) + 1e-5).all()


def test_every_distribution_has_a_row():
    classes = {name for name in D.__all__ if D.Distribution in getattr(getattr(D, name), "__mro__", ())[1:]}
    assert classes == {row.name.removeprefix("distributions.") for row in ROWS}


@parametrize(ROWS)
def test_samples_follow_the_distribution(row, device):
    distribution, members = build(row, device)[0], row.wrapper.members
    draws = distribution.sample((DRAWS,))
    assert draws.shape == (DRAWS, *distribution.batch_shape, *distribution.event_shape)
    assert not draws.requires_grad
    log_probs = distribution.log_prob(draws)
    assert log_probs.isfinite().all()
    if "mean" in members:
        assert_mean(draws, distribution.mean)
        assert_mean((draws - distribution.mean).square(), distribution.variance)
    if "entropy" in members:
        assert_mean(-log_probs, distribution.entropy())
    if "cdf" in members:
        for level in (0.1, 0.5, 0.8):
            assert_mean((distribution.cdf(draws) < level).float(), level)


@parametrize([row for row in ROWS if "mean" in row.wrapper.members and find(row.name).has_rsample])
def test_the_gradient_of_a_sample_is_unbiased(row):
    distribution, leaves = build(row)
    weights = rl.rand(distribution.mean.shape)
    got = rl.autograd.grad((distribution.rsample((5 * DRAWS,)).mean(0) * weights).sum(), leaves, retain_graph=True)
    want = rl.autograd.grad((distribution.mean * weights).sum(), leaves, allow_unused=True)
    for ours, theirs in zip(got, want, strict=True):
        assert rl.allclose(ours, rl.zeros_like(ours) if theirs is None else theirs, rtol=0.1, atol=0.08)


@pytest.mark.parametrize("shape", [0.01, 0.3, 1.0, 7.0, 5000.0])
def test_gamma_gradients_hold_for_every_shape(shape):
    """The mean of `x` is the shape, and the mean of `log(x)` is its digamma."""
    shapes = rl.full((DRAWS,), shape, requires_grad=True)
    logs = D._sampling.log_gamma(shapes)
    (slopes,) = rl.autograd.grad(logs.sum(), shapes)
    assert_mean(logs, shapes[0].digamma())
    assert_mean(slopes * logs.exp(), 1)
    assert_mean(slopes, rl.autograd.grad(shapes[0].digamma(), shapes)[0][0])


def test_samplers_at_the_edges_of_their_parameters(device):
    ends = rl.tensor([0.0, 1.0], device=device)
    assert (D.Bernoulli(ends).sample((100,)) == ends).all()
    assert (D.Binomial(1000, ends).sample((100,)) == 1000 * ends).all()
    assert (D.Categorical(logits=ends.log()).sample((100,)) == 1).all()
    assert not D.Poisson(ends[0]).sample((100,)).any()
    assert D.Beta(ends + 1e-3, 1e-3).sample((100,)).isfinite().all()


def test_masked_categories_leave_finite_gradients():
    logits = rl.tensor([0.5, -math.inf, 1.0], requires_grad=True)
    policy = D.Categorical(logits=logits)
    (policy.entropy() + D.kl_divergence(policy, D.Categorical(rl.ones(3)))).backward()
    assert logits.grad.isfinite().all()
    assert D.kl_divergence(D.Categorical(rl.ones(3)), policy) == math.inf


def test_validation_can_be_turned_off():
    assert D.Normal(0.0, -1.0, validate_args=False).scale == -1
    D.Distribution.set_default_validate_args(False)
    try:
        assert D.Exponential(1.0).log_prob(rl.tensor(-2.0)) == 2
    finally:
        D.Distribution.set_default_validate_args(True)


def test_a_cached_transform_scores_saturated_samples():
    squashed = D.TransformedDistribution(D.Normal(30.0, 1.0), D.TanhTransform(cache_size=1))
    assert squashed.log_prob(squashed.rsample()).isfinite()


def test_the_most_specific_divergence_wins():
    class Special(D.Normal):
        pass

    D.register_kl(Special, D.Normal)(lambda p, q: rl.tensor(7.0))
    assert D.kl_divergence(Special(0.0, 1.0), D.Normal(0.0, 1.0)) == 7
    assert D.kl_divergence(D.Normal(0.0, 1.0), Special(0.0, 1.0)) == 0


@parametrize(ROWS)
def test_a_distribution_can_be_pickled(row):
    with rl.no_grad():
        distribution = build(row)[0]
    draws = distribution.sample()
    assert rl.allclose(
        pickle.loads(pickle.dumps(distribution)).log_prob(draws), distribution.log_prob(draws), atol=1e-3
    )


def test_entropy_pulls_on_a_category_of_no_probability():
    probs = rl.tensor([0.0, 0.4, 0.6], requires_grad=True)
    D.Categorical(probs).entropy().backward()
    assert probs.grad.tolist() == pytest.approx([16.2694, 0.2433, -0.1622], abs=1e-3)


def test_integer_logits_and_wider_values_are_converted():
    assert D.Categorical(logits=rl.tensor([2, 2])).probs.tolist() == pytest.approx([0.5, 0.5])
    origin = rl.zeros(2, dtype=rl.float64)
    assert D.MultivariateNormal(rl.zeros(2), rl.eye(2)).log_prob(origin).item() == pytest.approx(-math.log(2 * math.pi))


def test_impossible_shapes_are_refused():
    with pytest.raises(AssertionError, match="count of dimensions"):
        D.constraints.independent(D.constraints.real, -1)
    with pytest.raises(ValueError, match="too few dimensions"):
        D.constraints.real_vector.check(rl.tensor(1.0))


def test_expand_keeps_a_size_given_as_minus_one():
    assert D.Gumbel(rl.zeros(3), 1.0).expand((2, -1)).batch_shape == (2, 3)
