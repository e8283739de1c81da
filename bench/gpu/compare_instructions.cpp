// Runs each form of instruction on the GPU and on the emulator, and reports where they differ.
// Exits 0 if they agree, 1 if they do not, and 3 if there is no GPU.
#include <sys/mman.h>
#include <unistd.h>

#include <CLI/CLI.hpp>
#include <cstring>

#include "bench/gpu/driver.h"
#include "bench/gpu/forms.h"
#include "emulator/cuda/embedded.h"
#include "support/files.h"
#include "support/hash.h"
#include "support/process.h"
#include "support/text.h"

namespace assay::bench {
namespace {

using Values = std::vector<uint64_t>;

struct Options {
  std::string only;
  size_t cases = 4096;
  uint64_t seed = 0;
  bool self_test = false;
  int print_ptx = 0;
  std::pair<std::string, std::string> plant;
  std::string save;
  std::string load;
};

/// A GPU, or the results that one gave.
struct Device {
  std::string name;
  int capability = 0;
  std::function<Values(const Form&, const std::string& ptx, const Values& operands)> run;
};

/// One side of the comparison.
class Runner {
 public:
  /// The emulator is given the capability to play.
  explicit Runner(Library driver, std::optional<int> emulated = std::nullopt)
      : driver_(std::move(driver)), emulated_(emulated) {}

  Values run(const Form& form, const std::string& ptx, const Values& operands) {
    if (context_ == nullptr) driver_.call("cuCtxCreate_v2", &context_, 0U, 0);
    if (emulated_) emulator::device_of(context_).settings().compute_capability = *emulated_;
    driver_.call("cuCtxSetCurrent", context_);
    std::string problem;
    Values results;
    try {
      results = launch(form, ptx, operands);
    } catch (const Error& error) {
      problem = error.what();
    }
    if (emulated_) {
      const emulator::Activity activity = emulator::take_activity(context_);
      if (!activity.findings.empty()) problem = activity.findings[0].message;
      if (!activity.unsupported.empty()) problem = activity.unsupported[0].message;
    }
    if (problem.empty()) return results;
    fail("on the {}: {}", emulated_ ? "emulator" : "device", problem);
  }

 private:
  [[nodiscard]] Values launch(const Form& form, const std::string& ptx,
                              const Values& operands) const {
    const size_t cases = operands.size() / form.operands.size();
    Values results(cases * form.results.size());
    const std::array<size_t, 3> bytes{8 * operands.size(), 8 * results.size(),
                                      cases * scratch_bytes_for_thread};
    std::array<uint64_t, 3> buffers{};
    std::array<void*, 4> arguments{};
    for (size_t index = 0; index < buffers.size(); ++index) {
      driver_.call("cuMemAlloc_v2", &buffers[index], bytes[index]);
      driver_.call("cuMemsetD8_v2", buffers[index], uint8_t{0}, bytes[index]);
      arguments[index] = &buffers[index];
    }
    alignas(64) std::array<uint64_t, 16> map{};
    arguments.back() = map.data();
    if (const std::optional<MapOfOperands>& wanted = form.setting.map) {
      const std::array<uint64_t, 2> sizes = {128, bytes[0] / 512};
      const std::array<uint32_t, 2> box = {wanted->box_words, 256 / wanted->box_words};
      const std::array<uint32_t, 2> steps = {1, 1};
      const uint64_t stride = 512;
      driver_.call("cuTensorMapEncodeTiled", map.data(), wanted->type, 2U, buffers[0], sizes.data(),
                   &stride, box.data(), steps.data(), 0, wanted->swizzle, 0, wanted->fill);
    }
    const unsigned threads = form.setting.threads;
    void* module = nullptr;
    void* function = nullptr;
    driver_.call("cuMemcpyHtoD_v2", buffers[0], operands.data(), bytes[0]);
    driver_.call("cuModuleLoadData", &module, ptx.c_str());
    driver_.call("cuModuleGetFunction", &function, module, "form_0");
    driver_.call("cuLaunchKernel", function, static_cast<unsigned>(cases / threads), 1U, 1U,
                 threads, 1U, 1U, 0U, nullptr, arguments.data(), nullptr);
    driver_.call("cuMemcpyDtoH_v2", results.data(), buffers[1], bytes[1]);
    driver_.call("cuModuleUnload", module);
    for (const uint64_t buffer : buffers) driver_.call("cuMemFree_v2", buffer);
    return results;
  }

