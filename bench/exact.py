"""Measures products of residues beside FLINT and FFLAS-FFPACK, and prints Markdown.

docs/reference/performance.md gives the method. The one argument is the program built from fgemm.cc.
"""

import argparse
import json
import os
import subprocess
import tempfile
import time
from pathlib import Path

import flint
import numpy as np
from measuring import (
    ASSAY,
    best_environment,
    kernel_seconds,
    median_seconds,
    milliseconds,
    report_of,
    row,
)
from numpy.typing import NDArray

SIZE = 1024
TILE = 64
Matrix = NDArray[np.uint64]


def saved(domain: str, operands: list[Matrix], folder: Path) -> list[str]:
    """Writes the graph and its inputs, and returns the words that name them."""
    inputs = "".join(f"input {name}: {domain}[{SIZE}, {SIZE}]\n" for name in "ab")
    (folder / "graph.assay").write_text(inputs + "c = matmul(a, b)\noutput c\n")
    words = [str(folder / "graph.assay")]
    for name, matrix in zip("ab", operands, strict=True):
        np.save(folder / f"{name}.npy", matrix)
        words += ["--input", f"{name}={folder / name}.npy"]
    return words


def uniform(modulus: int) -> list[Matrix]:
    return list(np.random.default_rng(1).integers(0, modulus, (2, SIZE, SIZE), dtype=np.uint64))


def mostly_vanishing(p: int, digits: int) -> list[Matrix]:
    """No tile is zero or has a unit. Of each 256 products of tiles, all but 25 vanish."""
    random, tiles, low = np.random.default_rng(2), SIZE // TILE, digits // 2 - 1
    operands = []
    for axis, matrix in enumerate(uniform(p**digits)):
        ranks = random.random((tiles, tiles)).argsort(axis=axis)
        powers = np.where(ranks < 5, np.uint64(p**low), np.uint64(p ** (digits - low)))
        scales = np.kron(powers, np.ones((TILE, TILE), np.uint64))
        operands.append(matrix // scales * scales)
    return operands


def fflas_report(program: str, modulus: int, threads: int) -> tuple[float, str]:
    done = subprocess.run(
        [program, str(SIZE), str(modulus)],
        env=best_environment() | {"OPENBLAS_NUM_THREADS": str(threads)},
        capture_output=True,
        check=True,
    )
    report = json.loads(done.stdout)
    return report["median_seconds"], report["about"]


def beside_rivals(domain: str, modulus: int, threads: int, options: argparse.Namespace) -> str:
    operands = uniform(modulus)
    words = saved(domain, operands, options.folder)
    a, b = (flint.nmod_mat(matrix.tolist(), modulus) for matrix in operands)
    flint.ctx.threads = threads
    ours, flints, fflas, about = [], [], [], ""
    for _ in range(options.rounds):
        ours.append(kernel_seconds(words[0], threads, *words[1:]))
        flints.append(median_seconds(lambda: a * b))
        if modulus < 2**26:
            seconds, about = fflas_report(options.fgemm, modulus, threads)
            fflas.append(seconds)
        time.sleep(0.15)  # Threads spin for a while before they sleep.
    report_of(ASSAY, "run", *words, f"--output={options.folder}", "--json=-")
    if flint.nmod_mat(np.load(options.folder / "c.npy").tolist(), modulus) != a * b:
        raise SystemExit(f"assay and FLINT disagree in {domain}")
    cells = [milliseconds(min(ours)), milliseconds(min(flints))]
    cells += [f"{min(flints) / min(ours):.2f} ({3 if fflas else 1.5})"]
    cells += [milliseconds(min(fflas)), f"{min(fflas) / min(ours):.2f} (1)"] if fflas else ["", ""]
    row(f"`{domain}`", threads, *cells)
    return about


def skipping(p: int, digits: int, threads: int, options: argparse.Namespace) -> None:
    domain = f"zp<{p},{digits}>"
    for operands, target in [(mostly_vanishing(p, digits), 5), (uniform(p**digits), 0.95)]:
        words = saved(domain, operands, options.folder)
        dense, sparse = [], []
        for _ in range(options.rounds):
            dense.append(kernel_seconds(words[0], threads, *words[1:], "--rule=cpu.matmul.modular"))
            sparse.append(kernel_seconds(words[0], threads, *words[1:]))
        step = report_of(ASSAY, "run", *words, f"--output={options.folder}", "--json=-")["steps"][0]
        share = step["skip_certificate"]["skipped_terms"] / SIZE**3
        times = [milliseconds(min(each)) for each in [sparse, dense]]
        speed = f"{min(dense) / min(sparse):.2f} ({target})"
        row(f"`{domain}`", threads, f"{share:.1%}", *times, speed)


def checking(domain: str, modulus: int, options: argparse.Namespace) -> None:
    command = [ASSAY, "check", *saved(domain, uniform(modulus), options.folder), "--threads=1"]
    reports = [report_of(*command, "--json=-") for _ in range(options.rounds)]
    test = reports[0]["steps"][0]["randomised_check"]
    full = report_of(*command, "--full-comparison", "--json=-")["check_seconds"]
    seconds = milliseconds(min(report["check_seconds"] for report in reports))
    row(f"`{domain}`", test["rounds"], f"{test['error_probability']:.2g}", seconds, f"{full:.2g} s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("fgemm")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    os.environ["ASSAY_LIBCUDA"] = "none"  # So that `auto` is the CPU.
    thread_counts = sorted({1, len(os.sched_getaffinity(0))})
    padic = [(5, 8), (5, 13), (3, 39)]
    moduli = {f"mod<{n}>": n for n in [251, 65521]} | {f"zp<{p},{n}>": p**n for p, n in padic}
    abouts = {f"FLINT {flint.__FLINT_VERSION__}, through python-flint {flint.__version__}"}
    with tempfile.TemporaryDirectory() as scratch:
        options.folder = Path(scratch)
        row("1024^3 in", "threads", "assay", "FLINT", "speed (target)", "FFLAS", "speed (target)")
        row(*["---"] * 7)
        for domain, modulus in moduli.items():
            abouts |= {beside_rivals(domain, modulus, count, options) for count in thread_counts}
        print()
        row("1024^3 in", "threads", "terms skipped", "as planned", "dense", "speed (target)")
        row(*["---"] * 6)
        for p, digits in padic:
            for threads in thread_counts:
                skipping(p, digits, threads, options)
        print()
        row("checking 1024^3 in", "rounds", "error at most", "1 thread (limit 1 s)", "in full")
        row(*["---"] * 5)
        for domain, modulus in (moduli | {f"mod<{2**63 - 2}>": 2**63 - 2}).items():
            checking(domain, modulus, options)
    print("\n" + "\n".join(f"- {about}" for about in sorted(abouts - {""})))


if __name__ == "__main__":
    main()
