"""An operator as a primitive of JAX, and its derivative as a second one that is linear.

JAX gets reverse mode by transposing forward mode. So the second stays whole until it is known which is wanted.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir, xla

from ..arrays.jax_arrays import JAX
from ..arrays.library import ArrayType
from ..core.call import Call
from ..core.dtypes import Array, Shape
from ..core.scalars import Scalars
from ..derivatives.operators import Operator
from ..derivatives.passes import Pass, backward_pass, forward_pass, patterns_of, saved_slots
from ..derivatives.sweep import is_inexact
from . import Run
from .calls import arranged, mapped, refuse_out
from .xla_calls import PLATFORMS, custom_call

_CALL, _TANGENTS = Primitive("batchgemm"), Primitive("batchgemm_tangents")
_CALL.multiple_results = _TANGENTS.multiple_results = True


def _needs_xla(array: object) -> bool:
    return isinstance(array, jax.core.Tracer) or (isinstance(array, jax.Array) and len(array.devices()) > 1)


def _canonical(result: Any) -> Any:
    return result.astype(jax.dtypes.canonicalize_dtype(result.dtype)) if isinstance(result, jax.Array) else result


def run(call: Call, plainly: Run) -> object:
    if not any(map(_needs_xla, call.arrays)):
        results = plainly(call)
        with jax.ensure_compile_time_eval():
            return results if jax.config.jax_enable_x64 else jax.tree.map(_canonical, results)
    refuse_out(call, "JAX's arrays never change")
    form = arranged(call, JAX, is_quiet=True)
    return form.delivered(_applied(call.scalars, form.operator, form.arguments))


def replayed(call: Call) -> None:
    """JAX keeps its own traces."""


def _applied(scalars: Scalars, operator: Operator, arguments: list[Array]) -> list[Array]:
    return list(_CALL.bind(*arguments, operator=operator, scalars=scalars))


def _abstract(types: Sequence[ArrayType]) -> list[Any]:
    return [jax.core.ShapedArray(shape, jax.dtypes.canonicalize_dtype(dtype)) for shape, dtype in types]


def _output_types(*arguments: Any, operator: Operator, scalars: Scalars) -> list[Any]:
    if any(argument.manual_axis_type.varying for argument in arguments):
        raise NotImplementedError(f"{operator}: under shard_map, pass check_vma=False, since it tracks no mesh axes")
    return _abstract(operator.result_types([argument.shape for argument in arguments]))


def _mapped(arguments: Sequence[Array], axes: Sequence[int | None], *, operator: Operator, scalars: Scalars) -> Any:
    return mapped(operator, partial(_applied, scalars, operator), arguments, axes, JAX)


class _Linearised(NamedTuple):
    """The operands of its primitive are the arguments and outputs at `slots`, and then the active ones' tangents."""

    operator: Operator
    scalars: Scalars
    patterns: tuple[Shape, ...]
    outputs: tuple[ArrayType, ...]
    active: tuple[bool, ...]
    slots: tuple[int, ...] = ()

    def __repr__(self) -> str:
        return repr(self.operator)

    @property
    def types(self) -> tuple[Any, ...]:
        return tuple(output.dtype for output in self.outputs)

    @property
    def varying(self) -> list[int]:
        """The outputs that have tangents."""
        return [position for position, dtype in enumerate(self.types) if is_inexact(dtype)]

    def forward(self) -> Pass:
        return forward_pass(self.operator, self.types, self.active)

    def backward(self, cotangents: Sequence[Array]) -> Pass:
        given = tuple(None if each is None else each.dtype for each in cotangents)
        return backward_pass(self.operator, self.patterns, self.types, self.active, given, transposes=True)

    def run(self, steps: Pass, operands: Sequence[Array], further: Sequence[Array]) -> list[Array]:
        known = _placed(operands[: len(self.slots)], self.slots, len(self.active) + len(self.outputs))
        return steps.run(partial(_applied, self.scalars), [*known, *further])


def _placed(values: Sequence[Any], places: Sequence[int], count: int) -> list[Any]:
    given = dict(zip(places, values, strict=True))
    return [given.get(place) for place in range(count)]


def _linearised(operator: Operator, scalars: Scalars, arguments: Sequence[Any], active: Sequence[bool]) -> _Linearised:
    shapes = [argument.shape for argument in arguments]
    outputs = tuple(ArrayType(each.shape, each.dtype) for each in _abstract(operator.result_types(shapes)))
    return _Linearised(operator, scalars, patterns_of(operator, shapes), outputs, tuple(active))


def _zero_like(array: Array) -> Any:
    return ad.Zero(jax.typeof(array).to_tangent_aval())


