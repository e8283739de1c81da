#include "graph/autodiff/derivatives.h"

#include <set>

#include "support/text.h"

namespace assay {
namespace {

/// The nodes on the way from some `sources` to some `results`, with the partials that lie on it.
std::map<NodeId, std::vector<Partial>> paths(GraphBuilder& builder, const std::set<NodeId>& sources,
                                             std::set<NodeId> results, Reach reach) {
  std::map<NodeId, std::vector<Partial>> found;
  while (!results.empty() && !sources.empty() && *results.rbegin() >= *sources.begin()) {
    const NodeId id = results.extract(*results.rbegin()).value();
    if (found[id] = {}; reach == Reach::body && !builder[id].is_in_a_body) continue;
    const auto own = builder.derivatives.find(id);
    found[id] =
        own != builder.derivatives.end() ? own->second->partials : core_partials({&builder, id});
    for (const Partial& partial : found[id]) results.insert(partial.operand);
  }
  for (auto each = found.begin(); each != found.end();) {
    std::erase_if(each->second,
                  [&](const Partial& partial) { return !found.contains(partial.operand); });
    each = each->second.empty() && !sources.contains(each->first) ? found.erase(each)
                                                                  : std::next(each);
  }
  return found;
}

std::set<NodeId> nodes_of(const Changes& changes) {
  std::set<NodeId> nodes;
  for (const auto& [id, change] : changes) nodes.insert(id);
  return nodes;
}

/// A linear map has the same derivative everywhere, so pulling back through it transposes it.
Symbolic transpose_of(const Partial& partial, Symbolic cotangent) {
  GraphBuilder& builder = *cotangent.builder;
  const Symbolic placeholder = cotangent.with(builder.tagged(partial.operand, {"tangent"}, true));
  return pull_back(builder, {{partial.forward(placeholder).id, cotangent}}, {placeholder.id})
      .at(placeholder.id);
}

/// A complex value is differentiated as the pair of its parts, which makes a vjp J^H g.
std::vector<Symbolic> parts_of(Symbolic value) {
  if (!is_complex(value->type)) return {value};
  return {value.with(value.builder->real(value.id)),
          value.with(value.builder->imaginary(value.id))};
}

std::vector<Symbolic> values_of(const OperatorCall& call, const std::string& name) {
  std::vector<Symbolic> values;
  for (const NodeId id : call.tensors(name)) {
    const Symbolic value{&call.builder(), id};
    if (value->domain.is_exact())
      fail("'{}' is {}, and the exact domains have no derivatives", name, value->type_name());
    if (!is_float(part_type(value->type)))
      fail("'{}' must be float or complex, but is {}", name, name_of(value->type));
    if (value->literal && name == "wrt") fail("'wrt' must name tensors, not numbers");
    values.push_back(value);
  }
  return values;
}

std::set<NodeId> nodes_of(const std::vector<Symbolic>& values) {
  std::set<NodeId> nodes;
  for (const Symbolic value : values) {
    for (const Symbolic part : parts_of(value)) nodes.insert(part.id);
  }
  return nodes;
}

Changes seeded(const std::vector<Symbolic>& values, const std::vector<Symbolic>& seeds,
               std::string_view kind) {
  if (seeds.size() != values.size())
    fail("needs {}, but got {}", counted(values.size(), kind), seeds.size());
  Changes changes;
  for (size_t i = 0; i < values.size(); ++i) {
    const Symbolic value = values[i];
    const Symbolic seed = seeds[i];
    if (seed.shape() != value.shape())
      fail("the {} must have shape {}, but has {}", kind, value.shape_text(), seed.shape_text());
    if (is_complex(seed->type) && !is_complex(value->type))
      fail("the {} of a real value must be real", kind);
    const std::vector<Symbolic> parts = parts_of(value);
    std::vector<Symbolic> given = parts_of(seed);
    if (given.size() < parts.size()) given.push_back(parts[1].filled(0, value.shape()));
    for (size_t part = 0; part < parts.size(); ++part) {
      // As a product, a literal takes a type without being rounded to it.
      const Symbolic each = given[part];
      accumulate(changes, parts[part].id, each->literal ? each * parts[part].filled(1, {}) : each);
    }
  }
  return changes;
}

Results changes_of(const std::vector<Symbolic>& values, const Changes& changes) {
  Results results;
  for (const Symbolic value : values) {
    std::vector<NodeId> found;
    for (const Symbolic part : parts_of(value)) {
      Symbolic change =
          changes.contains(part.id) ? changes.at(part.id) : part.filled(0, part.shape());
      if (promoted(change->type, part->type) != change->type) change = change * part.filled(1, {});
      found.push_back(change.id);
    }
    results.push_back(found.size() == 1 ? found[0] : value.builder->complex(found[0], found[1]));
  }
  return results;
}

Results pulled_back(const OperatorCall& call, const std::vector<Symbolic>& seeds) {
  const std::vector<Symbolic> sources = values_of(call, "wrt");
  const Changes given = seeded(values_of(call, "y"), seeds, "cotangent");
  return changes_of(sources, pull_back(call.builder(), given, nodes_of(sources)));
}

Results vjp(const OperatorCall& call) { return pulled_back(call, values_of(call, "cotangent")); }

Results grad(const OperatorCall& call) {
  const Symbolic y = operand(call, "y");
  if (!y->domain.is_exact() && (y.rank() != 0 || !is_float(y->type))) {
    fail("needs a real scalar, but got {}{}; vjp takes a seed for anything else", name_of(y->type),
         y.shape_text());
  }
  return pulled_back(call, {y.filled(1, {})});
}

Results jvp(const OperatorCall& call) {
  const std::vector<Symbolic> results = values_of(call, "y");
  const Changes given = seeded(values_of(call, "wrt"), values_of(call, "tangents"), "tangent");
  return changes_of(results, push_forward(call.builder(), given, nodes_of(results)));
}

NodeId detach(const OperatorCall& call) {
  const Symbolic x = operand(call);
  if (x->literal) return x.id;
  const Symbolic same = x.with(x.builder->tagged(x.id, {"detach"}, true));
  for (const Symbolic part : parts_of(same)) with_rule(part, {});
  return same.id;
}

NodeId labelled_alias(const OperatorCall& call) {
  const Tag tag{fmt::format("alias {}", call.integer("label"))};
  return call.builder().tagged(call.tensor("x"), tag, true);
}

}  // namespace

void accumulate(Changes& changes, NodeId id, Symbolic change) {
  const auto [entry, fresh] = changes.emplace(id, change);
  if (!fresh) entry->second = entry->second + change;
}

Changes push_forward(GraphBuilder& builder, Changes tangents, const std::set<NodeId>& results,
                     Reach reach) {
  for (const auto& [id, partials] : paths(builder, nodes_of(tangents), results, reach)) {
    for (const Partial& partial : partials)
      accumulate(tangents, id, partial.forward(tangents.at(partial.operand)));
  }
  return tangents;
}

Changes pull_back(GraphBuilder& builder, Changes cotangents, const std::set<NodeId>& sources,
                  Reach reach) {
  const auto found = paths(builder, sources, nodes_of(cotangents), reach);
  for (auto each = found.rbegin(); each != found.rend(); ++each) {
    const Symbolic cotangent = cotangents.at(each->first);
    for (const Partial& partial : each->second) {
      accumulate(cotangents, partial.operand,
                 partial.backward ? partial.backward(cotangent) : transpose_of(partial, cotangent));
    }
  }
  return cotangents;
}

Symbolic with_rule(Symbolic value, std::vector<Partial> partials) {
  value.builder->derivatives[value.id] =
      std::make_shared<Derivative>(Derivative{std::move(partials)});
  return value;
}

Symbolic at_tie(Symbolic tie, Symbolic ours, Symbolic otherwise) {
  return tagged(select(tie, ours, otherwise), "tie", Tag::Kind::tie);
}

std::vector<Operator> transform_operators() {
  return {
      {"vjp", "y, cotangent, wrt", vjp,
       "Jᴴ·cotangent, one result for each of `wrt`. `y` and `cotangent` may be lists, whose "
       "contributions add."},
      {"jvp", "y, *tangents, wrt", jvp,
       "J·tangents, with one tangent for each of `wrt`, and one result for each of `y`."},
      {"grad", "y, wrt", grad, "`vjp` of a real scalar, with the cotangent 1."},
      {"alias", "x, label", labelled_alias,
       "x, as a value of its own for each whole number `label`. A derivative in it follows only "
       "its own uses."},
      {"detach", "x", detach, "x, as a constant: no derivative passes through it."},
  };
}

}  // namespace assay
