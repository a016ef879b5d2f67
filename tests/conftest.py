import functools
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
from batchgemm.factoring import steps
from batchgemm.planning import execution
from tests.libraries import Cupy, Dpnp, Numpy

ROOT = Path(__file__).parents[1]
BACKENDS = {"cpu": "SYCL CPU device", "gpu": "SYCL GPU", "cuda": "NVIDIA or AMD GPU"}

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


# What depends on the compiler, at least once for each kernel, type and target.
CORE = re.compile(
    r"test_(amdgpu|known_faults)\.py|test_spirv.*complex64|test_types.*16_bit"
    r"|test_reference_method.*(every_alpha|a_plan_is_right|few_columns).*(float32|complex128)"
    r"|test_fragments.*(float16-row.*sm_80|barrier)|test_other_engines.*(auto_takes.*(pvc|gfx1100)|on_amx)"
    r"|test_intel.*(pvc bfloat16.*64 x 64|complex128 WideTile 16 x 128|makes_amx)|test_wide_tile.*64x64-complex64"
    r"|test_dispatch.*test_atomics\[cpu-own|test_fusion.*branches|test_grouped.*layouts.*cpu-own"
    r"|test_odd_integers|test_budgets.*(gfx|cpu_kernel)|test_targets.*an_amd"
    r"|test_accuracy.*(square|rectangular)_members\[cpu-complex64"
    r"|test_fragments.*read_only|test_compiler.*full_disk|test_copies.*(every_pair|truths)"
    r"|test_stiff_exponentials.*(a_batch|a_phase).*cpu-complex64|test_long_sums.*every_layout.*cpu-float32"
    r"|test_like_scipy.*(signature|results\[cpu-complex64)"  # only there is SciPy current
)


def pytest_collection_modifyitems(items):
    for item in items:
        if CORE.search(item.nodeid):
            item.add_marker("core")


@pytest.fixture(scope="session", autouse=True)
def _own_cache(tmp_path_factory):
    """The user's cache is left alone, unless BATCHGEMM_CACHE_DIR names one to reuse between runs."""
    os.environ.setdefault("BATCHGEMM_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
    os.environ["BATCHGEMM_TUNING_FILE"] = str(tmp_path_factory.mktemp("tuning") / "none.json")


@pytest.fixture(scope="session", autouse=True)
def _ctrl_c():
    """A shell's background job starts with SIGINT ignored, and its children would inherit that."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True)
def _fresh_plans():
    """No test inherits the kernels that another's shapes had earned."""
    execution.execution_for.cache_clear()
    steps.step_for.cache_clear()


def _library(backend):
    found = {"cuda" if device.id.startswith(("cuda", "hip")) else device.kind for device in bg.devices()}
    if backend not in found:
        pytest.skip(f"no {BACKENDS[backend]}")
    return Cupy(pytest.importorskip("cupy")) if backend == "cuda" else Dpnp(backend)


@pytest.fixture(scope="session", params=BACKENDS)
def xp(request):
    """The array library and device under test."""
    return _library(request.param)


@pytest.fixture(scope="session", params=["cpu", "gpu"])
def sycl(request):
    return _library(request.param)


@pytest.fixture(scope="session")
def cupy():
    return _library("cuda").module


@pytest.fixture(scope="session")
def host():
    if not any(device.kind == "cpu" for device in bg.devices()):
        pytest.skip(f"no {BACKENDS['cpu']}")
    return Numpy()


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
