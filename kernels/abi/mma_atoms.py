"""Matrix instructions as data. An MMA atom wraps exactly one instruction: C += A B, across a sub-group."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache

from .architectures import names_of
from .mma_layout import LaneLayout, log2
from .scalars import SCALAR_TYPES, ScalarType

COOPERATIVE = "OpCooperativeMatrixMulAddKHR"


@dataclass(frozen=True)
class MmaAtom:
    family: str
    instruction: str  # empty for plain FMA
    architectures: tuple[str, ...]
    operand: ScalarType  # of A and B
    accumulator: ScalarType
    m: int
    n: int
    k: int
    a: LaneLayout  # over the axes m and k, as a kernel loads it
    b: LaneLayout  # k and n
    c: LaneLayout  # m and n
    transforms: str = "none"  # a key of `transforms.TRANSFORMS`
    transformed: tuple[LaneLayout, LaneLayout, LaneLayout] | None = None  # if the transforms change the layouts
    reduces_precision: bool = False  # Such an atom is chosen only when the caller asks.
    # On Hopper: the instruction with which four warps each run a row of these atoms, of `n` columns in all.
    warpgroup_instruction: str = ""

    def __post_init__(self) -> None:
        m, n, k = self.m, self.n, self.k
        for a, b, c in (self.a, self.b, self.c), self.native:
            if not (a.covers(m=m, k=k) and b.covers(k=k, n=n) and c.covers(m=m, n=n)):
                raise ValueError(f"{self.name}: a layout does not cover its matrix exactly")
            if not len(a.lane) == len(b.lane) == len(c.lane):
                raise ValueError(f"{self.name}: its layouts disagree about the number of lanes")

    def __hash__(self) -> int:
        """The planner's caches hash these often, and the layouts are slow to hash."""
        return hash((self.instruction, self.m, self.n, self.k))

    @property
    def native(self) -> tuple[LaneLayout, LaneLayout, LaneLayout]:
        """The layouts that the instruction itself takes."""
        return self.transformed or (self.a, self.b, self.c)

    @property
    def wave(self) -> int:
        """The number of lanes that run it together."""
        return 1 << len(self.c.lane)

    @property
    def name(self) -> str:
        name = f"{self.family}.m{self.m}n{self.n}k{self.k}.{self.operand}"
        return name if self.accumulator == self.operand.accumulator else f"{name}.{self.accumulator}"

    @property
    def is_cooperative(self) -> bool:
        """Whether it is a cooperative matrix. The driver hides those layouts, so ours serve only its emulation."""
        return self.instruction == COOPERATIVE

    @property
    def packing(self) -> int:
        """How many of B's neighbours along K it wants in one 32-bit register."""
        return 4 // self.operand.size if self.family in ("dpas", "cooperative") else 1

    @property
    def has_few_registers(self) -> bool:
        """Whether it is Intel's, whose lanes have half as many registers as those of other vendors."""
        return self.family in ("dpas", "cooperative")

    @property
    def has_run_on_hardware(self) -> bool:
        return self.family in ("fma", "mma")


def _bits(axis: str, extent: int) -> tuple[str, ...]:
    return tuple(f"{axis}{bit}" for bit in range(log2(extent)))


@cache
def fma_atom(accumulator: ScalarType, m: int, n: int) -> MmaAtom:
    """Plain FMA as an atom, for when no instruction fits: m x n lanes with one element each."""
    lanes = LaneLayout(_bits("n", n) + _bits("m", m), ())
    return MmaAtom(
        family="fma",
        instruction="",
        architectures=(),
        operand=accumulator,
        accumulator=accumulator,
        m=m,
        n=n,
        k=1,
        a=lanes,
        b=lanes,
        c=lanes,
    )


