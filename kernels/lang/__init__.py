"""The vocabulary that kernels are written in.

Its words emit LLVM IR that suits every target, or call a function by name whose body the target spells.
Importing it imports Numba, so only the compiler process does.
"""

from . import records  # noqa: F401  (registers attribute access)
from .arithmetic import (
    element,
    fma,
    from_bits,
    imag_parts,
    maximum,
    minimum,
    multiply_add,
    real_parts,
    signs,
    splat,
    split,
    sum_elements,
    swap_parts,
    transpose,
    zero,
)
from .conversion import convert
from .functions import device
from .groups import barrier, group_id, lane_id, local_id
from .loops import unrolled
from .memory import (
    await_copies,
    commit_copies,
    copy_async,
    counters,
    gather,
    load,
    load_first,
    local_memory,
    parts_of,
    pointer,
    prefetch,
    registers,
    retyped,
    scatter,
    scratch,
    store,
    store_first,
    stream,
    stream_fence,
)
from .types import LOCAL, Pointer, Record, Registers, Vector

__all__ = [
    "LOCAL",
    "Pointer",
    "Record",
    "Registers",
    "Vector",
    "await_copies",
    "barrier",
    "commit_copies",
    "convert",
    "copy_async",
    "counters",
    "device",
    "element",
    "fma",
    "from_bits",
    "gather",
    "group_id",
    "imag_parts",
    "lane_id",
    "load",
    "load_first",
    "local_id",
    "local_memory",
    "maximum",
    "minimum",
    "multiply_add",
    "parts_of",
    "pointer",
    "prefetch",
    "real_parts",
    "registers",
    "retyped",
    "scatter",
    "scratch",
    "signs",
    "splat",
    "split",
    "store",
    "store_first",
    "stream",
    "stream_fence",
    "sum_elements",
    "swap_parts",
    "transpose",
    "unrolled",
    "zero",
]
