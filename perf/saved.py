"""A benchmark's results as JSON. docs/regressions.md describes the format."""

from __future__ import annotations

import json
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Any, TypeVar

from batchgemm.core.terminal import printable

from .results import MIN_PASSES, OURS, ROOFLINE, Figure, Results, Rounds, Sample, Timing

FORMAT, VERSIONS = "batchgemm bench", (1, 2)
_MAX_PASSES, _MAX_BYTES = 1000, 64 << 20
_Value = TypeVar("_Value")


class UnusableFileError(ValueError):
    def __init__(self, path: Path | str, cause: str) -> None:
        super().__init__(f"cannot use {printable(str(path))}: {cause}")


def _version_for(run: Results) -> int:
    """The earliest that holds the run, so that an earlier release can read it if possible."""
    return 2 if run.figures or any(case.group or not case.has(ROOFLINE) for case in run.cases) else 1


def _without_defaults(items: list[tuple[str, object]]) -> dict[str, object]:
    return {key: value for key, value in items if value or key not in ("stopped", "group", "figures")}


def to_text(run: Results) -> str:
    """Each case and figure has a line, so that two files can be compared by eye."""
    exact = json.dumps(asdict(run, dict_factory=_without_defaults))
    fields = json.loads(exact, parse_float=lambda digits: float(f"{float(digits):.6g}"))
    lists = {key: fields.pop(key) for key in ("cases", "figures") if key in fields}
    text = json.dumps({"format": FORMAT, "version": _version_for(run), **fields}).removesuffix("}")
    for key, records in lists.items():
        lines = ",\n".join(json.dumps(record, allow_nan=False) for record in records)
        text += f', "{key}": [\n{lines}\n]'
    return text + "}\n"


def field_of(record: object, name: str, kind: type[_Value], default: _Value | None = None) -> _Value:
    value: Any = record.get(name, default) if isinstance(record, dict) else None
    if value is None:
        raise ValueError(f'"{name}" is missing')
    if type(value) is not kind:
        raise ValueError(f'"{name}" must be of type {kind.__name__}')
    return value


def text_of(record: object, name: str, default: str | None = None) -> str:
    return printable(field_of(record, name, str, default))


def texts_of(record: object, name: str) -> dict[str, str]:
    texts = field_of(record, name, dict)
    return {printable(key): text_of(texts, key) for key in texts}


def _positive(name: str, values: object, count: int | None = None) -> list[Any]:
    if not isinstance(values, list) or len(values) != (count or len(values)):
        raise ValueError(f'"{name}" must have lists of {count} numbers')
    if not all(type(value) in (int, float) and 1e-30 < value < 1e30 for value in values):
        raise ValueError(f'"{name}" must hold positive, finite numbers')
    return values


def _rounds(record: object) -> Rounds:
    rounds = field_of(record, "rounds", list)
    if not rounds or not all(isinstance(times, dict) and times.keys() == rounds[0].keys() for times in rounds):
        raise ValueError('"rounds" must time the same contenders in each round')
    if OURS not in rounds[0] or all(name.startswith((OURS, ROOFLINE)) for name in rounds[0]):
        raise ValueError(f'"rounds" must time {OURS} and a peer')
    return [dict(zip(map(printable, times), _positive("rounds", [*times.values()]), strict=True)) for times in rounds]


def _passes(record: object, min_passes: int) -> list[list[Sample]]:
    passes = field_of(record, "passes", list)
    if not (min_passes <= len(passes) <= _MAX_PASSES and all(samples and type(samples) is list for samples in passes)):
        raise ValueError(f'"passes" must be {min_passes} to {_MAX_PASSES} lists of samples')
    return [[Sample(*_positive("passes", sample, 3)) for sample in samples] for samples in passes]


def _timing(record: dict[str, object], min_passes: int) -> Timing:
    name = text_of(record, "name")
    try:
        m, n, k = _positive("shape", field_of(record, "shape", list), 3)
        batch, flops, traffic = (_positive(key, [record.get(key)])[0] for key in ("batch", "flops", "traffic"))
        return Timing(
            name,
            text_of(record, "routine"),
            text_of(record, "dtype"),
            (m, n, k),
            batch,
            flops,
            traffic,
            _rounds(record),
            _passes(record, min_passes),
            text_of(record, "group", default=""),
        )
    except ValueError as error:
        raise ValueError(f'in the case "{name}", {error}') from None


def _figure(record: dict[str, Any]) -> Figure:
    what = text_of(record, "what")
    try:
        value = record.get("value", "")
        if type(value) not in (int, float) or not abs(value) < 1e30:
            raise ValueError('"value" must be a finite number')
        costs = _positive("costs", field_of(record, "costs", list))
        if len(costs) > _MAX_PASSES:
            raise ValueError(f'"costs" must have at most {_MAX_PASSES} numbers')
        return Figure(what, value, text_of(record, "unit"), costs, text_of(record, "case"))
    except ValueError as error:
        raise ValueError(f'in the figure "{what}", {error}') from None


def results_from(record: object, has_passes: bool = True) -> Results:
    """A run in a device's report has no passes."""
    if not isinstance(record, dict) or record.get("format") != FORMAT:
        raise ValueError("it is not a file of `batchgemm bench --json`")
    if (version := field_of(record, "version", int)) not in VERSIONS:
        raise ValueError(f"it has format {version}, and this batchgemm reads formats up to {VERSIONS[-1]}")
    stopped = field_of(record, "stopped", bool, default=False)
    run = Results(
        text_of(record, "created"),
        text_of(record, "suite"),
        texts_of(record, "device"),
        texts_of(record, "versions"),
        text_of(record, "commit"),
        [_timing(case, MIN_PASSES if has_passes and not stopped else 0) for case in field_of(record, "cases", list)],
        [_figure(figure) for figure in field_of(record, "figures", list, default=[])],
        stopped,
    )
    for name in "name", "compute_units":
        text_of(run.device, name)
    if not 0 < len(run.measurements) == len(run.cases) + len(run.figures):
        raise ValueError("it must have at least one case or figure, and no two of one name")
    return run


def parsed(path: Path, parse: Callable[[object], _Value]) -> _Value:
    """`parse` takes the file's JSON, and raises ValueError if it cannot use it."""
    try:
        with path.open("rb") as file:
            data = file.read(_MAX_BYTES + 1)
        if len(data) > _MAX_BYTES:
            raise ValueError(f"it is larger than {_MAX_BYTES >> 20} MiB")
        return parse(json.loads(data))
    except OSError as error:
        raise UnusableFileError(path, error.strerror or str(error)) from None
    except (json.JSONDecodeError, UnicodeDecodeError, RecursionError) as error:
        raise UnusableFileError(path, f"it is not JSON ({error})") from None
    except ValueError as error:
        raise UnusableFileError(path, printable(str(error))) from None


def read(path: Path) -> Results:
    return parsed(path, results_from)
