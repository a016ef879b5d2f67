"""A run of members that go through a routine's kernels together, and the steps and temporaries that they need."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from batchgemm_kernels.abi.gemm_features import Triangle
from batchgemm_kernels.abi.gemm_params import Types
from batchgemm_kernels.abi.lapack_params import OperandView, OperandViews, Task
from batchgemm_kernels.abi.scalars import CACHE_LINE, SCALAR_TYPES, ScalarType

from ...core.dtypes import INDEX, DType
from ...core.launch import NULL, Address, Param, Step, scalar_param
from ...core.program import Program
from ...core.scalars import Scalar, scalar_bits, scalar_kind
from ..copying import copy_step
from ..gemm.descriptor import Fusion, GemmDescriptor
from ..gemm.step import GemmAddresses, GemmStep
from . import kernels
from .geometry import WorkspaceSpec
from .kernels import LapackKernel
from .matrices import MatrixBatch
from .step import LapackStep, kernel_config

_PLAIN_COPY, _NO_DIAGONALS = Task(), Task(below=-1, above=-1)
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

    def temporary(self, name: str, rows: int, cols: int, dtype: DType) -> MatrixBatch:
        """It takes the place of the last one of this name."""
        buffer, size = f"temporary {name}", dtype.itemsize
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
    ) -> None:
        """out = alpha a b + beta c, where c is out unless given. All have one type."""
        if out.is_empty:
            return
        c, scalar = c or out, scalar_for(out.dtype)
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
            fusion=Fusion(triangle=triangle),
        )
        addresses = GemmAddresses(a.address, b.address, c.address, out.address)
        self.steps.append(GemmStep(descriptor, self.program.work_group_device, addresses, (alpha, beta)))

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
        if task == _PLAIN_COPY and abs(target.row_stride) < abs(target.col_stride):
            target, source = target.t, source.t
        self.kernel(kernels.COPY, task, a=source, x=target)

    def set_zero(self, target: MatrixBatch | None) -> None:
        if target and not target.is_empty:
            self.kernel(kernels.COPY, _NO_DIAGONALS, x=target)

    def set_identity(self, target: MatrixBatch | None) -> None:
        if target and not target.is_empty:
            self.kernel(kernels.COPY, _NO_DIAGONALS._replace(unit=True), x=target)

    def check(self, a: MatrixBatch, code: int, zero_diagonal: bool = False) -> None:
        """Reports `code` for a member whose band is not finite."""
        if self.info and (code or zero_diagonal):
            self.kernel(kernels.CHECK, Task(info_a=code, finds_zero_diagonal=zero_diagonal), reports=True, a=a)

    def swap_rows(self, x: MatrixBatch, pivots: MatrixBatch, offset: int = 0, undoes: bool = False) -> None:
        if not x.is_empty and pivots.rows:
            self.kernel(kernels.SWAP, Task(undoes_swaps=undoes), params={"offset": offset}, x=x, pivots=pivots)
