"""A suite's geometric means, and the project's targets for them. They need only the run, and no device."""

from __future__ import annotations

import statistics
from collections.abc import Callable, Iterable, Sequence

from rich.table import Table

from .linalg_cases import GOALS, GROUPS, cases_of
from .machine import Row
from .saved import OURS, OURS_ON_HOST, ROOFLINE, SavedCase, SavedRun
from .tables import figure_table, share, summary_table, times

_ARRAY_LIBRARIES, _CUBLAS = ("dpnp", "NumPy"), ("cuBLAS",)
_HOST_PEERS = "NumPy", "SciPy"  # these take NumPy arrays
_WIDE = "float64", "complex64", "complex128"


def _ratios(cases: Iterable[SavedCase], peers: tuple[str, ...]) -> dict[str, float]:
    """Our speed over the fastest of `peers`, for each case that has them."""
    return {case.name: min(map(case.ratio, peers)) for case in cases if set(peers) <= case.rounds[0].keys()}


def _mean_row(what: str, cases: Iterable[SavedCase], peers: tuple[str, ...], target: str) -> list[Row]:
    ratios, cell = _ratios(cases, peers), share if peers == (ROOFLINE,) else times
    return [(what, cell(statistics.geometric_mean(ratios.values())), target)] if ratios else []


def _worst_row(what: str, cases: Iterable[SavedCase], peers: tuple[str, ...], target: str) -> list[Row]:
    if not (ratios := _ratios(cases, peers)):
        return []
    worst, cell = min(ratios, key=ratios.__getitem__), share if peers == (ROOFLINE,) else times
    return [(f"{what} ({worst})", cell(ratios[worst]), target)]


def _is_square_up_to(case: SavedCase, size: int) -> bool:
    return min(case.shape) == max(case.shape) <= size


def cpu_rows(cases: Sequence[SavedCase]) -> list[Row]:
    small, other = ([each for each in cases if _is_square_up_to(each, 32) == kept] for kept in (True, False))
    return [
        *_mean_row("n <= 32, against the faster of dpnp and NumPy", small, _ARRAY_LIBRARIES, "2.5x"),
        *_mean_row("other shapes, against the faster of dpnp and NumPy", other, _ARRAY_LIBRARIES, "1.25x"),
        *_worst_row("worst", cases, _ARRAY_LIBRARIES, "0.95x"),
        *_mean_row("real types, against LIBXSMM", cases, ("LIBXSMM",), "1.0x"),
        *_mean_row("against the roofline", cases, (ROOFLINE,), "75%"),
    ]


def gpu_rows(cases: Sequence[SavedCase]) -> list[Row]:
    tiny = [each for each in cases if _is_square_up_to(each, 16)]
    large = [each for each in cases if min(each.shape) >= 128]
    middle = [each for each in cases if each not in tiny + large]
    rows = _worst_row("n <= 16, worst against the roofline", tiny, (ROOFLINE,), "90%")
    targets = {"complex64": "1.15x", "complex128": "1.0x", "float64": "0.97x", "float32": "1.0x", "bfloat16": "1.0x"}
    for dtype, target in targets.items():
        own = [each for each in middle if each.dtype == dtype]
        rows += _mean_row(f"n = 24 to 64, panels and A^H B: {dtype}", own, _CUBLAS, target)
    rows += _worst_row("worst of those", middle, _CUBLAS, "0.9x")
    for types, is_wide, target in ("wide scalars", True, "0.85x"), ("the others", False, "0.7x"):
        own = [each for each in large if (each.dtype in _WIDE) == is_wide]
        rows += _mean_row(f"n >= 128, {types}", own, _CUBLAS, target)
        rows += _worst_row("worst of those", own, _CUBLAS, target)
    return rows


def _in_kind(case: SavedCase) -> float:
    """The speed-up if we too get NumPy arrays against a peer that takes those."""
    on_host = OURS_ON_HOST if OURS_ON_HOST in case.rounds[0] else OURS
    return min(case.ratio(peer, on_host if peer in _HOST_PEERS else OURS) for peer in case.peers)


def _linalg_table(
    run: SavedRun, title: str, figure: Callable[[SavedCase], float], cell: Callable[..., str], shows_targets: bool
) -> Table:
    figures = {case.name: figure(case) for case in run.cases}
    table = figure_table(title, "routine", ["n", *GROUPS, "target"] if shows_targets else ["n", *GROUPS])
    for goal in GOALS:
        target = [goal.on_a_gpu if run.is_on_a_gpu else goal.on_a_cpu] if shows_targets else []
        for routine in goal.routines:
            names = (map(str, cases_of(goal, routine, group)) for group in GROUPS)
            groups = [[figures[name] for name in own if name in figures] for own in names]
            if any(groups):
                means = (cell(statistics.geometric_mean(own) if own else None) for own in groups)
                table.add_row(routine, f"{goal.sizes[0]}-{goal.sizes[-1]}", *means, *target)
    return table


def summary_tables(run: SavedRun, overheads: Sequence[Row], shows_targets: bool) -> list[Table]:
    """Shapes of a user's own have none."""
    if run.suite == "own":
        return []
    if run.suite != "linalg":
        rows = (gpu_rows if run.is_on_a_gpu else cpu_rows)(run.cases)
        return [summary_table([*rows, *overheads], shows_targets)]
    first = _linalg_table(run, "Geometric means, over the fastest peer", SavedCase.speed_up, times, shows_targets)
    if run.is_on_a_gpu:
        return [first, _linalg_table(run, "The same, of the roofline", lambda x: x.ratio(ROOFLINE), share, False)]
    return [first, _linalg_table(run, "The same, on the peer's kind of array", _in_kind, times, False)]
