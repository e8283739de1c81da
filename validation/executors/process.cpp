#include "validation/executors/process.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/personality.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>
#include <fstream>
#include <sstream>

#include "emulator/cuda/exec.h"
#include "support/log.h"
#include "support/process.h"
#include "support/text.h"
#include "validation/executors/crash_report.h"
#include "validation/toolchains/loaded.h"

namespace assay::harness {
namespace {

namespace fs = std::filesystem;

constexpr double loading_seconds = 60;
constexpr double last_words_seconds = 10;
constexpr size_t most_output_kept = 1 << 17;

Environment environment_for(const UserKernel& built, Variant variant,
                            const TemporaryDirectory& scratch) {
  Environment made;
  // The loader's log names every library that the kernel loads, even one that it closes again.
  made.set("LD_DEBUG", "libs");
  made.set("LD_DEBUG_OUTPUT", built.directory->file("loaded"));
  made.set("OMP_WAIT_POLICY", "passive");
  made.set("OMP_NUM_THREADS", "4");
  made.set("OMP_DYNAMIC", "false");
  // Fresh memory holds NaN or huge numbers, so that a use of it spoils the result.
  if (!built.on_emulator) made.set("MALLOC_PERTURB_", "128");
  constexpr const char* shared =
      "handle_segv=0:handle_sigbus=0:handle_sigfpe=0:halt_on_error=1:"
      "stack_trace_format='    #%n %s:%l'";
  made.set("ASAN_OPTIONS",
           fmt::format("{}:detect_leaks=0:verify_asan_link_order=0:malloc_fill_byte=255:"
                       "max_malloc_fill_size=268435456:quarantine_size_mb=32",
                       shared));
  if (built.binaries.at(variant).sanitizer.empty()) return made;
  made.put_first("LD_PRELOAD", built.binaries.at(variant).sanitizer);
  made.set("GCOV_PREFIX", scratch.path());
  made.set("GCOV_PREFIX_STRIP", "1000");
  write_file(scratch.file("ignored"), {"called_from_lib:libgomp.so\n"});
  made.set("TSAN_OPTIONS",
           fmt::format("{}:atexit_sleep_ms=0:report_signal_unsafe=0:report_thread_leaks=0:"
                       "detect_deadlocks=0:suppressions='{}'",
                       shared, scratch.file("ignored")));
  return made;
}

/// GCC 12's sanitizers fail to start at some of the addresses that a newer kernel picks. Fixed
/// addresses also make a stray access do the same each time.
class FixedAddresses {
 public:
  FixedAddresses() { ::personality(before_ | ADDR_NO_RANDOMIZE); }
  ~FixedAddresses() { ::personality(before_); }
  FixedAddresses(const FixedAddresses&) = delete;
  FixedAddresses& operator=(const FixedAddresses&) = delete;

 private:
  int before_ = ::personality(0xffffffff);
};

/// The time that a process has had. Time in which it only waited for a busy machine's processors
/// does not count.
class OwnTime {
 public:
  explicit OwnTime(pid_t process) : process_(process) {}

  [[nodiscard]] bool is_past(double seconds) const {
    const double passed = watch_.seconds();
    return passed > seconds &&
           (passed - (queued() - queued_before_) > seconds || used() - used_before_ > seconds);
  }

 private:
  /// Of its first thread.
  [[nodiscard]] double queued() const {
    double running = 0;
    double waiting = 0;
    std::ifstream(fmt::format("/proc/{}/schedstat", process_)) >> running >> waiting;
    return waiting * 1e-9;
  }

  /// By all its threads, which may be what keeps the first one waiting.
  [[nodiscard]] double used() const {
    clockid_t clock{};
    timespec time{};
    if (::clock_getcpuclockid(process_, &clock) == 0) ::clock_gettime(clock, &time);
    return static_cast<double>(time.tv_sec) + static_cast<double>(time.tv_nsec) * 1e-9;
  }

