"""The benchmark's own checks and output. No test here asserts a speed."""

import numpy as np
import pytest

pytest.importorskip("dpnp")

from batchgemm import cli
from batchgemm_perf import libxsmm
from batchgemm_perf.cpu import speed_rows
from batchgemm_perf.cpu_peers import contenders
from batchgemm_perf.linalg_cases import OUR_CALLS, LinalgCase
from batchgemm_perf.saved import OURS
from batchgemm_perf.suites import SUITES, Case
from batchgemm_perf.timing import Measurement
from batchgemm_perf.workload import Workload, WrongResultError

CASES = [
    Case("float64", 5, 6, 7),
    Case("float32", 5, 6, 7, "TC"),
    Case("float64", 9, 4, 6, "NC", True),
    Case("complex64", 9, 4, 6, "NC", True),
    Case("complex128", 3, 4, 20, "CN"),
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


def test_the_full_suite_has_each_case_once():
    assert len(SUITES["full"]) == len(set(SUITES["full"])) == 4 * (12 + 2 * 8 + 8 + 2)


def test_the_summary_takes_the_faster_peer_and_geometric_means():
    def measured(n, dpnp, numpy):
        return Measurement(
            Case("float64", n, n, n), 1, [{OURS: 1, "dpnp": dpnp, "NumPy": numpy, "roofline": 0.5}], 1, 1
        )

    rows = speed_rows([measured(4, 2, 9), measured(32, 9, 8), measured(48, 3, 1.5)])
    assert [value for _, value, _ in rows] == ["4.00x", "1.50x", "1.50x", "-", "50%"]


def test_bench_prints_its_tables(capsys):
    assert cli.main(["bench", "--only", "float64 16x16x16"]) == 0
    output = capsys.readouterr().out
    assert all(part in output for part in ("float64 16x16x16 NN", "GFLOP/s", "16 matrices of 8 x 8", "was checked"))


def test_a_filter_that_matches_nothing_is_an_error(capsys):
    assert cli.main(["bench", "--only", "float128"]) == 1
    assert "no case of the quick suite" in capsys.readouterr().err


@pytest.mark.parametrize("routine", OUR_CALLS)
def test_the_linalg_suite_accepts_our_result_and_not_a_wrong_one(routine):
    case = LinalgCase(routine, 5, "complex128")
    operands = case.operands()
    result = OUR_CALLS[routine](*(each.copy() for each in operands))
    result = list(result) if isinstance(result, tuple) else [result]
    case.check(operands, result)
    result[0][7].flat[0] += 1e-9
    with pytest.raises(WrongResultError, match=f"residual in {routine} complex128 n=5"):
        case.check(operands, result)


def test_the_linalg_suite_runs(capsys):
    assert cli.main(["bench", "--suite", "linalg", "--only", "cholesky complex128 n=4"]) == 0
    assert "cholesky complex128 n=4" in capsys.readouterr().out
