"""Holds each definition against NumPy and mpmath, since the oracle cannot notice a wrong one."""

import os
import re

import mpmath as mp
import numpy as np
import pytest
from catalogue import EXPECTED, FAMILIES, graph_of

FORMATS = ["gptq", "awq", "q4_0", "q8_0", "q4_k"]
FULL = os.environ.get("ASSAY_FULL") == "1"
full = pytest.mark.skipif(not FULL, reason="./dev test --full")


def agree(assay, table, *flags):
    text, inputs = graph_of(table)
    got = assay.run(assay.graph(text), *flags, **inputs)
    for i, (expression, expected) in enumerate(table.items()):
        np.testing.assert_allclose(
            got[f"y{i}"], expected, rtol=1e-11, atol=1e-13, err_msg=expression, strict=True
        )


@pytest.mark.parametrize("backend", ["scalar", "cpu"])
@pytest.mark.parametrize("family", FAMILIES)
def test_operators_agree_with_numpy(assay, family, backend):
    # The size of nonzero's result depends on the data, so only the oracle takes it.
    table = {
        call: result
        for call, result in FAMILIES[family].items()
        if backend == "scalar" or "nonzero" not in call
    }
    agree(assay, table, "--backend", backend, "--no-fallback")


@full
@pytest.mark.parametrize("backend", ["cpu", "cuda"])
@pytest.mark.parametrize("family", FAMILIES)
def test_operators_pass_their_check(assay, family, backend):
    graph = assay.graph(graph_of(FAMILIES[family], bits=32, ranges=True)[0])
    record = assay.record("check", graph, "--backend", backend)
    reasons = {each["reason"] for each in record["unsupported"]}
    if "no_toolchain" in reasons:
        pytest.skip("needs NVRTC")
    assert record["verdict"] == "pass"


def test_every_operator_is_held_against_another_implementation(assay):
    folder = assay.root / "tests/cli/graph"
    names = ["exact", "ragged", "scans", "quantisation"]
    others = "".join((folder / f"test_{name}.py").read_text() for name in names)
    texts = [*EXPECTED, *re.findall(r'"(.*?)"', others)]
    texts = [text.replace("\\n", " ").replace("{name}", name) for text in texts for name in FORMATS]
    called = set(re.findall(r"(\w+)\(", " ".join(texts)))
    assert set(assay.record("backends")["operators"]) - called == set()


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
