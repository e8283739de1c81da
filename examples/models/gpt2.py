"""GPT-2 writes text greedily, with a KV cache. One program reads the prompt, and one each token.

python gpt2.py "The best way to test a kernel is" --tokens 20
"""

import argparse
from collections.abc import Callable
from typing import Any

import assay
import numpy as np
from assay import Tensor, ops
from huggingface_hub import hf_hub_download
from safetensors.numpy import load_file
from transformers import PreTrainedTokenizerFast

MODEL = "openai-community/gpt2"
LAYERS, HEADS, WIDTH, POSITIONS = 12, 12, 64, 1024


def network() -> Callable[..., list[Tensor]]:
    weights = load_file(hf_hub_download(MODEL, "model.safetensors"))

    def norm(x: Tensor, name: str) -> Any:
        return ops.layer_norm(x, weights[f"{name}.weight"], weights[f"{name}.bias"])

    def linear(x: Tensor, name: str) -> Any:
        return x @ weights[f"{name}.weight"] + weights[f"{name}.bias"]

    def gpt2(tokens: Tensor, length: Tensor, *caches: Tensor) -> list[Tensor]:
        """The next token's scores, and each layer's cache, of which `length` slots were in use."""
        places = ops.arange(tokens.shape[0]) + length
        x = ops.take(weights["wte.weight"], tokens) + ops.take(weights["wpe.weight"], places)
        filled = []
        for layer, cache in enumerate(caches):
            name = f"h.{layer}"
            qkv = linear(norm(x, f"{name}.ln_1"), f"{name}.attn.c_attn")
            context, _, _, cache = ops.cached_attention(qkv, cache, length, results=4)
            x = x + linear(context, f"{name}.attn.c_proj")
            hidden = ops.gelu(
                linear(norm(x, f"{name}.ln_2"), f"{name}.mlp.c_fc"), approximate="tanh"
            )
            x = x + linear(hidden, f"{name}.mlp.c_proj")
            filled.append(cache)
        return [norm(x[-1:], "ln_f") @ ops.transpose(weights["wte.weight"]), *filled]

    return gpt2


def generate(prompt: list[int], count: int, checks: bool = False) -> list[int]:
    gpt2 = network()
    slots = len(prompt) + count
    caches = [np.zeros((2, HEADS, slots, WIDTH), np.float32)] * LAYERS
    tokens, fresh = list(prompt), prompt
    for step in range(count):
        inputs = [np.array(fresh), np.array(len(tokens) - len(fresh)), *caches]
        if step < 2:
            graph = assay.trace(gpt2, [inputs[0], f"i64[] in 0..{slots - len(fresh)}", *caches])
            program = assay.compile(graph)
            if checks:
                named = dict(zip(program.inputs, inputs, strict=True))
                print(assay.testing.assert_correct(graph, inputs=named).text.splitlines()[-1])
        scores, *caches = program(*inputs).values()
        fresh = [int(scores.argmax())]
        tokens += fresh
    return tokens[len(prompt) :]


def tokenizer() -> Any:
    return PreTrainedTokenizerFast(tokenizer_file=hf_hub_download(MODEL, "tokenizer.json"))


def main() -> None:
    parser = argparse.ArgumentParser(description="GPT-2 writes text greedily, with a KV cache.")
    parser.add_argument("prompt")
    parser.add_argument("--tokens", type=int, default=20)
    parser.add_argument("--check", action="store_true", help="every step of the first two calls")
    options = parser.parse_args()
    words = tokenizer()
    prompt = words.encode(options.prompt)
    if not 0 < len(prompt) <= POSITIONS - options.tokens:
        parser.error(f"GPT-2 needs a prompt, and takes {POSITIONS} tokens in all")
    print(options.prompt + words.decode(generate(prompt, options.tokens, options.check)))


if __name__ == "__main__":
    main()
