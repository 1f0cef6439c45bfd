"""The table of distributions. In each row, `at` is an outcome to score."""

import sys

import numpy as np

from operator_table import constant, given, op, positive, real, unit

MOMENTS = ("mean", "variance", "stddev")


def package_of(cls):
    """`distributions` of whichever library defines `cls`."""
    return sys.modules[cls.__module__.rpartition(".")[0]]


def plainly(cls, *args, **kwargs):
    return cls(*args, **kwargs)


class Case:
    """How to build a distribution from a row's arguments, and which of its members to compare."""

    def __init__(self, members, build):
        self.members, self.build = members, build

    def __call__(self, cls, *args, at, **kwargs):
        distribution = self.build(cls, *args, **kwargs)
        expanded = distribution.expand((2, *distribution.batch_shape))
        results = [distribution.log_prob(at), expanded.log_prob(at)]
        for name in self.members:
            member = getattr(distribution, name)
            arguments = {"cdf": [at], "icdf": [at.sigmoid()]}.get(name, [])
            results.append(member(*arguments) if callable(member) else member)
        return results


def case(name, members, *args, build=plainly, **kwargs):
    return op(f"distributions.{name}", *args, **kwargs).through(Case(members, build))


def counts(values):
    return constant(given(np.array(values, float)))


def from_matrix(kind):
    def build(cls, loc, matrix):
        factor = matrix.tril(-1) + matrix.diagonal(0, -2, -1).exp().diag_embed()
        return cls(loc, **{kind: factor if kind == "scale_tril" else factor @ factor.mT})

    return build


def independent_normals(cls, loc, scale):
    return cls(package_of(cls).Normal(loc, scale), 1)


def mixture(cls, logits, loc, scale):
    D = package_of(cls)
    normal = D.Normal(loc, scale)
    return cls(D.Categorical(logits=logits), normal if loc.ndim == logits.ndim else D.Independent(normal, 1))


def transformed(transforms):
    return lambda cls, loc, scale: cls(package_of(cls).Normal(loc, scale), transforms(package_of(cls), scale))


BASIC = (*MOMENTS, "mode", "entropy")
INVERTIBLE = (*BASIC, "cdf", "icdf")
FINITE = ("probs", "logits", "mode", "entropy", "enumerate_support")
PLACED = real(2, 3), positive(3)
SIMPLEX = counts([0.2, 0.5, 0.3])
SMALL = real(3, 3, low=-0.5, high=0.5)

ROWS = [
    *(case(name, INVERTIBLE, *PLACED, at=real(3)) for name in ["Normal", "Laplace", "Gumbel"]),
    case("Cauchy", ("mode", "entropy", "cdf", "icdf"), *PLACED, at=real(3)),
    case("LogNormal", INVERTIBLE, real(3), unit(3), at=positive(3)),
    case("StudentT", BASIC, real(3, low=9, high=14), *PLACED, at=real(3)),
    case("Uniform", (*MOMENTS, "entropy", "cdf", "icdf"), real(3, high=0), real(2, 1, low=1), at=unit(3)),
    case("Exponential", INVERTIBLE, positive(3), at=positive(2, 1)),
    case("Gamma", BASIC, positive(3), positive(2, 1), at=positive(3)),
    case("Chi2", (*BASIC, "df"), positive(3), at=positive(3)),
    case("Beta", BASIC, real(3, low=1.1, high=4), 1.5, at=unit(3)),
    case("Dirichlet", BASIC, real(2, 3, low=1.1, high=4), at=SIMPLEX),
    *(
        row
        for chance in [{"probs": unit(2, 3)}, {"logits": real(2, 3)}]
        for row in [
            case("Bernoulli", (*FINITE, *MOMENTS), **chance, at=counts([1, 0, 1])),
            case("Geometric", BASIC, **chance, at=counts([0, 3, 1])),
            case("Binomial", (*FINITE, *MOMENTS), 9, **chance, at=counts([0, 9, 4])),
            case("Categorical", (*FINITE, "perplexity"), **chance, at=given([[2], [0]])),
            case("OneHotCategorical", (*FINITE, *MOMENTS), **chance, at=counts([0, 1, 0])),
            case("Multinomial", (*MOMENTS, "probs", "entropy"), 5, **chance, at=counts([2, 0, 3])),
        ]
    ),
    case("OneHotCategoricalStraightThrough", BASIC, unit(3), at=counts([0, 1, 0])),
    case("Poisson", (*MOMENTS, "mode"), given([0.4, 3.5, 60.5]), at=counts([0, 3, 55])),
    *(
        case(
            "MultivariateNormal",
            (*BASIC, "scale_tril", "covariance_matrix", "precision_matrix"),
            real(2, 3),
            SMALL,
            at=real(3),
            build=from_matrix(kind),
        )
        for kind in ["scale_tril", "covariance_matrix", "precision_matrix"]
    ),
    case("Independent", BASIC, *PLACED, at=real(3), build=independent_normals),
    case("MixtureSameFamily", (*MOMENTS, "cdf"), real(2, 3), *PLACED, at=real(2), build=mixture),
    case("MixtureSameFamily", MOMENTS, real(2), *PLACED, at=real(3), build=mixture),
    *(
        case("TransformedDistribution", members, real(3), unit(3), at=unit(3), build=transformed(transforms))
        for members, transforms in [
            (("cdf", "icdf"), lambda D, scale: [D.TanhTransform(cache_size=1), D.AffineTransform(0.5, -1 - scale)]),
            (("cdf", "icdf"), lambda D, scale: D.ComposeTransform([D.SoftplusTransform(), D.ExpTransform().inv])),
            ((), lambda D, scale: [D.AffineTransform(scale, 2.0, event_dim=1), D.SigmoidTransform()]),
            (("cdf",), lambda D, scale: D.ComposeTransform([D.AffineTransform(scale[:2, None], 2.0)]).inv),
        ]
    ),
]


