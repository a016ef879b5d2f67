"""One launch of a LAPACK kernel in a program: its specs, its grid and its parameters."""

from __future__ import annotations

import struct
from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache

from batchgemm_kernels.abi.lapack_params import LapackParams, LaunchParams, OperandView, OperandViews, Task
from batchgemm_kernels.abi.mma_atoms import MmaAtom
from batchgemm_kernels.abi.scalars import ScalarType
from batchgemm_kernels.abi.spec import KernelSpec, param_names, param_values

from ...core.arithmetic import ceil_div, power_of_two
from ...core.device import MAX_ITEMS, Device
from ...core.launch import NULL, POOL, WORKSPACE, Address, KernelLaunch, Launches, Param, Step
from ..gemm.cpu import MIN_GROUP_CYCLES
from .geometry import WorkspaceSpec, direct_geometry, geometry_for
from .kernels import SOLVE, LapackKernel

MAX_WORKSPACE = 256 << 20  # bytes, unless one group needs more
_GROUPS_PER_COMPUTE_UNIT = {"pool": 16, "global": 4}
_LARGEST_FIXED_STRIDE = 1 << 20
_STRIDES = ("batch_stride", "row_stride", "col_stride")


def planned_device(device: Device) -> Device:
    """The tests replace it, to run a GPU's kernels on the CPU device."""
    return device


def _packed(*values: int) -> bytes:
    return struct.pack(f"<{len(values)}q", *values)


def _has_steady_strides(view: OperandView) -> bool:
    """A stride that may hold a batch count is never fixed."""
    in_member = max(abs(view.row_stride) if view.rows > 1 else 0, abs(view.col_stride) if view.cols > 1 else 0)
    between = abs(view.batch_stride)
    return max(in_member, between) <= _LARGEST_FIXED_STRIDE and (between == 0 or between >= in_member)


