#include "validation/cases/conforming.h"

#include "oracle/copies.h"
#include "oracle/encoding.h"
#include "oracle/oracle.h"
#include "runtime/inputs/promises.h"
#include "support/text.h"

namespace assay {
namespace {

/// Numbers the values of a type in order, so that neighbours differ by 1.
class Ordinals {
 public:
  explicit Ordinals(Type type)
      : type_(type),
        sign_(is_float(type) && !format_of(type).is_scale ? uint64_t{1} << (bit_size(type) - 1)
                                                          : 0) {}

  [[nodiscard]] WideInt of(long double value) const {
    if (!is_float(type_)) return static_cast<WideInt>(value);
    const uint64_t bits = oracle::pattern_of(value, type_);
    const WideInt size = bits & ~sign_;
    return (bits & sign_) != 0 ? -size : size;
  }

  [[nodiscard]] long double value(WideInt ordinal) const {
    if (!is_float(type_)) return static_cast<long double>(ordinal);
    return oracle::value_of_pattern(static_cast<uint64_t>(ordinal < 0 ? -ordinal | sign_ : ordinal),
                                    type_);
  }

 private:
  Type type_;
  uint64_t sign_;
};

InputRole role_of_input(const Graph& graph, const Input& input, const DimValues& dims) {
  return input_roles(graph, ports_of(graph, dims), dims)[input.node];
}

/// The ordinals of the least and the greatest value that the input may take.
std::pair<WideInt, WideInt> ordinal_range(const Graph& graph, const Input& input,
                                          const DimValues& dims) {
  const Type type = graph[input.node].type;
  const Allowed allowed = allowed_values(graph, input, dims);
  const InputRole role = role_of_input(graph, input, dims);
  const Ordinals ordinals(type);
  const long double reach = is_float(type) ? oracle::greatest_finite(format_of(type)) : HUGE_VALL;
  return {ordinals.of(nearest_allowed(allowed, role, type, -reach)),
          ordinals.of(nearest_allowed(allowed, role, type, reach))};
}

/// A value that is taken already becomes the next free one, and after the greatest comes the least.
void make_distinct(const Input& input, const Tensor& tensor, std::pair<WideInt, WideInt> range) {
  const auto [low, high] = range;
  const Ordinals ordinals(tensor.type);
  const bool everywhere = input.promises.distinct == Promises::Distinct::everywhere;
  for_each_row(input, tensor, everywhere, [&, low = low, high = high](Extents row) {
    // The end of a row of offsets is fixed, so it goes first.
    if (input.promises.offsets && !row.empty()) std::ranges::rotate(row, row.end() - 1);
    std::map<WideInt, WideInt> next_to_try;
    const auto after = [&](WideInt ordinal) { return ordinal >= high ? low : ordinal + 1; };
    for (const double special : input.specials) {
      if (std::isfinite(special)) next_to_try[ordinals.of(special)] = after(ordinals.of(special));
    }
    for (const int64_t at : row) {
      std::vector<WideInt> passed = {ordinals.of(oracle::value_at<long double>(tensor, at))};
      while (next_to_try.contains(passed.back()) && passed.size() <= next_to_try.size() + 1)
        passed.push_back(next_to_try[passed.back()]);
      for (const WideInt each : passed) next_to_try[each] = after(passed.back());
      if (passed.size() > 1) oracle::store_value(tensor, at, ordinals.value(passed.back()));
    }
  });
}

void keep_order(const Graph& graph, const Input& input, const Tensor& tensor,
                const DimValues& dims) {
  const Promises& promises = input.promises;
  const auto sort_rows = [&] {
    for_each_row(input, tensor, false, [&](const Extents& row) {
      std::vector<long double> values;
      for (const int64_t at : row) values.push_back(oracle::value_at<long double>(tensor, at));
      std::ranges::sort(values);
      if (promises.offsets && input.range && !row.empty()) {
        values.front() = input.range->first.value(dims);
        values.back() = input.range->second.value(dims);
      }
      for (size_t k = 0; k < row.size(); ++k) oracle::store_value(tensor, row[k], values[k]);
    });
  };
  if (promises.sorted) sort_rows();
  if (promises.distinct == Promises::Distinct::no) return;
  make_distinct(input, tensor, ordinal_range(graph, input, dims));
  if (promises.sorted) sort_rows();
}

void keep_structure(const Graph& graph, const Input& input, const Tensor& tensor,
                    const Case& call) {
  const int64_t order = tensor.shape.back();
  for (int64_t batch = 0; input.promises.symmetric && batch * order * order < tensor.count();
       ++batch) {
    for (int64_t i = 0; i < order; ++i) {
      for (int64_t j = 0; j < i; ++j)
        tensor.set_bits(matrix_offset(tensor, batch, j, i),
                        tensor.bits(matrix_offset(tensor, batch, i, j)));
    }
  }
  if (!broken_promise(input, tensor, call.dims).empty())
    make_dominant(tensor, allowed_values(graph, input, call.dims), Random(call.seed));
}

oracle::Subgraph on_inputs(const Graph& graph, NodeId root, const DimValues& dims,
                           const GivenInputs& inputs) {
  oracle::Subgraph subgraph{&graph, dims, root, graph[root].type};
  for (const auto& [position, tensor] : inputs)
    subgraph.leaves[graph.inputs[position].node] = tensor;
  return subgraph;
}

bool has_all_behind(const Graph& graph, NodeId root, const GivenInputs& inputs) {
  const std::vector<bool> needed = graph.behind(root);
  for (size_t position = 0; position < graph.inputs.size(); ++position) {
    if (needed[graph.inputs[position].node] && !inputs.contains(position)) return false;
  }
  return true;
}

/// The input whose elements a field's integers are, if some of their patterns are no number.
std::optional<size_t> holder_of(const Graph& graph, const Field& field) {
  NodeId id = field.integers;
  while (graph[id].is_index_map() || graph[id].op == Op::gather) id = graph[id].operands[0];
  if (graph[id].op != Op::input || is_nibble(graph[id].type) || !format_of(field.type).has_nan ||
      graph.inputs[graph[id].input()].range)
    return std::nullopt;
  return graph[id].input();
}

/// A scale that is not finite, or a power of two whose products would leave an f32, becomes 1.
void keep_field(const Graph& graph, const Field& field, size_t holder, const Case& call,
                const GivenInputs& inputs, std::optional<Random> drawn) {
  const Tensor& tensor = inputs.at(holder);
  const auto positions = oracle::copied_positions(
      on_inputs(graph, field.integers, call.dims, inputs), graph.inputs[holder].node, {graph, {}});
  if (!positions || positions->empty()) return;
  const Tensor integers = allocate(tensor.type, {std::ssize(*positions)});
  for (int64_t at = 0; at < integers.count(); ++at)
    integers.set_bits(at, tensor.bits(tensor.offset_of((*positions)[at])));
  const int64_t count = integers.count() * byte_size(tensor.type) / byte_size(field.type);
  const Tensor floats{field.type, {count}, {1}, integers.data};
  const Allowed allowed = allowed_values(graph, field.type, {}, nullptr, call.dims);
  // A row of scales that is nearly all zeros, or all alike, would hide the blocks' values.
  const bool is_telling = contains(std::array{Distribution::integers, Distribution::wide,
                                              Distribution::ties, Distribution::same_sign},
                                   call.distribution);
  if (drawn)
    fill(floats, allowed, {}, is_telling ? call.distribution : Distribution::typical, *drawn);
  for (int64_t at = 0; at < count; ++at) {
    const auto value = oracle::value_at<long double>(floats, at);
    if (!std::isfinite(value) ||
        (format_of(field.type).is_scale && (value < allowed.low || value > allowed.high)))
      oracle::store_value(floats, at, 1);
  }
  for (int64_t at = 0; at < integers.count(); ++at)
    tensor.set_bits(tensor.offset_of((*positions)[at]), integers.bits(at));
}

/// Far from any range and any valid index.
constexpr int64_t garbage_integer = 0x7aa5a5c3;

/// A maximum or a comparison drops NaN, so floats also get the ends of their type.
std::vector<long double> garbage_values(Type type) {
  if (!is_float(type)) {
    return {static_cast<long double>(std::min<WideInt>(greatest_value(type), garbage_integer)),
            static_cast<long double>(std::max<WideInt>(least_value(type), -garbage_integer))};
  }
  const auto held = [&](long double value) { return oracle::cast_value(value, type); };
  const long double greatest = oracle::greatest_finite(format_of(type));
  return {held(NAN), held(NAN), held(greatest), held(-greatest)};
}

/// What a smaller case has uncovered takes a value that the input may hold.
void clear_garbage(const Graph& graph, const Input& input, const Tensor& tensor,
                   const DimValues& dims) {
  const Allowed allowed = allowed_values(graph, input, dims);
  const long double plain =
      nearest_allowed(allowed, role_of_input(graph, input, dims), tensor.type, 0);
  const std::vector<long double> garbage = garbage_values(tensor.type);
  Cursor cursor(tensor.shape, tensor.strides);
  for (int64_t left = tensor.count(); left > 0; --left, cursor.advance()) {
    const auto value = oracle::value_at<long double>(tensor, cursor.offset());
    const bool is_garbage =
        std::isnan(value) ||
        (contains(garbage, value) &&
         (value < allowed.low || value > allowed.high || std::abs(value) == garbage_integer));
    if (is_garbage && !is_special(input, value))
      oracle::store_value(tensor, cursor.offset(), plain);
  }
}

void put_garbage(const Graph& graph, const Case& call, const GivenInputs& inputs,
                 const std::set<size_t>& own) {
  // A condition may read another input's garbage, and must not depend on it.
  std::map<size_t, Tensor> masks;
  for (const size_t position : own) {
    const std::optional<NodeId> condition = graph.inputs[position].garbage;
    if (condition && has_all_behind(graph, *condition, inputs))
      masks[position] =
          oracle::approximate(on_inputs(graph, *condition, call.dims, inputs), {graph, {}}, 1);
  }
  for (const auto& [position, mask] : masks) {
    const Tensor& tensor = inputs.at(position);
    const long double garbage =
        Random(call.seed).fork(position).fork(5).pick(garbage_values(tensor.type));
    Cursor cursor(tensor.shape, tensor.strides);
    for (int64_t at = 0, count = tensor.count(); at < count; ++at, cursor.advance()) {
      if (mask.bits(at) != 0) oracle::store_value(tensor, cursor.offset(), garbage);
    }
  }
}

}  // namespace

bool has_structure(const Graph& graph, size_t input) {
  const Input& declared = graph.inputs[input];
  return declared.promises != Promises{} || declared.garbage ||
         std::ranges::any_of(graph.fields,
                             [&](const Field& each) { return holder_of(graph, each) == input; });
}

std::string unkeepable_promise(const Graph& graph, const Input& input, const DimValues& dims) {
  const Promises& promises = input.promises;
  const Extents shape = evaluate(graph[input.node].shape, dims);
  if ((promises.distinct == Promises::Distinct::no && !promises.offsets) ||
      element_count(shape) == 0)
    return "";
  const auto [low, high] = ordinal_range(graph, input, dims);
  WideInt values = high - low + 1;
  for (const double special : input.specials) {
    if (std::isfinite(special) && low <= special && special <= high) --values;
  }
  if (promises.offsets && shape.back() == 1 && values > 1)
    return "one offset cannot be both ends of the range";
  const int64_t count =
      promises.distinct == Promises::Distinct::everywhere ? element_count(shape) : shape.back();
  if (promises.distinct == Promises::Distinct::no || count <= values) return "";
  return fmt::format("the range holds fewer than {} distinct values", count);
}

void conform(const Graph& graph, const Case& call, const GivenInputs& inputs,
             const std::set<size_t>& own, bool fresh) {
  for (const size_t position : own) {
    const Input& input = graph.inputs[position];
    const Tensor& tensor = inputs.at(position);
    if (input.garbage && !fresh) clear_garbage(graph, input, tensor, call.dims);
    if (input.promises.symmetric || input.promises.dominant)
      keep_structure(graph, input, tensor, call);
    keep_order(graph, input, tensor, call.dims);
    if (const std::string cause = broken_promise(input, tensor, call.dims); !cause.empty()) {
      throw DomainError(graph.source, input.place,
                        fmt::format("no values were found that keep the promises of '{}': {}",
                                    input.name, cause));
    }
  }
  for (size_t number = 0; number < graph.fields.size(); ++number) {
    const Field& field = graph.fields[number];
    const std::optional<size_t> holder = holder_of(graph, field);
    if (holder && own.contains(*holder) && has_all_behind(graph, field.integers, inputs))
      keep_field(graph, field, *holder, call, inputs,
                 fresh ? std::optional(Random(call.seed).fork(graph.inputs.size() + number))
                       : std::nullopt);
  }
  put_garbage(graph, call, inputs, own);
}

void conform(const Graph& graph, Case& call, const std::set<size_t>& kept) {
  if (call.step) return;
  std::set<size_t> own;
  for (auto& [position, tensor] : call.inputs) {
    if (kept.contains(position) || !has_structure(graph, position)) continue;
    tensor = dense_copy(tensor);
    own.insert(position);
  }
  conform(graph, call, call.inputs, own, false);
}

void require_unread_garbage(const Graph& graph, const Case& call) {
  const auto holder = std::ranges::find_if(
      graph.inputs, [](const Input& input) { return input.garbage.has_value(); });
  if (holder == graph.inputs.end()) return;
  GivenInputs dirty;
  GivenInputs clean;
  for (const Tensor& tensor : laid_inputs(graph, call)) {
    const size_t position = dirty.size();
    dirty[position] = clean[position] = tensor;
    if (graph.inputs[position].garbage)
      clear_garbage(graph, graph.inputs[position], clean[position] = dense_copy(tensor), call.dims);
  }
  for (const Output& output : graph.outputs) {
    // What is updated in place keeps the garbage that it had.
    if (output.into && graph.inputs[*output.into].garbage) continue;
    const auto result = [&](const GivenInputs& inputs) {
      return oracle::approximate(on_inputs(graph, output.node, call.dims, inputs), {graph, {}}, 1);
    };
    const Tensor expected = result(clean);
    std::string effect = "changes";
    try {
      if (same_bits(result(dirty), expected)) continue;
    } catch (const DomainError&) {
      effect = "is used as an index on the way to";
    }
    throw Error(graph.source, output.place,
                fmt::format("in the graph itself, garbage {} '{}' at {}; leave it out with "
                            "`where`, since a weight of 0 does not stop a NaN",
                            effect, output.name, dims_text(graph, call.dims)));
  }
}

}  // namespace assay
