// Keeps each page of global memory as it was before a launch first wrote it, so that the launch can
// be run again.
#pragma once

#include "emulator/checks/races.h"

namespace assay::emulator {

class UndoLog {
 public:
  /// Before the span is written.
  void save(const Span& span);
  /// Puts every page back, and forgets them.
  void roll_back();

 private:
  static constexpr size_t page_bytes = 4096;

  struct Page {
    size_t offset = 0;
    std::vector<std::byte> data;
    std::vector<uint8_t> states;  ///< As they are stored. One stands for all, if they are alike.
  };
  struct Saved {
    std::vector<bool> has_page;
    std::vector<Page> pages;
    std::string undefined_origin;
  };

  void save_page(MemoryRegion& region, size_t number);

  std::map<MemoryRegion*, Saved> regions_;
  std::pair<MemoryRegion*, Saved*> recent_;
};

}  // namespace assay::emulator
