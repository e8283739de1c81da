"""A search that a wrong kernel could have passed is inconclusive, however few its cases."""

import numpy as np
import pytest
from test_kernels import RIGHT, finding, kernel

SIZES = "dim M = 1..8\ndim N = 1..40\n"
LONG_ROWS = "dim M = 1..8\ndim N = 8192..16384\ninput x: f32[M, N]\ny = x * 2\noutput y"
DROPS_A_TAIL = RIGHT.replace("2 * x[i]", "i % N < N / 4 * 4 ? 2 * x[i] : 0")


def doubt(assay, *words):
    record = assay.record(*words, status=3)
    assert record["verdict"] == "inconclusive"
    return record["message"]


@pytest.mark.parametrize(
    ("declared", "result", "constant", "saying"),
    [
        ("in -2..-1", "relu(x)", 0, "filled y with 0"),
        ("in 2..3", "minimum(x, 1)", 1, "filled y with 1"),
        ("in -2..-1", "log(x)", 7, "undefined or NaN in every case"),
        ("in -2..0", "sqrt(x)", 0, "filled y with 0"),
    ],
)
def test_a_constant_is_no_evidence(assay, declared, result, constant, saying):
    def words(declared):
        graph = f"{SIZES}input x: f32[M, N] {declared}\ny = {result}\noutput y"
        body = RIGHT.replace("2 * x[i]", "CONSTANT")
        return [*kernel(assay, body, graph=graph), f"-DCONSTANT={constant}", "--cases", 20]

    assert saying in doubt(assay, *words(declared))
    assert finding(assay, *words("in -2..3"))["kind"] == "mismatch"


def test_a_graph_may_ask_for_a_constant(assay):
    graph = f"{SIZES}input x: f32[M, N]\ny = zeros_like(x)\noutput y"
    assay(*kernel(assay, RIGHT.replace("2 * x[i]", "0"), graph=graph), "--cases", 5)


def test_empty_and_unchanged_outputs_are_no_evidence(assay):
    graph = "dim M = 0..8\ndim N = 1..40\ninput x: f32[M, N]\ny = x * 2\noutput y"
    assert "no elements" in doubt(assay, *kernel(assay, "", graph=graph), "--dim", "M=0")
    graph = f"{SIZES}input x: f32[M, N] in 0..1\ny = relu(x)\noutput y into x"
    words = kernel(assay, "", signature="void launch(float* x, int64_t M, int64_t N)", graph=graph)
    assert "left x as it was" in doubt(assay, *words, "--cases", 20)


@pytest.mark.parametrize("cases", [3, 5, 20])
def test_any_number_of_cases_moves_every_dim(assay, cases):
    record = assay.record(*kernel(assay, graph=LONG_ROWS), "--cases", cases)
    least, greatest = record["dims_checked"].values()
    assert record["cases"] == cases and all(least[dim] < greatest[dim] for dim in "MN")
    left_out = [claim for claim in record["non_claims"] if "too few cases for" in claim]
    assert bool(left_out) == (cases < 15)
    assay(*kernel(assay, DROPS_A_TAIL, graph=LONG_ROWS), "--cases", cases, status=1)


def test_a_dim_moves_even_if_its_least_size_is_costly(assay):
    graph = LONG_ROWS.replace("1..8", "1").replace("8192..16384", "65536..131072 step 65536")
    body = RIGHT.replace("2 * x[i]", "2 * x[i % 65536]")
    assert finding(assay, *kernel(assay, body, graph=graph), "--cases", 4)["dims"]["N"] == 131072


def test_too_few_cases_are_inconclusive(assay):
    assert "a second size of N" in doubt(assay, *kernel(assay), "--cases", 1)
    fixed = ["--dim", "M=3", "--dim", "N=20"]
    assert "raise --cases" in doubt(assay, *kernel(assay), *fixed, "--cases", 2)
    assay(*kernel(assay), *fixed, "--cases", 3)
    saturates = RIGHT.replace("2 * x[i]", "fminf(2 * x[i], 1500)")
    assay(*kernel(assay, saturates), *fixed, "--cases", 3, status=1)


@pytest.mark.parametrize(
    ("declared", "result"),
    [("with nan", "relu(x)"), ("", "minimum(relu(x), 5000)")],
)
def test_few_cases_hold_the_values_that_the_graph_names(assay, declared, result):
    graph = f"{SIZES}input x: f32[M, N] {declared}\ny = {result}\noutput y"
    body = RIGHT.replace("2 * x[i]", "x[i] > 0 ? x[i] : 0")
    assert assay(*kernel(assay, body, graph=graph), "--cases", 3, status=None).returncode in (1, 3)
    assay(*kernel(assay, body, graph=graph), "--cases", 4, status=1)


def test_an_example_is_one_case_that_shrinks_and_replays(assay):
    example = np.ones((3, 9), np.float32)
    example[0, 0] = 1e9
    np.save(assay.folder / "x.npy", example)
    flags = ["--example", "x=x.npy", "--cases", 10]
    record = assay.record(*kernel(assay), *flags)
    assert record["cases"] == 11 and record["dims_checked"]["greatest"]["N"] > 9
    words = kernel(assay, RIGHT + " if (x[0] > 1e8f) y[0] = 0;")
    assay(*words, "--cases", 10)
    found = finding(assay, *words, *flags)
    assert found["dims"] == {"M": 1, "N": 1}
    assert finding(assay, "replay", found["counterexample"])["message"] == found["message"]
    bounded = f"{SIZES}input x: f32[M, N] in -1..1\ny = x * 2\noutput y"
    assert "x[0, 0]" in assay(*kernel(assay, graph=bounded), *flags, status=2).stderr
