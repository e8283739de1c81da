"""Each SARIF result is at the line that it is about."""

import shutil

import pytest
from models import HLO, saved
from test_reports import sarif_results

TWICE = "# Doubles.\ninput x: f32[8]\ny = x * 2\noutput y\n"
WRONG = """/* launch(x, y) triples. */
void launch(const float* x, float* y);

void launch(const float* x, float* y) {
  for (int i = 0; i < 8; ++i) y[i] = 3 * x[i];
}
"""
STRAY = "// Reads too far.\n__device__ float next(const float* x) { return x[threadIdx.x + 1]; }\n"
LAUNCHER = """#include "a/util.h"
#include "b/util.h"
__global__ void k(const float* x, float* y) { y[threadIdx.x] = 2 * next(x); }
extern "C" void launch(const float* x, float* y) { k<<<1, 8>>>(x, y); }
"""


def places(assay, command, status, files):
    for name, text in ({"g.assay": TWICE} | files).items():
        (assay.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (assay.folder / name).write_text(text)
    assay(*command.split(), "--report=r.sarif", status=status)
    return [place for _, _, place in sarif_results((assay.folder / "r.sarif").read_text())]


@pytest.mark.parametrize(
    ("command", "status", "files", "place"),
    [
        ("check g.assay", 2, {"g.assay": TWICE.replace("x *", "z *")}, ("g.assay", 3)),
        (
            "check g.assay",
            2,
            {"g.assay": 'import "sub/lib.assay"\n' + TWICE, "sub/lib.assay": "\ndef f(x) = )\n"},
            ("sub/lib.assay", 2),
        ),
        ("check g.assay --input=x=x.csv", 2, {"x.csv": "1\n2\nz3\n"}, ("x.csv", 3)),
        ("check g.assay --kernel=./sub/k.c", 1, {"sub/k.c": WRONG}, ("sub/k.c", 4)),
        (
            "check g.assay --kernel=sub/k.c",
            2,
            {"sub/k.c": WRONG.replace("3 * x", "3 * z")},
            ("sub/k.c", 5),
        ),
    ],
)
def test_errors_and_findings(assay, command, status, files, place):
    assert places(assay, command, status, files) == [place]


def test_a_models_own_lines_and_not_its_translations(assay):
    module = HLO.replace("stablehlo.add", "stablehlo.frob")
    assert places(assay, "plan m.mlir", 3, {"m.mlir": module}) == [("m.mlir", 14)]
    model = saved(assay, "(float[2, 2] x) => (float y) { y = Det(x) }")
    assert set(places(assay, f"plan {model} --backend=hip --no-fallback", 3, {})) == {(model, 1)}


def test_a_gates_item_is_at_its_lowering(assay):
    entry = '[[lowering]]\nid = "{}"\nspec = "g.assay"\nkernel = "k.c"\nevidence = "none.json"\n'
    files = {"k.c": WRONG, "assay.toml": entry.format("one.more") + entry.format("one")}
    assert places(assay, "gate assay.toml", 1, files) == [("assay.toml", 2), ("assay.toml", 7)]


@pytest.mark.skipif(shutil.which("nvcc") is None, reason="needs nvcc")
def test_the_emulators_finding_is_in_the_right_one_of_two_headers(assay):
    files = {"sub/k.cu": LAUNCHER, "sub/a/util.h": "\n\n", "sub/b/util.h": STRAY}
    assert places(assay, "check g.assay --kernel=sub/k.cu", 1, files) == [("sub/b/util.h", 2)]
