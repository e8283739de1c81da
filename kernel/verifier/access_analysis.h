// A kernel's statements, each with everything that holds when it runs, and the memory they touch.
// All the verifier's queries start from these.
#pragma once

#include <deque>

#include "kernel/ir/ir.h"

namespace assay::kernel {

/// A symbol in [0, bound), or for a branch, that the bound is not negative.
struct Binder {
  enum class Kind : uint8_t { task, thread, loop, unrolled, data, branch };

  Kind kind = Kind::task;
  int symbol = -1;
  const Index* bound = nullptr;

  auto operator<=>(const Binder&) const = default;
};

/// Outermost first.
using Binders = std::vector<Binder>;

struct StatementPosition {
  const Block* block = nullptr;
  size_t place = 0;

  [[nodiscard]] const Statement& statement() const { return (*block)[place]; }
  auto operator<=>(const StatementPosition&) const = default;
};

struct StatementSite {
  Binders scopes;
  std::vector<StatementPosition> path;  ///< From the kernel's body down to the statement.

  template <class What>
  [[nodiscard]] const What* as() const {
    return std::get_if<What>(&path.back().statement().what);
  }
};

/// A block of elements, or of terms, that is touched at each point of its scopes.
struct Footprint {
  Binders scopes;
  Shape first;
  Shape counts;
};

struct MemoryAccess {
  enum class Kind : uint8_t { read, write, atomic };

  const StatementSite* site = nullptr;
  const Access* access = nullptr;
  Kind kind = Kind::read;
  bool asynchronous = false;
  bool one_word = false;  ///< No target has a way to move it in pieces.
};

/// It points into the kernel.
struct AccessAnalysis {
  explicit AccessAnalysis(const Kernel& analysed);
  AccessAnalysis(const AccessAnalysis&) = delete;
  AccessAnalysis& operator=(const AccessAnalysis&) = delete;
  ~AccessAnalysis() = default;

  const Kernel& kernel;
  Binders grid;  ///< The tasks and the threads.
  std::deque<StatementSite> sites;
  std::vector<MemoryAccess> accesses;

  [[nodiscard]] const Buffer& buffer(const Access& access) const {
    return kernel.buffers.at(static_cast<size_t>(access.buffer));
  }
  [[nodiscard]] Footprint footprint_of(const MemoryAccess& use) const;

 private:
  void walk(const Block& block, StatementSite context);
  void add_accesses(const StatementSite& site);
};

}  // namespace assay::kernel
