"""Times the jobs of a page of examples, with their fused functions and with the same functions undecorated.

A job is a function whose one argument is a fused function, which is also its default.

Usage: python -m batchgemm_perf.examples docs/examples.md
"""

from __future__ import annotations

import re
import statistics
import sys
from functools import partial
from pathlib import Path
from typing import Any

from .machine import wait_for_idle_threads
from .places import Run, timed
from .subjects import warm_up

_ROUNDS = 5
_WARM_UP_CALLS = 30  # The plain function may call our routines, whose shapes must be hot too.


def _seconds(run: Run) -> float:
    wait_for_idle_threads()
    return timed(run)


def time_jobs(page: Path) -> None:
    source = "\n".join(re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL))
    names: dict[str, Any] = {"__name__": "__main__"}
    exec(compile(source, page, "exec"), names)  # This also checks our results.
    for job, function in re.findall(r"def (\w+)\(\w+=(\w+)\)", source):
        fused, plain = names[job], partial(names[job], names[function].__wrapped__)
        for run in fused, plain:
            warm_up(run, min(_WARM_UP_CALLS, int(2 / timed(run))))
        rounds = [(_seconds(fused), _seconds(plain)) for _ in range(_ROUNDS)]
        fused_time, plain_time = map(statistics.median, zip(*rounds, strict=True))
        ratio = statistics.median(other / mine for mine, other in rounds)
        print(f"{job}: {fused_time * 1e3:.1f} ms, and {plain_time * 1e3:.1f} ms without the decorator: {ratio:.1f}x")


if __name__ == "__main__":
    time_jobs(Path(sys.argv[1]))
