"""One product of a program: its launch plans, and where its operands go in their parameters."""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import NamedTuple

from batchgemm_kernels.abi.gemm_features import AuxAddresses
from batchgemm_kernels.abi.gemm_params import BATCH_AXES, CallParams
from batchgemm_kernels.abi.mma_atoms import MmaAtom
from batchgemm_kernels.abi.spec import param_names

from ...core.device import Device
from ...core.launch import NULL, POOL, WORKSPACE, Address, KernelLaunch, Launches, Param, Step, scalar_param
from ...core.program import LoopAxis
from ...core.scalars import Scalar
from ..options import Options, Pinned, UnworkableError, differences, needs_work_groups
from .choice import check_options
from .cpu import member_cycles
from .descriptor import GemmDescriptor
from .dispatch import LaunchPlan, plan_launches
from .explanation import explained
from .launch import GemmLaunch
from .problem import make_problem
from .tuning_table import tuned_choice

_ONLY_FOR_SPECIALISED = {"work_group", "prefetch", "access"}  # options that a generic kernel would ignore
_DEFAULTS, _UNPINNED = Options(), Pinned()


class GemmAddresses(NamedTuple):
    a: Address = Address("a")
    b: Address = Address("b")
    c: Address = Address("c")
    out: Address = Address("out")
    aux: Mapping[str, Address] = {}


def kernel_launch(launch: GemmLaunch, addresses: GemmAddresses, alpha: Param, beta: Param) -> KernelLaunch:
    """The split-K workspace takes the place of out in a partial product, and of a in the reduction."""
    c = addresses.c if launch.problem.reads_c else NULL
    operands: tuple[Param, ...]
    if launch.role == "reduce":
        operands = Address(WORKSPACE), launch.members.to_bytes(8, "little"), c, addresses.out
    else:
        a, b = (addresses.b, addresses.a) if launch.swaps_operands else (addresses.a, addresses.b)
        operands = a, b, c, addresses.out if launch.role == "product" else Address(WORKSPACE)
    params = [*operands, alpha, beta, *_with_pool(launch)]
    if launch.takes_addresses:
        params += [addresses.aux.get(name, NULL) for name in AuxAddresses._fields]
    return KernelLaunch(launch.spec, launch.groups, tuple(params))


def _with_pool(launch: GemmLaunch) -> tuple[Param, ...]:
    packed = launch.arguments
    if "pool" not in launch.params._fields:
        return (packed,)
    params_type: type = type(launch.params)
    start = 8 * (param_names(params_type).index("pool") - len(param_names(CallParams)))
    return packed[:start], Address(POOL), packed[start + 8 :]


