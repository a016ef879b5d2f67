"""Runs a suite on the SYCL CPU device, and prints its tables."""

from __future__ import annotations

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

from batchgemm.backends.sycl import host_context

from . import libxsmm, overheads
from .report import Row, case_table, speed_rows, summary_table
from .roofline import Roofline
from .suites import SUITES
from .timing import measure

_LEAST_WORKING_SET = 128 << 20


def bench(suite: str, only: str, console: Console) -> None:
    cases = [case for case in SUITES[suite] if all(word in str(case).split() for word in only.split())]
    if not cases:
        raise ValueError(f"no case of the {suite} suite has the words {only!r}; a case reads like '{SUITES[suite][0]}'")
    device = host_context().device
    working_set, rounds = max(_LEAST_WORKING_SET, 2 * device.last_cache_size), 3 if suite == "quick" else 5
    console.print(f"{device}, {device.compute_units} threads, {working_set >> 20} MiB of operands in each case")
    measurements = []
    with Progress(*Progress.get_default_columns()[:2], MofNCompleteColumn(), console=console) as progress:
        task = progress.add_task("compiling the roofline probes", total=len(cases) + 1)
        roofline = Roofline(device.id, working_set)
        for case in cases:
            progress.update(task, description=f"{case!s:32}")
            measurements.append(measure(case, device.id, working_set, roofline, rounds))
            progress.advance(task)
        progress.update(task, description=f"{'overheads':32}")
        rows = speed_rows(measurements) + _overhead_rows(device.id, thorough=suite == "full" and not only)
        progress.update(task, advance=1, description="done")
    console.print(case_table(measurements), summary_table(rows))
    console.print("Every result was checked against a float64 or complex128 reference.")
    if libxsmm.library() is None:
        console.print("LIBXSMM was left out: it needs a C compiler and libxsmm-dev.")


def _overhead_rows(device: str, thorough: bool) -> list[Row]:
    ours, theirs = overheads.small_call(device)
    rows = [(f"16 matrices of 8 x 8 ({ours * 1e6:.0f} us), against dpnp", f"{theirs / ours:.1f}x", "6x")]
    if thorough:
        ever, later, compiles = overheads.first_calls(device)
        small, large = overheads.extra_memory(device)
        rows += [
            ("first call ever", f"{ever:.1f} s", "10 s"),
            ("first call of a later process", f"{later:.2f} s", "1 s"),
            ("compiles for 100 small shapes of one type", str(compiles), "3"),
            (
                "memory beyond the result, for a batch and for ten",
                f"{small / 2**20:.1f}, {large / 2**20:.1f} MiB",
                "flat",
            ),
        ]
    return rows
