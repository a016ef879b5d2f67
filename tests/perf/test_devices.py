"""`bench --device`. The SYCL CPU device, named by its id, plays a small GPU without float64."""

from dataclasses import replace
from pathlib import Path

import pytest

pytest.importorskip("dpnp")

import dpnp

import batchgemm as bg
from batchgemm.planning.offline import offline_device
from batchgemm_perf import call_timers, dpnp_overheads, platforms, saved, selection, sycl
from batchgemm_perf.gemm_problems import GemmProblem
from batchgemm_perf.host import HostMachine
from batchgemm_perf.platforms import Platform, platform_named
from batchgemm_perf.results import OURS, ROOFLINE
from batchgemm_perf.suites import new_shapes, plans, scale, wide_tile
from batchgemm_perf.workload import Workload

SYCL_CPU = "opencl:cpu:0"
CAPACITY = 1 << 20


@pytest.fixture
def arrays(host, monkeypatch):
    """The type and the bytes of each dpnp array that is made."""
    devices = [replace(device, has_float64=False) for device in bg.devices()]
    monkeypatch.setattr(bg, "devices", lambda: devices)
    monkeypatch.setattr(platforms, "_sycl_capacity", lambda _: CAPACITY)
    made = set()

    def note(array, name, value):
        made.add((value.dtype.name, value.nbytes))
        object.__setattr__(array, name, value)

    def set_attribute(array, name, value):
        (note if name == "_array_obj" else object.__setattr__)(array, name, value)

    monkeypatch.setattr(dpnp.ndarray, "__setattr__", set_attribute)
    for module, settings in {
        sycl: {"_CPU_PEAK_SIZE": 8, "_SAMPLES": 1, "wait_for_idle_threads": lambda: None},
        dpnp_overheads: {"_ROUNDS": 1, "_CALLS": 1},
        call_timers: {"_HOT_CALLS": 1, "_LOOP_SECONDS": 1e-6},
        plans: {"_MIXED_MEMBERS": 3},
        scale: {"_STREAMED_ROUNDS": 1},
        new_shapes: {"SIZES": (5, 20), "TYPES": ("float32", "float64"), "_OTHER_SIZES": (), "_BATCH_COUNTS": 2},
    }.items():
        for name, value in settings.items():
            monkeypatch.setattr(module, name, value)
    return made


@pytest.mark.parametrize(
    ("suite", "only", "phrases"),
    [
        ("irregular", "float32 17x17x17", ["oneMKL", "roof", "16 matrices of 8 x 8"]),
        ("wide_tile", "float32 24x24x24", ["NC wide_tile", "the others, against the fastest peer: float32"]),
        ("linalg", "cholesky complex64 n=4", ["dpnp", "of the roofline"]),
        ("calls", "matmul n=9 batch=10", ["dpnp matmul float32 n=9 batch=10"]),
        ("plans", "mixed", ["Skipped mixed float64", "against padded oneMKL"]),
        ("scale", "matmul", ["tenfold matmul float32", "against dpnp's copies", "memory beyond a result is left out"]),
        ("start", "", ["Skipped the shapes in float64", "float32, against dpnp.matmul"]),
    ],
)
def test_a_suite_keeps_to_the_devices_types_and_memory(bench, arrays, suite, only, phrases):
    status, output = bench("--device", SYCL_CPU, "--suite", suite, "--only", only)
    assert (status, [phrase for phrase in phrases if phrase not in output]) == (0, [])
    dtypes, sizes = zip(*arrays, strict=True)
    assert ({"float64", "complex128"} & set(dtypes), max(sizes) <= CAPACITY) == (set(), True)


def test_a_shape_of_ones_own_is_saved_and_compared(bench, arrays):
    status, output = bench("--device", SYCL_CPU, "--shape", 17, "--batch", 9, "--json", "run.json")
    (case,) = saved.read(Path("run.json")).cases
    assert (status, case.dtype, case.peers) == (0, "float32", ["dpnp", "oneMKL"])
    assert bench("--compare", "run.json", "run.json")[0] == 0
    status, output = bench("--device", SYCL_CPU, "--shape", 17, "--dtype", "complex128")
    assert (status, "Skipped complex128 17x17x17 NN" in output, "has no float64" in output) == (1, True, True)


