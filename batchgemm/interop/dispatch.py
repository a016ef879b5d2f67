"""The way into every public routine. It chooses whether a call runs where its arrays are, or in pieces."""

from __future__ import annotations

import inspect
import itertools
import sys
from collections.abc import Callable, Sequence
from functools import cache, wraps
from threading import get_ident
from typing import Any, ParamSpec
from weakref import WeakValueDictionary

from ..call.cache import CALLS
from ..call.placement import (
    IN_PLACE,
    checked_name,
    context_for,
    framework_of,
    has_lazy_input,
    needs_streaming,
    with_host_data,
)
from ..core.call import Call
from .streaming import streamed_call

_Parameters = ParamSpec("_Parameters")
# By thread, while it traces a fused function. Each takes a routine, its arguments and its keywords.
tracers: dict[int, Any] = {}
# Routines and fused functions. `torch.compile` can keep a string in its graph, but not them.
public_callables: WeakValueDictionary[str, Any] = WeakValueDictionary()
_counter = itertools.count()
_modules = sys.modules


def new_token(function: Any) -> str:
    public_callables[token := f"{function.__name__} {next(_counter)}"] = function
    return token


def is_compiling() -> bool:
    """Whether `torch.compile` is following the caller."""
    return "torch._dynamo" in _modules and _modules["torch.compiler"].is_dynamo_compiling()


def compiled(token: str, arguments: Sequence[Any], keywords: dict[str, Any]) -> Any:
    from ..frameworks.dynamo import traced

    return traced(token, arguments, keywords)


def batched(*operands: str) -> Callable[[Callable[_Parameters, Call]], Callable[_Parameters, Any]]:
    """Makes a public routine of a function that describes its call.

    `operands` are the parameters that a plan takes anew for each run, in the order of the routine's inputs. The
    function stays at hand as `describe`.
    """

    def decorate(describe: Callable[_Parameters, Call]) -> Callable[_Parameters, Any]:
        replay = CALLS.replay

        @wraps(describe)
        def routine(*arguments: _Parameters.args, **keywords: _Parameters.kwargs) -> object:
            if is_compiling():
                return compiled(token, arguments, keywords)
            if tracers and (tracer := tracers.get(get_ident())):
                return tracer(routine, arguments, keywords)
            call = describe(*arguments, **keywords)
            if call.device is None and (result := replay(call)) is not None:
                return result
            return dispatch(call)

        token = new_token(routine)
        signature = inspect.signature(describe).replace(return_annotation=inspect.Signature.empty)
        vars(routine).update(describe=describe, operands=operands, __signature__=signature)
        return routine

    return decorate


def dispatch(call: Call) -> object:
    name = call.routine.name
    device = checked_name(name, call.device)
    if has_lazy_input(call):
        from .dask_arrays import lazy_call

        return lazy_call(with_host_data(call), device)
    if device is None:
        return in_place(call, CALLS.bind_and_run)
    context = context_for(name, device)
    if context.device.kind not in IN_PLACE:
        call = with_host_data(call)
    if needs_streaming(name, call.inputs, context):
        return streamed_call(call, context)
    return in_place(call, CALLS.run)


def in_place(call: Call, run: Callable[[Call], Any]) -> object:
    """`run` takes the call, unless the framework of its arrays has to see it."""
    if framework := next(filter(None, map(framework_of, call.arrays)), None):
        return _framework(framework).run(call, run)
    return run(call)


def replayed(call: Call) -> object:
    """The result of a call whose like has been run, with gradients or without, or else None."""
    if (result := CALLS.replay(call)) is None and (framework := framework_of(call.arrays[0])):
        return _framework(framework).replayed(call)
    return result


@cache
def _framework(name: str) -> Any:
    from ..frameworks import framework_named

    return framework_named(name)
