"""Eight threads at once. They run in a process of their own, so that a deadlock fails one test."""

import textwrap

import pytest

EIGHT_THREADS = """
    import faulthandler, threading
    from concurrent.futures import ThreadPoolExecutor
    import numpy as np, batchgemm as bg
    faulthandler.dump_traceback_later(200, exit=True)
    {set_up}
    steps = np.eye(6) + np.eye(6, k=-1)  # the Cholesky factor of its own Gram matrix, exactly
    shared, start = array(np.tile(steps, (50, 1, 1)), 0), threading.Barrier(8)
    scales = [array(np.tile(2.0**index * np.eye(6), (50, 1, 1)), index) for index in range(8)]
    finish()

    def work(index):
        start.wait()
        with own_stream(index):
            results = []
            for _ in range(150):
                lower = bg.matmul(scales[index], shared)
                results.append(bg.linalg.cholesky(bg.gemm(lower, lower, trans_b="T"), lower=True))
            finish()
        return results

    with ThreadPoolExecutor(8) as pool:
        found = list(pool.map(work, range(8)))
    print(sum((host(each) == 2**index * steps).all() for index, own in enumerate(found) for each in own))
"""
# Even threads share a queue, and each odd one has its own. None waits through dpnp, which is unsafe on the CPU device.
DPNP = """
    import contextlib, dpctl, dpnp
    first = dpctl.SyclQueue("{device}")
    queues = [dpctl.SyclQueue(first.sycl_context, first.sycl_device) if index % 2 else first for index in range(8)]
    array = lambda x, index: dpnp.asarray(x, dtype="float32", sycl_queue=queues[index])
    host, finish, own_stream = dpnp.asnumpy, int, contextlib.nullcontext
"""
NUMPY = """
    import contextlib
    array, host, finish, own_stream = lambda x, _: x.astype("float32"), np.asarray, int, contextlib.nullcontext
"""
CUPY = """
    import cupy
    array, host = lambda x, _: cupy.asarray(x, "float32"), cupy.asnumpy
    finish = lambda: cupy.cuda.get_current_stream().synchronize()
    own_stream = lambda index: cupy.cuda.Stream(non_blocking=True) if index % 2 else cupy.cuda.Stream.null
"""


@pytest.fixture
def right_results(run_python):
    def run(set_up):
        return run_python(textwrap.dedent(EIGHT_THREADS).format(set_up=textwrap.dedent(set_up)))

    return run


def test_on_shared_and_separate_queues(xp, right_results):
    assert right_results(DPNP.format(device=xp.device) if hasattr(xp, "device") else CUPY) == "1200\n"


def test_on_numpy_arrays(host, right_results):
    assert right_results(NUMPY) == "1200\n"


def test_dpctl_is_set_up_before_threads_can_meet_in_it(host, run_python):
    """Its first call runs Python code under a C++ lock. Here that code would let a second thread in."""
    script = """
        import faulthandler, sys, threading, time, batchgemm as bg, dpnp
        faulthandler.dump_traceback_later(100, exit=True)
        a = dpnp.empty((5, 3, 3), dtype="float32", device="cpu")

        def work():
            sys.setprofile(lambda frame, *_: "add_event_pair" in repr(frame.f_back) and time.sleep(0.05))
            bg.matmul(a, a)

        threads = [threading.Thread(target=work) for _ in range(2)]
        [each.start() for each in threads], [each.join() for each in threads]
        print("done")
    """
    assert run_python(script) == "done\n"


def test_a_loaded_kernel_does_not_wait_for_anothers_build(host, run_python):
    script = """
        import faulthandler
        from batchgemm.backends.sycl import host_context
        from batchgemm_kernels.probe_arguments import Chains
        from batchgemm_kernels.spec import KernelSpec
        context, spec = host_context(), KernelSpec(".probes:fma_chains", (16,), Chains)
        kernel = context.load(spec)
        faulthandler.dump_traceback_later(20, exit=True)
        with context._building:  # as if another thread were compiling
            print(context.load(spec) is kernel)
    """
    assert run_python(script) == "True\n"
