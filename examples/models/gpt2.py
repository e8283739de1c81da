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

    def attended(qkv: Tensor, length: Any, cache: Tensor | None) -> tuple[Any, Any]:
        """The context, and these tokens' keys and values."""
        heads = ops.transpose(ops.reshape(qkv, shape=[-1, 3, HEADS, WIDTH]), perm=[1, 2, 0, 3])
        if cache is not None:
            return ops.cached_attention(qkv, cache, length), heads[1:]
        context = ops.attention(heads[0], heads[1], heads[2], causal=True)
        context = ops.reshape(ops.transpose(context, perm=[1, 0, 2]), shape=[-1, HEADS * WIDTH])
        return context, heads[1:]

    def gpt2(tokens: Tensor, length: Any = 0, *caches: Tensor) -> list[Tensor]:
        """The next token's scores, and what each cache is to hold after its `length` slots."""
        places = ops.arange(tokens.shape[0]) + length
        x = ops.take(weights["wte.weight"], tokens) + ops.take(weights["wpe.weight"], places)
        fresh = []
        for layer in range(LAYERS):
            name = f"h.{layer}"
            qkv = linear(norm(x, f"{name}.ln_1"), f"{name}.attn.c_attn")
            context, seen = attended(qkv, length, caches[layer] if caches else None)
            x = x + linear(context, f"{name}.attn.c_proj")
            hidden = ops.gelu(
                linear(norm(x, f"{name}.ln_2"), f"{name}.mlp.c_fc"), approximate="tanh"
            )
            x = x + linear(hidden, f"{name}.mlp.c_proj")
            fresh.append(seen)
        return [norm(x[-1:], "ln_f") @ ops.transpose(weights["wte.weight"]), *fresh]

    return gpt2


def generate(prompt: list[int], count: int, checks: bool = False) -> list[int]:
    gpt2 = network()
    slots = len(prompt) + count
    caches = np.zeros((LAYERS, 2, HEADS, slots, WIDTH), np.float32)
    tokens, fresh = list(prompt), prompt
    for step in range(count):
        used = len(tokens) - len(fresh)
        inputs = [np.array(fresh), *([np.array(used), *caches] if used else [])]
        if step < 2:
            declared = [f"i64[] in 0..{slots - 1}" if each.ndim == 0 else each for each in inputs]
            graph = assay.trace(gpt2, declared)
            program = assay.compile(graph)
            if checks:
                named = dict(zip(program.inputs, inputs, strict=True))
                print(assay.testing.assert_correct(graph, inputs=named).text.splitlines()[-1])
        scores, *seen = program(*inputs).values()
        caches[..., used : len(tokens), :] = seen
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
