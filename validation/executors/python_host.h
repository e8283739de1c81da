// A Python process that holds a user's callable, and forks whenever a fresh process is wanted.
// python/assay/_host.py is the other end. Each message, either way, is one 64-bit integer.
#pragma once

#include <sys/types.h>

#include <optional>

#include "support/error.h"
#include "support/files.h"

namespace assay::harness {

/// The machine has no Python that can hold a kernel.
class NoPython : public Error {
 public:
  using Error::Error;
};

/// What a Python program says of itself, if it runs the check.
struct PythonCaller {
  std::string interpreter = "python3";  ///< Unless ASSAY_PYTHON names another.
  int host = -1;                        ///< A socket to its own host, which holds a function.
};

class PythonHost {
 public:
  /// Takes the caller's host, if it has one, and else starts one that imports the file.
  /// It lists the modules and the libraries that it loads in the file `loaded`.
  PythonHost(const std::string& path, const std::string& entry, const std::string& loaded,
             const PythonCaller& caller);

  ~PythonHost();
  PythonHost(const PythonHost&) = delete;
  PythonHost& operator=(const PythonHost&) = delete;

  [[nodiscard]] bool has_triton() const { return has_triton_; }
  /// If not, its function may differ from the one in the file.
  [[nodiscard]] bool has_read_the_file() const { return own_ != 0; }

  /// As `spawn` does. The child emulates a GPU of this compute capability.
  pid_t fork(int output, int socket, int capability);
  /// Its exit status, or 128 plus the fatal signal.
  int wait_for(pid_t child);

 private:
  /// Nothing if the host has gone.
  std::optional<int64_t> answer();

  TemporaryDirectory scratch_;
  Descriptor loaded_;
  std::optional<Descriptor> control_;
  pid_t own_ = 0;  ///< If it was started here.
  bool has_triton_ = false;
};

}  // namespace assay::harness
