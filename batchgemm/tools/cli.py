"""The `batchgemm` command."""

from __future__ import annotations

import argparse
from collections.abc import Sequence
from functools import partial

from rich.console import Console

from batchgemm_kernels.abi.architectures import ARCHITECTURES
from batchgemm_kernels.abi.cpu_table import VECTOR_UNITS
from batchgemm_kernels.abi.scalars import SCALAR_TYPES
from batchgemm_kernels.compiler import cache
from batchgemm_kernels.compiler.listings import listing
from batchgemm_perf import command as bench
from batchgemm_perf.option_types import OP_PAIRS, count, file_path, shape
from batchgemm_perf.provenance import installed_version, versions
from batchgemm_perf.saved import UnusableFileError
from batchgemm_perf.selection import SUITE_NAMES

from ..core.device import HOST_ID
from ..core.terminal import plain_console
from ..planning.offline import offline_device, offline_product
from ..planning.options import Options
from ..runtime import context_named, devices
from ..runtime.opencl_runtime import no_cpu_device_advice
from .filling import fill
from .info import description
from .precompile import BLAS_TYPES
from .report import DEFAULT_SUITES, write_report
from .selftest import selftest
from .tune import tune_shapes
from .tuning_overview import users_table


def _versions() -> str:
    return ", ".join(f"{name} {version}" for name, version in versions().items())


def _info(_: argparse.Namespace, console: Console) -> int:
    console.print(_versions())
    found = devices()
    for device in found:
        console.print(*description(device), sep="\n", soft_wrap=True)
    if not any(device.kind == "cpu" and device.id != HOST_ID for device in found):
        console.print(f"No SYCL CPU device was found; NumPy arrays need none. {no_cpu_device_advice()}")
    console.print(*users_table(found), _cache_summary(), sep="\n", soft_wrap=True)
    return 0 if found else 1


def _cache_summary() -> str:
    entries = cache.entries()
    size = sum(status.st_size for _, status in entries)
    return f"Cache: {len(entries)} entries, {size / 2**20:.1f} of {cache.SIZE_LIMIT >> 20} MiB, in {cache.folder()}"


def _cache(arguments: argparse.Namespace, console: Console) -> int:
    if not arguments.fill and (arguments.device or arguments.target or arguments.dtype or arguments.shape):
        raise ValueError("--device, --target, --dtype and --shape say what --fill compiles, and need it")
    if arguments.clear:
        cache.clear()
    if arguments.fill:
        chosen = [context_named(name).device for name in arguments.device] + [*map(offline_device, arguments.target)]
        for index, device in enumerate(chosen or devices()):
            is_here = not chosen or index < len(arguments.device)
            fill(device, is_here, arguments.dtype or BLAS_TYPES, arguments.shape, console)
    console.print(_cache_summary())
    return 0


def _compile(arguments: argparse.Namespace, _: Console) -> int:
    options = Options(engine=arguments.engine, tf32=arguments.tf32)
    launch = offline_product(arguments.target, arguments.dtype, arguments.shape, arguments.ops, options).launch(True)
    code = listing(launch.spec, arguments.target)
    print(code.assembly)
    print(f"// {launch.description}")
    print(f"// {launch.spec.group_size} work-items and {launch.spec.local_size} bytes of local memory in a group")
    if code.registers:
        unit = "bytes" if arguments.target.startswith("sm_") else "registers"
        print(f"// {code.registers} registers, {code.spilled} {unit} spilled, {code.stack} bytes of stack")
    else:
        print(f"// Registers and spills need a ptxas that knows {arguments.target} (pip install nvidia-cuda-nvcc).")
    return 0


def _selftest(arguments: argparse.Namespace, console: Console) -> int:
    console.print(_versions())
    # The host would only hand emulated kernels to the SYCL CPU device.
    every = (device.id for device in devices() if not (arguments.emulate and device.id == HOST_ID))
    names = [arguments.device] if arguments.device else list(every)
    if not names:
        raise RuntimeError(f"no device was found. {no_cpu_device_advice()}")
    passed = [selftest(context_named(name), arguments.only, arguments.emulate, console) for name in names]
    return 0 if all(passed) else 1


def _a_gpu_or_the_host() -> str:
    return next((found.id for found in devices() if found.kind != "cpu"), HOST_ID)


def _report(arguments: argparse.Namespace, console: Console) -> int:
    device_id = arguments.device or _a_gpu_or_the_host()
    return 0 if write_report(device_id, arguments.suite, arguments.only, arguments.output, console) else 1


