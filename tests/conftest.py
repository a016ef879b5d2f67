import functools
import gc
import os
import re
import signal
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

import batchgemm as bg
from batchgemm.arrays.numpy_arrays import NUMPY
from batchgemm.call import specialisation
from batchgemm.runtime import context_named, with_work_groups
from tests.internals import forget_plans
from tests.libraries import Cupy, Dpnp, Numpy
from tests.sampling import IS_LARGE

ROOT = Path(__file__).parents[1]
BACKENDS = {"host": "host", "cpu": "SYCL CPU device", "gpu": "SYCL GPU", "cuda": "NVIDIA or AMD GPU"}

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


# What depends on the compiler, at least once for each kernel, type and target.
CORE = re.compile(
    r"test_(amdgpu|known_faults|host|host_target)\.py|test_a_short_script|test_a_drivers_build|stored_lowering"
    r"|test_a_wheels_kernels"
    r"|test_accuracy.*(square|rectangular)_members\[host-(float64|(float32|complex128)-(eigh|qr))"
    r"|test_spirv.*complex64|test_types.*16_bit"
    r"|test_reference_method.*(every_alpha|a_plan_is_right|few_columns).*(float32|complex128)"
    r"|test_fragments.*(float16-row.*sm_80|barrier)|test_other_engines.*(auto_takes.*(pvc|gfx1100)|on_amx)"
    r"|test_intel.*(fits.*bfloat16|a_default_product|makes_amx)|test_an_intel_kernel"
    r"|test_wide_tile.*(cpu-32x128-c|cut_to_the_member.*host-(float32-size1|complex64))"
    r"|test_dispatch.*test_atomics\[cpu-own|test_fusion.*branches|test_grouped.*layouts.*cpu-own"
    r"|test_odd_integers|test_budgets.*(gfx|cpu_kernel)|test_targets.*an_amd"
    r"|test_accuracy.*(square|rectangular)_members\[cpu-complex64"
    r"|test_fragments.*read_only|test_compiler.*full_disk|test_copies.*(every_pair|truths)"
    r"|test_stiff_exponentials.*(a_batch|a_phase).*cpu-complex64|test_long_sums.*every_layout.*cpu-float32"
    r"|fusion/test_(targets.*(amd|intel)|staleness|random.*(device\[(host|cpu)-[03]|as_a_gpu\[1)|elementwise.*integers)"
    r"|test_like_scipy.*(signature|results\[cpu-complex64)"  # only there is SciPy current
)


# The SYCL CPU device runs the host's kernels, which it compiles and builds once more. So of the tests that take `xp` it
# gets these: each kernel and type, and all that depends on its queues or its memory. With `-m core` it gets the core.
ON_SYCL = re.compile(
    r"tests/(arrays|runtime)/|test_limits|tests/interop/(?!.*test_(linalg|the_rest|members_of|the_other))|test_replay.*(no_operand|clean_call)"
    r"|fusion/test_(random.*device|routines.*kalman.*float64|staleness|calls.*device|einsum.*(tensordot|eqai))"
    r"|test_streaming.*test_linalg.*inv|test_known_faults"
    r"|test_reference_method.*(every_alpha|few_columns.*float32)|test_plan.*streamed.*float64"
    r"|test_types.*(16_bit.*auto-bfloat16|type_and_values.*int8-float16)|test_dispatch.*test_atomics\[cpu-own"
    r"|test_accuracy.*(square|rectangular)_members.*(float64-(eigh|expm|qr|svd)|complex64-cholesky)\]"
)


