// What the public API and the Python package share: programs on tensors of any strides.
// It is not installed.
#pragma once

#include <mutex>

#include "api/job.h"
#include "formats/models/models.h"
#include "validation/executors/cuda_server.h"
#include "validation/executors/device_server.h"
#include "validation/user_kernel.h"

namespace assay {

using Tensors = std::map<std::string, Tensor>;

/// A graph's text, or else the model that `name` is the path of, with some of its inputs.
struct Supplied {
  std::string text;
  std::string name;
  Tensors tensors;
  std::string weights_file;
  bool freezes = false;  ///< The tensors will not change. Those from files never do.
  bool tunes = false;
};

/// Only once its evidence is a pass does it run. It runs one call at a time.
class EmbeddedProgram {
 public:
  /// The supplied tensors stay bound, so they must outlive it.
  EmbeddedProgram(const Supplied& supplied, const api::Options& options);

  /// By the outputs' positions. With `in_place`, one that goes `into` one of these inputs is
  /// written there, and not in a copy.
  std::vector<Tensor> run(const Tensors& inputs, bool in_place = false);

  [[nodiscard]] const api::Report& evidence() const { return evidence_; }
  /// These need a pass.
  [[nodiscard]] const Graph& graph() const { return job_->executable().graph(); }
  [[nodiscard]] bool is_bound(size_t input) const { return job_->given().contains(input); }

 private:
  std::unique_ptr<Job> job_;
  api::Report evidence_;
  std::mutex running_;
};

api::Report check_supplied(const Supplied& supplied, const api::Options& options);

/// `between_cases` may throw, to end the check.
api::Report check_supplied_kernel(const Supplied& supplied, const api::Options& options,
                                  KernelOptions kernel, const Tensors& examples,
                                  const std::function<void()>& between_cases);
api::Report replay_saved(const std::string& counterexample, const KernelOptions& kernel);

/// The function to run for a call to CUDA, in a process whose CudaServer is this library's.
void* cuda_entry(const char* symbol);

/// Of an evidence record.
std::string html_of(const std::string& json);

/// What its model calls an input or an output, or else what its graph does.
const std::string& public_name(const auto& end) { return end.alias.empty() ? end.name : end.alias; }

Record record_of(const UnsupportedModel& refusal, const std::string& path,
                 const api::Options& options);
void record_model_files(Record& record, const Specification& specification);

}  // namespace assay
