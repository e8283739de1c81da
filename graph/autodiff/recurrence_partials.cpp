// A scan's derivatives are scans: the tangent runs beside the state, and the cotangent backwards
// over the states that the steps met. Both use the body's own placeholders.
#include "graph/autodiff/derivatives.h"
#include "graph/recurrence.h"

namespace assay {
namespace {

Symbolic placeholder_like(Symbolic value) {
  return value.with(value.builder->placeholder(value->type, value.shape()));
}

Symbolic zeros_like(Symbolic value) { return value.filled(0, value.shape()); }

Symbolic change_of(const Changes& changes, Symbolic value) {
  return changes.contains(value.id) ? changes.at(value.id) : zeros_like(value);
}

std::vector<ScanParts::State> float_states(Symbolic y) {
  std::vector<ScanParts::State> states = y->recurrence().states;
  std::erase_if(states, [&](const ScanParts::State& state) {
    return !is_float(y.with(state.placeholder)->type);
  });
  return states;
}

Symbolic tangent_scan(Symbolic y, NodeId operand, Symbolic tangent) {
  const Recurrence own = y->recurrence();
  const std::vector<ScanParts::State> states = float_states(y);
  ScanParts loop = own;
  Changes seeds;
  std::set<NodeId> wanted = {own.result};
  for (const ScanParts::State& state : states) {
    seeds.emplace(state.placeholder, placeholder_like(y.with(state.placeholder)));
    wanted.insert(state.next);
  }
  for (const ScanParts::Sequence& sequence : own.sequences) {
    if (sequence.source != operand) continue;
    const Symbolic slice = placeholder_like(y.with(sequence.placeholder));
    seeds.emplace(sequence.placeholder, slice);
    loop.sequences.push_back({slice.id, tangent.id});
  }
  if (std::ranges::count(own.captured, operand) != 0) seeds.emplace(operand, tangent);
  const Changes found = push_forward(*y.builder, seeds, wanted, Reach::body);
  for (const ScanParts::State& state : states) {
    const Symbolic initial =
        state.initial == operand ? tangent : zeros_like(y.with(state.placeholder));
    loop.states.push_back(
        {seeds.at(state.placeholder).id, initial.id, change_of(found, y.with(state.next)).id});
  }
  return y.with(
      y.builder->recurrence(loop, change_of(found, y.with(own.result)).id, own.is_stacked));
}

Symbolic cotangent_scan(Symbolic y, NodeId operand, Symbolic cotangent) {
  GraphBuilder& builder = *y.builder;
  const Recurrence own = y->recurrence();
  const std::vector<ScanParts::State> states = float_states(y);
  ScanParts loop{own.steps};
  const auto read_backwards = [&](NodeId placeholder, NodeId source) {
    loop.sequences.push_back({placeholder, builder.reverse(source, 0)});
  };
  std::set<NodeId> sources = {operand};
  for (const ScanParts::Sequence& sequence : own.sequences) {
    read_backwards(sequence.placeholder, sequence.source);
    if (sequence.source == operand) sources.insert(sequence.placeholder);
  }
  for (const ScanParts::State& state : own.states)
    read_backwards(state.placeholder, builder.recurrence(own, state.placeholder, true));

  Changes seeds;
  std::vector<Symbolic> adjoints;
  for (const ScanParts::State& state : states) {
    accumulate(seeds, state.next, adjoints.emplace_back(placeholder_like(y.with(state.next))));
    sources.insert(state.placeholder);
  }
  if (own.is_stacked) {
    const Symbolic slice = placeholder_like(y.with(own.result));
    read_backwards(slice.id, cotangent.id);
    accumulate(seeds, own.result, slice);
  }
  const Changes found = pull_back(builder, seeds, sources, Reach::body);
  for (size_t at = 0; at < states.size(); ++at) {
    const Symbolic state = y.with(states[at].placeholder);
    const bool is_result = !own.is_stacked && state.id == own.result;
    loop.states.push_back({adjoints[at].id, (is_result ? cotangent : zeros_like(state)).id,
                           change_of(found, state).id});
  }

  std::optional<Symbolic> total;
  const auto add_part = [&](NodeId part) { total = total ? *total + y.with(part) : y.with(part); };
  for (size_t at = 0; at < states.size(); ++at) {
    if (states[at].initial == operand) add_part(builder.recurrence(loop, adjoints[at].id, false));
  }
  for (const ScanParts::Sequence& sequence : own.sequences) {
    if (sequence.source != operand) continue;
    const Symbolic each = change_of(found, y.with(sequence.placeholder));
    add_part(builder.reverse(builder.recurrence(loop, each.id, true), 0));
  }
  if (found.contains(operand)) {
    const Symbolic sum = placeholder_like(y.with(operand));
    loop.states.push_back({sum.id, zeros_like(sum).id, (sum + found.at(operand)).id});
    add_part(builder.recurrence(loop, sum.id, false));
  }
  return total ? *total : zeros_like(y.with(operand));
}

}  // namespace

std::vector<Partial> recurrence_partials(Symbolic y) {
  std::vector<Partial> partials;
  for (const NodeId operand : std::set(y->operands.begin(), y->operands.end())) {
    if (!is_float(y.with(operand)->type)) continue;
    partials.push_back({operand,
                        [=](Symbolic tangent) { return tangent_scan(y, operand, tangent); },
                        [=](Symbolic g) { return cotangent_scan(y, operand, g); }});
  }
  return partials;
}

}  // namespace assay
