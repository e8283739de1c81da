// ptxas blanks the .loc directives of the PTX that it keeps in a cubin. Two DWARF line tables say
// which source line, and which PTX line, each machine instruction came from, which gives them back.
#pragma once

#include <string>
#include <string_view>

namespace assay::emulator::cuda {

/// Every line keeps its number. Throws Error if a table is malformed.
std::string with_source_lines(std::string_view ptx, std::string_view source_table,
                              std::string_view ptx_table);

}  // namespace assay::emulator::cuda
