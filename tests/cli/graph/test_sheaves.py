"""Gluing as a user meets it: the example, obstruction reports, backends and users' kernels."""

import ctypes
import json
import os
import runpy
import subprocess
import sys
from pathlib import Path

import jsonschema
import numpy as np
import pytest

FULL = os.environ.get("ASSAY_FULL") == "1"
full = pytest.mark.skipif(not FULL, reason="./dev test --full")
ROOT = Path(__file__).resolve().parents[3]
HALOS = ROOT / "examples" / "halos"
SCHEMA = json.loads((ROOT / "docs" / "evidence.schema.json").read_text())
SHARDS = [word for name in "abcd" for word in ["--input", f"{name}={name}.npy"]]
RING = """
site ring[8]
open left = ring[7, 0..4]
open right = ring[3..7, 0]
cover halves of ring = left, right
"""
CIRCLE = """
site circle
open X[4] in circle
open U[3] in circle
open V[3] in circle
open W[2] in circle
intersection U & V = W
restriction X -> U = [0..2]
restriction X -> V = [2, 3, 0]
restriction U -> W = [0, 2]
restriction V -> W = [2, 0]
cover arcs of X = U, V
input u: i64 over U
input v: i64 over V
y = glue(arcs, u, v)
output y
"""


def two_halves(kind, results="y = glue(halves, a, b)\noutput y"):
    return f"{RING}input a: {kind} over left\ninput b: {kind} over right\n{results}\n"


def halves_of(whole):
    return {"a": whole[[7, 0, 1, 2, 3, 4]], "b": whole[[3, 4, 5, 6, 7, 0]]}


def obstructions(record):
    jsonschema.validate(record, SCHEMA)
    assert record["verdict"] == "fail"
    return [finding["obstruction"] for finding in record["findings"]]


def diffuse(assay, *flags):
    subprocess.run([sys.executable, HALOS / "diffuse.py", assay.folder, *flags], check=True)


def test_the_shards_glue_to_the_undivided_solution(assay):
    diffuse(assay)
    assay("run", HALOS / "shards.assay", "--output", "out", "--no-fallback", *SHARDS)
    script = runpy.run_path(str(HALOS / "diffuse.py"))
    expected = script["start"]()
    for _ in range(script["STEPS"]):
        expected = script["smoothed"](expected)
    np.testing.assert_array_equal(np.load(assay.folder / "out/field.npy"), expected, strict=True)


@pytest.mark.parametrize("command", [["run", "--output", "out"], ["check"]])
def test_forgotten_corners_are_found(assay, command):
    diffuse(assay, "--forget-corners")
    words = [command[0], HALOS / "shards.assay", *command[1:], *SHARDS]
    text = assay(*words, "--json", "e.json", "--report", "e.html", status=1).stdout
    found = obstructions(json.loads((assay.folder / "e.json").read_text()))
    pairs = ["nw ne", "nw sw", "nw se", "ne sw", "ne se", "sw se"]
    assert [" ".join(each["opens"]) for each in found] == pairs
    shards = {
        o: np.load(assay.folder / f"{n}.npy")
        for o, n in zip(["nw", "ne", "sw", "se"], "abcd", strict=True)
    }
    for each in found:
        assert each["index"][0] in {23, 24}
        assert each["index"][1] in {31, 32}
        for name, position, value in zip(
            each["opens"], each["positions"], each["values"], strict=True
        ):
            assert shards[name][tuple(position)] == np.float32(value)
    assert "'nw' and 'ne' disagree at grid[24, 31]" in text
    assert "disagree at grid[24, 31]" in (assay.folder / "e.html").read_text()
    assert "6 obstructions" in assay("report", "e.json", "--format", "markdown", status=None).stdout
    assert not (assay.folder / "out").exists()


@pytest.mark.parametrize("backend", ["scalar", "cpu", "cuda", pytest.param("hip", marks=full)])
def test_each_backend_glues_and_is_checked_on_both_answers(assay, backend):
    graph = assay.graph(two_halves("u64"))
    flags = ["--backend", backend, "--no-fallback"]
    record = assay.record("check", graph, *flags, "--cases", 12, status=None)
    if any(each["reason"] == "no_toolchain" for each in record["unsupported"]):
        pytest.skip(f"needs the toolchain of {backend}")
    jsonschema.validate(record, SCHEMA)
    assert record["verdict"] == "pass"
    assert {step["backend"] for step in record["steps"]} == {backend}
    (seen,) = [step["overlap_cases"] for step in record["steps"] if "overlap_cases" in step]
    assert min(seen["compatible"], seen["incompatible"]) >= 3

    whole = np.arange(8, dtype=np.uint64) + 2**63
    shards = halves_of(whole)
    assert assay.run(graph, *flags, "--cases", 12, **shards)["y"].tolist() == whole.tolist()
    shards["b"][5] += 1
    assert obstructions(
        assay.record("check", graph, *flags, *assay.inputs(**shards), status=1)
    ) == [
        {
            "kind": "mismatch",
            "cover": "halves",
            "opens": ["left", "right"],
            "index": [0],
            "positions": [[1], [5]],
            "values": [str(2**63), str(2**63 + 1)],
            "count": 1,
        }
    ]


