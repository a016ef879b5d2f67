"""Falling back from an op that a driver refuses or gets wrong. The CPU device plays an Intel GPU."""

import dataclasses
import warnings

import numpy as np
import pytest

import batchgemm as bg
from batchgemm.arrays.numpy_arrays import NUMPY
from batchgemm.call import trust
from batchgemm.runtime.context import RefusedError
from tests.reference import assert_product, draw

sycl = pytest.importorskip("batchgemm.runtime.sycl")

A, B = (draw(np.random.default_rng(seed), (3, 20, 20), "float16") for seed in range(2))


class PlayedGpu:
    """Runs each family of ops emulated, unless `drivers` says "refused" or "skipped"."""

    builds_slowly = False

    def __init__(self, **drivers):
        self._cpu, self._drivers, self.launches = sycl.cpu_context(), drivers, []
        self.device = dataclasses.replace(self._cpu.device, kind="gpu", architecture="pvc", sub_group_sizes=(16, 32))
        self.default_stream, self.allocate, self.finish = None, self._cpu.allocate, self._cpu.finish

    def is_prepared(self, spec):
        return False

    def load(self, spec):
        family = spec.template_args[1].tiling.atom.family if "mma_tile" in spec.source else "fma"
        if self._drivers.get(family) == "refused":
            raise RefusedError
        return family, self._cpu.load(spec)

    def launch(self, kernel, *arguments):
        self.launches.append(kernel[0])
        if self._drivers.get(kernel[0]) != "skipped":
            self._cpu.launch(kernel[1], *arguments)


@pytest.fixture
def play(host, monkeypatch):
    monkeypatch.setattr(trust, "_accepted", set())
    monkeypatch.setattr(trust, "_rejected", {})

    def start(gpu):
        monkeypatch.setitem(vars(NUMPY), "_context", gpu)
        return gpu

    return start


def test_an_op_is_checked_once_against_fma_and_then_used(play):
    gpu = play(PlayedGpu())
    assert_product(bg.gemm(A, B), A, B)
    assert_product(bg.gemm(A[:2], B[:2]), A[:2], B[:2])
    assert gpu.launches == ["dpas", "fma", "dpas", "dpas"]


@pytest.mark.parametrize(
    ("drivers", "message", "used"),
    [
        ({"dpas": "refused"}, r"refused intel_sub_group.*It uses OpCooperative", "cooperative"),
        ({"dpas": "skipped", "cooperative": "refused"}, r"another result.*and the driver refused Op.*plain FMA", "fma"),
    ],
)
def test_the_call_goes_to_the_next_op_and_then_to_fma_with_one_warning(play, drivers, message, used):
    gpu = play(PlayedGpu(**drivers))
    with pytest.warns(RuntimeWarning, match=message) as caught:
        assert_product(bg.gemm(A, B), A, B)
    assert len(caught) == 1
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert_product(bg.gemm(A[:2], B[:2], options=bg.Options(engine="matrix")), A[:2], B[:2])
    assert gpu.launches[-2:] == [used, used]


def test_a_real_drivers_refusal(play):
    """The CPU runtime does not know XMX's built-in."""
    gpu = PlayedGpu(cooperative="refused")
    gpu._cpu = sycl.SyclContext(gpu._cpu.queue)
    gpu._cpu.device = dataclasses.replace(gpu._cpu.device, target="pvc")
    play(gpu)
    with pytest.warns(RuntimeWarning, match="refused intel_sub_group_f16_f16_matrix_mad_k16"):
        assert_product(bg.gemm(A, B), A, B)
