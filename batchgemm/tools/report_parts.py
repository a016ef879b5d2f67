"""The parts of `batchgemm report`: what each consists of, and the work of its process."""

from __future__ import annotations

import itertools
import json
import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from batchgemm_perf import files, selection
from batchgemm_perf.device_report import FAILED, FINISHED, SELFTEST, STOPPED, TUNER, Part, part_record
from batchgemm_perf.harness import record
from batchgemm_perf.platforms import Platform, platform_named
from batchgemm_perf.runs import machine_for, new_run

from ..core.terminal import plain_console, progress_bar
from ..planning.gemm import tuning_table as table
from ..runtime import context_named
from . import selftest, tune
from .anonymity import anonymised


class Job(NamedTuple):
    """One part, in a form that a new process can take."""

    name: str
    device_id: str
    only: str


def _checks(job: Job) -> list[selftest.Check]:
    checks = selftest.checks_of(context_named(job.device_id).device)
    return [check for check in checks if selection.has_words(selftest.title_of(check), job.only)]


def _shapes(job: Job, platform: Platform) -> dict[str, tuple[str, tuple[int, int, int]]]:
    pairs = itertools.product(tune.default_types(platform.device), tune.DEFAULT_SHAPES)
    by_name = {f"{dtype} {m}x{n}x{k} NN": (dtype, (m, n, k)) for dtype, (m, n, k) in pairs}
    return {name: pair for name, pair in by_name.items() if selection.has_words(name, job.only)}


def _cases(job: Job, platform: Platform) -> selection.Selection:
    cases = selection.suite_cases(job.name, platform)
    return selection.runnable((case for case in cases if selection.has_words(case.keywords, job.only)), platform)


def step_count(job: Job, platform: Platform) -> int:
    if job.name == SELFTEST:
        return len(_checks(job))
    return len(_shapes(job, platform) if job.name == TUNER else _cases(job, platform).cases)


class _Worker:
    """It saves its part before and after each step, since a driver may end the process at any time."""

    def __init__(self, job: Job, file: Path) -> None:
        self._job, self._file = job, file
        self._part = Part(job.name, STOPPED)
        self._console = plain_console()
        self._has_failed = False

    def _save(self) -> None:
        files.write(self._file, json.dumps(part_record(self._part)).encode())

    def _note(self, text: str) -> None:
        if (note := anonymised(text)) not in self._part.notes:
            self._part.notes.append(note)
            self._console.print(text, soft_wrap=True)

    @contextmanager
    def _step(self, what: object) -> Iterator[None]:
        """A step that fails is noted, and the next one follows."""
        self._part.step = str(what)
        self._save()
        try:
            yield
        except Exception as error:
            self._has_failed = True
            self._note(f"{what}: {type(error).__name__}: {error}")
        self._part.step = ""
        self._save()

    def _selftest(self, platform: Platform) -> None:
        context = context_named(self._job.device_id)
        for check in _checks(self._job):
            with self._step(title := selftest.title_of(check)):
                outcome = selftest.printed_outcome(context, check, self._console)
                self._has_failed |= outcome != "ok"
                self._part.checks.append((title, outcome if outcome == "ok" else anonymised(outcome)))

    def _tune(self, platform: Platform) -> None:
        context = context_named(self._job.device_id)
        working_set = min(tune.working_set(context.device), platform.capacity)
        with progress_bar(self._console) as bar:
            for name, (dtype, shape) in _shapes(self._job, platform).items():
                with self._step(name):
                    tune.tune_shape(context, dtype, shape, "NN", tune.members_in(working_set, dtype, shape), True, bar)
                    self._part.tuning = table.entries(table.path())[table.device_key(context.device)]

    def _bench(self, platform: Platform) -> None:
        cases, skips = _cases(self._job, platform)
        machine = machine_for(platform)
        for note in *skips, *(note for case in cases for note in case.notes(machine)):
            self._note(note)
        self._part.run = run = new_run(platform, self._job.name)
        suite = selection.suite_named(self._job.name)
        if self._job.name != "quick":  # The other suites would repeat its figures.
            suite = replace(suite, overheads=None)
        record(machine, suite, cases, 0, run, self._save, self._step)

    def work(self) -> None:
        work = {SELFTEST: self._selftest, TUNER: self._tune}.get(self._job.name, self._bench)
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, category, *_, **__: self._note(f"{category.__name__}: {message}")
            with self._step(self._job.name):
                work(platform_named(self._job.device_id))
        self._part.status = FAILED if self._has_failed else FINISHED
        self._save()


def work_on(job: Job, file: Path) -> None:
    """Each part has an empty tuning table, so the user's is neither read nor changed."""
    os.environ["BATCHGEMM_TUNING_FILE"] = str(file.with_suffix(".tuning"))
    try:
        _Worker(job, file).work()
    except KeyboardInterrupt:
        sys.exit(130)
