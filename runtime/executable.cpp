#include "runtime/executable.h"

#include <map>

#include "backends/cpu/backend.h"
#include "backends/cuda/target.h"
#include "backends/hip/target.h"
#include "planner/passes/constants.h"
#include "support/hash.h"
#include "support/log.h"
#include "support/parallel.h"
#include "support/text.h"

namespace assay {
namespace {

Backend cpu_backend(const cpu::Target& target, const std::optional<cpu::Toolchain>& toolchain) {
  Backend backend = cpu::make_backend(target);
  if (!toolchain) {
    backend.capabilities.unavailable = {
        .reason = Reason::no_toolchain,
        .message = "no C++ compiler was found; install g++ or set ASSAY_CXX"};
  } else if (!target.runs_here) {
    backend.capabilities.unavailable = {.reason = Reason::no_device,
                                        .message = "this processor lacks " + target.name};
  }
  return backend;
}

std::shared_ptr<Accelerator> accelerator_for(const std::string& backend, const std::string& target,
                                             const std::string& on, const gpu::FoundDevice& gpu) {
  return (backend == "hip" ? hip_accelerator : cuda_accelerator)(target, on, gpu);
}

/// Large enough to want the large-size schedules, and small enough to count in 64 bits.
DimValues typical_dims(const Graph& graph, const FixedDims& fixed) {
  for (int64_t wanted = 4096;; wanted /= 2) {
    DimValues dims = nearest_dims(graph, fixed, DimValues(graph.dims.size(), wanted));
    const auto is_modest = [&](const Node& node) { return elements(node.shape, dims) < 0x1p40; };
    if (wanted == 1 || std::all_of(graph.nodes.begin(), graph.nodes.end(), is_modest)) return dims;
  }
}

/// What `auto` stands for.
std::string backend_for(const CompileOptions& options) {
  if (options.backend != "auto") return options.backend;
  if (options.target.starts_with("sm_")) return "cuda";
  if (options.target.starts_with("gfx")) return "hip";
  if (!options.target.empty() && options.on.empty()) return "cpu";
  for (const char* backend : {"cuda", "hip"}) {
    const gpu::FoundDevice gpu =
        options.on == "emulator" ? gpu::FoundDevice{} : options.find_gpu(backend);
    if (gpu.device &&
        !accelerator_for(backend, "", "device", gpu)->backend().capabilities.unavailable)
      return backend;
  }
  return options.on.empty() ? "cpu" : "cuda";
}

void add_cpu_backend(Executable& made, const std::string& target_name, std::optional<int> threads) {
  cpu::Target target = cpu::target_named(target_name);
  target.threads = std::min<int64_t>(threads.value_or(target.cores), target.cores);
  made.host_target = std::make_shared<const cpu::Target>(std::move(target));
  made.host_toolchain = cpu::Toolchain::find(*made.host_target);
  made.backends.push_back(cpu_backend(*made.host_target, made.host_toolchain));
}

void choose_backends(Executable& made, const CompileOptions& options) {
  const std::string name = backend_for(options);
  if (!contains(std::array{"", "device", "emulator"}, options.on))
    fail("--on is device or emulator, not '{}'", printable(options.on));
  if (name == "cpu") {
    add_cpu_backend(made, options.target, options.threads);
  } else if (name == "cuda" || name == "hip") {
    made.accelerator =
        accelerator_for(name, options.target, options.on,
                        options.on == "emulator" ? gpu::FoundDevice{} : options.find_gpu(name));
    made.backends.push_back(made.accelerator->backend());
    add_cpu_backend(made, "", options.threads);
  } else if (name != scalar_backend) {
    fail("there is no backend '{}'; there are scalar, cpu, cuda, hip and auto", printable(name));
  } else if (!options.target.empty()) {
    fail("the scalar backend has no targets");
  }
  if (!options.on.empty() && (name == "cpu" || name == scalar_backend))
    fail("the {} backend runs on the host, and takes no --on", name);
  if (options.change_backend) options.change_backend(made.backends.at(0));
  if (options.only_rule.empty()) return;
  std::erase_if(made.backends.at(0).rules,
                [&](const Rule& rule) { return rule.declaration.id != options.only_rule; });
}

}  // namespace

ExecutionTarget Executable::execution_target() const {
  const bool any = std::any_of(plan.steps.begin(), plan.steps.end(),
                               [](const Step& step) { return step.on_device; });
  return any ? accelerator->execution_target() : ExecutionTarget::host;
}

std::string Executable::identity() const {
  std::string text = host_toolchain ? host_toolchain->identity() : "";
  for (const UserLowering& lowering : lowerings) text += lowering.source_hash;
  for (const Step& step : plan.steps) text += step.library ? step.library->identity : "";
  for (const std::vector<KernelBinary>& step : binaries) {
    for (const KernelBinary& each : step) text += each.hash;
  }
  if (execution_target() == ExecutionTarget::host) return text;
  const ExecutionRecord device = accelerator->describe();
  return fmt::format("{}\n{}\n{} {} {}", text, accelerator->identity(), device.device,
                     device.driver, device.code);
}

Executable plan_and_prove(Specification specification, const CompileOptions& options,
                          const Cache& cache) {
  Executable made{std::move(specification)};
  choose_backends(made, options);
  made.options = options;
  made.options.backend =
      made.backends.empty() ? scalar_backend : made.backends[0].capabilities.backend;
  if (!made.backends.empty()) made.options.target = made.backends[0].capabilities.target;
  // A pass would mislead if the GPU that was asked for is missing altogether.
  const bool missing = !made.backends.empty() && made.backends[0].capabilities.unavailable &&
                       made.backends[0].capabilities.backend != "cpu";
  const Graph& graph = made.graph();
  made.typical = typical_dims(graph, options.dims);
  Preferences preferences = options.preferences;
  preferences.fixed = options.dims;
  // On a GPU, every call still uploads all of its inputs.
  std::erase_if(made.options.preferences.frozen,
                [&](size_t input) { return made.accelerator || !can_be_frozen(graph, input); });
  preferences.frozen = made.options.preferences.frozen;
  for (const UserLowering& lowering : options.lowerings) {
    if (made.backends.empty() || lowering.offer.backend != made.backends[0].capabilities.backend)
      continue;
    made.lowerings.push_back(lowering);
    preferences.offers.push_back(lowering.offer);
  }
  made.plan = make_plan(
      graph, {made.specification.contract, made.backends, options.may_fall_back && !missing,
              made.typical, preferences, cache, options.print_after});
  for (Step& step : made.plan.steps) {
    if (step.offered) step.obligations = made.lowerings[step.offered->offer].obligations;
  }
  return made;
}

void load_kernels(Executable& executable, const Cache& cache) {
  const std::vector<Step>& steps = executable.plan.steps;
  ensure(executable.plan.complete && executable.plan.is_proved(), "only a proved plan is loaded");
  struct Job {
    bool on_device;
    const GeneratedKernel* kernel;
    KernelBinary binary;
  };
  std::vector<Job> jobs;
  std::map<std::string_view, size_t> by_source;
  for (const Step& step : steps) {
    for (const GeneratedKernel& each : step.generated) {
      if (by_source.try_emplace(each.source, jobs.size()).second)
        jobs.push_back({step.on_device, &each});
    }
  }
  for_each_job("compiling", jobs.size(), [&](size_t job) {
    auto& [on_device, kernel, binary] = jobs[job];
    if (on_device) {
      binary.compiled = executable.accelerator->compile(kernel->symbol, kernel->source, cache);
      binary.hash = digest({binary.compiled->portable_code, binary.compiled->machine_code});
    } else {
      binary.on_host = executable.host_toolchain->load(kernel->source, cache);
      binary.hash = binary.on_host.hash;
    }
  });
  for (Job& job : jobs) {
    if (!job.on_device) continue;
    Accelerator& accelerator = *executable.accelerator;
    accelerator.watch([&] {
      job.binary.on_device = accelerator.driver().load(
          *job.binary.compiled, (*job.kernel->proof.kernel)->shared_offsets().back());
    });
  }
  executable.binaries.assign(steps.size(), {});
  for (size_t number = 0; number < steps.size(); ++number) {
    for (const GeneratedKernel& each : steps[number].generated)
      executable.binaries[number].push_back(jobs[by_source.at(each.source)].binary);
  }
}

std::vector<BackendRecord> survey_backends(const Cache& cache, const std::string& only) {
  std::vector<BackendRecord> survey = {
      {{.backend = std::string(scalar_backend), .reproducible_floats = true}, {scalar_rule()}}};
  const auto add = [&](const Backend& backend) -> BackendRecord& {
    BackendRecord& record = survey.emplace_back(BackendRecord{backend.capabilities});
    for (const Rule& rule : backend.rules) record.rules.push_back(rule.declaration);
    return record;
  };
  for (const cpu::Target& target : cpu::all_targets()) {
    const auto toolchain = cpu::Toolchain::find(target);
    BackendRecord& record = add(cpu_backend(target, toolchain));
    record.toolchain = toolchain ? toolchain->version(cache) : "";
    record.is_default = &target == &cpu::target_named("");
  }
  std::map<std::string, std::vector<std::string>> targets;
  for (const cuda::Target& target : cuda::all_targets()) targets["cuda"].push_back(target.name());
  for (const hip::Target& target : hip::all_targets()) targets["hip"].push_back(target.name);
  for (const auto& [backend, names] : targets) {
    if (!only.empty() && only != backend) continue;
    const gpu::FoundDevice gpu = find_real_gpu(backend);
    const std::string usual = accelerator_for(backend, "", "", gpu)->backend().capabilities.target;
    for (const std::string& name : names) {
      const std::shared_ptr<Accelerator> accelerator = accelerator_for(backend, name, "", gpu);
      BackendRecord& record = add(accelerator->backend());
      record.toolchain = accelerator->toolchain();
      record.is_default = name == usual;
      record.runs_on = accelerator->execution_target();
      record.device = accelerator->describe().device;
    }
  }
  return survey;
}

}  // namespace assay
