"""How a formula is timed: default calls with new results, each of which waits, beside its peers' calls."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Generic, NamedTuple, TypeVar

import batchgemm as bg

from .call_timers import loop_timer, make_hot
from .formulas import Computation, as_tuple
from .harness import TimedCase, Timer, take_turns
from .machine import Machine
from .places import Array, NumpyPlace, Place, Run, timed
from .platforms import Needs, Platform
from .results import OURS, Timing
from .subjects import warm_up

_SLOW_PEER_SECONDS = 0.1
_Formula = TypeVar("_Formula", bound=Computation)
Function = Callable[..., object]


class Peer(NamedTuple):
    function: Function
    may_be_slow: bool = False  # It then gets only as much of the batch as takes it a tenth of a second.
    waits: bool = False  # It waits for its results itself.
    enter: Callable[[Array], Array] = lambda array: array  # from the place's kind of array to the peer's
    leave: Callable[[Array], Array] = lambda array: array


def library_for(platform: Platform) -> str:
    """A CPU gets NumPy's arrays, unless its SYCL id names it."""
    return platform.library if platform.has_gpu_cases else "NumPy"


def place_for(machine: Machine) -> Place:
    return NumpyPlace() if library_for(machine.platform) == "NumPy" else machine


@dataclass(frozen=True)
class FormulaCase(TimedCase, Generic[_Formula]):
    formula: _Formula
    batch: int
    group: str = ""
    samples_in_a_pass = 1  # Each is a loop already.
    warms_up_ahead = True
    rounds = 5
    first_members = 4  # of a peer that may be slow
    hot_bytes = 1.5e9  # With this much traffic, even a formula's lesser steps are hot.

    @abstractmethod
    def our_functions(self, place: Place) -> dict[str, Function]:
        """The contenders that compile our kernels. `OURS` is one of them."""

    @abstractmethod
    def peers(self, machine: Machine) -> dict[str, Peer]: ...

    @property
    def needs(self) -> Needs:
        return Needs(self.formula.dtype, self.batch * self.formula.traffic)

    def _hot_calls(self, place: Place, arrays: list[Array]) -> dict[str, Run]:
        calls = {name: place.synchronous(partial(each, *arrays)) for name, each in self.our_functions(place).items()}
        for call in calls.values():
            make_hot(call, self.hot_bytes / (self.batch * self.formula.traffic))
        return calls

    def _peer_call(self, peer: Peer, place: Place, arrays: list[Array]) -> tuple[Run, int]:
        """The count of its members comes with the call."""
        members = min(self.first_members, self.batch) if peer.may_be_slow else self.batch
        while True:
            given = arrays if members == self.batch else self.formula.arrays(place, members)
            run = partial(peer.function, *map(peer.enter, given))
            call = run if peer.waits else place.synchronous(run)
            # A slow call is repeated, since it may have compiled something.
            if members == self.batch or all(timed(call) > _SLOW_PEER_SECONDS for _ in range(2)):
                return call, members
            members = min(4 * members, self.batch)

    def warm_up(self, machine: Machine) -> None:
        place = place_for(machine)
        self._hot_calls(place, self.formula.arrays(place, self.batch))

    def measure(self, machine: Machine) -> Timing:
        formula, place = self.formula, place_for(machine)
        arrays = formula.arrays(place, self.batch)
        calls = self._hot_calls(place, arrays)  # These arrays may be aligned otherwise than those of `warm_up`.
        bg.wait_for_kernels()
        timers = {}
        for name, call in calls.items():
            formula.check(name, as_tuple(call()), place, self.batch)
            timers[name] = loop_timer(call, self.batch, machine)
        for name, peer in self.peers(machine).items():
            call, members = self._peer_call(peer, place, arrays)
            formula.check(name, [*map(peer.leave, as_tuple(call()))], place, members)
            timers[name] = loop_timer(call, members, machine)
        bg.wait_for_kernels()  # No compiler may be busy during the rounds.
        return self.timing(formula, self.batch, take_turns(timers, self.rounds), self.group)

    def pass_timer(self, machine: Machine, batch: int) -> Timer:
        place = place_for(machine)
        call = place.synchronous(partial(self.our_functions(place)[OURS], *self.formula.arrays(place, batch)))
        warm_up(call)
        return loop_timer(call, batch, machine)
