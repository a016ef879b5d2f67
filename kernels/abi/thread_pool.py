"""The memory that the host's threads share, and their parameters. It imports no Numba, so the host can use it."""

from __future__ import annotations

from typing import NamedTuple

LINE = 128  # bytes between values that different threads write; some CPUs fetch cache lines in pairs

# Offsets in a pool.
BUSY = 0  # 1 while a caller has the pool
INSIDE = LINE  # 1 while workers may join its launch, plus 2 for each that has
WANTED = INSIDE + 8  # workers that have yet to be woken
KERNEL, PARAMS, SHARES, STOPS = range(2 * LINE, 2 * LINE + 32, 8)
WORK, DONE = 3 * LINE, 4 * LINE  # POSIX semaphores
CURSORS = 5 * LINE  # a line for each share of the groups: the next one, and then the share's end


class PoolLaunch(NamedTuple):
    """The launcher takes the address of the kernel's parameters in place of a group's number."""

    pool: int
    threads: int  # with the caller's; 1 needs no pool
    kernel: int
    groups: int


class Worker(NamedTuple):
    pool: int
    rank: int


class TeamLaunch(NamedTuple):
    """For threads that OpenMP lends."""

    counters: int  # zeroed lines: one counts the threads that have come, and one the groups taken from each share
    shares: int
    kernel: int
    params: int
    groups: int
