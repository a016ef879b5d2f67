"""`einsum` and `tensordot` follow NumPy. Small whole numbers make every order of a sum exact."""

import pickle
import tracemalloc

import numpy as np
import opt_einsum
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import batchgemm as bg
from batchgemm.call import placement
from batchgemm.interop import streaming
from batchgemm.planning.fused import contraction, in_steps
from tests.interop.cases import whole
from tests.sampling import IS_LARGE, every

EXTENTS = dict(zip("abcdeijklqB", (3, 4, 2, 5, 300, 2, 3, 4, 2, 4, 2), strict=True))
QUADRATURE = "eq,eqai,eqbi->eab"


def operands_of(subscripts, dtype="float64"):
    terms = subscripts.partition("->")[0].replace("...", "dc").split(",")
    return [np.roll(whole(*map(EXTENTS.get, term), dtype=dtype), seed) for seed, term in enumerate(terms)]


def assert_same(found, expected):
    np.testing.assert_array_equal(found, expected, strict=True)


@pytest.mark.parametrize(
    "subscripts",
    [
        *("ij,jk", "ij,kj->ki", "Ba,ab", "ii", "ii->i", "ij->", "ji", "aij,aij->a", "i,j", "ij,ij->ij", ",ij", "i,i"),
        *(
            "...ij,...jk->...ik",
            "i...,...i",
            "...ii->...i",
            "iij,jkk->ik",
            "abij,bajk->kia",
            "ij,jk,kl,li",
            "eij,ejk->eik",
        ),
        *(QUADRATURE, "ia,jb,kc,eabc->eijk", "qae,qbe,q->abe", "eij,eij->e", "eab,eab->eba", "eq,qa,qb->ab"),
    ],
)
def test_subscripts(xp, subscripts):
    operands = operands_of(subscripts)
    assert_same(xp.host(bg.einsum(subscripts, *map(xp.array, operands))), np.einsum(subscripts, *operands))


@st.composite
def contractions(draw):
    extents = draw(
        st.fixed_dictionaries({label: st.sampled_from([2, 3, 5, 1, 4, 0][: 5 + (label == "a")]) for label in "abcdefg"})
    )
    terms = draw(st.lists(st.text("abcdefg", max_size=5), min_size=1, max_size=4))
    used = draw(st.permutations(sorted(set("".join(terms)))))
    operands = []
    for term in terms:
        own = {label: 1 if draw(st.integers(0, 7)) == 7 else extents[label] for label in sorted(set(term))}
        array, order = whole(*map(own.get, term)), draw(st.permutations(range(len(term))))
        stored = array.transpose(order).copy().transpose(np.argsort(order).astype(int))
        operands.append(np.flip(np.flip(stored).copy()) if draw(st.booleans()) and term else stored)
    return f"{','.join(terms)}->{''.join(used[: draw(st.integers(0, len(used)))])}", *operands


@settings(max_examples=3000 if IS_LARGE else 150)
@given(contractions(), st.booleans())
def test_random_contractions_on_any_strides(monkeypatch, arguments, rearranges):
    monkeypatch.setattr(contraction, "_SMALL_WORK", 0 if rearranges else 1e9)
    monkeypatch.setattr(contraction, "_COPY_COST", 0 if rearranges else 1e9)
    assert_same(bg.einsum(*arguments), np.einsum(*arguments))


TYPES = [("float32", "complex64"), ("int8", "int8"), ("bool", "bool"), ("float16", "float16"), ("int32", "float32")]


# Few members take the products' kernels, whose types tests/blas has. Many take a fused kernel.
@pytest.mark.parametrize(
    ("subscripts", "dtypes"),
    [*(("aij,ajk,ak->ai", each) for each in every(5, TYPES)), *(("eij,ejk,ek->ei", each) for each in TYPES)],
)
def test_types(dtypes, subscripts):
    a, b, c = (each.astype(dtype) for each, dtype in zip(operands_of(subscripts), (*dtypes, dtypes[0]), strict=True))
    assert_same(bg.einsum(subscripts, a, b, c), np.einsum(subscripts, a, b, c))


