"""Runs a kernel's groups on the host's threads. The functions are machine code, and none needs the GIL.

OpenMP and TBB would not serve: GNU's and TBB's threads hang a forked child, and Intel's OpenMP is for x86-64 alone.
Here the caller works too, and waits only for groups that a worker has begun. So a launch ends whether or not any worker
comes, and a caller that finds the pool in use simply runs its groups itself.
"""

from __future__ import annotations

from collections.abc import Callable

from ..abi.thread_pool import BUSY, CURSORS, DONE, INSIDE, KERNEL, LINE, PARAMS, SHARES, STOPS, WANTED, WORK
from ..lang import Params, device, group_id, minimum
from ..lang.threads import atomic_load, atomic_store, c_function, call_kernel, compare_exchange, fetch_add, stack_buffer

sem_post, sem_wait, sem_trywait, sched_yield, fegetenv, fesetenv = map(
    c_function, ("sem_post", "sem_wait", "sem_trywait", "sched_yield", "fegetenv", "fesetenv")
)
_DEFAULT_ENVIRONMENT, _ENVIRONMENT_SIZE = -1, 64  # FE_DFL_ENV, and room for any fenv_t
_OPEN, _ONE_WORKER = 1, 2
_POLLS = 1000  # some hundred microseconds: longer than Python takes between two calls


@device
def _wait(semaphore: int) -> None:
    for _ in range(_POLLS):
        if not sem_trywait(semaphore):
            return
        sched_yield()
    while sem_wait(semaphore):  # a signal interrupts it
        pass


@device
def _take_part(pool: int, rank: int) -> None:
    """Each thread wakes two more. It begins with its own share, which a repeated call finds in its caches."""
    for _ in range(2):
        if fetch_add(pool + WANTED, -1) > 0:
            sem_post(pool + WORK)
    kernel, params, shares = atomic_load(pool + KERNEL), atomic_load(pool + PARAMS), atomic_load(pool + SHARES)
    for step in range(shares):
        cursor = pool + CURSORS + (rank + step) % shares * LINE
        end = atomic_load(cursor + 8)
        while atomic_load(cursor) < end:
            group = fetch_add(cursor, 1)
            if group < end:
                call_kernel(kernel, params, group)


@device
def _share_out(args: Params, params: int, first: int) -> None:
    pool = args.pool
    count = args.groups - first
    shares = minimum(args.threads, count)
    for share in range(shares):
        atomic_store(pool + CURSORS + share * LINE, first + count * share // shares)
        atomic_store(pool + CURSORS + share * LINE + 8, first + count * (share + 1) // shares)
    atomic_store(pool + KERNEL, args.kernel)
    atomic_store(pool + PARAMS, params)
    atomic_store(pool + SHARES, shares)
    atomic_store(pool + WANTED, shares - 1)
    atomic_store(pool + INSIDE, _OPEN)
    _take_part(pool, 0)
    if fetch_add(pool + INSIDE, -_OPEN) != _OPEN:
        _wait(pool + DONE)


def launcher() -> Callable[[Params], None]:
    def kernel(args: Params) -> None:
        # A caller that flushes subnormal numbers to zero would get other bits than the workers.
        params = group_id()
        callers_environment = stack_buffer(_ENVIRONMENT_SIZE)
        fegetenv(callers_environment)
        fesetenv(_DEFAULT_ENVIRONMENT)
        for group in range(args.groups):
            if args.threads > 1 and group + 1 < args.groups and compare_exchange(args.pool + BUSY, 0, 1):
                _share_out(args, params, group)
                atomic_store(args.pool + BUSY, 0)
                break
            call_kernel(args.kernel, params, group)
        fesetenv(callers_environment)

    return kernel


@device
def _joins(pool: int) -> bool:
    while True:
        inside = atomic_load(pool + INSIDE)
        if not inside & _OPEN:
            return False
        if compare_exchange(pool + INSIDE, inside, inside + _ONE_WORKER):
            return True


def worker() -> Callable[[Params], None]:
    def kernel(args: Params) -> None:
        pool = args.pool
        fesetenv(_DEFAULT_ENVIRONMENT)
        while not atomic_load(pool + STOPS):
            if _joins(pool):
                _take_part(pool, args.rank)
                if fetch_add(pool + INSIDE, -_ONE_WORKER) == _ONE_WORKER:
                    sem_post(pool + DONE)
            _wait(pool + WORK)

    return kernel


def team_member() -> Callable[[Params], None]:
    """What each thread of an OpenMP team runs."""

    def kernel(args: Params) -> None:
        rank = fetch_add(args.counters, 1)
        if rank < args.shares:
            own_environment = stack_buffer(_ENVIRONMENT_SIZE)
            fegetenv(own_environment)
            fesetenv(_DEFAULT_ENVIRONMENT)
            for step in range(args.shares):
                share = (rank + step) % args.shares
                taken = args.counters + (share + 1) * LINE
                first, end = args.groups * share // args.shares, args.groups * (share + 1) // args.shares
                while first + atomic_load(taken) < end:
                    group = first + fetch_add(taken, 1)
                    if group < end:
                        call_kernel(args.kernel, args.params, group)
            fesetenv(own_environment)

    return kernel
