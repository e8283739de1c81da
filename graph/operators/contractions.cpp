// Products over labelled axes: matmul, dot_general and einsum.
#include <algorithm>
#include <cmath>

#include "graph/dims.h"
#include "graph/operators/definitions.h"
#include "support/text.h"

namespace assay {
namespace {

NodeId matmul(const OperatorCall& call) {
  return matrix_product(operand(call, "a"), operand(call, "b")).id;
}

/// A value with one character for each axis. Digits label the axes of an ellipsis.
struct Labelled {
  Symbolic value;
  std::string labels;

  [[nodiscard]] int axis(char label) const { return static_cast<int>(labels.find(label)); }
  [[nodiscard]] Shape extents(const std::string& some) const {
    Shape shape;
    for (const char label : some) shape.push_back(value.extent(axis(label)));
    return shape;
  }
  [[nodiscard]] Symbolic ordered(const std::string& order) const {
    std::vector<int> axes;
    for (const char label : order) axes.push_back(axis(label));
    return value.permuted(axes);
  }
};

/// The labels that are among `others`, or else those that are not.
std::string among(std::string labels, const std::string& others, bool wanted = true) {
  std::erase_if(labels, [&](char label) { return contains(others, label) != wanted; });
  return labels;
}

/// Sums over the labels that both have, but for `batch`. The result's axes are the batch's, the
/// left's own and the right's own.
Labelled contracted(const Labelled& left, const Labelled& right, const std::string& batch) {
  const std::string summed = among(among(left.labels, right.labels), batch, false);
  const std::string rows = among(left.labels, right.labels, false);
  const std::string columns = among(right.labels, left.labels, false);
  const auto matrices = [&](const Labelled& side, const std::string& down,
                            const std::string& across) {
    Shape shape = side.extents(batch);
    shape.insert(shape.end(),
                 {element_count(side.extents(down)), element_count(side.extents(across))});
    return side.ordered(batch + down + across).reshaped(shape);
  };
  const Symbolic a = matrices(left, rows, summed);
  const Symbolic b = matrices(right, summed, columns);
  Shape shape = left.extents(batch + rows);
  for (const Size& extent : right.extents(columns)) shape.push_back(extent);
  return {(summed.empty() ? a * b : product(a, b)).reshaped(shape), batch + rows + columns};
}

NodeId dot_general(const OperatorCall& call) {
  Labelled left{operand(call, "a"),
                std::string("abcdefgh").substr(0, call.builder().rank(call.tensor("a")))};
  Labelled right{operand(call, "b"),
                 std::string("ABCDEFGH").substr(0, call.builder().rank(call.tensor("b")))};
  const auto paired = [&](const std::string& kind) {
    const std::vector<int64_t> ours = call.integers("a_" + kind);
    const std::vector<int64_t> theirs = call.integers("b_" + kind);
    if (ours.size() != theirs.size()) fail("a_{0} and b_{0} differ in length", kind);
    std::string labels;
    for (size_t i = 0; i < ours.size(); ++i) {
      const int one = left.value.axis(ours[i]);
      const int other = right.value.axis(theirs[i]);
      labels += left.labels[static_cast<size_t>(one)];
      char& replaced = right.labels[static_cast<size_t>(other)];
      if (contains(right.labels, labels.back()) || replaced >= 'a') fail("an axis is named twice");
      if (left.value.extent(one) != right.value.extent(other)) {
        fail("axis {} of {} and axis {} of {} differ", one, left.value.shape_text(), other,
             right.value.shape_text());
      }
      replaced = labels.back();
    }
    return labels;
  };
  paired("contracting");
  const std::string batch = paired("batch");
  return contracted(left, right, batch).value.id;
}

/// One term of an equation, with `dots` in place of its ellipsis.
std::string labels_of(std::string term, const std::string& dots) {
  const size_t at = term.find("...");
  if (at != std::string::npos) term.erase(at, 3);
  for (const char label : term) {
    if ((label < 'a' || label > 'z') && (label < 'A' || label > 'Z'))
      fail("'{}' is no label; use letters, and ... once in a term",
           printable(std::string(1, label)));
  }
  return at == std::string::npos ? term : term.insert(at, dots);
}

class Einsum {
 public:
  explicit Einsum(const OperatorCall& call) : builder_(call.builder()) {
    if (call.argument("equation").kind != Argument::Kind::word)
      fail("the first argument must be an equation in quotes");
    std::string equation = call.argument("equation").word;
    std::erase(equation, ' ');
    const size_t arrow = equation.find("->");
    read_operands(equation.substr(0, arrow), call.tensors("operands"));
    std::string dots;
    std::string once;
    for (const auto& [label, extent] : extents_) {
      if (label <= '9') dots += label;
      if (label > '9' && std::ranges::count(equation, label) == 1) once += label;
    }
    output_ =
        arrow == std::string::npos ? dots + once : labels_of(equation.substr(arrow + 2), dots);
    for (const char label : output_) {
      if (!extents_.contains(label)) fail("no operand has the label '{}'", label);
    }
  }

