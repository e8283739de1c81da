"""GPU kernels are proved for all input values, and a kernel that is wrong for any one is not."""

import os
import sys

import pytest
from records import valid
from test_exec import FULL, NVCC

pytestmark = pytest.mark.skipif(NVCC is None, reason="needs nvcc")
IS_FULL = bool(os.environ.get("ASSAY_FULL"))

C_TYPES = {"f32": "float", "f16": "__half", "i32": "int", "u8": "uint8_t"}
EACH = """#include <cstdint>
#include <cuda_fp16.h>
__global__ void each(const {kind}* xs, {kind}* ys, int n) {{
  const int i = blockIdx.x * 32 + threadIdx.x;
  if (i >= n) return;
  const {kind} x = xs[i];
  {kind}& y = ys[i];
  {body}
}}
extern "C" void launch(const {kind}* x, {kind}* y, int64_t N) {{
  each<<<(N + 31) / 32, 32>>>(x, y, N);
}}
"""
ROWS = "dim M = 1..3\ndim N = 1..70\ninput x: f32[M, N]\n"


def check(assay, graph, source):
    (assay.folder / "k.cu").write_text(source)
    return ["check", assay.graph(graph), "--kernel", "k.cu"]


def elementwise(assay, result, body, kind="f32", values=""):
    graph = f"dim N = 1..40\ninput x: {kind}[N] {values}\ny = {result}\noutput y\n"
    return check(assay, graph, EACH.format(kind=C_TYPES[kind], body=body))


def claims(record, step=0):
    return {each["name"]: each for each in record["steps"][step]["obligations"]}


def tried(assay, words):
    """After a search too short to find anything, so that only the proof can."""
    return assay.record(*words, "--cases", "1", status=None)


def equality(assay, words):
    return claims(tried(assay, words))["equals_spec"]


def test_a_default_check_says_what_it_proved_and_prove_takes_every_size(assay):
    words = elementwise(
        assay, "x * sigmoid(1.702 * x)", "y = x / (1 + expf(-1.702f * x));", values="in -8..8"
    )
    record = valid(assay, *words, "--report", "r.md")
    proof = record["steps"][0]["proof"]
    assert {"N": 37} in proof["sizes"]
    assert not proof["thorough"]
    assert "1.442695 for 1 / log(2)" in proof["constants"]
    found = claims(record)
    assert found.pop("matches_oracle")["status"] == "tested"
    where = "at " + "; ".join(f"N={dims['N']}" for dims in proof["sizes"])
    assert {(each["status"], each["detail"]) for each in found.values()} == {("proved", where)}
    assert any(each.startswith("a proof of rounding") for each in record["non_claims"])
    assert where in (assay.folder / "r.md").read_text()

    record = valid(assay, *words, "--prove")
    assert record["steps"][0]["proof"]["sizes"] == [{"N": size} for size in range(1, 41)]
    assert claims(record)["equals_spec"]["detail"] == "at every size"


def test_a_fault_at_one_computed_value_is_found_confirmed_and_shrunk(assay):
    words = elementwise(assay, "2 * x", "y = x * 4 - 3 == 1233.5f ? 0 : 2 * x;")
    record = assay.record(*words, "--cases", "1", status=1)
    (finding,) = record["findings"]
    assert (finding["kind"], finding["dims"]) == ("mismatch", {"N": 1})
    assert finding["element"]["expected"] == "618.25"
    assert claims(record)["equals_spec"]["status"] == "refuted"
    assert assay.record("replay", finding["counterexample"], status=1)["findings"]


