"""Narrow types, packing and the quantised formats, beside `ml_dtypes`, `gguf` and NumPy."""

import os

import gguf
import ml_dtypes
import numpy as np
import pytest
from assay import Error, check, compile

NARROW = {
    "f4e2m1": ml_dtypes.float4_e2m1fn,
    "f6e2m3": ml_dtypes.float6_e2m3fn,
    "f6e3m2": ml_dtypes.float6_e3m2fn,
    "f8e8m0": ml_dtypes.float8_e8m0fnu,
    "i4": ml_dtypes.int4,
    "u4": ml_dtypes.uint4,
}
BITS = {"f4e2m1": 4, "f6e2m3": 6, "f6e3m2": 6, "f8e8m0": 8, "i4": 4, "u4": 4}
random = np.random.default_rng(0)
WEIGHTS = (random.normal(size=(8, 256)) * np.logspace(-2, 1, 8)[:, None]).astype(np.float32)
WEIGHTS[3, 32:64] = 0
X = random.normal(size=(3, 256)).astype(np.float32)
both = pytest.mark.parametrize("backend", ["scalar", "cpu"])


def run(body, backend="cpu", **arrays):
    """Every name that the body assigns is an output."""
    types = {np.dtype(dtype).name: name for name, dtype in NARROW.items()}
    lines = []
    for name, array in arrays.items():
        kind = types.get(array.dtype.name, f"{array.dtype.kind}{8 * array.itemsize}")
        lines.append(f"input {name}: {kind}{list(array.shape)}")
    names = [name for line in body.splitlines() for name in line.split(" = ")[0].split(", ")]
    text = "\n".join([*lines, body, *(f"output {name}" for name in names)])
    return compile(text, backend=backend, fallback=False)(**arrays)


def all_values(name):
    return np.arange(2 ** BITS[name], dtype=np.uint8).view(NARROW[name])


def packed(codes, width):
    """The lowest bits first."""
    bits = np.unpackbits(codes[..., None].astype(np.uint8), axis=-1, bitorder="little")
    return np.packbits(bits[..., :width].reshape(*codes.shape[:-1], -1), -1, bitorder="little")


@both
@pytest.mark.parametrize("name", NARROW)
def test_each_pattern_means_what_it_does_in_ml_dtypes(name, backend):
    values = all_values(name)
    got = run(
        f"y = cast(x, to=f32)\nz = cast(bitcast(b, to={name}), to=f32)\nback = bitcast(x, to=u8)",
        backend,
        x=values,
        b=packed(values.view(np.uint8), BITS[name]),
    )
    np.testing.assert_array_equal(got["y"], values.astype(np.float32))
    np.testing.assert_array_equal(got["z"], values.astype(np.float32))
    np.testing.assert_array_equal(got["back"], packed(values.view(np.uint8), BITS[name]))


@both
@pytest.mark.parametrize("name", ["f4e2m1", "f6e2m3", "f6e3m2", "f8e8m0"])
def test_a_cast_rounds_as_ml_dtypes_does(name, backend):
    known = np.unique(all_values(name).astype(np.float64))
    known = known[np.isfinite(known) & (known != 2.0**-127)]
    ties = ((known[1:] + known[:-1]) / 2).astype(np.float32)
    x = np.concatenate([known, ties, np.nextafter(ties, 0), np.nextafter(ties, np.inf)])
    x = x.astype(np.float32)
    got = run(f"y = cast(x, to={name})", backend, x=x)["y"]
    np.testing.assert_array_equal(got.astype(np.float32), x.astype(NARROW[name]).astype(np.float32))


@both
def test_casts_saturate(backend):
    x = np.float32([np.inf, -1e9, np.nan, 0])
    got = run("\n".join(f"y_{n} = cast(x, to={n})" for n in NARROW), backend, x=x)
    seen = {name: got[f"y_{name}"].astype(np.float64).tolist() for name in NARROW}
    assert seen["f4e2m1"] == [6, -6, 6, 0] and seen["f6e3m2"] == [28, -28, 28, 0]
    assert seen["i4"] == [7, -8, 0, 0] and seen["u4"] == [15, 0, 0, 0]
    np.testing.assert_array_equal(seen["f8e8m0"], [2.0**127, 2.0**-127, np.nan, 2.0**-127])


