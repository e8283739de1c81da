// Runs another program, without a shell, and kills it if it overstays.
// Compilers and the solver run this way.
#pragma once

#include <optional>
#include <string>
#include <vector>

namespace assay {

struct ProcessResult {
  bool timed_out = false;
  int status = 0;      ///< The exit status, or 128 plus the fatal signal.
  std::string output;  ///< Standard output and standard error together.
};

/// `command[0]` is a path, as find_program returns it.
ProcessResult run_process(const std::vector<std::string>& command, double timeout_seconds);

/// The path of an executable: `name` itself if it has a slash, else its first match on PATH.
std::optional<std::string> find_program(const std::string& name);

/// Identifies an installed program without running it: real path, size and modification time.
std::string program_fingerprint(const std::string& path);

/// The variable's value, or `fallback` if it is unset or empty.
std::string environment(const char* name, const std::string& fallback = "");

}  // namespace assay