  pid_t process_;
  Stopwatch watch_;
  double queued_before_ = queued();
  double used_before_ = used();
};

std::optional<Reply> whole_reply(std::string_view bytes) {
  uint64_t length = 0;
  if (bytes.size() < sizeof length) return std::nullopt;
  decode(bytes, length);
  if (bytes.size() < length) return std::nullopt;
  Reply reply;
  decode(bytes, reply);
  return reply;
}

/// Of those that a Python kernel's device code comes from.
bool is_users_source(const std::string& file) {
  std::error_code unseen;
  return fs::is_regular_file(file, unseen) && file.find("-packages/") == std::string::npos &&
         file.find("/include/") == std::string::npos;
}

std::string last_line(std::string_view output) {
  output = output.substr(0, output.find_last_not_of("\r\n ") + 1);
  return output.empty() ? "it did not answer"
                        : printable(output.substr(output.rfind('\n') + 1), 300);
}

}  // namespace

KernelProcess::KernelProcess(const UserKernel& built, Variant variant)
    : built_(built), variant_(variant) {
  const fs::path shims = emulator::shim_directory();
  const bool is_reference = variant == Variant::reference;
  on_device_ = !is_reference && (variant == Variant::device || built.is_only_on_device());
  if (is_reference || on_device_) variant = variant_ = Variant::plain;
  python_ = on_device_ ? built.device->python : built.python;
  std::vector<std::string> command = {
      shims.parent_path() / (on_device_          ? "assay_device_harness"
                             : built.on_emulator ? "assay_cuda_harness"
                                                 : "assay_host_harness"),
      built.binaries.at(variant).path, built.source.entry};
  if (on_device_) command.push_back(built.device->runtime);
  if (built.on_emulator && !on_device_) command.insert(command.end(), {shims, built.target});
  std::array<int, 2> sockets{};
  std::array<int, 2> pipe{};
  if (::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, sockets.data()) != 0 ||
      ::pipe2(pipe.data(), O_CLOEXEC) != 0)
    fail("cannot start a process for the kernel: too many open files");
  channel_.emplace(sockets[0]);
  printed_.emplace(pipe[0]);
  if (built.python) {
    child_ = python_->fork(Descriptor(pipe[1]).get(), Descriptor(sockets[1]).get(),
                           built.takes_cuda_tensors && !is_reference);
  } else {
    const FixedAddresses fixed;
    child_ = spawn(command, environment_for(built, variant, scratch_), Descriptor(pipe[1]).get(),
                   Descriptor(sockets[1]).get());
    loaders_log_ = built.directory->file(fmt::format("loaded.{}", child_));
  }
  // No code of the user's has run yet, so nothing that goes wrong is a finding.
  Reply greeting = exchange({}, loading_seconds);
  if (!greeting.fault_kind.empty())
    fail("cannot start a process for the kernel: {}", last_line(output_));
  if (is_alive() && !built.python) greeting = call({}, loading_seconds);
  if (greeting.error == no_entry_error) {
    const std::string mangled =
        fmt::format("_Z{}{}", built.source.entry.size(), built.source.entry);
    const bool in_cpp =
        map_file(built.binaries.at(variant).path).bytes.find(mangled) != std::string_view::npos;
    fail("{} exports no function '{}'{}; the graph file asks for\n  {};", built.source.path,
         built.source.entry, in_cpp ? ", since it lacks extern \"C\"" : "", built.signature);
  }
  if (!greeting.error.empty()) {
    const std::string prefix = built.binaries.at(variant).path + ": ";
    fail("{} does not load: {}", built.source.path,
         greeting.error.substr(greeting.error.starts_with(prefix) ? prefix.size() : 0));
  }
  if (!is_alive()) early_ = std::move(greeting);
}

KernelProcess::~KernelProcess() { stop(); }

bool KernelProcess::lacks_a_driver() const {
  bool sought = false;
  std::ifstream log(loaders_log_);
  for (std::string line; std::getline(log, line);) {
    if (line.find("libcuda.so") == std::string::npos) continue;
    if (line.find("calling init: ") != std::string::npos) return false;
    sought = true;
  }
  return sought;
}

int KernelProcess::stop() {
  if (child_ == 0) return 0;
  ::kill(-child_, SIGKILL);
  const pid_t child = std::exchange(child_, 0);
  return python_ ? python_->wait_for(child) : wait_for(child);
}

bool KernelProcess::read_output() {
  std::array<char, 1 << 14> block{};
  const ssize_t count = ::read(printed_->get(), block.data(), block.size());
  if (count > 0) output_.append(block.data(), count);
  if (output_.size() > 2 * most_output_kept) output_.erase(0, most_output_kept);
  return count != 0;
}

