"""What pip is asked to install on each system."""

import re
from pathlib import Path

import pytest
from packaging.requirements import Requirement

PROJECT = (Path(__file__).parents[1] / "pyproject.toml").read_text()
(LISTED,) = re.findall(r"^dependencies = \[$(.*?)^\]", PROJECT, re.MULTILINE | re.DOTALL)
EVERYWHERE = {"cloudpickle", "ml_dtypes", "numpy", "opt_einsum", "rich"}


def required(system, machine, python):
    environment = {"sys_platform": system, "platform_machine": machine, "python_version": python}
    every = map(Requirement, re.findall(r'^ +"(.*)",', LISTED, re.MULTILINE))
    return {each.name: each.specifier for each in every if not each.marker or each.marker.evaluate(environment)}


@pytest.mark.parametrize("python", ["3.10", "3.11", "3.14"])
def test_only_x86_64_linux_needs_intels_packages(python):
    assert required("linux", "aarch64", python).keys() == EVERYWHERE | {"numba"}
    assert required("win32", "AMD64", python).keys() == required("darwin", "x86_64", python).keys() == EVERYWHERE
    intel = required("linux", "x86_64", python)
    assert {"dpctl", "dpnp", "intel-opencl-rt"} < intel.keys()
    assert ("numba-dpex" in intel) == ("0.60.0" in intel["numba"]) == (python != "3.14")


def test_the_bounds_admit_pytorchs_runtimes_and_no_dpctl_that_orders_each_thread_apart():
    intel = required("linux", "x86_64", "3.13")
    assert all(version in intel["intel-opencl-rt"] for version in ("2026.0.0", "2026.1.0"))
    assert list(intel["dpctl"].filter(["0.22.1", "0.23.0"])) == ["0.22.1"]


def test_the_build_has_all_that_it_imports(run_python):
    """Without one of them, the wheel gets no kernels. Numba brings NumPy and llvmlite."""
    (for_build,) = re.findall(r"^requires = \[$(.*?)^\]", PROJECT, re.MULTILINE | re.DOTALL)
    present = {Requirement(each).name for each in re.findall(r'^ +"(.*)",', for_build, re.MULTILINE)} | {"numpy"}
    absent = required("linux", "x86_64", "3.13").keys() - present
    run_python(f"import sys; sys.modules.update(dict.fromkeys({absent})); import batchgemm.tools.wheel_kernels")
