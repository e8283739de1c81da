"""Times a model's `generate()` through `torch.compile` from empty caches, beside eager."""

import itertools
import os
import statistics
import tempfile
import time
from typing import Any

import torch
from measuring import heading, row
from transformers import AutoModelForCausalLM, AutoTokenizer

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
TOKENS = 24


class Clock:
    """A streamer, which is given the prompt and then each new token."""

    def __init__(self) -> None:
        self.times: list[float] = []

    def put(self, _: Any) -> None:
        self.times.append(time.perf_counter())

    def end(self) -> None:
        pass


def generated(label: str, model: Any, prompt: Any) -> list[int]:
    clock = Clock()
    tokens = model.generate(
        **prompt, min_new_tokens=TOKENS, max_new_tokens=TOKENS, do_sample=False, streamer=clock
    )
    gaps = [later - earlier for earlier, later in itertools.pairwise(clock.times)]
    row(label, *(f"{gap:.3g} s" for gap in gaps[:3]), f"{statistics.median(gaps[3:]):.3g} s")
    return list(tokens[0].tolist())


def main() -> None:
    from assay import torch_backend

    model = AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32).eval()
    prompt = AutoTokenizer.from_pretrained(MODEL)(
        "A compiler is a program that", return_tensors="pt"
    )
    heading("SmolLM2-135M in f32", "first token", "second", "third", "median of the rest")
    expected = generated("eager PyTorch", model, prompt)
    with tempfile.TemporaryDirectory() as empty:
        os.environ["ASSAY_CACHE_DIR"] = empty
        model.forward = torch.compile(model.forward, backend=torch_backend.backend, dynamic=True)
        if generated("assay", model, prompt) != expected:
            raise SystemExit("the tokens differ")
    print(f"\nassay checked {len(torch_backend.evidence)} programs.")


if __name__ == "__main__":
    main()
