"""The HIP launcher against a stand-in for the runtime, and other vendors' arrays against played libraries."""

import contextlib
import ctypes.util
import gc
import mmap
import os
import sys
from types import SimpleNamespace

import numpy as np
import pytest

pytest.importorskip("dpctl")
pytest.importorskip("dpnp")

import dpctl
import dpnp

import batchgemm as bg
from batchgemm import arrays
from batchgemm.arrays import dlpack
from batchgemm.call import placement
from batchgemm.interop import streaming
from batchgemm.runtime import hip, hip_runtime, sycl
from batchgemm.runtime.context import SyclStream
from tests.reference import assert_product, draw
from tests.runtime import played_libraries as played
from tests.runtime.hip_stand_in import Hip, image_of

A, B = (draw(np.random.default_rng(seed), (3, 20, 20), "float32") for seed in range(2))


@pytest.fixture
def runtime(numpy_on_sycl, monkeypatch):
    stand_in = Hip("gfx90a", "gfx1030")
    monkeypatch.setattr(hip_runtime, "library", lambda: stand_in)
    monkeypatch.setattr(hip, "compiler", SimpleNamespace(binary=image_of, has=lambda *_: False))
    monkeypatch.setattr(hip, "_contexts", {})
    placement.context_for.cache_clear()
    yield stand_in
    placement.context_for.cache_clear()
    placement._idle_buffers.clear()
    gc.collect()  # its memory must go back to it


@pytest.fixture
def install(monkeypatch):
    def start(modules):
        for name, module in modules.items():
            monkeypatch.setitem(sys.modules, name, module)
        for name in "cupy_arrays", "torch_tensors":  # imported anew, and forgotten afterwards
            monkeypatch.setitem(sys.modules, f"batchgemm.arrays.{name}", None)
            del sys.modules[f"batchgemm.arrays.{name}"]
        no_transforms = SimpleNamespace(run=lambda call, plainly: plainly(call))
        monkeypatch.setattr("batchgemm.interop.dispatch._framework", lambda name: no_transforms)
        return next(iter(modules.values()))

    known = set(arrays.LIBRARIES)
    yield start
    for array_type in arrays.LIBRARIES.keys() - known:
        if array_type.__module__ in ("cupy", "torch"):
            del arrays.LIBRARIES[array_type]


def test_devices(runtime):
    found = [(each.id, each.target, each.architecture, max(each.sub_group_sizes)) for each in bg.devices()[-3:-1]]
    assert found == [("hip:0", "gfx90a", "gfx90a", 64), ("hip:1", "gfx1030", "", 32)]


def test_a_gpu_from_before_gfx9_is_refused(runtime):
    runtime.processors = "gfx803", "gfx900"
    assert [each.id for each in hip.devices()] == ["hip:1"]
    with pytest.raises(ValueError, match="a gfx803: it needs gfx900 or later"):
        bg.matmul(played.RocmArray(A), played.RocmArray(B))


@pytest.mark.parametrize("owner", ["torch", "_rocm_sdk_core", "rocm"])
def test_a_wheels_runtime_comes_before_the_systems(monkeypatch, tmp_path, owner):
    for folder in {owner, "rocm"}:
        (tmp_path / folder / "lib").mkdir(parents=True)
        (tmp_path / folder / "__init__.py").write_text("raise SystemExit('it must not be imported')")
        (tmp_path / folder / "lib/libamdhip64.so.7").symlink_to(np._core._multiarray_umath.__file__)
    for name in "torch", "_rocm_sdk_core":
        monkeypatch.delitem(sys.modules, name, raising=False)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("ROCM_PATH", str(tmp_path / "rocm"))
    monkeypatch.setattr(hip_runtime, "_loaded_copies", list)
    assert hip_runtime._open()._name == str(tmp_path / owner / "lib/libamdhip64.so.7")


