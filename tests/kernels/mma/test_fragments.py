"""The fragment type, through kernels of the kind that users write."""

import functools

import ml_dtypes  # noqa: F401  (NumPy then knows bfloat16 by name)
import numpy as np
import pytest

from batchgemm import device as d
from tests.libraries import Cupy
from tests.sampling import IS_LARGE

RANDOM = np.random.default_rng(0)


@pytest.fixture(params=["cpu", "cuda"])
def library(request):
    return request.getfixturevalue("host") if request.param == "cpu" else Cupy(request.getfixturevalue("cupy"))


@pytest.fixture
def quick_builds(request, monkeypatch):
    """The CPU runtime takes seconds to build real sub-groups, so beyond the core tests they are played by barriers."""
    if not (IS_LARGE or request.node.get_closest_marker("core")):
        monkeypatch.setattr(d, "KernelSpec", functools.partial(d.KernelSpec, emulates_sub_groups=True))


def run(library, kernel, *arguments, **launch):
    arrays = [library.array(each) if isinstance(each, np.ndarray) else each for each in arguments]
    kernel(*arrays, **{"groups": 1, **launch})
    return [library.host(each) for each in arrays if not isinstance(each, int)]


def skip_unless_it_has_the_lanes(library, kind):
    if isinstance(library, Cupy) and kind.wave > 32:
        pytest.skip("an NVIDIA GPU has no sub-groups of 64")


@pytest.mark.parametrize(
    ("dtype", "order", "architecture"),
    [
        *((*each.split(), "sm_80") for each in ("float16 row", "bfloat16 col", "int8 row", "int8 col", "float32 col")),
        ("int8", "row", "gfx90a"),
        ("float32", "row", "gfx942"),
        ("float16", "col", "gfx1100"),
        ("bfloat16", "row", "gfx1201"),
        ("float16", "row", "dg2"),
        ("int8", "row", "pvc"),
    ],
)
def test_maps_moves_and_sums(library, quick_builds, dtype, order, architecture):
    kind = d.Fragment(dtype, order, architecture=architecture)
    skip_unless_it_has_the_lanes(library, kind)
    wave = kind.wave
    rows, cols, count = kind.meaning.rows, kind.meaning.cols, kind.length
    leading, other = (cols, rows) if order == "row" else (rows, cols)
    matrix = RANDOM.integers(-60, 60, (rows, cols))
    stored = np.ascontiguousarray(matrix if order == "row" else matrix.T).astype(dtype)

    @d.kernel
    def exercise(source, by_map, back, flipped, changed, doubled, sums):
        x, lane = d.load(source, 0, leading, kind), d.lane_id()
        for register in range(count):
            row, col = d.position(kind, lane, register)
            by_map[row * cols + col] = d.element(x, register)
            holder, place = d.holder(kind, row, col)
            back[row * cols + col] = holder == lane and place == register
        d.store(flipped, 0, leading, d.transposed(x))
        d.store(changed, 0, other, d.change_major(x))
        d.store(doubled, 0, leading + 1, x + x + d.clear(kind))
        for first in range(0, 64, wave):
            sums[first + lane] = d.column_sums(x, first)

    blank = np.zeros(rows * cols, "float32")
    arguments = stored, blank, blank, blank, blank, np.zeros((other, leading + 1), "float32"), blank[:64]
    _, by_map, back, flipped, changed, doubled, sums = run(library, exercise, *arguments)
    stored = stored.astype("float32")
    np.testing.assert_array_equal(by_map, matrix.ravel())
    assert back.all()
    np.testing.assert_array_equal(flipped, stored.ravel())  # a relabelling: the same memory image
    np.testing.assert_array_equal(changed, stored.T.ravel())
    np.testing.assert_array_equal(doubled, np.pad(2 * stored, ((0, 0), (0, 1))))
    np.testing.assert_array_equal(sums, np.resize(matrix.sum(0), 64))


