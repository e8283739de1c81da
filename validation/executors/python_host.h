// A fresh Python process that holds a user's callable, and forks whenever another is wanted.
// python/assay/_host.py is the other end. Each message, either way, is one 64-bit integer.
#pragma once

#include "validation/executors/python_process.h"

namespace assay::harness {

class PythonHost {
 public:
  /// `words` say where the kernel is, and `path` is its file, for messages. The host lists the
  /// modules and the libraries that it loads in the file `loaded`.
  PythonHost(const std::string& path, const std::vector<std::string>& words,
             const std::string& loaded, const PythonCaller& caller, bool emulates);

  /// Whether the kernel takes PyTorch's tensors, and those can be a GPU's.
  [[nodiscard]] bool has_cuda_tensors() const { return (greeting_ & 1) != 0; }
  /// Whether its code is plainly written for a GPU.
  [[nodiscard]] bool names_a_gpu() const { return (greeting_ & 2) != 0; }
  /// Whether it also holds the PyTorch function that the graph was traced from.
  [[nodiscard]] bool has_reference() const { return (greeting_ & 4) != 0; }

  /// As `spawn` does.
  pid_t fork(int output, int socket, bool gives_cuda_tensors);
  /// Its exit status, or 128 plus the fatal signal.
  int wait_for(pid_t child);

 private:
  /// Nothing if the host has gone.
  std::optional<int64_t> answer();

  Descriptor loaded_;
  std::optional<Descriptor> control_;
  std::optional<PythonProcess> process_;
  int64_t greeting_ = 0;
};

}  // namespace assay::harness
