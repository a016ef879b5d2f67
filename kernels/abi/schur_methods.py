"""The methods and codes of the kernels that work on a Schur form. It imports no Numba, so the host can use it."""

ROOT, LOGARITHM, POWER = range(3)  # of the function kernels
SYLVESTER, CONTINUOUS, DISCRETE = range(3)  # of the equation kernel

UNCONVERGED = 1  # The Schur form failed.
SINGULAR = 2  # The result is valid, or is that of a perturbed matrix.
NO_RESULT = 3  # It does not exist, or it overflows.
