"""Plans without arrays: for the tuner, and for a device that is not here, so that its code can be compiled and read."""

from __future__ import annotations

from collections.abc import Callable

from batchgemm_kernels.abi.architectures import ARCHITECTURES
from batchgemm_kernels.abi.cpu_table import VECTOR_UNITS

from ..core.device import HOST_ID, USUAL_CORE_CACHE, USUAL_LAST_CACHE, Device
from ..core.dtypes import dtype_named
from ..core.layout import dense_layout
from ..core.scalars import scalar_kind
from .gemm.descriptor import GemmDescriptor
from .gemm.promotion import product_types
from .gemm.step import GemmStep
from .options import Options, Pinned

_LARGE_BATCH = 1 << 16


def offline_device(target: str) -> Device:
    """For an architecture, or for a host with the vector unit of this name."""
    if unit := next((unit for unit in VECTOR_UNITS if unit.name == target), None):
        return Device(
            name=target,
            id=HOST_ID,
            kind="cpu",
            has_float64=True,
            compute_units=1,
            max_group_size=1,
            local_memory_size=0,
            vector_unit=unit,
            core_cache_size=USUAL_CORE_CACHE,
            last_cache_size=USUAL_LAST_CACHE,
            target=unit.target,
        )
    family = ARCHITECTURES[target]
    return Device(
        name=target,
        id="cuda" if family.vendor == "nvidia" else target,
        kind=family.kind,
        has_float64=family.has_float64,
        compute_units=1,
        max_group_size=1024,
        local_memory_size=family.local_memory_size,
        architecture=target,
        sub_group_sizes=family.sub_group_sizes,
        has_warpgroups=target == "sm_90",
        target=target,
    )


def offline_product(
    target: str,
    dtype: str,
    shape: tuple[int, int, int],
    ops: str = "NN",
    options: Options | None = None,
    pinned: Pinned | None = None,
) -> GemmStep:
    """For a large batch of dense, row-major members."""
    return dense_product("compile", offline_device(target), dtype, shape, _LARGE_BATCH, ops, options, pinned)


def dense_product(
    routine: str,
    device: Device,
    dtype: str,
    shape: tuple[int, int, int],
    batch: int,
    ops: str = "NN",
    options: Options | None = None,
    pinned: Pinned | None = None,
    *,
    out_dtype: str | None = None,
    work_group_device: Callable[[], Device] | None = None,
) -> GemmStep:
    (m, n, k), op_a, op_b = shape, ops[0], ops[1]
    operand, result = dtype_named(dtype), dtype_named(out_dtype or dtype)
    types = product_types(routine, (("a", operand), ("b", operand), ("out", result)))
    if types.result.real.name == "float64" and not device.has_float64:
        raise TypeError(f"{routine}: this product needs float64, which {device} lacks. Use float32 or complex64.")
    descriptor = GemmDescriptor(
        routine,
        device,
        a=dense_layout((batch, m, k) if op_a == "N" else (batch, k, m), operand),
        b=dense_layout((batch, k, n) if op_b == "N" else (batch, n, k), operand),
        c=None,
        out=dense_layout((batch, m, n), result),
        op_a=op_a,
        op_b=op_b,
        alpha=scalar_kind(1),
        beta=scalar_kind(0),
        types=types,
        options=options,
    )
    return GemmStep(descriptor, work_group_device, pinned=pinned)
