"""A wrong function is told from rounding, and a report says what was observed."""

import pytest
from test_exec import FULL, NVCC
from test_kernels import finding, kernel

needs_nvcc = pytest.mark.skipif(NVCC is None, reason="needs nvcc")

ELEMENTWISE = """#include <cstdint>
#include <cuda_bf16.h>
#include <cuda_fp16.h>
__global__ void each(const REAL* xs, REAL* ys, int n) {{
  const int i = blockIdx.x * 64 + threadIdx.x;
  if (i >= n) return;
  const float x = xs[i];
  {body}
}}
extern "C" void launch(const REAL* x, REAL* y, int64_t N) {{
  each<<<(N + 63) / 64, 64>>>(x, y, N);
}}
"""
C_TYPES = {"f32": "float", "f16": "__half", "bf16": "__nv_bfloat16"}
ALL = "allow tf32, ftz, approx, narrow, narrow_accumulate"


def elementwise(assay, kind, result, body, more="", values="-4..4"):
    (assay.folder / "k.cu").write_text(ELEMENTWISE.format(body=body))
    graph = f"dim N = 1..200\ninput x: {kind}[N] in {values}\ny = {result}\noutput y\n{more}"
    return ["check", assay.graph(graph), "--kernel", "k.cu", f"-DREAL={C_TYPES[kind]}"]


@needs_nvcc
@pytest.mark.parametrize("kind", ["f32", "bf16"])
def test_a_constant_that_is_off_by_one_in_ten_thousand_fails(assay, kind):
    body = "ys[i] = x / (1 + __expf(-SCALE * x));"
    words = elementwise(assay, kind, "x * sigmoid(1.702 * x)", body, ALL)
    found = finding(assay, *words, "-DSCALE=1.70217f")
    assert (found["kind"], found["cause"]) == ("mismatch", "function")
    assert not found.get("permissions")
    if kind == "bf16":
        assert "the constant 1.70217 at k.cu:8 were 1.702" in " ".join(found["details"])
        assert assay.record("replay", found["counterexample"], status=1)["findings"]
        assert assay.record(*words, "-DSCALE=1.702f")["kernel"]["elements_shadowed"] > 0


@needs_nvcc
def test_a_wrong_constant_does_not_hide_behind_the_rounding_of_another(assay):
    result = "0.5 * x * (1 + tanh(0.7978845608028654 * (x + 0.044715 * x * x * x)))"
    body = "ys[i] = 0.5f * x * (1 + tanhf(ROOT * (x + CUBIC * x * x * x)));"
    words = elementwise(assay, "bf16", result, body, ALL)
    found = finding(assay, *words, "-DROOT=0.79788456f", "-DCUBIC=0.04472f")
    assert "the constant 0.04472 at k.cu:8 were 0.044715" in " ".join(found["details"])
    assert assay.record(*words, "-DROOT=0.79788f", "-DCUBIC=0.044715f")["verdict"] == "pass"


@needs_nvcc
def test_a_constant_may_be_rounded_only_to_a_type_that_is_admitted(assay):
    body = "ys[i] = x * 1.703125f;"
    found = finding(assay, *elementwise(assay, "bf16", "x * 1.702", body))
    assert (found["cause"], found["permissions"]) == ("rounding", ["narrow"])


@needs_nvcc
def test_rounding_is_named_by_its_line(assay):
    body = "const REAL gate = 1 / (1 + expf(-x));\n  ys[i] = x * float(gate);"
    found = finding(assay, *elementwise(assay, "bf16", "x * sigmoid(x)", body))
    assert (found["cause"], found["permissions"]) == ("rounding", ["narrow"])
    assert "rounds to bf16 at k.cu:8" in " ".join(found["details"])


@needs_nvcc
@pytest.mark.parametrize(
    ("result", "body"),
    [
        ("round(x)", "ys[i] = __fadd_rn(__fadd_rn(x, 12582912.f), -12582912.f);"),
        ("erf(x) + sin(x) + pow(abs(x), 1.5)", "ys[i] = erff(x) + sinf(x) + powf(fabsf(x), 1.5f);"),
        ("abs(x) * 3", "ys[i] = __int_as_float(__float_as_int(x) & 0x7fffffff) * 3;"),
    ],
    ids=["a magic constant", "library functions", "through the bits"],
)
def test_code_that_rounds_on_purpose_is_no_false_alarm(assay, result, body):
    assay(*elementwise(assay, "f16", result, body))


@needs_nvcc
@pytest.mark.parametrize(
    ("function", "values"),
    [("exp", "-2.98..-2.95"), pytest.param("log", "1.005..1.03", marks=FULL)],
)
def test_a_library_that_corrects_its_last_place_is_no_false_alarm(assay, function, values):
    body = f"ys[i] = h{function}(xs[i]) * __half(SCALE);"
    words = elementwise(assay, "f16", f"{function}(x)", body, ALL, values)
    assert assay.record(*words, "-DSCALE=1.f")["kernel"]["elements_shadowed"] > 0
    assert finding(assay, *words, "-DSCALE=1.002f")["cause"] == "function"


