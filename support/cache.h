// A content-addressed store on disk for compiled kernels, proofs and evidence.
// Entries appear by rename and end in a checksum, so a damaged one reads as missing.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "support/files.h"

namespace assay {

class Cache {
 public:
  /// If `directory` cannot be written, warns and uses a temporary one instead.
  explicit Cache(std::string directory = default_directory());

  /// ASSAY_CACHE_DIR, else assay/ in the user's cache directory.
  static std::string default_directory();

  [[nodiscard]] std::optional<std::string> read(const std::string& key) const;
  void write(const std::string& key, std::string_view content) const;

  /// The entry's file: its content, then the checksum.
  [[nodiscard]] std::string path(const std::string& key) const;

  /// Where to make a TemporaryDirectory for work in progress.
  [[nodiscard]] std::string workspace() const;

 private:
  std::string directory_;
  std::shared_ptr<TemporaryDirectory> substitute_;
};

}  // namespace assay
