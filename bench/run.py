"""Measures assay beside its rivals, and prints Markdown. See docs/reference/performance.md."""

import argparse
import json
import math
import re
import subprocess
import sys
from pathlib import Path
from typing import Any

from chart import Speeds, draw
from contender import CONTENDERS
from measuring import ROOT, THREAD_COUNTS, best_environment, heading, row
from networks import BATCHES, NETWORKS
from workloads import OPERATORS, TARGETS

RIVALS = [name for name in CONTENDERS if name not in ("assay", "peak")]


class Contender:
    """A process that sleeps while anything else is measured."""

    def __init__(self, name: str) -> None:
        self.name, self.about = name, ""
        self.process = subprocess.Popen(
            [sys.executable, Path(__file__).with_name("contender.py"), name],
            env=best_environment(),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )

    def turn(self, work: str, threads: int) -> dict[str, Any]:
        assert self.process.stdin and self.process.stdout
        print(json.dumps([work, threads]), file=self.process.stdin, flush=True)
        line = self.process.stdout.readline() or sys.exit(f"{self.name} failed on {work}")
        answer: dict[str, Any] = json.loads(line)
        self.about = answer.get("about", self.about)
        return answer


def best_times(
    work: str, threads: int, rounds: int, contenders: list[Contender]
) -> dict[str, float]:
    best: dict[str, float] = {}
    fingerprints = {}
    for _ in range(rounds):
        for each in contenders:
            answer = each.turn(work, threads)
            if answer["seconds"] is not None:
                best[each.name] = min(answer["seconds"], best.get(each.name, math.inf))
            if "fingerprint" in answer:
                fingerprints[each.name] = answer["fingerprint"]
    if not all(math.isclose(x, fingerprints["assay"], rel_tol=1e-3) for x in fingerprints.values()):
        sys.exit(f"the results of {work} differ: {fingerprints}")
    return best


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="a pattern for the names of workloads")
    parser.add_argument("--without", action="append", default=[], choices=RIVALS)
    parser.add_argument("--threads", type=int, action="append")
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    thread_counts = options.threads or THREAD_COUNTS
    contenders = [Contender(name) for name in CONTENDERS if name not in options.without]
    speeds: Speeds = {}
    columns = ["ms on {}", "fastest rival", "speed", "of peak"]
    heading("work", *[each.format(threads) for threads in thread_counts for each in columns])
    for work, workload in (OPERATORS | NETWORKS).items():
        if not re.search(options.only, work):
            continue
        cells = []
        for threads in thread_counts:
            best = best_times(work, threads, options.rounds, contenders)
            ours, peak = best.pop("assay"), best.pop("peak", None)
            theirs, rival = min((seconds, name) for name, seconds in best.items())
            if work not in BATCHES:
                speeds.setdefault(workload.group, {}).setdefault(threads, []).append(theirs / ours)
            cells += [f"{ours * 1e3:.3g}", f"{theirs * 1e3:.3g}, {rival}", f"{theirs / ours:.2f}"]
            cells.append(f"{peak / ours:.0%}" if peak else "")
        row(work, *cells)

    print()
    columns = ["mean speed on {}", "least"]
    heading("group", "target", *[x.format(threads) for threads in thread_counts for x in columns])
    for group, by_threads in speeds.items():
        means = [(math.prod(each) ** (1 / len(each)), min(each)) for each in by_threads.values()]
        row(group, TARGETS[group], *[f"{figure:.2f}" for pair in means for figure in pair])
    print()
    for about in dict.fromkeys(each.about for each in contenders if each.about):
        print(f"- {about}")
    for each in contenders:
        each.process.communicate()
    (ROOT / "build" / "bench" / "performance.svg").write_text(draw(speeds, TARGETS))


if __name__ == "__main__":
    main()
