"""Importing, finding the device, and forking."""

import pytest

pytestmark = pytest.mark.usefixtures("host")

PRODUCT = "float(bg.matmul(np.ones((9, 9), 'f'), np.ones((9, 9), 'f'))[0, 0])"


def test_importing_loads_no_compiler_and_no_runtime(run_python):
    script = f"""
        import sys, numpy as np, batchgemm as bg
        heavy = lambda: sorted({{"numba", "llvmlite", "numba_dpex", "dpctl", "dpnp"}} & set(sys.modules))
        print(heavy(), {PRODUCT}, heavy())
    """
    assert run_python(script) == "[] 9.0 ['dpctl']\n"


@pytest.mark.parametrize("imports", ["dpnp, batchgemm", "batchgemm, dpnp"])
def test_either_order_of_imports_finds_the_cpu(run_python, imports):
    script = f"""
        import {imports}
        a = dpnp.ones((9, 9), dtype="float32", device="cpu")
        print(float(batchgemm.matmul(a, a)[0, 0]))
    """
    assert run_python(script) == "9.0\n"


def test_the_users_own_drivers_stay_listed(run_python):
    listed = run_python("import os, batchgemm; print(os.environ['OCL_ICD_FILENAMES'])", OCL_ICD_FILENAMES="theirs.so")
    assert listed.startswith("theirs.so:")


def test_without_a_device_the_error_and_info_say_what_to_do(run_python):
    script = f"""
        import numpy as np, batchgemm as bg, batchgemm.cli
        try:
            {PRODUCT}
        except RuntimeError as error:
            print(error)
        print(batchgemm.cli.main(["info"]))
    """
    output = run_python(script, ONEAPI_DEVICE_SELECTOR="cuda:*", COLUMNS=200)
    assert output.count("ONEAPI_DEVICE_SELECTOR=cuda:* may hide it") == 2
    assert output.endswith("1\n")


FORK = f"""
import os, numpy as np
{{before}}
if os.fork() == 0:
    import batchgemm as bg
    try:
        print({PRODUCT}, flush=True)
    except RuntimeError as error:
        print(error, flush=True)
    os._exit(0)
os.wait()
import batchgemm as bg
print({PRODUCT})
"""


@pytest.mark.parametrize(
    ("before", "child_says"),
    [
        ("import batchgemm, dpnp", "9.0"),
        (f"import batchgemm as bg; {PRODUCT}", "forked after SYCL had started"),
        ("import dpnp; dpnp.ones(9).sum()", "forked after SYCL had started"),
    ],
    ids=["imported", "used", "used by dpnp alone"],
)
def test_a_forked_child_is_right_or_says_why_not(run_python, before, child_says):
    from batchgemm.backends.opencl_runtime import find_cpu_runtime

    child, parent = run_python(FORK.format(before=before), OCL_ICD_FILENAMES=find_cpu_runtime()).splitlines()
    assert child_says in child
    assert parent == "9.0"
