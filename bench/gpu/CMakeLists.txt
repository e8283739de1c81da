# The programs that run.sh runs on a GPU. They load NVIDIA's libraries at run time.
add_library(assay_gpu_driver STATIC driver.cpp)
target_link_libraries(assay_gpu_driver PUBLIC assay_support CLI11::CLI11 ${CMAKE_DL_LIBS})

add_executable(assay_compare_instructions compare_instructions.cpp asynchronous_families.cpp collective_families.cpp
                                          forms.cpp operands.cpp scalar_families.cpp)
target_link_libraries(assay_compare_instructions PRIVATE assay_gpu_driver assay_emulator_cuda)

add_executable(assay_beside_blas beside_blas.cpp)
target_link_libraries(assay_beside_blas PRIVATE assay_gpu_driver assay_hip nlohmann_json::nlohmann_json)

foreach(program assay_compare_instructions assay_beside_blas)
  target_compile_options(${program} PRIVATE -O0)
endforeach()

add_custom_target(assay_gpu_tools)
add_dependencies(assay_gpu_tools assay_compare_instructions assay_beside_blas)
