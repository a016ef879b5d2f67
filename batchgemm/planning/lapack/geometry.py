"""How a kernel's work is spread over a device: its SIMD lanes or teams, and its workspace."""

from __future__ import annotations

import math
from typing import NamedTuple

from batchgemm_kernels.abi.lapack_params import LU, MAX_HELD_COLUMNS, Task, Team, WorkspaceView, WorkspaceViews
from batchgemm_kernels.abi.scalars import CACHE_LINE, GRANULE, ScalarType
from batchgemm_kernels.abi.workspace_pool import WORKSPACE_SIZE

from ...core.arithmetic import ceil_div, power_of_two
from ...core.device import Device
from .kernels import SOLVE, LapackKernel

_MAX_LANES_SIZE = 32 << 20  # bytes of one work-item's workspace, beyond which it takes one member at a time
_PADDED_FROM = 16  # a CPU's cache has too few sets for longer lines that are a power of two apart
_UNROLLED_RESIDENT_ITEMS = 280
_MAX_IN_REGISTERS = 512  # bytes of a member that one work-item keeps there
_MAX_IN_FEW_REGISTERS = 128
_MAX_TEAM_SIZE = 256
_UNROLLED_STAGES = 8  # the largest dimension at which a stage of a fused kernel has no loops on a GPU
_WARP = 32
_MAX_SKEW = MAX_HELD_COLUMNS - _WARP  # between the rows and the columns of a member whose rows are held in registers
_REGISTER_STEPS = (56, 64, 72, 80, 96, 128, 168, 255)  # the most registers that allow each number of resident warps


class WorkspaceShape(NamedTuple):
    """A matrix that a kernel needs in its workspace."""

    rows: int = 0
    cols: int = 0
    by_columns: bool = True


class WorkspaceSpec(NamedTuple):
    """In the order of `WorkspaceViews`."""

    a: WorkspaceShape = WorkspaceShape()
    b: WorkspaceShape = WorkspaceShape()
    vectors: WorkspaceShape = WorkspaceShape()
    reals: WorkspaceShape = WorkspaceShape()


class Geometry(NamedTuple):
    lanes: int
    memory_space: str  # of the workspace: "pool", "local", "global" or "resident"
    team: Team
    workspace_views: WorkspaceViews
    unrolls: bool = False
    max_registers: int = 0  # of its specialised kernel

    @property
    def group_size(self) -> int:
        return self.team.size * self.team.teams

    @property
    def members(self) -> int:
        """How many a work-group takes at a time."""
        return self.team.teams * self.lanes


def _laid_out(
    workspace: WorkspaceSpec, scalar: ScalarType, lanes: int, padded_from: int = 0, team_size: int = 0
) -> WorkspaceViews:
    """Odd pitches, and an odd multiple of the team between teams, keep a GPU's items off each other's banks."""
    views, end = {}, 0
    for name, shape in workspace._asdict().items():
        size = (scalar.real if name == "reals" else scalar).size * lanes
        length, lines = (shape.rows, shape.cols) if shape.by_columns else (shape.cols, shape.rows)
        if length >= padded_from and lines > 1:
            length |= 1
        pitch = length * size
        views[name] = WorkspaceView(end, size, pitch) if shape.by_columns else WorkspaceView(end, pitch, size)
        end += lines * pitch
    step = min(team_size, 32) * scalar.size * lanes or CACHE_LINE
    return WorkspaceViews(**views, size=(ceil_div(end, step) | 1) * step if end else 0)


def _is_unrolled(shape: WorkspaceShape, unrolled_to: int) -> bool:
    return min(shape.rows, shape.cols) <= unrolled_to and max(shape.rows, shape.cols) <= 2 * unrolled_to


def _cpu_team(scalar: ScalarType, device: Device) -> Team:
    has_spare_registers = device.vector_unit.registers > 16 or not scalar.is_complex
    return Team(rows=2, together=4) if has_spare_registers else Team(rows=1, together=2)


def _on_a_cpu(kernel: LapackKernel, workspace: WorkspaceSpec, scalar: ScalarType, device: Device) -> Geometry:
    lanes = device.vector_unit.vector_size // scalar.real.size
    if not kernel.takes_lanes or _laid_out(workspace, scalar, lanes, _PADDED_FROM).size > _MAX_LANES_SIZE:
        lanes = 1
    views = _laid_out(workspace, scalar, lanes, _PADDED_FROM)
    memory_space = "pool" if views.size <= WORKSPACE_SIZE else "global"
    return Geometry(
        lanes, memory_space, _cpu_team(scalar, device), views, _is_unrolled(workspace.a, kernel.cpu_unrolled_to)
    )


