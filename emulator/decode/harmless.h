// The modifiers that the machine accepts and does nothing about, each with the reason.
// Any other that an instruction's decoder leaves makes the instruction unsupported.
#pragma once

#include <span>
#include <string_view>

namespace assay::emulator {

struct Harmless {
  std::string_view opcodes;    ///< With spaces between them.
  std::string_view modifiers;  ///< The same.
  std::string_view reason;     ///< As docs/reference/emulator.md gives it.
};

std::span<const Harmless> harmless_modifiers();

bool is_harmless(std::string_view opcode, std::string_view modifier);

}  // namespace assay::emulator
