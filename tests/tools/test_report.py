"""`batchgemm report`, reading its file back, and shipping its winners."""

import getpass
import json
import os
import platform
import shutil
from pathlib import Path

import numpy as np
import pytest

import batchgemm as bg
from batchgemm.planning.gemm import tuning_table as table
from batchgemm.tools import cli, report, report_parts, selftest, ship, tune
from batchgemm.tools.anonymity import anonymised
from batchgemm.tuning import tuner
from batchgemm_perf import device_report
from batchgemm_perf.results import OURS
from batchgemm_perf.suites import gemm

FILE = Path("batchgemm-report.json")
KEY = "float32 12x12x12 rrr 2^5"
COMMAND = "report", "--device", "cpu", "--suite", "irregular", "--only", "float32"


@pytest.fixture
def run(capsys, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "300")
    return lambda *arguments, main=cli.main: (main([*map(str, arguments)]), "".join(capsys.readouterr()))


@pytest.fixture
def hooks(monkeypatch, tmp_path):
    """The parts run in this process, and time nothing. A test may add functions that each case is passed to."""
    found = []

    def measure(case, machine):
        for hook in found:
            hook(case)
        return case.timing(case.problem, 1, [{OURS: 1, "NumPy": 2}])

    def in_this_process(job, file):
        with monkeypatch.context() as patches:
            patches.setenv("BATCHGEMM_TUNING_FILE", os.environ["BATCHGEMM_TUNING_FILE"])
            try:
                report_parts.work_on(job, file)
            except SystemExit:  # A terminal sends Ctrl-C to both processes.
                raise KeyboardInterrupt from None

    winner = tuner.Outcome(table.Choice(bg.Options(prefetch=0)), 2, 2, 3, "a kernel")
    monkeypatch.setenv("BATCHGEMM_TUNING_FILE", str(tmp_path / "own.json"))
    monkeypatch.setattr(report, "_run_in_a_process", in_this_process)
    monkeypatch.setattr(gemm.GemmCase, "measure", measure)
    monkeypatch.setattr(tuner, "best_of", lambda *_: winner)
    monkeypatch.setattr(tune, "DEFAULT_SHAPES", [(12, 12, 12)])
    monkeypatch.setattr(tune, "members_in", lambda *_: 50)
    return found


def statuses():
    return {part.name: part.status for part in device_report.read(FILE).parts}


def edit(change):
    change(record := json.loads(FILE.read_text()))
    FILE.write_text(json.dumps(record))


def test_a_report_is_written_and_read_back(run, hooks):
    status, output = run(*COMMAND)
    assert (status, "This takes roughly" in output, os.listdir()) == (0, True, [FILE.name])
    assert statuses() == dict.fromkeys(("selftest", "irregular", "tuner"), "finished")
    FILE.write_text(FILE.read_text(), "utf-8-sig", newline="\r\n")
    status, output = run("bench", "--load", FILE)
    phrases = "checks passed", "float32 5x5x5 NN", "2.00x", f'{KEY}: {{"prefetch": 0', "numpy: "
    assert (status, [phrase for phrase in phrases if phrase not in output]) == (0, [])
    status, output = run("bench", "--load", FILE, "--suite", "irregular", "--only", "7x7x7")
    assert (status, "7x7x7" in output, "5x5x5" in output) == (0, True, False)
    assert "its runs, which are: irregular" in run("bench", "--load", FILE, "--suite", "full")[1]
    assert "no passes to compare" in run("bench", "--compare", FILE, FILE)[1]


