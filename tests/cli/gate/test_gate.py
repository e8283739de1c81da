"""The gate as a team uses it: on their lowerings, with a policy, in shards, and in the planner."""

import json
import os
import shutil
import signal
import subprocess
import time

import numpy as np
import pytest
from conftest import BUILD, ROOT

SPEC = "dim M = 1..40\ndim N = 1..70\ninput x: f32[M, N]\ny = relu(x)\noutput y\n"
KERNEL = """#include <stdint.h>
#include "floor.h"
void launch(const float* x, float* y, int64_t M, int64_t N) {
  for (int64_t i = 0; i < M * N; ++i) y[i] = x[i] > FLOOR ? x[i] : FLOOR;
}
"""
MODEL = (
    "dim T = 1..30\ninput a: f32[T, 8]\ninput w: f32[8, 33]\nh = relu(matmul(a, w))\n"
    "y = h + 1\noutput y\n"
)


def lowering(name, more=""):
    return (
        f'[[lowering]]\nid = "my.{name}"\nspec = "relu.assay"\nkernel = "{name}.c"\n'
        f'include = "headers"\ncases = 30\n{more}\n'
    )


class Project:
    def __init__(self, folder):
        self.folder = folder
        (folder / "headers").mkdir()
        self.write("headers/floor.h", "#define FLOOR 0.0f\n")
        self.write("relu.assay", SPEC)
        self.write("model.assay", MODEL)
        self.write("one.c", KERNEL)
        self.write("two.c", KERNEL + "// Another.\n")
        self.write("assay.toml", lowering("one") + lowering("two"))
        self.environment = {**os.environ, "ASSAY_CACHE_DIR": str(folder / "cache")}

    def write(self, name, text):
        (self.folder / name).write_bytes(text.encode())

    def run(self, *words, status=0, json_path="out.json"):
        done = subprocess.run(
            [BUILD / "bin/assay", *words, "--json", json_path],
            cwd=self.folder,
            env=self.environment,
            capture_output=True,
            text=True,
        )
        assert done.returncode == status, done.stdout + done.stderr
        return json.loads((self.folder / json_path).read_text())

    def gate(self, *words, **more):
        return self.run("gate", "assay.toml", *words, **more)


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


def reused(record):
    return [item["reused"] for item in record["gate"]["items"]]


def reasons(record):
    return " ".join(item.get("message") or "" for item in record["gate"]["items"])


def test_it_reruns_what_changed_and_nothing_else(project):
    assert reused(project.gate()) == [False, False]
    assert reused(project.gate()) == [True, True]
    project.write("two.c", KERNEL.replace("M * N", "M * N - 1"))
    record = project.gate(status=1)
    assert reused(record) == [True, False]
    assert record["findings"][0]["kind"] == "unwritten_output"
    assert record["findings"][0]["message"].startswith("my.two: ")

    project.write("assay.toml", lowering("one"))
    project.write("floor.h", "#define FLOOR 1.0f\n")
    assert project.gate(status=1)["findings"][0]["kind"] == "mismatch"
    (project.folder / "floor.h").unlink()
    project.write("headers/floor.h", "#define FLOOR 1.0f\n")
    assert project.gate(status=1)["findings"][0]["kind"] == "mismatch"
    project.write("one.c", "not C")
    assert "does not compile" in reasons(project.gate(status=1))


def test_it_resumes_after_a_kill(project):
    # The second kernel's compiler waits at a header until the gate is dead.
    project.write("two.c", '#include "slow.h"\n' + KERNEL)
    os.mkfifo(header := project.folder / "slow.h")
    held = os.open(header, os.O_RDWR)
    command = [BUILD / "bin/assay", "gate", "assay.toml", "--threads", "1"]
    with subprocess.Popen(command, cwd=project.folder, env=project.environment) as running:
        while running.poll() is None and not list(project.folder.glob("cache/gate-" + "?" * 64)):
            time.sleep(0.01)
        running.send_signal(signal.SIGKILL)
    header.unlink()
    os.close(held)
    project.write("slow.h", "")
    assert reused(project.gate()) == [True, False]


def test_policies_shards_and_baselines(project):
    project.gate(json_path="whole.json")
    assert "in_bounds to be proved, but it is tested" in reasons(
        project.gate("--require", "proved", status=1)
    )
    project.gate("--require", "device", "--require", "tested")

    for shard in "12":
        part = project.gate("--shard", f"{shard}/2", json_path=f"{shard}.json")
        assert len(part["gate"]["items"]) == 1
    whole = project.run("gate", "--merge", "2.json", "1.json", "--baseline", "whole.json")
    assert [item["id"] for item in whole["gate"]["items"]] == ["my.one", "my.two"]
    assert "shard 2/2" in project.run("gate", "--merge", "1.json", status=1)["message"]
    project.run("gate", "--merge", "1.json", "1.json", status=2)
    project.run("gate", "--merge", "1.json", "whole.json", status=2)
    project.gate("--shard", "0/2", status=2)
    project.gate("--shard", "1/2", "--baseline", "whole.json")

    project.write("assay.toml", lowering("one"))
    project.gate()
    assert project.gate("--baseline", "whole.json", status=1)["gate"]["lost"] == ["my.two"]
    project.gate(json_path="one.json")
    project.write("relu.assay", SPEC.replace("1..70", "1..69"))
    lost = project.gate("--baseline", "one.json", status=1)["gate"]["lost"]
    assert lost == ["my.one: N in 1..70 step 1"]
    project.write("relu.assay", SPEC.replace("1..70", "1..71"))
    project.gate("--baseline", "one.json")


