#include "support/installation.h"

#include <dlfcn.h>
#include <link.h>

#include <filesystem>

#include "support/process.h"

namespace assay {
namespace {

/// The Python package, the build tree or the prefix: what holds bin/assay.
std::filesystem::path own_root() {
  const std::filesystem::path folder =
      std::filesystem::path(file_holding(reinterpret_cast<const void*>(&own_root))).parent_path();
  if (folder.filename() == "bin") return folder.parent_path();
  return folder.parent_path().filename() == "python" ? folder.parent_path().parent_path() : folder;
}

bool is_python_package(const std::filesystem::path& root) {
  std::error_code unseen;
  return std::filesystem::exists(root / "__init__.py", unseen);
}

std::optional<std::string> first_program(const char* variable, std::vector<std::string> names) {
  if (const std::string chosen = environment(variable); !chosen.empty()) names = {chosen};
  for (const std::string& name : names) {
    if (auto path = find_program(name)) return path;
  }
  return std::nullopt;
}

}  // namespace

std::string file_holding(const void* address) {
  Dl_info info{};
  link_map* map = nullptr;
  const bool found =
      ::dladdr1(address, &info, reinterpret_cast<void**>(&map), RTLD_DL_LINKMAP) != 0;
  std::error_code unknown;
  return std::filesystem::canonical(found && *map->l_name != '\0' ? map->l_name : "/proc/self/exe",
                                    unknown);
}

std::vector<std::string> packaged_toolkits() {
  const std::filesystem::path root = own_root();
  if (is_python_package(root)) return {root.parent_path() / "nvidia/cu13"};
  return {root / "nvrtc/nvidia/cu13", root / "nvcc/nvidia/cu13"};
}

std::optional<std::string> find_z3() {
  std::vector<std::string> names = {"z3"};
  // The package is in lib/pythonX.Y/site-packages.
  if (const std::filesystem::path root = own_root(); is_python_package(root))
    names.push_back((root / "../../../../bin/z3").lexically_normal());
  return first_program("ASSAY_Z3", names);
}

std::optional<std::string> find_nvcc() {
  std::vector<std::string> names = {"nvcc",
                                    environment("CUDA_HOME", "/usr/local/cuda") + "/bin/nvcc"};
  for (const std::string& toolkit : packaged_toolkits()) names.push_back(toolkit + "/bin/nvcc");
  return first_program("ASSAY_NVCC", names);
}

}  // namespace assay
