"""Calls inside PyTorch's and JAX's transforms. A framework's module is imported with its first array."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from importlib import import_module
from typing import Any

from ..core.call import Call

Run = Callable[[Call], Any]


@cache
def runner_of(framework: str) -> Callable[[Call, Run], Any]:
    """It takes a call, and what runs one that no transform has to see."""
    return import_module(f"{__name__}.{framework}").run
