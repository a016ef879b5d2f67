"""The `gradients` suite, at tiny sizes and without `torch.compile`. No test here asserts a speed."""

import sys
from types import SimpleNamespace

import pytest

from batchgemm.planning.offline import offline_device
from batchgemm_perf import call_timers, gradient_frameworks
from batchgemm_perf.gradient_models import EighLoss, GaussianProcess, KalmanFilter, SvdLoss, torch_routines
from batchgemm_perf.platforms import Platform
from batchgemm_perf.results import OURS, Results
from batchgemm_perf.suites import gradients
from batchgemm_perf.suites.gradients import JaxCase, TorchCase
from batchgemm_perf.workload import WrongResultError

CPU = Platform(offline_device("AVX2"), "host")
MACHINE = SimpleNamespace(platform=CPU)
BATCH = 70


@pytest.fixture(autouse=True)
def _small(monkeypatch):
    """Nothing is repeated to make it hot or to time it, and no peer is slow."""
    monkeypatch.setattr(call_timers, "_HOT_CALLS", 1)
    monkeypatch.setattr(gradients, "loop_timer", lambda *_: lambda: 1e-6)
    monkeypatch.setattr(gradients, "_TOO_SLOW_SECONDS", 1e3)
    monkeypatch.setattr(gradient_frameworks, "compile_obstacle", lambda device: "no compiler")
    gradients._torch_peers.cache_clear()


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


@pytest.fixture
def jax(monkeypatch):
    """The suite's settings would stay for other tests."""
    jax = pytest.importorskip("jax")
    monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    settings = {name: getattr(jax.config, name) for name in ("jax_enable_x64", "jax_default_matmul_precision")}
    yield jax
    for name, value in settings.items():
        jax.config.update(name, value)


def assert_checks_each_result(case):
    ((call, members),) = case.peer_calls(CPU).values()
    results, place = call(), case.place(CPU)
    case.model.check("a peer", results, place, members)
    for index, result in enumerate(results):
        for wrong in result * 1.01, result * float("nan"), result[..., None]:
            with pytest.raises(WrongResultError, match=f"a peer computed a .*{'gradient' if index else 'value'}"):
                case.model.check("a peer", [*results[:index], wrong, *results[index + 1 :]], place, members)


@pytest.mark.parametrize("model", [GaussianProcess, EighLoss, SvdLoss])
def test_the_check_accepts_pytorchs_results_and_not_wrong_ones(torch, model):
    assert_checks_each_result(TorchCase(model("float32", 3), "eager", BATCH))


def test_the_check_accepts_jaxs_results_and_not_wrong_ones(jax):
    assert_checks_each_result(JaxCase(KalmanFilter("float64", 2, steps=3), "fused", 5))


def test_a_case_is_eager_without_a_compiler_and_says_so(torch, monkeypatch):
    """PyTorch's routines stand in for ours, whose kernels would take seconds to compile."""
    monkeypatch.setattr(gradients, "_our_function", lambda model, mode: model.function(torch_routines()))
    case = TorchCase(GaussianProcess("float64", 3), "compiled", BATCH)
    (note,) = case.notes(MACHINE)
    timing = case.measure(MACHINE)
    assert ("no compiler" in note, timing.group, [*timing.rounds[0]]) == (True, "eager", [OURS, "PyTorch"])


def test_a_peer_that_refuses_the_batch_gets_chunks(torch, monkeypatch, capsys):
    def eigh(a):
        if len(a) > 20:
            raise RuntimeError("cusolver error")
        return torch.linalg.eigh(a)

    monkeypatch.setattr(gradients, "torch_routines", lambda: torch_routines()._replace(eigh=eigh))
    assert_checks_each_result(TorchCase(EighLoss("float64", 3), "eager", BATCH))
    assert "in 4 chunks" in capsys.readouterr().err


def test_a_slow_peer_gets_the_start_of_the_batch(torch, monkeypatch):
    monkeypatch.setattr(gradients, "_TOO_SLOW_SECONDS", 0)
    assert TorchCase(SvdLoss("float64", 3), "eager", BATCH).peer_calls(CPU)["PyTorch"].members == 4


@pytest.mark.parametrize(("missing", "other"), [("torch", "jax"), ("jax", "torch")])
def test_a_missing_framework_is_named_with_the_way_round(monkeypatch, missing, other):
    monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    monkeypatch.setitem(sys.modules, missing, None)
    case = next(case for case in gradients.SUITE.cases(CPU) if case.framework == missing)
    with pytest.raises(RuntimeError, match=f"Install it, or leave them out with --only {other}"):
        case.notes(MACHINE)


def test_the_summary_takes_the_faster_of_eager_and_compiled_pytorch():
    seconds = {"torch": {OURS: 1, "PyTorch": 4, "torch.compile": 2}, "jax": {OURS: 1, "jax.jit": 3}}
    timings = [case.timing(case.model, 1, [seconds[case.framework]], case.mode) for case in gradients.SUITE.cases(CPU)]
    rows = [*gradients.SUITE.summary(Results("", "gradients", {}, {}, "", timings))]
    assert [row.measured for row in rows[::2]] == ["4.00x", *5 * ["2.00x"], "3.00x"]
