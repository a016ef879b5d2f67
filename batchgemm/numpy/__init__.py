"""Our routines in NumPy's spelling."""

from . import linalg

__all__ = ["linalg"]
