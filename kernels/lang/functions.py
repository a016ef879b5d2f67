"""Device functions: Python that kernels call, lowered once for each set of argument types and always inlined."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, TypeVar

from numba.core import codegen, compiler, types
from numba.core.compiler_lock import global_compiler_lock

from .emit import register
from .loops import REPLACEMENTS
from .types import register_models

Function = TypeVar("Function", bound=Callable[..., Any])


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
        if (function, arguments) not in self._lowered:
            flags = compiler.Flags()
            flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = flags.forceinline = True
            flags.nrt, flags.error_model = False, "numpy"
            library = _UnoptimisedLibrary(self.target_context.codegen(), function.__name__)
            with global_compiler_lock:
                result = compiler.compile_extra(
                    self.typing_context, self.target_context, function, arguments, None, flags, {},
                    library=library, pipeline_class=self.pipeline,
                )  # fmt: skip
            callees = tuple(dict.fromkeys(library.callees))
            self._lowered[function, arguments] = Lowered(result.fndesc, result.signature, library.text, callees)
        return self._lowered[function, arguments]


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
