"""The CPU's roofline, from probes that are timed between the contenders."""

from __future__ import annotations

import struct
from collections.abc import Callable, Mapping

import numpy as np

from batchgemm.arrays import read_arrays
from batchgemm_kernels.abi.probe_params import FMA_CHAINS, Chains, Triad
from batchgemm_kernels.abi.spec import KernelSpec

from .places import Array

_GROUPS_PER_CORE = 8
_ROUNDS = 200_000
_LEAD = 2048  # bytes


class Roofline:
    def __init__(self, ones: Callable[[int], Array], working_set: int) -> None:
        arrays = {name: ones(working_set // 12) for name in ("a", "b", "out")}
        a, b, out = read_arrays("bench", arrays).values()
        self._arrays, self._out = list(arrays.values()), out
        self._groups = _GROUPS_PER_CORE * out.context.device.compute_units
        vector_size = out.context.device.vector_unit.vector_size
        share = out.layout.nbytes // self._groups // 64 * 64
        self._bytes = 3 * share * self._groups
        self._flops = 2 * FMA_CHAINS * _ROUNDS * self._groups * vector_size // 4
        self.probes = {
            f"triad {lead} {streams}": self._probe(
                "triad", Triad(a.address, b.address, out.address, share, lead, streams)
            )
            for lead, streams in ((0, 0), (_LEAD, 0), (_LEAD, 1))
        }
        self.probes["fma"] = self._probe("fma_chains", Chains(out.address, _ROUNDS))

    def _probe(self, name: str, params: tuple[int, ...]) -> Callable[[], None]:
        out = self._out
        fixed = (("streams", params.streams),) if isinstance(params, Triad) else ()
        spec = KernelSpec(
            f".utility.probes:{name}", (out.context.device.vector_unit.vector_size,), type(params), fixed=fixed
        )
        kernel = out.context.load(spec)

        def run() -> None:
            stream = out.library.stream(out.context, self._arrays)
            out.context.launch(kernel, self._groups, 1, struct.pack(f"<{len(params)}q", *params), stream)
            out.context.finish(stream)

        return run

    def bandwidth(self, seconds: Mapping[str, float]) -> float:
        """Bytes a second, by the best of the triads."""
        return self._bytes / min(seconds[name] for name in self.probes if name != "fma")

    def peak(self, seconds: Mapping[str, float], dtype: str) -> float:
        """Flops a second. A float64 vector has half as many lanes."""
        return self._flops / seconds["fma"] * 32 / np.finfo(dtype).bits
