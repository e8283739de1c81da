// Attention's variants and derivatives pass, in memory that grows with the sequence and not its
// square.
#include "support/text.h"
#include "tests/common/cuda.h"

namespace assay::test {
namespace {

const std::string heads = R"(dim T = 1..4096
input q: f32[2, T, 8] in -2..2
input k: f32[2, T, 8] in -2..2
input v: f32[2, T, 8] in -2..2
)";
const std::string masked =
    heads + "input m: bool[T]\ny = attention(q, k, v, mask=m, causal=true)\noutput y\n";
const std::string backward = heads + R"(input g: f32[2, T, 8] in -2..2
y = attention(q, k, v, causal=true)
dq, dk, dv = vjp(y, g, wrt=[q, k, v])
output dq
output dk
output dv
)";

int64_t temporary_bytes(const std::string& text, int64_t length) {
  return Job(parse(text), {.backend = "cpu", .dims = {{"T", length}}}, {})
      .record.temporary_bytes.value();
}

TEST(RecomputedAttention, KeepNoMatrixOfScores) {
  for (const std::string& text :
       {masked, backward, heads + "y = alibi_attention(q, k, v)\noutput y",
        heads + "y = sigmoid_attention(q, k, v)\noutput y"})
    EXPECT_LE(temporary_bytes(text, 4096), 4 * temporary_bytes(text, 1024)) << text;
}

void expect_recomputed_attention_to_pass(const api::Options& options) {
  for (const std::string& text : {masked, backward}) {
    const Record record = check_text(text, options);
    EXPECT_TRUE(passes(record));
    EXPECT_GE(std::ranges::count(record.steps, options.backend + ".chain", &StepRecord::rule), 3);
  }
}

TEST(RecomputedAttention, PassOnTheCpu) {
  expect_recomputed_attention_to_pass(
      {.backend = "cpu", .fallback = false, .dims = {{"T", 203}}, .cases = 15});
}

TEST_F(Cuda, PassesRecomputedAttention) {
  expect_recomputed_attention_to_pass(
      {.backend = "cuda", .fallback = false, .dims = {{"T", 131}}, .cases = 8});
}

}  // namespace
}  // namespace assay::test
