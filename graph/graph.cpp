#include "graph/graph.h"

#include <algorithm>
#include <set>

#include "graph/recurrence.h"
#include "support/hash.h"
#include "support/text.h"

namespace assay {
namespace {

std::string layout_text(const Layout& layout) {
  return fmt::format("{} align {}{}", unnamed_text(layout.strides), layout.alignment,
                     layout.is_free ? " any" : "");
}

std::vector<bool> with_sources(const Graph& graph, std::vector<bool> marked) {
  for (auto id = static_cast<NodeId>(marked.size()); id-- > 0;) {
    if (!marked[id]) continue;
    for (const NodeId source : graph[id].sources()) marked[source] = true;
  }
  return marked;
}

}  // namespace

long double Limit::value(const std::vector<int64_t>& dims) const {
  return number.empty() ? size.evaluate(dims) : nearest_value<long double>(number);
}

std::vector<std::string> Promises::words() const {
  std::vector<std::string> found;
  if (distinct != Distinct::no) found.emplace_back("distinct");
  if (distinct == Distinct::everywhere) found.emplace_back("everywhere");
  if (sorted) found.emplace_back("sorted");
  if (offsets) found.emplace_back("offsets");
  if (symmetric) found.emplace_back("symmetric");
  if (dominant) found.emplace_back("dominant");
  return found;
}

Type Graph::working_type() const {
  const auto is_f64 = [](const auto& typed) { return typed.type == Type::f64; };
  const bool mentioned = std::any_of(nodes.begin(), nodes.end(), is_f64) ||
                         std::any_of(outputs.begin(), outputs.end(), is_f64);
  return mentioned ? Type::f64 : Type::f32;
}

Type Graph::narrowest_input_type() const {
  Type narrowest = working_type();
  for (const Input& input : inputs) {
    const Type type = (*this)[input.node].type;
    if (is_float(type) && !is_minifloat(type) &&
        format_of(type).precision < format_of(narrowest).precision)
      narrowest = type;
  }
  return narrowest;
}

const Node& Graph::underlying(NodeId id) const {
  while ((*this)[id].is_index_map()) id = (*this)[id].operands[0];
  return (*this)[id];
}

bool Graph::has(Op op) const {
  return std::any_of(nodes.begin(), nodes.end(), [&](const Node& node) { return node.op == op; });
}

bool Graph::involves_domain(NodeId id) const {
  const auto is_exact = [&](NodeId each) { return (*this)[each].domain.is_exact(); };
  return is_exact(id) || std::ranges::any_of((*this)[id].operands, is_exact);
}

std::vector<bool> Graph::behind(NodeId root) const {
  std::vector<bool> needed(nodes.size());
  needed[root] = true;
  return with_sources(*this, needed);
}

std::vector<bool> Graph::behind_outputs() const {
  std::vector<bool> needed(nodes.size());
  for (const Output& output : outputs) needed[output.node] = true;
  return with_sources(*this, needed);
}

bool Graph::is_overwritten(size_t input) const {
  return std::any_of(outputs.begin(), outputs.end(),
                     [&](const Output& output) { return output.into == input; });
}

std::string Graph::hash() const {
  std::vector<std::string> hashes;
  hashes.reserve(nodes.size());
  const auto hash_of = [&](NodeId id) { return hashes[static_cast<size_t>(id)]; };
  for (const Node& node : nodes) {
    // Bounds depend on which operator a node is a part or the result of, and on a call's operands.
    const bool is_computed = !node.literal && !node.operands.empty();
    hashes.push_back(digest({node.signature(), is_computed ? node.origin : "",
                             node.is_operator_result() && !node.literal ? "visible" : "",
                             join(node.operands, "", hash_of),
                             node.op == Op::call ? hash_of(node.call().body) : ""}));
    if (node.op != Op::recurrence) continue;
    std::string body = hash_of(node.recurrence().result);
    for (const ScanParts::State& state : node.recurrence().states) body += hash_of(state.next);
    hashes.back() = digest({hashes.back(), body});
  }
  std::string ends(name_of(working_type()));
  for (const Dim& dim : dims) {
    ends += fmt::format("\ndim {}..{} step {}", dim.low.text(), dim.high.text(), dim.step);
    for (const int64_t value : dim.values) ends += fmt::format(" {}", value);
  }
  for (const Input& input : inputs) {
    ends += fmt::format("\ninput {} {} {}", hash_of(input.node), layout_text(input.layout),
                        input.complex);
    if (input.range) {
      const auto& [low, high] = *input.range;
      ends += fmt::format(" in {}|{}..{}|{}", low.number, low.size.text(), high.number,
                          high.size.text());
    }
    for (const double special : input.specials) ends += fmt::format(" with {}", special);
    for (const std::string& word : input.promises.words()) ends += ' ' + word;
    if (input.garbage) ends += " garbage " + hash_of(*input.garbage);
  }
  for (const Output& output : outputs) {
    ends += fmt::format("\noutput {} {} {} into {} {}", hash_of(output.node), name_of(output.type),
                        layout_text(output.layout), output.into.value_or(inputs.size()),
                        output.complex);
  }
  std::set<std::string> conditions;
  for (const Requirement& requirement : requirements) conditions.insert(requirement.slack.text());
  for (const std::string& slack : conditions) ends += fmt::format("\nif {} >= 0", slack);
  return digest({ends});
}

Size Graph::size_of_dim(size_t position) const {
  const Dim& dim = dims[position];
  if (dim.low == dim.high) return dim.low;
  Size symbol = Size::symbol(static_cast<int>(position));
  if (!dim.low.constant()) return symbol;
  const int64_t rest = *dim.low.constant() % dim.step;
  return floor_div(symbol - rest, dim.step) * dim.step + rest;
}

Size Graph::plain(const Size& size) const {
  Size total;
  for (const Size::Term& term : size.terms()) {
    int64_t coefficient = term.coefficient;
    Size product = 1;
    for (const Size::Atom& atom : term.factors) {
      Size factor(Size::Term{1, {atom}});
      for (size_t position = 0; position < dims.size() && atom.kind == Size::Atom::Kind::quotient;
           ++position) {
        const int64_t step = dims[position].step;
        if (step == 1 || coefficient % step != 0 ||
            !(size_of_dim(position) - factor * step).constant())
          continue;
        coefficient /= step;
        factor = atom.operands[0];
        break;
      }
      product = product * factor;
    }
    total = total + product * coefficient;
  }
  return total;
}

std::string Graph::text(const Size& size) const {
  return plain(size).text([&](int symbol) { return dims[static_cast<size_t>(symbol)].name; });
}

std::string Graph::text(const Shape& shape) const {
  return '[' + join(shape, ", ", [&](const Size& size) { return text(size); }) + ']';
}

}  // namespace assay
