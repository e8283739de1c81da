file(GLOB_RECURSE sources CONFIGURE_DEPENDS *_test.cpp)
add_executable(assay_emulator_cuda_tests ${sources})
target_compile_options(assay_emulator_cuda_tests PRIVATE -O0)
target_link_libraries(assay_emulator_cuda_tests PRIVATE assay_emulator_cuda GTest::gmock_main
                                                        PkgConfig::COMPRESSION)
assay_unity(assay_emulator_cuda_tests)
# HIP's headers define what CUDA's do.
set_source_files_properties(hip_test.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
add_dependencies(assay_emulator_cuda_tests assay_shims)

find_path(ASSAY_CUDA_HEADERS cuda_runtime_api.h HINTS ENV CUDA_HOME /usr/local/cuda
          PATH_SUFFIXES include)
if(ASSAY_CUDA_HEADERS)
  target_include_directories(assay_emulator_cuda_tests SYSTEM PRIVATE ${ASSAY_CUDA_HEADERS})
  target_compile_definitions(assay_emulator_cuda_tests
                             PRIVATE ASSAY_CUDA_HEADERS="${ASSAY_CUDA_HEADERS}")
endif()

gtest_discover_tests(assay_emulator_cuda_tests DISCOVERY_MODE PRE_TEST NO_PRETTY_VALUES
                     PROPERTIES ENVIRONMENT OMP_WAIT_POLICY=passive)

# tests/cli runs their self-tests.
add_subdirectory(${PROJECT_SOURCE_DIR}/bench/gpu bench)
add_dependencies(assay_emulator_cuda_tests assay_gpu_tools)
