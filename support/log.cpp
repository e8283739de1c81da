#include "support/log.h"

#include <spdlog/logger.h>
#include <spdlog/sinks/stdout_sinks.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>

#include "support/process.h"

namespace assay {
namespace {

// Not spdlog's default logger: that one belongs to the program that links us.
spdlog::logger& logger() {
  static spdlog::logger instance = [] {
    spdlog::logger made("assay", std::make_shared<spdlog::sinks::stderr_sink_mt>());
    made.set_pattern("assay: %l: %v");
    made.set_level(spdlog::level::from_str(environment("ASSAY_LOG", "info")));
    return made;
  }();
  return instance;
}

constexpr double seconds_between_lines = 5;

}  // namespace

void log_debug(const std::string& message) { logger().debug("{}", message); }

void log_warning(const std::string& message) { logger().warn("{}", message); }

Progress::Progress(std::string label, int64_t total)
    : label_(std::move(label)),
      total_(std::max<int64_t>(total, 1)),
      on_terminal_(::isatty(STDERR_FILENO) == 1 && environment("TERM") != "dumb"),
      next_report_(on_terminal_ ? 0.4 : seconds_between_lines) {}

Progress::~Progress() {
  if (drawn_) std::fputs("\r\033[K", stderr);
}

void Progress::advance(int64_t amount) {
  const std::lock_guard lock(mutex_);
  done_ = std::min(done_ + amount, total_);
  if (watch_.seconds() < next_report_ || !logger().should_log(spdlog::level::info)) return;
  next_report_ = watch_.seconds() + (on_terminal_ ? 0.1 : seconds_between_lines);
  const int64_t percent = done_ * 100 / total_;
  if (on_terminal_) {
    const std::string bar(static_cast<size_t>(percent * 30 / 100), '#');
    std::fputs(fmt::format("\r\033[K{} [{:<30}] {}%", label_, bar, percent).c_str(), stderr);
    drawn_ = true;
  } else {
    logger().info("{}: {}%", label_, percent);
  }
}

}  // namespace assay
