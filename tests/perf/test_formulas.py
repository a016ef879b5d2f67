"""The suites `fuse` and `einsum`. No test here asserts a speed."""

import sys
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from batchgemm.planning.offline import offline_device
from batchgemm_perf import call_timers, formula_cases, jax_peer, saved
from batchgemm_perf.formulas import as_tuple
from batchgemm_perf.host import HostMachine
from batchgemm_perf.jobs import Beamformer, Kalman, Likelihood, Stiffness, Stress
from batchgemm_perf.places import NumpyPlace
from batchgemm_perf.platforms import Platform
from batchgemm_perf.results import OURS, Results
from batchgemm_perf.suites import einsum, first_call, fuse
from batchgemm_perf.workload import WrongResultError

CPU, GPU = Platform(offline_device("AVX2"), "cpu"), Platform(offline_device("sm_90"), "cuda")
PLACE = NumpyPlace()
JOBS = [Kalman("float32", 6), Stiffness("float32"), Beamformer("complex64"), Likelihood("float32"), Stress("float32")]
CONTRACTIONS = {case.formula.routine: case.formula for case in einsum.SUITE.cases(CPU)}
SMALL_CONTRACTIONS = [
    replace(each, sizes=tuple((indices, min(size, 3)) for indices, size in each.sizes))
    for each in CONTRACTIONS.values()
]


@pytest.mark.parametrize("formula", JOBS + SMALL_CONTRACTIONS, ids=str)
def test_the_check_accepts_numpys_results_and_not_wrong_ones(formula):
    results = as_tuple(formula.oracle(*formula.arrays(PLACE, 70)))
    formula.check("NumPy", results, PLACE, 70)
    for place, result in enumerate(results):
        changed = result.copy()
        changed.flat[-1] += 1e-3 * abs(result).max()
        for wrong in changed, result * np.nan, result[..., None], result.astype(np.clongdouble):
            with pytest.raises(WrongResultError, match=f"NumPy computed a wrong result for {formula}"):
                formula.check("NumPy", [*results[:place], wrong, *results[place + 1 :]], PLACE, 70)


@pytest.mark.parametrize("job", JOBS, ids=str)
def test_numbas_loop_computes_the_job(job, monkeypatch):
    """It runs as plain Python, since compiling takes seconds."""
    from batchgemm_perf import job_loops

    for name, function in [*vars(job_loops).items()]:
        if hasattr(function, "py_func"):
            monkeypatch.setattr(job_loops, name, function.py_func)
    monkeypatch.setattr(job_loops, "_parallel", lambda loop: loop)
    monkeypatch.setattr(job_loops, "_BLOCK", 2)
    job.check("Numba", job_loops.compiled(job)(*job.arrays(PLACE, 5)), PLACE, 5)


def test_the_stiffness_resists_all_but_rigid_motions():
    job = Stiffness("float64")
    x, y = job.operands()[0].values.transpose(2, 0, 1)
    (stiffness,) = job.expected
    assert abs(stiffness @ np.concatenate([1 - y, 2 + x], axis=-1)[..., None]).max() < 1e-12
    assert (np.linalg.matrix_rank(stiffness, tol=1e-9) == 5).all()


@pytest.fixture
def small(monkeypatch):
    """Batches are tiny, and nothing is repeated to make it hot or to time it."""
    for module in fuse, einsum:
        monkeypatch.setattr(module, "_CPU_LARGE_BYTES", 10**4)
    monkeypatch.setattr(call_timers, "_HOT_CALLS", 1)
    monkeypatch.setattr(formula_cases, "loop_timer", lambda *_: lambda: 1e-3)


@pytest.mark.parametrize(
    ("suite", "only", "peers", "target"),
    [
        ("fuse", "stress float64", ["separate", "NumPy", "Numba"], "1.5x"),
        ("einsum", "quadrature float64 n=4", ["NumPy", "unbounded"], "5x"),
    ],
)
def test_a_case_is_checked_saved_and_reported(bench, timings, small, suite, only, peers, target):
    status, output = bench("--suite", suite, "--only", only, "--json", "run.json", "--report", "page.html", "--targets")
    run = saved.read(Path("run.json"))
    assert (status, f" {target}" in output, run.passes, [case.peers for case in run.cases]) == (0, True, 10, [peers])


def test_a_slow_peer_gets_the_start_of_the_batch(small, monkeypatch):
    monkeypatch.setattr(formula_cases, "_SLOW_PEER_SECONDS", 0)
    job, batches = Stress("float64"), set()

    def slow(deformation):
        batches.add(len(deformation))
        return job.oracle(deformation)

    monkeypatch.setattr(fuse.JobCase, "our_functions", lambda *_: {OURS: job.oracle})
    monkeypatch.setattr(fuse.JobCase, "peers", lambda *_: {"slow": formula_cases.Peer(slow, may_be_slow=True)})
    assert (fuse.JobCase(job, 100).measure(HostMachine(CPU)).batch, batches) == (100, {4})


def test_the_first_call_is_timed_and_checked():
    assert first_call.first_call(Kalman("float64", 2), PLACE) > 0


def test_a_missing_jax_is_left_out_with_a_reason(monkeypatch):
    monkeypatch.setitem(sys.modules, "jax", None)
    monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    monkeypatch.setattr(jax_peer, "obstacle", jax_peer.obstacle.__wrapped__)
    (note,) = fuse.JobCase(Kalman("float64", 6), 10).notes(SimpleNamespace(platform=GPU))
    assert note.startswith("JAX is left out: it cannot be imported")


def test_a_gpus_summary_has_each_batch_in_its_rows():
    def timing(case):
        scale = 1 if case.is_large else 10 if case.batch == 10_000 else 100
        return case.timing(
            case.formula, case.batch, [{OURS: 1, "separate": scale, "PyTorch": 2 * scale, "JAX": 3 * scale}]
        )

    cases = [timing(case) for case in fuse.SUITE.cases(GPU) if isinstance(case, fuse.JobCase)]
    rows = fuse.SUITE.summary(Results("", "fuse", {"kind": "gpu"}, {}, "", cases))
    means = [float(row.measured[:-1]) for row in rows if not row.what.startswith("worst")]
    assert (len(cases), means) == (24, [300, 200, 100, 30, 20, 20, 10, 2, 1])