@pytest.mark.parametrize("library", ["cupy", "torch", "dlpack"])
def test_two_runtimes_in_one_process_are_named(runtime, install, tmp_path, library):
    array = played.RocmArray
    if library != "dlpack":
        array = install(played.cupy()).ndarray if library == "cupy" else install(played.torch("cuda", [])).Tensor
    hip_runtime.check_shared_with.cache_clear()
    with contextlib.ExitStack() as mappings:
        for file in tmp_path / "libamdhip64.so", tmp_path / "libamdhip64.so.7":
            file.write_bytes(b"stand-in")
            mappings.enter_context(mmap.mmap(mappings.enter_context(file.open("r+b")).fileno(), 0))
        with pytest.raises(RuntimeError, match=r"two HIP runtimes: .*libamdhip64\.so\.7"):
            bg.matmul(array(A), array(B))
    assert not runtime.events


def test_a_host_array_streams_on_the_threads_own_stream(runtime, monkeypatch):
    monkeypatch.setattr(streaming, "MAX_WORKERS", 1)  # the stand-in has one current device for all threads
    monkeypatch.setattr(streaming, "PIECE_SIZE", 1)
    assert_product(bg.matmul(A, B, device="hip:1"), A, B)
    assert [event[:2] for event in runtime.events if event[0] != "wait"] == [
        (step, 2) for step in ("copy", "copy", "launch", "copy") * len(A)
    ]


def test_workers_take_the_gpus_in_turn(runtime):
    assert [placement.context_for("gemm", "gpu", turn).device.id for turn in range(3)] == ["hip:0", "hip:1", "hip:0"]


def test_dlpack_arrays_get_mfma_after_its_check_and_the_call_waits(runtime):
    result = bg.matmul(played.RocmArray(A), played.RocmArray(B))
    assert_product(played.values_at(result), A, B)
    launched = [event[2].source for event in runtime.events if event[0] == "launch"]
    assert [source.split(":")[1] for source in launched] == ["mma_tile_gemm", "wide_tile_gemm", "mma_tile_gemm"]
    assert runtime.events[-1] == ("wait", 0)
    del result
    gc.collect()
    assert not runtime.memory


def test_another_gpu_is_made_current_and_the_callers_is_put_back(runtime):
    out = np.empty_like(A)
    bg.matmul(played.RocmArray(A, 1), played.RocmArray(B, 1), out=played.RocmArray(out, 1))
    assert_product(out, A, B)
    assert runtime.device == 0
    with pytest.raises(ValueError, match=r"hip:0.* but b is .*hip:1"):
        bg.matmul(played.RocmArray(A, 0), played.RocmArray(B, 1))


def test_a_refused_module_and_a_full_device(runtime):
    runtime.refuses = lambda spec: "mma_tile" in spec.source
    with pytest.warns(RuntimeWarning, match=r"refused mfma\.f32\.16x16x4f32\. It uses plain FMA"):
        assert_product(played.values_at(bg.matmul(played.RocmArray(A), played.RocmArray(B))), A, B)
    column = np.ones((2**15, 1), "float32")
    with pytest.raises(MemoryError, match="no room for 4 GiB"):
        bg.matmul(played.RocmArray(column), played.RocmArray(column.T))


@pytest.mark.parametrize("library", ["cupy", "torch"])
def test_rocm_libraries_run_on_their_stream_without_waiting(runtime, install, library):
    array = install(played.cupy()).ndarray if library == "cupy" else install(played.torch("cuda", [])).Tensor
    result = bg.matmul(array(A), array(B))
    assert type(result) is array
    assert_product(result.values, A, B)
    assert runtime.events[-1][:2] == ("launch", played.STREAM)


@pytest.mark.parametrize("offset", [0, 400])
@pytest.mark.parametrize("device", ["cuda", "cpu"])
def test_a_tensor_without_memory_is_refused(runtime, install, device, offset):
    tensor = install(played.torch(device, [])).Tensor
    hollow = tensor(B)
    hollow.data_ptr, hollow.storage_offset = lambda: 4 * offset, lambda: offset
    for call in lambda x: bg.matmul(x, x), lambda x: bg.grouped_gemm([x], [x]), bg.linalg.inv:
        with pytest.raises(TypeError, match=r"a(\[0\])? has elements but no memory"):
            call(hollow)
    assert not runtime.events


