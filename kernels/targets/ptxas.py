"""What a kernel takes of a GPU, as NVIDIA's assembler reports it. Only `batchgemm compile` and the tests need this."""

from __future__ import annotations

import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple


class ResourceUse(NamedTuple):
    registers: int
    spilled: int  # bytes stored
    stack: int


def find_ptxas() -> str | None:
    from_pip = (str(path.parent) for folder in sys.path for path in Path(folder).glob("nvidia/*/bin/ptxas"))
    return shutil.which("ptxas", path=os.pathsep.join([*from_pip, os.environ.get("PATH", "")]))


def resource_use(ptx: str, architecture: str) -> ResourceUse | None:
    """None if there is no assembler for the architecture."""
    if (ptxas := find_ptxas()) is None:
        return None
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "kernel.ptx").write_text(ptx)
        command = [ptxas, "--verbose", f"--gpu-name={architecture}", "kernel.ptx"]
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    if "is not defined for option" in done.stderr:
        return None
    if done.returncode:
        raise RuntimeError(f"ptxas refused the kernel: {done.stderr}")
    patterns = r"(\d+) registers", r"(\d+) bytes spill stores", r"(\d+) bytes stack frame"
    return ResourceUse(*(int(re.findall(pattern, done.stderr)[0]) for pattern in patterns))
