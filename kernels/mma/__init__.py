"""One layer over matrix instructions: kernels ask for a block product, and never name an instruction.

`layout`, `ops`, `selector` and `tiling` are data and import no Numba, so the host can plan with them.
"""
