"""The first block of distilgpt2, on its real weights, beside PyTorch. It downloads the model."""

import os

import numpy as np
import pytest

pytestmark = pytest.mark.skipif(os.environ.get("ASSAY_FULL") != "1", reason="./dev test --full")
MODEL = "distilbert/distilgpt2"


def test_the_block_passes_and_agrees_with_pytorch(assay):
    import torch
    from huggingface_hub import hf_hub_download
    from transformers import AutoModel, AutoTokenizer

    block = assay.root / "examples" / "gpt2_block.assay"
    weights = ["--weights", hf_hub_download(MODEL, "model.safetensors")]
    assert assay.record("check", block, *weights, "--no-fallback")["verdict"] == "pass"

    text = "A false pass is the worst bug that a checker can have. " * 9
    tokens = AutoTokenizer.from_pretrained(MODEL)(text, return_tensors="pt")
    with torch.no_grad():
        states = AutoModel.from_pretrained(MODEL)(**tokens, output_hidden_states=True).hidden_states
    x, expected = states[0][0].numpy(), states[1][0].numpy()
    got = assay.run(block, *weights, "--check", x=x)["y"]
    np.testing.assert_allclose(got, expected, rtol=1e-4, atol=1e-4)
