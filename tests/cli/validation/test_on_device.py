"""Users' kernels on a GPU, with the emulator's driver in its place under another name."""

import os
import subprocess
import sys

import pytest
from conftest import BUILD, ROOT
from test_exec import NVCC, PROGRAMS

pytestmark = pytest.mark.skipif(NVCC is None, reason="needs nvcc")
SHIMS = BUILD / "lib" / "assay" / "emulator"
PYTHON = {"ASSAY_PYTHON": sys.executable, "PYTHONPATH": str(BUILD / "python")}
GRAPH = "dim N = 1..300\ninput x: f32[N] in -4..4\ny = x * 2\noutput y"
KERNEL = """#include <cstdint>
#include <cuda.h>
__global__ void twice(float* x, float* y, int64_t N, bool on_gpu) {{
  const int64_t i = blockIdx.x * 256 + threadIdx.x;
  if (i >= N) return;
  y[i] = 2 * x[i];
  {}
}}
extern "C" void launch(const float* x, float* y, int64_t N) {{
  char name[64];
  cuDeviceGetName(name, sizeof name, 0);
  twice<<<(N + 255) / 256, {}>>>(const_cast<float*>(x), y, N, name[0] == 'D');
}}
"""


@pytest.fixture(scope="module")
def gpu(tmp_path_factory):
    library = tmp_path_factory.mktemp("gpu") / "driver.so"
    linked = ["-Wl,--no-as-needed", SHIMS / "libcuda.so.1", f"-Wl,-rpath,{SHIMS}"]
    source = PROGRAMS / "disguised_driver.cpp"
    subprocess.run(["c++", "-shared", "-fPIC", source, "-o", library, *linked], check=True)
    return {"ASSAY_LIBCUDA": str(library), "ASSAY_LIBCUDART": str(SHIMS / "libcudart.so.13")}


def check(assay, statement="", threads=256, graph=GRAPH):
    (assay.folder / "k.cu").write_text(KERNEL.format(statement, threads))
    return ["check", assay.graph(graph), "--kernel", "k.cu"]


def statuses(record):
    return {each["name"]: each["status"] for each in record["steps"][0]["obligations"]}


def test_a_gpu_alone_claims_nothing_of_races(assay, gpu):
    record = assay.record(*check(assay), "--on", "device", **gpu)
    assert (record["executed_on"], record["execution"]["device"]) == ("device", "Disguised")
    assert statuses(record) == {
        "in_bounds": "not_run",
        "aligned": "not_run",
        "race_free": "not_run",
        "matches_oracle": "tested",
    }


def test_by_default_a_gpu_joins_the_emulator(assay, gpu):
    record = assay.record(*check(assay), **gpu)
    found = statuses(record)
    assert (record["executed_on"], found.pop("matches_oracle")) == ("device", "tested")
    assert set(found.values()) == {"proved"}
    assert "not run on a GPU" not in record["non_claims"]
    assert assay.record(*check(assay), "--on", "emulator", **gpu)["executed_on"] == "emulator"
    racy = check(assay, "__shared__ volatile int s; s = i; if (s < 0) y[i] = 0;")
    assert assay.record(*racy, status=1, **gpu)["findings"][0]["kind"] == "race"


@pytest.mark.parametrize("on", [[], ["--on", "device"]], ids=["default", "alone"])
def test_a_fault_that_only_the_gpu_shows_is_shrunk_and_replayed_there(assay, gpu, on):
    words = check(assay, "if (on_gpu && i == 70) y[i] += 1;")
    (finding,) = assay.record(*words, *on, status=1, **gpu)["findings"]
    assert (finding["kind"], finding["dims"]) == ("mismatch", {"N": 71})
    again = assay.record("replay", finding["counterexample"], status=1, **gpu)
    assert again["executed_on"] == "device"
    assert assay.record("replay", finding["counterexample"], status=3)["verdict"] == "unsupported"


def test_a_gpu_does_not_clear_a_race(assay, gpu):
    racy = check(assay, "__shared__ volatile int s; s = i; if (s < 0) y[i] = 0;")
    (finding,) = assay.record(*racy, status=1)["findings"]
    done = assay("replay", finding["counterexample"], "--on", "device", status=3, **gpu)
    assert "a GPU may hide its 'race'" in done.stdout


def test_the_gpu_confirms_what_the_emulator_found(assay, gpu):
    words = check(assay, "if (i == 70) y[i] += 1;")
    (finding,) = assay.record(*words, status=1)["findings"]
    again = assay.record("replay", finding["counterexample"], "--on", "device", status=1, **gpu)
    assert (again["executed_on"], again["findings"][0]["kind"]) == ("device", "mismatch")