@pytest.mark.parametrize(
    ("dtype", "orders", "architecture"),
    [
        (dtype, "col row col" if (dtype, each) == ("bfloat16", "sm_80") else f"row {b_order} row", each)
        for each, b_order in {
            "sm_80": "col",
            "gfx90a": "col",
            "gfx1100": "col",
            "gfx1201": "col",
            "dg2": "row",
            "pvc": "row",
        }.items()
        for dtype in ("float16", "bfloat16", "int8")
    ]
    + [("int8", "row col row", "gfx942")],
)
def test_a_product_feeds_the_next(library, quick_builds, dtype, orders, architecture):
    depth, (a_order, b_order, c_order) = 32 if dtype == "int8" else 16, orders.split()
    fragment = functools.partial(d.Fragment, architecture=architecture)
    left, right = fragment(dtype, a_order, (16, depth)), fragment(dtype, b_order, (depth, 16))
    square, total = fragment(dtype, "row", (16, 16)), fragment("int32" if dtype == "int8" else "float32", c_order)
    a_leading, b_leading = depth if a_order == "row" else 16, depth if b_order == "col" else 16
    skip_unless_it_has_the_lanes(library, total)
    a, b = RANDOM.integers(-1, 2, (3, 16, depth)), RANDOM.integers(-1, 2, (3, depth, 16))

    @d.function
    def times_own_transpose(product):
        operand = d.convert(product, square)
        return d.mma(operand, d.transposed(operand), product)

    @d.kernel
    def chain(a, b, out, size):
        start = d.group_id() * size
        product = d.mma(d.load(a, start, a_leading, left), d.load(b, start, b_leading, right), d.clear(total))
        d.store(out, 256 * d.group_id(), 16, times_own_transpose(product))

    def stored(x, order):
        return np.ascontiguousarray(x if order == "row" else x.mT)

    arguments = stored(a, a_order).astype(dtype), stored(b, b_order).astype(dtype), np.zeros((3, 16, 16), "float32")
    out = run(library, chain, *arguments, 16 * depth, groups=3)[2]
    np.testing.assert_array_equal(stored(out, c_order), (a @ b) @ (a @ b).mT + a @ b)


def test_local_memory_barriers_and_shuffles(library):
    @d.kernel
    def reverse(x):
        shared, me = d.local_array(x, 64), d.local_id()
        shared[me] = d.shuffle(x[me], d.lane_id() ^ 1)
        d.barrier()
        x[me] = shared[63 - me]

    (result,) = run(library, reverse, np.arange(64.0), group_size=64)
    np.testing.assert_array_equal(result, np.arange(64)[::-1] ^ 1)


def test_a_negated_value_survives_a_barrier(library):
    @d.kernel
    def negate(x):
        shared, me = d.local_array(x, 64), d.local_id()
        shared[me] = x[me]
        d.barrier()
        negated = -shared[63 - me]
        d.barrier()
        shared[me] = negated
        d.barrier()
        x[me] = shared[me ^ 1]

    (result,) = run(library, negate, np.arange(64.0), group_size=64)
    np.testing.assert_array_equal(result, -(63 - (np.arange(64) ^ 1)))


def test_a_read_only_array_is_refused_only_if_the_kernel_writes_it(host, tmp_path):
    sums = d.Fragment("float32")

    @d.function
    def put(to, value):
        to[d.local_id()] = value

    @d.kernel
    def mixed(source, count, by_index, by_function, by_choice, by_fragment, unused):
        total = 0.0
        for array in source, by_index:
            total += array[d.local_id()]
        by_index[d.local_id()] = total
        put(by_function, total)
        put(by_choice if count else by_index, total)
        d.store(by_fragment, 0, 16, d.load(source, 0, 16, sums))

    np.save(tmp_path / "ones.npy", np.ones(256, "float32"))
    mapped, outs = np.load(tmp_path / "ones.npy", mmap_mode="r"), np.zeros((4, 256), "float32")
    for index, name in enumerate(["by_index", "by_function", "by_choice", "by_fragment"]):
        with pytest.raises(ValueError, match=f"mixed: {name} is read-only, but the kernel writes to it"):
            mixed(mapped, 1, *outs[:index], mapped, *outs[index + 1 :], mapped, groups=1)
    assert not outs.any()
    mixed(mapped, 1, *outs, mapped, groups=1)
    assert outs.sum(axis=1).tolist() == [32, 32, 32, 256]


def test_misuse_is_named(library):
    half, total = d.Fragment("float16"), d.Fragment("int32")

    @d.kernel
    def mismatched(x):
        d.store(x, 0, 16, d.mma(d.clear(half), d.clear(half), d.clear(total)))

    x = library.array(np.zeros((16, 16), "float32"))
    with pytest.raises(RuntimeError, match="mma cannot add the product"):
        mismatched(x, groups=1)
    for arguments, launch, error, message in [
        ((x, x), {}, TypeError, "takes 1 arguments"),
        ((x.T,), {}, ValueError, "x must be contiguous"),
        ((0.5,), {}, TypeError, "x must be a"),
        ((x,), {"group_size": 48}, ValueError, "multiple of 32"),
        ((x,), {"groups": -1}, ValueError, "groups"),
    ]:
        with pytest.raises(error, match=message):
            mismatched(*arguments, **{"groups": 1, **launch})
    with pytest.raises(TypeError, match="dtype must be one of"):
        d.Fragment("float64")
    with pytest.raises(ValueError, match="shape"):
        d.Fragment("float16", shape=(16, 32))
    with pytest.raises(ValueError, match="architecture must be one of"):
        d.Fragment("float16", architecture="gfx1030")
    narrow = d.Fragment("float16", architecture="dg2")
    with pytest.raises(ValueError, match=r"sub-groups of \[8, 32\] lanes"):
        d.kernel(lambda x: d.store(x, 0, 16, d.convert(d.clear(narrow), half)))(x, groups=1)
    assert d.architecture_of(x) in ("sm_80", "sm_90")
