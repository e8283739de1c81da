"""Measures what MiniLM at 128 tokens costs before its first result, and prints Markdown."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from measuring import ASSAY, heading, report_of, row, with_peak_bytes
from networks import minilm_file, minilm_in_torch, minilm_inputs


def by_assay() -> Callable[[], Any]:
    import assay

    model, inputs = minilm_file(), minilm_inputs()
    dims = {"batch_size": 1, "sequence_length": 128}
    return lambda: assay.compile(model, backend="cpu", dims=dims)(**inputs)


def by_inductor() -> Callable[[], Any]:
    import torch

    torch.set_grad_enabled(False)
    model, inputs = minilm_in_torch(), map(torch.from_numpy, minilm_inputs().values())
    return lambda: torch.compile(model, dynamic=False)(*inputs)


COMPILERS = {
    "`assay.compile` and a call, checked on generated inputs": by_assay,
    "`torch.compile` with Inductor and a call, unchecked": by_inductor,
}


def seconds_of(work: Callable[[], Any]) -> str:
    start = time.perf_counter()
    work()
    return f"{time.perf_counter() - start:.1f} s"


def in_a_fresh_process(label: str) -> str:
    with tempfile.TemporaryDirectory() as empty:
        caches = dict.fromkeys(["ASSAY_CACHE_DIR", "TORCHINDUCTOR_CACHE_DIR", "TMPDIR"], empty)
        command = [sys.executable, __file__, label]
        return subprocess.check_output(command, env=os.environ | caches, text=True).strip()


def main() -> None:
    heading("MiniLM at 128 tokens, with empty caches", "measured")
    for label in COMPILERS:
        row(label, in_a_fresh_process(label))
    model = minilm_file()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        os.environ["ASSAY_CACHE_DIR"] = str(folder / "cache")
        words = [model, "--backend=cpu", "--json=-"]
        for name, array in minilm_inputs().items():
            np.save(folder / f"{name}.npy", array)
            words.append(f"--input={name}={folder / name}.npy")
        for label in ["`assay check` of every element, on given inputs", "again, once compiled"]:
            row(label, seconds_of(lambda: report_of(ASSAY, "check", *words)))
        for label in ["peak memory of the first `assay run`", "of later ones"]:
            report, peak = with_peak_bytes(folder, ASSAY, "run", *words, f"--output={folder}")
            share = (peak - report["temporary_bytes"]) / os.path.getsize(model)
            row(
                label, f"{peak / 2**20:.0f} MiB: the activations, and {share:.2f} times the weights"
            )


if __name__ == "__main__":
    print(seconds_of(COMPILERS[sys.argv[1]]())) if sys.argv[1:] else main()