def test_the_other_arguments():
    a, b = whole(3, 4, dtype="float32"), whole(4, 4, dtype="float32")
    assert_same(bg.einsum(a, [0, 27], b, [27, ...], [..., 0]), np.einsum(a, [0, 27], b, [27, ...], [..., 0]))
    assert_same(bg.einsum(" i j , j k -> i k ", a.tolist(), b), a.astype(float) @ b)
    assert_same(bg.einsum("ij,jk", a, b, dtype="float64"), a.astype(float) @ b)
    assert_same(bg.einsum("ij,jk,kl", a, b, b, optimize=["einsum_path", (1, 2), (0, 1)]), a @ b @ b)
    assert_same(bg.einsum("ij,jk,kl", a, b, b, optimize="optimal", out=np.zeros((3, 4))), a.astype(float) @ b @ b)
    square = b.copy()
    assert bg.einsum("ij,kj->ki", square, square, out=square) is square
    assert_same(square, b @ b.T)
    assert type(bg.einsum("ii", b)) is np.float32


@pytest.mark.parametrize(
    ("arguments", "keywords", "error", "message"),
    [
        (("ij,jk", (2, 3), (4, 2)), {}, ValueError, r"operand 1 has shape \(4, 2\), where 'j' is 4 and not 3"),
        (("ii", (2, 3)), {}, ValueError, "'i' is 3 and not 2"),
        (("ijk", (2, 3)), {}, ValueError, "which 'ijk' does not fit"),
        (("ij,jk", (2, 3)), {}, ValueError, "is for 2 operands"),
        (("ij->ik", (2, 3)), {}, ValueError, "'k' twice, or no operand has it"),
        (("...j->j", (2, 3)), {}, ValueError, "needs one too"),
        (("i1", (2, 3)), {}, ValueError, "must be letters"),
        (("ij", (2, 3)), {"dtype": "float32"}, TypeError, "casting='safe' forbids float32"),
        (("ij", (2, 3)), {"out": np.zeros((3, 2))}, ValueError, "out has shape"),
        (("ij,jk,kl", (2, 2), (2, 2), (2, 2)), {"optimize": "best"}, ValueError, "optimize='best'"),
    ],
)
def test_bad_input(arguments, keywords, error, message):
    with pytest.raises(error, match=f"einsum: .*{message}"):
        bg.einsum(arguments[0], *map(np.ones, arguments[1:]), **keywords)


def test_tensordot(xp):
    a, b = whole(3, 4, 5), whole(4, 5, 3, 2)
    for axes in 0, 2, ([0, -1], [2, 1]), (1, 0), [[], []]:
        assert_same(xp.host(bg.tensordot(xp.array(a), xp.array(b), axes)), np.tensordot(a, b, axes))
    with pytest.raises(ValueError, match=r"tensordot: a has shape .* axes \(2,\) and \(0,\) differ"):
        bg.tensordot(xp.array(a), xp.array(b), 1)


def test_it_is_a_back_end_of_opt_einsum(xp):
    subscripts = "aij,jk,bkl,al->ib"
    operands = operands_of(subscripts)
    result = opt_einsum.contract(subscripts, *map(xp.array, operands), backend="batchgemm")
    assert_same(xp.host(result), np.einsum(subscripts, *operands))


def test_a_product_takes_transposed_operands_as_they_lie():
    plan = bg.plan(bg.einsum, "jbi,kbj->bki", whole(40, 9, 50), whole(60, 9, 40))
    assert (str(plan).count("kernel:"), "copy" in str(plan)) == (1, False)


@pytest.mark.parametrize("mode", ["on the chip", "call by call"])
def test_quadrature_needs_no_temporary_of_its_operands_size(request, monkeypatch, mode):
    if mode == "call by call":
        request.getfixturevalue("call_by_call")
        monkeypatch.setitem(in_steps.MAX_TEMPORARIES, "cpu", 1 << 18)
    weights, gradients = whole(4000, 8), whole(4000, 8, 8, 3)
    out = bg.einsum(QUADRATURE, weights, gradients, gradients)
    tracemalloc.start()
    bg.einsum(QUADRATURE, weights, gradients, gradients, out=out)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < gradients.nbytes / 10
    assert_same(out, np.einsum(QUADRATURE, weights, gradients, gradients))


def test_dask_device_and_plans(monkeypatch):
    da = pytest.importorskip("dask.array")
    monkeypatch.setattr(placement, "IN_PLACE", ())
    monkeypatch.setattr(streaming, "PIECE_SIZE", 9000)
    subscripts = "qae,qbe,q->abe"
    a, b, weights = operands = operands_of(subscripts)
    expected = np.einsum(subscripts, *operands)
    assert_same(bg.einsum(subscripts, da.from_array(a, chunks=(2, 3, 70)), b, weights).compute(), expected)
    assert_same(bg.einsum(subscripts, *operands, device="cpu"), expected)
    planned = pickle.loads(pickle.dumps(bg.plan(bg.einsum, subscripts, *map(np.zeros_like, operands))))
    assert_same(planned(*operands), expected)
