"""The SPIR-V target, for SYCL devices."""

from __future__ import annotations

import importlib
import re
from dataclasses import replace
from functools import partial

import llvmlite.binding as llvm

from ...abi.mma_atoms import atoms_of
from ...abi.spec import KernelSpec
from ..linking import HAS_CURRENT_LLVM, TargetLowering, link, optimise
from ..preludes import PLAIN_COPIES, TO_BFLOAT16, atomic_adds, keeping
from .odd_integers import without_odd_integers
from .spirv_words import marked_as_vectorised

toolchain = importlib.import_module(".llvm_spirv" if HAS_CURRENT_LLVM else ".dpex_spirv", __package__)

# A barrier's arguments: the scopes of execution and of memory, and the memory that it orders.
_GROUP_BARRIER = "(i32 2, i32 2, i32 272)"  # the work-group, and local memory
_GLOBAL_BARRIER = "(i32 2, i32 2, i32 784)"  # the work-group, and both local and global memory
_SUB_GROUP_BARRIER = "(i32 3, i32 3, i32 272)"  # the sub-group, and local memory

# Ids come from calls: Intel's GPU compiler crashes on loads from SPIR-V's built-in variables.
_PRELUDE = """
declare spir_func i64 @_Z12get_group_idj(i32) nounwind readnone
declare spir_func i64 @_Z12get_local_idj(i32) nounwind readnone
declare spir_func i32 @_Z12get_work_dimv() nounwind readnone
declare spir_func i32 @_Z22get_sub_group_local_idv() nounwind readnone
declare spir_func void @_Z22__spirv_ControlBarrieriii(i32, i32, i32) convergent

define i64 @builtin.group_id() alwaysinline {
    %id = call spir_func i64 @_Z12get_group_idj(i32 0)
    ret i64 %id
}
define i64 @builtin.local_id() alwaysinline {
    %id = call spir_func i64 @_Z12get_local_idj(i32 0)
    %small = and i64 %id, 1023
    ret i64 %small
}
define i64 @builtin.repeats(i64 %count) alwaysinline {
    %one = call spir_func i32 @_Z12get_work_dimv()  ; which no compiler knows, so that none unrolls the loop
    %wide = zext i32 %one to i64
    %hidden = mul i64 %count, %wide
    %is_single = icmp ule i64 %count, 1
    %result = select i1 %is_single, i64 %count, i64 %hidden
    ret i64 %result
}
define i64 @builtin.in_turn(i64 %item, i64 %turn) alwaysinline {
    %one = call spir_func i32 @_Z12get_work_dimv()
    %zero = sub i32 %one, 1
    %low = trunc i64 %turn to i32
    %hidden = and i32 %low, %zero
    %narrow = trunc i64 %item to i32
    %same = xor i32 %narrow, %hidden
    %small = and i32 %same, 1023
    %wide = zext i32 %small to i64
    ret i64 %wide
}
define i64 @builtin.lane_id() alwaysinline {
    %id = call spir_func i32 @_Z22get_sub_group_local_idv()
    %wide = zext i32 %id to i64
    ret i64 %wide
}
"""
_ROLLED_SPANS = """
define i64 @builtin.span_end(i64 %stop, i64 %step) alwaysinline {
    %one = call spir_func i32 @_Z12get_work_dimv()
    %narrow = trunc i64 %stop to i32
    %product = mul i32 %narrow, %one
    %hidden = sext i32 %product to i64
    %is_single = icmp sle i64 %stop, %step
    %result = select i1 %is_single, i64 %stop, i64 %hidden
    ret i64 %result
}
"""
_GPU_SHUFFLE = """
declare spir_func i32 @_Z23intel_sub_group_shufflejj(i32, i32) convergent

define i32 @builtin.shuffle(i32 %value, i32 %lane, i32 %slot) alwaysinline convergent {
    %theirs = call spir_func i32 @_Z23intel_sub_group_shufflejj(i32 %value, i32 %lane)
    ret i32 %theirs
}
"""
# These are LLVM's own, which the translator passes through and the CPU runtime compiles.
_CPU_PRELUDE = """
declare void @llvm.prefetch.p1i8(i8 addrspace(1)*, i32, i32, i32)
declare void @llvm.x86.sse.sfence()

define void @builtin.prefetch(i64 %address) alwaysinline {
    %line = inttoptr i64 %address to i8 addrspace(1)*
    call void @llvm.prefetch.p1i8(i8 addrspace(1)* %line, i32 0, i32 2, i32 1)
    ret void
}
define void @builtin.stream_fence() alwaysinline {
    call void @llvm.x86.sse.sfence()
    ret void
}
"""
_GPU_PRELUDE = PLAIN_COPIES + keeping({}) + "\ndefine void @builtin.prefetch(i64 %address) alwaysinline { ret void }"


def _barrier(orders_global_memory: bool) -> str:
    return f"""
define void @builtin.barrier() alwaysinline convergent {{
    call spir_func void @_Z22__spirv_ControlBarrieriii{_GLOBAL_BARRIER if orders_global_memory else _GROUP_BARRIER}
    ret void
}}"""


def _replaced(text: str, old: str, new: str) -> str:
    """`str.replace`, except that a miss is an error, since it would give a kernel with wrong results."""
    if old not in text:
        raise RuntimeError(f"the SPIR-V prelude has no {old!r} to replace")
    return text.replace(old, new)