class KernelConfig:
    """A kernel for one layout of its operands, and any batch count."""

    def __init__(
        self,
        device: Device,
        kernel: LapackKernel,
        scalar_types: tuple[ScalarType, ...],
        views: OperandViews,
        task: Task,
        workspace: WorkspaceSpec | None,
    ) -> None:
        """A kernel with no `workspace` works in place."""
        self.kernel = kernel
        self.device = planned_device(device)
        self.can_specialise = workspace is not None
        self._is_played = self.device.kind != device.kind
        self._scalar_types = scalar_types
        elements = max(view.rows * view.cols for view in views)
        if workspace is None:
            self.geometry = direct_geometry(elements, self.device)
        else:
            self.geometry = geometry_for(kernel, task, workspace, scalar_types[0], self.device)
        self._params = LapackParams(LaunchParams(), views, self.geometry.workspace_views, self.geometry.team, task)
        # Each operand's parameters after its address, and all that follows the operands.
        self.packed_views = [_packed(*view)[len(NULL) :] for view in views]
        self.packed_rest = _packed(*param_values((self.geometry.workspace_views, self.geometry.team, task)))
        depth = min(views.a.rows, views.a.cols) * kernel.passes
        self.member_cycles = scalar_types[0].parts * elements * (8 + depth / 4)
        self._specs: dict[bool, KernelSpec] = {}

    def _fixed(self, specialised: bool) -> tuple[str, ...]:
        """Prefixes of the parameters that become constants. They are never addresses or counts."""
        fixed = ["team.", "task.method"]
        views: dict[str, OperandView] = self._params.views._asdict()
        if self.kernel is SOLVE:  # so that even its generic kernel has the stages of one routine alone
            fixed += ["task.factors", "task.adjoint"]
            fixed += [f"views.{name}." for name, view in views.items() if not view.rows]
        if specialised:
            fixed += ["workspace_views.", "task."]
            for name, view in views.items():
                varying = ("address",) if _has_steady_strides(view) else ("address", *_STRIDES)
                fixed += [f"views.{name}.{field}" for field in view._fields if field not in varying]
        if self.geometry.memory_space == "local":
            fixed.append("call.units_per_group")
        return tuple(fixed)

    def spec(self, specialised: bool) -> KernelSpec:
        if specialised not in self._specs:
            self._specs[specialised] = self._new_spec(specialised)
        return self._specs[specialised]

    def _new_spec(self, specialised: bool) -> KernelSpec:
        geometry, fixed = self.geometry, self._fixed(specialised)
        team = geometry.team if specialised else geometry.team._replace(holds_rows=0)
        values = zip(param_names(LapackParams), param_values(self._params._replace(team=team)), strict=True)
        scalar, *result_types = self._scalar_types
        # The pool's kernel also takes a global workspace.
        memory_space = "pool" if geometry.lanes > 1 else geometry.memory_space
        has_groups = geometry.group_size > 1
        spec = KernelSpec(
            f".lapack.{self.kernel.source}",
            (scalar, geometry.lanes, memory_space, *self.kernel.template_args, *result_types),
            LapackParams,
            geometry.group_size,
            fixed=tuple((name, value) for name, value in values if name.startswith(fixed)),
            sub_group_size=1 << geometry.team.log2_sub_group if has_groups else 0,
            emulates_sub_groups=self._is_played and has_groups,
            max_registers=geometry.max_registers if specialised else 0,
            unrolls_spans=specialised and geometry.unrolls,
            shares_global_memory=geometry.memory_space == "global" and has_groups,
        )
        if geometry.memory_space != "local":
            return spec
        if specialised:
            return replace(spec, local_size=self.group_workspace_size)
        # Rounding up lets few generic kernels serve all sizes.
        return replace(spec, local_size=min(power_of_two(self.group_workspace_size), self.device.local_memory_size))

    @property
    def group_workspace_size(self) -> int:
        return self.geometry.team.teams * self.geometry.workspace_views.size

    def grid(self, members: int) -> tuple[int, int]:
        """The work-groups, and how many times each takes new members."""
        geometry, device = self.geometry, self.device
        max_groups = MAX_ITEMS // geometry.group_size
        has_global_workspace = geometry.memory_space == "global" and self.group_workspace_size > 0
        if device.kind == "cpu" or has_global_workspace:
            max_groups = device.compute_units * _GROUPS_PER_COMPUTE_UNIT[geometry.memory_space]
        if has_global_workspace:
            max_groups = min(max_groups, MAX_WORKSPACE // self.group_workspace_size)
        if device.kind == "cpu":
            max_groups = min(max_groups, int(members * self.member_cycles / MIN_GROUP_CYCLES))
        rounds = ceil_div(members, geometry.members)
        per_group = ceil_div(rounds, max(max_groups, 1))
        return ceil_div(rounds, per_group), per_group


kernel_config = lru_cache(1024)(KernelConfig)


class LapackStep(Step):
    def __init__(
        self, config: KernelConfig, members: int, addresses: Mapping[str, Address], params: Mapping[str, int | Param]
    ) -> None:
        """`addresses` are named as in `OperandViews`, and `params` as in `LaunchParams`."""
        self.can_specialise = config.can_specialise
        self.cycles = members * config.member_cycles
        self.shape = self._config = config
        self._groups, per_group = config.grid(members)
        self._workspace_size = 0
        given = {"members": members, "units_per_group": per_group, **params}
        if config.geometry.memory_space == "pool":
            given["workspace"] = Address(POOL)
        elif config.geometry.memory_space == "global" and config.group_workspace_size:
            given["workspace"] = Address(WORKSPACE)
            self._workspace_size = self._groups * config.group_workspace_size
        runs: list[Param] = []
        for name in LaunchParams._fields:
            value = given.get(name, NULL)
            runs.append(_packed(value) if isinstance(value, int) else value)
        for name, packed in zip(OperandViews._fields, config.packed_views, strict=True):
            runs += addresses.get(name, NULL), packed
        self._params = (*runs, config.packed_rest)

    def launches(self, specialised: bool, rejected: frozenset[MmaAtom] = frozenset()) -> Launches:
        spec = self._config.spec(specialised and self.can_specialise)
        return Launches((KernelLaunch(spec, self._groups, self._params),), self._workspace_size)

    def describe(self, rejected: frozenset[MmaAtom] = frozenset()) -> list[str]:
        geometry = self._config.geometry
        if geometry.lanes > 1:
            method = f"a member in each of {geometry.lanes} SIMD lanes"
        else:
            method = f"{geometry.team.size} work-item(s) for each member"
        if geometry.team.holds_rows:
            method += ", each with a row in its registers"
        if self.can_specialise:
            place = {"pool": "the CPU's caches", "local": "local memory", "global": "global memory"}
            method += f", with {geometry.workspace_views.size} bytes of workspace in {place[geometry.memory_space]}"
        return [
            f"kernel: {self._config.kernel.name}, {method}",
            f"launch: {self._groups} work-groups of {geometry.group_size}",
        ]
