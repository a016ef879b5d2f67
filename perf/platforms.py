"""What `--device` means: a device, the libraries that the benchmark uses there, and the cases that fit it."""

from __future__ import annotations

import sys
from typing import Literal, NamedTuple

import batchgemm
from batchgemm.core.device import HOST_ID, Device

from .gemm_problems import real_dtype

# "cpu" is the SYCL CPU device together with the host, and "host" is a CPU without that device.
Backend = Literal["host", "cpu", "sycl", "cuda", "hip"]
_MIN_CPU_WORKING_SET, _GPU_WORKING_SET = 128 << 20, 1 << 30
_OPERANDS_SHARE = 4  # Results, the peers' copies and the probes take the rest of the memory.


class Needs(NamedTuple):
    """What a case asks of a device."""

    dtype: str = "float32"
    size: float = 0  # the bytes of its operands, as far as they do not shrink to fit


class Platform(NamedTuple):
    device: Device
    backend: Backend
    capacity: int = sys.maxsize  # the most bytes that a case's operands may have

    @property
    def has_gpu_cases(self) -> bool:
        """The SYCL CPU device has them too when its own id names it, so a SYCL GPU's code can run without one."""
        return self.backend in ("sycl", "cuda", "hip")

    @property
    def library(self) -> str:
        """The library whose arrays the cases use."""
        return {"host": "NumPy", "cpu": "dpnp", "sycl": "dpnp"}.get(self.backend, "PyTorch")

    @property
    def widest_real(self) -> str:
        return "float64" if self.device.has_float64 else "float32"

    def size_for(self, on_a_cpu: int, on_a_gpu: int) -> int:
        """The bytes of a large batch. A case may take four times as many."""
        return min(on_a_cpu if self.device.kind == "cpu" else on_a_gpu, self.capacity // 4)

    @property
    def working_set(self) -> int:
        """The bytes of operands in a product's case."""
        return self.size_for(max(_MIN_CPU_WORKING_SET, 2 * self.device.last_cache_size), _GPU_WORKING_SET)

    def obstacle(self, needs: Needs) -> str | None:
        """Why the device cannot run a case, if it cannot."""
        if real_dtype(needs.dtype) == "float64" and not self.device.has_float64:
            return f"{self.device} has no float64"
        if needs.size > self.capacity:
            return f"{self.device} has room for only {self.capacity / 2**20:.0f} MiB of operands"
        return None


def _sycl_capacity(device_id: str) -> int:
    import dpctl

    device = dpctl.SyclDevice(device_id)
    return int(min(device.global_mem_size // _OPERANDS_SHARE, device.max_mem_alloc_size))


def _platform_of(device: Device) -> Platform:
    backend, _, ordinal = device.id.partition(":")
    if backend == "cuda":
        return Platform(device, "cuda")
    if backend == "hip":
        from batchgemm.runtime.hip_runtime import memory_size

        return Platform(device, "hip", memory_size(int(ordinal)) // _OPERANDS_SHARE)
    return Platform(device, "sycl", _sycl_capacity(device.id))


def platform_named(name: str | None) -> Platform:
    """The name is an id, or "cuda" for the first NVIDIA GPU. The default is the CPU if it has SYCL, and else a GPU."""
    found = {device.id: device for device in batchgemm.devices()}
    ids = ", ".join(found)
    sycl_cpu = next((found[each] for each in found if each.startswith("opencl:cpu")), None)
    nvidia = next((each for each in found if each.startswith("cuda")), None)
    if name is None:
        name = HOST_ID if sycl_cpu else nvidia or next(iter(found))
    elif name == "cuda":
        if nvidia is None:
            raise ValueError(f"--device cuda: no NVIDIA GPU was found; the devices are: {ids}")
        name = nvidia
    if name not in found:
        raise ValueError(f"--device: there is no device {name!r}; the devices are: {ids}")
    if name == HOST_ID:
        return Platform(sycl_cpu, "cpu") if sycl_cpu else Platform(found[name], "host")
    return _platform_of(found[name])
