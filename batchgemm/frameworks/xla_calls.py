"""An operator as a custom call, whose kernels run on XLA's buffers and on its stream."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from operator import or_

import jax
import numpy as np

from batchgemm_kernels.abi.scalars import GRANULE

from ..arrays.jax_arrays import JAX
from ..call.binding import Allocator, Binding
from ..call.executable import Executable
from ..call.linking import LinkedProgram, Location
from ..call.programs import Planner
from ..core.device import HOST_ID
from ..core.dtypes import Array, Shape
from ..core.launch import STATUS
from ..core.layout import dense_layout
from ..core.scalars import Scalars
from ..derivatives.operators import Operator, digest_of
from ..runtime import context_named, cuda, with_work_groups
from ..runtime.context import Context
from .xla_ffi import handler

PLATFORMS = {"cpu": "cpu", "cuda": "CUDA"}  # JAX's names, and XLA's


class _Target:
    """Its kernels are loaded when JAX compiles. Its last result is the workspace, which XLA so plans with its own."""

    def __init__(self, platform: str, operator: Operator, scalars: Scalars, shapes: Sequence[Shape]) -> None:
        self._operator, self._scalars = operator, scalars
        pairs = zip(shapes, operator.members, strict=True)
        self._layouts = [dense_layout(shape, member.dtype, GRANULE) for shape, member in pairs]
        is_gpu = platform != "cpu"
        gpus = [device.local_hardware_id for device in jax.local_devices(backend=platform)] if is_gpu else []
        context = cuda.context_of(gpus[0]) if is_gpu else context_named(HOST_ID)
        self._first = self._linked(context)
        self._of_each_gpu = {context: self._first} if len(gpus) > 1 else None
        self.workspace_size = max(1, *(program.workspace_size for program in self._first))
        self.handler = handler(self._launch, has_stream=is_gpu)

    def _linked(self, context: Context) -> list[LinkedProgram]:
        operator = self._operator
        binding = Binding(operator.routine, (operator.form,), self._layouts, context.device)
        planner = Planner(binding, binding.placements(), Allocator(), lambda: with_work_groups(context).device)
        programs = [planner.main(), planner.invalidation()] if binding.codes() else [planner.main()]
        buffers = [*binding.given, *(result.name for result in binding.signature.results), *binding.codes(), STATUS]
        linked = [Executable(program, Location(JAX, context), buffers).specialise() for program in programs]
        linked[0].scalar_values(self._scalars)
        return linked

    def _launch(self, addresses: list[int], stream: int | None) -> None:
        programs = self._first
        if self._of_each_gpu is not None:
            context = cuda.context_at(addresses[-1])
            programs = self._of_each_gpu.get(context) or self._of_each_gpu.setdefault(context, self._linked(context))
            if any(program.workspace_size > self.workspace_size for program in programs):
                raise ValueError(f"{self._operator} was compiled for another kind of GPU than {context.device}")
        workspace, addresses[-1] = addresses[-1], 0  # No status word is read.
        if reduce(or_, addresses) % GRANULE:
            raise ValueError(f"XLA gave {self._operator} a buffer that is not aligned to {GRANULE} bytes")
        for program in programs:
            program.launch(addresses, workspace, self._scalars, stream)


_targets: dict[tuple[str, str], _Target] = {}  # XLA keeps their addresses for good.


def custom_call(platform: str, *arguments: Array, operator: Operator, scalars: Scalars) -> list[Array]:
    """The kernels keep their 64-bit types where JAX has none, and the outputs are then narrowed."""
    shapes = tuple(tuple(argument.shape) for argument in arguments)
    name, types = f"batchgemm {digest_of(operator, scalars)} {shapes}", operator.result_types(shapes)
    if (target := _targets.get((platform, name))) is None:
        new = _Target(platform, operator, scalars, shapes)
        if (target := _targets.setdefault((platform, name), new)) is new:
            jax.ffi.register_ffi_target(name, jax.ffi.pycapsule(target.handler), PLATFORMS[platform])
    wanted = [jax.dtypes.canonicalize_dtype(dtype) for _, dtype in types]
    with jax.enable_x64(True):
        results = [jax.ShapeDtypeStruct(*each) for each in (*types, ((target.workspace_size,), np.uint8))]
        widened = [argument.astype(member.dtype) for argument, member in zip(arguments, operator.members, strict=True)]
        outputs = jax.ffi.ffi_call(name, results)(*widened)
        return [output.astype(dtype) for output, dtype in zip(outputs, wanted, strict=False)]
