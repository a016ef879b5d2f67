"""`batchgemm report`: one file with a device's selftest, benchmarks and tuning, for its owner to send us."""

from __future__ import annotations

import json
import math
import multiprocessing
import platform as system
import signal
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

from rich.console import Console

from batchgemm_perf import device_report, files, provenance
from batchgemm_perf.device_report import FAILED, FINISHED, SELFTEST, STOPPED, TUNER, DeviceReport, Part
from batchgemm_perf.places import torch_for
from batchgemm_perf.platforms import Platform, platform_named
from batchgemm_perf.runs import new_run
from batchgemm_perf.saved import UnusableFileError

from ..planning.gemm.tuning_table import family_key
from .report_parts import Job, step_count, work_on

DEFAULT_SUITES = {"quick": "", "irregular": "", "wide_tile": "", "linalg": "n=16"}  # each with its --only
_STEP_SECONDS = {SELFTEST: 3, TUNER: 20}  # Most of a step's time is the compiler's.
_CASE_SECONDS = 8
_MAX_SILENCE = 30 * 60  # seconds in one step, after which the device counts as hung


def _jobs(platform: Platform, device_id: str, suites: Sequence[str], only: str) -> dict[Job, int]:
    """The parts that have anything to do, each with its number of steps."""
    words = {SELFTEST: "", **(dict.fromkeys(suites, "") or DEFAULT_SUITES), TUNER: ""}
    jobs = [Job(name, device_id, f"{own} {only}") for name, own in words.items()]
    if not (counts := {job: count for job in jobs if (count := step_count(job, platform))}):
        raise ValueError(f"--only: no check, case or shape that {platform.device} can run has the words {only!r}")
    return counts


def _new_report(platform: Platform, parts: list[Part]) -> DeviceReport:
    run, device = new_run(platform, ""), platform.device
    facts = {
        "family": family_key(device),
        "float64": "yes" if device.has_float64 else "no",
        "sub_group_sizes": " ".join(map(str, device.sub_group_sizes)),
        "local_memory_size": str(device.local_memory_size),
    }
    versions = {**run.versions, "system": f"{system.system()} {system.machine()}"}
    if platform.library == "dpnp":
        versions["driver"] = provenance.sycl_driver(device.id)
    return DeviceReport(run.created, run.commit, {**run.device, **facts}, versions, parts)


def _run_in_a_process(job: Job, file: Path) -> str | None:
    """A driver that crashes or hangs then ends only this part. It returns what went wrong, if anything."""
    process = multiprocessing.get_context("spawn").Process(target=work_on, args=(job, file))
    file.touch()
    process.start()
    try:
        while process.exitcode is None:
            if time.time() - file.stat().st_mtime > _MAX_SILENCE:
                return f"It was ended, since one step took over {_MAX_SILENCE // 60} minutes."
            process.join(1)
    finally:
        process.kill()
        process.join(10)  # A process that waits inside a driver may not die.
    if process.exitcode < 0:
        return f"Its process was ended by a signal: {signal.strsignal(-process.exitcode)}."
    return f"Its process ended with status {process.exitcode}." if process.exitcode else None


def _run_part(job: Job, report: DeviceReport, index: int) -> None:
    """The report gets whatever the part has saved, however it ends."""
    started, fault = time.monotonic(), None
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "part.json")
        try:
            fault = _run_in_a_process(job, file)
        finally:
            text = file.read_text() if file.exists() else ""
            part = device_report.part_from(json.loads(text)) if text else Part(job.name, STOPPED)
            part.seconds = round(time.monotonic() - started)
            if fault:
                part.status = FAILED
                part.notes.append(fault)
            report.parts[index] = part


def _announce(platform: Platform, jobs: dict[Job, int], console: Console) -> None:
    seconds = sum(count * _STEP_SECONDS.get(job.name, _CASE_SECONDS) for job, count in jobs.items())
    console.print(f"Reporting on {platform.device}: {', '.join(job.name for job in jobs)}.", soft_wrap=True)
    console.print(f"This takes roughly {math.ceil(seconds / 60)} min. Ctrl-C keeps what is finished.")
    if platform.library == "PyTorch":
        try:
            torch_for(platform.device.id)
        except RuntimeError as error:
            console.print(f"The report will have no benchmarks, since {error}", soft_wrap=True)


def write_report(device_id: str, suites: Sequence[str], only: str, path: Path, console: Console) -> bool:
    """It returns whether every part finished."""
    platform = platform_named(device_id)
    jobs = _jobs(platform, platform.device.id if device_id == "cuda" else device_id, suites, only)
    files.check_writable(path)
    if path.is_file() and path.stat().st_size:
        raise UnusableFileError(path, "it exists already. Remove it, or name another with --output.")
    report = _new_report(platform, [Part(job.name) for job in jobs])
    _announce(platform, jobs, console)
    try:
        for index, job in enumerate(jobs):
            if files.is_replaceable(path):
                files.write(path, device_report.to_text(report).encode())
            console.print(f"\nPart {index + 1} of {len(jobs)}: {job.name}")
            _run_part(job, report, index)
    finally:
        files.write(path, device_report.to_text(report).encode())
        console.print("", *(part.summary for part in report.parts), sep="\n", soft_wrap=True)
        console.print(f"Wrote {path}. Please send it to us; `batchgemm bench --load` prints it.", soft_wrap=True)
    return all(part.status == FINISHED for part in report.parts)