def test_arithmetic_on_four_bits_does_not_wrap_at_four():
    got = run("y = q - 8\ntotal = sum(q)", q=all_values("u4"))
    assert got["y"].tolist() == list(range(-8, 8)) and got["total"] == 120


@both
@pytest.mark.parametrize("source", ["f2", "f4", "f8", "i1", "u2", "i4", "u8"])
def test_bitcast_is_numpys_view(source, backend):
    x = (random.normal(size=(2, 16)) * 50).astype(np.float32).astype("i8").astype(source)
    targets = {"u8": "u1", "i16": "i2", "i32": "i4", "u64": "u8"}
    got = run("\n".join(f"y_{to} = bitcast(x, to={to})" for to in targets), backend, x=x)
    for to, dtype in targets.items():
        np.testing.assert_array_equal(got[f"y_{to}"], x.view(dtype), strict=True)
    name = f"{source[0]}{8 * int(source[1])}"
    np.testing.assert_array_equal(
        run(f"y = bitcast(b, to={name})", backend, b=x.view("u1"))["y"], x
    )


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("y = bitcast(x, to=f16)", "must be a multiple of 2"),
        ("y = bitcast(x, to=bool)", "needs real floats or integers"),
        ("y = bitcast(sum(x), to=u4)", "a scalar has no last axis"),
        ("y = x + [[1, 2, 3], [4]]", "rows differ in length"),
        ("y = x + []", "an empty list"),
    ],
)
def test_mistakes_are_named(line, cause):
    with pytest.raises(Error, match=cause):
        run(line, x=np.zeros(3, np.uint8))


@both
def test_a_list_is_a_constant(backend):
    got = run(
        "y = take([-0.5, 0.25, 1], k)\nz = [[1, 2], [3, 4]] * 2\nw = [sum(k), 7]",
        backend,
        k=np.int32([2, 0]),
    )
    assert got["y"].tolist() == [1, -0.5] and got["z"].tolist() == [[2, 4], [6, 8]]
    assert got["z"].dtype == np.int64 and got["w"].tolist() == [2, 7]
    text = "tenths = [0.1, 0.2]\ninput x: f64[2]\ny = x * tenths\noutput y"
    assert compile(text, backend=backend)(np.ones(2))["y"].tolist() == [0.1, 0.2]


@pytest.mark.parametrize("name", ["q4_0", "q8_0", "q4_k"])
def test_ggufs_blocks(name):
    kind = gguf.GGMLQuantizationType[name.upper()]
    ours = run(f"w = {name}_quantize(x)", x=WEIGHTS)["w"]
    values = gguf.dequantize(ours, kind)
    if name == "q4_k":
        # Half a step of 15 across each 32 values, and a little for the scales' own rounding.
        assert (abs(values - WEIGHTS).max(1) < np.ptp(WEIGHTS, axis=1) / 25).all()
    else:
        np.testing.assert_array_equal(ours, gguf.quantize(WEIGHTS, kind))
    got = run(f"v = {name}_dequantize(w)\ny = {name}_matmul(x, w)", x=X, w=ours)
    np.testing.assert_allclose(got["v"], values, rtol=1e-6, atol=1e-6)
    np.testing.assert_allclose(got["y"], X @ values.T, rtol=1e-4, atol=1e-4)


def test_mxfp4_has_the_values_that_gguf_gives():
    kind = gguf.GGMLQuantizationType.MXFP4
    values = gguf.dequantize(gguf.quantize(WEIGHTS, kind), kind)
    got = run(
        "q, s = mxfp4_quantize(w)\nv = mxfp4_dequantize(q, s)\ny = mxfp4_matmul(x, q, s)",
        w=WEIGHTS,
        x=X,
    )
    np.testing.assert_array_equal(got["v"], values)
    np.testing.assert_allclose(got["y"], X @ values.T, rtol=1e-4, atol=1e-4)
    scaled = WEIGHTS.reshape(8, -1, 32) / got["s"].astype(np.float32)[..., None]
    codes = scaled.astype(NARROW["f4e2m1"]).view(np.uint8).reshape(8, -1)
    np.testing.assert_array_equal(got["q"], packed(codes, 4))


