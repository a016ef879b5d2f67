"""Device functions: Python that kernels call, lowered once for each set of argument types and always inlined."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from inspect import Parameter, Signature
from types import FunctionType
from typing import Any, TypeVar

from llvmlite import ir
from numba.core import codegen, compiler, funcdesc, types, typing
from numba.core.base import BaseContext
from numba.core.compiler_lock import global_compiler_lock

from .emit import Builder, Value, register
from .loops import REPLACEMENTS
from .types import register_models

Function = TypeVar("Function", bound=Callable[..., Any])
_PACKAGE = __name__.partition(".")[0]
_ANNOTATED_TYPES: dict[object, types.Type] = {"int": types.int64, "bool": types.boolean}
_NEEDLESS_PASSES = {
    "with_lifting",
    "inline_closure_likes",
    "make_function_op_code_to_jit_function",
    "inline_inlinables",
    "find_literally",
    "literal_unroll",
    "LiteralPropagation",
    "nopython_rewrites",
    "inline_overloads",
    "rewrite_semantic_constants",
    "Rewrite dynamic raises",
    "dump_parfor_diagnostics",
}


class _UnoptimisedLibrary(codegen.CPUCodeLibrary):
    """Keeps the IR as Numba lowered it. It is optimised once, after inlining has made sizes constant."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.text = ""
        self.callees: list[Lowered] = []

    def add_ir_module(self, module: ir.Module) -> None:
        self.text = str(module)

    def finalize(self) -> None:
        self._finalized = True


@dataclass(frozen=True, eq=False)
class Lowered:
    descriptor: funcdesc.FunctionDescriptor
    signature: typing.Signature
    text: str
    callees: tuple[Lowered, ...]

    def with_callees(self) -> Iterator[Lowered]:
        yield self
        for callee in self.callees:
            yield from callee.with_callees()


def _is_ours(function: Callable[..., Any]) -> bool:
    return (function.__module__ or "").startswith(f"{_PACKAGE}.")


_canonical_closures: dict[Hashable, object] = {}


@cache
def _canonical(function: Any) -> object:
    """The first closure with this code and equal captured values. Factories make many, and they share a lowering."""

    def described(value: Any) -> Hashable:
        if isinstance(value, tuple):
            return type(value), *map(described, value)
        # Its text tells apart what compares equal, such as 1 and True, or 0.0 and -0.0.
        return _canonical(value) if isinstance(value, FunctionType) else (value, repr(value))

    if not (_is_ours(function) and function.__closure__):
        return function
    try:
        defaults = function.__defaults__, tuple((function.__kwdefaults__ or {}).items())
        captured = described((defaults, *(cell.cell_contents for cell in function.__closure__)))
        return _canonical_closures.setdefault((function.__module__, function.__code__, captured), function)
    except (TypeError, ValueError):  # it holds a list, or a variable that was never set
        return function


@cache
def _lean(pipeline: Any) -> type:
    """A pipeline without the passes for arrays, closures and the like, which our functions do not use."""

    class Lean(pipeline):
        def define_pipelines(self) -> list[Any]:
            (manager,) = super().define_pipelines()
            manager.passes = [(step, text) for step, text in manager.passes if step.name() not in _NEEDLESS_PASSES]
            manager.finalize()
            return [manager]

    return Lean


@dataclass
class FrontEnd:
    """A Numba target, as far as it turns Python into LLVM IR."""

    typing_context: typing.Context
    target_context: BaseContext
    pipeline: type
    _lowered: dict[Hashable, Lowered] = field(default_factory=dict)

    def __post_init__(self) -> None:
        register_models(self.target_context.data_model_manager)
        self.target_context.refresh()
        self.target_context.install_registry(REPLACEMENTS)
        _front_ends[self.typing_context] = self

    def lower(self, function: Callable[..., Any], arguments: tuple[types.Type, ...]) -> Lowered:
        key = _canonical(function), arguments
        if key not in self._lowered:
            flags = compiler.Flags()
            flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = flags.forceinline = True
            flags.nrt = False
            flags.error_model = "numpy"
            library = _UnoptimisedLibrary(self.target_context.codegen(), function.__name__)
            with global_compiler_lock:
                result = compiler.compile_extra(
                    self.typing_context,
                    self.target_context,
                    function,
                    arguments,
                    return_type=None,
                    flags=flags,
                    locals={},
                    library=library,
                    pipeline_class=_lean(self.pipeline) if _is_ours(function) else self.pipeline,
                )
            callees = tuple(dict.fromkeys(library.callees))
            self._lowered[key] = Lowered(result.fndesc, result.signature, library.text, callees)
        return self._lowered[key]


_front_ends: dict[typing.Context, FrontEnd] = {}


def _argument_type(kind: types.Type, annotation: object) -> types.Type:
    """A flag or an integer takes the annotated type, so that `True`, `1` and a field all share one lowering."""
    if isinstance(kind, types.Integer | types.Boolean) and annotation in _ANNOTATED_TYPES:
        return _ANNOTATED_TYPES[annotation]
    return types.unliteral(kind)


def _without_keyword_only(signature: Signature) -> Signature:
    """Numba orders a call's values by this signature, and misplaces those of keyword-only parameters."""
    return Signature(
        [
            Parameter(name, Parameter.POSITIONAL_OR_KEYWORD, default=None if p.default is p.empty else p.default)
            for name, p in signature.parameters.items()
        ]
    )


_variants: dict[tuple[Any, ...], Callable[..., Any]] = {}


def variant_of(general: Callable[..., Any], first: types.Type) -> Callable[[Function], Function]:
    """Let a function stand in for the device function `general`, in calls whose first argument has this type."""

    def decorate(function: Function) -> Function:
        _variants[general, first] = function
        return function

    return decorate


def device(function: Function) -> Function:
    """Let kernels call `function`. It may have default values, and take keyword arguments."""
    signature = Signature.from_callable(function, follow_wrapped=False)
    numba_signature = _without_keyword_only(signature)
    annotations = function.__annotations__ if _is_ours(function) else {}

    def lowered(context: typing.Context, kinds: Sequence[types.Type]) -> Lowered:
        return _front_ends[context].lower(_variants.get((function, *kinds[:1]), function), tuple(kinds))

    def type_call(
        context: typing.Context, arguments: tuple[types.Type, ...], keywords: dict[str, types.Type]
    ) -> typing.Signature:
        given = signature.bind(*arguments, **keywords).arguments
        kinds = []
        for name, parameter in signature.parameters.items():
            kind = given[name] if name in given else context.resolve_value_type(parameter.default)
            kinds.append(_argument_type(kind, annotations.get(name)))
        return lowered(context, kinds).signature.replace(pysig=numba_signature)

    def lower_call(context: BaseContext, builder: Builder, call: typing.Signature, values: Sequence[Value]) -> Value:
        callee = lowered(context.typing_context, call.args)
        context.active_code_library.callees.append(callee)
        _, result = context.call_internal_no_propagate(builder, callee.descriptor, call, values)
        return result

    register(function, type_call, lower_call, prefers_literals=False)
    return function
