"""Devices, loading, launching and ordering. A vendor's runtime is imported when it is first needed."""

from __future__ import annotations

from .base import Device


def devices() -> list[Device]:
    """List the devices that batchgemm can run on.

    Returns
    -------
    list of Device
        Each has a `name`, an `id` that dpnp takes as `device=`, a `kind` ("cpu" or "gpu") and `has_float64`.

    Examples
    --------
    >>> "cpu" in [device.kind for device in devices()]
    True
    """
    from . import sycl

    return sycl.devices()
