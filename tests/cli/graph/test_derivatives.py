"""vjp, jvp and grad: against differences, against each other, and as specs for kernels."""

import os
import re

import mpmath as mp
import numpy as np
import pytest
from catalogue import FAMILIES, INPUTS, declarations, names_in

# A cast is piecewise constant, but has the slope 1, and glue casts its sections. A detached value
# changes, but has no slope.
NO_DIFFERENCE = re.compile(r"to=f16|matmul_f16|glue|detach")
# The oracle rounds what a factorisation gives, so these have a test of their own.
FACTORS = re.compile(r"cholesky|solve|\b(lu|qr|svd|eigh)\(")


def differentiable(table):
    for expression, expected in table.items():
        names = [name for name in names_in(expression) if INPUTS[name].dtype.kind in "fc"]
        if names and np.asarray(expected).dtype.kind in "fc":
            yield expression, names, np.asarray(expected)


def like(array, random):
    values = random.normal(size=(2, *array.shape))
    return np.asarray(values[0] + 1j * values[1] if array.dtype.kind == "c" else values[0])


def derivative_graph(rows, step):
    """For each row: a jvp, a central difference, and both sides of <v, Ju> = <J'v, u>."""
    random = np.random.default_rng(1)
    used = names_in(" ".join(expression for expression, _, _ in rows))
    inputs = {name: INPUTS[name] for name in used}
    inputs |= {f"d{name}": like(INPUTS[name], random) for _, names, _ in rows for name in names}
    inputs |= {f"seed{i}": like(expected, random) for i, (_, _, expected) in enumerate(rows)}
    lines = [declarations(used)]
    for name, array in list(inputs.items())[len(used) :]:
        lines.append(f"input {name}: {array.dtype.kind}{8 * array.itemsize}{list(array.shape)}")
    lines.append("def inner(one, other) = real(hermitian_inner(one, other))")
    for i, (expression, names, _) in enumerate(rows):
        given = ", ".join(names)
        above, below = (", ".join(f"{n} {sign} {step} * d{n}" for n in names) for sign in "+-")
        back = f"vjp(f{i}({given}), seed{i}, wrt=[{given}])"
        lines += [
            f"def f{i}({given}) = {expression}",
            f"jvp{i} = jvp(f{i}({given}), [{', '.join('d' + n for n in names)}], wrt=[{given}])",
            f"difference{i} = (f{i}({above}) - f{i}({below})) / (2 * {step})",
            f"forward{i} = inner(seed{i}, jvp{i})",
            f"backward{i} = "
            + " + ".join(f"inner({back}[{k}], d{n})" for k, n in enumerate(names)),
            *(f"output {name}{i}" for name in ["jvp", "difference", "forward", "backward"]),
        ]
    return "\n".join(lines), inputs


@pytest.mark.parametrize("family", FAMILIES)
def test_derivatives_are_differences_and_transposes(assay, family):
    """The scalar backend rounds each output once, so a step of 2^-50 loses no digit."""
    rows = [
        row
        for row in differentiable(FAMILIES[family])
        if not NO_DIFFERENCE.search(row[0]) and not FACTORS.search(row[0])
    ]
    text, inputs = derivative_graph(rows, "(1 / 1125899906842624)")
    got = assay.run(assay.graph(text), "--backend", "scalar", **inputs)
    for i, (expression, _, _) in enumerate(rows):
        np.testing.assert_allclose(
            got[f"jvp{i}"], got[f"difference{i}"], rtol=3e-16, atol=1e-25, err_msg=expression
        )
        assert got[f"forward{i}"] == got[f"backward{i}"], expression


def test_at_repeated_values_only_the_values_have_derivatives(assay):
    text = "input a: f64[3, 3]\ny = grad(sum(square({})), wrt=a)\noutput y"
    for values, vectors in [("eigh(a)[0]", "eigh(a)[1]"), ("svd(a)[1]", "svd(a)[0]")]:
        got = assay.run(assay.graph(text.format(values)), "--backend", "scalar", a=np.eye(3))
        np.testing.assert_allclose(got["y"], 2 * np.eye(3), atol=1e-15)
        words = ["run", assay.graph(text.format(vectors)), "--backend", "scalar", "--output", "."]
        assert "has a repeated" in assay(*words, "--input", "a=a.npy", status=2).stderr


