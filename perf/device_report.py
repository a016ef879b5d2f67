"""The file of `batchgemm report`. docs/owners.md describes the format."""

from __future__ import annotations

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from batchgemm.core.terminal import printable

from . import saved
from .results import Results
from .saved import field_of, text_of, texts_of

FORMAT, VERSION = "batchgemm report", 1
SELFTEST, TUNER = "selftest", "tuner"  # Any other part has the name of a suite.
NOT_STARTED, STOPPED, FAILED, FINISHED = "not started", "stopped", "failed", "finished"


@dataclass
class Part:
    name: str
    status: str = NOT_STARTED
    seconds: int = 0
    step: str = ""  # the check, case or shape that it was at, if it ended early
    notes: list[str] = field(default_factory=list)  # errors, warnings and skipped cases
    checks: list[tuple[str, str]] = field(default_factory=list)  # each with its outcome
    run: Results | None = None
    tuning: dict[str, dict[str, Any]] = field(default_factory=dict)  # a device's entries in a tuning table

    @property
    def summary(self) -> str:
        if self.status == NOT_STARTED:
            return f"{self.name}: {self.status}"
        found = [f"{self.name}: {self.status} after {self.seconds} s"]
        if self.step:
            found.append(f"at {self.step}")
        if self.checks:
            found.append(f"{sum(outcome == 'ok' for _, outcome in self.checks)} of {len(self.checks)} checks passed")
        if self.run:
            found.append(f"cases timed: {len(self.run.case_names)}")
        if self.tuning:
            found.append(f"shapes tuned: {len(self.tuning)}, winners: {len(self.winners)}")
        return "; ".join(found)

    @property
    def winners(self) -> dict[str, dict[str, Any]]:
        """An entry with only a speed-up says that nothing beat the default."""
        return {key: entry for key, entry in self.tuning.items() if entry.keys() - {"speed-up"}}


@dataclass
class DeviceReport:
    created: str
    commit: str
    device: dict[str, str]
    versions: dict[str, str]
    parts: list[Part]

    def part(self, name: str) -> Part:
        return next((part for part in self.parts if part.name == name), Part(name))


def part_record(part: Part) -> dict[str, object]:
    run = json.loads(saved.to_text(part.run)) if part.run and part.run.measurements else None
    return {name: value for name, value in {**vars(part), "run": run}.items() if value}


def to_text(report: DeviceReport) -> str:
    record = {"format": FORMAT, "version": VERSION, **vars(report), "parts": [*map(part_record, report.parts)]}
    return json.dumps(record, indent=1) + "\n"


def _strings(name: str, values: object, count: int | None = None) -> list[str]:
    if type(values) is not list or len(values) != (count or len(values)) or not all(type(x) is str for x in values):
        raise ValueError(f'"{name}" must hold {"pairs of " if count else ""}strings')
    return [*map(printable, values)]


def part_from(record: dict[str, Any]) -> Part:
    name = text_of(record, "name")
    try:
        checks = (_strings("checks", check, 2) for check in field_of(record, "checks", list, default=[]))
        tuning = field_of(record, "tuning", dict, default={})
        return Part(
            name,
            text_of(record, "status"),
            field_of(record, "seconds", int, default=0),
            text_of(record, "step", default=""),
            _strings("notes", record.get("notes", [])),
            [(check, outcome) for check, outcome in checks],
            saved.results_from(record["run"], has_passes=False) if "run" in record else None,
            {printable(key): field_of(tuning, key, dict) for key in tuning},
        )
    except ValueError as error:
        raise ValueError(f'in the part "{name}", {error}') from None


def _report_from(record: object) -> DeviceReport:
    if not isinstance(record, dict) or record.get("format") != FORMAT:
        raise ValueError("it is not a file of `batchgemm report`")
    if (version := field_of(record, "version", int)) != VERSION:
        raise ValueError(f"it has format {version}, and this batchgemm reads reports of format {VERSION}")
    return DeviceReport(
        text_of(record, "created"),
        text_of(record, "commit"),
        texts_of(record, "device"),
        texts_of(record, "versions"),
        [*map(part_from, field_of(record, "parts", list))],
    )


def read(path: Path) -> DeviceReport:
    return saved.parsed(path, _report_from)


def read_report_or_run(path: Path) -> DeviceReport | Results:
    def either(record: object) -> DeviceReport | Results:
        is_report = isinstance(record, dict) and record.get("format") == FORMAT
        return _report_from(record) if is_report else saved.results_from(record)

    return saved.parsed(path, either)
