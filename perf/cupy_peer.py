"""A function of CuPy's, as a peer on an NVIDIA GPU. It shares PyTorch's tensors, so nothing is copied."""

from __future__ import annotations

import importlib
from collections.abc import Callable
from functools import cache
from types import ModuleType

from .formula_cases import Function, Peer
from .places import Place


@cache
def obstacle() -> str | None:
    """Why CuPy's `linalg` cannot run, if it cannot. It loads cuSOLVER and the compiler only at their first use."""
    try:
        cupy = importlib.import_module("cupy")
        cupy.linalg.eigh(cupy.eye(2))
    except (ImportError, OSError, RuntimeError) as error:
        return f"it cannot be loaded ({error})"
    return None


def peer(written_for: Callable[[ModuleType], Function], place: Place) -> Peer:
    """`written_for` takes `cupy`, and gives the function."""
    cupy, torch = importlib.import_module("cupy"), place.library
    torch.cuda.empty_cache()  # CuPy cannot take memory that PyTorch keeps for later.
    cupy.cuda.Device(torch.cuda.current_device()).use()
    return Peer(written_for(cupy), enter=cupy.from_dlpack, leave=torch.from_dlpack)
