"""The PTX target, for NVIDIA GPUs. Plain Numba lowers the kernel, and LLVM's own back end emits it."""

from __future__ import annotations

import re

from ...abi.conventions import MAX_PENDING_COPIES
from ...abi.mma_atoms import atoms_of
from ...abi.mma_resolved import SWIZZLE_LINES, SWIZZLE_WIDTH
from ...abi.spec import KernelSpec
from ..linking import TargetLowering, link, optimise, target_machine
from ..preludes import COPY_SIZES, PLAIN_COPIES, PTX_CONSTRAINTS, TO_BFLOAT16, UNROLLED_REPEATS, atomic_adds, keeping

TRIPLE = "nvptx64-nvidia-cuda"
_HIGH_SUM = re.compile(r"(?P<name>add|mad\.lo)\.s64\s+(?P<result>%\w+), (?P<operands>[^;]+), (?P<constant>-?\d{10,});")

# The barrier is not `bar.sync`, which promises that a warp arrives together. With that, ptxas 13.0 may not rejoin the
# lanes that leave a loop at different iterations, and the early ones then change registers that the warp shares.
_PRELUDE = """
declare i32 @llvm.nvvm.read.ptx.sreg.ctaid.x()
declare i32 @llvm.nvvm.read.ptx.sreg.tid.x()
declare i32 @llvm.nvvm.shfl.sync.idx.i32(i32, i32, i32, i32)

define i64 @builtin.group_id() alwaysinline {
    %id = call i32 @llvm.nvvm.read.ptx.sreg.ctaid.x()
    %wide = zext i32 %id to i64
    ret i64 %wide
}
define i64 @builtin.local_id() alwaysinline {
    %id = call i32 @llvm.nvvm.read.ptx.sreg.tid.x(), !range !{i32 0, i32 1024}
    %wide = zext i32 %id to i64
    ret i64 %wide
}
define void @builtin.barrier() alwaysinline convergent {
    call void asm sideeffect "barrier.sync 0;", "~{memory}"() convergent
    ret void
}
define void @builtin.prefetch(i64 %address) alwaysinline {
    call void asm sideeffect "prefetch.global.L2 [$0];", "l"(i64 %address)
    ret void
}
""" + keeping({kind: f'call void asm sideeffect "", "{letter}"({kind} %x)' for kind, letter in PTX_CONSTRAINTS.items()})


def _reciprocal(suffix: str, kind: str) -> str:
    """The hardware's estimate and Newton's steps. A division would be a call, after which shuffles are slower."""
    letter, fma = PTX_CONSTRAINTS[kind], f"call {kind} @llvm.fma.{suffix}"
    steps = 3 if kind == "double" else 1
    text = f"""
declare {kind} @llvm.fma.{suffix}({kind}, {kind}, {kind})
define {kind} @builtin.reciprocal.{suffix}({kind} %x) alwaysinline {{
    %negated = fneg {kind} %x
    %r0 = call {kind} asm "rcp.approx.ftz.{suffix} $0, $1;", "={letter},{letter}"({kind} %x) nounwind readnone"""
    for step in range(steps):
        text += f"""
    %error{step} = {fma}({kind} %negated, {kind} %r{step}, {kind} 1.0)
    %r{step + 1} = {fma}({kind} %r{step}, {kind} %error{step}, {kind} %r{step})"""
    return f"{text}\n    ret {kind} %r{steps}\n}}"


def _sub_group_prelude(size: int) -> str:
    """A sub-group smaller than a warp is one of its segments."""
    return f"""
define i64 @builtin.lane_id() alwaysinline {{
    %id = call i64 @builtin.local_id()
    %lane = and i64 %id, {size - 1}
    ret i64 %lane
}}
define i32 @builtin.shuffle(i32 %value, i32 %lane, i32 %slot) alwaysinline convergent {{
    %id = call i32 @llvm.nvvm.read.ptx.sreg.tid.x()
    %first = and i32 %id, {32 - size}
    %members = shl i32 {(1 << size) - 1}, %first
    %theirs = call i32 @llvm.nvvm.shfl.sync.idx.i32(i32 %members, i32 %value, i32 %lane, i32 {32 - size << 8 | 31})
    ret i32 %theirs
}}"""


def _asynchronous_copy(size: int) -> str:
    # Only 16-byte copies may skip L1. The rest of a line of L2 will be wanted by the next K block.
    instruction = f"cp.async.{'cg' if size == 16 else 'ca'}.shared.global.L2::128B [$0], [$1], {size}, $2;"
    return f"""
define void @builtin.copy.{size}(i8 addrspace(3)* %to, i8 addrspace(1)* %from, i1 %present) alwaysinline {{
    %bytes = select i1 %present, i32 {size}, i32 0
    %offset = ptrtoint i8 addrspace(3)* %to to i32
    call void asm sideeffect "{instruction}", "r,l,r,~{{memory}}"(i32 %offset, i8 addrspace(1)* %from, i32 %bytes)
    ret void
}}"""


