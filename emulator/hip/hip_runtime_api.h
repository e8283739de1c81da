// The functions of HIP's runtime that the emulator has, with the numbers that AMD's headers use.
// The library that stands in for them is libassay_hip.so.
#pragma once

#include <hip/hip_vector_types.h>
#include <stddef.h>

enum hipError_t {
#define ASSAY_HIP_ERROR(name, code) name = code,
#include <hip/assay_errors.inc>
#undef ASSAY_HIP_ERROR
  hipErrorMemoryAllocation = hipErrorOutOfMemory,
  hipErrorInvalidResourceHandle = hipErrorInvalidHandle,
};

enum hipDeviceAttribute_t {
#define ASSAY_HIP_ATTRIBUTE(name, number, meaning) hipDeviceAttribute##name = number,
#include <hip/assay_attributes.inc>
#undef ASSAY_HIP_ATTRIBUTE
};

enum hipMemcpyKind {
  hipMemcpyHostToHost,
  hipMemcpyHostToDevice,
  hipMemcpyDeviceToHost,
  hipMemcpyDeviceToDevice,
  hipMemcpyDefault,
};

enum hipFuncAttribute {
  hipFuncAttributeMaxDynamicSharedMemorySize = 8,
  hipFuncAttributePreferredSharedMemoryCarveout,
};

enum hipStreamCaptureMode {
  hipStreamCaptureModeGlobal,
  hipStreamCaptureModeThreadLocal,
  hipStreamCaptureModeRelaxed,
};

using hipDevice_t = int;
using hipDeviceptr_t = void*;
using hipStream_t = struct ihipStream_t*;
using hipEvent_t = struct ihipEvent_t*;
using hipGraph_t = struct ihipGraph*;
using hipGraphExec_t = struct hipGraphExec*;
using hipGraphNode_t = struct hipGraphNode*;
using hipHostFn_t = void (*)(void* data);
using hipStreamCallback_t = void (*)(hipStream_t stream, hipError_t status, void* data);

#define HIP_SYMBOL(variable) variable
#define hipStreamPerThread ((hipStream_t)2)
#define hipStreamDefault 0
#define hipStreamNonBlocking 1
#define hipEventDefault 0
#define hipEventBlockingSync 1
#define hipEventDisableTiming 2
#define hipHostMallocDefault 0
#define hipHostMallocPortable 1
#define hipHostMallocMapped 2
#define hipHostMallocCoherent 0x40000000
#define hipHostMallocNonCoherent 0x80000000
#define hipHostRegisterDefault 0
#define hipHostRegisterMapped 2
#define hipMemAttachGlobal 1

