"""`batchgemm bench`. Saved runs are printed, compared and drawn without any device."""

from __future__ import annotations

import argparse
import importlib
import json
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from types import ModuleType

from rich.console import Console

from . import changes, files, saved, selection
from .device_report import DeviceReport, Part, read_report_or_run
from .harness import Case, TimedCase, record
from .option_types import file_path
from .platforms import platform_named
from .results import MIN_PASSES, PASSES, Results
from .runs import machine_for, new_run
from .saved import UnusableFileError
from .tables import case_table, summary_table

_REPORT_FORMATS = {".html": "html", ".htm": "html", ".svg": "svg", ".png": "png", ".pdf": "pdf"}


def add_options(parser: argparse.ArgumentParser) -> None:
    selection.add_options(parser)
    parser.add_argument("--targets", action="store_true", help="for developers: show the project's targets for a suite")
    group = parser.add_argument_group("files")
    reports = "write a page of plots to FILE.html, or the speed-up plot to FILE.svg, .png or .pdf"
    group.add_argument("--report", type=file_path, metavar="FILE", help=reports)
    add = group.add_mutually_exclusive_group().add_argument
    add("--json", type=file_path, metavar="FILE", help="save the run as it goes, and time the passes for --compare")
    add("--load", type=file_path, metavar="FILE", help="print a saved run or a report, and time nothing")
    add("--compare", type=file_path, nargs=2, metavar=("OLD", "NEW"), help="exit 1 if NEW is slower, 2 for a bad file")
    parser.set_defaults(run=_bench)


def _page_module() -> ModuleType:
    try:
        return importlib.import_module(f"{__package__}.page")
    except ModuleNotFoundError as error:
        raise RuntimeError(f'--report needs Matplotlib: install "batchgemm[bench]" ({error})') from None


def _report_format(path: Path) -> str:
    if path.suffix.lower() not in _REPORT_FORMATS:
        raise UnusableFileError(path, f"the name for --report must end in one of {', '.join(_REPORT_FORMATS)}")
    return _REPORT_FORMATS[path.suffix.lower()]


def _check_options(arguments: argparse.Namespace) -> None:
    selection.check_options(arguments)
    sources = [*(arguments.compare or ()), *filter(None, [arguments.load])]
    if sources and (arguments.shape or arguments.device):
        raise ValueError("--compare and --load time nothing, so they take no --shape or --device")
    if arguments.compare and arguments.suite:
        raise ValueError("--compare times nothing, so it takes no --suite")
    if arguments.json:
        files.check_writable(arguments.json)
    if report := arguments.report:
        if report.resolve() in [run.resolve() for run in (*sources, arguments.json) if run]:
            raise UnusableFileError(report, "the report would replace a saved run")
        _report_format(report)
        files.check_writable(report)
        _page_module()


def _check_plot(report: Path | None, has_timed_cases: bool) -> None:
    if report and _report_format(report) != "html" and not has_timed_cases:
        raise UnusableFileError(report, "these cases have figures and no plot; name an .html file for --report")


def _print_tables(run: Results, shows_targets: bool, console: Console) -> None:
    suite = selection.suite_named(run.suite)
    tables = [case_table(run.cases, suite.shows_whole_calls)] if run.cases else []
    tables += suite.tables(run, shows_targets)
    if rows := [*suite.summary(run)]:
        tables.append(summary_table(rows, shows_targets))
    for table in tables:
        console.line()
        console.print(table)
    console.line()


def _write_report(path: Path | None, run: Results, old: Results | None, console: Console) -> None:
    if path:
        _check_plot(path, bool(run.cases))
        summary = [*selection.suite_named(run.suite).summary(run)]
        files.write(path, _page_module().report(run, old, summary, _report_format(path)))
        console.print(f"Wrote {path}", soft_wrap=True)


def _passes_for(arguments: argparse.Namespace) -> int:
    if arguments.json:
        return PASSES
    has_page = arguments.report and _report_format(arguments.report) == "html"
    return 1 if has_page else 0  # A page takes the roofs of its plot from a pass's probes.


def _progress(run: Results, cases: Sequence[Case], is_saved: bool) -> str:
    progress = f"{len(run.case_names)} of {len(cases)} cases"
    return f"{progress} and {run.passes} of {PASSES} passes" if is_saved and run.cases else progress


