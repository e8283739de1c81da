"""A failure of assay's own kernels shrinks and replays. Here a faulty compiler causes it."""

import json

import numpy as np
import pytest

GRAPH = """dim M = 1..300
dim N = 1..2000
input x: f32[M, N]
input w: f32[N, 40] in -1..1
p = softmax(x, axis=-1)
y = matmul(p, w)
output y
"""


def compiler_that(assay, edit):
    compiler = assay.folder / "faulty-g++"
    compiler.write_text(
        f'#!/bin/sh\nfor file; do case $file in *.cpp) {edit} ;; esac; done\nexec g++ "$@"\n'
    )
    compiler.chmod(0o755)
    return {"ASSAY_CXX": str(compiler)}


@pytest.fixture
def faulty(assay):
    """It takes -inf for 0, so a row's maximum is never negative."""
    return compiler_that(assay, 'sed -i s/0xff800000/0/ "$file"')


def check_with_epilogue(assay, graph, statement, status):
    """Each kernel but a product ends with the statement. `b` is its buffers, and `a` its sizes."""
    (assay.folder / "epilogue.h").write_text(
        'extern "C" int assay_kernel(char** b, const long* a, char* s, long first, long last) {'
        f"const int r = assay_kernels::inner(b, a, s, first, last); {statement} return r; }}"
    )
    edit = (
        """grep -q 'b3 = (f32.)(scratch' "$file" || {"""
        """ sed -i 's/extern "C" int assay_kernel(/static int inner(/' "$file";"""
        f""" cat {assay.folder}/epilogue.h >> "$file"; }}"""
    )
    flags = ["--backend=cpu", "--threads=1", "--rule=cpu.rows"]
    return assay("check", assay.graph(graph), *flags, status=status, **compiler_that(assay, edit))


SCAN = "dim N = 1..40\ninput x: f32[N, N]\ny = cumsum(x, axis=-1)\noutput y\n"


def test_a_crash_while_shrinking_does_not_hide_the_failure(assay):
    wrong_or_crashing = "if (a[0] == 1) __builtin_trap(); *(float*)b[1] += 1000;"
    done = check_with_epilogue(assay, SCAN, wrong_or_crashing, status=None)
    assert done.returncode != 0
    assert "y[0, 0] is" in done.stderr


def test_a_failure_that_does_not_recur_keeps_its_kind(assay):
    at_first = "static int calls; if (++calls <= 2) *(float*)b[1] += 1000;"
    assert "mismatch: " in check_with_epilogue(assay, SCAN, at_first, status=1).stdout


def test_an_output_that_a_later_step_damages_is_reported(assay):
    graph = "dim N = 1..40\ninput x: f32[N, N]\na = matmul(x, x)\nc = cumsum(a, axis=-1)\n"
    graph += f"d = {'matmul(' * 9}c{', x)' * 9}\noutput a\noutput d\n"
    done = check_with_epilogue(assay, graph, "*(float*)b[0] += 1000;", status=1)
    assert "output 'a' was changed after it was made" in done.stdout


def test_it_is_shrunk_saved_and_replayed(assay, faulty):
    record = assay.record("check", assay.graph(GRAPH), "--backend=cpu", status=1, **faulty)
    (finding,) = record["findings"]
    assert finding["kind"] == "mismatch"
    assert finding["dims"]["M"] == 1
    assert finding["dims"]["N"] <= 2

    saved = assay.folder / finding["counterexample"]
    case = json.loads((saved / "case.json").read_text())
    assert (case["format"], case["plan"]["backend"]) == (2, "cpu")
    got, expected = (np.load(saved / f"step.{which}.npy") for which in ("got", "expected"))
    assert got.shape == expected.shape
    assert not np.allclose(got, expected, rtol=1e-6, atol=0)

    (again,) = assay.record("replay", saved, status=1, **faulty)["findings"]
    assert (again["kind"], again["dims"]) == ("mismatch", finding["dims"])
    assay("replay", saved)


def test_a_replay_refuses_a_step_that_the_plan_lacks(assay, faulty):
    record = assay.record("check", assay.graph(GRAPH), "--backend=cpu", status=1, **faulty)
    file = assay.folder / record["findings"][0]["counterexample"] / "case.json"
    case = json.loads(file.read_text())
    case["calls"][-1]["step"] = 99
    file.write_text(json.dumps(case))
    assert "not planned as it was" in assay("replay", file, status=2).stderr