class GemmStep(Step):
    can_specialise = True

    def __init__(
        self,
        descriptor: GemmDescriptor,
        work_group_device: Callable[[], Device] | None = None,
        addresses: GemmAddresses | None = None,
        scalars: tuple[Scalar, Scalar] | None = None,
        pinned: Pinned | None = None,
    ) -> None:
        """With `pinned`, the tuning table does not change the kernel.

        By default the buffers are named as the operands, and alpha and beta are 0 or 1, as the descriptor says.
        """
        self.descriptor = descriptor
        self.options = descriptor.options or _DEFAULTS
        self.problem = problem = make_problem(descriptor)
        self.cycles = math.prod(problem.batch[:BATCH_AXES]) * member_cycles(problem, descriptor.device)
        self.shape = problem.m, problem.n, problem.k, problem.types, problem.a.col_stride, problem.b.col_stride
        self.tuned_in = ""  # the file that chose its kernel
        self._work_group_device = work_group_device
        self._addresses = addresses or GemmAddresses(
            aux={name: Address(name) for name, _ in descriptor.fusion.aux_tensors}
        )
        self._scalars = scalars or (int(not descriptor.alpha.is_zero), int(not descriptor.beta.is_zero))
        self._pinned = pinned or _UNPINNED
        self._plans: dict[tuple[bool, frozenset[MmaAtom]], LaunchPlan] = {}
        self._launches: dict[tuple[bool, frozenset[MmaAtom]], Launches] = {}
        self._is_always_specialised = False
        if descriptor.options:
            self._is_always_specialised = bool(differences(self.options).keys() & _ONLY_FOR_SPECIALISED)
            check_options(descriptor._replace(device=self.device), problem)
        if pinned is None:
            self._take_tuned_choice()
        if descriptor.options:
            self.launch_plan(specialised=False)  # which refuses options that cannot work

    @property
    def device(self) -> Device:
        """That which runs its kernels."""
        if self._work_group_device and needs_work_groups(self.options):
            return self._work_group_device()
        return self.descriptor.device

    def _take_tuned_choice(self) -> None:
        defaults = self.options
        if choice := tuned_choice(self.descriptor.device, self.problem, self.options):
            self.options, self._pinned, self.tuned_in = choice
            try:
                self.launch_plan(specialised=False)
                self.launch_plan(specialised=True)
            except (ValueError, RuntimeError) as error:  # the second if it needs a SYCL device that is not there
                warnings.warn(f"batchgemm ignores an entry of {self.tuned_in}: {error}", RuntimeWarning, stacklevel=1)
                self.options, self._pinned, self.tuned_in = defaults, _UNPINNED, ""
                self._plans.clear()

    def launch_plan(self, specialised: bool, rejected: frozenset[MmaAtom] = frozenset()) -> LaunchPlan:
        specialised = specialised or self._is_always_specialised
        if (specialised, rejected) not in self._plans:
            device, pinned = self.device, self._pinned
            if rejected:  # a tuned config may need a rejected instruction
                device, pinned = replace(device, rejected_atoms=rejected), _UNPINNED
            try:
                self._plans[specialised, rejected] = plan_launches(
                    self.problem, device, self.options, pinned, specialised
                )
            except UnworkableError as error:
                raise ValueError(f"{self.descriptor.routine}: {error}") from None
        return self._plans[specialised, rejected]

    def launch(self, specialised: bool) -> GemmLaunch:
        """The last launch that multiplies."""
        return self.launch_plan(specialised).main

    def launches(self, specialised: bool, rejected: frozenset[MmaAtom] = frozenset()) -> Launches:
        if (launches := self._launches.get((specialised, rejected))) is None:
            plan, (alpha, beta) = self.launch_plan(specialised, rejected), self._scalar_params()
            kernels = tuple([kernel_launch(launch, self._addresses, alpha, beta) for launch in plan.launches])
            launches = Launches(kernels, plan.workspace, plan.main.atom, needs_work_groups(self.options))
            self._launches[specialised, rejected] = launches
        return launches

    def _scalar_params(self) -> tuple[Param, Param]:
        """PyTorch's lazy negations go into alpha and beta."""
        descriptor, (alpha, beta) = self.descriptor, self._scalars
        if descriptor.a.negative != descriptor.b.negative:
            alpha = -alpha
        if descriptor.c and descriptor.c.negative:
            beta = -beta
        if not self.problem.k:  # an empty sum stays zero, even times infinity
            alpha = -0.0 if self.problem.reads_c else 0  # only -0 adds to c without changing a zero's sign
        routine, accumulator = descriptor.routine, descriptor.types.accumulator
        return scalar_param(routine, "alpha", alpha, accumulator), scalar_param(routine, "beta", beta, accumulator)

    @property
    def loop(self) -> list[LoopAxis]:
        """The batch axes beyond those that a kernel takes."""
        problem, addresses = self.problem, self._addresses
        if len(problem.batch) <= BATCH_AXES:
            return []
        operands = [(addresses.a, problem.a), (addresses.b, problem.b), (addresses.out, problem.out)]
        if problem.reads_c:
            operands.append((addresses.c, problem.c))
        for (name, _), layout in zip(problem.features.aux_tensors, problem.aux_tensors, strict=True):
            operands.append((addresses.aux[name], layout))
        return [
            LoopAxis(extent, {at.buffer: layout.batch[axis] for at, layout in operands if isinstance(at.buffer, str)})
            for axis, extent in enumerate(problem.batch)
            if axis >= BATCH_AXES
        ]

    def describe(self, rejected: frozenset[MmaAtom] = frozenset()) -> list[str]:
        lines = explained(self.launch_plan(specialised=True, rejected=rejected), self.options)
        return [f"tuned: by {self.tuned_in}", *lines] if self.tuned_in else lines


class GenericGemmStep(GemmStep):
    """A product that keeps its generic kernel."""

    can_specialise = False

    def launch_plan(self, specialised: bool, rejected: frozenset[MmaAtom] = frozenset()) -> LaunchPlan:
        return super().launch_plan(False, rejected)
