"""The stand-in for an array. It takes part in NumPy's protocols, and its rules are registered by name."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import partial, reduce
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from ..arrays import array_type, is_on_host, read_arrays
from ..core.dtypes import Array, DType, Shape
from ..core.layout import broadcast
from ..planning.fused.graph import AxisIndex, IndexMap, identity
from .numbers import TracedNumber, pinned
from .trace import Trace, UntraceableError

Rule = TypeVar("Rule", bound=Callable[..., Any])
Sources = frozenset[int]  # the arguments whose batch axes a value has
RULES: dict[object, Callable[..., Any]] = {}  # by NumPy's function, or by the name of a ufunc or a method
SHARED: Sources = frozenset()
_WEAK = (int, float, complex)


def rule(*keys: object) -> Callable[[Rule], Rule]:
    def register(function: Rule) -> Rule:
        RULES.update(dict.fromkeys(keys, function))
        return function

    return register


def across_members(what: str) -> UntraceableError:
    return UntraceableError(
        f"{what}, which would mix members. The last two axes of an argument are its matrix, and those before them are "
        "batch axes. Count axes from the end, and work on the batch outside the function"
    )


class Traced:
    """`node` is the value of one member. A view follows its base, as in NumPy."""

    traces_arrays = True
    __array_priority__ = 1000
    __hash__ = None  # type: ignore[assignment]
    device, sycl_queue, usm_type = "cpu", None, None  # They may be passed on to functions that make constants.

    def __init__(self, trace: Trace, node: int, sources: Sources = SHARED) -> None:
        self.record = trace  # An array has a method called `trace`.
        self.origin: Array = None  # the array that it stands for, if the function found that outside its arguments
        self.read_only = ""  # why it must not be written
        self._node, self._sources = node, sources
        self._base: Traced | None = None
        self._indices: IndexMap | None = None  # None if NumPy may or may not have made it a view
        self._base_node = -1
        self._is_uncertain = False

    def viewed(self, shape: Shape, indices: IndexMap) -> Traced:
        view = self.maybe_viewed(self.record.view(self.node, shape, indices))
        view._indices = indices
        return view

    def maybe_viewed(self, node: int) -> Traced:
        """Once either of the two changes, the other can no longer be read."""
        view = Traced(self.record, node, self.sources)
        view._base, view._base_node = self, self.node
        return view

    @property
    def node(self) -> int:
        if self._base is not None and self._base_node != (base := self._base.node):
            if self._indices is None:
                self._is_uncertain = True
            else:
                self._node, self._base_node = self.record.view(base, self.core, self._indices), base
        if self._is_uncertain:
            raise UntraceableError("it reads an array that may share memory with one that has changed. Copy it first")
        return self._node

    def write(self, node: int, sources: Sources) -> None:
        """The node has this array's shape and type."""
        owner = self
        while not owner.read_only and owner._base is not None:
            owner = owner._base
        if owner.read_only:
            raise UntraceableError(f"it writes to {owner.read_only}. Make a new array instead, as in x = x + y")
        if sources and not self.sources:
            raise ValueError("an array without batch axes cannot take values that have them")
        owner._sources |= sources
        base = self._base
        if base is None or self._indices is None:
            self._node, self._sources, self._base, self.origin = node, owner._sources, None, None
            owner._is_uncertain = base is not None
        else:
            parts = identity(base.core), self._indices
            base.write(self.record.add("assembly", [base.node, node], base.core, base.dtype, parts), sources)

    @property
    def sources(self) -> Sources:
        return self._sources | self._base.sources if self._base is not None else self._sources

    @property
    def core(self) -> Shape:
        return self.record.nodes[self._node].shape

    @property
    def dtype(self) -> DType:
        return self.record.nodes[self._node].dtype

    @property
    def batch(self) -> Shape:
        """In the call that is traced. Only its rank holds for later calls."""
        return _joint([self.record.batches[source] for source in self.sources])

    @property
    def ndim(self) -> int:
        return len(self.batch) + len(self.core)

    @property
    def shape(self) -> tuple[Any, ...]:
        ranks = [(source, len(self.record.batches[source])) for source in self.sources]

        def extent(axis: int, arrays: Sequence[Array]) -> int:
            return int(_joint([tuple(arrays[source].shape[:rank]) for source, rank in ranks])[axis])

        program = self.record.numbers
        batch = [program.of_arrays(partial(extent, axis)) for axis in range(len(self.batch))]
        program.batch_extents.update({number.slot: (self, axis) for axis, number in enumerate(batch)})
        return *batch, *self.core

    @property
    def size(self) -> Any:
        return reduce(lambda total, extent: total * extent, self.shape, 1)

    @property
    def itemsize(self) -> int:
        return self.dtype.itemsize

    real = property(np.real)
    imag = property(np.imag)
    T = property(np.transpose)
    mT = property(np.matrix_transpose)

    def like(self, node: int) -> Traced:
        return Traced(self.record, node, self.sources)

    def member_axis(self, axis: object, what: str, extra: int = 0) -> int:
        """An axis of the whole array, with `extra` new ones, as one of a member."""
        position = np.lib.array_utils.normalize_axis_index(pinned(axis), self.ndim + extra) - len(self.batch)
        if position < 0:
            raise across_members(f"{what} a batch axis")
        return position

    def __len__(self) -> int:
        if not self.ndim:
            raise TypeError("len() of unsized object")
        return int(self.shape[0])

    def __iter__(self) -> Iterator[Traced]:
        self.member_axis(0, "it loops over")
        return (self[index] for index in range(self.core[0]))

    def __getitem__(self, key: object) -> Traced:
        return RULES["getitem"](self, key)

    def __setitem__(self, key: object, value: object) -> None:
        RULES["setitem"](self, key, value)

    def __bool__(self) -> bool:
        return self.record.decide(self.record.converted(self.node, np.dtype(bool)))

    def _refuse_value(self, *arguments: object, **keywords: object) -> Any:
        raise UntraceableError(
            "it needs the values of an array, which are not known yet. Use NumPy's or batchgemm's functions on it, "
            "and build arrays with np.stack or np.zeros_like"
        )

    __array__ = __float__ = __int__ = __complex__ = __index__ = item = tolist = _refuse_value

    def __array_namespace__(self, api_version: str | None = None) -> object:
        return np

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, **keywords: Any) -> Any:
        name = ufunc.__name__ if method == "__call__" else f"{ufunc.__name__}.{method}"
        if name not in RULES:
            raise UntraceableError(f"it calls np.{name}, which has no rule. Call that outside the function")
        if ufunc.signature or method != "__call__":
            return _applied(name, RULES[name], operands, keywords)
        return _applied(name, partial(RULES["ufunc"], ufunc), operands, keywords)

    def __array_function__(self, function: Any, types: object, operands: Any, keywords: Any) -> Any:
        name = f"{function.__module__.replace('numpy', 'np')}.{function.__name__}".removeprefix("np.")
        if function not in RULES:
            raise UntraceableError(f"it calls np.{name}, which has no rule. Call that outside the function")
        return _applied(name, RULES[function], operands, keywords)

    def __getattr__(self, name: str) -> Any:
        if name in _METHODS:
            return partial(getattr(np, name), self)
        if f"method {name}" in RULES:
            return partial(RULES[f"method {name}"], self)
        raise AttributeError(f"an array in a fused function has no attribute {name!r}. Use that outside it")

    def __repr__(self) -> str:
        return f"<traced {self.dtype} array, with {len(self.batch)} batch axes and members of shape {self.core}>"

    def __copy__(self, *memo: object) -> Traced:
        return self.like(self.node)

    __deepcopy__ = __copy__

    if TYPE_CHECKING:  # The operators are set below.

        def __add__(self, other: object) -> Any: ...
        def __sub__(self, other: object) -> Any: ...
        def __mul__(self, other: object) -> Any: ...
        def __truediv__(self, other: object) -> Any: ...
        def __and__(self, other: object) -> Any: ...
        def __or__(self, other: object) -> Any: ...
        def __xor__(self, other: object) -> Any: ...
        def __lt__(self, other: object) -> Any: ...
        def __gt__(self, other: object) -> Any: ...
        def __invert__(self) -> Any: ...


