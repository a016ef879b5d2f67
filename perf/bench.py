"""Runs cases on one device beside its peers, and prints their tables."""

from __future__ import annotations

from datetime import datetime, timezone
from typing import Any

import numpy as np
from rich.console import Console

import batchgemm
from batchgemm.terminal import progress_bar

from . import provenance
from .linalg import bench_linalg
from .machine import Machine
from .saved import Rounds, Sample, SavedCase, SavedRun
from .selection import Chosen
from .subjects import subject
from .suites import Case
from .tables import case_table, summary_table
from .timing import measure

PASSES, _SAMPLES = 10, 5


def machine_for(on_a_gpu: bool) -> Machine:
    if on_a_gpu:
        try:
            from .cuda import CudaMachine
        except ModuleNotFoundError as error:
            raise RuntimeError(f"the benchmark reaches cuBLAS through PyTorch: {error}") from None
        return CudaMachine()
    batchgemm.matmul(np.empty((0, 0)), np.empty((0, 0)))  # with no CPU device, this says what to do
    from .cpu import CpuMachine

    return CpuMachine()


def bench(machine: Machine, suite: str, chosen: list[Chosen], is_whole: bool, console: Console) -> list[Rounds]:
    cases: list[Any] = [each.case for each in chosen]
    if suite == "linalg":
        return bench_linalg(machine, cases, console)
    batch = chosen[0].given_batch
    size = f"{batch} members" if batch else f"{machine.working_set >> 20} MiB of operands"
    console.print(f"{machine.title}; {size} in each case")
    with progress_bar(console) as progress:
        timing = progress.track(cases, description="timing")
        measurements = [measure(case, machine, 3 if suite == "quick" else 5, batch) for case in timing]
    console.print(case_table(measurements, machine.peers))
    if suite != "own":
        console.print(summary_table(machine.summary(measurements, thorough=suite == "full" and is_whole)))
    console.print("Every result was checked against a float64 or complex128 reference.")
    return [each.for_a_member() for each in measurements]


def _one_pass(machine: Machine, case: Any, batch: int) -> list[Sample]:
    """Each of our calls is followed at once by the probes, so that both meet the same neighbours."""
    run, like, samples = subject(case, batch, machine), Case(case.dtype, 1, 1, 1), []
    for _ in range(_SAMPLES):
        seconds = machine.moment(run) / batch
        probed = {name: machine.moment(probe) for name, probe in machine.probes(like).items()}
        samples.append((seconds, *machine.roofline(probed, like)))
    return samples


def recorded(machine: Machine, suite: str, chosen: list[Chosen], rounds: list[Rounds], console: Console) -> SavedRun:
    """A pass visits every case with new arrays, so that neither a busy spell nor an unlucky page decides one."""
    device, cases = machine.device, []
    for each, own in zip(chosen, rounds, strict=True):
        case, batch = each.case, each.batch(machine.working_set, device.kind == "gpu")
        cases.append(SavedCase(str(each), case.routine, case.dtype, case.shape, batch, case.flops, case.traffic, own))
    with progress_bar(console) as progress:
        for each, saved in progress.track([*zip(chosen, cases, strict=True)] * PASSES, description="passes"):
            saved.passes.append(_one_pass(machine, each.case, saved.batch))
    return SavedRun(
        datetime.now(timezone.utc).isoformat(timespec="seconds"),
        suite,
        {name: str(getattr(device, name)) for name in ("name", "id", "kind", "compute_units", "target")},
        provenance.versions(*provenance.PEERS),
        provenance.commit(),
        cases,
    )
