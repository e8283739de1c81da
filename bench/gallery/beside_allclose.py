"""Runs the gallery through `assay check`, and through allclose. Prints Markdown."""

import os
import statistics
import subprocess
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from gallery import Kernel, all_kernels
from usual_test import TOLERANCES, compiled

SHAPES = {"one": "one usual shape", "random": "20 random shapes"}


def usual_rejections(kernel: Kernel) -> set[tuple[str, str]]:
    """A test that crashes, exits or hangs has rejected its kernel at every tolerance."""
    library = compiled(kernel.written())
    found: set[tuple[str, str]] = set()
    for shapes in SHAPES:
        command = [sys.executable, str(Path(__file__).with_name("usual_test.py"))]
        command += [str(library), str(kernel.spec), shapes]
        try:
            words = subprocess.run(
                command, capture_output=True, text=True, timeout=60
            ).stdout.split()
        except subprocess.TimeoutExpired:
            words = []
        found |= {(shapes, each) for each in TOLERANCES if each in words or not words}
    return found


def main() -> None:
    kernels = all_kernels()
    cores = len(os.sched_getaffinity(0))
    with ThreadPoolExecutor(cores) as pool:
        records = list(pool.map(lambda kernel: kernel.check("--threads=1"), kernels))
        # allclose has nothing to run HIP on, and NumPy has no residues.
        compared = [
            kernel
            for kernel in kernels
            if not kernel.file.endswith(".hip") and "mod<" not in kernel.spec.read_text()
        ]
        usual = list(pool.map(usual_rejections, compared))
    failed = {
        k.name for k, record in zip(kernels, records, strict=True) if record["verdict"] == "fail"
    }
    checks = {"`assay check`": [kernel.name in failed for kernel in compared]}
    for shapes, words in SHAPES.items():
        for each in TOLERANCES:
            name = "PyTorch's defaults" if each == "default" else each
            checks[f"allclose at {name}, {words}"] = [(shapes, each) in found for found in usual]
    totals = Counter(bool(kernel.fault) for kernel in compared)
    print(f"| check | wrong ones caught, of {totals[True]} | right rejected, of {totals[False]} |")
    print("| --- | --- | --- |")
    for name, rejected in checks.items():
        counts = Counter(bool(k.fault) for k, no in zip(compared, rejected, strict=True) if no)
        print(f"| {name} | {counts[True]} | {counts[False]} |")
    rest = Counter((bool(k.fault), k.name in failed) for k in kernels if k not in compared)
    print(f"\nIn HIP and on residues, it caught {rest[True, True]} wrong ones", end="")
    print(f" and missed {rest[True, False]}, and passed {rest[False, False]} right ones", end="")
    print(f" and rejected {rest[False, True]}.")
    print("\n| seconds after compilation, on one core | median | slowest | target |")
    print("| --- | --- | --- | --- |")
    for label, wrong in [("a right kernel", False), ("a wrong one, with its shrinking", True)]:
        times = {
            kernel.name: record["check_seconds"]
            for kernel, record in zip(kernels, records, strict=True)
            if bool(kernel.fault) == wrong
        }
        slowest = max(times, key=lambda name: times[name])
        median = statistics.median(times.values())
        print(f"| {label} | {median:.1f} | {times[slowest]:.1f}, `{slowest}` | 10 and 30 |")
    peak = max(record["peak_bytes"] for record in records)
    print(f"\n- The largest process, compilers included, took {peak >> 20} MiB.")
    odd = [
        kernel.name
        for kernel, record in zip(kernels, records, strict=True)
        if record["verdict"] != ("fail" if kernel.fault else "pass")
    ]
    if odd:
        sys.exit(f"assay misjudged {', '.join(odd)}")


if __name__ == "__main__":
    main()
