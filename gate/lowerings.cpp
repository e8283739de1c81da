#include "gate/lowerings.h"

#include <dlfcn.h>

#include "evidence/record/sources.h"
#include "formats/models/models.h"
#include "gate/gate.h"
#include "gate/untried.h"
#include "gate/users.h"
#include "support/hash.h"
#include "support/text.h"
#include "validation/cases/distributions.h"
#include "validation/executors/user_kernel.h"
#include "validation/toolchains/loaded.h"

namespace assay::gate {
namespace {

bool is_aligned(const Tensor& tensor, int64_t alignment) {
  return reinterpret_cast<uintptr_t>(tensor.data) % alignment == 0;
}

/// New memory in this layout, whose first element is at a multiple of 4096.
Tensor aligned_tensor(Type type, const Extents& shape, const Extents& strides) {
  Tensor tensor{type, shape, strides};
  const MemorySpan span = tensor.byte_span();
  const int64_t lead = (4095 - span.first) / 4096 * 4096;
  const std::shared_ptr<std::byte> memory = allocate_bytes(lead + span.last);
  return {type, shape, strides, memory.get() + lead, memory};
}

/// Every parameter is a pointer or an int64_t, and a C function ignores those that it has not.
template <size_t... positions>
void call_with(void* entry, const std::vector<int64_t>& arguments,
               std::index_sequence<positions...> /*all*/) {
  using EntryFunction = void (*)(std::conditional_t<positions == 0, int64_t, int64_t>...);
  reinterpret_cast<EntryFunction>(entry)(
      (positions < arguments.size() ? arguments[positions] : 0)...);
}

/// A host kernel runs in this process, at its own speed. Any other runs as it did in its check.
class Callable {
 public:
  Callable(Specification own, harness::UserKernel gated, const ManifestEntry& entry, int threads)
      : specification(std::move(own)),
        built(std::move(gated)),
        executor_(specification, built, entry.kernel.timeout_seconds),
        judge_(specification.graph, specification.contract, threads),
        substitute_(entry.id, specification, threads) {
    if (built.on_emulator || built.python) return;
    // It is never unloaded: its threads may outlive a call.
    void* library = ::dlopen(built.binaries.at(Variant::plain).path.c_str(), RTLD_NOW | RTLD_LOCAL);
    if (library != nullptr) entry_ = ::dlsym(library, built.source.entry.c_str());
    if (entry_ == nullptr) fail("{}: cannot load it: {}", entry.id, ::dlerror());
  }

  const Specification specification;
  const harness::UserKernel built;

  void run(const DimValues& dims, const std::vector<Tensor>& inputs, const Tensor& output) {
    check_dims(specification.graph, dims);
    if (!were_tried(specification.graph, dims, inputs))
      return substitute_.run(dims, inputs, output);
    const Tensor made = entry_ == nullptr ? emulated(dims, inputs) : direct(dims, inputs, output);
    if (made.data != output.data) copy_elements(made, output);
  }

 private:
  Tensor emulated(const DimValues& dims, const std::vector<Tensor>& inputs) {
    Case call{dims};
    for (const Tensor& input : inputs) call.inputs.emplace(call.inputs.size(), dense_copy(input));
    std::vector<StepOutcome> uncounted(executor_.traits.steps);
    const CaseResult result = executor_.run(call, judge_, uncounted);
    if (result.unsupported) throw UnsupportedInstruction(result.unsupported->message);
    if (result.failure) throw KernelFault(result.failure->kind, result.failure->message);
    return result.outputs.at(0);
  }

  [[nodiscard]] Tensor direct(const DimValues& dims, const std::vector<Tensor>& inputs,
                              const Tensor& output) const {
    const std::vector<Port> ports = ports_of(specification.graph, dims);
    std::vector<Tensor> tensors;
    std::vector<int64_t> arguments;
    Tensor made;
    for (const Port& port : ports) {
      const bool is_input = tensors.size() < inputs.size();
      const Tensor& given = is_input ? inputs[tensors.size()] : output;
      const bool suits = given.has_layout(port.strides) && is_aligned(given, port.alignment) &&
                         port.access != harness::Direction::update;
      const Tensor& tensor =
          tensors.emplace_back(suits ? given : aligned_tensor(port.type, port.shape, port.strides));
      if (is_input && !suits) copy_elements(given, tensor);
      if (is_input && may_overlap(port.shape, port.strides) && !same_bits(given, tensor))
        fail("{}: its strides make elements of '{}' share memory", built.source.path, port.name);
      if (port.output) made = tensor;
      arguments.push_back(reinterpret_cast<int64_t>(tensor.data));
    }
    arguments.insert(arguments.end(), dims.begin(), dims.end());
    call_with(entry_, arguments, std::make_index_sequence<harness::most_arguments>());
    return made;
  }

  KernelExecutor executor_;
  Judge judge_;
  Substitute substitute_;
  void* entry_ = nullptr;
};

bool occurs(const Graph& own, const Graph& graph, const FixedDims& fixed) {
  for (NodeId id = 0; id < std::ssize(graph.nodes); ++id) {
    if (find_occurrence({.graph = &own}, graph, fixed, id)) return true;
  }
  return false;
}

UserLowering ready(const ManifestEntry& entry, const GateItem& item, harness::UserKernel built,
                   int threads) {
  const std::string source_hash =
      digest({built.source_hash, join(harness::loaded_by(built).sources, "",
                                      [](const SourceRecord& each) { return each.hash; })});
  const auto callable =
      std::make_shared<Callable>(read_graph(entry.spec), std::move(built), entry, threads);
  const Specification& own = callable->specification;
  UserLowering made{{entry.id, item.backend, &own.graph, own.contract},
                    source_hash,
                    callable->built.on_emulator ? ExecutionTarget::emulator : ExecutionTarget::host,
                    item.obligations,
                    [callable](const auto&... arguments) { callable->run(arguments...); }};
  for (const auto& [name, value] : item.least_dims) made.offer.least.push_back(value);
  for (const auto& [name, value] : item.greatest_dims) made.offer.greatest.push_back(value);
  made.offer.undeclared_reach = allowed_values(own.graph, Type::f32, {}, nullptr, {}).high;
  ensure(made.offer.least.size() == own.graph.dims.size(), "a pass says which sizes it reached");
  return made;
}

}  // namespace

Admitted admit_lowerings(const std::string& manifest, const Graph& graph,
                         const CheckOptions& options) {
  std::vector<ManifestEntry> entries = read_manifest(manifest, {}).entries;
  Admitted admitted;
  std::erase_if(entries, [&](const ManifestEntry& entry) {
    return !occurs(read_graph(entry.spec).graph, graph, options.dims);
  });
  std::vector<Task> tasks;
  tasks.reserve(entries.size());
  std::vector<std::shared_ptr<harness::UserKernel>> builds;
  for (const ManifestEntry& entry : entries) {
    builds.push_back(std::make_shared<harness::UserKernel>());
    tasks.push_back(task_for(entry, {{.threads = options.threads}}, builds.back()));
  }
  admitted.gate.sources = {source_of("manifest", manifest)};
  run(admitted.gate, tasks, {});
  for (size_t i = 0; i < entries.size() && admitted.gate.verdict == Verdict::pass; ++i)
    admitted.lowerings.push_back(
        ready(entries[i], admitted.gate.gate->items[i], std::move(*builds[i]), options.threads));
  return admitted;
}

}  // namespace assay::gate
