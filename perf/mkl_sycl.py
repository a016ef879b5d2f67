"""oneMKL's strided `gemm_batch` on dpnp arrays, from the library that dpnp has loaded.

It has only a C++ interface, which we call by the x86-64 ABI. An exception would end the process, so a product must
first have run through dpnp, which calls the same function and catches them.
"""

from __future__ import annotations

import ctypes
import re
from collections.abc import Callable
from ctypes import byref, c_byte, c_int64, c_void_p
from functools import cache
from pathlib import Path

import dpctl
import dpnp
import numpy as np
from dpctl.utils import SequentialOrderManager

from .gemm_problems import GemmProblem
from .places import Array, Run

# These mangled names spell out every parameter, so a release with another signature does not have them.
_PREFIX = "_ZN6oneapi3mkl4blas9row_major10gemm_batchERN4sycl3_V15queueENS0_9transposeES7_lllNS0_16value_or_pointerI"
_SUFFIXES = {
    "float32": "fEEPKfllSB_llS9_PflllRKSt6vectorINS4_5eventESaISE_EE",
    "float64": "dEEPKdllSB_llS9_PdlllRKSt6vectorINS4_5eventESaISE_EE",
    "complex64": "St7complexIfEEEPKSA_llSD_llSB_PSA_lllRKSt6vectorINS4_5eventESaISG_EE",
    "complex128": "St7complexIdEEEPKSA_llSD_llSB_PSA_lllRKSt6vectorINS4_5eventESaISG_EE",
}
_TRANSPOSES = {"N": 0, "T": 1, "C": 3}
_EVENT_SIZE = 16  # A sycl::event is one shared pointer.
_MAX_MEMBERS = 4096 * 4096 - 2  # oneMKL throws for more, so dpnp cuts a batch here too.


@cache
def functions() -> dict[str, Callable[..., object]]:
    """The function for each type. There is none if the library is not as we know it."""
    for path in re.findall(r"(?<= )/.*/libmkl_sycl_blas\.so[.\d]*$", Path("/proc/self/maps").read_text(), re.MULTILINE):
        library = ctypes.CDLL(path)
        if all(hasattr(library, _PREFIX + suffix) for suffix in _SUFFIXES.values()):
            return {dtype: getattr(library, _PREFIX + suffix) for dtype, suffix in _SUFFIXES.items()}
    return {}


def _scalar(value: int, problem: GemmProblem) -> ctypes.Structure:
    """oneMKL's `value_or_pointer`, with no pointer."""
    real = np.ctypeslib.as_ctypes_type(np.finfo(problem.dtype).dtype)
    parts = ("real", "imag") if problem.is_complex else ("real",)
    fields = [*((part, real) for part in parts), ("pointer", c_void_p)]
    scalar: ctypes.Structure = type("Scalar", (ctypes.Structure,), {"_fields_": fields})(value)
    return scalar


def _submit(function: Callable[..., object], queue: dpctl.SyclQueue, arguments: tuple[object, ...]) -> None:
    """dpnp's queues are out of order, so the call joins the chain of events that dpnp keeps."""
    order = SequentialOrderManager[queue]
    earlier = order.submitted_events
    borrowed = b"".join(ctypes.string_at(event.addressof_ref(), _EVENT_SIZE) for event in earlier)
    events = ctypes.create_string_buffer(borrowed)
    end = ctypes.addressof(events) + len(borrowed)
    vector = (c_void_p * 3)(ctypes.addressof(events), end, end)
    done = dpctl.SyclEvent()  # The function builds its result in this one's place, which leaks an empty event.
    function(c_void_p(done.addressof_ref()), c_void_p(queue.addressof_ref()), *arguments, byref(vector))
    order.add_event_pair(done, done)


def gemm(problem: GemmProblem, a: Array, b: Array, c: Array) -> Run:
    """The stacks must be dense and row-major, and must live until the queue is done. The run does not wait."""
    alpha, beta = (_scalar(value, problem) for value in ((-1, 1) if problem.updates else (1, 0)))
    shared = *(c_byte(_TRANSPOSES[op]) for op in problem.ops), *map(c_int64, problem.shape), alpha

    def stack(x: Array, first: int) -> tuple[c_void_p, c_int64, c_int64]:
        _, rows, cols = x.shape
        return c_void_p(dpnp.get_usm_ndarray(x[first])._pointer), c_int64(cols), c_int64(rows * cols)

    calls = []
    for first in range(0, len(c), _MAX_MEMBERS):
        members = c_int64(min(len(c) - first, _MAX_MEMBERS))
        calls.append((*shared, *stack(a, first), *stack(b, first), beta, *stack(c, first), members))
    function = functions()[problem.dtype]

    def run() -> object:
        for arguments in calls:
            _submit(function, c.sycl_queue, arguments)
        return a, b  # The run holds only their addresses otherwise.

    return run