@pytest.mark.parametrize(
    "problem",
    [
        GemmProblem("float32", 5, 6, 7, "TC"),
        GemmProblem("float64", 9, 4, 6, "NC", True),
        GemmProblem("complex64", 9, 4, 6, "NC", True),
        GemmProblem("complex128", 3, 4, 20, "CN"),
    ],
    ids=str,
)
def test_onemkl_computes_the_product_in_pieces(host, monkeypatch, problem):
    monkeypatch.setattr(sycl.mkl_sycl, "_MAX_MEMBERS", 70)
    machine = sycl.SyclMachine(platform_named(SYCL_CPU))
    workload = Workload(problem, 100 * problem.footprint)
    a, b, c = (machine.array(workload.whole(operand)) for operand in (workload.a, workload.b, workload.c))
    sycl.mkl_sycl.gemm(problem, a, b, c)()
    workload.check("oneMKL", machine.host(c))


def test_a_sample_waits_before_and_after_its_calls(host):
    machine, events = sycl.SyclMachine(platform_named(SYCL_CPU)), []
    assert machine.wait == machine.queue.wait
    machine.wait = lambda: events.append("wait")
    machine.sample(lambda: events.append("call"), calls=2)
    assert events == ["wait", "call", "call", "wait"]


def test_the_host_needs_no_sycl(bench, monkeypatch):
    devices = bg.devices()[-1:]
    monkeypatch.setattr(bg, "devices", lambda: devices)
    monkeypatch.setattr(platforms, "_MIN_CPU_WORKING_SET", 1 << 20)
    monkeypatch.setattr(HostMachine, "seconds", lambda machine, run: machine.sample(run))
    status, output = bench("--device", "cpu", "--shape", 17, "--batch", 9, "--dtype", "float32")
    assert (status, "dpnp is left out" in output, "NumPy" in output) == (0, True, True)


def test_cuda_is_the_first_nvidia_gpu_and_an_id_names_another(monkeypatch):
    devices = [*(replace(offline_device("sm_90"), id=f"cuda:{ordinal}") for ordinal in range(2)), bg.devices()[-1]]
    monkeypatch.setattr(bg, "devices", lambda: devices)
    found = [platform_named(name) for name in (None, "cuda", "cuda:1")]
    assert [(each.device.id, each.working_set) for each in found] == [(f"cuda:{n}", 1 << 30) for n in (0, 0, 1)]
    with pytest.raises(ValueError, match="no device 'cuda:2'; the devices are: cuda:0, cuda:1, cpu"):
        platform_named("cuda:2")


@pytest.mark.parametrize("suite", selection.SUITE_NAMES)
def test_an_arc_gets_cases_of_every_suite_and_none_in_float64(suite):
    arc = Platform(replace(offline_device("dg2"), compute_units=512), "sycl", 2 << 30)
    cases, _ = selection.runnable(selection.suite_cases(suite, arc), arc)
    assert cases
    assert not [case for case in cases if {"float64", "complex128", "bfloat16"} & set(str(case).split())]


def test_the_wide_tile_summary_has_each_case_in_its_group():
    cases = [*wide_tile.SUITE.cases(Platform(offline_device("pvc"), "sycl"))]
    assert {(case.problem.ops, case.problem.keywords(None)["options"].kernel) for case in cases} == {
        ("NC", "wide_tile")
    }
    rounds = {small: [{OURS: 1, ROOFLINE: 0.5 if small else 9, "peer": 9 if small else 2}] for small in (False, True)}
    timings = [case.timing(case.problem, 1, rounds[max(case.problem.shape) <= 16], case.group) for case in cases]
    rows = wide_tile.SUITE.summary(saved.Results("", "wide_tile", {}, {}, "", timings))
    assert (len(cases), [row.measured for row in rows]) == (80, 6 * ["50%"] + 6 * ["2.00x"])
