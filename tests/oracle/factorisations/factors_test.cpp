// Right factors pass their residual bounds, whoever finds them, and wrong ones do not.
#include "oracle/factorisations/factors.h"

#include "oracle/encoding.h"
#include "support/text.h"
#include "tests/common/helpers.h"
#include "validation/cases/case.h"

namespace assay::test {
namespace {

std::string graph_for(const std::string& name, const std::string& type, const std::string& dims) {
  const bool square = !contains(std::vector<std::string>{"lu", "qr", "svd"}, name);
  const bool solves = name.ends_with("solve");
  return fmt::format("{0}\ninput a: {1}[2, M, {2}]\n{3}y = {4}(a{5})\noutput y", dims, type,
                     square ? "M" : "N", solves ? "input b: " + type + "[M, N]\n" : "", name,
                     solves ? ", b" : "");
}

/// The packed factors of typical matrices, to be spoilt.
class Factors {
 public:
  explicit Factors(const std::string& name, const std::string& type = "f32")
      : specification_(parse(graph_for(name, type, "dim M = 6\ndim N = 4"))),
        error_model_(specification_.graph, specification_.contract) {
    const Graph& graph = specification_.graph;
    const auto root = std::ranges::find(graph.nodes, Op::factor, &Node::op);
    subgraph_ = {&graph, {6, 4}, static_cast<NodeId>(root - graph.nodes.begin()), root->type};
    for (const Tensor& input : laid_inputs(graph, {subgraph_.dims}))
      subgraph_.leaves[graph.inputs[subgraph_.leaves.size()].node] = input;
    packed_ = allocate(root->type, evaluate(root->shape, subgraph_.dims));
    oracle::compute(subgraph_, error_model_, packed_, {});
  }

  [[nodiscard]] int64_t rows() const { return packed_.shape[1]; }
  [[nodiscard]] int64_t columns() const { return packed_.shape[2]; }

  /// `change(at)` alters the second matrix, whose elements are at(row, column).
  template <class Change>
  [[nodiscard]] std::string fault_after(Change change) const {
    Values values = values_of(packed_);
    change([&](int64_t row, int64_t column) -> long double& {
      return values[(rows() + row) * columns() + column];
    });
    return oracle::judge_factors(subgraph_, error_model_,
                                 tensor_of(packed_.type, packed_.shape, values))
        .fault;
  }

  [[nodiscard]] std::string fault_with_columns_swapped() const {
    return fault_after([&](auto at) {
      for (int64_t row = 0; row < rows(); ++row) std::swap(at(row, 0), at(row, 1));
    });
  }
  [[nodiscard]] std::string fault_with_a_column_negated(int64_t but_for_row = -1) const {
    return fault_after([&](auto at) {
      for (int64_t row = 0; row < rows(); ++row) at(row, 1) *= row == but_for_row ? 1 : -1;
    });
  }

 private:
  Specification specification_;
  oracle::ErrorModel error_model_;
  oracle::Subgraph subgraph_;
  Tensor packed_;
};

class Factorisations : public testing::TestWithParam<std::string> {};

TEST_P(Factorisations, PassOnEveryDistribution) {
  const std::string dims =
      is_full_run() ? "dim M = 0..70\ndim N = 0..50" : "dim M = 0..9\ndim N = 0..12";
  for (const std::string backend : {"cpu", "scalar"}) {
    for (const std::string type : {"f32", "f64"}) {
      const std::string text = graph_for(GetParam(), type, dims);
      const Record record = check_text(text, {.backend = backend, .fallback = false});
      EXPECT_TRUE(passes(record)) << text;
      EXPECT_EQ(record.steps.at(0).rule, backend == "cpu" ? "cpu.lapack" : "scalar.oracle");
    }
  }
}

TEST_P(Factorisations, AreRejectedIfAnyOneElementIsSlightlyOff) {
  for (const auto& [type, nudge] : {std::pair{"f32", 0x1p-9L}, {"f64", 0x1p-38L}}) {
    const Factors factors(GetParam(), type);
    EXPECT_EQ(factors.fault_after([](auto) {}), "");
    for (int64_t i = 0; i < factors.rows() * factors.columns(); ++i) {
      for (const long double by : {nudge, static_cast<long double>(NAN)}) {
        const auto spoil = [&](auto at) { at(i / factors.columns(), i % factors.columns()) += by; };
        EXPECT_NE(factors.fault_after(spoil), "") << type << " element " << i;
      }
    }
  }
}

INSTANTIATE_TEST_SUITE_P(All, Factorisations,
                         testing::Values("cholesky", "triangular_solve", "solve", "lu", "qr", "svd",
                                         "eigh"),
                         [](const auto& each) { return each.param; });

TEST(Residuals, RejectFactorsThatOnlyMultiplyOutRight) {
  EXPECT_THAT(Factors("svd").fault_with_columns_swapped(), HasSubstr("do not fall"));
  EXPECT_THAT(Factors("eigh").fault_with_columns_swapped(), HasSubstr("do not rise"));
  EXPECT_THAT(Factors("qr").fault_with_a_column_negated(), HasSubstr("diagonal is negative"));
  EXPECT_THAT(Factors("cholesky").fault_with_a_column_negated(), HasSubstr("not positive"));
  const auto rescale = [](auto at) {
    for (int64_t row = 0; row < 10; ++row) at(row, 0) *= row < 6 ? 2 : 0.5;
  };
  EXPECT_THAT(Factors("qr").fault_after(rescale), HasSubstr("Q' Q - I"));
  EXPECT_THAT(Factors("lu").fault_after([](auto at) { at(0, 4) = at(1, 4); }),
              HasSubstr("no permutation"));
}

TEST(Residuals, AdmitVectorsOfEitherSign) {
  EXPECT_EQ(Factors("svd").fault_with_a_column_negated(6), "");
  EXPECT_EQ(Factors("eigh").fault_with_a_column_negated(0), "");
}

}  // namespace
}  // namespace assay::test
