"""From a command line to the cases that it means."""

from __future__ import annotations

import argparse
from collections.abc import Sequence
from typing import NamedTuple, TypeVar

from .linalg_cases import WORKING_SETS, LinalgCase, all_cases
from .option_types import OP_PAIRS, count, shape
from .suites import CUDA_SUITES, SUITES, TYPES, Case

_MOST_BYTES = 4 << 30  # of a user's operands; the peers and the check take several times as much
_MOST_FLOPS = 1 << 38  # of one member, whose reference is computed on the host
_Named = TypeVar("_Named")


class Chosen(NamedTuple):
    case: Case | LinalgCase
    given_batch: int | None = None

    def __str__(self) -> str:
        return f"{self.case} batch {self.given_batch}" if self.given_batch else str(self.case)

    def batch(self, working_set: int, on_a_gpu: bool) -> int:
        return self.given_batch or self.case.batch(
            WORKING_SETS[on_a_gpu] if isinstance(self.case, LinalgCase) else working_set
        )


def add_options(parser: argparse.ArgumentParser, suites: Sequence[str] = ()) -> None:
    add = parser.add_argument_group("choosing the cases").add_argument
    add("--suite", choices=[*SUITES, "linalg", *suites], help="default: quick")
    add("--only", default="", metavar="WORDS", help="keep the cases with these words, as in 'float64 NN'")
    add("--shape", action="append", type=shape, metavar="M,N,K", help="a product of your own, in place of a suite")
    add("--dtype", action="append", choices=TYPES, metavar="DTYPE", help="its type (default: float64)")
    add("--ops", choices=OP_PAIRS, metavar="NN", help="its transpositions")
    add("--batch", type=count, help="its members (default: enough to overflow the caches)")
    add("--device", choices=["cpu", "cuda"], help="default: the SYCL CPU device, or without it a GPU")


def check_options(arguments: argparse.Namespace) -> None:
    if arguments.shape and arguments.suite:
        raise ValueError("--shape takes the place of --suite; give one of them")
    for name in "dtype", "ops", "batch":
        if getattr(arguments, name) and not arguments.shape:
            raise ValueError(f"--{name} needs --shape. To choose among a suite's cases, use --only.")


def with_words(named: dict[_Named, str], only: str, suite: str) -> list[_Named]:
    if not (kept := [item for item, name in named.items() if set(only.split()) <= set(name.split())]):
        example = next(iter(named.values()))
        raise ValueError(f"no case of the {suite} suite has the words {only!r}; a case reads like '{example}'")
    return kept


def _own(arguments: argparse.Namespace) -> list[Chosen]:
    dtypes, ops, batch = arguments.dtype or ["float64"], arguments.ops or "NN", arguments.batch
    cases = [Case(dtype, m, n, k, ops) for dtype in dtypes for m, n, k in arguments.shape]
    for case in cases:
        if (size := case.footprint * (batch or 1)) > _MOST_BYTES:
            limit = f"and a benchmark takes at most {_MOST_BYTES >> 30} GiB"
            raise ValueError(f"--shape and --batch give {case} {size / 2**30:.3g} GiB of operands, {limit}")
        if case.flops > _MOST_FLOPS:
            raise ValueError(f"--shape gives a member {case.flops:.3g} flops, and the limit is {_MOST_FLOPS:.3g}")
    return [Chosen(case, batch) for case in cases]


def chosen_cases(arguments: argparse.Namespace, on_a_gpu: bool) -> list[Chosen]:
    suite = suite_name(arguments)
    if suite == "linalg":
        return with_words({Chosen(case): f"{case} {group}" for case, group in all_cases()}, arguments.only, suite)
    every = _own(arguments) if arguments.shape else map(Chosen, (CUDA_SUITES if on_a_gpu else SUITES)[suite])
    return with_words({each: str(each) for each in every}, arguments.only, suite)


def suite_name(arguments: argparse.Namespace) -> str:
    return "own" if arguments.shape else arguments.suite or "quick"