def _statement(name: str, instruction: str) -> str:
    return f"""
define void @builtin.{name}() alwaysinline {{
    call void asm sideeffect "{instruction}", "~{{memory}}"()
    ret void
}}"""


_FROM_SM_80 = (
    """
define i16 @builtin.to_bfloat16(float %x) alwaysinline {
    %result = call i16 asm "cvt.rn.bf16.f32 $0, $1;", "=h,f"(float %x) nounwind readnone
    ret i16 %result
}
define i32 @builtin.sub_group_max(i32 %x) alwaysinline convergent {
    %result = call i32 asm sideeffect "redux.sync.max.s32 $0, $1, 0xffffffff;", "=r,r"(i32 %x) convergent
    ret i32 %result
}"""
    + "".join(map(_asynchronous_copy, COPY_SIZES))
    + _statement("commit_copies", "cp.async.commit_group;")
    + "".join(_statement(f"await_copies.{n}", f"cp.async.wait_group {n};") for n in range(MAX_PENDING_COPIES + 1))
)


# Every LLVM that we meet knows sm_70. What is newer is inline assembly, under a header that we write ourselves.
_machine = target_machine(TRIPLE, "sm_70", "+ptx70")


def compile_kernel(spec: KernelSpec, architecture: str) -> bytes:
    level = int(architecture.removeprefix("sm_"))
    prelude = _PRELUDE + atomic_adds() + UNROLLED_REPEATS + _sub_group_prelude(spec.sub_group_size or 32)
    prelude += _reciprocal("f32", "float") + _reciprocal("f64", "double")
    prelude += _FROM_SM_80 if level >= 80 else PLAIN_COPIES + TO_BFLOAT16
    lowering = TargetLowering(TRIPLE, str(_machine.target_data), "ptx_kernel", prelude, atoms_of(architecture))
    text = _machine.emit_assembly(optimise(link(spec, "thin", lowering), _machine, spec.unrolls_spans))
    text = _HIGH_SUM.sub(_in_halves, text)
    has_wgmma = "wgmma." in text
    version = "8.0" if has_wgmma else "7.8" if level >= 90 else "7.4" if level >= 80 else "7.0"
    header = f".version {version}\n.target {architecture}{'a' if has_wgmma else ''}\n"
    text = re.sub(r"\.version .*\n\.target .*\n", header, text, count=1)
    limit = _register_limit(spec)
    text = re.sub(r"(\.entry [^{]*)\{", rf"\1{limit}\n{{", text, count=1)
    alignment = SWIZZLE_LINES * SWIZZLE_WIDTH if has_wgmma else 16
    return (_with_dynamic_local_memory(text, alignment) if spec.local_size else text).encode()


def _in_halves(match: re.Match[str]) -> str:
    """ptxas 13.0 can confuse two 64-bit sums whose constants lie in the high half. So that half is added by itself."""
    result, operands, constant = match["result"], match["operands"], int(match["constant"])
    if constant % (1 << 32) or abs(constant) >= 1 << 56:  # A larger one is the bits of a real number.
        return match[0]
    first = f"mul.lo.s64 {result}, {operands};" if match["name"] == "mad.lo" else f"mov.b64 {result}, {operands};"
    return (
        f"{{ .reg .b32 low, high; {first} mov.b64 {{low, high}}, {result}; "
        f"add.s32 high, high, {constant >> 32}; mov.b64 {result}, {{low, high}}; }}"
    )


def _register_limit(spec: KernelSpec) -> str:
    """Given a group's size, the driver's assembler takes all the registers that one group could have. Given nothing,
    it aims at more resident groups, but only a small group is then sure to fit."""
    if spec.max_registers:
        return f".maxnreg {spec.max_registers}"
    return "" if spec.saves_registers and spec.group_size <= 256 else f".maxntid {spec.group_size}, 1, 1"


def _with_dynamic_local_memory(text: str, alignment: int) -> str:
    """An array of over 48 KiB must get its size at launch."""
    if not (names := re.findall(r"\.shared \.align 16 \.b8 ([\w$]+)\[\d+\];", text)):
        return text  # LLVM has kept a tiny workspace in registers.
    (name,) = names
    text = re.sub(r"\.shared \.align 16 \.b8 [\w$]+\[\d+\];", "", text)
    declaration = f".extern .shared .align {alignment} .b8 {name}[];"
    return text.replace(".address_size 64\n", f".address_size 64\n{declaration}\n", 1)
