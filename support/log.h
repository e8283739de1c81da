// Logs and progress, both on standard error.
// ASSAY_LOG=debug shows what is compiled, proved and reused; ASSAY_LOG=off silences both.
#pragma once

#include <cstdint>
#include <mutex>
#include <string>

#include "support/stopwatch.h"

namespace assay {

void log_debug(const std::string& message);
void log_warning(const std::string& message);

/// Silent for short work. Then a bar on a terminal, or a line every few seconds elsewhere.
class Progress {
 public:
  Progress(std::string label, int64_t total);
  ~Progress();
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;

  /// Safe to call from several threads.
  void advance(int64_t amount = 1);

 private:
  std::string label_;
  int64_t total_;
  int64_t done_ = 0;
  bool on_terminal_;
  bool drawn_ = false;
  double next_report_;
  Stopwatch watch_;
  std::mutex mutex_;
};

}  // namespace assay
