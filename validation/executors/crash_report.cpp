#include "validation/executors/crash_report.h"

#include <csignal>
#include <filesystem>
#include <sstream>

#include "support/text.h"

namespace assay::harness {
namespace {

std::string line_from(const std::string& text, size_t at) {
  return at >= text.size() ? "" : text.substr(at, text.find('\n', at) - at);
}

/// In the first stack after `from`, whose frames are "    #N FILE:LINE".
std::string own_line(const UserKernel& built, const std::string& output, size_t from) {
  std::istringstream lines(output.substr(std::min(output.find("    #0 ", from), output.size())));
  for (std::string line; std::getline(lines, line) && line.starts_with("    #");) {
    const size_t start = line.find(' ', 5) + 1;
    const size_t colon = line.rfind(':');
    if (start == 0 || colon == std::string::npos || colon <= start) continue;
    const auto own = built.files.find(
        std::filesystem::absolute(line.substr(start, colon - start)).lexically_normal());
    if (own != built.files.end()) return own->second + line.substr(colon);
  }
  return "";
}

std::string at(const std::string& place, const std::string& what) {
  return place.empty() ? what : place + ": " + what;
}

/// From a line such as "  Previous atomic write of size 4 at 0x7b10 by thread T1:".
std::string deed_in(const std::string& line) {
  return line.find("rite of size") != std::string::npos ? "writes" : "reads";
}

Reply race_in(const UserKernel& built, const std::string& output, size_t start) {
  const size_t second = std::min(output.find("  Previous ", start), output.size());
  const std::string other = own_line(built, output, second);
  return {
      .fault_kind = "race",
      .fault = at(own_line(built, output, start),
                  fmt::format("race: one thread {} what another {}{}, with nothing to order them",
                              deed_in(line_from(output, output.find('\n', start) + 1)),
                              deed_in(line_from(output, second)),
                              other.empty() ? "" : " (" + other + ')'))};
}

Reply bad_access_in(const UserKernel& built, const std::string& output, size_t start) {
  const std::string line = line_from(output, start);
  const std::string what = line.substr(0, std::min(line.find(" on "), line.find(':')));
  const std::string access = line_from(output, output.find('\n', start) + 1);
  const bool accesses = access.starts_with("READ") || access.starts_with("WRITE");
  return {.fault_kind = accesses || what.ends_with("free") ? "out_of_bounds" : "crash",
          .fault = at(own_line(built, output, start),
                      fmt::format("{}{}, in the kernel's own memory", what,
                                  !accesses          ? ""
                                  : access[0] == 'R' ? " on a read"
                                                     : " on a write"))};
}

/// The end of what the kernel itself printed, such as a failed assertion.
std::string last_words(const UserKernel& built, std::string_view output) {
  output = output.substr(0, output.find_last_not_of("\r\n ") + 1);
  if (output.empty()) return "";
  return "; it printed: " +
         printable(built.with_short_paths(std::string(output.substr(output.rfind('\n') + 1))), 300);
}

/// What libraries print as they give up, and what is then missing.
constexpr std::array<std::pair<std::string_view, std::string_view>, 16> signs_of_a_lack = {{
    {"FATAL: ThreadSanitizer", "a sanitizer cannot start on this machine"},
    {"ASan cannot proceed", "a sanitizer cannot start on this machine"},
    {"ReserveShadowMemoryRange", "a sanitizer cannot start on this machine"},
    {"Sanitizer failed to allocate", "a sanitizer ran out of memory"},
    {"Sanitizer: allocator is out of memory", "a sanitizer ran out of memory"},
    {"Sanitizer: out of memory", "a sanitizer ran out of memory"},
    {"libgomp: Out of memory", "the kernel's process ran out of memory"},
    {"instance of 'std::bad_alloc'", "the kernel's process ran out of memory"},
    {"Cannot allocate memory", "the kernel's process ran out of memory"},
    {"Resource temporarily unavailable", "this machine would start no more threads"},
    {"No space left on device", "a disk is full"},
    {"Disk quota exceeded", "a disk is full"},
    {"CUDA driver version is insufficient", "the kernel needs a real GPU's driver"},
    {"cudaErrorInsufficientDriver", "the kernel needs a real GPU's driver"},
    {"no CUDA-capable device", "the kernel needs a real GPU"},
    {"no ROCm-capable device", "the kernel needs a real GPU"},
}};

std::optional<std::string> lack_in(const UserKernel& built, const std::string& output, int status) {
  for (const auto& [sign, lack] : signs_of_a_lack) {
    const size_t found = output.find(sign);
    if (found != std::string::npos)
      return std::string(lack) +
             last_words(built, std::string_view(output).substr(0, output.find('\n', found)));
  }
  if (status == 128 + SIGKILL)
    return "the kernel's process was killed from outside, as when a machine runs out of memory";
  if (status == 128 + SIGXCPU || status == 128 + SIGXFSZ)
    return fmt::format("the kernel's process met a limit: {}", ::strsignal(status - 128));
  return std::nullopt;
}

Reply fault_in(const UserKernel& built, const std::string& output, int status) {
  const auto after = [&](std::string_view marker) {
    const size_t found = output.find(marker);
    return found == std::string::npos ? std::nullopt : std::optional(found + marker.size());
  };
  const auto bad_access = after("ERROR: AddressSanitizer: ");
  if (const auto told = after(fault_marker)) {
    const std::string line = line_from(output, *told);
    const std::string kind = line.substr(0, line.find(' '));
    if (kind == lack_kind) return {.unsupported = printable(line.substr(kind.size() + 1), 1000)};
    const std::string printed = kind == "crash"
                                    ? last_words(built, std::string_view(output).substr(
                                                            0, *told - std::strlen(fault_marker)))
                                    : "";
    return {.fault_kind = kind,
            .fault = at(own_line(built, output, bad_access.value_or(*told)),
                        printable(line.substr(line.find(' ') + 1), 1000) + printed)};
  }
  if (bad_access) return bad_access_in(built, output, *bad_access);
  if (const auto race = after("WARNING: ThreadSanitizer: ")) return race_in(built, output, *race);
  return {.fault_kind = "crash",
          .fault = (status > 128
                        ? fmt::format("the kernel died of a signal: {}", ::strsignal(status - 128))
                        : fmt::format("the kernel ended its process with status {}", status)) +
                   last_words(built, output)};
}

}  // namespace

Reply cause_of_death(const UserKernel& built, const std::string& output, int status) {
  Reply reply = fault_in(built, output, status);
  // A stray access or a race is a fault, whatever else went wrong.
  if (reply.fault_kind != "crash") return reply;
  const std::optional<std::string> lack = lack_in(built, output, status);
  return lack ? Reply{.unsupported = *lack} : reply;
}

}  // namespace assay::harness
