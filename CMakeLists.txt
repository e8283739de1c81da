cmake_minimum_required(VERSION 3.25)
project(assay VERSION 0.1.0 LANGUAGES CXX)

option(ASSAY_TESTS "Build the tests" ${PROJECT_IS_TOP_LEVEL})
option(ASSAY_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)
option(ASSAY_UNITY "Compile the sources of each folder as one unit" ON)
option(ASSAY_PYTHON "Build the Python package, with the nanobind of Python_EXECUTABLE" OFF)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS ON) # For 128-bit integers in the standard library's traits.
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

add_compile_options(-Wall -Wextra -Wshadow -Wno-missing-field-initializers -ffp-contract=off)
if(ASSAY_UNITY AND CMAKE_CXX_COMPILER_ID STREQUAL GNU)
  # It takes a source that a unit includes for a header.
  add_compile_options(-Wno-subobject-linkage)
endif()
find_program(ASSAY_CCACHE ccache)
if(ASSAY_CCACHE AND PROJECT_IS_TOP_LEVEL AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  set(CMAKE_CXX_COMPILER_LAUNCHER ${ASSAY_CCACHE})
endif()
if(ASSAY_SANITIZE)
  add_compile_options(-fsanitize=address,undefined -fno-sanitize-recover=all -D_GLIBCXX_ASSERTIONS)
  add_link_options(-fsanitize=address,undefined)
endif()

find_package(Boost 1.74 REQUIRED)
find_package(CLI11 REQUIRED)
find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(OpenMP REQUIRED)
find_package(OpenSSL REQUIRED COMPONENTS Crypto)
find_package(PkgConfig REQUIRED)
find_package(spdlog REQUIRED)
find_package(tomlplusplus REQUIRED)
find_library(CSV_LIBRARY csv REQUIRED)
find_path(PROTOZERO_DIRECTORY protozero/pbf_reader.hpp REQUIRED)
pkg_check_modules(MPFR REQUIRED IMPORTED_TARGET mpfr gmp)
pkg_check_modules(SODIUM REQUIRED IMPORTED_TARGET libsodium)

# The sources of each folder are compiled as one unit, so that headers are parsed, and templates
# instantiated, once for all of them. Names must therefore be unique within a folder.
function(assay_unity target)
  get_target_property(sources ${target} SOURCES)
  foreach(source IN LISTS sources)
    cmake_path(ABSOLUTE_PATH source)
    cmake_path(GET source PARENT_PATH folder)
    cmake_path(RELATIVE_PATH folder BASE_DIRECTORY ${PROJECT_SOURCE_DIR})
    string(MAKE_C_IDENTIFIER "${folder}" group)
    set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${group})
  endforeach()
  set_target_properties(${target} PROPERTIES UNITY_BUILD ${ASSAY_UNITY} UNITY_BUILD_MODE GROUP)
endfunction()

