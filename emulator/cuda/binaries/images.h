// Finds the PTX in what a program hands to the driver: PTX text, a cubin or a fat binary.
// A fat binary holds machine code and PTX for several architectures, each perhaps compressed.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace assay::emulator::cuda {

struct Architecture {
  /// sm_80 code runs on all later devices, sm_100f on later sm_10x, sm_90a on sm_90 alone.
  enum class Reach { later, family, exact };

  int number = 0;
  Reach reach = Reach::later;

  [[nodiscard]] bool runs_on(int compute_capability) const;
};

/// The bytes of the images at `address`, whose lengths only their own headers tell. There are
/// several where nvcc linked device code from several files.
std::vector<std::string_view> images_at(const void* address);

/// Those for which `image` holds PTX, in its order. Throws Error if it is malformed.
std::vector<Architecture> ptx_architectures(std::string_view image);

/// The PTX at `index` in that order.
std::string ptx_text(std::string_view image, size_t index);

/// The cubin in a fat binary that a device of this capability would run, if it has one.
std::optional<std::string> machine_code_for(std::string_view image, int compute_capability);

}  // namespace assay::emulator::cuda