def test_derivatives_of_factorisations(assay):
    rows = [row for row in differentiable(FAMILIES["products"]) if FACTORS.search(row[0])]
    rows += [(f"lu(a)[{i}]", ["a"], INPUTS["a"]) for i in [1, 2]]
    rows += [("square(svd(transpose(w))[2])", ["w"], INPUTS["w"].T)]
    text, inputs = derivative_graph(rows, "1e-6")
    got = assay.run(assay.graph(text), "--backend", "scalar", **inputs)
    for i, (expression, _, _) in enumerate(rows):
        for one, other in [("jvp", "difference"), ("forward", "backward")]:
            np.testing.assert_allclose(
                got[f"{one}{i}"], got[f"{other}{i}"], rtol=1e-6, atol=1e-8, err_msg=expression
            )


def mp_sigmoid(x):
    return 1 / (1 + mp.exp(-x))


PLAIN = "exp expm1 log log1p sqrt erf sin cos tan asin acos atan sinh cosh tanh"
FUNCTIONS = {
    **{f"{name}(x)": getattr(mp, name) for name in PLAIN.split()},
    "exp2(x) * log2(x) / x": lambda x: 2**x * mp.log(x, 2) / x,
    "pow(x, x) + atan2(x, 1 - x)": lambda x: x**x + mp.atan2(x, 1 - x),
    "sigmoid(x)": mp_sigmoid,
    "silu(x)": lambda x: x * mp_sigmoid(x),
    "mish(x)": lambda x: x * mp.tanh(mp.log1p(mp.exp(x))),
    "gelu(x)": lambda x: x * mp.ncdf(x),
    "gelu(x, approximate=tanh)": lambda x: (
        x * mp_sigmoid(mp.sqrt(8 / mp.pi) * (x + mp.mpf("0.044715") * x**3))
    ),
}


def test_three_orders_agree_with_mpmath_to_the_last_bit(assay):
    x = np.array([0.125, 0.7])
    lines = ["input x: f64[2]", "def slope(y) = grad(sum(y), wrt=x)"]
    for i, expression in enumerate(FUNCTIONS):
        lines += [
            f"first{i} = slope({expression})",
            f"second{i} = jvp(first{i}, ones_like(x), wrt=x)",
            f"y{i} = stack(first{i}, second{i}, slope(second{i}))\noutput y{i}",
        ]
    got = assay.run(assay.graph("\n".join(lines)), "--backend", "scalar", x=x)
    for i, (expression, function) in enumerate(FUNCTIONS.items()):
        with mp.workprec(200):
            expected = [[float(mp.diff(function, mp.mpf(at), n)) for at in x] for n in [1, 2, 3]]
        assert got[f"y{i}"].tolist() == expected, expression


def test_second_derivatives_of_the_rules_that_operators_bring(assay):
    gradients = [
        ("layer_norm(a, b) + rms_norm(a)", "a"),
        ("softmax(a) * log_softmax(a, axis=0) + logsumexp(a) * var(a, 0) * norm_l2(a, 1)", "a"),
        ("attention(a, a, w, causal=true)", "a"),
        ("cumsum(scatter(w, j, w * w), axis=0) * prod(w, axis=0)", "w"),
    ]
    rows = []
    for forward, name in gradients:
        expression = f"grad(sum(sin({forward})), wrt={name})"
        rows += differentiable({expression: INPUTS[name]})
    text, inputs = derivative_graph(rows, "1e-15")
    got = assay.run(assay.graph(text), "--backend", "scalar", **inputs)
    for i, (expression, _, _) in enumerate(rows):
        np.testing.assert_allclose(got[f"jvp{i}"], got[f"difference{i}"], 3e-16, err_msg=expression)
        assert got[f"forward{i}"] == got[f"backward{i}"], expression


AT_TIES = {
    "relu(x)": [0, 0, 1, 1],
    "maximum(x, 0)": [0, 0.5, 1, 1],
    "minimum(x, 2)": [1, 1, 0.5, 0.5],
    "leaky_relu(x, 0.25)": [0.25, 0.25, 1, 1],
    "abs(x)": [-1, 0, 1, 1],
    "clamp(x, 0, 2)": [0, 1, 1, 1],
    "sign(x) + floor(x)": [0, 0, 0, 0],
    "softplus(x * (x == 0))": [0, 0.5, 0, 0],
    "max(x)": [0, 0, 0.5, 0.5],
    "prod(x)": [0, -12, 0, 0],
    "prod(x - 2)": [0, 0, 0, 0],
    "grad(prod(x - 2), wrt=x)": [0, 0, 10, 10],
    "grad(sum(grad(prod(x - detach(relu(x))), wrt=x)), wrt=x)": [0, -6, -6, -6],
    "norm_l2(x * 0) + arg(complex(x * 0, x * 0)) + abs(complex(x * 0, x * 0))": [0, 0, 0, 0],
    "energy_entropy(x * 0)": [0, 0, 0, 0],
    "pow(x, 0) + pow(abs(x), 2)": [-6, 0, 4, 4],
    "sigmoid(x * 1000) + silu(x * 1000 - 2000)": [0, 250, 500, 500],
    "scatter(x, cast(x * 0, to=i64), x)": [0, 1, 1, 2],
    "cast(x, to=f16)": [1, 1, 1, 1],
}


