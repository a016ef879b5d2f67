"""A product with the `matmul` of NumPy or dpnp."""

from __future__ import annotations

from collections.abc import Callable
from types import ModuleType

from .gemm_problems import GemmProblem
from .places import Array


def with_matmul(library: ModuleType, problem: GemmProblem, a: Array, b: Array, c: Array) -> Callable[[], None]:
    """What a user of `matmul` has to write. Its temporaries are allocated ahead."""
    conjugates = [
        library.empty_like(x) if op == "C" and problem.is_complex else None
        for x, op in zip((a, b), problem.ops, strict=True)
    ]
    product = library.empty_like(c) if problem.updates else c

    def run() -> None:
        operands = []
        for x, op, conjugate in zip((a, b), problem.ops, conjugates, strict=True):
            x = x if conjugate is None else library.conj(x, out=conjugate)
            operands.append(x if op == "N" else x.mT)
        library.matmul(*operands, out=product)
        if problem.updates:
            library.subtract(c, product, out=c)

    return run
