"""Autograd and `torch.func`, on our own kernels and against PyTorch's routines. Tests share shapes, and so kernels."""

import numpy as np
import pytest

import batchgemm as bg
from batchgemm import linalg
from tests.frameworks.cases import likelihood
from tests.frameworks.tensors import close, drawn, operands, torchs_likelihood
from tests.sampling import IS_LARGE

torch = pytest.importorskip("torch")


def test_tensors_are_read_and_written_where_they_lie(device):
    a, b = drawn(device, 5, 4, 3).mT, drawn(device, 4, 2)
    out = torch.empty(5, 3, 4, dtype=a.dtype, device=device)[..., ::2]
    assert bg.matmul(a, b, out=out) is out
    close(out, a @ b)
    close(bg.matmul(a, b), a @ b)
    square = a @ a.mT
    wanted = torch.linalg.cholesky(square).mT
    assert linalg.cholesky(square, overwrite_a=True).data_ptr() == square.data_ptr()
    close(square, wanted)


def test_numpy_arrays_and_lists_join_a_tensor():
    a, b = drawn("cpu", 2, 3, requires_grad=True), np.arange(6.0).reshape(3, 2)
    close(bg.matmul(b, a.detach()), torch.tensor(b) @ a.detach())
    (bg.matmul(a, b) + bg.matmul(a, b.tolist())).sum().backward()
    close(a.grad, 2 * torch.tensor(b).sum(1).expand(2, 3))


def test_a_call_that_needs_no_gradient_makes_no_node(device, monkeypatch):
    a = drawn(device, 2, 3, 3, requires_grad=True)
    with torch.no_grad():
        bg.matmul(a, a)
        monkeypatch.setattr("batchgemm.interop.dispatch.dispatch", None)
        assert not bg.matmul(a, a).requires_grad
    with torch.inference_mode():
        close(bg.matmul(a, a), a @ a)
    assert bg.matmul(a.detach(), a.detach()).grad_fn is None


def test_a_repeated_call_notices_that_a_gradient_is_now_needed(device):
    a, b = drawn(device, 2, 3, 3), drawn(device, 2, 3, 3)
    planned = bg.plan(bg.matmul, a, b)
    for function in (bg.matmul, planned):
        function(a, b), function(a, b)
        parameter = b.clone().requires_grad_()
        function(a, parameter).sum().backward()
        close(parameter.grad, a.mT @ torch.ones_like(a))
        with torch.autograd.forward_ad.dual_level():
            dual = function(a, torch.autograd.forward_ad.make_dual(b, a))
            close(torch.autograd.forward_ad.unpack_dual(dual).tangent, a @ a)


def test_writing_is_refused_where_a_gradient_is_needed(device):
    plain = torch.eye(3, dtype=torch.float64, device=device).repeat(2, 1, 1) * 4
    needy, out = plain.clone().requires_grad_(), torch.zeros_like(plain)
    for call in (
        lambda: bg.matmul(needy, plain, out=out),
        lambda: bg.matmul(plain, plain, out=needy),
        lambda: bg.fuse(lambda a: a + 1)(needy, out=out),
        lambda: torch.vmap(lambda a: linalg.inv(a, out=out[0]))(plain),
    ):
        with pytest.raises(ValueError, match="out is refused"):
            call()
    for call in (
        lambda: linalg.cholesky(needy, overwrite_a=True),
        lambda: linalg.solve(needy, plain, overwrite_b=True),
    ):
        with pytest.raises(ValueError, match=r"overwriting . is refused, since a tensor needs a gradient"):
            call()
    assert not out.any()
    assert torch.equal(needy, plain)


@pytest.mark.parametrize(
    "call",
    [
        linalg.hessenberg,
        lambda a: linalg.qr(a, mode="raw"),
        lambda a: linalg.solve_banded((1, 1), a, a),
        lambda a: linalg.eigh(a, subset_by_value=(0, 1)),
        lambda a: bg.grouped_gemm([a[0]], [a[1]]),
        lambda a: bg.grouped_gemm(a, a, sizes=[[1, 1, 1], [2, 2, 2]]),
        bg.fuse(lambda a: linalg.hessenberg(a) * 2),
    ],
)
def test_what_has_no_rule_raises_at_the_call(call):
    a = drawn("cpu", 2, 3, 3, requires_grad=True)
    with pytest.raises((NotImplementedError, TypeError), match=r"has no derivative|has no rule"):
        call(a)


