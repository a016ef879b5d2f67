"""Joins a kernel, its device functions, an entry point and a target's prelude into one optimised module."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import llvmlite.binding as llvm
from llvmlite import ir

from ..abi.conventions import KERNEL_BODY, LOCAL, SPAN_HINT, UNROLL_HINT
from ..abi.fused_program import Stage, stage_spec
from ..abi.mma_atoms import MMA_ATOMS, MmaAtom
from ..abi.spec import ENTRY_POINT, KernelSpec, param_names
from .lowered import lowered
from .preludes import no_publishing

I32, I64 = ir.IntType(32), ir.IntType(64)
GROUP_ARGUMENT = "group"
_STAGE_SLOTS = 4  # the words of a complex128, which is the most that a stage shuffles at once
# The Numba that numba-dpex needs has an LLVM that can emit neither SPIR-V nor our code for AMD GPUs.
HAS_CURRENT_LLVM = llvm.llvm_version_info >= (20,)

llvm.initialize_all_targets()
llvm.initialize_all_asmprinters()
llvm.set_option("", "-pragma-unroll-threshold=1000000")  # a loop that stays rolled puts its registers in memory
llvm.set_option("", "-disable-vector-combine")  # it would split 16-byte loads into scalar ones


@dataclass(frozen=True)
class TargetLowering:
    """All that a target adds to a kernel."""

    triple: str
    data_layout: str
    convention: str  # of the entry point
    prelude: str  # LLVM IR that defines the `builtin.*` functions
    atoms: tuple[MmaAtom, ...] = ()  # its matrix instructions; any other is emulated
    argument_space: int = 0  # if the parameters are not passed by value, but by reference into this address space
    publishing: Callable[[int], str] = no_publishing  # more builtins, given how many numbers a lane publishes at once
    is_function: bool = False  # the entry point takes the parameters' address and the group's number


def target_machine(triple: str, processor: str = "", features: str = "", level: int = 3) -> llvm.TargetMachine:
    target = llvm.Target.from_triple(triple)
    return target.create_target_machine(processor, features, opt=level, reloc="pic", codemodel="default")


def _entry_point(spec: KernelSpec, target: TargetLowering) -> ir.Module:
    """Copies the parameters, with constants for the fixed ones, and calls the kernel: that is all of specialisation."""
    module = ir.Module("entry")
    names = param_names(spec.params_type)
    fixed = dict(spec.fixed)
    sent = len(names) - spec.unsent
    fixed.update(dict.fromkeys(names[sent:], 0))
    block, whole = (ir.LiteralStructType([ir.ArrayType(I64, count)]) for count in (sent, len(names)))
    parameters = [block.as_pointer(target.argument_space), *([I64] if target.is_function else [])]
    entry = ir.Function(module, ir.FunctionType(ir.VoidType(), parameters), ENTRY_POINT)
    entry.calling_convention = target.convention
    if target.is_function:
        entry.args[1].name = GROUP_ARGUMENT
    else:
        entry.args[0].add_attribute("byref" if target.argument_space else "byval")
    if spec.sub_group_size:
        entry.set_metadata("intel_reqd_sub_group_size", module.add_metadata([I32(spec.sub_group_size)]))
    builder = ir.IRBuilder(entry.append_basic_block())
    params = builder.alloca(whole)
    for index, name in enumerate(names):
        path = [I32(0), I32(0), I32(index)]
        value = I64(fixed[name]) if name in fixed else builder.load(builder.gep(entry.args[0], path))
        builder.store(value, builder.gep(params, path))
    body = ir.Function(module, ir.FunctionType(ir.VoidType(), [I64.as_pointer()]), KERNEL_BODY)
    builder.call(body, [builder.bitcast(params, I64.as_pointer())])
    builder.ret_void()
    return module


def _group_memory(size: int) -> str:
    """Its size comes from the spec, so that one lowering serves every size."""
    cells = f"[{-(-size // 16)} x <4 x i32>]"
    space = f"addrspace({LOCAL})"
    return f"""
