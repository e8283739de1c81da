"""The example that trains a mixture-of-experts transformer."""

import os
import re
import subprocess
import sys

import numpy as np
import pytest
import train

pytestmark = pytest.mark.skipif(os.environ.get("ASSAY_FULL") != "1", reason="./dev test --full")
SMALL = {"B": 2, "T": 16, "H": 2, "D": 16, "F": 16}


@pytest.fixture
def graph(assay):
    text = (train.HERE / "step.assay").read_text()
    for name, size in SMALL.items():
        text = re.sub(rf"dim {name} = \d+", f"dim {name} = {size}", text)
    return assay.folder / assay.graph(text)


def losses(assay, graph, steps, checkpoint):
    command = [sys.executable, train.__file__, "--graph", graph, "--assay", assay.program]
    command += ["--steps", str(steps), "--checkpoint", assay.folder / checkpoint]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
    return [float(line.split()[-1]) for line in lines]


def test_the_loss_falls_and_follows_pytorch(assay, graph):
    from in_pytorch import trainer

    dims = train.dims_of(graph)
    ours = losses(assay, graph, 60, "whole.safetensors")
    assert np.mean(ours[-10:]) < 0.7 * ours[0]
    for routed in [True, False]:
        step = trainer(dims, routed)
        theirs = [step(train.batch(dims, number)) for number in range(1, 61)]
        np.testing.assert_allclose(ours, theirs, rtol=1e-4)


def test_a_resumed_run_gives_the_same_bits(assay, graph):
    whole = losses(assay, graph, 6, "whole.safetensors")
    first = losses(assay, graph, 2, "parts.safetensors")
    assert first + losses(assay, graph, 6, "parts.safetensors") == whole
    assert len({path.read_bytes() for path in assay.folder.glob("*.safetensors")}) == 1


@pytest.mark.parametrize(
    ("backend", "target"), [("cuda", "sm_90"), ("hip", "gfx90a"), ("hip", "gfx1030")]
)
def test_a_step_passes_on_a_gpu(assay, graph, backend, target):
    flags = ["--backend", backend, "--target", target, "--no-fallback"]
    reports = assay.record("plan", graph, *flags, status=None)["unsupported"]
    if any(report["reason"] == "no_toolchain" for report in reports):
        pytest.skip("needs the backend's toolchain")
    dims = train.dims_of(graph)
    got = assay.run(
        graph, *flags, "--check", tokens=train.batch(dims, 1), **train.first_state(dims)
    )
    assert got["loss"] == pytest.approx(losses(assay, graph, 1, "cpu.safetensors")[0], rel=1e-5)
