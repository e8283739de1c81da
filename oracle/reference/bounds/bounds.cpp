#include "oracle/reference/bounds/bounds.h"

#include <algorithm>

#include "graph/rounding.h"
#include "oracle/encoding.h"
#include "oracle/reference/bounds/rows.h"
#include "oracle/reference/exact.h"
#include "oracle/reference/positions.h"

namespace assay::oracle::reference {
namespace {

Admissible unstated() { return {.is_stated = false}; }

bool is_certain(const Admissible& a) { return a.is_stated && !a.pending && a.values.is_point(); }

class NaiveEvaluator {
 public:
  NaiveEvaluator(const Subgraph& subgraph, const ErrorModel& model)
      : subgraph_(subgraph), model_(model), vertices_(vertices_of(subgraph)) {}

  Admissibles run() {
    for (const Vertex& vertex : vertices_) {
      Admissibles& elements = results_.emplace_back();
      if (is_discrete(vertex)) {
        elements = discrete(vertex);
        continue;
      }
      for (int64_t position = 0; position < element_count(vertex.shape); ++position) {
        Admissible value =
            vertex.leaf != nullptr ? given(*vertex.leaf, position) : computed(vertex, position);
        // `narrow` and `eager`: a value may be stored in a narrow type.
        const auto stored =
            model_.storage_of(*vertex.node, vertex.id, output_type(subgraph_, vertex));
        if (vertex.leaf == nullptr && stored &&
            (!vertex.node->is_index_map() || vertex.node->op == Op::reshape))
          value = {
              value.exact, after_rounding(admitted(value, model_), *stored), {}, value.is_stated};
        elements.push_back(value);
      }
    }
    return results_.back();
  }

 private:
  [[nodiscard]] const Admissibles& operand(const Vertex& vertex, size_t which) const {
    return results_[vertex.operands[which]];
  }
  [[nodiscard]] const Vertex& source(const Vertex& vertex, size_t which) const {
    return vertices_[vertex.operands[which]];
  }

  /// `ftz`: a subnormal input may be read as zero.
  [[nodiscard]] Admissible given(const Tensor& tensor, int64_t position) const {
    Admissible value = Admissible::of(value_at<long double>(tensor, tensor.offset_of(position)));
    if (model_.flushes(tensor.type) && value.exact.is_finite() &&
        value.exact.size() < ldexp(BigFloat(1), format_of(tensor.type).min_exponent))
      value.values = hull(value.values, Enclosure::of(0));
    return value;
  }

  /// Integer arithmetic, sorting and the like, which do not round.
  [[nodiscard]] bool is_discrete(const Vertex& vertex) const {
    const Node& node = *vertex.node;
    if (vertex.leaf != nullptr || is_float(node.type) || node.is_index_map()) return false;
    const bool has_threshold =
        node.op == Op::cast || (node.op == Op::elementwise && is_comparison(node.primitive()));
    return !has_threshold || !is_float(source(vertex, 0).node->type);
  }

  /// Integers and bools are compared for equality. So if no operand is in doubt, the exact value is
  /// the one result.
  [[nodiscard]] Admissibles discrete(const Vertex& vertex) const {
    Admissibles elements(static_cast<size_t>(element_count(vertex.shape)), unstated());
    for (const size_t from : vertex.operands) {
      if (!std::ranges::all_of(results_[from], is_certain)) return elements;
    }
    Exact exact({subgraph_.graph, subgraph_.dims, vertex.id, vertex.node->type, subgraph_.leaves});
    for (int64_t position = 0; position < std::ssize(elements); ++position)
      elements[position] = Admissible::of(exact.result(position));
    return elements;
  }

  /// The operand's line through this position, along the vertex's axis.
  [[nodiscard]] Admissibles line(const Vertex& vertex, size_t which, int64_t position) const {
    // An index with one axis serves every line.
    if (source(vertex, which).shape.size() != vertex.shape.size()) return operand(vertex, which);
    const int64_t extent = source(vertex, which).shape[vertex.axis()];
    Admissibles row;
    for (int64_t k = 0; k < extent; ++k)
      row.push_back(operand(vertex, which)[AlongAxis(vertex, position).position(k, extent)]);
    return row;
  }

