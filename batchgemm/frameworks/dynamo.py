"""Calls under `torch.compile`. Dynamo follows `traced`, and puts one node in its graph instead of following our code.

PyTorch's later stages run that node on their own tensors, and so reach the rules in `pytorch.py`.
"""

from __future__ import annotations

import itertools
import types
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch._dynamo.guards import install_guard
from torch._dynamo.source import GlobalStateSource
from torch.autograd import forward_ad
from torch.fx.experimental.symbolic_shapes import guard_scalar

from ..fusion.function import Fused
from ..fusion.staleness import Snapshot
from ..fusion.trees import Structure, flattened, rebuilt
from ..interop.dispatch import dispatch, public_callables
from ..tracing.epilogue import Epilogue

_TENSOR = "a tensor, which the graph brings"
_OF_EPILOGUE = tuple(name for name in vars(Epilogue()) if name != "_bias")


class _Site(NamedTuple):
    """One call in a graph, without its tensors."""

    function: Any
    structure: Structure
    leaves: tuple[Any, ...]
    epilogue: tuple[Any, ...] | None  # its attributes but the bias
    captured: list[torch.Tensor]  # that a fused function finds by itself
    dual_level: int  # of forward mode, which a graph enters without telling Python


_sites: dict[str, _Site] = {}
_counter = itertools.count()
# Dynamo reads an attribute when it meets it, but would copy a dict at its first use.
_captured, _results = types.SimpleNamespace(), types.SimpleNamespace()


def _is_leaf(value: object) -> bool:
    return False


def _recompile_unless(holds: Callable[[], bool]) -> None:
    def add(builder: Any, guard: object) -> None:
        builder.guard_manager.root.add_lambda_guard(lambda _: holds(), ["what a fused function reads"], None)

    install_guard(GlobalStateSource().make_guard(add))


@torch.compiler.assume_constant_result
def _new_site(token: str, structure: Structure, epilogue: tuple[Any, ...] | None, *leaves: Any) -> str:
    """Its key, or nothing if a graph could not tell when to trace the function again."""
    function, captured = public_callables[token], []
    if isinstance(function, Fused):
        snapshot = Snapshot([function.__wrapped__, *leaves])
        if snapshot.unwatched:
            return ""
        _recompile_unless(snapshot.holds)
        captured = [array for array in snapshot.arrays if isinstance(array, torch.Tensor)]
    key = f"site_{next(_counter)}"
    _sites[key] = _Site(function, structure, leaves, epilogue, captured, forward_ad._current_level)
    setattr(_captured, key, captured)
    return key


def _epilogue(bias: object, attributes: tuple[Any, ...]) -> Epilogue:
    vars(epilogue := Epilogue(bias)).update(zip(_OF_EPILOGUE, attributes, strict=True))
    return epilogue


def _constant(leaf: Any) -> Any:
    if isinstance(leaf, np.ndarray | np.bool_):  # The flags of `cho_factor` are all alike, and one serves every batch.
        return bool(leaf.any())
    return guard_scalar(leaf) if isinstance(leaf, torch.SymInt | torch.SymFloat) else leaf


def _value(site: _Site, tensors: Sequence[torch.Tensor]) -> object:
    remaining = iter(tensors)
    given = (next(remaining) if leaf is _TENSOR else leaf for leaf in site.leaves)
    arguments, keywords, bias = rebuilt(site.structure, given)
    if isinstance(site.function, Fused):
        call, trace = site.function.described(arguments, keywords)
        brought = dict(zip(map(id, site.captured), remaining, strict=True))
        call.arrays = tuple(brought.get(id(array), array) for array in call.arrays)
        call.scalars = tuple(map(_constant, call.scalars))
        return trace.delivered(dispatch(call), call.scalars)
    if site.epilogue:
        keywords["epilogue"] = _epilogue(bias, site.epilogue)
    return site.function(*arguments, **keywords)


@torch.compiler.allow_in_graph
def _node(key: str, *tensors: torch.Tensor) -> list[torch.Tensor]:
    level = forward_ad._current_level
    forward_ad._current_level = max(level, _sites[key].dual_level)
    try:
        value = _value(_sites[key], tensors)
    finally:
        forward_ad._current_level = level
    leaves: dict[str, Any] = {}
    structure = flattened(value, "", _is_leaf, leaves)
    constants = tuple(_TENSOR if isinstance(leaf, torch.Tensor) else _constant(leaf) for leaf in leaves.values())
    vars(_results).setdefault(key, (structure, constants))
    return [leaf for leaf in leaves.values() if isinstance(leaf, torch.Tensor)]


@torch.compiler.disable(reason="a call with out, without tensors, or of a fused function that must always be traced")
def _outside_the_graph(token: str, arguments: Sequence[Any], keywords: dict[str, Any]) -> Any:
    return public_callables[token](*arguments, **keywords)


def traced(token: str, arguments: Sequence[Any], keywords: dict[str, Any]) -> Any:
    others, bias, epilogue = dict(keywords), None, None
    if isinstance(others.get("epilogue"), Epilogue):  # Its bias may be a tensor.
        given = others.pop("epilogue")
        bias, epilogue = given._bias, tuple([getattr(given, name) for name in _OF_EPILOGUE])
    leaves: dict[str, Any] = {}
    structure = flattened((arguments, others, bias), "", _is_leaf, leaves)
    if keywords.get("out") is not None or not any(isinstance(leaf, torch.Tensor) for leaf in leaves.values()):
        return _outside_the_graph(token, arguments, keywords)
    tensors, constants = [], []
    for leaf in leaves.values():
        if isinstance(leaf, (torch.Tensor, np.ndarray)):
            tensors.append(torch.as_tensor(leaf))
            leaf = _TENSOR
        constants.append(guard_scalar(leaf) if isinstance(leaf, (int, float)) else leaf)
    if not (key := _new_site(token, structure, epilogue, *constants)):
        return _outside_the_graph(token, arguments, keywords)
    results = iter(_node(key, *tensors, *getattr(_captured, key)))
    structure, of_results = getattr(_results, key)
    return rebuilt(structure, iter([next(results) if leaf == _TENSOR else leaf for leaf in of_results]))
