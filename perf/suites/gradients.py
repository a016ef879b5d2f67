"""The `gradients` suite: a model's forward and backward pass in PyTorch or JAX, with our routines and with theirs."""

from __future__ import annotations

import itertools
from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, partial
from typing import Generic, Literal, NamedTuple, TypeVar

import numpy as np

import batchgemm as bg
from batchgemm.core.terminal import plain_console

from .. import gradient_frameworks as frameworks
from ..call_timers import loop_timer, make_hot
from ..formulas import as_tuple
from ..gradient_frameworks import JaxArrays, TorchTensors
from ..gradient_models import (
    EighLoss,
    Function,
    GaussianProcess,
    KalmanFilter,
    Model,
    SvdLoss,
    TorchModel,
    in_jax_numpy,
    our_routines,
    torch_routines,
)
from ..harness import Case, Suite, TimedCase, Timer, take_turns
from ..machine import Machine
from ..places import Place, Run, timed, torch_for
from ..platforms import Needs, Platform
from ..results import OURS, Results, Timing
from ..subjects import warm_up
from ..tables import Row, mean_and_worst, over_the_fastest, speed_ups

_PROCESSES, _READINGS = 10_000, (8, 16, 32)
_MATRICES, _SIDES = 100_000, (3, 8, 16)
_TRACKS, _STATES, _STEPS = 10_000, 6, 100
_EAGER, _COMPILED, _JAX = "PyTorch", "torch.compile", "jax.jit"
_HOT_BYTES = 5e8  # of matrices, which each of a model's routines gets
_ROUNDS, _FEW_ROUNDS = 5, 3
_SLOW_SECONDS = 0.1
_TOO_SLOW_SECONDS, _SLOW_SHARE = 0.5, 16
_MAX_CHUNKS = 64
_Model = TypeVar("_Model", bound=Model)
Mode = Literal["eager", "compiled", "fused"]


class PeerCall(NamedTuple):
    call: Run
    members: int


def _say(text: str) -> None:
    plain_console(stderr=True).print(text, soft_wrap=True)


@dataclass(frozen=True)
class GradientCase(TimedCase, Generic[_Model]):
    """A call is a forward and a backward pass, and waits for both."""

    model: _Model
    mode: Mode
    batch: int
    framework = ""
    samples_in_a_pass = 1  # Each is a loop already.
    warms_up_ahead = True

    def __str__(self) -> str:
        return f"{self.framework} {self.model.routine} {self.mode} {self.model.dtype} n={self.model.n}"

    @property
    def needs(self) -> Needs:
        return Needs(self.model.dtype, self.batch * self.model.matrix_bytes)

    @abstractmethod
    def place(self, platform: Platform) -> Place:
        """It raises if the framework is missing."""

    @abstractmethod
    def our_call(self, platform: Platform) -> Run:
        """It has new arrays, and gives the value and the gradients."""

    @abstractmethod
    def peer_calls(self, platform: Platform) -> dict[str, PeerCall]: ...

    def group(self, platform: Platform) -> str:
        return self.mode

    def notes(self, machine: Machine) -> list[str]:
        self.place(machine.platform)  # A missing framework stops the run before any case is timed.
        return []

    def _hot_call(self, platform: Platform) -> Run:
        call = self.our_call(platform)
        make_hot(call, _HOT_BYTES / (self.batch * self.model.matrix_bytes))
        return call

    def warm_up(self, machine: Machine) -> None:
        self._hot_call(machine.platform)

    def measure(self, machine: Machine) -> Timing:
        platform = machine.platform
        calls = {OURS: PeerCall(self._hot_call(platform), self.batch), **self.peer_calls(platform)}
        bg.wait_for_kernels()
        for name, (call, members) in calls.items():
            self.model.check(name, as_tuple(call()), self.place(platform), members)
        timers = {name: loop_timer(call, members, machine) for name, (call, members) in calls.items()}
        bg.wait_for_kernels()  # No compiler may be busy during the rounds.
        rounds = take_turns(timers, _FEW_ROUNDS)
        if all(seconds * calls[name].members < _SLOW_SECONDS for name, seconds in rounds[-1].items()):
            rounds += take_turns(timers, _ROUNDS - _FEW_ROUNDS)
        return self.timing(self.model, self.batch, rounds, self.group(platform))

    def pass_timer(self, machine: Machine, batch: int) -> Timer:
        call = self.our_call(machine.platform)
        warm_up(call)
        return loop_timer(call, batch, machine)


@cache
def _our_function(model: TorchModel, mode: Mode) -> Function:
    if mode == "fused":
        return bg.fuse(model.function(our_routines(np)))
    function = model.function(our_routines(torch_routines().xp))
    return frameworks.compiled(function, fullgraph=True) if mode == "compiled" else function


def _torch_call(model: TorchModel, function: Function, place: Place, members: int) -> Run:
    return place.synchronous(partial(model.backward, function, model.arrays(place, members)))


