"""With no GPU: fused kernels go through each vendor's compiler."""

import subprocess

import numpy as np
import pytest

import batchgemm as bg
from batchgemm.core.layout import dense_layout
from batchgemm.planning.offline import offline_device
from batchgemm.tools.precompile import fused_parts, specs_of
from batchgemm_kernels.abi.fused_program import Stage, stage_spec
from batchgemm_kernels.compiler.client import compiler
from batchgemm_kernels.compiler.listings import listing
from batchgemm_kernels.compiler.lowered import entry_of
from tests.fusion.checks import kalman, kalman_arguments
from tests.fusion.programs import random_arguments, random_program
from tests.kernels.compiler.outside_tools import needs_iga64, needs_ocloc, needs_ptxas, needs_spirv_val
from tests.kernels.compiler.test_amdgpu import needs_the_back_end
from tests.kernels.compiler.test_intel import assert_fits
from tests.sampling import IS_LARGE


def kernels_of(target, function, arguments):
    call, _ = bg.fuse(function).described(arguments, {})
    call.arrays = tuple(each if each is None else dense_layout(each.shape, each.dtype, 16) for each in call.arrays)
    return [spec for spec in specs_of(call, offline_device(target), specialised=True) if spec.program]


def sample(target):
    """In 32-bit types, which every GPU has."""
    specs = kernels_of(target, kalman, kalman_arguments(64, dtype="float32"))
    for seed in range(20 if IS_LARGE else 1):
        specs += kernels_of(target, random_program(seed, 6), random_arguments(seed, "fF"))
    return specs + kernels_of(target, lambda a: np.exp(a) % 2 + a.max(-1)[..., None], [np.ones((9, 400, 400), "f")])


@pytest.mark.parametrize("target", ["AVX2", "sm_80"])
def test_a_wheel_has_all_the_lowerings_of_a_kalman_step(target):
    (spec,) = kernels_of(target, kalman, kalman_arguments(64))
    stages = [stage_spec(form) for form in spec.program.forms if isinstance(form, Stage)]
    built_in = {entry_of(each, "thin") for each in fused_parts(offline_device("AVX2"), ["float64"])}
    assert {entry_of(each, "thin") for each in (spec, *stages)} <= built_in


@pytest.mark.parametrize("n", [2, 3, 5])
def test_a_complex_stage_of_a_real_function_is_aligned(n):
    a = np.ones((64, n, n))
    (spec,) = kernels_of("sm_90", lambda a, q: 2 * bg.linalg.solve_discrete_lyapunov(a, q), [a, a])
    program = spec.program
    stages = [offsets for form, offsets in program.instructions if isinstance(program.forms[form], Stage)]
    assert {offsets[0] % 16 for offsets in stages} == {program.workspace_size % 16} == {0}


@needs_ptxas
def test_nvidia():
    for spec in sample("sm_90"):
        code = listing(spec, "sm_90")
        assert (code.spilled, code.stack, ".f64" in code.assembly) == (0, 0, False)


@needs_ocloc
@needs_iga64
@needs_spirv_val
@pytest.mark.parametrize("target", ["dg2", "pvc"][: 1 + IS_LARGE])
def test_intel(target):
    for spec in sample(target):
        subprocess.run(["spirv-val", "-"], input=compiler.binary(spec, target), check=True)
        # One program of the large sample spills 20 registers on pvc.
        assert_fits(spec, target, "float32", most_spilled=20 if target == "pvc" else 0)


@needs_the_back_end
@pytest.mark.parametrize("target", ["gfx942", "gfx1100"][: 1 + IS_LARGE])
def test_amd(target):
    for spec in sample(target):
        code = listing(spec, target)
        assert (code.spilled, code.stack, "_f64" in code.assembly) == (0, 0, False)
