"""The CUDA backend through the commands, on the emulator."""

import re
import subprocess

import numpy as np
import pytest
from test_exec import NVCC

CUDA = ["--backend", "cuda", "--on", "emulator", "--no-fallback"]
SCALE = "dim N = 0..40\ninput x: f32[N, 3]\ny = x * 2\noutput y"


@pytest.fixture
def cuda(assay):
    if assay("plan", assay.graph(SCALE), *CUDA, status=None).returncode == 3:
        pytest.skip("needs NVRTC")
    return assay


def test_the_evidence_holds_the_execution_contract(cuda):
    record = cuda.record("check", cuda.graph(SCALE), *CUDA, "--dim", "N=40")
    assert (record["verdict"], record["executed_on"]) == ("pass", "emulator")
    assert (record["backend"], record["target"]) == ("cuda", "sm_90")
    assert "not run on a GPU" in record["non_claims"]
    execution = record["execution"]
    assert [each["bytes"] for each in execution["allocations"]] == [480, 480]
    assert [each["value"] for each in execution["transfers"]] == ["x", "y"]
    assert execution["synchronisation"]
    (kernel,) = record["steps"][0]["kernels"]
    assert kernel["symbol"].startswith("cuda_elementwise_")
    assert len(kernel["source_hash"]) == 64


@pytest.mark.parametrize(("block", "unit"), [("gpt2_block", "tiled"), ("gpt2_block_f16", "mma")])
def test_a_transformer_block_passes(cuda, block, unit):
    graph = cuda.root / "examples" / f"{block}.assay"
    record = cuda.record("check", graph, *CUDA, "--dim", "T=5", "--cases", 3)
    assert record["verdict"] == "pass"
    products = [step["rule"].split(".") for step in record["steps"]]
    assert [words[2] for words in products if words[1] in {"matmul", "attention"}] == [unit] * 5


def test_run_gives_the_values(cuda):
    x = np.arange(6, dtype=np.float32).reshape(2, 3)
    np.testing.assert_array_equal(cuda.run(cuda.graph(SCALE), *CUDA, x=x)["y"], x * 2)


def test_bench_counts_and_gives_no_time(cuda):
    record = cuda.record("bench", cuda.graph("input x: f32[4096]\ny = x + 1\noutput y"), *CUDA)
    assert record["median_seconds"] is None
    assert record["steps"][0].get("seconds") is None
    (kernel,) = record["steps"][0]["kernels"]
    assert kernel["registers"] > 0
    assert kernel["spill_bytes"] == kernel["counters"]["bank_conflicts"] == 0
    assert kernel["counters"]["sectors"] == 2 * 4096 * 4 // 32


def test_no_toolkit_is_unsupported(assay):
    record = assay.record(
        "check", assay.graph(SCALE), "--backend", "cuda", status=3, ASSAY_NVRTC="absent"
    )
    assert (record["verdict"], record["executed_on"]) == ("unsupported", "none")
    assert record["unsupported"][0]["reason"] == "no_toolchain"


def test_no_device_is_unsupported_where_one_is_demanded(cuda):
    record = cuda.record("check", cuda.graph(SCALE), "--on", "device", status=3)
    assert record["unsupported"][0]["reason"] == "no_device"


CALLER = r"""
#include "g.cu"
int main() {
  constexpr int M = 3, K = 5000;
  float *x, *y;
  cudaMallocManaged(&x, M * K * sizeof(float));
  cudaMallocManaged(&y, M * sizeof(float));
  for (int i = 0; i < M * K; ++i) x[i] = i / K + 1;
  launch(x, y, M);
  cudaDeviceSynchronize();
  std::printf("%g %g %g\n", y[0], y[1], y[2]);
}
"""


@pytest.mark.skipif(NVCC is None, reason="needs nvcc")
def test_emitted_source_builds_and_runs(cuda):
    graph = cuda.graph(
        "dim M = 1..3\ninput x: f32[M, 5000] in -4..4\n"
        "y = cumsum(sum(x * x, axis=1), axis=0)\noutput y"
    )
    cuda("emit", graph, *CUDA, "--target", "sm_80", "--output", ".")
    (cuda.folder / "main.cu").write_text(CALLER)
    flags = ["-std=c++17", "-arch=sm_80", "-cudart=shared", "-Werror=all-warnings"]
    subprocess.run([NVCC, *flags, "main.cu", "-o", "main"], cwd=cuda.folder, check=True)
    assert cuda("exec", "--", "./main").stdout == "5000 25000 70000\n"


HOPPER_CALLER = r"""
#include "g.cu"
int main() {
  constexpr int M = 300, K = 72;
  uint16_t* a;
  float* y;
  cudaMallocManaged(&a, M * K * sizeof *a);
  cudaMallocManaged(&y, M * M * sizeof *y);
  for (int i = 0; i < M * K; ++i) a[i] = i < K ? 0x3f80 : 0x4000;
  launch(a, y, M);
  cudaDeviceSynchronize();
  std::printf("%g %g %g\n", y[0], y[1], y[M * M - 1]);
}
"""


@pytest.mark.skipif(NVCC is None, reason="needs nvcc")
def test_emitted_source_makes_its_own_tensor_maps(cuda):
    graph = "dim M = 1..300\ninput a: bf16[M, 72]\ny = matmul(a, transpose(a))\noutput y: f32"
    rule = ["--rule", "cuda.matmul.wgmma.128x128"]
    cuda("emit", cuda.graph(graph), *CUDA, *rule, "--cases", 6, "--output", ".")
    (cuda.folder / "main.cu").write_text(HOPPER_CALLER)
    (flags,) = re.findall(r"Compile it with: nvcc (.*)", (cuda.folder / "g.cu").read_text())
    flags = [*flags.split(), "-lineinfo", "-cudart=shared", "-Werror=all-warnings"]
    subprocess.run([NVCC, *flags, "main.cu", "-o", "main"], cwd=cuda.folder, check=True)
    assert cuda("exec", "--target", "sm_90", "--", "./main").stdout == "72 144 288\n"


@pytest.mark.parametrize("value", ["softmax(x)", "transpose(x)"], ids=["in place", "copied"])
def test_a_strided_input_may_be_overwritten(cuda, value):
    graph = f"dim N = 1..40\ninput x: f32[N, N] strides [N + 3, 1]\ny = {value}\noutput y into x\n"
    cuda("check", cuda.graph(graph), "--backend=cuda", "--no-fallback")
