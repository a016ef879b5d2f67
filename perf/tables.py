"""The tables that `batchgemm bench` prints, and the rows of a summary."""

from __future__ import annotations

import statistics
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

from rich import box
from rich.table import Column, Table

from .results import ROOFLINE, Figure, Timing

Cell = Callable[[float | None], str]


class Row(NamedTuple):
    what: str
    measured: str
    target: str = ""


def times(ratio: float | None) -> str:
    return "-" if ratio is None else f"{ratio:.2f}x"


def share(ratio: float | None) -> str:
    return "-" if ratio is None else f"{ratio:.0%}"


def roofline_share(case: Timing) -> str:
    return share(case.ratio(ROOFLINE) if case.has(ROOFLINE) else None)


def quantity(figure: Figure) -> str:
    if cell := {"x": times, "%": share}.get(figure.unit):
        return cell(figure.value)
    digits = f"{figure.value:.3g}" if figure.value < 100 else f"{figure.value:.0f}"
    return f"{digits} {figure.unit}".rstrip()


def duration(seconds: float) -> str:
    for unit, size in ("ns", 1e-9), ("us", 1e-6), ("ms", 1e-3):
        if seconds < 999.5 * size:
            return f"{seconds / size:.3g} {unit}"
    return f"{seconds:.3g} s"


def mean_or_none(ratios: Sequence[float]) -> float | None:
    return statistics.geometric_mean(ratios) if ratios else None


def speed_ups(cases: Iterable[Timing], *peers: str) -> dict[str, float]:
    """Our speed over the fastest of `peers`, by the name of each case that has them all."""
    return {case.name: min(map(case.ratio, peers)) for case in cases if all(map(case.has, peers))}


def over_the_fastest(cases: Iterable[Timing]) -> dict[str, float]:
    """Our speed over each case's fastest peer, by its name."""
    return {case.name: case.speed_up() for case in cases}


def mean_row(what: str, ratios: Mapping[str, float], target: str = "", cell: Cell = times) -> list[Row]:
    """It is empty if the run had none of these cases. So is `worst_row`."""
    return [Row(what, cell(statistics.geometric_mean(ratios.values())), target)] if ratios else []


def worst_row(what: str, ratios: Mapping[str, float], target: str = "", cell: Cell = times) -> list[Row]:
    if not ratios:
        return []
    worst = min(ratios, key=ratios.__getitem__)
    return [Row(f"{what} ({worst})", cell(ratios[worst]), target)]


def mean_and_worst(what: str, ratios: Mapping[str, float], mean_target: str = "", worst_target: str = "") -> list[Row]:
    return mean_row(what, ratios, mean_target) + worst_row("worst of those", ratios, worst_target)


def figure_rows(figures: Iterable[Figure], targets: Mapping[str, str]) -> list[Row]:
    return [Row(figure.name, quantity(figure), targets.get(figure.what, "")) for figure in figures]


def number_table(title: str, label: str, headings: Sequence[str]) -> Table:
    """In a narrow terminal the labels wrap, and no number is cut."""
    columns = Column(label, overflow="fold"), *(Column(name, justify="right", no_wrap=True) for name in headings)
    return Table(*columns, title=title, box=box.SIMPLE_HEAD, collapse_padding=True, pad_edge=False, show_edge=False)


def case_table(cases: Sequence[Timing], shows_whole_calls: bool) -> Table:
    peers = [*dict.fromkeys(peer for case in cases for peer in case.peers)]
    has_roofline = any(case.has(ROOFLINE) for case in cases)
    title = f"Our time for a {'call' if shows_whole_calls else 'member'}, and our speed over the others'"
    table = number_table(title, "case", ["time", "GFLOP/s", *peers, *(["roof"] if has_roofline else [])])
    for case in cases:
        seconds = case.seconds()
        cells = [duration(seconds * case.batch if shows_whole_calls else seconds), f"{case.flops / seconds / 1e9:.1f}"]
        cells += [times(case.ratio(peer) if case.has(peer) else None) for peer in peers]
        if has_roofline:
            cells.append(roofline_share(case))
        table.add_row(case.name, *cells)
    return table


def summary_table(rows: Sequence[Row], shows_targets: bool) -> Table:
    headings = ["measured", "target"] if shows_targets else ["measured"]
    table = number_table("Summary; groups of cases are geometric means", "", headings)
    for row in rows:
        table.add_row(row.what, row.measured, *([row.target] if shows_targets else []))
    return table