def test_only_what_the_backward_pass_reads_must_stay_unchanged(device):
    a, b = drawn(device, 2, 3, 3, requires_grad=True), drawn(device, 2, 3, 3)
    bg.matmul(a, b).mul_(2).sum().backward()
    close(a.grad, 2 * torch.ones_like(b) @ b.mT)
    product = bg.matmul(a, b)
    bg.matmul(a.detach(), a.detach(), out=b)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        product.sum().backward()


@pytest.mark.parametrize("axes", [(0, 0), (None, 1), (3, None)])
def test_vmap(device, axes):
    a, b = drawn(device, 2, 3, 3), drawn(device, 3, 3)
    a, b = (x if axis is None else torch.stack([x, 2 * x, x * x], axis) for x, axis in zip((a, b), axes, strict=True))
    close(torch.vmap(bg.matmul, axes)(a, b), torch.vmap(torch.matmul, axes)(a, b))
    close(torch.vmap(linalg.solve, axes)(a, b), torch.vmap(lambda a, b: a.inverse() @ b, axes)(a, b))


def test_vmap_keeps_what_a_member_is(device):
    a, vectors = drawn(device, 3, 3, 3), drawn(device, 3, 3)
    close(torch.vmap(linalg.solve)(a, vectors), torch.linalg.solve(a, vectors[..., None])[..., 0])
    close(torch.vmap(torch.vmap(bg.matmul, (0, None)))(a, vectors), (a @ vectors[..., None])[..., 0])
    close(torch.vmap(linalg.norm)(a), torch.linalg.matrix_norm(a))


def test_a_mapped_vector_is_not_taken_for_a_later_matrix(device):
    function, a = bg.fuse(lambda x: x - x[0]), drawn(device, 3, 3)
    close(torch.vmap(function)(a), a - a[:, :1])
    close(function(a), a - a[0])


def test_func_on_routines(device):
    def loss(xp, a, b):
        return xp.matmul(xp.matmul(a, b).sin(), a).square().sum()

    a, b, func = drawn(device, 2, 3, 3), drawn(device, 3, 3), torch.func
    for transform in (
        lambda f: func.grad(f, (0, 1)),
        lambda f: func.vmap(func.grad(f, 1), (0, None)),
        lambda f: func.grad(lambda a, b: func.vmap(f, (0, None))(a, b).sum(), 1),
        lambda f: func.jacfwd(f, (0, 1)),
        lambda f: func.hessian(f, (0, 1)),
        lambda f: func.jacfwd(func.jacfwd(f)),
        lambda f: func.jacrev(func.jacfwd(f)),
        lambda f: func.jacfwd(func.jacrev(func.jacfwd(f, 1), 1), 1),
        lambda f: lambda a, b: func.vjp(f, a, b)[1](a.new_ones(())),
        lambda f: lambda a, b: torch.autograd.functional.hessian(f, (a, b), vectorize=True),
    ):
        close(transform(lambda a, b: loss(bg, a, b))(a, b), transform(lambda a, b: loss(torch, a, b))(a, b))


def test_func_on_a_fused_function(device):
    arguments, func = operands("fused likelihood", device), torch.func
    transforms = [
        lambda f: func.grad(lambda *given: f(*given).sum(), (0, 1, 2)),
        lambda f: func.vmap(func.grad(f, (0, 1, 2))),
        lambda f: func.hessian(lambda *given: f(*given).sum()),
    ]
    for transform in transforms if IS_LARGE or device == "cuda" else transforms[:1]:  # Each compiles for seconds.
        close(transform(likelihood)(*arguments), transform(torchs_likelihood)(*arguments))


def test_a_fused_functions_backward_pass_is_one_kernel(device, monkeypatch):
    from batchgemm.arrays import library_of

    arguments = [each.requires_grad_() for each in operands("fused likelihood", device)]
    total, launches = likelihood(*arguments).sum(), []
    context = library_of(total).read(total.detach()).context
    launch = context.launch
    monkeypatch.setattr(context, "launch", lambda *given: (launches.append(given), launch(*given)))
    gradients = torch.autograd.grad(total, arguments)
    assert len(launches) == 1
    close(gradients, torch.autograd.grad(torchs_likelihood(*arguments).sum(), arguments))


