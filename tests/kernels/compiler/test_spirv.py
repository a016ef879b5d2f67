"""What the binaries hold, read with SPIRV-Tools."""

import re
import subprocess

import numpy as np
import pytest

import batchgemm as bg
from batchgemm_kernels.compiler.client import compiler
from tests.internals import product_of
from tests.kernels.compiler.outside_tools import needs_spirv_dis, needs_spirv_val
from tests.sampling import pairs

pytestmark = [needs_spirv_val, needs_spirv_dis, pytest.mark.usefixtures("host")]


def disassemble(dtype, shape, specialise, **arguments):
    m, n, k = shape
    planned = bg.plan(np.ones((64, m, k), dtype), np.ones((64, k, n), dtype), alpha=0.5, **arguments)
    binary = compiler.binary(product_of(planned).launch(specialise).spec, "spirv")
    subprocess.run(["spirv-val", "-"], input=binary, check=True)
    return subprocess.run(["spirv-dis", "-"], input=binary, check=True, capture_output=True).stdout.decode()


@pytest.mark.parametrize(("shape", "dtype"), pairs([(2, 2, 2), (9, 1, 64), (20, 20, 20)], ["complex64", "float32"]))
def test_cpu_kernels_are_valid_barrier_free_and_without_float64(dtype, shape):
    text = disassemble(dtype, shape, specialise=False)
    assert " fma " in text
    assert "Float64" not in text
    assert "OpControlBarrier" not in text


@pytest.mark.parametrize(
    ("dtype", "granule", "fmas"), [("float32", "v4float", 1), ("complex64", "v4float", 2), ("float64", "v2double", 1)]
)
def test_the_wide_tile_kernel(dtype, granule, fmas):
    text = disassemble(dtype, (64, 64, 64), specialise=True, options=bg.Options(tile=bg.WideTile(64, 64)))
    steps = 16 // np.dtype(dtype).itemsize  # along K, in one turn of the inner loop
    assert ("Float64" in text) == (dtype == "float64")
    assert text.count("OpControlBarrier") == 2
    assert "llvm." not in text  # nothing that only the CPU runtime knows
    loads = [line for line in text.splitlines() if "OpLoad %" in line and re.search("%(v.)?(float|double) ", line)]
    loads = [line for line in loads if not line.endswith("Aligned 4")]  # which is alpha, among the parameters
    assert {(line.split()[3], line.split()[-1]) for line in loads} == {(f"%{granule}", "16")}
    assert text.count(" fma ") == 16 * steps * fmas  # A complex product is two FMAs of two lanes.
