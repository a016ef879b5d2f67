"""As much of PyTorch for ROCm as the benchmark touches, computed by NumPy. Its events tick a millisecond apart."""

from types import SimpleNamespace

import numpy as np

from tests.runtime import played_libraries as played


def modules():
    found = played.torch("cuda", [])
    torch = found["torch"]
    current = [0]

    def new(values):
        tensor = torch.Tensor(np.asarray(values))
        tensor.device = played.Device("cuda", current[0])
        return tensor

    def bare(value):
        if isinstance(value, tuple):
            return tuple(map(bare, value))
        return value.values if isinstance(value, torch.Tensor) else value

    def lifted(function):
        return lambda *x, **y: new(function(*bare(x), **{name: bare(value) for name, value in y.items()}))

    def made(function):
        def make(*arguments, device, dtype=None):
            assert device == "cuda", "ROCm's PyTorch has no device named hip"
            values = function(*arguments)
            return new(values.astype(dtype or values.dtype))

        return make

    operators = "__getitem__", "__sub__", "__mod__", "__le__", "__abs__", "reshape"
    methods = {
        **{name: lifted(getattr(np.ndarray, name)) for name in operators},
        "__len__": lambda self: len(self.values),
        "__setitem__": lambda self, *x: self.values.__setitem__(*bare(x)),
        "all": lambda self: self.values.all(),
        "clone": lifted(np.copy),
        "copy_": lambda self, source: np.copyto(self.values, source.values),
        "cpu": lambda self: SimpleNamespace(numpy=self.values.copy),
        "mH": property(lifted(lambda x: x.mT.conj())),
        "nbytes": property(lambda self: self.values.nbytes),
        "new_empty": lambda self, shape, dtype=None: new(np.empty(shape, dtype or self.values.dtype)),
    }
    for name, method in methods.items():
        setattr(torch.Tensor, name, method)
    event = SimpleNamespace(record=lambda: None, synchronize=lambda: None, elapsed_time=lambda end: 1.0)
    vars(torch).update(
        __version__="2.9.0+rocm6.4",
        int32="int32",
        float64="float64",
        tensor=made(np.array),
        arange=made(np.arange),
        rand=made(lambda size: np.ones(size, "float32")),
        randn=made(lambda *shape: np.ones(shape)),
        add=lifted(np.add),
        mm=lifted(np.matmul),
        bmm=lifted(np.matmul),
        geqrf=lifted(lambda a: np.linalg.qr(a, "raw")[0]),
        linalg=SimpleNamespace(
            eigh=lifted(np.linalg.eigvalsh),
            svd=lifted(lambda a, full_matrices: np.linalg.svdvals(a)),  # Only cuSOLVER takes a driver.
            solve_triangular=lifted(lambda a, b, upper: np.linalg.solve(a, b)),
            cholesky_ex=lifted(np.linalg.cholesky),
        ),
        backends=SimpleNamespace(cuda=SimpleNamespace(matmul=SimpleNamespace())),
        cuda=SimpleNamespace(
            is_available=lambda: True,
            set_device=lambda ordinal: current.__setitem__(0, ordinal),
            synchronize=lambda: None,
            Event=lambda enable_timing: event,
        ),
    )
    return found
