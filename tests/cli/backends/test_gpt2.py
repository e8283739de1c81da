"""The first block of distilgpt2, on its real weights, beside PyTorch. It downloads the model."""

import os

import numpy as np
import pytest

pytestmark = pytest.mark.skipif(os.environ.get("ASSAY_FULL") != "1", reason="./dev test --full")
MODEL = "distilbert/distilgpt2"


@pytest.fixture(scope="module")
def activations():
    """What the block takes and gives in PyTorch."""
    import torch
    from transformers import AutoModel, AutoTokenizer

    text = "A false pass is the worst bug that a checker can have. " * 9
    tokens = AutoTokenizer.from_pretrained(MODEL)(text, return_tensors="pt")
    with torch.no_grad():
        states = AutoModel.from_pretrained(MODEL)(**tokens, output_hidden_states=True).hidden_states
    return states[0][0].numpy(), states[1][0].numpy()


@pytest.mark.parametrize(("backend", "half"), [("cpu", False), ("cuda", False), ("cuda", True)])
def test_the_block_passes_and_agrees_with_pytorch(assay, activations, backend, half):
    from huggingface_hub import hf_hub_download
    from safetensors.numpy import load_file, save_file

    x, expected = activations
    block = assay.root / "examples" / ("gpt2_block_f16.assay" if half else "gpt2_block.assay")
    weights = hf_hub_download(MODEL, "model.safetensors")
    if half:
        first = {name: each for name, each in load_file(weights).items() if ".h.0." in name}
        weights = assay.folder / "half.safetensors"
        save_file({name: each.astype(np.float16) for name, each in first.items()}, weights)
        x = x.astype(np.float16)
    flags = ["--weights", weights, "--backend", backend, "--no-fallback"]
    if assay("plan", block, *flags, status=None).returncode == 3 and backend == "cuda":
        pytest.skip("needs NVRTC")
    assert assay.record("check", block, *flags)["verdict"] == "pass"
    got = assay.run(block, *flags, "--check", x=x)["y"]
    tolerance = 2e-2 if half else 1e-4
    np.testing.assert_allclose(got, expected, rtol=tolerance, atol=tolerance)
