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

    def attended(heads: Tensor, places: Tensor, cache: Tensor | None) -> Any:
        if cache is None:
            return ops.attention(heads[0], heads[1], heads[2], causal=True)
        filled = ops.index_copy(cache, places, heads[1:], axis=2)
        assay.overwrite(cache, filled)
        return ops.softmax(heads[0] @ filled[0].T / WIDTH**0.5) @ filled[1]

    def gpt2(tokens: Tensor, *caches: Tensor) -> list[Tensor]:
        """The next token's scores, and a prompt's keys and values. A later token writes its own
        into the caches' last slots.
        """
        places = ops.arange(tokens.shape[0]) + (caches[0].shape[2] - 1 if caches else 0)
        x = ops.take(weights["wte.weight"], tokens) + ops.take(weights["wpe.weight"], places)
        fresh = []
        for layer in range(LAYERS):
            name = f"h.{layer}"
            qkv = linear(norm(x, f"{name}.ln_1"), f"{name}.attn.c_attn")
            heads = ops.transpose(ops.reshape(qkv, shape=[-1, 3, HEADS, WIDTH]), perm=[1, 2, 0, 3])
            context = attended(heads, places, caches[layer] if caches else None)
            context = ops.reshape(ops.transpose(context, perm=[1, 0, 2]), shape=[-1, HEADS * WIDTH])
            x = x + linear(context, f"{name}.attn.c_proj")
            hidden = ops.gelu(
                linear(norm(x, f"{name}.ln_2"), f"{name}.mlp.c_fc"), approximate="tanh"
            )
            x = x + linear(hidden, f"{name}.mlp.c_proj")
            fresh += [] if caches else [heads[1:]]
        return [norm(x[-1:], "ln_f") @ ops.transpose(weights["wte.weight"]), *fresh]

    return gpt2


def generate(prompt: list[int], count: int, checks: bool = False) -> list[int]:
    gpt2 = network()
    slots = len(prompt) + count
    caches = np.zeros((LAYERS, 2, HEADS, slots, WIDTH), np.float32)
    strides = [each // caches.itemsize for each in caches[0].strides]
    cache = f"f32[2, {HEADS}, T, {WIDTH}] strides {strides}"
    tokens = list(prompt)
    for step in range(count):
        inputs = (
            [np.array(tokens[-1:]), *caches[..., : len(tokens), :]] if step else [np.array(tokens)]
        )
        if step < 2:
            declared = [inputs[0], *[cache] * (LAYERS * step)]
            graph = assay.trace(gpt2, declared, dims={"T": (1, slots)} if step else None)
            program = assay.compile(graph, freeze=True, in_place=True)
            if checks:
                named = dict(zip(program.inputs, inputs, strict=True))
                print(assay.testing.assert_correct(graph, inputs=named).text.splitlines()[-1])
        scores, *seen = program(*inputs).values()
        if not step:
            caches[..., : len(tokens), :] = seen
        tokens.append(int(scores.argmax()))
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
