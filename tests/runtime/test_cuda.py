"""The arrays of each CUDA library: their kind, their stream and their flags."""

import gc
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest

import batchgemm as bg
from batchgemm import device
from batchgemm.runtime import cuda as backend
from tests.internals import product_of
from tests.linalg.test_like_scipy import leaves
from tests.reference import assert_product, draw

RANDOM = np.random.default_rng(0)
A, B = draw(RANDOM, (5, 20, 20), "complex64"), draw(RANDOM, (5, 20, 20), "complex64")
BUSY = 50_000_000  # cycles for which a stream is kept busy, so that a kernel on any other would overtake it


@pytest.fixture
def torch(cupy):
    return pytest.importorskip("torch")


@pytest.fixture
def tensors(torch):
    return torch.tensor(A, device="cuda"), torch.tensor(B, device="cuda")


def on_host(tensor):
    return tensor.resolve_conj().resolve_neg().cpu().numpy()


@pytest.mark.parametrize("dtype", ["float64", "float16", "bfloat16", "int32"])
def test_tensors_come_back_as_tensors(torch, dtype):
    a = torch.full((3, 20, 20), 2, dtype=getattr(torch, dtype), device="cuda")
    result = bg.matmul(a, a[0].T)
    assert (type(result), result.dtype, result.device) == (torch.Tensor, a.dtype, a.device)
    assert (result == 80).all()


@pytest.mark.parametrize("options", [None, bg.Options(kernel="wide_tile")], ids=["auto", "wide_tile"])
def test_lazy_conjugates(torch, tensors, options):
    a, b = tensors
    result = bg.gemm(a.conj(), b.mH, a.conj(), beta=1j, trans_b="C", options=options)
    assert_product(on_host(result), A.conj(), B, A.conj(), beta=1j)
    out = a.clone().conj()
    assert bg.gemm(a, b, out, beta=1, out=out, options=options) is out
    assert_product(on_host(out), A, B, A.conj(), beta=1)


def test_lazy_negatives(tensors):
    a, b = tensors
    negative, out = a.conj().imag, b.clone().conj().imag
    assert negative.is_neg()
    assert_product(on_host(bg.gemm(negative, b.real, negative, beta=2)), -A.imag, B.real, -A.imag, beta=2)
    assert_product(on_host(bg.matmul(negative, negative, out=out)), A.imag, A.imag)


def test_a_graph_is_never_lost_in_silence(torch, tensors):
    a, b = tensors
    weights = torch.nn.Parameter(b.clone())
    assert bg.matmul(a, weights).requires_grad
    with torch.no_grad():
        assert_product(on_host(bg.matmul(a, weights)), A, B)
    loss = (weights * a).sum().real
    bg.matmul(b, b, out=a)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()
    with torch.inference_mode():
        assert_product(on_host(bg.matmul(b, b, out=torch.empty_like(b))), B, B)


def test_tensors_that_no_kernel_reads(torch, tensors, cupy):
    a, _ = tensors
    with pytest.raises(TypeError, match="b is not a plain dense tensor"):
        bg.matmul(a, a.to_sparse())
    with pytest.raises(ValueError, match="b is a PyTorch tensor in host memory"):
        bg.matmul(a, a.cpu())
    with pytest.raises(TypeError, match="b is or holds a Tensor on a device"):
        bg.matmul(a, list(a))
    with pytest.raises(ValueError, match=r"a is a PyTorch tensor on .* but b is a CuPy array on"):
        bg.matmul(a, cupy.asarray(B))


def test_tensors_without_memory_are_refused_and_the_context_survives(torch, tensors):
    class Wrapper(torch.Tensor):
        @classmethod
        def __torch_dispatch__(cls, *arguments, **keywords):
            raise NotImplementedError

    a, b = tensors
    view = (freed := torch.cat([a, a]))[5:]
    freed.untyped_storage().resize_(0)
    for hollow in Wrapper._make_wrapper_subclass(Wrapper, a.shape, dtype=a.dtype, device=a.device), freed, view:
        with pytest.raises(TypeError, match="b has elements but no memory"):
            bg.matmul(a, hollow)
    assert bg.matmul(a[2:2], b[:0]).shape == (0, 20, 20)
    assert_product(on_host(bg.matmul(a, b)), A, B)


def test_array_likes_join_tensors(tensors):
    assert_product(on_host(bg.matmul(tensors[0], B[::-1].copy()[::-1].data)), A, B)


