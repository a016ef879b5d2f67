"""PyTorch and JAX for the `gradients` suite: their arrays on a CPU or a GPU, and PyTorch's compiler and its limits."""

from __future__ import annotations

import importlib
from collections.abc import Callable, Sequence
from functools import cache
from types import ModuleType

import numpy as np

from . import jax_peer
from .gradient_models import Function
from .places import Array, Place, Run
from .platforms import Platform
from .workload import HostArray

_RECOMPILES = 64  # All sizes of a model share its code, and PyTorch would compile only 8 of them.


def _gpu_of(platform: Platform) -> int | None:
    if platform.backend == "sycl":
        raise RuntimeError(f"the gradients suite takes --device cpu, cuda or hip:N, and not {platform.device.id}")
    return int(platform.device.id.partition(":")[2]) if platform.has_gpu_cases else None


def _imported(load: Callable[[], ModuleType], name: str, other: str) -> ModuleType:
    try:
        return load()
    except ImportError as error:
        advice = f"Install it, or leave them out with --only {other}"
        raise RuntimeError(f"some cases of the gradients suite need {name} ({error}). {advice}") from None


class TorchTensors(Place):
    def __init__(self, platform: Platform) -> None:
        gpu = _gpu_of(platform)
        self.library = _imported(lambda: importlib.import_module("torch"), "PyTorch", other="jax")
        self.device = "cpu" if gpu is None else f"cuda:{gpu}"
        self.wait = (lambda: None) if gpu is None else self.library.cuda.synchronize

    def array(self, values: HostArray) -> Array:
        return self.library.tensor(values, device=self.device)

    def host(self, array: Array) -> HostArray:
        return np.asarray(array.detach().cpu().numpy())

    def repeated(self, members: HostArray, batch: int) -> Array:
        return self.array(members)[self.library.arange(batch, device=self.device) % len(members)]

    def synchronous(self, run: Run) -> Run:
        def run_and_wait() -> object:
            result = run()
            self.wait()
            return result

        return run_and_wait


class JaxArrays(Place):
    wait = staticmethod(lambda: None)  # JAX waits for results, and not for a device.

    def __init__(self, platform: Platform) -> None:
        gpu = _gpu_of(platform)
        self.library = _imported(jax_peer.configured, "JAX", other="torch")
        if gpu is not None and (obstacle := jax_peer.obstacle()):
            raise RuntimeError(f"{obstacle}. Install its build for this GPU, or leave its cases out with --only torch")
        self.device = self.library.devices("cpu" if gpu is None else "gpu")[gpu or 0]

    def array(self, values: HostArray) -> Array:
        return self.library.device_put(values, self.device)

    def host(self, array: Array) -> HostArray:
        return np.asarray(array)

    def synchronous(self, run: Run) -> Run:
        return lambda: self.library.block_until_ready(run())


def cause_of(error: Exception) -> str:
    """PyTorch's messages run to many lines."""
    first_line = str(error).strip().partition("\n")[0]
    return f"{type(error).__name__}: {first_line[:160]}"


def compiled(function: Function, fullgraph: bool = False) -> Function:
    """Each shape gets kernels of its own."""
    config = importlib.import_module("torch._dynamo").config
    config.cache_size_limit = max(config.cache_size_limit, _RECOMPILES)
    return importlib.import_module("torch").compile(function, fullgraph=fullgraph, dynamic=False)


@cache
def compile_obstacle(device: str) -> str | None:
    """Why `torch.compile` cannot work, if it cannot. It needs a C++ compiler for a CPU, and Triton for a GPU."""
    torch = importlib.import_module("torch")
    try:
        compiled(lambda x: x.exp() + 1)(torch.ones(8, device=device))
    except Exception as error:
        return cause_of(error)
    return None


def in_chunks(function: Function, is_stack: Sequence[bool], size: int) -> Function:
    """The function of `size` members at a time, for a library that refuses more."""
    torch = importlib.import_module("torch")

    def chunked(*arrays: Array) -> Array:
        stacks = {index: array.split(size) for index, array in enumerate(arrays) if is_stack[index]}
        chunks = (dict(zip(stacks, parts, strict=True)) for parts in zip(*stacks.values(), strict=True))
        return torch.cat([function(*(chunk.get(*each) for each in enumerate(arrays))) for chunk in chunks])

    return chunked
