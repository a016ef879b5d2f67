"""With no Intel GPU: its tile configs go through Intel's own compiler, and cooperative matrices through SPIRV-Tools."""

import re
import subprocess

import pytest

import batchgemm as bg
from batchgemm.planning.offline import offline_device, offline_product
from batchgemm.planning.options import Pinned
from batchgemm.tools import cli
from batchgemm.tools.selftest import checks_of
from batchgemm_kernels.abi.mma_atoms import MMA_ATOMS
from batchgemm_kernels.compiler.client import compiler
from batchgemm_kernels.compiler.listings import listing
from batchgemm_kernels.compiler.targets.spirv_words import assembled, parsed
from tests.kernels.compiler.outside_tools import needs_iga64, needs_ocloc, needs_spirv_val_of_2024
from tests.sampling import every, pairs

FLOAT64_CAPABILITY, MATRIX_MAD = [17, 10], 4459


# Loads of 16 bytes from global and from local memory, as Intel's disassembler names them.
WIDE_LOADS = {
    "dg2": (r"0x04\w{4}FF .*rd:4; a64 \w+ gathering read", "read with xyzw"),
    "pvc": (r"load\.ugm\.d(32x4|64x2)\.a64", r"load\.slm\.d(32x4|64x2)"),
}
CORE_LOCAL_MEMORY = 128 << 10


def assert_fits(spec, target, dtype, most_spilled=0):
    """No spills, local memory for two groups on a core, and float64 only where the type has it."""
    code = listing(spec, target)
    assert code.spilled <= most_spilled
    assert 2 * spec.local_size <= CORE_LOCAL_MEMORY
    has_float64 = FLOAT64_CAPABILITY in parsed(compiler.binary(spec, target))[1]
    assert has_float64 == (dtype in ("float64", "complex128"))
    return code


def sample(target):
    """float16 differs from bfloat16 only in its atom."""
    checks = [
        each for each in checks_of(offline_device(target)) if not (each.pinned.atom and each.pinned.atom.is_cooperative)
    ]
    on_xmx = [each for each in checks if each.pinned.atom and (each.dtype != "float16" or not each.pinned.config)]
    return every(3, on_xmx) + every(13, (each for each in checks if not each.pinned.atom))


@needs_ocloc
@needs_iga64
@pytest.mark.parametrize(
    ("target", "check"),
    [
        pytest.param(target, check, id=f"{target} {check.dtype} {check.name}")
        for target in ("dg2", "pvc")
        for check in sample(target)
    ],
)
def test_a_config_has_its_instruction_and_fits(target, check):
    product = offline_product(target, check.dtype, check.size, options=check.options, pinned=check.pinned)
    spec = product.launch(check.specialise).spec
    code = assert_fits(spec, target, check.dtype)
    assert 0 < spec.local_size <= product.device.local_memory_size
    assert ("dpas.8x8" in code.assembly) == bool(check.pinned.atom)


SHAPES = [(12, 12, 12), (64, 64, 64), (200, 24, 56), (20, 20, 700), (96, 1, 96), (128, 32, 128)]
TARGETS = [
    ("dg2", "float32"),
    ("pvc", "complex128"),
    ("pvc", "float64"),
    ("dg2", "complex64"),
    ("pvc", "float32"),
    ("pvc", "complex64"),
]


@needs_ocloc
@needs_iga64
@pytest.mark.parametrize(("shape", "where"), pairs(SHAPES, TARGETS), ids=str)
def test_a_default_product_fits_and_loads_16_bytes_at_a_time(shape, where):
    target, dtype = where
    code = assert_fits(offline_product(target, dtype, shape, "NC").launch(True).spec, target, dtype)
    from_global, from_local = WIDE_LOADS[target]
    assert re.search(from_global, code.assembly)
    assert re.search(from_local, code.assembly) or min(shape) == 1


def cooperative_module(atom):
    target, options = atom.architectures[0], bg.Options(engine="matrix")
    product = offline_product(target, atom.operand.name, (32, 32, 128), options=options, pinned=Pinned(atom))
    return compiler.binary(product.launch(False).spec, target)


@needs_spirv_val_of_2024
@pytest.mark.parametrize("atom", [atom for atom in MMA_ATOMS if atom.is_cooperative], ids=lambda atom: atom.name)
def test_a_cooperative_module_is_valid(atom):
    binary = cooperative_module(atom)
    header, instructions = parsed(binary)
    flags = []
    for instruction in instructions:
        if instruction[0] == MATRIX_MAD:
            flags.append(instruction[6:])
            instruction[6:] = [flag & ~0x40 for flag in instruction[6:]]  # SPIRV-Tools lacks Intel's bfloat16 flag.
    subprocess.run(["spirv-val", "-"], input=assembled(header, instructions), check=True)
    assert flags == [{"float16": [], "int8": [3], "bfloat16": [0x40]}[atom.operand.name]] * (256 // (atom.m * atom.n))
    assert b"placeholder" not in binary


@pytest.mark.parametrize(
    "atom", [atom for atom in MMA_ATOMS if "amx" in atom.architectures], ids=lambda atom: atom.name
)
def test_the_cpu_runtime_makes_amx_instructions_of_it(cpu_assembly, atom):
    expected = "tdpbssd" if atom.operand.is_integral else "tdpbf16ps"
    assert expected in cpu_assembly(cooperative_module(atom), "sapphirerapids")


@needs_ocloc
@needs_iga64
def test_the_compile_command(capsys, monkeypatch):
    command = ["compile", "--target", "pvc", "--dtype", "bfloat16", "--shape", "32,32,32"]
    assert cli.main(command) == 0
    assert re.search(r"(?s)dpas\.8x8.*matrix_mad_k16.*0 registers spilled", capsys.readouterr().out)
    monkeypatch.setenv("PATH", "")
    assert cli.main(command) == 1
    assert "intel-opencl-icd" in capsys.readouterr().err
