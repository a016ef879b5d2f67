"""An operator as a node of PyTorch's autograd, with the rules that `torch.func` asks for."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from functools import lru_cache, partial
from typing import Any

import torch
from torch import Tensor
from torch._C import _functorch
from torch.autograd import forward_ad

from ..arrays.torch_tensors import PLAIN_TYPES, TORCH, is_in_autograd, is_recording, is_transforming, numpy_type
from ..call.cache import CALLS, MAX_KEYS
from ..core.call import Call
from ..core.scalars import Scalars
from ..derivatives.operators import Operator
from ..derivatives.passes import backward_pass, forward_pass, patterns_of, saved_slots
from . import Run
from .calls import Arranged, arranged, mapped, refuse_out
from .torch_operators import CALL, CALL_AND_WAIT, LIBRARY, call_of, recorded

_OPTIONS = 2  # arguments of a node before its tensors
_MAX_VMAP_LEVEL = 8
_recent: dict[Hashable, Arranged] = {}


def _is_abstract(tensor: Tensor) -> bool:
    """Whether only PyTorch's dispatcher can make something of it."""
    return tensor.is_meta or tensor._is_zerotensor() or isinstance(tensor, torch._subclasses.FakeTensor)


def _key_of(call: Call) -> Hashable:
    """Nothing, unless only reverse mode has to see the call."""
    if is_transforming() or is_recording() or not torch.is_grad_enabled():
        return None
    key: list[Hashable] = [call.routine, call.options]
    for array in call.arrays:
        if type(array) in PLAIN_TYPES:
            key += array.shape, array.dtype, array.requires_grad, array.is_meta
        elif array is None:
            key.append(None)
        else:
            return None
    return tuple(key)


def replayed(call: Call) -> object:
    if (form := _recent.get(_key_of(call))) is None:
        return None
    return form.delivered(applied(call.scalars, form.operator, [each for each in call.arrays if each is not None]))


def run(call: Call, plainly: Run) -> object:
    if (result := replayed(call)) is not None:
        return result
    call.arrays = tuple([_functorch.unwrap_if_dead(each) if type(each) is Tensor else each for each in call.arrays])
    tensors = [array for array in call.arrays if isinstance(array, Tensor)]
    needs_gradient = any(map(is_in_autograd, tensors))
    is_traced = is_recording() or any(map(_is_abstract, tensors))
    if not (needs_gradient or is_traced or is_transforming() or any(map(_functorch.is_legacy_batchedtensor, tensors))):
        return plainly(call)
    refuse_out(call, "a tensor needs a gradient" if needs_gradient else "a transform or a trace would miss the write")
    form = arranged(call, TORCH, narrows=not is_traced)
    for result in form.signature.results:
        if result.overwrites and needs_gradient:
            raise ValueError(
                f"{call.routine.name}: overwriting {result.replaces} is refused, since a tensor needs a gradient"
            )
    is_as_given = [*map(id, form.arguments)] == [*map(id, tensors)]
    if is_as_given and any(tensor.requires_grad for tensor in tensors) and (key := _key_of(call)):
        if len(_recent) >= MAX_KEYS:
            _recent.clear()
        _recent[key] = form._replace(arguments=[])
    return form.delivered(applied(call.scalars, form.operator, form.arguments))


def applied(scalars: Scalars, operator: Operator, arguments: list[Tensor]) -> Sequence[Tensor]:
    if is_transforming():
        node = _TransformedNode
    elif any(map(_functorch.is_legacy_batchedtensor, arguments)):
        return _with_batched_cotangents(scalars, operator, arguments)
    elif any(map(is_in_autograd, arguments)):
        node = _Node
    else:
        return _computed(operator, scalars, *arguments)
    whole = operator.with_residuals
    outputs = node.apply(whole, scalars, *arguments)
    return outputs if whole is operator else operator.without_residuals(outputs)


def _with_batched_cotangents(scalars: Scalars, operator: Operator, arguments: list[Tensor]) -> list[Tensor]:
    """`is_grads_batched` and `vectorize` use PyTorch's first vmap, which takes no rules."""
    axes = [0 if _functorch.is_legacy_batchedtensor(each) else None for each in arguments]
    for level in range(1, _MAX_VMAP_LEVEL):  # Nothing tells it to a GPU's backward thread.
        whole = [
            each if axis is None else torch._remove_batch_dim(each, level, 1, 0)
            for each, axis in zip(arguments, axes, strict=True)
        ]
        if not any(map(_functorch.is_legacy_batchedtensor, whole)):
            break
    else:
        raise NotImplementedError(f"{operator}: is_grads_batched cannot be nested. Use torch.func.vmap.")
    outputs, axes = mapped(operator, partial(applied, scalars, operator), whole, axes, TORCH)
    return [
        each if axis is None else torch._add_batch_dim(each, 0, level) for each, axis in zip(outputs, axes, strict=True)
    ]