def _tune(arguments: argparse.Namespace, console: Console) -> int:
    context = context_named(arguments.device or _a_gpu_or_the_host())
    tune_shapes(context, arguments.dtype, arguments.shape, arguments.ops, arguments.batch, arguments.again, console)
    return 0


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="batchgemm", description="Batched linear algebra on CPUs and GPUs.")
    parser.add_argument("--version", action="version", version=f"batchgemm {installed_version()}")
    numeric = [name for name in SCALAR_TYPES if name != "bool"]
    commands = parser.add_subparsers(required=True, metavar="command")
    commands.add_parser("info", help="list the devices, what runs on them, and what is tuned").set_defaults(run=_info)
    bench.add_options(commands.add_parser("bench", help="time and check routines beside the vendors' libraries"))
    code = commands.add_parser("compile", help="print the kernel that a GPU would get; no GPU is needed")
    gpus = [name for name, family in ARCHITECTURES.items() if family.kind == "gpu"]
    code.add_argument("--target", required=True, choices=gpus)
    code.add_argument("--dtype", required=True, choices=numeric, metavar="DTYPE")
    code.add_argument("--shape", required=True, type=shape, metavar="M,N,K")
    code.add_argument("--ops", default="NN", choices=OP_PAIRS, metavar="NN")
    code.add_argument("--engine", default="auto", choices=["auto", "fpu", "matrix"])
    code.add_argument("--tf32", action="store_true")
    code.set_defaults(run=_compile)
    test = commands.add_parser("selftest", help="check every matrix instruction and tile config, and print a report")
    test.add_argument("--device", metavar="ID", help="one of the ids that `info` lists (default: all)")
    test.add_argument("--only", default="", metavar="WORDS", help="keep the checks with these words, as in 'int8'")
    test.add_argument("--emulate", choices=list(ARCHITECTURES), help="check this architecture's rows, emulated")
    test.set_defaults(run=_selftest)
    tune = commands.add_parser("tune", help="time candidate kernels, and keep the winners for later calls")
    a_device = "one of the ids that `info` lists (default: a GPU, if there is one)"
    tune.add_argument("--device", metavar="ID", help=a_device)
    tune.add_argument("--dtype", action="append", choices=numeric, metavar="DTYPE", help="default: the four BLAS types")
    tune.add_argument("--shape", action="append", type=shape, metavar="M,N,K", help="default: squares from 8 to 64")
    tune.add_argument("--ops", default="NN", choices=OP_PAIRS, metavar="NN")
    tune.add_argument("--batch", type=count, help="default: enough members to overflow the caches")
    tune.add_argument("--again", action="store_true", help="also time the shapes that the table has")
    tune.set_defaults(run=_tune)
    report = commands.add_parser("report", help="write a device's selftest, benchmarks and tuning to a file to send us")
    report.add_argument("--device", metavar="ID", help=a_device)
    report.add_argument(
        "--output", type=file_path, default="batchgemm-report.json", metavar="FILE", help="default: %(default)s"
    )
    suites = f"may be repeated (default: {', '.join(DEFAULT_SUITES)})"
    report.add_argument("--suite", action="append", default=[], choices=SUITE_NAMES, help=suites)
    report.add_argument(
        "--only", default="", metavar="WORDS", help="keep the checks, cases and shapes with these words"
    )
    report.set_defaults(run=_report)
    cached = commands.add_parser("cache", help="show, empty or fill the cache of compiled kernels")
    cached.add_argument("--clear", action="store_true", help="empty it")
    cached.add_argument("--fill", action="store_true", help="compile the generic kernels now, so that no call waits")
    add = partial(cached.add_argument_group("what --fill compiles; each may be repeated").add_argument, action="append")
    add("--device", default=[], metavar="ID", help="one of the ids that `info` lists (default: all)")
    add("--target", default=[], choices=[*(unit.name for unit in VECTOR_UNITS), *gpus], help="one that is not here")
    add("--dtype", choices=numeric, metavar="DTYPE", help="default: the four BLAS types")
    add("--shape", default=[], type=shape, metavar="M,N,K", help="also its own kernels, and those of linalg for M x N")
    cached.set_defaults(run=_cache)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    arguments = _parser().parse_args(argv)
    try:
        return int(arguments.run(arguments, plain_console()))
    except (RuntimeError, ValueError, TypeError, MemoryError, OSError) as error:
        plain_console(stderr=True).print(f"batchgemm: {error}", soft_wrap=True)
        return 2 if isinstance(error, UnusableFileError) else 1
    except KeyboardInterrupt:
        return 130
