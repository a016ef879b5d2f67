"""Kernels that are compiled ahead: by `cache --fill`, and into the wheel."""

import numpy as np
import pytest

import batchgemm as bg
from batchgemm import linalg
from batchgemm.call.specialisation import Specialisation
from batchgemm.planning.offline import offline_device
from batchgemm.runtime import host
from batchgemm.tools import cli, filling, wheel_kernels
from batchgemm.tools.precompile import needed_kernels
from batchgemm_kernels.abi.cpu_table import VECTOR_UNITS
from batchgemm_kernels.abi.lapack_params import CHOLESKY
from batchgemm_kernels.abi.probe_params import Chains
from batchgemm_kernels.abi.spec import KernelSpec
from batchgemm_kernels.compiler import cache
from batchgemm_kernels.compiler.client import compiler
from batchgemm_kernels.compiler.lowered import entry_of
from tests.internals import product_of

CONTEXT = host.context()
PROBES = [KernelSpec(".utility.probes:fma_chains", (16,), Chains, fixed=(("rounds", rounds),)) for rounds in range(2)]


@pytest.fixture
def generic_kernels():
    """The list of a specialised kernels comes from its specialisation."""


def listed(*arguments):
    return {spec for family in needed_kernels(*arguments) for spec in family}


def test_the_list_has_every_kernel_that_plain_calls_load(monkeypatch):
    loaded, load = set(), CONTEXT.load
    monkeypatch.setattr(Specialisation, "is_due", lambda *_: False)
    monkeypatch.setattr(CONTEXT, "load", lambda spec: loaded.add(spec) or load(spec))
    for n in 1, 2, 3, 7, 30, 64, 250:
        a = np.random.default_rng(n).random((70 if n < 100 else 2, n, n))
        a = a @ a.mT + np.eye(n)
        for routine in linalg.cholesky, linalg.inv, linalg.eigh, linalg.svd, linalg.det, linalg.qr, linalg.lu_factor:
            routine(a)
        bg.matmul(a, a), bg.matmul(a, a[0, 0]), linalg.solve(a, a), linalg.cholesky(-a, return_info=True)
        linalg.expm(a / n**2)
    assert loaded <= listed(CONTEXT.device, ["float64"])


@pytest.mark.parametrize("unit", VECTOR_UNITS, ids=lambda unit: unit.name)
def test_each_vector_unit_lists_every_kernel_of_products(unit):
    specs = listed(offline_device(unit.name), ["float32"])
    assert {"dot_gemm", "batch_lanes_gemm", "vector_tile_gemm"} < {spec.source.split(":")[1] for spec in specs}


def test_a_general_solve_kernel_has_one_routines_stages():
    (family,) = (each for each in needed_kernels(CONTEXT.device, ["float64"]) if "solve" in each[0].source)
    stages = [dict(spec.fixed) for spec in family]
    (cholesky,) = (each for each in stages if each["task.method"] == CHOLESKY and "views.x.rows" in each)
    assert cholesky["task.factors"] == 1
    assert {"views.b.rows", "views.pivots.rows", "views.summary.rows"} < cholesky.keys()
    assert not any("views.a.rows" in each for each in stages)


def test_a_shape_adds_the_kernels_that_it_would_get_when_hot():
    a, b = np.ones((5000, 5, 7)), np.ones((5000, 7, 6))
    added = listed(CONTEXT.device, ["float64"], [(5, 6, 7)]) - listed(CONTEXT.device, ["float64"])
    assert product_of(bg.plan(a, b)).launch(True).spec in added
    assert {".lapack.qr:qr_kernel", ".lapack.spectral:svd_kernel"} < {spec.source for spec in added}


@pytest.mark.parametrize("target", ["sm_90", "dg2", "gfx942"])
def test_a_gpus_kernels_are_listed_without_it(target):
    specs = listed(offline_device(target), ["float64", "float32", "bfloat16"])
    product = "generic_tile_gemm" if target == "sm_90" else "mma_tile_gemm"
    assert {"solve_kernel", "svd_kernel", product} < {spec.source.split(":")[1] for spec in specs}
    assert any("float64" in repr(spec.template_args) for spec in specs) == (target != "dg2")


def test_fill_compiles_what_is_missing(monkeypatch, tmp_path, capsys):
    monkeypatch.setenv("BATCHGEMM_CACHE_DIR", str(tmp_path))
    asked = []
    monkeypatch.setattr(filling, "needed_kernels", lambda device, *rest: asked.append(rest) or [PROBES])
    command = ["cache", "--fill", "--target", "NEON", "--dtype", "int8", "--shape", "3,4,5"]
    assert cli.main(command) == cli.main(command) == 0
    output = capsys.readouterr().out
    assert output.index("2 kernels, of which 2 are new") < output.index("2 kernels, of which 0 are new")
    assert asked == [(["int8"], [(3, 4, 5)])] * 2
    assert all(compiler.has(spec, offline_device("NEON").target) for spec in PROBES)


@pytest.mark.parametrize(
    ("arguments", "folder", "message"),
    [
        (["--dtype", "int8"], "", "need it"),
        (["--fill", "--device", "tpu"], "", "no device 'tpu'"),
        (["--fill"], "/proc/x", "/proc/x"),
    ],
)
def test_fill_refuses_at_once(monkeypatch, tmp_path, capsys, arguments, folder, message):
    monkeypatch.setenv("BATCHGEMM_CACHE_DIR", folder or str(tmp_path))
    assert cli.main(["cache", *arguments]) == 1
    assert message in capsys.readouterr().err


def test_a_wheels_kernels_serve_any_compilers_but_only_its_own_sources(monkeypatch, tmp_path):
    monkeypatch.setattr(cache, "BUILT_IN", tmp_path / "built_in")
    monkeypatch.setattr(wheel_kernels, "needed_kernels", lambda *_: [PROBES])
    part = KernelSpec(".utility.probes:fma_chains", (8,), Chains)  # An installed wheel does not have it already.
    monkeypatch.setattr(wheel_kernels, "fused_parts", lambda *_: [part])
    wheel_kernels.main()
    monkeypatch.setattr(cache, "toolchain_digest", lambda: "another Numba")
    target = CONTEXT.device.target
    assert all(cache.find(spec, target).startswith(b"\x7fELF") for spec in PROBES)
    assert cache.find(*entry_of(PROBES[0], "thin"))
    assert cache.find(*entry_of(part, "thin"))
    assert cache.find(PROBES[0], "another CPU") is None
    monkeypatch.setattr(cache, "_source_digest", lambda: "edited")
    assert cache.find(PROBES[0], target) is None
