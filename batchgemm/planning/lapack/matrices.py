"""A strided batch of matrices, and views of it."""

from __future__ import annotations

import math
from typing import NamedTuple

from batchgemm_kernels.abi.lapack_params import ALL, OperandView, Task

from ...core.dtypes import DType
from ...core.launch import Address, View
from ...core.layout import TensorLayout, alignment


class MatrixBatch(NamedTuple):
    """Strides are in bytes. A vector is one column."""

    address: Address
    dtype: DType
    members: int
    rows: int
    cols: int
    batch_stride: int
    row_stride: int
    col_stride: int
    buffer_alignment: int
    below: int = ALL  # the diagonals that count
    above: int = ALL
    unit: bool = False  # whether its diagonal counts as ones
    conjugate: bool = False  # PyTorch's lazy flags, which only a conversion reads
    negative: bool = False

    @property
    def t(self) -> MatrixBatch:
        return self._replace(
            rows=self.cols,
            cols=self.rows,
            row_stride=self.col_stride,
            col_stride=self.row_stride,
            below=self.above,
            above=self.below,
        )

    @property
    def is_empty(self) -> bool:
        return not (self.rows and self.cols)

    @property
    def by_rows(self) -> MatrixBatch:
        """Itself or its transpose, whichever has its elements closest along a row."""
        return self.transposed_if(self.rows > 1 and (self.cols == 1 or abs(self.row_stride) < abs(self.col_stride)))

    @property
    def first(self) -> MatrixBatch:
        return self._replace(members=1)

    def repeated(self, members: int) -> MatrixBatch:
        """The first member, for each of so many."""
        return self._replace(members=members, batch_stride=0)

    def as_columns(self) -> MatrixBatch:
        """Vectors, as the columns of one matrix."""
        return self._replace(members=1, cols=self.members, col_stride=self.batch_stride)

    def split(self, count: int) -> MatrixBatch:
        """Each of a member's `count` runs of rows, as a member. There is no gap between members."""
        rows = self.rows // count
        assert self.batch_stride == self.rows * self.row_stride
        return self._replace(members=self.members * count, rows=rows, batch_stride=rows * self.row_stride)

    def every_second(self, first: int) -> MatrixBatch:
        address = self.address.shifted(first * self.batch_stride)
        return self._replace(address=address, members=self.members // 2, batch_stride=2 * self.batch_stride)

    def as_in(self, task: Task) -> MatrixBatch:
        """With the task's band and diagonal."""
        return self._replace(below=task.below, above=task.above, unit=bool(task.unit))

    def transposed_if(self, condition: bool) -> MatrixBatch:
        return self.t if condition else self

    def block(self, rows: slice = slice(None), cols: slice = slice(None)) -> MatrixBatch:
        """`[rows, cols]` of each member."""
        down, across = range(self.rows)[rows], range(self.cols)[cols]
        return self._replace(
            address=self.address.shifted(down.start * self.row_stride + across.start * self.col_stride),
            rows=len(down),
            cols=len(across),
            row_stride=self.row_stride * down.step,
            col_stride=self.col_stride * across.step,
        )

    def triangle(self, lower: bool, unit: bool = False) -> MatrixBatch:
        return self._replace(below=ALL if lower else 0, above=0 if lower else ALL, unit=unit)

    def diagonal(self) -> MatrixBatch:
        return self._replace(
            rows=min(self.rows, self.cols), cols=1, row_stride=self.row_stride + self.col_stride, col_stride=0
        )

    def broadcast_to(self, other: MatrixBatch) -> MatrixBatch:
        return self._replace(
            rows=other.rows,
            cols=other.cols,
            row_stride=self.row_stride if self.rows > 1 else 0,
            col_stride=self.col_stride if self.cols > 1 else 0,
        )

    def is_same_memory(self, other: MatrixBatch) -> bool:
        return self.address == other.address and self.view().layout == other.view().layout

    def view(self) -> View:
        layout = TensorLayout(
            (self.members, self.rows, self.cols),
            (self.batch_stride, self.row_stride, self.col_stride),
            self.dtype,
            alignment(math.gcd(self.buffer_alignment, self.address.offset), self.dtype.itemsize),
            self.conjugate,
            self.negative,
        )
        return View(self.address, layout)

    def params(self) -> OperandView:
        """As a kernel takes it, but for the address."""
        return OperandView(
            batch_stride=self.batch_stride,
            row_stride=self.row_stride,
            col_stride=self.col_stride,
            rows=self.rows,
            cols=self.cols,
            below=self.below,
            above=self.above,
            unit=int(self.unit),
        )
