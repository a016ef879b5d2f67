"""Our call for a problem, on new operands. It uses only batchgemm's public names, so it can time any revision."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import TypeVar

import numpy as np

import batchgemm

from .gemm_problems import GemmProblem
from .linalg_problems import OUR_CALLS, LinalgProblem
from .places import Array, Place, Run
from .workload import Workload

_WARM_UP_CALLS = 4  # These make a large batch's shape hot.
_DISTINCT = 2  # A few different members suffice for a time, and are quick to make.
_Result = TypeVar("_Result")


def warm_up(run: Callable[[], _Result], calls: int = 0) -> _Result:
    """Make a shape hot, and return the result of its specialised kernel. A small batch needs more `calls`."""
    for _ in range(max(calls, _WARM_UP_CALLS)):
        run()
    if hasattr(batchgemm, "wait_for_kernels"):  # In a revision without it, the calls themselves have waited.
        batchgemm.wait_for_kernels()
    return run()


def linalg_call(problem: LinalgProblem, batch: int, place: Place, distinct: int) -> tuple[Run, list[Array]]:
    """Our call and its operands. It is warmed up, and the last `distinct` members of its result are checked."""
    members = problem.operands(distinct)
    operands = [place.repeated(operand, batch) for operand in members]
    call = partial(OUR_CALLS[problem.routine], *operands)
    result = warm_up(call)
    outputs = result if isinstance(result, tuple) else [result]
    last = np.arange(batch)[-distinct:] % distinct
    problem.check([operand[last] for operand in members], [place.host(output[-distinct:]) for output in outputs])
    return call, operands


def _gemm_call(problem: GemmProblem, batch: int, place: Place) -> Run:
    workload = Workload(problem, batch * problem.footprint, _DISTINCT)
    a, b, c = (place.repeated(operand, batch) for operand in (workload.a, workload.b, workload.c))
    call = partial(batchgemm.gemm, a, b, **problem.keywords(c))
    warm_up(call)
    last = np.arange(batch)[-_DISTINCT:] % _DISTINCT
    c[-_DISTINCT:] = place.array(workload.c[last])
    call()
    workload.check_members("batchgemm", place.host(c[-_DISTINCT:]), last)
    return call


def subject(problem: GemmProblem | LinalgProblem, batch: int, place: Place) -> Run:
    """Our call, ready for `place.sample`. It is warmed up, and the last members of its result are checked."""
    if isinstance(problem, GemmProblem):
        return place.timeable(_gemm_call(problem, batch, place))
    call, _ = linalg_call(problem, batch, place, _DISTINCT)
    return place.timeable(call)