extern "C" {
const char* hipGetErrorName(hipError_t error);
const char* hipGetErrorString(hipError_t error);
hipError_t hipGetLastError();
hipError_t hipPeekAtLastError();

hipError_t hipInit(unsigned flags);
hipError_t hipDriverGetVersion(int* version);
hipError_t hipRuntimeGetVersion(int* version);
hipError_t hipGetDeviceCount(int* count);
hipError_t hipGetDevice(int* device);
hipError_t hipSetDevice(int device);
hipError_t hipDeviceGetName(char* name, int room, hipDevice_t device);
hipError_t hipDeviceGetAttribute(int* value, hipDeviceAttribute_t attribute, int device);
hipError_t hipDeviceSynchronize();
hipError_t hipMemGetInfo(size_t* free, size_t* total);

hipError_t hipMalloc(void** memory, size_t bytes);
hipError_t hipMallocPitch(void** memory, size_t* pitch, size_t width, size_t height);
hipError_t hipMallocAsync(void** memory, size_t bytes, hipStream_t stream);
hipError_t hipMallocManaged(void** memory, size_t bytes, unsigned flags = hipMemAttachGlobal);
hipError_t hipHostMalloc(void** memory, size_t bytes, unsigned flags = 0);
hipError_t hipHostRegister(void* memory, size_t bytes, unsigned flags);
hipError_t hipHostUnregister(void* memory);
hipError_t hipHostGetDevicePointer(void** on_device, void* on_host, unsigned flags);
hipError_t hipMemPrefetchAsync(const void* memory, size_t bytes, int device, hipStream_t = 0);
hipError_t hipFree(void* memory);
hipError_t hipFreeAsync(void* memory, hipStream_t stream);
hipError_t hipHostFree(void* memory);

hipError_t hipMemcpy(void* to, const void* from, size_t bytes, hipMemcpyKind kind);
hipError_t hipMemcpyAsync(void* to, const void* from, size_t bytes, hipMemcpyKind kind,
                          hipStream_t = 0);
hipError_t hipMemcpy2D(void* to, size_t to_pitch, const void* from, size_t from_pitch, size_t width,
                       size_t height, hipMemcpyKind kind);
hipError_t hipMemcpy2DAsync(void* to, size_t to_pitch, const void* from, size_t from_pitch,
                            size_t width, size_t height, hipMemcpyKind kind, hipStream_t = 0);
hipError_t hipMemcpyHtoD(hipDeviceptr_t to, const void* from, size_t bytes);
hipError_t hipMemcpyDtoH(void* to, hipDeviceptr_t from, size_t bytes);
hipError_t hipMemcpyDtoD(hipDeviceptr_t to, hipDeviceptr_t from, size_t bytes);
hipError_t hipMemcpyHtoDAsync(hipDeviceptr_t to, const void* from, size_t bytes, hipStream_t);
hipError_t hipMemcpyDtoHAsync(void* to, hipDeviceptr_t from, size_t bytes, hipStream_t);
hipError_t hipMemcpyDtoDAsync(hipDeviceptr_t to, hipDeviceptr_t from, size_t bytes, hipStream_t);
hipError_t hipMemcpyToSymbol(const void* symbol, const void* from, size_t bytes, size_t offset = 0,
                             hipMemcpyKind = hipMemcpyHostToDevice);
hipError_t hipMemcpyToSymbolAsync(const void* symbol, const void* from, size_t bytes, size_t offset,
                                  hipMemcpyKind kind, hipStream_t = 0);
hipError_t hipMemcpyFromSymbol(void* to, const void* symbol, size_t bytes, size_t offset = 0,
                               hipMemcpyKind = hipMemcpyDeviceToHost);
hipError_t hipGetSymbolAddress(void** address, const void* symbol);
hipError_t hipMemset(void* to, int value, size_t bytes);
hipError_t hipMemsetAsync(void* to, int value, size_t bytes, hipStream_t = 0);
hipError_t hipMemset2D(void* to, size_t pitch, int value, size_t width, size_t height);
hipError_t hipMemset2DAsync(void* to, size_t pitch, int value, size_t width, size_t height,
                            hipStream_t = 0);
hipError_t hipMemsetD8(hipDeviceptr_t to, unsigned char value, size_t count);
hipError_t hipMemsetD8Async(hipDeviceptr_t to, unsigned char value, size_t count, hipStream_t = 0);
hipError_t hipMemsetD32(hipDeviceptr_t to, int value, size_t count);
hipError_t hipMemsetD32Async(hipDeviceptr_t to, int value, size_t count, hipStream_t = 0);

hipError_t hipStreamCreate(hipStream_t* stream);
hipError_t hipStreamCreateWithFlags(hipStream_t* stream, unsigned flags);
hipError_t hipStreamCreateWithPriority(hipStream_t* stream, unsigned flags, int priority);
hipError_t hipStreamDestroy(hipStream_t stream);
hipError_t hipStreamSynchronize(hipStream_t stream);
hipError_t hipStreamQuery(hipStream_t stream);
hipError_t hipStreamWaitEvent(hipStream_t stream, hipEvent_t event, unsigned flags = 0);
hipError_t hipStreamAddCallback(hipStream_t, hipStreamCallback_t callback, void* data, unsigned);
hipError_t hipLaunchHostFunc(hipStream_t stream, hipHostFn_t function, void* data);
hipError_t hipEventCreate(hipEvent_t* event);
hipError_t hipEventCreateWithFlags(hipEvent_t* event, unsigned flags);
hipError_t hipEventDestroy(hipEvent_t event);
hipError_t hipEventRecord(hipEvent_t event, hipStream_t = 0);
hipError_t hipEventSynchronize(hipEvent_t event);
hipError_t hipEventQuery(hipEvent_t event);
hipError_t hipEventElapsedTime(float* milliseconds, hipEvent_t start, hipEvent_t end);
hipError_t hipStreamBeginCapture(hipStream_t stream, hipStreamCaptureMode mode);
hipError_t hipStreamEndCapture(hipStream_t stream, hipGraph_t* graph);
hipError_t hipGraphInstantiate(hipGraphExec_t* made, hipGraph_t, hipGraphNode_t*, char*, size_t);
hipError_t hipGraphLaunch(hipGraphExec_t graph, hipStream_t stream);
hipError_t hipGraphDestroy(hipGraph_t graph);
hipError_t hipGraphExecDestroy(hipGraphExec_t graph);

hipError_t hipLaunchKernel(const void* kernel, dim3 grid, dim3 block, void** arguments,
                           size_t shared_bytes = 0, hipStream_t = 0);
hipError_t hipLaunchCooperativeKernel(const void* kernel, dim3 grid, dim3 block, void** arguments,
                                      unsigned shared_bytes, hipStream_t stream);
hipError_t hipFuncSetAttribute(const void* kernel, hipFuncAttribute attribute, int value);
hipError_t hipOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, const void* kernel,
                                                        int threads, size_t shared_bytes);
