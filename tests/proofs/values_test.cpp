// The C++ computes what the theorems speak of. proofs/values.v says what each line of values.txt
// holds, and ASSAY_PROOFS names the folder that proofs/build.sh wrote it to.
#include <mpfr.h>

#include <regex>
#include <sstream>

#include "kernel/ir/index_codegen.h"
#include "oracle/fast/sweep.h"
#include "support/files.h"
#include "support/process.h"
#include "tests/common/helpers.h"
#include "tests/common/tools.h"

namespace assay::test {
namespace {

using Range = oracle::Interval<long double>;

struct Line {
  std::string text;
  std::vector<Extents> groups;

  /// A rational of the line plus a multiple of another, rounded once.
  [[nodiscard]] long double rational(mpfr_rnd_t direction, size_t group, int multiple = 0,
                                     size_t other = 0) const {
    mpfr_t sum;
    mpfr_t digit;
    mpfr_inits2(1 << 14, sum, digit, nullptr);
    mpfr_set_zero(sum, 1);
    const auto add = [&](const Extents& written, int64_t times) {
      for (size_t i = 1; i < written.size(); ++i) {
        const int64_t exponent = written[0] + 48 * static_cast<int64_t>(i - 1);
        mpfr_set_si_2exp(digit, times * written[i], exponent, MPFR_RNDN);
        EXPECT_EQ(mpfr_add(sum, sum, digit, MPFR_RNDN), 0) << "the sum is exact";
      }
    };
    add(groups.at(group), 1);
    add(groups.at(other), multiple);
    const long double result = mpfr_get_ld(sum, direction);
    mpfr_clears(sum, digit, nullptr);
    return result;
  }
};

std::vector<Line> lines_of(const std::string& kind) {
  std::istringstream file(read_file(environment("ASSAY_PROOFS") + "/values.txt", size_t{1} << 24));
  std::vector<Line> lines;
  for (std::string text; std::getline(file, text);) {
    if (!text.starts_with(kind + " |")) continue;
    Line& line = lines.emplace_back(Line{text.substr(0, 200), {}});
    std::istringstream words(text.substr(kind.size()));
    for (std::string word; words >> word;) {
      if (word == "|") {
        line.groups.emplace_back();
      } else {
        line.groups.back().push_back(std::stoll(word));
      }
    }
  }
  EXPECT_FALSE(lines.empty()) << "values.txt has no line of the kind " << kind;
  return lines;
}

/// A sum or a dot product, and what Coq computed for it.
struct Summation {
  Type type = Type::f32;
  Values left;
  Values right;
  long double result, tolerance;
  long double least, greatest;  ///< The result, less and plus the tolerance, rounded outward.

  explicit Summation(const Line& line)
      : result(line.rational(MPFR_RNDN, 2)),
        tolerance(line.rational(MPFR_RNDN, 3)),
        least(line.rational(MPFR_RNDD, 2, -1, 3)),
        greatest(line.rational(MPFR_RNDU, 2, 1, 3)) {
    for (const Type each : {Type::f64, Type::f16, Type::bf16}) {
      if (format_of(each).precision == line.groups.at(0).at(0)) type = each;
    }
    const Extents& runs = line.groups.at(1);
    const auto number = [&](size_t at) {
      const long double value =
          std::ldexp(static_cast<long double>(runs.at(at)), static_cast<int>(runs.at(at + 1)));
      EXPECT_EQ(oracle::cast_value(value, type), value) << "the theorems speak of floats";
      return value;
    };
    for (size_t at = 0; at < runs.size(); at += 5) {
      left.insert(left.end(), static_cast<size_t>(runs[at]), number(at + 1));
      right.insert(right.end(), static_cast<size_t>(runs[at]), number(at + 3));
    }
  }

  [[nodiscard]] bool has_term_of_sign(int sign) const {
    for (size_t i = 0; i < left.size(); ++i) {
      if (sign * left[i] * right[i] > 0) return true;
    }
    return false;
  }
};

/// What the oracle makes of a Summation.
struct Judged {
  Range enclosure{};
  Range admitted{};
  oracle::Mismatch reported;  ///< By `compare`, of a result that is NaN.
  long double own_ulp = 0;    ///< Of the result, in the interval evaluator's arithmetic.

