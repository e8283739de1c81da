// libassay_cuda.so: the one emulated driver behind all the shim libraries in a process.
// It reports to `assay exec` through the journal, or to standard error when there is none.
#include <dlfcn.h>
#include <fmt/core.h>

#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <set>
#include <sstream>

#include "emulator/cuda/entries.h"
#include "emulator/cuda/journal.h"
#include "support/process.h"

namespace assay::emulator::cuda {
namespace {

class Reporter {
 public:
  void observe(Activity activity, bool waited) {
    // As on a GPU, what a kernel printed appears when the host next waits or launches.
    if (waited || !activity.kernels.empty()) print_output();
    output_ += activity.output;
    std::erase_if(activity.notes,
                  [&](const std::string& note) { return !told_.insert(note).second; });
    const bool eventful = !activity.kernels.empty() || !activity.findings.empty() ||
                          !activity.unsupported.empty() || !activity.notes.empty();
    if (!eventful) return;
    if (journal_.empty()) return print_problems(activity);
    if (append_to_journal(journal_, activity, driver().settings.compute_capability)) return;
    print_problems(activity);
    std::fprintf(stderr, "assay: cannot write %s, so this run cannot be checked\n",
                 journal_.c_str());
    std::abort();
  }

 private:
  void print_output() {
    if (output_.empty()) return;
    // A failed assertion ends its kernel, so its line is the last. A GPU sends it to stderr.
    const size_t assertion = output_.rfind("] Assertion `");
    const size_t printed =
        assertion == std::string::npos ? output_.size() : output_.rfind('\n', assertion) + 1;
    std::fwrite(output_.data(), 1, printed, stdout);
    std::fflush(stdout);
    std::fwrite(output_.data() + printed, 1, output_.size() - printed, stderr);
    output_.clear();
  }

  static void print_problems(const Activity& activity) {
    for (const Fault& finding : activity.findings) {
      std::fprintf(stderr, "assay: %s\n", finding.message.c_str());
    }
    for (const UnsupportedFeature& lack : activity.unsupported) {
      std::fprintf(stderr, "assay: unsupported: %s\n", lack.message.c_str());
    }
  }

  std::string journal_ = environment(journal_variable);
  std::string output_;
  std::set<std::string> told_;
};

uint64_t number_in(const char* variable) {
  return std::strtoull(environment(variable).c_str(), nullptr, 10);
}

void* open_shim_driver() {
  Dl_info self{};
  ::dladdr(reinterpret_cast<void*>(&number_in), &self);
  const auto path = std::filesystem::path(self.dli_fname).replace_filename("libcuda.so.1");
  return ::dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
}

bool start_hosting() {
  DriverState& state = driver();
  const auto capability = static_cast<int>(number_in(capability_variable));
  if (capability != 0) state.settings.compute_capability = capability;
  state.settings.seed = number_in(seed_variable);
  std::istringstream waivers(environment(waivers_variable));
  for (std::string line; std::getline(waivers, line);)
    state.settings.waivers.push_back(parse_waiver(line));
  state.hosting = {.observe =
                       [reporter = Reporter()](Activity activity, bool waited) mutable {
                         reporter.observe(std::move(activity), waited);
                       },
                   .exported =
                       [library = open_shim_driver()](const std::string& symbol) {
                         return library != nullptr ? ::dlsym(library, symbol.c_str()) : nullptr;
                       },
                   .target_is_fixed = capability != 0,
                   .skips_repeats = true};
  return true;
}

[[maybe_unused]] const bool hosting_started = start_hosting();

}  // namespace

extern "C" [[gnu::visibility("default")]] void* assay_cuda_resolve(const char* symbol) {
  return resolve(symbol);
}

}  // namespace assay::emulator::cuda
