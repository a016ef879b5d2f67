"""The first call of a fused Kalman step, for `fuse.py` to run in new processes. It prints the call's seconds."""

from __future__ import annotations

import sys
import time

import batchgemm as bg

from .. import job_libraries
from ..formulas import as_tuple
from ..jobs import Kalman
from ..places import DpnpPlace, NumpyPlace, Place, TorchPlace
from ..results import OURS

_MEMBERS = 10_000


def first_call(job: Kalman, place: Place) -> float:
    """The time runs from the decorator until the results exist."""
    function, arrays = job.function(job_libraries.FOR_FUSING), job.arrays(place, _MEMBERS)
    place.wait()
    started = time.perf_counter()
    results = bg.fuse(function)(*arrays)
    place.wait()
    seconds = time.perf_counter() - started
    job.check(OURS, as_tuple(results), place, _MEMBERS)
    return seconds


if __name__ == "__main__":
    library, device_id, dtype, states = sys.argv[1:]
    place = NumpyPlace() if library == "NumPy" else (DpnpPlace if library == "dpnp" else TorchPlace)(device_id)
    print(first_call(Kalman(dtype, int(states)), place), flush=True)
    bg.wait_for_kernels()  # No compiler may still be busy when the next script is timed.
