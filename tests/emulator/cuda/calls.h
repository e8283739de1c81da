// Calls an entry point of either API by name, as a program would through dlsym.
// The arguments' types must be those of the real function.
#pragma once

#include <gmock/gmock.h>

#include "emulator/cuda/entries.h"

namespace assay::emulator::cuda {

template <class... Arguments>
ApiStatus call(std::string_view symbol, Arguments... arguments) {
  return reinterpret_cast<ApiStatus (*)(Arguments...)>(find_entry(symbol))(arguments...);
}

}  // namespace assay::emulator::cuda
