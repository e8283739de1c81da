// A kernel's statements, each with everything that holds when it runs, and the memory they touch.
// All the checker's queries start from these.
#pragma once

#include <deque>

#include "kernel/ir.h"

namespace assay::kernel {

/// A symbol in [0, bound), or for a branch, that the bound is not negative.
struct Scope {
  enum class Kind : uint8_t { task, thread, loop, unrolled, data, branch };

  Kind kind = Kind::task;
  int symbol = -1;
  const Index* bound = nullptr;

  auto operator<=>(const Scope&) const = default;
};

/// Outermost first.
using Scopes = std::vector<Scope>;

struct Position {
  const Block* block = nullptr;
  size_t place = 0;

  [[nodiscard]] const Statement& statement() const { return (*block)[place]; }
  auto operator<=>(const Position&) const = default;
};

struct Site {
  Scopes scopes;
  std::vector<Position> path;  ///< From the kernel's body down to the statement.

  template <class What>
  [[nodiscard]] const What* as() const {
    return std::get_if<What>(&path.back().statement().what);
  }
};

/// A block of elements, or of terms, that is touched at each point of its scopes.
struct Box {
  Scopes scopes;
  Shape first;
  Shape counts;
};

struct Touch {
  enum class Kind : uint8_t { read, write, atomic };

  const Site* site = nullptr;
  const Access* access = nullptr;
  Kind kind = Kind::read;
  bool asynchronous = false;
  bool one_word = false;  ///< No target has a way to move it in pieces.
};

/// It points into the kernel.
struct Survey {
  explicit Survey(const Kernel& surveyed);
  Survey(const Survey&) = delete;
  Survey& operator=(const Survey&) = delete;
  ~Survey() = default;

  const Kernel& kernel;
  Scopes grid;  ///< The tasks and the threads.
  std::deque<Site> sites;
  std::vector<Touch> touches;

  [[nodiscard]] const Buffer& buffer(const Access& access) const {
    return kernel.buffers.at(static_cast<size_t>(access.buffer));
  }
  [[nodiscard]] Box box_of(const Touch& touch) const;

 private:
  void walk(const Block& block, Site context);
  void add_touches(const Site& site);
};

}  // namespace assay::kernel