def test_a_missing_term_is_named(assay):
    source = """#include <cstdint>
    __global__ void dots(const float* x, const float* w, float* y, int n) {
      float sum = 0;
      for (int k = 0; k < min(n, 64); ++k) sum += x[blockIdx.x * n + k] * w[k];
      y[blockIdx.x] = sum;
    }
    extern "C" void launch(const float* x, const float* w, float* y, int64_t M, int64_t N) {
      dots<<<M, 1>>>(x, w, y, N);
    }"""
    words = check(assay, ROWS + "input w: f32[N]\ny = matmul(x, w)\noutput y\n", source)
    (finding,) = assay.record(*words, status=1)["findings"]
    assert "over the reals, y[0] lacks x[0, 64] * w[64]" in finding["details"]


def test_a_difference_that_no_input_confirms_is_unknown_and_no_failure(assay):
    words = elementwise(assay, "2 * x", "y = 2 * x + 1e-12f * x;")
    record = assay.record(*words)
    assert claims(record)["equals_spec"]["status"] == "unknown"
    assert claims(record)["in_bounds"]["status"] == "proved"
    demanded = assay.record(*words, "--prove", status=None)
    assert demanded["verdict"] == "inconclusive"
    assert "y is not proved: y[0] has" in demanded["message"]


@pytest.mark.parametrize(
    ("result", "body", "kind"),
    [
        ("x", "y = x * (x - 3.25f) / (x - 3.25f);", "f32"),
        ("where(x > 0.3, 1, 0) + 0 * x", "y = x > 0.30000004f;", "f32"),
        (
            "x",
            "y = __int_as_float(__float_as_int(x) == 0x42f60001 ? 0 : __float_as_int(x));",
            "f32",
        ),
        ("x", "y = x; if (x * 2 == 771.f) ys[0] = 0;", "f32"),
        ("x", "y = x + 12582912.f - 12582912.f;", "f32"),
        ("x * 2 / 2", "y = x;", "i32"),
        ("x + 0", "y = __float2int_rz(__int2float_rn(x));", "i32"),
        ("where(x > 0, -1, 1) + 0 * x", "y = copysignf(1, -x);", "f32"),
    ][: None if IS_FULL else 3],
)
def test_a_kernel_that_is_wrong_for_few_values_is_never_proved(assay, result, body, kind):
    record = tried(assay, elementwise(assay, result, body, kind))
    assert claims(record).get("equals_spec", {}).get("status") != "proved"


def test_both_arms_of_a_branch_on_data_run(assay):
    body = """if (x > 1) { y = logf(x); return; }
              float weight = 1;
              if (x < -1) for (int k = 0; k < n; ++k) weight *= (k == 0 ? expf(x) : 1);
              y = weight * x;"""
    result = "where(x > 1, log(x), where(x < -1, exp(x), 1) * x)"
    assert equality(assay, elementwise(assay, result, body))["status"] == "proved"


@FULL
def test_a_stable_softplus_is_the_plain_one(assay):
    body = "y = fmaxf(x, 0) + log1pf(expf(-fabsf(x)));"
    words = elementwise(assay, "log1p(exp(x))", body, values="in -8..8")
    assert equality(assay, words)["status"] == "proved"


def test_integers_are_exact(assay):
    words = elementwise(
        assay,
        "shift_right(x, 4) * bitwise_and(x, 15) + 200",
        "y = 200 + (x % 16) * (x / 16);",
        "u8",
    )
    assert equality(assay, words)["status"] == "proved"


GATHER = """#include <cstdint>
__global__ void pick(const float* table, const int* index, float* y) {
  const int label = index[threadIdx.x];
  y[threadIdx.x] = label == -100 ? 0 : table[label + (label == STRAY ? 1000 : 0)];
}
extern "C" void launch(const float* table, const int* index, float* y, int64_t, int64_t T) {
  pick<<<1, T>>>(table, index, y);
}"""


