// The signature that a graph asks of a user's entry function, and source that holds one to it.
// The parameters are the inputs, the outputs that go into no input, and then the dims.
#pragma once

#include <string>
#include <vector>

#include "graph/graph.h"

namespace assay::harness {

enum class Language : uint8_t { c, cpp, cuda, hip, library, python };

/// By the file's extension.
Language language_of(const std::string& path);

/// The name of each parameter, changed where it would be a keyword or another's.
std::vector<std::string> parameter_names(const Graph& graph);

/// As in `const float* x, float* y, int64_t N`.
std::string parameter_list(const Graph& graph, Language language);
std::string signature_text(const Graph& graph, const std::string& entry, Language language);

/// To follow the user's source. It compiles only if the entry has the signature.
std::string signature_check(const Graph& graph, const std::string& entry, Language language);

/// If a scalar may go by value, that check defines this, with a letter for how each parameter goes.
inline constexpr std::string_view passing_symbol = "assay_passing";
/// Those letters, from the bytes of the library. Empty if it has none.
std::string passing_in(std::string_view library);

/// In the compiler's output, it shows that the entry was found and is wrong.
inline constexpr std::string_view signature_marker = "assay_wrong_signature";

}  // namespace assay::harness
