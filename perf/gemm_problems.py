"""A member's product: its type, shape and transpositions, and what it costs."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import ml_dtypes
import numpy as np

import batchgemm

TYPES = ("float32", "float64", "complex64", "complex128")


def real_dtype(dtype: str) -> str:
    return {"complex64": "float32", "complex128": "float64"}.get(dtype, dtype)


@dataclass(frozen=True)
class GemmProblem:
    dtype: str
    m: int
    n: int
    k: int
    ops: str = "NN"
    updates: bool = False  # C -= op(A) op(B), in place of C = op(A) op(B)
    kernel: str | None = None  # of `Options`, in place of the planner's choice
    routine = "gemm"

    def __str__(self) -> str:
        name = f"{self.dtype} {self.m}x{self.n}x{self.k} {self.ops}"
        if self.updates:
            name += " update"
        return f"{name} {self.kernel}" if self.kernel else name

    def keywords(self, c: object) -> dict[str, Any]:
        """Those of our `gemm` into `c`."""
        keywords = {"trans_a": self.ops[0], "trans_b": self.ops[1], "out": c}
        if self.updates:
            keywords.update(c=c, alpha=-1, beta=1)
        if self.kernel:
            keywords["options"] = batchgemm.Options(kernel=self.kernel)
        return keywords

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.m, self.n, self.k

    @property
    def is_complex(self) -> bool:
        return self.dtype.startswith("complex")

    @property
    def itemsize(self) -> int:
        return np.dtype(ml_dtypes.bfloat16 if self.dtype == "bfloat16" else self.dtype).itemsize

    @property
    def flops(self) -> int:
        return (8 if self.is_complex else 2) * self.m * self.n * self.k

    @property
    def footprint(self) -> int:
        return self.itemsize * (self.m * self.k + self.k * self.n + self.m * self.n)

    @property
    def traffic(self) -> int:
        """The fewest bytes that one member moves to and from memory."""
        return self.footprint + (self.itemsize * self.m * self.n if self.updates else 0)

    def batch(self, working_set: int) -> int:
        return -(-working_set // self.footprint)
