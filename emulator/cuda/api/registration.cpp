// The calls that nvcc writes into a program, to tell the runtime of its device code before main.
// Nothing is loaded until a kernel or a variable is first used.
#include <dlfcn.h>

#include <filesystem>

#include "emulator/cuda/api/modules.h"
#include "emulator/cuda/binaries/images.h"
#include "emulator/cuda/entries.h"

namespace assay::emulator::cuda {
namespace {

std::string name_of_file_holding(const void* address) {
  Dl_info found{};
  const bool known = ::dladdr(address, &found) != 0 && found.dli_fname != nullptr;
  return known ? std::filesystem::path(found.dli_fname).filename() : "module";
}

CodeLibrary* register_fat_binary(const void* wrapper) {
  CodeLibrary* library = nullptr;
  // The loader's lock is not to be taken under ours, which constructors take under it.
  const std::string name = name_of_file_holding(wrapper);
  run_call(Precondition::any_time, [&] {
    library = driver().libraries.make(name, images_at(wrapper));
    meet_needs_of(*library);
  });
  return library;
}

void end_registration() {}

void register_function(CodeLibrary* library, const void* stub, const char* /*again*/,
                       const char* name) {
  driver().stubs.try_emplace(stub, Symbol{&driver().libraries.get(library), name});
}

void register_variable(CodeLibrary* library, const void* shadow, const char* /*again*/,
                       const char* name) {
  driver().shadows.try_emplace(shadow, Symbol{&driver().libraries.get(library), name});
}

void register_managed_variable(CodeLibrary* library, void** pointer, const char* /*again*/,
                               const char* name) {
  driver().libraries.get(library).managed_pointers[pointer] = name;
}

/// Runs before the host first touches a managed variable.
bool point_at_managed_variables(CodeLibrary* library) {
  const ApiStatus status = run_call(Precondition::runtime, [&] {
    const LoadedModule& module = module_of(driver().libraries.get(library));
    for (const auto& [pointer, name] : library->managed_pointers) {
      const Address address = variable_of(module, name).address;
      *pointer = pointer_to(address);
      driver().shadows.insert_or_assign(*pointer, Symbol{library, name});
    }
  });
  return status == ApiStatus::success;
}

void get_kernel(Symbol** kernel, const void* stub) {
  const auto found = driver().stubs.find(stub);
  require(found != driver().stubs.end(), ApiStatus::invalid_device_function);
  at(kernel) = &library_kernel(*found->second.library, found->second.name);
}

void get_symbol_address(Address* address, const void* shadow) {
  at(address) = symbol_from(shadow).address;
}

void get_symbol_size(size_t* bytes, const void* shadow) { at(bytes) = symbol_from(shadow).bytes; }

}  // namespace

std::vector<EntryPoint> registration_entries() {
  return {
      unguarded("__cudaRegisterFatBinary", register_fat_binary),
      unguarded("__cudaRegisterFatBinaryEnd", end_registration),
      unguarded("__cudaInitModule", point_at_managed_variables),
      runtime_call<unload_library, Precondition::any_time>("__cudaUnregisterFatBinary"),
      runtime_call<register_function, Precondition::any_time>("__cudaRegisterFunction"),
      runtime_call<register_variable, Precondition::any_time>("__cudaRegisterVar"),
      runtime_call<register_managed_variable, Precondition::any_time>("__cudaRegisterManagedVar"),
      runtime_call<get_kernel>("__cudaGetKernel cudaGetKernel"),
      runtime_call<get_symbol_address>("cudaGetSymbolAddress"),
      runtime_call<get_symbol_size>("cudaGetSymbolSize"),
  };
}

}  // namespace assay::emulator::cuda