  [[nodiscard]] Admissible computed(const Vertex& vertex, int64_t position) const {
    const Node& node = *vertex.node;
    switch (node.op) {
      case Op::constant:
      case Op::size: {
        const Enclosure exact =
            Enclosure::of(node.op == Op::size       ? BigFloat(vertex.size)
                          : node.constant() == "pi" ? acos(BigFloat(-1))
                                                    : BigFloat(node.constant()));
        return {exact, after_rounding(exact, model_.working)};
      }
      case Op::elementwise: return elementwise(vertex, position);
      case Op::cast: {
        const Admissible& given = operand(vertex, 0)[position];
        Admissible result = converted(given, node.type);
        // `eager`: a kernel may be more precise.
        if (model_.may_skip_cast(vertex.id))
          result.values = hull(result.values, admitted(given, model_));
        return result;
      }
      case Op::reduce: return reduced(node.reduction(), line(vertex, 0, position));
      case Op::contract: return matrix_product(vertex, position);
      case Op::call: return composite(vertex, position);
      default:
        return node.is_index_map()
                   ? operand(vertex, 0)[source_position(vertices_, vertex, position)]
                   : along_axis(vertex, position);
    }
  }

  [[nodiscard]] Admissible elementwise(const Vertex& vertex, int64_t position) const {
    const Admissible& first = operand(vertex, 0)[position];
    const Admissible& last = operand(vertex, vertex.operands.size() - 1)[position];
    if (vertex.node->primitive() == Primitive::bitcast) return unstated();
    if (const Primitive primitive = vertex.node->primitive(); primitive != Primitive::where) {
      const NodeFreedom freedom = model_.freedom_at(vertex.id);
      const auto taken = [&](size_t which, const Admissible& own, const Admissible& other) {
        const bool stays = !freedom.perturbs_operands || source(vertex, which).node->literal ||
                           (which == 1 && primitive == Primitive::pow);
        return stays ? own : perturbed(primitive, own, other, freedom, model_);
      };
      return apply(primitive, taken(0, first, last), taken(vertex.operands.size() - 1, last, first),
                   model_);
    }
    const Admissible& then = operand(vertex, 1)[position];
    const bool at_a_tie =
        model_.is_for_a_user() && vertex.node->tag.kind == Tag::Kind::tie && first.values.high != 0;
    const Admissible& chosen = first.exact.low != 0 ? then : last;
    if (is_certain(first) && !at_a_tie) return chosen;
    // Within its bound of a threshold, either outcome is admitted.
    return {chosen.exact,
            hull(admitted(then, model_), admitted(last, model_)),
            {},
            first.is_stated && then.is_stated && last.is_stated};
  }

  [[nodiscard]] Admissible converted(const Admissible& a, Type type) const {
    const auto convert = [&](const Enclosure& x) {
      if (type == Type::boolean) return *image(Primitive::ne, x, Enclosure::of(0));
      const Enclosure numbers =
          x.has_numbers() ? Enclosure{cast(x.low, type), cast(x.high, type)} : Enclosure{};
      return x.nan ? hull(numbers, Enclosure::of(is_float(type) ? NAN : 0)) : numbers;
    };
    return {convert(a.exact), convert(admitted(a, model_)), {}, a.is_stated};
  }

  [[nodiscard]] Admissible reduced(Reduction reduction, const Admissibles& row) const {
    if (reduction == Reduction::product) return product_of_row(row, model_);
    const bool is_sum = reduction == Reduction::sum;
    const bool is_max = reduction == Reduction::max;
    Admissible result = Admissible::of(is_sum ? 0 : is_max ? -HUGE_VAL : HUGE_VAL);
    for (const Admissible& term : row)
      result = is_sum
                   ? sum(result, term, true, model_)
                   : apply(is_max ? Primitive::maximum : Primitive::minimum, result, term, model_);
    return result;
  }

  [[nodiscard]] Admissible along_axis(const Vertex& vertex, int64_t position) const {
    const Op op = vertex.node->op;
    const int64_t index = AlongAxis(vertex, position).index;
    Admissibles row = line(vertex, 0, position);
    if (op == Op::scan) return reduced(Reduction::sum, {row.begin(), row.begin() + index + 1});
    if (op == Op::concat) {
      for (size_t part = 1; part < vertex.operands.size(); ++part)
        std::ranges::copy(line(vertex, part, position), std::back_inserter(row));
      return row[index];
    }
    const Admissibles indices = line(vertex, 1, position);
    if (!std::ranges::all_of(indices, is_certain)) return unstated();
    if (op == Op::gather) return row.at(indices[index].exact.low.convert_to<size_t>());
    const Admissibles updates = line(vertex, 2, position);
    Admissible result = row[index];
    for (size_t j = 0; j < updates.size(); ++j) {
      if (indices[j].exact.low == index)
        result = op == Op::scatter ? updates[j] : sum(result, updates[j], true, model_);
    }
    return result;
  }