# These cases count as `large`. Each differs from one that stays in its test only by a type, a shape, a seed, a
# table's row or a variant of its kernel. The case that showed a fault does not belong here.
LIKE_OTHERS = {
    "test_matmul_gives_numpys_type_and_values": (
        r"host-(int64-int32|uint16-uint32|float32-complex64|int8-float16|float32-int32|bool-uint64|uint8-int16)"
    ),
    "test_every_generic_config_with_every_op_pair_around_its_edges": r"host-(128x32|16x128)-",
    "test_a_config_cut_to_the_member_keeps_the_bits": r"host-\w+-size[245]-",
    "test_bias_and_gelu_on_a_shapes_own_kernel": r"host-size1",
    "test_a_long_list_takes_few_launches_and_no_compile_for_a_size": r"host-float16",
    "test_the_other_vector_units_with_many_cores": r"NEON",
    # Each of these features keeps the host's kernel and one of the two families of a GPU's.
    "test_stream_k_with_a_walk_and_a_cut_inside_groups": r"host-wide_tile",
    "test_atomics": r"host-wide_tile",
    "test_zero_points_and_an_offset": r"host-mma_tile",
    "test_a_sum_over_batch_axes": r"host-mma_tile",
    "test_a_triangle_on_each_kernel": r"host-wide_tile",
    "test_everything_at_once": r"host-wide_tile",
    "test_a_padded_batch_with_a_size_for_each_member": r"host-wide_tile",
    "test_lists_of_any_sizes_and_layouts_in_place": r"host-mma_tile",
    "test_16_bit_types_are_summed_in_float32": r"cpu-auto-float16",
    "test_every_op_pair_with_every_alpha_and_beta": r"cpu-complex128",
    "test_memory_is_flat_over_100_000_calls": r"cpu",  # Ten thousand calls there have a test of their own.
    # Matrix engines
    "test_generic_kernels_with_every_op_pair": r"host-(float64|complex64)-auto",
    "test_a_specialised_kernel_is_right_and_keeps_the_bits": r"host-\w+-size[137]-",
    "test_every_op_pair_by_the_reference_method": r"gfx90a-complex128",
    "test_int8_is_exact": r"gfx90a|gfx1201",
    "test_auto_takes_the_engine_and_a_plan_keeps_the_bits": r"gfx1201|dg2",
    "test_the_cooperative_atoms_of_gpus": r"cooperative.(m8n8k16.bfloat16|m8n16k16.float16|m8n8k32)",
    "test_a_product_feeds_the_next": r"cpu-bfloat16-row",
    "test_other_types_and_architectures": r"sm_75-bfloat16|sm_90-complex128",
    # Factorisations
    "test_hard_kinds": r"host-(complex64-\w+-\((66, 66|40, 75)\)|float64-\w+-\(75, 40\))",
    "test_a_members_bits_depend_on_neither_its_batch_nor_a_shapes_own_kernel": r"host-inv",
    "test_accuracy.py::test_a_gpus_kernels_emulated": r"lu|svd-\((140|7)|solve-\(40",
    "test_large_members.py::test_a_gpus_kernels_emulated": r"svd",
    "test_schur_methods.py::test_as_a_gpu": r"fractional",
    "test_warnings_follow_the_true_condition_number": r"host-complex64-upper",
    "test_bands.py::test_ratios": r"host-complex64-check_cholesky",
    # Fused functions
    "test_routines.py::test_linalg": (
        r"host-(eigvals|eigvalsh|svdvals|slogdet|lu_factor|pinv|schur|solve_(continuous|discrete)_lyapunov)\]"
        r"|host-(fractional_matrix_power|logm|pinvh|polar|det)\]"
    ),
    "test_linalg_as_a_gpu": r"det",
    "test_a_kalman_step_is_one_kernel": r"host-16",
    "test_on_every_device": r"cpu-[124]|host-2",
    "test_random_programs.py::test_call_by_call": r"host-2",
    # Derivatives
    "test_first_order": r"solve (diag|tridiag|band|her)|inv pos|eigh type 3|trsm (L C|R N)|lu\w* wide|np [edpq]",
    "test_functions_of_the_values": r"complex128",
}
LIKE_ANOTHER = re.compile("|".join(rf"\b{test}\[({cases})" for test, cases in LIKE_OTHERS.items()))


def _is_sampled(item):
    """Each kernel takes seconds to compile, so a CPU takes a sample. A machine with a GPU has the cores for all."""
    params = item.callspec.params if hasattr(item, "callspec") else {}
    if IS_LARGE or params.get("xp") in ("gpu", "cuda"):
        return True
    types = item.get_closest_marker("cpu_types")
    is_other_type = types and "xp" in params and "dtype" in params and params["dtype"] not in types.args
    return not (is_other_type or item.get_closest_marker("large") or LIKE_ANOTHER.search(item.nodeid))


def pytest_collection_modifyitems(config, items):
    left_out = set()
    for item in items:
        if is_core := CORE.search(item.nodeid):
            item.add_marker("core")
        is_on_sycl = hasattr(item, "callspec") and item.callspec.params.get("xp") == "cpu"
        is_wanted = IS_LARGE or ON_SYCL.search(item.nodeid) or (is_core and config.option.markexpr == "core")
        if (is_on_sycl and not is_wanted) or not _is_sampled(item):
            left_out.add(item)
    config.hook.pytest_deselected(items=list(left_out))
    items[:] = [item for item in items if item not in left_out]


