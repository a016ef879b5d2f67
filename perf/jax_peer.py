"""A function under `jax.jit`, as a peer on an NVIDIA GPU. It shares PyTorch's tensors, so nothing is copied."""

from __future__ import annotations

import importlib
import os
from collections.abc import Callable
from functools import cache
from types import ModuleType

from .formula_cases import Function, Peer
from .places import Place


def configured() -> ModuleType:
    """JAX, set up for a benchmark."""
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # It would take most of the GPU's memory.
    # On two threads, JAX 0.10's batched solves wait for each other for ever.
    os.environ.setdefault("PJRT_NPROC", str(max(len(os.sched_getaffinity(0)), 4)))
    jax = importlib.import_module("jax")
    jax.config.update("jax_enable_x64", True)
    jax.config.update("jax_default_matmul_precision", "highest")  # The default would round float32 to TF32.
    return jax


@cache
def obstacle() -> str | None:
    """Why JAX cannot run on the GPU, if it cannot. This also sets JAX up."""
    try:
        jax = configured()
    except ImportError as error:
        return f"it cannot be imported ({error})"
    try:
        jax.devices("gpu")
    except RuntimeError:
        return f"JAX {jax.__version__} finds no GPU"
    return None


def peer(written_for: Callable[[ModuleType], Function], place: Place) -> Peer:
    """`written_for` takes `jax.numpy`, and gives the function."""
    jax, torch = importlib.import_module("jax"), place.library
    torch.cuda.empty_cache()  # JAX cannot take memory that PyTorch keeps for later.
    jitted = jax.jit(written_for(jax.numpy))
    return Peer(
        lambda *arrays: jax.block_until_ready(jitted(*arrays)),
        waits=True,
        enter=jax.numpy.from_dlpack,
        leave=torch.from_dlpack,
    )