def test_pytorchs_current_stream(torch):
    a = torch.zeros(64, 20, 20, device="cuda")
    bg.matmul(a, a)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(BUSY)
        a += 1
        assert (bg.matmul(a, a) + 1 == 21).all()


def test_cupys_current_stream(cupy):
    spin = cupy.RawKernel(
        'extern "C" __global__ void f(long n) { long t = clock64(); while (clock64() - t < n); }', "f"
    )
    a = cupy.zeros((64, 20, 20), "float32")
    bg.matmul(a + 0, a)
    cupy.cuda.Device().synchronize()
    with cupy.cuda.Stream(non_blocking=True):
        spin((1,), (1,), (np.int64(BUSY),))
        a += 1
        assert (bg.matmul(a, a) == 20).all()


def test_a_planned_call_is_captured_in_a_graph(torch, tensors):
    a, b = tensors
    planned, graph, staged = bg.plan(a, b), torch.cuda.CUDAGraph(), torch.zeros_like(a)
    with torch.cuda.graph(graph):
        result = planned(staged, b)
    staged.copy_(a)
    graph.replay()
    assert_product(on_host(result), A, B)


@pytest.mark.parametrize("name", ["solve", "lstsq", "trsm"])
def test_any_plan_that_does_not_wait_is_captured_in_a_graph(torch, name):
    routine, options = (bg.trsm, {"alpha": 1}) if name == "trsm" else (getattr(bg.linalg, name), {"return_info": True})
    a, b = torch.zeros(50, 5, 5, device="cuda"), torch.ones(50, 5, 2, device="cuda")
    planned, graph = bg.plan(routine, a, b, **options), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        result = planned(a, b)
    a += 4 * torch.eye(5, device="cuda")
    b[7] = torch.nan
    graph.replay()
    x = on_host(leaves(result)[0])
    assert np.isnan(x[7]).all()
    np.testing.assert_allclose(np.delete(x, 7, 0), 0.25, 1e-6)


def test_a_lazy_view_as_the_out_of_a_factorisation(torch):
    a = torch.eye(3, dtype=torch.complex64, device="cuda").repeat(4, 1, 1) * 2j
    out = torch.zeros_like(a).conj()
    assert (on_host(bg.linalg.inv(a, out=out)) == -0.5j * np.eye(3)).all()


def test_threads_that_have_no_current_context(tensors):
    a, b = tensors
    outs = [a.clone() for _ in range(8)]
    with ThreadPoolExecutor(8) as pool:
        for result in pool.map(lambda out: bg.matmul(a, b, out=out), outs):
            assert_product(on_host(result), A, B)


def test_threads_that_start_together_share_one_context(monkeypatch):
    all_inside = threading.Barrier(8, timeout=60)
    monkeypatch.setattr(backend, "_contexts", {})
    monkeypatch.setattr(backend, "CudaContext", lambda _: SimpleNamespace(arrival=all_inside.wait()))
    with ThreadPoolExecutor(8) as pool:
        first, *others = pool.map(backend.context_of, [0] * 8)
    assert all(other is first for other in others)


def test_the_operands_gpu_is_used_whichever_is_current(cupy):
    last = cupy.cuda.runtime.getDeviceCount() - 1
    if not last:
        pytest.skip("needs two GPUs")
    with cupy.cuda.Device(last):
        a, b = cupy.asarray(A), cupy.asarray(B)
    result = bg.matmul(a, b)
    assert (result.device.id, cupy.cuda.Device().id) == (last, 0)
    assert_product(result.get(), A, B)
    with pytest.raises(ValueError, match=f"cuda:{last}.*cuda:0"):
        bg.matmul(a, cupy.asarray(B))


def test_running_out_of_memory_is_an_error_after_which_calls_work(torch, tensors):
    column = torch.ones(1, 1, device="cuda").expand(2**20, 1)
    with pytest.raises(MemoryError, match=r"no room for 4\.1e\+03 GiB"):
        bg.matmul(column, column.T)
    assert_product(on_host(bg.matmul(*tensors)), A, B)


def test_offsets_beyond_2_to_the_31_elements(cupy):
    memory = cupy.empty(2**31 + 4096, "float16")
    for call in bg.gemm, lambda *arrays, out: bg.plan(*arrays, out=out)(*arrays, out=out):
        a, out = (cupy.ndarray((2, 20, 20), "float16", memory.data + start, (2**32, 40, 2)) for start in (0, 2048))
        a[0], a[1], out[...] = 1, 2, 0
        np.testing.assert_array_equal(call(a, a, out=out).get()[:, -1, -1], [20, 80])


