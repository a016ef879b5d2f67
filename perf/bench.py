"""Runs a suite on one device, and prints its tables."""

from __future__ import annotations

import numpy as np
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

import batchgemm

from .linalg import bench_linalg
from .machine import Machine
from .plans import bench_plans
from .tables import case_table, summary_table
from .timing import measure


def _machine(device: str | None) -> Machine:
    found = batchgemm.devices()
    has_gpu = any(each.id.startswith("cuda") for each in found)
    if device == "cuda" or (device is None and has_gpu and not any(each.kind == "cpu" for each in found)):
        if not has_gpu:
            raise RuntimeError("no NVIDIA GPU was found; `batchgemm info` lists the devices")
        try:
            from .cuda import CudaMachine
        except ModuleNotFoundError as error:
            raise RuntimeError(f"the benchmark reaches cuBLAS through PyTorch: {error}") from None
        return CudaMachine()
    batchgemm.matmul(np.empty((0, 0)), np.empty((0, 0)))  # with no CPU device, this says what to do
    from .cpu import CpuMachine

    return CpuMachine()


def bench(suite: str, only: str, device: str | None, console: Console) -> None:
    machine = _machine(device)
    if suite == "plans":
        bench_plans(machine, only, console)
        return
    if suite == "linalg":
        bench_linalg(machine, only, console)
        return
    every = machine.cases(suite)
    cases = [case for case in every if all(word in str(case).split() for word in only.split())]
    if not cases:
        raise ValueError(f"no case of the {suite} suite has the words {only!r}; a case reads like '{every[0]}'")
    console.print(f"{machine.title}; {machine.working_set >> 20} MiB of operands in each case")
    measurements = []
    with Progress(*Progress.get_default_columns()[:2], MofNCompleteColumn(), console=console) as progress:
        task = progress.add_task("", total=len(cases) + 1)
        for case in cases:
            progress.update(task, description=f"{case!s:32}")
            measurements.append(measure(case, machine, rounds=3 if suite == "quick" else 5))
            progress.advance(task)
        progress.update(task, description=f"{'overheads':32}")
        rows = machine.summary(measurements, thorough=suite == "full" and not only)
        progress.update(task, advance=1, description="done")
    console.print(case_table(measurements, machine.peers), summary_table(rows))
    console.print("Every result was checked against a float64 or complex128 reference.")
