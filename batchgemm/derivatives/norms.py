"""The derivatives of norms. Where a norm has a corner, they are its smallest subgradient."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from .. import linalg
from ..tracing.views import reshaped
from .algebra import called
from .sweep import Shares, Stage, routine_rule


def _of_vectors(a: Any, norm: Any, cotangent: Any, order: float) -> Shares:
    """The norm and its cotangent broadcast against a."""
    safe = np.where(norm == 0, 1, norm)
    if order == 2:
        yield a, a / safe * np.where(norm == 0, 0, cotangent)
    elif order == 1:
        yield abs(a), np.broadcast_to(cotangent, a.shape)
    elif order:
        sizes = abs(a)
        yield sizes, np.where(sizes == 0, 0, np.where(sizes == 0, 1, sizes / safe) ** (order - 1)) * cotangent


@routine_rule("norm", "linalg.norm")
def _norm(stage: Stage, order: Any, *_: object) -> Shares:
    a, rank = stage.inputs["a"], stage.ranks["a"]
    batch = a.shape[: a.ndim - rank]
    norm, cotangent = (reshaped(each["norm"], batch) for each in (stage.results, stage.cotangents))
    if order in (None, "fro", "f") or (rank == 1 and not math.isinf(order)):
        norm, cotangent = (reshaped(each, batch + (1,) * rank) for each in (norm, cotangent))
        yield from _of_vectors(a, norm, cotangent, order=2 if isinstance(order, str | None) else float(order))
        return
    if rank == 1:
        sizes = abs(a)
    elif order in (2, -2, "nuc"):
        (sizes,) = called(linalg.svdvals, a, check_finite=False)
    else:
        sizes = abs(a).sum(-2 if abs(order) == 1 else -1)
    yield sizes.sum(-1) if order == "nuc" else sizes.max(-1) if order > 0 else sizes.min(-1), cotangent
