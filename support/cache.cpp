#include "support/cache.h"

#include <unistd.h>

#include <chrono>
#include <filesystem>

#include "support/error.h"
#include "support/hash.h"
#include "support/log.h"
#include "support/process.h"

namespace assay {
namespace {

namespace fs = std::filesystem;

/// Killed processes leave their work behind. No live one keeps it for a day.
void remove_abandoned_work(const std::string& workspace) {
  const auto long_ago = fs::file_time_type::clock::now() - std::chrono::hours(24);
  std::error_code raced;
  for (const fs::directory_entry& entry : fs::directory_iterator(workspace, raced)) {
    const bool ours = entry.path().filename().string().starts_with("assay-");
    if (ours && entry.last_write_time(raced) < long_ago && !raced) fs::remove_all(entry, raced);
  }
}

}  // namespace

std::string Cache::default_directory() {
  const std::string home = environment("HOME");
  const std::string caches = environment("XDG_CACHE_HOME", home.empty() ? "" : home + "/.cache");
  return environment("ASSAY_CACHE_DIR", caches.empty() ? "" : caches + "/assay");
}

Cache::Cache(std::string directory) : directory_(std::move(directory)) {
  std::error_code problem;
  if (!directory_.empty()) {
    directory_ = fs::absolute(directory_, problem).string();
    fs::create_directories(workspace(), problem);
  }
  if (problem || ::access(directory_.c_str(), W_OK) != 0) {
    log_warning(fmt::format(
        "cannot write to the cache directory '{}', so nothing will be kept; set ASSAY_CACHE_DIR",
        directory_));
    substitute_ = std::make_shared<TemporaryDirectory>();
    directory_ = substitute_->path();
    make_directories(workspace());
  }
  remove_abandoned_work(workspace());
}

std::string Cache::path(const std::string& key) const { return directory_ + '/' + key; }

std::string Cache::workspace() const { return directory_ + "/work"; }

std::optional<std::string> Cache::read(const std::string& key) const {
  constexpr size_t largest_entry = size_t{1} << 30;
  std::string content;
  try {
    content = read_file(path(key), largest_entry);
  } catch (const Error&) {
    return std::nullopt;
  }
  if (content.size() >= digest_length) {
    const std::string checksum = content.substr(content.size() - digest_length);
    content.resize(content.size() - digest_length);
    if (checksum == digest({key, content})) return content;
  }
  log_warning(fmt::format("the cache entry {} is damaged; rebuilding it", path(key)));
  return std::nullopt;
}

void Cache::write(const std::string& key, std::string_view content) const {
  write_file(path(key), {content, digest({key, content})});
}

}  // namespace assay
