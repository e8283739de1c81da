// Keeps each page of global memory as it was before a launch first wrote it, so that the launch can
// be run again. All the threads of a launch share one.
#pragma once

#include <mutex>

#include "emulator/machine/memory.h"

namespace assay::emulator {

class UndoLog {
 public:
  static constexpr size_t page_bytes = 4096;

  /// Before the page of that number is written.
  void save(MemoryRegion& region, size_t number);
  /// Puts every page back, and forgets them.
  void roll_back();

 private:
  /// Bytes as they were stored. One stands for all, if they are alike.
  using Bytes = std::vector<uint8_t>;

  struct Page {
    size_t offset = 0;
    Bytes data;
    Bytes states;
  };
  struct Saved {
    std::vector<bool> has_page;
    std::vector<Page> pages;
    std::string undefined_origin;
  };

  std::mutex mutex_;
  std::map<MemoryRegion*, Saved> regions_;
};

}  // namespace assay::emulator
