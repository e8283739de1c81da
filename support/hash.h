// Content hashes (BLAKE2b-256, as hex), which name cache entries and tie evidence to its subject.
// Also the digest of assay's own sources, which stands for the oracle's version.
#pragma once

#include <initializer_list>
#include <string>
#include <string_view>

namespace assay {

inline constexpr size_t digest_length = 64;

/// Each part is framed by its length, so ("ab", "c") and ("a", "bc") differ.
std::string digest(std::initializer_list<std::string_view> parts);

/// Of the bytes alone, so `b2sum -l 256` gives the same.
std::string content_hash(std::string_view bytes);
/// The same of a file, which is never all in memory.
std::string file_hash(const std::string& path);

/// Changes whenever any source file of assay does.
std::string_view source_digest();

std::string_view version();

}  // namespace assay
