#include "runtime/prepared.h"

#include "planner/passes/constants.h"
#include "runtime/inputs/inputs.h"
#include "runtime/session.h"

namespace assay {
namespace {

/// For each value, the last step that reads it while preparing; past the last if calls read it.
std::vector<size_t> last_needs(const Plan& plan) {
  std::vector<size_t> last(plan.values.size());
  const auto need = [&](size_t value, size_t until) { last[value] = std::max(last[value], until); };
  for (size_t number = 0; number < plan.steps.size(); ++number) {
    const Step& step = plan.steps[number];
    std::set<size_t> only_packed;
    for (const Lowered* each : step.kernels()) {
      if (each->is_constant) only_packed.merge(values_loaded(step, *each));
    }
    // The oracle reads all of a step's operands to explain its fault.
    for (const Lowered* each : step.kernels()) {
      for (const size_t value : each->is_constant ? std::set<size_t>() : values_loaded(step, *each))
        only_packed.erase(value);
      if (kernel::can_fault(each->kernel)) only_packed.clear();
    }
    for (const auto& [node, value] : step.reads) {
      const bool once = plan.values[step.writes].is_constant || only_packed.contains(value);
      need(value, once ? number : plan.steps.size());
    }
  }
  return last;
}

/// Memory for what calls read of the weights, in the order in which they read it. As one block it
/// gets huge pages, where a layer's own weights would be too small for any.
class WeightArena {
 public:
  void reserve(const Tensor& tensor) { size_ += room_for(tensor); }

  /// A dense tensor like one that was reserved.
  Tensor place(Tensor tensor) {
    if (!memory_) memory_ = allocate_bytes(size_);
    ensure(used_ + room_for(tensor) <= size_, "only what was reserved is placed");
    tensor.data = memory_.get() + used_;
    tensor.owner = memory_;
    used_ += room_for(tensor);
    return tensor;
  }

 private:
  static int64_t room_for(const Tensor& tensor) {
    constexpr int64_t unit = kernel::scratch_alignment;
    return (tensor.count() * byte_size(tensor.type) + unit - 1) / unit * unit;
  }

  std::shared_ptr<std::byte> memory_;
  int64_t size_ = 0, used_ = 0;
};

bool packs_constants(const Plan& plan, const Step& step) {
  return !plan.values[step.writes].is_constant &&
         std::ranges::any_of(step.kernels(), &Lowered::is_constant);
}

}  // namespace

Prepared prepare(const Executable& executable, std::map<size_t, Tensor> frozen,
                 const DimValues& dims, int threads) {
  const Graph& graph = executable.graph();
  const Plan& plan = executable.plan;
  const std::vector<size_t> last = last_needs(plan);
  Session session(executable, dims, threads);
  Prepared made{std::move(frozen)};
  for (auto& [position, tensor] : made.values) tensor = as_declared(graph, position, tensor, dims);
  for (size_t at = 0; at < plan.values.size(); ++at) {
    if (plan.values[at].home == Stored::Home::table)
      made.values[at] = graph.nodes[plan.values[at].position].table();
  }
  WeightArena arena;
  for (size_t number = 0; number < plan.steps.size(); ++number) {
    if (!packs_constants(plan, plan.steps[number])) continue;
    made.workspaces[number] = workspaces_of(plan.steps[number], dims);
    for (const Tensor& each : made.workspaces[number]) arena.reserve(each);
  }
  for (size_t number = 0; number < plan.steps.size(); ++number) {
    const Step& step = plan.steps[number];
    {
      Leaves leaves;
      for (const auto& [node, value] : step.reads) {
        if (made.values.contains(value)) leaves[node] = made.values[value];
      }
      if (const Stored& result = plan.values[step.writes]; result.is_constant) {
        made.values[step.writes] =
            allocate(result.type, evaluate(result.shape, {}), evaluate(result.strides, {}));
        session.run_alone(number, leaves, made.values[step.writes]);
      } else if (packs_constants(plan, step)) {
        for (Tensor& each : made.workspaces[number]) each = arena.place(each);
        session.run_constant_kernels(number, leaves, made.workspaces[number]);
      }
    }
    for (const auto& [node, value] : step.reads) {
      if (last[value] != number || !made.values.contains(value)) continue;
      made.values[value].data = nullptr;
      made.values[value].owner.reset();
    }
  }
  return made;
}

}  // namespace assay
