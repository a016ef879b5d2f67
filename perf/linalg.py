"""Interleaved timing of one `linalg` routine, through its public call."""

from __future__ import annotations

import importlib
import math
from functools import partial

import numpy as np

from .linalg_cases import DISTINCT, OUR_CALLS, LinalgCase, Peer
from .machine import Machine
from .places import timed
from .saved import OURS, OURS_ON_HOST, ROOFLINE, Rounds
from .subjects import warm_up

_ROUNDS = 3
_CHECKED_BYTES = 64 << 20  # the check runs on the host, in complex128


def measure(case: LinalgCase, batch: int, machine: Machine, bandwidth: float) -> Rounds:
    on_a_gpu, distinct = machine.device.kind == "gpu", min(DISTINCT, batch, math.ceil(_CHECKED_BYTES / case.traffic))
    library = importlib.import_module(f"{__package__}.linalg_{'cuda' if on_a_gpu else 'cpu'}")
    few = case.operands(distinct)
    operands = [machine.repeated(each, batch) for each in few]
    ours = partial(OUR_CALLS[case.routine], *operands)
    result = warm_up(ours)
    last = np.arange(batch - distinct, batch) % distinct
    case.check(
        [each[last] for each in few],
        [machine.host(each[-distinct:]) for each in (result if isinstance(result, tuple) else [result])],
    )
    del result

    def seconds(peer: Peer) -> float:
        """A run that restores its operands is charged for the rest alone."""
        if not (prepare := peer.prepare):
            return machine.seconds(peer.run)
        both = machine.seconds(lambda: (prepare(), peer.run()))
        return max(both - machine.seconds(prepare), both / 10)  # noise must not make it negative

    field = {OURS: Peer(machine.waiting(ours)), **library.peers(case, operands, lambda peer: timed(peer.run))}
    if not on_a_gpu:
        field[OURS_ON_HOST] = Peer(partial(OUR_CALLS[case.routine], *map(machine.host, operands)))
        warm_up(field[OURS_ON_HOST].run)
    rounds = [{name: seconds(each) / (each.members or batch) for name, each in field.items()} for _ in range(_ROUNDS)]
    return [{**each, ROOFLINE: case.traffic / bandwidth} for each in rounds]
