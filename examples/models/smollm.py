"""SmolLM2 writes text greedily, with GGUF's 8-bit or 4-bit weights and a KV cache that stays put.

python smollm.py "A compiler is a program that" --format q4_0
"""

import argparse
from collections.abc import Callable
from typing import Any

import assay
import gguf
import ml_dtypes  # noqa: F401  (it gives NumPy the bfloat16 of the file)
import numpy as np
from assay import Tensor, ops
from huggingface_hub import hf_hub_download
from safetensors.numpy import load_file
from transformers import PreTrainedTokenizerFast

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
LAYERS, HEADS, GROUPS, WIDTH, POSITIONS, THETA = 30, 9, 3, 64, 2048, 100_000
EMBEDDING = "model.embed_tokens.weight"
FORMATS = {"q8_0": gguf.GGMLQuantizationType.Q8_0, "q4_0": gguf.GGMLQuantizationType.Q4_0}


def format_of(name: str, wanted: str) -> str:
    """As llama.cpp's own quantiser chooses for this model."""
    return "q8_0" if name == EMBEDDING else wanted


def quantised_weights(wanted: str) -> dict[str, Any]:
    weights = load_file(hf_hub_download(MODEL, "model.safetensors"))
    for name, stored in weights.items():
        floats = stored.astype(np.float32)
        kind = FORMATS[format_of(name, wanted)]
        weights[name] = gguf.quantize(floats, kind) if floats.ndim == 2 else floats
    return weights


def network(weights: dict[str, Any], wanted: str) -> Callable[..., dict[str, Tensor]]:
    angles = np.outer(np.arange(POSITIONS), THETA ** (-np.arange(0, WIDTH, 2) / WIDTH))[:, None]
    cosines, sines = np.cos(angles).astype(np.float32), np.sin(angles).astype(np.float32)

    def linear(x: Tensor, *names: str) -> Any:
        rows = [weights[name] for name in names]
        dot = getattr(ops, f"{format_of(names[0], wanted)}_dot")
        return dot(x, np.concatenate(rows) if len(rows) > 1 else rows[0])

    def attended(qkv: Tensor, turn: list[Tensor], places: Tensor, cache: Tensor) -> tuple[Any, Any]:
        """The context, and the cache with these tokens' keys and values."""
        heads = ops.reshape(qkv, shape=[qkv.shape[0], HEADS + 2 * GROUPS, WIDTH])
        turned = ops.rotary(heads[:, : HEADS + GROUPS], *turn)
        fresh = ops.concat(turned[:, HEADS:], heads[:, HEADS + GROUPS :], axis=1)
        cache = ops.index_copy(cache, places, fresh)
        seen = ops.transpose(cache, perm=[1, 0, 2])
        keys, values, queries = seen[:GROUPS], seen[GROUPS:], turned[:, :HEADS]
        if isinstance(qkv.shape[0], int):  # One token: the heads of a group stand for its queries.
            context = ops.attention(ops.reshape(queries, shape=[GROUPS, -1, WIDTH]), keys, values)
        else:
            queries = ops.transpose(queries, perm=[1, 0, 2])
            context = ops.attention(queries, keys, values, causal=True)
            context = ops.transpose(context, perm=[1, 0, 2])
        return ops.reshape(context, shape=[qkv.shape[0], HEADS * WIDTH]), cache

    def smollm(tokens: Tensor, *caches: Tensor) -> dict[str, Tensor]:
        """The tokens are a whole prompt or one more, and take the caches' last slots."""
        places = ops.arange(tokens.shape[0]) + (caches[0].shape[0] - tokens.shape[0])
        turn = [ops.take(table, places) for table in (cosines, sines)]
        x = ops.q8_0_dequantize(ops.take(weights[EMBEDDING], tokens))
        for layer, cache in enumerate(caches):
            name = f"model.layers.{layer}"
            normed = ops.rms_norm(x, weights[f"{name}.input_layernorm.weight"])
            qkv = linear(normed, *(f"{name}.self_attn.{each}_proj.weight" for each in "qkv"))
            context, filled = attended(qkv, turn, places, cache)
            assay.overwrite(cache, filled)
            x = x + linear(context, f"{name}.self_attn.o_proj.weight")
            normed = ops.rms_norm(x, weights[f"{name}.post_attention_layernorm.weight"])
            gate = ops.silu(linear(normed, f"{name}.mlp.gate_proj.weight"))
            hidden = gate * linear(normed, f"{name}.mlp.up_proj.weight")
            x = x + linear(hidden, f"{name}.mlp.down_proj.weight")
        return {"scores": linear(ops.rms_norm(x[-1:], weights["model.norm.weight"]), EMBEDDING)}

    return smollm


class Writer:
    """One program reads a prompt of any length, and one each token after it."""

    def __init__(
        self, weights: dict[str, Any], wanted: str, slots: int, threads: int | None = None
    ) -> None:
        smollm, last = network(weights, wanted), len(weights[EMBEDDING]) - 1
        self.caches = np.zeros((LAYERS, slots, 2 * GROUPS, WIDTH), np.float32)
        self.prompt, self.token = (
            assay.compile(
                smollm,
                inputs=[f"i64[{count}] in 0..{last}", *[f"f32[T, {2 * GROUPS}, {WIDTH}]"] * LAYERS],
                dims={"T": (1, slots)},
                freeze=True,
                in_place=True,
                threads=threads,
            )
            for count in ("T", 1)
        )

    def scores(self, fresh: list[int], used: int) -> Any:
        program = self.token if used else self.prompt
        return program(np.array(fresh), *self.caches[:, : used + len(fresh)])["scores"][0]

    def generate(self, prompt: list[int], count: int) -> list[int]:
        tokens, fresh = list(prompt), prompt
        for _ in range(count):
            fresh = [int(self.scores(fresh, len(tokens) - len(fresh)).argmax())]
            tokens += fresh
        return tokens[len(prompt) :]


def tokenizer() -> Any:
    return PreTrainedTokenizerFast(tokenizer_file=hf_hub_download(MODEL, "tokenizer.json"))


def main() -> None:
    parser = argparse.ArgumentParser(description="SmolLM2 writes text with quantised weights.")
    parser.add_argument("prompt")
    parser.add_argument("--tokens", type=int, default=20)
    parser.add_argument("--format", choices=FORMATS, default="q8_0")
    options = parser.parse_args()
    words = tokenizer()
    prompt = words.encode(options.prompt)
    if not 0 < len(prompt) <= POSITIONS - options.tokens:
        parser.error(f"it needs a prompt, and takes {POSITIONS} tokens in all")
    writer = Writer(quantised_weights(options.format), options.format, len(prompt) + options.tokens)
    print(options.prompt + words.decode(writer.generate(prompt, options.tokens)))


if __name__ == "__main__":
    main()
