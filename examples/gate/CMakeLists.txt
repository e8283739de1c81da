cmake_minimum_required(VERSION 3.25)
project(mylib LANGUAGES NONE)

find_package(assay REQUIRED)
enable_testing()
assay_add_gate(NAME kernels FILE assay.toml SHARDS 2)
