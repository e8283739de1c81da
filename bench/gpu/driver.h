// Calls into a CUDA library by the names of its functions, so that no toolkit is needed to build.
// A call that fails throws Error.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "support/error.h"

namespace assay::bench {

class Library {
 public:
  using Finder = std::function<void*(const std::string& symbol)>;

  explicit Library(Finder find) : find_(std::move(find)) {}

  /// The first of these names or paths that loads.
  static std::optional<Library> open(const std::vector<std::string>& names);

  /// The arguments' types must be those of the function.
  template <class... Arguments>
  int status_of(const std::string& symbol, Arguments... arguments) const {
    void* function = find_(symbol);
    if (function == nullptr) fail("the library has no {}", symbol);
    return reinterpret_cast<int (*)(Arguments...)>(function)(arguments...);
  }

  template <class... Arguments>
  void call(const std::string& symbol, Arguments... arguments) const {
    const int status = status_of(symbol, arguments...);
    if (status != 0) fail("{} failed with code {}", symbol, status);
  }

 private:
  Finder find_;
};

struct Gpu {
  Library driver;
  std::string name;
  int capability = 0;

  /// Whether this is assay's own libcuda.so.1, and so no GPU.
  [[nodiscard]] bool is_shim() const { return name.starts_with("assay emulator"); }
};

/// The first device of libcuda.so.1. If there is none, says why on standard error.
std::optional<Gpu> find_gpu(bool accept_shim);

/// The exit status for work that could not be run.
inline constexpr int not_run = 3;

/// Returns what `work` does, or prints its Error and returns 2.
int exit_status_of(const std::function<int()>& work);

}  // namespace assay::bench
