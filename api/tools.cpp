#include "api/tools.h"

#include "support/installation.h"
#include "support/text.h"
#include "validation/toolchains/compiler.h"

namespace assay {
namespace {

/// Its version, if assay's Python has it.
std::string python_package(const std::string& name) {
  const auto python = find_program(environment("ASSAY_PYTHON", "python3"));
  if (!python) return "";
  const ProcessResult result = run_process(
      {*python, "-c", "import sys, importlib.metadata as m; print(m.version(sys.argv[1]), end='')",
       name},
      60);
  return result.status == 0 ? printable(result.output) : "";
}

}  // namespace

std::vector<ToolRecord> survey_tools(const std::vector<BackendRecord>& backends) {
  using harness::Compiler;
  using harness::Language;
  std::string nvrtc;
  for (const BackendRecord& backend : backends) {
    if (backend.capabilities.backend == "cuda" && !backend.capabilities.unavailable)
      nvrtc = backend.toolchain;
  }
  const std::string extra = "install the wheel with its extra [cuda], or in a checkout ./dev ";
  return {{"C++ compiler", "cpu kernels, and nvcc", Compiler::find(Language::cpp).value_or(""),
           "install g++"},
          {"z3", "all generated kernels", find_z3().value_or(""), "pip install z3-solver"},
          {"NVRTC", "the cuda and hip backends", nvrtc, extra + "nvrtc"},
          {"nvcc", ".cu kernels and extensions", find_nvcc().value_or(""), extra + "nvcc"},
          {"Clang 17", ".hip kernels", Compiler::find(Language::hip).value_or(""),
           "install it or a later one, or set ASSAY_CLANG"},
          {"PyTorch", "tasks, and Triton's kernels", python_package("torch"),
           "pip install torch, or set ASSAY_PYTHON"}};
}

}  // namespace assay
