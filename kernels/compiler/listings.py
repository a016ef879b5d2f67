"""A kernel's device assembly and its use of registers, from each vendor's tools. No call of `gemm` needs this."""

from __future__ import annotations

import os
import re
import shutil
import sys
from pathlib import Path

from ..abi.architectures import INTEL_BUILD_OPTIONS
from ..abi.spec import KernelSpec
from . import tools
from .client import compiler
from .tools import Listing, MissingToolError

_IGA_PLATFORMS = {"dg2": "xehpg", "pvc": "xehpc", "bmg": "xe2"}


def listing(spec: KernelSpec, target: str) -> Listing:
    if target.startswith("gfx"):
        compiler.binary(spec, target)  # it must link, too
        return _amd(compiler.binary(spec, f"{target}.s").decode())
    binary = compiler.binary(spec, target)
    return nvidia_listing(binary.decode(), target) if target.startswith("sm_") else _intel(binary, target)


def _number(pattern: str, text: str) -> int:
    return sum(map(int, re.findall(pattern, text)))


def find_ptxas() -> str | None:
    from_pip = (str(path.parent) for folder in sys.path for path in Path(folder).glob("nvidia/*/bin/ptxas"))
    return shutil.which("ptxas", path=os.pathsep.join([*from_pip, os.environ.get("PATH", "")]))


def nvidia_listing(ptx: str, target: str) -> Listing:
    """PTX is worth reading alone, so without an assembler for the target the listing has no registers."""
    if (ptxas := find_ptxas()) is None:
        return Listing(ptx, 0, 0, 0)
    if f".target {target}a" in ptx:  # It has instructions of this one architecture.
        target += "a"
    with tools.scratch_folder() as folder:
        Path(folder, "kernel.ptx").write_text(ptx)
        try:
            report = tools.run([ptxas, "--verbose", f"--gpu-name={target}", "kernel.ptx"], folder)
        except RuntimeError as error:
            if "is not defined for option" not in str(error):
                raise
            return Listing(ptx, 0, 0, 0)
    patterns = r"(\d+) registers", r"(\d+) bytes spill stores", r"(\d+) bytes stack frame"
    return Listing(ptx, *(_number(pattern, report) for pattern in patterns))


def _amd(assembly: str) -> Listing:
    names = "vgpr_count", "vgpr_spill_count", "private_segment_fixed_size"
    return Listing(assembly, *(_number(rf"\.{name}: +(\d+)", assembly) for name in names))


def _intel(spirv: bytes, target: str) -> Listing:
    ocloc = tools.find("ocloc", "Intel's offline compiler (Debian: intel-opencl-icd; Intel's own: intel-ocloc)")
    with tools.scratch_folder() as folder:
        Path(folder, "kernel.spv").write_bytes(spirv)
        build = ["-spirv_input", "-file", "kernel.spv", "-device", target, "-output", "kernel", "-output_no_suffix"]
        build += ["-options", INTEL_BUILD_OPTIONS["opencl"]]
        try:
            report = tools.run([ocloc, "compile", *build], folder)
        except RuntimeError as error:
            if not re.search(r"Could not determine device|Unknown device|Cannot get HW Info", str(error)):
                raise
            raise MissingToolError(f"This ocloc does not know {target}. Install a later intel-ocloc.") from None
        built = next(path for path in sorted(Path(folder).glob("kernel*")) if path.suffix in ("", ".bin"))
        tools.run([ocloc, "disasm", "-file", built.name, "-device", target, "-dump", "parts"], folder)
        if ready := sorted(Path(folder).glob("parts/*batchgemm_kernel*.asm")):
            assembly = ready[0].read_text()
        else:  # this ocloc only unpacks
            iga = tools.find("iga64", "Intel's disassembler (Debian: libigc-tools)")
            (code,) = Path(folder).glob("parts/*_KernelHeap.dat")
            assembly = tools.run([iga, "-d", "-p", _IGA_PLATFORMS[target], str(code)], folder)
    registers = 1 + max(map(int, re.findall(r"\br(\d+)", assembly)))
    return Listing(assembly, registers, _number(r"spilled around (\d+)", report), 0)