@pytest.mark.parametrize(
    "domain", ["int", "rational", "mod<251>", "zp<5,40>", "qp<5,8>", "gf<7,2>"]
)
def test_exact_domains_glue(assay, domain):
    results = "whole = glue(halves, a, b)\ny = whole == s\noutput y"
    graph = assay.graph(two_halves(domain, f"input s: {domain} over ring\n{results}"))
    flags = ["--backend", "scalar"]
    whole = np.arange(16).reshape(8, 2) % 7 if "gf" in domain else np.arange(8) + 1
    shards = halves_of(whole)
    assert assay.run(graph, *flags, s=whole, **shards)["y"].tolist() == [True] * 8
    shards["a"][4] = 2
    given = assay.inputs(s=whole, **shards)
    (found,) = obstructions(assay.record("check", graph, *flags, *given, status=1))
    assert found["index"][0] == 3
    assert [value.split("+")[0] for value in found["values"]] == ["2", str(whole[3].flat[0])]
    record = assay.record("check", graph, *flags, "--cases", 6)
    (seen,) = [step["overlap_cases"] for step in record["steps"] if "overlap_cases" in step]
    assert min(seen.values()) > 0


@pytest.mark.parametrize("backend", ["cpu", pytest.param("cuda", marks=full)])
def test_residues_have_kernels(assay, backend):
    graph = assay.graph(two_halves("mod<251>"))
    record = assay.record("check", graph, "--backend", backend, "--no-fallback", "--cases", 8)
    assert {step["backend"] for step in record["steps"]} == {backend}


def test_what_has_no_kernel_is_reported_and_falls_back(assay):
    graph = assay.graph(two_halves("rational"))
    reports = assay.record("plan", graph, "--backend", "cpu")["unsupported"]
    assert {(each["reason"], each["fallback"]) for each in reports} == {
        ("sheaf_locality", "scalar")
    }
    assay("plan", graph, "--backend", "cpu", "--no-fallback", status=3)


def test_floats_agree_when_equal_or_both_nan(assay):
    results = "same, count = check_compatible(halves, a, b)\noutput same\noutput count"
    graph = assay.graph(two_halves("f32", results))
    shards = halves_of(np.array([0, 1, 2, np.nan, np.inf, 5, 6, 7], np.float32))
    shards["b"][5] = -0.0
    assert assay.run(graph, "--backend", "scalar", **shards) == {"same": True, "count": 0}
    shards["b"][[0, 4]] = 3, np.nextafter(np.float32(7), np.float32(8))
    assert assay.run(graph, "--backend", "scalar", **shards) == {"same": False, "count": 2}


def test_computed_and_stacked_sections_are_designed_to_agree(assay):
    graph = assay.graph(
        RING + "input s: f32[2, 6, 3]\ninput w: f32[3, 2]\n"
        "def part(i) = tanh(matmul(reshape(slice(s, i, i + 1), shape=[6, 3]), w))\n"
        "y = glue(halves, part(0), part(1))\noutput y"
    )
    record = assay.record("check", graph, "--backend", "scalar", "--cases", 8)
    (seen,) = [step["overlap_cases"] for step in record["steps"] if "overlap_cases" in step]
    assert min(seen.values()) > 0


def test_the_first_holder_of_a_point_gets_its_gradient(assay):
    results = "da, db = grad(sum(square(glue(halves, a, b))), wrt=[a, b])\noutput da\noutput db"
    shards = halves_of(np.arange(1.0, 9))
    got = assay.run(assay.graph(two_halves("f64", results)), "--backend", "scalar", **shards)
    assert got["da"].tolist() == [16, 2, 4, 6, 8, 10]
    assert got["db"].tolist() == [0, 0, 12, 14, 0, 0]


def test_an_abstract_site_glues(assay):
    graph = assay.graph(CIRCLE)
    flags = ["--backend", "scalar"]
    u = np.array([10, 11, 12])
    assert assay.run(graph, *flags, u=u, v=np.array([12, 13, 10]))["y"].tolist() == [10, 11, 12, 13]
    given = assay.inputs(u=u, v=np.array([99, 13, 10]))
    assert (
        "disagree at W[1]: U[2] is 12, and V[0] is 99"
        in assay("check", graph, *flags, *given, status=1).stdout
    )


