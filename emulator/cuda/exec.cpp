#include "emulator/cuda/exec.h"

#include <dlfcn.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <csignal>
#include <filesystem>
#include <map>
#include <system_error>

#include "emulator/cuda/journal.h"
#include "emulator/device.h"
#include "support/error.h"
#include "support/files.h"
#include "support/installation.h"
#include "support/process.h"
#include "support/text.h"

namespace assay::emulator {
namespace {

namespace fs = std::filesystem;

constexpr std::array known_capabilities{70, 72, 75, 80, 86, 87, 89, 90, 100, 103, 110, 120, 121};

int capability_of(const std::string& target) {
  std::vector<std::string> names;
  for (const int capability : known_capabilities) {
    const std::string& name = names.emplace_back(fmt::format("sm_{}", capability));
    if (target == name || (capability >= 90 && (target == name + "a" || target == name + "f"))) {
      return capability;
    }
  }
  fail("cannot emulate '{}'; the targets are {}", printable(target), join(names));
}

/// For builds, if it is not on the path. PyTorch goes by CUDA_HOME.
void offer_nvcc(Environment& environment) {
  const std::optional<std::string> nvcc = find_nvcc();
  if (!nvcc || find_program("nvcc")) return;
  const fs::path programs = fs::absolute(*nvcc).parent_path();
  environment.put_first("PATH", programs);
  environment.put_first("LIBRARY_PATH", programs.parent_path() / "lib");
  if (assay::environment("CUDA_HOME").empty()) environment.set("CUDA_HOME", programs.parent_path());
}

void add_flags(Environment& environment, const char* variable, const std::string& flags) {
  const std::string given = assay::environment(variable);
  if (!given.ends_with(flags))
    environment.set(variable, given.empty() ? flags : given + ' ' + flags);
}

std::atomic<pid_t> running_program;
std::atomic<bool> was_interrupted;

/// Passes on the signals that would end us. A terminal sends its own to the program too.
class SignalRelay {
 public:
  SignalRelay() {
    struct sigaction relay {};
    relay.sa_flags = SA_SIGINFO;
    relay.sa_sigaction = [](int number, siginfo_t* info, void*) {
      const pid_t program = running_program;
      was_interrupted = true;
      if (program != 0 && info->si_code != SI_KERNEL) ::kill(program, number);
    };
    for (auto& [number, before] : before_) {
      ::sigaction(number, nullptr, &before);
      if (before.sa_handler != SIG_IGN) ::sigaction(number, &relay, nullptr);
    }
  }
  ~SignalRelay() {
    running_program = 0;
    for (const auto& [number, before] : before_) ::sigaction(number, &before, nullptr);
  }
  SignalRelay(const SignalRelay&) = delete;
  SignalRelay& operator=(const SignalRelay&) = delete;

 private:
  std::map<int, struct sigaction> before_{{SIGINT, {}}, {SIGQUIT, {}}, {SIGTERM, {}}};
};

/// Returns the status that waitpid gives.
int run_to_end(const std::vector<std::string>& command, const Environment& environment,
               bool output_to_error) {
  const SignalRelay relay;
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  if (output_to_error) posix_spawn_file_actions_adddup2(&actions, STDERR_FILENO, STDOUT_FILENO);
  pid_t program = 0;
  const int code =
      ::posix_spawnp(&program, command[0].c_str(), &actions, nullptr, pointers_to(command).data(),
                     pointers_to(environment.entries()).data());
  posix_spawn_file_actions_destroy(&actions);
  if (code != 0) fail("cannot run {}: {}", command[0], std::generic_category().message(code));
  running_program = program;
  int status = 0;
  while (::waitpid(program, &status, 0) < 0) {
    if (errno != EINTR)
      fail("cannot wait for {}: {}", command[0], std::generic_category().message(errno));
  }
  return status;
}

}  // namespace

std::string shim_directory() {
  // Above bin/, lib/ or lib/ARCHITECTURE/ once installed, and likewise in the build tree.
  fs::path root = file_holding(reinterpret_cast<const void*>(&capability_of));
  for (int level = 0; level < 4; ++level) {
    root = root.parent_path();
    const fs::path directory = root / ASSAY_SHIM_DIRECTORY;
    if (fs::exists(directory / "libcuda.so.1")) return directory;
  }
  fail("cannot find the emulator's CUDA libraries, which belong in {} beside assay's bin",
       ASSAY_SHIM_DIRECTORY);
}

void put_shims_in_place(Environment& environment, const TemporaryDirectory& scratch) {
  constexpr const char* separators = " :;";
  std::string directory = shim_directory();
  if (directory.find_first_of(separators) != std::string::npos) {
    fs::create_directory_symlink(directory, scratch.file("libraries"));
    directory = fs::absolute(scratch.file("libraries"));
  }
  if (directory.find_first_of(separators) != std::string::npos) {
    fail("{}: the loader cannot use a path with a space or a colon; set TMPDIR", directory);
  }
  // Preloading wins over a program's RPATH. The search path serves dlopen("libcuda.so").
  for (const char* library :
       {"libassay_blas.so.1", "libcuda.so.1", "libcudart.so.12", "libcudart.so.13"}) {
    environment.put_first("LD_PRELOAD", fmt::format("{}/{}", directory, library));
  }
  environment.put_first("LD_LIBRARY_PATH", directory + "/loader");
  environment.put_first("LD_LIBRARY_PATH", directory);
  offer_nvcc(environment);
  // NVIDIA's Python packages have no libcudart.so for a linker to find.
  environment.put_first("LIBRARY_PATH", directory);
  // These come last on nvcc's command line, and so win.
  add_flags(environment, "NVCC_APPEND_FLAGS", "-cudart=shared -lineinfo");
  // CMake links without nvcc.
  add_flags(environment, "LDFLAGS", fmt::format("-L{}/linker", directory));
  // A program built with AddressSanitizer would otherwise refuse any preloaded library.
  environment.put_first("ASAN_OPTIONS", "verify_asan_link_order=0");
#ifdef __SANITIZE_ADDRESS__
  // Our libraries are instrumented, and the program's own leaks are not our concern.
  environment.put_first("LD_PRELOAD", file_holding(::dlsym(RTLD_DEFAULT, "__asan_init")));
  environment.put_first("ASAN_OPTIONS", "detect_leaks=0:handle_segv=0");
#endif
}

ExecResult exec(const std::vector<std::string>& command, const ExecOptions& options) {
  if (command.empty()) fail("no program to run");
  const int capability = options.target.empty() ? 0 : capability_of(options.target);
  parse_waivers(options.waivers);
  const TemporaryDirectory scratch;
  const std::string journal = fs::absolute(scratch.file("journal"));
  write_file(journal, {});

  Environment environment;
  put_shims_in_place(environment, scratch);
  environment.set(cuda::journal_variable, journal);
  environment.set(cuda::capability_variable, std::to_string(capability));
  environment.set(cuda::seed_variable, std::to_string(options.seed));
  environment.set(cuda::waivers_variable, join(options.waivers, "\n"));
  const int status = run_to_end(command, environment, options.output_to_error);

  ExecResult result = cuda::read_journal(journal);
  result.was_interrupted = was_interrupted.exchange(false);
  if (WIFSIGNALED(status)) result.signal = WTERMSIG(status);
  result.status = WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
  if (result.target.empty()) {
    result.target =
        fmt::format("sm_{}", capability != 0 ? capability : DeviceSettings{}.compute_capability);
  }
  if (result.kernels == 0) result.notes.emplace_back("no kernel ran, so none was checked");
  return result;
}

}  // namespace assay::emulator
