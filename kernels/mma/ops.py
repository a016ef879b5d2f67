"""Matrix instructions as data. An op wraps exactly one instruction: C += A B, across a sub-group."""

from __future__ import annotations

from dataclasses import dataclass

from ..scalars import SCALARS, Scalar
from .layout import Layout, log2

ARCHITECTURES = ("sm_70", "sm_75", "sm_80", "sm_90")  # a GPU gets the last that it has reached


@dataclass(frozen=True)
class Op:
    instruction: str  # empty for plain FMA
    architectures: tuple[str, ...]
    operand: Scalar  # of A and B
    accumulator: Scalar
    m: int
    n: int
    k: int
    a: Layout  # over the axes m and k
    b: Layout  # k and n
    c: Layout  # m and n
    transforms: str = "none"  # a key of `transforms.TRANSFORMS`
    reduces_precision: bool = False  # so it is only chosen when the caller asks

    def __post_init__(self) -> None:
        m, n, k = self.m, self.n, self.k
        if not (self.a.covers(m=m, k=k) and self.b.covers(k=k, n=n) and self.c.covers(m=m, n=n)):
            raise ValueError(f"{self.name}: a layout does not cover its matrix exactly")
        if not len(self.a.lane) == len(self.b.lane) == len(self.c.lane):
            raise ValueError(f"{self.name}: its layouts disagree about the number of lanes")

    @property
    def wave(self) -> int:
        return 1 << len(self.c.lane)

    @property
    def name(self) -> str:
        return f"m{self.m}n{self.n}k{self.k}.{self.operand}"


def fma_op(accumulator: Scalar, m: int, n: int) -> Op:
    """Plain FMA as an op, for when no instruction fits: m x n lanes with one element each."""
    lanes = Layout((*(f"n{bit}" for bit in range(log2(n))), *(f"m{bit}" for bit in range(log2(m)))), ())
    return Op("", (), accumulator, accumulator, m, n, 1, lanes, lanes, lanes)


def _mma_sync(operand: str, ptx_types: str, m: int, k: int, since: str) -> Op:
    """NVIDIA's layouts all follow one rule. Four neighbouring lanes share a row of A or a column of B, and each
    takes one 32-bit register's worth of K at a time; eight such quads take eight rows."""
    scalar = SCALARS[operand]
    along_k = [f"k{bit}" for bit in range(log2(k))]
    packed = log2(max(4 // scalar.size, 1))
    within, quad, beyond = along_k[:packed], along_k[packed : packed + 2], along_k[packed + 2 :]
    lower_rows = ["m3"] * (m == 16)
    is_tf32 = operand == "float32"
    return Op(
        f"mma.sync.aligned.m{m}n8k{k}.row.col.{ptx_types}",
        ARCHITECTURES[ARCHITECTURES.index(since) :],
        scalar,
        scalar.accumulator,
        m,
        8,
        k,
        a=Layout((*quad, "m0", "m1", "m2"), (*within, *lower_rows, *beyond)),
        b=Layout((*quad, "n0", "n1", "n2"), (*within, *beyond)),
        c=Layout(("n1", "n2", "m0", "m1", "m2"), ("n0", *lower_rows)),
        transforms="tf32" if is_tf32 else "none",
        reduces_precision=is_tf32,
    )


OPS = (
    _mma_sync("float64", "f64.f64.f64.f64", 8, 4, "sm_80"),
    _mma_sync("float64", "f64.f64.f64.f64", 16, 4, "sm_90"),
    _mma_sync("float64", "f64.f64.f64.f64", 16, 8, "sm_90"),
    _mma_sync("float64", "f64.f64.f64.f64", 16, 16, "sm_90"),
    _mma_sync("float32", "f32.tf32.tf32.f32", 16, 4, "sm_80"),
    _mma_sync("float32", "f32.tf32.tf32.f32", 16, 8, "sm_80"),
    _mma_sync("float16", "f32.f16.f16.f32", 16, 8, "sm_75"),
    _mma_sync("float16", "f32.f16.f16.f32", 16, 16, "sm_80"),
    _mma_sync("bfloat16", "f32.bf16.bf16.f32", 16, 8, "sm_80"),
    _mma_sync("bfloat16", "f32.bf16.bf16.f32", 16, 16, "sm_80"),
    _mma_sync("int8", "s32.s8.s8.s32", 16, 16, "sm_80"),
    _mma_sync("int8", "s32.s8.s8.s32", 16, 32, "sm_80"),
)


def ops_of(architecture: str) -> tuple[Op, ...]:
    return tuple(op for op in OPS if architecture in op.architectures)
