"""With no GPU: the tile configs compile to PTX that holds the expected instructions, and ptxas takes it."""

import dataclasses
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import batchgemm as bg
from batchgemm.planning.offline import dense_product, offline_device, offline_product
from batchgemm.tools import cli
from batchgemm_kernels.abi.architectures import names_of
from batchgemm_kernels.abi.mma_table import PRESETS
from batchgemm_kernels.abi.scalars import SCALAR_TYPES
from batchgemm_kernels.compiler.client import compiler
from batchgemm_kernels.compiler.listings import nvidia_listing
from tests.kernels.compiler.outside_tools import needs_ptxas
from tests.reference import OP_PAIRS
from tests.sampling import every, pairs

MATRIX = {
    "float64": "m16n8k8.row.col.f64",
    "complex128": "m16n8k8.row.col.f64",
    "bfloat16": "m16n8k16.row.col.f32.bf16",
}


def ptx_of(target, dtype, shape, specialised=True, **options):
    launch = offline_product(target, dtype, shape, options=bg.Options(**options)).launch(specialised)
    return compiler.binary(launch.spec, target).decode()


# All of them take seven minutes of a core. On an NVIDIA GPU, tests/kernels/mma runs them all.
@needs_ptxas
@pytest.mark.parametrize(
    ("dtype", "size"), every(46, ((dtype, size) for dtype, table in PRESETS.items() for size in table)), ids=str
)
def test_a_preset(dtype, size):
    ptx, on_matrix = ptx_of("sm_90", dtype, size), PRESETS[dtype][size].lanes is None
    is_double = dtype in ("float64", "complex128")
    assert (f"mma.sync.aligned.{MATRIX[dtype]}" if on_matrix else f"fma.rn.f{64 if is_double else 32}") in ptx
    assert ("mma.sync" in ptx, ".f64" in ptx) == (on_matrix, is_double)
    assert ".local" not in ptx  # no array of registers was left in memory
    assert nvidia_listing(ptx, "sm_90").spilled <= 128


OTHERS = [
    ("sm_90", "float16", {}, "m16n8k16.row.col.f32.f16.f16.f32"),
    ("sm_90", "int8", {}, "m16n8k32.row.col.s32.s8.s8.s32"),
    ("sm_90", "complex64", {"tf32": True}, "m16n8k8.row.col.f32.tf32.tf32.f32"),
    ("sm_90", "float64", {"engine": "fpu"}, "fma.rn.f64"),
    ("sm_90", "complex128", {"kernel": "wide_tile"}, "fma.rn.f64"),
    ("sm_80", "complex128", {}, "m8n8k4.row.col.f64"),
    ("sm_75", "float16", {}, "m16n8k8.row.col.f32.f16.f16.f32"),
    ("sm_75", "bfloat16", {}, "fma.rn.f32"),
    ("sm_70", "float64", {}, "fma.rn.f64"),
]


@needs_ptxas
@pytest.mark.parametrize(
    ("target", "dtype", "options", "instruction", "specialise"),
    [(*case, specialise) for case, specialise in pairs(OTHERS, [False, True])],
)
def test_other_types_and_architectures(target, dtype, options, instruction, specialise):
    ptx = ptx_of(target, dtype, (64, 64, 64), specialise, **options)
    assert instruction in ptx
    assert f".target {target}\n" in ptx
    assert target >= "sm_80" or "cp.async" not in ptx
    assert nvidia_listing(ptx, max(target, "sm_75")).registers > 0  # assemblers no longer make code for sm_70


@pytest.mark.parametrize("target", names_of("nvidia"))
def test_every_preset_fits_the_local_memory_of_every_architecture(target):
    for dtype, table in PRESETS.items():
        for size in table:
            product = offline_product(target, dtype, size, "CC")
            spec = product.launch(specialised=True).spec
            assert spec.local_size <= product.device.local_memory_size
            assert spec.group_size % 32 == 0 or "wide_tile" in spec.source


@settings(max_examples=150)
@given(
    st.sampled_from(names_of("nvidia")),
    st.sampled_from(sorted(SCALAR_TYPES.keys() - {"bool"})),
    st.tuples(*[st.one_of(st.integers(1, 70), st.integers(1, 10_000))] * 3),
    st.sampled_from(OP_PAIRS),
)
def test_any_problem_gets_a_config_that_fits_and_the_same_atom_when_specialised(target, dtype, size, ops):
    product = offline_product(target, dtype, size, ops)
    generic, special = (product.launch(specialise).spec for specialise in (False, True))
    assert max(generic.local_size, special.local_size) <= product.device.local_memory_size
    assert product.launch(False).atom == product.launch(True).atom


