file(GLOB_RECURSE machine_tests CONFIGURE_DEPENDS *_test.cpp)
list(FILTER machine_tests EXCLUDE REGEX /tests/emulator/cuda/)
add_executable(assay_emulator_tests ${machine_tests} rig.cpp)
target_compile_options(assay_emulator_tests PRIVATE -O0)
target_compile_definitions(assay_emulator_tests PRIVATE ASSAY_PTX_DIR="${CMAKE_CURRENT_BINARY_DIR}"
                           ASSAY_KERNELS_DIR="${CMAKE_CURRENT_SOURCE_DIR}/kernels")
target_link_libraries(assay_emulator_tests PRIVATE assay_emulator GTest::gmock GTest::gtest_main
                                                   PkgConfig::MPFR)
assay_unity(assay_emulator_tests)
gtest_discover_tests(assay_emulator_tests DISCOVERY_MODE PRE_TEST NO_PRETTY_VALUES)

# The loops for hosts without AVX2 are held to the same answers.
add_test(NAME Emulator.WithoutWideVectors
         COMMAND assay_emulator_tests --gtest_filter=Integers.*:Floats.*:Matrices.*)
set_tests_properties(Emulator.WithoutWideVectors PROPERTIES ENVIRONMENT ASSAY_EMULATOR_SCALAR=1)

# Without nvcc these files are not made, and the tests that want them skip.
find_program(ASSAY_NVCC nvcc HINTS /usr/local/cuda/bin)
function(assay_test_ptx name source)
  if(ASSAY_NVCC)
    add_custom_command(
      OUTPUT ${name}.ptx
      COMMAND ${ASSAY_NVCC} -ptx ${ARGN} ${CMAKE_CURRENT_SOURCE_DIR}/kernels/${source} -o ${name}.ptx
      DEPENDS kernels/${source})
    target_sources(assay_emulator_tests PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/${name}.ptx)
  endif()
endfunction()

assay_test_ptx(ordinary ordinary.cu -arch=sm_80 -lineinfo)
assay_test_ptx(ordinary_debug ordinary.cu -arch=sm_75 -G)
assay_test_ptx(faults faults.cu -arch=sm_80 -lineinfo)
assay_test_ptx(faults_debug faults.cu -arch=sm_80 -G)
assay_test_ptx(libraries libraries.cu -arch=sm_80 -lineinfo)
assay_test_ptx(libraries_hopper libraries.cu -arch=sm_90 -lineinfo)
