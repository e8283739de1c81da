find_package(GTest REQUIRED)
find_package(rapidcheck REQUIRED)
include(GoogleTest)

file(GLOB_RECURSE test_sources CONFIGURE_DEPENDS *_test.cpp common/*.cpp)
list(FILTER test_sources EXCLUDE REGEX "/tests/emulator/")
# Only tests ask the reference for bounds.
file(GLOB reference CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/oracle/reference/bounds/*.cpp)
add_executable(assay_tests ${test_sources} ${reference})
target_compile_definitions(assay_tests PRIVATE ASSAY_SOURCE_DIR="${PROJECT_SOURCE_DIR}"
                                               ASSAY_TEST_CACHE="${PROJECT_BINARY_DIR}/test-cache")
target_compile_options(assay_tests PRIVATE -O0 -frounding-math)
target_link_libraries(assay_tests PRIVATE assay_api GTest::gmock rapidcheck PkgConfig::MPFR)
assay_unity(assay_tests)
# It goes through 2^32 patterns for each function.
set_source_files_properties(common/accuracy.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON
                            COMPILE_OPTIONS "-O3;-fno-rounding-math;-fno-trapping-math")

# Tests run side by side, so threads must not spin while they wait.
gtest_discover_tests(assay_tests DISCOVERY_MODE PRE_TEST NO_PRETTY_VALUES
                     PROPERTIES ENVIRONMENT OMP_WAIT_POLICY=passive TIMEOUT 3000)

# tests/cli builds this against an installed copy. Here it gives clang-tidy its flags.
add_executable(assay_example EXCLUDE_FROM_ALL ${PROJECT_SOURCE_DIR}/examples/cpp/example.cpp)
target_link_libraries(assay_example PRIVATE assay)

# The same for the gallery's C++.
file(GLOB gallery CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/examples/gallery/right/*.cpp)
add_library(assay_gallery OBJECT EXCLUDE_FROM_ALL ${gallery})

# For the mocks that tests/cli/backends/test_nvrtc.py builds.
add_library(assay_fakes OBJECT EXCLUDE_FROM_ALL cli/programs/disguised_driver.cpp cli/programs/fake_driver.cpp cli/programs/fake_nvrtc.cpp)
target_compile_definitions(assay_fakes PRIVATE REAL="libnvrtc.so" EDITION=1)

# And for the fuzzers, which fuzz/CMakeLists.txt builds.
add_library(assay_fuzz_entry OBJECT EXCLUDE_FROM_ALL fuzz/main.cpp fuzz/targets.cpp)
target_link_libraries(assay_fuzz_entry PRIVATE assay_support)

if(NOT ASSAY_SANITIZE)
  include(instrumented.cmake)
endif()

add_subdirectory(emulator)
add_subdirectory(emulator/cuda)
