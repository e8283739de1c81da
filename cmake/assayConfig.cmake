include(${CMAKE_CURRENT_LIST_DIR}/assayTargets.cmake)
include(${CMAKE_CURRENT_LIST_DIR}/assay_gate.cmake)
