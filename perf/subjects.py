"""Our own call for a case, on new operands. It uses the public API alone, so that it can time any revision."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import batchgemm

from .linalg_cases import OUR_CALLS, LinalgCase
from .places import Place, Run
from .suites import Case
from .workload import Workload

_WARM_UP_CALLS = 4  # after which a shape is hot
_DISTINCT = 2  # members; a few suffice for a time, and are quick to make


def warm_up(run: Callable[[], Any], calls: int = 0) -> Any:
    """Make a shape hot, with more `calls` if it is small, and return the result of its own kernel."""
    for _ in range(max(calls, _WARM_UP_CALLS)):
        run()
    getattr(batchgemm, "wait_for_kernels", lambda: None)()  # an older revision has waited already
    return run()


def subject(case: Case | LinalgCase, batch: int, place: Place) -> Run:
    """Warmed up, with the last members of its result checked."""
    last = np.arange(batch)[-_DISTINCT:] % _DISTINCT
    if isinstance(case, LinalgCase):
        few = case.operands(_DISTINCT)
        call = partial(OUR_CALLS[case.routine], *(place.repeated(each, batch) for each in few))
        result = warm_up(call)
        results = result if isinstance(result, tuple) else [result]
        case.check([each[last] for each in few], [place.host(each[-_DISTINCT:]) for each in results])
        return place.waiting(call)
    workload = Workload(case, batch * case.footprint, _DISTINCT)
    a, b, c = (place.repeated(each, batch) for each in (workload.a, workload.b, workload.c))
    update = {"c": c, "alpha": -1, "beta": 1} if case.updates else {}
    call = partial(batchgemm.gemm, a, b, trans_a=case.ops[0], trans_b=case.ops[1], out=c, **update)
    warm_up(call)
    c[-_DISTINCT:] = place.array(workload.c[last])
    call()
    workload.check_members("batchgemm", place.host(c[-_DISTINCT:]), last)
    return place.waiting(call)
