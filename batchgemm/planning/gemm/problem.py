"""A product as the kernels see it: sizes and strides, with ops and broadcasting folded in."""

from __future__ import annotations

import itertools
import math
from dataclasses import replace
from functools import lru_cache
from typing import Any, NamedTuple

from batchgemm_kernels.abi.gemm_features import (
    AuxParams,
    AuxStrides,
    BatchReduce,
    BatchStrides,
    Features,
    ProblemShape,
    Strides,
    Triangle,
)
from batchgemm_kernels.abi.gemm_params import BATCH_AXES, Product, Types, Work
from batchgemm_kernels.abi.scalars import GRANULE, SCALAR_TYPES, ScalarType

from ...core.arithmetic import ceil_div, round_up
from ...core.layout import TensorLayout, merge_batch_axes
from .descriptor import PLAIN, Fusion, GemmDescriptor, Shapes

NO_FEATURES = Features()
_NO_AUX = AuxParams()


class OperandLayout(NamedTuple):
    row_stride: int  # bytes
    col_stride: int
    batch: tuple[int, ...]  # a stride for each of the problem's batch axes
    alignment: int  # of the first element
    conjugate: bool = False

    def transposed(self) -> OperandLayout:
        return OperandLayout(self.col_stride, self.row_stride, self.batch, self.alignment, self.conjugate)

    def is_aligned(self, size: int) -> bool:
        """Whether every row starts at a multiple of `size` bytes."""
        return math.gcd(self.alignment, self.row_stride, *self.batch) % size == 0

    def elements_are_aligned(self, size: int) -> bool:
        """Whether every element starts at a multiple of `size` bytes."""
        return math.gcd(self.alignment, self.row_stride, self.col_stride, *self.batch) % size == 0

    def is_row_major(self, rows: int, cols: int) -> bool:
        """Whether a matrix of this shape is best read along its rows."""
        return rows == 1 or (cols > 1 and abs(self.col_stride) <= abs(self.row_stride))

    def is_dense(self, rows: int, cols: int, size: int) -> bool:
        """Whether row-major members of this shape follow each other with no gap."""
        has_dense_rows = self.col_stride == size and (rows == 1 or self.row_stride == cols * size)
        return has_dense_rows and self.batch[0] == rows * cols * size

    def max_chunk(self, size: int, *, flat: bool) -> int:
        """How many elements of a row can move at once. With `flat`, dense members count as one long row."""
        if self.col_stride != size and not flat:
            return 1
        strides = self.batch[1:] if flat else (self.row_stride, *self.batch)
        return max(math.gcd(GRANULE, self.alignment, *strides) // size, 1)

    def strides(self) -> Strides:
        return Strides(self.row_stride, self.col_stride, *self.batch[:BATCH_AXES])


class SummedAxis(NamedTuple):
    """A batch axis that a batch-reduce product sums over."""

    extent: int
    a_stride: int
    b_stride: int


_NO_AXIS = SummedAxis(1, 0, 0)


class Problem(NamedTuple):
    m: int
    n: int
    k: int
    batch: tuple[int, ...]  # extents, fastest first; there is at least one
    a: OperandLayout
    b: OperandLayout
    c: OperandLayout
    out: OperandLayout
    types: Types
    reads_c: bool
    real_alpha: bool
    real_beta: bool
    features: Features = NO_FEATURES
    aux_tensors: tuple[OperandLayout, ...] = ()  # in the order of `features.aux_tensors`
    terms: tuple[SummedAxis, ...] = ()  # the axes of a batch-reduce
    triangle: Triangle = Triangle()

    def transposed(self) -> Problem:
        """out^T = b^T a^T, which is the same memory. The launch must swap the addresses of a and b."""
        triangle = self.triangle
        return self._replace(
            m=self.n,
            n=self.m,
            a=self.b.transposed(),
            b=self.a.transposed(),
            c=self.c.transposed(),
            out=self.out.transposed(),
            types=self.types.transposed(),
            features=_transposed_features(self.features),
            aux_tensors=tuple(aux if name == "sizes" else aux.transposed() for name, aux in self._named_aux_tensors()),
            terms=tuple(SummedAxis(axis.extent, axis.b_stride, axis.a_stride) for axis in self.terms),
            triangle=triangle._replace(uplo=-triangle.uplo) if triangle.uplo else triangle,
        )

    def oriented(self) -> Problem:
        """The problem or its transpose, whichever has a row-major `out`: the GPU kernels write along rows."""
        is_column_major = self.m > 1 and abs(self.out.row_stride) < abs(self.out.col_stride)
        return self.transposed() if is_column_major else self

    def _named_aux_tensors(self) -> list[tuple[str, OperandLayout]]:
        return [(name, aux) for (name, _), aux in zip(self.features.aux_tensors, self.aux_tensors, strict=False)]

    def with_features(self, **changes: Any) -> Problem:
        if changes.items() <= vars(self.features).items():
            return self
        return self._replace(features=replace(self.features, **changes))

    def with_batch(self, batch: tuple[int, ...]) -> Problem:
        # Every new batch count comes here twice, and `_replace` is three times slower.
        fields: list[Any] = list(self)
        fields[_BATCH_FIELD] = batch
        return Problem._make(fields)

    @property
    def compiled_features(self) -> Features:
        """The features that make a difference to the code, so that a product and its transpose share a kernel."""
        features = self.features
        if features.is_transposed and "sizes" not in dict(features.aux_tensors):
            return replace(features, is_transposed=False)
        return features

    def into_workspace(self, rows: int, cols: int) -> Problem:
        """If K is split, the product that writes raw sums to the workspace, in partial tiles of `rows` x `cols`."""
        if not self.features.split_k:
            return self
        accumulator = self.types.accumulator
        pitch = round_up(cols * accumulator.size, GRANULE)
        batch_strides = (rows * pitch,) + (0,) * (len(self.batch) - 1)
        workspace = OperandLayout(pitch, accumulator.size, batch_strides, alignment=GRANULE)
        raw = self._replace(
            c=workspace,
            out=workspace,
            types=replace(self.types, c=accumulator, out=accumulator, result=accumulator),
            reads_c=False,
            real_alpha=True,
            real_beta=True,
            aux_tensors=(),
        )
        return raw.with_features(aux_tensors=(), aux_is_aligned=True, activation=(), has_triangle=False)

    def unaligned(self) -> Problem:
        """The same problem, with no promise of alignment beyond the size of an element."""

        def loosened(layout: OperandLayout, scalar: ScalarType) -> OperandLayout:
            return layout._replace(alignment=min(layout.alignment, scalar.size))

        return self._replace(
            a=loosened(self.a, self.types.a),
            b=loosened(self.b, self.types.b),
            c=loosened(self.c, self.types.c),
            out=loosened(self.out, self.types.out),
        )

    @property
    def batch_reduce_count(self) -> int:
        """The members that are summed into one result."""
        return math.prod([axis.extent for axis in self.terms]) if self.terms else 1

    @property
    def total_k(self) -> int:
        """The products in one sum."""
        return self.k * self.batch_reduce_count if self.terms else self.k

    @property
    def has_whole_k(self) -> bool:
        """Whether every work tile sums the same k, in one stretch."""
        return not (self.terms or self.features.split_k or self.features.is_ragged)

    @property
    def members(self) -> int:
        """The members that one launch computes."""
        return math.prod(self.batch[:BATCH_AXES])

    @property
    def member_flops(self) -> int:
        return 2 * self.m * self.n * self.total_k * self.types.accumulator.parts**2

    @property
    def member_bytes(self) -> int:
        types = self.types
        inputs = self.total_k * (self.m * types.a.size + self.n * types.b.size)
        per_result = types.out.size + types.c.size if self.reads_c else types.out.size
        return inputs + self.m * self.n * per_result

    @property
    def elements_are_aligned(self) -> bool:
        types = self.types
        return (
            self.a.elements_are_aligned(types.a.size)
            and self.b.elements_are_aligned(types.b.size)
            and self.out.elements_are_aligned(types.out.size)
            and (not self.reads_c or self.c.elements_are_aligned(types.c.size))
        )

    @property
    def lines_are_aligned(self) -> bool:
        """Whether every operand has dense rows, or dense columns, that start at multiples of 16 bytes."""
        types = self.types
        operands = [(self.a, types.a), (self.b, types.b), (self.out, types.out)]
        if self.reads_c:
            operands.append((self.c, types.c))
        return all(
            any(view.col_stride == scalar.size and view.is_aligned(GRANULE) for view in (layout, layout.transposed()))
            for layout, scalar in operands
        )

    def work(self, tiles: int, max_groups: int) -> Work:
        middle = self.batch[1] if len(self.batch) > 1 else 1
        return Work(tiles, ceil_div(tiles, max_groups), self.batch[0], middle)

    def _k_pitch(self, kc: int) -> int:
        """In a batch-reduce, each member's K is padded to whole K blocks."""
        return round_up(self.k, kc) if self.terms else self.k

    def product(self, kc: int = 1) -> Product:
        """The main parameters, for a kernel whose K blocks are `kc` long."""
        return Product(
            m=self.m,
            n=self.n,
            k=self._k_pitch(kc) * self.batch_reduce_count,
            a=self.a.strides(),
            b=self.b.strides(),
            c=self.c.strides(),
            out=self.out.strides(),
            one_batch_axis=len(self.batch) == 1,
            conjugate_a=self.a.conjugate,
            conjugate_b=self.b.conjugate,
            conjugate_c=self.c.conjugate,
            reads_c=self.reads_c,
            real_alpha=self.real_alpha,
            real_beta=self.real_beta,
        )

    def sent_aux(self, kc: int = 1) -> AuxParams:
        """`aux`, but blank for a plain product, whose launch does not send it."""
        return _NO_AUX if self.features.is_plain else self.aux(kc)

    def aux(self, kc: int = 1) -> AuxParams:
        pitch = self._k_pitch(kc)
        inner, middle, outer = self.terms + (_NO_AXIS,) * (BATCH_AXES - len(self.terms))
        return AuxParams(
            shape=ProblemShape(self.m, self.n, self.k, padded_k=pitch * self.batch_reduce_count, total_k=self.total_k),
            batch_reduce=BatchReduce(
                pitch=pitch,
                inner=inner.extent,
                middle=middle.extent,
                a=BatchStrides(inner.a_stride, middle.a_stride, outer.a_stride),
                b=BatchStrides(inner.b_stride, middle.b_stride, outer.b_stride),
            ),
            strides=AuxStrides(**{name: layout.strides() for name, layout in self._named_aux_tensors()}),
            triangle=self.triangle,
        )


_BATCH_FIELD = Problem._fields.index("batch")


@lru_cache(256)
def _transposed_features(features: Features) -> Features:
    filtered = {"a": "b", "b": "a"}.get(features.filtered, "")
    return replace(features, filtered=filtered, is_transposed=not features.is_transposed)


def make_problem(descriptor: GemmDescriptor) -> Problem:
    shapes, types, out = descriptor.shapes, descriptor.types, descriptor.out
    m, n = shapes.m, shapes.n
    k = 0 if descriptor.alpha.is_zero or 0 in shapes.summed else shapes.k
    fusion = descriptor.fusion
    a, b, summed_axes = _without_summed_axes(descriptor, shapes)
    if not k or summed_axes == (_NO_AXIS,):
        summed_axes = ()
    # An empty sum stays zero, even times an infinite alpha.
    aux_tensors = {name: tensor for name, tensor in fusion.aux_tensors if k or name != "alpha"}
    c = out if descriptor.c is None or descriptor.beta.is_zero else descriptor.c

    rank = len(shapes.batch) + 2
    a_strides = _broadcast_strides(a, rank, op=descriptor.op_a)
    b_strides = _broadcast_strides(b, rank, op=descriptor.op_b)
    out_strides = _broadcast_strides(out, rank)
    c_strides = out_strides if c is out else _broadcast_strides(c, rank)
    aux_strides = [_broadcast_strides(tensor, rank) for tensor in aux_tensors.values()]
    batch, batch_strides = merge_batch_axes(shapes.batch, [*aux_strides, a_strides, b_strides, c_strides, out_strides])
    *aux_batches, a_batch, b_batch, c_batch, out_batch = batch_strides

    aux_layouts: dict[str, OperandLayout] = {}
    for (name, tensor), strides, aux_batch in zip(aux_tensors.items(), aux_strides, aux_batches, strict=True):
        col_stride = tensor.strides[-1] if name == "sizes" else strides[-1]
        aux_layouts[name] = OperandLayout(strides[-2], col_stride, aux_batch, tensor.alignment)
    features = NO_FEATURES if fusion == PLAIN else _features(fusion, aux_tensors, aux_layouts, types, bool(summed_axes))
    return Problem(
        m=m,
        n=n,
        k=k,
        batch=batch,
        a=_operand_layout(a, a_strides, a_batch, types.a, m, k, descriptor.op_a),
        b=_operand_layout(b, b_strides, b_batch, types.b, k, n, descriptor.op_b),
        c=_operand_layout(c, c_strides, c_batch, types.c, m, n, "N"),
        out=_operand_layout(out, out_strides, out_batch, types.out, m, n, "N"),
        types=types,
        reads_c=not descriptor.beta.is_zero,
        real_alpha=descriptor.alpha.is_real,
        real_beta=descriptor.beta.is_real,
        features=features,
        aux_tensors=tuple(aux_layouts.values()),
        terms=summed_axes,
        triangle=fusion.triangle,
    )


def _without_summed_axes(
    descriptor: GemmDescriptor, shapes: Shapes
) -> tuple[TensorLayout, TensorLayout, tuple[SummedAxis, ...]]:
    """a and b without the axes of a batch-reduce, and the fewest such axes that visit the same members."""
    if not descriptor.fusion.sum_over:
        return descriptor.a, descriptor.b, ()
    rank = len(shapes.summed) + 2
    is_kept = [*(extent < 0 for extent in shapes.summed), True, True]
    a_strides, b_strides = _broadcast_strides(descriptor.a, rank), _broadcast_strides(descriptor.b, rank)
    summed_extents = tuple(1 if extent < 0 else extent for extent in shapes.summed)
    extents, (a_steps, b_steps) = merge_batch_axes(summed_extents, [a_strides, b_strides])
    if len(extents) > BATCH_AXES:
        raise ValueError(
            f"{descriptor.routine}: sum_over names more than {BATCH_AXES} axes that no one stride can cover"
        )

    def kept_axes(tensor: TensorLayout, strides: list[int], summed_strides: tuple[int, ...]) -> TensorLayout:
        shape = (1,) * (rank - len(tensor.shape)) + tensor.shape
        return tensor._replace(
            shape=tuple(itertools.compress(shape, is_kept)),
            strides=tuple(itertools.compress(strides, is_kept)),
            alignment=math.gcd(tensor.alignment, *summed_strides),
        )

    axes = tuple(map(SummedAxis, extents, a_steps, b_steps))
    return kept_axes(descriptor.a, a_strides, a_steps), kept_axes(descriptor.b, b_strides, b_steps), axes


def _operand_layout(
    tensor: TensorLayout, strides: list[int], batch: tuple[int, ...], scalar: ScalarType, rows: int, cols: int, op: str
) -> OperandLayout:
    # An axis of one element counts as contiguous, whatever its stride.
    row_stride = strides[-2] if rows > 1 else scalar.size
    col_stride = strides[-1] if cols > 1 else scalar.size
    conjugate = (op == "C") != tensor.conjugate and scalar.is_complex
    return OperandLayout(row_stride, col_stride, batch, tensor.alignment, conjugate)


def _features(
    fusion: Fusion,
    aux_tensors: dict[str, TensorLayout],
    aux_layouts: dict[str, OperandLayout],
    types: Types,
    has_batch_reduce: bool,
) -> Features:
    scalars = {name: SCALAR_TYPES[tensor.dtype.name] for name, tensor in aux_tensors.items()}
    return Features(
        aux_tensors=tuple(scalars.items()),
        aux_is_aligned=all(aux_layouts[name].elements_are_aligned(scalar.size) for name, scalar in scalars.items()),
        activation=fusion.activation,
        filtered="a" if fusion.filters_a and types.a.kind in "if" else "",  # The other types have no negatives.
        has_batch_reduce=has_batch_reduce,
        has_triangle=bool(fusion.triangle.uplo),
    )


def _broadcast_strides(tensor: TensorLayout, rank: int, op: str = "N") -> list[int]:
    """The strides of op(tensor), broadcast to `rank` axes."""
    strides = list(tensor.strides)
    if 1 in tensor.shape:
        strides = [0 if extent == 1 else stride for extent, stride in zip(tensor.shape, strides, strict=True)]
    if op != "N":
        strides[-2:] = strides[-1], strides[-2]
    return [0] * (rank - len(strides)) + strides
