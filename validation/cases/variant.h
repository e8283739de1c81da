// The builds of a user's kernel that a case may run on.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace assay {

/// In the order in which a case runs on them: the first gives the best messages.
enum class Variant : uint8_t {
  addresses,
  plain,
  threads,
  wrapping,  ///< Its signed integers wrap, where an optimiser may have widened them.
};

inline constexpr std::array variant_names = {"addresses", "plain", "threads", "wrapping"};

constexpr std::string_view name_of(Variant variant) {
  return variant_names[static_cast<size_t>(variant)];
}

/// Which 32-bit integers a host kernel widens to 64 bits, as it must to make an address of one.
enum class NarrowIndices : uint8_t { none, only_signed, any };

}  // namespace assay
