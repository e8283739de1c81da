#include "validation/proof/proof_sizes.h"

#include "support/text.h"
#include "validation/outcome.h"

namespace assay {
namespace {

constexpr size_t most_sizes_taken_whole = 64;
/// Past a warp, and past the usual blocks.
constexpr std::array<int64_t, 3> long_sizes = {37, 131, 261};
constexpr std::array<int64_t, 3> short_sizes = {3, 5, 2};
constexpr Budget edge_budget = {.usual = 2e4, .most = 4e5, .span_weight = 0.5};

/// False once there are too many.
bool add_every_size(const Graph& graph, const FixedDims& fixed, DimValues& dims,
                    std::vector<DimValues>& all) {
  const size_t dim = dims.size();
  if (dim == fixed.size()) {
    all.push_back(dims);
    return all.size() <= most_sizes_taken_whole;
  }
  const DimRange range = range_of(graph.dims[dim], dims);
  std::vector<int64_t> values = fixed[dim] ? std::vector{*fixed[dim]} : range.values;
  if (values.empty() && (range.high - range.low) / range.step >= int64_t{most_sizes_taken_whole})
    return false;
  for (int64_t value = range.low; !fixed[dim] && range.values.empty() && value <= range.high;
       value += range.step)
    values.push_back(value);
  for (const int64_t value : values) {
    dims.push_back(value);
    if (!add_every_size(graph, fixed, dims, all)) return false;
    dims.pop_back();
  }
  return true;
}

/// All short, then with one of the first or of all, and then each dim long in turn. A pitch is just
/// past the size that it follows.
std::vector<DimValues> ragged_sizes(const Graph& graph, const Sizes& sizes) {
  const auto near = [&](DimValues wanted) {
    for (size_t dim = 0; dim < wanted.size(); ++dim) {
      const Size& low = graph.dims[dim].low;
      for (int earlier = 0; earlier < static_cast<int>(dim); ++earlier) {
        if (low.mentions(earlier))
          wanted[dim] = low.evaluate(sizes.at(wanted)) + graph.dims[dim].step;
      }
    }
    return sizes.at(wanted);
  };
  DimValues shortest(graph.dims.size());
  for (size_t dim = 0; dim < shortest.size(); ++dim)
    shortest[dim] = short_sizes[dim % short_sizes.size()];
  std::vector<DimValues> found = {near(shortest)};
  DimValues single(shortest.size(), 2);
  if (!single.empty()) single[0] = 1;
  found.push_back(near(single));
  found.push_back(near(DimValues(shortest.size(), 1)));
  for (const int64_t length : long_sizes) {
    for (size_t dim = shortest.size(); dim-- > 0;) {
      if (length != long_sizes[0] && dim + 1 < shortest.size()) break;
      DimValues wanted(shortest.size(), 2);
      wanted[dim] = length;
      found.push_back(near(wanted));
    }
  }
  return found;
}

}  // namespace

ProofSizes proof_sizes(const Graph& graph, const FixedDims& fixed, bool is_thorough) {
  Random random(0);
  Sizes sizes(graph, fixed, edge_budget, {}, random);
  std::vector<DimValues> wanted;
  DimValues start;
  ProofSizes made{.is_every_size = add_every_size(graph, fixed, start, wanted) &&
                                   (is_thorough || wanted.size() == 1)};
  if (!made.is_every_size) {
    wanted = ragged_sizes(graph, sizes);
    if (is_thorough) std::ranges::move(sizes.edge_sizes(), std::back_inserter(wanted));
  }
  for (const DimValues& dims : wanted) {
    if (!contains(made.sizes, dims) && sizes.is_valid(dims)) made.sizes.push_back(dims);
  }
  if (made.sizes.empty()) made.sizes = {sizes.largest_valid()};
  std::ranges::stable_sort(made.sizes, {},
                           [&](const DimValues& dims) { return operations(graph, dims); });
  return made;
}

}  // namespace assay
