"""One side of `revisions.py`. It prepares each case that it is sent, and answers None with the time of a call."""

from __future__ import annotations

import sys
from contextlib import suppress
from multiprocessing.connection import Connection

from .places import DpnpPlace, TorchPlace
from .subjects import subject


def serve(connection: Connection, on_a_gpu: bool) -> None:
    place, run = TorchPlace() if on_a_gpu else DpnpPlace("cpu"), None
    with suppress(EOFError, ConnectionError, KeyboardInterrupt):
        while True:
            request = connection.recv()
            answer: float | str
            try:
                if request is not None:
                    run = None  # so that two cases never hold memory at once
                    run = subject(request[0], request[1], place)
                assert run is not None
                answer = place.moment(run)
            except Exception as error:
                answer = f"{type(error).__name__}: {error}"
            connection.send(answer)


if __name__ == "__main__":
    serve(Connection(int(sys.argv[1])), sys.argv[2] == "1")
