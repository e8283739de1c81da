"""examples/models, on their real weights and beside their usual runtimes. It downloads them."""

import os

import assay
import numpy as np
import pytest

pytestmark = pytest.mark.skipif(os.environ.get("ASSAY_FULL") != "1", reason="./dev test --full")


def test_minilm_passes_and_agrees_with_onnx_runtime():
    import minilm
    import onnxruntime

    inputs = minilm.inputs_for("A false pass is the worst bug that a checker can have. " * 7)
    assay.testing.assert_correct(minilm.model_file(), inputs=inputs, fallback=False)
    program = assay.compile(minilm.model_file(), dims={"batch_size": 1, "sequence_length": 128})
    (expected,) = onnxruntime.InferenceSession(minilm.model_file()).run(None, inputs)
    np.testing.assert_allclose(program(**inputs)["last_hidden_state"], expected, atol=2e-5)


def test_resnet18_passes_and_agrees_with_pytorch():
    import resnet18
    import torch

    network, images = resnet18.network(), torch.randn(1, 3, 224, 224)
    graph = assay.trace(network, [images])
    assay.testing.assert_correct(graph, inputs={"images": images}, fallback=False)
    torch.testing.assert_close(
        assay.compile(graph)(images)["y"], network(images), atol=1e-4, rtol=0
    )


def test_gpt2_passes_and_gives_pytorchs_greedy_tokens():
    import gpt2
    import torch
    from transformers import AutoModelForCausalLM

    prompt = gpt2.tokenizer().encode("The best way to test a kernel is")
    model = AutoModelForCausalLM.from_pretrained(gpt2.MODEL)
    expected = model.generate(torch.tensor([prompt]), max_new_tokens=24, do_sample=False)
    assert prompt + gpt2.generate(prompt, 24, checks=True) == expected[0].tolist()


def test_smollm_at_8_bits_picks_pytorchs_next_tokens():
    import smollm
    import torch
    from transformers import AutoModelForCausalLM

    tokens = smollm.tokenizer().encode("One, two, three, four, five, six")
    model = AutoModelForCausalLM.from_pretrained(smollm.MODEL, dtype=torch.float32)
    expected = model(torch.tensor([tokens])).logits[0, -5:].argmax(-1).tolist()
    writer = smollm.Writer(smollm.quantised_weights("q8_0"), "q8_0", len(tokens))
    picked = [writer.scores(tokens[:-4], 0).argmax()]
    picked += [writer.scores([tokens[at]], at).argmax() for at in range(len(tokens))[-4:]]
    assert picked == expected
