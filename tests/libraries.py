"""The array libraries that the tests run on, behind one interface."""

import numpy as np


class Numpy:
    module, device = np, "cpu"

    def array(self, values):
        return np.array(values)

    def view(self, memory, shape, strides, offset):
        """A view of a 1-D array; strides and offset count elements."""
        size = memory.dtype.itemsize
        return np.ndarray(shape, memory.dtype, memory, offset * size, [stride * size for stride in strides])

    def host(self, array):
        return np.array(array)


class Dpnp:
    def __init__(self, device, usm_type="device"):
        import dpnp

        self.module, self.device, self.usm_type = dpnp, device, usm_type

    def array(self, values):
        return self.module.asarray(np.array(values), device=self.device, usm_type=self.usm_type)

    def view(self, memory, shape, strides, offset):
        strides = [stride * memory.dtype.itemsize for stride in strides]
        return self.module.ndarray(shape, memory.dtype, buffer=memory, offset=offset, strides=strides)

    def host(self, array):
        return self.module.asnumpy(array)


class Cupy:
    def __init__(self, module):
        self.module = module

    def array(self, values):
        return self.module.asarray(np.array(values))

    def view(self, memory, shape, strides, offset):
        size = memory.dtype.itemsize
        return self.module.ndarray(shape, memory.dtype, memory.data + offset * size, [step * size for step in strides])

    def host(self, array):
        return array.get()
