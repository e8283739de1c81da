// A function for each parser, which hands it any bytes. docs/internals/fuzzing.md says how to fuzz
// them. It returns or throws an Error. A crash, a hang or any other exception is a fault.
#pragma once

#include <map>
#include <string>
#include <string_view>

namespace assay::fuzz {

using Target = void (*)(std::string_view bytes);

const std::map<std::string, Target>& targets();

}  // namespace assay::fuzz
