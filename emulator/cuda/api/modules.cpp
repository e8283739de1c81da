#include "emulator/cuda/api/modules.h"

#include <algorithm>
#include <filesystem>

#include "emulator/cuda/api/streams.h"
#include "emulator/cuda/binaries/cubin.h"
#include "emulator/cuda/binaries/images.h"
#include "emulator/cuda/binaries/link.h"
#include "emulator/cuda/entries.h"
#include "support/error.h"
#include "support/files.h"
#include "support/text.h"

namespace assay::emulator::cuda {
namespace {

/// The real driver might take what we cannot read, and a program may ignore the code and go on
/// without its kernels. So the refusal is recorded too.
template <class Action>
auto refusing(ApiStatus status, Action action) {
  try {
    return action();
  } catch (const Error& error) {
    lack(fmt::format("device code was refused: {}", error.what()), status);
  }
}

std::vector<Architecture> architectures_of(std::string_view image) {
  return refusing(ApiStatus::invalid_image, [&] { return ptx_architectures(image); });
}

struct Choice {
  std::string ptx;
  int architecture = 0;
};

/// The newest PTX that the device can run, as the driver's own compiler would choose.
Choice choose_ptx(const std::string& name, std::string_view image) {
  const int capability = current_settings().compute_capability;
  const std::vector<Architecture> offered = architectures_of(image);
  const auto runs = [&](const Architecture& target) { return target.runs_on(capability); };
  if (std::ranges::none_of(offered, runs)) {
    const std::optional<std::string> kept = refusing(ApiStatus::invalid_image, [&] {
      const std::optional<std::string> cubin = machine_code_for(image, capability);
      return cubin && cubin != image ? ptx_in(*cubin) : std::nullopt;
    });
    if (kept) return choose_ptx(name, *kept);
  }
  if (offered.empty()) {
    lack(fmt::format("{} holds machine code but no PTX; build it with `-lineinfo` or `-arch=sm_80`",
                     name),
         ApiStatus::no_binary);
  }
  const auto best = std::ranges::max_element(offered, {}, [&](const Architecture& architecture) {
    return std::tuple(architecture.runs_on(capability), architecture.number, architecture.reach);
  });
  if (!best->runs_on(capability)) {
    lack(fmt::format("{} holds no PTX that runs on sm_{}; try `--target sm_{}`", name, capability,
                     best->number),
         ApiStatus::no_binary);
  }
  const auto index = static_cast<size_t>(best - offered.begin());
  return {refusing(ApiStatus::invalid_image, [&] { return ptx_text(image, index); }), best->number};
}

/// The parts of a linked program hold only drafts of its machine code.
std::map<std::string, Resources> resources_of(const CodeLibrary& library) {
  if (library.images.size() != 1) return {};
  const auto cubin = machine_code_for(library.images[0], current_settings().compute_capability);
  return cubin ? resources_in(*cubin) : std::map<std::string, Resources>{};
}

LoadedModule& load(const CodeLibrary& library) {
  Context& context = current();
  meet_needs_of(library);
  std::vector<std::string> texts;
  int architecture = 0;
  for (const std::string_view image : library.images) {
    Choice choice = choose_ptx(library.name, library.ptx.empty() ? image : library.ptx);
    architecture = std::max(architecture, choice.architecture);
    texts.push_back(std::move(choice.ptx));
  }
  const auto resources = refusing(ApiStatus::invalid_image, [&] { return resources_of(library); });
  const bool triggers = std::ranges::any_of(texts, [](const std::string& text) {
    return text.find("launch_dependents") != std::string::npos;
  });
  const Module module = refusing(ApiStatus::invalid_ptx, [&] {
    return context.device->load(link_ptx(texts), library.name + ".ptx");
  });
  for (const auto& [symbol, needs] : resources)
    context.device->set_resources(module, symbol, needs);
  return *driver().modules.make(&context, nullptr, module, architecture, triggers);
}

void unload(LoadedModule* handle) {
  const LoadedModule& module = driver().modules.get(handle);
  for (const auto& entry : module.kernels) driver().kernels.erase(entry.second);
  if (module.library != nullptr) module.library->modules.erase(module.context);
  finish(*module.context);
  module.context->repeats = {};
  module.context->device->unload(module.module);
  driver().modules.erase(handle);
  driver().waited = true;
}

ModuleKernel& kernel_of(LoadedModule& module, const std::string& name) {
  if (const auto known = module.kernels.find(name); known != module.kernels.end()) {
    return *known->second;
  }
  const PtxKernel* kernel = refusing(
      ApiStatus::invalid_ptx, [&] { return module.context->device->kernel(module.module, name); });
  require(kernel != nullptr, ApiStatus::not_found);
  return *(module.kernels[name] = driver().kernels.make(&module, kernel));
}

/// The program need not keep the images.
CodeLibrary with_copies(std::string name, const std::vector<std::string_view>& images) {
  const auto copies = std::make_shared<std::vector<std::string>>(images.begin(), images.end());
  return {std::move(name),
          {copies->begin(), copies->end()},
          copies,
          std::exchange(ptx_of_next_cubin(), {})};
}

CodeLibrary from_memory(const void* image) {
  require(image != nullptr);
  return with_copies("module", images_at(image));
}

CodeLibrary from_file(const char* path) {
  const std::filesystem::path file = &at(path);
  try {
    return with_copies(file.stem(), {read_file(file, size_t{1} << 30)});
  } catch (const Error&) {
    throw ApiFailure{ApiStatus::file_not_found};
  }
}

void load_data(LoadedModule** module, const void* image) { at(module) = &load(from_memory(image)); }

void load_file(LoadedModule** module, const char* path) { at(module) = &load(from_file(path)); }

/// The compiler's options change no result, but the caller may want its logs.
void load_data_with_logs(LoadedModule** module, const void* image, unsigned count,
                         const JitOption* options, void** values) {
  const auto write_log = [&](JitOption buffer, JitOption size, const std::string& text) {
    const JitOption* end = options + count;
    const JitOption* buffer_at = std::find(options, end, buffer);
    const JitOption* size_at = std::find(options, end, size);
    if (buffer_at == end || size_at == end) return;
    auto* log = static_cast<char*>(values[buffer_at - options]);
    void*& room = values[size_at - options];
    const auto bytes = static_cast<unsigned>(reinterpret_cast<uintptr_t>(room));
    if (log == nullptr || bytes == 0) return;
    const size_t length = text.copy(log, bytes - 1);
    log[length] = '\0';
    room = pointer_to(length);
  };
  write_log(JitOption::info_log, JitOption::info_log_size, "");
  try {
    load_data(module, image);
  } catch (const ApiFailure&) {
    const std::vector<UnsupportedFeature>& refusals = current_activity().unsupported;
    write_log(JitOption::error_log, JitOption::error_log_size,
              refusals.empty() ? "" : refusals.back().message);
    throw;
  }
  write_log(JitOption::error_log, JitOption::error_log_size, "");
}

void get_function(ModuleKernel** function, LoadedModule* module, const char* name) {
  at(function) = &kernel_of(driver().modules.get(module), &at(name));
}

std::vector<std::string> names_in(const LoadedModule& module) {
  return module.context->device->kernel_names(module.module);
}

void count_functions(unsigned* count, LoadedModule* module) {
  at(count) = names_in(driver().modules.get(module)).size();
}

void list_functions(ModuleKernel** functions, unsigned room, LoadedModule* module) {
  const std::vector<std::string> names = names_in(driver().modules.get(module));
  for (size_t index = 0; index < std::min<size_t>(room, names.size()); ++index) {
    get_function(functions + index, module, names[index].c_str());
  }
}

void get_global(Address* address, size_t* bytes, LoadedModule* module, const char* name) {
  const Allocation variable = variable_of(driver().modules.get(module), &at(name));
  offer(address, variable.address);
  offer(bytes, variable.bytes);
}

void get_loading_mode(int* mode) {
  constexpr int lazy = 2;
  at(mode) = lazy;
}

void load_library_data(CodeLibrary** library, const void* image) {
  at(library) = driver().libraries.make(from_memory(image));
}

void load_library_file(CodeLibrary** library, const char* path) {
  at(library) = driver().libraries.make(from_file(path));
}

void get_library_module(LoadedModule** module, CodeLibrary* library) {
  at(module) = &module_of(driver().libraries.get(library));
}

/// A library needs no context, but only a device can read PTX. This lends it the primary one.
std::vector<std::string> names_in(CodeLibrary* handle) {
  const TemporaryContext context;
  return names_in(module_of(driver().libraries.get(handle)));
}

void get_library_kernel(Symbol** kernel, CodeLibrary* library, const char* name) {
  require(contains(names_in(library), std::string(&at(name))), ApiStatus::not_found);
  at(kernel) = &library_kernel(*library, name);
}

void count_library_kernels(unsigned* count, CodeLibrary* library) {
  at(count) = names_in(library).size();
}

void list_library_kernels(Symbol** kernels, unsigned room, CodeLibrary* library) {
  const std::vector<std::string> names = names_in(library);
  for (size_t index = 0; index < std::min<size_t>(room, names.size()); ++index) {
    at(kernels + index) = &library_kernel(*library, names[index]);
  }
}

void get_library_global(Address* address, size_t* bytes, CodeLibrary* library, const char* name) {
  get_global(address, bytes, &module_of(driver().libraries.get(library)), name);
}

}  // namespace

std::string& ptx_of_next_cubin() {
  thread_local std::string ptx;
  return ptx;
}

void meet_needs_of(const CodeLibrary& library) {
  if (!driver().hosting || driver().hosting->target_is_fixed) return;
  int& capability = current_settings().compute_capability;
  for (const std::string_view image : library.images) {
    const std::vector<Architecture> offered = architectures_of(image);
    const auto runs = [&](const Architecture& target) { return target.runs_on(capability); };
    if (offered.empty() || std::ranges::any_of(offered, runs)) continue;
    // PyTorch's libraries, and others, carry PTX only for GPUs that are newer than all they know.
    if (!image.starts_with("\177ELF") &&
        refusing(ApiStatus::invalid_image, [&] { return machine_code_for(image, capability); }))
      continue;
    capability = std::max(capability, std::ranges::min(offered, {}, &Architecture::number).number);
  }
  driver().settings.compute_capability = capability;
}

LoadedModule& module_of(CodeLibrary& library) {
  Context* context = &current();
  if (!library.modules.contains(context)) {
    LoadedModule& module = load(library);
    module.library = &library;
    library.modules[context] = &module;
  }
  return *library.modules[context];
}

void unload_library(CodeLibrary* library) {
  DriverState& state = driver();
  while (!state.libraries.get(library).modules.empty()) unload(library->modules.begin()->second);
  for (const auto& entry : library->kernels) state.library_kernels.erase(entry.second);
  const auto belongs = [&](const auto& entry) { return entry.second.library == library; };
  std::erase_if(state.stubs, belongs);
  std::erase_if(state.shadows, belongs);
  state.libraries.erase(library);
}

Symbol& library_kernel(CodeLibrary& library, const std::string& name) {
  Symbol*& kernel = library.kernels[name];
  if (kernel == nullptr) kernel = driver().library_kernels.make(&library, name);
  return *kernel;
}

ModuleKernel& kernel_from(const void* handle, ApiStatus otherwise) {
  const DriverState& state = driver();
  if (ModuleKernel* kernel = state.kernels.find(handle)) return *kernel;
  const auto stub = state.stubs.find(handle);
  const Symbol& kernel =
      stub != state.stubs.end() ? stub->second : state.library_kernels.get(handle, otherwise);
  return kernel_of(module_of(*kernel.library), kernel.name);
}

Allocation variable_of(const LoadedModule& module, const std::string& name) {
  const std::optional<Allocation> variable = module.context->device->variable(module.module, name);
  if (!variable) throw ApiFailure{ApiStatus::not_found};
  return *variable;
}

Allocation symbol_from(const void* shadow) {
  const auto found = driver().shadows.find(shadow);
  require(found != driver().shadows.end(), ApiStatus::invalid_symbol);
  return variable_of(module_of(*found->second.library), found->second.name);
}

std::vector<EntryPoint> module_entries() {
  return {
      driver_call<load_file>("cuModuleLoad"),
      driver_call<load_data>("cuModuleLoadData cuModuleLoadFatBinary"),
      driver_call<load_data_with_logs>("cuModuleLoadDataEx"),
      driver_call<unload>("cuModuleUnload"),
      driver_call<get_function>("cuModuleGetFunction"),
      driver_call<count_functions>("cuModuleGetFunctionCount"),
      driver_call<list_functions>("cuModuleEnumerateFunctions"),
      driver_call<get_global>("cuModuleGetGlobal_v2"),
      driver_call<get_loading_mode>("cuModuleGetLoadingMode"),
      driver_call<load_library_data>("cuLibraryLoadData"),
      driver_call<load_library_file>("cuLibraryLoadFromFile"),
      driver_call<unload_library>("cuLibraryUnload"),
      driver_call<get_library_module>("cuLibraryGetModule"),
      driver_call<get_library_kernel>("cuLibraryGetKernel"),
      driver_call<count_library_kernels>("cuLibraryGetKernelCount"),
      driver_call<list_library_kernels>("cuLibraryEnumerateKernels"),
      driver_call<get_library_global>("cuLibraryGetGlobal cuLibraryGetManaged"),

      runtime_call<load_library_data>("cudaLibraryLoadData"),
      runtime_call<load_library_file>("cudaLibraryLoadFromFile"),
      runtime_call<unload_library>("cudaLibraryUnload"),
      runtime_call<get_library_kernel>("cudaLibraryGetKernel"),
      runtime_call<count_library_kernels>("cudaLibraryGetKernelCount"),
      runtime_call<list_library_kernels>("cudaLibraryEnumerateKernels"),
      runtime_call<get_library_global>("cudaLibraryGetGlobal cudaLibraryGetManaged"),
  };
}

}  // namespace assay::emulator::cuda