def test_a_baseline_notices_a_smaller_set_and_a_new_promise(project):
    def lost(sizes, promise, status):
        project.write(
            "relu.assay", SPEC.replace("1..70", sizes).replace("[M, N]", f"[M, N] {promise}")
        )
        return project.gate("--baseline", "first.json", status=status)["gate"].get("lost")

    project.write("assay.toml", lowering("one"))
    project.write("relu.assay", SPEC.replace("1..70", "[8, 33]").replace("N]", "N] sorted"))
    project.gate(json_path="first.json")
    assert not lost("1..40", "", 0)
    assert lost("[8, 32]", "sorted", 1) == ["my.one: N in 33..33 step 1"]
    project.gate(json_path="first.json")
    assert lost("[8, 32]", "sorted distinct", 1) == ["my.one: x as f32 in -inf..inf if sorted"]


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [("1..70", "[32, 34]", "checked for N = "), ("[M, N]", "[M, N] sorted", "'x' sorted")],
)
def test_the_planner_keeps_to_a_lowerings_promises(project, old, new, cause):
    project.write("assay.toml", lowering("one"))
    project.write("relu.assay", SPEC.replace(old, new))
    record = project.run("plan", "model.assay", "--backend", "cpu", "--lowerings", "assay.toml")
    assert "my.one" not in [step["rule"] for step in record["steps"]]
    assert cause in record["unsupported"][0]["message"]


def test_stored_evidence_must_be_there_current_strong_and_signed(project):
    for name in ("key", "other"):
        subprocess.run([BUILD / "bin/assay", "keygen", project.folder / name], check=True)
    stored = lowering("one", 'evidence = "one.json"')
    project.write("assay.toml", '[policy]\nsigned_by = "key.pub"\n' + stored)
    assert "missing" in reasons(project.gate(status=1))

    def check(*words):
        project.run(
            "check", "relu.assay", "--kernel", "one.c", "-I", "headers", *words,
            json_path="one.json",
        )  # fmt: skip

    check("--cases", "30", "--sign", "other")
    assert "not signed by" in reasons(project.gate(status=1))
    check("--cases", "30", "--sign", "key", "--dim", "N=32")
    assert "too weak" in reasons(project.gate(status=1))
    check("--cases", "30", "--sign", "key")
    project.gate()
    for name in ("one.c", "headers/floor.h", "relu.assay"):
        before = (project.folder / name).read_text()
        project.write(name, before.replace("70", "80") if "assay" in name else before + "\n")
        assert "stale" in reasons(project.gate(status=1))
        project.write(name, before)
    record = json.loads((project.folder / "one.json").read_text())
    record["cases"] += 1
    project.write("one.json", json.dumps(record))
    assert "cannot be trusted" in reasons(project.gate(status=1))


def test_the_planner_takes_a_lowering_only_where_it_was_checked(project):
    project.write("assay.toml", lowering("one"))
    words = ["model.assay", "--backend", "cpu", "--lowerings", "assay.toml"]
    assert [step["rule"] for step in project.run("check", *words)["steps"]][1] == "my.one"

    a = np.arange(-20, 20, dtype=np.float32).reshape(5, 8)
    w = np.ones((8, 33), dtype=np.float32)
    np.save(project.folder / "a.npy", a)
    np.save(project.folder / "w.npy", w)
    given = ["--input", "a=a.npy", "--input", "w=w.npy", "--output", "."]
    project.write("model.assay", MODEL.replace("1..30", "1..500"))
    assert "my.one" in [step["rule"] for step in project.run("run", *words, *given)["steps"]]
    assert np.array_equal(np.load(project.folder / "y.npy"), np.maximum(a @ w, 0) + 1)

    record = project.run("plan", *words)
    assert "my.one" not in [step["rule"] for step in record["steps"]]
    assert "checked for M = 1..40" in record["unsupported"][0]["message"]
    project.run("plan", *words, "--no-fallback", status=3)

    project.write("one.c", KERNEL.replace("> FLOOR", "> 1"))
    record = project.run("plan", *words, "--dim", "T=3", status=1)
    assert "my.one" in record["message"]
    assert not record["steps"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "at least one [[lowering]]"),
        ("[[lowering]\n", "assay.toml:1:"),
        (lowering("one") + lowering("one"), "has the id 'my.one' already"),
        (lowering("three"), "there is no file three.c"),
        (lowering("one", "requires = 1"), "did you mean 'require'"),
        (lowering("one", 'require = "prooved"'), "did you mean 'proved'"),
        (lowering("one", "seed = -1"), "whole number"),
        ("a" + ".a" * 100_000 + " = 1", "limit"),
    ],
    ids=range(8),
)
def test_a_bad_gate_file_is_explained(project, text, cause):
    project.write("assay.toml", text)
    assert cause in project.gate(status=2)["message"]


def test_a_gate_file_saved_on_windows_is_the_same(project):
    project.write("assay.toml", "\ufeff" + lowering("one").replace("\n", "\r\n"))
    assert project.gate()["gate"]["items"][0]["id"] == "my.one"


def test_the_built_in_gate_fails_without_proofs(project):
    project.environment["ASSAY_Z3"] = "no-such-solver"
    record = project.run("gate", "--backend", "cpu", "--shard", "30/1000", status=1)
    assert "z3 was not found" in reasons(record)


@pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc")
def test_the_example_runs_on_the_emulator_and_no_device_is_claimed(project):
    manifest = ROOT / "examples/gate/assay.toml"
    assert project.run("gate", manifest)["executed_on"] == "emulator"
    assert "on a device" in reasons(project.run("gate", manifest, "--require", "device", status=1))
    graph = ROOT / "examples/gate/model.assay"
    words = ["--backend", "cuda", "--lowerings", manifest, "--cases", "4", "--no-fallback"]
    assert "mylib.softmax" in [
        step["rule"] for step in project.run("check", graph, *words)["steps"]
    ]