def _computed(operator: Operator, scalars: Scalars, *arguments: Tensor) -> tuple[Tensor, ...]:
    if (results := CALLS.replay(operator.call(arguments, scalars))) is None:
        if is_recording() or any(map(_is_abstract, arguments)):
            return tuple(recorded(operator, scalars, arguments))
        results = CALLS.run(operator.call([*map(_functorch.unwrap_if_dead, arguments)], scalars))
    return tuple(operator.flattened(results))


_known_patterns = lru_cache(MAX_KEYS)(patterns_of)  # A symbolic shape has no hash.


def _keep(
    context: Any, operator: Operator, scalars: Scalars, arguments: Sequence[Tensor], outputs: Sequence[Tensor]
) -> None:
    """It saves only what the backward pass reads, so that the other tensors may be freed or changed in place."""
    tensors = *arguments, *outputs
    shapes = tuple([argument.shape for argument in arguments])
    patterns = (_known_patterns if type(outputs[0]) is Tensor and not is_recording() else patterns_of)(operator, shapes)
    types = tuple([numpy_type(output.dtype) for output in outputs])
    active = tuple([argument.requires_grad for argument in arguments])
    slots = saved_slots(operator, patterns, types, active)
    context.call = operator, scalars, patterns, types, active, slots
    context.set_materialize_grads(False)
    context.save_for_backward(*[tensors[slot] for slot in slots])
    context.save_for_forward(*tensors)  # PyTorch drops these when the call returns.


def _cotangents(context: Any, of_outputs: Sequence[Tensor | None]) -> list[Tensor | None]:
    operator, scalars, patterns, types, active, slots = context.call
    known: list[Tensor | None] = [None] * (len(patterns) + len(types))
    for slot, tensor in zip(slots, context.saved_tensors, strict=True):
        known[slot] = tensor
    given = tuple([None if each is None else numpy_type(each.dtype) for each in of_outputs])
    steps = backward_pass(operator, patterns, types, active, given)
    return steps.run(partial(applied, scalars), [*known, *of_outputs])


class _Node(torch.autograd.Function):
    """Without `setup_context`, PyTorch does not inspect the signature at each call."""

    @staticmethod
    def forward(context: Any, operator: Operator, scalars: Scalars, *arguments: Tensor) -> tuple[Tensor, ...]:
        outputs = _computed(operator, scalars, *arguments)
        _keep(context, operator, scalars, arguments, outputs)
        return outputs

    @staticmethod
    def backward(context: Any, *cotangents: Tensor | None) -> tuple[Tensor | None, ...]:
        return *[None] * _OPTIONS, *_cotangents(context, cotangents)

    @staticmethod
    def jvp(context: Any, *given: Tensor | None) -> tuple[Tensor | None, ...]:
        """PyTorch turns forward mode off here, which would drop the tangents of an outer `jvp` in silence."""
        operator, scalars, patterns, types, *_ = context.call
        tangents = given[_OPTIONS:]
        steps = forward_pass(operator, types, tuple([tangent is not None for tangent in tangents]))
        with forward_ad._set_fwd_grad_enabled(True):
            known = [forward_ad.unpack_dual(tensor, level=0).primal for tensor in context.saved_tensors]
            found = steps.run(partial(applied, scalars), [*known, *tangents])
            return tuple(map(_tangent_like, known[len(patterns) :], found))


def _tangent_like(output: Tensor, tangent: Tensor | None) -> Tensor | None:
    if tangent is None:
        return torch.zeros_like(output) if output.is_floating_point() or output.is_complex() else None
    return tangent if tangent.shape == output.shape else tangent.expand_as(output).contiguous()


class _TransformedNode(_Node):
    forward = staticmethod(_computed)  # type: ignore[assignment]

    @staticmethod
    def setup_context(context: Any, inputs: tuple[Any, ...], outputs: tuple[Tensor, ...]) -> None:
        _keep(context, inputs[0], inputs[1], inputs[_OPTIONS:], outputs)

    @staticmethod
    def vmap(_: object, axes: Sequence[int | None], operator: Operator, scalars: Scalars, *arguments: Tensor) -> Any:
        outputs, own = mapped(operator, partial(applied, scalars, operator), arguments, axes[_OPTIONS:], TORCH)
        return tuple(outputs), tuple(own)


def _in_transform(arguments: list[Tensor], key: str) -> list[Tensor]:
    operator, scalars = call_of(key)
    return list(applied(scalars, operator, arguments))


def _in_autograd(op: Any, keys: Any, arguments: list[Tensor], key: str) -> list[Tensor]:
    if any(map(is_in_autograd, arguments)):
        return _in_transform(arguments, key)
    with torch._C._AutoDispatchBelowAutograd():
        return op.redispatch(keys & torch._C._after_autograd_keyset, arguments, key)


# An exported graph has these without our nodes round them. `register_autograd` would drop their tangents.
for _op in CALL, CALL_AND_WAIT:
    LIBRARY.impl(_op, partial(_in_autograd, _op), "Autograd", with_keyset=True)
    LIBRARY.impl(_op, _in_transform, "FuncTorchDynamicLayerFrontMode")
