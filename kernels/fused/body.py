"""Emits the body of a fused kernel, as an LLVM module for the linker."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from llvmlite import ir
from numba.core import cgutils

from ..abi.conventions import GLOBAL, LOCAL
from ..abi.fused_program import FUSED_BODY, DirectProgram, FusedProgram, Stage, Statement, work_of
from ..abi.lapack_params import Team
from ..lang.emit import Value, call
from ..lang.types import I8, I32, I64
from .moves import emit_in_group, emit_in_lanes, emit_staging
from .prefetches import Prefetcher
from .scope import Scope, moved
from .statements import emit_in_global_memory, emit_in_workspace


def body_of(program: FusedProgram | DirectProgram, stage_names: Mapping[Stage, str]) -> str:
    """`stage_names` has the function of each stage, which takes the address of its parameters."""
    is_local = isinstance(program, FusedProgram) and program.lanes == 1
    parameters = [I64.as_pointer(), I64, I8.as_pointer(LOCAL if is_local else GLOBAL)]
    module = ir.Module("fused")
    function = ir.Function(module, ir.FunctionType(ir.VoidType(), parameters), FUSED_BODY)
    function.attributes.add("alwaysinline")
    function.attributes.add("convergent")
    builder = ir.IRBuilder(function.append_basic_block())
    params, first, workspace = function.args
    if isinstance(program, DirectProgram):
        emit_in_global_memory(Scope(builder, params, first, workspace, program.lanes, Team()), program.statement)
    else:
        _Body(
            Scope(builder, params, first, workspace, program.lanes, program.team, program.staged_start),
            program,
            stage_names,
        ).emit()
    builder.ret_void()
    return str(module)


class _Body:
    def __init__(self, scope: Scope, program: FusedProgram, stage_names: Mapping[Stage, str]) -> None:
        self._scope = scope
        self._builder = scope.builder
        self._program = program
        self._stage_names = stage_names
        work = sum(work_of(program.forms[form]) for form, _ in program.instructions)
        self._prefetcher = Prefetcher(scope, program.loads + program.stores if scope.lanes > 1 and work else (), work)

    def emit(self) -> None:
        program = self._program
        self._move(is_store=False)
        if program.table_word is not None:
            self._run_table(program.table_word)
        for form, offsets in program.instructions:
            self._run(program.forms[form], [I32(offset) for offset in offsets])
        self._move(is_store=True)

    def _move(self, is_store: bool) -> None:
        scope, program = self._scope, self._program
        moves = program.stores if is_store else program.loads
        if scope.lanes > 1:
            for move in moves:
                emit_in_lanes(scope, move, is_store)
            return
        if is_store:
            scope.barrier()
        for move in moves:
            emit_in_group(scope, move, is_store, program.workspace_size)
        if not is_store:
            for move in program.staged:
                emit_staging(scope, move)
            call(self._builder, "builtin.commit_copies", ir.VoidType())
            call(self._builder, "builtin.await_copies.0", ir.VoidType())
            scope.barrier()

    def _run(self, form: Statement | Stage, offsets: Sequence[Value]) -> None:
        if isinstance(form, Statement):
            emit_in_workspace(self._scope, form, offsets, self._prefetcher.advance)
        elif form.takes_leader:
            with self._builder.if_then(
                self._builder.icmp_signed("==", self._scope.item(self._scope.team.size), I32(0))
            ):
                self._call(form, offsets)
        else:
            self._prefetcher.advance(work_of(form))
            self._call(form, offsets)
        if self._scope.team.size > 1:
            self._scope.barrier()

    def _call(self, stage: Stage, offsets: Sequence[Value]) -> None:
        scope, builder = self._scope, self._builder
        values = [I64(value) for value in stage.params]
        for index, offset in zip(stage.addresses, offsets, strict=True):
            if scope.lanes > 1:
                values[index] = builder.ptrtoint(scope.in_workspace(offset), I64)
            else:
                team = builder.udiv(scope.item(scope.team.size * scope.team.teams), I32(scope.team.size))
                values[index] = builder.zext(
                    builder.add(builder.mul(team, I32(self._program.workspace_size)), offset), I64
                )
        for index, word in stage.numbers:
            values[index] = scope.word(word)
        params = builder.gep(cgutils.alloca_once(builder, ir.ArrayType(I64, len(values))), [I32(0), I32(0)])
        for index, value in enumerate(values):
            builder.store(value, builder.gep(params, [I64(index)]))
        call(builder, self._stage_names[stage], ir.VoidType(), params, convergent=True)

    def _run_table(self, word: int) -> None:
        scope, builder = self._scope, self._builder
        table = scope.pointer(scope.word(word))
        position = cgutils.alloca_once_value(builder, I64(0))
        head, following, end = (builder.append_basic_block(name) for name in ("instruction", "following", "end"))
        builder.branch(head)
        builder.position_at_end(head)
        start = builder.load(position)

        def entry(index: int) -> Value:
            address = moved(builder, moved(builder, table, start), 4 * index)
            return builder.load(builder.bitcast(address, I32.as_pointer(GLOBAL)), align=4)

        choice = builder.switch(entry(0), end)
        for index, form in enumerate(self._program.forms):
            choice.add_case(I32(index), block := builder.append_basic_block("form"))
            builder.position_at_end(block)
            count = len(form.accesses if isinstance(form, Statement) else form.addresses)
            self._run(form, [entry(1 + offset) for offset in range(count)])
            builder.store(builder.add(start, I64(4 * (1 + count))), position)
            builder.branch(following)
        builder.position_at_end(following)
        builder.cbranch(builder.icmp_signed("<", builder.load(position), scope.word(word + 1)), head, end)
        builder.position_at_end(end)
