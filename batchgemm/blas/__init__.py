"""The public BLAS routines."""