def test_operands_that_are_dropped_while_the_kernel_runs(cupy):
    for _ in range(20):
        result = bg.matmul(cupy.ones((1024, 32, 32)), cupy.ones((1024, 32, 32)))
        litter = [cupy.full((1024, 32, 32), np.nan) for _ in range(3)]
        assert (result == 32).all()
        del litter


def only_interface(array):
    return SimpleNamespace(owner=array, __cuda_array_interface__=array.__cuda_array_interface__)


def only_dlpack(array):
    return SimpleNamespace(__dlpack__=array.__dlpack__, __dlpack_device__=array.__dlpack_device__)


@pytest.mark.parametrize("wrapped", [only_interface, only_dlpack])
def test_any_array_with_a_protocol(cupy, wrapped):
    a, b = cupy.asarray(A), cupy.asarray(B)
    result = bg.matmul(wrapped(a.transpose(0, 2, 1)), wrapped(b))
    gc.collect()
    assert_product(cupy.asarray(result).get(), A.mT, B)
    assert_product(cupy.asarray(bg.matmul(wrapped(a), [1j] * 20)).get()[..., None], A, np.full((20, 1), 1j))
    bg.matmul(wrapped(a), wrapped(b), out=wrapped(a))
    assert_product(a.get(), A, B)


def test_jax_arrays_come_back_as_jax_arrays(cupy, monkeypatch):
    monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    jax = pytest.importorskip("jax")
    a, b = jax.numpy.asarray(A), jax.numpy.asarray(B)
    first, second = bg.matmul(a, b), bg.matmul(b, a)
    assert isinstance(first, jax.Array)
    assert_product(np.asarray(first), A, B)
    assert_product(np.asarray(second), B, A)
    with pytest.raises(ValueError, match="out is read-only"):
        bg.matmul(a, b, out=first)
    halves = jax.numpy.ones((3, 16, 16), "bfloat16")  # which have no CUDA array interface
    with pytest.raises(ValueError, match="out is read-only"):
        bg.gemm(halves, halves, halves, beta=1, out=halves)
    assert (bg.matmul(halves, halves) == 16).all()
    with pytest.raises(TypeError, match=r"b is or holds a .* on a device"):
        bg.matmul(a, list(b))

    @device.kernel
    def clear(x):
        x[device.local_id()] = 0

    with pytest.raises(ValueError, match="x is read-only, but the kernel writes to it"):
        clear(halves, groups=1)


def test_numba_arrays_come_back_as_numba_arrays(cupy, monkeypatch):
    monkeypatch.setattr(np, "row_stack", np.vstack, raising=False)  # numba-cuda needs it, and NumPy 2.5 lacks it
    cuda = pytest.importorskip("numba.cuda")
    a = cuda.to_device(A)
    result = bg.matmul(a, cuda.to_device(B))
    assert type(result) is type(a)
    assert_product(result.copy_to_host(), A, B)


def test_a_sycl_plugin_device_waits_for_its_queue_and_runs_on_its_pointers(torch, tensors):
    """dpctl's wheels have no CUDA plugin, so a PyTorch stream stands in for the SYCL queue."""
    from batchgemm.arrays.torch_tensors import TorchTensors
    from batchgemm.call.linking import linked_step
    from batchgemm.runtime.context import SyclStream
    from batchgemm.runtime.plugin import PluginContext

    class Queue(torch.cuda.Stream):
        wait = torch.cuda.Stream.synchronize

    (a, b), queue = tensors, Queue()
    late, out, context = torch.zeros_like(a), torch.zeros_like(a), PluginContext(backend.context_at(a.data_ptr()))

    class OnTheQueue(TorchTensors):
        def stream(self, *_):
            return SyclStream([queue])

    arrays = {"a": late, "b": b, "out": out}
    operands = {name: OnTheQueue().read(array)._replace(context=context) for name, array in arrays.items()}
    run = linked_step("gemm", product_of(bg.plan(late, b, out=out)), operands, specialised=True)
    torch.cuda.synchronize()
    with torch.cuda.stream(queue):
        torch.cuda._sleep(BUSY)
        late.copy_(a)
        run()
        assert_product(on_host(out), A, B)