@group_cells = internal {space} global {cells} undef, align 16
define i8 {space}* @builtin.group_memory() alwaysinline {{
    %start = bitcast {cells} {space}* @group_cells to i8 {space}*
    ret i8 {space}* %start
}}"""


def _lowered_texts(spec: KernelSpec, front_end: str) -> list[str]:
    texts = lowered(spec, front_end)
    return [text.replace(SPAN_HINT, UNROLL_HINT) for text in texts] if spec.unrolls_spans else texts


def _joined(modules: list[llvm.ModuleRef], target: TargetLowering) -> llvm.ModuleRef:
    for part in modules:
        part.triple, part.data_layout = target.triple, target.data_layout
    module, *parts = modules
    for part in parts:
        module.link_in(part)
    return module


def _fused_parts(program: Any, front_end: str, target: TargetLowering) -> tuple[str, list[llvm.ModuleRef]]:
    """The body of a fused kernel, and a module for each kernel that is a stage of it."""
    from ..fused.body import body_of  # which imports Numba

    specs = {stage: stage_spec(stage) for stage in getattr(program, "forms", ()) if isinstance(stage, Stage)}
    names = {spec: f"builtin.stage{index}" for index, spec in enumerate(dict.fromkeys(specs.values()))}
    modules = []
    for spec, name in names.items():
        modules.append(module := _joined([*map(llvm.parse_assembly, _lowered_texts(spec, front_end))], target))
        # Lowerings from different processes may give one name to different functions.
        for symbol in module.functions:
            if symbol.name == KERNEL_BODY:
                symbol.name = name
            elif not (symbol.is_declaration or symbol.name.startswith("builtin.")):
                symbol.linkage = "internal"
    return body_of(program, {stage: names[spec] for stage, spec in specs.items()}), modules


def link(spec: KernelSpec, front_end: str, target: TargetLowering) -> llvm.ModuleRef:
    texts = [str(_entry_point(spec, target)), *_lowered_texts(spec, front_end)]
    stages: list[llvm.ModuleRef] = []
    if spec.program is not None:
        body, stages = _fused_parts(spec.program, front_end, target)
        texts.append(body)
    if any("builtin.group_memory" in text for text in texts):
        texts.append(_group_memory(spec.local_size))
    called = set(re.findall(r"builtin\.(?:mma|matrix\.\w+)\.([\w.]+)", "".join(texts)))
    for atom in (atom for atom in MMA_ATOMS if atom.name in called):
        from .instructions import definitions  # which imports Numba

        texts += definitions(atom, is_emulated=spec.emulated or atom not in target.atoms)
    slots = 1 + max(map(int, re.findall(r'builtin\.publish"\(i32 (\d+)', "".join(texts))), default=0)
    prelude = target.prelude + target.publishing(max(slots, _STAGE_SLOTS) if stages else slots)
    module = _joined([*map(llvm.parse_assembly, texts), *stages, llvm.parse_assembly(prelude)], target)
    for symbol in [*module.functions, *module.global_variables]:
        if not symbol.is_declaration and symbol.name != ENTRY_POINT:
            symbol.linkage = "internal"
        elif symbol.name.startswith(("_ZN", "builtin.")):
            raise NotImplementedError(f"the kernel calls {symbol.name}, which this target does not define")
    return module


def optimise(module: llvm.ModuleRef, machine: llvm.TargetMachine | None, is_deep: bool = False) -> llvm.ModuleRef:
    """Inline everything, fold the constants, and unroll the loops that ask for it and no others."""
    # Both run twice, since unrolling one loop can make the count of another constant. Spans nest deeper.
    for _ in range(2 if is_deep else 1):
        if hasattr(llvm, "PassManagerBuilder"):
            _run_old_pass_manager(module)
        else:
            _run_new_pass_manager(module, machine)
    # A hint that is left is on a loop with a run-time count, which a driver would unroll in part, to no gain.
    return llvm.parse_assembly(re.sub(r", !llvm\.loop !\d+", "", str(module)))


def _run_old_pass_manager(module: llvm.ModuleRef) -> None:
    passes = llvm.ModulePassManager()
    passes.add_sroa_pass()
    passes.add_cfg_simplification_pass()
    passes.add_always_inliner_pass()
    passes.add_global_dce_pass()
    passes.add_sroa_pass()
    passes.add_sccp_pass()
    passes.add_cfg_simplification_pass()
    standard = llvm.PassManagerBuilder()
    standard.opt_level, standard.disable_unroll_loops = 1, True
    standard.loop_vectorize = standard.slp_vectorize = False
    for _ in range(2):
        standard.populate(passes)
    passes.run(module)


def _run_new_pass_manager(module: llvm.ModuleRef, machine: llvm.TargetMachine | None) -> None:
    tuning = llvm.create_pipeline_tuning_options(speed_level=2)
    tuning.loop_unrolling = tuning.loop_vectorization = tuning.slp_vectorization = tuning.loop_interleaving = False
    for _ in range(2):
        builder = llvm.create_pass_builder(machine, tuning)
        builder.getModulePassManager().run(module, builder)
