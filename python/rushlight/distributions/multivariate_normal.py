"""The multivariate normal distribution."""

import math

import rushlight as rl
from rushlight._core import Tensor

from . import _sampling, constraints
from .distribution import Distribution, Shape
from .utils import lazy_property, only_given


class MultivariateNormal(Distribution):
    """A Gaussian over vectors, given by its covariance, its precision, or the covariance's Cholesky factor."""

    arg_constraints = {
        "loc": constraints.real_vector,
        "covariance_matrix": constraints.positive_definite,
        "precision_matrix": constraints.positive_definite,
        "scale_tril": constraints.lower_cholesky,
    }
    support = constraints.real_vector
    has_rsample = True

    def __init__(
        self,
        loc: Tensor,
        covariance_matrix: Tensor | None = None,
        precision_matrix: Tensor | None = None,
        scale_tril: Tensor | None = None,
        validate_args: bool | None = None,
    ) -> None:
        name, matrix = only_given(
            covariance_matrix=covariance_matrix, precision_matrix=precision_matrix, scale_tril=scale_tril
        )
        if loc.ndim == 0 or matrix.ndim < 2 or matrix.size(-1) != matrix.size(-2):
            raise ValueError(
                f"MultivariateNormal needs loc (..., n) and {name} (..., n, n), "
                f"not {tuple(loc.shape)} and {tuple(matrix.shape)}"
            )
        shape = rl.broadcast_shapes(loc.shape, matrix.shape[:-1])
        # The matrix is checked and factorised before it is broadcast, so a batch that shares one pays for one.
        self.loc = loc.expand(shape)
        setattr(self, name, matrix)
        super().__init__(shape[:-1], shape[-1:], validate_args)
        setattr(self, name, matrix.expand(*shape, -1))
        if precision_matrix is not None:
            matrix = rl.linalg.inv(matrix)
        self._factor = matrix if scale_tril is not None else rl.linalg.cholesky(matrix)

    @lazy_property
    def scale_tril(self) -> Tensor:
        """The lower-triangular `L` for which `L @ L.mT` is the covariance."""
        return self._factor.expand(*self.loc.shape, -1)

    @lazy_property
    def covariance_matrix(self) -> Tensor:
        """The covariance of each pair of coordinates."""
        return (self._factor @ self._factor.mT).expand(*self.loc.shape, -1)

    @lazy_property
    def precision_matrix(self) -> Tensor:
        """The inverse of the covariance."""
        whitening = self._whitening()
        return (whitening.mT @ whitening).expand(*self.loc.shape, -1)

    @property
    def mean(self) -> Tensor:
        return self.loc

    @property
    def mode(self) -> Tensor:
        return self.loc

    @property
    def variance(self) -> Tensor:
        return self._factor.square().sum(-1).expand(self.loc.shape)

    def rsample(self, sample_shape: Shape = ()) -> Tensor:
        noise = _sampling.normal(self._extended_shape(sample_shape), self.loc)
        return self.loc + (noise.unsqueeze(-2) @ self._factor.mT).squeeze(-2)

    def log_prob(self, value: Tensor) -> Tensor:
        self._validate_sample(value)
        return (self.loc.size(-1) - self._squared_distance(value)) / 2 - self.entropy()

    def entropy(self) -> Tensor:
        log_volume = self._factor.diagonal(0, -2, -1).log().sum(-1)
        return (log_volume + self.loc.size(-1) * math.log(2 * math.pi * math.e) / 2).expand(self.batch_shape)

    def _whitening(self) -> Tensor:
        identity = rl.eye(self.loc.size(-1), dtype=self._factor.dtype, device=self._factor.device)
        return rl.linalg.solve_triangular(self._factor, identity, upper=False)

    def _squared_distance(self, value: Tensor) -> Tensor:
        """The square of the Mahalanobis distance from the mean."""
        offset, whitening = value - self.loc, self._whitening()
        dtype = rl.result_type(offset, whitening)
        return (offset.to(dtype).unsqueeze(-2) @ whitening.to(dtype).mT).square().sum((-2, -1))
