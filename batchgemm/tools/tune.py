"""`batchgemm tune`: dense batches of given shapes, one after another."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

from rich.console import Console
from rich.progress import Progress

from batchgemm_kernels.abi.scalars import SCALAR_TYPES

from ..core.arithmetic import ceil_div
from ..core.device import Device
from ..core.terminal import progress_bar
from ..planning.gemm import tuning_table as table
from ..planning.offline import dense_product
from ..planning.options import Options
from ..runtime.context import Context
from ..tuning.tuner import tune

DEFAULT_TYPES = ("float32", "float64", "complex64", "complex128")
DEFAULT_SHAPES = tuple((n, n, n) for n in (8, 16, 24, 32, 48, 64))
_WORKING_SET = {"cpu": 128 << 20, "gpu": 512 << 20}


def default_types(device: Device) -> list[str]:
    return [name for name in DEFAULT_TYPES if device.has_float64 or SCALAR_TYPES[name].real.size == 4]


def working_set(device: Device) -> int:
    return _WORKING_SET.get(device.kind, 128 << 20)


def members_in(size: int, dtype: str, shape: tuple[int, int, int]) -> int:
    m, n, k = shape
    return ceil_div(size, SCALAR_TYPES[dtype].size * (m * k + k * n + m * n))


def tune_shape(
    context: Context, dtype: str, shape: tuple[int, int, int], ops: str, members: int, again: bool, bar: Progress
) -> None:
    product = dense_product("tune", context.device, dtype, shape, members, ops)
    title = f"{dtype} {'x'.join(map(str, shape))} {ops}, batch {members}"
    if not again and table.is_stored(context.device, product.problem, product.descriptor.options or Options()):
        bar.console.print(f"{title}: already tuned")
        return
    outcome = tune(product, context, bar)
    gain = f"{outcome.speed_up:.2f}x the default: {outcome.description}" if outcome.speed_up > 1 else "the default"
    bar.console.print(f"{title}: of {outcome.tried} candidates, {gain}", soft_wrap=True)


def tune_shapes(
    context: Context,
    dtypes: Sequence[str],
    shapes: Sequence[tuple[int, int, int]],
    ops: str,
    batch: int | None,
    again: bool,
    console: Console,
) -> None:
    device = context.device
    cases = list(itertools.product(dtypes or default_types(device), shapes or DEFAULT_SHAPES))
    console.print(f"Tuning {device} into {table.path()}", soft_wrap=True)
    with progress_bar(console) as bar:
        for dtype, shape in bar.track(cases, description="shapes"):
            tune_shape(context, dtype, shape, ops, batch or members_in(working_set(device), dtype, shape), again, bar)
