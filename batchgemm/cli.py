"""The `batchgemm` command."""

from __future__ import annotations

import argparse
import platform
from collections.abc import Sequence
from contextlib import suppress
from importlib import metadata

from rich.console import Console

from batchgemm_kernels.gemm.cpu_table import vector_unit
from batchgemm_kernels.targets import cache
from batchgemm_perf.suites import SUITES

from .backends import devices
from .backends.base import Device
from .backends.opencl_runtime import no_cpu_device_advice


def _kernels_of(device: Device) -> str:
    """Which kernels the device gets, and how far the project has tried them."""
    if device.kind != "cpu":
        return "WideTile kernel; tested on the CPU device only, never run on a SYCL GPU by us"
    unit = vector_unit(device.vector_size).name
    tried = "run and tuned on such a CPU" if unit == "AVX2" else "tested on an AVX2 CPU only, and not tuned"
    return f"{unit} rows; {tried}"


def _info(_: argparse.Namespace, console: Console) -> int:
    versions = [f"Python {platform.python_version()}"]
    for package in "batchgemm", "numpy", "dpnp", "dpctl", "numba-dpex":
        with suppress(metadata.PackageNotFoundError):
            versions.append(f"{package} {metadata.version(package)}")
    console.print(", ".join(versions))
    found = devices()
    for device in found:
        console.print(f"{device}: {device.compute_units} compute units, {'' if device.has_float64 else 'no '}float64")
        console.print(f"  {_kernels_of(device)}")
    if not any(device.kind == "cpu" for device in found):
        console.print(f"No {'SYCL CPU ' if found else ''}device was found. {no_cpu_device_advice()}")
    console.print(_cache_summary())
    return 0 if found else 1


def _cache_summary() -> str:
    entries = cache.entries()
    size = sum(status.st_size for _, status in entries)
    return f"Cache: {len(entries)} kernels, {size / 2**20:.1f} of {cache.SIZE_LIMIT >> 20} MiB, in {cache.folder()}"


def _cache(arguments: argparse.Namespace, console: Console) -> int:
    if arguments.clear:
        cache.clear()
    console.print(_cache_summary())
    return 0


def _bench(arguments: argparse.Namespace, console: Console) -> int:
    from batchgemm_perf.bench import bench

    bench(arguments.suite, arguments.only, console)
    return 0


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="batchgemm", description="Batched matrix products for dpnp and NumPy arrays.")
    commands = parser.add_subparsers(required=True, metavar="command")
    commands.add_parser("info", help="list the devices").set_defaults(run=_info)
    bench = commands.add_parser("bench", help="time and check products beside dpnp, NumPy and LIBXSMM")
    bench.add_argument("--suite", choices=list(SUITES), default="quick", help="the cases to run (default: quick)")
    bench.add_argument(
        "--only", default="", metavar="WORDS", help="keep the cases with these words, as in 'float64 NN'"
    )
    bench.set_defaults(run=_bench)
    cached = commands.add_parser("cache", help="show the cache of compiled kernels")
    cached.add_argument("--clear", action="store_true", help="empty it")
    cached.set_defaults(run=_cache)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    arguments = _parser().parse_args(argv)
    try:
        return int(arguments.run(arguments, Console(highlight=False, markup=False, emoji=False)))
    except (RuntimeError, ValueError, MemoryError, OSError) as error:
        Console(stderr=True, highlight=False, markup=False, emoji=False).print(f"batchgemm: {error}")
        return 1
    except KeyboardInterrupt:
        return 130
