// Turns a fault into a finding: its sentence, its source line and its threads.
// A fault that repeats at one source line is counted, and its sentence is built once.
#pragma once

#include <functional>

#include "emulator/machine/machine.h"

namespace assay::emulator {

/// A thread, and the step that it is at.
struct Actor {
  uint32_t block = 0;
  uint32_t thread = 0;
  const DecodedInstruction* step = nullptr;  ///< The one that is blamed.
  std::string_view opcode;
};

/// A lane of the path that is running.
Actor actor(const Warp& warp, int lane, const DecodedInstruction& step);
/// The first lane of a path that is set aside.
Actor actor(const Warp& warp, const Path& path);

/// Whether the user has waived such a finding, which is then noted.
bool is_waived(GridRun& run, FaultKind kind, const Actor& first,
               const std::optional<Actor>& second = std::nullopt);

void report(GridRun& run, FaultKind kind, const Actor& first, const std::optional<Actor>& second,
            const std::function<std::string()>& sentence);

/// Reports, and ends the launch.
[[noreturn]] void stop(Warp& warp, int lane, const DecodedInstruction& step, FaultKind kind,
                       Ending ending, const std::string& sentence);

[[noreturn]] void stop_lacking(GridRun& run, const DecodedInstruction& step,
                               const std::string& what);

/// The later access of a race.
struct RacingAccess {
  Warp& warp;
  const DecodedInstruction& step;
  int lane;
  bool writes;
  const MemoryRegion& region;
  int64_t offset;
  const AsyncOperation* operation = nullptr;
};

/// Returns false if it is waived.
bool report_race(const RacingAccess& access, Epoch earlier, bool earlier_writes, Conflict why);

/// Stops the launch at an instruction whose rules were broken. `deed` continues "thread 3 ...".
[[noreturn]] void stop_misused(Warp& warp, int lane, const DecodedInstruction& step, FaultKind kind,
                               std::string_view deed);

Actor actor(const GridRun& run, Epoch epoch);

/// "thread 3", or "the bulk copy of thread 3" for an access that an agent makes.
std::string accessor_text(const GridRun& run, Epoch epoch, bool with_block);

/// "thread 32", or "thread (0, 1) of block 3" where the launch has such shapes.
std::string thread_text(const GridRun& run, const Actor& who, bool with_block = true);

/// "line 27", or "reduce.h:27" when that is not the file of `from`.
std::string other_line_text(const GridRun& run, const DecodedInstruction& step,
                            const DecodedInstruction& from);

/// Where an undefined value came from, given one more than the step that made it: "was read at
/// line 27".
std::string origin_text(const GridRun& run, uint32_t origin, const DecodedInstruction& from);

/// "partial[3]", counting in elements of the access's type.
std::string element_text(const GridRun& run, const MemoryRegion& region, int64_t offset,
                         const DecodedInstruction& step);

}  // namespace assay::emulator
