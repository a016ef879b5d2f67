"""One side of `revisions.py`. It prepares each problem that it is sent, and answers None with the time of a call.

It runs beside any revision of batchgemm, so all that it imports must use only public names.
"""

from __future__ import annotations

import sys
from contextlib import suppress
from functools import cache
from multiprocessing.connection import Connection

from .places import DpnpPlace, NumpyPlace, Place, SyclPlace, TorchPlace
from .subjects import subject


@cache
def _place(backend: str, device_id: str) -> Place:
    if backend == "host":
        return NumpyPlace()
    return {"cpu": DpnpPlace, "sycl": SyclPlace}.get(backend, TorchPlace)(device_id)


def serve(connection: Connection, backend: str, device_id: str) -> None:
    run = None
    with suppress(EOFError, ConnectionError, KeyboardInterrupt):
        while True:
            request = connection.recv()
            answer: float | str
            try:
                place = _place(backend, device_id)
                if request is not None:
                    run = None  # Two problems must not hold memory at once.
                    problem, batch = request
                    run = subject(problem, batch, place)
                assert run is not None
                answer = place.sample(run)
            except Exception as error:
                answer = f"{type(error).__name__}: {error}"
            connection.send(answer)


if __name__ == "__main__":
    serve(Connection(int(sys.argv[1])), *sys.argv[2:])
