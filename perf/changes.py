"""Whether a case got slower: intervals from ranks, which a few disturbed passes cannot move."""

from __future__ import annotations

import itertools
import math
import statistics
from collections.abc import Sequence
from typing import NamedTuple

from rich import box
from rich.console import Console
from rich.table import Column, Table

from .results import MIN_PASSES, Results
from .tables import number_table, quantity

CONFIDENCE = 0.95  # that the intervals of all the cases hold together
MIN_CHANGE = 1.11  # This is half of 25%, in logarithms. Identical code differs by a few percent between processes.


class Change(NamedTuple):
    """The new time over the old."""

    name: str
    factor: float
    low: float
    high: float

    @property
    def verdict(self) -> str:
        if self.factor > MIN_CHANGE:
            return "SLOWER" if self.low > 1 else "unclear"
        if self.factor < 1 / MIN_CHANGE and self.high < 1:
            return "faster"
        return "unclear" if self.high > MIN_CHANGE**2 else ""

    @property
    def cells(self) -> tuple[str, ...]:
        return self.name, f"{self.factor - 1:+.1%}", f"{self.low - 1:+.1%} to {self.high - 1:+.1%}", self.verdict


COLUMNS = "case", "time", f"{CONFIDENCE:.0%} interval", "verdict"
FIGURE_COLUMNS = "figure", "old", "new"


def _change(name: str, shifts: list[float], variance: float, cases: int) -> Change:
    """The Hodges-Lehmann estimate, and the interval that a rank statistic of this variance gives."""
    shifts.sort()
    reach = statistics.NormalDist().inv_cdf(1 - (1 - CONFIDENCE) / (2 * cases)) * math.sqrt(variance)
    cut = max(math.floor(len(shifts) / 2 - reach - 0.5), 0)
    return Change(name, *map(math.exp, (statistics.median(shifts), shifts[cut], shifts[-1 - cut])))


def between(name: str, old: Sequence[float], new: Sequence[float], cases: int) -> Change:
    """From the logarithms of two runs' costs, by Mann and Whitney's statistic."""
    shifts = [after - before for before in old for after in new]
    return _change(name, shifts, len(shifts) * (len(old) + len(new) + 1) / 12, cases)


def paired(name: str, shifts: Sequence[float], cases: int) -> Change:
    """From the logarithms of ratios that were timed side by side, by Wilcoxon's statistic."""
    means = [(x + y) / 2 for x, y in itertools.combinations_with_replacement(shifts, 2)]
    n = len(shifts)
    return _change(name, means, n * (n + 1) * (2 * n + 1) / 24, cases)


def compared(old: Results, new: Results) -> list[Change]:
    """The changes of the cases and figures that have enough samples in both runs."""
    before, after = ({name: found.log_costs() for name, found in run.measurements.items()} for run in (old, new))
    names = [name for name in after if min(len(before.get(name, ())), len(after[name])) >= MIN_PASSES]
    return [between(name, before[name], after[name], len(names)) for name in names]


def figures_side_by_side(old: Results, new: Results) -> list[tuple[str, str, str]]:
    """The name and both values of each figure that the runs share."""
    earlier = {figure.name: figure for figure in old.figures}
    shared = [figure for figure in new.figures if figure.name in earlier]
    return [(figure.name, quantity(earlier[figure.name]), quantity(figure)) for figure in shared]


def figure_table(old: Results, new: Results) -> Table:
    table = number_table("", FIGURE_COLUMNS[0], FIGURE_COLUMNS[1:])
    for cells in figures_side_by_side(old, new):
        table.add_row(*cells)
    return table


def remarks(old: Results, new: Results) -> list[str]:
    """What a reader of the changes must know."""
    found = ["Times are relative to the memory and arithmetic probes of their run."] if new.cases else []
    if old.title != new.title:
        found.append(f"The devices differ: {old.title}, then {new.title}. A change may not be the code's.")
    elif old.has_gpu_cases != new.has_gpu_cases:
        found.append("One run names this CPU by its SYCL id, and so has other probes. A change may not be the code's.")
    if moved := [name for name in old.versions if old.versions[name] != new.versions.get(name, old.versions[name])]:
        found.append("Versions: " + ", ".join(f"{x} {old.versions[x]} to {new.versions[x]}" for x in moved) + ".")
    for which, run, other in ("old", old, new), ("new", new, old):
        if run.stopped and run.cases:
            found.append(f"The {which} run was stopped after {run.passes} passes, so the intervals are wider.")
        in_other = other.measurements
        if alone := [name for name in run.measurements if name not in in_other]:
            found.append(f"Not compared, and only in the {which} run: {len(alone)}, such as {alone[0]}.")
    return found


def show(changes: Sequence[Change], console: Console) -> int:
    """Print the changes, and return the exit status."""
    if not changes:
        console.print("No figure has enough samples for a verdict.")
        return 0
    case, time, interval, verdict = COLUMNS
    numbers = (Column(name, justify="right") for name in (time, interval))
    table = Table(case, *numbers, verdict, box=box.SIMPLE_HEAD, pad_edge=False)
    for change in changes:
        table.add_row(*change.cells)
    verdicts = [change.verdict for change in changes]
    slower, unclear = verdicts.count("SLOWER"), verdicts.count("unclear")
    console.print(table, f"{slower} of {len(changes)} cases got slower by more than {MIN_CHANGE - 1:.0%}.")
    if unclear:
        console.print(f"{unclear} varied too much to tell; run those again with --only.")
    return int(slower > 0)
