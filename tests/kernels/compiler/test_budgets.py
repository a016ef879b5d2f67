"""What has no noise: the registers, spills, local memory and instructions of the main kernels, for each target.

A budget is about a tenth over what the kernel takes, since compilers differ. Raise one only with a benchmark in hand.
"""

import re

import pytest

from batchgemm.core.device import Device
from batchgemm.planning.offline import dense_product, offline_product
from batchgemm_kernels.abi.cpu_table import unit_of_size
from batchgemm_kernels.compiler.client import compiler
from batchgemm_kernels.compiler.listings import listing
from tests.kernels.compiler.outside_tools import needs_iga64, needs_ocloc, needs_ptxas
from tests.kernels.compiler.test_amdgpu import needs_the_back_end

PRODUCTS = {
    "tiny": ("complex64", (8, 8, 8), "NN"),
    "panel": ("complex128", (128, 16, 32), "NC"),
    "half": ("bfloat16", (64, 64, 64), "NN"),
}
# The target, the product, registers, spills, KiB of local memory, and instructions.
BUDGETS = [
    ("sm_75", "tiny", 64, 0, 8, "fma.rn.f32 st.global.v4"),
    ("sm_75", "panel", 128, 0, 16, "fma.rn.f64 ld.global.v2 st.global.v2"),
    ("sm_80", "panel", 112, 0, 50, "mma.sync.aligned.m8n8k4 cp.async.cg st.global.v2"),
    ("sm_90", "tiny", 48, 0, 8, "fma.rn.f32 cp.async.cg st.global.v4"),
    ("sm_90", "panel", 144, 0, 50, "mma.sync.aligned.m16n8k8 cp.async.cg st.global.v2"),
    ("sm_90", "half", 88, 0, 18, "mma.sync.aligned.m16n8k16 cp.async.cg"),
    ("dg2", "tiny", 128, 0, 9, "mad xyzw"),
    ("dg2", "half", 128, 0, 4, "dpas.8x8"),
    ("pvc", "panel", 128, 0, 16, "mad load.slm"),
    ("pvc", "half", 128, 0, 16, "dpas.8x8"),
    ("gfx90a", "panel", 96, 0, 42, "v_mfma_f64_16x16x4 global_load_dwordx4"),
    ("gfx942", "tiny", 136, 0, 16, "v_fmac_f32 global_load_dwordx4"),
    ("gfx942", "panel", 96, 0, 42, "v_mfma_f64_16x16x4 global_load_dwordx4"),
    ("gfx942", "half", 48, 0, 16, "v_mfma_f32_16x16x16_bf16 global_load_dwordx4"),
    ("gfx1100", "panel", 160, 0, 36, "v_fma_f64 global_load_b128"),
    ("gfx1100", "half", 128, 0, 16, "v_wmma_f32_16x16x16_bf16 global_load_b128"),
    ("gfx1201", "half", 96, 0, 16, "v_wmma_f32_16x16x16_bf16 global_load_b128"),
]
NEEDS = {
    "sm": needs_ptxas,
    "gf": needs_the_back_end,
    "dg": [needs_ocloc, needs_iga64],
    "pv": [needs_ocloc, needs_iga64],
}


@pytest.mark.parametrize(
    ("target", "product", "registers", "spills", "local_memory", "instructions"),
    [
        pytest.param(target, product, *budget, id=f"{target} {product}", marks=NEEDS[target[:2]])
        for target, product, *budget in BUDGETS
    ],
)
def test_a_gpu_kernel(target, product, registers, spills, local_memory, instructions):
    spec = offline_product(target, *PRODUCTS[product]).launch(True).spec
    code = listing(spec, target)
    assert 0 < code.registers <= registers
    assert code.spilled <= spills
    assert spec.local_size <= local_memory << 10
    assert [each for each in instructions.split() if each not in code.assembly] == []


@pytest.mark.parametrize(("processor", "size", "register"), [("core-avx2", 32, "ymm"), ("skx", 64, "zmm")])
def test_a_cpu_kernel_keeps_its_sums_in_whole_vectors(cpu_assembly, processor, size, register):
    device = Device("", "", "cpu", True, 2, 1024, 0, unit_of_size(size), 1 << 20, 32 << 20, target="spirv-cpu")
    product = dense_product("gemm", device, "float64", (48, 48, 48), 100)
    assembly = cpu_assembly(compiler.binary(product.launch(True).spec, device.target), processor)
    products = re.findall(r"vfmadd.*", assembly)
    assert len(products) >= 12
    assert all(f"%{register}" in each for each in products)
    assert re.findall(rf"%{register}\d+, -?\d*\(%r[sb]p\)", assembly) == []  # a spill
