"""The commands, their exit statuses and their JSON."""

import ctypes
import json
import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import save_file

SCALE = "dim N = 0..40\ninput x: f32[N, 3]\ny = x * 2\noutput y"
FALLS_BACK = "input k: i32[4] in 0..3\ny = nonzero(k)\noutput y"
X = np.arange(6, dtype=np.float32).reshape(2, 3)


@pytest.mark.parametrize("example", ["linear_gelu", "softmax"])
def test_check_records_its_evidence(assay, example):
    record = assay.record("check", assay.root / "examples" / f"{example}.assay")
    assert (record["format"], record["verdict"]) == (1, "pass")
    assert (record["backend"], record["executed_on"]) == ("cpu", "host")
    assert record["findings"] == record["unsupported"] == []
    assert record["dims_checked"]["least"]["M"] == 1
    (step,) = record["steps"]
    statuses = {each["name"]: each["status"] for each in step["obligations"]}
    assert statuses["in_bounds"] == statuses["written_once"] == "proved"
    assert (statuses["matches_oracle"], statuses["race_free"]) == ("tested", "proved")
    assert 0 < step["bound_used"] <= 1


def test_a_transformer_block_passes(assay):
    block = assay.root / "examples" / "gpt2_block.assay"
    table = assay("check", block, "--dim", "T=5", "--cases", 3, "--no-fallback").stdout
    assert "cpu.attention.flash" in table
    assert table.splitlines()[-1].startswith("pass: 3 cases")


def test_a_miscompiled_kernel_fails_and_never_runs(assay):
    compiler = assay.folder / "cxx"
    compiler.write_text(
        '#!/bin/sh\nfor word; do case $word in *.cpp) sed -i "s/f32(0x1p+1)/f32(2.001)/" "$word";;'
        ' esac; done\nexec g++ "$@"\n'
    )
    compiler.chmod(0o755)
    broken = {"ASSAY_CXX": str(compiler), "ASSAY_CACHE_DIR": str(assay.folder / "cache")}
    graph = assay.graph(SCALE)
    record = assay.record("check", graph, status=1, **broken)
    assert (record["verdict"], record["findings"][0]["kind"]) == ("fail", "mismatch")
    assert list(record["findings"][0]["dims"]) == ["N"]
    for command in [["run"], ["run", "--check"], ["emit"]]:
        assay(*command, graph, "--output", "out", *assay.inputs(x=X), status=1, **broken)
    assert not (assay.folder / "out").exists()


def test_what_is_unsupported_is_reported(assay):
    graph = assay.graph(FALLS_BACK)
    (report,) = assay.record("check", graph)["unsupported"]
    assert [report[key] for key in ["op", "backend", "reason", "fallback"]] == [
        "nonzero",
        "cpu",
        "no_kernel",
        "scalar",
    ]
    assert assay.run(graph, k=np.array([0, 3, 0, 1], np.int32))["y"].tolist() == [[1], [3]]
    for words in [["check", "--no-fallback"], ["plan", "--no-fallback"], ["emit", "--output", "o"]]:
        record = assay.record(*words, graph, status=3)
        assert (record["verdict"], record["executed_on"]) == ("unsupported", "none")
    assert (
        assay.record("check", graph, "--backend", "hip", "--on", "device", status=3)["backend"]
        == "hip"
    )


def test_without_a_compiler_the_oracle_runs(assay):
    record = assay.record("check", assay.graph(SCALE), ASSAY_CXX="no-such-compiler")
    assert record["unsupported"][0]["reason"] == "no_toolchain"


def test_without_its_proofs_a_kernel_does_not_pass(assay):
    record = assay.record("check", assay.graph(SCALE), status=3, ASSAY_Z3="no-such-solver")
    assert record["verdict"] == "inconclusive"
    assert "in_bounds must be proved, but z3 was not found" in record["message"]


