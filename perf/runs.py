"""The start of a run: the machine for a platform, and the record of what it runs on."""

from __future__ import annotations

from datetime import datetime, timezone

from . import provenance
from .machine import Machine
from .places import torch_for
from .platforms import Platform
from .results import Results


def machine_for(platform: Platform) -> Machine:
    """Each imports its own libraries, which the others may lack."""
    if platform.library == "PyTorch":
        torch_for(platform.device.id)  # If it is missing, this says which build to install.
    match platform.backend:
        case "host":
            from .host import HostMachine

            return HostMachine(platform)
        case "cpu":
            from .cpu import CpuMachine

            return CpuMachine(platform)
        case "sycl":
            from .sycl import SyclMachine

            return SyclMachine(platform)
        case "cuda":
            from .cuda import CudaMachine

            return CudaMachine(platform)
        case "hip":
            from .torch_gpu import TorchMachine

            return TorchMachine(platform)


def new_run(platform: Platform, suite: str) -> Results:
    """The run counts as stopped until its last pass."""
    device = {name: str(getattr(platform.device, name)) for name in ("name", "id", "kind", "compute_units", "target")}
    versions = provenance.versions(*provenance.PEERS)
    device["backend"] = platform.backend
    created = datetime.now(timezone.utc).isoformat(timespec="seconds")
    return Results(created, suite, device, versions, provenance.commit(), stopped=True)
