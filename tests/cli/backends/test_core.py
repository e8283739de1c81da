"""The library functions, indexing, complex numbers, 8-bit floats and factorisations, by NumPy."""

import json
import struct

import numpy as np
import pytest

random = np.random.default_rng(6)
x, w = random.normal(size=(2, 3, 5)) * 3
x[0, :4] = [0.5, 1.5, -2.5, 0.5]
i = random.integers(-100, 100, size=(3, 5), dtype=np.int8)
n = random.integers(1, 11, size=(3, 5), dtype=np.int8)
big = np.array([0, 1, 2**62, 2**64 - 1, (2**32 - 1) ** 2 - 1], dtype=np.uint64)
k = np.array([[4, 0, 4, 4], [1, 1, 3, 2]])
t = np.array([[2, np.nan, -np.inf, 2, np.inf, np.nan, 0.0, -0.0]])
z, c = random.normal(size=(2, 3, 5)) + 1j * random.normal(size=(2, 3, 5))
z[1, 1] = 0
ARRAYS = {"x": x, "w": w, "i": i, "n": n, "big": big, "k": k, "t": t, "z": z, "c": c}


def declared(name, array):
    return f"input {name}: {array.dtype.kind}{8 * array.itemsize}{list(array.shape)}\n"


def scattered(combine):
    result = x.copy()
    for (row, position), index in np.ndenumerate(k):
        result[row, index] = combine(result[row, index], w[row, position])
    return result


def quantised(parts):
    angle = np.angle(z)
    steps = np.copysign(np.floor(abs(angle) * parts / np.pi + 0.5), angle)
    return abs(z) * np.exp(1j * steps * np.pi / parts)


with np.errstate(all="ignore"):
    REAL = {
        "sin(x * 1024) + cos(w)": np.sin(x * 1024) + np.cos(w),
        "tan(x)": np.tan(x),
        "asin(x / 4) - 2 * acos(w / 4)": np.arcsin(x / 4) - 2 * np.arccos(w / 4),
        "atan(x) + 2 * atan2(x, w)": np.arctan(x) + 2 * np.arctan2(x, w),
        "sinh(x) / cosh(w)": np.sinh(x) / np.cosh(w),
        "expm1(x * 1e-9) * exp2(w)": np.expm1(x * 1e-9) * np.exp2(w),
        "log2(x)": np.log2(x),
        "pow(x, w)": x**w,
        "pow(x, i)": x**i,
        "floor(x) + 10 * ceil(x) + 100 * round(x)": np.floor(x) + 10 * np.ceil(x) + 100 * x.round(),
        "remainder(x * 1099511627776, w)": np.remainder(x * 2.0**40, w),
        "prod(x, axis=1)": x.prod(1),
        "slice(x, axis=1, start=-2, step=-2)": x[:, -2::-2],
        "gather(x, k, axis=1)": np.take_along_axis(x[:2], k, 1),
        "scatter(x, k, w, axis=1)": scattered(lambda _, new: new),
        "scatter_add(x, k, w, axis=1)": scattered(np.add),
        "argsort(t)": t.argsort(kind="stable"),
        "argsort(t, descending=true)": np.array([[1, 5, 4, 0, 3, 6, 7, 2]]),
        "argsort(i, axis=0)": i.argsort(0, kind="stable"),
    }
    WHOLE = {
        "remainder(i, n) * 16 + remainder(i, -n)": i % n * 16 + i % -n,
        "pow(i, n) + exp2(n)": i**n + np.int8(2) ** n,
        "bitwise_xor(bitwise_and(i, n), bitwise_or(i, 3))": i & n ^ (i | 3),
        "bitwise_not(big)": ~big,
        "bitwise_not(i < n)": ~(i < n),
        "shift_left(i, n - 2)": i << (n - 2),
        "shift_right(i, n - 2)": i >> (n - 2),
        "sqrt(big)": np.array([0, 1, 2**31, 2**32 - 1, 2**32 - 2], dtype=np.uint64),
        "log2(n)": np.log2(n).astype(np.int8),
        "prod(i, axis=0)": i.prod(0, dtype=np.int8),
    }
    COMPLEX = {
        "z * c - x / c + conj(z)": z * c - x / c + z.conj(),
        "complex(real(z), x) * imag(c)": (z.real + 1j * x) * c.imag,
        "abs(z * 1e200) * 1e-200 + abs_squared(c) + arg(z)": abs(z) + abs(c) ** 2 + np.angle(z),
        "exp(z) + log(c)": np.exp(z) + np.log(c),
        "where(z == 0, c, unit_phase(z))": np.where(z == 0, c, z / abs(z)),
        "l2_normalize(z)": z / np.linalg.norm(z),
        "rotate_phase(z, x)": z * np.exp(1j * x),
        "quantize_phase(z, k=3)": quantised(3),
        "hermitian_inner(z, c) + berry_phase(c, z)": np.vdot(z, c) - np.vdot(c, z).imag,
        "matmul(z, transpose(c))": z @ c.T,
        "mean(z, axis=0) + sum(concat(z, x))": z.mean(0) + z.sum() + x.sum(),
        "cast(z, to=c64)": z.astype(np.complex64),
    }
