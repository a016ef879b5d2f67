"""JAX's transforms, on our own kernels and against JAX's routines."""

from functools import partial

import numpy as np
import pytest

import batchgemm as bg
from batchgemm import linalg
from tests.frameworks.cases import CASES, kalman_step
from tests.sampling import every

jax = pytest.importorskip("jax")
jnp = jax.numpy
pytestmark = pytest.mark.usefixtures("jax_device")


def drawn(*shape, dtype="float64"):
    real, imaginary = np.random.default_rng(sum(shape)).standard_normal((2, *shape))
    return jnp.asarray(real + 1j * imaginary if dtype.startswith("c") else real, dtype)


def close(found, wanted):
    def compare(found, wanted):
        assert (found.shape, found.dtype) == (wanted.shape, wanted.dtype)
        np.testing.assert_allclose(found, wanted, rtol=0, atol=1000 * np.finfo(wanted.dtype).eps * abs(wanted).max())

    jax.tree.map(compare, found, wanted)


def test_a_plain_call_gives_an_array_on_the_same_device(jax_device):
    a = drawn(2, 3, 3)
    product = bg.matmul(a, a)
    assert product.device == jax_device
    close(product, a @ a)
    close(jax.jit(lambda x: bg.matmul(a, a) + x)(1.0), a @ a + 1)
    with pytest.raises(np.linalg.LinAlgError, match="singular"):
        linalg.inv(a * 0)
    with pytest.raises(ValueError, match="out is read-only"):
        bg.matmul(a, a, out=product)


def test_a_cpu_array_is_read_where_it_lies():
    from batchgemm.arrays import library_of

    a = jax.device_put(drawn(2, 3, 3), jax.devices("cpu")[0])
    assert library_of(a).read(a).address == a.unsafe_buffer_pointer()


def test_jit_makes_a_custom_call_and_no_callback():
    a, b = drawn(2, 3, 3), drawn(3, 2)
    function = jax.jit(lambda a, b: linalg.solve(a, b) + bg.gemm(a, np.ones((3, 2)), alpha=2))
    close(function(a, b), jnp.linalg.solve(a, b) + 2 * a.sum(-1, keepdims=True))
    text = function.lower(a, b).as_text()
    assert text.count("custom_call") == 2
    assert "callback" not in text


@pytest.mark.parametrize("dtype", ["float64", "complex128"])
def test_transforms(dtype):
    def loss(xp, a, b):
        return (xp.matmul(jnp.sin(xp.matmul(a, b)), a.conj()) ** 2).sum().real

    a, b = drawn(2, 3, 3, dtype=dtype), drawn(3, 3, dtype=dtype)
    transforms = [
        lambda f: jax.grad(f, (0, 1)),
        lambda f: lambda a, b: jax.jvp(f, (a, b), (a * a, b + 1)),
        lambda f: lambda a, b: jax.jvp(jax.grad(f, (0, 1)), (a, b), (a * a, b + 1)),
        lambda f: jax.grad(lambda a, b: jax.jvp(f, (a, b), (a * a, b + 1))[1], (0, 1)),
    ]
    if dtype == "float64":
        transforms += [
            lambda f: jax.vmap(jax.grad(f, 1), (0, None)),
            lambda f: jax.grad(lambda a, b: jax.vmap(jax.checkpoint(f), (0, None))(a, b).sum(), 1),
            lambda f: jax.hessian(f, 1),
        ]

    def every(xp):
        return jax.jit(lambda a, b: [transform(partial(loss, xp))(a, b) for transform in transforms])(a, b)

    close(every(bg), every(jnp))


def test_grad_needs_no_jit():
    a = drawn(2, 3, 3, dtype="complex128")
    close(*(jax.grad(lambda a, inv=inv: inv(a).imag.sum())(a) for inv in (linalg.inv, jnp.linalg.inv)))


