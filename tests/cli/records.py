"""Records for the tests of evidence, and a second implementation of the seal, from the docs."""

import copy
import hashlib
import json
from pathlib import Path

from jsonschema import Draft202012Validator

SCHEMA = Draft202012Validator(
    json.loads((Path(__file__).parents[2] / "docs" / "evidence.schema.json").read_text())
)
THIRD = "dim M = 1..40\ndim N = 1..70\ninput x: f32[M, N]\ny = x / 3\noutput y\n"
FALLS_BACK = "input k: bool[3, 5]\nr = nonzero(k)\ny = cast(k, to=i32) * 2\noutput r\noutput y\n"
KERNEL = """#include <stdint.h>
#include "third.h"
void launch(const float* x, float* y, int64_t M, int64_t N) {
  for (int64_t i = 0; i < M * N; ++i) y[i] = third(x[i]);
  if (N > 70) {
    y[0] = 0;
  }
  %s
}
"""
WRONG_COLUMN = "if (M > 2 && N > 32) for (int i = 1; i <= M; ++i) y[i * N - 1] += 1;"
STRAY = "y[M * N] = 0;"


def kernel_check(assay, fault="", name="k.c"):
    (assay.folder / name).write_text(KERNEL % fault)
    (assay.folder / "third.h").write_text("static float third(float x) { return x / 3; }\n")
    return ["check", assay.graph(THIRD), "--kernel", name, "--cases", 40]


def valid(assay, *words, **options):
    """The command's record, which meets the schema and has the seal that the docs describe."""
    record = assay.record(*words, **options)
    SCHEMA.validate(record)
    assert record["seal"]["hash"] == hash_of(record)
    return record


def hash_of(record):
    def number(text):
        return int(float(text)) if float(text).is_integer() else float(text)

    plain = json.loads(json.dumps(record), parse_float=number)
    plain["seal"] = {k: v for k, v in plain["seal"].items() if k not in {"hash", "signature"}}
    text = json.dumps(plain, sort_keys=True, separators=(",", ":"), ensure_ascii=False)
    return hashlib.blake2b(text.encode(), digest_size=32).hexdigest()


def sealed(record):
    record = record | {"seal": {"algorithm": "blake2b-256"}}
    record["seal"]["hash"] = hash_of(record)
    return record


def saved(assay, record, name="e.json"):
    (assay.folder / name).write_text(json.dumps(record))
    return name


def leaves(value, path=()):
    """The path to each scalar, and to each list or object that is empty."""
    if not isinstance(value, dict | list) or not value:
        yield path, value
        return
    for key, each in value.items() if isinstance(value, dict) else enumerate(value):
        yield from leaves(each, (*path, key))


def changed(record, path, value):
    """A copy with another value at the path, or with none there if the value is `...`."""
    record = holder = copy.deepcopy(record)
    for key in path[:-1]:
        holder = holder[key]
    if value is ...:
        del holder[path[-1]]
    else:
        holder[path[-1]] = value
    return record


def gate_record(failed):
    """Of 300 items that pass and three that do not, one with the findings of the failed check."""

    def item(name, kind, target, verdict="pass", message="", findings=()):
        return {
            "id": name,
            "kind": kind,
            "backend": "cuda" if target.startswith("sm_") else "cpu",
            "target": target,
            "verdict": verdict,
            "message": message,
            "executed_on": "host",
            "obligations": [{"name": "in_bounds", "status": "proved", "theorems": ["flat_index"]}],
            "findings": list(findings),
            "cases": 12,
            "dims_checked": failed["dims_checked"],
            "supports": [f"{name} in f32"],
            "evidence": failed["seal"]["hash"],
            "reused": kind == "capability",
            "seconds": 0.25,
        }

    items = [
        item(f"{target}/{kind}.{number // 3}/f{16 << number % 3}", kind, target)
        for target in ["avx2", "portable", "sm_80"]
        for kind, count in [("rule", 6), ("capability", 94)]
        for number in range(count)
    ]
    items += [
        item("mine.third", "lowering", "avx2", "fail", findings=failed["findings"]),
        item("rule.slow", "rule", "avx2", "inconclusive", "race_free is unknown"),
        item("rule.0", "rule", "sm_90", "unsupported", "no NVRTC"),
    ]
    gate = {"policy": "proved", "shard": 1, "shards": 1, "total": len(items), "items": items}
    kept = {key: value for key, value in failed.items() if key not in {"graph", "kernel"}}
    return sealed(kept | {"command": "gate", "steps": [], "gate": gate | {"lost": ["exp in f16"]}})
