// A record as a JSON value: parsed strictly, sealed and written out.
// Only evidence/ includes this, since the JSON library is slow to compile.
#pragma once

#include <nlohmann/json.hpp>

#include "evidence/record/seal.h"

namespace assay {

using Json = nlohmann::ordered_json;

inline constexpr int format_version = 1;

/// Refuses all but an object, and one that repeats a key or is too large or too deep.
Json parse_document(std::string_view text, const std::string& name);

std::string text_of(const Json& json);
std::string sealed_text(Json json, const std::optional<SigningKey>& key = std::nullopt);
Seal seal_in(Json json);

}  // namespace assay
