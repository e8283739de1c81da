// Our own declarations of CUDA's codes and structures, held against the toolkit's headers.
#include "emulator/cuda/abi.h"

#include "tests/emulator/cuda/calls.h"

#ifdef ASSAY_CUDA_HEADERS
#include <cuda.h>
#include <cuda_runtime_api.h>
#endif

namespace assay::emulator::cuda {
namespace {

#if !defined(ASSAY_CUDA_HEADERS) || CUDA_VERSION / 1000 != 13

#include "tests/common/tools.h"

TEST(Abi, MatchesTheToolkit) { ASSAY_NEEDS(false, "the headers of CUDA 13"); }

#else

#define SAME(ours, theirs) EXPECT_EQ(static_cast<int>(ours), static_cast<int>(theirs))
#define SAME_FIELD(Ours, our_field, Theirs, their_field) \
  EXPECT_EQ(offsetof(Ours, our_field), offsetof(Theirs, their_field))

TEST(Abi, ErrorCodes) {
  using enum ApiStatus;
  SAME(success, cudaSuccess);
  SAME(invalid_value, cudaErrorInvalidValue);
  SAME(out_of_memory, cudaErrorMemoryAllocation);
  SAME(not_initialized, cudaErrorInitializationError);
  SAME(invalid_configuration, cudaErrorInvalidConfiguration);
  SAME(invalid_pitch, cudaErrorInvalidPitchValue);
  SAME(invalid_symbol, cudaErrorInvalidSymbol);
  SAME(invalid_direction, cudaErrorInvalidMemcpyDirection);
  SAME(missing_configuration, cudaErrorMissingConfiguration);
  SAME(invalid_device_function, cudaErrorInvalidDeviceFunction);
  SAME(invalid_device, cudaErrorInvalidDevice);
  SAME(invalid_image, cudaErrorInvalidKernelImage);
  SAME(invalid_context, cudaErrorDeviceUninitialized);
  SAME(no_binary, cudaErrorNoKernelImageForDevice);
  SAME(unsupported_limit, cudaErrorUnsupportedLimit);
  SAME(invalid_ptx, cudaErrorInvalidPtx);
  SAME(file_not_found, cudaErrorFileNotFound);
  SAME(invalid_handle, cudaErrorInvalidResourceHandle);
  SAME(illegal_state, cudaErrorIllegalState);
  SAME(not_found, cudaErrorSymbolNotFound);
  SAME(not_ready, cudaErrorNotReady);
  SAME(illegal_address, cudaErrorIllegalAddress);
  SAME(launch_timeout, cudaErrorLaunchTimeout);
  SAME(failed_assertion, cudaErrorAssert);
  SAME(already_registered, cudaErrorHostMemoryAlreadyRegistered);
  SAME(not_registered, cudaErrorHostMemoryNotRegistered);
  SAME(misaligned_address, cudaErrorMisalignedAddress);
  SAME(launch_failed, cudaErrorLaunchFailure);
  SAME(cooperative_launch_too_large, cudaErrorCooperativeLaunchTooLarge);
  SAME(not_supported, cudaErrorNotSupported);
  SAME(capture_unsupported, cudaErrorStreamCaptureUnsupported);
  SAME(launch_out_of_resources, cudaErrorLaunchOutOfResources);
  SAME(not_permitted, cudaErrorNotPermitted);
  SAME(captured_event, cudaErrorCapturedEvent);
  SAME(capture_invalidated, cudaErrorStreamCaptureInvalidated);
  SAME(capture_merge, cudaErrorStreamCaptureMerge);
  SAME(capture_unmatched, cudaErrorStreamCaptureUnmatched);
  SAME(capture_unjoined, cudaErrorStreamCaptureUnjoined);
  SAME(capture_isolation, cudaErrorStreamCaptureIsolation);
  SAME(capture_implicit, cudaErrorStreamCaptureImplicit);
  SAME(capture_wrong_thread, cudaErrorStreamCaptureWrongThread);
  SAME(unknown, cudaErrorUnknown);
}

TEST(Abi, DeviceAttributesAndProperties) {
  cudaDeviceProp device{};
  ASSERT_EQ(call("cudaGetDeviceProperties", &device, 0), ApiStatus::success);
  EXPECT_STREQ(device.name, "assay emulator (sm_80)");
  EXPECT_EQ(device.totalGlobalMem, limits_of(80).memory_bytes);
  using enum DeviceAttribute;
  const std::vector<std::tuple<DeviceAttribute, cudaDeviceAttr, size_t> > table{
      {threads_per_block, cudaDevAttrMaxThreadsPerBlock, device.maxThreadsPerBlock},
      {block_x, cudaDevAttrMaxBlockDimX, device.maxThreadsDim[0]},
      {block_y, cudaDevAttrMaxBlockDimY, device.maxThreadsDim[1]},
      {block_z, cudaDevAttrMaxBlockDimZ, device.maxThreadsDim[2]},
      {grid_x, cudaDevAttrMaxGridDimX, device.maxGridSize[0]},
      {grid_y, cudaDevAttrMaxGridDimY, device.maxGridSize[1]},
      {grid_z, cudaDevAttrMaxGridDimZ, device.maxGridSize[2]},
      {shared_per_block, cudaDevAttrMaxSharedMemoryPerBlock, device.sharedMemPerBlock},
      {constant_memory, cudaDevAttrTotalConstantMemory, device.totalConstMem},
      {warp_size, cudaDevAttrWarpSize, device.warpSize},
      {max_pitch, cudaDevAttrMaxPitch, device.memPitch},
      {registers_per_block, cudaDevAttrMaxRegistersPerBlock, device.regsPerBlock},
      {texture_alignment, cudaDevAttrTextureAlignment, device.textureAlignment},
      {multiprocessors, cudaDevAttrMultiProcessorCount, device.multiProcessorCount},
      {can_map_host_memory, cudaDevAttrCanMapHostMemory, device.canMapHostMemory},
      {memory_bus_width, cudaDevAttrGlobalMemoryBusWidth, device.memoryBusWidth},
      {l2_cache_size, cudaDevAttrL2CacheSize, device.l2CacheSize},
      {threads_per_multiprocessor, cudaDevAttrMaxThreadsPerMultiProcessor,
       device.maxThreadsPerMultiProcessor},
      {unified_addressing, cudaDevAttrUnifiedAddressing, device.unifiedAddressing},
      {texture_pitch_alignment, cudaDevAttrTexturePitchAlignment, device.texturePitchAlignment},
      {major, cudaDevAttrComputeCapabilityMajor, device.major},
      {minor, cudaDevAttrComputeCapabilityMinor, device.minor},
      {shared_per_multiprocessor, cudaDevAttrMaxSharedMemoryPerMultiprocessor,
       device.sharedMemPerMultiprocessor},
      {registers_per_multiprocessor, cudaDevAttrMaxRegistersPerMultiprocessor,
       device.regsPerMultiprocessor},
      {managed_memory, cudaDevAttrManagedMemory, device.managedMemory},
      {concurrent_managed_access, cudaDevAttrConcurrentManagedAccess,
       device.concurrentManagedAccess},
      {host_pointer_for_registered_memory, cudaDevAttrCanUseHostPointerForRegisteredMem,
       device.canUseHostPointerForRegisteredMem},
      {cooperative_launch, cudaDevAttrCooperativeLaunch, device.cooperativeLaunch},
      {shared_per_block_opt_in, cudaDevAttrMaxSharedMemoryPerBlockOptin,
       device.sharedMemPerBlockOptin},
      {host_register, cudaDevAttrHostRegisterSupported, device.hostRegisterSupported},
      {blocks_per_multiprocessor, cudaDevAttrMaxBlocksPerMultiprocessor,
       device.maxBlocksPerMultiProcessor},
      {concurrent_kernels, cudaDevAttrConcurrentKernels, device.concurrentKernels},
      {copy_engines, cudaDevAttrAsyncEngineCount, device.asyncEngineCount},
      {reserved_shared_per_block, cudaDevAttrReservedSharedMemoryPerBlock,
       device.reservedSharedMemPerBlock},
      {memory_pools, cudaDevAttrMemoryPoolsSupported, device.memoryPoolsSupported},
  };
  for (const auto& [ours, theirs, property] : table) {
    int value = -1;
    SAME(ours, theirs);
    EXPECT_EQ(call("cudaDeviceGetAttribute", &value, theirs, 0), ApiStatus::success);
    EXPECT_EQ(value, property) << theirs;
  }
  SAME(clock_rate, CU_DEVICE_ATTRIBUTE_CLOCK_RATE);
  SAME(memory_clock_rate, CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE);
}

TEST(Abi, OtherConstants) {
  SAME(FunctionAttribute::threads_per_block, CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK);
  SAME(FunctionAttribute::shared_bytes, CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES);
  SAME(FunctionAttribute::constant_bytes, CU_FUNC_ATTRIBUTE_CONST_SIZE_BYTES);
  SAME(FunctionAttribute::local_bytes, CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES);
  SAME(FunctionAttribute::registers, CU_FUNC_ATTRIBUTE_NUM_REGS);
  SAME(FunctionAttribute::ptx_version, CU_FUNC_ATTRIBUTE_PTX_VERSION);
  SAME(FunctionAttribute::binary_version, CU_FUNC_ATTRIBUTE_BINARY_VERSION);
  SAME(FunctionAttribute::dynamic_shared_limit, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES);
  SAME(FunctionAttribute::carveout, CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT);
  SAME(FunctionAttribute::needs_a_cluster, CU_FUNC_ATTRIBUTE_CLUSTER_SIZE_MUST_BE_SET);
  SAME(FunctionAttribute::cluster_x, CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_WIDTH);
  SAME(FunctionAttribute::cluster_z, CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_DEPTH);
  SAME(FunctionAttribute::allows_large_clusters,
       CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED);
  SAME(FunctionAttribute::cluster_scheduling,
       CU_FUNC_ATTRIBUTE_CLUSTER_SCHEDULING_POLICY_PREFERENCE);
  SAME(DeviceAttribute::cluster_launch, CU_DEVICE_ATTRIBUTE_CLUSTER_LAUNCH);
  SAME(DeviceAttribute::tensor_maps, CU_DEVICE_ATTRIBUTE_TENSOR_MAP_ACCESS_SUPPORTED);
  SAME(PointerAttribute::context, CU_POINTER_ATTRIBUTE_CONTEXT);
  SAME(PointerAttribute::memory_type, CU_POINTER_ATTRIBUTE_MEMORY_TYPE);
  SAME(PointerAttribute::device_pointer, CU_POINTER_ATTRIBUTE_DEVICE_POINTER);
  SAME(PointerAttribute::host_pointer, CU_POINTER_ATTRIBUTE_HOST_POINTER);
  SAME(PointerAttribute::is_managed, CU_POINTER_ATTRIBUTE_IS_MANAGED);
  SAME(PointerAttribute::device_ordinal, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL);
  SAME(PointerAttribute::range_start, CU_POINTER_ATTRIBUTE_RANGE_START_ADDR);
  SAME(PointerAttribute::range_size, CU_POINTER_ATTRIBUTE_RANGE_SIZE);
  SAME(DriverMemory::host, CU_MEMORYTYPE_HOST);
  SAME(DriverMemory::device, CU_MEMORYTYPE_DEVICE);
  SAME(DriverMemory::array, CU_MEMORYTYPE_ARRAY);
  SAME(DriverMemory::unified, CU_MEMORYTYPE_UNIFIED);
  SAME(RuntimeMemory::unregistered, cudaMemoryTypeUnregistered);
  SAME(RuntimeMemory::host, cudaMemoryTypeHost);
  SAME(RuntimeMemory::device, cudaMemoryTypeDevice);
  SAME(RuntimeMemory::managed, cudaMemoryTypeManaged);
  SAME(CopyKind::host_to_host, cudaMemcpyHostToHost);
  SAME(CopyKind::host_to_device, cudaMemcpyHostToDevice);
  SAME(CopyKind::device_to_host, cudaMemcpyDeviceToHost);
  SAME(CopyKind::device_to_device, cudaMemcpyDeviceToDevice);
  SAME(CopyKind::inferred, cudaMemcpyDefault);
  SAME(LaunchAttribute::cooperative, CU_LAUNCH_ATTRIBUTE_COOPERATIVE);
  SAME(LaunchAttribute::cluster_dimension, CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION);
  SAME(LaunchAttribute::programmatic_event, CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_EVENT);
  SAME(LaunchAttribute::completion_event, CU_LAUNCH_ATTRIBUTE_LAUNCH_COMPLETION_EVENT);
  SAME(LaunchAttribute::access_policy, CU_LAUNCH_ATTRIBUTE_ACCESS_POLICY_WINDOW);
  SAME(LaunchAttribute::waiting_policy, CU_LAUNCH_ATTRIBUTE_SYNCHRONIZATION_POLICY);
  SAME(LaunchAttribute::cluster_scheduling,
       CU_LAUNCH_ATTRIBUTE_CLUSTER_SCHEDULING_POLICY_PREFERENCE);
  SAME(LaunchAttribute::programmatic_serialization,
       CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION);
  SAME(LaunchAttribute::priority, CU_LAUNCH_ATTRIBUTE_PRIORITY);
  SAME(LaunchAttribute::memory_domain_map, CU_LAUNCH_ATTRIBUTE_MEM_SYNC_DOMAIN_MAP);
  SAME(LaunchAttribute::memory_domain, CU_LAUNCH_ATTRIBUTE_MEM_SYNC_DOMAIN);
  SAME(LaunchAttribute::preferred_cluster_dimension,
       CU_LAUNCH_ATTRIBUTE_PREFERRED_CLUSTER_DIMENSION);
  SAME(LaunchAttribute::device_updatable, CU_LAUNCH_ATTRIBUTE_DEVICE_UPDATABLE_KERNEL_NODE);
  SAME(LaunchAttribute::carveout, CU_LAUNCH_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT);
  SAME(LaunchAttribute::nvlink_scheduling, CU_LAUNCH_ATTRIBUTE_NVLINK_UTIL_CENTRIC_SCHEDULING);
  SAME(LaunchExtra::buffer, CU_LAUNCH_PARAM_BUFFER_POINTER_AS_INT);
  SAME(LaunchExtra::buffer_size, CU_LAUNCH_PARAM_BUFFER_SIZE_AS_INT);
  SAME(JitOption::info_log, CU_JIT_INFO_LOG_BUFFER);
  SAME(JitOption::info_log_size, CU_JIT_INFO_LOG_BUFFER_SIZE_BYTES);
  SAME(JitOption::error_log, CU_JIT_ERROR_LOG_BUFFER);
  SAME(JitOption::error_log_size, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES);
  SAME(PoolProperties::on_device, CU_MEM_LOCATION_TYPE_DEVICE);
}

TEST(Abi, Layouts) {
  SAME(sizeof(FunctionAttributes), sizeof(cudaFuncAttributes));
  SAME(sizeof(LaunchAttribute), sizeof(CUlaunchAttribute));
  SAME(sizeof(LaunchAttribute), sizeof(cudaLaunchAttribute));
  SAME(sizeof(DriverCopy2d), sizeof(CUDA_MEMCPY2D));
  SAME(sizeof(DriverCopy3d), sizeof(CUDA_MEMCPY3D));
  SAME(sizeof(RuntimeCopy3d), sizeof(cudaMemcpy3DParms));
  SAME(sizeof(Dim3), sizeof(dim3));
  SAME_FIELD(FunctionAttributes, local_bytes, cudaFuncAttributes, localSizeBytes);
  SAME_FIELD(FunctionAttributes, threads_per_block, cudaFuncAttributes, maxThreadsPerBlock);
  SAME_FIELD(FunctionAttributes, registers, cudaFuncAttributes, numRegs);
  SAME_FIELD(FunctionAttributes, ptx_version, cudaFuncAttributes, ptxVersion);
  SAME_FIELD(FunctionAttributes, binary_version, cudaFuncAttributes, binaryVersion);
  SAME_FIELD(FunctionAttributes, dynamic_shared_limit, cudaFuncAttributes,
             maxDynamicSharedSizeBytes);
  SAME_FIELD(FunctionAttributes, carveout, cudaFuncAttributes, preferredShmemCarveout);
  SAME_FIELD(PointerAttributes, device, cudaPointerAttributes, device);
  SAME_FIELD(PointerAttributes, device_pointer, cudaPointerAttributes, devicePointer);
  SAME_FIELD(PointerAttributes, host_pointer, cudaPointerAttributes, hostPointer);
  SAME_FIELD(LaunchAttribute, value, CUlaunchAttribute, value);
  SAME_FIELD(LaunchConfiguration<unsigned>, shared_bytes, CUlaunchConfig, sharedMemBytes);
  SAME_FIELD(LaunchConfiguration<unsigned>, stream, CUlaunchConfig, hStream);
  SAME_FIELD(LaunchConfiguration<unsigned>, attribute_count, CUlaunchConfig, numAttrs);
  SAME_FIELD(LaunchConfiguration<size_t>, shared_bytes, cudaLaunchConfig_t, dynamicSmemBytes);
  SAME_FIELD(LaunchConfiguration<size_t>, stream, cudaLaunchConfig_t, stream);
  SAME_FIELD(LaunchConfiguration<size_t>, attribute_count, cudaLaunchConfig_t, numAttrs);
  SAME_FIELD(PoolProperties, location, CUmemPoolProps, location.type);
  SAME_FIELD(DriverCopy2d, to.y, CUDA_MEMCPY2D, dstY);
  SAME_FIELD(DriverCopy2d, to.type, CUDA_MEMCPY2D, dstMemoryType);
  SAME_FIELD(DriverCopy2d, to.host, CUDA_MEMCPY2D, dstHost);
  SAME_FIELD(DriverCopy2d, to.device, CUDA_MEMCPY2D, dstDevice);
  SAME_FIELD(DriverCopy2d, to.pitch, CUDA_MEMCPY2D, dstPitch);
  SAME_FIELD(DriverCopy2d, width, CUDA_MEMCPY2D, WidthInBytes);
  SAME_FIELD(DriverCopy3d, to.position.depth, CUDA_MEMCPY3D, dstZ);
  SAME_FIELD(DriverCopy3d, to.type, CUDA_MEMCPY3D, dstMemoryType);
  SAME_FIELD(DriverCopy3d, to.host, CUDA_MEMCPY3D, dstHost);
  SAME_FIELD(DriverCopy3d, to.device, CUDA_MEMCPY3D, dstDevice);
  SAME_FIELD(DriverCopy3d, to.pitch, CUDA_MEMCPY3D, dstPitch);
  SAME_FIELD(DriverCopy3d, to.height, CUDA_MEMCPY3D, dstHeight);
  SAME_FIELD(DriverCopy3d, extent, CUDA_MEMCPY3D, WidthInBytes);
  SAME_FIELD(RuntimeCopy3d, to.position, cudaMemcpy3DParms, dstPos);
  SAME_FIELD(RuntimeCopy3d, to.memory.pitch, cudaMemcpy3DParms, dstPtr.pitch);
  SAME_FIELD(RuntimeCopy3d, to.memory.height, cudaMemcpy3DParms, dstPtr.ysize);
  SAME_FIELD(RuntimeCopy3d, kind, cudaMemcpy3DParms, kind);
}

#endif

}  // namespace
}  // namespace assay::emulator::cuda
