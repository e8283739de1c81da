# assay_add_gate(NAME name FILE assay.toml [BASELINE gate.json] [SHARDS n] [ARGS ...])
#
# Adds `assay gate` to ctest. The evidence goes to name.json, and a report to name.html, in the
# current build folder. With SHARDS, that many tests run side by side, and `name` merges them.
function(assay_add_gate)
  cmake_parse_arguments(PARSE_ARGV 0 arg "" "NAME;FILE;BASELINE;SHARDS" "ARGS")
  if(NOT arg_NAME OR NOT arg_FILE OR arg_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR "usage: assay_add_gate(NAME name FILE assay.toml [BASELINE gate.json] "
                        "[SHARDS n] [ARGS ...])")
  endif()
  get_filename_component(manifest "${arg_FILE}" ABSOLUTE)
  set(last --json "${arg_NAME}.json" --report "${arg_NAME}.html")
  if(arg_BASELINE)
    get_filename_component(baseline "${arg_BASELINE}" ABSOLUTE)
    list(APPEND last --baseline "${baseline}")
  endif()
  if(NOT arg_SHARDS)
    add_test(NAME ${arg_NAME} COMMAND assay::assay_cli gate "${manifest}" ${arg_ARGS} ${last})
    return()
  endif()
  foreach(shard RANGE 1 ${arg_SHARDS})
    list(APPEND parts "${arg_NAME}.${shard}.json")
    add_test(NAME ${arg_NAME}.${shard}
             COMMAND assay::assay_cli gate "${manifest}" ${arg_ARGS} --shard ${shard}/${arg_SHARDS}
                     --json "${arg_NAME}.${shard}.json")
    set_tests_properties(${arg_NAME}.${shard} PROPERTIES FIXTURES_SETUP ${arg_NAME})
  endforeach()
  add_test(NAME ${arg_NAME} COMMAND assay::assay_cli gate --merge ${parts} ${last})
  set_tests_properties(${arg_NAME} PROPERTIES FIXTURES_REQUIRED ${arg_NAME})
endfunction()
