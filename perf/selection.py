"""From a command line to the suite and the cases that it means."""

from __future__ import annotations

import argparse
import importlib
import shlex
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from .gemm_problems import TYPES, GemmProblem
from .harness import Case, Suite
from .linalg_problems import OUR_CALLS, RECTANGULAR, SOLVERS, LinalgProblem
from .option_types import OP_PAIRS, count, dimensions
from .platforms import Platform
from .results import USER_SUITE
from .suites.gemm import FULL, IRREGULAR, QUICK, GemmCase
from .suites.linalg import LinalgCase

_GEMM_SUITES = {"quick": QUICK, "full": FULL, "irregular": IRREGULAR}
SUITE_NAMES = (
    *(*_GEMM_SUITES, "wide_tile", "linalg", "medium", "general"),
    *("calls", "plans", "scale", "start", "mkl", "fuse", "einsum", "gradients"),
)
_ROUTINES = "gemm", *OUR_CALLS
_MAX_BYTES = 4 << 30  # of a user's operands. The peers and the check take several times as much.
_MAX_FLOPS = 1 << 38  # of one member, whose reference is computed on the host


def suite_named(name: str) -> Suite:
    """Cases from --shape have no summary. Nor has a saved run of a suite that this release does not know."""
    if name not in SUITE_NAMES:
        return Suite(lambda platform: ())
    return _GEMM_SUITES.get(name) or importlib.import_module(f"{__package__}.suites.{name}").SUITE


def add_options(parser: argparse.ArgumentParser, suites: Sequence[str] = SUITE_NAMES) -> None:
    parser.set_defaults(offered_suites=suites)
    add = parser.add_argument_group("choosing the cases").add_argument
    add("--suite", choices=suites, help="default: quick")
    add("--only", default="", metavar="WORDS", help="keep the cases with these words, as in 'float64 NN'")
    devices = "an id that `batchgemm info` lists, or cuda (default: cpu, or a GPU if there is no SYCL CPU device)"
    add("--device", metavar="ID", help=devices)
    add = parser.add_argument_group("cases of your own, in place of a suite").add_argument
    shapes = "M,N,K of a product; else the matrix's N or M,N, or N,N,K for K right-hand sides"
    add("--shape", action="append", type=dimensions, metavar="SHAPE", help=shapes)
    routines = f"one of {', '.join(_ROUTINES)} (default: gemm)"
    add("--routine", action="append", type=str.lower, choices=_ROUTINES, metavar="NAME", help=routines)
    add("--dtype", action="append", type=str.lower, choices=TYPES, metavar="DTYPE", help="default: float64, if it can")
    add("--ops", type=str.upper, choices=OP_PAIRS, metavar="NN", help="a product's transpositions")
    add("--batch", type=count, help="the members (default: enough to overflow the caches)")


def check_options(arguments: argparse.Namespace) -> None:
    if arguments.shape and arguments.suite:
        message = "--shape takes the place of --suite; give one of them."
        if arguments.suite == "linalg":
            message += " For a linalg routine of your own size: --routine solve --shape 12"
        raise ValueError(message)
    for name in "routine", "dtype", "ops", "batch":
        if getattr(arguments, name) and not arguments.shape:
            raise ValueError(f"--{name} needs --shape. To choose among a suite's cases, use --only.")
    if arguments.ops and "gemm" not in (arguments.routine or ["gemm"]):
        raise ValueError(f"--ops is for gemm, and not for {arguments.routine[0]}")


def suite_name(arguments: argparse.Namespace) -> str:
    return USER_SUITE if arguments.shape else arguments.suite or "quick"


def _user_problem(routine: str, dtype: str, shape: tuple[int, ...], ops: str) -> GemmProblem | LinalgProblem:
    given = f"--shape {','.join(map(str, shape))}"
    m, n, k = shape + shape[-1:] * (3 - len(shape))  # The last dimension stands for those that are left out.
    if routine == "gemm":
        if len(shape) == 2:
            raise ValueError(f"{given}: a product needs M,N,K. For one matrix, name a --routine, such as qr.")
        return GemmProblem(dtype, m, n, k, ops)
    if m != n and routine not in RECTANGULAR:
        form = "N, or N,N,K for K right-hand sides" if routine in SOLVERS else "N"
        raise ValueError(f"{given}: {routine} is timed on square matrices; give {form}")
    if len(shape) == 3 and routine in SOLVERS:
        usual = LinalgProblem(routine, n, dtype)
        return usual if k == usual.right_sides else LinalgProblem(routine, n, dtype, nrhs=k)
    if len(shape) == 3 and not m == n == k:
        raise ValueError(f"{given}: {routine} takes one matrix; give {'M,N' if routine in RECTANGULAR else 'N'}")
    return LinalgProblem(routine, n, dtype, rows=None if m == n else m)


