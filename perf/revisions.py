"""Times two git revisions in turns on this machine. It exits 1 if the second is slower, and 2 if it cannot tell.

Usage, in a checkout: python -m batchgemm_perf.revisions OLD [NEW]
"""

from __future__ import annotations

import argparse
import itertools
import math
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from multiprocessing import Pipe
from pathlib import Path

from rich.console import Console

from batchgemm.core.terminal import plain_console, progress_bar

from . import changes, selection
from .gemm_problems import GemmProblem
from .harness import Case
from .linalg_problems import LinalgProblem
from .platforms import Platform, platform_named
from .provenance import git
from .suites.gemm import GemmCase
from .suites.linalg import LinalgCase

_STARTS = 3  # of the two processes
_PASSES = 3  # after each start
_PAIRS = 8  # of calls in a pass
_ATTEMPTS = 3
_CPU_WORKING_SET = 128 << 20
_SUITES = "quick", "full", "irregular", "wide_tile", "linalg"
_PACKAGES = {"batchgemm": "batchgemm", "kernels": "batchgemm_kernels"}
_Request = tuple[GemmProblem | LinalgProblem, int]  # a problem and its batch


def export(checkout: Path, revision: str | None, to: Path) -> str:
    """Lay a revision, or the working tree, beside a copy of this benchmark. It returns a title."""
    to.mkdir()
    title, source = "the working tree", checkout
    if revision is not None:
        commit = git(checkout, "rev-parse", "--verify", "--end-of-options", f"{revision}^{{commit}}")
        git(checkout, "archive", f"--output={to}.tar", commit, *_PACKAGES)
        subprocess.run(["tar", "-xf", f"{to}.tar", "-C", to], check=True)
        title, source = git(checkout, "log", "-1", "--format=%h %s", commit), to
    for folder, name in _PACKAGES.items():
        shutil.copytree(source / folder, to / "packages" / name, ignore=shutil.ignore_patterns("__pycache__"))
    shutil.copytree(Path(__file__).parent, to / "packages" / "batchgemm_perf")
    return title


class _Revision:
    """A process that runs one revision's calls on request."""

    def __init__(self, name: str, tree: Path, platform: Platform) -> None:
        self._name = name
        self._connection, theirs = Pipe()
        # A tuning table would hide a change in the planner's choice.
        environment = {**os.environ, "BATCHGEMM_TUNING_FILE": str(tree / "no table.json")}
        arguments = str(theirs.fileno()), platform.backend, platform.device.id
        command = [sys.executable, "-m", "batchgemm_perf.revision_process", *arguments]
        with theirs:
            self._child = subprocess.Popen(command, cwd=tree / "packages", env=environment, pass_fds=[theirs.fileno()])

    def send(self, request: _Request | None) -> None:
        self._connection.send(request)

    def answer(self) -> float:
        try:
            answer = self._connection.recv()
        except (EOFError, ConnectionError):
            answer = f"its process ended with status {self._child.wait()}"
        if isinstance(answer, str):
            raise RuntimeError(f"the {self._name} revision failed: {answer}")
        return float(answer)

    def seconds(self) -> float:
        self.send(None)
        return self.answer()

    def close(self) -> None:
        self._connection.close()
        self._child.terminate()
        self._child.wait()


def _shifts(trees: dict[str, Path], requests: list[_Request], platform: Platform) -> Iterator[float]:
    """For each pass and case, the logarithm of the new time over the old. Processes differ, so both start anew."""
    for _ in range(_STARTS):
        with ExitStack() as stack:
            old, new = (stack.enter_context(closing(_Revision(name, tree, platform))) for name, tree in trees.items())
            for request in requests * _PASSES:
                old.send(request)
                new.send(request)
                old.answer()
                new.answer()
                orders = [(old, new), (new, old)] * (_PAIRS // 2)
                pairs = [{revision: revision.seconds() for revision in order} for order in orders]
                yield statistics.median(math.log(pair[new] / pair[old]) for pair in pairs)


def _request(case: Case, platform: Platform) -> _Request:
    if isinstance(case, LinalgCase):
        return case.problem, case.batch(platform)
    assert isinstance(case, GemmCase)
    return case.problem, case.batch(platform.working_set if platform.has_gpu_cases else _CPU_WORKING_SET)


def compare(arguments: argparse.Namespace, trees: dict[str, Path], console: Console) -> list[changes.Change]:
    platform = platform_named(arguments.device)
    cases, skips = selection.chosen_cases(arguments, platform)
    console.print(str(platform.device), *skips, sep="\n", soft_wrap=True)
    shifts: list[list[float]] = [[] for _ in cases]
    unclear = [*range(len(cases))]
    for _ in range(_ATTEMPTS):  # Among nine passes, a single disturbed one can hide a change.
        passes = _shifts(trees, [_request(cases[index], platform) for index in unclear], platform)
        with progress_bar(console) as progress:
            tracked = progress.track(passes, _STARTS * _PASSES * len(unclear), description="passes")
            for index, shift in zip(itertools.cycle(unclear), tracked):
                shifts[index].append(shift)
        intervals = len(cases) * _ATTEMPTS  # Each look is one more chance of a false alarm.
        found = [changes.paired(str(case), shifts[index], intervals) for index, case in enumerate(cases)]
        if not (unclear := [index for index, change in enumerate(found) if change.verdict == "unclear"]):
            break
    return found


def parser() -> argparse.ArgumentParser:
    options = argparse.ArgumentParser(prog="python -m batchgemm_perf.revisions", description=__doc__.splitlines()[0])
    options.add_argument("old", help="a git revision, such as main")
    options.add_argument("new", nargs="?", help="default: the working tree")
    selection.add_options(options, _SUITES)
    return options


def main(argv: Sequence[str] | None = None) -> int:
    arguments = parser().parse_args(argv)
    console = plain_console()
    try:
        selection.check_options(arguments)
        checkout = Path(git(Path(), "rev-parse", "--show-toplevel"))
        with tempfile.TemporaryDirectory() as folder:
            trees = {name: Path(folder, name) for name in ("old", "new")}
            for name, tree in trees.items():
                console.print(f"{name}: {export(checkout, getattr(arguments, name), tree)}")
            return changes.show(compare(arguments, trees, console), console)
    except (RuntimeError, ValueError, OSError, subprocess.CalledProcessError) as error:
        print(f"revisions: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130


if __name__ == "__main__":
    sys.exit(main())
