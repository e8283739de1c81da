#include "runtime/session.h"

#include <algorithm>
#include <atomic>

#include "planner/passes/constants.h"
#include "planner/passes/memory.h"
#include "runtime/multimodular.h"
#include "runtime/obstructions.h"
#include "support/parallel.h"
#include "support/stopwatch.h"

namespace assay {
namespace {

/// Below this, waking another thread costs more than it saves.
constexpr double seconds_worth_a_thread = 4e-6;
/// Tasks are handed out in batches of about this length.
constexpr double seconds_per_batch = 40e-6;

bool varies(const Step& step) {
  const auto has_arguments = [](const Lowered* each) { return !each->arguments.empty(); };
  const auto moves = [](const View& view) { return !view.offset.constant(); };
  return std::ranges::any_of(step.kernels(), has_arguments) ||
         std::ranges::any_of(step.region.views, moves) || moves(step.region.result);
}

/// For each of these steps, the first of them with the same kernels, arguments and offsets.
std::vector<size_t> first_alike(const Plan& plan, const std::vector<size_t>& numbers) {
  std::map<std::pair<std::string, Shape>, size_t> firsts;
  std::vector<size_t> found;
  for (const size_t number : numbers) {
    const Step& step = plan.steps[number];
    std::string kernels = step.rule.id;
    Shape sizes = step.region.result.shape;
    for (const Lowered* each : step.kernels()) {
      kernels += kernel::digest_of(each->kernel);
      sizes.insert(sizes.end(), each->arguments.begin(), each->arguments.end());
    }
    for (const View& view : step.region.views) sizes.push_back(view.offset);
    sizes.push_back(step.region.result.offset);
    found.push_back(firsts.try_emplace({kernels, sizes}, number).first->second);
  }
  return found;
}

}  // namespace

std::vector<Tensor> workspaces_of(const Step& step, const DimValues& dims) {
  std::vector<Tensor> workspaces;
  for (const kernel::Buffer& buffer :
       std::span(step.lowered->kernel.buffers).subspan(step.region.views.size() + 1)) {
    if (!buffer.is_argument()) continue;
    Extents shape;
    for (const Size& size : buffer.shape)
      shape.push_back(step.lowered->in_dims(size).evaluate(dims));
    workspaces.push_back({buffer.type, shape, dense_strides(shape)});
  }
  return workspaces;
}

Tensor viewed(const View& view, const Leaves& leaves, const DimValues& dims) {
  Tensor tensor = leaves.at(view.source);
  tensor.shape = evaluate(view.shape, dims);
  tensor.strides = evaluate(view.strides, dims);
  if (tensor.count() > 0) tensor.data += view.offset.evaluate(dims) * byte_size(view.type);
  return tensor;
}

Leaves leaves_of(const Step& step, const std::vector<Tensor>& values) {
  Leaves leaves;
  for (const auto& [node, value] : step.reads) leaves[node] = values[value];
  return leaves;
}

oracle::Subgraph subgraph_of(const Graph& graph, const Step& step, Type type, const DimValues& dims,
                             Leaves leaves) {
  return {&graph, dims, step.region.root, type, std::move(leaves)};
}

Session::Session(const Executable& executable, DimValues dims, int threads, bool weak_addresses)
    : executable_(executable),
      error_model_(executable.graph(), executable.specification.contract),
      dims_(std::move(dims)),
      threads_(threads) {
  check_dims(executable.graph(), dims_);
  const std::vector<Step>& steps = executable.plan.steps;
  calls_.resize(steps.size());
  for (size_t number = 0; number < steps.size(); ++number) {
    plan_launches(number);
    if (varies(steps[number])) varying_steps_.push_back(number);
  }
  plan_slices();
  scratch_ = allocate_bytes(scratch_bytes_);
  if (executable.execution_target() != ExecutionTarget::host)
    device_.emplace(executable, dims_, weak_addresses);
}

void Session::plan_launches(size_t number) {
  const Step& step = executable_.plan.steps[number];
  std::vector<Launch>& launches = calls_[number].launches;
  launches.clear();
  calls_[number].is_settled = false;
  if (step.on_device || element_count(evaluate(step.region.result.shape, dims_)) == 0) return;
  for (const Lowered* each : step.kernels()) {
    const Launch& launch = launches.emplace_back(launch_of(step, *each));
    scratch_bytes_ = std::max(scratch_bytes_, launch.scratch_bytes * launch.threads);
  }
}

void Session::plan_slices() {
  sliced_.clear();
  for (const DepthFirstGroup& group : executable_.plan.groups) {
    // With whole items for each thread, a core reads what it wrote itself.
    if (const auto length = group.slice_length(executable_.plan, dims_))
      sliced_[group.first] = {&group, std::max<int64_t>(*length / threads_, 1) * threads_};
  }
}

void Session::resize(DimValues dims) {
  ensure(!device_, "a device's session has one size");
  check_dims(executable_.graph(), dims);
  dims_ = std::move(dims);
  const int64_t held = scratch_bytes_;
  if (first_alike_.empty()) first_alike_ = first_alike(executable_.plan, varying_steps_);
  auto first = first_alike_.begin();
  for (const size_t number : varying_steps_) {
    if (const size_t alike = *first++; alike == number) {
      plan_launches(number);
    } else {
      calls_[number].launches = calls_[alike].launches;
      calls_[number].is_settled = false;
    }
    if (prepared_ == nullptr || !prepared_->workspaces.contains(number))
      calls_[number].workspaces.clear();
  }
  plan_slices();
  if (scratch_bytes_ > held) scratch_ = allocate_bytes(scratch_bytes_);
  if (!laid_out_.empty()) lay_out_again();
}

void Session::use(const Prepared& prepared) {
  prepared_ = &prepared;
  for (const auto& [number, workspaces] : prepared.workspaces)
    calls_[number].workspaces = workspaces;
}

Session::Launch Session::launch_of(const Step& step, const Lowered& lowered) const {
  Launch host{{step.region, lowered, dims_}};
  host.scratch_bytes = (host.call.scratch_bytes + 4095) / 4096 * 4096;
  const std::vector<Rule>& rules = executable_.backends.back().rules;
  const auto rule = std::find_if(rules.begin(), rules.end(), [&](const Rule& each) {
    return each.declaration.id == step.rule.id;
  });
  const double seconds = rule->cost(step.region, dims_);
  const auto tasks = static_cast<double>(host.call.tasks);
  host.threads = seconds < seconds_worth_a_thread || host.call.tasks < 2 ? 1 : threads_;
  host.grain = static_cast<int64_t>(
      std::max(1.0, tasks * std::min(seconds_per_batch / seconds, 0.125 / host.threads)));
  return host;
}

void Session::lay_out() {
  const Plan& plan = executable_.plan;
  slot_bytes_ = slot_bytes(plan, dims_);
  slots_.resize(slot_bytes_.size());
  std::ranges::transform(slot_bytes_, slots_.begin(), allocate_bytes);
  for (const Stored& value : plan.values) {
    if (!has_no_dims(value.shape) || !has_no_dims(value.strides))
      varying_values_.push_back(laid_out_.size());
    if (is_given(value)) given_values_.push_back(laid_out_.size());
    if (prepared_ != nullptr && value.is_constant) {
      laid_out_.push_back(prepared_->values.at(laid_out_.size()));
      continue;
    }
    if (value.home == Stored::Home::table) {
      laid_out_.push_back(executable_.graph().nodes[value.position].table());
      continue;
    }
    const auto slot = value.home == Stored::Home::slot ? slots_[value.position] : nullptr;
    laid_out_.push_back({value.type, evaluate(value.shape, dims_), evaluate(value.strides, dims_),
                         slot.get(), slot});
  }
}

void Session::lay_out_again() {
  const std::vector<Stored>& values = executable_.plan.values;
  bool has_grown = false;
  for (const size_t at : varying_values_) {
    const Stored& value = values[at];
    laid_out_[at].shape = evaluate(value.shape, dims_);
    laid_out_[at].strides = evaluate(value.strides, dims_);
    if (value.home != Stored::Home::slot) continue;
    const int64_t bytes = bytes_of(value, dims_);
    if (bytes <= slot_bytes_[value.position]) continue;
    slots_[value.position] = allocate_bytes(slot_bytes_[value.position] = bytes);
    has_grown = true;
  }
  if (!has_grown) return;
  for (HostCalls& host : calls_) host.is_settled = false;
  for (size_t at = 0; at < values.size(); ++at) {
    const Stored& value = values[at];
    if (value.home != Stored::Home::slot || (prepared_ != nullptr && value.is_constant)) continue;
    laid_out_[at].data = slots_[value.position].get();
    laid_out_[at].owner = slots_[value.position];
  }
}

bool Session::is_given(const Stored& value) const {
  return (value.home == Stored::Home::input || value.home == Stored::Home::output) &&
         (prepared_ == nullptr || !value.is_constant);
}

bool Session::can_settle(size_t number) const {
  const Plan& plan = executable_.plan;
  const Step& step = plan.steps[number];
  const auto reads_given = [&](const auto& read) { return is_given(plan.values[read.second]); };
  return !device_ && step.lowered && step.lowered->moduli.empty() &&
         !is_given(plan.values[step.writes]) && std::ranges::none_of(step.reads, reads_given) &&
         (prepared_ != nullptr ||
          std::ranges::none_of(step.lowered->before, &Lowered::is_constant));
}

const std::vector<Tensor>& Session::borrow(const std::vector<Tensor>& inputs,
                                           const std::vector<Tensor>& outputs) {
  if (laid_out_.empty()) lay_out();
  for (const size_t at : given_values_) {
    const Stored& value = executable_.plan.values[at];
    const Tensor& given = (value.home == Stored::Home::input ? inputs : outputs).at(value.position);
    ensure(given.type == value.type && given.shape == laid_out_[at].shape &&
               given.has_layout(laid_out_[at].strides),
           "a tensor is bound as it was declared");
    laid_out_[at].data = given.data;
  }
  return laid_out_;
}

std::vector<Tensor> Session::bind(const std::vector<Tensor>& inputs,
                                  const std::vector<Tensor>& outputs) {
  std::vector<Tensor> values = borrow(inputs, outputs);
  for (const size_t at : given_values_) {
    const Stored& value = executable_.plan.values[at];
    values[at] = (value.home == Stored::Home::input ? inputs : outputs)[value.position];
  }
  return values;
}

void Session::run(const std::vector<Tensor>& values,
                  const std::function<void(size_t)>& after_step) {
  const size_t steps = executable_.plan.steps.size();
  for (size_t number = 0; number < steps; ++number) {
    if (const auto found = sliced_.find(number); found != sliced_.end() && !after_step) {
      const auto [group, length] = found->second;
      run_depth_first(*group, length, values);
      number = group->end - 1;
    } else if (HostCalls& host = calls_[number]; host.is_settled) {
      for (const Launch& launch : host.launches) {
        if (launch.buffers.empty() || run_tasks(launch)) continue;
        const Step& step = executable_.plan.steps[number];
        explain_fault(number, leaves_of(step, values), values[step.writes].type);
      }
    } else {
      transfer_before(number, values);
      run_step(number, values);
      host.is_settled = can_settle(number);
    }
    if (after_step) after_step(number);
  }
  transfer_before(steps, values);
  if (device_) device_->synchronise();
}

void Session::run_depth_first(const DepthFirstGroup& group, int64_t length,
                              const std::vector<Tensor>& values) {
  const int64_t batch = group.batch.evaluate(dims_);
  for (int64_t first = 0; first < batch; first += length) {
    const Slice slice{group, first, std::min(first + length, batch), batch};
    for (size_t number = group.first; number < group.end; ++number) {
      const Step& step = executable_.plan.steps[number];
      const auto operand = [&](NodeId node) { return &values[step.reads.at(node)]; };
      ensure(run_on_host(number, operand, values[step.writes], &slice),
             "no step of a group can meet a fault");
    }
  }
}

double Session::time_again(const std::vector<Tensor>& values) {
  const Plan& plan = executable_.plan;
  if (!std::all_of(plan.steps.begin(), plan.steps.end(),
                   [](const Step& step) { return step.on_device; })) {
    const Stopwatch watch;
    run(values);
    return watch.seconds();
  }
  for (const Transfer& transfer : plan.transfers) {
    if (transfer.to_device && executable_.graph().is_overwritten(transfer.value))
      device_->upload(transfer.value, values[transfer.value]);
  }
  return executable_.accelerator->driver().seconds([&] {
    for (size_t number = 0; number < plan.steps.size(); ++number) run_step(number, values);
  });
}

std::vector<double> Session::time_steps(const std::vector<Tensor>& values, double seconds) {
  constexpr int least_runs = 5;
  std::vector<double> least(executable_.plan.steps.size(), HUGE_VAL);
  const Stopwatch all;
  for (int runs = 0; runs < least_runs || all.seconds() < seconds; ++runs) {
    Stopwatch watch;
    run(values, [&](size_t number) {
      least[number] = std::min(least[number], watch.seconds());
      watch = {};
    });
  }
  return least;
}

void Session::transfer_before(size_t number, const std::vector<Tensor>& values) {
  const std::vector<Transfer>& all = executable_.plan.transfers;
  auto each = std::partition_point(
      all.begin(), all.end(), [&](const Transfer& transfer) { return transfer.before < number; });
  for (; each != all.end() && each->before == number; ++each)
    each->to_device ? device_->upload(each->value, values[each->value])
                    : device_->download(each->value, values[each->value]);
}

void Session::run_step(size_t number, const std::vector<Tensor>& values) {
  const Step& step = executable_.plan.steps[number];
  if (prepared_ != nullptr && executable_.plan.values[step.writes].is_constant) return;
  if (!step.on_device && step.lowered && step.lowered->moduli.empty()) {
    const auto operand = [&](NodeId node) { return &values[step.reads.at(node)]; };
    if (run_on_host(number, operand, values[step.writes])) return;
    explain_fault(number, leaves_of(step, values), values[step.writes].type);
  }
  if (!step.on_device) return run_alone(number, leaves_of(step, values), values[step.writes]);
  if (device_->run_step(number, values)) return;
  for (const auto& [node, value] : step.reads) {
    if (!executable_.graph()[node].is_given()) device_->download(value, values[value]);
  }
  explain_fault(number, leaves_of(step, values), values[step.writes].type);
}

void Session::run_alone(size_t number, const Leaves& leaves, const Tensor& result) {
  const Step& step = executable_.plan.steps[number];
  if (const auto& offered = step.offered) {
    std::vector<Tensor> inputs;
    inputs.reserve(offered->operands.size());
    for (const NodeId operand : offered->operands) inputs.push_back(leaves.at(operand));
    if (result.count() > 0)
      executable_.lowerings[offered->offer].run(evaluate(offered->dims, dims_), inputs, result);
  } else if (step.library) {
    std::vector<Tensor> operands;
    operands.reserve(step.region.views.size());
    for (const View& view : step.region.views) operands.push_back(viewed(view, leaves, dims_));
    if (!step.library->run(*step.region.core, operands, result))
      explain_fault(number, leaves, result.type);
  } else if (step.lowered && !step.lowered->moduli.empty() &&
             run_on_residues(number, leaves, result)) {
    return;
  } else if (!step.lowered || !step.lowered->moduli.empty()) {
    const oracle::Subgraph subgraph =
        subgraph_of(executable_.graph(), step, result.type, dims_, leaves);
    try {
      guessed_ = oracle::compute(subgraph, error_model_, result, {threads_}) || guessed_;
    } catch (const DomainError&) {
      explain_obstructions(executable_, number, dims_, leaves, threads_);
      throw;
    }
  } else if (!(step.on_device
                   ? device_->run_alone(number, leaves, result)
                   : run_on_host(
                         number, [&](NodeId node) { return &leaves.at(node); }, result))) {
    explain_fault(number, leaves, result.type);
  }
}

bool Session::run_on_host(size_t number, const Operands& operand, const Tensor& result,
                          const Slice* slice) {
  HostCalls& host = calls_[number];
  host.is_settled = false;
  if (host.launches.empty()) return true;
  const Step& step = executable_.plan.steps[number];
  if (host.workspaces.empty()) {
    for (const Tensor& each : workspaces_of(step, dims_))
      host.workspaces.push_back(allocate(each.type, each.shape));
  }
  // A check may give the step a result of its own.
  const Tensor* const old =
      step.updates_in_place() ? operand(step.region.views[0].source) : nullptr;
  if (old != nullptr && old->data != result.data) copy_elements(*old, result);
  bool packs_constants = false;
  for (size_t kernel = 0; kernel < host.launches.size(); ++kernel) {
    const bool is_last = kernel == step.lowered->before.size();
    const bool is_constant = !is_last && step.lowered->before[kernel].is_constant;
    if (is_constant && prepared_ != nullptr) continue;
    packs_constants = packs_constants || is_constant;
    if (!is_last && slice != nullptr && slice->first > 0) continue;
    if (!run_kernel(number, kernel, host.launches[kernel], operand, &result, host.workspaces,
                    is_last ? slice : nullptr))
      return false;
  }
  // A check would otherwise hold a second copy of every weight.
  if (packs_constants && (slice == nullptr || slice->end == slice->batch)) host.workspaces.clear();
  return true;
}

void Session::run_constant_kernels(size_t number, const Leaves& leaves,
                                   const std::vector<Tensor>& workspaces) {
  const Step& step = executable_.plan.steps[number];
  const auto operand = [&](NodeId node) {
    return leaves.contains(node) ? &leaves.at(node) : nullptr;
  };
  for (size_t kernel = 0; kernel < step.lowered->before.size(); ++kernel) {
    Launch launch = launch_of(step, step.lowered->before[kernel]);
    ensure(step.lowered->before[kernel].is_constant && launch.scratch_bytes == 0,
           "packing takes only constants");
    if (!run_kernel(number, kernel, launch, operand, nullptr, workspaces))
      fail("an operator has no result on the frozen weights");
  }
}

bool Session::run_kernel(size_t number, size_t kernel, Launch& launch, const Operands& operand,
                         const Tensor* result, const std::vector<Tensor>& workspaces,
                         const Slice* slice) {
  const Step& step = executable_.plan.steps[number];
  const std::vector<View>& views = step.region.views;
  launch.function = executable_.binaries[number][kernel].on_host.function;
  std::vector<char*>& buffers = launch.buffers;
  buffers.clear();
  for (size_t i = 0; i <= views.size(); ++i) {
    const Tensor* tensor = i < views.size() ? operand(views[i].source) : result;
    buffers.push_back(tensor == nullptr || tensor->data == nullptr
                          ? nullptr
                          : reinterpret_cast<char*>(tensor->data) +
                                launch.call.offset_in(i, *tensor));
    if (slice == nullptr) continue;
    // The slice's first item then lies at the start of a local value's memory.
    const auto& strides = slice->group.local_strides;
    const auto local =
        strides.find(i < views.size() ? step.reads.at(views[i].source) : step.writes);
    if (local != strides.end())
      buffers.back() -= slice->first * local->second.evaluate(dims_) * byte_size(tensor->type);
  }
  for (const Tensor& workspace : workspaces)
    buffers.push_back(reinterpret_cast<char*>(workspace.data));
  return run_tasks(launch, slice);
}

bool Session::run_on_residues(size_t number, const Leaves& leaves, const Tensor& result) {
  if (calls_[number].launches.empty()) return true;
  const Step& step = executable_.plan.steps[number];
  const Region& region = step.region;
  const auto factor = [&](size_t side) {
    return viewed(region.views[region.operand_view(side)], leaves, dims_);
  };
  const auto multiply = [&](size_t kernel, const std::array<Tensor, 3>& residues) {
    Launch& launch = calls_[number].launches[kernel];
    launch.function = executable_.binaries[number][kernel].on_host.function;
    launch.buffers.clear();
    for (const Tensor& each : residues)
      launch.buffers.push_back(reinterpret_cast<char*>(each.data));
    ensure(run_tasks(launch), "a product of residues meets no fault");
  };
  return multiply_integers({factor(0), factor(1)},
                           viewed(region.result, {{region.result.source, result}}, dims_),
                           region.iteration_space.back().evaluate(dims_),
                           *executable_.graph().values, {step.lowered->moduli, multiply}, threads_);
}

bool Session::run_tasks(const Launch& launch, const Slice* slice) {
  const int64_t tasks = launch.call.tasks;
  const int64_t start = slice == nullptr ? 0 : tasks / slice->batch * slice->first;
  const int64_t end = slice == nullptr ? tasks : tasks / slice->batch * slice->end;
  std::atomic<bool> faulted = false;
  const int64_t grain = slice == nullptr
                            ? launch.grain
                            : std::min(launch.grain, (end - start) / (8 * launch.threads));
  parallel_for(
      end - start, grain, launch.threads,
      [&](int64_t first, int64_t last, int worker) {
        char* scratch = reinterpret_cast<char*>(scratch_.get()) + worker * launch.scratch_bytes;
        if (launch.function(launch.buffers.data(), launch.call.arguments.data(), scratch,
                            start + first, start + last) != 0)
          faulted = true;
      },
      Dealing::in_shares);
  return !faulted;
}

void Session::explain_fault(size_t number, const Leaves& leaves, Type result) const {
  // The kernel knows only that something is wrong. The oracle says what, and where.
  explain_obstructions(executable_, number, dims_, leaves, threads_);
  oracle::approximate(
      subgraph_of(executable_.graph(), executable_.plan.steps[number], result, dims_, leaves),
      error_model_, threads_);
  throw KernelFault(Finding::Kind::crash,
                    "the kernel reported that an operator has no result, on values that have one");
}

}  // namespace assay
