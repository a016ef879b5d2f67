"""The general matrix product: `gemm` and `matmul`."""

from __future__ import annotations

from numpy.typing import DTypeLike

from ..core.arguments import Arguments, read_op
from ..core.call import Call
from ..core.device import Device
from ..core.dtypes import Array, DType, Shape
from ..core.scalars import Number, RuntimeScalar, runtime_scalars
from ..core.signature import Routine, Signature
from ..interop.dispatch import batched
from ..planning.options import Options
from ..tracing.epilogue import Epilogue
from .arguments import is_array, read_dtype, read_options, read_scalars
from .fused import AUXILIARY, NOT_FUSED, Fused, read_fused
from .product import Product

_PLAIN_SCALARS = (int, float, complex, type(None))


def _matrix_after(given: Arguments, name: str, op: str) -> Shape:
    shape = given.shape(name)
    if len(shape) < 2:
        hint = " matmul takes vectors." if shape else ""
        raise ValueError(f"{given.routine}: {name} has shape {shape}, which is not a matrix or a stack of them.{hint}")
    return shape[-2:] if op == "N" else shape[:-3:-1]


def product_sizes(given: Arguments, op_a: str, op_b: str) -> tuple[int, int, int]:
    """m, n and k."""
    (m, k), (rows_of_b, n) = _matrix_after(given, "a", op_a), _matrix_after(given, "b", op_b)
    if k == rows_of_b:
        return m, n, k
    message = f"op(a) is {m} x {k} but op(b) is {rows_of_b} x {n}; the inner sizes {k} and {rows_of_b} differ."
    if m == rows_of_b or n == k:
        name, op = ("trans_a", op_a) if m == rows_of_b else ("trans_b", op_b)
        message += f' Did you mean {name}="{"T" if op == "N" else "N"}"?'
    raise ValueError(f"{given.routine}: {message}")


def gemm_signature(
    given: Arguments,
    op_a: str,
    op_b: str,
    scalars: tuple[RuntimeScalar, RuntimeScalar],
    out_dtype: DType | None = None,
    options: Options | None = None,
    fused: Fused = NOT_FUSED,
) -> Signature:
    return Product(op_a, op_b, *scalars, out_dtype, options, fused).signature(given, *product_sizes(given, op_a, op_b))


def _matmul_signature(given: Arguments) -> Signature:
    a, b = given.shape("a"), given.shape("b")
    for name, shape in ("a", a), ("b", b):
        if not shape:
            raise ValueError(f"matmul: {name} has shape (), which is not a matrix or a stack of them.")
    m, k = a[-2:] if len(a) > 1 else (1, a[0])
    rows_of_b, n = b[-2:] if len(b) > 1 else (b[0], 1)
    if k != rows_of_b:
        raise ValueError(f"matmul: a has shape {a} but b has shape {b}; the inner sizes {k} and {rows_of_b} differ.")
    return Product(a_is_vector=len(a) == 1, b_is_vector=len(b) == 1, sums_follow_out=False).signature(given, m, n, k)


# A plain product does not pay for looking at the arrays that it lacks.
GEMM = Routine("gemm", ("a", "b", "c"), gemm_signature, optional=("c",))
_FUSED_GEMM = Routine("gemm", ("a", "b", "c"), gemm_signature, AUXILIARY, optional=("c",))
_MATMUL = Routine("matmul", ("a", "b"), _matmul_signature)


def gemm_call(
    routine: Routine,
    arrays: tuple[Array, Array, Array | None, Array | None],
    auxiliary: dict[str, Array],
    *,
    alpha: Number | Array,
    beta: Number | Array | None,
    trans_a: str | int,
    trans_b: str | int,
    out_dtype: DTypeLike,
    options: Options | None,
    device: str | Device | None,
    fused: Fused = NOT_FUSED,
) -> Call:
    """`arrays` are a, b, c and out. alpha and beta join the `auxiliary` arrays, if the routine has any."""
    name, (a, b, c, out) = routine.name, arrays
    if routine.auxiliary:
        if is_array(beta):
            if c is None:
                raise ValueError(f"{name}: beta was given but there is no c")
            auxiliary["beta"], beta = beta, 1
        if is_array(alpha):
            auxiliary["alpha"], alpha = alpha, 1
    scalars = read_scalars(name, c is not None, alpha, beta)
    key = (
        read_op(name, "trans_a", trans_a),
        read_op(name, "trans_b", trans_b),
        runtime_scalars(*scalars),
        None if out_dtype is None else read_dtype(name, out_dtype),
        None if options is None else read_options(name, options),
        fused,
    )
    inputs = (a, b, c, *map(auxiliary.get, routine.auxiliary), out) if routine.auxiliary else arrays
    return Call(routine, inputs, key, device, scalars)