  Judged(const Summation& coq, bool multiplied) {
    const Specification specification = parse(
        fmt::format("input a: {0}[{1}]\ninput b: {0}[{1}]\ny = {2}\noutput y\n{3}",
                    name_of(coq.type), coq.left.size(), multiplied ? "matmul(a, b)" : "sum(a)",
                    is_half(coq.type) ? "allow narrow_accumulate" : ""));
    const Graph& graph = specification.graph;
    const oracle::Subgraph subgraph =
        whole_subgraph(graph, given_of(graph, {{"a", coq.left}, {"b", coq.right}}));
    const oracle::ErrorModel error_model(graph, specification.contract);
    reported = oracle::compare(subgraph, error_model, tensor_of(subgraph.type, {}, {NAN}), {})
                   .first_wrong.value_or(oracle::Mismatch{0, 0, NAN, NAN, NAN});
    oracle::in_sufficient_real(error_model, [&]<class Real>(Real) {
      const oracle::Rounding upward(FE_UPWARD);
      const auto block =
          oracle::IntervalEvaluator<Real>(subgraph, error_model).evaluate(oracle::Box::whole({}));
      const oracle::Estimate<Real> estimate = block[block.origin];
      const oracle::Interval<Real> charged = oracle::charged(estimate, error_model);
      enclosure = {estimate.exact.low, estimate.exact.high, false};
      admitted = {charged.low, charged.high, false};
      own_ulp = std::abs(coq.result) * std::numeric_limits<Real>::epsilon();
    });
  }
};

/// The oracle admits all that Coq's bound does, and at most 1% more.
void expect_proved_bound(const Line& line, bool multiplied) {
  SCOPED_TRACE(line.text);
  const Summation coq(line);
  const Judged found(coq, multiplied);
  // By sum_keeps_sign, terms of one sign have no result of the other.
  const long double least = coq.has_term_of_sign(-1) ? coq.least : std::max(coq.least, 0.0L);
  const long double greatest =
      coq.has_term_of_sign(1) ? coq.greatest : std::min(coq.greatest, 0.0L);
  EXPECT_LE(found.admitted.low, least);
  EXPECT_GE(found.admitted.high, greatest);

  // Past 1/u roundings the oracle takes exp(n u) for (1 + u)^n - 1, which is e / (e - 1) times it.
  const bool exponential = std::ssize(coq.left) > (int64_t{1} << format_of(coq.type).precision) + 2;
  const long double most =
      coq.tolerance == 0 ? 0 : coq.tolerance * (exponential ? 1.6L : 1.01L) + 2 * found.own_ulp;
  EXPECT_LE(coq.result - found.admitted.low, most);
  EXPECT_LE(found.admitted.high - coq.result, most);

  // A verdict uses that interval, rounded to the result's type.
  EXPECT_EQ(found.reported.least, oracle::cast_value(found.admitted.low, coq.type));
  EXPECT_EQ(found.reported.greatest, oracle::cast_value(found.admitted.high, coq.type));
}

class ProvedValues : public testing::Test {
 protected:
  void SetUp() override {
    ASSAY_NEEDS(!environment("ASSAY_PROOFS").empty(), "the built proofs, in ASSAY_PROOFS");
  }
};

TEST_F(ProvedValues, BoundSums) {
  for (const Line& line : lines_of("sum")) expect_proved_bound(line, false);
}

TEST_F(ProvedValues, BoundDotProducts) {
  for (const Line& line : lines_of("dot")) expect_proved_bound(line, true);
}

TEST_F(ProvedValues, GiveTheFiltersOwnError) {
  for (const Line& line : lines_of("filter")) {
    SCOPED_TRACE(line.text);
    const Summation coq(line);
    const Judged found(coq, true);
    EXPECT_LE(found.enclosure.low, line.rational(MPFR_RNDD, 2));
    EXPECT_GE(found.enclosure.high, line.rational(MPFR_RNDU, 2));
    const long double radius = (found.enclosure.high - found.enclosure.low) / 2;
    EXPECT_GE(radius, line.rational(MPFR_RNDU, 3));
    EXPECT_LE(radius, coq.tolerance == 0 ? 0 : coq.tolerance * 1.01L + found.own_ulp);
  }
}

TEST_F(ProvedValues, GiveOffsets) {
  for (const Line& line : lines_of("flatten")) {
    const Extents& shape = line.groups.at(0);
    const int64_t position = line.groups.at(2).at(0);
    EXPECT_EQ(offset_at(line.groups.at(1), dense_strides(shape)), position) << line.text;
    EXPECT_EQ(indices_of(position, shape), line.groups.at(1)) << line.text;
  }
  for (const Line& line : lines_of("offset"))
    EXPECT_EQ(offset_at(line.groups.at(0), line.groups.at(1)), line.groups.at(2).at(0))
        << line.text;
}

TEST_F(ProvedValues, GiveFootprintsAndOverlaps) {
  for (const Line& line : lines_of("footprint")) {
    const auto [first, last] = footprint(line.groups.at(0), line.groups.at(1));
    EXPECT_EQ((Extents{first, last}), line.groups.at(2)) << line.text;
    EXPECT_EQ(may_overlap(line.groups.at(0), line.groups.at(1)), line.groups.at(3).at(0) != 0)
        << line.text;
  }
}

/// The value of an offset that the GPU's printer gives for constant indices.
int64_t value_of(const std::string& offset) {
  static const std::regex form(R"((\d+)?(?: \+ )?(?:\((\d+) \^ (\d+)\))?)");
  std::smatch parts;
  EXPECT_TRUE(std::regex_match(offset, parts, form)) << offset;
  const auto part = [&](size_t i) { return parts[i].matched ? std::stoll(parts[i]) : 0; };
  return part(1) + (part(2) ^ part(3));
}

TEST_F(ProvedValues, GiveSwizzles) {
  for (const Line& line : lines_of("swizzle")) {
    const Extents& swizzle = line.groups.at(0);
    const int64_t row_length = line.groups.at(1).at(0);
    const int64_t row = line.groups.at(1).at(1);
    const kernel::Buffer tile{.role = kernel::Buffer::Role::shared,
                              .shape = {row + 1, row_length},
                              .strides = {row_length, 1},
                              .swizzle = {swizzle.at(0), swizzle.at(1), swizzle.at(2)}};
    const kernel::Kernel holder{.buffers = {tile}};
    Extents places;
    for (int64_t column = 0; column < row_length; ++column)
      places.push_back(value_of(kernel::IndexCodegen(holder).offset({0, {row, column}}).text()) -
                       row * row_length);
    EXPECT_EQ(places, line.groups.at(2)) << line.text;
  }
}

}  // namespace
}  // namespace assay::test
