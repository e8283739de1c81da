"""A user's lowering is called only on values such as its check tried."""

import numpy as np
import pytest

# It marks its results with the sign of zero.
KERNEL = """#include <stdint.h>
void launch(const float* x, float* y, int64_t N) {
  for (int64_t i = 0; i < N; i++) y[i] = x[i] > 0 ? x[i] : -0.0f;
}
"""
PLANNING = ["--backend", "cpu", "--lowerings", "assay.toml"]


def lowering(assay, declared=""):
    files = {
        "k.c": KERNEL,
        "relu.assay": f"dim N = 1..64\ninput x: f32[N] {declared}\ny = relu(x)\noutput y\n",
        "assay.toml": '[[lowering]]\nid = "mine"\nspec = "relu.assay"\nkernel = "k.c"\n',
    }
    for name, text in files.items():
        (assay.folder / name).write_text(text)


def model(assay, declared, operand):
    return assay.graph(f"input a: f32[4] {declared}\ny = relu({operand})\noutput y\n")


@pytest.mark.parametrize(
    ("declared", "operand", "serves"),
    [
        ("", "a", True),
        ("in -1000..1000", "a", True),
        ("in -1000..1001", "a", False),
        ("with nan", "a", False),
        ("with -inf", "a * 3", False),
        ("", "a * 3", True),
    ],
)
def test_a_plan_holds_the_graphs_promises_against_the_specs(assay, declared, operand, serves):
    lowering(assay)
    record = assay.record("plan", model(assay, declared, operand), *PLANNING)
    assert ("mine" in [step["rule"] for step in record["steps"]]) == serves


@pytest.mark.parametrize("operand", ["a", "a * 3"])
def test_other_values_go_to_the_built_in_rules(assay, operand):
    lowering(assay)
    graph = model(assay, "", operand)
    for last in (5, 900, 1e6, np.inf, np.nan):
        a = np.array([-1, 1, 2, last], dtype=np.float32)
        x = eval(operand)
        y = assay.run(graph, *PLANNING, a=a)["y"]
        np.testing.assert_array_equal(y, np.maximum(x, 0))
        assert np.signbit(y[0]) == (x[3] <= 1000)
