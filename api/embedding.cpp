#include "api/embedding.h"

#include "evidence/record/sources.h"
#include "evidence/reports/report.h"

namespace assay {
namespace {

GivenInputs given_from(const Graph& graph, const Tensors& tensors) {
  GivenInputs given;
  for (const auto& [name, tensor] : tensors) give_input(given, graph, name, tensor, "its array");
  return given;
}

/// `use` takes the job, unless the graph is a model that cannot be translated.
api::Report with_job(const Supplied& supplied, const api::Options& options, const char* command,
                     std::unique_ptr<Job>& job, const std::function<void()>& use) {
  try {
    Specification specification = supplied.text.empty() && is_model(supplied.name)
                                      ? read_graph(supplied.name, {supplied.tensors, options.dims})
                                      : parse_graph(supplied.text, supplied.name);
    GivenInputs given = given_from(specification.graph, supplied.tensors);
    if (!supplied.weights_file.empty())
      give_weights(given, specification.graph, supplied.weights_file);
    give_own_weights(given, specification);
    job = std::make_unique<Job>(std::move(specification), options, std::move(given));
  } catch (const UnsupportedModel& refusal) {
    Record record = record_of(refusal, supplied.name, options);
    record.command = command;
    return report_of(record);
  }
  job->record.command = command;
  record_model_files(job->record, job->executable().specification);
  if (!supplied.weights_file.empty())
    job->record.sources.push_back(source_of("weights", supplied.weights_file));
  use();
  return report_of(job->record);
}

}  // namespace

EmbeddedProgram::EmbeddedProgram(const Supplied& supplied, const api::Options& options)
    : evidence_(
          with_job(supplied, options, "compile", job_, [this] { job_->validate_first_run(); })) {}

std::vector<Tensor> EmbeddedProgram::run(const Tensors& inputs) {
  ensure(job_ != nullptr, "no program runs unchecked");
  const std::lock_guard lock(running_);
  GivenInputs given = given_from(graph(), inputs);
  give_own_weights(given, job_->executable().specification);
  given.insert(job_->given().begin(), job_->given().end());
  for (const Output& output : graph().outputs) {
    if (const Node& node = graph()[output.node]; node.domain.has_handles())
      fail("no array holds '{}', which is {}; cast it", output.name, node.type_name());
  }
  return job_->run(given);
}

api::Report check_supplied(const Supplied& supplied, const api::Options& options) {
  std::unique_ptr<Job> job;
  return with_job(supplied, options, "check", job, [&] { job->check(); });
}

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
