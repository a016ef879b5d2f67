"""The tables that `batchgemm bench` prints."""

from __future__ import annotations

import statistics
from collections.abc import Iterable, Sequence

from rich import box
from rich.table import Column, Table

from .contenders import OURS
from .timing import ROOFLINE, Measurement

Row = tuple[str, str, str]  # what, measured, target
PEERS = ("dpnp", "NumPy", "LIBXSMM")


def _times(ratio: float | None) -> str:
    return "-" if ratio is None else f"{ratio:.2f}x"


def _mean(ratios: Iterable[float | None]) -> float | None:
    known = [ratio for ratio in ratios if ratio is not None]
    return statistics.geometric_mean(known) if known else None


def case_table(measurements: Sequence[Measurement]) -> Table:
    numbers = (Column(name, justify="right") for name in ("GFLOP/s", *PEERS, "roof"))
    table = Table(Column("case", no_wrap=True), *numbers, box=box.SIMPLE_HEAD, collapse_padding=True, pad_edge=False)
    table.title = "Our speed, as a multiple of each peer's and a share of the roofline"
    for each in measurements:
        rate = each.batch * each.case.flops / each.seconds(OURS) / 1e9
        table.add_row(
            str(each.case), f"{rate:.1f}", *(_times(each.ratio(peer)) for peer in PEERS), f"{each.ratio(ROOFLINE):.0%}"
        )
    return table


def speed_rows(measurements: Sequence[Measurement]) -> list[Row]:
    faster = {each.case: each.ratio("dpnp", "NumPy") or 0.0 for each in measurements}
    worst = min(faster, key=faster.__getitem__)
    bandwidth = statistics.median(each.bandwidth for each in measurements) / 1e9
    peak = statistics.median(each.peak for each in measurements) / 1e9
    return [
        (
            "n <= 32, against the faster of dpnp and NumPy",
            _times(_mean(r for c, r in faster.items() if c.is_small_square)),
            "2.5x",
        ),
        (
            "other cases, against the same",
            _times(_mean(r for c, r in faster.items() if not c.is_small_square)),
            "1.25x",
        ),
        (f"worst case ({worst})", _times(faster[worst]), "0.95x"),
        ("real types, against LIBXSMM", _times(_mean(each.ratio("LIBXSMM") for each in measurements)), "1.0x"),
        (
            f"roofline ({bandwidth:.0f} GB/s, {peak:.0f} GFLOP/s in float64)",
            f"{_mean(each.ratio(ROOFLINE) for each in measurements):.0%}",
            "75%",
        ),
    ]


def summary_table(rows: Sequence[Row]) -> Table:
    table = Table(
        "", Column("measured", justify="right"), Column("target", justify="right"), box=box.SIMPLE_HEAD, pad_edge=False
    )
    table.title = "Geometric means, beside the full suite's targets"
    for row in rows:
        table.add_row(*row)
    return table
