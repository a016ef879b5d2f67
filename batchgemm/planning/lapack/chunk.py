"""A run of members that go through a routine's kernels together, and the steps and temporaries that they need."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from batchgemm_kernels.abi.gemm_features import Triangle
from batchgemm_kernels.abi.gemm_params import Types
from batchgemm_kernels.abi.lapack_params import ALL, OperandView, OperandViews, Task, Team
from batchgemm_kernels.abi.scalars import CACHE_LINE, SCALAR_TYPES, ScalarType

from ...core.arithmetic import ceil_div
from ...core.dtypes import INDEX, DType, real_type
from ...core.launch import NULL, Address, Param, Step, scalar_param
from ...core.program import Program
from ...core.scalars import Scalar, scalar_bits, scalar_kind
from ..copying import copy_step
from ..gemm.descriptor import Fusion, GemmDescriptor
from ..gemm.step import GemmAddresses, GemmStep, GenericGemmStep
from . import kernels, passes
from .geometry import WorkspaceSpec
from .kernels import LapackKernel
from .matrices import MatrixBatch
from .spread import NO_WORKSPACE, Field, SpreadKernel, SpreadStep, Strips, Workspace, strips_of
from .step import LapackStep, kernel_config

_PLAIN_COPY, _NO_DIAGONALS = Task(), Task(below=-1, above=-1)
_MAX_SERIAL_SWAPS = 64  # that one work-item of a GPU makes in turn
_SCALAR_TYPES = {np.dtype(name): SCALAR_TYPES[name] for name in ("float32", "float64", "complex64", "complex128")}
_SCALAR_TYPES[INDEX] = SCALAR_TYPES["float32"]  # moving a number, or clearing it, keeps its bits


def scalar_for(dtype: DType) -> ScalarType:
    return _SCALAR_TYPES[dtype]


class Chunk:
    def __init__(self, program: Program, members: int, info: MatrixBatch | None, checks_finite: bool) -> None:
        self.program = program
        self.device = program.device
        self.members = members
        self.info = info
        self.checks_finite = checks_finite  # which covers even the elements that a routine ignores, as in SciPy
        self.has_codes = False  # whether a step has written `info`
        self.steps: list[Step] = []
        self.temporaries: dict[str, int] = {}  # the bytes for each member
        self.shared_temporaries: dict[str, int] = {}  # the bytes for all
        self.batch_size: float = members  # of the whole call, by which a planner may choose its method
        self._prefix = "temporary"

    def of(self, members: int, info: MatrixBatch | None = None) -> Chunk:
        """For steps of this chunk that see its memory as another number of members. It has no temporaries."""
        other = Chunk(self.program, members, info, self.checks_finite)
        other.steps = self.steps
        return other

    @property
    def fills_a_gpu(self) -> bool:
        """Whether each compute unit has a member, so that the work counts for more than the launches and waits."""
        return self.device.kind != "cpu" and self.batch_size >= self.device.compute_units

    def shares(self, a: MatrixBatch) -> bool:
        """Whether one matrix serves several members."""
        return self.members > 1 and not a.batch_stride

    def can_factor_once(self, a: MatrixBatch) -> bool:
        """The shared matrix's code must be the members' first."""
        return self.shares(a) and not self.has_codes

    def once(self) -> Chunk:
        """For the work on a shared matrix, which `adopt_codes` must follow."""
        other = self.of(1)
        other.temporaries, other._prefix = self.shared_temporaries, "shared temporary"
        other.info = self.info and other.temporary("code", 1, 1, INDEX)
        return other

    def adopt_codes(self, once: Chunk) -> None:
        if self.info and once.info and once.has_codes:
            self.convert(self.info, once.info.repeated(self.members))
            self.has_codes = True

    def strips(self, dtype: DType) -> Strips:
        return strips_of(self.device, scalar_for(dtype))

    def padded_temporary(self, name: str, rows: int, cols: int, dtype: DType) -> MatrixBatch:
        """Its rows have room for an odd number of whole strips, and so lie in different cache sets."""
        run = CACHE_LINE // scalar_for(dtype).real.size
        return self.temporary(name, rows, (ceil_div(cols, run) | 1) * run, dtype).block(cols=slice(cols))

    def with_padding(self, name: str, rows: int, cols: int, dtype: DType) -> MatrixBatch:
        """A `padded_temporary` whose padding counts among its columns, so that a pass which writes it clears that."""
        a = self.padded_temporary(name, rows, cols, dtype)
        return a._replace(cols=a.row_stride // a.col_stride)

    def temporary(self, name: str, rows: int, cols: int, dtype: DType) -> MatrixBatch:
        """It takes the place of the last one of this name, so a planner that others call puts its own in the name."""
        buffer, size = f"{self._prefix} {name}", dtype.itemsize
        self.temporaries[buffer] = max(rows * cols * size, self.temporaries.get(buffer, 0))
        return MatrixBatch(
            Address(buffer),
            dtype,
            self.members,
            rows,
            cols,
            batch_stride=rows * cols * size,
            row_stride=cols * size,
            col_stride=size,
            buffer_alignment=CACHE_LINE,
        )

    def kernel(
        self,
        kernel: LapackKernel,
        task: Task,
        workspace: WorkspaceSpec | None = None,
        *,
        reports: bool = False,
        params: dict[str, int | Param] | None = None,
        **operands: MatrixBatch | None,
    ) -> None:
        """`operands` are named as in `OperandViews`, and `params` as in `LaunchParams`.

        A kernel that `reports` adds its codes to `info`.
        """
        if reports and self.info:
            operands["info"] = self.info
            task = task._replace(strict=self.checks_finite, merges=self.has_codes)
            self.has_codes = True
        else:
            task = task._replace(info_a=0, info_b=0)
        main = operands.get("a") or operands["x"]
        assert main is not None
        given = {name: matrices for name, matrices in operands.items() if matrices and not matrices.is_empty}
        scalar_types = [scalar_for(main.dtype)]
        if kernel is kernels.DETERMINANT:
            scalar_types.append(scalar_for(given["x"].dtype))
        self.add_kernel(kernel, tuple(scalar_types), given, task, workspace, params or {})

    def add_kernel(
        self,
        kernel: LapackKernel,
        scalar_types: tuple[ScalarType, ...],
        operands: Mapping[str, MatrixBatch],
        task: Task,
        workspace: WorkspaceSpec | None,
        params: Mapping[str, int | Param],
    ) -> None:
        views: dict[str, OperandView] = {name: matrices.params() for name, matrices in operands.items()}
        config = kernel_config(self.device, kernel, scalar_types, OperandViews(**views), task, workspace)
        addresses = {name: matrices.address for name, matrices in operands.items()}
        status = self.program.status if self.info else NULL
        self.steps.append(LapackStep(config, self.members, addresses, {"status": status, **params}))

    def spread(
        self,
        kernel: SpreadKernel,
        dtype: DType,
        team: Team,
        parts: int | Sequence[Mapping[str, int]] = 1,
        workspace: Workspace = NO_WORKSPACE,
        /,
        **fields: Field,
    ) -> None:
        """A kernel for large members. `fields` are named as in its parameters. `parts` may be `SpreadStep`'s turns."""
        if kernel.reports and self.info:
            if not self.has_codes:
                self.convert(self.info, None)
                self.has_codes = True
            fields |= {"info": self.info.address, "info_stride": self.info.batch_stride}
            fields |= {"strict": self.checks_finite, "status": self.program.status}
        turns = [{"parts": parts}] if isinstance(parts, int) else parts
        self.steps.append(SpreadStep(kernel, self.strips(dtype), self.members, team, workspace, fields, turns))

    def is_large(self, a: MatrixBatch) -> bool:
        return passes.is_large(self.strips(a.dtype), a.rows, a.cols)

    def pass_over(self, a: MatrixBatch | None, x: MatrixBatch | None = None, **fields: Field) -> None:
        """The copy kernel for large members. `fields` are named as in `CopyParams`."""
        main = x or a
        assert main is not None
        cut = passes.by_rows(
            self.strips(main.dtype), self.members, main.rows, main.cols, is_summed=bool(fields.get("sums"))
        )
        fields |= {"a": a, "x": x, "rows": main.rows, "cols": main.cols, "rows_per_part": cut.length}
        self.spread(passes.CHECK if fields.get("code") else passes.COPY, main.dtype, cut.team, cut.parts, **fields)

    def column_sums(self, name: str, a: MatrixBatch, copies: int = 1) -> MatrixBatch:
        """A temporary for the `sums` of a pass over a, or over so many like it for each member."""
        parts = passes.by_rows(self.strips(a.dtype), self.members * copies, a.rows, a.cols, is_summed=True).parts
        return self.temporary(name, copies * parts, a.cols, real_type(a.dtype))

    def alpha_params(self, alpha: Scalar, dtype: DType) -> dict[str, int | Param]:
        """The first holds both parts."""
        return {"alpha_real": scalar_param(self.program.routine, "alpha", alpha, scalar_for(dtype)), "alpha_imag": b""}

    def real_bits(self, name: str, value: float, dtype: DType) -> bytes:
        """The parameter for a real number."""
        return scalar_bits(self.program.routine, name, value, scalar_for(dtype))[: len(NULL)]

    def gemm(
        self,
        out: MatrixBatch,
        a: MatrixBatch,
        b: MatrixBatch,
        *,
        alpha: Scalar = 1,
        beta: Scalar = 0,
        c: MatrixBatch | None = None,
        conjugate_a: bool = False,
        conjugate_b: bool = False,
        triangle: Triangle = Triangle(),
        size: MatrixBatch | None = None,
        is_one_of_many: bool = False,
    ) -> None:
        """out = alpha a b + beta c, where c is out unless given. All have one type.

        `size` holds each member's m, n and k, as one number. A product that `is_one_of_many` shrinking ones is
        worth a kernel of its own only on a full GPU.
        """
        if out.is_empty:
            return
        c, scalar = c or out, scalar_for(out.dtype)
        if self.shares(a) and out.cols == 1 and not (size or triangle.uplo):
            a, b, c, out = a.first, b.as_columns(), c.as_columns(), out.as_columns()
        sizes = size and size._replace(cols=3, col_stride=0).view()
        descriptor = GemmDescriptor(
            self.program.routine,
            self.device,
            a=a.transposed_if(conjugate_a).view().layout,
            b=b.transposed_if(conjugate_b).view().layout,
            c=c.view().layout if beta else None,
            out=out.view().layout,
            op_a="C" if conjugate_a else "N",
            op_b="C" if conjugate_b else "N",
            alpha=scalar_kind(alpha),
            beta=scalar_kind(beta),
            types=Types(a=scalar, b=scalar, c=scalar, out=scalar, result=scalar),
            fusion=Fusion((("sizes", sizes.layout),) if sizes else (), triangle=triangle),
        )
        addresses = GemmAddresses(
            a.address, b.address, c.address, out.address, {"sizes": sizes.address} if sizes else {}
        )
        kind = GenericGemmStep if is_one_of_many and not self.fills_a_gpu else GemmStep
        self.steps.append(kind(descriptor, self.program.work_group_device, addresses, (alpha, beta)))

    def convert(self, target: MatrixBatch, source: MatrixBatch | None) -> None:
        """A copy between any types and alignments. With no source, it writes zeros."""
        if not target.is_empty:
            step, loop = copy_step(self.device, target.view(), source and source.view())
            assert not loop
            self.steps.append(step)

    def copy(self, target: MatrixBatch, source: MatrixBatch, task: Task = _PLAIN_COPY) -> None:
        """Writes the band of `target` alone, with the matrix that `source` stands for in the task."""
        if target.is_empty or (task == _PLAIN_COPY and target.is_same_memory(source)):
            return
        if task == _PLAIN_COPY and target.by_rows != target:
            target, source = target.t, source.t
        if self.is_large(target) and (target.below, target.above) == (ALL, ALL):
            self.pass_over(source.as_in(task), target, mirror=task.mirror, conjugates=task.conjugates)
        else:
            self.kernel(kernels.COPY, task, a=source, x=target)

    def _fill(self, target: MatrixBatch | None, task: Task) -> None:
        if target and self.is_large(target):
            self.copy(target.by_rows, target.block(slice(0)), task)
        elif target and not target.is_empty:
            self.kernel(kernels.COPY, task, x=target)

    def set_zero(self, target: MatrixBatch | None) -> None:
        self._fill(target, _NO_DIAGONALS)

    def set_identity(self, target: MatrixBatch | None) -> None:
        self._fill(target, _NO_DIAGONALS._replace(unit=True))

    def check(self, a: MatrixBatch, code: int, zero_diagonal: bool = False) -> None:
        """Reports `code` for a member whose band is not finite."""
        if self.info and code and self.is_large(a.by_rows):
            self.pass_over(a.by_rows, code=code)
            code = 0
        if self.info and (code or zero_diagonal):
            self.kernel(kernels.CHECK, Task(info_a=code, finds_zero_diagonal=zero_diagonal), reports=True, a=a.by_rows)

    def swap_rows(
        self, x: MatrixBatch, pivots: MatrixBatch, offset: int = 0, undoes: bool = False, skipped: range = range(0)
    ) -> None:
        """The columns that are `skipped` have been swapped already."""
        if x.cols == len(skipped) or not (x.rows and pivots.rows):
            return
        strips = self.strips(x.dtype)
        if not (skipped or self.is_large(x) or (strips.on_gpu and pivots.rows > _MAX_SERIAL_SWAPS)):
            self.kernel(kernels.SWAP, Task(undoes_swaps=undoes), params={"offset": offset}, x=x, pivots=pivots)
            return
        cut = passes.for_swaps(strips, pivots.rows, skipped.start, x.cols - skipped.stop)
        self.spread(
            passes.SWAP,
            x.dtype,
            cut.team,
            cut.parts,
            cut.workspace,
            x=x,
            pivots=pivots,
            offset=offset,
            undoes=undoes,
            first_skipped=skipped.start,
            skipped=len(skipped),
            tile_cols=cut.length,
        )
