"""What `batchgemm bench --json` shows and has saved at each moment of a run."""

import errno
import os
from pathlib import Path

import pytest

from batchgemm_perf import files, saved

FILE = Path("run.json")
COMMAND = "--shape", "4,4,4", "--shape", "3,4,4", "--batch", 8, "--dtype", "float32", "--json", FILE


def progress():
    """The cases and passes that a kill would leave now."""
    run = saved.read(FILE) if FILE.exists() else None
    return (len(run.cases), run.passes) if run else (0, 0)


def press_ctrl_c_at(cases, passes):
    def hook():
        if progress() == (cases, passes):
            raise KeyboardInterrupt

    return hook


def test_a_kill_at_any_moment_leaves_a_valid_file_and_no_timing_is_silent(bench, timings, capsys):
    seen = {}
    timings.append(lambda: seen.setdefault(progress(), []).append("".join(capsys.readouterr())))
    status, last_output = bench(*COMMAND)
    assert list(seen) == [(0, 0), (1, 0), *((2, passes) for passes in range(10))]
    assert all("Timing" in outputs[0] and "GFLOP/s" not in "".join(outputs) for outputs in seen.values())
    assert (status, "GFLOP/s" in last_output, progress()) == (0, True, (2, 10))
    assert ("stopped" in FILE.read_text(), os.listdir()) == (False, [FILE.name])


def test_ctrl_c_among_the_cases_keeps_and_shows_the_finished_ones(bench, timings):
    timings.append(press_ctrl_c_at(1, 0))
    status, output = bench(*COMMAND, "--report", "run.html")
    assert (status, "float32 4x4x4" in output, "Stopped after 1 of 2 cases" in output) == (130, True, True)
    assert "The run was stopped" in Path("run.html").read_text()
    status, output = bench("--load", FILE)
    assert (status, "float32 4x4x4" in output, "was stopped after 0 of 10 passes" in output) == (0, True, True)


@pytest.mark.parametrize(("passes", "status", "message"), [(5, 2, "a comparison needs 6"), (6, 0, "are wider")])
def test_a_stopped_run_is_compared_only_if_it_has_enough_passes(bench, timings, passes, status, message):
    timings.append(press_ctrl_c_at(2, passes))
    assert bench(*COMMAND)[0] == 130
    found, output = bench("--compare", FILE, FILE)
    assert (found, f"stopped after {passes}" in output, message in output) == (status, True, True)


def test_a_run_that_measured_nothing_leaves_the_earlier_file(bench, timings):
    def press_ctrl_c():
        raise KeyboardInterrupt

    FILE.write_text("earlier")
    timings.append(press_ctrl_c)
    assert (bench(*COMMAND)[0], FILE.read_text()) == (130, "earlier")


def test_a_full_disk_leaves_the_last_whole_file(tmp_path, monkeypatch):
    def write_half(path, data):
        path.write_text(data[:2].decode())
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    files.write(file := tmp_path / "run.json", b"whole")
    monkeypatch.setattr(Path, "write_bytes", write_half)
    with pytest.raises(saved.UnusableFileError, match=r"run\.json: .*No space left"):
        files.write(file, b"later")
    assert (file.read_text(), os.listdir(tmp_path)) == ("whole", ["run.json"])


def test_a_link_stays_a_link_and_its_file_keeps_its_mode(tmp_path):
    (file := tmp_path / "file").touch(0o600)
    (link := tmp_path / "link").symlink_to(file)
    files.write(link, b"run")
    assert (link.is_symlink(), file.read_text(), file.stat().st_mode & 0o777) == (True, "run", 0o600)


def test_a_pipe_gets_the_run_once(bench, timings):
    os.mkfifo(FILE)
    with open(os.open(FILE, os.O_RDONLY | os.O_NONBLOCK)) as reader:
        assert bench(*COMMAND[2:])[0] == 0
        assert (reader.read().count(saved.FORMAT), FILE.is_fifo()) == (1, True)
