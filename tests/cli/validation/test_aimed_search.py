"""The search is steered by what the kernel compares and reads, and covers the declared values."""

import pytest
from test_kernels import RIGHT, finding, kernel
from test_verdicts import needs_nvcc

WIDE = "dim M = 1..100\ndim N = 1..50000\ninput x: f32[M, N]\ny = x * 2\noutput y"
VECTOR = "void launch(const float* x, float* y, int64_t N)"


def of_a_vector(assay, body, result, declared="", dims="1..300"):
    graph = f"dim N = {dims}\ninput x: f32[N] {declared}\ny = {result}\noutput y"
    return kernel(assay, body, signature=VECTOR, graph=graph)


@pytest.mark.parametrize(
    "condition",
    [
        "M * N % 40961 == 1 && M > 1 && N > 1",
        "N == 12 * 641",
        "N % 9601 == 7 && N > 7",
        "M == 77 && N * 3 == 3003",
        "M * N == 89 * 3001",
    ],
)
def test_comparisons_lead_to_a_size(assay, condition):
    found = finding(assay, *kernel(assay, f"{RIGHT}\nif ({condition}) y[0] += 1;", graph=WIDE))
    assert eval(condition.replace("&&", "and"), dict(found["dims"]))


def test_a_comment_changes_no_case(assay):
    first, second = (
        assay.record(*kernel(assay, RIGHT + comment)) for comment in ("", "  // 17, 33.5 or 61")
    )
    assert first["cases"] == second["cases"]
    assert first["steps"][0]["elements_checked"] == second["steps"][0]["elements_checked"]


def test_comparisons_lead_to_a_value(assay):
    body = "for (int i = 0; i < N; ++i) y[i] = x[i] == 12.5f * 3.25f ? 0 : 2 * x[i];"
    assert "x = [40.625]" in finding(assay, *of_a_vector(assay, body, "x * 2"))["details"]


def test_a_cheap_sweep_of_sizes_is_made_and_recorded(assay):
    loop = "for (int i = 0; i < N; ++i) y[i] = 2 * x[i];"
    assert assay.record(*of_a_vector(assay, loop, "x * 2"))["exhaustive"] == ["every size of N"]
    table = "static volatile char skipped[301] = {[211] = 1};\ny[0] += skipped[N];"
    assert finding(assay, *of_a_vector(assay, loop + table, "x * 2"))["dims"] == {"N": 211}


def test_every_value_of_sixteen_bits_is_tried(assay):
    graph = "dim N = 1..4096\ninput x: bf16[N]\ny = -x\noutput y"
    body = """static volatile uint16_t flips[65536] = {[0x2b57] = FLIP};
      for (int i = 0; i < N; ++i) y[i] = x[i] ^ 0x8000 ^ flips[x[i]];"""
    signature = "void launch(const uint16_t* x, uint16_t* y, int64_t N)"
    words = kernel(assay, body, signature=signature, graph=graph)
    assert finding(assay, *words, "-DFLIP=1")["kind"] == "mismatch"
    assert "every finite value of x" in assay.record(*words, "-DFLIP=0")["exhaustive"]


def test_an_element_that_is_never_read_is_aimed_at(assay):
    body = """*y = x[0];
      for (int first = 0; first < N; first += 8191)
        for (int i = first + 1; i < N && i < first + 8191; ++i) *y = x[i] > *y ? x[i] : *y;"""
    words = of_a_vector(assay, body, "max(x, keepdims=true)", dims="50257")
    assert finding(assay, *words)["kind"] == "mismatch"


def test_an_element_that_is_left_out_of_one_pass_is_found(assay):
    body = """float top = x[0], sum = 0;
      for (int i = 0; i < N; ++i) top = fmaxf(top, x[i]);
      for (int i = 0; i < N; ++i) sum += i % 20011 == 20010 ? 0 : expf(x[i] - top);
      *y = top + logf(sum);"""
    words = of_a_vector(assay, body, "logsumexp(x, keepdims=true)", "in -20..20", "30000")
    assert finding(assay, *words)["kind"] == "mismatch"