  Symbolic result() {
    for (size_t i = 0; i < terms_.size(); ++i) sum_unshared(i);
    while (terms_.size() > 1) contract_cheapest_pair();
    // A label that the output repeats builds a diagonal.
    Symbolic value = terms_[0].ordered(first_of_each(output_));
    for (size_t at = 0; at < output_.size(); ++at) {
      if (output_.find(output_[at]) != at) value = value.unsqueezed(static_cast<int>(at));
    }
    const auto positions = [&](size_t at) {
      return value.range(extents_.at(output_[at]), static_cast<int>(output_.size() - at - 1));
    };
    for (size_t at = 0; at < output_.size(); ++at) {
      const size_t first = output_.find(output_[at]);
      if (first != at) value = masked(equal(positions(first), positions(at)), value);
    }
    return value;
  }

 private:
  static std::string first_of_each(const std::string& labels) {
    std::string distinct;
    for (const char label : labels) {
      if (!contains(distinct, label)) distinct += label;
    }
    return distinct;
  }

  void read_operands(const std::string& inputs, const std::vector<NodeId>& operands) {
    constexpr size_t most_operands = 64;
    const auto count = static_cast<size_t>(std::ranges::count(inputs, ',')) + 1;
    if (count != operands.size())
      fail("the equation names {}, but there are {}", counted(count, "operand"), operands.size());
    if (count > most_operands) fail("more than the limit of {} operands", most_operands);
    size_t start = 0;
    for (const NodeId id : operands) {
      const std::string term = inputs.substr(start, inputs.find(',', start) - start);
      start += term.size() + 1;
      const auto rank = static_cast<size_t>(builder_.rank(id));
      const size_t unnamed = rank - std::min(rank, labels_of(term, "").size());
      const std::string digits = "0123456789";
      const Labelled given{{&builder_, id},
                           labels_of(term, digits.substr(digits.size() - unnamed))};
      if (given.labels.size() != rank)
        fail("'{}' does not fit the shape {}", term, given.value.shape_text());
      note_extents(given);
      terms_.push_back(without_repeats(given));
    }
    // What an ellipsis broadcasts does not depend on that axis.
    for (Labelled& term : terms_) {
      for (const char label : std::string(term.labels)) {
        if (term.extents({label})[0] != extents_.at(label)) drop(term, label);
      }
    }
  }

  void note_extents(const Labelled& term) {
    for (size_t axis = 0; axis < term.labels.size(); ++axis) {
      const char label = term.labels[axis];
      const Size extent = term.value.extent(static_cast<int>(axis));
      Size& known = extents_.emplace(label, extent).first->second;
      if (label <= '9') {
        known = builder_.broadcast_shape({known}, {extent})[0];
      } else if (known != extent) {
        fail("the label '{}' has the sizes {} and {}", label, builder_.graph.text(known),
             builder_.graph.text(extent));
      }
    }
  }

