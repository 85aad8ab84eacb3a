"""Calls on the tensors of other frameworks, through DLPack."""

import gc
import weakref

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tilewright as tw

X = np.arange(24, dtype=np.float32).reshape(2, 3, 4)


class Bare:
    """A tensor that has nothing but the protocol, as it was before DLPack 1.0."""

    def __init__(self, array):
        self.array = array

    def __dlpack__(self, stream=None):
        return self.array.__dlpack__(stream=stream)

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()


class Versioned(Bare):
    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)


def tally(dtype=tw.f32):
    """Adds x to `total`, and gives 2 * x. Both x and that result have their axis 1 innermost."""
    n = tw.Dim("N")
    total = tw.Input("total", dtype, [n, 3, 4])
    x = tw.Input("x", dtype, [n, 3, 4], storage_order=(0, 2, 1))
    at = tw.Axis("i", n), tw.Axis("j", 3), tw.Axis("k", 4)
    added, twice = tw.Func("added"), tw.Func("twice", storage_order=(0, 2, 1))
    added[at], twice[at] = tw.cast(dtype, total[at] + x[at]), tw.cast(dtype, 2 * x[at])
    updating = tw.Pipeline("tally", [total, x], [tw.update(total, [0, 0, 0], added), twice])
    return [updating, tw.Pipeline("double", [x], [twice])]


@pytest.fixture(scope="module")
def lib():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TILEWRIGHT_CPU_LEVEL", "avx512")
        return tw.build(tally(), target="cpu")


@pytest.mark.parametrize("kind", [Bare, Versioned])
@pytest.mark.parametrize("step", [1, 2])
def test_any_tensor_is_read_and_updated(lib, kind, step):
    total = kind(np.ones((2, 3, 4 * step), np.float32)[..., ::step])
    same, twice = lib["tally"](total, kind(X))
    assert same is total
    assert_array_equal(total.array, X + 1)
    assert_array_equal(np.from_dlpack(twice), 2 * X)
    assert_array_equal(np.from_dlpack(lib["double"](twice)), 4 * X)
    assert np.from_dlpack(lib["double"](kind(X[:0]))).shape == (0, 3, 4)


def test_memory_lives_as_long_as_it_is_used_and_no_longer(lib):
    given = X.copy()
    result = lib["double"](Versioned(given))
    array, argument, memory = np.from_dlpack(result), weakref.ref(given), weakref.ref(result.owner)
    result.__dlpack__()  # A capsule that nobody uses.
    del given, result
    gc.collect()
    assert argument() is None
    assert memory() is not None
    del array
    assert memory() is None


def test_mistakes_are_named(lib):
    class Elsewhere(Bare):
        def __dlpack_device__(self):
            return 10, 0

    frozen = X.copy()
    frozen.flags.writeable = False
    for arguments, text in [
        ((Versioned(frozen), Bare(X)), "'total' is written, but is read-only"),
        ((Bare(X), Bare(X)), "'total' is written, but overlaps 'x'"),
        ((Bare(X), X), "mix DLPack and NumPy"),
        ((Bare(X.astype(np.complex64)), Bare(X)), "'total' has type .* which Tilewright lacks"),
        ((Elsewhere(X), Bare(X)), "DLPack cannot give: it is on a device of DLPack type 10"),
    ]:
        with pytest.raises(tw.ArgumentError, match=text):
            lib["tally"](*arguments)


def test_weights_may_come_from_any_framework(one_instruction_set):
    w, i, y = tw.Weight("w", tw.f32, [3]), tw.Axis("i", 3), tw.Func("y")
    y[i] = -w[i]
    library = tw.build(tw.Pipeline("negate", [w], [y]), target="cpu")
    library.set_weights(w=Bare(X[0, :, 1]))
    assert library().tolist() == [-1, -5, -9]


@pytest.mark.parametrize("device", ["cpu", pytest.param("gpu", marks=pytest.mark.gpu)])
def test_jax_gets_its_own_arrays_back(device, monkeypatch, one_instruction_set):
    monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # Other tests need the GPU too.
    jax = pytest.importorskip("jax")
    library = tw.build(tally(tw.bf16), target="cpu" if device == "cpu" else None)
    x = jax.device_put(X, jax.devices(device)[0]).astype("bfloat16")
    y = library["double"](x + 1)
    assert (type(y), y.dtype, y.device) == (type(x), x.dtype, x.device)
    assert_array_equal(y.astype("float32"), 2 * X + 2)
    with pytest.raises(tw.ArgumentError, match="'total' is written, but is read-only"):
        library["tally"](x, y)
    with pytest.raises(tw.ArgumentError, match="'x' is a .*Tracer"):
        jax.jit(lambda x: library["double"](x))(x)


@pytest.mark.gpu
def test_cupy_runs_on_its_current_stream():
    cupy = pytest.importorskip("cupy")
    library, rows = tw.build(tally()), 1 << 20
    with cupy.cuda.Stream(non_blocking=True):
        total = cupy.zeros((rows, 3, 8), cupy.float32)[..., ::2]
        x = cupy.ones((rows, 3, 4), cupy.float32)
        for _ in range(8):
            _, x = library["tally"](total, x)
        assert isinstance(x, cupy.ndarray)
        assert bool((x == 256).all() & (total == 255).all())
