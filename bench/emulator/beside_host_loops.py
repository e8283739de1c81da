"""Times three kernels under `assay exec`, with all checks on, beside -O2 loops. Prints Markdown."""

import argparse
import os
import statistics
import tempfile
from pathlib import Path

from beside_oclgrind import BUILD, HERE, find_nvcc
from measuring import output_of

KERNELS = {
    "tiled matmul 512^3": ("matmul", 512),
    "5x5 stencil, 1024^2": ("stencil", 1024),
    "`1.5 x + y`, 2048^2": ("scaled_sum", 2048),
}


def measure(program: Path, name: str, size: int, cores: list[int]) -> tuple[float, float]:
    """Seconds for the host's loops, and for the launch."""
    pinned = ["taskset", "-c", ",".join(map(str, cores))]
    host, launch = output_of(
        *pinned, BUILD.resolve() / "bin" / "assay", "exec", "--", program, name, str(size)
    ).split()
    return float(host), float(launch)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=7)
    rounds = parser.parse_args().rounds
    nvcc = find_nvcc()
    cores = sorted(os.sched_getaffinity(0))[:2]
    if nvcc is None or len(cores) < 2:
        print("The emulator was not measured: that needs nvcc and two cores.")
        return
    print("| checks on | host loops | one core | times as slow | two cores | speed-up |")
    print("| --- | --- | --- | --- | --- | --- |")
    ratios, gains = [], []
    with tempfile.TemporaryDirectory() as scratch:
        program = Path(scratch) / "loops"
        output_of(nvcc, "-O2", "-cudart=shared", "-arch=sm_80", HERE / "loops.cu", "-o", program)
        for label, (name, size) in KERNELS.items():
            runs = [
                (*measure(program, name, size, cores[:1]), measure(program, name, size, cores)[1])
                for _ in range(rounds)
            ]
            host, one, two = map(min, zip(*runs, strict=True))
            ratios.append(one / host)
            gains.append(one / two)
            print(
                f"| {label} | {host * 1e3:.1f} ms | {one * 1e3:.1f} ms | {one / host:.1f} "
                f"| {two * 1e3:.1f} ms | {one / two:.2f} |"
            )
    ratio, gain = statistics.geometric_mean(ratios), statistics.geometric_mean(gains)
    print(f"| geometric mean (target) | | | {ratio:.1f} (6) | | {gain:.2f} (1.6) |")
    print(f"\n- The least of {rounds} fresh processes each. Every element was the host's.")


if __name__ == "__main__":
    main()
