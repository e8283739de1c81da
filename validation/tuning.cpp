#include "validation/tuning.h"

#include <fstream>
#include <sstream>

#include "runtime/session.h"
#include "support/hash.h"
#include "support/log.h"
#include "support/text.h"
#include "validation/cases/case.h"
#include "validation/first_run.h"
#include "validation/recording/recording.h"

namespace assay {
namespace {

/// No estimate is so far off that a rule which costs this many times the best could win.
constexpr double hopeless = 30;
constexpr double seconds_per_rule = 0.1;
constexpr int least_runs = 3;

std::string processor_name() {
  std::ifstream lines("/proc/cpuinfo");
  for (std::string line; std::getline(lines, line);) {
    if (line.starts_with("model name") || line.starts_with("CPU part")) return line;
  }
  return "";
}

/// The lines "STEP RULE SECONDS", for the steps whose rule was asked for.
std::string time_steps(const Executable& executable, const std::map<size_t, std::string>& asked,
                       const CheckOptions& checking) {
  const Graph& graph = executable.graph();
  const DimValues& dims = executable.typical;
  Session session(executable, dims, checking.threads);
  const std::vector<Tensor> inputs = laid_inputs(
      graph,
      {.dims = dims, .seed = checking.seed, .inputs = checking.inputs, .borrows_inputs = true});
  GivenInputs frozen;
  for (const size_t position : executable.options.preferences.frozen)
    frozen[position] = inputs[position];
  std::optional<Prepared> prepared;
  if (!frozen.empty())
    session.use(prepared.emplace(prepare(executable, frozen, dims, checking.threads)));
  const std::vector<Tensor> values = session.bind(inputs, allocate_outputs(graph, dims));
  std::string lines;
  // On the host, weights come from as far away as they do in a whole run.
  if (executable.execution_target() == ExecutionTarget::host) {
    const std::vector<double> seconds = session.time_steps(values, seconds_per_rule);
    for (const auto& [number, rule] : asked)
      lines += fmt::format("{} {} {}\n", number, rule, seconds[number]);
    return lines;
  }
  for (size_t number = 0; number < executable.plan.steps.size(); ++number) {
    session.transfer_before(number, values);
    const auto one_run = [&] {
      const auto run = [&] { session.run_step(number, values); };
      if (executable.plan.steps[number].on_device)
        return executable.accelerator->driver().seconds(run);
      const Stopwatch watch;
      run();
      return watch.seconds();
    };
    double best = one_run();
    if (!asked.contains(number)) continue;
    int runs = 0;
    for (const Stopwatch watch; runs < least_runs || watch.seconds() < seconds_per_rule; ++runs)
      best = std::min(best, one_run());
    lines += fmt::format("{} {} {}\n", number, asked.at(number), best);
  }
  return lines;
}

/// Each round gives every step its next rule.
std::string time_all(const Specification& specification, const Plan& first, CompileOptions options,
                     CheckOptions checking, const Cache& cache) {
  checking.shrinks = false;
  checking.output_directory.clear();
  const std::vector<std::string> forced = std::exchange(options.preferences.forced, {});
  std::string lines;
  for (size_t round = 0;; ++round) {
    std::map<size_t, std::string>& asked = options.preferences.measured = {};
    for (size_t number = 0; number < first.steps.size(); ++number) {
      const std::vector<Candidate>& rules = first.steps[number].candidates;
      const auto is_hopeful = [&](size_t at) {
        return at < rules.size() && rules[at].cost <= hopeless * rules[0].cost;
      };
      if (is_hopeful(1) && is_hopeful(round) && !contains(forced, rules[0].rule))
        asked[number] = rules[round].rule;
    }
    if (asked.empty()) return lines;
    Executable executable = plan_and_prove(specification, options, cache);
    Verdict verdict = record_plan(executable, cache).verdict;
    if (verdict == Verdict::pass) {
      load_kernels(executable, cache);
      verdict = validate_first_run(executable, checking, cache).verdict;
    }
    if (verdict == Verdict::pass) {
      lines += time_steps(executable, asked, checking);
    } else {
      log_warning(fmt::format("tuning leaves out {}: their check's verdict is {}",
                              join(asked, ", ", [](const auto& each) { return each.second; }),
                              name_of(verdict)));
    }
  }
}

}  // namespace

Measurements measure_rules(const Specification& specification, CompileOptions options,
                           const CheckOptions& checking, const Cache& cache) {
  const Executable first = plan_and_prove(specification, options, cache);
  if (!first.plan.complete || first.execution_target() == ExecutionTarget::emulator) return {};
  const std::string key =
      "tuning-" +
      digest({source_digest(), processor_name(), first.identity(), first.graph().hash(),
              join(first.plan.steps, "\n", [](const Step& step) { return step.source_hash(); }),
              join(options.preferences.forced), extents_text(first.typical),
              std::to_string(checking.threads)});
  std::optional<std::string> lines = cache.read(key);
  if (!lines) {
    lines = time_all(specification, first.plan, std::move(options), checking, cache);
    cache.write(key, *lines);
  }
  Measurements measured;
  std::istringstream words(*lines);
  words.imbue(std::locale::classic());
  size_t step = 0;
  for (std::pair<std::string, double> time; words >> step >> time.first >> time.second;)
    measured[step].push_back(time);
  for (auto& [number, times] : measured)
    std::ranges::sort(times, {}, &std::pair<std::string, double>::second);
  return measured;
}

}  // namespace assay
