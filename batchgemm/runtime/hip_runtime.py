"""The few calls of AMD's HIP runtime that we need, through ctypes."""

from __future__ import annotations

import ctypes
import importlib.util
import os
import re
from contextlib import suppress
from functools import cache

from .context import RefusedError
from .gpu import Driver

OUT_OF_MEMORY, NO_DEVICE = 2, 100
# Attributes of a device and of a pointer, as hip_runtime_api.h has numbered them since ROCm 5.
MAX_THREADS_PER_BLOCK, MULTIPROCESSORS, MAX_SHARED_MEMORY_PER_BLOCK = 56, 63, 74
DEVICE_ORDINAL = 9
_NAMES = ("libamdhip64.so", "libamdhip64.so.7", "libamdhip64.so.6", "libamdhip64.so.5")
_PACKAGES = ("torch", "_rocm_sdk_core")  # whose wheels bring a copy


class NoDeviceError(RuntimeError):
    pass


class TwoRuntimesError(RuntimeError):
    pass


def _loaded_copies() -> list[str]:
    with suppress(OSError), open("/proc/self/maps", errors="replace") as maps:
        return list(dict.fromkeys(re.findall(r"(?<= )/.*/libamdhip64[^/\n]*$", maps.read(), re.MULTILINE)))
    return []


def _installed_copies() -> list[str]:
    packages = filter(None, map(importlib.util.find_spec, _PACKAGES))  # finding one does not import it
    roots = [root for package in packages for root in package.submodule_search_locations or ()]
    roots.append(os.environ.get("ROCM_PATH", "/opt/rocm"))
    return [os.path.join(root, "lib", name) for root in roots for name in _NAMES]


def _open() -> ctypes.CDLL:
    """A stream is good only in the copy that made it. So we take a loaded one, or else the one that PyTorch loads."""
    for name in *_loaded_copies()[:1], *_installed_copies(), *_NAMES:
        with suppress(OSError):
            return ctypes.CDLL(name)
    raise NoDeviceError("AMD's HIP runtime, libamdhip64, is not installed. Install ROCm, or set ROCM_PATH.")


@cache
def library() -> ctypes.CDLL:
    runtime, count = _open(), ctypes.c_int()
    if (status := runtime.hipGetDeviceCount(ctypes.byref(count))) or not count.value:
        raise NoDeviceError(f"HIP found no AMD GPU (error {status or NO_DEVICE}). Can you open /dev/kfd?")
    return runtime


@cache
def check_shared_with(array: str) -> None:
    """Call it before the first array of a library is used. It cannot be told which of two copies is the library's."""
    library()
    if len(copies := _loaded_copies()) > 1:
        raise TwoRuntimesError(
            f"batchgemm cannot order its work with that on {array}, since this process has loaded two HIP runtimes: "
            f"{' and '.join(copies)}. Import that array's library before calling batchgemm, and no other that has one."
        )


def call(name: str, *arguments: object) -> None:
    if status := getattr(library(), name)(*arguments):
        explain = library().hipGetErrorString
        explain.restype = ctypes.c_char_p
        library().hipGetLastError()  # or the array library's next check would report our error
        message = f"{name} failed: {explain(status).decode()} ({status})"
        if status == OUT_OF_MEMORY:
            raise MemoryError(f"the GPU is out of memory: {message}")
        raise (RefusedError if name.startswith(("hipModuleLoad", "hipModuleGet")) else RuntimeError)(message)


DRIVER = Driver(
    call,
    allocate="hipMalloc",
    free="hipFree",  # this and the next wait for the device
    free_pinned="hipHostFree",
    allocate_pinned="hipHostMalloc",
    copy_in="hipMemcpyHtoD",
    copy_out="hipMemcpyDtoH",
    copy_in_async="hipMemcpyHtoDAsync",
    copy_out_async="hipMemcpyDtoHAsync",
    wait_for_stream="hipStreamSynchronize",
    load_module="hipModuleLoadData",
    get_function="hipModuleGetFunction",
)


def memory_size(ordinal: int) -> int:
    size = ctypes.c_size_t()
    call("hipDeviceTotalMem", ctypes.byref(size), DRIVER.ask_number("hipDeviceGet", ordinal))
    return size.value


def processor_of(ordinal: int) -> str:
    """Such as "gfx942". Only the structure of all properties has it, and that differs between versions of ROCm."""
    name = "hipGetDevicePropertiesR0600"
    if not hasattr(library(), name):
        name = "hipGetDeviceProperties"
    properties = DRIVER.ask(name, ctypes.c_char * 8192, ordinal)
    # It comes after the marketing name, which has 256 bytes, and may have features after a colon.
    if (found := re.search(rb"gfx[0-9a-f]{3,4}(?=[:\0])", properties.raw[256:])) is None:
        raise RuntimeError(f"HIP does not tell the processor of device {ordinal}")
    return found[0].decode()
