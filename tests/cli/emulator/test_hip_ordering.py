"""What HIP's fences, barriers and scoped atomics order, through the emulator's headers."""

import pytest
from test_exec import FULL
from test_hip_kernels import NEEDS_CLANG

SOURCE = """#include <hip/hip_runtime.h>
#define FENCE __builtin_amdgcn_fence
#define BARRIER __builtin_amdgcn_s_barrier()
#define WAIT __builtin_amdgcn_s_waitcnt
#define COUNT(scope) \\
  __hip_atomic_fetch_add(&count, 1, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_##scope); __syncthreads()
__device__ int count;
__global__ void copy(const float* x, float* y) {
  __shared__ float tile[128];
  const int first = 128 * blockIdx.x, t = threadIdx.x;
  tile[t] = x[first + t];
  BETWEEN;
  y[first + 127 - t] = tile[127 - t];
}
extern "C" void launch(const float* x, float* y) { copy<<<2, 128>>>(x, y); }
"""
RELEASE = 'FENCE(__ATOMIC_RELEASE, "workgroup"'
QUICK = [("gfx90a", "BARRIER", "fail"), ("gfx90a", f"{RELEASE}); BARRIER", "pass")]
LONG = [
    ("gfx90a", f'{RELEASE}, "local"); BARRIER', "pass"),
    ("gfx90a", f'{RELEASE}, "global"); BARRIER', "fail"),
    ("gfx90a", 'FENCE(__ATOMIC_RELEASE, "wavefront"); BARRIER', "fail"),
    ("gfx90a", "__threadfence_block(); BARRIER", "pass"),
    ("gfx90a", "BARRIER; __threadfence_block()", "fail"),
    ("gfx90a", "WAIT(0); BARRIER", "pass"),
    ("gfx90a", "WAIT(0xc17f); BARRIER", "unsupported"),
    ("gfx1030", "WAIT(0xc07f); BARRIER", "pass"),
    ("gfx1100", "WAIT(0xfc07); BARRIER", "pass"),
    ("gfx1100", "WAIT(0x03f7); BARRIER", "fail"),
    ("gfx90a", "COUNT(AGENT)", "pass"),
    ("gfx90a", "COUNT(WORKGROUP)", "fail"),
]


@NEEDS_CLANG
@pytest.mark.parametrize(
    ("target", "between", "verdict"), [*QUICK, *(pytest.param(*case, marks=FULL) for case in LONG)]
)
def test_an_exchange_between_waves(assay, target, between, verdict):
    (assay.folder / "k.hip").write_text(SOURCE.replace("BETWEEN", between))
    graph = assay.graph("input x: f32[256]\ny = x * 1\noutput y")
    words = ["check", graph, "--kernel", "k.hip", "--target", target]
    status = {"pass": 0, "fail": 1, "unsupported": 3}[verdict]
    record = assay.record(*words, status=status, ASSAY_HIPCC="absent")
    assert [finding["kind"] for finding in record["findings"]] == ["race"] * (verdict == "fail")
