"""The benchmark's own checks and output. No test here asserts a speed."""

import re
import sys
from pathlib import Path

import numpy as np
import pytest

pytest.importorskip("dpnp")

from batchgemm.planning.offline import offline_device
from batchgemm.tools import cli
from batchgemm_perf import call_timers, dpnp_overheads, libxsmm, option_types, selection
from batchgemm_perf.call_problems import ROUTINES, CallProblem
from batchgemm_perf.gemm_cpu import contenders
from batchgemm_perf.gemm_problems import GemmProblem
from batchgemm_perf.linalg_problems import OUR_CALLS, LinalgProblem
from batchgemm_perf.platforms import Platform
from batchgemm_perf.results import OURS, OURS_ON_HOST, Figure, Results, Timing
from batchgemm_perf.suites import calls, linalg, plans, scale, script
from batchgemm_perf.suites.gemm import cpu_rows, gpu_rows
from batchgemm_perf.workload import Workload, WrongResultError

CPU, GPU = Platform(offline_device("AVX2"), "cpu"), Platform(offline_device("sm_90"), "cuda")
CASES = [
    GemmProblem("float64", 5, 6, 7),
    GemmProblem("float32", 5, 6, 7, "TC"),
    GemmProblem("float64", 9, 4, 6, "NC", True),
    GemmProblem("complex64", 9, 4, 6, "NC", True),
    GemmProblem("complex128", 3, 4, 20, "CN"),
]


@pytest.mark.parametrize("case", CASES, ids=str)
def test_every_contender_computes_the_same_product(case):
    workload = Workload(case, 100 * case.footprint)
    field = contenders(workload, "cpu")
    assert {OURS, "dpnp", "NumPy"} <= field.keys()
    for contender in field.values():
        contender.check()


def test_libxsmm_is_a_peer_for_real_types():
    if libxsmm.library() is None:
        pytest.skip("needs a C compiler and libxsmm-dev")
    assert "LIBXSMM" in contenders(Workload(CASES[0], 1), "cpu")


@pytest.mark.parametrize("member", [0, 70, 99])
@pytest.mark.parametrize("error", [1e-12, np.nan])
def test_one_wrong_element_fails_the_check(member, error):
    workload = Workload(CASES[0], 100 * CASES[0].footprint)
    result = workload.whole(workload.a @ workload.b)
    result[member, 4, 5] += error
    with pytest.raises(WrongResultError, match="somebody computed a wrong result for float64 5x6x7"):
        workload.check("somebody", result)


@pytest.mark.parametrize("on_a_gpu", [False, True])
@pytest.mark.parametrize("suite", selection.SUITE_NAMES)
def test_a_suite_has_each_case_once(suite, on_a_gpu):
    names = [str(case) for case in selection.suite_named(suite).cases(GPU if on_a_gpu else CPU)]
    assert len(names) == len(set(names))
    if suite == "full":
        assert len(names) == (5 * 39 if on_a_gpu else 4 * 38)


def measured(n, peers, name=None):
    return Timing(name or f"n={n}", "gemm", "float64", (n, n, n), 1, 1, 1, [{OURS: 1, "roofline": 0.5, **peers}])


def test_the_summary_takes_the_faster_peer_and_geometric_means():
    cases = [measured(n, {"dpnp": dpnp, "NumPy": numpy}) for n, dpnp, numpy in ((4, 2, 9), (32, 9, 8), (48, 3, 1.5))]
    assert [row.measured for row in cpu_rows(cases)] == ["4.00x", "1.50x", "1.50x", "50%"]


def test_a_gpus_summary_goes_by_size():
    cases = [measured(n, {"cuBLAS": ratio}) for n, ratio in ((16, 30), (24, 4), (64, 1), (128, 0.9))]
    assert [row.measured for row in gpu_rows(cases)] == ["50%", "2.00x", "1.00x", "0.90x", "0.90x"]


def test_the_linalg_summary_also_gives_us_the_peers_kind_of_array():
    case = measured(4, {"NumPy": 2, "dpnp": 3, OURS_ON_HOST: 0.5}, "solve float64 n=4")
    tables = linalg.SUITE.tables(Results("", "linalg", {"kind": "cpu"}, {}, "", [case]), False)
    assert [list(table.columns[2].cells) for table in tables] == [["2.00x"], ["3.00x"]]


def test_bench_prints_its_tables(timings, capsys, monkeypatch):
    monkeypatch.setattr(dpnp_overheads, "_ROUNDS", 1)
    assert cli.main(["bench", "--only", "float64 16x16x16"]) == 0
    output = capsys.readouterr().out
    assert all(part in output for part in ("float64 16x16x16 NN", "GFLOP/s", "16 matrices of 8 x 8", "was checked"))
    assert "target" not in output


def test_a_filter_that_matches_nothing_is_an_error(capsys):
    assert cli.main(["bench", "--only", "float128"]) == 1
    assert "no case of the quick suite" in capsys.readouterr().err


@pytest.mark.parametrize(
    "case",
    [
        *(LinalgProblem(routine, 5, "complex128") for routine in OUR_CALLS),
        *(LinalgProblem(routine, 5, "complex128", rows=rows) for routine in ("qr", "svd", "herk") for rows in (3, 8)),
        *(LinalgProblem(routine, 5, "complex128", nrhs=3) for routine in ("solve", "trsm")),
    ],
    ids=str,
)
def test_the_linalg_suite_accepts_our_result_and_not_a_wrong_one(case):
    operands = case.operands()
    result = OUR_CALLS[case.routine](*(operand.copy() for operand in operands))
    result = list(result) if isinstance(result, tuple) else [result]
    case.check(operands, result)
    result[0][7].flat[0] += 1e-9
    with pytest.raises(WrongResultError, match=f"residual in {case}"):
        case.check(operands, result)


