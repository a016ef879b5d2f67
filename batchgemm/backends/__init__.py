"""Devices, loading, launching and ordering. A vendor's runtime is imported when it is first needed."""

from __future__ import annotations

import importlib.util

from .base import Device


def devices() -> list[Device]:
    """List the devices that batchgemm can run on.

    Returns
    -------
    list of Device
        Each has a `name`, an `id` that dpnp or PyTorch takes as `device=`, a `kind` ("cpu" or "gpu") and `has_float64`.

    Examples
    --------
    >>> len(devices()) > 0
    True
    """
    from . import cuda

    if importlib.util.find_spec("dpctl") is None:
        return cuda.devices()
    from . import sycl

    return sycl.devices() + cuda.devices()
