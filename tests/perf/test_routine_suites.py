"""The suites `medium` and `general`. No test here asserts a speed."""

import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import scipy.linalg

from batchgemm.planning.offline import offline_device
from batchgemm_perf import call_timers, cupy_peer, formula_cases, routine_cases, saved
from batchgemm_perf.formulas import as_tuple
from batchgemm_perf.host import HostMachine
from batchgemm_perf.places import NumpyPlace
from batchgemm_perf.platforms import Platform
from batchgemm_perf.results import OURS, Results
from batchgemm_perf.routine_cases import RoutineCase
from batchgemm_perf.routine_problems import KINDS, Factorisation, GeneralProblem, SharedMatrix
from batchgemm_perf.suites import general, medium
from batchgemm_perf.workload import WrongResultError

CPU, GPU = Platform(offline_device("AVX2"), "host"), Platform(offline_device("sm_90"), "cuda")
PLACE = NumpyPlace()
PROBLEMS = [
    *(GeneralProblem(routine, "float64", 4) for routine in KINDS),
    *(Factorisation(routine, "float64", 4) for routine in ("cholesky", "solve", "inv", "eigh", "svd", "lu_factor")),
    *(SharedMatrix(routine, "float64", 4, rows) for routine, rows in (("solve", 4), ("lstsq", 7))),
]


@pytest.mark.parametrize("problem", PROBLEMS, ids=str)
def test_the_check_accepts_each_peers_results_and_not_wrong_ones(problem):
    peers = RoutineCase(problem, 3).peers(HostMachine(CPU))
    assert ("NumPy" in peers, "SciPy" in peers) == (hasattr(np.linalg, problem.routine), True)
    for name, peer in peers.items():
        results = as_tuple(peer.function(*problem.arrays(PLACE, 3)))
        problem.check(name, results, PLACE, 3)
    for place, result in enumerate(results):
        changed = result.copy()
        changed[-1].flat[0] += 1 if result.dtype.kind == "i" else 1e-9
        for wrong in changed % 4 if result.dtype.kind == "i" else changed, result[:2]:
            with pytest.raises(WrongResultError, match=f"somebody computed a wrong result for {problem}"):
                problem.check("somebody", [*results[:place], wrong, *results[place + 1 :]], PLACE, 3)


def test_pivots_may_count_from_one():
    problem = Factorisation("lu_factor", "complex128", 4)
    factors, pivots = scipy.linalg.lu_factor(*problem.arrays(PLACE, 3))
    problem.check("PyTorch", [factors, pivots + 1], PLACE, 3)


@pytest.mark.parametrize(
    ("suite", "only", "target"), [("medium", "cholesky n=100", "0.7x"), ("general", "eigvals n=3", "5x")]
)
def test_a_case_is_checked_saved_and_reported(bench, timings, monkeypatch, suite, only, target):
    monkeypatch.setattr(general, "_CPU_BYTES", 10**4)
    monkeypatch.setattr(call_timers, "_HOT_CALLS", 1)
    monkeypatch.setattr(formula_cases, "loop_timer", lambda *_: lambda: 1e-3)
    status, output = bench("--suite", suite, "--only", only, "--json", "run.json", "--targets")
    (case,) = saved.read(Path("run.json")).cases
    assert (status, f" {target}" in output, case.peers) == (0, True, ["NumPy", "SciPy"])


def test_without_scipy_only_numpys_routines_have_cases(monkeypatch):
    monkeypatch.setattr(routine_cases, "has_scipy", lambda: False)
    cases = [*general.SUITE.cases(CPU)]
    assert {case.formula.routine for case in cases} == {"eig", "eigvals"}
    assert cases[0].notes(SimpleNamespace(platform=CPU))[0].startswith("SciPy is left out")


def test_a_missing_cupy_is_left_out_with_a_reason(monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)
    assert cupy_peer.obstacle.__wrapped__().startswith("it cannot be loaded")


def test_a_gpus_summary_has_each_size_in_its_rows():
    def timing(case):
        scale = 4 if case.formula.n == 1024 else 2
        return case.timing(case.formula, case.batch, [{OURS: 1e-6, "PyTorch": 3e-6 * scale, "CuPy": 1e-6 * scale}])

    cases = [timing(case) for case in medium.SUITE.cases(GPU)]
    rows = [*medium.SUITE.summary(Results("", "medium", {"kind": "gpu"}, {}, "", cases))]
    assert [(row.measured, row.target) for row in rows if row.target][:6] == [
        *(("6.00x", "1x"), ("6.00x", "1x"), ("12.00x", "0.5x")),
        *(("2.00x", "1.5x"), ("4.00x", "0.3x"), ("1 us", "5.68 us")),
    ]
