// HIP's entry points. Most are CUDA's under another name, since the two share their codes and
// flags. HIP has no contexts, so what CUDA leaves to its driver is the runtime's here too.
#include <algorithm>

#include "emulator/cuda/entries.h"

namespace assay::emulator::cuda {
namespace {

/// That of the headers in emulator/hip.
constexpr int hip_version = 60'200'000;

template <class... Arguments>
void pass_to(std::string_view symbol, Arguments... arguments) {
  const ApiStatus status =
      reinterpret_cast<ApiStatus (*)(Arguments...)>(find_entry(symbol))(arguments...);
  require(status == ApiStatus::success, status);
}

/// A literal, as a template's argument.
template <size_t length>
struct Name {
  // NOLINTNEXTLINE(google-explicit-constructor, modernize-avoid-c-arrays)
  constexpr Name(const char (&literal)[length]) : letters(std::to_array(literal)) {}

  std::array<char, length> letters;
};

template <Name symbol, class... Parameters>
void as(Parameters... arguments) {
  pass_to(symbol.letters.data(), arguments...);
}

void initialize_hip(unsigned flags) { require(flags == 0); }

void get_hip_version(int* version) { at(version) = hip_version; }

void get_hip_attribute(int* value, int attribute, int device) {
  static const std::map<int, DeviceAttribute> meanings = {
#define ASSAY_HIP_ATTRIBUTE(name, number, meaning) {number, DeviceAttribute::meaning},
#include "emulator/hip/assay_attributes.inc"
#undef ASSAY_HIP_ATTRIBUTE
  };
  require(meanings.contains(attribute));
  pass_to("cuDeviceGetAttribute", value, meanings.at(attribute), device);
}

const char* error_name(int status) {
  static const std::map<int, const char*> names = {
#define ASSAY_HIP_ERROR(name, code) {code, #name},
#include "emulator/hip/assay_errors.inc"
#undef ASSAY_HIP_ERROR
  };
  return names.at(names.contains(status) ? status : static_cast<int>(ApiStatus::unknown));
}

void launch_cooperative(const void* kernel, Dim3 grid, Dim3 block, void** arguments,
                        unsigned shared_bytes, Stream* stream) {
  pass_to("cudaLaunchCooperativeKernel", kernel, grid, block, arguments, size_t{shared_bytes},
          stream);
}

void suggest_hip_block(int* grid, int* block, const void* kernel, size_t shared_bytes, int limit) {
  pass_to("cuOccupancyMaxPotentialBlockSize", grid, block, kernel, nullptr, shared_bytes, limit);
}

/// Where AMD's compiler would put a bundle of code objects, our build puts PTX.
struct Wrapper {
  uint32_t magic;
  uint32_t version;
  const void* image;
};

CodeLibrary* register_code(const Wrapper* wrapper) {
  return reinterpret_cast<CodeLibrary* (*)(const void*)>(find_entry("__cudaRegisterFatBinary"))(
      wrapper->image);
}

}  // namespace

std::vector<EntryPoint> hip_entries() {
  return {
      unguarded("__hipRegisterFatBinary", register_code),
      unguarded("hipGetErrorName", error_name),
      runtime_call<initialize_hip>("hipInit"),
      runtime_call<get_hip_version>("hipDriverGetVersion hipRuntimeGetVersion"),
      runtime_call<get_hip_attribute>("hipDeviceGetAttribute"),
      runtime_call<launch_cooperative>("hipLaunchCooperativeKernel"),
      runtime_call<suggest_hip_block>("hipOccupancyMaxPotentialBlockSize"),
      runtime_call<as<"cuDeviceGetName", char*, int, int>>("hipDeviceGetName"),
      runtime_call<as<"cuMemcpyHtoD_v2", Address, Address, size_t>>("hipMemcpyHtoD"),
      runtime_call<as<"cuMemcpyDtoH_v2", Address, Address, size_t>>("hipMemcpyDtoH"),
      runtime_call<as<"cuMemcpyDtoD_v2", Address, Address, size_t>>("hipMemcpyDtoD"),
      runtime_call<as<"cuMemcpyHtoDAsync_v2", Address, Address, size_t, Stream*>>(
          "hipMemcpyHtoDAsync"),
      runtime_call<as<"cuMemcpyDtoHAsync_v2", Address, Address, size_t, Stream*>>(
          "hipMemcpyDtoHAsync"),
      runtime_call<as<"cuMemcpyDtoDAsync_v2", Address, Address, size_t, Stream*>>(
          "hipMemcpyDtoDAsync"),
      runtime_call<as<"cuMemsetD8_v2", Address, uint8_t, size_t>>("hipMemsetD8"),
      runtime_call<as<"cuMemsetD32_v2", Address, uint32_t, size_t>>("hipMemsetD32"),
      runtime_call<as<"cuMemsetD8Async", Address, uint8_t, size_t, Stream*>>("hipMemsetD8Async"),
      runtime_call<as<"cuMemsetD32Async", Address, uint32_t, size_t, Stream*>>("hipMemsetD32Async"),
      runtime_call<as<"cuModuleLoadData", LoadedModule**, const void*>>("hipModuleLoadData"),
      runtime_call<as<"cuModuleUnload", LoadedModule*>>("hipModuleUnload"),
      runtime_call<as<"cuModuleGetFunction", ModuleKernel**, LoadedModule*, const char*>>(
          "hipModuleGetFunction"),
      runtime_call<as<"cuLaunchKernel", const void*, unsigned, unsigned, unsigned, unsigned,
                      unsigned, unsigned, unsigned, Stream*, void**, void**>>(
          "hipModuleLaunchKernel"),
  };
}

std::vector<std::pair<std::string, std::string>> hip_synonyms() {
  std::vector<std::pair<std::string, std::string>> all = {{"hipHostMalloc", "cudaHostAlloc"},
                                                          {"hipHostFree", "cudaFreeHost"}};
  for (const std::string name : {"PushCallConfiguration", "PopCallConfiguration",
                                 "RegisterFunction", "RegisterVar", "UnregisterFatBinary"})
    all.emplace_back("__hip" + name, "__cuda" + name);
  // clang-format off
  for (const std::string name : {
      "GetErrorString", "GetLastError", "PeekAtLastError", "GetDeviceCount", "GetDevice",
      "SetDevice", "DeviceSynchronize", "MemGetInfo", "Malloc", "MallocPitch", "MallocAsync",
      "MallocManaged", "HostRegister", "HostUnregister", "HostGetDevicePointer", "MemPrefetchAsync",
      "Free", "FreeAsync", "Memcpy", "MemcpyAsync", "Memcpy2D", "Memcpy2DAsync", "MemcpyToSymbol",
      "MemcpyToSymbolAsync", "MemcpyFromSymbol", "GetSymbolAddress", "Memset", "MemsetAsync",
      "Memset2D", "Memset2DAsync", "StreamCreate", "StreamCreateWithFlags",
      "StreamCreateWithPriority", "StreamDestroy", "StreamSynchronize", "StreamQuery",
      "StreamWaitEvent", "StreamAddCallback", "LaunchHostFunc", "EventCreate",
      "EventCreateWithFlags", "EventDestroy", "EventRecord", "EventSynchronize", "EventQuery",
      "EventElapsedTime", "StreamBeginCapture", "StreamEndCapture", "GraphInstantiate",
      "GraphLaunch", "GraphDestroy", "GraphExecDestroy", "LaunchKernel", "FuncSetAttribute",
      "OccupancyMaxActiveBlocksPerMultiprocessor"})
    // clang-format on
    all.emplace_back("hip" + name, "cuda" + name);
  return all;
}

}  // namespace assay::emulator::cuda