def _jvp(arguments: Sequence[Array], tangents: Sequence[Any], *, operator: Operator, scalars: Scalars) -> Any:
    whole = operator.with_residuals
    outputs = _applied(scalars, whole, list(arguments))
    known, given = [*arguments, *outputs], [tangent for tangent in tangents if type(tangent) is not ad.Zero]
    of = _linearised(whole, scalars, arguments, [type(tangent) is not ad.Zero for tangent in tangents])
    read = {*saved_slots(whole, of.patterns, of.types, of.active), *of.forward().reads}
    of = of._replace(slots=tuple(slot for slot in range(len(known)) if slot in read))
    found = _placed(_TANGENTS.bind(*(known[slot] for slot in of.slots), *given, of=of), of.varying, len(outputs))
    found = [_zero_like(output) if each is None else each for output, each in zip(outputs, found, strict=True)]
    return operator.without_residuals(outputs), operator.without_residuals(found)


def _tangents(*operands: Array, of: _Linearised) -> list[Array]:
    places = [position for position, is_active in enumerate(of.active) if is_active]
    found = of.run(of.forward(), operands, _placed(operands[len(of.slots) :], places, len(of.active)))
    return [
        jnp.zeros(*of.outputs[at]) if found[at] is None else jnp.broadcast_to(found[at], of.outputs[at].shape)
        for at in of.varying
    ]


def _without_zeros(cotangents: Sequence[Any]) -> list[Array]:
    return [None if type(cotangent) is ad.Zero else cotangent for cotangent in cotangents]


def _transposed_tangents(cotangents: Sequence[Any], *operands: Any, of: _Linearised) -> list[Array]:
    given = _placed(_without_zeros(cotangents), of.varying, len(of.outputs))
    found = of.run(of.backward(given), operands, given)
    of_active = [cotangent for cotangent, is_active in zip(found, of.active, strict=True) if is_active]
    pairs = zip([*[None] * len(of.slots), *of_active], operands, strict=True)
    return [cotangent if ad.is_undefined_primal(operand) else None for cotangent, operand in pairs]


def _transposed_call(cotangents: Sequence[Any], *arguments: Any, operator: Operator, scalars: Scalars) -> list[Array]:
    """For `linear_transpose` and JAX's iterative solvers, which pass a function that is linear."""
    active = [ad.is_undefined_primal(argument) for argument in arguments]
    shaped = [each.aval if is_active else each for each, is_active in zip(arguments, active, strict=True)]
    slots = tuple(slot for slot, is_active in enumerate(active) if not is_active)
    of, given = _linearised(operator, scalars, shaped, active)._replace(slots=slots), _without_zeros(cotangents)
    steps = of.backward(given)
    if any(slot < len(active) + len(given) and slot not in slots for slot in steps.reads):
        raise NotImplementedError(f"{operator} is not linear in these arguments, and so has no transpose")
    return of.run(steps, [arguments[slot] for slot in slots], given)


def _jvp_of_tangents(operands: Sequence[Array], tangents: Sequence[Any], *, of: _Linearised) -> Any:
    moving = [position for position, tangent in enumerate(tangents) if type(tangent) is not ad.Zero]

    def of_moving(*values: Array) -> list[Array]:
        given = dict(zip(moving, values, strict=True))
        return _tangents(*(given.get(position, operand) for position, operand in enumerate(operands)), of=of)

    return jax.jvp(of_moving, [operands[at] for at in moving], [tangents[at] for at in moving])


def _mapped_tangents(operands: Sequence[Array], axes: Sequence[int | None], *, of: _Linearised) -> Any:
    return jax.vmap(partial(_tangents, of=of), tuple(axes))(*operands), [0] * len(of.varying)


_CALL.def_impl(partial(xla.apply_primitive, _CALL))
_CALL.def_abstract_eval(_output_types)
_TANGENTS.def_impl(_tangents)
_TANGENTS.def_abstract_eval(lambda *operands, of: _abstract([of.outputs[at] for at in of.varying]))
ad.primitive_jvps[_CALL], ad.primitive_jvps[_TANGENTS] = _jvp, _jvp_of_tangents
ad.primitive_transposes[_CALL], ad.primitive_transposes[_TANGENTS] = _transposed_call, _transposed_tangents
batching.primitive_batchers[_CALL], batching.primitive_batchers[_TANGENTS] = _mapped, _mapped_tangents
mlir.register_lowering(_TANGENTS, mlir.lower_fun(_tangents))
for _platform in PLATFORMS:
    mlir.register_lowering(_CALL, mlir.lower_fun(partial(custom_call, _platform)), _platform)
