#include "runtime/session.h"

#include <algorithm>
#include <atomic>

#include "support/parallel.h"

namespace assay {
namespace {

/// Below this, waking another thread costs more than it saves.
constexpr double seconds_worth_a_thread = 4e-6;
/// Tasks are handed out in batches of about this length.
constexpr double seconds_per_batch = 40e-6;

}  // namespace

Leaves leaves_of(const Step& step, const std::vector<Tensor>& values) {
  Leaves leaves;
  for (const auto& [node, value] : step.reads) leaves[node] = values[value];
  return leaves;
}

oracle::Piece piece_of(const Graph& graph, const Step& step, Type type, const DimValues& dims,
                       Leaves leaves) {
  return {&graph, dims, step.region.root, type, std::move(leaves)};
}

Session::Session(const Executable& executable, DimValues dims, int threads)
    : executable_(executable),
      allowance_(executable.graph(), executable.specification.contract),
      dims_(std::move(dims)),
      threads_(threads) {
  check_dims(executable.graph(), dims_);
  int64_t scratch_bytes = 0;
  for (size_t number = 0; number < executable.steps.size(); ++number) {
    const Launch& launch = launches_.emplace_back(prepare(number));
    scratch_bytes = std::max(scratch_bytes, launch.scratch_bytes * launch.threads);
  }
  scratch_ = allocate_bytes(scratch_bytes);
}

Session::Launch Session::prepare(size_t number) const {
  const Step& step = executable_.plan.steps[number];
  Launch launch;
  if (!step.lowered || element_count(evaluate(step.region.result.shape, dims_)) == 0) return launch;
  const kernel::Kernel& kernel = step.lowered->kernel;
  launch.arguments = evaluate(step.lowered->arguments, dims_);
  Extents symbols(static_cast<size_t>(kernel.symbol_count));
  for (size_t i = 0; i < kernel.parameters.size(); ++i) {
    ensure(!kernel.parameters[i].is_extent || launch.arguments[i] >= 0,
           "the premises of the proofs hold");
    symbols[static_cast<size_t>(kernel.parameters[i].symbol)] = launch.arguments[i];
  }
  for (size_t i = 0; i <= step.region.views.size(); ++i) {
    const View& view = i < step.region.views.size() ? step.region.views[i] : step.region.result;
    const Footprint span = footprint(evaluate(kernel.buffers[i].shape, symbols),
                                     evaluate(kernel.buffers[i].strides, symbols));
    const int64_t offset = span.first == span.last ? 0 : view.offset.evaluate(dims_);
    launch.offsets.push_back(offset * byte_size(view.type));
    launch.footprints.push_back({span.first + offset, span.last + offset});
  }
  launch.tasks = 1;
  for (const kernel::GridAxis& axis : kernel.grid) launch.tasks *= axis.extent.evaluate(symbols);
  launch.scratch_bytes = ceil_div(kernel.scratch_offsets().back(), 4096).evaluate(symbols) * 4096;

  const std::vector<Rule>& rules = executable_.backend->rules;
  const auto rule = std::find_if(rules.begin(), rules.end(), [&](const Rule& each) {
    return each.declaration.id == step.rule.id;
  });
  const double seconds = rule->cost(step.region, dims_);
  const auto tasks = static_cast<double>(launch.tasks);
  launch.threads = seconds < seconds_worth_a_thread || launch.tasks < 2 ? 1 : threads_;
  launch.grain = static_cast<int64_t>(
      std::max(1.0, tasks * std::min(seconds_per_batch / seconds, 0.125 / launch.threads)));
  return launch;
}

std::vector<Tensor> Session::bind(const std::vector<Tensor>& inputs,
                                  const std::vector<Tensor>& outputs) {
  const Plan& plan = executable_.plan;
  if (slots_.empty()) {
    for (const int64_t bytes : slot_bytes(plan, dims_)) slots_.push_back(allocate_bytes(bytes));
  }
  std::vector<Tensor> values;
  for (const Stored& value : plan.values) {
    const Extents shape = evaluate(value.shape, dims_);
    const Extents strides = evaluate(value.strides, dims_);
    if (value.home == Stored::Home::slot) {
      const auto& slot = slots_[value.position];
      values.push_back({value.type, shape, strides, slot.get(), slot});
      continue;
    }
    const Tensor& given = (value.home == Stored::Home::input ? inputs : outputs).at(value.position);
    ensure(given.type == value.type && given.shape == shape && given.has_layout(strides),
           "a tensor is bound as it was declared");
    values.push_back(given);
  }
  return values;
}

void Session::run(const std::vector<Tensor>& values) {
  const std::vector<Step>& steps = executable_.plan.steps;
  for (size_t number = 0; number < steps.size(); ++number) {
    run_step(number, leaves_of(steps[number], values), values[steps[number].writes]);
  }
}

void Session::run_step(size_t number, const Leaves& leaves, const Tensor& result) {
  const Step& step = executable_.plan.steps[number];
  const auto piece = [&] {
    return piece_of(executable_.graph(), step, result.type, dims_, leaves);
  };
  if (!step.lowered) {
    guessed_ = oracle::compute(piece(), allowance_, result, {threads_}) || guessed_;
    return;
  }
  const Launch& launch = launches_[number];
  if (launch.tasks == 0) return;
  std::vector<char*> buffers;
  for (size_t i = 0; i < launch.offsets.size(); ++i) {
    const Tensor& tensor =
        i < step.region.views.size() ? leaves.at(step.region.views[i].source) : result;
    // The proofs keep a kernel inside its buffers; this keeps its buffers inside their memory.
    const Footprint& used = launch.footprints[i];
    const Footprint held = footprint(tensor.shape, tensor.strides);
    ensure(used.first == used.last || (held.first <= used.first && used.last <= held.last),
           "a view lies inside its tensor");
    buffers.push_back(reinterpret_cast<char*>(tensor.data) + launch.offsets[i]);
  }
  const cpu::KernelFunction function = executable_.steps[number].loaded.function;
  std::atomic<bool> faulted = false;
  parallel_for(
      launch.tasks, launch.grain, launch.threads, [&](int64_t first, int64_t last, int worker) {
        char* scratch = reinterpret_cast<char*>(scratch_.get()) + worker * launch.scratch_bytes;
        if (function(buffers.data(), launch.arguments.data(), scratch, first, last) != 0)
          faulted = true;
      });
  if (!faulted) return;
  // The kernel knows only that something is wrong. The oracle says what, and where.
  oracle::approximate(piece(), allowance_, threads_);
  throw KernelFault(executable_.graph().source, executable_.graph()[step.region.root].place,
                    "the kernel met an index out of range or an integer divisor of zero");
}

}  // namespace assay