def _mma_sync(operand: str, ptx_types: str, m: int, k: int, since: str) -> MmaAtom:
    """NVIDIA's layouts all follow one rule. Four neighbouring lanes share a row of A or a column of B, and each
    takes one 32-bit register's worth of K at a time; eight such quads take eight rows."""
    scalar = SCALAR_TYPES[operand]
    nvidia = names_of("nvidia")
    along_k = _bits("k", k)
    packed = log2(max(4 // scalar.size, 1))
    within, quad, beyond = along_k[:packed], along_k[packed : packed + 2], along_k[packed + 2 :]
    lower_rows = ("m3",) if m == 16 else ()
    is_tf32 = operand == "float32"
    wgmma = f"wgmma.mma_async.sync.aligned.m64n{{n}}k{k}.{ptx_types.removesuffix('.f32')}"
    return MmaAtom(
        family="mma",
        instruction=f"mma.sync.aligned.m{m}n8k{k}.row.col.{ptx_types}",
        architectures=nvidia[nvidia.index(since) :],
        operand=scalar,
        accumulator=scalar.accumulator,
        m=m,
        n=8,
        k=k,
        a=LaneLayout((*quad, "m0", "m1", "m2"), (*within, *lower_rows, *beyond)),
        b=LaneLayout((*quad, "n0", "n1", "n2"), (*within, *beyond)),
        c=LaneLayout(("n1", "n2", "m0", "m1", "m2"), ("n0", *lower_rows)),
        transforms="tf32" if is_tf32 else "none",
        reduces_precision=is_tf32,
        warpgroup_instruction=wgmma if scalar.size == 2 and k == 16 else "",
    )


def _mfma(operand: str, instruction: str, k: int, architectures: tuple[str, ...] = ("gfx90a", "gfx942")) -> MmaAtom:
    """CDNA. Sixteen lanes take the rows of A or the columns of B, and each quarter of the wave a quarter of K."""
    scalar = SCALAR_TYPES[operand]
    rows, cols, along_k = _bits("m", 16), _bits("n", 16), _bits("k", k)
    a = LaneLayout(rows + along_k[-2:], along_k[:-2])
    c = LaneLayout(cols + rows[:2], rows[2:]) if operand == "float64" else LaneLayout(cols + rows[2:], rows[:2])
    return MmaAtom(
        family="mfma",
        instruction=f"mfma.{instruction}",
        architectures=architectures,
        operand=scalar,
        accumulator=scalar.accumulator,
        m=16,
        n=16,
        k=k,
        a=a,
        b=a.renamed(m="n"),
        c=c,
    )


def _wmma_gfx11(operand: str, instruction: str, accumulator: str) -> MmaAtom:
    """RDNA 3. Both half-waves must hold all of A and B: each loads half of K, and a transform duplicates it.
    A 16-bit sum takes the low half of a 32-bit register."""
    rows, cols, along_k = _bits("m", 16), _bits("n", 16), _bits("k", 16)
    loaded = LaneLayout((*rows, "k3"), along_k[:3])
    duplicated = LaneLayout((*rows, "d0"), along_k)
    c = LaneLayout((*cols, "m0"), rows[1:])
    is_padded = SCALAR_TYPES[accumulator].size == 2
    native_c = LaneLayout(c.lane, ("p0", *c.register)) if is_padded else c
    return MmaAtom(
        family="wmma11",
        instruction=f"wmma.{instruction}",
        architectures=("gfx1100",),
        operand=SCALAR_TYPES[operand],
        accumulator=SCALAR_TYPES[accumulator],
        m=16,
        n=16,
        k=16,
        a=loaded,
        b=loaded.renamed(m="n"),
        c=c,
        transforms="duplicate and pad" if is_padded else "duplicate",
        transformed=(duplicated, duplicated.renamed(m="n"), native_c),
    )


def _wmma_gfx12(operand: str, instruction: str, accumulator: str) -> MmaAtom:
    """RDNA 4. The half-waves take turns along K, 8 bytes at a time."""
    scalar = SCALAR_TYPES[operand]
    rows, cols, along_k = _bits("m", 16), _bits("n", 16), _bits("k", 16)
    half = f"k{log2(8 // scalar.size)}"
    a = LaneLayout((*rows, half), tuple(name for name in along_k if name != half))
    return MmaAtom(
        family="wmma12",
        instruction=f"wmma.{instruction}",
        architectures=("gfx1201",),
        operand=scalar,
        accumulator=SCALAR_TYPES[accumulator],
        m=16,
        n=16,
        k=16,
        a=a,
        b=a.renamed(m="n"),
        c=LaneLayout((*cols, "m3"), rows[:3]),
    )


def _intel(
    family: str, instruction: str, architectures: tuple[str, ...], operand: str, *, m: int, n: int, k: int
) -> MmaAtom:
    """A lane holds a column of C, and a column of B packed along K. A's rows are spread over the lanes."""
    scalar = SCALAR_TYPES[operand]
    rows, cols, along_k = _bits("m", m), _bits("n", n), _bits("k", k)
    packed = log2(k // n)
    return MmaAtom(
        family=family,
        instruction=instruction,
        architectures=architectures,
        operand=scalar,
        accumulator=scalar.accumulator,
        m=m,
        n=n,
        k=k,
        a=LaneLayout(along_k[packed:], along_k[:packed] + rows),
        b=LaneLayout(cols, along_k),
        c=LaneLayout(cols, rows),
    )


def _xmx(operand: str, suffix: str, k: int) -> tuple[MmaAtom, ...]:
    """Intel's GPUs reach one instruction in two ways: by a built-in function, or as a cooperative matrix."""
    built_in = f"intel_sub_group_{suffix}_{suffix}_matrix_mad_k{k}"
    return tuple(
        _intel(family, instruction, architectures, operand, m=8, n=n, k=k)
        for family, instruction in (("dpas", built_in), ("cooperative", COOPERATIVE))
        for architectures, n in ((("dg2",), 8), (("pvc", "bmg"), 16))
    )


# The operand type, the instruction and the accumulator type.
_WMMA = (
    ("float16", "f32.16x16x16.f16", "float32"),
    ("bfloat16", "f32.16x16x16.bf16", "float32"),
    ("int8", "i32.16x16x16.iu8", "int32"),
    ("float16", "f16.16x16x16.f16", "float16"),
)

# Of two atoms that are alike, the first is preferred.
MMA_ATOMS = (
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
    _mfma("float64", "f64.16x16x4f64", 4),
    _mfma("float32", "f32.16x16x4f32", 4),
    _mfma("float16", "f32.16x16x16f16", 16),
    _mfma("bfloat16", "f32.16x16x16bf16.1k", 16),
    _mfma("int8", "i32.16x16x16i8", 16, ("gfx90a",)),
    _mfma("int8", "i32.16x16x32.i8", 32, ("gfx942",)),
    *(_wmma_gfx11(*variant) for variant in _WMMA),
    *(_wmma_gfx12(*variant) for variant in _WMMA),
    *_xmx("float16", "f16", 16),
    *_xmx("bfloat16", "bf16", 16),
    *_xmx("int8", "i8", 32),
    _intel("cooperative", COOPERATIVE, ("amx",), "bfloat16", m=16, n=16, k=32),
    _intel("cooperative", COOPERATIVE, ("amx",), "int8", m=16, n=16, k=64),
)


@cache
def atoms_of(architecture: str) -> tuple[MmaAtom, ...]:
    return tuple(atom for atom in MMA_ATOMS if architecture in atom.architectures)
