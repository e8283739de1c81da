"""Measures assay beside its rivals, and prints Markdown. docs/performance.md gives the method."""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
from workloads import ATTENTIONS, TRAINING, TRAINING_STEP, WORKLOADS, Workload

HERE = Path(__file__).resolve().parent
ASSAY = str(HERE.parent / "build" / "bin" / "assay")


def best_environment() -> dict[str, str]:
    """Lets OpenBLAS pick its own kernels, and spares PyTorch fresh pages on every call."""
    kept = {key: value for key, value in os.environ.items() if not key.startswith("OPENBLAS_")}
    return kept | dict.fromkeys(["MALLOC_MMAP_THRESHOLD_", "MALLOC_TRIM_THRESHOLD_"], str(2**31))


class Rival:
    """A rival's process. It sleeps while anything else is measured."""

    def __init__(self, name: str) -> None:
        self.about = f"{name}: not run"
        self.process = subprocess.Popen(
            [sys.executable, HERE / "rivals.py", name],
            env=best_environment(),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )

    def seconds(self, workload: str, threads: int) -> float:
        assert self.process.stdin and self.process.stdout
        print(json.dumps([workload, threads]), file=self.process.stdin, flush=True)
        report = json.loads(self.process.stdout.readline())
        self.about = report["about"]
        time.sleep(0.15)  # Its threads spin for a while before they sleep.
        return float(report["median_seconds"])


def report_of(*command: str) -> dict[str, Any]:
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        sys.exit(f"{' '.join(command)} failed:\n{done.stderr}")
    report: dict[str, Any] = json.loads(done.stdout)
    return report


def saved(workload: Workload, folder: Path) -> list[str]:
    """Writes the graph and its inputs, and returns the words that name them."""
    (folder / "graph.assay").write_text(workload.graph())
    words = [str(folder / "graph.assay")]
    for name, array in workload.arrays().items():
        np.save(folder / f"{name}.npy", array)
        words += ["--input", f"{name}={folder / name}.npy"]
    return words


def kernel_seconds(graph: str, threads: int, *flags: str) -> float:
    report = report_of(ASSAY, "bench", graph, *flags, f"--threads={threads}", "--json=-")
    return float(report["median_seconds"])


def row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def milliseconds(seconds: float) -> str:
    return f"{seconds * 1e3:.3g} ms"


def compare(name: str, threads: int, rounds: int, folder: Path, rivals: dict[str, Rival]) -> None:
    workload = WORKLOADS[name]
    graph = saved(workload, folder)[0]
    times: dict[str, list[float]] = {"assay": [], "torch": []}
    if workload.numpy:
        times["numpy"] = []
    for _ in range(rounds):
        times["assay"].append(kernel_seconds(graph, threads))
        for rival in sorted(times.keys() - {"assay"}):
            times[rival].append(rivals[rival].seconds(name, threads))
    best = {who: min(seconds) for who, seconds in times.items()}
    speed = min(best["torch"], best.get("numpy", np.inf)) / best["assay"]
    shown = [milliseconds(best[who]) if who in best else "" for who in ["assay", "numpy", "torch"]]
    row(name, threads, *shown, f"{speed:.2f}", workload.target or "")


def compare_training(threads: int, rounds: int, folder: Path, torch: Rival) -> None:
    """PyTorch counts with the faster of two forms: every expert on every token, or routed."""
    import train

    graph, state = TRAINING / "step.assay", folder / "state.safetensors"
    dims = train.dims_of(graph)
    train.save(train.first_state(dims) | {"tokens": train.batch(dims, 1)}, state)
    ours, theirs = [], []
    for _ in range(rounds):
        ours.append(kernel_seconds(str(graph), threads, f"--weights={state}"))
        theirs += [torch.seconds(TRAINING_STEP + form, threads) for form in ["", ", routed"]]
    shown = [milliseconds(min(ours)), "", milliseconds(min(theirs))]
    row(TRAINING_STEP, threads, *shown, f"{min(theirs) / min(ours):.2f}", 1)


