"""From each member's code to an error or a warning that names the first one."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.linalg import LinAlgError

from ..core.dtypes import HostArray, Shape
from ..core.signature import ILL_CONDITIONED, OPERATION_STEP, WARNS, Checks, Fault
from ..core.warning import warn_caller
from ..planning.lapack.failures import checked_inputs
from .binding import Binding

STRAY_PIVOTS = -3
_INACCURATE = "The result may not be accurate."


class LinAlgWarning(RuntimeWarning):
    """A member is singular or ill-conditioned."""


@cache
def warning_class() -> type[Warning]:
    """SciPy's own where that is installed, so that a program's filters keep working."""
    try:
        from scipy.linalg import LinAlgWarning as scipys
    except ImportError:
        return LinAlgWarning
    return scipys


class Codes(NamedTuple):
    """On the host, in the shape of the batch."""

    info: HostArray
    rcond: HostArray | None = None


@dataclass(frozen=True)
class InfoCheck:
    """It holds no array, so it travels cheaply to a Dask worker."""

    routine: str
    batch: Shape
    checks: Checks
    inputs: tuple[str, ...]  # in the order of their negative codes
    broadcast: frozenset[str]  # inputs whose own batch is smaller

    @classmethod
    def of(cls, binding: Binding) -> InfoCheck:
        signature = binding.signature
        assert signature.checks is not None
        smaller = [operand.name for operand in signature.inputs if binding.batch_of(operand) != binding.batch]
        return cls(binding.name, binding.batch, signature.checks, tuple(checked_inputs(signature)), frozenset(smaller))

    def report(self, codes: Codes) -> None:
        for message in self.warnings(codes):
            warn_caller(message, warning_class())

    def warnings(self, codes: Codes, origin: Shape = ()) -> list[str]:
        """It raises if a member failed. The codes may be for a piece of the batch that starts at `origin`."""
        info, rcond = codes
        if self.checks.operations:
            return self._of_operations(info, origin)
        if self.checks.numpy_message:
            self._raise_as_numpy(info, origin)
            return []
        advice = " Pass return_info=True to get the others, with a status for each." if self.batch else ""
        if len(self.inputs) < -STRAY_PIVOTS and (failed := info == STRAY_PIVOTS).any():
            raise ValueError(self._message(failed, origin, Fault("piv", "paired with a pivot that is out of range")))
        if self.checks.finite and (failed := info < 0).any():
            message = self._message(failed, origin, Fault(self.inputs[-int(info[failed][0]) - 1], "not finite"))
            raise ValueError(f"{message} An array must not contain infs or NaNs.{advice}")
        messages = []
        if self.checks.fault is not None:
            for code, failed in self._faulty(info):
                message = self._message(failed, origin, self.checks.fault(code))
                if not self.checks.keeps_singular or code <= self.checks.max_failure:
                    raise LinAlgError(message + advice)
                messages.append(message)
        if rcond is not None and (failed := rcond < np.finfo(rcond.dtype).eps).any():
            fault = Fault("a", "ill-conditioned", f", with rcond={rcond[failed][0]:.3g}")
            messages.append(f"{self._message(failed, origin, fault)} {_INACCURATE}")
        return messages

    def _faulty(self, info: HostArray) -> list[tuple[int, HostArray]]:
        """A positive code, and the members that its message counts. Most routines' codes are places of one fault."""
        codes = info[info > 0]
        if self.checks.max_failure:
            return [(int(code), info == code) for code in np.unique(codes)]
        return [(int(code), info > 0) for code in codes[:1]]

    def _raise_as_numpy(self, info: HostArray, origin: Shape) -> None:
        if self.checks.finite and (failed := info == -1).any():
            fault = Fault(self.inputs[0], "not finite")
        elif self.checks.fault is not None and (failed := info > 0).any():
            fault = self.checks.fault(int(info[failed][0]))
        else:
            return
        advice = " With return_info=True, batchgemm.linalg gives the others." if self.batch else ""
        raise LinAlgError(f"{self.checks.numpy_message}. {self._message(failed, origin, fault)}{advice}")

    def _of_operations(self, info: HostArray, origin: Shape) -> list[str]:
        """As the plain code would, it raises for the first routine in which any member fails."""
        warns = info >= WARNS
        positions, sizes = np.divmod(abs(info) % WARNS, OPERATION_STEP)
        messages = []
        for is_warning in False, True:
            for position in np.unique(positions[(info != 0) & (warns == is_warning)]):
                name, checks, inputs = self.checks.operations[position]
                check = InfoCheck(f"{self.routine}: {name}", self.batch, checks, inputs, frozenset())
                own = np.where((positions == position) & (warns == is_warning), np.sign(info) * sizes, 0)
                if (is_poor := own == ILL_CONDITIONED).any():
                    messages.append(f"{check._message(is_poor, origin, Fault('a', 'ill-conditioned'))} {_INACCURATE}")
                messages += check.warnings(Codes(np.where(is_poor, 0, own)), origin)
        return messages

    def _message(self, failed: HostArray, origin: Shape, fault: Fault) -> str:
        name, problem, place = fault
        if not self.batch:
            return f"{self.routine}: {name} is {problem}{place}."
        count = int(failed.sum())
        index = ", ".join(map(str, np.add(np.unravel_index(failed.argmax(), failed.shape), origin or 0)))
        first = f"member [{index}] of the broadcast {name}" if name in self.broadcast else f"{name}[{index}]"
        among = f"{failed.size} matrices" if failed.shape == self.batch else f"a chunk's {failed.size} matrices"
        verb = "is" if count == 1 else "are"
        return f"{self.routine}: {count} of {among} {verb} {problem}; the first is {first}{place}."
