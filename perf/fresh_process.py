"""Runs a script in a new process, with a given cache of kernels."""

from __future__ import annotations

import os
import subprocess
import sys


def printed_numbers(script: str, cache: str, *arguments: str) -> list[float]:
    """`script` names a module in `suites`. NVIDIA's driver keeps what it assembles in the same cache."""
    command = [sys.executable, "-m", f"{__package__}.suites.{script}", *arguments]
    environment = {**os.environ, "BATCHGEMM_CACHE_DIR": cache, "CUDA_CACHE_PATH": os.path.join(cache, "cuda")}
    output = subprocess.run(command, env=environment, check=True, stdout=subprocess.PIPE).stdout
    return [float(number) for number in output.split()]