  static Labelled without_repeats(Labelled term) {
    for (const char label : std::string(term.labels)) {
      const size_t first = term.labels.find(label);
      const size_t last = term.labels.rfind(label);
      if (first == last) continue;
      term.value = diagonal(term.value, static_cast<int>(first), static_cast<int>(last));
      term.labels.erase(last, 1).erase(first, 1) += label;
    }
    return term;
  }

  /// For an axis of extent 1.
  static void drop(Labelled& term, char label) {
    term.value = term.value.split(term.axis(label), {});
    std::erase(term.labels, label);
  }

  /// The labels of the output, and of every term but these two.
  [[nodiscard]] std::string needed_beyond(size_t one, size_t other) const {
    std::string labels = output_;
    for (size_t i = 0; i < terms_.size(); ++i) {
      if (i != one && i != other) labels += terms_[i].labels;
    }
    return labels;
  }

  void sum_unshared(size_t position) {
    Labelled& term = terms_[position];
    for (const char label : among(term.labels, needed_beyond(position, position), false)) {
      if (term.value->type == Type::boolean) fail("needs numbers, but got bool; cast them first");
      term.value = term.value.summed(term.axis(label));
      drop(term, label);
    }
  }

  /// The smallest result comes first, and then the least work. Free dims count as large.
  void contract_cheapest_pair() {
    const size_t dims = builder_.graph.dims.size();
    const DimValues large = nearest_dims(builder_.graph, FixedDims(dims), DimValues(dims, 1 << 16));
    const auto count = [&](const std::string& labels) {
      Shape shape;
      for (const char label : labels) shape.push_back(extents_.at(label));
      return elements(shape, large);
    };
    std::tuple<double, double, size_t, size_t> best{HUGE_VAL, HUGE_VAL, 0, 1};
    for (size_t i = 0; i < terms_.size(); ++i) {
      for (size_t j = i + 1; j < terms_.size(); ++j) {
        const std::string both = first_of_each(terms_[i].labels + terms_[j].labels);
        best = std::min(best, {count(among(both, needed_beyond(i, j))), count(both), i, j});
      }
    }
    const auto [size, work, i, j] = best;
    const std::string batch = among(among(terms_[i].labels, terms_[j].labels), needed_beyond(i, j));
    terms_[i] = contracted(terms_[i], terms_[j], batch);
    terms_.erase(terms_.begin() + static_cast<ptrdiff_t>(j));
  }

  GraphBuilder& builder_;
  std::vector<Labelled> terms_;
  std::map<char, Size> extents_;
  std::string output_;
};

}  // namespace

Symbolic matrix_product(Symbolic a, Symbolic b) {
  const Graph& graph = a.builder->graph;
  if (a.rank() == 0 || b.rank() == 0) fail("a scalar is no matrix; use * instead");
  const Symbolic left = a.rank() == 1 ? a.reshaped({1, a.extent(0)}) : a;
  const Symbolic right = b.rank() == 1 ? b.reshaped({b.extent(0), 1}) : b;
  if (left.extent(-1) != right.extent(-2)) {
    fail("cannot multiply {} by {}: the inner sizes {} and {} differ", graph.text(a->shape),
         graph.text(b->shape), graph.text(left.extent(-1)), graph.text(right.extent(-2)));
  }
  const Symbolic result = product(left, right);
  Shape shape = result->shape;
  if (a.rank() == 1) shape.erase(shape.end() - 2);
  if (b.rank() == 1) shape.pop_back();
  return result.reshaped(shape);
}

std::vector<Operator> contraction_operators() {
  return {
      {"matmul", "a, b", matmul,
       "Leading axes are batches, and broadcast. A vector is a row on the left and a column on the "
       "right."},
      {"dot_general", "a, b, a_contracting?, b_contracting?, a_batch?, b_batch?", dot_general,
       "Sums products over the contracting axes. The result has the batch axes, then a's others, "
       "then b's."},
      {"einsum", "equation, *operands",
       [](const OperatorCall& call) { return Einsum(call).result().id; },
       "NumPy's, but equal labels need equal sizes, and a label that the output repeats builds a "
       "diagonal. Pairs are contracted with the smallest result first."},
  };
}

}  // namespace assay
