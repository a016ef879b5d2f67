"""One launch of a GEMM kernel: which kernel, its parameters and its grid."""

from __future__ import annotations

import struct
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import cache
from operator import attrgetter
from typing import Any

from batchgemm_kernels.abi.gemm_features import AuxAddresses, AuxParams, CurrentTile
from batchgemm_kernels.abi.gemm_params import Blocks, CallParams
from batchgemm_kernels.abi.mma_atoms import MmaAtom
from batchgemm_kernels.abi.spec import KernelSpec, param_names

from ...core.arithmetic import ceil_div, round_up
from .problem import Problem

ALL_PARAMS = ("",)  # For `GemmLaunch.fixed`: every name starts with the empty prefix.
BLANK_CALL = CallParams()  # Each call fills in the addresses and the scalars.
_MAX_FIXED_SIZE = 4096
_NEVER_FIXED = (
    "call.",
    "work.",
    "pool",
    *(f"aux.{name}." for name in AuxParams._fields if name not in ("strides", "triangle")),
)
ParamReader = Callable[[Any], tuple[int, ...]]  # It takes some values from a parameter struct.


@dataclass(frozen=True, kw_only=True)
class GemmLaunch:
    source: str
    template_args: tuple[Hashable, ...]
    params: Any  # the kernel's struct from `gemm_params`; each has `call`, `work`, `product`, `blocks` and `aux`
    problem: Problem  # as the kernel sees it
    description: str
    # The parameters whose dotted names start with one of `fixed`, and with none of `free`, become constants.
    fixed: tuple[str, ...] = ()
    free: tuple[str, ...] = ()
    # A "product" launch writes the result. With split-K, "clear" zeroes the workspace, "partial" writes sums to it,
    # and "reduce" reads them and writes the result.
    role: str = "product"

    group_size: int = 1
    sub_group_size: int = 0
    max_groups: int = 1
    resident: int = 1  # groups that a compute unit holds at once: the goal for filling the device
    members: int = 1  # that one work tile spans
    kc: int = 1  # the length of a K block
    unroll: tuple[int, int] = (1, 1)  # the rows and columns of a team or a work-item
    local_size: int = 0
    max_registers: int = 0
    saves_registers: bool = False
    alignment: int = 1  # bytes, which its moves of a and b count on
    prefetch: str = "none"
    atom: MmaAtom | None = None  # the matrix instruction that the device itself runs
    emulated: bool = False

    @property
    def swaps_operands(self) -> bool:
        """Whether it computes the transposed product."""
        return self.problem.features.is_transposed

    @property
    def work_tiles(self) -> int:
        return int(self.params.work.tiles)

    @property
    def groups(self) -> int:
        return ceil_div(self.work_tiles, self.params.work.tiles_per_group)

    def changed(self, **changes: Any) -> GemmLaunch:
        """`dataclasses.replace`, in a fifth of the time."""
        launch = object.__new__(GemmLaunch)
        vars(launch).update(vars(self), _spec=None, **changes)
        return launch

    def with_work_tiles(self, work_tiles: int, per_group: int = 1) -> GemmLaunch:
        """With so many work tiles. A group takes `per_group`, or a multiple if there would be too many groups."""
        tiles_per_group = round_up(ceil_div(work_tiles, self.max_groups), per_group)
        work = self.params.work._replace(tiles=work_tiles, tiles_per_group=tiles_per_group)
        return self.changed(params=self.params._replace(work=work))

    def for_batch(self, batch: tuple[int, ...]) -> GemmLaunch:
        """The same GPU kernel for another batch. The two launches share one `spec` where they can."""
        problem = self.problem.with_batch(batch)
        work = problem.work(count_work_tiles(problem, self.params.blocks, self.members), self.max_groups)
        launch = self.changed(problem=problem, params=self.params._replace(work=work))
        if work.tiles_per_group == self.params.work.tiles_per_group:
            vars(launch)["_spec"] = self.spec
        return launch

    def with_aux(self, **changes: tuple[Any, ...]) -> GemmLaunch:
        return self.changed(params=self.params._replace(aux=self.params.aux._replace(**changes)))

    @property
    def takes_addresses(self) -> bool:
        """Whether `AuxAddresses` must follow `arguments`."""
        return self.role == "reduce" or not self.problem.features.is_plain

    @property
    def _unsent(self) -> int:
        return len(param_names(CurrentTile if self.takes_addresses else AuxParams))

    @property
    def spec(self) -> KernelSpec:
        # Before Python 3.12, `cached_property` takes a lock, which a fork could copy while another thread holds it.
        spec: KernelSpec | None = vars(self).get("_spec")
        if spec is None:
            spec = vars(self)["_spec"] = self._new_spec()
        return spec

    def _new_spec(self) -> KernelSpec:
        params_type: type = type(self.params)
        unsent = self._unsent
        free = (*self.free, "product.k") if self.problem.terms else self.free
        names, read = _fixed_params(params_type, unsent, self.fixed, free)
        constants = list(zip(names, map(int, read(self.params)), strict=False))
        # A loop over work tiles would hold addresses in a GPU's registers.
        if self.group_size > 1 and self.params.work.tiles_per_group == 1 and self.role != "clear":
            constants.append(("work.tiles_per_group", 1))
        return KernelSpec(
            source=self.source,
            template_args=self.template_args,
            params_type=params_type,
            group_size=self.group_size,
            fixed=tuple(constants),
            unsent=unsent,
            sub_group_size=self.sub_group_size,
            local_size=self.local_size,
            max_registers=self.max_registers,
            saves_registers=self.saves_registers,
            emulated=self.emulated,
        )

    @property
    def arguments(self) -> bytes:
        """The packed parameters between the `CallParams` and the `AuxAddresses`, which each call supplies."""
        params_type: type = type(self.params)
        addresses = len(AuxAddresses._fields) if self.takes_addresses else 0
        pack, read = _packer(params_type, self._unsent + addresses)
        return pack(*read(self.params))


@cache
def _fixed_params(
    params_type: type, unsent: int, fixed: tuple[str, ...], free: tuple[str, ...]
) -> tuple[list[str], ParamReader]:
    # The slower batch strides usually hold the extent of a faster axis, and no kernel depends on a batch count.
    names = [
        name
        for name in param_names(params_type)[:-unsent]
        if name.startswith(fixed)
        and not name.startswith(_NEVER_FIXED + free)
        and not name.endswith((".middle", ".outer"))
    ]
    # `attrgetter` returns a tuple only for two names or more, so it gets two spare ones.
    return names, attrgetter(*names, "call.a", "call.b")


@cache
def _packer(params_type: type, tail: int) -> tuple[Callable[..., bytes], ParamReader]:
    names = param_names(params_type)[len(param_names(CallParams)) : -tail]
    return struct.Struct(f"<{len(names)}q").pack, attrgetter(*names)


def count_work_tiles(problem: Problem, blocks: Blocks, members: int) -> int:
    """A work tile is one block in each of `members` neighbours along the inner batch axis."""
    inner = problem.batch[0]
    return problem.members // inner * ceil_div(inner, members) * blocks.per_member


def unbounded_sizes(problem: Problem) -> tuple[str, ...]:
    """The parameters that follow an axis so long that it is a batch in all but name. No kernel fixes those."""
    if max(problem.m, problem.n, problem.k) <= _MAX_FIXED_SIZE:
        return ()
    long = tuple(f"product.{name}" for name in "mnk" if getattr(problem, name) > _MAX_FIXED_SIZE)
    return (*long, *(f"product.{operand}.inner" for operand in ("a", "b", "c", "out")))
