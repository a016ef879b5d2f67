"""`batchgemm selftest`: every MMA atom and tile config of a device, against exact products."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from rich.console import Console
from rich.progress import track

from batchgemm_kernels.abi.architectures import ARCHITECTURES
from batchgemm_kernels.abi.mma_atoms import MmaAtom, atoms_of
from batchgemm_kernels.abi.mma_table import PRESETS, WARPGROUP_PRESETS
from batchgemm_kernels.abi.scalars import SCALAR_TYPES

from ..call.exact_products import product_on, small_integers
from ..core.device import Device
from ..planning.gemm.mma_configs import untuned_configs
from ..planning.gemm.wide_configs import cut_rows, generic_tiles_for, rows_for
from ..planning.options import Options, Pinned
from ..runtime.context import Context

_TYPES = ("float32", "float64", "complex64", "complex128")
_BATCH = 5
_LONG_K = 200  # several K blocks, and then part of one
_ODD_SIZES = ((3, 3, 3), (9, 1, 4), (15, 15, 15), (27, 27, 27), (201, 23, 57), (20, 20, 700))


class Check(NamedTuple):
    name: str
    dtype: str
    size: tuple[int, int, int]
    options: Options
    pinned: Pinned = Pinned()
    specialise: bool = False


def _atom_checks(atom: MmaAtom, emulate: str | None) -> Iterator[Check]:
    options = Options(engine="matrix", tf32=atom.reduces_precision, emulate=emulate)
    for dtype, scalar in SCALAR_TYPES.items():
        if scalar.real != atom.operand:
            continue
        yield Check(f"{atom.instruction}, generic kernel", dtype, (37, 35, 70), options, Pinned(atom))
        if atom.has_run_on_hardware:
            continue
        for config in untuned_configs(atom, scalar.accumulator):
            name = f"{atom.instruction}, {config.m} x {config.n} in teams of {config.team[0]} x {config.team[1]}"
            size = config.m + 8, config.n + 16, 80
            yield Check(name, dtype, size, options, Pinned(atom, config), specialise=True)


def _wide_tile_checks(device: Device, dtype: str) -> Iterator[Check]:
    scalar = SCALAR_TYPES[dtype]
    for tile in generic_tiles_for(device, scalar):
        size = tile.m + 3, tile.n + 5, 37
        yield Check(f"WideTile {tile.m} x {tile.n}, generic kernel", dtype, size, Options(tile=tile))
    for row in rows_for(device, scalar):
        size = row.m, row.n, _LONG_K
        for tile in cut_rows((row,), size, scalar, device.local_memory_size)[:1]:
            name = f"WideTile {row.m} x {row.n} of {row.members} in {row.thread_m} x {row.thread_n}"
            yield Check(name, dtype, size, Options(tile=tile), specialise=True)
    for size in _ODD_SIZES:
        yield Check(f"WideTile cut to {size}", dtype, size, Options(kernel="wide_tile"), specialise=True)


def _nvidia_checks(device: Device, emulate: str | None) -> Iterator[Check]:
    options = Options(emulate=emulate)
    for dtype, presets in PRESETS.items():
        yield from (Check(f"preset {size}", dtype, size, options, specialise=True) for size in presets)
        yield from (Check(f"cut to {size}", dtype, size, options, specialise=True) for size in _ODD_SIZES[-2:])
    for config, _, _ in WARPGROUP_PRESETS if device.has_warpgroups and not emulate else ():
        size = config.m + 8, config.n + 16, 328
        yield Check(
            f"wgmma, {config.m} x {config.n}", "bfloat16", size, options, Pinned(config=config), specialise=True
        )


def checks_of(device: Device, emulate: str | None = None) -> Iterator[Check]:
    family = ARCHITECTURES.get(emulate or device.architecture)
    has_float64 = device.has_float64 and (family is None or family.has_float64)
    types = [name for name in _TYPES if has_float64 or SCALAR_TYPES[name].real.size == 4]
    for atom in atoms_of(family.name if family else ""):
        if atom.accumulator == atom.operand.accumulator:  # An atom with narrower sums serves no product.
            yield from _atom_checks(atom, emulate)
    if family and family.vendor == "nvidia":
        yield from _nvidia_checks(device, emulate)
    elif device.kind == "cpu" and not emulate:
        for dtype in types:
            for name, size in ("vector_tile", (37, 35, 300)), ("dot", (9, 1, 70)), ("batch_lanes", (2, 2, 2)):
                yield Check(name, dtype, size, Options())
    else:
        for dtype in types:
            yield from _wide_tile_checks(device, dtype)


def _outcome(context: Context, check: Check) -> str:
    a, b = small_integers(check.dtype, 4 * _BATCH if max(check.size) < 8 else _BATCH, *check.size)
    try:
        result = product_on(context, a, b, check.options, check.pinned, check.specialise)
    except Exception as error:  # whatever a driver does belongs in the report
        return f"FAILED: {error}"
    wrong = np.argwhere(result != a.astype(complex) @ b.astype(complex))
    return f"WRONG: {len(wrong)} of {result.size} elements, the first at {wrong[0].tolist()}" if len(wrong) else "ok"


def title_of(check: Check) -> str:
    return f"{check.dtype} {check.name}"


def printed_outcome(context: Context, check: Check, console: Console) -> str:
    """It is "ok", or else says what went wrong."""
    outcome = _outcome(context, check)
    console.print(f"  {title_of(check)}: {outcome}", soft_wrap=True)
    return outcome


def selftest(context: Context, only: str, emulate: str | None, console: Console) -> bool:
    """Print a line for each check as it ends, so that a crash leaves the ones before it."""
    device = context.device
    checks = [check for check in checks_of(device, emulate) if all(word in title_of(check) for word in only.split())]
    if not checks:
        raise ValueError(f"no check of {device} has the words {only!r}")
    console.print(f"{device}: target {device.target}, sub-groups of {device.sub_group_sizes}", end=", ")
    emulation = f"; emulating {emulate}" if emulate else ""
    console.print(f"{device.local_memory_size} bytes of local memory{emulation}")
    passed = 0
    for check in track(checks, "checking", console=console, transient=True):
        passed += printed_outcome(context, check, console) == "ok"
    console.print(f"{passed} of {len(checks)} checks passed")
    return passed == len(checks)
