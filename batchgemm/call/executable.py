"""A program that is planned once and then replayed. It loads its kernels, specialises them, and falls back."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import lru_cache

from batchgemm_kernels.compiler.client import CompileError

from ..core.dtypes import Array
from ..core.launch import Launches, Step
from ..core.program import Program
from ..core.scalars import Scalars
from ..runtime.context import Context, RefusedError, Stream
from .linking import LinkedProgram, Location
from .specialisation import Specialisation, Specs, specialisation_of
from .trust import load_trusted, rejected_atoms

# A longer call may gain more from a stored kernel than looking for it costs.
_SHORT_CYCLES = {"cpu": 1e6, "gpu": 1e10}
_generic_in_use: set[tuple[Context, Specs]] = set()


@lru_cache(4096)
def _sightings(context: Context, shape: Hashable) -> Iterator[int]:
    return itertools.count()


class _Stage:
    """A step, and the kernels that it has reached."""

    def __init__(self, step: Step, turns: int, location: Location) -> None:
        self.step = step
        self.loaded: Launches | None = None
        self.is_final = False
        self._cycles = step.cycles * turns
        self._location = location
        self._specialisation: Specialisation | None = None

    def _launches(self, specialised: bool) -> Launches:
        return self.step.launches(specialised, rejected_atoms(self._location.context))

    def _load(self, launches: Launches) -> None:
        context = self._location.context_for(launches)
        for launch in launches.kernels:
            context.load(launch.spec)

    def _load_first(self, specialised: bool) -> Launches:
        """Only the first load may fall back to another matrix instruction, since that has other bits."""
        self.loaded = load_trusted(self._location.context, lambda: self._launches(specialised), self._load)
        return self.loaded

    def specialise(self) -> None:
        """Wait for the specialised kernels."""
        if not self.is_final:
            self._load_first(specialised=True)
            self.is_final = True

    def advance(self) -> None:
        """Count a call, and load the kernels that it should use."""
        if not self.step.can_specialise:
            self.specialise()
        elif self._specialisation is not None or not self._starts_generic():
            self._specialise_if_due()
        if self.loaded is None:
            _generic_in_use.add((self._location.context, self._load_first(specialised=False).specs))

    def _starts_generic(self) -> bool:
        """Most shapes come once. So a short first call plans no specialised kernel if the generic one is in use."""
        context = self._location.context
        if next(_sightings(context, self.step.shape)) or self._cycles >= _SHORT_CYCLES.get(context.device.kind, 0):
            return False
        return (context, self._launches(specialised=False).specs) in _generic_in_use

    def _specialise_if_due(self) -> None:
        if self._specialisation is None:
            launches = self._launches(specialised=True)
            self._specialisation = specialisation_of(self._location.context_for(launches), launches.specs)
        if self._specialisation.is_due(self._cycles, self._generic_specs):
            try:
                if self.loaded is None:
                    self._load_first(specialised=True)
                elif (launches := self._launches(specialised=True)).atom == self.loaded.atom:
                    self._load(launches)
                    self.loaded = launches
                self.is_final = True
            except (CompileError, RefusedError) as error:
                self._specialisation.give_up(error)
        if self._specialisation.has_failed and self.loaded is not None:
            self.is_final = True

    def _generic_specs(self) -> Specs:
        return self._launches(specialised=False).specs


class Executable:
    def __init__(self, program: Program, location: Location, buffers: Sequence[str]) -> None:
        """`buffers` names the addresses that `run` gets."""
        self.program = program
        self._location = location
        self._buffers = buffers
        self._stages = [_Stage(step, block.turns, location) for block in program.blocks for step in block.steps]
        self._linked: LinkedProgram | None = None
        # Once nothing can change, this is the linked program's own.
        self.run: Callable[[Sequence[Array], list[int], Scalars, object], Stream] = self._advance_and_run

    def specialise(self) -> LinkedProgram:
        """Wait for the specialised kernels of all steps."""
        for stage in self._stages:
            stage.specialise()
        return self._link()

    def _advance_and_run(
        self, arrays: Sequence[Array], addresses: list[int], scalars: Scalars, keep_alive: object
    ) -> Stream:
        for stage in self._stages:
            if not stage.is_final:
                stage.advance()
        return self._link().run(arrays, addresses, scalars, keep_alive)

    def _link(self) -> LinkedProgram:
        is_final = all(stage.is_final for stage in self._stages)  # It comes first, as another thread may load more.
        chosen = [stage.loaded for stage in self._stages if stage.loaded is not None]
        linked = self._linked
        if linked is None or linked.chosen != chosen:
            linked = self._linked = LinkedProgram(self.program, chosen, self._location, self._buffers)
        if is_final:
            self.run = linked.run
        return linked

    def describe(self) -> list[str]:
        """The lines of each step. Steps that are alike are listed once."""
        rejected = rejected_atoms(self._location.context)
        counts: dict[tuple[str, ...], int] = {}
        for block in self.program.blocks:
            for step in block.steps:
                lines = tuple(step.describe(rejected))
                counts[lines] = counts.get(lines, 0) + block.turns
        described = list(self.program.notes)
        for lines, count in counts.items():
            described += [*lines, f"that step runs {count} times"] if count > 1 else lines
        return described or ["kernel: none (the result is empty)"]