def with_peak_bytes(folder: Path, *command: str) -> tuple[dict[str, Any], int]:
    # GNU time, since a child of this process would inherit its high-water mark.
    report = report_of("/usr/bin/time", "--format=%M", f"--output={folder / 'peak'}", *command)
    return report, int((folder / "peak").read_text()) * 1024


def memory_of_attention(folder: Path) -> None:
    lengths = [2048, 4096, 8192, 16384]
    row("peak memory, one head of 64", *[f"{length} tokens" for length in lengths])
    row(*["---"] * (1 + len(lengths)))
    for name, term in ATTENTIONS.items():
        peaks = []
        for length in lengths:
            inputs = "".join(f"input {x}: f32[1, {length}, 64] in -2..2\n" for x in "qkvg")
            graph = folder / "attention.assay"
            graph.write_text(f"{inputs}input mask: bool[{length}]\n{term}\n")
            command = [ASSAY, "bench", str(graph), "--json=-"]
            report_of(*command)  # So that the compiler and the check are not measured.
            peaks.append(f"{with_peak_bytes(folder, *command)[1] / 2**20:.0f} MiB")
        row(name, *peaks)


def cost_of_checking(threads: int, rounds: int, folder: Path) -> None:
    words = saved(WORKLOADS["matmul 1024^3"], folder)
    command = [ASSAY, "check", *words, f"--threads={threads}", "--json=-"]
    kernels, checks, peaks = [], [], []
    for _ in range(rounds):
        kernels.append(kernel_seconds(words[0], threads))
        for _ in range(3):
            report, peak = with_peak_bytes(folder, *command)
            checks.append(report["check_seconds"])
            peaks.append(peak)
    seconds, peak, tensors = min(checks), max(peaks), 3 * 1024 * 1024 * 4
    times = f"{milliseconds(seconds)}, {seconds / min(kernels):.1f} times the kernel"
    row("checking every element of matmul 1024^3", threads, times, "10 times")
    memory = f"{peak / 2**20:.0f} MiB, {peak / tensors:.1f} times the tensors"
    row("its process's peak memory", threads, memory, "6 times")


def cached_run(threads: int, folder: Path) -> None:
    shapes = {"x": (16, 64), "w": (64, 64), "b": (64,)}
    words = saved(Workload(shapes, "softmax(gelu(matmul(x, w) + b))", ""), folder)
    command = [ASSAY, "run", *words, f"--threads={threads}", f"--output={folder}", "--json=-"]
    times = []
    for _ in range(31):
        start = time.perf_counter()
        report_of(*command)
        times.append(time.perf_counter() - start)
    row("a cached `assay run`, whole", threads, milliseconds(statistics.median(times[1:])), "50 ms")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="only the workloads whose names hold this")
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    os.environ["ASSAY_LIBCUDA"] = "none"  # So that `auto` is the CPU.
    thread_counts = sorted({1, len(os.sched_getaffinity(0))})
    rivals = {name: Rival(name) for name in ["numpy", "torch"]}
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        row("work (f32)", "threads", "assay", "NumPy", "PyTorch", "speed", "target")
        row(*["---"] * 7)
        for name in [name for name in WORKLOADS if options.only in name]:
            for threads in thread_counts:
                compare(name, threads, options.rounds, folder, rivals)
        for threads in thread_counts if options.only in TRAINING_STEP else []:
            compare_training(threads, options.rounds, folder, rivals["torch"])
        if options.only in "memory of attention":
            print()
            memory_of_attention(folder)
        print()
        row("cost", "threads", "measured", "limit")
        row(*["---"] * 4)
        for threads in thread_counts:
            cost_of_checking(threads, options.rounds, folder)
        cached_run(thread_counts[-1], folder)
        ours = report_of(ASSAY, "plan", str(folder / "graph.assay"), "--json=-")
    print(f"\n- assay {ours['assay']['version']}, {ours['target']}, {ours['toolchain']}")
    for rival in rivals.values():
        print(f"- {rival.about}")
        rival.process.communicate()


if __name__ == "__main__":
    main()