@pytest.mark.parametrize("backend", ["scalar", "cpu"])
def test_ties_kinks_and_zeros(assay, backend):
    rows = [f"grad(sum({each}), wrt=x)" for each in AT_TIES]
    graph = assay.graph(f"input x: f64[4]\ny = stack({', '.join(rows)})\noutput y")
    got = assay.run(graph, "--backend", backend, x=np.array([-3.0, 0, 2, 2]))["y"]
    assert dict(zip(AT_TIES, got.tolist(), strict=True)) == AT_TIES


@pytest.mark.parametrize(
    ("name", "right", "wrong"),
    [
        ("layer_norm", "- shift / N ", ""),
        ("layer_norm", "1e-5f", "1e-6f"),
        ("attention", " - along)", ")"),
    ],
)
def test_a_backward_kernel_is_checked_against_the_forward_function(assay, name, right, wrong):
    example = assay.root / "examples" / "backward" / name
    check = ["check", example.with_suffix(".assay"), "--cases", "60", "--kernel"]
    source = example.with_suffix(".c").read_text()
    assay(*check, example.with_suffix(".c"))
    (assay.folder / "wrong.c").write_text(source.replace(right, wrong))
    assert assay.record(*check, "wrong.c", status=1)["findings"][0]["kind"] == "mismatch"


@pytest.mark.parametrize(
    ("forward", "slope", "status"),
    [
        ("relu(x)", "x[i] >= 0", 0),
        ("relu(x)", "x[i] == 0 ? 0.5f : x[i] > 0", 0),
        ("relu(x)", "x[i] == 0 ? 2 : x[i] > 0", 1),
        ("abs(x)", "x[i] <= 0 ? -1 : 1", 0),
        ("abs(x)", "x[i] <= 0.5f ? -1 : 1", 1),
    ],
)
def test_a_kernel_may_take_any_subgradient(assay, forward, slope, status):
    (assay.folder / "k.c").write_text(
        "void launch(const float* x, const float* g, float* dx) {\n"
        f"  for (int i = 0; i < 64; ++i) dx[i] = g[i] * ({slope});\n}}\n"
    )
    graph = f"input x: f32[64]\ninput g: f32[64]\ndx = vjp({forward}, g, wrt=x)\noutput dx"
    assay("check", assay.graph(graph), "--kernel", "k.c", "--cases", "40", status=status)


FREE_SIZES = """
dim B = 1..3
dim L = 4..40
dim D = 2..40 step 2
input x: f32[B, L, D] in -4..4
input w: f32[3, L, 2] in -4..4
input gain: f32[D] in -4..4
input ids: i32[L] in 0..L-1
"""


@pytest.mark.skipif(os.environ.get("ASSAY_FULL") != "1", reason="./dev test --full")
@pytest.mark.parametrize("backend", ["cpu", "cuda"])
@pytest.mark.parametrize(
    "forward",
    [
        "layer_norm(gelu(x), gain) + softmax(x) * rms_norm(x, gain)",
        "attention(rotary(x, cos(gain), sin(gain)), x * gain, x, causal=true)",
        "max_pool1d(conv1d(x * gain, w, padding=1, stride=2), 2, padding=1)",
        'einsum("bld,bmd,d->blm", index_copy(x, ids, x, axis=1), cumsum(x, 1), gain)',
    ],
)
def test_backward_graphs_pass_their_check_over_free_sizes(assay, forward, backend):
    lines = f"y = {forward}\ndx, dgain = vjp(y, y, wrt=[x, gain])\noutput dx\noutput dgain"
    graph = assay.graph(FREE_SIZES + lines)
    record = assay.record("check", graph, "--backend", backend, "--no-fallback", status=None)
    if any(report["reason"] == "no_toolchain" for report in record["unsupported"]):
        pytest.skip("needs NVRTC")
    assert record["verdict"] == "pass", record.get("message")