  [[nodiscard]] Admissible composite(const Vertex& vertex, int64_t position) const {
    const Admissible& defined = operand(vertex, 0)[position];
    if (!vertex.has_own_bound()) return defined;
    const Composite kind = vertex.node->call().composite;
    const Admissibles row = line(vertex, 1, position);
    if (!std::ranges::all_of(row, &Admissible::is_stated)) return unstated();
    const std::vector<Enclosure> bounds = bound_of(kind, row, model_);
    if (bounds.empty()) return defined;
    // The bound of a mean or a variance knows nothing of overflow; its definition's does.
    const Enclosure by_definition = admitted(defined, model_);
    const bool overflows = kind <= Composite::variance && !by_definition.is_finite();
    const Enclosure& own = bounds[AlongAxis(vertex, position).index];
    return {defined.exact, overflows ? hull(own, by_definition) : own};
  }

  /// One operand's line, with the roundings on its way into the product.
  [[nodiscard]] OperandLine operand_line(const Vertex& vertex, size_t side, int64_t first,
                                         int64_t step) const {
    const Graph& graph = *subgraph_.graph;
    const Node& own = graph.underlying(vertex.node->operands[side]);
    const int64_t depth = source(vertex, 0).shape.back();
    const bool tf32 = !model_.wide && model_.contract.allows(Permission::tf32);
    std::optional<Precision> narrowed;
    const auto point = operand_rounding_point(graph, *vertex.node, side, model_.narrowest);
    if (point && !model_.wide)
      narrowed = point->needs_permission ? model_.stored
                                         : Precision::of(point->type, point->type == Type::bf16);
    // A softmax's weights may be summed after they are rounded, which moves each by as much again.
    if (narrowed && point->twice)
      narrowed->unit = 2 * narrowed->unit * (1 + narrowed->unit) +
                       static_cast<double>(depth) * narrowed->floor / 2;
    OperandLine made;
    if (tf32 || (is_given_narrow(graph, own) && !model_.wide))
      made.least_normal = least_normal_operand(own.type);
    for (int64_t k = 0; k < depth; ++k) {
      const Admissible& x = operand(vertex, side)[first + k * step];
      Enclosure values = admitted(x, model_);
      if (narrowed) values = after_rounding(values, *narrowed);
      // `narrow`: the product's scale may be folded into its right operand, which is then rounded.
      if (side == 1 && !model_.wide && model_.freedom_at(vertex.id).is_scaled)
        values = times_one_plus_or_minus(values, model_.inner_unit());
      // `tf32`: cut to 11 bits, by rounding or truncation.
      if (tf32 && values.size() >= quantum(values) * 0x1p11)
        values = times_one_plus_or_minus(values, 0x1p-10);
      made.elements.push_back({x.exact, values, {}, x.is_stated});
    }
    return made;
  }

  [[nodiscard]] Admissible matrix_product(const Vertex& vertex, int64_t position) const {
    const Graph& graph = *subgraph_.graph;
    const int64_t columns = vertex.shape.back();
    const int64_t rows = vertex.shape[vertex.shape.size() - 2];
    const int64_t depth = source(vertex, 0).shape.back();
    const OperandLine row = operand_line(vertex, 0, position / columns * depth, 1);
    const OperandLine column = operand_line(
        vertex, 1, position / columns / rows * depth * columns + position % columns, columns);
    Admissible result = dot_product(row, column, model_.adder_of(graph, *vertex.node), model_);
    // A softmax's weights may be as large as 1 until the sum is divided, so that may overflow.
    BigFloat total = 0;
    for (const Admissible& each : column.elements)
      total += each.values.is_finite() ? each.values.size() : BigFloat(0);
    if (model_.is_for_a_user() && 2 * total > model_.working.largest &&
        are_softmax_weights(graph.underlying(vertex.node->operands[0])))
      result.values = {-HUGE_VAL, HUGE_VAL, true};
    // A causal product's masked weights are zero. That matters only beside what is not finite.
    if (vertex.node->is_causal() && !result.values.is_finite()) result.is_stated = false;
    return result;
  }

  const Subgraph& subgraph_;
  const ErrorModel& model_;
  std::vector<Vertex> vertices_;
  std::vector<Admissibles> results_;
};

}  // namespace

Admissibles admissible_results(const Subgraph& subgraph, const ErrorModel& model) {
  return NaiveEvaluator(subgraph, model).run();
}

}  // namespace assay::oracle::reference