@pytest.mark.parametrize(("to", "dtype"), [("f8e4m3", "float8_e4m3fn"), ("f8e5m2", "float8_e5m2")])
def test_mxfp8(to, dtype):
    facts = ml_dtypes.finfo(dtype)
    blocks = WEIGHTS.reshape(8, -1, 32).astype(np.float64)
    peaks = np.maximum(abs(blocks).max(-1, keepdims=True), 1e-30)
    scales = 2 ** (np.floor(np.log2(peaks)) - (facts.maxexp - 1))
    codes = np.clip(blocks / scales, -float(facts.max), float(facts.max)).astype(dtype)
    values = (codes.astype(np.float64) * scales).reshape(8, -1)
    got = run(
        f"q, s = mxfp8_quantize(w, to={to})\nv = mxfp8_dequantize(q, s)\ny = mxfp8_matmul(x, q, s)",
        w=WEIGHTS,
        x=X,
    )
    np.testing.assert_array_equal(got["v"], values)
    np.testing.assert_allclose(got["y"], X @ values.T, rtol=1e-4, atol=1e-4)


def test_nvfp4():
    blocks = WEIGHTS.reshape(8, -1, 16).astype(np.float64)
    scales = (abs(blocks).max(-1, keepdims=True) / 6 / 0.125).astype("float8_e4m3fn").astype("f8")
    codes = (blocks / np.where(scales == 0, 1, scales * 0.125)).astype(NARROW["f4e2m1"])
    values = (codes.astype(np.float64) * scales * 0.125).reshape(8, -1)
    got = run(
        "q, s = nvfp4_quantize(w, 0.125)\nv = nvfp4_dequantize(q, s, 0.125)\n"
        "y = nvfp4_matmul(x, q, s, 0.125)",
        w=WEIGHTS,
        x=X,
    )
    np.testing.assert_array_equal(got["q"], packed(codes.view(np.uint8).reshape(8, -1), 4))
    np.testing.assert_array_equal(got["v"], values)
    np.testing.assert_allclose(got["y"], X @ values.T, rtol=1e-4, atol=1e-4)


def test_nf4():
    got = run(
        "table = nf4_values()\nq, s = nf4_quantize(w)\nv = nf4_dequantize(q, s)\n"
        "y = nf4_matmul(x, q, s)",
        w=WEIGHTS,
        x=X,
    )
    blocks = WEIGHTS.reshape(8, -1, 64)
    peaks = abs(blocks).max(-1, keepdims=True)
    codes = abs((blocks / peaks)[..., None] - got["table"]).argmin(-1)
    np.testing.assert_array_equal(
        got["q"], (16 * codes[..., ::2] + codes[..., 1::2]).reshape(8, -1)
    )
    np.testing.assert_array_equal(got["v"], (got["table"][codes] * peaks).reshape(8, -1))
    np.testing.assert_allclose(got["y"], X @ got["v"].T, rtol=1e-4, atol=1e-4)


def nibbles(words, axis, order=range(8)):
    parts = np.stack([words >> 4 * place & 15 for place in order], axis + 1)
    return parts.reshape(*words.shape[:axis], -1, *words.shape[axis + 1 :])


@pytest.mark.parametrize("name", ["gptq", "awq"])
def test_int4_with_zero_points(name):
    w = np.ascontiguousarray(WEIGHTS.T)
    got = run(
        f"q, z, s = {name}_quantize(w, 64)\nv = {name}_dequantize(q, z, s)\n"
        f"y = {name}_matmul(x, q, z, s)",
        w=w,
        x=X,
    )
    order = [0, 4, 1, 5, 2, 6, 3, 7]
    codes = nibbles(got["q"], 0) if name == "gptq" else nibbles(got["q"], 1, order)
    zeros = nibbles(got["z"], 1) + 1 if name == "gptq" else nibbles(got["z"], 1, order)
    scales = got["s"].repeat(64, 0)
    np.testing.assert_allclose(got["v"], (codes - zeros.repeat(64, 0)) * scales, rtol=1e-6)
    assert (abs(got["v"] - w) <= 0.501 * scales).all()
    np.testing.assert_allclose(got["y"], X @ got["v"], rtol=1e-4, atol=1e-4)


def test_generated_blocks_have_finite_scales_and_use_every_bit():
    seen = []

    def kernel(w):
        seen.append(w.reshape(-1, 18).copy())
        assert np.isfinite(seen[-1][:, :2].copy().view(np.float16)).all()
        assert len(w) < 200 or (seen[-1][:, 2:] > 127).any() or seen[-1][:, 2:].max() < 2
        return gguf.dequantize(w, gguf.GGMLQuantizationType.Q4_0)

    text = "dim K = 32..4096 step 32\ninput w: u8[K / 32 * 18]\ny = q4_0_dequantize(w)\noutput y"
    result = check(text, kernel, arrays="numpy")
    assert result.verdict == "pass", result


