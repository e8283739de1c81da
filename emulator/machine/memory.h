// Allocations, with a state for each of their bytes. A block's shared memory, a warp's local
// memory and the parameters are regions too, so one path serves every state space.
#pragma once

#include <deque>
#include <map>

#include "emulator/device.h"
#include "emulator/ptx/types.h"

namespace assay::emulator {

/// Zeroed memory, which costs nothing until it is touched.
class Zeroed {
 public:
  Zeroed() = default;
  /// If it `is_dense`, most of it will be touched.
  explicit Zeroed(size_t bytes, bool is_dense = false);

  [[nodiscard]] uint8_t* get() const { return memory_.get(); }
  /// Makes it all zeros again, if that takes no writing.
  bool drop_pages();

 private:
  struct Release {
    size_t bytes;
    void operator()(uint8_t* memory) const;
  };
  std::unique_ptr<uint8_t, Release> memory_{nullptr, Release{0}};
};

// A byte's state is a Definedness, or this while an asynchronous copy is writing it.
inline constexpr uint8_t in_flight = 4;
inline constexpr auto defined = static_cast<uint8_t>(Definedness::defined);

class History;
struct ThreadBlock;

// A block's tensor memory is a region of rows, one for each of its lanes.
inline constexpr int tensor_lanes = 128;
inline constexpr int tensor_columns = 512;
inline constexpr int tensor_lane_bytes = 4 * tensor_columns;

struct MemoryRegion {
  Address address = 0;
  size_t size = 0;
  MemoryKind kind = MemoryKind::device;
  Space space = Space::global;
  std::string name;
  bool live = true;
  bool read_only = false;
  bool constant = false;
  bool in_heap = false;  ///< It is from a kernel's malloc.
  std::string undefined_origin;
  ThreadBlock* owner = nullptr;  ///< Of shared and tensor memory.

  std::byte* data = nullptr;
  Zeroed storage;
  /// Each byte's state, exclusive-or `fresh`. Absent while every byte is defined.
  Zeroed states;
  uint8_t fresh = 0;

  std::function<void(size_t, std::span<std::byte>)> fill;
  std::vector<bool> filled;

  std::optional<uint64_t> fingerprint;
  std::string reads;  ///< While they are watched, a 1 for each byte that was read.

  std::vector<ShadowCell> cells;   ///< For each two bytes, once one has a shadow.
  std::optional<Kind> exact_kind;  ///< Of the inputs that it holds where no cell is set.
  bool has_terms = false;          ///< In a symbolic run, some cell has had one.

  History* history = nullptr;  ///< Of shared and tensor memory.

  /// Gives it `bytes` bytes of its own, none of them written.
  void provide(size_t bytes);
  void define_all();
  void set_states(size_t offset, size_t bytes, uint8_t state);
  [[nodiscard]] uint8_t state(size_t offset) const {
    return states.get() == nullptr ? defined : states.get()[offset] ^ fresh;
  }
  [[nodiscard]] bool is_defined(size_t offset, size_t bytes) const {
    uint8_t difference = 0;
    for (size_t at = 0; at < bytes && states.get() != nullptr; ++at)
      difference |= states.get()[offset + at] ^ fresh ^ defined;
    return difference == 0;
  }
  /// To use it may fill a piece, open a page that is kept from the host, or mark what was read.
  [[nodiscard]] bool needs_one_thread() const {
    return fill || kind == MemoryKind::host || !reads.empty();
  }
  /// Fills the pieces of a sparse region that these bytes are in.
  void touch(size_t offset, size_t bytes);
};

class Memory {
 public:
  static constexpr size_t page_bytes = 4096;

  size_t capacity = Limits().memory_bytes;

  /// With `for_host`, its address is one that the host can use too.
  MemoryRegion& allocate(size_t bytes, AllocationOptions options, MemoryKind kind,
                         bool for_host = false);
  /// For a kernel's malloc. Null if a heap of that size has no room.
  MemoryRegion* allocate_in_heap(size_t bytes, size_t heap_bytes);
  MemoryRegion& map_host(void* memory, size_t bytes, std::string name);
  void free(MemoryRegion& region);

  /// The region that `address` is in or strays from, even a freed one.
  [[nodiscard]] MemoryRegion* near(Address address);
  /// Throws unless one live region holds all these bytes.
  MemoryRegion& holding(Address address, size_t bytes, bool fills = true);

  [[nodiscard]] size_t allocated_bytes() const { return allocated_; }
  [[nodiscard]] std::map<Address, MemoryRegion>& host_regions() { return host_; }
  [[nodiscard]] std::deque<MemoryRegion>& device_regions() { return device_; }
  [[nodiscard]] static bool is_device_address(Address address);

 private:
  std::deque<MemoryRegion> device_;
  std::map<Address, MemoryRegion> host_;
  size_t allocated_ = 0;
  size_t heap_used_ = 0;
};

/// "x (4096 bytes)", or "the allocation at 0x... (4096 bytes)".
std::string describe(const MemoryRegion& region);

}  // namespace assay::emulator