def test_every_kind_of_obstruction_comes_in_order(assay):
    opens = "".join(f"open {name}[2] in S\n" for name in "ABCDE")
    graph = assay.graph(
        f"site S\nopen X[7] in S\n{opens}open AB in S\nopen BC in S\n"
        "restriction X -> A = [0, 1]\nrestriction X -> B = [1, 2]\nrestriction X -> C = [2, 3]\n"
        "order D, E <= X\nintersection A & B = AB\nintersection B & C = BC\n"
        "restriction A -> AB = [1]\nrestriction B -> AB = [0]\nrestriction B -> BC = [1]\n"
        "disjoint A, E\ndisjoint B, E\ndisjoint C, E\ncover c of X = A, B, C, D, E\n"
        "input s: i8[2]\ny = glue(c, s, s, s, none, s)\noutput y"
    )
    given = assay.inputs(s=np.array([1, 2], np.int8))
    found = obstructions(
        assay.record("run", graph, "--backend", "scalar", "--output", "out", *given, status=1)
    )
    assert [(each["kind"], *each["opens"]) for each in found] == [
        ("mismatch", "A", "B"),
        ("missing_overlap", "A", "C"),
        ("missing_restriction", "C", "BC"),
        ("missing_section", "D"),
        ("missing_restriction", "X", "E"),
        ("undetermined_entry", "X"),
    ]
    assert (found[-1]["index"], found[-1]["count"]) == ([4], 3)
    # Without values, only what no values could mend.
    assert obstructions(assay.record("check", graph, "--backend", "scalar", status=1)) == found[1:]


def test_a_thousand_shards_take_few_steps(assay):
    lines = ["site grid[258, 258]"]
    for i in range(1024):
        row, column = i // 32 * 8, i % 32 * 8
        lines.append(f"open u{i} = grid[{row}..{row + 9}, {column}..{column + 9}]")
    lines.append("cover tiles of grid = " + ", ".join(f"u{i}" for i in range(1024)))
    lines.append("input s: i32[1024, 10, 10]")
    lines.append("def shard(i) = reshape(slice(s, i, i + 1), shape=[10, 10])")
    sections = ", ".join(f"shard({i})" for i in range(1024))
    graph = assay.graph("\n".join([*lines, f"y = glue(tiles, {sections})", "output y"]))
    whole = np.random.default_rng(0).integers(0, 1000, (258, 258), np.int32)
    shards = np.lib.stride_tricks.sliding_window_view(whole, (10, 10))[::8, ::8].reshape(-1, 10, 10)
    flags = ["--backend", "cpu" if FULL else "scalar", "--no-fallback"]
    np.testing.assert_array_equal(assay.run(graph, *flags, s=shards)["y"], whole)
    shards[517, 4, 9] = -1
    record = assay.record("check", graph, *flags, *assay.inputs(s=shards), status=1)
    (found,) = obstructions(record)
    assert (found["opens"], found["index"]) == (["u517", "u518"], [132, 49])
    assert len(record["steps"]) < 50


@pytest.mark.parametrize(
    ("test", "status"),
    [
        ("a[0] == b[4] && a[1] == b[5] && a[4] == b[0] && a[5] == b[1]", 0),
        ("a[0] == b[4] && a[4] == b[0] && a[5] == b[1]", 1),
        pytest.param("0", 1, marks=full),
    ],
)
def test_a_users_overlap_kernel_is_checked(assay, test, status):
    graph = assay.graph(two_halves("i32", "y = check_compatible(halves, a, b)\noutput y"))
    (assay.folder / "k.c").write_text(
        f"void launch(const int* a, const int* b, _Bool* y) {{ *y = {test}; }}\n"
    )
    record = assay.record("check", graph, "--kernel", "k.c", status=status)
    assert [each["kind"] for each in record["findings"]] == ["mismatch"] * status


@full
def test_emitted_source_holds_its_tables(assay):
    assay("emit", assay.graph(two_halves("u64")), "--backend", "cpu", "--output", ".")
    compiler = ["c++", "-std=c++17", "-O1", "-march=native", "-shared", "-fPIC"]
    subprocess.run([*compiler, "g.cpp", "-o", "g.so"], cwd=assay.folder, check=True)
    whole = np.arange(8, dtype=np.uint64) * 3
    arrays = [*halves_of(whole).values(), np.zeros_like(whole)]
    ctypes.CDLL(str(assay.folder / "g.so")).launch(
        *(ctypes.c_void_p(x.ctypes.data) for x in arrays)
    )
    assert arrays[2].tolist() == whole.tolist()
