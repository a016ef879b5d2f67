"""The device families that have matrix instructions or a compiler of their own."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Architecture:
    name: str
    vendor: str  # "nvidia", "amd" or "intel"
    sub_group_sizes: tuple[int, ...]  # A size below the hardware's is a part of one of its sub-groups.
    local_memory_size: int  # bytes that a work-group can count on, on every device of the family
    evidence: str  # how far the project has tried its kernels
    has_float64: bool = True
    kind: str = "gpu"


_UP_TO_32, _UP_TO_64 = (8, 16, 32), (8, 16, 32, 64)
_NOT_RUN = "emulated and compiled, never run on such a device by us"

ARCHITECTURES = {
    family.name: family
    for family in (
        Architecture("sm_70", "nvidia", _UP_TO_32, 96 << 10, "compiled only, never run by us"),
        Architecture("sm_75", "nvidia", _UP_TO_32, 64 << 10, "compiled only, never run by us"),
        Architecture("sm_80", "nvidia", _UP_TO_32, 99 << 10, _NOT_RUN),
        Architecture("sm_90", "nvidia", _UP_TO_32, 227 << 10, "run and tuned on an H100"),
        Architecture("gfx90a", "amd", _UP_TO_64, 64 << 10, _NOT_RUN),
        Architecture("gfx942", "amd", _UP_TO_64, 64 << 10, _NOT_RUN),
        Architecture("gfx1100", "amd", _UP_TO_32, 64 << 10, _NOT_RUN),
        Architecture("gfx1201", "amd", _UP_TO_32, 64 << 10, _NOT_RUN),
        Architecture("dg2", "intel", _UP_TO_32, 64 << 10, _NOT_RUN, has_float64=False),
        Architecture("pvc", "intel", (16, 32), 128 << 10, _NOT_RUN),
        Architecture("bmg", "intel", (16, 32), 128 << 10, "emulated only, never run on such a device by us"),
        Architecture("amx", "intel", _UP_TO_64, 64 << 10, "run for correctness on a Xeon, and not tuned", kind="cpu"),
    )
}

# PCI ids. 0x0BD4 is an Xe-HPC part without XMX.
_INTEL_IDS = {
    "dg2": (range(0x4F80, 0x4F89), range(0x5690, 0x56C3)),
    "pvc": ((0x0B69, 0x0B6E, 0x0BD0), range(0x0BD5, 0x0BE6)),
    "bmg": ((0x6420, 0x64A0, 0x64B0), range(0xE200, 0xE300)),  # Xe2: Lunar Lake and Battlemage
}
# The start of a processor's name, and the family whose instructions it has.
_AMD_NAMES = {
    "gfx90a": "gfx90a",
    "gfx94": "gfx942",
    "gfx950": "gfx942",
    "gfx110": "gfx1100",
    "gfx115": "gfx1100",
    "gfx120": "gfx1201",
}
# For Intel's GPU compiler, by SYCL back end. Without them it divides float32 by way of a reciprocal, and may cut an
# offset to 32 bits.
INTEL_BUILD_OPTIONS = {
    "opencl": "-cl-fp32-correctly-rounded-divide-sqrt -cl-intel-greater-than-4GB-buffer-required",
    "level_zero": "-ze-fp32-correctly-rounded-divide-sqrt -ze-opt-greater-than-4GB-buffer-required",
}


def names_of(vendor: str) -> tuple[str, ...]:
    return tuple(name for name, family in ARCHITECTURES.items() if family.vendor == vendor)


def nvidia_architecture(capability: int) -> str:
    """The last family that a compute capability, such as 89, has reached; empty for none."""
    return next((name for name in reversed(names_of("nvidia")) if int(name.removeprefix("sm_")) <= capability), "")


def intel_architecture(device_id: int) -> str:
    return next((name for name, groups in _INTEL_IDS.items() if any(device_id in ids for ids in groups)), "")


def amd_architecture(processor: str) -> str:
    return next((family for start, family in _AMD_NAMES.items() if processor.startswith(start)), "")


def amd_generation(processor: str) -> int:
    """9 for "gfx90a", and 11 for "gfx1100"."""
    return int(processor.removeprefix("gfx")[:-2])


def amd_wave(processor: str) -> int:
    """The number of lanes in a wavefront."""
    return 64 if amd_generation(processor) < 10 else 32
