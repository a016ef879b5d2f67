"""The benchmark on an AMD GPU, against the stand-ins for HIP and PyTorch."""

import importlib
import sys
from multiprocessing import Pipe
from pathlib import Path

import pytest

import batchgemm_perf
from batchgemm_perf import revision_process, saved
from batchgemm_perf.gemm_problems import GemmProblem
from batchgemm_perf.linalg_problems import LinalgProblem
from batchgemm_perf.platforms import platform_named
from batchgemm_perf.runs import machine_for
from tests.perf import played_torch
from tests.runtime.test_hip import install, runtime  # noqa: F401

PRODUCT = "--shape", 20, "--dtype", "float32", "--batch", 3


@pytest.fixture
def hip(request, monkeypatch):
    """Its second GPU has no matrix instruction, so a product needs one kernel."""
    stand_in = request.getfixturevalue("runtime")
    stand_in.memory_size = 4 << 20
    request.getfixturevalue("install")(played_torch.modules())
    monkeypatch.setitem(sys.modules, "batchgemm_perf.linalg_cuda", None)  # It would load cuBLAS and cuSOLVER.
    for name in "linalg_torch", "torch_gpu":  # They are imported anew, and forgotten afterwards.
        monkeypatch.setattr(batchgemm_perf, name, None, raising=False)
        monkeypatch.setitem(sys.modules, f"batchgemm_perf.{name}", None)
        del sys.modules[f"batchgemm_perf.{name}"]
        importlib.import_module(f"batchgemm_perf.{name}")
    monkeypatch.setattr(batchgemm_perf.torch_gpu, "_PEAK_SIZE", 8)
    yield stand_in
    revision_process._place.cache_clear()


def gpus_used(stand_in):
    return {device for _, device in stand_in.modules[1:]}


def test_a_product_runs_on_the_named_gpu_beside_pytorch(hip, bench):
    status, output = bench("--device", "hip:1", *PRODUCT, "--json", "run.json")
    run = saved.read(Path("run.json"))
    assert (status, run.device["id"], run.cases[0].peers, run.passes) == (0, "hip:1", ["PyTorch"], 10)
    assert (gpus_used(hip), "cuBLAS" in output) == ({1}, False)
    assert sys.modules["torch"].backends.cuda.matmul.allow_tf32 is False


@pytest.mark.parametrize("routine", ["cholesky", "svd"])
def test_pytorch_is_the_only_peer_of_linalg(hip, routine):
    machine, problem = machine_for(platform_named("hip:1")), LinalgProblem(routine, 4, "float32")
    peers = machine.linalg_peers(problem, [*map(machine.array, problem.operands(3))])
    assert ([*peers], len(peers["PyTorch"].run())) == (["PyTorch"], 3)


def test_a_revisions_process_runs_on_the_named_gpu(hip):
    ours, theirs = Pipe()
    ours.send((GemmProblem("float32", 20, 20, 20), 3))
    answers = []
    theirs.send = lambda answer: (answers.append(answer), ours.close())
    revision_process.serve(theirs, "hip", "hip:1")
    assert (answers, gpus_used(hip)) == ([1e-3], {1})


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--device cuda", "no NVIDIA GPU was found; the devices are: "),
        ("--device hip:2", "hip:0, hip:1, cpu"),
        ("--device hip:0 --suite mkl", "runs on the CPU and on SYCL devices, and not on Stand-in (hip:0)"),
        ("--device hip:0 --shape 64 --batch 99", "has room for only 1 MiB of operands"),
    ],
)
def test_what_cannot_run_is_refused(hip, bench, arguments, message):
    status, output = bench(*arguments.split(), "--json", "run.json")
    assert (status, message in output, list(Path().iterdir())) == (1, True, [])


def test_another_build_of_pytorch_is_named(hip, bench, monkeypatch):
    monkeypatch.setattr(sys.modules["torch"].version, "hip", None)
    status, output = bench("--device", "hip:0", *PRODUCT)
    assert (status, "on hip:0 needs PyTorch for ROCm" in output) == (1, True)
