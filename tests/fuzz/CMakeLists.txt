# A project of its own, since only Clang has libFuzzer. It compiles the parsers with ASan, UBSan and
# coverage, and takes all else from the libraries in ASSAY_BUILD. `./dev fuzz` builds and runs it.
cmake_minimum_required(VERSION 3.25)
project(assay_fuzzer LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
cmake_path(SET root NORMALIZE ${PROJECT_SOURCE_DIR}/../..)
set(ASSAY_BUILD ${root}/build CACHE PATH "The release build")

set(parsers
    domains/*.cpp graph/*.cpp formats/*.cpp evidence/*.cpp emulator/ptx/*.cpp
    emulator/decode/*.cpp emulator/cuda/binaries/images.cpp emulator/cuda/journal.cpp emulator/cuda/binaries/link.cpp
    oracle/algebra/ring.cpp runtime/inputs/exact_values.cpp validation/executors/crash_report.cpp
    validation/toolchains/signature.cpp support/error.cpp support/files.cpp support/keys.cpp
    support/text.cpp gate/manifest.cpp validation/counterexample.cpp)
list(TRANSFORM parsers PREPEND ${root})
file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${parsers})
file(GLOB archives CONFIGURE_DEPENDS ${ASSAY_BUILD}/libassay_*.a)

set(sanitizers -fsanitize=fuzzer,address,undefined -fno-sanitize=vptr,function
               -fno-sanitize-recover=all)
add_executable(assay_fuzzer main.cpp targets.cpp ${sources})
target_include_directories(assay_fuzzer PRIVATE ${root} ${ASSAY_BUILD}/generated)
target_compile_definitions(assay_fuzzer PRIVATE FMT_SHARED TOML_HEADER_ONLY=0 TOML_SHARED_LIB=1
                                                _GLIBCXX_ASSERTIONS)
target_compile_options(assay_fuzzer PRIVATE ${sanitizers} -O1 -g1 -gdwarf-4 -w)
target_precompile_headers(assay_fuzzer PRIVATE <algorithm> <filesystem> <functional> <map> <memory>
                          <optional> <set> <string> <variant> <vector> <fmt/format.h>)
# The archives have an object for each folder, which may hold a parser again. The first one counts.
target_link_options(assay_fuzzer PRIVATE ${sanitizers} LINKER:--as-needed,--allow-multiple-definition)
target_link_libraries(assay_fuzzer PRIVATE -Wl,--start-group ${archives} -Wl,--end-group crypto csv
                      fmt gmp :libgomp.so.1 lz4 mpfr sodium spdlog tomlplusplus zstd)
