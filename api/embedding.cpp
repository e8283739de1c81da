#include "api/embedding.h"

#include "emulator/cuda/entries.h"
#include "evidence/record/sources.h"
#include "evidence/reports/report.h"
#include "support/text.h"

namespace assay {
namespace {

GivenInputs given_from(const Graph& graph, const Tensors& tensors) {
  GivenInputs given;
  for (const auto& [name, tensor] : tensors) give_input(given, graph, name, tensor, "its array");
  return given;
}

std::pair<Specification, GivenInputs> read_supplied(const Supplied& supplied,
                                                    const api::Options& options) {
  Specification specification = supplied.text.empty() && is_model(supplied.name)
                                    ? read_graph(supplied.name, {supplied.tensors, options.dims})
                                    : parse_graph(supplied.text, supplied.name);
  GivenInputs given = given_from(specification.graph, supplied.tensors);
  if (!supplied.weights_file.empty())
    give_weights(given, specification.graph, supplied.weights_file);
  give_own_weights(given, specification);
  return {std::move(specification), std::move(given)};
}

void record_supplied(Record& record, const char* command, const Supplied& supplied,
                     const Specification& specification) {
  record.command = command;
  record_model_files(record, specification);
  if (!supplied.weights_file.empty())
    record.sources.push_back(source_of("weights", supplied.weights_file));
}

api::Report refusal_of(const UnsupportedModel& refusal, const char* command,
                       const Supplied& supplied, const api::Options& options) {
  Record record = record_of(refusal, supplied.name, options);
  record.command = command;
  return report_of(record);
}

/// `use` takes the job, unless the graph is a model that cannot be translated.
api::Report with_job(const Supplied& supplied, const api::Options& options, const char* command,
                     std::unique_ptr<Job>& job, const std::function<void()>& use) {
  try {
    auto [specification, given] = read_supplied(supplied, options);
    Choices choices{.tunes = supplied.tunes};
    const GivenInputs arrays = given_from(specification.graph, supplied.tensors);
    for (const auto& [position, tensor] : given) {
      if (command == std::string_view("compile") &&
          (supplied.freezes || !arrays.contains(position)))
        choices.frozen.insert(position);
      if (!arrays.contains(position)) choices.in_files.insert(position);
    }
    // It is called only before this function returns.
    choices.read_again = [&] { return read_supplied(supplied, options).second; };
    job =
        std::make_unique<Job>(std::move(specification), options, std::move(given), false, choices);
  } catch (const UnsupportedModel& refusal) {
    return refusal_of(refusal, command, supplied, options);
  }
  record_supplied(job->record, command, supplied, job->executable().specification);
  use();
  return report_of(job->record);
}

}  // namespace

EmbeddedProgram::EmbeddedProgram(const Supplied& supplied, const api::Options& options)
    : evidence_(with_job(supplied, options, "compile", job_, [this] {
        job_->validate_first_run();
        if (job_->passes()) job_->prepare();
      })) {}

std::vector<Tensor> EmbeddedProgram::run(const Tensors& inputs, bool in_place) {
  ensure(job_ != nullptr, "no program runs unchecked");
  const std::lock_guard lock(running_);
  GivenInputs given = given_from(graph(), inputs);
  const Specification& specification = job_->executable().specification;
  std::set<size_t> lent;
  for (const auto& [position, tensor] : given) {
    const Input& input = graph().inputs[position];
    if (in_place && graph().is_overwritten(position)) lent.insert(position);
    if (job_->is_frozen(position) && !specification.weights.contains(input.name))
      fail("'{}' is a frozen weight, so a call cannot give it", printable(public_name(input)));
  }
  give_own_weights(given, specification);
  given.insert(job_->given().begin(), job_->given().end());
  for (const Output& output : graph().outputs) {
    if (const Node& node = graph()[output.node]; node.domain.has_handles())
      fail("no array holds '{}', which is {}; cast it", output.name, node.type_name());
  }
  return job_->run(given, false, lent);
}

api::Report check_supplied(const Supplied& supplied, const api::Options& options) {
  std::unique_ptr<Job> job;
  return with_job(supplied, options, "check", job, [&] { job->check(true); });
}

api::Report check_supplied_kernel(const Supplied& supplied, const api::Options& options,
                                  KernelOptions kernel, const Tensors& examples,
                                  const std::function<void()>& between_cases) {
  try {
    auto [specification, given] = read_supplied(supplied, options);
    kernel.examples = given_from(specification.graph, examples);
    kernel.source.target = options.target;
    kernel.backend = options.backend;
    kernel.on = options.on;
    CheckOptions checking = check_options(specification.graph, options, std::move(given));
    checking.between_cases = between_cases;
    Record record = check_kernel(specification, kernel, checking);
    record_supplied(record, "check", supplied, specification);
    return report_of(record);
  } catch (const UnsupportedModel& refusal) {
    return refusal_of(refusal, "check", supplied, options);
  }
}

api::Report replay_saved(const std::string& counterexample, const KernelOptions& kernel) {
  Record record = replay(counterexample, kernel, {.threads = threads_of({})});
  record.command = "replay";
  return report_of(record);
}

void* cuda_entry(const char* symbol) { return emulator::cuda::resolve(symbol); }

std::string html_of(const std::string& json) {
  return to_report(parse_record(json, "the record"), ReportFormat::html);
}

Record record_of(const UnsupportedModel& refusal, const std::string& path,
                 const api::Options& options) {
  Record record{.verdict = Verdict::unsupported,
                .message = "it has operators that assay cannot translate",
                .graph = path,
                .backend = options.backend,
                .unsupported = refusal.entries()};
  for (Unsupported& entry : record.unsupported) entry.backend = options.backend;
  record.sources = {source_of("model", path)};
  record.graph_hash = record.sources[0].hash;
  return record;
}

void record_model_files(Record& record, const Specification& specification) {
  for (const std::string& path : specification.model_files)
    record.sources.push_back(source_of("model", path));
}

}  // namespace assay
