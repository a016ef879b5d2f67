"""The GEMM kernels. `arguments` and the tables import no Numba, so the host can plan with them."""