@needs_ptxas
def test_wgmma_serves_large_16_bit_members_on_hopper_alone():
    ptx = ptx_of("sm_90", "bfloat16", (512, 512, 512))
    assert all(part in ptx for part in (".target sm_90a", "m64n256k16.f32.bf16.bf16", "fence.proxy.async"))
    code = nvidia_listing(ptx, "sm_90")
    assert (code.registers > 128, code.spilled, code.stack) == (True, 0, 0)
    later = dataclasses.replace(offline_device("sm_90"), has_warpgroups=False)
    for product in (
        dense_product("gemm", later, "bfloat16", (512, 512, 512), 100),
        offline_product("sm_80", "bfloat16", (512, 512, 512)),
        offline_product("sm_90", "bfloat16", (512, 512, 512), options=bg.Options(emulate="sm_90")),
    ):
        assert "mma.sync" in product.launch(True).description


def test_the_wide_tile_kernel_takes_only_what_sycl_has():
    ptx = ptx_of("sm_90", "float32", (20, 20, 700), kernel="wide_tile")
    assert "ld.global.v4" in ptx
    assert not re.search(r"cp\.async|mma|shfl|prefetch|\.local", ptx)


@pytest.mark.parametrize(("specialised", "options"), [(True, {"kernel": "wide_tile"}), (False, {})])
def test_no_offset_is_computed_in_the_high_half_of_a_register(specialised, options):
    """ptxas 13.0 can take two such sums for the same one, which gave wrong products of this size."""
    ptx = ptx_of("sm_90", "float32", (15, 15, 15), specialised, **options)
    factors = re.findall(r"(?:mul|mad)\.lo\.s64\s+%\w+, %\w+, (-?\d+)", ptx)
    assert [factor for factor in factors if int(factor) % (1 << 32) == 0] == []


def test_wide_types_without_the_matrix_engine_take_the_wide_tile_kernel():
    for target, engine in ("sm_75", "auto"), ("sm_90", "fpu"):
        product = offline_product(target, "complex128", (128, 16, 32), options=bg.Options(engine=engine))
        assert product.launch(True).description.startswith("wide_tile")


@pytest.mark.parametrize("ops", ["NN", "NT", "TN"])
def test_large_float32_members_have_room_for_the_next_k_block(ops):
    assert offline_product("sm_90", "float32", (256, 256, 256), ops).launch(True).params.config.prefetches


def test_a_config_cut_to_a_long_vector():
    assert offline_product("sm_70", "bfloat16", (1, 257, 1)).launch(True).unroll[1] >= 257


@needs_ptxas
def test_the_compile_command(capsys):
    assert cli.main(["compile", "--target", "sm_90", "--dtype", "float64", "--shape", "64,64,64"]) == 0
    output = capsys.readouterr().out
    assert all(part in output for part in (".entry", "mma.sync.aligned.m16n8k8", "bytes of local memory", "registers"))


def test_the_compile_command_without_ptxas(capsys, monkeypatch):
    monkeypatch.setattr("batchgemm_kernels.compiler.listings.find_ptxas", lambda: None)
    assert cli.main(["compile", "--target", "sm_90", "--dtype", "float64", "--shape", "64,64,64"]) == 0
    output = capsys.readouterr().out
    assert all(part in output for part in ("mma.sync.aligned.m16n8k8", "Registers and spills need a ptxas"))
    with pytest.raises(SystemExit):
        cli.main(["compile", "--target", "sm_90", "--dtype", "float64", "--shape", "64,0"])
    assert "expected M,N,K" in capsys.readouterr().err


def test_a_sum_whose_constant_lies_in_the_high_half_is_rewritten():
    """ptxas 13.0 gave a fused kernel a misaligned address with the first."""
    from batchgemm_kernels.compiler.targets import ptx

    text = "mad.lo.s64 %rd1, %rd2, 4879082848256, 1443109011456; add.s64 %rd3, %rd1, -8589934592;"
    assert re.findall(r"add\.s32 high, high, (\S+);", ptx._HIGH_SUM.sub(ptx._in_halves, text)) == ["336", "-2"]
    kept = "add.s64 %rd1, %rd2, 9214364837600034816; add.s64 %rd1, %rd2, 4294967297;"
    assert ptx._HIGH_SUM.sub(ptx._in_halves, kept) == kept
