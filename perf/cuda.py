"""The benchmark on an NVIDIA GPU. PyTorch's `bmm` is cuBLAS's strided-batched GEMM there."""

from __future__ import annotations

from . import linalg_cuda
from .linalg_problems import LinalgProblem
from .machine import LinalgContender
from .places import Array
from .torch_gpu import TorchMachine


class CudaMachine(TorchMachine):
    gemm_peer = "cuBLAS"

    def linalg_peers(self, problem: LinalgProblem, operands: list[Array]) -> dict[str, LinalgContender]:
        return {**super().linalg_peers(problem, operands), **linalg_cuda.direct_peers(problem, operands)}
