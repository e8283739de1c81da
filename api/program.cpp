#include "api/program.h"

#include "emulator/cuda/exec.h"
#include "runtime/devices/accelerator.h"

namespace assay {

ProgramRecord run_on_emulator(const std::vector<std::string>& command, const api::Options& options,
                              const std::vector<std::string>& waivers, bool quiet) {
  const emulator::ExecResult result =
      emulator::exec(command, {options.target, options.seed, quiet, waivers});
  ProgramRecord record{.target = result.target,
                       .exit_status = result.status,
                       .kernels = result.kernels,
                       .non_claims = {"not run on a GPU"},
                       .waivers = waivers,
                       .was_interrupted = result.was_interrupted};
  for (const emulator::Fault& each : result.findings)
    record.findings.push_back({kind_of(each.kind), each.message, each.kernel, each.occurrences});
  for (const emulator::UnsupportedFeature& each : result.unsupported)
    record.unsupported.push_back(
        {each.instruction, "cuda",
         each.instruction.empty() ? Reason::no_kernel : Reason::instruction, each.message});
  record.non_claims.insert(record.non_claims.end(), result.notes.begin(), result.notes.end());
  record.verdict = !record.findings.empty()                       ? Verdict::fail
                   : !record.unsupported.empty()                  ? Verdict::unsupported
                   : result.was_interrupted && result.status != 0 ? Verdict::inconclusive
                   : result.status != 0                           ? Verdict::error
                                                                  : Verdict::pass;
  return record;
}

}  // namespace assay
