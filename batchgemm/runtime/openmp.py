"""Launches on the OpenMP threads of an array library.

Those spin for milliseconds after the library's own work, and would take half of each core from our workers.
"""

from __future__ import annotations

import ctypes
import os
from collections.abc import Callable
from ctypes import c_char_p, c_int64, c_uint, c_void_p

from batchgemm_kernels.abi.thread_pool import LINE, TeamLaunch


class OpenMpTeam:
    def __init__(self, library: str, size: Callable[[], int]) -> None:
        """`library` is the path of a shared object that uses OpenMP, and `size` gives the threads that it would use."""
        self._size = size
        self._parallel = getattr(ctypes.CDLL(library), "GOMP_parallel", None)  # LLVM's and Intel's have it too.
        if self._parallel:
            self._parallel.argtypes, self._parallel.restype = (c_void_p, c_void_p, c_uint, c_uint), None
        os.register_at_fork(after_in_child=self._forget)

    def _forget(self) -> None:
        """GNU's threads hang a forked child."""
        self._parallel = None

    def __bool__(self) -> bool:
        return self._parallel is not None

    def run(self, member: int, kernel: int, groups: int, params: bytes, max_threads: int) -> None:
        """`member` is the address of `team_member`. The whole team comes, since another size would rebuild it."""
        assert self._parallel is not None
        size = self._size()
        shares = min(size, max_threads, groups)
        counters = ctypes.create_string_buffer((shares + 1) * LINE)
        address = c_int64.from_buffer(c_char_p(params)).value
        launch = (c_int64 * len(TeamLaunch._fields))(ctypes.addressof(counters), shares, kernel, address, groups)
        self._parallel(member, launch, size, 0)
