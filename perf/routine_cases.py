"""A default call of one `linalg` routine, beside that of each library which has the routine."""

from __future__ import annotations

import importlib
from dataclasses import dataclass
from functools import partial
from types import ModuleType

import numpy as np

import batchgemm as bg

from . import cupy_peer, jax_peer
from .formula_cases import FormulaCase, Function, Peer, library_for, place_for
from .linalg_peers import has_scipy
from .machine import Machine
from .places import Array, Place
from .platforms import Platform
from .results import OURS
from .routine_problems import BANDS, ROOT, RoutineProblem, SharedMatrix

_OPTIONAL_GPU_PEERS = {"CuPy": cupy_peer, "JAX": jax_peer}
_PYTORCH_NAMES = {"expm": "matrix_exp"}


def in_scipys_spelling(linalg: ModuleType, routine: str) -> Function:
    """Of SciPy's `linalg` or of ours. It gives the results that the check needs."""
    function = getattr(linalg, routine)
    spellings: dict[str, Function] = {
        "cholesky": partial(function, lower=True),
        "lstsq": lambda a, b: function(a, b)[0],
        "hessenberg": partial(function, calc_q=True),
        "fractional_matrix_power": lambda a: function(a, 1 / ROOT),
        "solve_banded": partial(function, (BANDS, BANDS)),
    }
    return spellings.get(routine, function)


def _in_numpys_spelling(xp: ModuleType, routine: str) -> Function:
    function: Function = getattr(xp.linalg, routine if hasattr(xp.linalg, routine) else _PYTORCH_NAMES.get(routine, ""))
    return (lambda a, b: function(a, b)[0]) if routine == "lstsq" else function  # type: ignore[index]


def _on_columns(solver: Function, a: Array, b: Array) -> Array:
    """A peer factors a shared matrix once only if the right-hand sides are the columns of one matrix."""
    x: Array = solver(a, b[..., 0].T)
    return x.T[..., None]


def has_peer(routine: str, platform: Platform) -> bool:
    library = library_for(platform)
    if library == "PyTorch":
        return hasattr(np.linalg, routine) or routine in ("lu_factor", *_PYTORCH_NAMES)
    return hasattr(np.linalg, routine) or (library == "NumPy" and has_scipy())


@dataclass(frozen=True)
class RoutineCase(FormulaCase[RoutineProblem]):
    """A call takes up to a second, so there are few of them."""

    has_slow_peers: bool = False  # They loop over the members, and so get only some.
    wants_cupy_and_jax: bool = False
    rounds = 3
    first_members = 2
    hot_bytes = 0

    def __str__(self) -> str:
        return f"{self.formula} batch={self.batch}"

    def _optional_peers(self, machine: Machine) -> dict[str, ModuleType]:
        return _OPTIONAL_GPU_PEERS if self.wants_cupy_and_jax and machine.platform.backend == "cuda" else {}

    def notes(self, machine: Machine) -> list[str]:
        obstacles = {name: module.obstacle() for name, module in self._optional_peers(machine).items()}
        if library_for(machine.platform) == "NumPy" and not has_scipy():
            obstacles["SciPy"] = "it needs to be installed, in version 1.16 or later"
        return [f"{name} is left out: {obstacle}." for name, obstacle in obstacles.items() if obstacle]

    def our_functions(self, place: Place) -> dict[str, Function]:
        return {OURS: in_scipys_spelling(bg.linalg, self.formula.routine)}

    def peers(self, machine: Machine) -> dict[str, Peer]:
        routine, place, library = self.formula.routine, place_for(machine), library_for(machine.platform)
        written_for, peers = partial(_in_numpys_spelling, routine=routine), {}
        if library != "NumPy" or hasattr(np.linalg, routine):
            peers[library] = Peer(written_for(place.library))
        if library == "NumPy" and has_scipy():
            peers["SciPy"] = Peer(in_scipys_spelling(importlib.import_module("scipy.linalg"), routine))
        for name, module in self._optional_peers(machine).items():
            if not module.obstacle():
                peers[name] = module.peer(written_for, place)
        if isinstance(self.formula, SharedMatrix):
            return {name: peer._replace(function=partial(_on_columns, peer.function)) for name, peer in peers.items()}
        return {name: peer._replace(may_be_slow=self.has_slow_peers) for name, peer in peers.items()}
