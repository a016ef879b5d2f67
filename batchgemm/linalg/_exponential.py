"""The matrix exponential."""

from __future__ import annotations

from ..core.arguments import Arguments
from ..core.call import Call
from ..core.device import Device
from ..core.dtypes import Array
from ..core.signature import Checks, Input, Result, Routine, Signature
from ..interop.dispatch import batched
from ..planning.lapack import exponential
from ..planning.lapack.chunk import Chunk
from ..planning.lapack.chunking import chunked_signature
from ..planning.lapack.matrices import MatrixBatch


def _expm(given: Arguments, return_info: bool) -> Signature:
    dtype, n = given.working_type(widens_integers=True), given.square("A", takes_numbers=True)

    def body(chunk: Chunk, A: MatrixBatch, x: MatrixBatch) -> None:
        if n:
            exponential.expm(chunk, A, x)

    checks = Checks(finite=False, return_info=return_info, spreads_nan=True)
    return chunked_signature(given, [Input("A", 2, dtype)], [Result("x", (n, n), dtype, replaces="A")], body, checks)


_EXPM = Routine("expm", ("A",), _expm)


@batched("A")
def expm(A: Array, *, out: Array = None, return_info: bool = False, device: str | Device | None = None) -> Call:
    """Compute each matrix's exponential. A member that is not finite gives NaN.

    Examples
    --------
    >>> expm([[0.0, 2.0], [0.0, 0.0]])
    array([[1., 2.],
           [0., 1.]])
    """
    return Call(_EXPM, (A, out), (bool(return_info),), device)
