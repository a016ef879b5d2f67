"""A device, as the planner sees it."""

from __future__ import annotations

from dataclasses import dataclass, field

from batchgemm_kernels.abi.cpu_table import VECTOR_UNITS, VectorUnit
from batchgemm_kernels.abi.mma_atoms import MmaAtom

MAX_ITEMS = 2**31 - 1  # of a launch: SYCL may hold an id in an int
USUAL_CORE_CACHE, USUAL_LAST_CACHE = 512 << 10, 32 << 20
HOST_ID = "cpu"  # dpnp and PyTorch take it for their CPU too


@dataclass(frozen=True)
class Device:
    """A device that batchgemm can run on. `name`, `id`, `kind` and `has_float64` are public."""

    name: str
    id: str  # for SYCL, the filter string that dpnp's `device=` takes; else "cpu", "cuda:0", "hip:0" and so on
    kind: str  # "cpu", "gpu" or "accelerator"
    has_float64: bool
    compute_units: int = field(repr=False)
    max_group_size: int = field(repr=False)
    local_memory_size: int = field(repr=False)
    vector_unit: VectorUnit = field(default=VECTOR_UNITS[0], repr=False, hash=False)  # this and the caches are a CPU's
    core_cache_size: int = field(default=0, repr=False)
    last_cache_size: int = field(default=0, repr=False)
    architecture: str = field(default="", repr=False)  # whose matrix instructions it has, if any
    sub_group_sizes: tuple[int, ...] = field(default=(), repr=False)
    has_warpgroups: bool = field(default=False, repr=False)  # `wgmma`, which later NVIDIA GPUs lack again
    target: str = field(default="", repr=False)  # what its kernels are compiled for
    rejected_atoms: frozenset[MmaAtom] = field(default=frozenset(), repr=False)  # matrix instructions that it failed at

    @property
    def has_few_registers(self) -> bool:
        """Whether it is a SYCL GPU, whose lanes get 128 registers at most, and only in its narrowest sub-groups."""
        return self.kind == "gpu" and not self.target.startswith(("sm_", "gfx"))

    def __str__(self) -> str:
        return f"{self.name} ({self.id})"
