"""Derivatives of calls, as further calls. Each rule is written once, in reverse mode, and knows no framework."""

from . import elementwise, factorisations, functions, level3, norms, spectra, structure, systems  # noqa: F401  (rules)
