// Whether each input element that an output should depend on reaches it.
#include "oracle/encoding.h"
#include "support/text.h"
#include "validation/cases/aimed_search.h"

namespace assay {
namespace {

constexpr double seconds_for_a_trace = 0.1;
constexpr double seconds_for_a_walk = 0.15;

/// Well beyond typical values, where the range has room for that.
long double outstanding(const Allowed& allowed, Type type, int sign) {
  return nearest_allowed(allowed, {}, type,
                         std::clamp(0.0L, allowed.low, allowed.high) + sign * 120);
}

/// If the graph depends on one of them, its result changes and the kernel's does not.
void aim_at_unread(SearchContext& search, const DimValues& dims) {
  const Graph& graph = search.graph();
  Case call = search.case_at(dims, Distribution::typical);
  call.variants = {Variant::plain, Variant::traced};
  const CaseResult* const result = search.make(call);
  if (result == nullptr) return;
  const std::map<size_t, std::vector<int64_t>> unread = result->unread;
  const Ports ports = ports_of(graph, dims);
  std::map<NodeId, InputRole> roles = input_roles(graph, ports, dims);
  call.variants = {Variant::plain};
  for (const auto& [input, positions] : unread) {
    const Port& port = ports[input];
    if (!search.may_plant_in(input, roles[port.node])) continue;
    for (const int sign : {1, -1}) {
      Case aimed = with_inputs(graph, ports, search.engine.subject.with_constants(call));
      const long double value = outstanding(allowed_values(graph, port, dims), port.type, sign);
      for (const int64_t position : positions)
        oracle::store_value(aimed.inputs[input], position, value);
      search.make(std::move(aimed));
    }
  }
}

/// A kernel may read an element and then drop it. Only a row whose extreme is there shows that.
void walk_along_rows(SearchContext& search, size_t input, int sign) {
  const Graph& graph = search.graph();
  const auto calls_at = [&](const DimValues& dims) -> int64_t {
    const Ports ports = ports_of(graph, dims);
    const InputRole role = input_roles(graph, ports, dims)[ports[input].node];
    const int64_t count = element_count(ports[input].shape);
    if (!role.axis || role.factor || count == 0 || !search.may_plant_in(input, role)) return 0;
    const int64_t length = ports[input].shape[*role.axis];
    return (length + count / length - 1) / (count / length);
  };
  std::optional<DimValues> dims;
  for (double seconds = seconds_for_a_walk; !dims && seconds > seconds_for_a_walk / 300;
       seconds /= 4) {
    dims = search.affordable(search.sizes.tops(), {}, seconds);
    if (dims && (!search.sizes.is_valid(*dims) ||
                 static_cast<double>(calls_at(*dims)) * search.cost(*dims) > seconds_for_a_walk))
      dims.reset();
  }
  if (!dims) return;
  const Ports ports = ports_of(graph, *dims);
  const Port& port = ports[input];
  const long double value = outstanding(allowed_values(graph, port, *dims), port.type, sign);
  const size_t axis = input_roles(graph, ports, *dims)[port.node].axis.value_or(0);
  for (int64_t left = calls_at(*dims), place = 0; left > 0; --left) {
    Case call = with_inputs(
        graph, ports,
        search.engine.subject.with_constants(search.case_at(*dims, Distribution::typical)));
    const int64_t length = port.shape[axis];
    const int64_t stride = dense_strides(port.shape)[axis];
    for (int64_t line = 0; line < element_count(port.shape) / length; ++line, ++place)
      oracle::store_value(call.inputs[input],
                          (line / stride * length + place % length) * stride + line % stride,
                          value);
    if (search.make(std::move(call)) == nullptr) return;
  }
}

}  // namespace

void test_reach(SearchContext& search) {
  const Graph& graph = search.graph();
  std::set<DimValues> sizes = {search.bases.back()};
  for (const size_t dim : search.free_dims) {
    const auto dims = search.affordable(search.sizes.tops(), dim, seconds_for_a_trace);
    if (dims && search.sizes.is_valid(*dims)) sizes.insert(*dims);
  }
  for (const DimValues& dims : sizes) {
    if (search.engine.subject.executor.traits.sees_reads) aim_at_unread(search, dims);
  }
  for (const int sign : {1, -1}) {
    const auto selects = [&](const Node& node) {
      return node.op == Op::reduce &&
             (sign > 0 ? node.reduction() == Reduction::max || node.reduction() == Reduction::argmax
                       : node.reduction() == Reduction::min);
    };
    // An argmin is the argmax of the negated values.
    const auto negates = [](const Node& node) {
      return node.op == Op::reduce && node.origin == "argmin";
    };
    if (std::ranges::none_of(graph.nodes, selects) &&
        (sign > 0 || std::ranges::none_of(graph.nodes, negates)))
      continue;
    for (size_t input = 0; input < graph.inputs.size(); ++input)
      walk_along_rows(search, input, sign);
  }
}

}  // namespace assay