def _chunked(model: TorchModel, function: Function, members: int, chunks: int) -> Function:
    is_stack = [operand.is_stack for operand in model.operands()]
    return function if chunks == 1 else frameworks.in_chunks(function, is_stack, -(-members // chunks))


def _accepted_chunks(model: TorchModel, function: Function, place: Place, members: int) -> int:
    """cuSOLVER refuses some large batches, and wants too much memory for others."""
    chunks = 1
    while True:
        try:
            _torch_call(model, _chunked(model, function, members, chunks), place, members)()
        except RuntimeError:
            if chunks >= min(members, _MAX_CHUNKS):
                raise
            chunks *= 2
        else:
            return chunks


@cache
def _torch_peers(model: TorchModel, batch: int, platform: Platform) -> tuple[dict[str, Function], int]:
    """The functions, and the count of their members. All of a model's cases share them, and so their compile."""
    place, eager = TorchTensors(platform), model.function(torch_routines())
    members = max(batch // _SLOW_SHARE, 1)
    chunks = _accepted_chunks(model, eager, place, members)
    start = _torch_call(model, _chunked(model, eager, members, chunks), place, members)
    if all(timed(start) > _TOO_SLOW_SECONDS for _ in range(2)):
        _say(f"{model}: PyTorch is slow, and gets only {members:,} members.")
    else:
        members, chunks = batch, _accepted_chunks(model, eager, place, batch)
    if chunks > 1:
        _say(f"{model}: PyTorch refuses {members:,} members at once, and gets them in {chunks} chunks.")
    peers = {_EAGER: _chunked(model, eager, members, chunks)}
    if not frameworks.compile_obstacle(place.device):
        compiled = _chunked(model, frameworks.compiled(eager), members, chunks)
        try:
            _torch_call(model, compiled, place, members)()
        except Exception as error:
            _say(f"{model}: torch.compile fails, so the peer is eager ({frameworks.cause_of(error)}).")
        else:
            peers[_COMPILED] = compiled
    return peers, members


class TorchCase(GradientCase[TorchModel]):
    framework = "torch"

    def place(self, platform: Platform) -> TorchTensors:
        return TorchTensors(platform)

    def group(self, platform: Platform) -> Mode:
        """The mode in which it really runs."""
        is_refused = self.mode == "compiled" and frameworks.compile_obstacle(self.place(platform).device)
        return "eager" if is_refused else self.mode

    def notes(self, machine: Machine) -> list[str]:
        obstacle = frameworks.compile_obstacle(self.place(machine.platform).device)
        return (
            [f"torch.compile cannot work here, so both sides are eager in all cases ({obstacle})."] if obstacle else []
        )

    def our_call(self, platform: Platform) -> Run:
        place = self.place(platform)
        return _torch_call(self.model, _our_function(self.model, self.group(platform)), place, self.batch)

    def peer_calls(self, platform: Platform) -> dict[str, PeerCall]:
        place = self.place(platform)
        peers, members = _torch_peers(self.model, self.batch, platform)
        return {name: PeerCall(_torch_call(self.model, each, place, members), members) for name, each in peers.items()}


@cache
def _fused_filter(model: KalmanFilter) -> Function:
    return model.value_and_grad(bg.fuse(model.function(our_routines(np))))


class JaxCase(GradientCase[KalmanFilter]):
    framework = "jax"

    def place(self, platform: Platform) -> JaxArrays:
        return JaxArrays(platform)

    def _call(self, function: Function, place: Place, platform: Platform) -> Run:
        if platform.has_gpu_cases:
            torch_for(platform.device.id).cuda.empty_cache()  # JAX cannot take memory that PyTorch keeps for later.
        return place.synchronous(partial(function, *self.model.arrays(place, self.batch)))

    def our_call(self, platform: Platform) -> Run:
        place = self.place(platform)
        return self._call(_fused_filter(self.model), place, platform)

    def peer_calls(self, platform: Platform) -> dict[str, PeerCall]:
        place = self.place(platform)
        return {_JAX: PeerCall(self._call(in_jax_numpy(self.model), place, platform), self.batch)}


def _cases(platform: Platform) -> Iterator[Case]:
    types = "float32", "float64"
    modes: tuple[Mode, ...] = "eager", "compiled", "fused"
    for mode, dtype, n in itertools.product(modes, types, _READINGS):
        yield TorchCase(GaussianProcess(dtype, n), mode, _PROCESSES)
    for dtype, n in itertools.product(types, _SIDES):
        yield from (TorchCase(model, "eager", _MATRICES) for model in (EighLoss(dtype, n), SvdLoss(dtype, n)))
    for dtype in types:
        yield JaxCase(KalmanFilter(dtype, _STATES, _STEPS), "fused", _TRACKS)


def _summary(run: Results) -> Iterator[Row]:
    def cases(routine: str, mode: Mode) -> list[Timing]:
        return [case for case in run.cases if (case.routine, case.group) == (routine, mode)]

    best = "against PyTorch at its best"
    eager = speed_ups(cases("gp", "eager"), _EAGER)
    yield from mean_and_worst("a Gaussian process, eager, against eager PyTorch", eager)
    for mode in "eager", "compiled", "fused":
        yield from mean_and_worst(f"a Gaussian process, {mode}, {best}", over_the_fastest(cases("gp", mode)))
    for routine in "eigh", "svd":
        yield from mean_and_worst(f"a loss on {routine}, {best}", over_the_fastest(cases(routine, "eager")))
    yield from mean_and_worst("a fused Kalman filter, against jax.numpy", speed_ups(cases("kalman", "fused"), _JAX))


SUITE = Suite(_cases, _summary, shows_whole_calls=True)
