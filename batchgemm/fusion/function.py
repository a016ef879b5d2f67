"""`fuse`: a user's whole computation on each member, as one kernel."""

from __future__ import annotations

import inspect
import pickle
from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from functools import partial, update_wrapper
from threading import get_ident
from types import MethodType
from typing import Any, NamedTuple

import cloudpickle

from ..arrays import LIBRARIES
from ..call.cache import CALLS
from ..core.call import Call
from ..interop.dispatch import compiled, dispatch, is_compiling, new_token, replayed, tracers
from ..tracing.stand_ins import with_stand_ins
from .arguments import SortedArguments
from .libraries import stand_in
from .traces import FunctionTrace, device_without_float64

_MAX_KEYS = 256
_MAX_TRACES = 16  # for one key. They differ in the numbers whose values they needed.
_OWN_KEYWORDS = ("out", "device", "return_info")


class _Recent(NamedTuple):
    """The last call that had no containers among its arguments."""

    pattern: tuple[object, ...]  # the names of its keywords, and the type of each argument
    trace: FunctionTrace
    arrays: list[int]  # their positions
    numbers: list[int]
    others: list[tuple[int, object]]


class Fused:
    """A function that `fuse` has wrapped. The plain one is its `__wrapped__`."""

    wraps_a_function = True
    __wrapped__: Callable[..., Any]

    def __init__(self, function: Callable[..., Any]) -> None:
        update_wrapper(self, function, updated=())
        self.__name__: str = getattr(function, "__name__", type(function).__name__)
        self._parameters: inspect.Signature | None = None
        with suppress(ValueError, TypeError):
            self._parameters = inspect.signature(function)
        taken = self._parameters.parameters if self._parameters else ()
        self._own_keywords = [name for name in _OWN_KEYWORDS if name not in taken]
        self._traces: dict[Hashable, list[FunctionTrace]] = {}
        self._recent: dict[bool, _Recent] = {}  # by `return_info`
        self._token = new_token(self)

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        if is_compiling():
            return compiled(self._token, arguments, keywords)
        if tracers and get_ident() in tracers:
            return self._inline(arguments, keywords)
        if (result := self.replay(replayed, arguments, keywords)) is not None:
            return result
        call, trace = self.described(arguments, keywords)
        result = CALLS.replay(call) if call.device is None else None
        return trace.delivered(dispatch(call) if result is None else result, call.scalars)

    def replay(self, replay: Callable[[Call], object], arguments: Sequence[Any], keywords: dict[str, Any]) -> object:
        """The result of a call like the last, or else None. Only a trace's own shapes have ever been bound with it."""
        return_info, out = False, None
        if keywords:
            keywords, own = self._split(keywords)
            if own.get("device") is not None:
                return None
            return_info, out, arguments = bool(own.get("return_info")), own.get("out"), (*arguments, *keywords.values())
        if (recent := self._recent.get(return_info)) is None:
            return None
        pattern, trace, arrays, numbers, others = recent
        if (*keywords, *map(type, arguments)) != pattern or not trace.snapshot.holds():
            return None
        if others and any(arguments[position] is not value for position, value in others):
            return None
        given = arguments if len(arrays) == len(arguments) else [arguments[position] for position in arrays]
        try:
            scalars = trace.scalars(given, [arguments[position] for position in numbers])
        except (ArithmeticError, ValueError, IndexError):  # These numbers or shapes may take another way.
            return None
        if scalars is None or (result := replay(trace.call(given, scalars, out, None))) is None:
            return None
        return trace.delivered(result, scalars)

    def _split(self, keywords: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
        """The function's keywords, and ours."""
        keywords = dict(keywords)
        return keywords, {name: keywords.pop(name) for name in self._own_keywords if name in keywords}

    def described(self, arguments: Sequence[Any], keywords: dict[str, Any]) -> tuple[Call, FunctionTrace]:
        """It traces the function, unless a trace holds for these arguments."""
        keywords, own = self._split(keywords)
        name, return_info = self.__name__, bool(own.get("return_info"))
        given = SortedArguments(name, self._parameters, arguments, keywords)
        if not given.arrays:
            raise TypeError(f"{name}: a fused function needs an array among its arguments")
        arrays, device = list(given.arrays.values()), device_without_float64(name, given)
        key = given.key, return_info, device
        traces = [trace for trace in self._traces.get(key, ()) if trace.snapshot.holds()]
        for trace in traces:
            if (scalars := trace.scalars(arrays, given.numbers)) is not None:
                break
        else:
            trace = FunctionTrace(self.__wrapped__, name, given, return_info, device)
            scalars = trace.scalars(arrays, given.numbers) or ()
            if len(self._traces) >= _MAX_KEYS:
                self._traces.clear()
            self._traces[key] = [] if trace.snapshot.unwatched else [trace, *traces][:_MAX_TRACES]
        values = *arguments, *keywords.values()
        if given.is_flat and all(type(values[position]) in LIBRARIES for position in given.positions("arrays")):
            others = list(zip(given.positions("others"), given.others, strict=True))
            positions = given.positions("arrays"), given.positions("numbers")
            self._recent[return_info] = _Recent((*keywords, *map(type, values)), trace, *positions, others)
        return trace.call(arrays, scalars, own.get("out"), own.get("device")), trace

    def _inline(self, arguments: Sequence[Any], keywords: dict[str, Any]) -> Any:
        """Called by another fused function, it becomes a part of that."""
        if given := [name for name in self._own_keywords if keywords.pop(name, None) not in (None, False)]:
            raise TypeError(f"{self.__name__}: inside another fused function it takes no {given[0]}")
        return with_stand_ins(self.__wrapped__, partial(stand_in, tracers[get_ident()].trace))(*arguments, **keywords)

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def __reduce__(self) -> tuple[Callable[..., Fused], tuple[bytes]]:
        """A decorated function's name leads to this wrapper, so plain pickle cannot send the function itself."""
        return _unpickled, (cloudpickle.dumps(self.__wrapped__),)

    def __repr__(self) -> str:
        return f"<fused function {self.__name__}>"


def _unpickled(function: bytes) -> Fused:
    return Fused(pickle.loads(function))


def fuse(function: Callable[..., Any]) -> Fused:
    """Compile array code for stacks of matrices into one kernel, which reads each operand and writes each result once.

    The function is traced once for each set of member shapes and types. The last two axes of an argument are its
    matrix, and those before them broadcast. So an argument of two axes is shared by all members, a stack of vectors is
    ``(..., n, 1)``, and a number for each member is ``(..., 1, 1)``. See docs/fuse.md for what the function may use.

    Returns
    -------
    callable
        It takes the function's arguments and gives its results. It also takes `out`, which is like the results and may
        be the arguments themselves, and `device` and `return_info` as `batchgemm.linalg` does.

    Examples
    --------
    >>> @fuse
    ... def whitened(covariance, x):
    ...     return np.linalg.solve(np.linalg.cholesky(covariance), x - x.mean(axis=-1, keepdims=True))
    >>> whitened(np.tile(4 * np.eye(2), (100, 1, 1)), np.array([[1.0, 3.0], [2.0, 6.0]]))[0]
    array([[-0.5,  0.5],
           [-1. ,  1. ]])
    """
    if not callable(function):
        raise TypeError(f"fuse: it takes a function, not {type(function).__name__}")
    return function if isinstance(function, Fused) else Fused(function)
