// Whole checks, with hand-written algorithms in the place of the kernels.
#include "support/text.h"
#include "tests/common/algorithms.h"
#include "tests/common/helpers.h"
#include "validation/cases/distributions.h"

namespace assay::test {
namespace {

using Kind = Finding::Kind;
/// Gets the step's operands in the order of their nodes.
using Implementation =
    std::function<void(const std::vector<Tensor>& operands, const Tensor& result)>;

Executable planned_graph(const std::string& text) {
  Specification specification = parse(text);
  const FixedDims dims = fix_dims(specification.graph, {}, {});
  return plan_and_prove(std::move(specification), {.dims = dims}, Cache());
}

CheckOptions options_for(const Executable& executable, uint64_t seed = 0) {
  return {.dims = fix_dims(executable.graph(), {}, {}), .seed = seed, .threads = 2};
}

Outcome check_with(const std::string& text, const Implementation& implementation,
                   uint64_t seed = 0) {
  const Executable executable = planned_graph(text);
  CheckOptions options = options_for(executable, seed);
  options.substitute = [&](size_t, const Leaves& leaves, const Tensor& result) {
    std::vector<Tensor> operands;
    for (const auto& [node, tensor] : leaves) operands.push_back(tensor);
    implementation(operands, result);
  };
  return check(executable, options);
}

/// A row (axis 1) or a column (axis 0) of a matrix.
Floats line_of(const Tensor& matrix, size_t axis, int64_t which) {
  Floats line;
  for (int64_t i = 0; i < matrix.shape[axis]; ++i)
    line.push_back(matrix.read<float>(which * matrix.strides[1 - axis] + i * matrix.strides[axis]));
  return line;
}

Implementation by_dots(const std::function<float(Floats, Floats)>& dot) {
  return [dot](const std::vector<Tensor>& operands, const Tensor& result) {
    for (int64_t at = 0; at < result.count(); ++at) {
      result.write(at, dot(line_of(operands[0], 1, at / result.shape[1]),
                           line_of(operands[1], 0, at % result.shape[1])));
    }
  };
}

Implementation by_rows(const std::function<Floats(const Floats&)>& function) {
  return [function](const std::vector<Tensor>& operands, const Tensor& result) {
    for (int64_t row = 0; row < result.shape[0]; ++row) {
      int64_t at = row * result.strides[0];
      for (const float value : function(line_of(operands[0], 1, row))) result.write(at++, value);
    }
  };
}

const std::string long_product =
    "input a: f32[4, 16384]\ninput b: f32[16384, 4]\ny = matmul(a, b)\noutput y";

TEST(Check, AcceptsSequentialPairwiseAndSplitSums) {
  for (const auto sum : {sequential_sum, pairwise_sum, split_sum}) {
    const auto dot = [&](const Floats& a, const Floats& b) { return sum(products(a, b)); };
    for (uint64_t seed = 0; seed < (is_full_run() ? 3 : 1); ++seed)
      EXPECT_EQ(check_with(long_product, by_dots(dot), seed).verdict, Verdict::pass);
  }
}

TEST(Check, RejectsAProductThatDropsOneTerm) {
  for (const size_t dropped : {0, 9000, 16383}) {
    const auto dot = [&](Floats a, const Floats& b) {
      a[dropped] = 0;
      return pairwise_sum(products(a, b));
    };
    for (uint64_t seed = 0; seed < (is_full_run() ? 3 : 1); ++seed)
      EXPECT_EQ(check_with(long_product, by_dots(dot), seed).verdict, Verdict::fail);
  }
}

TEST(Check, RejectsTf32UnlessItIsAllowed) {
  for (const int which : {1, 2, 3}) {
    const auto dot = [&](Floats a, Floats b) {
      for (float& value : a) value = with_bits(value, (which & 1) != 0 ? 11 : 24);
      for (float& value : b) value = with_bits(value, (which & 2) != 0 ? 11 : 24);
      return pairwise_sum(products(a, b));
    };
    for (uint64_t seed = 0; seed < (is_full_run() ? 3 : 1); ++seed)
      EXPECT_EQ(check_with(long_product, by_dots(dot), seed).verdict, Verdict::fail);
    EXPECT_EQ(check_with(long_product + "\nallow tf32", by_dots(dot)).verdict, Verdict::pass);
  }
}

TEST(Check, RejectsOnePassVarianceAndAcceptsTheStableOnes) {
  for (const char* length : {"2", "64", "768", "4096", "16384", "1..1000"}) {
    const std::string text =
        fmt::format("dim N = {}\ninput x: f32[16, N]\ny = layer_norm(x)\noutput y", length);
    for (const auto algorithm : {two_pass, welford, chan, one_pass}) {
      const auto norm = by_rows([&](const Floats& row) { return normalised(row, algorithm(row)); });
      for (uint64_t seed = 0; seed < (is_full_run() ? 20 : 1); ++seed) {
        const Outcome outcome = check_with(text, norm, seed);
        EXPECT_EQ(outcome.verdict, algorithm == one_pass ? Verdict::fail : Verdict::pass)
            << "N=" << length << ' '
            << (outcome.findings.empty() ? "" : outcome.findings[0].message);
      }
    }
  }
}

TEST(Check, RejectsAWrongEpsilon) {
  const auto norm =
      by_rows([](const Floats& row) { return normalised(row, two_pass(row), 1e-6F); });
  EXPECT_EQ(check_with("input x: f32[16, 768]\ny = layer_norm(x)\noutput y", norm).verdict,
            Verdict::fail);
}

TEST(Check, RejectsSoftmaxesThatOverflowOrMishandleAMask) {
  const std::string text = "dim N = 1..100\ninput x: f32[8, N] with -inf\ny = softmax(x)\noutput y";
  const auto exp = [](float value) { return std::exp(value); };
  EXPECT_EQ(check_with(text, by_rows([&](const Floats& row) { return online_softmax(row, exp); }))
                .verdict,
            Verdict::pass);
  const auto shifted_by = [&](const std::function<float(const Floats&)>& shift) {
    return by_rows([shift](Floats row) {
      const float top = shift(row);
      for (float& value : row) value = std::exp(value - top);
      const float total = sequential_sum(row);
      for (float& value : row) value /= total;
      return row;
    });
  };
  const auto greatest = [](const Floats& row) { return *std::max_element(row.begin(), row.end()); };
  EXPECT_EQ(check_with(text, shifted_by(greatest)).verdict, Verdict::pass);
  EXPECT_EQ(check_with(text, shifted_by([](const Floats&) { return 0; })).verdict, Verdict::fail);
  EXPECT_EQ(
      check_with(text, shifted_by([&](const Floats& row) { return std::max(greatest(row), 0.0F); }))
          .verdict,
      Verdict::fail);
}

TEST(Check, FindsAFaultAtOneSizePastATile) {
  const auto copy = by_rows([](Floats row) {
    if (row.size() == 129) row.pop_back();
    return row;
  });
  const Outcome outcome =
      check_with("dim M = 1..3\ndim N = 1..5000\ninput x: f32[M, N]\noutput x", copy);
  ASSERT_EQ(outcome.verdict, Verdict::fail);
  EXPECT_EQ(outcome.findings[0].kind, Kind::unwritten_output);
  EXPECT_EQ(outcome.findings[0].dims[1].second, 129);
}

TEST(Check, FindsStrayWritesAndChangedInputs) {
  const auto kind_of = [](const std::string& layout, const Implementation& mischief) {
    const Outcome outcome =
        check_with("input x: f32[3, 4]\noutput x" + layout,
                   [&](const std::vector<Tensor>& operands, const Tensor& result) {
                     copy_elements(operands[0], result);
                     mischief(operands, result);
                   });
    return outcome.findings.at(0).kind;
  };
  EXPECT_EQ(kind_of("", [](const auto&, const Tensor& result) { result.write(12, 0.0F); }),
            Kind::out_of_bounds);
  EXPECT_EQ(kind_of("", [](const auto&, const Tensor& result) { result.write(-1, 0.0F); }),
            Kind::out_of_bounds);
  EXPECT_EQ(
      kind_of(" strides [5, 1]", [](const auto&, const Tensor& result) { result.write(4, 0.0F); }),
      Kind::out_of_bounds);
  EXPECT_EQ(kind_of("", [](const auto& operands, const Tensor&) { operands[0].write(0, 77.0F); }),
            Kind::input_modified);
}

TEST(Check, FindsABufferThatIsReusedTooEarly) {
  Executable executable = planned_graph(
      "input x: f32[8, 8]\na = matmul(x, x)\nb = matmul(x, transpose(x))\ny = matmul(a, b)\noutput "
      "y");
  load_kernels(executable, Cache());
  ASSERT_EQ(executable.plan.slot_count, 2);
  EXPECT_EQ(check(executable, options_for(executable)).verdict, Verdict::pass);
  for (Stored& value : executable.plan.values) {
    if (value.home == Stored::Home::slot) value.position = 0;
  }
  EXPECT_EQ(check(executable, options_for(executable)).verdict, Verdict::fail);
}

TEST(Check, IsInconclusiveWhereTheBoundsAreBlind) {
  // No input in this range makes the sum exact, and its bound is many times one term.
  const std::string text = "input x: f32[300000] in 1000..1001\ny = sum(x)\noutput y";
  const Record record = check_text(text);
  EXPECT_EQ(record.verdict, Verdict::inconclusive);
  EXPECT_THAT(record.message, HasSubstr("a dropped term"));
  EXPECT_EQ(record.steps[0].obligations.back().status, Status::unknown);
  // The same kernel takes any value, so a program can still be admitted.
  EXPECT_TRUE(same_values(compute(text, {{"x", Values(300000, 1000)}}, "cpu"), {3e8}));
}

TEST(Check, IsSensitiveOverLongRowsAndNarrowRanges) {
  for (const char* text :
       {"input x: f32[64, 256]\ninput t: f32[64, 256]\nd = x - t\ny = mean(d * d)",
        "input x: f32[65536]\ny = mean(x)", "input x: f32[1, 32768]\ny = layer_norm(x)",
        "input x: f32[2, 50257] in -10..10\ny = softmax(x)",
        "input x: f16[4, 4096] in -1..1\ny = softmax(x)",
        "input q: f16[1, 64] in -1..1\ninput k: f16[4096, 64] in -1..1\ny = attention(q, k, k)"}) {
    EXPECT_TRUE(
        passes(check_text(std::string(text) + "\noutput y", {.cases = distribution_names.size()})))
        << text;
  }
}

TEST(Check, MeetsTheNumbersThatAGraphComparesWith) {
  const auto verdict = [](const std::string& comparison, const std::function<bool(float)>& holds) {
    const auto mask = by_rows([&](Floats row) {
      for (float& value : row) value = holds(value) ? 1 : 0;
      return row;
    });
    return check_with("input x: f32[1, 9]\ny = " + comparison + "\noutput y: f32", mask).verdict;
  };
  EXPECT_EQ(verdict("x == 1234", [](float x) { return x == 1234; }), Verdict::pass);
  EXPECT_EQ(verdict("x == 1234", [](float) { return false; }), Verdict::fail);
  EXPECT_EQ(verdict("x <= 6", [](float x) { return x < 6; }), Verdict::fail);
  EXPECT_EQ(check_text("input k: i32[9]\ny = k * 3 == 1234567\noutput y").verdict,
            Verdict::inconclusive);
}

TEST(Check, SaysWhichSizesItLeftOut) {
  const Record record =
      check_text("dim N = 0..1000000000000\ninput x: i8[N]\ny = max(x)\noutput y", {.cases = 14});
  EXPECT_TRUE(passes(record));
  EXPECT_THAT(join(record.non_claims),
              testing::AllOf(HasSubstr("N above"), HasSubstr("no meaning")));
}

TEST(Check, ReplaysFromItsSeed) {
  const auto used = [](uint64_t seed, int threads) {
    return check_text("dim N = 1..50\ninput x: f32[4, N]\ny = softmax(x)\noutput y",
                      {.seed = seed, .threads = threads})
        .steps[0]
        .bound_used;
  };
  EXPECT_EQ(used(5, 1), used(5, 2));
  EXPECT_NE(used(5, 1), used(6, 1));
}

TEST(Check, SamplesFindAWrongElementAnywhereInAsManyTurns) {
  const Specification specification = parse("input x: f32[70, 3000]\ny = x * 2\noutput y");
  const oracle::ErrorModel error_model(specification.graph, specification.contract);
  const Tensor x = tensor_of(Type::f32, {70, 3000}, Values(210'000, 1));
  const oracle::Subgraph subgraph = whole_subgraph(specification.graph, {{0, x}});
  for (int64_t wrong = 0; wrong < x.count(); wrong += 29'999) {
    const Tensor y = tensor_of(Type::f32, x.shape, Values(210'000, 2));
    y.write(wrong, 3.0F);
    int64_t found = 0;
    for (int64_t turn = 4; turn < 9; ++turn) {
      const auto part = oracle::compare(subgraph, error_model, y, {.one_in = 5, .turn = turn});
      EXPECT_LT(part.compared, x.count() / 3);
      found += part.wrong;
    }
    EXPECT_GE(found, 1) << wrong;
  }
}

TEST(Check, OnlyAdmissionSamplesAndItSaysSo) {
  const std::string text = "input x: f32[12, 800, 16]\ny = attention(x, x, x)\noutput y";
  const auto admitted = [&](bool full_comparison) {
    Job job(parse(text), {.backend = "cpu", .cases = 1, .full_comparison = full_comparison}, {});
    job.validate_first_run();
    return join(job.record.non_claims);
  };
  EXPECT_THAT(admitted(false), HasSubstr("were compared"));
  EXPECT_THAT(admitted(true), testing::Not(HasSubstr("were compared")));
}

}  // namespace
}  // namespace assay::test
