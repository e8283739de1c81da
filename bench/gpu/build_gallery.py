"""Compiles the gallery's CUDA kernels into libraries, for a GPU machine that has no compiler.

The folder gets NAME.so and NAME.assay for each, and a list with lines "NAME TARGET right|wrong".
"""

import argparse
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "gallery"))
from gallery import Kernel, all_kernels


def build(kernel: Kernel, target: str, folder: Path) -> str:
    source, library = kernel.written(), folder / f"{kernel.name}.so"
    number = target.removeprefix("sm_") + ("a" if int(target[3:]) >= 90 else "")
    flags = ["-std=c++17", "--expt-relaxed-constexpr", "--extended-lambda", "-shared"]
    flags += ["-Xcompiler=-fPIC", "-cudart=none", "-Xlinker=-s"]
    flags += [f"-gencode=arch=compute_{number},code=[compute_{number},sm_{number}]"]
    subprocess.run(["nvcc", *flags, source, "-o", library], check=True)
    shutil.copy(kernel.spec, library.with_suffix(".assay"))
    return f"{kernel.name} {target} {'wrong' if kernel.fault else 'right'}\n"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--target", default="sm_90")
    parser.add_argument("--only", nargs="*", help="the names of some kernels")
    options = parser.parse_args()
    options.folder.mkdir(parents=True, exist_ok=True)
    kernels = [
        kernel
        for kernel in all_kernels()
        if kernel.file.endswith(".cu")
        and kernel.target.removesuffix("a") in ("", options.target)
        and (options.only is None or kernel.name in options.only)
    ]
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        lines = pool.map(lambda kernel: build(kernel, options.target, options.folder), kernels)
    (options.folder / "list").write_text("".join(lines))


if __name__ == "__main__":
    main()
