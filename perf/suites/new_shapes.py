"""What a call costs on a GPU when its shape, or its batch count, is new. The peer is the array library's `matmul`.

Each call is timed alone, on the wall clock, until its result is there. So the host's planning counts in full. The
generic kernels are loaded beforehand, and the peer has run each product once, since it loads its kernels lazily too.
A shape is new only once in a process, so only the first `figures()` means anything.
"""

from __future__ import annotations

import gc
import statistics
import time
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np

import batchgemm

from ..gemm_problems import real_dtype
from ..machine import Machine
from ..places import Array
from ..platforms import Needs
from ..results import Figure
from ..workload import WrongResultError

SIZES = (
    *(2, 3, 4, 5, 6, 7, 8, 9, 11, 12, 13, 15, 16, 18, 20, 23, 24, 27, 31, 32),
    *(35, 40, 43, 48, 51, 56, 61, 64, 67, 72, 77, 80, 87, 96, 101, 104, 112, 119, 125, 128),
)
TYPES = ("float32", "float64", "complex64", "complex128", "bfloat16")
_CHECKED_MEMBERS = 8  # at each end of a batch that is checked on the host
_OTHER_SIZES = (10, 14, 22, 30, 44, 100)  # These load every generic kernel.
_RECURRING_SIZE, _BATCH_COUNTS = 32, 40


class Seconds(NamedTuple):
    ours: float
    theirs: float


def _label(dtype: str, transposed: bool, statistic: str, peer: str) -> str:
    layout = f"{dtype}, transposed" if transposed else dtype
    return f"{len(SIZES)} squares, {layout}, against {peer}.matmul, {statistic}"


TARGETS = {
    _label(dtype, transposed, statistic, "torch"): "0.7x"
    for dtype in TYPES
    for transposed in (False, True)
    for statistic in ("in total", "geometric mean")
}


def _numbers(machine: Machine, dtype: str) -> Array:
    """The elements of a and of b, with parts between -1 and 1. A race holds the results of all its calls."""
    size = min(machine.working_set // 8, machine.platform.capacity // len(SIZES))
    if machine.platform.library == "dpnp":
        count = size // np.dtype(dtype).itemsize
        parts = np.random.default_rng(0).uniform(-1, 1, (2, 2 * count if dtype.startswith("complex") else count))
        return machine.array(parts.astype(real_dtype(dtype)).view(dtype))
    torch = machine.library
    kind = getattr(torch, dtype)
    numbers = torch.empty(2, size // kind.itemsize, dtype=kind, device="cuda")
    (torch.view_as_real(numbers) if kind.is_complex else numbers).uniform_(-1, 1)
    return numbers


def _operands(numbers: Array, n: int, transposed: bool = False, share: float = 1) -> tuple[Array, Array]:
    batch = int(numbers.shape[1] * share) // (n * n)
    a, b = (elements[: batch * n * n].reshape(batch, n, n) for elements in numbers)
    return (a.mT, b.mT) if transposed else (a, b)


def _is_right_on_the_host(machine: Machine, result: Array, a: Array, b: Array) -> bool:
    """The device may lack float64, so the host checks both ends of the batch."""
    eps, n = np.finfo(a.dtype).eps, a.shape[-1]
    for end in slice(_CHECKED_MEMBERS), slice(-_CHECKED_MEMBERS, None):
        found, left, right = (machine.host(x[end]).astype("complex128") for x in (result, a, b))
        exact = left @ right
        if not (abs(found - exact) <= eps * (abs(exact) + 4 * n * n)).all():
            return False
    return True


def _is_right_in_torch(machine: Machine, result: Array, a: Array, b: Array) -> bool:
    torch = machine.library
    wide = torch.complex128 if a.is_complex() else torch.float64
    n = a.shape[-1]
    exact = a.to(wide) @ b.to(wide)
    eps = torch.finfo(a.dtype).eps
    bound = eps * exact.abs() + 4 * n * n * min(eps, torch.finfo(torch.float32).eps)
    return bool(((result.to(wide) - exact).abs() <= bound).all())


def _timed(machine: Machine, multiply: Callable[[Array, Array], Array], a: Array, b: Array) -> tuple[float, Array]:
    machine.wait()
    start = time.perf_counter()
    result = multiply(a, b)
    machine.wait()
    return time.perf_counter() - start, result


def _race(machine: Machine, products: Iterable[tuple[Array, Array]]) -> list[Seconds]:
    products = list(products)
    results = [machine.library.matmul(a, b) for a, b in products]
    results.clear()  # PyTorch reuses their memory, so no timed call waits for the driver's allocator.
    gc.collect()  # Otherwise a full collection, of a tenth of a second, may fall on one call.
    theirs = [_timed(machine, machine.library.matmul, a, b)[0] for a, b in products]
    ours = [_timed(machine, batchgemm.matmul, a, b) for a, b in products]
    is_right = _is_right_in_torch if machine.platform.library == "PyTorch" else _is_right_on_the_host
    for (_, result), (a, b) in zip(ours, products, strict=True):
        if not is_right(machine, result, a, b):
            n = a.shape[-1]
            raise WrongResultError(f"batchgemm gave a wrong product of {a.dtype} members of {n} x {n}")
    return [Seconds(seconds, peer) for (seconds, _), peer in zip(ours, theirs, strict=True)]


def new_shapes(machine: Machine, dtype: str, transposed: bool) -> list[Seconds]:
    numbers = _numbers(machine, dtype)
    for n in _OTHER_SIZES:
        batchgemm.matmul(*_operands(numbers, n, transposed))
    return _race(machine, (_operands(numbers, n, transposed) for n in SIZES))


def new_batch_counts(machine: Machine, dtype: str) -> list[Seconds]:
    """The shape has its specialised kernel. The batches take from half of the operands' bytes to nearly all."""
    numbers = _numbers(machine, dtype)
    for _ in range(10):
        batchgemm.matmul(*_operands(numbers, _RECURRING_SIZE))
    batchgemm.wait_for_kernels()
    shares = (0.5 + 0.5 * turn / _BATCH_COUNTS for turn in range(_BATCH_COUNTS))
    return _race(machine, (_operands(numbers, _RECURRING_SIZE, share=share) for share in shares))


def _in_total(calls: list[Seconds]) -> float:
    return sum(call.theirs for call in calls) / sum(call.ours for call in calls)


def figures(machine: Machine) -> Iterator[Figure]:
    """Our speed over the peer's."""
    peer = machine.library.__name__
    dtypes = [dtype for dtype in TYPES if hasattr(machine.library, dtype)]  # dpnp has no bfloat16.
    dtypes = [dtype for dtype in dtypes if not machine.platform.obstacle(Needs(dtype))]
    for dtype in dtypes:
        for transposed in False, True:
            calls = new_shapes(machine, dtype, transposed)
            mean = statistics.geometric_mean(call.theirs / call.ours for call in calls)
            yield Figure(_label(dtype, transposed, "in total", peer), _in_total(calls), "x")
            yield Figure(_label(dtype, transposed, "geometric mean", peer), mean, "x")
    for dtype in dtypes:  # These come last, since their shape gets a specialised kernel.
        what = f"{_BATCH_COUNTS} new batch counts, {dtype}, against {peer}.matmul, in total"
        yield Figure(what, _in_total(new_batch_counts(machine, dtype)), "x")
