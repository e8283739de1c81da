"""Measures the check, the memory and the speed of MiniLM at 128 tokens, and prints Markdown."""

import os
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import assay
import minilm
import numpy as np
import onnxruntime
from run import ASSAY, milliseconds, report_of, row, with_peak_bytes

ROUNDS = 5


def median_seconds(call: Callable[[], object]) -> float:
    times = []
    for _ in range(12):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    time.sleep(0.15)  # Its threads spin for a while before they sleep.
    return statistics.median(times[2:])


def compare(model: str, inputs: dict[str, object], threads: int) -> None:
    dims = {"batch_size": 1, "sequence_length": minilm.TOKENS}
    program = assay.compile(model, backend="cpu", dims=dims, threads=threads)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(model, options)
    rounds = [
        (
            median_seconds(lambda: program(**inputs)),
            median_seconds(lambda: session.run(None, inputs)),
        )
        for _ in range(ROUNDS)
    ]
    ours, theirs = map(min, zip(*rounds, strict=True))
    speed = f"{theirs / ours:.2f} times the speed of ONNX Runtime's {milliseconds(theirs)}"
    row(f"a call on {threads} of the cores", f"{milliseconds(ours)}, {speed}", "")


def main() -> None:
    model = minilm.model_file()
    inputs = minilm.inputs_for("A false pass is the worst bug that a checker can have. " * 12)
    row("MiniLM at 128 tokens", "measured", "limit")
    row(*["---"] * 3)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        os.environ["ASSAY_CACHE_DIR"] = str(folder / "cache")
        words = [model, "--backend=cpu", "--json=-"]
        for name, array in inputs.items():
            np.save(folder / f"{name}.npy", array)
            words.append(f"--input={name}={folder / name}.npy")
        for label, limit in [("a full check, with an empty cache", ""), ("once compiled", "30 s")]:
            start = time.perf_counter()
            report_of(ASSAY, "check", *words)
            row(label, f"{time.perf_counter() - start:.1f} s", limit)
        for label in [
            "peak memory of the first run, which checks designed inputs",
            "of later ones",
        ]:
            report, peak = with_peak_bytes(folder, ASSAY, "run", *words, f"--output={folder}")
            share = (peak - report["temporary_bytes"]) / os.path.getsize(model)
            limit = "1.5 times" if "later" in label else ""
            row(
                label,
                f"{peak / 2**20:.0f} MiB: the activations, and {share:.2f} times the weights",
                limit,
            )
        for threads in sorted({1, len(os.sched_getaffinity(0))}):
            compare(model, dict(inputs), threads)
    print(f"\n- ONNX Runtime {onnxruntime.__version__}")


if __name__ == "__main__":
    main()
