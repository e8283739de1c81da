#include "validation/plan_check.h"

#include "validation/cases/sweep_search.h"
#include "validation/executors/plan.h"
#include "validation/recording/covered.h"
#include "validation/recording/proofs.h"
#include "validation/recording/recording.h"

namespace assay {

std::vector<Tensor> check_plan(Record& record, const Executable& executable,
                               const CheckOptions& options, bool proves) {
  std::vector<std::optional<size_t>> steps;
  for (size_t number = 0; number < executable.plan.steps.size(); ++number) {
    if (proves && executable.plan.steps[number].on_device &&
        executable.execution_target() == ExecutionTarget::emulator)
      steps.emplace_back(number);
  }
  const std::unique_ptr<Executor> executor = plan_executor(executable, options);
  const Subject subject{executable.specification, *executor, options};
  ProofSearch proofs(subject, std::move(steps));
  Engine engine(subject);
  Outcome outcome =
      check(engine, proofs.after([&](Engine& running) { sweep_search(running, executable); }));
  record_outcome(record, executable, outcome, options.dims);
  record_covered(record, executable.specification, outcome, options.inputs);
  record_proofs(record, engine, proofs);
  if (options.needs_proof) demand_proofs(record);
  record.check_seconds = outcome.seconds;
  return std::move(outcome.outputs);
}

}  // namespace assay
