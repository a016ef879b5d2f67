"""A stand-in for libamdhip64, written from HIP's reference. Its memory is the host's.

Calls reach it through C function pointers with the documented signatures. It runs a kernel emulated, on the CPU device.
"""

import ctypes
import pickle
from ctypes import CFUNCTYPE, POINTER, c_char_p, c_int, c_size_t, c_uint, c_void_p

import numpy as np

from batchgemm.runtime.sycl import cpu_context

INVALID_VALUE, OUT_OF_MEMORY, INVALID_DEVICE, NO_BINARY, NOT_FOUND = 1, 2, 101, 209, 500
ATTRIBUTES = {56: 1024, 63: 104, 74: 65536}
INT, HANDLE = POINTER(c_int), POINTER(c_void_p)
SIGNATURES = {
    "hipGetDeviceCount": [INT],
    "hipGetDevice": [INT],
    "hipSetDevice": [c_int],
    "hipDeviceGet": [INT, c_int],
    "hipDeviceGetName": [c_void_p, c_int, c_int],
    "hipDeviceGetAttribute": [INT, c_int, c_int],
    "hipDeviceTotalMem": [POINTER(c_size_t), c_int],
    "hipGetDeviceProperties": [c_void_p, c_int],
    "hipPointerGetAttribute": [INT, c_int, c_void_p],
    "hipMalloc": [HANDLE, c_size_t],
    "hipFree": [c_void_p],
    "hipMemcpyHtoD": [c_void_p, c_void_p, c_size_t],
    "hipMemcpyDtoH": [c_void_p, c_void_p, c_size_t],
    "hipMemcpyHtoDAsync": [c_void_p, c_void_p, c_size_t, c_void_p],
    "hipMemcpyDtoHAsync": [c_void_p, c_void_p, c_size_t, c_void_p],
    "hipHostMalloc": [HANDLE, c_size_t, c_uint],
    "hipHostFree": [c_void_p],
    "hipModuleLoadData": [HANDLE, c_char_p],
    "hipModuleGetFunction": [HANDLE, c_void_p, c_char_p],
    "hipModuleLaunchKernel": [c_void_p, *[c_uint] * 7, c_void_p, HANDLE, HANDLE],
    "hipStreamSynchronize": [c_void_p],
    "hipGetLastError": [],
}


def image_of(spec, target):
    """In place of the compiler: the stand-in's code object is the spec itself."""
    return pickle.dumps((spec, target)).hex().encode()


class Hip:
    def __init__(self, *processors):
        self.processors, self.device, self.refuses = processors, 0, lambda spec: False
        self.memory, self.modules, self.events = {}, [None], []
        self.memory_size = 1 << 30
        self.hipGetErrorString = lambda status: b"a stand-in's error"
        self._callbacks = [CFUNCTYPE(c_int, *SIGNATURES[name])(self._status_of(name)) for name in SIGNATURES]
        for name, callback in zip(SIGNATURES, self._callbacks, strict=True):
            # Without argument types, like a function that ctypes finds in a library.
            setattr(self, name, ctypes.CDLL(None)._FuncPtr(ctypes.cast(callback, c_void_p).value))

    def _status_of(self, name):
        return lambda *arguments: getattr(self, name.replace("hip", "_"))(*arguments) or 0

    def _GetDeviceCount(self, count):
        count[0] = len(self.processors)

    def _GetDevice(self, device):
        device[0] = self.device

    def _SetDevice(self, device):
        self.device = device

    def _DeviceGet(self, device, ordinal):
        device[0] = ordinal
        return INVALID_DEVICE * (ordinal >= len(self.processors))

    def _DeviceGetName(self, name, length, device):
        ctypes.memmove(name, b"Stand-in\0", 9)

    def _DeviceGetAttribute(self, value, attribute, device):
        value[0] = ATTRIBUTES[attribute]

    def _DeviceTotalMem(self, size, device):
        size[0] = self.memory_size

    def _GetDeviceProperties(self, properties, device):
        text = b"Not a gfx900".ljust(396, b"\0") + f"{self.processors[device]}:sramecc+:xnack-\0".encode()
        ctypes.memmove(properties, text, len(text))

    def _PointerGetAttribute(self, value, attribute, address):
        value[0] = self.memory[address][1]
        return INVALID_VALUE * (attribute != 9)

    def _Malloc(self, address, size):
        if size > self.memory_size:
            return OUT_OF_MEMORY
        block = np.empty(size, "uint8")
        address[0], self.memory[block.ctypes.data] = block.ctypes.data, (block, self.device)

    def _Free(self, address):
        del self.memory[address]

    def _MemcpyHtoD(self, to, source, size):
        ctypes.memmove(to, source, size)

    def _MemcpyHtoDAsync(self, to, source, size, stream):
        self.events.append(("copy", stream or 0))
        ctypes.memmove(to, source, size)

    def _HostMalloc(self, address, size, flags):
        return self._Malloc(address, size)

    _MemcpyDtoH, _MemcpyDtoHAsync, _HostFree = _MemcpyHtoD, _MemcpyHtoDAsync, _Free

    def _ModuleLoadData(self, module, image):
        spec, target = pickle.loads(bytes.fromhex(image.decode()))
        if target != self.processors[self.device] or self.refuses(spec):
            return NO_BINARY
        module[0] = len(self.modules) << 40  # so that a handle which was cut to an int shows
        self.modules.append((spec, self.device))

    def _ModuleGetFunction(self, function, module, name):
        function[0] = module
        return NOT_FOUND * (name != b"batchgemm_kernel")

    def _ModuleLaunchKernel(self, function, groups, gy, gz, items, y, z, shared, stream, parameters, extra):
        spec, device = self.modules[function >> 40]
        markers, rest = (extra[0], extra[2], extra[4]), (gy, gz, y, z, shared)
        if parameters or markers != (1, 2, 3) or rest != (1, 1, 1, 1, 0) or device != self.device:
            return INVALID_VALUE
        params = ctypes.string_at(extra[1], c_size_t.from_address(extra[3]).value)
        cpu = cpu_context()
        cpu.launch(cpu.load(spec), groups, items, params, None)
        self.events.append(("launch", stream or 0, spec))

    def _StreamSynchronize(self, stream):
        self.events.append(("wait", stream or 0))

    def _GetLastError(self):
        pass
