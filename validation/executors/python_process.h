// One of the package's modules, run as a program in a fresh Python.
#pragma once

#include <sys/types.h>

#include <optional>
#include <vector>

#include "support/error.h"
#include "support/files.h"

namespace assay::harness {

/// This machine's Python, or assay, lacks something that the work needs.
class NoPython : public Error {
 public:
  using Error::Error;
};

/// What a Python program says of itself, if it runs the check.
struct PythonCaller {
  std::string interpreter = "python3";  ///< For a file, ASSAY_PYTHON may name another.
  std::string packages;                 ///< The folder that holds its `assay`.
  std::string function;                 ///< A file with the kernel, pickled.
};

class PythonProcess {
 public:
  /// `socket`, if there is one, becomes its descriptor 3. With `emulates`, its GPU is the emulator.
  PythonProcess(const std::string& module, const std::vector<std::string>& arguments,
                const PythonCaller& caller, int socket = -1, bool emulates = true);
  ~PythonProcess();
  PythonProcess(const PythonProcess&) = delete;
  PythonProcess& operator=(const PythonProcess&) = delete;

  /// For its end. Unless it succeeds, this throws its last words as the reason why `file` does not
  /// load.
  void wait(const std::string& file);
  void kill() const;

 private:
  TemporaryDirectory scratch_;
  std::string interpreter_;
  pid_t process_ = 0;
};

}  // namespace assay::harness