def test_an_index_is_in_bounds_for_its_whole_declared_range(assay):
    graph = (
        "dim V = 1..40\ndim T = 1..40\ninput table: f32[V]\n"
        "input index: i32[T] in 0..V-1 with -100\n"
        "y = where(index < 0, 0, index_select(table, maximum(index, 0), axis=0))\noutput y\n"
    )
    words = check(assay, graph, GATHER)
    found = claims(tried(assay, [*words, "-DSTRAY=-1"]))
    assert found["in_bounds"]["status"] == found["equals_spec"]["status"] == "proved"
    assert "V=37" in found["in_bounds"]["detail"]
    strays = tried(assay, [*words, "-DSTRAY=29", "--dim", "V=37", "--dim", "T=1"])
    assert [each["kind"] for each in strays["findings"]] == ["out_of_bounds"]


@FULL
def test_an_index_that_a_float_rounds_is_not_in_bounds(assay):
    source = GATHER.replace(
        "label + (label == STRAY ? 1000 : 0)", "int(float(__int2half_rn(label)))"
    )
    graph = (
        "dim V = 2052\ndim T = 1\ninput table: f32[V]\ninput index: i32[T] in 0..V-1\n"
        "y = index_select(table, index, axis=0)\noutput y\n"
    )
    record = tried(assay, check(assay, graph, "#include <cuda_fp16.h>\n" + source))
    assert "proved" not in {each["status"] for each in claims(record).values()}


@FULL
def test_a_special_value_within_the_range_counts_once(assay):
    words = elementwise(
        assay, "cast(where(x == 5, 2, 0), to=i32)", "y = x * 3 == 15;", "i32", "in 0..900 with 5"
    )
    assert equality(assay, words)["status"] == "refuted"


@FULL
def test_stores_of_values_without_terms_may_race(assay):
    body = """__shared__ int seen;
              seen = __popc(x) == 32;
              __syncwarp(__activemask());
              y = x + (n < 0 ? seen : 0);"""
    record = tried(assay, elementwise(assay, "x + 0", body, "i32"))
    assert claims(record)["race_free"]["status"] != "proved"


@FULL
def test_a_half_that_is_made_of_an_integers_bits_is_that_integer(assay):
    body = "y = __half2int_rn(__ushort_as_half(0x6400 | (x & 15)) - __half(1024));"
    assert (
        equality(assay, elementwise(assay, "bitwise_and(x, 15)", body, "u8"))["status"] == "proved"
    )


def test_an_online_softmax_that_chooses_its_operands_is_proved(assay):
    source = """#include <cmath>
    #include <cstdint>
    __global__ void softmax(const float* x, float* y, int n) {
      x += blockIdx.x * n, y += blockIdx.x * n;
      float top = x[0], total = 1;
      for (int j = 1; j < n; ++j) {
        const bool rises = x[j] > top;
        const float high = rises ? x[j] : top, low = rises ? top : x[j];
        total = (rises ? 1 : total) + (rises ? total : 1) * expf(low - high);
        top = high;
      }
      for (int j = 0; j < n; ++j) y[j] = expf(x[j] - top) / total;
    }
    extern "C" void launch(const float* x, float* y, int64_t M, int64_t N) {
      softmax<<<M, 1>>>(x, y, N);
    }"""
    found = equality(assay, check(assay, ROWS + "y = softmax(x, axis=1)\noutput y\n", source))
    assert found["status"] == "proved"
    assert "N=37" in found["detail"]


def test_nothing_is_proved_once_the_host_has_seen_the_data(assay):
    source = """#include <cstdint>
    extern "C" void launch(const float* x, float* y, int64_t N) {
      float first;
      cudaMemcpy(&first, x, sizeof first, cudaMemcpyDeviceToHost);
      if (first != 321.5f) cudaMemcpy(y, x, N * sizeof first, cudaMemcpyDeviceToDevice);
    }"""
    graph = "dim N = 1..9\ninput x: f32[N]\ny = x * 1\noutput y\n"
    found = claims(tried(assay, check(assay, graph, source)))
    assert found["equals_spec"]["detail"].startswith("the host, PyTorch or a library reads x")
    assert "proved" not in {each["status"] for each in found.values()}


