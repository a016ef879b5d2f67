"""The SPIR-V target, for SYCL devices."""

from __future__ import annotations

import re

import llvmlite.binding as llvm

from ..spec import KernelSpec
from . import dpex
from .linking import Spelling, link, optimise
from .portable import PLAIN_COPIES, TO_BFLOAT16, keeping

# Ids come from calls: Intel's GPU compiler crashes on loads from SPIR-V's built-in variables.
_WORDS = """
declare spir_func i64 @_Z12get_group_idj(i32) nounwind readnone
declare spir_func i64 @_Z12get_local_idj(i32) nounwind readnone
declare spir_func i32 @_Z22get_sub_group_local_idv() nounwind readnone
declare spir_func i32 @_Z17sub_group_shufflejj(i32, i32) convergent
declare spir_func void @_Z22__spirv_ControlBarrieriii(i32, i32, i32) convergent

define i64 @spelled.group_id() alwaysinline {
    %id = call spir_func i64 @_Z12get_group_idj(i32 0)
    ret i64 %id
}
define i64 @spelled.local_id() alwaysinline {
    %id = call spir_func i64 @_Z12get_local_idj(i32 0)
    %small = and i64 %id, 1023
    ret i64 %small
}
define void @spelled.barrier() alwaysinline convergent {
    call spir_func void @_Z22__spirv_ControlBarrieriii(i32 2, i32 2, i32 272)  ; work-group scope, local memory
    ret void
}
define i64 @spelled.lane_id() alwaysinline {
    %id = call spir_func i32 @_Z22get_sub_group_local_idv()
    %wide = zext i32 %id to i64
    ret i64 %wide
}
define i32 @spelled.shuffle(i32 %value, i32 %lane) alwaysinline convergent {
    %theirs = call spir_func i32 @_Z17sub_group_shufflejj(i32 %value, i32 %lane)
    ret i32 %theirs
}
"""

# These are LLVM's own, which the translator passes through and the CPU runtime compiles.
_CPU_WORDS = """
declare void @llvm.prefetch.p1i8(i8 addrspace(1)*, i32, i32, i32)
declare void @llvm.x86.sse.sfence()

define void @spelled.prefetch(i64 %address) alwaysinline {
    %line = inttoptr i64 %address to i8 addrspace(1)*
    call void @llvm.prefetch.p1i8(i8 addrspace(1)* %line, i32 0, i32 2, i32 1)
    ret void
}
define void @spelled.stream_fence() alwaysinline {
    call void @llvm.x86.sse.sfence()
    ret void
}
"""
_GPU_WORDS = PLAIN_COPIES + keeping({}) + "\ndefine void @spelled.prefetch(i64 %address) alwaysinline { ret void }"

# A CPU kernel's selects of whole vectors need SPIR-V 1.4. Older GPU drivers stop at 1.2.
_CPU_FLAGS = ["--spirv-allow-unknown-intrinsics=llvm.prefetch,llvm.masked.load,llvm.x86.sse.sfence"]
_GPU_FLAGS = ["--spirv-max-version=1.2"]
# LLVM can turn a permutation of a lane's bits into the reversal of a five-bit integer.
_SUB_GROUP_FLAGS = ["--spirv-ext=+SPV_INTEL_arbitrary_precision_integers,+SPV_KHR_bit_instructions"]


def compile_kernel(spec: KernelSpec, for_cpu: bool) -> bytes:
    has_groups = spec.group_size > 1
    words, flags = (_GPU_WORDS, _GPU_FLAGS) if has_groups else (_CPU_WORDS, _CPU_FLAGS)
    spelling = Spelling("spir64-unknown-unknown", dpex.DATA_LAYOUT, "spir_kernel", _WORDS + TO_BFLOAT16 + words)
    with dpex.as_current_target():
        module = optimise(link(spec, dpex.front_end, spelling))
    if for_cpu and has_groups:
        module = llvm.parse_assembly(_without_negations(str(module)))
    return dpex.translate(module, flags + _SUB_GROUP_FLAGS * bool(spec.sub_group_size))


def _without_negations(text: str) -> str:
    """Intel's CPU runtime takes the result of `fneg` to be the same in all work-items, so one that lives across a
    barrier gets another item's value. This multiplies instead, by a -1 that it cannot fold: the launch's rank less 2.
    """
    kinds: dict[str, str] = {}

    def replace(negation: re.Match[str]) -> str:
        kind, value = negation.groups()
        return f"= call spir_func {kind} @{kinds.setdefault(kind, f'negate{len(kinds)}')}({kind} {value})"

    text = re.sub(r"= fneg (<\d+ x \w+>|\w+) ([^\s,]+)", replace, text)
    text += "declare spir_func i32 @_Z12get_work_dimv() nounwind readnone\n" * bool(kinds)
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
