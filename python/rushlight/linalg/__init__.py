"""Linear algebra on batches of matrices.

Factorisations and solvers run on the host, whatever the tensor's device: `qr`, `eigh` and `svd` through NumPy's LAPACK,
and the others in the core. Norms and products stay on the device. Everything is differentiable to any order.
"""

from rushlight._core import LinAlgError, matmul

from ._factorisations import cholesky, eigh, eigvalsh, qr, svd, svdvals
from ._norms import cond, matrix_norm, norm, vector_norm
from ._products import cross, diagonal, matrix_exp, matrix_power, multi_dot, vecdot
from ._solvers import det, inv, lstsq, matrix_rank, pinv, slogdet, solve, solve_triangular

__all__ = [
    "LinAlgError",
    "cholesky",
    "cond",
    "cross",
    "det",
    "diagonal",
    "eigh",
    "eigvalsh",
    "inv",
    "lstsq",
    "matmul",
    "matrix_exp",
    "matrix_norm",
    "matrix_power",
    "matrix_rank",
    "multi_dot",
    "norm",
    "pinv",
    "qr",
    "slogdet",
    "solve",
    "solve_triangular",
    "svd",
    "svdvals",
    "vecdot",
    "vector_norm",
]
