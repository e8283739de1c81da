// Under `contract reproducible`, a result's bits may depend on neither the schedule nor the batch.
#include "oracle/encoding.h"
#include "validation/cases/conforming.h"
#include "validation/executors/user_kernel.h"

namespace assay {
namespace {

/// The first element of `part` whose bits are not those of the same element of `whole`.
std::optional<int64_t> first_difference(const Tensor& part, const Tensor& whole) {
  Cursor here(part.shape, part.strides);
  Cursor there(part.shape, whole.strides);
  for (int64_t position = 0; position < part.count(); ++position, here.advance(), there.advance()) {
    if (part.bits(here.offset()) == whole.bits(there.offset())) continue;
    const auto is_nan = [](const Tensor& tensor, const Cursor& at) {
      return std::isnan(oracle::value_at<long double>(tensor, at.offset()));
    };
    if (!is_nan(part, here) || !is_nan(whole, there)) return position;
  }
  return std::nullopt;
}

/// It counts an output's rows, and nothing is summed over it.
bool is_batch(const Graph& graph, int dim) {
  const auto combines = [&](const Node& node) {
    // Every dim has a node for its value, which matters only if something uses it.
    const auto is_value = [&](NodeId id) {
      const Size* size = graph[id].size_attribute();
      return size != nullptr && size->mentions(dim);
    };
    if (std::ranges::any_of(node.operands, is_value)) return true;
    if (node.op == Op::contract) return graph[node.operands[0]].shape.back().mentions(dim);
    const bool along = node.op == Op::reduce || node.op == Op::scan || node.op == Op::scatter_add;
    return along && graph[node.operands.back()].shape[node.axis()].mentions(dim);
  };
  const auto counts_rows = [&](const Output& output) {
    const Shape& shape = graph[output.node].shape;
    return std::any_of(shape.begin(), shape.end() - (shape.size() > 1 ? 1 : 0),
                       [&](const Size& extent) { return extent.mentions(dim); });
  };
  return std::ranges::none_of(graph.nodes, combines) &&
         std::ranges::any_of(graph.outputs, counts_rows);
}

}  // namespace

void KernelExecutor::look_for_nondeterminism(const Case& call, const std::vector<Tensor>& inputs,
                                             const Judge& judge, CaseResult& result) {
  std::vector<std::pair<Case, std::string>> others = {
      {call, built_.is_only_on_device() ? "in another call"
             : built_.on_emulator       ? "with its blocks and warps in another order"
                                        : "on another number of threads"}};
  ++others[0].first.schedule;
  for (int dim = 0; dim < std::ssize(graph_.dims); ++dim) {
    if (!is_batch(graph_, dim)) continue;
    DimValues dims = call.dims;
    dims[dim] = call.seed % 2 == 0 ? 1 : dims[dim] / 2;
    dims = nearest_dims(graph_, FixedDims(dims.size()), dims);
    const auto is_keepable = [&](const Input& input) {
      return unkeepable_promise(graph_, input, dims).empty();
    };
    if (auto smaller = dims == call.dims || !std::ranges::all_of(graph_.inputs, is_keepable)
                           ? std::nullopt
                           : cropped(graph_, ports_of(graph_, dims),
                                     with_inputs(graph_, ports(call), call), dims, false)) {
      conform(graph_, *smaller, {});
      others.emplace_back(*smaller,
                          fmt::format("in a batch of {}={}", graph_.dims[dim].name, dims[dim]));
    }
  }
  for (const auto& [other, how] : others) {
    CaseResult again;
    const std::vector<Tensor> other_inputs = laid_inputs(graph_, other);
    const std::vector<Tensor> outputs = outputs_of(other, Variant::plain, other_inputs, again);
    // The search meets a fault at the other sizes by itself.
    if (again.failure || outputs.empty()) continue;
    for (const Port& port : ports_of(graph_, other.dims)) {
      const auto position =
          port.output ? first_difference(outputs[*port.output], result.outputs[*port.output])
                      : std::nullopt;
      if (!position) continue;
      const Extents indices = indices_of(*position, port.shape);
      const auto value = [&](const Tensor& tensor) {
        return oracle::value_at<long double>(tensor, offset_at(indices, tensor.strides));
      };
      const auto exact = [&](const Case& of, const std::vector<Tensor>& from) {
        return value(judge.approximate(observe_output(graph_, port, of, from, {}).expected));
      };
      if (!(std::abs(exact(call, inputs) - exact(other, other_inputs)) <=
            1e-12 * std::abs(exact(call, inputs))))
        continue;
      result.failure = {
          Finding::Kind::nondeterminism,
          fmt::format("{} is {}, but {} {}, and the contract is reproducible",
                      observe_output(graph_, port, other, {}, outputs[*port.output])
                          .element_name(*position),
                      oracle::value_text(value(result.outputs[*port.output]), port.type),
                      oracle::value_text(value(outputs[*port.output]), port.type), how),
          *port.output};
      return;
    }
  }
}

}  // namespace assay
