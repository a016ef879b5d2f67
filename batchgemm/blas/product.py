"""The signature that `gemm`, `matmul`, `gemv` and `grouped_gemm` share."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from batchgemm_kernels.abi.gemm_params import Types

from ..core.arguments import Arguments, broadcast_batch
from ..core.dtypes import DType, Shape, dtype_named
from ..core.launch import Address, Constant, View
from ..core.layout import dense_layout
from ..core.program import Program
from ..core.scalars import Scalar, scalar_kind
from ..core.signature import Input, Operands, Result, Signature
from ..planning.copying import add_copy
from ..planning.gemm.descriptor import Fusion, GemmDescriptor
from ..planning.gemm.product import add_product
from ..planning.gemm.promotion import product_types
from ..planning.gemm.step import GemmAddresses
from ..planning.options import Options
from ..tracing.expressions import number_kind
from .fused import (
    AUXILIARY,
    NOT_FUSED,
    Fused,
    auxiliary_input,
    broadcast_input,
    check_types,
    summed_batch_axes,
    whole_batch_reason,
)

_INT64 = np.dtype("int64")


class Product(NamedTuple):
    """alpha op(a) op(b) + beta c. A vector counts as one row on the left, and as one column elsewhere."""

    op_a: str = "N"
    op_b: str = "N"
    alpha: Scalar = 1
    beta: Scalar = 0
    out_dtype: DType | None = None
    options: Options | None = None
    fused: Fused = NOT_FUSED
    a_is_vector: bool = False
    b_is_vector: bool = False
    b_name: str = "b"
    c_name: str = "c"
    sums_follow_out: bool = True  # or else the product is computed in its own type, and cast to that of `out`

    def types(self, given: Arguments) -> Types:
        names = {self.b_name: "b", self.c_name: "c"}
        dtypes = {names.get(name, name): layout.dtype for name, layout in given.inputs.items()}
        if given.out is not None:
            if self.out_dtype is not None and self.out_dtype != given.out.dtype:
                raise TypeError(f"{given.routine}: out is {given.out.dtype} but out_dtype is {self.out_dtype}")
            dtypes["out"] = given.out.dtype
        elif self.out_dtype is not None:
            dtypes["out_dtype"] = self.out_dtype
        scalars = (
            ("alpha", scalar_kind(self.alpha).type),
            ("beta", scalar_kind(self.beta).type),
            ("the epilogue", number_kind(self.fused.activation)),
        )
        types = product_types(
            given.routine, tuple(dtypes.items()), scalars, reads_c=bool(self.beta), sums_follow_out=self.sums_follow_out
        )
        if not given.has_float64 and "float64" in (types.result.real.name, types.out.real.name):
            raise TypeError(
                f"{given.routine}: this product needs float64, which {given.device} lacks. Use float32 or complex64."
            )
        check_types(given, self.fused, types)
        return types

    def signature(self, given: Arguments, m: int, n: int, k: int) -> Signature:
        """The inner sizes have been checked."""
        core = tuple(size for size, is_absent in ((m, self.a_is_vector), (n, self.b_is_vector)) if not is_absent)
        inputs = [Input("a", 1 if self.a_is_vector else 2), Input(self.b_name, 1 if self.b_is_vector else 2)]
        sum_over: tuple[int, ...] = ()
        if self.fused.sum_over:
            batch = broadcast_batch(given.routine, {name: given.shape(name)[:-2] for name in "ab"})
            sum_over = summed_batch_axes(given.routine, self.fused.sum_over, batch)
            kept = tuple(extent for axis, extent in enumerate(batch) if axis not in sum_over)
            inputs = [operand._replace(batch=kept) for operand in inputs]
        if self.c_name in given.inputs:
            inputs.append(broadcast_input(given, self.c_name, core))
        inputs += [auxiliary_input(given, name, core) for name in AUXILIARY if name in given.inputs]
        types = self.types(given)
        return Signature(
            summary=f"{given.routine} {self.op_a}{self.op_b}, m={m} n={n} k={k}",
            inputs=tuple(inputs),
            results=(self._result(given, core, types),),
            plan=lambda program, operands: self._plan(program, operands, types, sum_over),
            out_widens_batch=True,
            needs_whole_batch=whole_batch_reason(self.fused),
        )

    def _result(self, given: Arguments, core: Shape, types: Types) -> Result:
        if self.fused.interleaves and given.out is not None:
            raise ValueError(f"{given.routine}: epilogue.interleave lays out a new result, but out was given")
        return Result(
            "out",
            core,
            dtype_named(types.out.name),
            replaces=self.c_name,
            keeps_rest="sizes" in given.inputs and given.out is not None,
            memory_order="interleaved" if self.fused.interleaves else "rows",
        )

    def _plan(self, program: Program, operands: Operands, types: Types, sum_over: tuple[int, ...]) -> None:
        views = operands.views
        a, b, c, out = views["a"], views[self.b_name], views.get(self.c_name), views["out"]
        if "sizes" in views and not operands.signature.results[0].keeps_rest:
            add_copy(program, out, None)  # a new result is zero outside each member's own size
        if self.b_is_vector:
            b, c, out = b.with_new_axis(-1), c and c.with_new_axis(-1), out.with_new_axis(-1)
        if self.a_is_vector:
            a, out = a.with_new_axis(-2), out.with_new_axis(-2)
        aux = {name: _as_matrices(name, views[name]) for name in AUXILIARY if name in views}
        for name, point in self.fused.zero_points:
            aux[name] = View(Address(Constant(np.array(point, _INT64).tobytes())), dense_layout((), _INT64, 8))
        fusion = Fusion(
            aux_tensors=tuple((name, aux[name].layout) for name in sorted(aux)),
            activation=self.fused.activation,
            filters_a=self.fused.filters_a,
            sum_over=sum_over,
        )
        descriptor = GemmDescriptor(
            program.routine,
            program.device,
            a=a.layout,
            b=b.layout,
            c=c and c.layout,
            out=out.layout,
            op_a=self.op_a,
            op_b=self.op_b,
            alpha=scalar_kind(self.alpha),
            beta=scalar_kind(self.beta),
            types=types,
            options=self.options,
            fusion=fusion,
        )
        aux_addresses = {name: view.address for name, view in aux.items()}
        addresses = GemmAddresses(a.address, b.address, (c or out).address, out.address, aux_addresses)
        add_product(program, descriptor, addresses, self.alpha, self.beta)


def _as_matrices(name: str, view: View) -> View:
    """Values for each member become 1 x 1 matrices. m, n and k then lie a column's stride apart."""
    if name == "sizes":
        return view.sliced(-1, range(1)).with_new_axis(-2)
    return view.with_new_axis(-1).with_new_axis(-1) if name in ("alpha", "beta") else view
