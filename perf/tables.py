"""The tables that `batchgemm bench` prints."""

from __future__ import annotations

from collections.abc import Sequence

from rich import box
from rich.table import Column, Table

from .machine import Row
from .saved import ROOFLINE, SavedCase


def times(ratio: float | None) -> str:
    return "-" if ratio is None else f"{ratio:.2f}x"


def share(ratio: float | None) -> str:
    return "-" if ratio is None else f"{ratio:.0%}"


def _duration(seconds: float) -> str:
    for unit, size in ("ns", 1e-9), ("us", 1e-6), ("ms", 1e-3):
        if seconds < 999.5 * size:
            return f"{seconds / size:.3g} {unit}"
    return f"{seconds:.3g} s"


def figure_table(title: str, label: str, figures: Sequence[str]) -> Table:
    """In a narrow terminal the labels wrap, and no figure is cut."""
    columns = Column(label, overflow="fold"), *(Column(name, justify="right", no_wrap=True) for name in figures)
    return Table(*columns, title=title, box=box.SIMPLE_HEAD, collapse_padding=True, pad_edge=False, show_edge=False)


def case_table(cases: Sequence[SavedCase]) -> Table:
    peers = [*dict.fromkeys(peer for case in cases for peer in case.peers)]
    title = "Our time for a member, and our speed over the others'"
    table = figure_table(title, "case", ["time", "GFLOP/s", *peers, "roof"])
    for case in cases:
        own = _duration(case.seconds()), f"{case.flops / case.seconds() / 1e9:.1f}"
        ratios = (times(case.ratio(peer) if peer in case.peers else None) for peer in peers)
        table.add_row(case.name, *own, *ratios, share(case.ratio(ROOFLINE)))
    return table


def summary_table(rows: Sequence[Row], shows_targets: bool, title: str = "Summary, by geometric means") -> Table:
    table = figure_table(title, "", ["measured", "target"] if shows_targets else ["measured"])
    for what, measured, target in rows:
        table.add_row(what, measured, *([target] if shows_targets else []))
    return table
