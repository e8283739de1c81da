"""Counts the gallery's right GPU kernels that are proved for all input values, with the reasons for
the rest, and times the proofs. It fails if a wrong kernel is proved."""

import argparse
import os
import statistics
import sys
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from gallery import Kernel, all_kernels


def equality(record: dict[str, Any]) -> tuple[str, str]:
    """The weakest status of `equals_spec` among the outputs, and its detail."""
    found = [
        (each["status"], each.get("detail", ""))
        for step in record["steps"]
        for each in step["obligations"]
        if each["name"] == "equals_spec"
    ]
    return max(found, key=lambda each: each[0] != "proved", default=("not_run", ""))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="of the kernels; by default all")
    parser.add_argument("--right-only", action="store_true")
    parser.add_argument("--cases", help="shortens the search that comes before the proof")
    options = parser.parse_args()
    kernels = [
        kernel
        for kernel in all_kernels()
        if kernel.file.endswith((".cu", ".hip"))
        and (not options.names or kernel.name in options.names)
        and not (options.right_only and kernel.fault)
    ]
    flags = ["--threads=1", *(["--cases", options.cases] if options.cases else [])]
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        records = list(pool.map(lambda kernel: kernel.check(*flags), kernels))
    right: list[tuple[Kernel, dict[str, Any]]] = []
    wrongly_proved, statuses = [], []
    for kernel, record in zip(kernels, records, strict=True):
        status, detail = equality(record)
        if not kernel.fault:
            right.append((kernel, record))
            if status != "proved":
                print(f"{kernel.name}: {status}: {detail or record['verdict']}")
            continue
        statuses.append(status)
        if status == "proved":
            wrongly_proved.append(kernel.name)
    proved = [record for _, record in right if equality(record)[0] == "proved"]
    seconds = [record["steps"][0]["proof"]["seconds"] for record in proved] or [0]
    print(
        f"proved {len(proved)} of {len(right)} right kernels, in a median of "
        f"{statistics.median(seconds):.2f} s and at most {max(seconds):.2f} s"
    )
    print(f"of {len(statuses)} wrong kernels, {statuses.count('refuted')} have a differing term")
    if wrongly_proved:
        sys.exit(f"wrong, and proved: {', '.join(wrongly_proved)}")


if __name__ == "__main__":
    main()
