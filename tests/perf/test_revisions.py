"""Two revisions of a small repository that holds a copy of the package. No test here asserts a speed."""

import ast
import math
import re
import shutil
from pathlib import Path

import psutil
import pytest

import batchgemm
import batchgemm_kernels
from batchgemm_perf import revisions
from batchgemm_perf.provenance import git
from tests.perf import detection

CASE = ["--shape", "4,4,4", "--batch", "8", "--dtype", "float32", "--device", "cpu"]


@pytest.fixture
def checkout(host, tmp_path, monkeypatch):
    if not (shutil.which("git") and shutil.which("tar")):
        pytest.skip("needs git and tar")
    for package, name in (batchgemm, "batchgemm"), (batchgemm_kernels, "kernels"):
        shutil.copytree(package.__path__[0], tmp_path / name, ignore=shutil.ignore_patterns("__pycache__"))
    for command in "init -q", "add .", "-c user.name=test -c user.email=test@example.com commit -qm Start":
        git(tmp_path, *command.split())
    monkeypatch.chdir(tmp_path)
    return tmp_path


def change_gemm(expression):
    with Path("batchgemm/__init__.py").open("a") as source:
        source.write(f"gemm = lambda *x, real=gemm, **y: {expression}\n")


def test_each_side_runs_its_own_revision(checkout, monkeypatch, capsys):
    """The working tree's clock is made to jump at each product."""
    monkeypatch.setattr(revisions, "_STARTS", 1)
    monkeypatch.setattr(revisions, "_PASSES", 9)
    jump = "setattr(time, 'perf_counter', lambda now=time.perf_counter: now() + 1000)"
    change_gemm(f"(time := __import__('time'), {jump}, real(*x, **y))[-1]")
    before = set(psutil.Process().children())
    assert revisions.main(["HEAD", *CASE]) == 1
    assert "1 of 1 cases got slower" in capsys.readouterr().out
    assert set(psutil.Process().children()) <= before


def test_a_revisions_process_imports_only_public_names():
    """An earlier revision has its modules elsewhere."""
    folder = Path(revisions.__file__).parent
    modules = ["revision_process"]
    for module in modules:
        for node in ast.walk(ast.parse((folder / f"{module}.py").read_text())):
            if isinstance(node, ast.ImportFrom) and node.level:
                names = [node.module] if node.module else [alias.name for alias in node.names]
                modules += [name for name in names if name not in modules]
            elif isinstance(node, ast.Import | ast.ImportFrom):
                assert not re.search(r"batchgemm[._]", ast.unparse(node)), module
    assert {"gemm_problems", "linalg_problems"} <= set(modules)


def test_a_wrong_result_is_not_timed(checkout, capsys):
    change_gemm("real(*x, **y, alpha=2)")
    assert revisions.main(["HEAD", *CASE, "--device", "opencl:cpu:0"]) == 2
    assert "the new revision failed: WrongResultError" in capsys.readouterr().err


def test_the_slowed_copy_starts_and_repeats_a_quarter_of_its_groups(checkout, tmp_path_factory, run_python):
    victim = detection.VICTIMS[0]
    tree = detection.slowed_copy(checkout, victim, tmp_path_factory.mktemp("trees") / "slowed")
    script = f"""
        import sys; sys.path.insert(0, "{tree}/packages")
        import batchgemm_perf.revision_process, batchgemm as bg, numpy as np
        from batchgemm.runtime.host import HostContext as context
        a = np.ones((100_000, *{victim.shape[:2]}))
        launch, context.launch = context.launch, lambda *x: (print(x[2]), launch(*x))
        assert (bg.gemm(a, a) == len(a[0])).all()
    """
    whole, again = map(int, run_python(script).split())
    assert again == whole // 4 > 0


def test_an_unknown_revision_is_named(checkout, capsys):
    assert revisions.main(["nowhere", *CASE]) == 2
    assert "nowhere" in capsys.readouterr().err


def test_each_case_gets_its_own_passes(host, monkeypatch):
    monkeypatch.setattr(revisions, "_shifts", lambda *_: iter([0, math.log(1.25)] * 9))
    arguments = revisions.parser().parse_args(["HEAD", *CASE, "--shape", "5,5,5"])
    found = revisions.compare(arguments, {}, revisions.Console(quiet=True))
    assert [(change.name.split()[1], change.verdict) for change in found] == [("4x4x4", ""), ("5x5x5", "SLOWER")]


def test_only_an_unclear_case_gets_more_passes(host, monkeypatch):
    asked = []
    slow = math.log(1.25)

    def shifts(trees, cases, platform):
        asked.append(len(cases))
        return iter([0, -0.5, *[0, slow] * 8] if len(asked) == 1 else [slow] * 9)

    monkeypatch.setattr(revisions, "_shifts", shifts)
    arguments = revisions.parser().parse_args(["HEAD", *CASE, "--shape", "5,5,5"])
    assert [change.verdict for change in revisions.compare(arguments, {}, revisions.Console(quiet=True))] == [
        "",
        "SLOWER",
    ]
    assert asked == [2, 1]
