// What a launch tells its caller: findings, printed text and counters.
// Plain values, with no tie to the device that made them.
#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "emulator/ranges.h"

namespace assay::emulator {

struct Dim3 {
  uint32_t x = 1;
  uint32_t y = 1;
  uint32_t z = 1;

  [[nodiscard]] uint64_t count() const { return uint64_t{x} * y * z; }
  bool operator==(const Dim3&) const = default;
};

struct SourceLine {
  std::string file;
  int line = 0;

  auto operator<=>(const SourceLine&) const = default;
};

/// Where an instruction came from. Without line information, the module's name and PTX line.
struct InstructionSite {
  SourceLine source;                   ///< The innermost line outside the toolkit's headers.
  std::vector<SourceLine> inlined_at;  ///< The whole chain, innermost first.
  int ptx_line = 0;
};

enum class FaultKind {
  out_of_bounds,  ///< Also a use after free.
  misaligned,
  race,
  uninitialized_read,
  barrier_divergence,
  invalid_launch,
  input_modified,  ///< A store into memory that was made read-only.
  crash,           ///< A trap, a failed assertion, a stack overflow.
  timeout,
};

/// The spelling in evidence records, such as "out_of_bounds".
std::string_view name(FaultKind kind);

struct ThreadId {
  Dim3 block{0, 0, 0};
  Dim3 thread{0, 0, 0};
};

struct Fault {
  FaultKind kind = FaultKind::crash;
  std::string message;  ///< Complete: "softmax.cu:31: race on shared memory: thread 32 reads ...".
  std::string kernel;
  InstructionSite site;
  std::optional<InstructionSite> other_site;  ///< The earlier access of a race.
  std::vector<ThreadId> threads;              ///< The one at `site` first.
  uint64_t occurrences = 1;                   ///< Repeats at one site are counted, not listed.
};

/// An instruction that a kernel reached and the machine lacks.
struct UnsupportedFeature {
  std::string instruction;
  std::string message;
  InstructionSite site;
};

/// A request is one warp's execution of one memory instruction.
struct MemoryCounters {
  uint64_t global_requests = 0;
  uint64_t sectors = 0;        ///< Distinct 32-byte sectors, summed over global requests.
  uint64_t least_sectors = 0;  ///< What the same bytes would take if they lay together.
  uint64_t shared_requests = 0;
  uint64_t wavefronts = 0;        ///< Passes over the 32 banks, summed over shared requests.
  uint64_t least_wavefronts = 0;  ///< The same with no bank conflict.
  uint64_t local_requests = 0;

  [[nodiscard]] uint64_t bank_conflicts() const { return wavefronts - least_wavefronts; }
  MemoryCounters& operator+=(const MemoryCounters& other);
};

struct InstructionCounters {
  std::string instruction;  ///< Such as "ld.shared.v4.f32".
  InstructionSite site;
  uint64_t executions = 0;  ///< By warps.
  MemoryCounters memory;
};

struct Counters {
  uint64_t warp_instructions = 0;
  /// What its asynchronous copies and products cost the emulator, in ordinary instructions.
  uint64_t async_work = 0;
  MemoryCounters memory;
  std::vector<InstructionCounters> instructions;  ///< Memory instructions that ran, in text order.
};

/// Bytes of one allocation that were used in one way.
struct AllocationUse {
  uint64_t allocation = 0;  ///< Its address.
  ByteRanges bytes;
  bool writes = false;
  bool atomic = false;
  bool exact = true;     ///< If not, it used only some of `bytes`.
  bool signals = false;  ///< It is written as a flag is, for which the host may be looking.
  std::optional<InstructionSite> site;  ///< If one source line made all of it.
  /// In a dependent launch, it was made with no griddepcontrol.wait before it.
  bool early = false;
};

struct Usage {
  std::vector<AllocationUse> accesses;
  bool releases = false;  ///< The kernel has a fence, with which it could hand data to another.
  bool waits = false;     ///< It has a loop that ends on what an atomic or a flag holds.
  bool triggers = false;  ///< It ran griddepcontrol.launch_dependents.
  /// Some block ran griddepcontrol.wait before it triggered or ended. So the kernel ahead of this
  /// one has finished by the time that a dependent of this one starts.
  bool waits_before_trigger = false;
};

/// Why a launch ended. All but `completed` leave memory partly written.
enum class Ending {
  completed,
  refused,  ///< An invalid launch: nothing ran.
  illegal_address,
  misaligned_address,
  trap,
  failed_assertion,
  hung,  ///< A deadlock, a divergent barrier or an endless loop.
  unsupported,
};

struct LaunchReport {
  Ending ending = Ending::completed;
  std::vector<Fault> findings;  ///< Races and uninitialised values do not end a launch.
  std::optional<UnsupportedFeature> unsupported;
  std::string output;      ///< What the kernel printed.
  bool used_heap = false;  ///< A thread called malloc or free.
  Counters counters;
  Usage usage;  ///< Of global memory, as far as the launch was traced.
  /// The allocations in host memory into which the kernel stored an undefined value.
  std::vector<uint64_t> undefined_host_allocations;
  std::vector<uint64_t> allocations_used;
  std::set<std::string> waived;  ///< A note for each waiver that applied.
  bool left_blocks_out = false;  ///< To keep to its budget.
  int threads = 1;               ///< Of the host, that its blocks were dealt to.

  [[nodiscard]] bool clean() const { return ending == Ending::completed && findings.empty(); }
};

}  // namespace assay::emulator
