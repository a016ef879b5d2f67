"""The `einsum` suite: contractions from finite elements and from tensor networks."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import batchgemm as bg

from ..contractions import UNBOUNDED, Contraction
from ..formula_cases import FormulaCase, Function, Peer, library_for, place_for
from ..harness import Suite
from ..machine import Machine
from ..places import Place
from ..platforms import Platform
from ..results import OURS, Results
from ..tables import Row, mean_and_worst, mean_row, speed_ups

_TYPES = {"float32": "complex64", "float64": "complex128"}
_CPU_LARGE_BYTES, _GPU_LARGE_BYTES = 32 * 10**6, 256 * 10**6  # of a batch's operands and results
_CPU_BOND, _GPU_BOND = 32, 64  # of the single network
_QUADRATURE_POINTS = {4: 4, 8: 8, 10: 11, 27: 27}  # by an element's nodes
_GROUPS = {"elements": "finite elements", "networks": "tensor networks"}
_UNBOUNDED_NUMPY = "unbounded"


@dataclass(frozen=True)
class ContractionCase(FormulaCase[Contraction]):
    def __str__(self) -> str:
        return f"{self.group} {self.formula}"

    def our_functions(self, place: Place) -> dict[str, Function]:
        return {OURS: partial(bg.einsum, self.formula.subscripts)}

    def peers(self, machine: Machine) -> dict[str, Peer]:
        library = library_for(machine.platform)
        einsum = partial(place_for(machine).library.einsum, self.formula.subscripts)
        if library == "PyTorch":
            return {library: Peer(einsum)}
        orders = {library: True, _UNBOUNDED_NUMPY: UNBOUNDED} if library == "NumPy" else {library: True}
        return {name: Peer(partial(einsum, optimize=order), may_be_slow=True) for name, order in orders.items()}


def _contraction(routine: str, dtype: str, subscripts: str, **sizes: int) -> Contraction:
    return Contraction(routine, dtype, subscripts, tuple(sizes.items()))


def _of_elements(real: str) -> Iterator[Contraction]:
    for nodes, points in _QUADRATURE_POINTS.items():
        yield _contraction("quadrature", real, "eq,eqai,eqbi->eab", ab=nodes, q=points, i=3)
    yield _contraction("mass", real, "eq,qa,qb->eab", ab=10, q=11)
    yield _contraction("sum_factorisation", real, "ia,jb,kc,eabc->eijk", abc=4, ijk=5)
    yield _contraction("elasticity", real, "eqai,ijkl,eqbk,eq->eajbl", ab=8, q=8, ijkl=3)


def _of_networks(real: str, bond: int) -> Iterator[Contraction]:
    """The indices s to v are physical, and w and x are the bonds of an operator."""
    yield _contraction("transfer", real, "easc,ebsd->eabcd", abcd=4, s=2)
    yield _contraction("overlap", real, "eab,easc,ebsd->ecd", abcd=16, s=2)
    yield _contraction("gate", _TYPES[real], "easb,ebtc,stuv->eauvc", abc=8, stuv=2)
    yield _contraction("environment", real, "eawb,easc,wstx,ebtd->ecxd", abcd=16, st=2, wx=5)
    yield _contraction("plaquette", real, "iab,jbc,kcd,lda->ijkl", abcdijkl=bond)


def _cases(platform: Platform) -> Iterator[ContractionCase]:
    size = platform.size_for(_CPU_LARGE_BYTES, _GPU_LARGE_BYTES)
    bond = _GPU_BOND if platform.device.kind == "gpu" else _CPU_BOND
    for real in _TYPES:
        for group, contractions in ("elements", _of_elements(real)), ("networks", _of_networks(real, bond)):
            for each in contractions:
                yield ContractionCase(each, size // each.traffic if each.has_batch else 1, group)


def _summary(run: Results) -> Iterator[Row]:
    for peer, call, target in (
        ("NumPy", "np.einsum(optimize=True)", "5x"),
        (_UNBOUNDED_NUMPY, "np.einsum with unbounded temporaries", ""),
        ("dpnp", "dpnp.einsum(optimize=True)", ""),
        ("PyTorch", "torch.einsum", "2x"),
    ):
        yield from mean_and_worst(f"all contractions, against {call}", speed_ups(run.cases, peer), target)
        for group, title in _GROUPS.items():
            ratios = speed_ups((case for case in run.cases if case.group == group), peer)
            yield from mean_row(f"{title}, against {call}", ratios)


SUITE = Suite(_cases, _summary, shows_whole_calls=True)
