"""Calls inside PyTorch's and JAX's transforms. A framework's module is imported with its first array."""

from __future__ import annotations

from collections.abc import Callable
from importlib import import_module
from typing import Any, Protocol, cast

from ..core.call import Call

Run = Callable[[Call], Any]


class Framework(Protocol):
    def run(self, call: Call, plainly: Run) -> object:
        """`plainly` runs a call that no transform has to see."""

    def replayed(self, call: Call) -> object:
        """The result of a call whose like `run` has differentiated, or else None."""


def framework_named(name: str) -> Framework:
    return cast(Framework, import_module(f"{__name__}.{name}"))
