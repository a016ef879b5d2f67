"""Intel's and AMD's kernels, emulated on the CPU device with their true lane layouts."""

import itertools
import re

import numpy as np
import pytest

import batchgemm as bg
from batchgemm.call.exact_products import product_on, small_integers
from batchgemm.planning.options import Pinned
from batchgemm.tools import cli
from batchgemm_kernels.abi.mma_atoms import MMA_ATOMS
from tests.reference import OP_PAIRS, assert_product, check_gemm, draw, factors, planned
from tests.sampling import every

cpu_context = pytest.importorskip("batchgemm.runtime.sycl").cpu_context

SIZES = [(1, 1, 1), (8, 9, 0), (15, 17, 8), (33, 31, 40), (16, 70, 33), (65, 16, 96)]
NARROW = ("float16", "bfloat16")
# gfx942 shares these atoms with gfx90a, and Xe2 shares pvc's. The two narrow types share their lane layouts.
FLOATING = [
    *(("gfx90a", dtype) for dtype in ("float32", "complex64", "complex128", *every(2, NARROW[::-1]))),
    ("gfx942", "float64"),
    *every(2, itertools.product(("gfx1100", "pvc"), NARROW[::-1])),
    *every(2, itertools.product(("gfx1201", "dg2"), NARROW)),
    ("amx", "bfloat16"),
]


def on_matrix(architecture):
    return bg.Options(emulate=architecture, engine="matrix")


@pytest.mark.parametrize(("architecture", "dtype"), FLOATING)
def test_every_op_pair_by_the_reference_method(host, architecture, dtype):
    scalings = itertools.cycle(itertools.product(*factors(dtype), "CF"))
    for size, ops in itertools.product(SIZES, OP_PAIRS):
        alpha, beta, order = next(scalings)
        check_gemm(host, dtype, size, ops, alpha, beta, order=order, batch=5, options=on_matrix(architecture))


@pytest.mark.parametrize("architecture", ["gfx90a", "gfx942", "gfx1100", "gfx1201", "dg2", "bmg", "amx"])
def test_int8_is_exact(host, architecture):
    random = np.random.default_rng(0)
    for (m, n, k), transposed in itertools.product(SIZES, (False, True)):
        a, b = draw(random, (3, m, k), "int8"), draw(random, (3, k, n), "int8")
        if transposed:
            a, b = a.mT.copy().mT, b.mT.copy().mT
        result = bg.gemm(a, b, out_dtype="int32", options=on_matrix(architecture))
        np.testing.assert_array_equal(result, a.astype("int32") @ b, strict=True)


@pytest.mark.parametrize(
    ("architecture", "dtype", "size", "ops", "padding"),
    [
        ("gfx942", "float32", (30, 32, 12), "TN", 0),
        ("gfx1100", "float16", (13, 15, 16), "NT", 0),
        ("gfx1201", "bfloat16", (64, 16, 48), "TN", 0),
        ("dg2", "float16", (32, 32, 32), "NN", 0),
        ("pvc", "bfloat16", (64, 60, 33), "TT", 1),  # rows that are not aligned
    ],
)
def test_auto_takes_the_engine_and_a_plan_keeps_the_bits(host, architecture, dtype, size, ops, padding):
    options, (alpha, beta) = bg.Options(emulate=architecture), (values[2] for values in factors(dtype))

    def described(*arrays, **arguments):
        assert re.search(r"(mfma|wmma|matrix_mad).*\(emulated\)", str(bg.plan(*arrays, **arguments)))
        return planned(*arrays, **arguments)

    plain, special = (
        check_gemm(host, dtype, size, ops, alpha, beta, batch=5, padding=padding, options=options, call=call)
        for call in (bg.gemm, described)
    )
    assert plain.tobytes() == special.tobytes()


def test_elements_at_odd_addresses(host):
    a = np.zeros(3 * 20 * 20 * 2 + 1, "uint8")[1:].view("float16").reshape(3, 20, 20)
    a[...] = draw(np.random.default_rng(0), a.shape, a.dtype)
    assert_product(bg.gemm(a, a, options=on_matrix("pvc")), a, a)


@pytest.mark.parametrize(
    "atom", [atom for atom in MMA_ATOMS if atom.is_cooperative and atom.m == 8], ids=lambda atom: atom.name
)
def test_the_cooperative_atoms_of_gpus(host, atom):
    a, b = small_integers(atom.operand.name, 2, 37, 35, 70)
    result = product_on(cpu_context(), a, b, on_matrix(atom.architectures[0]), Pinned(atom), atom.wave == 16)
    np.testing.assert_array_equal(result, a.astype(int) @ b.astype(int))


def test_other_types_take_the_wide_tile_kernel(host):
    a = np.ones((2, 20, 20), "float32")
    assert "wide_tile" in str(bg.plan(a, a, options=bg.Options(emulate="gfx1100")))
    with pytest.raises(
        ValueError, match=r"pvc has no matrix instruction that sums float32 times float32 in float32\.$"
    ):
        bg.gemm(a, a, options=on_matrix("pvc"))


@pytest.mark.parametrize("dtype", ["bfloat16", "int8"])
def test_cooperative_matrices_on_amx(host, dtype):
    if cpu_context().device.architecture != "amx":
        pytest.skip("this CPU has no AMX")
    a, b = small_integers(dtype, 3, 37, 35, 150)
    arguments = {"out_dtype": "int32" if dtype == "int8" else "float32", "options": bg.Options(engine="matrix")}
    for call in bg.gemm, planned:
        np.testing.assert_array_equal(call(a, b, **arguments), a.astype(int) @ b.astype(int))
    assert "OpCooperativeMatrixMulAddKHR" in str(bg.plan(a, b, **arguments))


def test_selftest_reports_each_check_and_fails_on_a_wrong_one(host, capsys, monkeypatch):
    command = ["selftest", "--device", cpu_context().device.id, "--only"]
    assert cli.main([*command, "float16 generic", "--emulate", "gfx1100"]) == 0
    assert "float16 wmma.f32.16x16x16.f16, generic kernel: ok" in capsys.readouterr().out
    monkeypatch.setattr("batchgemm.tools.selftest.product_on", lambda *arguments: product_on(*arguments) + 1)
    assert cli.main([*command, "float32 dot"]) == 1
    assert "WRONG: 45 of 45 elements" in capsys.readouterr().out
    assert cli.main(["selftest", "--device", "hip:9"]) == 1
    assert "there is no device 'hip:9'" in capsys.readouterr().err
