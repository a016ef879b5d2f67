"""`torch.linalg` as a peer in the `linalg` suite."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import torch

from .linalg_problems import LinalgProblem
from .machine import LinalgContender
from .places import Array

_LOOPED = 8  # members for a routine that PyTorch runs one by one
MAX_SPECTRAL = 1 << 14  # cuSOLVER's workspace grows with the batch


def peer(problem: LinalgProblem, operands: list[Array]) -> LinalgContender:
    la = torch.linalg
    calls: dict[str, Callable[..., Array]] = {
        "qr": torch.geqrf,
        "eigh": la.eigh,
        "svd": partial(la.svd, full_matrices=problem.m == problem.n),
        "trsm": partial(la.solve_triangular, upper=False),
        "syrk": lambda a, out: torch.bmm(a, a.mT, out=out),
        "herk": lambda a, out: torch.bmm(a, a.mH, out=out),
    }
    call = calls.get(problem.routine) or getattr(la, f"{problem.routine}_ex")
    members = len(operands[0])
    if problem.routine in ("eigh", "svd"):
        members = min(members, _LOOPED if max(problem.m, problem.n) > 32 else MAX_SPECTRAL)
    return LinalgContender(partial(call, *(operand[:members] for operand in operands)), members)
