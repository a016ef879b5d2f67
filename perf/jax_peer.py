"""A job under `jax.jit`, as a peer on an NVIDIA GPU. It shares PyTorch's tensors, so nothing is copied."""

from __future__ import annotations

import importlib
import os
from functools import cache

from .formula_cases import Peer
from .job_libraries import like_numpy
from .jobs import Job
from .places import Place


@cache
def obstacle() -> str | None:
    """Why JAX cannot run on the GPU, if it cannot. This also sets JAX up."""
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # It would take most of the GPU's memory.
    try:
        jax = importlib.import_module("jax")
    except ImportError as error:
        return f"it cannot be imported ({error})"
    jax.config.update("jax_enable_x64", True)
    jax.config.update("jax_default_matmul_precision", "highest")  # The default would round float32 to TF32.
    try:
        jax.devices("gpu")
    except RuntimeError:
        return f"JAX {jax.__version__} finds no GPU"
    return None


def peer(job: Job, place: Place) -> Peer:
    jax, torch = importlib.import_module("jax"), place.library
    torch.cuda.empty_cache()  # JAX cannot take memory that PyTorch keeps for later.
    jitted = jax.jit(job.function(like_numpy(jax.numpy, jax.numpy.asarray)))
    return Peer(
        lambda *arrays: jax.block_until_ready(jitted(*arrays)),
        waits=True,
        enter=jax.numpy.from_dlpack,
        leave=torch.from_dlpack,
    )