def team_of(size: int, device: Device, lines: int = 0) -> Team:
    widths = [width for width in device.sub_group_sizes if width <= _WARP]
    sub_group = min(widths) if device.has_few_registers else max(widths)
    width = min(size, sub_group)
    lines = 0 if device.has_few_registers else lines  # An item then takes one line at a time.
    return Team(
        size=size,
        width=width,
        log2_width=width.bit_length() - 1,
        log2_sub_group=sub_group.bit_length() - 1,
        teams=max(sub_group // size, 1),
        rows=2 if lines >= 2 * width else 1,
        cols=2,
        together=min(max(lines // (2 * size), 1), 2),
    )


def _team_size(
    kernel: LapackKernel, workspace: WorkspaceSpec, scalar: ScalarType, device: Device, unrolls: bool
) -> int:
    rows, cols = workspace.a.rows, workspace.a.cols
    resident, min_size = kernel.resident_items, 1
    if unrolls and kernel is SOLVE:  # an item then keeps much of its share in registers, if that is small enough
        resident = _UNROLLED_RESIDENT_ITEMS
        min_size = 1 if rows**2 * scalar.size <= _MAX_IN_REGISTERS else max(rows // 4, 2)
    member_size = _laid_out(workspace, scalar, lanes=1, team_size=1).size
    wanted = max(resident * member_size / device.local_memory_size, min_size)
    max_size = min(power_of_two(max(rows, cols)) * kernel.items_per_line, device.max_group_size, _MAX_TEAM_SIZE)
    return min(1 << round(math.log2(wanted)), max(max_size, 1))


def _on_a_gpu(kernel: LapackKernel, workspace: WorkspaceSpec, scalar: ScalarType, device: Device) -> Geometry:
    unrolls = _is_unrolled(workspace.a, kernel.gpu_unrolled_to)
    if device.has_few_registers:  # An unrolled kernel holds most of a member there.
        unrolls = unrolls and workspace.a.rows * workspace.a.cols * scalar.size <= _MAX_IN_FEW_REGISTERS
    size = _team_size(kernel, workspace, scalar, device, unrolls)
    while True:
        team = team_of(size, device, lines=power_of_two(max(workspace.a.rows, workspace.a.cols - 1)))
        views = _laid_out(workspace, scalar, lanes=1, team_size=size)
        fits = team.teams * views.size <= device.local_memory_size
        if fits or team.teams == 1 or not kernel.items_per_line:
            return Geometry(1, "local" if fits else "global", team, views, unrolls and fits)
        size *= 2


def _holds_rows(kernel: LapackKernel, task: Task, shape: WorkspaceShape, scalar: ScalarType, device: Device) -> bool:
    """A smaller member leaves too many lanes idle. Intel's lanes lack the registers, and AMD's are not timed."""
    is_lu = kernel is SOLVE and task.method == LU and task.factors
    min_rows = 21 if scalar.name == "float64" else 24
    fits = min_rows <= shape.rows <= _WARP and abs(shape.cols - shape.rows) <= _MAX_SKEW
    return bool(is_lu and fits and device.architecture.startswith("sm_"))


def _with_held_rows(workspace: WorkspaceSpec, scalar: ScalarType, device: Device) -> Geometry:
    """Rows are an odd number of granules apart, so that they move 16 bytes at a time, and off each other's banks."""
    rows, cols = workspace.a.rows, workspace.a.cols
    padded_cols = (ceil_div(cols * scalar.size, GRANULE) | 1) * GRANULE // scalar.size
    padded = workspace._replace(a=workspace.a._replace(cols=padded_cols))
    views = _laid_out(padded, scalar, lanes=1, padded_from=padded_cols + 1, team_size=_WARP)
    team = team_of(_WARP, device, lines=power_of_two(max(rows, cols - 1)))._replace(holds_rows=1)
    # Each step waits for the last, so the speed follows the number of resident warps.
    held = cols * scalar.size // 4
    wanted = held + (36 if held >= 62 else 28)
    return Geometry(1, "local", team, views, True, next(step for step in _REGISTER_STEPS if step >= wanted))


def geometry_for(
    kernel: LapackKernel, task: Task, workspace: WorkspaceSpec, scalar: ScalarType, device: Device
) -> Geometry:
    """It depends on no batch count, so a member's result does not either."""
    if _holds_rows(kernel, task, workspace.a, scalar, device):
        return _with_held_rows(workspace, scalar, device)
    geometry = (_on_a_cpu if device.kind == "cpu" else _on_a_gpu)(kernel, workspace, scalar, device)
    compensates = workspace.a.rows > kernel.longest_plain_sum
    return geometry._replace(team=geometry.team._replace(compensates=int(compensates)))


def resident_geometry(
    kernel: LapackKernel, workspace: WorkspaceSpec, scalar: ScalarType, device: Device, lanes: int, team_size: int
) -> Geometry:
    """For a stage of a fused kernel, which has chosen the lanes and the team. Jacobi's method takes one item."""
    shape = workspace.a
    if device.kind == "cpu":
        team, views = _cpu_team(scalar, device), _laid_out(workspace, scalar, lanes, _PADDED_FROM)
        unrolls = _is_unrolled(shape, kernel.cpu_unrolled_to)
    else:
        team = team_of(team_size, device, lines=power_of_two(max(shape.rows, shape.cols - 1)))
        if shape.rows and not kernel.items_per_line:
            team = Team()
        views = _laid_out(workspace, scalar, lanes=1, team_size=1)
        unrolls = _is_unrolled(shape, min(kernel.gpu_unrolled_to, _UNROLLED_STAGES)) and not device.has_few_registers
    team = team._replace(compensates=int(shape.rows > kernel.longest_plain_sum))
    return Geometry(lanes, "resident", team, views, unrolls and shape.rows > 0)


def direct_geometry(elements: int, device: Device) -> Geometry:
    """For a kernel without workspace, on members of so many elements."""
    if device.kind == "cpu":
        return Geometry(1, "global", Team(), WorkspaceViews())
    size = 4 if elements <= 64 else 32 if elements <= 2048 else min(128, device.max_group_size)
    return Geometry(1, "global", team_of(size, device), WorkspaceViews())
