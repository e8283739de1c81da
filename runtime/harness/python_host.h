// A Python process that holds a user's callable, and forks whenever a fresh process is wanted.
// python/assay/_host.py is the other end. Each message, either way, is one 64-bit integer.
#pragma once

#include <sys/types.h>

#include <optional>

#include "support/files.h"

namespace assay::harness {

class PythonHost {
 public:
  /// Takes the host that started assay, if one did, and else starts one that imports the file.
  PythonHost(const std::string& path, const std::string& entry);
  ~PythonHost();
  PythonHost(const PythonHost&) = delete;
  PythonHost& operator=(const PythonHost&) = delete;

  [[nodiscard]] bool has_triton() const { return has_triton_; }

  /// As `spawn` does. The child emulates a GPU of this compute capability.
  pid_t fork(int output, int channel, int capability);
  /// Its exit status, or 128 plus the fatal signal.
  int wait_for(pid_t child);

 private:
  /// Nothing if the host has gone.
  std::optional<int64_t> answer();

  TemporaryDirectory scratch_;
  std::optional<Descriptor> control_;
  pid_t own_ = 0;  ///< If it was started here.
  bool has_triton_ = false;
};

}  // namespace assay::harness
