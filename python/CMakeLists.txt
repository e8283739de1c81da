# The Python package. A wheel installs it; in a build tree it is usable from python/.
# Included from the top, so paths start at the repository's root.
find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
                OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

nanobind_add_module(_core NB_SUPPRESS_WARNINGS python/module.cpp)
target_link_libraries(_core PRIVATE assay_api)
add_dependencies(_core assay_cli)
target_compile_options(nanobind-static PRIVATE -w)

set(package ${PROJECT_BINARY_DIR}/python/assay)
set_target_properties(_core PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${package})
file(MAKE_DIRECTORY ${package})
file(GLOB modules CONFIGURE_DEPENDS python/assay/*.py python/assay/*.pyi python/assay/py.typed)
foreach(module IN LISTS modules)
  cmake_path(GET module FILENAME name)
  file(CREATE_LINK ${module} ${package}/${name} SYMBOLIC)
endforeach()
if(SKBUILD)
  install(TARGETS _core LIBRARY DESTINATION .)
endif()
