#include "runtime/executable.h"

#include <map>

#include "backends/cpu/backend.h"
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

Backend missing_backend(const std::string& name) {
  return {{.backend = name,
           .unavailable = Unsupported{.reason = Reason::no_kernel,
                                      .message = "this release has no " + name + " backend"}}};
}

/// Large enough to want the large-size schedules, and small enough to count in 64 bits.
DimValues typical_dims(const Graph& graph, const FixedDims& fixed) {
  for (int64_t wanted = 4096;; wanted /= 2) {
    DimValues dims = nearest_dims(graph, fixed, DimValues(graph.dims.size(), wanted));
    const auto is_modest = [&](const Node& node) {
      double count = 1;
      for (const Size& extent : node.shape) count *= static_cast<double>(extent.evaluate(dims));
      return count < 0x1p40;
    };
    if (wanted == 1 || std::all_of(graph.nodes.begin(), graph.nodes.end(), is_modest)) return dims;
  }
}

/// Runs other programs side by side. That is not the work that --threads limits.
void for_each_job(const std::string& label, size_t count, const std::function<void(size_t)>& job) {
  Progress progress(label, static_cast<int64_t>(count));
  parallel_for(static_cast<int64_t>(count), 1, default_threads(),
               [&](int64_t first, int64_t last, int) {
                 for (int64_t i = first; i < last; ++i) {
                   job(static_cast<size_t>(i));
                   progress.advance();
                 }
               });
}

}  // namespace

bool Executable::is_refuted() const {
  for (size_t number = 0; number < steps.size(); ++number) {
    if (plan.steps[number].lowered && !steps[number].proof.kernel) return true;
  }
  return false;
}

Executable plan_and_prove(Specification specification, const CompileOptions& options,
                          const Cache& cache) {
  Executable made{std::move(specification)};
  bool may_fall_back = options.may_fall_back;
  if (options.backend == "auto" || options.backend == "cpu") {
    const cpu::Target& target = cpu::target_named(options.target);
    made.toolchain = cpu::Toolchain::find(target);
    made.backend = cpu_backend(target, made.toolchain);
    std::erase_if(made.backend->rules, [&](const Rule& rule) {
      return !options.only_rule.empty() && rule.declaration.id != options.only_rule;
    });
  } else if (options.backend == "cuda" || options.backend == "hip") {
    // A pass that ran nothing on the backend asked for would mislead.
    made.backend = missing_backend(options.backend);
    may_fall_back = false;
  } else if (options.backend != scalar_backend) {
    fail("there is no backend '{}'; there are scalar, cpu, cuda, hip and auto",
         printable(options.backend));
  } else if (!options.target.empty()) {
    fail("the scalar backend has no targets");
  }
  const Graph& graph = made.graph();
  made.typical = typical_dims(graph, options.dims);
  made.plan = make_plan(graph, made.specification.contract, made.backend ? &*made.backend : nullptr,
                        may_fall_back, made.typical);

  made.steps.resize(made.plan.steps.size());
  for_each_job("proving", made.steps.size(), [&](size_t number) {
    const std::optional<Lowered>& lowered = made.plan.steps[number].lowered;
    if (lowered) made.steps[number].proof = kernel::check(lowered->kernel, cache);
  });
  return made;
}

void load_kernels(Executable& executable, const Cache& cache) {
  ensure(executable.plan.complete && !executable.is_refuted(), "only a sound plan is loaded");
  std::map<std::string, std::vector<CompiledStep*>> users;
  for (CompiledStep& step : executable.steps) {
    if (!step.proof.kernel) continue;
    const std::string source = cpu::library_source(*step.proof.kernel);
    step.source_hash = digest({source});
    users[source].push_back(&step);
  }
  const std::vector<std::pair<std::string, std::vector<CompiledStep*>>> jobs(users.begin(),
                                                                             users.end());
  for_each_job("compiling", jobs.size(), [&](size_t job) {
    const cpu::LoadedKernel loaded = executable.toolchain->load(jobs[job].first, cache);
    for (CompiledStep* step : jobs[job].second) step->loaded = loaded;
  });
}

std::vector<BackendRecord> survey_backends(const Cache& cache) {
  std::vector<BackendRecord> survey = {
      {{.backend = std::string(scalar_backend), .reproducible_floats = true}, {scalar_rule()}}};
  for (const cpu::Target& target : cpu::all_targets()) {
    const auto toolchain = cpu::Toolchain::find(target);
    const Backend backend = cpu_backend(target, toolchain);
    BackendRecord& record = survey.emplace_back();
    record.capabilities = backend.capabilities;
    for (const Rule& rule : backend.rules) record.rules.push_back(rule.declaration);
    if (toolchain) record.toolchain = toolchain->version(cache);
  }
  for (const char* name : {"cuda", "hip"}) survey.push_back({missing_backend(name).capabilities});
  return survey;
}

}  // namespace assay