  Library driver_;
  std::optional<int> emulated_;
  void* context_ = nullptr;
};

Values operands_for(const Form& form, const Options& options) {
  Random random(options.seed);
  Values values;
  const size_t unit = size_t{form.setting.threads} * (form.setting.in_pairs ? 2 : 1);
  for (size_t number = 0; number < (options.cases + unit - 1) / unit * unit; ++number) {
    for (size_t position = 0; position < form.operands.size(); ++position) {
      values.push_back(value_for(form.operands[position], position, number, random));
    }
  }
  return values;
}

/// Prints a line unless every bit is the same. Returns whether the form passed.
bool report(const Form& form, const Values& operands, const Values& device,
            const Values& emulator) {
  size_t results = 0;
  size_t bits = 0;
  size_t payloads = 0;
  size_t worst = 0;
  double share = 0;
  for (size_t index = 0; index < device.size(); ++index) {
    const Difference found = difference(form.results[index % form.results.size()], device[index],
                                        emulator[index], form.tolerance);
    results += found.bits != 0 ? 1 : 0;
    bits += found.bits;
    payloads += found.nan_payloads ? 1 : 0;
    if (found.share > share) worst = index;
    share = std::max(share, found.share);
  }
  if (results == 0 && payloads == 0) return true;
  const bool passed = share <= 1;
  std::string line = fmt::format("{} {}: {} of {} results differ, in {}", passed ? "ok  " : "FAIL",
                                 form.name, results, device.size(), counted(bits, "bit"));
  if (!form.tolerance.is_exact())
    line += fmt::format("; at most {:.3g} of the allowed error", share);
  if (payloads > 0) line += fmt::format("; {} other NaN payloads", payloads);
  if (!passed) {
    const size_t count = form.operands.size();
    const auto given = std::span(operands).subspan(worst / form.results.size() * count, count);
    const auto hexadecimal = [](uint64_t value) { return fmt::format("{:#x}", value); };
    line += fmt::format("; for {} the device gave {:#x} and the emulator {:#x}",
                        join(given, ", ", hexadecimal), device[worst], emulator[worst]);
  }
  fmt::print("{}\n", line);
  std::fflush(stdout);
  return passed;
}

constexpr size_t most_saved_bytes = size_t{1} << 32;

std::string_view bytes_of(const Values& values) {
  return {reinterpret_cast<const char*>(values.data()), values.size() * sizeof values[0]};
}

/// Named by all that went into the results, so a changed form finds none.
std::string results_file(const std::string& folder, const std::string& ptx,
                         const Values& operands) {
  return folder + '/' + digest({ptx, bytes_of(operands)});
}

Device live_device(const Gpu& gpu, const std::string& save) {
  const std::string name = gpu.name + (gpu.is_shim() ? " (a self-test: no GPU took part)" : "");
  if (!save.empty()) {
    make_directories(save);
    write_file(save + "/device", {fmt::format("{} {}", gpu.capability, name)});
  }
  return {name, gpu.capability,
          [runner = Runner(gpu.driver), save](const Form& form, const std::string& ptx,
                                              const Values& operands) mutable {
            Values results = runner.run(form, ptx, operands);
            if (!save.empty()) write_file(results_file(save, ptx, operands), {bytes_of(results)});
            return results;
          }};
}

Device saved_device(const std::string& folder) {
  const std::string line = read_file(folder + "/device", most_saved_bytes);
  return {"the saved results of " + line.substr(line.find(' ') + 1), std::stoi(line),
          [folder](const Form& form, const std::string& ptx, const Values& operands) {
            const std::string path = results_file(folder, ptx, operands);
            const std::string bytes = read_file(path, most_saved_bytes);
            Values results(operands.size() / form.operands.size() * form.results.size());
            if (bytes.size() != bytes_of(results).size()) fail("{} has the wrong length", path);
            std::memcpy(results.data(), bytes.data(), bytes.size());
            return results;
          }};
}

/// After a fault a GPU refuses all work from that process, so another goes on from here.
struct Progress {
  size_t next = 0;
  size_t failed = 0;
};
constexpr int interrupted = 75;

int compare(std::vector<Form> forms, const Device& device, const Options& options,
            Progress& progress) {
  const size_t too_new =
      std::erase_if(forms, [&](const Form& form) { return !form.runs_on(device.capability); });
  const Library embedded([](const std::string& symbol) { return emulator::driver_entry(symbol); });
  embedded.call("cuInit", 0U);
  Runner emulated(embedded, device.capability);
  size_t& failed = progress.failed;
  while (progress.next < forms.size()) {
    const Form& form = forms[progress.next++];
    const std::string ptx = module_text({form});
    std::string planted = ptx;
    const auto& [old_text, new_text] = options.plant;
    if (const size_t at = ptx.find(old_text); at != std::string::npos) {
      planted.replace(at, old_text.size(), new_text);
    }
    try {
      const Values operands = operands_for(form, options);
      const Values ours = emulated.run(form, ptx, operands);
      if (!report(form, operands, device.run(form, planted, operands), ours)) ++failed;
    } catch (const Error& error) {
      fmt::print("FAIL {}: {}\n", form.name, error.what());
      ++failed;
      return interrupted;
    }
  }
  fmt::print("{} beside {}: {} agree, {} do not, {} need another GPU\n",
             counted(forms.size(), "form"), device.name, forms.size() - failed, failed, too_new);
  return failed > 0 ? 1 : forms.empty() ? not_run : 0;
}

int compare_in_children(const std::function<int(Progress&)>& go_on) {
  void* shared =
      mmap(nullptr, sizeof(Progress), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (shared == MAP_FAILED) fail("out of memory");
  Progress& progress = *new (shared) Progress;
  for (;;) {
    const pid_t child = fork();
    if (child < 0) fail("cannot start a process");
    if (child == 0) return go_on(progress);
    if (const int status = wait_for(child); status != interrupted) return status;
  }
}

int run(int count, char** words) {
  Options options;
  CLI::App app("Compares the emulator with a GPU, instruction by instruction.");
  app.add_option("--only", options.only, "Only the forms whose names hold this");
  app.add_option("--cases", options.cases, "Operand sets for each form")
      ->check(CLI::Range(1, 1 << 24));
  app.add_option("--seed", options.seed);
  app.add_flag("--self-test", options.self_test, "Accept the emulator's libcuda.so.1 as the GPU");
  app.add_option("--plant", options.plant, "Replace one text by another in the GPU's PTX");
  app.add_option("--save", options.save, "Keep the GPU's results in this folder");
  app.add_option("--load", options.load, "Compare with the results in this folder, with no GPU");
  app.add_option("--print-ptx", options.print_ptx,
                 "Print the kernels for a capability, such as 90, and run nothing");
  CLI11_PARSE(app, count, words);

  std::vector<Form> forms = all_forms();
  std::erase_if(
      forms, [&](const Form& form) { return form.name.find(options.only) == std::string::npos; });
  if (forms.empty()) fail("no form's name holds '{}'", options.only);
  if (options.print_ptx > 0) {
    std::erase_if(forms, [&](const Form& form) { return !form.runs_on(options.print_ptx); });
    if (forms.empty()) fail("sm_{} runs none of them", options.print_ptx);
    fmt::print("{}", module_text(forms));
    return 0;
  }
  return compare_in_children([&](Progress& progress) {
    if (!options.load.empty()) return compare(forms, saved_device(options.load), options, progress);
    const std::optional<Gpu> gpu = find_gpu(options.self_test);
    return gpu ? compare(forms, live_device(*gpu, options.save), options, progress) : not_run;
  });
}

}  // namespace
}  // namespace assay::bench

int main(int count, char** words) {
  return assay::bench::exit_status_of([&] { return assay::bench::run(count, words); });
}
