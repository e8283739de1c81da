// The CPU's instruction sets, as data, and which of them this machine runs.
// Schedules and the toolchain read nothing else about the processor.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace assay::cpu {

struct Target {
  std::string name;
  int vector_bytes = 16;
  int registers = 16;
  bool fuses = false;  ///< Has a fused multiply-add.
  std::vector<std::string> flags;
  bool runs_here = true;
  bool adds_pair_products = false;  ///< In one instruction: it has VNNI.
  bool adds_half_products = false;  ///< Of 52-bit numbers: it has IFMA.
  bool adds_bf16_products = false;
  /// This machine's, whatever the instruction set.
  int64_t cores = 1;
  int64_t second_level_bytes = 512 << 10;
  int64_t last_level_bytes = 32 << 20;
  /// How many cores will be used. It may steer only what leaves the order of every sum alone.
  int64_t threads = 1;
};

/// The fastest first.
const std::vector<Target>& all_targets();

/// An empty name picks the fastest that runs here.
const Target& target_named(const std::string& name);

}  // namespace assay::cpu