def test_a_blind_check_is_inconclusive(assay):
    graph = assay.graph("input x: f32[300000] in 1000..1001\ny = sum(x)\noutput y")
    assert assay.record("check", graph, status=3)["verdict"] == "inconclusive"


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["check", "missing.assay"], "missing.assay: cannot read"),
        (["check", "."], "cannot read"),
        (["check", "g.assay", "--wrong"], "--wrong"),
        (["check", "g.assay", "--dim", "N=41"], "g.assay:1:5: N=41 is outside its range"),
        (["check", "g.assay", "--dim", "Q=1"], "has no dim 'Q'"),
        (["check", "g.assay", "--dim", "N=two"], "not a whole number"),
        (["check", "g.assay", "--backend", "tpu"], "no backend 'tpu'"),
        (["check", "g.assay", "--backend", "cpu", "--target", "sm_90"], "no target 'sm_90'"),
        (["check", "g.assay", "--backend", "cuda", "--target", "avx2"], "no target 'avx2'"),
        (["check", "g.assay", "--backend", "cpu", "--on", "device"], "takes no --on"),
        (["check", "g.assay", "--on", "moon"], "device or emulator, not 'moon'"),
        (["check", "g.assay", "--threads", "0"], "threads"),
        (["check", "g.assay", "--cases", "0"], "cases"),
        (["check", "g.assay", "--input", "x=wide.npy"], "is f32, but wide.npy holds f64"),
        (["check", "g.assay", "--input", "x=flat.npy"], "must have shape [N, 3]"),
        (["check", "g.assay", "--input", "x=g.assay"], "not an .npy file"),
        (["check", "g.assay", "--input", "z=flat.npy"], "has no input 'z'"),
        (["run", "g.assay", "--output", "out"], "input 'x' is not given"),
    ],
)
def test_bad_usage_names_the_cause(assay, words, cause):
    assay.graph(SCALE)
    assay.inputs(wide=X.astype(np.float64), flat=X.ravel())
    done = assay(*words, "--json", "record.json", status=2)
    assert cause in done.stderr
    assert json.loads((assay.folder / "record.json").read_text())["verdict"] == "error"


def test_values_are_held_to_the_declaration(assay):
    graph = assay.graph("input x: f32[2] in 0..0.1 with -inf\noutput x")
    assay("check", graph, *assay.inputs(x=np.array([0.1, -np.inf], np.float32)))
    done = assay("check", graph, *assay.inputs(x=np.array([0, np.nan], np.float32)), status=2)
    assert "x[1] is nan, outside the declared 0..0.1" in done.stderr


@pytest.mark.parametrize("saved", [X, X.astype(">f4"), np.asfortranarray(X.astype(">f4")), X[:0]])
def test_npy_is_read_in_any_order(assay, saved):
    got = assay.run(assay.graph(SCALE), "--check", x=saved)["y"]
    np.testing.assert_array_equal(got, 2 * X[: len(saved)], strict=True)


def test_layouts_and_into_do_not_show_in_files(assay):
    graph = assay.graph(
        "dim M = 1..9\ndim LD = 3..8\ninput x: f32[M, 3] strides [LD, -1]\ninput h: bf16[3]\n"
        "y = x + h\nz = h * 2\noutput y into x\noutput z strides [2]"
    )
    got = assay.run(graph, x=X, h=X[0])
    np.testing.assert_array_equal(got["y"], X + X[0])
    np.testing.assert_array_equal(got["z"], 2 * X[0], strict=True)
    np.testing.assert_array_equal(np.load(assay.folder / "x.npy"), X)


def test_weights_are_found_by_name(assay):
    save_file({"layer.0.w": X, "b": X[0], "other": np.zeros(2, bool)}, assay.folder / "w.st")
    text = 'dim M = 1..9\ninput w: f32[M, 3] from "{}"\ninput b: f32[3]\ny = w + b\noutput y'
    got = assay.run(assay.graph(text.format("layer.0.w")), "--weights", "w.st")
    np.testing.assert_array_equal(got["y"], X + X[0])
    done = assay("check", assay.graph(text.format("layer.1.w")), "--weights", "w.st", status=2)
    assert "did you mean 'layer.0.w'?" in done.stderr


def test_plan_and_bench(assay):
    graph = assay.graph(SCALE)
    plan = assay.record("plan", graph)
    assert plan["executed_on"] == "none"
    assert plan["steps"][0]["cost"] > 0
    assert plan["steps"][0]["obligations"][-1] == {"name": "matches_oracle", "status": "not_run"}
    bench = assay.record("bench", graph, "--threads", 1)
    assert min(bench["median_seconds"], bench["compile_seconds"], bench["cases"]) > 0