hipError_t hipOccupancyMaxPotentialBlockSize(int* grid, int* block, const void* kernel,
                                             size_t shared_bytes = 0, int most_threads = 0);

// What <<< >>> becomes. For the device it is only parsed, under CUDA's name.
hipError_t __hipPushCallConfiguration(dim3 grid, dim3 block, size_t shared_bytes = 0,
                                      hipStream_t = 0);
hipError_t __cudaPushCallConfiguration(dim3 grid, dim3 block, size_t shared_bytes = 0,
                                       hipStream_t = 0);
}

template <class Item>
hipError_t hipMalloc(Item** memory, size_t bytes) {
  return hipMalloc((void**)memory, bytes);
}
template <class Item>
hipError_t hipMallocPitch(Item** memory, size_t* pitch, size_t width, size_t height) {
  return hipMallocPitch((void**)memory, pitch, width, height);
}
template <class Item>
hipError_t hipMallocAsync(Item** memory, size_t bytes, hipStream_t stream) {
  return hipMallocAsync((void**)memory, bytes, stream);
}
template <class Item>
hipError_t hipMallocManaged(Item** memory, size_t bytes, unsigned flags = hipMemAttachGlobal) {
  return hipMallocManaged((void**)memory, bytes, flags);
}
template <class Item>
hipError_t hipHostMalloc(Item** memory, size_t bytes, unsigned flags = 0) {
  return hipHostMalloc((void**)memory, bytes, flags);
}

template <class Variable>
hipError_t hipMemcpyToSymbol(const Variable& symbol, const void* from, size_t bytes,
                             size_t offset = 0, hipMemcpyKind kind = hipMemcpyHostToDevice) {
  return hipMemcpyToSymbol((const void*)&symbol, from, bytes, offset, kind);
}
template <class Variable>
hipError_t hipMemcpyToSymbolAsync(const Variable& symbol, const void* from, size_t bytes,
                                  size_t offset, hipMemcpyKind kind, hipStream_t stream = 0) {
  return hipMemcpyToSymbolAsync((const void*)&symbol, from, bytes, offset, kind, stream);
}
template <class Variable>
hipError_t hipMemcpyFromSymbol(void* to, const Variable& symbol, size_t bytes, size_t offset = 0,
                               hipMemcpyKind kind = hipMemcpyDeviceToHost) {
  return hipMemcpyFromSymbol(to, (const void*)&symbol, bytes, offset, kind);
}
template <class Variable>
hipError_t hipGetSymbolAddress(void** address, const Variable& symbol) {
  return hipGetSymbolAddress(address, (const void*)&symbol);
}

