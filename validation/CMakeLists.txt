# The check engine, and the programs that hold users' kernels.
# Included from the top, so paths start at the repository's root.
assay_library(validation EXCEPT /executors/programs/ USES runtime prover LINKS nlohmann_json::nlohmann_json)

set(folder validation/executors/programs)
add_executable(assay_host_harness ${folder}/host.cpp ${folder}/openmp.cpp ${folder}/window.cpp
                                  ${folder}/tracing.cpp)
target_include_directories(assay_host_harness PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(assay_host_harness PRIVATE ${CMAKE_DL_LIBS})
# Whichever sanitizer the kernel needs is preloaded, so the program has none of its own.
target_compile_options(assay_host_harness PRIVATE -fno-sanitize=all)
target_link_options(assay_host_harness PRIVATE -fno-sanitize=all)

add_executable(assay_cuda_harness ${folder}/cuda.cpp ${folder}/tracing.cpp
                                  validation/executors/cuda_server.cpp)
target_link_libraries(assay_cuda_harness PRIVATE assay_emulator_cuda)

add_executable(assay_device_harness ${folder}/device.cpp ${folder}/tracing.cpp
                                    validation/executors/device_server.cpp)
target_link_libraries(assay_device_harness PRIVATE assay_runtime)
# Unlike the emulator's program, it must not answer for a GPU's libraries.
target_link_options(assay_device_harness PRIVATE LINKER:--exclude-libs,ALL)

set(programs assay_host_harness assay_cuda_harness assay_device_harness)
set_target_properties(
  ${programs}
  PROPERTIES ENABLE_EXPORTS ON RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/assay)
install(TARGETS ${programs} RUNTIME DESTINATION lib/assay)
add_dependencies(assay_shims ${programs})
