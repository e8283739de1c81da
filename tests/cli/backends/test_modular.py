"""The kernels for residues, against Python's integers, on the values nearest to overflow."""

import ctypes
import json
import os
import subprocess

import numpy as np
import pytest
from records import SCHEMA

FULL = bool(os.environ.get("ASSAY_FULL"))
MODULI = [65521, 2**52 - 1, 3**39]
if FULL:
    MODULI += [2, 251, 256, 14401, 2**16, 5**8, 2**23 - 15, 2**26 + 2, 5**13, 2**31 - 1, 2**31]
    MODULI += [
        2**31 + 2,
        2**32 - 1,
        2**32,
        2**32 + 1,
        2**42 - 2,
        2**52,
        2**52 + 1,
        2**62,
        2**63 - 2,
        2**63 - 1,
    ]
PLACES = [["cpu"], ["cuda"]] + [["hip"], ["cpu", "--target", "portable"]] * FULL


def product(domain, rows, depth, columns):
    inputs = f"input a: {domain}[{rows}, {depth}]\ninput b: {domain}[{depth}, {columns}]\n"
    return inputs + "y = matmul(a, b)\noutput y\n"


def words(values):
    return np.array(values, np.uint64)


def worst_residues(n):
    """The greatest, and those whose centred limbs are all at one end, however they are cut."""
    values = {0, 1, n - 1, n // 2, (n - 1) // 2, n // 2 + 1}
    width = (n - 1).bit_length()
    for count, up in [(2, 0), (2, 1), (3, 0), (3, 2)]:
        bits = max((width + up) // count, 1)
        top = 1 << bits * (count - 1)
        lower = sum(1 << bits * (limb + 1) - 1 for limb in range(count - 1))
        high = (n // 2 + lower) // top * top - lower - 1
        low = -((n // 2 - lower) // top * top) - lower
        values |= {high % n, low % n}
    return sorted(value % n for value in values)


def recorded(assay, *command):
    record = assay.record(*command, "--no-fallback", status=None)
    if any(each["reason"] == "no_toolchain" for each in record["unsupported"]):
        pytest.skip("needs the backend's compiler")
    SCHEMA.validate(record)
    assert record["verdict"] == "pass", record
    return record


@pytest.mark.parametrize("place", PLACES, ids=" ".join)
@pytest.mark.parametrize("n", MODULI)
def test_long_sums_of_the_worst_residues(assay, n, place):
    worst, depth = worst_residues(n), 2049 if place[0] == "cpu" else 100
    graph = assay.graph(product(f"mod<{n}>", len(worst), depth, len(worst)))
    a = np.repeat(words(worst)[:, None], depth, axis=1)
    flags = ["--check", "--output", "out", "--backend", *place]
    (step,) = recorded(assay, "run", graph, *flags, *assay.inputs(a=a, b=a.T.copy()))["steps"]
    assert step["rule"] == f"{place[0]}.matmul.modular"
    statuses = {each["name"]: each["status"] for each in step["obligations"]}
    assert statuses["no_value_overflow"] == "proved"
    expected = [[depth * x * y % n for y in worst] for x in worst]
    assert np.load(assay.folder / "out" / "y.npy").tolist() == expected


def sparse_operands(p, digits, shape):
    """Blocks of 48 rows or 64 columns, by 64 terms, share a valuation."""
    random = np.random.default_rng(3)
    rows, depth, columns = shape
    for size, block in [((rows, depth), (48, 64)), ((depth, columns), (64, 64))]:
        levels = random.integers(0, digits + 1, [size[0] // block[0] + 1, size[1] // block[1] + 1])
        scales = np.kron(words(p) ** words(levels), np.ones(block, np.uint64))[: size[0], : size[1]]
        yield random.integers(0, p**digits, size, dtype=np.uint64) // scales * scales


@pytest.mark.parametrize(("p", "digits"), [(5, 8)] + [(2, 32), (2, 62), (3, 39), (251, 1)] * FULL)
def test_vanishing_tiles_are_skipped_and_certified(assay, p, digits):
    shape = (100, 300, 130)
    a, b = sparse_operands(p, digits, shape)
    # One unit, last in a tile that would otherwise vanish.
    a[:6, :64], a[5, 63] = 0, 1
    graph = assay.graph(product(f"zp<{p},{digits}>", *shape))
    flags = ["--output", "out", "--backend", "cpu", "--rule", "cpu.matmul.valuation", "--cases", 3]
    record = recorded(assay, "run", graph, *flags, *assay.inputs(a=a, b=b))
    a, b = a.astype(object), b.astype(object)
    assert np.load(assay.folder / "out" / "y.npy").tolist() == (a @ b % p**digits).tolist()

    skips = record["steps"][0]["skip_certificate"]
    assert (skips["p"], skips["N"], skips["shape"]) == (p, digits, [1, 100, 130, 300])
    assert skips["left_valuations"].startswith("00")
    assert skips["margin"] == skips["least_skipped_sum"] - digits >= 0
    v, w = (sum((x % p**e == 0).astype(int) for e in range(1, digits + 1)) for x in [a, b])
    vanishing = (v[:, :, None] + w[None] >= digits).sum()
    assert vanishing / 3 < skips["skipped_terms"] <= vanishing

    (assay.folder / "record.json").write_text(json.dumps(record))
    assay("verify", "record.json")


def test_the_cost_model_skips_only_where_looking_is_cheap(assay):
    for shape, rule in [((1024, 1024, 1024), "valuation"), ((1, 1024, 1024), "modular")]:
        record = assay.record("plan", assay.graph(product("zp<251,1>", *shape)), "--backend", "cpu")
        assert record["steps"][0]["rule"] == f"cpu.matmul.{rule}"


def test_a_large_product_is_tested_at_random_unless_asked(assay):
    a = np.random.default_rng(4).integers(0, 250, (256, 256), dtype=np.uint64)
    graph = assay.graph(product("mod<250>", 256, 256, 256))
    command = ["check", graph, "--backend", "cpu", *assay.inputs(a=a, b=a)]
    test = recorded(assay, *command)["steps"][0]["randomised_check"]
    assert (test["rounds"], test["error_probability"]) == (64, 2**-64)
    assert "randomised_check" not in recorded(assay, *command, "--full-comparison")["steps"][0]


def test_products_of_integers_of_any_size(assay):
    graph = assay.graph(product("int", 3, 127, 2))
    # The sums come as near as they can to the most that the moduli in use tell apart.
    for left, right in [(1, 1), (7, 7), (87, 88), (88, 88), (400, 30), (300, 300), (5000, 5000)]:
        a = np.array([[2**left - 1] * 127, [1 - 2**left] * 127, list(range(127))], object)
        b = np.array([[2**right - 1, (-3) ** k % 2**right] for k in range(127)], object)
        for name, matrix in [("a", a), ("b", b)]:
            (assay.folder / f"{name}.json").write_text(json.dumps(matrix.astype(str).tolist()))
        inputs = ["--input", "a=a.json", "--input", "b=b.json", "--backend", "cpu", "--check"]
        record = recorded(assay, "run", graph, *inputs, "--output", "out")
        assert record["steps"][0]["rule"] == "cpu.matmul.multimodular"
        got = json.loads((assay.folder / "out" / "y.json").read_text())
        assert got == (a @ b).astype(str).tolist()
    assert "no source to emit" in assay("emit", graph, "--output", "out", status=2).stderr


@pytest.mark.skipif(not FULL, reason="it compiles the emitted source three times")
def test_emitted_products_stand_alone_and_compile_for_vnni(assay):
    graph = assay.graph(product("zp<5,4>", 100, 300, 130))
    a, b = (matrix.astype(np.uint32) for matrix in sparse_operands(5, 4, (100, 300, 130)))
    assay("emit", graph, "--target", "avx2", "--rule", "cpu.matmul.valuation", "--output", "out")
    compiler = ["g++", "-O2", "-mavx2", "-mfma", "-Wall", "-Werror", assay.folder / "out" / "g.cpp"]
    subprocess.run([*compiler, "-shared", "-fPIC", "-o", assay.folder / "g.so"], check=True)
    y = np.empty((100, 130), np.uint32)
    ctypes.CDLL(str(assay.folder / "g.so")).launch(a.ctypes, b.ctypes, y.ctypes)
    assert y.tolist() == (a.astype(object) @ b.astype(object) % 5**4).tolist()
    assert b"vpdpwssd" in subprocess.check_output([*compiler, "-mavxvnni", "-S", "-o", "-"])
