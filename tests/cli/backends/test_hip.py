"""The HIP backend from the command line."""

import os
import shutil

import pytest

HIP = ["--backend", "hip", "--no-fallback"]
SUMS = "dim M = 1..3\ninput x: f32[M, 500] in -4..4\ny = cumsum(sum(x * x, axis=1))\noutput y"
FULL = os.environ.get("ASSAY_FULL") == "1"


@pytest.fixture
def hip(assay):
    if assay("plan", assay.graph(SUMS), *HIP, status=None).returncode == 3:
        pytest.skip("needs hipcc and NVRTC")
    return assay


def test_no_rocm_and_no_device_are_unsupported(assay):
    record = assay.record(
        "check", assay.graph(SUMS), *HIP, status=3, ASSAY_HIPCC="absent", ASSAY_CLANG="absent"
    )
    assert record["unsupported"][0]["reason"] == "no_toolchain"
    if shutil.which("hipcc"):
        # Debian's hipcc brings AMD's real runtime, which finds no GPU here.
        words = ["check", assay.graph(SUMS), *HIP, "--on", "device"]
        record = assay.record(*words, status=3, ASSAY_LIBAMDHIP="libamdhip64.so")
        assert record["unsupported"][0]["reason"] == "no_device"


@pytest.mark.skipif(not FULL, reason="./dev test --full")
@pytest.mark.parametrize("target", ["gfx90a", "gfx1030"])
def test_a_transformer_block_passes(hip, target):
    graph = hip.root / "examples/gpt2_block.assay"
    record = hip.record("check", graph, *HIP, "--target", target, "--dim", "T=5", "--cases", 3)
    assert (record["verdict"], record["executed_on"]) == ("pass", "emulator")


def test_emitted_source_passes_as_a_kernel_of_ones_own(hip):
    graph = hip.graph(SUMS)
    record = hip.record("emit", graph, *HIP, "--output", ".", "--cases", 4)
    assert record["steps"][0]["kernels"][0]["registers"] > 0
    assert hip.record("check", graph, "--kernel", "g.hip", "--cases", 6)["verdict"] == "pass"
