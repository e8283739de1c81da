"""Measures what checking and starting cost, and how that grows, and prints Markdown."""

import os
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from measuring import (
    ASSAY,
    THREAD_COUNTS,
    heading,
    kernel_seconds,
    milliseconds,
    report_of,
    row,
    with_peak_bytes,
)

ATTENTIONS = {
    "causal": "y = attention(q, k, v, causal=true)\noutput y",
    "with a mask": "y = attention(q, k, v, mask=mask)\noutput y",
    "causal, backward": "y = attention(q, k, v, causal=true)\n"
    "dq, dk, dv = vjp(y, g, wrt=[q, k, v])\noutput dq\noutput dk\noutput dv",
}


def saved(folder: Path, shapes: dict[str, tuple[int, ...]], result: str) -> list[str]:
    """Writes a graph and its inputs, and returns the words that name them."""
    inputs = "".join(f"input {name}: f32{list(shape)}\n" for name, shape in shapes.items())
    (folder / "graph.assay").write_text(f"{inputs}{result}\noutput y\n")
    words = [str(folder / "graph.assay"), "--json=-"]
    random = np.random.default_rng(0)
    for name, shape in shapes.items():
        np.save(folder / f"{name}.npy", random.uniform(-2, 2, shape).astype(np.float32))
        words.append(f"--input={name}={folder / name}.npy")
    return words


def cost_of_checking(threads: int, folder: Path) -> None:
    words = saved(folder, dict.fromkeys("ab", (1024, 1024)), "y = matmul(a, b)")
    kernels, checks, peaks = [], [], []
    for _ in range(3):
        kernels.append(kernel_seconds(words[0], threads, "--cases=3"))
        for _ in range(3):
            report, peak = with_peak_bytes(folder, ASSAY, "check", *words, f"--threads={threads}")
            checks.append(report["check_seconds"])
            peaks.append(peak)
    seconds, peak, tensors = min(checks), max(peaks), 3 * 1024 * 1024 * 4
    times = f"{milliseconds(seconds)}, {seconds / min(kernels):.1f} times the kernel"
    row("checking every element of matmul 1024^3", threads, times, "5 times")
    memory = f"{peak / 2**20:.0f} MiB, {peak / tensors:.1f} times the tensors"
    row("its process's peak memory", threads, memory, "6 times")


def cached_run(threads: int, folder: Path) -> None:
    shapes: dict[str, tuple[int, ...]] = {"x": (16, 64), "w": (64, 64), "b": (64,)}
    words = saved(folder, shapes, "y = softmax(gelu(matmul(x, w) + b))")
    times = []
    for _ in range(31):
        start = time.perf_counter()
        report_of(ASSAY, "run", *words, f"--threads={threads}", f"--output={folder}")
        times.append(time.perf_counter() - start)
    row("a cached `assay run`, whole", threads, milliseconds(statistics.median(times[1:])), "50 ms")


def of_layers(folder: Path, count: int) -> list[str]:
    layers = [f"x{i + 1} = layer_norm(x{i} + gelu(matmul(x{i}, w) / 8))" for i in range(count)]
    shapes: dict[str, tuple[int, ...]] = {"x0": (16, 64), "w": (64, 64)}
    return ["check", *saved(folder, shapes, "\n".join([*layers, f"y = x{count}"]))]


def of_elements(folder: Path, count: int) -> list[str]:
    return ["check", *saved(folder, {"x": (count // 1000, 1000)}, "y = softmax(gelu(x))")]


def of_lowerings(folder: Path, count: int) -> list[str]:
    entries = []
    for i in range(count):
        spec = f"input x: f32[64]\ny = x * {i + 2}\noutput y\n"
        body = f"for (int i = 0; i < 64; ++i) y[i] = x[i] * {i + 2};"
        (folder / f"{i}.assay").write_text(spec)
        (folder / f"{i}.c").write_text(f"void launch(const float* x, float* y) {{ {body} }}\n")
        entries.append(f'[[lowering]]\nid = "k{i}"\nspec = "{i}.assay"\nkernel = "{i}.c"\n')
    (folder / "assay.toml").write_text("".join(entries))
    return ["gate", str(folder / "assay.toml"), "--afresh", "--json=-"]


GROWING: list[tuple[str, Callable[[Path, int], list[str]], int]] = [
    ("`assay check`, layers in a graph", of_layers, 100),
    ("`assay check`, elements in a tensor", of_elements, 1_000_000),
    ("`assay gate`, lowerings", of_lowerings, 10),
]


def growth(folder: Path) -> None:
    heading("command and size", "usual", "time, memory", "at ten times that", "growth")
    for label, prepare, usual in GROWING:
        figures = []
        for count in (1000 if usual > 1000 else 2, usual, 10 * usual):  # The first fills the cache.
            words = prepare(folder, count)
            start = time.perf_counter()
            peak = with_peak_bytes(folder, ASSAY, *words)[1]
            figures.append((time.perf_counter() - start, peak))
        shown = [f"{seconds:.2f} s, {peak / 2**20:.0f} MiB" for seconds, peak in figures[1:]]
        ratios = ", ".join(f"{b / a:.1f}" for a, b in zip(*figures[1:], strict=True))
        row(label, f"{usual:,}", *shown, ratios)


def temporaries_of_attention(folder: Path) -> None:
    lengths = [2048, 4096, 8192, 16384]
    heading("temporaries, one head of 64", *[f"{length} tokens" for length in lengths])
    for name, term in ATTENTIONS.items():
        sizes = []
        for length in lengths:
            inputs = "".join(f"input {x}: f32[1, {length}, 64] in -2..2\n" for x in "qkvg")
            graph = folder / "attention.assay"
            graph.write_text(f"{inputs}input mask: bool[{length}]\n{term}\n")
            sizes.append(report_of(ASSAY, "plan", str(graph), "--json=-")["temporary_bytes"])
        row(name, *[f"{size / 1024:,.0f} KiB" for size in sizes])


def main() -> None:
    os.environ["ASSAY_LIBCUDA"] = os.environ["ASSAY_LIBAMDHIP"] = "none"  # So `auto` is the CPU.
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        heading("cost", "threads", "measured", "limit")
        for threads in THREAD_COUNTS:
            cost_of_checking(threads, folder)
        cached_run(THREAD_COUNTS[-1], folder)
        for table in (growth, temporaries_of_attention):
            print()
            table(folder)


if __name__ == "__main__":
    main()