def _user_case(problem: GemmProblem | LinalgProblem, batch: int | None) -> Case:
    if (size := problem.traffic * (batch or 1)) > _MAX_BYTES:
        limit = f"and a benchmark takes at most {_MAX_BYTES >> 30} GiB"
        raise ValueError(f"--shape and --batch give {problem} {size / 2**30:.3g} GiB of operands, {limit}")
    if problem.flops > _MAX_FLOPS:
        raise ValueError(f"--shape gives a member {problem.flops:.3g} flops, and the limit is {_MAX_FLOPS:.3g}")
    return GemmCase(problem, batch) if isinstance(problem, GemmProblem) else LinalgCase(problem, batch)


def _user_cases(arguments: argparse.Namespace, platform: Platform) -> list[Case]:
    problems = dict.fromkeys(
        _user_problem(routine, dtype, shape, arguments.ops or "NN")
        for routine in arguments.routine or ["gemm"]
        for dtype in arguments.dtype or [platform.widest_real]
        for shape in arguments.shape
    )
    return [_user_case(problem, arguments.batch) for problem in problems]


def has_words(name: str, only: str) -> bool:
    return set(only.lower().split()) <= set(name.lower().split())


def _advice(arguments: argparse.Namespace, platform: Platform, example: str) -> str:
    only = arguments.only
    routine = next((name for name in OUR_CALLS if name in only.lower().split()), None)
    if routine and arguments.shape:
        return f"To time {routine} on your shape, give --routine {routine}"
    suites = [
        name
        for name in arguments.offered_suites
        if any(has_words(case.keywords, only) for case in suite_named(name).cases(platform))
    ]
    if suites:
        first, *others = suites
        advice = f"Try --suite {first} --only {shlex.quote(only)}"
        return f"{advice} (or --suite {' or '.join(others)})" if others else advice
    if routine:
        return (
            f"Nor has another. Try --suite linalg --only {routine}, or a size of yours: --routine {routine} --shape N"
        )
    return f"Nor has another; a case reads like '{example}'. For a size of your own, use --shape."


class Selection(NamedTuple):
    cases: list[Case]
    skips: list[str]  # a line for each reason that other cases cannot run


def _skips(names: Sequence[str], reason: str) -> str:
    which = names[0] if len(names) == 1 else f"{len(names)} cases, such as {names[0]}"
    return f"Skipped {which}: {reason}."


def runnable(cases: Iterable[Case], platform: Platform) -> Selection:
    by_obstacle: dict[str | None, list[Case]] = {}
    for case in cases:
        by_obstacle.setdefault(platform.obstacle(case.needs), []).append(case)
    skips = [_skips([*map(str, skipped)], reason) for reason, skipped in by_obstacle.items() if reason]
    return Selection(by_obstacle.get(None, []), skips)


def suite_cases(name: str, platform: Platform) -> list[Case]:
    if not (cases := [*suite_named(name).cases(platform)]):
        raise ValueError(f"the {name} suite runs on the CPU and on SYCL devices, and not on {platform.device}")
    return cases


def chosen_cases(arguments: argparse.Namespace, platform: Platform) -> Selection:
    name = suite_name(arguments)
    cases = _user_cases(arguments, platform) if arguments.shape else suite_cases(name, platform)
    source = "--shape" if arguments.shape else f"the {name} suite"
    if not (kept := [case for case in cases if has_words(case.keywords, arguments.only)]):
        advice = _advice(arguments, platform, example=cases[0].keywords)
        raise ValueError(f"no case of {source} has the words {arguments.only!r}. {advice}")
    if not (chosen := runnable(kept, platform)).cases:
        raise ValueError(f"no chosen case of {source} can run. {' '.join(chosen.skips)}")
    return chosen
