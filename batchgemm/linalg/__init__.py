"""SciPy's `linalg` for stacks of matrices, on any device.

Every routine takes batch axes before the last two, and broadcasts them. They share these arguments:

overwrite_a, overwrite_b : bool
    Let a result take that operand's place, if it fits there.
check_finite : bool
    Raise `ValueError` if an operand holds an infinity or NaN.
out : array, or a tuple of them like the result
    Of exactly the result's shape and type.
return_info : bool
    Return ``(result, info)``, and neither wait, raise for a member, nor warn. `info` is an int32 array with one code
    for each member: 0, LAPACK's positive code, or -1 or -2 if the first or second operand is not finite.
device : str, optional
    Where NumPy operands, or the chunks of Dask arrays, are to run: "gpu", "cpu", or one of `batchgemm.devices` or its
    id. They stream through it in pieces, and the result is on the host.
"""

from numpy.linalg import LinAlgError

from ..call.errors import warning_class as _warning_class
from . import blas
from ._banded import solve_banded, solveh_banded
from ._cholesky import cho_factor, cho_solve, cholesky
from ._eig import eig, eigvals
from ._eigh import eigh, eigvalsh
from ._exponential import expm
from ._least_squares import lstsq, pinv
from ._lu import det, lu, lu_factor, lu_solve, slogdet
from ._matrix_equations import solve_continuous_lyapunov, solve_discrete_lyapunov, solve_lyapunov, solve_sylvester
from ._matrix_functions import fractional_matrix_power, logm, sqrtm
from ._missing import no_attribute as _no_attribute
from ._norms import norm
from ._polar import pinvh, polar
from ._qr import qr
from ._schur import hessenberg, schur
from ._solvers import inv, solve, solve_triangular
from ._svd import svd, svdvals
from ._tridiagonal import eigh_tridiagonal, eigvalsh_tridiagonal
from .blas import get_blas_funcs

__all__ = [
    "LinAlgError",
    "LinAlgWarning",
    "blas",
    "cho_factor",
    "cho_solve",
    "cholesky",
    "det",
    "eig",
    "eigh",
    "eigh_tridiagonal",
    "eigvals",
    "eigvalsh",
    "eigvalsh_tridiagonal",
    "expm",
    "fractional_matrix_power",
    "get_blas_funcs",
    "hessenberg",
    "inv",
    "logm",
    "lstsq",
    "lu",
    "lu_factor",
    "lu_solve",
    "norm",
    "pinv",
    "pinvh",
    "polar",
    "qr",
    "schur",
    "slogdet",
    "solve",
    "solve_banded",
    "solve_continuous_lyapunov",
    "solve_discrete_lyapunov",
    "solve_lyapunov",
    "solve_sylvester",
    "solve_triangular",
    "solveh_banded",
    "sqrtm",
    "svd",
    "svdvals",
]


def __getattr__(name: str) -> type[Warning]:
    if name == "LinAlgWarning":
        return _warning_class()
    raise _no_attribute(name)
