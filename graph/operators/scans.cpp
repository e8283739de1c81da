// Scans with a body. `scan` takes the body as a def, and the language builds it from the three
// operators here, which a tracer calls by itself.
#include <numeric>

#include "graph/operators/definitions.h"
#include "graph/recurrence.h"
#include "support/text.h"

namespace assay {
namespace {

Symbolic with_axis_moved(Symbolic x, int from, int to) {
  std::vector<int> order(static_cast<size_t>(x.rank()));
  std::iota(order.begin(), order.end(), 0);
  order.erase(order.begin() + x.axis(from));
  order.insert(order.begin() + x.axis(to), x.axis(from));
  return x.permuted(order);
}

Symbolic in_direction(const OperatorCall& call, Symbolic steps) {
  return call.flag("reverse") ? steps.with(call.builder().reverse(steps.id, 0)) : steps;
}

NodeId scan_state(const OperatorCall& call) {
  const Symbolic initial = operand(call, "init");
  return call.builder().placeholder(initial->type, initial.shape(), initial.id);
}

NodeId scan_slice(const OperatorCall& call) {
  const Symbolic source =
      in_direction(call, with_axis_moved(operand(call), static_cast<int>(call.integer("axis")), 0));
  const Shape whole = source.shape();
  return call.builder().placeholder(source->type, {whole.begin() + 1, whole.end()}, source.id);
}

/// The placeholders in a list, which the operator `maker` must have made.
std::vector<Symbolic> placeholders_in(const OperatorCall& call, const std::string& name,
                                      const std::string& maker) {
  std::vector<Symbolic> found;
  for (const NodeId id : call.tensors(name)) {
    const Symbolic each = found.emplace_back(Symbolic{&call.builder(), id});
    if (each->op != Op::placeholder || each->origin != maker)
      fail("'{}' must be results of {}", name, maker);
  }
  return found;
}

ScanParts::State state_of(Symbolic state, Symbolic next) {
  if (next->literal && !is_float(state->type)) next = typed_like(next, state);
  const bool fits = is_float(state->type) ? is_float(next->type) : next->type == state->type;
  if (!fits || state.builder->broadcast_shape(state.shape(), next.shape()) != state.shape()) {
    fail("a state starts as {}{}, but a step makes it {}{}", state->type_name(), state.shape_text(),
         next->type_name(), next.shape_text());
  }
  const NodeId initial = state->get<Placeholder>().source;
  return {state.id, initial, next.repeated(state.shape()).id};
}

Results scan_results(const OperatorCall& call) {
  GraphBuilder& builder = call.builder();
  const std::vector<Symbolic> states = placeholders_in(call, "states", "scan_state");
  const std::vector<NodeId> nexts = call.tensors("next");
  if (nexts.size() != states.size())
    fail("there are {}, but a step gives {}", counted(states.size(), "state"), nexts.size());
  ScanParts loop;
  for (const Symbolic slice : placeholders_in(call, "slices", "scan_slice")) {
    const NodeId source = slice->get<Placeholder>().source;
    if (loop.sequences.empty()) loop.steps = builder.extent(source, 0);
    if (builder.extent(source, 0) != loop.steps) {
      fail("the sequences have {} and {} steps", builder.graph.text(loop.steps),
           builder.graph.text(builder.extent(source, 0)));
    }
    loop.sequences.push_back({slice.id, source});
  }
  for (size_t at = 0; at < states.size(); ++at)
    loop.states.push_back(state_of(states[at], states[at].with(nexts[at])));

  Results results;
  std::vector<NodeId> outputs;
  for (const ScanParts::State& state : loop.states) {
    results.push_back(builder.recurrence(loop, state.placeholder, false));
    outputs.push_back(state.next);
  }
  for (const NodeId output : call.has("outputs") ? call.tensors("outputs") : outputs) {
    const Symbolic stacked = in_direction(call, {&builder, builder.recurrence(loop, output, true)});
    results.push_back(with_axis_moved(stacked, 0, static_cast<int>(call.integer("axis"))).id);
  }
  return results;
}

}  // namespace

std::vector<Operator> scan_operators() {
  return {
      {"scan", "step, init, xs, axis=0, reverse=false",
       [](const OperatorCall&) -> Results { fail("its first argument must name a def"); },
       "Runs the def `step` along an axis of `xs`, [carrying a state](scans.md). The results are "
       "the last states, and then each output at every step."},
      {"scan_state", "init", scan_state,
       "In a [body of several lines](scans.md#a-body-of-several-lines), a state before a step."},
      {"scan_slice", "x, axis=0, reverse=false", scan_slice,
       "In such a body, one step's slice of x."},
      {"scan_results", "states, slices, next, outputs?, axis=0, reverse=false", scan_results,
       "Ends such a body, and gives the results of `scan`."},
  };
}

}  // namespace assay
