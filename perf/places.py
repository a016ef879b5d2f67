"""Where a benchmark's arrays live, and how one call is timed there. It uses only batchgemm's public names."""

from __future__ import annotations

import importlib
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from types import ModuleType
from typing import Any

import numpy as np

from .workload import HostArray

Array = Any  # of NumPy, dpnp or PyTorch, which share no type
Run = Callable[[], object]


def timed(run: Run) -> float:
    started = time.perf_counter()
    run()
    return time.perf_counter() - started


def torch_for(device_id: str) -> ModuleType:
    """PyTorch, if it is the build for this GPU."""
    is_amd = device_id.startswith("hip")
    need = f"the benchmark on {device_id} needs PyTorch for {'ROCm' if is_amd else 'CUDA'}"
    try:
        torch = importlib.import_module("torch")
    except ModuleNotFoundError as error:
        raise RuntimeError(f"{need}: {error}") from None
    if bool(torch.version.hip) != is_amd or not torch.cuda.is_available():
        raise RuntimeError(f"{need}, and PyTorch {torch.__version__} does not find that GPU")
    return torch


def _followed_by(run: Run, wait: Run) -> Run:
    def run_and_wait() -> object:
        result = run()
        wait()
        return result

    return run_and_wait


class Place(ABC):
    library: ModuleType  # of its arrays
    wait: Run  # It returns once the device has done all that it was given.

    @abstractmethod
    def array(self, values: HostArray) -> Array: ...

    @abstractmethod
    def host(self, array: Array) -> HostArray: ...

    @abstractmethod
    def synchronous(self, run: Run) -> Run:
        """The run, followed by a wait until its result is there."""

    def repeated(self, members: HostArray, batch: int) -> Array:
        """An array in which these members recur until there are `batch` of them."""
        return self.array(np.resize(members, (batch, *members.shape[1:])))

    def timeable(self, run: Run) -> Run:
        """The run in the form that `sample` needs. A timer on the wall clock needs it to wait."""
        return self.synchronous(run)

    def sample(self, run: Run) -> float:
        """The seconds of a run, from the shortest measurement that the device allows."""
        return timed(run)


class NumpyPlace(Place):
    library = np
    wait = staticmethod(lambda: None)

    def array(self, values: HostArray) -> HostArray:
        return values

    def host(self, array: HostArray) -> HostArray:
        return array

    def synchronous(self, run: Run) -> Run:
        return run


class DpnpPlace(Place):
    def __init__(self, device_id: str) -> None:
        self.library = importlib.import_module("dpnp")
        self.queue = self.library.empty(1, dtype="float32", device=device_id).sycl_queue
        self.wait = self.queue.wait

    def array(self, values: HostArray) -> Array:
        return self.library.asarray(values, sycl_queue=self.queue)

    def host(self, array: Array) -> HostArray:
        if isinstance(array, np.ndarray):
            return array
        is_slice = array.nbytes < array.get_array().usm_data.nbytes  # dpnp would download all that it is cut from.
        return np.asarray(self.library.asnumpy(array.copy() if is_slice else array))

    def synchronous(self, run: Run) -> Run:
        return _followed_by(run, self.wait)


class SyclPlace(DpnpPlace):
    """Its timer waits for the queue itself, so that calls can follow each other without a gap."""

    def timeable(self, run: Run) -> Run:
        return run

    def sample(self, run: Run, calls: int = 1) -> float:
        self.wait()
        started = time.perf_counter()
        for _ in range(calls):
            run()
        self.wait()
        return (time.perf_counter() - started) / calls


class TorchPlace(Place):
    def __init__(self, device_id: str) -> None:
        self.library = torch_for(device_id)
        self.library.cuda.set_device(int(device_id.partition(":")[2]))  # "cuda" now means this GPU, on ROCm too.
        self.wait = self.library.cuda.synchronize

    def array(self, values: HostArray) -> Array:
        if values.dtype.name == "bfloat16":
            return self.array(values.astype("float32")).bfloat16()
        return self.library.tensor(values, device="cuda")

    def host(self, array: Array) -> HostArray:
        return (array.float() if array.dtype == self.library.bfloat16 else array).cpu().numpy()

    def synchronous(self, run: Run) -> Run:
        return _followed_by(run, self.wait)

    def repeated(self, members: HostArray, batch: int) -> Array:
        return self.array(members)[self.library.arange(batch, device="cuda") % len(members)]

    def timeable(self, run: Run) -> Run:
        """CUDA events need no wait."""
        return run

    def sample(self, run: Run, calls: int = 1) -> float:
        start, end = (self.library.cuda.Event(enable_timing=True) for _ in range(2))
        run()  # This keeps the GPU busy while the timed calls are submitted.
        start.record()
        for _ in range(calls):
            run()
        end.record()
        end.synchronize()
        return float(start.elapsed_time(end)) / 1e3 / calls