def test_the_order_of_atomics_leaves_races_tested(assay):
    gallery = assay.root / "examples" / "gallery"
    words = ["check", gallery / "specs/total.assay", "--kernel", gallery / "right/total_ticket.cu"]
    record = tried(assay, [*words, "--dim", "N=300"])
    found = claims(record)
    assert (found["equals_spec"]["status"], found["race_free"]["status"]) == ("proved", "tested")
    assert any("any other order of threads" in each for each in record["non_claims"])


FUNCTIONS = ["exp", "tanh", "erf", "log"]
MORE_FUNCTIONS = ["exp2", "log2", "log1p", "expm1", "sinh", "cosh"]
POWERS = {"pow(x, 2)": "powf(x, 2.0f)", "pow(x, 3)": "powf(x, 3.0f)"}


def outputs_of(assay, results, kind="f32"):
    lines = [f"y{at} = {result}\noutput y{at}" for at, result in enumerate(results)]
    return assay.graph("\n".join([f"input x: {kind}[2] in 0.01..8", *lines, ""]))


def assert_all_proved(record):
    found = [claims(record, step)["equals_spec"] for step in range(len(record["steps"]))]
    assert [each for each in found if each["status"] != "proved"] == []


def test_the_functions_of_libdevice_are_known(assay):
    calls = [(f"{name}(x)", f"{name}f(x)") for name in FUNCTIONS + MORE_FUNCTIONS]
    calls += [(f"{name}(x)", f"{name}(double(x))") for name in FUNCTIONS] + list(POWERS.items())
    calls += [("-log(x)", "-logf(x)")]
    places = range(len(calls))
    # One kernel for each, or the compiler would share their parts.
    source = "".join(
        f"__global__ void k{at}(const float* xs, float* y) {{\n"
        f"  const float x = xs[threadIdx.x];\n  y[threadIdx.x] = {call};\n}}\n"
        for at, (_, call) in enumerate(calls)
    )
    pointers = ", ".join(f"float* y{at}" for at in places)
    source += f'extern "C" void launch(const float* x, {pointers}) {{'
    source += "".join(f"k{at}<<<1, 2>>>(x, y{at});" for at in places) + "}"
    (assay.folder / "k.cu").write_text(source)
    graph = outputs_of(assay, [result for result, _ in calls])
    assert_all_proved(tried(assay, ["check", graph, "--kernel", "k.cu"]))


@FULL
def test_the_exponential_of_a_half_is_known(assay):
    words = elementwise(assay, "exp(x)", "y = hexp(x);", "f16", "in -4..4\nallow approx, narrow")
    assert equality(assay, words)["status"] == "proved"


@FULL
def test_the_functions_of_triton_are_known(assay):
    pytest.importorskip("triton", reason="needs Triton")
    names = [*FUNCTIONS, "log2", "log1p", "expm1"]
    calls = [f"{name}(x)" for name in names] + ["pow(x, 2.0)", "pow(x, 3.0)"]
    source = "import torch, triton\nimport triton.language as tl\n"
    source += "from triton.language.extra import libdevice\n"
    for at, call in enumerate(calls):
        source += f"@triton.jit\ndef k{at}(xs, y):\n    x = tl.load(xs + tl.arange(0, 2))\n"
        source += f"    tl.store(y + tl.arange(0, 2), libdevice.{call})\n"
    source += f"def launch(x):\n    ys = [torch.empty_like(x) for _ in range({len(calls)})]\n"
    source += "".join(f"    k{at}[(1,)](x, ys[{at}])\n" for at in range(len(calls)))
    (assay.folder / "k.py").write_text(source + "    return tuple(ys)\n")
    words = ["check", outputs_of(assay, calls), "--kernel", "k.py", "--cases", "1"]
    assert_all_proved(assay.record(*words, status=None, ASSAY_PYTHON=sys.executable))


