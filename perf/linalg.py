"""The `linalg` suite: each routine through its public call, beside the fastest peer in the same run."""

from __future__ import annotations

import importlib
import statistics
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from rich import box
from rich.console import Console
from rich.table import Table

from batchgemm.terminal import progress_bar

from .linalg_cases import DISTINCT, GOALS, GROUPS, OUR_CALLS, WORKING_SETS, LinalgCase, Peer, cases_of
from .machine import Machine
from .places import timed
from .saved import OURS, ROOFLINE, Rounds
from .subjects import WARM_UP_CALLS
from .suites import Case
from .tables import share, times

_ROUNDS = 3
_OURS_ON_HOST = "batchgemm on NumPy arrays"


class Result(NamedTuple):
    seconds: float  # ours, for a member
    peer: str
    ratio: float
    of_roofline: float
    in_kind: float  # the ratio if we too get NumPy arrays against a peer that takes those


def _bandwidth(machine: Machine) -> float:
    case = Case("float64", 8, 8, 8)
    probes = machine.probes(case)
    return max(
        machine.roofline({name: machine.seconds(run) for name, run in probes.items()}, case)[0] for _ in range(_ROUNDS)
    )


def measure(case: LinalgCase, machine: Machine, library: Any, bandwidth: float) -> tuple[Result, Rounds]:
    """It also returns each contender's seconds for a member, round by round."""
    few, batch = case.operands(), case.batch(WORKING_SETS[machine.device.kind == "gpu"])
    operands = [machine.repeated(each, batch) for each in few]
    ours = partial(OUR_CALLS[case.routine], *operands)
    for _ in range(WARM_UP_CALLS):
        result = ours()
    last = np.arange(batch - DISTINCT, batch) % DISTINCT
    case.check(
        [each[last] for each in few],
        [machine.host(each[-DISTINCT:]) for each in (result if isinstance(result, tuple) else [result])],
    )
    del result

    def seconds(peer: Peer) -> float:
        """A run that restores its operands is charged for the rest alone."""
        if not (prepare := peer.prepare):
            return machine.seconds(peer.run)
        both = machine.seconds(lambda: (prepare(), peer.run()))
        return max(both - machine.seconds(prepare), both / 10)  # noise must not make it negative

    peers = library.peers(case, operands, lambda peer: timed(peer.run))
    field = {OURS: Peer(machine.waiting(ours)), **peers}
    if library.ON_HOST:
        field[_OURS_ON_HOST] = Peer(partial(OUR_CALLS[case.routine], *map(machine.host, operands)))
        for _ in range(WARM_UP_CALLS):
            field[_OURS_ON_HOST].run()
    rounds = [{name: seconds(each) / (each.members or batch) for name, each in field.items()} for _ in range(_ROUNDS)]

    def ratio(peer: str, contender: str = OURS) -> float:
        return statistics.median(each[peer] / each[contender] for each in rounds)

    own, fastest = statistics.median(each[OURS] for each in rounds), min(peers, key=ratio)
    in_kind = min(ratio(peer, _OURS_ON_HOST if peer in library.ON_HOST else OURS) for peer in peers)
    least = case.traffic / bandwidth
    return Result(own, fastest, ratio(fastest), least / own, in_kind), [{**each, ROOFLINE: least} for each in rounds]


def _goal_table(results: dict[LinalgCase, Result], on_a_gpu: bool) -> Table:
    table = Table(
        "routine",
        "n",
        *GROUPS,
        "target",
        box=box.SIMPLE_HEAD,
        title="Geometric means over the fastest peer, "
        + ("and of the roofline" if on_a_gpu else "on dpnp arrays and on the peer's kind"),
    )
    for goal in GOALS:
        for routine in goal.routines:
            groups = [[results[case] for case in cases_of(goal, routine, group) if case in results] for group in GROUPS]
            means = [
                [statistics.geometric_mean(column) for column in zip(*(each[2:] for each in own), strict=True)]
                for own in groups
            ]
            if any(groups):
                cells = (
                    f"{times(own[0])} {share(own[1]) if on_a_gpu else times(own[2])}" if own else "-" for own in means
                )
                table.add_row(
                    routine, f"{goal.sizes[0]}-{goal.sizes[-1]}", *cells, goal.on_a_gpu if on_a_gpu else goal.on_a_cpu
                )
    return table


def bench_linalg(machine: Machine, cases: list[LinalgCase], console: Console) -> list[Rounds]:
    on_a_gpu = machine.device.kind == "gpu"
    try:
        library = importlib.import_module(f"{__package__}.linalg_{'cuda' if on_a_gpu else 'cpu'}")
    except ModuleNotFoundError as error:
        raise RuntimeError(f"the linalg suite needs SciPy as a peer: {error}") from None
    console.print(machine.title)
    bandwidth, results, every = _bandwidth(machine), {}, []
    with progress_bar(console) as progress:
        for case in progress.track(cases):
            own, rounds = measure(case, machine, library, bandwidth)
            results[case] = own
            every.append(rounds)
            console.print(
                f"{case!s:28}{own.seconds * 1e9:11.2f} ns {times(own.ratio):>8}",
                f"{own.peer:8}{share(own.of_roofline):>5}",
                highlight=False,
            )
    console.print(_goal_table(results, on_a_gpu), "Our results were checked by their residuals.")
    return every