def test_the_mkl_suite_checks_both_sides(host, capsys):
    for case in "gemm complex128 n=5 1MB", "lu_factor float64 n=8 1MB":
        assert cli.main(["bench", "--suite", "mkl", "--only", case]) == 0
        assert re.search(rf"worst of those \({case}\) +\d+\.\d\dx", capsys.readouterr().out)


def test_the_start_suites_script_checks_its_results(monkeypatch):
    monkeypatch.setattr(script, "MEMBERS", 9)
    seconds, longest = script.on_numpy_arrays("batchgemm")
    assert 0 < longest < seconds
    monkeypatch.setattr(np, "matmul", np.add)
    with pytest.raises(AssertionError):
        script.on_numpy_arrays("numpy")


def test_the_linalg_suite_runs(timings, capsys):
    assert cli.main(["bench", "--suite", "linalg", "--only", "cholesky complex64 n=4"]) == 0
    output = capsys.readouterr().out
    assert ("cholesky complex64 n=4" in output, "32-bit" in output, "target" in output) == (True, True, False)


@pytest.mark.parametrize(
    ("routine", "shape", "name"),
    [("solve", "5,5,3", "n=5 nrhs=3"), ("eigh", "5", "n=5"), ("eigh", "5,5,5", "n=5"), ("svd", "8x5", "8x5")],
)
def test_a_linalg_routine_on_a_shape_of_ones_own(bench, timings, routine, shape, name):
    options = "--routine", routine, "--shape", shape, "--dtype", "float64", "--batch", 20
    status, output = bench(*options, "--json", "own.json")
    (row,) = (line for line in output.splitlines() if line.startswith(f"{routine} float64 {name} batch 20"))
    assert (status, "50 us" in row, row in bench("--load", "own.json")[1]) == (0, True, True)


def test_scipy_is_an_optional_peer(bench, timings, monkeypatch):
    monkeypatch.setitem(sys.modules, "scipy", None)
    status, output = bench("--routine", "eigh", "--shape", 5, "--dtype", "float64", "--batch", 20)
    assert (status, "SciPy is left out" in output, output.count("SciPy"), "NumPy" in output) == (0, True, 1, True)


@pytest.mark.parametrize("text", ["8,8,8", "8, 8, 8", "(8, 8, 8)", "8x8x8", "8"])
def test_a_shape_as_users_type_it(text):
    assert option_types.shape(text) == (8, 8, 8)


@pytest.mark.parametrize("routine", ROUTINES)
def test_the_calls_suite_accepts_numpys_result_and_not_a_wrong_one(routine):
    problem = CallProblem(routine, 5)
    operands = problem.operands(20)
    result = problem.function(np)(*operands)
    results = result if isinstance(result, tuple) else [result]
    problem.check("NumPy", operands, results)
    for output in results:
        output.flat[-1] += 1e-6
        with pytest.raises(WrongResultError, match=f"NumPy computed a wrong result for {problem}"):
            problem.check("NumPy", operands, results)
        output.flat[-1] -= 1e-6


def test_the_calls_summary_has_each_case_in_its_row():
    def timing(case):
        peer = "return_info" if case.times_checks else case.library
        ratio = 0.5 if case.times_checks else 7 if case.is_large else case.batch
        return case.timing(case.problem, case.batch, [{OURS: 1, peer: ratio}], case.group)

    def means(on_a_gpu):
        platform = GPU if on_a_gpu else CPU
        run = Results("", "calls", {"kind": platform.device.kind}, {}, "", [*map(timing, calls.SUITE.cases(platform))])
        return [row.measured for row in calls.SUITE.summary(run) if not row.what.startswith("worst")]

    assert means(on_a_gpu=False) == ["10.00x", "275.89x", "88.79x", "7.00x", "7.00x", "2.00x"]
    assert means(on_a_gpu=True) == ["786.00x", "7.00x", "2.00x"]


@pytest.mark.parametrize(
    ("suite", "only", "target"),
    [
        ("calls", "NumPy matmul n=3 batch=10", "0.4x"),
        ("plans", "mixed float64", "3x"),
        ("scale", "tenfold inv", "10x"),
    ],
)
def test_a_suite_is_saved_printed_compared_and_reported(bench, timings, monkeypatch, suite, only, target):
    monkeypatch.setattr(calls, "loop_timer", lambda *_: lambda: 1e-3)
    monkeypatch.setattr(call_timers, "_HOT_CALLS", 1)
    monkeypatch.setattr(plans, "_MIXED_MEMBERS", 3)
    monkeypatch.setattr(scale, "_tenfold", lambda *_: [Figure("time for ten times the batch", 7, "x", [7] * 10)])
    status, output = bench("--suite", suite, "--only", only, "--json", "run.json")
    assert (status, "target" in output) == (0, False)
    tables = bench("--load", "run.json")[1].partition("\n\n")[2]
    assert ("Summary" in tables, tables in output) == (True, True)
    assert f" {target}" in bench("--load", "run.json", "--targets")[1]
    status, output = bench("--compare", "run.json", "run.json", "--report", "page.html")
    assert (status, "0 of 1 cases got slower" in output, only.split()[0] in Path("page.html").read_text()) == (
        0,
        True,
        True,
    )
