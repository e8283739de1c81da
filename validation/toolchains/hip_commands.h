// The commands that build a .hip file. Clang makes PTX of its device's half, through the emulator's
// headers, and a library of its host's half. AMD's own compiler, if it is there, judges the source.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "emulator/amd.h"

namespace assay::harness {

enum class Side : uint8_t { device, host };

std::vector<std::string> clang_words(const emulator::AmdTarget& target, Side side,
                                     const std::string& file);

/// A user's flags, but for those that name a target. Throws if one changes the size of a wave.
std::vector<std::string> without_targets(std::vector<std::string> flags);

/// What AMD's compiler made of a source.
struct AmdVerdict {
  enum class Outcome : char { compiled = 'c', rejected = 'r', not_tried = 'n' };

  Outcome outcome = Outcome::not_tried;
  std::string text;  ///< Its release, its messages, or why it could not tell.
};

/// With `emulable`, the source has compiled for the emulator, so a name that an old release lacks
/// is no fault of the source's. It writes files beside `file`.
AmdVerdict compile_for_target(const std::string& hipcc, const emulator::AmdTarget& target,
                              const std::string& file, const std::vector<std::string>& flags,
                              bool emulable);

/// The first error among a compiler's messages.
std::string first_error(const std::string& output);

/// Whether Clang's first error is about something of AMD's that the emulator's headers may lack.
bool blames_our_headers(const std::string& output);

}  // namespace assay::harness