def pytest_collection_finish():
    """The tests and the frameworks are millions of objects, which every full collection would look through."""
    gc.freeze()
    gc.set_threshold(20_000)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    """A test on the host may ask for a kernel with work-groups, which a machine without SYCL cannot run."""
    try:
        return (yield)
    except RuntimeError as error:
        if "needs the SYCL CPU device" in str(error):
            _library("cpu")
        raise


@pytest.fixture(scope="session", autouse=True)
def _own_cache(tmp_path_factory):
    """The workers share one. The user's is left alone, unless BATCHGEMM_CACHE_DIR names it to reuse between runs."""
    own = tmp_path_factory.getbasetemp()
    shared = own.parent if "PYTEST_XDIST_WORKER" in os.environ else own
    os.environ.setdefault("BATCHGEMM_CACHE_DIR", str(shared / "cache"))
    os.environ["BATCHGEMM_TUNING_FILE"] = str(tmp_path_factory.mktemp("tuning") / "none.json")


@pytest.fixture(scope="session", autouse=True)
def _ctrl_c():
    """A shell's background job starts with SIGINT ignored, and its children would inherit that."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True)
def _fresh_plans():
    """No test inherits the kernels that another's shapes had earned."""
    forget_plans()
    specialisation.specialisation_of.cache_clear()


def _library(backend):
    if backend == "host":
        return Numpy()
    others = [device for device in bg.devices() if device.id != "cpu"]
    found = {"cuda" if device.id.startswith(("cuda", "hip")) else device.kind for device in others}
    if backend not in found:
        pytest.skip(f"no {BACKENDS[backend]}")
    return Cupy(pytest.importorskip("cupy")) if backend == "cuda" else Dpnp(backend)


@pytest.fixture(scope="session", params=BACKENDS)
def xp(request):
    """The array library and device under test."""
    return _library(request.param)


@pytest.fixture(scope="session", params=["cpu", "gpu", "cuda"])
def device_xp(request):
    """An `xp` that is not the host's."""
    return _library(request.param)


@pytest.fixture(scope="session", params=["cpu", "gpu"])
def sycl(request):
    return _library(request.param)


@pytest.fixture(scope="session")
def cupy():
    return _library("cuda").module


@pytest.fixture(scope="session")
def host():
    """NumPy, for tests that may also need the SYCL CPU device, which runs the kernels that have work-groups."""
    _library("cpu")
    return Numpy()


@pytest.fixture(autouse=True)
def generic_kernels(monkeypatch):
    """Plain calls stay on them, even beside a plan for their shape. The tests of specialisation override this."""
    monkeypatch.setattr(specialisation.Specialisation, "is_due", lambda *_: False)


@pytest.fixture
def numpy_on_sycl(host, monkeypatch):
    """The SYCL CPU device's context, on which NumPy arrays then run."""
    context = with_work_groups(context_named("cpu"))
    monkeypatch.setitem(vars(NUMPY), "_context", context)
    return context


@pytest.fixture
def on_sm_90(xp):
    """Options that run the H100's kernels: as they are on such a GPU, and emulated on any other device."""
    native = any(device.architecture == "sm_90" for device in bg.devices()) and isinstance(xp, Cupy)
    return functools.partial(bg.Options, emulate=None if native else "sm_90")


@pytest.fixture(params=["own", "wide_tile", "mma_tile"])
def options(request, xp):
    """Makes options for each family of kernels."""
    if request.param == "mma_tile" and isinstance(xp, Cupy):
        return functools.partial(bg.Options, engine="fpu")
    family = {"own": {}, "wide_tile": {"kernel": "wide_tile"}, "mma_tile": {"emulate": "sm_90"}}[request.param]
    return functools.partial(bg.Options, **family)


@pytest.fixture
def python(tmp_path):
    """Start a script in a fresh interpreter, where no variable has been set by hand."""

    def start(script, **variables):
        environment = {name: value for name, value in os.environ.items() if name != "OCL_ICD_FILENAMES"}
        return subprocess.Popen(
            [sys.executable, "-c", textwrap.dedent(script)],
            env={
                **environment,
                "PYTHONPATH": os.pathsep.join([str(ROOT), *sys.path]),
                **{name: str(value) for name, value in variables.items()},
            },
            cwd=tmp_path,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )

    return start


@pytest.fixture
def run_python(python):
    """Run a script to its end, and return what it printed."""

    def run(script, **variables):
        process = python(script, **variables)
        try:
            output, _ = process.communicate(timeout=240)
        finally:
            process.kill()
        assert process.returncode == 0, output
        return output

    return run
