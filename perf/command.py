"""`batchgemm bench`. Saved runs are compared and drawn without any device."""

from __future__ import annotations

import argparse
import importlib
import os
from pathlib import Path
from typing import Any

from rich.console import Console

from . import changes, saved, selection
from .places import wants_a_gpu
from .saved import SavedRun, UnusableFileError

_UNSAVED = {"plans": "bench_plans", "scale": "bench_scale"}  # suites that print their own kinds of figures


def add_options(parser: argparse.ArgumentParser) -> None:
    selection.add_options(parser, list(_UNSAVED))
    files = parser.add_argument_group("files")
    files.add_argument("--report", type=Path, metavar="FILE.html", help="write a page of plots; FILE.svg has the first")
    add = files.add_mutually_exclusive_group().add_argument
    add("--json", type=Path, metavar="FILE", help="save the run, with the passes that a comparison needs")
    add("--load", type=Path, metavar="FILE", help="take a saved run for --report, and time nothing")
    add("--compare", type=Path, nargs=2, metavar=("OLD", "NEW"), help="exit 1 if NEW is slower, 2 for a bad file")
    parser.set_defaults(run=_bench)


def _check_writable(path: Path, others: list[Path]) -> None:
    """Before a run that may take an hour."""
    if path.is_dir() or not os.access(path if path.exists() else path.resolve().parent, os.W_OK):
        raise UnusableFileError(path, "it cannot be written")
    if not path.resolve().parent.is_dir():
        raise UnusableFileError(path, "its folder is a file")
    if path.resolve() in [other.resolve() for other in others]:
        raise UnusableFileError(path, "the report would replace a saved run")


def _write(path: Path, text: str, console: Console) -> None:
    try:
        path.write_text(text, encoding="utf-8")
    except OSError as error:
        raise UnusableFileError(path, error.strerror or str(error)) from None
    console.print(f"Wrote {path}", soft_wrap=True)


def _page_module() -> Any:
    try:
        return importlib.import_module(f"{__package__}.page")
    except ModuleNotFoundError as error:
        raise RuntimeError(f'--report needs Matplotlib: install "batchgemm[bench]" ({error})') from None


def _check_options(arguments: argparse.Namespace) -> None:
    selection.check_options(arguments)
    sources = [*(arguments.compare or ()), *filter(None, [arguments.load])]
    if sources and (arguments.suite or arguments.shape or arguments.device):
        raise ValueError("--compare and --load time nothing, so they take no --suite, --shape or --device")
    if arguments.load and not arguments.report:
        raise ValueError("--load needs --report")
    if arguments.suite in _UNSAVED and (arguments.json or arguments.report):
        raise ValueError(f"the {arguments.suite} suite only prints. To save a product, use --shape and --batch.")
    if arguments.json:
        _check_writable(arguments.json, [])
    if arguments.report:
        _check_writable(arguments.report, [*sources, *filter(None, [arguments.json])])
        _page_module()


def _measured(arguments: argparse.Namespace, console: Console) -> SavedRun | None:
    from .bench import bench, machine_for, recorded

    on_a_gpu, suite = wants_a_gpu(arguments.device), selection.suite_name(arguments)
    if suite in _UNSAVED:
        own = getattr(importlib.import_module(f"{__package__}.{suite}"), _UNSAVED[suite])
        own(machine_for(on_a_gpu), arguments.only, console)
        return None
    chosen = selection.chosen_cases(arguments, on_a_gpu)
    rounds = bench(machine := machine_for(on_a_gpu), suite, chosen, not arguments.only, console)
    return recorded(machine, suite, chosen, rounds, console) if arguments.json or arguments.report else None


def _loaded(path: Path, only: str) -> SavedRun:
    run = saved.read(path)
    try:
        kept = selection.with_words(dict(enumerate(case.name for case in run.cases)), only, run.suite)
    except ValueError as error:
        raise UnusableFileError(path, str(error)) from None
    run.cases = [run.cases[index] for index in kept]
    return run


def _bench(arguments: argparse.Namespace, console: Console) -> int:
    _check_options(arguments)
    old, status = None, 0
    run: SavedRun | None
    if arguments.compare:
        old, run = (_loaded(path, arguments.only) for path in arguments.compare)
        if not (found := changes.compared(old, run)):
            raise UnusableFileError(arguments.compare[1], f"it has no case in common with {arguments.compare[0]}")
        console.print(f"old: {old.commit}, {old.created}\nnew: {run.commit}, {run.created}")
        console.print(*changes.remarks(old, run), sep="\n")
        status = changes.show(found, console)
    else:
        run = _loaded(arguments.load, arguments.only) if arguments.load else _measured(arguments, console)
    if run and arguments.json:
        _write(arguments.json, saved.to_text(run), console)
    if run and (path := arguments.report):
        _write(path, _page_module().report(run, old, plot_alone=path.suffix == ".svg"), console)
    return status
