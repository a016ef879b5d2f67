"""Whole calls on the wall clock: how their shapes get hot, and how they are timed."""

from __future__ import annotations

import time

from .harness import Timer
from .machine import Machine
from .places import Run, timed

_LOOP_SECONDS = 0.01
_HOT_CALLS = 1000  # These make any shape hot.
_HOT_LONG_CALLS, _HOT_SECONDS = 4, 0.1


def make_hot(call: Run, enough: float) -> None:
    """`enough` says how many calls do the work that makes this shape hot."""
    call()  # It may compile a generic kernel, which says nothing of the shape's cost.
    started = time.perf_counter()
    for count in range(1, _HOT_CALLS + 1):
        call()
        if count >= _HOT_LONG_CALLS and count > enough and time.perf_counter() - started > _HOT_SECONDS:
            break


def loop_timer(call: Run, members: int, machine: Machine) -> Timer:
    """A call can take microseconds, so a sample is the mean of a loop. That includes freeing the results."""
    calls = 1

    def loop() -> None:
        for _ in range(calls):
            call()

    while (seconds := timed(loop)) < _LOOP_SECONDS / 4 and calls < _HOT_CALLS:
        calls *= 4
    calls = max(round(calls * _LOOP_SECONDS / seconds), 1)

    def timer() -> float:
        machine.settle()
        if calls > 1:
            call()  # This wakes the contender's threads.
        return timed(loop) / calls / members

    return timer
