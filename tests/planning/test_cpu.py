"""Every CPU tile config, whatever this machine's vector unit: LLVM splits vectors that are too wide for it."""

import dataclasses
import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import batchgemm as bg
from batchgemm.arrays.numpy_arrays import NUMPY
from batchgemm.planning.gemm.cpu_kernels import cpu_launch
from batchgemm.planning.offline import dense_product
from batchgemm.planning.options import Options, Pinned
from batchgemm_kernels.abi.cpu_table import MAX_REGISTERS, VECTOR_UNITS, unit_of_size
from tests.reference import OP_PAIRS, TYPES, check_gemm, factors, planned
from tests.sampling import IS_LARGE, pairs

CONTEXT = NUMPY.read(np.ones(1)).context
OTHER_UNITS = [unit for unit in VECTOR_UNITS if unit != CONTEXT.device.vector_unit]


@pytest.mark.parametrize(
    ("unit", "dtype"),
    pairs(OTHER_UNITS, ["complex128", "float32", "float64"]),
    ids=lambda value: getattr(value, "name", value),
)
def test_the_other_vector_units_with_many_cores(host, monkeypatch, unit, dtype):
    monkeypatch.setattr(CONTEXT, "device", dataclasses.replace(CONTEXT.device, vector_unit=unit, compute_units=56))
    alpha, beta = (values[2] for values in factors(dtype))
    sizes = [(2, 3, 2), (9, 1, 70), (17, 33, 18), (8, 64, 5), (25, 15, 300), (150, 200, 90)]
    for size, ops in itertools.product(sizes, ("NN", "CC")):
        check_gemm(host, dtype, size, ops, alpha, beta, batch=17 if max(size) < 100 else 1)
    for size in (13, 61, 19), (150, 200, 90):
        check_gemm(host, dtype, size, "NC", alpha, beta, batch=1, call=planned)


@pytest.mark.parametrize("size", [(2, 2, 2), (9, 1, 70), (17, 33, 18)], ids=["lanes", "dot", "tile"])
def test_real_sums_into_a_complex_out_with_the_widest_vectors(host, monkeypatch, size):
    """SPIR-V has no vector of 32 floats."""
    monkeypatch.setattr(CONTEXT, "device", dataclasses.replace(CONTEXT.device, vector_unit=unit_of_size(64)))
    (m, n, k), random = size, np.random.default_rng(0)
    a, b = (random.integers(-9, 9, shape).astype("float32") for shape in ((19, m, k), (19, k, n)))
    np.testing.assert_array_equal(bg.matmul(a, b, out=np.ones((19, m, n), "complex64")), a @ b)


sizes = st.one_of(st.integers(1, 70), st.integers(1, 3000), st.integers(1, 10**6))


@settings(max_examples=1500 if IS_LARGE else 500)
@given(
    sizes, sizes, sizes, st.sampled_from([1, 3, 10**5]), st.sampled_from(TYPES), st.sampled_from(OP_PAIRS), st.data()
)
def test_any_problem_fits_the_kernels_buffers_and_registers(m, n, k, batch, dtype, ops, data):
    """`cpu_launch` asserts the sizes of the buffers."""
    unit = data.draw(st.sampled_from(VECTOR_UNITS))
    cores, cache = data.draw(st.sampled_from([(1, 0), (2, 512 << 10), (224, 2 << 20)]))
    device = dataclasses.replace(CONTEXT.device, vector_unit=unit, compute_units=cores, core_cache_size=cache)
    problem = dense_product("gemm", device, dtype, (m, n, k), batch, ops).problem
    for specialise in False, True:
        launch = cpu_launch(problem, device, specialise, Options(), Pinned())
        fixed = dict(launch.spec.fixed)
        assert 1 <= launch.groups <= 8 * cores
        accumulators = fixed.get("tile.mr", 1) * fixed.get("tile.nr", 1) * problem.types.accumulator.parts
        if specialise and "tile.nr" in fixed:  # One edge tile finishes a row.
            length = launch.unroll[1] // fixed["tile.nr"]
            assert -(-(launch.problem.n % launch.unroll[1]) // length) in (0, fixed["tile.nr_edge"])
        assert accumulators < unit.registers <= MAX_REGISTERS
