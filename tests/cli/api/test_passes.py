"""`--print-after` shows the graph, the plan and the IR, and changes nothing."""

import re

GRAPH = "dim N = 1..100\ninput x: f16[4, N]\ny = softmax(x * 1)\noutput y\n"
PASSES = [
    "parse",
    "partition",
    "freeze",
    "rewrite",
    "select",
    "lower",
    "group",
    "allocate",
    "verify",
    "generate",
]


def test_each_pass_adds_its_part(assay):
    plan = ("plan", assay.graph(GRAPH), "--backend=cpu")
    done = assay(*plan, "--print-after=all")
    _, *parts = re.split(r"^// after (\w+)\n", done.stderr, flags=re.MULTILINE)
    assert parts[::2] == PASSES
    printed = dict(zip(parts[::2], parts[1::2], strict=True))
    assert "softmax" in printed["parse"]
    for word, first in {"cpu.rows": "select", "load b0": "lower", "proved": "verify"}.items():
        assert next(name for name in PASSES if word in printed[name]) == first
    assert done.stdout == assay(*plan).stdout


def test_one_pass_is_printed_alone(assay):
    printed = assay("plan", assay.graph(GRAPH), "--print-after=select").stderr
    assert re.findall(r"// after (\w+)", printed) == ["select"]


def test_an_unknown_pass_is_an_error_that_lists_them(assay):
    message = assay("plan", assay.graph(GRAPH), "--print-after=fuse", status=2).stderr
    assert all(name in message for name in PASSES)
