# The CUDA libraries on the PTX machine: static for assay itself, and shared for other programs.
pkg_check_modules(COMPRESSION REQUIRED IMPORTED_TARGET libzstd liblz4)
set(shim_directory lib/assay/emulator)

assay_library(emulator_cuda FOLDERS emulator/cuda EXCEPT /emulator/cuda/shims/ USES emulator
              LINKS PkgConfig::COMPRESSION nlohmann_json::nlohmann_json ${CMAKE_DL_LIBS})
target_compile_definitions(assay_emulator_cuda PRIVATE ASSAY_SHIM_DIRECTORY="${shim_directory}")
target_compile_options(assay_emulator_cuda PRIVATE -fopenmp-simd)

# What makes PyTorch and the like run on the device, in any Python.
file(GLOB_RECURSE device_modules CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR}
     python/sitecustomize.py python/assay_device/*.py)
foreach(module IN LISTS device_modules)
  cmake_path(GET module PARENT_PATH folder)
  configure_file(${module} ${shim_directory}/${module} COPYONLY)
  install(FILES ${module} DESTINATION ${shim_directory}/${folder})
  set_property(GLOBAL APPEND PROPERTY assay_sources ${PROJECT_SOURCE_DIR}/${module})
endforeach()

# HIP's headers lie beside the libraries. The two that NVRTC can read are also held as text.
file(GLOB hip_headers CONFIGURE_DEPENDS emulator/hip/*)
foreach(header ${hip_headers})
  cmake_path(GET header FILENAME name)
  configure_file(${header} ${shim_directory}/include/hip/${name} COPYONLY)
endforeach()
install(FILES ${hip_headers} DESTINATION ${shim_directory}/include/hip)
set_property(GLOBAL APPEND PROPERTY assay_sources ${hip_headers})
foreach(header assay_wave assay_mfma)
  file(READ emulator/hip/${header}.h text)
  string(REPLACE "#pragma once" "" text "${text}")
  file(CONFIGURE OUTPUT generated/${header}_text.inc CONTENT "R\"embedded(@text@)embedded\"\n" @ONLY)
endforeach()
target_include_directories(assay_emulator_cuda PRIVATE ${PROJECT_BINARY_DIR}/generated)

add_library(assay_cuda_core MODULE emulator/cuda/shims/core.cpp)
set_target_properties(assay_cuda_core PROPERTIES OUTPUT_NAME assay_cuda)
target_link_libraries(assay_cuda_core PRIVATE assay_emulator_cuda)
file(CONFIGURE OUTPUT shims/core.map CONTENT "{ global: assay_cuda_resolve; local: *; };")
target_link_options(assay_cuda_core PRIVATE LINKER:-z,nodelete
                    LINKER:--version-script=${PROJECT_BINARY_DIR}/shims/core.map)
set(shims assay_cuda_core)

# lib${name}.so.${version}, which exports the names in the file `symbols` under `symbol_version`.
function(assay_shim name version symbols symbol_version)
  set(target assay_${name}_${version})
  set(generated ${PROJECT_BINARY_DIR}/shims/${target})
  set(symbols ${PROJECT_SOURCE_DIR}/emulator/cuda/shims/${symbols})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${symbols})
  file(STRINGS ${symbols} names REGEX "^[^#]")
  string(REGEX REPLACE "([A-Za-z0-9_]+)[ ;]*" "\"export_function \\1\\\\n\"\n" exports "${names}")
  file(CONFIGURE OUTPUT ${generated}/exported_symbols.inc CONTENT "@exports@" @ONLY)
  file(CONFIGURE OUTPUT ${generated}/symbols.map
       CONTENT "${symbol_version} { global: assay[A-Z]*; cu*; __cuda*; hip*; __hip*; local: *; };")

  add_library(${target} SHARED emulator/cuda/shims/forward.cpp)
  set_target_properties(${target} PROPERTIES OUTPUT_NAME ${name} SOVERSION ${version})
  target_include_directories(${target} PRIVATE ${generated})
  target_compile_options(${target} PRIVATE -fno-exceptions -fno-sanitize=all -U_GLIBCXX_ASSERTIONS)
  target_link_libraries(${target} PRIVATE ${CMAKE_DL_LIBS})
  target_link_options(${target} PRIVATE -fno-sanitize=all LINKER:--as-needed LINKER:-z,nodelete
                      LINKER:--version-script=${generated}/symbols.map)
  set(shims ${shims} ${target} PARENT_SCOPE)
endfunction()

assay_shim(cuda 1 driver_symbols.txt "")
target_sources(assay_cuda_1 PRIVATE emulator/cuda/shims/python_path.cpp)
assay_shim(assay_blas 1 blas_symbols.txt "")
assay_shim(assay_hip 1 hip_symbols.txt "")
assay_shim(cudart 13 runtime_symbols.txt libcudart.so.13)
assay_shim(cudart 12 runtime_symbols.txt libcudart.so.12)
# Only one of the two can also be libcudart.so, so this one is named in full.
set_target_properties(assay_cudart_12 PROPERTIES SUFFIX .so.12)
set_property(TARGET assay_cudart_12 PROPERTY SOVERSION)

# A linker takes a text file for a script. This one turns the static runtime into the shared one.
set(static_runtime ${shim_directory}/linker/libcudart_static.a)
file(CONFIGURE OUTPUT ${static_runtime} CONTENT "INPUT(-lcudart)\n")
install(FILES ${PROJECT_BINARY_DIR}/${static_runtime} DESTINATION ${shim_directory}/linker)

# For programs that open cuBLAS by its bare name, as Triton does. A linker must not find it.
set(bare_blas ${PROJECT_BINARY_DIR}/${shim_directory}/loader/libcublas.so)
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/${shim_directory}/loader)
file(CREATE_LINK ../libassay_blas.so.1 ${bare_blas} SYMBOLIC)
install(FILES ${bare_blas} DESTINATION ${shim_directory}/loader)

set_target_properties(${shims} PROPERTIES LIBRARY_OUTPUT_DIRECTORY
                                              ${PROJECT_BINARY_DIR}/${shim_directory})
install(TARGETS ${shims} LIBRARY DESTINATION ${shim_directory})

# Whatever calls `exec` depends on this.
add_custom_target(assay_shims)
add_dependencies(assay_shims ${shims})
