"""Ctrl-C at the worst moments. Nothing of a call may run on after it has raised."""

import threading
from unittest.mock import Mock

import numpy as np
import pytest

import batchgemm as bg
from batchgemm.arrays.lanes import Lane
from batchgemm.backends.plugin import PluginContext
from batchgemm.pieces import placement, streaming
from batchgemm_kernels.targets.compiler import Compiler, compile_ahead

WHILE = 0.5  # seconds in which a stray thread would show itself


@pytest.fixture
def busy_after_interrupted_start(monkeypatch):
    """Interrupts `call` as its first thread starts. Tells whether `owner.method` is running or runs afterwards."""

    def run(call, owner, method):
        entered, raised, late = threading.Event(), threading.Event(), []
        start, started = threading.Thread.start, []

        def slow(*_):
            entered.set()
            late.append(raised.wait(2 * WHILE))

        def interrupted_start(thread):
            start(thread)
            started.append(thread)
            entered.wait(WHILE)
            raise KeyboardInterrupt

        with monkeypatch.context() as patch:
            patch.setattr(owner, method, slow)
            patch.setattr(threading.Thread, "start", interrupted_start)
            with pytest.raises(KeyboardInterrupt):
                call()
            raised.set()
            (thread,) = started
            thread.join(30)
        assert not thread.is_alive()
        return any(late)

    return run


def test_as_a_lane_starts(host, monkeypatch, busy_after_interrupted_start):
    monkeypatch.setattr(placement, "IN_PLACE", ())
    monkeypatch.setattr(streaming, "PIECE_SIZE", 900)
    a, out = np.ones((100, 3, 3)), np.zeros((100, 3, 3))
    assert (bg.matmul(a, a, device="cpu") == 3).all()
    assert not busy_after_interrupted_start(lambda: bg.matmul(a, a, out=out, device="cpu"), Lane, "receive")


def test_as_a_compiling_thread_starts(busy_after_interrupted_start):
    assert not busy_after_interrupted_start(lambda: list(compile_ahead([[None]] * 4, "spirv")), Compiler, "binary")


@pytest.mark.parametrize("library", ["numpy", "dpnp"])
def test_as_a_kernel_is_submitted(host, monkeypatch, library):
    dpctl, module = pytest.importorskip("dpctl"), pytest.importorskip(library)
    context, events = pytest.importorskip("batchgemm.backends.sycl").host_context(), []

    class Interrupted(dpctl.SyclQueue):
        def submit_async(self, *arguments):
            events.append(super().submit_async(*arguments))
            raise KeyboardInterrupt  # where Python handles a signal that came during the call

    queue = Interrupted(context.queue.sycl_context, context.queue.sycl_device)
    monkeypatch.setattr(context, "queue", queue)
    where = {"sycl_queue": queue} if library == "dpnp" else {}
    a, out = (module.ones((100, 256, 256), dtype="float32", **where) for _ in range(2))
    with pytest.raises(KeyboardInterrupt):
        bg.matmul(a, a, out=out)
    statuses = [event.execution_status for event in events]
    queue.wait()  # so that a failure is no crash
    assert statuses == [dpctl.event_status_type.complete]


def test_as_a_kernel_is_launched_beside_a_sycl_plugin():
    native = Mock(**{"launch.side_effect": KeyboardInterrupt})
    with pytest.raises(KeyboardInterrupt):
        PluginContext(native).launch(None, 1, 1, b"", [Mock(queue=None)])
    native.finish.assert_called_once_with(native.own_queue)
