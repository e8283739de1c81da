// The fast path's error bounds are the naive reference's: on random graphs, under each permission.
#include "oracle/reference/bounds/bounds.h"

#include "oracle/fast/sweep.h"
#include "tests/common/helpers.h"
#include "tests/common/random_graph.h"
#include "validation/cases/case.h"

namespace assay::test {
namespace {

using oracle::reference::BigFloat;
using oracle::reference::Enclosure;

struct BoundsTally {
  int64_t compared = 0;
  int64_t unstated = 0;
  std::string first_difference;
};

std::string enclosure_text(const Enclosure& a) {
  return fmt::format("[{}, {}]{}", a.low.str(20), a.high.str(20), a.nan ? " or NaN" : "");
}

/// The fast path rounds outward, in a type not much wider than the one it judges. So an end may be
/// off by a few hundredths of the bound, and by its own doubt about the true value.
bool are_alike(const Enclosure& fast, const Enclosure& naive, const BigFloat& doubt) {
  if (fast.nan != naive.nan || fast.has_numbers() != naive.has_numbers()) return false;
  const BigFloat width = naive.holds_infinity() ? naive.size() : naive.high - naive.low;
  const auto is_near = [&](const BigFloat& one, const BigFloat& other) {
    return one == other || abs(one - other) <= 0.03 * width + 4 * doubt + 0x1p-1070;
  };
  return !fast.has_numbers() || (is_near(fast.low, naive.low) && is_near(fast.high, naive.high));
}

template <class Real>
void compare_bounds(const oracle::Subgraph& subgraph, const oracle::ErrorModel& fast_model,
                    const oracle::ErrorModel& naive_model, BoundsTally& tally) {
  std::vector<std::pair<Enclosure, BigFloat>> fast;
  {
    const oracle::Rounding upward(FE_UPWARD);
    oracle::IntervalEvaluator<Real> evaluator(subgraph, fast_model);
    const auto box = oracle::Box::whole(evaluator.vertices().back().shape);
    if (box.count() == 0) return;
    const auto block = evaluator.evaluate(box);
    oracle::Walk walk(box, block);
    for (int64_t left = box.count(); left > 0; --left) {
      const oracle::Estimate<Real> each = block[walk.next()];
      const oracle::Interval<Real> ends = oracle::charged(each, fast_model);
      fast.emplace_back(Enclosure{ends.low, ends.high, ends.nan},
                        each.exact.low < each.exact.high ? each.exact.high - each.exact.low : 0);
    }
  }
  const auto naive = oracle::reference::admissible_results(subgraph, naive_model);
  for (size_t position = 0; position < naive.size(); ++position) {
    const auto& [ends, doubt] = fast.at(position);
    // Beyond its own range the fast path hands an element to the exact one.
    const bool is_stated = naive[position].is_stated && !isinf(doubt);
    ++(is_stated ? tally.compared : tally.unstated);
    const Enclosure wanted = admitted(naive[position], naive_model);
    if (is_stated && !are_alike(ends, wanted, doubt) && tally.first_difference.empty())
      tally.first_difference = fmt::format("element {} is {}, but the reference has {}", position,
                                           enclosure_text(ends), enclosure_text(wanted));
  }
}

/// `change` alters the fast path's model alone.
void compare_graph(const std::string& text, uint64_t seed, BoundsTally& tally,
                   const std::function<void(oracle::ErrorModel&)>& change = {}) {
  const Specification specification = parse(text);
  const Graph& graph = specification.graph;
  const DimValues dims =
      nearest_dims(graph, FixedDims(graph.dims.size()), DimValues(graph.dims.size(), 3));
  const auto is_large = [&](const Node& node) { return elements(node.shape, dims) > 400; };
  if (std::ranges::any_of(graph.nodes, is_large)) return;
  const auto distribution = static_cast<Distribution>(seed % distribution_names.size());
  const oracle::Subgraph subgraph = whole_subgraph(
      graph, with_inputs(graph, ports_of(graph, dims), {dims, distribution, seed}).inputs);
  const oracle::ErrorModel own(graph, specification.contract);
  const oracle::ErrorModel model = seed % 2 == 0 ? own : own.for_a_user(graph);
  oracle::ErrorModel changed = model;
  if (change) change(changed);
  try {
    oracle::in_sufficient_real(
        model, [&](auto real) { compare_bounds<decltype(real)>(subgraph, changed, model, tally); });
  } catch (const DomainError&) {
    return;
  }
}

TEST(ReferenceBounds, AreTheFastPathsOnRandomGraphs) {
  const std::vector<std::string> permissions = {"",
                                                "allow narrow\n",
                                                "allow approx, ftz\n",
                                                "allow tf32\n",
                                                "allow narrow_accumulate\n",
                                                "allow eager\n",
                                                ""};
  BoundsTally tally;
  for (uint64_t seed = 0; seed < (is_full_run() ? 20000 : 1500); ++seed) {
    const std::string text = permissions[seed % permissions.size()] + random_graph(seed, false);
    compare_graph(text, seed, tally);
    EXPECT_EQ(std::exchange(tally.first_difference, ""), "") << "seed " << seed << '\n' << text;
  }
  RecordProperty("compared", std::to_string(tally.compared));
  RecordProperty("unstated", std::to_string(tally.unstated));
  EXPECT_GT(tally.compared, 10 * tally.unstated);
}

const std::vector<std::string> bounded_operators = {"sum(x * y, axis=1)",
                                                    "matmul(x, transpose(y))",
                                                    "mean(x, axis=1)",
                                                    "var(x, axis=1)",
                                                    "softmax(x)",
                                                    "log_softmax(x)",
                                                    "logsumexp(x, axis=1)",
                                                    "cumsum(x / 3, axis=1)",
                                                    "prod(x / 4, axis=1)",
                                                    "layer_norm(x, sum(y, axis=0))",
                                                    "attention(x, y, y, causal=true)",
                                                    "matmul(gelu(x), transpose(y))"};

std::string operator_graph(const std::string& expression, const std::string& type) {
  return fmt::format(
      "input x: {0}[3, 19] in -6..6\ninput y: {0}[3, 19] in -6..6\nz = {1}\noutput z\n", type,
      expression);
}

TEST(ReferenceBounds, AreTheFastPathsForEachOperatorTypeAndPermission) {
  BoundsTally tally;
  uint64_t seed = 0;
  for (const std::string& expression : bounded_operators) {
    for (const std::string type : {"f32", "f64", "f16", "bf16"}) {
      for (const std::string allow : {"", "allow narrow, tf32\n",
                                      "allow narrow_accumulate, approx, ftz\n", "allow eager\n"}) {
        const std::string text = operator_graph(expression, type) + allow;
        for (int round = 0; round < (is_full_run() ? 30 : 2); ++round) {
          compare_graph(text, ++seed, tally);
          EXPECT_EQ(std::exchange(tally.first_difference, ""), "") << "seed " << seed << '\n'
                                                                   << text;
        }
      }
    }
  }
  EXPECT_GT(tally.compared, 10 * tally.unstated);
}

TEST(ReferenceBounds, ShowAFastPathThatIsAFifthTooLooseOrTooTight) {
  for (const std::string& expression : bounded_operators) {
    for (const double factor : {1.2, 0.8}) {
      BoundsTally tally;
      compare_graph(operator_graph(expression, "f32"), 0, tally, [&](oracle::ErrorModel& model) {
        model.accumulating.unit = model.working.unit *= factor;
      });
      EXPECT_NE(tally.first_difference, "") << expression;
    }
  }
}

}  // namespace
}  // namespace assay::test