def test_only_the_sign_of_a_packed_zero_is_free():
    text = "dim N = 2..64 step 2\ninput x: f32[N] in -3..3\n"
    text += "y = bitcast(cast(x, to=f4e2m1), to=u8)\noutput y"

    def kernel(x, zero=0):
        codes = x.astype(NARROW["f4e2m1"]).view(np.uint8)
        return packed(np.where(codes & 7 == 0, zero, codes), 4)

    assert check(text, kernel, arrays="numpy").verdict == "pass"
    assert check(text, lambda x: kernel(x, 8), arrays="numpy").verdict == "pass"
    assert check(text, lambda x: kernel(x, 1), arrays="numpy").verdict == "fail"


FORMATS = ["mxfp4", "mxfp8", "nvfp4", "nf4", "gptq", "awq", "q4_0", "q8_0", "q4_k"]


@pytest.mark.parametrize("backend", ["cpu", "cuda", "hip"])
@pytest.mark.parametrize("name", FORMATS)
def test_each_backend_takes_each_format(assay, name, backend):
    is_gguf, has_zeros = name.startswith("q"), name in ("gptq", "awq")
    parts = "q" if is_gguf else "q, z, s" if has_zeros else "q, s"
    graph = assay.graph(
        f"input w: f16{[256, 8] if has_zeros else [8, 256]} in -8..8\n"
        "input x: f16[3, 256] in -8..8\n"
        f"{parts} = {name}_quantize(w)\ny = {name}_matmul(x, {parts})\noutput q\noutput y"
    )
    command = "check" if backend == "cpu" or os.environ.get("ASSAY_FULL") else "plan"
    record = assay.record(command, graph, "--backend", backend, "--no-fallback", status=None)
    if "no_toolchain" in {each["reason"] for each in record["unsupported"]}:
        pytest.skip(f"needs the toolchain of {backend}")
    assert record["verdict"] == "pass" and not record["unsupported"], record


def test_a_table_of_large_integers_is_exact():
    got = run("y = take([1, 11400714819323198485], k)", k=np.int32([1]))
    assert got["y"].tolist() == [11400714819323198485]


@pytest.mark.parametrize(
    ("nudge", "verdict"), [(1, "pass"), (1 - 2**-30, "fail"), (1 + 2**-30, "fail")]
)
def test_a_quantisers_ties_are_tried(nudge, verdict):
    text = "dim K = 32..256 step 32\ninput x: f32[K] in -2..2\n"
    text += "y = cast(cast(x, to=f4e2m1), to=f32)\noutput y"
    grid = np.array([0, 0.5, 1, 1.5, 2, 3])

    def kernel(x):
        if nudge == 1:
            return x.astype(ml_dtypes.float4_e2m1fn).astype(np.float32)
        nearest = abs(abs(x.astype(np.float64))[:, None] * nudge - grid).argmin(1)
        return np.copysign(grid[nearest], x).astype(np.float32)

    assert check(text, kernel, arrays="numpy").verdict == verdict


@both
def test_integer_products_are_those_of_ggufs_blocks(backend):
    kinds = gguf.GGMLQuantizationType
    four, eight = (gguf.quantize(WEIGHTS, kind) for kind in (kinds.Q4_0, kinds.Q8_0))
    codes, scales = np.arange(-8, 8, dtype=np.int8).reshape(2, 8), np.float32([[1, 2], [3, 4]])
    got = run(
        "y4 = q4_0_dot(x, four)\ny8 = q8_0_dot(x, eight)\nz = block_matmul(q, s, q, s)",
        backend,
        x=X,
        four=four,
        eight=eight,
        q=codes,
        s=scales,
    )
    rounded = gguf.dequantize(gguf.quantize(X, kinds.Q8_0), kinds.Q8_0)
    for name, blocks, kind in (("y4", four, kinds.Q4_0), ("y8", eight, kinds.Q8_0)):
        expected = rounded @ gguf.dequantize(blocks, kind).T
        np.testing.assert_allclose(got[name], expected, rtol=1e-4, atol=1e-5)
    values = codes * scales.repeat(4, 1)
    np.testing.assert_array_equal(got["z"], values @ values.T)