_METHODS = {
    *("all", "any", "argmax", "argmin", "clip", "conj", "conjugate", "copy", "cumsum", "diagonal", "dot", "max"),
    *("mean", "min", "prod", "ravel", "repeat", "round", "squeeze", "std", "sum", "swapaxes", "take", "trace", "var"),
}


def _applied(name: str, function: Callable[..., Any], operands: Sequence[Any], keywords: dict[str, Any]) -> Any:
    out = keywords.pop("out", None)
    try:
        result = function(*operands, **keywords)
    except TypeError as error:
        if "unexpected keyword argument" in str(error):
            raise UntraceableError(f"it passes {str(error).split()[-1]} to np.{name}. Leave that out") from None
        raise
    if out is None:
        return result
    (target,) = out if isinstance(out, tuple) else (out,)
    return assigned(target, result, casting="same_kind")


def assigned(target: object, value: object, casting: Any = "unsafe") -> Traced:
    if not isinstance(target, Traced):
        raise UntraceableError("it writes to a constant array. Start from np.zeros_like of an argument instead")
    source = lift(target.record, value, target.dtype if is_weak(value) else None)
    if not np.can_cast(source.dtype, target.dtype, casting):
        raise TypeError(f"cannot cast a result of type {source.dtype} to {target.dtype}, to write it in place")
    sources, shape, (_, node) = aligned([target, source.astype(target.dtype)])
    if shape[len(shape) - len(target.core) :] != target.core or np.prod(shape) != np.prod(target.core):
        raise ValueError(f"members of shape {source.core} cannot be written to ones of shape {target.core}")
    first = (AxisIndex(),) * (len(shape) - len(target.core))
    target.write(target.record.view(node, target.core, first + identity(target.core)), sources)
    return target


