"""All of `numpy.linalg`, on any device.

The functions have the signatures, defaults, result types and errors of NumPy 2.5, and so cover the Array API's linalg
extension. They take the arrays that `batchgemm.linalg` takes, and their results stay on the operands' device.
"""

from numpy import linalg as _numpy_linalg
from numpy.linalg import LinAlgError

from ..tracing.arrays import rule as _rule
from ._factorisations import cholesky, det, eig, eigh, eigvals, eigvalsh, qr, slogdet, svd, svdvals
from ._norms import cond, matrix_norm, matrix_rank, norm, vector_norm
from ._products import (
    cross,
    diagonal,
    matmul,
    matrix_power,
    matrix_transpose,
    multi_dot,
    outer,
    tensordot,
    trace,
    vecdot,
)
from ._solvers import inv, lstsq, pinv, solve, tensorinv, tensorsolve

__all__ = [
    "LinAlgError",
    "cholesky",
    "cond",
    "cross",
    "det",
    "diagonal",
    "eig",
    "eigh",
    "eigvals",
    "eigvalsh",
    "inv",
    "lstsq",
    "matmul",
    "matrix_norm",
    "matrix_power",
    "matrix_rank",
    "matrix_transpose",
    "multi_dot",
    "norm",
    "outer",
    "pinv",
    "qr",
    "slogdet",
    "solve",
    "svd",
    "svdvals",
    "tensordot",
    "tensorinv",
    "tensorsolve",
    "trace",
    "vecdot",
    "vector_norm",
]

# In a fused function, NumPy's own names lead here too.
for _name in set(__all__) - {"LinAlgError"}:
    _rule(getattr(_numpy_linalg, _name))(globals()[_name])