def divergence(p, q, build=plainly):
    """A row for the divergence between two distributions, each given as (class name, *arguments)."""

    def run(kl_divergence, *pair):
        return kl_divergence(*(build(getattr(package_of(kl_divergence), name), *args) for name, *args in pair))

    return op("distributions.kl_divergence", p, q).through(run)


DIVERGENCES = [
    *(divergence((name, *PLACED), (name, real(3), 1.5)) for name in ["Normal", "LogNormal", "Laplace", "Cauchy"]),
    *(divergence((name, unit(2, 3)), (name, unit(3))) for name in ["Categorical", "OneHotCategorical"]),
    divergence(("Bernoulli", unit(3)), ("Bernoulli", unit(3))),
    *(divergence((name, positive(2, 3)), (name, positive(3))) for name in ["Exponential", "Poisson", "Dirichlet"]),
    *(divergence((name, positive(3), positive(3)), (name, positive(3), 2.0)) for name in ["Gamma", "Beta"]),
    *(divergence((name, unit(3), 2.0), ("Normal", *PLACED)) for name in ["Uniform", "Laplace", "Gamma", "Beta"]),
    divergence(("Exponential", positive(3)), ("Normal", *PLACED)),
    divergence(("Uniform", unit(3), 2.0), ("Uniform", real(3, high=0), 3.0)),
    divergence(("Independent", *PLACED), ("Independent", *PLACED), independent_normals),
    divergence(*[("MultivariateNormal", real(2, 3), SMALL)] * 2, from_matrix("covariance_matrix")),
    divergence(("Normal", *PLACED), ("Bernoulli", unit(3))).raises(NotImplementedError),
]

REFUSALS = [
    row.raises(ValueError)
    for row in [
        op("distributions.Normal", real(3), real(3)),
        op("distributions.Normal", given([np.nan]), 1.0),
        op("distributions.Normal", "0", 1.0),
        op("distributions.Uniform", positive(3), 0.0),
        op("distributions.Bernoulli", positive(3)),
        op("distributions.Bernoulli", unit(3), real(3)),
        op("distributions.Geometric", counts([0])),
        op("distributions.Binomial", counts([1.5]), unit(1)),
        op("distributions.Categorical"),
        op("distributions.Categorical", given([2.0, -1.0])),
        op("distributions.Categorical", logits=given([0.0, np.nan])),
        op("distributions.Categorical", unit()),
        op("distributions.Dirichlet", real(3)),
        op("distributions.MultivariateNormal", real(2), given([[1.0, 2.0], [2.0, 1.0]])),
        op("distributions.MultivariateNormal", real(2), scale_tril=positive(2, 2)),
        case("Independent", (), real(), positive(), at=real(), build=independent_normals),
        case("Normal", (), *PLACED, at=real(4)),
        case("Dirichlet", (), positive(3), at=counts([0.5, 0.5])),
        case("Categorical", (), unit(3), at=given(3)),
        case("Bernoulli", (), unit(3), at=unit(3)),
        case("Exponential", (), positive(3), at=real(3)),
        case("LogNormal", (), *PLACED, at=real(3)),
        case("Multinomial", (), 2, unit(3), at=counts([2, 1, 0])),
    ]
]