@pytest.mark.parametrize(
    ("statement", "threads", "kind", "says"),
    [
        ("if (i == 0) y[N] = 0;", 256, "out_of_bounds", "it writes y[1], which is outside y"),
        ("if (i == 0) y[-2] = 0;", 256, "out_of_bounds", "it writes y[-2]"),
        ("if (i == 0) y[1 << 30] = 0;", 256, "out_of_bounds", "ILLEGAL_ADDRESS"),
        ("x[i] = 9;", 256, "input_modified", "it writes x"),
        ("", 2048, "invalid_launch", "the launcher left the error"),
        ("", 128, "unwritten_output", "y[128]"),
    ],
)
def test_what_a_gpu_can_show_of_memory(assay, gpu, statement, threads, kind, says):
    words = check(assay, statement, threads)
    (finding,) = assay.record(*words, "--on", "device", status=1, **gpu)["findings"]
    assert (finding["kind"], says in finding["message"]) == (kind, True), finding


def test_the_gpu_takes_the_greatest_sizes(assay, gpu):
    graph = "dim N = 1..12000000\ninput x: f32[N] in -4..4\ny = x * 2\noutput y"
    words = [*check(assay, graph=graph), "--cases", "12"]
    assert assay.record(*words, status=None)["dims_checked"]["greatest"]["N"] < 2_000_000
    assert assay.record(*words, **gpu)["dims_checked"]["greatest"]["N"] == 12_000_000


def test_a_gpu_that_cannot_serve_is_named_or_passed_over(assay, gpu):
    for flags, machine, says in [
        ([], {}, "there is no GPU"),
        ([], {"ASSAY_LIBCUDA": str(SHIMS / "libcuda.so.1")}, "the emulator's stand-in"),
        ([], gpu | {"ASSAY_LIBCUDART": "absent"}, "ASSAY_LIBCUDART"),
        (["--target", "sm_90"], gpu, "does not run sm_90"),
    ]:
        words = [*check(assay), "--cases", "12", *flags]
        (lack,) = assay.record(*words, "--on", "device", status=3, **machine)["unsupported"]
        assert (lack["reason"], says in lack["message"]) == ("no_device", True), lack
        assert assay.record(*words, status=None, **machine)["executed_on"] == "emulator"


TRITON = """import torch, triton, triton.language as tl
@triton.jit
def twice(x, y, N):
    at = tl.program_id(0) * 256 + tl.arange(0, 256)
    tl.store(y + at, {} * tl.load(x + at, at < N), at < N)
def launch(x: torch.Tensor):
    y = torch.empty_like(x)
    twice[(triton.cdiv(len(x), 256),)](x, y, len(x))
    return y
"""


@pytest.mark.parametrize(("factor", "status"), [(2, 0), (3, 1)])
def test_a_triton_kernel(assay, gpu, factor, status):
    (assay.folder / "k.py").write_text(TRITON.format(factor))
    # PyTorch finds its GPU by itself, so the whole check runs where the emulator is that.
    words = [assay.program, "check", assay.graph(GRAPH), "--kernel", "k.py", "--on", "device"]
    done = assay("exec", "--", *words, "--cases", "12", status=status, **PYTHON, **gpu)
    assert ("y[0] is" if status else "on Disguised") in done.stdout, done.stdout


def test_the_gallerys_part_of_a_visit(assay, gpu):
    build = assay.folder / "build"
    build.mkdir()
    (build / "bin").symlink_to(BUILD.resolve() / "bin")
    script = [sys.executable, ROOT / "bench/gpu/build_gallery.py", build / "gpu-gallery"]
    subprocess.run([*script, "--target=sm_80", "--only", "mean_warp", "empty_grid"], check=True)
    command = [ROOT / "bench/gpu/run.sh", build, "--results", assay.folder / "results", "gallery"]
    subprocess.run(command, env=os.environ | gpu, check=True)
    told = (assay.folder / "results" / "log.txt").read_text()
    assert "1 of 1 right kernels pass, and 1 of 1 wrong ones fail" in told


def test_a_solution_that_leaves_all_to_pytorch_does_not_pass_on_a_gpu(assay, gpu):
    model = "import torch\nclass {}(torch.nn.Module):\n    def forward(self, x): return x.relu()\n"
    inputs = "def get_inputs(): return [torch.randn(4, 8)]\ndef get_init_inputs(): return []\n"
    (assay.folder / "task.py").write_text(model.format("Model") + inputs)
    (assay.folder / "solution.py").write_text(model.format("ModelNew"))
    words = [assay.program, "check", "task.py", "--kernel", "solution.py", "--on", "device"]
    done = assay("exec", "--", *words, "--cases", "4", status=None, **PYTHON, **gpu)
    assert "launches no kernel of its own" in done.stdout
