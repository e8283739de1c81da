"""Times SmolLM2-135M at 8 and 4 bits, on the same blocks, beside llama.cpp. Prints Markdown."""

import argparse
import json
import os
import re
import shutil
import tempfile
import time
from pathlib import Path
from typing import Any

import gguf
import numpy as np
import smollm
from huggingface_hub import hf_hub_download
from measuring import THREAD_COUNTS, best_environment, heading, median_seconds, output_of, row

TOKENS = 128
PROMPT = "A compiler is a program that"


def write_gguf(path: Path, weights: dict[str, Any], wanted: str) -> None:
    config, words = (
        json.loads(Path(hf_hub_download(smollm.MODEL, name)).read_text())
        for name in ("config.json", "tokenizer.json")
    )
    out = gguf.GGUFWriter(path, "llama")
    out.add_block_count(smollm.LAYERS)
    out.add_context_length(smollm.POSITIONS)
    out.add_embedding_length(config["hidden_size"])
    out.add_feed_forward_length(config["intermediate_size"])
    out.add_head_count(smollm.HEADS)
    out.add_head_count_kv(smollm.GROUPS)
    out.add_rope_freq_base(smollm.THETA)
    out.add_layer_norm_rms_eps(config["rms_norm_eps"])
    out.add_tokenizer_model("gpt2")
    out.add_tokenizer_pre("smollm")
    vocabulary, merges = words["model"]["vocab"], words["model"]["merges"]
    out.add_token_list(sorted(vocabulary, key=vocabulary.get))
    out.add_token_merges([each if isinstance(each, str) else " ".join(each) for each in merges])
    out.add_bos_token_id(config["bos_token_id"])
    out.add_eos_token_id(config["eos_token_id"])
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, smollm.LAYERS)
    for name, stored in weights.items():
        rows = stored
        if name.endswith(("q_proj.weight", "k_proj.weight")):
            # llama.cpp turns neighbouring features, where the published model turns two halves.
            rows = stored.reshape(-1, 2, smollm.WIDTH // 2, stored.shape[1]).swapaxes(1, 2)
        kind = smollm.FORMATS[smollm.format_of(name, wanted)] if stored.ndim == 2 else None
        own = str(names.get_name(name, [".weight"]))
        out.add_tensor(own, rows.reshape(stored.shape), raw_dtype=kind)
    out.write_header_to_file()
    out.write_kv_data_to_file()
    out.write_tensors_to_file()
    out.close()


def from_llama(tool: str, model: Path, *words: object) -> str:
    return output_of(f"llama-{tool}", "-m", model, *words, environment=best_environment())


def unused_instructions(model: Path) -> list[str]:
    """Those that this processor has and llama.cpp's kernels were built without."""
    flags = {"avx2": "AVX2", "avx_vnni": "AVX_VNNI", "avx512f": "AVX512"}
    flags |= {"avx512_vnni": "AVX512_VNNI", "asimddp": "DOTPROD", "i8mm": "MATMUL_INT8"}
    with tempfile.NamedTemporaryFile("r") as log:
        from_llama("completion", model, "-n", 1, "-p", PROMPT, "-no-cnv", "--log-file", log.name)
        built_with = re.findall(r"(\w+) = 1", next(x for x in log if "system_info" in x))
    present = Path("/proc/cpuinfo").read_text().split()
    return [name for flag, name in flags.items() if flag in present and name not in built_with]


def their_rates(model: Path, threads: int) -> list[float]:
    """Tokens a second for a prompt and after it, at the best of its settings. A build with a BLAS
    uses that for batches of 32 or more.
    """
    runs = []
    for work in (f"-p {TOKENS} -n 0 -ub 28,{TOKENS}", f"-p 0 -n {TOKENS}"):
        flags = f"{work} -t {threads} -fa 0,1 -r 1 -o json".split()
        runs += json.loads(from_llama("bench", model, *flags))
    return [max(run["avg_ts"] for run in runs if run[part]) for part in ("n_prompt", "n_gen")]


def our_rates(writer: smollm.Writer) -> list[float]:
    tokens = np.random.default_rng(0).integers(49152, size=TOKENS).tolist()
    prompt = median_seconds(lambda: writer.scores(tokens, 0), least_runs=2)
    start = time.perf_counter()
    for used, token in enumerate(tokens, 1):
        writer.scores([token], used)
    return [TOKENS / prompt, TOKENS / (time.perf_counter() - start)]


def read_rate(count: int, threads: int) -> float:
    """Bytes a second, for a loop that only reads so many."""
    import torch

    torch.set_num_threads(threads)
    floats = torch.ones(count // 4)
    return count / median_seconds(floats.sum, 0.2)


def shared_tokens(writer: smollm.Writer, model: Path, count: int = 16) -> int:
    """How many they write alike. Two roundings part ways at the first near tie."""
    words = smollm.tokenizer()
    ours = writer.generate(words.encode(PROMPT), count)
    text = from_llama("simple", model, "-n", count, PROMPT)
    return len(os.path.commonprefix([ours, words.encode(text.split(PROMPT, 1)[1])]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    rounds = parser.parse_args().rounds
    if shutil.which("llama-bench") is None:
        print("SmolLM2 was not measured: that needs llama.cpp, or micromamba to install it.")
        return
    parts = [(f"{part}, tokens a second", "llama.cpp", "speed") for part in ("prompt", "then")]
    heading("SmolLM2-135M", "threads", *parts[0], *parts[1], "of bandwidth")
    notes = []
    for wanted in smollm.FORMATS:
        weights = smollm.quantised_weights(wanted)
        size = sum(each.nbytes for each in weights.values())
        with tempfile.TemporaryDirectory() as scratch:
            write_gguf(model := Path(scratch) / "model.gguf", weights, wanted)
            for threads in THREAD_COUNTS:
                writer = smollm.Writer(weights, wanted, TOKENS + 1, threads)
                turns = [
                    [*our_rates(writer), *their_rates(model, threads), read_rate(size, threads)]
                    for _ in range(rounds)
                ]
                prompt, token, their_prompt, their_token, peak = np.max(turns, axis=0)
                cells = [
                    cell
                    for ours, theirs in ((prompt, their_prompt), (token, their_token))
                    for cell in (f"{ours:.0f}", f"{theirs:.0f}", f"{ours / theirs:.2f}")
                ]
                row(wanted.upper(), threads, *cells, f"{token * size / peak:.0%}")
            notes.append(f"- {wanted.upper()}: {shared_tokens(writer, model)} of 16 tokens alike")
            unused = unused_instructions(model)
    notes.append(f"- llama.cpp is {shutil.which('llama-bench')}")
    if unused:
        notes.append(
            f"- **These speeds do not count:** it was built without {', '.join(unused)}, which "
            "this processor has. Put a build for this processor on the PATH."
        )
    print("", *notes, sep="\n")


if __name__ == "__main__":
    main()
