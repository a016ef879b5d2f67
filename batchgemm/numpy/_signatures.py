"""NumPy's rules for shapes, types and failures, laid over the signatures of `batchgemm.linalg`.

A signature is made once for each key, so these rules cost a repeated call nothing. They also hold for Dask arrays and
in fused functions.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.linalg import LinAlgError

from batchgemm_kernels.abi.lapack_params import HERMITIAN, Task

from ..core.arguments import Arguments
from ..core.call import Call
from ..core.dtypes import Array, DType, Shape
from ..core.signature import Checks, Routine, Signature
from ..interop.dispatch import batched
from ..linalg._faults import unconverged
from ..planning.lapack.chunk import Chunk
from ..planning.lapack.chunking import Body, chunked_signature
from ..planning.lapack.matrices import MatrixBatch
from ..tracing.trace import is_half

SVD_CHECKS = Checks(finite=True, return_info=False, fault=unconverged, numpy_message="SVD did not converge")
ONLY_NAN = Checks(finite=False, return_info=False)  # A failed member's results are NaN, and the call does not wait.


def routine(name: str, *inputs: str) -> Callable[[Callable[..., Signature]], Callable[..., Any]]:
    """Makes of a signature the function that calls it. That takes the inputs, and then the signature's options."""

    def decorate(signature: Callable[..., Signature]) -> Callable[..., Any]:
        made, count = Routine(f"linalg.{name}", inputs, signature), len(inputs)

        @batched()
        def call(*arguments: Array) -> Call:
            return Call(made, arguments[:count], arguments[count:], None)

        return call

    return decorate


def check_matrices(routine: str, name: str, shape: Shape, *, square: bool = False) -> None:
    if len(shape) < 2:
        raise LinAlgError(f"{routine}: {name} has shape {shape}. Array must be at least two-dimensional.")
    if square and shape[-2] != shape[-1]:
        raise LinAlgError(f"{routine}: {name} has shape {shape}. Last 2 dimensions of the array must be square.")


def floating_type(dtype: DType, has_float64: bool) -> DType:
    """As in dpnp, integers count as the widest real type of the device."""
    return np.dtype("d" if has_float64 else "f") if dtype.kind in "biu" else dtype


def with_floating_types(given: Arguments) -> Arguments:
    inputs = {
        name: layout._replace(dtype=floating_type(layout.dtype, given.has_float64))
        for name, layout in given.inputs.items()
    }
    return replace(given, inputs=inputs)


def checked(given: Arguments, *, square: bool = False) -> Arguments:
    """The arguments as a factorisation takes them."""
    check_matrices(given.routine, "a", given.shape("a"), square=square)
    for name, layout in given.inputs.items():
        if is_half(layout.dtype):
            raise TypeError(f"{given.routine}: {name} is {layout.dtype}, which is unsupported in linalg. Use float32.")
    return with_floating_types(given)


def signature_of(function: Any, given: Arguments, **keywords: object) -> Signature:
    """That of a routine of `batchgemm.linalg`. The caller replaces its checks."""
    call: Call = function.describe(*[None] * len(given.inputs), return_info=True, **keywords)
    return call.routine.signature(given, *call.options)


def with_body(given: Arguments, signature: Signature, body: Body) -> Signature:
    return chunked_signature(
        given, signature.inputs, signature.results, body, signature.checks, assemble=signature.assemble
    )


def of_lower_triangle(given: Arguments, signature: Signature) -> Signature:
    """The routine then gets the Hermitian matrix that has the lower triangle of `a`."""

    def body(chunk: Chunk, a: MatrixBatch, **results: MatrixBatch) -> None:
        assert signature.body is not None
        whole = chunk.temporary("hermitian", a.rows, a.cols, a.dtype)
        chunk.copy(whole, a, Task(above=0, mirror=HERMITIAN))
        signature.body(chunk, a=whole, **results)

    return with_body(given, signature, body)


def check_right_hand_sides(given: Arguments, error: type[Exception], words: str) -> None:
    a, b = given.shape("a"), given.shape("b")
    if b[-2:][:1] != a[-2:-1]:
        hint = " A stack of vectors is b[..., None]." if b[-1:] == a[-2:-1] else ""
        raise error(f"{given.routine}: a has shape {a} but b has shape {b}. {words}{hint}")
