"""Holds each definition against NumPy and mpmath, since the oracle cannot notice a wrong one."""

import re

import mpmath as mp
import numpy as np
import pytest

DECLARATIONS = """
input x: f64[2, 5, 4]
input w: f64[4, 3]
input b: f64[4]
input v: f64[2, 5, 3]
input k: i64[5]
"""
random = np.random.default_rng(0)
x, w, b, v = (random.normal(size=shape) for shape in [(2, 5, 4), (4, 3), 4, (2, 5, 3)])
k = np.array([4, 0, 0, 2, 4])
erf = np.vectorize(lambda value: float(mp.erf(value)))


def softmax(values, axis=-1):
    return np.exp(values) / np.exp(values).sum(axis, keepdims=True)


def attention(queries, mask):
    return softmax(queries @ x.swapaxes(1, 2) / 2 + mask) @ v


def index_add():
    result = x.copy()
    np.add.at(result, (slice(None), k), x * x)
    return result


EXPECTED = {
    "add(x, b) - sub(b, 2) * mul(x, 0.1) / div(3, b)": (x + b) - (b - 2) * (x * 0.1) / (3 / b),
    "-neg(abs(x)) + square(b)": abs(x) + b * b,
    "maximum(x, b) - 2 * minimum(x, b)": np.maximum(x, b) - 2 * np.minimum(x, b),
    "eq(k, 0) + 2*ne(k, 2) + 4*lt(k, 2) + 8*le(k, 2) + 16*gt(k, 2) + 32*ge(k, 2)": (
        (k == 0) + 2 * (k != 2) + 4 * (k < 2) + 8 * (k <= 2) + 16 * (k > 2) + 32 * (k >= 2)
    ),
    "where(x > b, x, 7)": np.where(x > b, x, 7),
    "cast(x * 10, to=i32)": (x * 10).astype(np.int32),
    "cast(x, to=f16)": x.astype(np.float16),
    "exp(x) + log(abs(x)) + log1p(abs(b)) * sqrt(abs(x))": (
        np.exp(x) + np.log(abs(x)) + np.log1p(abs(b)) * np.sqrt(abs(x))
    ),
    "tanh(x) + 2 * erf(x)": np.tanh(x) + 2 * erf(x),
    "relu(x)": np.maximum(x, 0),
    "sigmoid(x)": 1 / (1 + np.exp(-x)),
    "silu(x)": x / (1 + np.exp(-x)),
    "softplus(x)": np.logaddexp(x, 0),
    "gelu(x)": x * (1 + erf(x / 2**0.5)) / 2,
    "gelu(x, approximate=tanh)": x * (1 + np.tanh((2 / np.pi) ** 0.5 * (x + 0.044715 * x**3))) / 2,
    "transpose(x, perm=[1, 2, 0])": x.transpose(1, 2, 0),
    "reshape(transpose(x), shape=[-1, 10])": x.swapaxes(1, 2).reshape(-1, 10),
    "slice(x, axis=1, start=-4, stop=99, step=2)": x[:, -4:99:2],
    "slice(x, start=[1, 2, 0], stop=[2, 4, -1])": x[1:2, 2:4, :-1],
    "concat(x, v, axis=-1)": np.concatenate([x, v], -1),
    "concat([x, x * 2])": np.concatenate([x, x * 2]),
    "index_select(x, k, axis=1)": x[:, k],
    "index_add(x, k, x * x, axis=1)": index_add(),
    "sum(x)": x.sum(),
    "sum(x, axis=[0, 2], keepdims=true)": x.sum((0, 2), keepdims=True),
    "mean(x, axis=1)": x.mean(1),
    "max(x, axis=0) - min(x, axis=0)": x.max(0) - x.min(0),
    "argmax(x, axis=1)": x.argmax(1),
    "argmax(x)": x.argmax(),
    "logsumexp(x, axis=1)": np.log(np.exp(x).sum(1)),
    "cumsum(x, axis=1)": x.cumsum(1),
    "softmax(x, axis=1)": softmax(x, 1),
    "log_softmax(x)": np.log(softmax(x)),
    "matmul(x, w)": x @ w,
    "matmul(x, b)": x @ b,
    "matmul(b, transpose(x))": b @ x.swapaxes(1, 2),
    "layer_norm(x, b, b * 2)": (
        (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5) * b + 2 * b
    ),
    "rms_norm(x, b, eps=0.25)": x / np.sqrt((x * x).mean(-1, keepdims=True) + 0.25) * b,
    "attention(x * 3, x, v)": attention(x * 3, 0),
    "attention(slice(x, axis=1, start=2), x, v, causal=true)": attention(
        x[:, 2:], np.triu(np.full((3, 5), -np.inf), 1)
    ),
}


@pytest.mark.parametrize("backend", ["scalar", "cpu"])
def test_operators_agree_with_numpy(assay, backend):
    lines = [f"y{i} = {expression}\noutput y{i}" for i, expression in enumerate(EXPECTED)]
    graph = assay.graph(DECLARATIONS + "\n".join(lines))
    got = assay.run(graph, "--backend", backend, "--no-fallback", x=x, w=w, b=b, v=v, k=k)
    for i, (expression, expected) in enumerate(EXPECTED.items()):
        np.testing.assert_allclose(
            got[f"y{i}"], expected, rtol=1e-12, atol=1e-14, err_msg=expression, strict=True
        )


def test_every_operator_is_held_against_numpy(assay):
    called = set(re.findall(r"(\w+)\(", " ".join(EXPECTED)))
    assert set(assay.record("backends")["operators"]) <= called


def test_every_operator_is_documented(assay):
    manual = (assay.root / "docs" / "graph-language.md").read_text()
    assert [op for op in assay.record("backends")["operators"] if f"`{op}" not in manual] == []


@pytest.mark.parametrize(("name", "kind"), [("f16", "f2"), ("f32", "f4"), ("f64", "f8")])
def test_scalar_rounds_the_whole_graph_correctly(assay, name, kind):
    graph = assay.graph(
        f"input a: {name}[6, 9]\ninput c: {name}[9, 7]\n"
        "y = softmax(gelu(matmul(a, c)) * 0.1) + 1\noutput y"
    )
    a, c = (np.random.default_rng(1).normal(size=shape).astype(kind) for shape in [(6, 9), (9, 7)])
    with mp.workprec(300):
        product = mp.matrix(a.tolist()) * mp.matrix(c.tolist())
        weights = [[mp.exp(h * mp.ncdf(h) / 10) for h in row] for row in product.tolist()]
        exact = [[weight / sum(row) + 1 for weight in row] for row in weights]
    with mp.workprec(np.finfo(kind).nmant + 1):
        expected = [[float(+value) for value in row] for row in exact]
    assert assay.run(graph, "--backend", "scalar", a=a, c=c)["y"].tolist() == expected
