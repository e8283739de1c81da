"""No command loses a file: not an input, a baseline, or anything that assay did not generate."""

import json
import os
import subprocess

import numpy as np
import pytest
from models import saved

TWICE = "dim N = 1..8\ninput x: f32[N]\ny = x * 2\noutput y\n"
KERNEL = """#include <stdint.h>
#include "k.h"
void launch(const float* x, float* y, int64_t N) {
  for (int64_t i = 0; i < N; ++i) y[i] = FACTOR * x[i];
}
"""
LOWERING = '[[lowering]]\nid = "{}"\nspec = "g.assay"\nkernel = "k.c"\n'
REPORTS = ["r.html", "r.md", "r.xml", "r.sarif"]


def contents(assay):
    return {path: path.read_bytes() for path in assay.folder.rglob("*") if path.is_file()}


def loses_nothing(assay, *words, status=2):
    before = contents(assay)
    done = assay(*words, status=status)
    assert contents(assay).items() >= before.items()
    return done.stderr


@pytest.fixture
def project(assay):
    for name, text in {
        "g.assay": 'import "lib.assay"\n' + TWICE,
        "lib.assay": "def same(x) = x\n",
        "k.c": KERNEL,
        "k.h": "#define FACTOR 2\n",
        "x.json": "[1, 2]",
        "assay.toml": LOWERING.format("one"),
        "stored.toml": LOWERING.format("one") + 'evidence = "e.json"\n',
        "broken.toml": "evidence = 'e.json'\n[[",
        "README.md": "### Notes\n",
        "package.json": '{"name": "mine"}',
    }.items():
        (assay.folder / name).write_text(text)
    assay("keygen", "key")
    assay("plan", "g.assay", "--json", "e.json")
    (assay.folder / "link.json").symlink_to("e.json")
    os.link(assay.folder / "e.json", assay.folder / "hard.json")
    (assay.folder / "here").symlink_to(".")
    return assay


@pytest.mark.parametrize(
    "command",
    [
        "check g.assay --json g.assay",
        "check g.assay --json lib.assay",
        "check g.assay --kernel k.c --json k.c",
        "check g.assay --kernel k.c --json k.h",
        "check g.assay --input x=x.json --json x.json",
        "check missing.assay --json k.c",
        "check --json g.assay",
        "check g.assay --no-such-flag --report README.md",
        "plan g.assay --report README.md",
        "plan g.assay --json package.json",
        "plan g.assay --json key",
        "backends --json key.pub",
        "gate assay.toml --json assay.toml",
        "gate stored.toml --json e.json",
        "gate broken.toml --json e.json",
        "plan g.assay --lowerings stored.toml --json link.json",
        "gate --merge e.json --json ./e.json",
        "gate assay.toml --shard 1/2 --baseline e.json --json e.json",
        "gate --no-such-flag --baseline=e.json --json=e.json",
        "verify e.json --json link.json",
        "verify e.json --json hard.json",
        "verify e.json --json here/here/e.json",
        "verify e.json --json e.json --no-such-flag",
        "report e.json --format html --output k.c",
        "report e.json --format sarif --output e.json",
        "report e.json --report README.md",
        "export g.assay --dim N=2 --output g.mlir --json k.h",
        "init add --json k.h",
        "exec --json e.json -- cat e.json",
    ],
)
def test_a_record_or_a_report_replaces_nothing_else(project, command):
    assert "will not write over it" in loses_nothing(project, *command.split())


def test_assays_own_records_and_reports_are_replaced(project):
    (project.folder / "empty").touch()
    flags = [f"--report={name}" for name in REPORTS]
    for graph, status, verdict in [("g.assay", 0, "pass"), ("none.assay", 2, "error")] * 2:
        project("plan", graph, "--json=empty", *flags, status=status)
        for name in ["empty", *REPORTS]:
            assert verdict in (project.folder / name).read_text()
    project("plan", "g.assay", *flags)
    project("plan", "g.assay", "--json=k.c", *flags, status=2)
    assert "error: " in (project.folder / "r.md").read_text()
    assert (
        "same file" in project("plan", "g.assay", "--json=n.md", "--report=./n.md", status=2).stderr
    )


def test_a_record_on_standard_output_is_added_to_its_file(project):
    log = project.folder / "log"
    log.write_text("earlier\n")
    with log.open("a") as output:
        words = [project.program, "plan", "g.assay", "--json=/dev/stdout"]
        subprocess.run(words, cwd=project.folder, stdout=output, check=True)
    assert json.loads(log.read_text().removeprefix("earlier\n"))["verdict"] == "pass"


@pytest.mark.parametrize(
    ("command", "name"),
    [
        ("emit g.assay --backend cpu --cases 20 --output .", "g.cpp"),
        ("export g.assay --dim N=2 --output g.mlir", "g.mlir"),
        ("export m.onnx --output m.assay", "m.assay"),
    ],
)
def test_a_source_is_replaced_only_as_it_was_generated(project, command, name):
    saved(project, "(float[2] x) => (float[2] y) { y = Relu(x) }")
    source = project.folder / name
    source.write_text("// my work\n")
    assert "nobody edited" in loses_nothing(project, *command.split())
    source.unlink()
    project(*command.split())
    generated = source.read_bytes()
    source.write_bytes(generated.replace(b"\n", b"\r\n"))
    project(*command.split())
    assert source.read_bytes() == generated
    for edited in [generated + b"\n// mine\n", generated.replace(b"f", b"g", 1)]:
        source.write_bytes(edited)
        loses_nothing(project, *command.split())


def test_a_run_spares_its_inputs_and_replaces_its_outputs(project):
    np.save(project.folder / "x.npy", np.float32([1, 2]))
    run = ["run", "g.assay", "--backend=scalar", "--output=here"]
    for _ in range(2):
        project(*run, "--input=x=x.npy")
    assert "reads that file" in loses_nothing(project, *run, "--input=x=y.npy")
    project.graph("input x: int[2]\noutput x")
    assert "reads that file" in loses_nothing(project, *run, "--input=x=x.json")


def test_only_a_pass_replaces_the_baseline(project):
    project("gate", "assay.toml", "--json=b.json")
    gate = ["gate", "assay.toml", "--baseline=b.json", "--json=here/b.json"]
    (project.folder / "assay.toml").write_text(LOWERING.format("two"))
    assert "left as it was" in loses_nothing(project, *gate, status=1)
    (project.folder / "assay.toml").write_text("[[")
    loses_nothing(project, *gate)
    (project.folder / "assay.toml").write_text(LOWERING.format("one") + LOWERING.format("two"))
    project(*gate)
    assert len(json.loads((project.folder / "b.json").read_text())["gate"]["items"]) == 2
