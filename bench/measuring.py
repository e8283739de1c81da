"""What the benchmarks share: calling assay, and printing rows of Markdown."""

import json
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[1]
ASSAY = str(ROOT / "build" / "bin" / "assay")
THREAD_COUNTS = sorted({1, len(os.sched_getaffinity(0))})


def best_environment() -> dict[str, str]:
    """Lets OpenBLAS pick its own kernels, and spares everyone fresh pages on every call."""
    kept = {key: value for key, value in os.environ.items() if not key.startswith("OPENBLAS_")}
    return kept | dict.fromkeys(["MALLOC_MMAP_THRESHOLD_", "MALLOC_TRIM_THRESHOLD_"], str(2**31))


def median_seconds(run: Callable[[], object], seconds: float = 0.4, least_runs: int = 5) -> float:
    """After a quarter of that time to warm up. The defaults are those of `assay bench`."""
    times: list[float] = []
    for span, least in [(seconds / 4, 0), (seconds, least_runs)]:
        times = []
        end = time.perf_counter() + span
        while time.perf_counter() < end or len(times) < least:
            start = time.perf_counter()
            run()
            times.append(time.perf_counter() - start)
    return statistics.median(times)


def output_of(*command: object, environment: dict[str, str] | None = None) -> str:
    words = list(map(str, command))
    done = subprocess.run(words, capture_output=True, text=True, env=environment, check=False)
    if done.returncode != 0:
        sys.exit(f"{' '.join(words)} failed:\n{done.stderr[-2000:]}")
    return done.stdout


def report_of(*command: str) -> dict[str, Any]:
    report: dict[str, Any] = json.loads(output_of(*command))
    return report


def with_peak_bytes(folder: Path, *command: str) -> tuple[dict[str, Any], int]:
    # GNU time, since a child of this process would inherit its high-water mark.
    report = report_of("/usr/bin/time", "--format=%M", f"--output={folder / 'peak'}", *command)
    return report, int((folder / "peak").read_text()) * 1024


def kernel_seconds(graph: str, threads: int, *flags: str) -> float:
    report = report_of(ASSAY, "bench", graph, *flags, f"--threads={threads}", "--json=-")
    return float(report["median_seconds"])


def row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def heading(*cells: object) -> None:
    row(*cells)
    row(*["---"] * len(cells))


def milliseconds(seconds: float) -> str:
    return f"{seconds * 1e3:.3g} ms"
