"""Sylvester's equation, and Lyapunov's continuous and discrete ones."""

from __future__ import annotations

from functools import partial

from batchgemm_kernels.abi.schur_methods import CONTINUOUS, DISCRETE, SYLVESTER, UNCONVERGED

from ..core.arguments import Arguments, choice
from ..core.call import Call
from ..core.device import Device
from ..core.dtypes import Array
from ..core.signature import Checks, Input, Result, Routine, Signature
from ..interop.dispatch import batched
from ..planning.lapack.chunk import Chunk
from ..planning.lapack.chunking import chunked_signature
from ..planning.lapack.matrices import MatrixBatch
from ..planning.lapack.schur_methods import solve_equation
from ._faults import on_schur_form

_METHODS = {name: name for name in (None, "direct", "bilinear")}
_BILINEAR_FROM = 10  # the order from which SciPy chooses it
_SINGULAR = {
    SYLVESTER: "singular as an equation, with an eigenvalue at or near one of -b's",
    CONTINUOUS: "singular as an equation, with an eigenvalue pair whose sum is at or near zero",
    DISCRETE: "singular as an equation, with an eigenvalue pair whose product is at or near 1",
}


def _equation(given: Arguments, return_info: bool, *, method: int, only_warns: bool = True) -> Signature:
    dtype, m = given.working_type(), given.square("a", takes_numbers=True)
    n = given.square("b", takes_numbers=True) if method == SYLVESTER else m
    if given.matrix("q", takes_numbers=True) != (m, n):
        shapes = ", ".join(f"{name} has shape {given.shape(name)}" for name in given.inputs)
        raise ValueError(f"{given.routine}: {shapes}, but the matrices of q must be {m} x {n}")

    def body(chunk: Chunk, a: MatrixBatch, q: MatrixBatch, x: MatrixBatch, b: MatrixBatch | None = None) -> None:
        solve_equation(chunk, method, a, b, q, x)

    fault = partial(on_schur_form, "a", _SINGULAR[method], "without a solution that is finite")
    checks = Checks(True, return_info, fault, keeps_singular=only_warns, max_failure=UNCONVERGED)
    inputs = [Input(name, 2, dtype) for name in given.inputs]
    return chunked_signature(given, inputs, [Result("x", (m, n), dtype, replaces="q")], body, checks)


def _discrete(given: Arguments, method: str | None, return_info: bool) -> Signature:
    is_bilinear = method == "bilinear" if method else given.square("a", takes_numbers=True) >= _BILINEAR_FROM
    return _equation(given, return_info, method=DISCRETE, only_warns=is_bilinear)


_SYLVESTER = Routine("solve_sylvester", ("a", "b", "q"), partial(_equation, method=SYLVESTER))
_CONTINUOUS = Routine("solve_continuous_lyapunov", ("a", "q"), partial(_equation, method=CONTINUOUS))
_DISCRETE = Routine("solve_discrete_lyapunov", ("a", "q"), _discrete)


@batched("a", "b", "q")
def solve_sylvester(
    a: Array, b: Array, q: Array, *, out: Array = None, return_info: bool = False, device: str | Device | None = None
) -> Call:
    """Solve ``a @ x + x @ b = q``.

    Parameters
    ----------
    a : (..., m, m) array
    b : (..., n, n) array
    q : (..., m, n) array
    out, return_info, device
        See `batchgemm.linalg`. A member's code is 1 if a Schur form does not converge, which raises. It is 2 if the
        equation is singular to working precision, and the result then solves a perturbed one. It is 3, with NaN, if
        the solution overflows. Those two only warn. A `q` that is not finite gives -3.

    Returns
    -------
    (..., m, n) array

    Examples
    --------
    >>> solve_sylvester([[1.0, 2.0], [0.0, 3.0]], [[1.0]], [[6.0], [8.0]])
    array([[1.],
           [2.]])
    """
    return Call(_SYLVESTER, (a, b, q, out), (bool(return_info),), device)


@batched("a", "q")
def solve_continuous_lyapunov(
    a: Array, q: Array, *, out: Array = None, return_info: bool = False, device: str | Device | None = None
) -> Call:
    """Solve ``a @ x + x @ a^H = q``. `solve_lyapunov` is its older name.

    Parameters
    ----------
    a, q : (..., n, n) arrays
    out, return_info, device
        See `batchgemm.linalg`. The positive codes are those of `solve_sylvester`.

    Examples
    --------
    >>> solve_continuous_lyapunov([[1.0, 0.0], [0.0, 3.0]], [[2.0, 8.0], [8.0, 6.0]])
    array([[1., 2.],
           [2., 1.]])
    """
    return Call(_CONTINUOUS, (a, q, out), (bool(return_info),), device)


solve_lyapunov = solve_continuous_lyapunov


@batched("a", "q")
def solve_discrete_lyapunov(
    a: Array,
    q: Array,
    method: str | None = None,
    *,
    out: Array = None,
    return_info: bool = False,
    device: str | Device | None = None,
) -> Call:
    """Solve ``a @ x @ a^H - x + q = 0``.

    Parameters
    ----------
    a, q : (..., n, n) arrays
    method : {"direct", "bilinear"}, optional
        Both substitute in the Schur form of `a`. As in SciPy, a singular equation raises with "direct", which is the
        default below n = 10, and only warns with "bilinear".
    out, return_info, device
        See `batchgemm.linalg`. The positive codes are those of `solve_sylvester`.

    Examples
    --------
    >>> solve_discrete_lyapunov([[0.5, 0.0], [0.0, 0.0]], [[3.0, 1.0], [1.0, 2.0]])
    array([[4., 1.],
           [1., 2.]])
    """
    known = choice("solve_discrete_lyapunov", "method", method.lower() if isinstance(method, str) else method, _METHODS)
    return Call(_DISCRETE, (a, q, out), (known, bool(return_info)), device)
