"""With no GPU: the factorisation kernels go through each vendor's compiler."""

import dataclasses
import re
import subprocess

import numpy as np
import pytest

from batchgemm import linalg
from batchgemm.core.layout import dense_layout
from batchgemm.planning.offline import offline_device
from batchgemm.tools.precompile import specs_for, specs_of
from batchgemm_kernels.abi.lapack_params import OperandViews
from batchgemm_kernels.compiler.client import compiler
from batchgemm_kernels.compiler.listings import listing
from batchgemm_kernels.compiler.targets.spirv_words import parsed
from tests.kernels.compiler.outside_tools import (
    needs_iga64,
    needs_ocloc,
    needs_ptxas,
    needs_spirv_val,
)
from tests.kernels.compiler.test_amdgpu import needs_the_back_end
from tests.kernels.compiler.test_intel import FLOAT64_CAPABILITY, assert_fits
from tests.sampling import every, pairs


def spec_of(target, routine, n, dtype, is_specialised=False):
    """The kernel that a routine would launch on a target."""
    device = dataclasses.replace(offline_device(target), max_group_size=256)
    call = routine.describe(dense_layout((64, n, n), np.dtype(dtype)), return_info=True)
    main, _invalidation = specs_of(call, device, is_specialised)
    assert main.local_size <= device.local_memory_size
    return main


@needs_ptxas
@pytest.mark.parametrize(("routine", "n"), [(linalg.cholesky, 8), (linalg.inv, 32), (linalg.qr, 64)])
def test_an_nvidia_kernel_keeps_its_arrays_in_registers(routine, n):
    code = listing(spec_of("sm_90", routine, n, "complex64", is_specialised=True), "sm_90")
    assert (code.spilled, code.stack, ".f64" in code.assembly) == (0, 0, False)
    assert ("barrier.sync" in code.assembly, "bar.sync" in code.assembly) == (True, False)  # ptxas mishandles the last


@needs_ptxas
def test_an_lu_of_27_rows_holds_them_in_registers():
    code = listing(spec_of("sm_90", linalg.lu_factor, 27, "float64", is_specialised=True), "sm_90")
    assert code.stack <= 32
    assert code.registers <= 96
    assert ("redux.sync" in code.assembly, re.search(r"\b(div|rcp)\.rn", code.assembly)) == (True, None)


def intel_kernels(target, dtype, n):
    """The kernels of the usual calls, by name. Of one kernel's forms, that with most operands needs most registers."""
    specs = specs_for(offline_device(target), dtype, (n, n, n), specialised=n == 16)
    kernels = {}
    for spec in sorted(specs, key=operand_count):
        if ".lapack." in spec.source:
            variants = [each for each in spec.template_args[3:] if isinstance(each, bool | str)]
            name = " ".join(map(str, (spec.source.partition(":")[2], *variants)))
            kernels[f"{name} {dict(spec.fixed)['task.method']}" if "solve" in name else name] = spec
    return kernels


def operand_count(spec):
    fixed = dict(spec.fixed)
    return sum(fixed.get(f"views.{name}.rows") != 0 for name in OperandViews._fields)


def intel_cases():
    """Every kernel, at an order that takes Jacobi's method and at one that does not. Each target takes half of them."""
    targets = [("dg2", "complex64"), ("pvc", "complex128")]
    found = {(*where, n): intel_kernels(*where, n) for where in targets for n in (3, 16)}
    orders = {name: n for (_, _, n), kernels in found.items() for name in kernels}
    for (name, n), (target, dtype) in pairs(list(orders.items()), targets):
        yield pytest.param(target, dtype, found[target, dtype, n][name], id=f"{target} {n} {name}")


@needs_ocloc
@needs_iga64
@needs_spirv_val
@pytest.mark.parametrize(("target", "dtype", "spec"), list(intel_cases()))
def test_an_intel_kernel_is_valid_and_fits(target, dtype, spec):
    subprocess.run(["spirv-val", "-"], input=compiler.binary(spec, target), check=True)
    assert_fits(spec, target, "int32" if "invalidation" in spec.source else dtype)


@needs_the_back_end
@pytest.mark.parametrize(("target", "routine"), [("gfx942", linalg.inv), ("gfx1100", linalg.eigh)])
def test_an_amd_kernel_links(target, routine):
    code = listing(spec_of(target, routine, 24, "complex64"), target)
    assert (code.spilled, code.stack, "_f64" in code.assembly) == (0, 0, False)


def blocked_kernels(target, dtype):
    """One form of each kernel for large members, by name."""
    specs = specs_for(offline_device(target), dtype, (300, 300, 300), specialised=False)
    return {spec.source.partition(":")[2]: spec for spec in specs if ".blocked." in spec.source}


BLOCKED = list(blocked_kernels("dg2", "complex64"))


@needs_ocloc
@needs_iga64
@needs_spirv_val
@pytest.mark.parametrize(("name", "where"), pairs(every(2, BLOCKED), [("dg2", "complex64"), ("pvc", "complex128")]))
def test_a_blocked_kernel_is_valid_on_intel_and_does_not_spill(name, where):
    target, dtype = where
    spec = blocked_kernels(target, dtype)[name]
    binary = compiler.binary(spec, target)
    subprocess.run(["spirv-val", "-"], input=binary, check=True)
    assert listing(spec, target).spilled == 0
    assert (FLOAT64_CAPABILITY in parsed(binary)[1]) == (dtype == "complex128")


@needs_the_back_end
@pytest.mark.parametrize(("name", "target"), pairs(every(4, BLOCKED), ["gfx942", "gfx1100"]))
def test_an_amd_kernel_for_large_members_links(name, target):
    code = listing(blocked_kernels(target, "complex64")[name], target)
    assert (code.spilled, code.stack, "_f64" in code.assembly) == (0, 0, False)