def _cpu_shuffle(items: int, lanes: int, slots: int) -> str:
    """Through local memory, since in a loop the CPU runtime's own shuffle can return garbage."""
    cells = f"[{slots} x [{items} x i32]]"
    return f"""
@published = internal addrspace(3) global {cells} undef

define void @builtin.meet_lanes() alwaysinline convergent {{
    call spir_func void @_Z22__spirv_ControlBarrieriii{_SUB_GROUP_BARRIER}
    ret void
}}
define void @builtin.publish(i32 %slot, i32 %value) alwaysinline {{
    %id = call i64 @builtin.local_id()
    %cell = getelementptr {cells}, {cells} addrspace(3)* @published, i64 0, i32 %slot, i64 %id
    store i32 %value, i32 addrspace(3)* %cell
    ret void
}}
define i32 @builtin.shuffle(i32 %value, i32 %lane, i32 %slot) alwaysinline {{
    %id = call i64 @builtin.local_id()
    %first = and i64 %id, {-lanes}
    %wide = zext i32 %lane to i64
    %within = and i64 %wide, {lanes - 1}
    %source = or i64 %first, %within
    %other = getelementptr {cells}, {cells} addrspace(3)* @published, i64 0, i32 %slot, i64 %source
    %theirs = load i32, i32 addrspace(3)* %other
    ret i32 %theirs
}}"""


def _with_played_sub_groups(lowering: TargetLowering, size: int) -> TargetLowering:
    """Sub-groups for a CPU that are only runs of work-items, which meet at the whole group's barriers."""
    lane_id = f"%item = call i64 @builtin.local_id()\n%low = trunc i64 %item to i32\n%id = and i32 %low, {size - 1}"
    return replace(
        lowering,
        prelude=_replaced(lowering.prelude, "%id = call spir_func i32 @_Z22get_sub_group_local_idv()", lane_id),
        publishing=lambda slots: _replaced(lowering.publishing(slots), _SUB_GROUP_BARRIER, _GROUP_BARRIER),
    )


def compile_kernel(spec: KernelSpec, target: str) -> bytes:
    """`target` is an Intel architecture, or "spirv" or "spirv-cpu" for a device without matrix instructions."""
    has_groups = spec.group_size > 1
    atoms = atoms_of(target)
    for_cpu = target in ("spirv-cpu", "amx")
    prelude = _PRELUDE + atomic_adds(by_exchange=True) + TO_BFLOAT16 + (_GPU_PRELUDE if has_groups else _CPU_PRELUDE)
    prelude += _barrier(spec.shares_global_memory)
    lowering = TargetLowering(toolchain.TRIPLE, toolchain.DATA_LAYOUT, "spir_kernel", prelude, atoms)
    if for_cpu:
        lowering = replace(lowering, publishing=partial(_cpu_shuffle, spec.group_size, spec.sub_group_size or 1))
    else:
        lowering = replace(lowering, prelude=prelude + _GPU_SHUFFLE + ("" if spec.unrolls_spans else _ROLLED_SPANS))
    if spec.emulates_sub_groups or (
        for_cpu and spec.emulated
    ):  # these are built unoptimised, and so without sub-groups
        lowering = _with_played_sub_groups(lowering, spec.sub_group_size)
        spec = replace(spec, sub_group_size=0)
    module = optimise(link(spec, toolchain.FRONT_END, lowering), toolchain.machine_for_passes, spec.unrolls_spans)
    # Inlining can leave a save of the stack round slots that are gone, which SPIR-V has no instruction for.
    text = re.sub(r"^.*@llvm\.stack(save|restore).*\n", "", without_odd_integers(str(module)), flags=re.MULTILINE)
    module = llvm.parse_assembly(_without_negations(text) if for_cpu and has_groups else text)
    binary = toolchain.translate(module, for_one_item=not has_groups)
    if has_groups and any(atom.is_cooperative for atom in atoms):
        from . import cooperative_spirv  # which imports Numba

        binary = cooperative_spirv.completed(binary, atoms)
    return binary if has_groups else marked_as_vectorised(binary)


def _without_negations(text: str) -> str:
    """Intel's CPU runtime takes the result of `fneg` to be the same in all work-items, so one that lives across a
    barrier gets another item's value. This multiplies instead, by a -1 that it cannot fold: the launch's rank less 2.
    """
    kinds: dict[str, str] = {}

    def as_call(negation: re.Match[str]) -> str:
        kind, value = negation.groups()
        return f"= call spir_func {kind} @{kinds.setdefault(kind, f'negate{len(kinds)}')}({kind} {value})"

    text = re.sub(r"= fneg (<\d+ x \w+>|\w+) ([^\s,]+)", as_call, text)
    if kinds and "@_Z12get_work_dimv" not in text:
        text += "declare spir_func i32 @_Z12get_work_dimv() nounwind readnone\n"
    for kind, name in kinds.items():
        *count, lane = re.findall(r"\w+", kind.replace(" x ", " "))
        factor = f"fadd {lane} %one, 0.0"
        if count:
            factor = f"shufflevector {kind} %first, {kind} undef, <{count[0]} x i32> zeroinitializer"
        text += f"""
define internal spir_func {kind} @{name}({kind} %x) alwaysinline {{
    %rank = call spir_func i32 @_Z12get_work_dimv()
    %whole = sub i32 %rank, 2
    %one = sitofp i32 %whole to {lane}
    {f"%first = insertelement {kind} undef, {lane} %one, i32 0" if count else ""}
    %factor = {factor}
    %result = fmul {kind} %x, %factor
    ret {kind} %result
}}"""
    return text
