"""A product in the kernels' terms: sizes and strides, with ops, vectors and broadcasting folded in."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

from batchgemm_kernels.gemm.arguments import BATCH_AXES, Product, Strides, Types

from ..arrays.operand import Form, dense_form, dtype_named
from .request import Request, Shapes


@dataclass(frozen=True)
class Layout:
    row: int  # bytes
    col: int
    batch: tuple[int, ...]  # for each of the problem's batch axes
    alignment: int  # of the first element
    conjugate: bool = False

    def transposed(self) -> Layout:
        return replace(self, row=self.col, col=self.row)

    def is_aligned(self, size: int) -> bool:
        """Whether every row starts at a multiple of `size` bytes."""
        return math.gcd(self.alignment, self.row, *self.batch) % size == 0

    def strides(self) -> Strides:
        return Strides(self.row, self.col, *(*self.batch, 0, 0)[:BATCH_AXES])


@dataclass(frozen=True)
class Problem:
    m: int
    n: int
    k: int
    batch: tuple[int, ...]  # extents, fastest first; there is at least one
    a: Layout
    b: Layout
    c: Layout
    out: Layout
    types: Types
    reads_c: bool
    real_alpha: bool
    real_beta: bool

    def transposed(self) -> Problem:
        """out^T = b^T a^T, which is the same memory. The launch must swap the addresses of a and b."""
        a, b, c, out = (layout.transposed() for layout in (self.b, self.a, self.c, self.out))
        return replace(self, m=self.n, n=self.m, a=a, b=b, c=c, out=out, types=self.types.transposed())

    @property
    def members(self) -> int:
        """Those of one launch."""
        return math.prod(self.batch[:BATCH_AXES])

    @property
    def member_flops(self) -> int:
        return 2 * self.m * self.n * self.k * self.types.accumulator.parts**2

    @property
    def member_bytes(self) -> int:
        types = self.types
        inputs = self.k * (self.m * types.a.size + self.n * types.b.size)
        return inputs + self.m * self.n * (types.out.size + self.reads_c * types.c.size)

    @property
    def elements_are_aligned(self) -> bool:
        types = self.types
        used = [(self.a, types.a), (self.b, types.b), (self.out, types.out)] + [(self.c, types.c)] * self.reads_c
        return all(layout.is_aligned(scalar.size) and layout.col % scalar.size == 0 for layout, scalar in used)

    def launch_offsets(self) -> Iterator[tuple[int, ...]]:
        """The offsets of a, b, c and out for each launch: the host loops over the axes beyond a kernel's."""
        for index in itertools.product(*map(range, self.batch[BATCH_AXES:])):
            yield tuple(
                sum(i * stride for i, stride in zip(index, layout.batch[BATCH_AXES:], strict=True))
                for layout in (self.a, self.b, self.c, self.out)
            )

    def product(self) -> Product:
        return Product(
            self.m, self.n, self.k,
            self.a.strides(), self.b.strides(), self.c.strides(), self.out.strides(),
            len(self.batch) == 1, self.a.conjugate, self.b.conjugate, self.c.conjugate,
            self.reads_c, self.real_alpha, self.real_beta,
        )  # fmt: skip


def make_problem(request: Request, shapes: Shapes, types: Types) -> Problem:
    m, n, k = shapes.m, shapes.n, 0 if request.alpha.is_zero else shapes.k
    has_m, has_n = len(request.a.shape) > 1, len(request.b.shape) > 1
    out = request.out or dense_form(shapes.result, dtype_named(types.out.name))
    c = out if request.c is None or request.beta.is_zero else request.c
    rank = len(shapes.batch) + 2
    strides = [
        _strides(request.a, rank, has_m, True, request.op_a),
        _strides(request.b, rank, True, has_n, request.op_b),
        _strides(c, rank, has_m, has_n),
        _strides(out, rank, has_m, has_n),
    ]
    batch, batch_strides = _merge_batch_axes(shapes.batch, strides)
    layouts = []
    for form, own, across, scalar, (rows, cols), op in zip(
        (request.a, request.b, c, out),
        strides,
        batch_strides,
        (types.a, types.b, types.c, types.out),
        ((m, k), (k, n), (m, n), (m, n)),
        (request.op_a, request.op_b, "N", "N"),
        strict=True,
    ):
        # An axis of one element counts as contiguous, whatever its stride.
        row, col = own[-2] if rows > 1 else scalar.size, own[-1] if cols > 1 else scalar.size
        layouts.append(Layout(row, col, across, form.alignment, (op == "C") != form.conjugate and scalar.is_complex))
    a, b, c_layout, out_layout = layouts
    real_alpha, real_beta = request.alpha.is_real, request.beta.is_real
    return Problem(m, n, k, batch, a, b, c_layout, out_layout, types, not request.beta.is_zero, real_alpha, real_beta)


def _strides(form: Form, rank: int, has_rows: bool, has_cols: bool, op: str = "N") -> list[int]:
    """The strides of op(form), broadcast to `rank` axes."""
    strides = [0 if extent == 1 else stride for extent, stride in zip(form.shape, form.strides, strict=True)]
    if not has_cols:
        strides.append(0)
    if not has_rows:
        strides.insert(-1, 0)
    if op != "N":
        strides[-2:] = strides[-1], strides[-2]
    return [0] * (rank - len(strides)) + strides


def _merge_batch_axes(
    extents: tuple[int, ...], strides: list[list[int]]
) -> tuple[tuple[int, ...], list[tuple[int, ...]]]:
    """The fewest axes that visit the same members, in the order of out's memory."""
    axes = [(extent, tuple(own[axis] for own in strides)) for axis, extent in enumerate(extents) if extent != 1]
    merged: list[tuple[int, tuple[int, ...]]] = []
    for extent, steps in sorted(axes, key=lambda axis: abs(axis[1][-1])):
        if merged and steps == tuple(merged[-1][0] * step for step in merged[-1][1]):
            merged[-1] = merged[-1][0] * extent, merged[-1][1]
        else:
            merged.append((extent, steps))
    if len(merged) > BATCH_AXES:  # the host gets the shortest
        merged.sort(key=lambda axis: -axis[0])
    merged = merged or [(1, (0,) * len(strides))]
    return tuple(extent for extent, _ in merged), list(zip(*(steps for _, steps in merged), strict=True))