@batched("a", "b", "c")
def gemm(
    a: Array,
    b: Array,
    c: Array | None = None,
    *,
    alpha: Number | Array = 1,
    beta: Number | Array | None = None,
    trans_a: str | int = "N",
    trans_b: str | int = "N",
    out: Array | None = None,
    out_dtype: DTypeLike = None,
    epilogue: Epilogue | None = None,
    filter_a: str | None = None,
    zero_points: tuple[Array, Array] | None = None,
    sum_over: int | tuple[int, ...] | None = None,
    options: Options | None = None,
    device: str | Device | None = None,
) -> Call:
    """Compute ``alpha * op(a) @ op(b) + beta * c`` for every member of a batch.

    Parameters
    ----------
    a, b : array
        The last two axes are the matrix. Those before them are batch axes, and broadcast.
    c : array, optional
        Only read, and broadcast against the product. It needs `beta`.
    alpha, beta : number or array
        With ``alpha == 0``, `a` and `b` are not read. With ``beta == 0``, `c` is not. An array has one value, or one
        for each member, and is read on the device.
    trans_a, trans_b : {"N", "T", "C"} or {0, 1, 2}
        Whether `op` does nothing, transposes, or transposes and conjugates.
    out : array, optional
        Where to write the result. ``out=c`` updates in place.
    out_dtype : dtype, optional
        The result's type. By default it is the promoted type of the operands.
    epilogue : Epilogue, optional
        A bias and an activation, applied in the same kernel.
    filter_a : {"relu"}, optional
        Negative elements of `a` count as zero.
    zero_points : pair of int or array, optional
        Subtracted from the integers of `op(a)` and of `op(b)`: one value, or one for each row and each column.
    sum_over : int or tuple of int, optional
        Batch axes along which the products are added up, as by ``(a @ b).sum(sum_over)``.
    options : Options, optional
        A choice of kernel.
    device : str, optional
        Where NumPy operands, or the chunks of Dask arrays, are to run: "gpu", "cpu", or one of `devices` or its id.
        They stream through it in pieces, and the result is on the host.

    Returns
    -------
    array
        `out`, or a new array of the operands' kind on their device. On a device it may still be being computed.

    Examples
    --------
    >>> gemm([[1.0, 2.0]], [[3.0, 4.0]], [[1.0]], beta=-1, trans_b="T")
    array([[10.]])
    """
    routine, fused = GEMM, NOT_FUSED
    auxiliary: dict[str, Array] = {}
    has_plain_scalars = type(alpha) in _PLAIN_SCALARS and type(beta) in _PLAIN_SCALARS
    if not (has_plain_scalars and epilogue is filter_a is zero_points is sum_over is None):
        routine = _FUSED_GEMM
        fused, auxiliary = read_fused("gemm", epilogue, filter_a, zero_points, sum_over)
    return gemm_call(
        routine,
        (a, b, c, out),
        auxiliary,
        alpha=alpha,
        beta=beta,
        trans_a=trans_a,
        trans_b=trans_b,
        out_dtype=out_dtype,
        options=options,
        device=device,
        fused=fused,
    )


@batched("a", "b")
def matmul(a: Array, b: Array, out: Array | None = None, *, device: str | Device | None = None) -> Call:
    """Compute ``a @ b`` by the rules of `numpy.matmul`: broadcasting, vectors and type promotion.

    Parameters
    ----------
    a, b : array
        Matrices, stacks of matrices, or vectors.
    out : array, optional
        Where to write the result.
    device : str, optional
        As for `gemm`.

    Returns
    -------
    array
        `out`, or a new array of the operands' kind on their device.

    Examples
    --------
    >>> matmul([[1, 2], [3, 4]], [1, 1])
    array([3, 7])
    """
    return Call(_MATMUL, (a, b, out), (), device)
