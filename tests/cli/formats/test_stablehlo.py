"""StableHLO, in and out. The full run holds both directions against JAX."""

import os

import numpy as np
import pytest
from models import HLO

full = pytest.mark.skipif(os.environ.get("ASSAY_FULL") != "1", reason="./dev test --full")
RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(3, 4)).astype(np.float32)
K = np.int32([2, 0, 1])
# Large enough for MLIR to print it in hexadecimal.
WIDE = RANDOM.normal(size=(4, 40)).astype(np.float32)
TERMS = [
    "matmul(gelu(x), transpose(layer_norm(x)))",
    "cumsum(softmax(x, axis=0), axis=1)",
    "attention(x, x * 2, x, causal=true)",
    "concat(index_select(x, k), slice(x, step=-2))",
    "index_add(x, k, exp2(x)) + index_copy(x, k, log2(abs(x)))",
    "sort(x)",
    "argmin(x, axis=1) + argsort(k) + prod(k + 1) + min(k)",
    "remainder(x, 0.75) + atan2(sinh(x), asin(tanh(x))) + round(3 * x) + cast(x, to=f16)",
    "shift_left(k, 2) + remainder(k - 9, 4) + shift_right(-k, 1) + any(x > 1)",
    "gather(x, argsort(x, axis=1), axis=1)",
]


def core_graph(assay):
    lines = [f"y{number} = {term}\noutput y{number}\n" for number, term in enumerate(TERMS)]
    return assay.graph("dim M = 1..9\ninput x: f32[M, 4]\ninput k: i32[M]\n" + "".join(lines))


def assert_alike(got, expected):
    assert len(got) == len(expected)
    for ours, theirs in zip(got, map(np.asarray, expected), strict=True):
        assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
        np.testing.assert_allclose(ours, theirs, rtol=2e-5, atol=2e-6)


def test_a_module_runs_however_it_was_saved(assay):
    x, rows = X[:2, :3], np.int32([1, 5])
    product = 2 * x[[1, 1]] @ np.float32([[1, 0.5], [2, -1], [0, 3]])
    for text in [HLO, "\ufeff" + HLO.replace("\n", "\r\n\r\n").replace("  ", "\t")]:
        (assay.folder / "m.mlir").write_bytes(text.encode())
        got = assay.run("m.mlir", "--backend", "scalar", arg0=x, arg1=rows)
        assert_alike([got["result0"], got["result_top"]], [product, product.max(1)])
    assay("check", "m.mlir", *assay.inputs(x=x))


def test_mistakes_and_what_assay_lacks_name_their_line(assay):
    def after(old, new, status):
        (assay.folder / "m.mlir").write_text(HLO.replace(old, new))
        done = assay("plan", "m.mlir", status=status)
        return done.stdout + done.stderr

    assert "m.mlir:8:" in after("[1] x [0]", "[0] x [0]", 2)
    assert "m.mlir:14:10: its result has the shape [2, 2]" in after("2xf32>  //", "3xf32>  //", 2)
    assert "truncated" in after(HLO[HLO.index("    return %0") :], "", 2)
    assert "m.mlir:14: unsupported on auto: fft" in after("stablehlo.add", "stablehlo.fft", 3)


def test_an_exported_graph_means_the_same(assay):
    graph = core_graph(assay)
    assert "--dim M=N" in assay("export", graph, "--output", "g.mlir", status=2).stderr
    assay("export", graph, "--dim", "M=3", "--output", "g.mlir")
    there, back = (assay.run(each, "--backend", "scalar", x=X, k=K) for each in [graph, "g.mlir"])
    assert list(there) == list(back)
    assert_alike(back.values(), there.values())
    graph = assay.graph("input a: f32[2, 2]\ny = cholesky(a)\noutput y\n")
    record = assay.record("export", graph, "--output", "g.mlir", status=3)
    assert record["unsupported"][0]["op"] == "cholesky"


@full
@pytest.mark.parametrize("backend", ["scalar", "cpu"])
def test_index_arithmetic_in_floats_is_rounded_at_each_step(assay, backend):
    """NumPy is the reference, since XLA multiplies by a divisor's reciprocal."""
    import jax
    import jax.numpy as jnp

    def floors(library, x):
        return [library.floor(library.arange(100, dtype="float32") * 0.7), x // 0.1]

    def function(x):
        resized = [jax.image.resize(x, (size,), "nearest") for size in sizes]
        return jnp.concatenate([*resized, *floors(jnp, x)])

    x, sizes = np.arange(14, dtype=np.float32), [5, 21, 41, 49]
    (assay.folder / "m.mlir").write_text(jax.export.export(jax.jit(function))(x).mlir_module())
    places = [(2 * np.arange(size) + 1) * len(x) // (2 * size) for size in sizes]
    got = assay.run("m.mlir", "--backend", backend, x=x)["result"]
    np.testing.assert_array_equal(got, np.concatenate([*places, *floors(np, x)]))


@full
def test_xla_runs_an_exported_graph(assay):
    import jax
    from jax.extend.backend import get_backend

    graph = core_graph(assay)
    assay("export", graph, "--dim", "M=3", "--output", "g.mlir")
    backend = get_backend("cpu")
    with jax.enable_x64():
        program = backend.compile_and_load(
            (assay.folder / "g.mlir").read_text(), backend.devices()[:1]
        )
        got = program.execute([jax.device_put(each, backend.devices()[0]) for each in (X, K)])
        assert_alike(assay.run(graph, "--backend", "scalar", x=X, k=K).values(), got)


@full
@pytest.mark.parametrize("backend", ["scalar", "cpu"])
def test_what_jax_exports_gives_jaxs_results(assay, backend):
    import jax
    import jax.numpy as jnp
    from jax import lax

    def f(x, k):
        image = jnp.tile(x, (2, 2, 2, 1))
        return (
            jax.nn.softmax(jax.nn.gelu(x, approximate=False) @ X.T),
            jax.grad(lambda x: jax.nn.logsumexp(jax.nn.silu(x[k]) ** 3))(x),
            jnp.einsum("bij,bkj->bik", image[0], image[1]),
            jnp.argmax(x, 1) + jnp.argmin(k) + jnp.argsort(k) + k // -2 + (k << 3 >> 1),
            jnp.sort(x, 1) + jnp.cumsum(x, 1) + jnp.cumprod(x, 0),
            x.at[k].add(1.0) + x.at[k + 1].set(2.0),
            x[k, k] + jnp.take_along_axis(x, k[:, None], 1)[:, 0] + x[:, k][0],
            jnp.pad(x, 1)[::-1, 1:4:2],
            lax.dynamic_update_slice(x, lax.dynamic_slice(x, (k[0], 0), (2, 3)), (0, k[0])),
            jnp.square(x) % 0.3 + jnp.arcsin(jnp.tanh(x)) + jax.scipy.special.erf(x) + jnp.round(x),
            *lax.top_k(x, 2),
            lax.conv(image, image[:, :, :3, :2], (2, 1), "SAME"),
            lax.reduce_window(image, -np.inf, lax.max, (1, 1, 3, 2), (1, 1, 2, 2), "SAME"),
            jnp.concatenate([jnp.tril(x), jnp.where(x > 0, x, 0.1).astype(jnp.bfloat16)]).var(0),
            x @ WIDE + jnp.all(x > -9),
        )

    text = jax.export.export(jax.jit(f))(X, K).mlir_module()
    (assay.folder / "f.mlir").write_text(text)
    assert_alike(assay.run("f.mlir", "--backend", backend, x=X, k=K).values(), jax.jit(f)(X, K))
