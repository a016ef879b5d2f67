"""The names of SciPy 1.18's `linalg` that we lack. docs/linalg.md lists them too."""

from __future__ import annotations

MISSING = frozenset(
    (
        *("cho_solve_banded", "cholesky_banded", "eig_banded", "eigvals_banded"),
        *("cdf2rdf", "cossin", "ldl", "matrix_balance", "ordqz", "qz", "rq", "rsf2csf"),
        *("qr_delete", "qr_insert", "qr_multiply", "qr_update"),
        *("diagsvd", "null_space", "orth", "orthogonal_procrustes", "subspace_angles"),
        *("coshm", "cosm", "expm_cond", "expm_frechet", "funm", "signm", "sinhm", "sinm", "tanhm", "tanm"),
        *("solve_continuous_are", "solve_discrete_are"),
        *("matmul_toeplitz", "solve_circulant", "solve_toeplitz"),
        *("block_diag", "circulant", "companion", "convolution_matrix", "dft", "fiedler", "fiedler_companion"),
        *("hadamard", "hankel", "helmert", "hilbert", "invhilbert", "invpascal", "leslie", "pascal", "toeplitz"),
        *("bandwidth", "clarkson_woodruff_transform", "ishermitian", "issymmetric", "khatri_rao"),
        *("cython_blas", "cython_lapack", "find_best_blas_type", "get_lapack_funcs", "lapack"),
    )
)


def no_attribute(name: str) -> AttributeError:
    """The error for a name that `batchgemm.linalg` does not have."""
    message = f"module 'batchgemm.linalg' has no attribute {name!r}"
    if name in MISSING:
        message += (
            f". scipy.linalg has {name}, and batchgemm does not. Call SciPy's on NumPy arrays. "
            'All such names are in docs/linalg.md, under "What SciPy has and we lack".'
        )
    return AttributeError(message)