Reply KernelProcess::exchange(std::string_view request, double timeout_seconds) {
  output_.clear();
  std::string received;
  std::vector<char> block(1 << 18);
  std::array<pollfd, 2> watched{{{channel_->get()}, {printed_->get(), POLLIN}}};
  auto& [talk, print] = watched;
  OwnTime time(child_);
  while (talk.fd >= 0 || print.fd >= 0) {
    if (time.is_past(timeout_seconds)) break;
    talk.events = static_cast<short>(request.empty() ? POLLIN : POLLIN | POLLOUT);
    if (::poll(watched.data(), watched.size(), 50) <= 0) continue;
    if (print.revents != 0 && !read_output()) print.fd = -1;
    if ((talk.revents & POLLOUT) != 0) {
      const ssize_t sent =
          ::send(talk.fd, request.data(), request.size(), MSG_NOSIGNAL | MSG_DONTWAIT);
      if (sent > 0) request.remove_prefix(sent);
    }
    if ((talk.revents & ~POLLOUT) == 0) continue;
    const ssize_t count = ::recv(talk.fd, block.data(), block.size(), MSG_DONTWAIT);
    if (count <= 0) {
      talk.fd = -1;
      time = OwnTime(child_);
      timeout_seconds = last_words_seconds;
      continue;
    }
    received.append(block.data(), count);
    try {
      std::optional<Reply> reply = whole_reply(received);
      if (!reply) continue;
      if (!reply->error.empty() || !reply->fault_kind.empty() || !reply->unsupported.empty() ||
          reply->extent == Completion::abandoned)
        stop();
      reply->fault = built_.with_short_paths(reply->fault);
      reply->unsupported = built_.with_short_paths(reply->unsupported);
      return *reply;
    } catch (const std::out_of_range&) {
      stop();
      return {.fault_kind = "crash", .fault = "the kernel damaged its process's memory"};
    }
  }
  const int status = stop();
  log_debug(output_);
  if (const size_t missing = output_.find("undefined symbol: ");
      status == 127 && missing != std::string::npos)
    fail("{} does not load: {}", built_.source.path, last_line(output_.substr(missing)));
  if (talk.fd < 0) return cause_of_death(built_, output_, status);
  return {
      .fault_kind = "timeout",
      .fault = fmt::format("{} did not return in {:.0f} s", built_.source.entry, timeout_seconds)};
}

Reply KernelProcess::call(CallRequest request, double timeout_seconds) {
  return early_ ? *early_ : exchange(framed(request), timeout_seconds);
}

std::optional<LinesByFile> KernelProcess::finish() {
  if (!is_alive()) return std::nullopt;
  const Reply reply = call({.finish = true}, loading_seconds);
  if (on_device_) return std::nullopt;
  if (built_.on_emulator) {
    if (!reply.fault_kind.empty() || built_.files.empty()) return std::nullopt;
    LinesByFile lines;
    for (const auto& [file, number] : reply.idle_lines) {
      const auto own = built_.files.find(fs::absolute(file).lexically_normal());
      if (own != built_.files.end()) {
        lines[own->second].insert(number);
      } else if (built_.python && is_users_source(file)) {
        lines[short_path(file)].insert(number);
      }
    }
    return lines;
  }
  if (variant_ != Variant::addresses || built_.gcov.empty()) return std::nullopt;
  // It writes its counts as it exits.
  if (is_alive()) exchange({}, last_words_seconds);
  return lines_from_gcov();
}

std::optional<LinesByFile> KernelProcess::lines_from_gcov() const {
  fs::path counts;
  for (const auto& entry : fs::directory_iterator(scratch_.path())) {
    if (entry.path().string().ends_with("addresses.gcda")) counts = entry.path();
  }
  if (counts.empty()) return std::nullopt;
  write_file(fs::path(counts).replace_extension(".gcno"), {built_.coverage_notes});
  const ProcessResult result = run_process({built_.gcov, "--stdout", counts}, loading_seconds);
  if (result.status != 0) return std::nullopt;
  // Each line is COUNT:NUMBER:TEXT. A template's lines come again for each of its instances.
  LinesByFile idle;
  LinesByFile ran;
  std::string file;
  std::istringstream listing(result.output);
  for (std::string count, number, text; std::getline(listing, text);) {
    std::istringstream parts(text);
    if (!std::getline(parts >> std::ws, count, ':') || !std::getline(parts, number, ':')) continue;
    const int64_t line = std::strtol(number.c_str(), nullptr, 10);
    if (line == 0 && std::getline(parts, text) && text.starts_with("Source:")) {
      const auto own = built_.files.find(fs::absolute(text.substr(7)).lexically_normal());
      file = own == built_.files.end() ? "" : own->second;
    }
    if (line > 0 && !file.empty() && count != "-" && count != "=====")
      (count == "#####" ? idle : ran)[file].insert(line);
  }
  if (ran.empty()) return std::nullopt;
  for (auto& entry : idle)
    std::erase_if(entry.second, [&](int64_t line) { return ran[entry.first].contains(line); });
  std::erase_if(idle, [](const auto& entry) { return entry.second.empty(); });
  return idle;
}

}  // namespace assay::harness
