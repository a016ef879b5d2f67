"""What a member's positive code means."""

from __future__ import annotations

from batchgemm_kernels.abi.schur_methods import SINGULAR, UNCONVERGED

from ..core.signature import Fault


def singular(code: int, operand: str = "a") -> Fault:
    return Fault(operand, "singular", f", at diagonal element {code}")


def indefinite(code: int) -> Fault:
    return Fault("a", "not positive definite", f", at leading minor {code}")


def unconverged(code: int) -> Fault:
    return Fault("a", "not converging")


def on_schur_form(operand: str, singular: str, no_result: str, code: int) -> Fault:
    """For a routine that works on a Schur form. It takes the problems that its own two codes stand for."""
    if code == UNCONVERGED:
        return Fault(operand, "not converging")
    if code == SINGULAR:
        return Fault(operand, singular, ", so the result may not be accurate")
    return Fault(operand, no_result, ", so the result is NaN")
