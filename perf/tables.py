"""The tables that `batchgemm bench` prints."""

from __future__ import annotations

from collections.abc import Sequence

from rich import box
from rich.table import Column, Table

from .machine import Row
from .saved import OURS, ROOFLINE
from .timing import Measurement


def times(ratio: float | None) -> str:
    return "-" if ratio is None else f"{ratio:.2f}x"


def share(ratio: float | None) -> str:
    return "-" if ratio is None else f"{ratio:.0%}"


def worst_row(what: str, measurements: Sequence[Measurement], peers: tuple[str, ...], target: str) -> list[Row]:
    if not measurements:
        return []
    worst = min(measurements, key=lambda each: each.ratio(*peers) or 0)
    return [(f"{what} ({worst.case})", (share if peers == (ROOFLINE,) else times)(worst.ratio(*peers)), target)]


def case_table(measurements: Sequence[Measurement], peers: Sequence[str]) -> Table:
    numbers = (Column(name, justify="right") for name in ("GFLOP/s", *peers, "roof"))
    table = Table(Column("case", no_wrap=True), *numbers, box=box.SIMPLE_HEAD, collapse_padding=True, pad_edge=False)
    table.title = "Our speed over each peer's, and over the roofline"
    for each in measurements:
        rate = each.batch * each.case.flops / each.seconds(OURS) / 1e9
        table.add_row(
            str(each.case), f"{rate:.1f}", *(times(each.ratio(peer)) for peer in peers), share(each.ratio(ROOFLINE))
        )
    return table


def summary_table(rows: Sequence[Row], title: str = "Geometric means, and the full suite's targets") -> Table:
    numbers = (Column(name, justify="right") for name in ("measured", "target"))
    table = Table("", *numbers, box=box.SIMPLE_HEAD, pad_edge=False, title=title)
    for row in rows:
        table.add_row(*row)
    return table
