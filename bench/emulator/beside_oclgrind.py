"""Times one tiled matmul, with all checks on, under `assay exec` and Oclgrind. Prints Markdown."""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from measuring import output_of

HERE = Path(__file__).resolve().parent
BUILD = Path(os.environ.get("ASSAY_BUILD", HERE.parents[1] / "build"))
OCLGRIND = ["oclgrind", "--data-races", "--uninitialized"]
SIZE = 128


def run(*command: str | Path) -> subprocess.CompletedProcess[str]:
    return subprocess.run(command, cwd=HERE, capture_output=True, text=True, check=False)


def find_nvcc() -> str | None:
    toolkit = os.environ.get("CUDA_HOME", "/usr/local/cuda")
    return shutil.which("nvcc") or shutil.which("nvcc", path=f"{toolkit}/bin")


def commands(nvcc: str, folder: Path, *defines: str) -> dict[str, list[str | Path]]:
    """Builds both programs, and returns the command that runs each under its checker."""
    cuda, opencl = folder / "cuda", folder / "opencl"
    output_of(nvcc, "-O2", "-cudart=shared", "-arch=sm_80", *defines, HERE / "host.cu", "-o", cuda)
    output_of("g++", "-O2", "-x", "c++", HERE / "host.cu", "-lOpenCL", "-o", opencl)
    options = ["--build-options", *defines] if defines else []
    return {
        "assay": [BUILD.resolve() / "bin" / "assay", "exec", "--", cuda],
        "Oclgrind": [*OCLGRIND, *options, opencl],
    }


def measure(command: list[str | Path]) -> tuple[float, float]:
    """Seconds for the launch, and for the whole command."""
    start = time.perf_counter()
    done = run(*command, str(SIZE))
    whole = time.perf_counter() - start
    # Oclgrind tells of a fault only by printing it.
    if done.returncode != 0 or (command[0] == "oclgrind" and done.stderr):
        sys.exit(f"{command[0]} did not pass the right kernel:\n{done.stderr[:2000]}")
    return float(done.stdout), whole


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    rounds = parser.parse_args().rounds
    nvcc = find_nvcc()
    if nvcc is None or shutil.which("oclgrind") is None:
        print("The emulator was not measured: that needs nvcc and oclgrind.")
        return
    with tempfile.TemporaryDirectory() as scratch:
        for name, command in commands(nvcc, Path(scratch), "-DWITH_RACE").items():
            if "race" not in run(*command, "32").stderr:
                sys.exit(f"{name} missed a dropped barrier, so its checks are not on")
        both = commands(nvcc, Path(scratch))
        times = [{name: measure(command) for name, command in both.items()} for _ in range(rounds)]
    print(f"| tiled matmul {SIZE}^3, checks on | assay exec | Oclgrind | speed | target |")
    print("| --- | --- | --- | --- | --- |")
    for column, (label, target) in enumerate([("the launch", 300), ("the whole command", "")]):
        ours, theirs = (min(each[name][column] for each in times) for name in both)
        print(
            f"| {label} | {ours * 1e3:.1f} ms | {theirs:.2f} s | {theirs / ours:.0f} | {target} |"
        )
    version = output_of("oclgrind", "--version").strip().splitlines()[0]
    cores = len(os.sched_getaffinity(0))
    print(f"\n- {version}, `{' '.join(OCLGRIND[1:])}`, free to use all {cores} cores")
    print(f"- The least of {rounds} fresh processes each. Every element of each product was right.")
    print("- assay's launch includes reading the PTX. Oclgrind's leaves out compiling the kernel.")


if __name__ == "__main__":
    main()