def _operator(ufunc: Any, is_reflected: bool = False, is_in_place: bool = False) -> Callable[..., Any]:
    def method(self: Traced, *others: object) -> Any:
        operands = (*others, self) if is_reflected else (self, *others)
        # As in NumPy, a value without axes is a number, which an operator never changes.
        return self.__array_ufunc__(ufunc, "__call__", *operands, out=self if is_in_place and self.ndim else None)

    return method


for _name, _ufunc in {
    **{"add": np.add, "sub": np.subtract, "mul": np.multiply, "truediv": np.divide, "matmul": np.matmul},
    **{"floordiv": np.floor_divide, "mod": np.remainder, "pow": np.power},
    **{"and": np.bitwise_and, "or": np.bitwise_or, "xor": np.bitwise_xor},
}.items():
    setattr(Traced, f"__{_name}__", _operator(_ufunc))
    setattr(Traced, f"__r{_name}__", _operator(_ufunc, is_reflected=True))
    setattr(Traced, f"__i{_name}__", _operator(_ufunc, is_in_place=True))
for _name, _ufunc in {
    **{"lt": np.less, "le": np.less_equal, "gt": np.greater, "ge": np.greater_equal, "eq": np.equal},
    **{"ne": np.not_equal, "neg": np.negative, "pos": np.positive, "abs": np.absolute, "invert": np.invert},
}.items():
    setattr(Traced, f"__{_name}__", _operator(_ufunc))


def _joint(shapes: Sequence[Shape]) -> Shape:
    joint: Shape | None = ()
    for shape in shapes:
        if (joint := broadcast(shape, joint or ())) is None:
            raise ValueError(f"operands could not be broadcast together with shapes {' '.join(map(str, shapes))}")
    return joint or ()


def is_weak(value: object) -> bool:
    """Whether it is a Python number, which has no width of its own."""
    return value.__class__ in _WEAK


def type_of(value: Any) -> Any:
    """What NumPy's promotion takes for an operand. That of a Python number is one of its kind."""
    return value.__class__(0) if is_weak(value) else value.dtype


def trace_of(values: Sequence[object]) -> Trace:
    for value in values:
        if isinstance(value, Traced):
            return value.record
        if isinstance(value, list | tuple) and _holds_traced(value):
            return trace_of(value)
    raise UntraceableError("it passes an array where a constant is needed. Compute that outside the function")


def _holds_traced(value: object) -> bool:
    return any(map(_holds_traced, value)) if isinstance(value, list | tuple) else isinstance(value, Traced)


def argument(trace: Trace, position: int, shape: Shape, dtype: DType, rank: int) -> Traced:
    """The array at this position, whose last `rank` axes are a member's."""
    first = max(len(shape) - rank, 0)
    trace.batches[position] = shape[:first]
    node = trace.add("argument", [], shape[first:], dtype, position)
    if 0 in shape[first:]:
        node = trace.zeros(shape[first:], dtype)
    value = Traced(trace, node, frozenset([position]) if first else SHARED)
    value.read_only = "an argument"
    return value


def _captured(trace: Trace, array: Array, shape: Shape, dtype: DType, rank: int) -> Traced:
    position = next((at for at, known in enumerate(trace.arrays) if known is array), len(trace.arrays))
    if position == len(trace.arrays) or len(trace.batches[position]) != max(len(shape) - rank, 0):
        position = len(trace.arrays)
        trace.arrays.append(array)
    return argument(trace, position, shape, dtype, rank)


