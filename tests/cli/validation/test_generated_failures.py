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


@pytest.fixture
def faulty(assay):
    """It takes -inf for 0, so a row's maximum is never negative."""
    compiler = assay.folder / "faulty-g++"
    compiler.write_text(
        "#!/bin/sh\n"
        'for word; do case $word in *.cpp) sed -i s/0xff800000/0/ "$word" ;; esac; done\n'
        'exec g++ "$@"\n'
    )
    compiler.chmod(0o755)
    return {"ASSAY_CXX": str(compiler)}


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
