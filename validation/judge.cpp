#include "validation/judge.h"

#include "emulator/device.h"
#include "oracle/encoding.h"

namespace assay::search {
namespace {

using emulator::Definedness;
using Kind = Finding::Kind;

/// For the parts of an output that a partial call wrote.
constexpr double most_partial_work = 1e7;

bool is_nan_at(const Tensor& tensor, int64_t offset) {
  return is_float(tensor.type) && std::isnan(oracle::value_at<double>(tensor, offset));
}

/// A result is undefined if it is NaN although no input is.
oracle::Subgraph without_nan(oracle::Subgraph subgraph) {
  for (auto& [node, leaf] : subgraph.leaves) {
    if (!is_float(leaf.type)) continue;
    leaf = dense_copy(leaf);
    for (int64_t at = 0; at < leaf.count(); ++at) {
      if (is_nan_at(leaf, at)) oracle::store_value(leaf, at, 1);
    }
  }
  return subgraph;
}

Failure failure_at(const Graph& graph, const Port& port, Kind kind, std::vector<int64_t> wrong,
                   const std::string& what) {
  return {kind,
          element_name(graph, port, *std::ranges::min_element(wrong)) + what,
          *port.output,
          {},
          std::move(wrong)};
}

}  // namespace

std::string element_name(const Graph& graph, const Port& port, int64_t position) {
  return graph.outputs[*port.output].name +
         (port.shape.empty() ? "" : extents_text(indices_of(position, port.shape)));
}

Failure gap_written(const Port& port, int64_t offset) {
  return {Kind::out_of_bounds,
          fmt::format("the kernel writes {}[{}], which lies in a gap of its strides {}", port.name,
                      offset, extents_text(port.strides)),
          *port.output};
}

oracle::Subgraph Judge::subgraph(size_t output, const DimValues& dims,
                                 const std::vector<Tensor>& inputs) const {
  oracle::Subgraph made{&graph, dims, graph.outputs[output].node, graph.outputs[output].type};
  for (size_t position = 0; position < inputs.size(); ++position)
    made.leaves[graph.inputs[position].node] = inputs[position];
  return made;
}

std::optional<Failure> Judge::memory(const Port& port, const Call& call, const Tensor& got,
                                     const harness::Contents& contents) const {
  const MemorySpan span = port.span();
  const size_t size = byte_size(port.type);
  const uint64_t poison = port.poison_bits(call.poison);
  const bool fresh = port.access == harness::Direction::write && !call.clears_outputs;
  const auto states = [&](int64_t offset) {
    return std::string_view(contents.definedness).substr((offset - span.first) * size, size);
  };
  const auto is_all = [&](int64_t offset, Definedness state) {
    return states(offset).find_first_not_of(static_cast<char>(state)) == std::string_view::npos;
  };
  const bool tracked = !contents.definedness.empty();
  // No right result has these bits.
  const bool telltale =
      port.type == Type::boolean || (is_float(port.type) && call.poison == Poison::nan);
  std::vector<bool> is_element(got.is_dense() ? 0 : span.last - span.first);
  std::vector<int64_t> unwritten;
  std::vector<int64_t> undefined;
  Cursor cursor(port.shape, port.strides);
  for (int64_t position = 0, count = got.count(); position < count; ++position, cursor.advance()) {
    const int64_t offset = cursor.offset();
    if (!is_element.empty()) is_element[offset - span.first] = true;
    if (tracked && !is_all(offset, Definedness::defined)) {
      (is_all(offset, Definedness::never_written) ? unwritten : undefined).push_back(position);
    } else if (!tracked && fresh && telltale && got.bits(offset) == poison) {
      unwritten.push_back(position);
    }
  }
  for (int64_t at = 0; at < std::ssize(is_element); ++at) {
    const int64_t offset = span.first + at;
    if (!is_element[at] && (got.bits(offset) != poison ||
                            (tracked && fresh && !is_all(offset, Definedness::never_written))))
      return gap_written(port, offset);
  }
  if (!unwritten.empty())
    return failure_at(graph, port, Kind::unwritten_output, std::move(unwritten),
                      " was not written");
  if (undefined.empty()) return std::nullopt;
  return failure_at(graph, port, Kind::uninitialized_read, std::move(undefined),
                    " depends on an uninitialised value" +
                        (contents.origin.empty() ? "" : ", stored at " + contents.origin));
}

std::optional<Failure> Judge::values(const Port& port, const Call& call,
                                     const std::vector<Tensor>& inputs, const Tensor& got,
                                     StepOutcome& tally,
                                     const std::vector<oracle::Stretch>* some) const {
  const oracle::Subgraph asked = subgraph(*port.output, call.dims, inputs);
  const oracle::CompareOptions settings{.threads = threads, .lists_wrong = true};
  oracle::Comparison found =
      some != nullptr ? oracle::compare_some(asked, error_model, got, *some, most_partial_work)
                      : oracle::compare(asked, error_model, got, settings, &tally.sensitivity);
  if (found.first_wrong && std::isnan(found.first_wrong->expected)) {
    if (some != nullptr) return std::nullopt;
    const Tensor defined = oracle::approximate(without_nan(asked), error_model, threads);
    const Tensor excused = dense_copy(got);
    for (const int64_t position : found.all_wrong) {
      if (is_nan_at(defined, position)) oracle::store_value(excused, position, NAN);
    }
    found = oracle::compare(asked, error_model, excused, settings);
  }
  ++tally.cases;
  tally.elements += found.compared;
  tally.unbounded += found.unbounded;
  tally.without_tolerance += found.without_tolerance;
  tally.bound_used = std::max(tally.bound_used, found.bound_used);
  tally.worst.add(found.worst);
  if (!found.first_wrong) return std::nullopt;

  const bool untouched =
      port.access == harness::Direction::write &&
      got.bits(got.offset_of(found.first_wrong->position)) == port.poison_bits(call.poison);
  Failure failure = untouched ? failure_at(graph, port, Kind::unwritten_output,
                                           std::move(found.all_wrong), " was not written")
                              : failure_at(graph, port, Kind::mismatch, std::move(found.all_wrong),
                                           mismatch_text(*found.first_wrong, port.type));
  if (!untouched) failure.element = found.first_wrong;
  return failure;
}

}  // namespace assay::search