def _time(arguments: argparse.Namespace, console: Console) -> int:
    platform = platform_named(arguments.device)
    cases, skips = selection.chosen_cases(arguments, platform)
    timed_cases = [case for case in cases if isinstance(case, TimedCase)]
    _check_plot(arguments.report, bool(timed_cases))
    machine = machine_for(platform)
    run = new_run(platform, selection.suite_name(arguments))
    path = arguments.json

    def save() -> None:
        if path and files.is_replaceable(path):
            files.write(path, saved.to_text(run).encode())

    notes = dict.fromkeys(note for case in cases for note in case.notes(machine))
    console.print(machine.title, *notes, *skips, sep="\n", soft_wrap=True)
    try:
        record(machine, selection.suite_named(run.suite), cases, _passes_for(arguments), run, save)
    finally:  # After Ctrl-C or an error too, the user gets what was measured.
        if run.measurements:
            if path:
                files.write(path, saved.to_text(run).encode())
            _print_tables(run, arguments.targets, console)
            if run.stopped:
                console.print(f"Stopped after {_progress(run, cases, bool(path))}.")
            if path:
                console.print(f"Wrote {path}", soft_wrap=True)
            _write_report(arguments.report, run, None, console)
    if timed_cases:
        console.print("Each case's result was checked in double precision.")
    return 0


def _with_words(run: Results, only: str) -> Results:
    return replace(
        run,
        cases=[case for case in run.cases if selection.has_words(case.name, only)],
        figures=[figure for figure in run.figures if selection.has_words(f"{figure.case} {figure.what}", only)],
    )


def _narrowed(run: Results, path: Path, only: str) -> Results:
    if not (kept := _with_words(run, only)).measurements:
        example = next(iter(run.measurements))
        raise UnusableFileError(path, f"none of its cases has the words {only!r}; a case reads like '{example}'")
    return kept


def _print_part(part: Part, arguments: argparse.Namespace, console: Console) -> None:
    lines = [f"{check}: {outcome}" for check, outcome in part.checks if outcome != "ok"]
    lines += [f"{key}: {json.dumps(entry)}" for key, entry in part.winners.items()]
    console.print(f"\n{part.summary}", *(f"  {line}" for line in part.notes + lines), sep="\n", soft_wrap=True)
    if part.run and (run := _with_words(part.run, arguments.only)).measurements:
        _print_tables(run, arguments.targets, console)


def _print_device_report(report: DeviceReport, arguments: argparse.Namespace, console: Console) -> None:
    for facts in report.device, report.versions:
        console.print(", ".join(f"{name}: {value}" for name, value in facts.items()), soft_wrap=True)
    console.print(f"A report at commit {report.commit}, {report.created}.", soft_wrap=True)
    for part in report.parts:
        _print_part(part, arguments, console)


def _chosen_run(found: DeviceReport | Results, arguments: argparse.Namespace) -> Results:
    runs = [found] if isinstance(found, Results) else [part.run for part in found.parts if part.run]
    if len(chosen := [run for run in runs if arguments.suite in (None, run.suite)]) != 1:
        suites = ", ".join(run.suite for run in runs) or "none"
        raise UnusableFileError(arguments.load, f"--suite must name one of its runs, which are: {suites}")
    return _narrowed(chosen[0], arguments.load, arguments.only)


def _load(arguments: argparse.Namespace, console: Console) -> int:
    found = read_report_or_run(arguments.load)
    if isinstance(found, DeviceReport) and not (arguments.suite or arguments.report):
        _print_device_report(found, arguments, console)
        return 0
    run = _chosen_run(found, arguments)
    console.print(run.title, run.origin, sep="\n", soft_wrap=True)
    _print_tables(run, arguments.targets, console)
    if run.stopped:
        has_passes = run.cases and isinstance(found, Results)
        when = f"after {run.passes} of {PASSES} passes" if has_passes else "before its end"
        console.print(f"This run was stopped {when}.")
    _write_report(arguments.report, run, None, console)
    return 0


def _comparable(path: Path, only: str) -> Results:
    if isinstance(found := read_report_or_run(path), DeviceReport):
        raise UnusableFileError(path, "it is a report, whose runs have no passes to compare. --load prints it.")
    return _narrowed(found, path, only)


def _compare(arguments: argparse.Namespace, console: Console) -> int:
    old_path, new_path = arguments.compare
    old, new = (_comparable(path, arguments.only) for path in arguments.compare)
    for path, run in (old_path, old), (new_path, new):
        if run.cases and run.passes < MIN_PASSES:
            cause = f"it was stopped after {run.passes} of {PASSES} passes, and a comparison needs {MIN_PASSES}"
            raise UnusableFileError(path, f"{cause}. --load prints what it has.")
    # Suites share the overheads of a call, so those alone do not make two runs comparable.
    if not old.case_names & new.case_names:
        raise UnusableFileError(new_path, f"it has no case in common with {old_path}")
    console.print(f"old: {old.commit}, {old.created}\nnew: {new.commit}, {new.created}")
    console.print(*changes.remarks(old, new), sep="\n")
    if (figures := changes.figure_table(old, new)).row_count:
        console.print(figures)
    status = changes.show(changes.compared(old, new), console)
    _write_report(arguments.report, new, old, console)
    return status


def _bench(arguments: argparse.Namespace, console: Console) -> int:
    _check_options(arguments)
    return (_compare if arguments.compare else _load if arguments.load else _time)(arguments, console)
