"""Device functions: Python that kernels call, lowered once for each set of argument types and always inlined."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field
from functools import cache
from types import FunctionType
from typing import Any, TypeVar

from numba.core import codegen, compiler, types
from numba.core.compiler_lock import global_compiler_lock

from .emit import register
from .loops import REPLACEMENTS
from .types import register_models

Function = TypeVar("Function", bound=Callable[..., Any])
_PACKAGE = __name__.partition(".")[0]
_NEEDLESS_PASSES = {
    *("with_lifting", "inline_closure_likes", "make_function_op_code_to_jit_function", "inline_inlinables"),
    *("find_literally", "literal_unroll", "LiteralPropagation", "nopython_rewrites", "inline_overloads"),
    *("rewrite_semantic_constants", "Rewrite dynamic raises", "dump_parfor_diagnostics"),
}


class _UnoptimisedLibrary(codegen.CPUCodeLibrary):
    """Keeps the IR as Numba lowered it. It is optimised once, after inlining has made sizes constant."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.text = ""
        self.callees: list[Lowered] = []

    def add_ir_module(self, module: Any) -> None:
        self.text = str(module)

    def finalize(self) -> None:
        self._finalized = True


@dataclass(frozen=True, eq=False)
class Lowered:
    descriptor: Any
    signature: Any
    text: str
    callees: tuple[Lowered, ...]

    def with_callees(self) -> Iterator[Lowered]:
        yield self
        for callee in self.callees:
            yield from callee.with_callees()


def _is_ours(function: Callable[..., Any]) -> bool:
    return (function.__module__ or "").startswith(f"{_PACKAGE}.")


_meanings: dict[Hashable, object] = {}


@cache
def _meaning(function: Any) -> object:
    """Factories make many closures that differ in nothing. Those have one meaning, and so are lowered once."""

    def described(value: Any) -> Hashable:
        if isinstance(value, tuple):
            return type(value), *map(described, value)
        # Its text tells apart what compares equal, such as 1 and True, or 0.0 and -0.0.
        return _meaning(value) if isinstance(value, FunctionType) else (value, repr(value))

    if not (_is_ours(function) and function.__closure__):
        return function
    try:
        captured = described((function.__defaults__, *(cell.cell_contents for cell in function.__closure__)))
        return _meanings.setdefault((function.__module__, function.__code__, captured), function)
    except (TypeError, ValueError):  # it holds a list, or a variable that was never set
        return function


@cache
def _lean(pipeline: Any) -> type:
    """Without the passes for arrays, closures and the like, which our own functions do not use."""

    class Lean(pipeline):
        def define_pipelines(self) -> list[Any]:
            (manager,) = super().define_pipelines()
            manager.passes = [each for each in manager.passes if each[0].name() not in _NEEDLESS_PASSES]
            manager.finalize()
            return [manager]

    return Lean


@dataclass
class FrontEnd:
    """A Numba target, as far as it turns Python into LLVM IR."""

    typing_context: Any
    target_context: Any
    pipeline: type
    _lowered: dict[Any, Lowered] = field(default_factory=dict)

    def __post_init__(self) -> None:
        register_models(self.target_context.data_model_manager)
        self.target_context.refresh()
        self.target_context.install_registry(REPLACEMENTS)
        _front_ends[self.typing_context] = self

    def lower(self, function: Callable[..., Any], arguments: tuple[types.Type, ...]) -> Lowered:
        key = _meaning(function), arguments
        if key not in self._lowered:
            flags = compiler.Flags()
            flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = flags.forceinline = True
            flags.nrt, flags.error_model = False, "numpy"
            library = _UnoptimisedLibrary(self.target_context.codegen(), function.__name__)
            with global_compiler_lock:
                result = compiler.compile_extra(
                    self.typing_context, self.target_context, function, arguments, None, flags, {},
                    library=library, pipeline_class=_lean(self.pipeline) if _is_ours(function) else self.pipeline,
                )  # fmt: skip
            callees = tuple(dict.fromkeys(library.callees))
            self._lowered[key] = Lowered(result.fndesc, result.signature, library.text, callees)
        return self._lowered[key]


_front_ends: dict[Any, FrontEnd] = {}


def device(function: Function) -> Function:
    """Let kernels call `function`, with positional arguments."""

    def type_call(typing_context: Any, arguments: tuple[types.Type, ...]) -> Any:
        return _front_ends[typing_context].lower(function, tuple(map(types.unliteral, arguments))).signature

    def lower_call(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        callee = _front_ends[context.typing_context].lower(function, tuple(signature.args))
        context.active_code_library.callees.append(callee)
        return context.call_internal_no_propagate(builder, callee.descriptor, signature, values)[1]

    register(function, type_call, lower_call, prefers_literals=False)
    return function
