"""The SPIR-V target, for SYCL devices."""

from __future__ import annotations

from ..spec import KernelSpec
from . import dpex
from .linking import link, optimise

# Ids come from calls: Intel's GPU compiler crashes on loads from SPIR-V's built-in variables.
# The prefetch and the fence are LLVM's own, which the CPU runtime compiles; only CPU kernels use them.
SPELLING = """
declare spir_func i64 @_Z12get_group_idj(i32) nounwind readnone
declare spir_func i64 @_Z12get_local_idj(i32) nounwind readnone
declare spir_func void @_Z7barrierj(i32) convergent
declare void @llvm.prefetch.p1i8(i8 addrspace(1)*, i32, i32, i32)
declare void @llvm.x86.sse.sfence()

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
    call spir_func void @_Z7barrierj(i32 1)
    ret void
}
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

# A work-group of one is a CPU kernel. Its selects of whole vectors need SPIR-V 1.4; older GPU drivers stop at 1.2.
_CPU_FLAGS = ["--spirv-allow-unknown-intrinsics=llvm.prefetch,llvm.masked.load,llvm.x86.sse.sfence"]
_GPU_FLAGS = ["--spirv-max-version=1.2"]


def compile_kernel(spec: KernelSpec) -> bytes:
    with dpex.as_current_target():
        module = link(spec, dpex.front_end, "spir_kernel", SPELLING)
    return dpex.translate(optimise(module), _CPU_FLAGS if spec.group_size == 1 else _GPU_FLAGS)