def test_a_tensor_that_a_fused_function_finds_gets_its_gradient(device):
    class Layer(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.weight = torch.nn.Parameter(drawn(device, 3, 3))

        @bg.fuse
        def forward(self, x):
            return np.tanh(x @ self.weight)

    layer, x = Layer(), drawn(device, 2, 3, 3)
    weight = layer.weight
    for function in (layer, bg.fuse(lambda x: np.tanh(x @ weight))):
        with torch.no_grad():
            function(x), function(x)
        close(torch.autograd.grad(function(x).sum(), weight), torch.autograd.grad((x @ weight).tanh().sum(), weight))


def test_a_tensor_in_an_activation_is_a_constant_or_is_refused(device):
    a, slope = drawn(device, 2, 3, 3), torch.tensor(0.5, device=device)
    close(bg.gemm(a, a, epilogue=bg.Epilogue(activation=lambda x: x * slope)), 0.5 * a @ a)
    slope.requires_grad_()
    with pytest.raises(TypeError, match="takes part in autograd"):
        bg.Epilogue(activation=lambda x: x * slope)


def test_a_failed_member_raises_or_has_nan_for_its_gradient(device):
    a = torch.eye(3, dtype=torch.float64, device=device).repeat(2, 1, 1)
    a[1, 1, 1] = -1
    with pytest.raises(np.linalg.LinAlgError, match="not positive definite"):
        linalg.cholesky(a.requires_grad_())
    factor, info = linalg.cholesky(a, return_info=True)
    factor.sum().backward()
    assert info.tolist() == [0, 2]
    assert a.grad[0].isfinite().all()
    assert a.grad[1].diagonal().isnan().all()


def test_checkpoints_and_modes(device):
    from torch.utils.checkpoint import checkpoint
    from torch.utils.flop_counter import FlopCounterMode

    a, b = drawn(device, 2, 3, 3, requires_grad=True), drawn(device, 3, 3)
    wanted = torch.autograd.grad((a @ b).sum(), a)
    close(torch.autograd.grad(checkpoint(bg.matmul, a, b, use_reentrant=False).sum(), a), wanted)
    with FlopCounterMode(display=False):
        close(torch.autograd.grad(bg.matmul(a, b).sum(), a), wanted)
    assert linalg.svd(a.to("meta"))[1].shape == (2, 3)


def test_neither_framework_is_imported_unasked(run_python):
    script = """
        import sys, numpy as np, batchgemm as bg
        bg.linalg.inv(bg.matmul(np.eye(3), np.eye(3)))
        print(*sorted({"torch", "jax", "batchgemm.derivatives"} & sys.modules.keys()), "|")
    """
    assert run_python(script).split() == ["|"]


def test_large_calls_share_pytorchs_threads_and_survive_a_fork(run_python):
    script = """
        import os, numpy as np, torch, batchgemm as bg
        a = torch.randn(20_000, 8, 8, dtype=torch.float64)
        wanted = torch.from_numpy(a.numpy() @ a.numpy())
        for size in (3, 1, 2):
            torch.set_num_threads(size)
            torch.testing.assert_close(bg.matmul(a, a), wanted)
        print(bg.runtime.context_named("cpu")._pool, flush=True)
        if not os.fork():
            print(np.allclose(bg.matmul(a, a).numpy(), wanted.numpy()), flush=True)
            os._exit(0)
        os.wait()
    """
    assert run_python(script, PYTHONWARNINGS="ignore").split() == ["None", "True"]


def test_dask_takes_a_tensor_unless_it_would_lose_a_gradient():
    a, b = pytest.importorskip("dask.array").ones((4, 3, 3), chunks=(2, 3, 3)), drawn("cpu", 3, 3, requires_grad=True)
    np.testing.assert_allclose(bg.matmul(a, b.detach()).compute(), a.compute() @ b.detach().numpy())
    with pytest.raises(TypeError, match="b takes part in autograd"):
        bg.matmul(a, b)
