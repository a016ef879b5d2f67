"""Launches of the kernels for large members, in which a member may be spread over many work-groups."""

from __future__ import annotations

import struct
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

from batchgemm_kernels.abi.blocked_params import SCRATCH, Launch
from batchgemm_kernels.abi.lapack_params import OperandView, Team
from batchgemm_kernels.abi.mma_atoms import MmaAtom
from batchgemm_kernels.abi.scalars import CACHE_LINE, ScalarType
from batchgemm_kernels.abi.spec import KernelSpec, field_types
from batchgemm_kernels.abi.workspace_pool import WORKSPACE_SIZE

from ...core.arithmetic import power_of_two, round_up
from ...core.device import Device
from ...core.launch import NULL, POOL, WORKSPACE, Address, KernelLaunch, Launches, Param, Step
from . import step
from .geometry import team_of
from .matrices import MatrixBatch

Field = MatrixBatch | int | Param | None
_RESIDENT_GROUPS = (24, 12, 6, 3, 2, 1)  # Local memory comes in these shares, so that few kernels serve all sizes.
_RESERVED = 1024  # bytes of local memory that a driver may keep for each group
_MAX_NARROW_TEAM = 256  # where work-items have few registers


class SpreadKernel(NamedTuple):
    name: str
    source: str  # in `kernels/blocked/`
    params_type: type
    reports: bool = False  # whether it adds codes to `info`
    max_registers: int = 0  # where the assembler would otherwise leave few groups resident


class Strips(NamedTuple):
    """What a device's kernels make of one type."""

    device: Device
    scalar: ScalarType
    lanes: int
    is_played: bool

    @property
    def on_gpu(self) -> bool:
        return self.device.kind != "cpu"

    @property
    def room(self) -> int:
        """How many elements the quick memory of a workspace holds."""
        return ((self.device.local_memory_size if self.on_gpu else WORKSPACE_SIZE) - SCRATCH) // self.scalar.size

    def pitch(self, length: int) -> int:
        """An odd number of strips keeps rows off each other's banks and cache sets."""
        return (round_up(length, self.lanes) // self.lanes | 1) * self.lanes

    def team(self, items: int, rows: int = 1, cols: int = 1) -> Team:
        """Of about so many work-items, each with a tile of `rows` by `cols` strips."""
        if not self.on_gpu:
            return Team(rows=rows, cols=cols)
        device = self.device
        most = min(device.max_group_size, _MAX_NARROW_TEAM if device.has_few_registers else device.max_group_size)
        size = max(min(power_of_two(items), most), 1 << team_of(1, device).log2_sub_group)
        if device.has_few_registers:
            rows, cols = min(rows, 2), 1
        return team_of(size, device)._replace(rows=rows, cols=cols, together=1)


@lru_cache(64)
def _strips(device: Device, planned: Device, scalar: ScalarType) -> Strips:
    lanes = planned.vector_unit.vector_size // scalar.real.size if planned.kind == "cpu" else 1
    return Strips(planned, scalar, lanes, planned.kind != device.kind)


def strips_of(device: Device, scalar: ScalarType) -> Strips:
    return _strips(device, step.planned_device(device), scalar)


class Workspace(NamedTuple):
    """Of one work-group, in elements."""

    rows: int = 0
    pitch: int = 0
    further: int = 0


NO_WORKSPACE = Workspace()


@lru_cache(256)
def _spec(kernel: SpreadKernel, strips: Strips, team: Team, memory_space: str, local_size: int) -> KernelSpec:
    return KernelSpec(
        f".blocked.{kernel.source}",
        (strips.scalar, strips.lanes, memory_space),
        kernel.params_type,
        team.size,
        fixed=tuple((f"team.{name}", value) for name, value in team._asdict().items()),
        sub_group_size=team.width if strips.on_gpu else 0,
        local_size=local_size,
        max_registers=kernel.max_registers,
        emulates_sub_groups=strips.is_played,
        shares_global_memory=strips.on_gpu,
    )


def _packed(*values: int) -> bytes:
    return struct.pack(f"<{len(values)}q", *values)


_ABSENT = _packed(*OperandView())


def _runs(kind: type, value: Field) -> tuple[Param, ...]:
    if isinstance(value, MatrixBatch):
        return value.address, _packed(*value.params()[1:])
    if value is None:
        return (_ABSENT if kind is OperandView else NULL,)
    return (_packed(value) if isinstance(value, int) else value,)


class SpreadStep(Step):
    def __init__(
        self,
        kernel: SpreadKernel,
        strips: Strips,
        members: int,
        team: Team,
        workspace: Workspace,
        fields: Mapping[str, Field],
        turns: Sequence[Mapping[str, int]],
    ) -> None:
        """It makes a launch for each of `turns`, which name `parts` and any integers that differ between them."""
        size = round_up(
            SCRATCH + (workspace.rows * workspace.pitch + workspace.further) * strips.scalar.size, CACHE_LINE
        )
        local_size, room = 0, strips.device.local_memory_size
        if not strips.on_gpu:
            memory_space, address = "pool", Address(POOL if size <= WORKSPACE_SIZE else WORKSPACE)
        elif size <= room:
            shares = [
                (room + _RESERVED) // groups // CACHE_LINE * CACHE_LINE - _RESERVED for groups in _RESIDENT_GROUPS
            ]
            memory_space, address = "local", None
            local_size = next((share for share in shares if share >= size), room)
        else:
            memory_space, address = "global", Address(WORKSPACE)
        spec = _spec(kernel, strips, team, memory_space, local_size)
        given: dict[str, Field] = {"workspace": address, "workspace_size": size, "pitch": workspace.pitch, **fields}
        _, _, *own = field_types(kernel.params_type).items()
        runs = {name: _runs(int, given.get(name)) for name in Launch._fields} | {"team": (_packed(*team),)}
        runs |= {name: _runs(kind, given.get(name)) for name, kind in own}
        assert given.keys() <= runs.keys()
        launches = []
        for turn in turns:
            params = runs | {name: (_packed(value),) for name, value in turn.items()}
            launches.append(KernelLaunch(spec, members * turn["parts"], sum(params.values(), ())))
        most_groups = max(launch.groups for launch in launches)
        self._launches = Launches(tuple(launches), most_groups * size if address == Address(WORKSPACE) else 0)
        unit = f"strips of {strips.lanes} elements" if strips.lanes > 1 else f"work-groups of {team.size}"
        self._lines = [f"kernel: {kernel.name} for large members, in {unit}"]
        if len(launches) > 1:
            self._lines.append(f"launches: {len(launches)}, of up to {most_groups} work-groups")

    def launches(self, specialised: bool, rejected: frozenset[MmaAtom] = frozenset()) -> Launches:
        return self._launches

    def describe(self, rejected: frozenset[MmaAtom] = frozenset()) -> list[str]:
        return self._lines