def test_any_other_array_without_memory_is_refused(runtime, install):
    of_cupy = install(played.cupy()).ndarray(A)
    of_cupy.data.ptr = 0
    interface = {"shape": A.shape, "typestr": A.dtype.str, "data": (0, False), "version": 3}
    capsule = A.__dlpack__()
    dlpack._Tensor.from_address(dlpack._pointer(capsule, b"dltensor")).data = 0
    of_dlpack = SimpleNamespace(__dlpack_device__=lambda: (10, 0), __dlpack__=lambda stream: capsule)
    for hollow in of_cupy, SimpleNamespace(__cuda_array_interface__=interface), of_dlpack:
        with pytest.raises(TypeError, match="a has elements but no memory"):
            bg.matmul(hollow, hollow)


def test_a_tensor_on_the_cpu_is_moved_only_on_request(runtime, install):
    tensor = install(played.torch("cpu", [])).Tensor
    assert_product(bg.matmul(tensor(A), B, device="hip:0"), A, B)
    with pytest.raises(ValueError, match="b is a PyTorch tensor in host memory"):
        bg.matmul(dpnp.asarray(A), tensor(B))


def test_a_sycl_plugin_device_waits_before_and_after(runtime, monkeypatch):
    memory = hip.context_of(1).allocate(1)
    monkeypatch.setattr(dpctl.memory, "MemoryUSMDevice", lambda size, queue: SimpleNamespace(_pointer=memory.address))
    context = sycl._new_context(SimpleNamespace(backend=dpctl.backend_type.hip))
    queue, out = type("Queue", (), {"wait": lambda _: runtime.events.append(("queue",))})(), np.empty_like(A)
    monkeypatch.setitem(vars(arrays.NUMPY), "_context", context)
    monkeypatch.setattr(type(arrays.NUMPY), "stream", lambda *_: SyclStream([queue]))
    bg.matmul(A, B, out=out)
    assert_product(out, A, B)
    assert context.device.id == "hip:1"
    assert [event[0] for event in runtime.events] == ["queue", "launch", "wait"]


def test_xpu_tensors_wait_for_pytorch_and_may_be_bfloat16(host, install):
    waits = []
    tensor = install(played.torch("xpu", waits)).Tensor
    a, b = A.astype("bfloat16"), B.astype("bfloat16")
    assert_product(bg.matmul(tensor(a), tensor(b)).values, a, b)
    assert waits == [("xpu", 0)]


def test_sycl_arrays_through_dlpack_alone(host):
    def foreign(values):
        array = dpnp.asarray(values, device="cpu") * 2  # still being computed
        return SimpleNamespace(__dlpack__=array.__dlpack__, __dlpack_device__=array.__dlpack_device__)

    result = dpnp.tensor.asarray(bg.matmul(foreign(A), foreign(B)))
    assert result.flags.writable
    assert_product(dpnp.asnumpy(result), A, B, alpha=4)


def test_jax_on_a_sycl_device_is_found_by_its_address(host):
    a, b = (played.SyclJaxArray(dpnp.asarray(each, device="cpu")) for each in (A, B))
    assert_product(dpnp.asnumpy(dpnp.asarray(bg.matmul(a, b))), A, B)
    with pytest.raises(TypeError, match="b is in a SYCL context of JAX's own"):
        bg.matmul(a, played.SyclJaxArray(B))


@pytest.mark.skipif(ctypes.util.find_library("amdhip64") is None, reason="needs the HIP runtime (libamdhip64-5)")
@pytest.mark.skipif(os.path.exists("/dev/kfd"), reason="this machine has an AMD GPU")
def test_the_real_runtime_without_a_gpu():
    assert hip.devices() == []
    with pytest.raises(RuntimeError, match=r"HIP found no AMD GPU \(error 100\)"):
        bg.matmul(played.RocmArray(A), played.RocmArray(B))