def lift(trace: Trace, value: Any, dtype: DType | None = None) -> Traced:
    """Any operand as a traced array. A number takes `dtype`, if that is given."""
    if isinstance(value, Traced):
        if value.record is not trace:
            raise UntraceableError("it uses a stand-in from another trace. Pass that value as an argument instead")
        return value
    if isinstance(value, TracedNumber):
        return Traced(trace, trace.number(value, np.asarray(value.example).dtype if dtype is None else dtype))
    if is_weak(value) and dtype is not None:
        return Traced(trace, trace.literal(value, dtype))
    if _holds_traced(value):
        return np.stack([lift(trace, item) for item in value])  # type: ignore[return-value]
    if not (trace.takes_arrays or is_on_host(value)):
        (operand,) = read_arrays("Epilogue", {"an array in it": value}).values()
        value = operand.library.download(value)
    if is_on_host(value):
        value = np.asarray(read_arrays("fuse", {"an operand": pinned(value)}, ["an operand"])["an operand"].array)
        if value.dtype.char in "dD" and not trace.has_float64:  # as in dpnp
            value = value.astype(value.dtype.char.replace("d", "f").replace("D", "F"))
        constant = Traced(trace, trace.constant(value))
    else:
        shape, dtype = array_type("fuse", "an array that the function uses", value)
        constant = _captured(trace, value, shape, dtype, rank=len(shape))
    constant.origin, constant.read_only = value, "a constant"
    return constant


def lifted(values: Sequence[Any]) -> list[Traced]:
    """In one type, by NumPy's promotion."""
    trace = trace_of(values)
    given = [value if is_weak(value) else lift(trace, value) for value in values]
    dtype = np.result_type(*map(type_of, given))
    return [lift(trace, value, dtype).astype(dtype, copy=False) for value in given]


def _is_uniform(value: Traced, axes: int) -> bool:
    """Whether it is the same all along its first axes."""
    node = value.record.nodes[value.node]
    if 0 in value.core[:axes]:
        return False
    if isinstance(value.origin, np.ndarray):
        return np.broadcast_to(value.origin[(0,) * axes], value.core).tobytes() == value.origin.tobytes()
    varying = [index.axis for index in node.detail if index.step] if node.name == "view" else range(len(value.core))
    return all(axis >= axes or value.core[axis] == 1 for axis in varying)


def _with_batch_axes(value: Traced, rank: int, peer: Traced) -> Traced:
    """For a shared value with more axes than the `rank` of a member, which so reach into the batch of its peer."""
    trace, extra = value.record, value.core[: len(value.core) - rank]
    own = peer.shape[len(peer.batch) - len(extra) : len(peer.batch)]
    if len(extra) <= len(peer.batch) and _is_uniform(value, len(extra)):
        pairs = zip(extra, own, strict=True)
        if all(extent == 1 or extent == other for extent, other in pairs):
            return value[(0,) * len(extra)]
    if value.origin is None:
        raise UntraceableError(
            f"it broadcasts a shared array of shape {value.core} against batch axes. An argument of one or two axes is "
            "shared by all members. Pass a stack of vectors as (..., n, 1), and a number for each member as (..., 1, 1)"
        )
    dtype = value.origin.dtype if isinstance(value.origin, np.ndarray) else lift(trace, value.origin).dtype
    return _captured(trace, value.origin, value.core, dtype, rank).astype(value.dtype)


def aligned(values: Sequence[Traced], kept: Sequence[int] = ()) -> tuple[Sources, Shape, list[int]]:
    """Broadcasts values but for the last `kept` axes of each. It gives their batch, a member's shape, and the nodes."""
    trace, kept = values[0].record, kept or [0] * len(values)
    ranks = {len(value.core) - own for value, own in zip(values, kept, strict=True) if value.sources}
    if len(ranks) > 1 or min(ranks, default=0) < 0:
        shapes = " and ".join(str(value.core) for value in values if value.sources)
        raise across_members(f"it lines up a batch axis with an axis of a member, in members of shape {shapes}")
    if ranks:
        (rank,), peer = ranks, max(values, key=lambda value: len(value.batch))
        values = [
            value if value.sources or len(value.core) - own <= rank else _with_batch_axes(value, rank + own, peer)
            for value, own in zip(values, kept, strict=True)
        ]
    _joint([value.batch for value in values])
    shape = _joint([value.core[: max(len(value.core) - own, 0)] for value, own in zip(values, kept, strict=True)])
    nodes = [
        trace.broadcast(value.node, shape + ((1,) * own + value.core)[len(value.core) :])
        for value, own in zip(values, kept, strict=True)
    ]
    return SHARED.union(*(value.sources for value in values)), shape, nodes


def marked(name: str, value: Traced, *operands: Traced) -> Traced:
    """Notes that a value is this function of the operands, as the derivative of its steps may not be the function's."""
    sources, shape, nodes = aligned([value, *operands])
    return Traced(value.record, value.record.add("mark", nodes, shape, value.dtype, name), sources)


def primitive(name: str, *values: Traced, dtype: DType | None = None) -> Traced:
    """An element-wise operation of the kernels. Its type is that of the last operand, unless `dtype` is given."""
    sources, shape, nodes = aligned(values)
    return Traced(
        values[0].record,
        values[0].record.add(name, nodes, shape, values[-1].dtype if dtype is None else dtype),
        sources,
    )
