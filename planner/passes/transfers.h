// Plans a device's memory, and the copies between it and the host's.
// A value is copied once, just before the first step that needs it on the other side.
#pragma once

#include "domains/tensor/tensor.h"
#include "planner/plan.h"

namespace assay {

/// Inputs start on the host, and outputs end there.
std::vector<Transfer> plan_transfers(const Plan& plan);

/// The bytes of each workspace that the step's kernels share.
Shape workspaces_of(const Step& step);

/// The bytes of a value's memory, from its first element to its last, around its origin.
MemorySpan bytes_around_origin(const Stored& value, const DimValues& dims);

struct DeviceMemory {
  struct Block {
    std::string name;
    MemorySpan bytes;
    int64_t alignment = 0;
  };

  /// A block for each input, output and slot that some step on the device uses.
  std::map<std::pair<Stored::Home, size_t>, Block> homes;
  Extents workspaces;  ///< Steps take turns in them.
};

DeviceMemory device_memory(const Plan& plan, const DimValues& dims);

}  // namespace assay