EXPECTED = REAL | WHOLE | COMPLEX


def needs_cuda(assay):
    record = assay.record(
        "plan", assay.graph("input x: f32[1]\ny = -x\noutput y"), *ON["cuda"], status=None
    )
    if any(step["reason"] == "no_toolchain" for step in record["unsupported"]):
        pytest.skip("needs NVRTC")


ON = {
    "scalar": ["--backend", "scalar"],
    "cpu": ["--backend", "cpu"],
    "cuda": ["--backend", "cuda", "--on", "emulator"],
}


@pytest.mark.parametrize(
    ("backend", "table"),
    [("scalar", EXPECTED), ("cpu", REAL | WHOLE), ("cpu", COMPLEX), ("cuda", REAL)],
    ids=["scalar", "cpu", "cpu-complex", "cuda"],
)
def test_operators_agree_with_numpy(assay, backend, table):
    if backend == "cuda":
        needs_cuda(assay)
    text = "".join(declared(name, array) for name, array in ARRAYS.items())
    text += "".join(f"y{at} = {call}\noutput y{at}\n" for at, call in enumerate(table))
    got = assay.run(assay.graph(text), *ON[backend], "--no-fallback", "--check", **ARRAYS)
    for at, (call, expected) in enumerate(table.items()):
        if expected.dtype.kind in "iub":
            np.testing.assert_array_equal(got[f"y{at}"], expected, err_msg=call, strict=True)
        else:
            np.testing.assert_allclose(got[f"y{at}"], expected, 1e-12, err_msg=call, strict=True)


@pytest.mark.parametrize("backend", ["scalar", "cpu"])
@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("gather(x, k + 1, axis=1)", "gather: index 5 is out of range for an axis of 5"),
        ("scatter(x, k - 1, 0, axis=1)", "scatter: index -1 is out of range for an axis of 5"),
        ("pow(n, i)", "an integer has no negative power"),
        ("cholesky(-matmul(x, transpose(x)))", "cholesky: the matrix is not positive definite"),
        ("solve(matmul(x, transpose(x)) * 0, x)", "solve: the matrix is singular"),
        ("svd(t)", "svd: the matrix has an infinity or a NaN"),
        ("nonzero(x) + 1", "it can only be an output"),
        ("tanh(z)", "tanh: is not defined for complex numbers"),
    ],
)
def test_what_has_no_result_is_an_error(assay, backend, call, message):
    text = "".join(declared(name, array) for name, array in ARRAYS.items())
    graph = assay.graph(f"{text}y = {call}\noutput y")
    words = ["run", graph, *ON[backend], "--check", "--output", "out", *assay.inputs(**ARRAYS)]
    assert message in assay(*words, status=2).stderr


@pytest.mark.parametrize("mask", [i > 50, i > 100, i < 100])
def test_nonzero_falls_back_and_has_the_size_of_its_data(assay, mask):
    graph = assay.graph("input m: bool[3, 5]\ny = nonzero(m)\noutput y")
    [report] = assay.record("check", graph, *ON["cpu"])["unsupported"]
    assert (report["op"], report["reason"], report["fallback"]) == (
        "nonzero",
        "no_kernel",
        "scalar",
    )
    np.testing.assert_array_equal(assay.run(graph, m=mask)["y"], np.argwhere(mask), strict=True)


FACTORS = """
gram = matmul(transpose(a), a)
l = cholesky(gram)
lower = triangular_solve(gram, b)
upper = triangular_solve(gram, b, upper=true)
solved = solve(gram, b)
p, unit, u = lu(a)
q, r = qr(a)
left, s, right = svd(transpose(a))
values, vectors = eigh(gram)
"""
RESULTS = "l lower upper solved p unit u q r left s right values vectors"