@pytest.mark.parametrize("kind", ["f32", "f64"][: None if IS_FULL else 1])
def test_our_own_functions_are_known(assay, kind):
    names = FUNCTIONS + ([*MORE_FUNCTIONS, "sin", "cos"] if kind == "f32" else [])
    results = [f"{name}(x)" for name in names] + (list(POWERS) if kind == "f32" else [])
    assert_all_proved(
        tried(assay, ["check", outputs_of(assay, results, kind), "--backend", "cuda"])
    )


@pytest.mark.parametrize(
    "place", [["cuda", "sm_80"], ["cuda", "sm_90"], ["hip", "gfx942"]][: None if IS_FULL else 1]
)
def test_our_own_tiles_and_trees_are_proved(assay, place):
    graph = assay.graph(
        "input a: f16[5, 24] in -2..2\ninput b: f16[24, 40] in -2..2\n"
        "y = softmax(matmul(a, b), axis=1)\noutput y\n"
    )
    assert_all_proved(
        valid(assay, "check", graph, "--backend", place[0], "--target", place[1], "--prove")
    )


@FULL
@pytest.mark.parametrize(
    ("kind", "wide", "types"),
    [("i8", "i32", "s32.s8.s8.s32"), ("f8e4m3", "f32", "f32.e4m3.e4m3.f32")],
)
def test_products_of_bytes_on_tensor_cores_are_proved(assay, kind, wide, types):
    source = """#include <cstdint>
    __global__ void product(const unsigned* a, const unsigned* b, unsigned* y) {
      const int row = threadIdx.x / 4, word = threadIdx.x % 4, at = 8 * row + word;
      unsigned* out = y + 8 * row + 2 * word;
      asm("mma.sync.aligned.m16n8k32.row.col.TYPES "
          "{%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%10,%10,%10,%10};"
          : "=r"(out[0]), "=r"(out[1]), "=r"(out[64]), "=r"(out[65])
          : "r"(a[at]), "r"(a[at + 64]), "r"(a[at + 4]), "r"(a[at + 68]),
            "r"(b[at]), "r"(b[at + 4]), "r"(0));
    }
    extern "C" void launch(const void* a, const void* b, void* y) {
      product<<<1, 32>>>((const unsigned*)a, (const unsigned*)b, (unsigned*)y);
    }"""
    factors = "cast(a, to=i32), transpose(cast(b, to=i32))" if kind == "i8" else "a, transpose(b)"
    graph = (
        f"input a: {kind}[16, 32]\ninput b: {kind}[8, 32]\nallow narrow_accumulate\n"
        f"y = matmul({factors})\noutput y: {wide}\n"
    )
    words = check(assay, graph, source.replace("TYPES", types))
    assert equality(assay, [*words, "--target", "sm_89"])["status"] == "proved"


def test_a_cpu_kernel_has_no_such_proof(assay):
    graph = assay.graph("input x: f32[4]\ny = relu(x)\noutput y\n")
    record = assay.record("check", graph, "--backend", "cpu", "--prove", status=None)
    assert (record["verdict"], claims(record)["equals_spec"]["status"]) == (
        "inconclusive",
        "not_run",
    )


def test_a_gate_can_require_a_proof(assay):
    entry = '[[lowering]]\nid = "my.double"\nspec = "g.assay"\nkernel = "k.cu"\n'
    (assay.folder / "assay.toml").write_text(entry + 'require = ["proved", "equals_spec=proved"]\n')
    elementwise(assay, "2 * x", "y = x + x;")
    said = assay("gate", "assay.toml").stdout
    assert "in_bounds, aligned, race_free, equals_spec, at every size; rounding is tested" in said
    elementwise(assay, "2 * x", "y = 2 * x + 1e-12f * x;")
    said = assay("gate", "assay.toml", status=1).stdout
    assert "the policy needs equals_spec to be proved, but it is unknown" in said