def test_a_linear_call_has_a_transpose():
    a, x = drawn(2, 3, 3), drawn(3, 3)
    close(*(jax.linear_transpose(partial(xp.matmul, a), x)(a) for xp in (bg, jnp)))
    with pytest.raises(NotImplementedError, match="inv is not linear"):
        jax.linear_transpose(linalg.inv, a)(a)


def test_a_fused_step_in_a_scan():
    def jaxs_step(f, q, h, r, x, p, z):
        x, p = f @ x, f @ p @ f.mT + q
        gain = jnp.linalg.solve(h @ p @ h.mT + r, h @ p).mT
        return x + gain @ (z - h @ x), p - gain @ h @ p

    def loss(step, q, r):
        def advance(state, z):
            state = step(f, q, h, r, *state, z)
            return state, (state[0] ** 2).sum()

        return jax.lax.scan(advance, (x, p), drawn(5, *z.shape))[1].sum()

    f, q, h, r, x, p, z = map(jnp.asarray, CASES["fused kalman"].arrays("float64"))
    close(*(jax.jit(jax.value_and_grad(partial(loss, step), (0, 1)))(q, r) for step in (kalman_step, jaxs_step)))


def test_under_a_trace_a_failed_member_is_nan():
    a = jnp.stack([4 * jnp.eye(3), -jnp.eye(3), jnp.eye(3) * jnp.nan])
    factor, (again, info) = jax.jit(lambda a: (linalg.cholesky(a), linalg.cholesky(a, return_info=True)))(a)
    for each in (factor, again):
        close(each[0], 2 * jnp.eye(3))
        assert jnp.isnan(each[1:]).all()
    assert info.tolist() == [0, 1, -1]


def test_without_64_bit_types_results_have_32():
    with jax.enable_x64(False):
        a = drawn(2, 3, 3, dtype="float32")
        close(linalg.det(a), jnp.linalg.det(a))
        close(
            *(jax.jit(jax.value_and_grad(lambda a, det=det: det(a).sum()))(a) for det in (linalg.det, jnp.linalg.det))
        )


def test_bad_calls_raise_while_tracing():
    a = drawn(2, 3, 3)
    with pytest.raises(ValueError, match="must be square"):
        jax.eval_shape(linalg.inv, a[:, :2])
    with pytest.raises(ValueError, match="out is refused"):
        jax.eval_shape(lambda a: linalg.inv(a, out=a), a)
    with pytest.raises(NotImplementedError, match="hessenberg has no derivative"):
        jax.eval_shape(jax.grad(lambda a: linalg.hessenberg(a).sum()), a)


def test_an_error_in_a_launch_reaches_the_caller(monkeypatch):
    def refuse(*_):
        raise MemoryError("no room")

    function, a = jax.jit(bg.matmul), drawn(2, 3, 3)
    monkeypatch.setattr("batchgemm.call.linking.LinkedProgram.launch", refuse)
    with pytest.raises(Exception, match="batchgemm: MemoryError: no room"):
        function(a, a).block_until_ready()


@pytest.mark.parametrize("name", every(9, CASES))
def test_every_kind_of_call_can_be_traced(name):
    arrays = CASES[name].arrays(CASES[name].types[-1])

    def loss(*arrays):
        return sum(abs(result).sum() for result in jax.tree.leaves(CASES[name].function(*arrays)))

    gradients = jax.eval_shape(jax.vmap(jax.grad(loss, range(len(arrays)))), *(array[None] for array in arrays))
    assert [(each.shape[1:], each.dtype) for each in gradients] == [(array.shape, array.dtype) for array in arrays]


def test_shard_map_needs_no_tracking_of_mesh_axes(jax_device):
    mesh, spec = jax.sharding.Mesh(np.array([jax_device]), "batch"), jax.sharding.PartitionSpec("batch")
    mapped, a = partial(jax.shard_map, bg.matmul, mesh=mesh, in_specs=spec, out_specs=spec), drawn(2, 3, 3)
    close(jax.jit(mapped(check_vma=False))(a, a), a @ a)
    with pytest.raises(NotImplementedError, match="pass check_vma=False"):
        jax.jit(mapped())(a, a)
