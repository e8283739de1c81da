"""Breaks the gallery's right kernels in small ways, and counts the mutants that assay rejects.

A survivor must be listed in examples/gallery/survivors.toml, with the reason that it passes.
"""

import argparse
import os
import re
import sys
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import tomllib
from gallery import GALLERY, Kernel, all_kernels

NARROWED = r"\1 = narrow(\1 + (\2));"
MUTATIONS = {
    "drop a barrier": [
        (r"(__syncthreads|__syncwarp|__threadfence|grid\.sync)\(\);", ""),
        (r"#pragma omp (barrier|critical|atomic)", ""),
    ],
    "move a bound by one": [(r" < (?=[\w(])", " <= "), (r" (<|>)= ", r" \1 ")],
    "narrow a type": [
        (r"\b((?:sums?|total|carry|score|squares|own)(?:\[\w\])*) \+= ([^;]+);", NARROWED),
        (r"\bint64_t(?=\(| (start|i) =)", "int"),
    ],
}
# Keeps 11 bits of a float, or 16 of an integer.
NARROW = {
    True: "__device__ int narrow(int x) { return short(x); }\n"
    "__device__ unsigned narrow(unsigned x) { return short(x); }\n"
    "__device__ float narrow(float x) { return __int_as_float(__float_as_int(x) & ~0x1fff); }\n",
    False: "#define narrow(x) (_Float16)(x)\n",
}


def mutants_of(kernel: Kernel, family: str) -> Iterator[Kernel]:
    text = kernel.texts[kernel.file]
    for pattern, new in MUTATIONS[family]:
        for found in re.finditer(pattern, text):
            start = text.rfind("\n", 0, found.start()) + 1
            if text[start:].startswith("//"):
                continue
            mutated = text[: found.start()] + found.expand(new) + text[found.end() :]
            if new == NARROWED:
                mutated = NARROW[kernel.file.endswith((".cu", ".hip"))] + "#line 1\n" + mutated
            if new == NARROWED and kernel.file.endswith(".hip"):
                mutated = "#include <hip/hip_runtime.h>\n" + mutated
            place = f"{text.count(chr(10), 0, start) + 1}-{found.start() - start + 1}"
            texts = kernel.texts | {kernel.file: mutated}
            yield replace(kernel, name=f"{kernel.name}-{place}", texts=texts, fault=family)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--each", type=int, default=1, help="of a kernel's mutants in each family")
    each = parser.parse_args().each
    reasons = tomllib.loads((GALLERY / "survivors.toml").read_text())
    mutants = []
    for number, kernel in enumerate(kernel for kernel in all_kernels() if not kernel.fault):
        for family in MUTATIONS:
            found = list(mutants_of(kernel, family))
            mutants += [found[(number + i) % len(found)] for i in range(min(each, len(found)))]
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        verdicts = list(pool.map(lambda mutant: mutant.check("--threads=1")["verdict"], mutants))
    counts = Counter((m.fault, verdict) for m, verdict in zip(mutants, verdicts, strict=True))
    print("| mutation | rejected | survived | did not compile |\n| --- | --- | --- | --- |")
    for family in MUTATIONS:
        cells = [str(counts[family, verdict]) for verdict in ["fail", "pass", "error"]]
        print(f"| {family} | {' | '.join(cells)} |")
    unexplained = [
        f"{mutant.name} ({verdict})"
        for mutant, verdict in zip(mutants, verdicts, strict=True)
        if verdict not in {"fail", "error"} and mutant.name not in reasons
    ]
    if unexplained:
        sys.exit(f"look into these survivors: {', '.join(unexplained)}")


if __name__ == "__main__":
    main()
