// A user's kernel, alive in a process of its own between calls.
// However that process ends, by a signal, a sanitizer, an exit or the clock, a reply says so.
#pragma once

#include <sys/types.h>

#include <set>

#include "validation/executors/protocol.h"
#include "validation/toolchains/build.h"

namespace assay::harness {

/// By file, as messages name it.
using LinesByFile = std::map<std::string, std::set<int64_t>>;

class KernelProcess {
 public:
  /// Throws an Error if the library does not load or lacks its entry.
  KernelProcess(const UserKernel& built, Variant variant);
  ~KernelProcess();
  KernelProcess(const KernelProcess&) = delete;
  KernelProcess& operator=(const KernelProcess&) = delete;

  Reply call(CallRequest request, double timeout_seconds);
  [[nodiscard]] bool is_alive() const { return child_ != 0; }
  /// Empty unless the machine's lack ended the process before its first call.
  [[nodiscard]] std::string why_unsupported() const { return early_ ? early_->unsupported : ""; }
  /// Whether a host kernel has looked for a GPU's driver, and found none. Its launches then fail
  /// without a word.
  [[nodiscard]] bool lacks_a_driver() const;

  /// Ends the process. Gives the user's lines that no call ran, if this variant can tell.
  std::optional<LinesByFile> finish();

 private:
  Reply exchange(std::string_view request, double timeout_seconds);
  /// Returns false at the end of the output.
  bool read_output();
  /// Returns its status.
  int stop();
  [[nodiscard]] std::optional<LinesByFile> lines_from_gcov() const;

  const UserKernel& built_;
  Variant variant_;
  bool on_device_ = false;
  std::shared_ptr<PythonHost> python_;
  TemporaryDirectory scratch_;
  std::optional<Descriptor> channel_;
  std::optional<Descriptor> printed_;
  pid_t child_ = 0;
  std::string loaders_log_;
  std::string output_;          ///< The end of what the current call printed.
  std::optional<Reply> early_;  ///< A fault that came before the first call.
};

}  // namespace assay::harness