def test_a_range_that_hides_a_dropped_term_is_a_non_claim(assay):
    body = """double sum = 0;
      for (int i = 0; i < N; ++i) sum += exp(x[i]);
      *y = log(sum);"""
    words = of_a_vector(assay, body, "logsumexp(x, keepdims=true)", "in -4..4", "30000")
    assert "too narrow for one to stand out" in str(assay.record(*words)["non_claims"])


DROPS_A_LANE = """#include <cstdint>
__global__ void greatest(const float4* x, float* y, int n) {
  float top = -INFINITY;
  for (int i = threadIdx.x; i < n / 4; i += 32) {
    const float4 v = x[i];
    top = fmaxf(fmaxf(top, v.x), fmaxf(v.y, v.z));
    if (i != 1234) top = fmaxf(top, v.w);
  }
  for (int lane = 16; lane > 0; lane /= 2) top = fmaxf(top, __shfl_xor_sync(~0u, top, lane));
  if (threadIdx.x == 0) *y = top;
}
extern "C" void launch(const float* x, float* y, int64_t N) {
  greatest<<<1, 32>>>(reinterpret_cast<const float4*>(x), y, N);
}
"""


@needs_nvcc
def test_an_element_that_is_read_and_dropped_is_aimed_at(assay):
    (assay.folder / "k.cu").write_text(DROPS_A_LANE)
    graph = assay.graph("dim N = 32000\ninput x: f32[N] in -20..20\ny = max(x)\noutput y")
    assert finding(assay, "check", graph, "--kernel", "k.cu")["kind"] == "mismatch"


def test_a_failure_at_large_values_gives_the_range_that_passes(assay):
    body = "for (int i = 0; i < N; ++i) y[i] = sqrtf(x[i] * x[i]) * (fabsf(x[i]) > 1e-9f) +"
    body += " fabsf(x[i]) * (fabsf(x[i]) <= 1e-9f);"
    said = finding(assay, *of_a_vector(assay, body, "abs(x) * 1.1 / 1.1"))["details"][-1]
    assert "a magnitude of about 1.8" in said and "`in -1e+19..1e+19` on x" in said
    record = assay.record(*of_a_vector(assay, body, "abs(x) * 1.1 / 1.1", "in -1e+19..1e+19"))
    assert "in -1e+19..1e+19" in str(record["covered"])


def test_an_integer_sum_is_driven_past_what_a_float_holds(assay):
    graph = "dim N = 1..4096\ninput a: i8[N]\ninput b: i8[N]\n"
    graph += "y = sum(cast(a, i32) * cast(b, i32), keepdims=true)\noutput y"
    signature = "void launch(const int8_t* a, const int8_t* b, int32_t* y, int64_t N)"
    body = "SUM sum = 0;\nfor (int i = 0; i < N; ++i) sum += a[i] * b[i];\n*y = sum;"
    words = kernel(assay, body, signature=signature, graph=graph)
    assert finding(assay, *words, "-DSUM=float")["cause"] == "rounding"


IDLE = """#include <cstdint>
__global__ void twice(const float* x, float* y, int n) {
  const int64_t step = int64_t{gridDim.x} * 256;
  for (int64_t i = blockIdx.x * 256 + threadIdx.x; i < n; i += step) y[i] = 2 * x[i];
}
extern "C" void launch(const float* x, float* y, int64_t N) { twice<<<8, 256>>>(x, y, N); }
"""


@needs_nvcc
def test_a_huge_case_in_which_nothing_is_written_is_a_finding(assay):
    (assay.folder / "k.cu").write_text(IDLE)
    graph = assay.graph("dim N = 1..3000000000\ninput x: f32[N]\ny = x * 2\noutput y")
    found = finding(assay, "check", graph, "--kernel", "k.cu")
    assert (found["kind"], found["dims"]) == ("unwritten_output", {"N": 2**31})
