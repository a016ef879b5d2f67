"""Plans a routine inside a fused kernel. Its own body does that, on a chunk that notes each step."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from batchgemm_kernels.abi.fused_program import Stage, Term
from batchgemm_kernels.abi.gemm_features import Triangle
from batchgemm_kernels.abi.lapack_params import LapackParams, LaunchParams, OperandViews, Task, Team, WorkspaceViews
from batchgemm_kernels.abi.scalars import SCALAR_TYPES, ScalarType
from batchgemm_kernels.abi.spec import param_names, param_values

from ...core.arithmetic import ceil_div
from ...core.device import Device
from ...core.dtypes import DType
from ...core.launch import Address, Param, ScalarParam, View
from ...core.program import Program
from ...core.scalars import RuntimeScalar, Scalar, scalar_kind
from ..lapack.chunk import Chunk
from ..lapack.chunking import matrix_batch, ranks_in
from ..lapack.geometry import WorkspaceSpec, resident_geometry
from ..lapack.kernels import SOLVE, LapackKernel
from ..lapack.matrices import MatrixBatch
from .graph import AxisIndex, identity, mapped
from .schedule import Assignment, Invocation
from .statements import ParamWords

_PARAMS = param_names(LapackParams)
_TRUTH, _INDEX = SCALAR_TYPES["bool"], SCALAR_TYPES["int32"]


class KernelCall(NamedTuple):
    kernel: LapackKernel
    scalar_types: tuple[ScalarType, ...]
    operands: Mapping[str, MatrixBatch]
    task: Task
    workspace: WorkspaceSpec
    params: Mapping[str, int | Param]
    buffer: str  # for its workspace

    @property
    def reads_before_it_writes(self) -> bool:
        """Whether its results may take the room of its inputs. An estimate of the condition reads those again."""
        return self.kernel is SOLVE and "summary" not in self.operands

    def stage(self, device: Device, lanes: int, team: Team, words: ParamWords) -> tuple[Stage, list[Address], int]:
        """It also returns the stage's addresses, and the bytes of one member's workspace."""
        scalar, *result_types = self.scalar_types
        geometry = resident_geometry(self.kernel, self.workspace, scalar, device, lanes, team.size)
        views = {
            name: matrices.params()._replace(
                batch_stride=0, row_stride=matrices.row_stride * lanes, col_stride=matrices.col_stride * lanes
            )
            for name, matrices in self.operands.items()
        }
        layout = geometry.workspace_views if any(shape.rows for shape in self.workspace) else WorkspaceViews()
        whole = LapackParams(LaunchParams(members=1), OperandViews(**views), layout, geometry.team, self.task)
        values, numbers = list(param_values(whole)), []
        for name, param in self.params.items():
            index = _PARAMS.index(f"call.{name}")
            if isinstance(param, ScalarParam):
                numbers += [(index + part, words.other(param) + part) for part in range(2)]
            elif isinstance(param, bytes):
                values[index : index + len(param) // 8] = np.frombuffer(param, "<i8").tolist()
            elif isinstance(param, int):
                values[index] = param
        names = ["call.workspace", *(f"views.{name}.address" for name in views)]
        elements = max(matrices.rows * matrices.cols for matrices in self.operands.values())
        stage = Stage(
            f".lapack.{self.kernel.source}",
            (scalar, lanes, "resident", *self.kernel.template_args, *result_types),
            tuple(values),
            tuple(map(_PARAMS.index, names)),
            tuple(numbers),
            geometry.unrolls,
            work=scalar.parts**2 * elements * (4 + min(self.workspace.a[:2]) * self.kernel.passes),
            takes_leader=geometry.team.size < team.size,
        )
        addresses = [Address(self.buffer), *(matrices.address for matrices in self.operands.values())]
        return stage, addresses, ceil_div(layout.size, lanes)


def _member(matrices: MatrixBatch) -> View:
    view = matrices.view()
    return view.restrided(0, view.layout.shape[1:], view.layout.strides[1:])


class _Terms:
    """Builds an assignment."""

    def __init__(self, target: MatrixBatch) -> None:
        self.scalar = SCALAR_TYPES[target.dtype.name]
        self._target = _member(target)
        self._terms: list[Term] = []
        self._reads: list[View] = []

    def add(self, name: str, *operands: int, scalar: ScalarType | None = None, detail: object = None) -> int:
        self._terms.append(Term(name, scalar or self.scalar, operands, detail))
        return len(self._terms) - 1

    def read(self, view: View, conjugates: bool = False) -> int:
        self._reads.append(view)
        value = self.add("read", scalar=SCALAR_TYPES[view.layout.dtype.name], detail=len(self._reads) - 1)
        return self.add("conj", value) if conjugates and self.scalar.is_complex else value

    def scaled(self, factor: Scalar, value: int) -> int:
        if scalar_kind(factor).is_one:
            return value
        return self.add(
            "mul", self.add("number" if isinstance(factor, RuntimeScalar) else "literal", detail=factor), value
        )

    def compared(self, relation: str, uplo: int) -> int:
        """How zero relates to the distance from the diagonal into a triangle."""
        distance = self.add("index", scalar=_INDEX, detail=(0, -uplo, uplo))
        return self.add(relation, self.add("literal", scalar=_INDEX, detail=0), distance, scalar=_TRUTH)

    def assignment(self) -> Assignment:
        return Assignment(self._target, tuple(self._terms), tuple(self._reads))


class _TooLargeError(Exception):
    """The routine would spread its members, which a stage cannot."""


class _ResidentChunk(Chunk):
    def __init__(self, program: Program, name: str, info: MatrixBatch | None, checks_finite: bool) -> None:
        super().__init__(program, 1, info, checks_finite)
        self._name = name
        self.items: list[Assignment | KernelCall] = []
        self.batch_size = math.inf  # One kernel serves every batch.

    def is_large(self, a: MatrixBatch) -> bool:
        return False

    def spread(self, *arguments: object, **fields: object) -> None:
        raise _TooLargeError

    def temporary(self, name: str, rows: int, cols: int, dtype: DType) -> MatrixBatch:
        return super().temporary(f"{name} of {self._name}", rows, cols, dtype)

    def add_kernel(
        self,
        kernel: LapackKernel,
        scalar_types: tuple[ScalarType, ...],
        operands: Mapping[str, MatrixBatch],
        task: Task,
        workspace: WorkspaceSpec | None,
        params: Mapping[str, int | Param],
    ) -> None:
        buffer = f"workspace {len(self.items)} of {self._name}"
        self.items.append(
            KernelCall(kernel, scalar_types, operands, task, workspace or WorkspaceSpec(), params, buffer)
        )

    def convert(self, target: MatrixBatch, source: MatrixBatch | None) -> None:
        if not target.is_empty:
            terms = _Terms(target)
            terms.add("convert", terms.read(_member(source))) if source else terms.add("literal", detail=0)
            self.items.append(terms.assignment())

    def set_zero(self, target: MatrixBatch | None) -> None:
        if target:
            self.convert(target, None)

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
        if out.is_empty:
            return
        terms, shape = _Terms(out), (out.rows, out.cols, a.cols)
        if alpha and a.cols:
            row, col, step = identity(shape)
            left, right = mapped(_member(a), (row, step), shape), mapped(_member(b), (step, col), shape)
            product = terms.add("mul", terms.read(left, conjugate_a), terms.read(right, conjugate_b))
            value = terms.scaled(alpha, terms.add("sum", product, detail=(a.cols,)))
        else:
            value = terms.add("literal", detail=0)
        if beta:
            value = terms.add("add", value, terms.scaled(beta, terms.read(_member(c or out))))
        if triangle.real_diagonal and terms.scalar.is_complex:
            real = terms.add("convert", terms.add("real", value, scalar=terms.scalar.real))
            value = terms.add("select", terms.compared("eq", 1), real, value)
        if triangle.uplo:
            rest = terms.add("literal", detail=0) if triangle.clears else terms.read(_member(out))
            terms.add("select", terms.compared("le", triangle.uplo), value, rest)
        self.items.append(terms.assignment())


def planned_within(
    program: Program, invocation: Invocation, name: str
) -> tuple[list[Assignment | KernelCall], dict[str, int]] | None:
    """The routine's items for each matrix of a member, and the bytes of its temporaries. Not every routine has any."""
    signature = invocation.call.signature(program.device)
    if signature.body is None:
        return None
    views = {operand.name: view for operand, view in zip(signature.inputs, invocation.inputs, strict=True)}
    views |= invocation.results
    ranks, items = ranks_in(signature, views), []
    temporaries: dict[str, int] = {}
    for position, place in enumerate(np.ndindex(invocation.batch)):
        matrices = {}
        for key, view in views.items():
            core = view.layout.shape[len(place) :]
            matrices[key] = matrix_batch(mapped(view, (*map(AxisIndex, place), *identity(core)), core), ranks[key])
        checks_finite = bool(signature.checks and signature.checks.finite)
        chunk = _ResidentChunk(program, f"{name}.{position}", matrices.pop("info", None), checks_finite)
        try:
            signature.body(chunk, **matrices)
        except _TooLargeError:
            return None
        if not chunk.has_codes:
            chunk.set_zero(chunk.info)
        items += chunk.items
        temporaries |= chunk.temporaries
    return items, temporaries
