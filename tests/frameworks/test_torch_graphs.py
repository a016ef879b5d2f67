"""`torch.compile`, `torch.export`, the registered operators, and CUDA graphs."""

from functools import partial

import numpy as np
import pytest

import batchgemm as bg
from batchgemm import linalg
from tests.frameworks.cases import likelihood
from tests.frameworks.tensors import close, drawn, operands, torchs_likelihood

torch = pytest.importorskip("torch")
forward_ad = torch.autograd.forward_ad
compiled = partial(torch.compile, fullgraph=True, backend="aot_eager")


def with_gradients(function, arguments):
    arguments = [each.detach().requires_grad_() for each in arguments]
    value = function(*arguments)
    return value, torch.autograd.grad(value.sum(), arguments)


def ours(a, b):
    square = bg.gemm(a, a, trans_b="T", alpha=0.5) + torch.eye(3, device=a.device)
    factor, info = linalg.cholesky(square, return_info=True)
    solved = linalg.cho_solve(linalg.cho_factor(square), b=b)
    return bg.einsum("bij,bjk->kib", factor, solved) * linalg.slogdet(square).logabsdet + info


def torchs(a, b):
    square = 0.5 * a @ a.mT + torch.eye(3, device=a.device)
    return torch.einsum("bij,bjk->kib", torch.linalg.cholesky(square).mT, square.inverse() @ b) * square.logdet()


@pytest.mark.parametrize("backend", ["aot_eager", pytest.param("inductor", marks=pytest.mark.large)])
def test_one_graph_serves_every_batch(device, backend):
    function = compiled(ours, backend=backend)
    for count in (2, 4, 5):
        arguments = drawn(device, count, 3, 3), drawn(device, 3, 2)
        with torch.compiler.set_stance("fail_on_recompile" if count == 5 else "default"):
            close(with_gradients(function, arguments), with_gradients(torchs, arguments))


def test_another_size_of_member_is_traced_again(device):
    function = compiled(lambda a, alpha: bg.gemm(a, a, alpha=alpha), dynamic=True)
    for n, alpha in (3, 2.0), (4, 2.0), (4, 2.5), (4, 3.5):
        a = drawn(device, 5, n, n)
        close(function(a, alpha), alpha * a @ a)


def test_a_fused_function(device):
    arguments = operands("fused likelihood", device)
    wanted = with_gradients(torchs_likelihood, arguments)
    close(with_gradients(compiled(lambda *given: likelihood(*given)), arguments), wanted)
    close(with_gradients(compiled(likelihood), arguments), wanted)


def test_a_fused_function_that_reads_its_batch_count(device):
    mean = bg.fuse(lambda a: a / a.shape[0] if a.shape[0] > 2 else -a)
    function = compiled(lambda a: mean(a), dynamic=True)
    for count, factor in (4, 1 / 4), (5, 1 / 5), (2, -1):
        a = drawn(device, count, 3, 3)
        close(function(a), a * factor)


def test_func_inside_a_graph(device):
    def transformed(xp, a, b):
        def loss(a):
            return xp.matmul(a, b).sin().sum()

        with forward_ad.dual_level():
            tangent = forward_ad.unpack_dual(loss(forward_ad.make_dual(a, a * a))).tangent
        return tangent, torch.func.vmap(torch.func.grad(loss))(a), torch.func.hessian(loss)(a[0])

    a, b = drawn(device, 2, 3, 3), drawn(device, 3, 3)
    close(compiled(partial(transformed, bg))(a, b), transformed(torch, a, b))


def test_what_a_fused_function_reads_stays_current(device):
    weight, settings, x = drawn(device, 3, 3, requires_grad=True), {"negates": False}, drawn(device, 2, 3, 3)

    @bg.fuse
    def layer(x):
        return {"y": np.tanh(x @ weight) * (-1 if settings["negates"] else 1), "name": "layer"}

    function = compiled(lambda x: layer(x)["y"].sum())
    for sign in (1, 1, -1):
        settings["negates"] = sign < 0
        weight.data += 1
        close(torch.autograd.grad(function(x), weight), torch.autograd.grad(sign * (x @ weight).tanh().sum(), weight))
    weight = drawn(device, 3, 3)
    close(function(x), -(x @ weight).tanh().sum())


def test_an_epilogues_bias_gets_its_gradient(device):
    a, bias = drawn(device, 2, 3, 3), drawn(device, 3, requires_grad=True)
    epilogue = bg.Epilogue(bias)
    compiled(lambda a: bg.gemm(a, a, epilogue=epilogue))(a).sum().backward()
    close(bias.grad, torch.full_like(bias, 6))
    close(compiled(lambda a: bg.gemm(a, a, epilogue=bg.Epilogue(bias, "relu")))(a), (a @ a + bias).relu())


def test_a_call_with_out_runs_between_graphs(device):
    def function(a, out):
        bg.matmul(a + 1, a, out=out)
        return out * 2

    a = drawn(device, 2, 3, 3)
    close(compiled(function, fullgraph=False)(a, torch.zeros_like(a)), 2 * (a + 1) @ a)


def test_a_failed_member_raises_from_a_graph(device):
    with pytest.raises(np.linalg.LinAlgError, match="not positive definite"):
        compiled(lambda a: linalg.cholesky(-a))(torch.eye(3, dtype=torch.float64, device=device))


def test_an_exported_graph_has_gradients_and_passes_opcheck(device):
    class Model(torch.nn.Module):
        def forward(self, a, b):
            return linalg.solve(a, bg.matmul(a.mT, b))

    arguments = operands("solve", device)
    exported = torch.export.export(Model(), tuple(arguments))
    functions = exported.module(), lambda a, b: a.inverse() @ a.mT @ b
    close(*(with_gradients(function, arguments) for function in functions))
    close(*(torch.func.jvp(function, tuple(arguments), tuple(arguments)) for function in functions))
    nodes = [node for node in exported.graph.nodes if str(node.target).startswith("batchgemm")]
    assert [str(node.target) for node in nodes] == ["batchgemm.call.default", "batchgemm.call_and_wait.default"]
    for node in nodes:
        torch.library.opcheck(node.target, ([each.requires_grad_() for each in arguments], node.args[1]))


@pytest.mark.skipif(not torch.cuda.is_available(), reason="PyTorch has no GPU")
def test_a_cuda_graph_holds_both_passes():
    def unfused(scale, x, y):
        covariance = torch.exp(-scale * (x - x.mT) ** 2) + 0.5 * torch.eye(4, device="cuda")
        solved, _ = linalg.solve(covariance, y, return_info=True)
        (_, logarithm), _ = linalg.slogdet(covariance, return_info=True)
        return 0.5 * bg.matmul(y.mT, solved)[..., 0, 0] + 0.5 * logarithm

    for function in (unfused, lambda *given: likelihood(*given, return_info=True)[0]):
        arguments = operands("fused likelihood", "cuda")
        samples = tuple(each.clone().requires_grad_() for each in arguments)
        graphed = torch.cuda.make_graphed_callables(function, samples)
        overhead_free = torch.compile(function, fullgraph=True, mode="reduce-overhead")
        for shift in (0, 0.25, 0.5, 0.75):
            shifted = [each + shift for each in arguments]
            close(with_gradients(graphed, shifted), with_gradients(torchs_likelihood, shifted))
            close(with_gradients(overhead_free, shifted), with_gradients(torchs_likelihood, shifted))