def test_the_cache_is_reused_shared_and_mended(assay):
    cache = assay.folder / "cache"
    settings = {"ASSAY_CACHE_DIR": str(cache), "ASSAY_LOG": "debug"}
    words = ["run", assay.graph(SCALE), "--output", "out", *assay.inputs(x=X)]
    racers = [
        subprocess.Popen([assay.program, *words], cwd=assay.folder, env=os.environ | settings)
        for _ in range(3)
    ]
    assert [racer.wait() for racer in racers] == [0, 0, 0]
    log = assay(*words, **settings).stderr
    assert "reusing evidence" in log
    assert "compiled" not in log
    assert "solved" not in log
    for entry in filter(Path.is_file, cache.iterdir()):
        entry.write_bytes(entry.read_bytes()[:-70])
    log = assay(*words, **settings).stderr
    assert "compiled" in log
    assert "reusing evidence" not in log
    np.testing.assert_array_equal(np.load(assay.folder / "out" / "y.npy"), 2 * X)


@pytest.mark.parametrize("flags", [["-march=native", "-fopenmp"], []])
def test_emitted_source_stands_alone(assay, flags):
    graph = assay.graph(
        "dim int = 1..50\ninput float: f32[int, 20]\ninput w: f32[20, 20]\n"
        "h = softmax(matmul(float, w))\ny = matmul(h, w) + float\nk = argmax(y, axis=1)\n"
        "output y into float\noutput k"
    )
    assay("emit", graph, "--output", "out")
    out = assay.folder / "out"
    assert json.loads((out / "g.evidence.json").read_text())["verdict"] == "pass"
    compiler = ["g++", "-O2", "-Wall", "-Werror", "-shared", "-fPIC", *flags]
    subprocess.run([*compiler, out / "g.cpp", "-o", out / "g.so"], check=True)
    x, w = (np.random.default_rng(0).normal(size=(n, 20)).astype(np.float32) for n in [50, 20])
    expected = assay.run(graph, float=x, w=w)
    k = np.empty(50, np.int64)
    ctypes.CDLL(str(out / "g.so")).launch(x.ctypes, w.ctypes, k.ctypes, ctypes.c_int64(50))
    np.testing.assert_array_equal(x, expected["y"])
    np.testing.assert_array_equal(k, expected["k"])


def test_the_installed_library_serves_another_project(assay):
    if assay.build.name in {"sanitize", "instrumented"}:
        pytest.skip("only the release build is installed")
    prefix, build = assay.folder / "prefix", assay.folder / "example"
    example = assay.root / "examples" / "cpp"
    for command in [
        ["cmake", "--install", assay.build, "--prefix", prefix],
        ["cmake", "-S", example, "-B", build, "-G", "Ninja", f"-DCMAKE_PREFIX_PATH={prefix}"],
        ["cmake", "--build", build],
    ]:
        subprocess.run(command, check=True)
    assert subprocess.check_output([build / "example"], text=True) == "pass: 0.5 0.5\n"
    assert [path.name for path in (prefix / "include").rglob("*.h")] == ["assay.h"]

    # The same copy adds the gate to a project's ctest.
    project = assay.folder / "project"
    project.mkdir()
    shutil.copy(assay.root / "examples/gate/CMakeLists.txt", project)
    (project / "assay.toml").write_text('[[lowering]]\nid="a"\nspec="a.assay"\nkernel="a.c"\n')
    (project / "a.assay").write_text("input x: i32[]\ny = x\noutput y\n")
    subprocess.run(
        ["cmake", "-S", project, "-B", project, f"-DCMAKE_PREFIX_PATH={prefix}"], check=True
    )
    for value, fails in [("*x", False), ("0", True)]:
        (project / "a.c").write_text(f"void launch(const int* x, int* y) {{ *y = {value}; }}\n")
        assert bool(subprocess.call(["ctest", "--test-dir", project])) == fails
    assert (project / "kernels.html").exists()