BY_THE_HOST = """#include <cstdint>
#include <cuda_bf16.h>
using Half = __nv_bfloat16;
__global__ void twice(Half* y, int n) {
  if (threadIdx.x < n) y[threadIdx.x] = 2 * float(y[threadIdx.x]);
}
extern "C" void launch(const Half* x, Half* y, int64_t N) {
  Half values[64];
  cudaMemcpy(values, x, 2 * N, cudaMemcpyDeviceToHost);
  for (int i = 0; i < N; ++i) values[i] = float(Half(float(values[i]) + 3)) - 3;
  cudaMemcpy(y, values, 2 * N, cudaMemcpyHostToDevice);
  twice<<<1, 64>>>(y, N);
}
"""


@needs_nvcc
def test_a_zero_that_the_host_rounded_to_is_not_taken_as_exact(assay):
    (assay.folder / "k.cu").write_text(BY_THE_HOST)
    graph = "dim N = 1..64\ninput x: bf16[N] in -4..4\ny = (x + 3 - 3) * 2\noutput y\nallow narrow"
    assay("check", assay.graph(graph), "--kernel", "k.cu")


VARIANCE = """#include <cstdint>
__global__ void variance(const float* x, float* y, int n) {
  float sum = 0, squares = 0;
  for (int i = 0; i < n; ++i) sum += x[i], squares += x[i] * x[i];
  const float mean = sum / n;
  *y = squares / n - mean * mean;
}
extern "C" void launch(const float* x, float* y, int64_t N) { variance<<<1, 1>>>(x, y, N); }
"""


@needs_nvcc
def test_a_one_pass_variance_fails_by_cancellation(assay):
    (assay.folder / "k.cu").write_text(VARIANCE)
    inputs = "dim N = 2..64\ninput x: f32[N] in -1000..1000\n"
    graph = assay.graph(f"{inputs}y = var(x, correction=0)\noutput y")
    found = finding(assay, "check", graph, "--kernel", "k.cu")
    assert found["cause"] == "rounding" and not found.get("permissions")
    assert "cancels at k.cu:6" in " ".join(found["details"])


PRODUCT = """#include <cstdint>
#include <mma.h>
using namespace nvcuda::wmma;
__global__ void product(const __half* a, const __half* b, __half* y) {
  __shared__ float tile[256];
  fragment<matrix_a, 16, 16, 16, __half, row_major> left;
  fragment<matrix_b, 16, 16, 16, __half, row_major> right;
  fragment<accumulator, 16, 16, 16, float> sum;
  fill_fragment(sum, 0);
  load_matrix_sync(left, a, 16);
  load_matrix_sync(right, b, 16);
  mma_sync(sum, left, right, sum);
  store_matrix_sync(tile, sum, 16, mem_row_major);
  __syncthreads();
  for (int i = threadIdx.x; i < 256; i += 32) y[i] = tile[i] * 0.30003f;
}
extern "C" void launch(const __half* a, const __half* b, __half* y) { product<<<1, 32>>>(a, b, y); }
"""


@needs_nvcc
def test_shadows_pass_through_tensor_cores_and_shared_memory(assay):
    (assay.folder / "k.cu").write_text(PRODUCT)
    inputs = "input a: f16[16, 16] in -4..4\ninput b: f16[16, 16] in -4..4\n"
    graph = assay.graph(f"{inputs}y = matmul(a, b) * 0.3\noutput y\n{ALL}")
    found = finding(assay, "check", graph, "--kernel", "k.cu")
    assert found["cause"] == "function"
    assert "the constant 0.30003 at k.cu:15 were 0.3" in " ".join(found["details"])


def test_a_systematic_error_shows_on_the_host(assay):
    graph = "dim M = 1..3\ndim N = 8192\ninput x: f32[M, N] in -4..4\ny = rms_norm(x)\noutput y"
    body = """for (int64_t row = 0; row < M; ++row, x += N, y += N) {
      float sum = 0;
      for (int64_t i = 0; i < N; ++i) sum += x[i] * x[i];
      for (int64_t i = 0; i < N; ++i) y[i] = x[i] / sqrtf(sum / (COUNT) + 1e-6f);
    }"""
    words = kernel(assay, body, graph=graph.replace("(x)", "(x, eps=1e-6)"))
    assert finding(assay, *words, "-DCOUNT=N-1")["cause"] == "function"
    assay(*words, "-DCOUNT=N")


def test_a_systematic_error_shows_in_a_single_result(assay):
    graph = "input x: f32[8192] in -4..4\ny = mean(x * x)\noutput y"
    body = "float sum = 0;\nfor (int i = 0; i < 8192; ++i) sum += x[i] * x[i];\n*y = sum / COUNT;"
    words = kernel(assay, body, signature="void launch(const float* x, float* y)", graph=graph)
    assert finding(assay, *words, "-DCOUNT=8191")["cause"] == "function"
    assay(*words, "-DCOUNT=8192")


def test_a_report_shows_the_index_that_matters(assay):
    graph = "input x: f32[500]\ninput at: i32[1] in 0..499\ny = take(x, at)\noutput y"
    signature = "void launch(const float* x, const int32_t* at, float* y)"
    words = kernel(assay, "*y = x[*at == 317 ? 0 : *at];", signature=signature, graph=graph)
    assert "at = [317]" in finding(assay, *words)["details"]
