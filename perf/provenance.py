"""Which code and which libraries are running."""

from __future__ import annotations

import filecmp
import json
import platform
import subprocess
from contextlib import suppress
from importlib import metadata
from pathlib import Path
from urllib.parse import unquote, urlparse

import batchgemm
import batchgemm_kernels

_PACKAGES = "batchgemm", "numpy", "dpnp", "dpctl", "numba-dpex", "numba", "llvmlite"
PEERS = "intel-opencl-rt", "onemkl-sycl-blas", "scipy", "torch", "jax", "cupy", "cupy-cuda12x", "cupy-cuda13x"


def versions(*others: str) -> dict[str, str]:
    found = {"Python": platform.python_version()}
    for package in *_PACKAGES, *others:
        with suppress(metadata.PackageNotFoundError):
            found[package] = metadata.version(package)
    return found


def sycl_driver(device_id: str) -> str:
    import dpctl

    return str(dpctl.SyclDevice(device_id).driver_version)


def installed_version() -> str:
    try:
        return metadata.version("batchgemm")
    except metadata.PackageNotFoundError:
        return "(not installed)"


def git(folder: Path, *arguments: str) -> str:
    done = subprocess.run(["git", "-C", folder, *arguments], capture_output=True, text=True, check=False)
    if done.returncode:
        raise RuntimeError(f"git {' '.join(arguments)}: {done.stderr.strip()}")
    return done.stdout.strip()


def _runs_the_code_of(checkout: Path) -> bool:
    """An installed copy may be older than the folder that it came from."""
    for package, name in (batchgemm, "batchgemm"), (batchgemm_kernels, "kernels"):
        installed = Path(package.__path__[0])
        files = [path.relative_to(installed) for path in installed.rglob("*.py")]
        _, different, missing = filecmp.cmpfiles(installed, checkout / name, files)
        if different or missing:
            return False
    return True


def commit() -> str:
    """The commit of the running code, with "-dirty" if its checkout has changes. It may be "unknown"."""
    origin = {}
    checkouts = [Path(batchgemm.__file__).resolve().parents[1]]
    with suppress(metadata.PackageNotFoundError):
        origin = json.loads(metadata.distribution("batchgemm").read_text("direct_url.json") or "{}")
    if "dir_info" in origin:
        checkouts.append(Path(unquote(urlparse(origin["url"]).path)))
    for checkout in checkouts:
        with suppress(RuntimeError, OSError):
            if (checkout / ".git").exists() and _runs_the_code_of(checkout):
                return git(checkout, "describe", "--always", "--dirty", "--abbrev=40", "--exclude=*")
    return str(origin.get("vcs_info", {}).get("commit_id", "unknown"))
