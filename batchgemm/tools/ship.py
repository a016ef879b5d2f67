"""Merges the tuner's winners in a file of `batchgemm report` into the tuning table that we ship.

Usage, in a checkout: python -m batchgemm.tools.ship REPORT batchgemm/planning/gemm/shipped.json
"""

from __future__ import annotations

import argparse
import json
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from batchgemm_kernels.abi.architectures import ARCHITECTURES
from batchgemm_kernels.abi.cpu_table import VECTOR_UNITS
from batchgemm_perf import device_report, files
from batchgemm_perf.device_report import FINISHED, SELFTEST, TUNER
from batchgemm_perf.option_types import file_path
from batchgemm_perf.saved import UnusableFileError

from ..core.terminal import plain_console
from ..planning.gemm import tuning_table as table

Entries = dict[str, dict[str, Any]]  # by problem


def _check_entries(path: Path, family: str, winners: Entries) -> None:
    """One bad entry would make the planner ignore the whole table."""
    with tempfile.TemporaryDirectory() as folder:
        (file := Path(folder, "table.json")).write_text(table.as_text({"devices": {family: winners}}))
        try:
            table.entries(file)
        except ValueError as error:
            raise UnusableFileError(path, f"a winner is not valid: {error}") from None


def _winners(path: Path) -> tuple[str, Entries]:
    """The family of the report's device, and the winners that may serve it."""
    report = device_report.read(path)
    family = report.device.get("family", "")
    if family not in {*ARCHITECTURES, *(unit.name for unit in VECTOR_UNITS)}:
        raise UnusableFileError(path, "its device is of no architecture that we know, so no shipped entry can serve it")
    if (status := report.part(SELFTEST).status) != FINISHED:
        raise UnusableFileError(path, f'its selftest has the status "{status}", so its timings cannot be trusted')
    winners = report.part(TUNER).winners
    _check_entries(path, family, winners)
    return family, winners


def _shipped(file: Path) -> dict[str, Entries]:
    try:
        file.stat()  # A missing table would count as an empty one, and hide a mistyped name.
        return table.entries(file)
    except (OSError, ValueError) as error:
        raise UnusableFileError(file, getattr(error, "strerror", None) or str(error)) from None


def merge(report: Path, file: Path) -> list[str]:
    """It returns a line for each change."""
    family, winners = _winners(report)
    devices = _shipped(file)
    old = devices.get(family, {})
    changed = {key: entry for key, entry in winners.items() if old.get(key) != entry}
    if changed:
        files.write(file, table.as_text({"devices": {**devices, family: old | changed}}).encode())
    return [
        f"{family}, {key}: {json.dumps(entry)}" + (f", in place of {json.dumps(old[key])}" if key in old else "")
        for key, entry in changed.items()
    ]


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m batchgemm.tools.ship", description=__doc__.splitlines()[0])
    parser.add_argument("report", type=file_path)
    parser.add_argument("table", type=file_path, help="the checkout's batchgemm/planning/gemm/shipped.json")
    arguments = parser.parse_args(argv)
    try:
        changes = merge(arguments.report, arguments.table)
    except UnusableFileError as error:
        plain_console(stderr=True).print(f"ship: {error}", soft_wrap=True)
        return 2
    plain_console().print(*changes or ["The report has no winner that the table lacks."], sep="\n", soft_wrap=True)
    return 0


if __name__ == "__main__":
    sys.exit(main())
