// Sweeps of every size, and of every value of an input of 16 bits or fewer.
#include "oracle/encoding.h"
#include "support/text.h"
#include "validation/cases/aimed_search.h"

namespace assay {
namespace {

constexpr double seconds_for_sweeps = 1.2;
constexpr double seconds_for_values = 0.5;

/// Every valid choice of the dims `swept`, with the others as in `dims`. False once it is too dear.
bool list_sizes(SearchContext& search, std::span<const size_t> swept, DimValues dims,
                double& seconds, std::set<DimValues>& found) {
  if (swept.empty()) {
    if (search.sizes.is_valid(dims) && found.insert(dims).second) seconds -= search.cost(dims);
    return seconds >= 0;
  }
  const size_t dim = swept.front();
  const DimRange range = range_of(search.graph().dims[dim], dims);
  // Even the cheapest case takes some time.
  if (range.values.empty() && static_cast<double>(range.high - range.low) /
                                      static_cast<double>(range.step) *
                                      search.cost(search.sizes.at(DimValues(dims.size(), 1))) >
                                  seconds)
    return false;
  std::vector<int64_t> values = range.values;
  for (int64_t size = range.low; range.values.empty() && size <= range.high; size += range.step)
    values.push_back(size);
  return std::ranges::all_of(values, [&](int64_t size) {
    dims[dim] = size;
    return list_sizes(search, swept.subspan(1), search.sizes.at(dims), seconds, found);
  });
}

bool sweep(SearchContext& search, std::span<const size_t> swept, const DimValues& others,
           double& seconds) {
  const Graph& graph = search.graph();
  std::set<DimValues> sizes;
  double left = seconds;
  if (!list_sizes(search, swept, others, left, sizes)) return false;
  seconds = left;
  for (const DimValues& dims : sizes) {
    const auto is_a_sum = [](const Node& node) {
      return node.op == Op::contract || node.op == Op::scan || node.origin == "sum";
    };
    Case call =
        search.case_at(dims, std::ranges::any_of(graph.nodes, is_a_sum) ? Distribution::integers
                                                                        : Distribution::typical);
    call.at_end = true;
    call.is_one_of_many = true;
    if (search.make(std::move(call)) == nullptr) return false;
  }
  return true;
}

bool sweep_input(SearchContext& search, size_t input, const DimValues& dims, double& seconds) {
  const Graph& graph = search.graph();
  const Ports ports = ports_of(graph, dims);
  const Port& port = ports[input];
  const auto count = static_cast<size_t>(element_count(port.shape));
  if (bit_size(port.type) > 16 || count == 0 ||
      !search.may_plant_in(input, input_roles(graph, ports, dims)[port.node]))
    return false;
  const std::vector<uint64_t> patterns =
      every_pattern(port.type, allowed_values(graph, port, dims));
  const double cost = std::ceil(static_cast<double>(patterns.size()) / static_cast<double>(count)) *
                      search.cost(dims);
  if (cost > seconds || patterns.empty()) return false;
  seconds -= cost;
  for (size_t first = 0; first < patterns.size(); first += count) {
    Case call = search.typical_inputs_at(dims);
    call.is_one_of_many = true;
    for (size_t at = 0; at < std::min(count, patterns.size() - first); ++at)
      call.inputs[input].set_bits(static_cast<int64_t>(at), patterns[first + at]);
    if (search.make(std::move(call)) == nullptr) return false;
  }
  return true;
}

}  // namespace

std::vector<uint64_t> every_pattern(Type type, const Allowed& allowed) {
  std::multimap<long double, uint64_t> ordered;
  const Tensor one = allocate(type, {});
  for (uint64_t bits = 0; bits < uint64_t{1} << (type == Type::boolean ? 1 : bit_size(type));
       ++bits) {
    one.set_bits(0, bits);
    const auto value = oracle::value_at<long double>(one, 0);
    if (std::isfinite(value) &&
        (!allowed.declared || (allowed.low <= value && value <= allowed.high)))
      ordered.emplace(std::abs(value), bits);
  }
  std::vector<uint64_t> patterns;
  patterns.reserve(ordered.size());
  for (const auto& [magnitude, bits] : ordered) patterns.push_back(bits);
  return patterns;
}

void sweep_sizes(SearchContext& search) {
  const Graph& graph = search.graph();
  std::vector<std::string>& claims = search.engine.outcome.exhaustive;
  std::vector<size_t> dims = search.free_dims;
  const auto name = [&](size_t dim) { return graph.dims[dim].name; };
  const DimValues small = search.sizes.at(DimValues(graph.dims.size(), 2));
  double seconds = seconds_for_sweeps;
  if (dims.empty()) return;
  if (sweep(search, dims, small, seconds))
    return claims.push_back("every size of " + join(dims, " and ", name));
  std::ranges::stable_sort(dims, {}, [&](size_t dim) { return search.sizes.tops()[dim]; });
  for (const size_t dim : dims) {
    if (dims.size() > 1 && sweep(search, {&dim, 1}, small, seconds))
      claims.push_back(fmt::format("every size of {}, with the other dims small", name(dim)));
  }
}

void sweep_values(SearchContext& search) {
  const Graph& graph = search.graph();
  const std::optional<DimValues> dims =
      search.affordable(search.sizes.tops(), {}, seconds_for_values / 32);
  if (!dims || !search.sizes.is_valid(*dims) || longest_row(graph, *dims) > 0 ||
      graph.has(Op::recurrence))
    return;
  double seconds = seconds_for_values;
  for (size_t input = 0; input < graph.inputs.size(); ++input) {
    if (sweep_input(search, input, *dims, seconds))
      search.engine.outcome.exhaustive.push_back(
          fmt::format("every finite value of {}{}", graph.inputs[input].name,
                      graph.inputs.size() > 1 ? ", beside typical ones of the other inputs" : ""));
  }
}

}  // namespace assay