template <class... Parameters>
hipError_t hipLaunchCooperativeKernel(void (*kernel)(Parameters...), dim3 grid, dim3 block,
                                      void** arguments, unsigned shared_bytes, hipStream_t stream) {
  return hipLaunchCooperativeKernel((const void*)kernel, grid, block, arguments, shared_bytes,
                                    stream);
}
template <class... Parameters>
hipError_t hipOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, void (*kernel)(Parameters...),
                                                        int threads, size_t shared_bytes) {
  return hipOccupancyMaxActiveBlocksPerMultiprocessor(blocks, (const void*)kernel, threads,
                                                      shared_bytes);
}
template <class... Parameters>
hipError_t hipOccupancyMaxPotentialBlockSize(int* grid, int* block, void (*kernel)(Parameters...),
                                             size_t shared_bytes = 0, int most_threads = 0) {
  return hipOccupancyMaxPotentialBlockSize(grid, block, (const void*)kernel, shared_bytes,
                                           most_threads);
}

/// AMD's has more, and its layout changes between releases. So it is filled in here.
struct hipDeviceProp_t {
  char name[256], gcnArchName[256];
  size_t totalGlobalMem, totalConstMem, sharedMemPerBlock, maxSharedMemoryPerMultiProcessor;
  int warpSize, major, minor, multiProcessorCount, regsPerBlock, l2CacheSize, clockRate;
  int maxThreadsPerBlock, maxThreadsPerMultiProcessor, maxThreadsDim[3], maxGridSize[3];
  int cooperativeLaunch, managedMemory, canMapHostMemory;
};

inline hipError_t hipGetDeviceProperties(hipDeviceProp_t* properties, int device) {
  hipDeviceProp_t all{.gcnArchName = ASSAY_HIP_TARGET};
  if (const hipError_t error = hipDeviceGetName(all.name, sizeof all.name, device)) return error;
  const auto get = [&](auto& field, int attribute) {
    int value = 0;
    hipDeviceGetAttribute(&value, hipDeviceAttribute_t(attribute), device);
    field = value;
  };
  get(all.totalConstMem, hipDeviceAttributeTotalConstantMemory);
  get(all.sharedMemPerBlock, hipDeviceAttributeMaxSharedMemoryPerBlock);
  get(all.maxSharedMemoryPerMultiProcessor, hipDeviceAttributeMaxSharedMemoryPerMultiprocessor);
  get(all.warpSize, hipDeviceAttributeWarpSize);
  get(all.major, hipDeviceAttributeComputeCapabilityMajor);
  get(all.minor, hipDeviceAttributeComputeCapabilityMinor);
  get(all.multiProcessorCount, hipDeviceAttributeMultiprocessorCount);
  get(all.regsPerBlock, hipDeviceAttributeMaxRegistersPerBlock);
  get(all.l2CacheSize, hipDeviceAttributeL2CacheSize);
  get(all.clockRate, hipDeviceAttributeClockRate);
  get(all.maxThreadsPerBlock, hipDeviceAttributeMaxThreadsPerBlock);
  get(all.maxThreadsPerMultiProcessor, hipDeviceAttributeMaxThreadsPerMultiProcessor);
  get(all.cooperativeLaunch, hipDeviceAttributeCooperativeLaunch);
  get(all.managedMemory, hipDeviceAttributeManagedMemory);
  get(all.canMapHostMemory, hipDeviceAttributeCanMapHostMemory);
  for (int axis = 0; axis < 3; ++axis) {
    get(all.maxThreadsDim[axis], hipDeviceAttributeMaxBlockDimX + axis);
    get(all.maxGridSize[axis], hipDeviceAttributeMaxGridDimX + axis);
  }
  size_t free = 0;
  hipMemGetInfo(&free, &all.totalGlobalMem);
  *properties = all;
  return hipSuccess;
}
