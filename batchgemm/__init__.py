"""Batched BLAS and linear algebra for dpnp, NumPy, CuPy, PyTorch and JAX arrays."""

import sys as _sys

if _sys.platform != "linux":  # before the imports, which would fail on some name that only Linux has
    raise ImportError(f"batchgemm runs only on Linux, which on Windows means WSL 2, and this is {_sys.platform}.")

from batchgemm_kernels.abi.wide_tile_table import WideTile

from . import linalg
from . import numpy as numpy  # It is not in `__all__`, since a star import would hide NumPy itself.
from .arrays.bfloat16 import BFloat16
from .blas.gemm import gemm, matmul
from .blas.gemv import gemv
from .blas.grouped import grouped_gemm, grouped_plan
from .blas.rank_updates import her2k, herk, syr2k, syrk
from .blas.structured import hemm, symm, trmm, trsm
from .call.specialisation import wait_for_kernels
from .fusion.einsum import einsum, tensordot, transpose
from .fusion.function import fuse
from .planning.options import Options
from .plans import plan
from .runtime import devices
from .runtime.opencl_loaders import register_cpu_runtime as _register_cpu_runtime
from .tracing.epilogue import Epilogue

__all__ = [
    "BFloat16",
    "Epilogue",
    "Options",
    "WideTile",
    "devices",
    "einsum",
    "fuse",
    "gemm",
    "gemv",
    "grouped_gemm",
    "grouped_plan",
    "hemm",
    "her2k",
    "herk",
    "linalg",
    "matmul",
    "plan",
    "symm",
    "syr2k",
    "syrk",
    "tensordot",
    "transpose",
    "trmm",
    "trsm",
    "wait_for_kernels",
]

_register_cpu_runtime()