def test_shipped_winners_serve_calls(run, hooks, monkeypatch):
    run(*COMMAND)
    old = table.entries(shipped := Path(shutil.copy(table.SHIPPED, "shipped.json")))
    status, output = run(FILE, shipped, main=ship.main)
    family = table.family_key(bg.devices()[-1])
    entries = {**old.get(family, {}), KEY: {"prefetch": 0, "speed-up": 2}}
    assert (status, KEY in output, table.entries(shipped)) == (0, True, {**old, family: entries})
    assert "no winner that the table lacks" in run(FILE, shipped, main=ship.main)[1]
    monkeypatch.setattr(table, "SHIPPED", shipped.resolve())
    a = np.ones((50, 12, 12), "float32")
    assert "prefetch none" in str(bg.plan(a, a))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda record: record["device"].update(family=""), "of no architecture that we know"),
        (lambda record: record["parts"][0].update(status="failed"), 'its selftest has the status "failed"'),
        (lambda record: record["parts"][2]["tuning"][KEY].update(vectors=99), "vectors cannot be 99"),
        (lambda record: record["parts"][0].update(checks=[["one"]]), '"checks" must hold pairs of strings'),
        (lambda record: record["parts"][1]["run"].pop("suite"), 'in the part "irregular", "suite" is missing'),
        (lambda record: record.update(version=2), "it has format 2"),
    ],
)
def test_a_report_that_cannot_be_shipped_changes_nothing(run, hooks, change, cause):
    run(*COMMAND)
    edit(change)
    status, output = run(FILE, shutil.copy(table.SHIPPED, "shipped.json"), main=ship.main)
    assert (status, cause in output, Path("shipped.json").read_text()) == (2, True, table.SHIPPED.read_text())


def test_a_failing_step_is_noted_without_private_words_and_the_rest_go_on(run, hooks, monkeypatch):
    def fail(*_):
        raise RuntimeError(f"jo.doe@lab7.example.org cannot open {Path.home()}/secret plans/lib.so")

    monkeypatch.setenv("HOME", "/home/Jo Doe")
    monkeypatch.setattr(getpass, "getuser", lambda: "jo.doe")
    monkeypatch.setattr(platform, "node", lambda: "lab7.example.org")
    monkeypatch.setattr(selftest, "product_on", fail)
    hooks.append(lambda case: case.problem.m == 5 and fail())
    assert run(*COMMAND)[0] == 1
    assert statuses() == {"selftest": "failed", "irregular": "failed", "tuner": "finished"}
    assert [
        word for word in ("doe", "Doe", "lab7", "home", "secret", str(Path.cwd())) if word in FILE.read_text()
    ] == []
    output = run("bench", "--load", FILE)[1]
    assert ("5x5x5 NN: RuntimeError: <user>@<host> cannot open" in output, "cases timed: 16" in output) == (True, True)


def test_only_a_files_name_stays_of_a_path():
    assert anonymised("'/scratch/team/x.so' at 5 GB/s, and/or") == "'.../x.so' at 5 GB/s, and/or"


def test_ctrl_c_keeps_what_was_finished(run, hooks):
    def press_ctrl_c(case):
        if case.problem.m == 17:
            raise KeyboardInterrupt

    hooks.append(press_ctrl_c)
    status, output = run(*COMMAND)
    assert (status, "at float32 17x17x17 NN; cases timed: 2" in output) == (130, True)
    assert statuses() == {"selftest": "finished", "irregular": "stopped", "tuner": "not started"}


def test_a_part_has_its_own_process_which_may_crash(run, monkeypatch, tmp_path):
    """The part's process finds a module that kills it at its second check."""
    (tmp_path / "crashing.py").write_text(
        "import os\n"
        "from batchgemm.tools import report_parts, selftest\n"
        "def work_on(job, file):\n"
        "    real = selftest.printed_outcome\n"
        "    selftest.printed_outcome = lambda *x: os.kill(os.getpid(), 9) if x[1].name == 'dot' else real(*x)\n"
        "    report_parts.work_on(job, file)\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(report, "work_on", __import__("crashing").work_on)
    monkeypatch.setattr(report, "step_count", lambda job, _: int(job.name == "selftest"))
    assert run(*COMMAND)[0] == 1
    (part,) = device_report.read(FILE).parts
    assert (part.status, part.checks, part.step) == ("failed", [("float32 vector_tile", "ok")], "float32 dot")
    assert part.notes == ["Its process was ended by a signal: Killed."]


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ("--device hip:9", 1, "no device 'hip:9'; the devices are: "),
        ("--only float128", 1, "--only: no check, case or shape"),
        ("--output nowhere/report.json", 2, "it cannot be written"),
        ("--output earlier.json", 2, "it exists already"),
    ],
)
def test_bad_options_are_refused_before_any_work(run, arguments, status, message):
    Path("earlier.json").write_text("earlier")
    found, output = run("report", *arguments.split())
    assert (found, message in output, os.listdir()) == (status, True, ["earlier.json"])
