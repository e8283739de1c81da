// The builds of a user's kernel that a case may run on, and the ways of watching one.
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
  wrapping,   ///< Its signed integers wrap, where an optimiser may have widened them.
  traced,     ///< It tells of its comparisons, and of the elements that it reads.
  shadowed,   ///< On the emulator, with shadow values.
  symbolic,   ///< There, with symbols for its inputs.
  reference,  ///< Not the kernel, but the PyTorch function that its graph was traced from.
  device,     ///< On a real GPU, where nothing watches it.
};

inline constexpr std::array variant_names = {"addresses", "plain",     "threads",
                                             "wrapping",  "traced",    "shadowed",
                                             "symbolic",  "reference", "device"};

constexpr std::string_view name_of(Variant variant) {
  return variant_names[static_cast<size_t>(variant)];
}

/// Which 32-bit integers a host kernel widens to 64 bits, as it must to make an address of one.
enum class NarrowIndices : uint8_t { none, only_signed, any };

}  // namespace assay