# The library assay_NAME, of all the sources under FOLDERS but those that match EXCEPT.
function(assay_library name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "EXCEPT" "FOLDERS;USES;LINKS")
  if(NOT arg_FOLDERS)
    set(arg_FOLDERS ${name})
  endif()
  foreach(folder IN LISTS arg_FOLDERS)
    file(GLOB_RECURSE found CONFIGURE_DEPENDS ${folder}/*.cpp ${folder}/*.h ${folder}/*.inc)
    list(APPEND own ${found})
  endforeach()
  if(arg_EXCEPT)
    list(FILTER own EXCLUDE REGEX ${arg_EXCEPT})
  endif()
  add_library(assay_${name} STATIC ${own})
  target_include_directories(assay_${name} PUBLIC ${PROJECT_SOURCE_DIR})
  list(TRANSFORM arg_USES PREPEND assay_)
  target_link_libraries(assay_${name} PUBLIC ${arg_USES} PRIVATE ${arg_LINKS})
  set_property(GLOBAL APPEND PROPERTY assay_sources ${own})
  assay_unity(assay_${name})
endfunction()

# tests/layers_test.cpp holds each folder's includes to the same order.
assay_library(support LINKS OpenMP::OpenMP_CXX OpenSSL::Crypto PkgConfig::SODIUM spdlog::spdlog
                            ${CMAKE_DL_LIBS})
assay_library(symbolic USES support)
assay_library(domains USES support)
assay_library(graph USES domains LINKS Boost::headers)
assay_library(contracts USES domains)
assay_library(oracle EXCEPT /reference/bounds/ USES graph contracts
              LINKS Boost::headers PkgConfig::MPFR)
assay_library(kernel USES contracts)
assay_library(prover USES symbolic oracle kernel LINKS Boost::headers PkgConfig::MPFR)
assay_library(planner USES graph kernel)
assay_library(formats FOLDERS formats/language formats/tensors USES graph contracts
              LINKS nlohmann_json::nlohmann_json ${CSV_LIBRARY})
include(library/CMakeLists.txt)
assay_library(models FOLDERS formats/models formats/onnx formats/stablehlo USES formats)
target_include_directories(assay_models SYSTEM PRIVATE ${PROTOZERO_DIRECTORY})
assay_library(cpu FOLDERS backends/cpu USES planner LINKS ${CMAKE_DL_LIBS})
assay_library(gpu FOLDERS backends/gpu USES planner)
assay_library(cuda FOLDERS backends/cuda USES gpu)
assay_library(hip FOLDERS backends/hip USES gpu)
include(emulator/CMakeLists.txt)
include(emulator/cuda/CMakeLists.txt)
assay_library(evidence USES contracts LINKS nlohmann_json::nlohmann_json)
assay_library(runtime USES cpu cuda hip emulator_cuda evidence models oracle)
include(validation/CMakeLists.txt)
assay_library(gate USES validation LINKS tomlplusplus::tomlplusplus ${CMAKE_DL_LIBS})
assay_library(api USES gate)
target_include_directories(assay_api PUBLIC api/include)

add_executable(assay_cli cli/main.cpp)
set_target_properties(assay_cli PROPERTIES OUTPUT_NAME assay)
target_link_libraries(assay_cli PRIVATE assay_api CLI11::CLI11)
add_dependencies(assay_cli assay_shims)
target_link_libraries(assay_support PUBLIC fmt::fmt)

# The interval evaluator changes the rounding mode, so the compiler may not assume one.
target_compile_options(assay_oracle PRIVATE -frounding-math -fno-math-errno -fno-trapping-math -fno-tree-slp-vectorize)
set_source_files_properties(oracle/fast/panels.cpp PROPERTIES COMPILE_OPTIONS -ffp-contract=fast
                            SKIP_UNITY_BUILD_INCLUSION ON)

# These are long, and no time is spent in them.
foreach(name evidence gate api cli)
  target_compile_options(assay_${name} PRIVATE -O1)
endforeach()
target_compile_options(assay_models PRIVATE -O0)

# Under the sanitizers, optimising these costs more than running them does.
if(ASSAY_SANITIZE)
  foreach(name formats cpu gpu cuda hip gate evidence runtime emulator_cuda api cli)
    target_compile_options(assay_${name} PRIVATE -O0)
  endforeach()
endif()

# The target may include NAME_text.inc, which holds the file as a string literal.
function(assay_embed target name file)
  set(text ${PROJECT_BINARY_DIR}/generated/${name}_text.inc)
  add_custom_command(
    OUTPUT ${text}
    COMMAND ${CMAKE_COMMAND} -DINPUT=${PROJECT_SOURCE_DIR}/${file} -DOUTPUT=${text}
            -P ${PROJECT_SOURCE_DIR}/cmake/embed.cmake
    DEPENDS ${file} cmake/embed.cmake)
  target_sources(${target} PRIVATE ${text})
  target_include_directories(${target} PRIVATE ${PROJECT_BINARY_DIR}/generated)
  set_property(GLOBAL APPEND PROPERTY assay_sources ${PROJECT_SOURCE_DIR}/${file})
  set(preludes ${preludes} ${text} PARENT_SCOPE)
endfunction()

foreach(backend cpu gpu cuda hip)
  assay_embed(assay_${backend} ${backend}_prelude backends/${backend}/prelude.inc)
endforeach()
assay_embed(assay_hip hip_builtins backends/hip/builtins.inc)
assay_embed(assay_contracts theorems proofs/theorems.txt)
add_custom_target(assay_preludes DEPENDS ${preludes})

# Cached evidence is keyed by a digest of these sources, so no change to them can leave it stale.
get_property(sources GLOBAL PROPERTY assay_sources)
list(JOIN sources "\n" listing)
file(CONFIGURE OUTPUT sources.txt CONTENT "${listing}")
add_custom_command(
  OUTPUT source_digest.cpp
  COMMAND ${CMAKE_COMMAND} -DLISTING=sources.txt -DOUTPUT=source_digest.cpp
          -DVERSION=${PROJECT_VERSION} -P ${PROJECT_SOURCE_DIR}/cmake/source_digest.cmake
  DEPENDS ${sources} ${PROJECT_BINARY_DIR}/sources.txt cmake/source_digest.cmake)
target_sources(assay_support PRIVATE ${PROJECT_BINARY_DIR}/source_digest.cpp)

if(ASSAY_PYTHON)
  include(python/CMakeLists.txt)
endif()
if(SKBUILD)
  install(TARGETS assay_cli RUNTIME DESTINATION bin)
  return()
endif()

# What is installed: the program, and a shared library that exports only api/include.
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)
add_library(assay SHARED $<TARGET_OBJECTS:assay_api>)
add_library(assay::assay ALIAS assay)
set_target_properties(assay PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION 0)
target_link_libraries(assay PRIVATE assay_gate)
add_dependencies(assay assay_shims)
target_compile_features(assay PUBLIC cxx_std_17)
target_include_directories(assay PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/api/include>
                                        $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
write_basic_package_version_file(assayConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(TARGETS assay assay_cli EXPORT assay)
install(DIRECTORY api/include/ TYPE INCLUDE)
install(EXPORT assay NAMESPACE assay:: FILE assayTargets.cmake
        DESTINATION ${CMAKE_INSTALL_LIBDIR}/cmake/assay)
install(FILES ${PROJECT_BINARY_DIR}/assayConfigVersion.cmake cmake/assayConfig.cmake
              cmake/assay_gate.cmake
        DESTINATION ${CMAKE_INSTALL_LIBDIR}/cmake/assay)

if(ASSAY_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
