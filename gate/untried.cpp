#include "gate/untried.h"

#include "oracle/encoding.h"
#include "support/log.h"
#include "validation/cases/distributions.h"
#include "validation/first_run.h"
#include "validation/recording/recording.h"

namespace assay::gate {
namespace {

/// The quick way, for dense f32 that is all finite.
bool is_plainly_within(const Tensor& tensor, const Allowed& allowed) {
  if (tensor.type != Type::f32 || !tensor.is_dense()) return false;
  const auto low = static_cast<double>(allowed.low);
  const auto high = static_cast<double>(allowed.high);
  int within = 1;
  for (int64_t at = 0, count = tensor.count(); at < count; ++at) {
    const double value = tensor.read<float>(at);
    within &= static_cast<int>(low < value) & static_cast<int>(value < high);
  }
  return within != 0;
}

bool is_within(const Tensor& tensor, const Allowed& allowed, const InputRole& role) {
  if (is_plainly_within(tensor, allowed)) return true;
  Cursor cursor(tensor.shape, tensor.strides);
  for (int64_t left = tensor.count(); left > 0; --left, cursor.advance()) {
    const auto value = oracle::value_at<long double>(tensor, cursor.offset());
    const auto is_it = [&](double special) {
      return special == value || (std::isnan(special) && std::isnan(value));
    };
    if (!(allowed.low <= value && value <= allowed.high) &&
        std::ranges::none_of(allowed.specials, is_it))
      return false;
    // The graph has no result for these, and the kernel might stray or trap.
    const bool is_undefined = (role.divisor && value == 0) || (role.radicand && value < 0) ||
                              (role.index_limit && (value < 0 || value >= *role.index_limit));
    if (is_undefined && !is_float(tensor.type)) return false;
  }
  return true;
}

}  // namespace

bool were_tried(const Graph& graph, const DimValues& dims, const std::vector<Tensor>& inputs) {
  std::map<NodeId, InputRole> roles = roles_of(graph, {graph.outputs.at(0).node}, {}, dims);
  for (size_t position = 0; position < inputs.size(); ++position) {
    const Input& input = graph.inputs[position];
    if (!is_within(inputs[position], allowed_values(graph, input, dims), roles[input.node]))
      return false;
  }
  return true;
}

Executable Substitute::compile() const {
  log_debug(
      fmt::format("{} was not checked on some values, so built-in rules take those calls", id_));
  Specification wider = specification_;
  for (Input& input : wider.graph.inputs) input.range.reset();
  const Cache cache;
  const FixedDims free(wider.graph.dims.size());
  Executable made = plan_and_prove(std::move(wider),
                                   {.backend = "cpu", .dims = free, .threads = threads_}, cache);
  if (record_plan(made, cache).verdict == Verdict::pass) {
    load_kernels(made, cache);
    if (validate_first_run(made, {.dims = free, .threads = threads_}, cache).verdict ==
        Verdict::pass)
      return made;
  }
  // The oracle needs no check.
  return plan_and_prove(std::move(made.specification), {.backend = "scalar", .dims = free}, cache);
}

void Substitute::run(const DimValues& dims, const std::vector<Tensor>& inputs,
                     const Tensor& output) {
  if (!executable_) executable_ = compile();
  const Graph& graph = executable_->graph();
  std::vector<Tensor> laid;
  laid.reserve(inputs.size());
  for (const Tensor& input : inputs) laid.push_back(as_declared(graph, laid.size(), input, dims));
  Session session(*executable_, dims, threads_);
  const std::vector<Tensor> values = session.bind(laid, allocate_outputs(graph, dims));
  session.run(values);
  copy_elements(values[executable_->plan.outputs.at(0)], output);
}

}  // namespace assay::gate
