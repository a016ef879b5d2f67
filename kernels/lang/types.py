"""The Numba types of the values that kernels handle, and their LLVM forms."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from llvmlite import ir
from numba.core import types
from numba.core.datamodel import DataModelManager, models

from ..abi.conventions import GLOBAL
from ..abi.mma_layout import LaneLayout
from ..abi.scalars import ScalarType

I1, I8, I32, I64 = (ir.IntType(bits) for bits in (1, 8, 32, 64))


class Vector(types.Type):
    """`length` elements in one register. A complex element takes two neighbouring lanes."""

    def __init__(self, scalar: ScalarType, length: int = 1, meaning: Any = None) -> None:
        self.scalar = scalar
        self.length = length
        self.meaning = meaning
        self.lanes = length * scalar.parts
        self.size = length * scalar.size
        super().__init__(f"{scalar}x{length}" + (f" {meaning}" if meaning else ""))

    @property
    def lane(self) -> ir.Type:
        bits = 8 * self.scalar.real.size
        if self.scalar.is_integral or self.scalar.name == "bfloat16":  # older LLVM and SPIR-V lack bfloat16
            return ir.IntType(bits)
        return {16: ir.HalfType, 32: ir.FloatType, 64: ir.DoubleType}[bits]()

    @property
    def llvm(self) -> ir.Type:
        return self.lanes_of(self.lane)

    def lanes_of(self, lane: ir.Type) -> ir.Type:
        # SPIR-V has no vector of one lane.
        return lane if self.lanes == 1 else ir.VectorType(lane, self.lanes)

    @property
    def suffix(self) -> str:
        """The type as LLVM writes it in the name of an intrinsic."""
        lane = f"{'i' if isinstance(self.lane, ir.IntType) else 'f'}{8 * self.scalar.real.size}"
        return lane if self.lanes == 1 else f"v{self.lanes}{lane}"


class FragmentType(Vector):
    """A lane's part of a matrix. `meaning` tells apart those that must not be mixed.

    It is an array to LLVM, since with few lanes it is longer than any vector of SPIR-V.
    """

    def __init__(self, scalar: ScalarType, layout: LaneLayout, meaning: Any) -> None:
        self.layout = layout
        self.wave = 1 << len(layout.lane)
        super().__init__(scalar, layout.registers, meaning)

    @property
    def llvm(self) -> ir.Type:
        return ir.ArrayType(self.lane, self.length)


class Pointer(types.Type):
    """The address of elements of one type. Adding to it moves by bytes.

    Every access through an `aligned` pointer must be aligned to its own size, or to 16 bytes if it is larger.
    """

    def __init__(self, scalar: ScalarType, space: int = GLOBAL, aligned: bool = False) -> None:
        self.scalar, self.space, self.aligned = scalar, space, aligned
        super().__init__(f"{scalar}_pointer{space}" + ("_aligned" if aligned else ""))

    @property
    def llvm(self) -> ir.Type:
        return I8.as_pointer(self.space)

    if TYPE_CHECKING:

        def __add__(self, offset: int) -> Pointer: ...


class Registers(types.Type):
    """An array of vectors, numbers or int64. It stays in registers if unrolling makes every index a constant."""

    def __init__(self, item: types.Type) -> None:
        self.item = item
        super().__init__(f"{item}_registers")

    @property
    def llvm(self) -> ir.Type:
        return getattr(self.item, "llvm", I64).as_pointer()

    if TYPE_CHECKING:

        def __getitem__(self, index: int) -> Any: ...


class LaneNumber(types.Type):
    """One real or complex number of each of `lanes` members. The parts of a complex one are two registers."""

    def __init__(self, scalar: ScalarType, lanes: int = 1) -> None:
        self.scalar = scalar
        self.lanes = lanes
        self.part = Vector(scalar.real, lanes)
        super().__init__(f"{scalar}_of_{lanes}")

    @property
    def real(self) -> LaneNumber:
        return LaneNumber(self.scalar.real, self.lanes)

    @property
    def llvm(self) -> ir.Type:
        return ir.LiteralStructType([self.part.llvm] * 2) if self.scalar.is_complex else self.part.llvm

    if TYPE_CHECKING:  # `algebra.py` gives these to Numba

        def __add__(self, other: LaneNumber | float) -> LaneNumber: ...
        def __radd__(self, other: float) -> LaneNumber: ...
        def __sub__(self, other: LaneNumber | float) -> LaneNumber: ...
        def __rsub__(self, other: float) -> LaneNumber: ...
        def __mul__(self, other: LaneNumber | float) -> LaneNumber: ...
        def __rmul__(self, other: float) -> LaneNumber: ...
        def __truediv__(self, other: LaneNumber | float) -> LaneNumber: ...
        def __rtruediv__(self, other: float) -> LaneNumber: ...
        def __neg__(self) -> LaneNumber: ...
        def __eq__(self, other: LaneNumber | float) -> Mask: ...  # type: ignore[override]
        def __lt__(self, other: LaneNumber | float) -> Mask: ...
        def __le__(self, other: LaneNumber | float) -> Mask: ...
        def __gt__(self, other: LaneNumber | float) -> Mask: ...
        def __ge__(self, other: LaneNumber | float) -> Mask: ...


class Mask(types.Type):
    """A Boolean for each of `lanes` members."""

    def __init__(self, lanes: int) -> None:
        self.lanes = lanes
        super().__init__(f"mask_of_{lanes}")

    @property
    def llvm(self) -> ir.Type:
        return I1 if self.lanes == 1 else ir.VectorType(I1, self.lanes)

    if TYPE_CHECKING:

        def __and__(self, other: Mask) -> Mask: ...
        def __or__(self, other: Mask) -> Mask: ...
        def __invert__(self) -> Mask: ...


class Matrix(types.Type):
    """A view of numbers in memory: an address, and the bytes from row to row and from column to column.

    Its lanes hold "members". In a view of one member they may hold the "rows" of a strip, or "copies" of an element.
    """

    def __init__(self, number: LaneNumber, space: int = GLOBAL, lanes_hold: str = "members") -> None:
        self.number, self.space, self.lanes_hold = number, space, lanes_hold
        super().__init__(f"{number}_matrix{space}_of_{lanes_hold}")

    @property
    def llvm(self) -> ir.Type:
        return ir.LiteralStructType([I8.as_pointer(self.space), I64, I64])

    if TYPE_CHECKING:

        def __getitem__(self, index: int | tuple[int, int]) -> LaneNumber: ...
        def __setitem__(self, index: int | tuple[int, int], value: LaneNumber | float) -> None: ...


class Span(types.SimpleIteratorType):
    """The state of a `span` loop: its next index, its end, its step and the work-item's offset."""

    def __init__(self) -> None:
        super().__init__("span", types.int64)

    @property
    def llvm(self) -> ir.Type:
        return I32.as_pointer()


class Params(types.Type):
    """A kernel's parameter struct, or a struct inside it."""

    def __init__(self, layout: type) -> None:
        self.layout = layout
        super().__init__(f"{layout.__module__}.{layout.__name__}")

    @property
    def llvm(self) -> ir.Type:
        return I64.as_pointer()


class Counter(types.SimpleIteratorType):
    """The state of an `unrolled` loop: its next index and its count."""

    def __init__(self) -> None:
        super().__init__("counter", types.int64)

    @property
    def llvm(self) -> ir.Type:
        return I64.as_pointer()


class _Model(models.PrimitiveModel):
    def __init__(self, manager: DataModelManager, kind: types.Type) -> None:
        super().__init__(manager, kind, kind.llvm)


def register_models(manager: DataModelManager) -> None:
    """Teach a Numba target's data model manager these types."""
    for kind in Vector, FragmentType, Pointer, Registers, Params, Counter, LaneNumber, Mask, Matrix, Span:
        manager.register(kind, _Model)