@pytest.mark.parametrize("backend", ["scalar", "cpu"])
def test_factorisations_agree_with_numpy(assay, backend):
    a, b = random.normal(size=(2, 5, 3)), random.normal(size=3)
    outputs = "".join(f"output {name}\n" for name in RESULTS.split())
    graph = assay.graph(declared("a", a) + declared("b", b) + FACTORS + outputs)
    got = assay.run(graph, *ON[backend], "--no-fallback", "--check", a=a, b=b)
    gram = a.mT @ a
    q, r = np.linalg.qr(a)
    signs = np.sign(np.diagonal(r, axis1=1, axis2=2))
    for found, expected in [
        (got["l"], np.linalg.cholesky(gram)),
        (got["lower"], np.linalg.solve(np.tril(gram), b)),
        (got["upper"], np.linalg.solve(np.triu(gram), b)),
        (got["solved"], np.linalg.solve(gram, b)),
        (np.tril(got["unit"]) @ np.triu(got["u"]), got["p"] @ a),
        (got["unit"] @ got["u"], got["p"] @ a),
        (got["q"], q * signs[:, None]),
        (got["r"], r * signs[..., None]),
        (got["s"], np.linalg.svdvals(a)),
        (got["left"] * got["s"][:, None] @ got["right"], a.mT),
        (got["values"], np.linalg.eigvalsh(gram)),
        (abs(got["vectors"]), abs(np.linalg.eigh(gram).eigenvectors)),
    ]:
        np.testing.assert_allclose(found, expected, 1e-10, 1e-12, strict=True)


def test_a_factorisation_falls_back_from_a_gpu_and_without_lapack(assay):
    def reports(*flags, **environment):
        graph = assay.graph("input a: f32[4, 4]\ny = cholesky(a) * 2\noutput y")
        record = assay.record("check", graph, *flags, **environment)
        return [(each["reason"], each["fallback"]) for each in record["unsupported"]]

    assert reports(*ON["cpu"], ASSAY_LAPACK="none") == [("no_toolchain", "scalar")]
    needs_cuda(assay)
    assert reports(*ON["cuda"]) == [("no_kernel", "cpu")]


def eight_bit_values(name):
    """From the formats' definition: E5M2 is the upper byte of an f16."""
    bits = np.arange(256)
    if name == "f8e5m2":
        return (bits << 8).astype(np.uint16).view(np.float16).astype(np.float32)
    field, fraction = bits >> 3 & 15, bits & 7
    size = np.where(field == 0, fraction / 2**9, (8 + fraction) * 2.0 ** (field - 10))
    return np.where(bits & 127 == 127, np.nan, np.where(bits < 128, size, -size)).astype("f4")


@pytest.mark.parametrize(
    ("name", "dtype", "overflow"), [("f8e4m3", "F8_E4M3", 448), ("f8e5m2", "F8_E5M2", np.inf)]
)
def test_eight_bit_floats_come_from_files_and_go_to_them(assay, name, dtype, overflow):
    values = eight_bit_values(name)
    graph = assay.graph(
        f"input x: {name}[256]\ny = cast(x, to=f32)\nz = cast(y * 1e12, to={name})\n"
        "output y\noutput z"
    )
    header = json.dumps({"x": {"dtype": dtype, "shape": [256], "data_offsets": [0, 256]}}).encode()
    (assay.folder / "w.safetensors").write_bytes(
        struct.pack("<Q", len(header)) + header + bytes(range(256))
    )
    for got in [assay.run(graph, "--weights", "w.safetensors"), assay.run(graph, x=values)]:
        np.testing.assert_array_equal(got["y"], values, strict=True)
        np.testing.assert_array_equal(
            got["z"], np.where(abs(values) > 0, np.copysign(overflow, values), values)
        )
    inexact = assay("check", graph, *assay.inputs(x=np.full_like(values, 0.3)), status=2)
    assert f"not exactly {name}" in inexact.stderr


def test_complex_files_may_be_in_any_order(assay):
    graph = assay.graph("input z: c64[3, 5]\ny = conj(z)\noutput y")
    single = z.astype("c8")
    for array in [np.asfortranarray(single), single.astype(">c8")]:
        np.testing.assert_array_equal(assay.run(graph, z=array)["y"], single.conj(), strict=True)


KERNEL = """
#include <math.h>
#include <stdint.h>
void kernel(const uint8_t* x, const float* z, float* y, int64_t n) {
  for (int64_t i = 0; i < n; ++i) {
    const int field = x[i] >> 3 & 15, fraction = x[i] & 7;
    const float size = field == 0 ? ldexpf(fraction, %d) : ldexpf(8 + fraction, field - 10);
    y[2 * i] = (x[i] < 128 ? size : -size) * z[2 * i];
    y[2 * i + 1] = (x[i] < 128 ? size : -size) * z[2 * i + 1];
  }
}
"""


@pytest.mark.parametrize(("subnormal_scale", "verdict"), [(-9, "pass"), (-10, "fail")])
def test_a_users_kernel_takes_bytes_and_interleaved_parts(assay, subnormal_scale, verdict):
    graph = assay.graph("dim N = 1..40\ninput x: f8e4m3[N]\ninput z: c64[N]\ny = x * z\noutput y")
    (assay.folder / "k.c").write_text(KERNEL % subnormal_scale)
    record = assay.record("check", graph, "--kernel", "k.c", "--entry", "kernel", status=None)
    assert record["verdict"] == verdict
