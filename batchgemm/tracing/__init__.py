"""The tracer: it calls array code on stand-ins, and records a graph. Fused functions and epilogues share it."""

from . import contractions, elementwise, joining, reductions, views  # noqa: F401  (they register NumPy's functions)
