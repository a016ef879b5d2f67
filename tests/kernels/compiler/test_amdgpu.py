"""With no AMD GPU: its tile configs compile and link to real code objects."""

import importlib.util
import re
import struct
from importlib.metadata import version

import pytest

from batchgemm.planning.offline import offline_device, offline_product
from batchgemm.tools import cli
from batchgemm.tools.selftest import checks_of
from batchgemm_kernels.abi.architectures import amd_wave, names_of
from batchgemm_kernels.abi.gemm_params import CallParams
from batchgemm_kernels.abi.mma_atoms import MMA_ATOMS
from batchgemm_kernels.abi.mma_tiling import Tiling
from batchgemm_kernels.abi.spec import param_names
from batchgemm_kernels.compiler.client import compiler
from batchgemm_kernels.compiler.listings import listing
from tests.kernels.mma.single_block import block_spec

IS_CURRENT = version("numba") != "0.60.0"  # numba-dpex's
needs_the_back_end = pytest.mark.skipif(
    not (IS_CURRENT and importlib.util.find_spec("ziglang")), reason="needs Python 3.12 or later, and the [hip] extra"
)
AMDGPU_MACHINE, MACHINES = 224, {"gfx90a": 0x3F, "gfx942": 0x4C, "gfx1100": 0x41, "gfx1201": 0x4E}
COMMAND = ["compile", "--target", "gfx942", "--dtype", "float64", "--shape", "32,32,32"]


def mnemonics(assembly):
    """Each generation spells them with other underscores."""
    return {re.sub(r"^v|_|1k", "", each) for each in re.findall(r"\bv_(?:mfma|wmma)\w+", assembly)}


def expected(atom):
    return {re.sub(r"\.|1k", "", atom.instruction)} if atom else set()


def sample(target):
    """Each atom in the generic kernel and in its largest config, and the WideTile config with the most registers."""
    kept = {}
    for check in checks_of(offline_device(target)):
        if check.pinned.atom and (check.dtype != "float16" or not check.pinned.config):
            kept[check.dtype, check.specialise] = check
        elif (check.dtype, check.name) == ("complex128", "WideTile cut to (20, 20, 700)"):
            kept[check.name] = check
    return kept.values()


@needs_the_back_end
@pytest.mark.parametrize(
    ("target", "check"),
    [
        pytest.param(target, check, id=f"{target} {check.dtype} {check.name}")
        for target in names_of("amd")
        for check in sample(target)
    ],
)
def test_a_code_object(target, check):
    product = offline_product(target, check.dtype, check.size, options=check.options, pinned=check.pinned)
    launch = product.launch(check.specialise)
    code, image = listing(launch.spec, target), compiler.binary(launch.spec, target)
    assert mnemonics(code.assembly) == expected(check.pinned.atom)
    assert (code.spilled, code.stack) == (0, 0)
    assert ("_f64" in code.assembly) == (check.dtype in ("float64", "complex128"))
    is_shared_object, machine = struct.unpack_from("<2H", image, 16)
    assert (image[:4], is_shared_object, machine, image[48]) == (b"\x7fELF", 3, AMDGPU_MACHINE, MACHINES[target])

    def metadata(name):
        return [int(each) for each in re.findall(rf"\.{name}: +(\d+)", code.assembly)]

    # One argument, and no hidden ones: the buffer that the launcher packs is all that the kernel reads.
    packed = 8 * len(param_names(CallParams)) + len(launch.arguments)
    assert (metadata("offset"), metadata("size"), metadata("kernarg_segment_size")) == ([0], [packed], [packed])
    assert re.search(r"\.value_kind: +by_value", code.assembly)
    assert metadata("max_flat_workgroup_size") == [launch.spec.group_size]
    assert metadata("wavefront_size") == [amd_wave(target)]
    assert metadata("group_segment_fixed_size")[0] == launch.spec.local_size <= 64 << 10


@needs_the_back_end
@pytest.mark.parametrize("atom", [atom for atom in MMA_ATOMS if atom.accumulator.size == 2], ids=lambda atom: atom.name)
def test_atoms_with_narrow_sums(atom):
    code = listing(block_spec(Tiling(atom, 16, 16, 16)), atom.architectures[0])
    assert mnemonics(code.assembly) == expected(atom)


@needs_the_back_end
def test_the_compile_command(capsys):
    assert cli.main(COMMAND) == 0
    assert re.search(r"(?s)v_mfma_f64_16x16x4_f64.*0 registers spilled", capsys.readouterr().out)


def test_what_is_missing_is_named(run_python):
    script = f"""
        import importlib.util, sys
        from batchgemm.tools import cli
        from batchgemm_kernels.compiler import client as compiler, server
        importlib.util.find_spec = lambda name, real=importlib.util.find_spec: None if name == "ziglang" else real(name)
        compiler.compiler.binary = server.compile_kernel
        print(cli.main({COMMAND}))
    """
    output = " ".join(run_python(script, PATH="", ROCM_PATH="/nowhere").split())
    assert ("its [hip] extra" if IS_CURRENT else "so Python 3.12 or later") in output
    assert output.endswith("1")
