// Whether each input element that an output should depend on reaches it.
#include <unordered_set>

#include "oracle/encoding.h"
#include "support/text.h"
#include "validation/cases/aimed_search.h"

namespace assay {
namespace {

constexpr double seconds_for_a_trace = 0.1;
constexpr double seconds_for_a_walk = 0.15;
/// Where even the shortest rows need more than that.
constexpr double most_seconds_for_a_walk = 4;
/// Beside more equal terms, one that is left out would be within the bound of their sum.
constexpr int most_bits_of_a_group = 9;
constexpr size_t most_unbeaten_tried = 12;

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

/// In ascending order, and as far as its type allows, all different.
std::vector<double> distinct_values(const Tensor& drawn, const Allowed& allowed) {
  const Tensor tensor = dense_copy(drawn);
  if (bit_size(tensor.type) <= 16) {
    const std::vector<uint64_t> patterns = every_pattern(tensor.type, allowed);
    for (int64_t at = 0; at < tensor.count() && !patterns.empty(); ++at)
      tensor.set_bits(at, patterns[patterns.size() - 1 - at % patterns.size()]);
  }
  std::vector<double> values(tensor.count());
  for (int64_t at = 0; at < tensor.count(); ++at) values[at] = oracle::value_at<double>(tensor, at);
  std::ranges::sort(values);
  return values;
}

/// Every element but a row's extreme must lose some comparison. In a row that is sorted one way or
/// the other, an element that the kernel drops loses none. Each such is then tried alone as the
/// extreme, since one that is not dropped would hide it.
void aim_at_unbeaten(SearchContext& search, const DimValues& dims, size_t input, int sign) {
  const Graph& graph = search.graph();
  const Ports ports = ports_of(graph, dims);
  const Port& port = ports[input];
  const InputRole role = input_roles(graph, ports, dims)[port.node];
  if (!is_float(port.type) || !role.axis || role.factor || !search.may_plant_in(input, role))
    return;
  const Allowed allowed = allowed_values(graph, port, dims);
  const int64_t length = port.shape[*role.axis];
  const int64_t stride = dense_strides(port.shape)[*role.axis];
  for (const bool ascends : {true, false}) {
    Case call = search.typical_inputs_at(dims);
    std::vector<double> values =
        distinct_values(call.inputs[input], {allowed.low, allowed.high, {}, true});
    if (!ascends) std::ranges::reverse(values);
    for (int64_t at = 0; at < std::ssize(values); ++at)
      oracle::store_value(call.inputs[input], at, values[at]);
    call.variants = {Variant::plain, Variant::traced};
    const CaseResult* const result = search.make(std::move(call));
    if (result == nullptr) return;
    const std::vector<double>& listed = sign > 0 ? result->lesser_floats : result->greater_floats;
    const std::unordered_set<double> beaten(listed.begin(), listed.end());
    const int64_t extreme = ascends == (sign > 0) ? length - 1 : 0;
    std::vector<int64_t> places;
    for (int64_t at = 0; at < std::ssize(values); ++at) {
      if (at / stride % length != extreme && !beaten.contains(static_cast<float>(values[at])))
        places.push_back(at);
    }
    // Then it compares something else, such as the values after a scale.
    if (places.size() > values.size() / 2) return;
    const size_t tried = std::min(places.size(), most_unbeaten_tried);
    for (size_t each = 0; each < tried; ++each) {
      Case aimed = search.typical_inputs_at(dims);
      oracle::store_value(aimed.inputs[input], places[each * places.size() / tried],
                          outstanding(allowed, port.type, sign));
      if (search.make(std::move(aimed)) == nullptr) return;
    }
  }
}

/// How many places of a row can be tried at once: one for a maximum, and for a softmax as many as
/// its results tell apart.
int64_t group_for(const Graph& graph) {
  const auto sums_exponentials = [](const Node& node) {
    return node.op == Op::call && node.call().composite >= Composite::softmax;
  };
  if (std::ranges::none_of(graph.nodes, sums_exponentials)) return 1;
  int bits = most_bits_of_a_group;
  for (const Output& output : graph.outputs) {
    if (is_float(output.type)) bits = std::min(bits, format_of(output.type).precision - 3);
  }
  return int64_t{1} << std::max(bits, 0);
}

/// Whether one of a group's exponentials is within the bound of their sum, when the rest of the row
/// is `gap` below them. Adding a term errs by no more than the term, nor than a rounding of the
/// sum.
bool hides_a_term(int64_t length, int64_t group, long double gap) {
  const long double rest = length * std::exp(-gap);
  return std::min(rest, length * (group + rest) * 0x1p-24L) > 0.25;
}

/// A kernel may read an element and then drop it. Only a row whose extreme is there shows that.
void walk_along_rows(SearchContext& search, size_t input, int sign, int64_t group) {
  const Graph& graph = search.graph();
  const auto calls_at = [&](const DimValues& dims) -> int64_t {
    const Ports ports = ports_of(graph, dims);
    const InputRole role = input_roles(graph, ports, dims)[ports[input].node];
    const int64_t count = element_count(ports[input].shape);
    if (!role.axis || role.factor || count == 0 || !search.may_plant_in(input, role)) return 0;
    const int64_t length = ports[input].shape[*role.axis];
    const int64_t in_a_call = count / length * group;
    return (length + in_a_call - 1) / in_a_call;
  };
  std::optional<DimValues> dims;
  for (int64_t calls = 1; !dims && calls <= 256; calls *= 4) {
    dims =
        search.affordable(search.sizes.tops(), {}, seconds_for_a_walk / static_cast<double>(calls));
    if (dims && (!search.sizes.is_valid(*dims) ||
                 static_cast<double>(calls_at(*dims)) * search.cost(*dims) > seconds_for_a_walk))
      dims.reset();
  }
  if (!dims) dims = search.sizes.at(DimValues(graph.dims.size(), 1));
  if (!search.sizes.is_valid(*dims) || calls_at(*dims) == 0) return;
  if (static_cast<double>(calls_at(*dims)) * search.cost(*dims) > most_seconds_for_a_walk) {
    search.engine.outcome.notes.insert(
        fmt::format("a case with the extreme at each place of a row of {}: the rows are too long",
                    graph.inputs[input].name));
    return;
  }
  const Ports ports = ports_of(graph, *dims);
  const Port& port = ports[input];
  const Allowed allowed = allowed_values(graph, port, *dims);
  const long double value = outstanding(allowed, port.type, sign);
  const long double far_below = outstanding(allowed, port.type, -sign);
  const size_t axis = input_roles(graph, ports, *dims)[port.node].axis.value_or(0);
  const int64_t length = port.shape[axis];
  if (group > 1 && hides_a_term(length, group, value - far_below)) {
    search.engine.outcome.notes.insert(fmt::format(
        "a term that is dropped from a row of {}: its range is too narrow for one to stand out",
        graph.inputs[input].name));
    return;
  }
  for (int64_t left = calls_at(*dims), place = 0; left > 0; --left) {
    Case call = search.typical_inputs_at(*dims);
    call.is_one_of_many = true;
    // Terms that are far below the rest add nothing to the bound of their sum.
    for (int64_t at = 0; at < element_count(port.shape) && group > 1; ++at)
      oracle::store_value(call.inputs[input], at, far_below);
    const int64_t stride = dense_strides(port.shape)[axis];
    for (int64_t each = 0; each < element_count(port.shape) / length * group; ++each, ++place) {
      const int64_t line = each / group;
      oracle::store_value(call.inputs[input],
                          (line / stride * length + place % length) * stride + line % stride,
                          value);
    }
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
    const int64_t group = sign > 0 ? group_for(graph) : 1;
    for (size_t input = 0; input < graph.inputs.size(); ++input) {
      for (const DimValues& dims : sizes) {
        if (search.engine.subject.executor.traits.sees_reads && group == 1)
          aim_at_unbeaten(search, dims, input, sign);
      }
      walk_along_rows(search, input, sign, group);
    }
  }
}

}  // namespace assay
