// A loaded module: its text, where its variables are, and the kernels decoded so far.
// Also the way back from a step to the source line that it came from.
#pragma once

#include "emulator/checks/speculation.h"
#include "emulator/decode/code.h"
#include "emulator/device.h"

namespace assay::emulator {

class Memory;

struct DecodedKernel {
  PtxKernel kernel;
  Code code;
  Speculation speculation = Speculation::private_regions;  ///< The boldest that has not failed.
};

struct Program {
  Source source;
  ModuleSyntax syntax;
  Memory* memory = nullptr;
  /// By the place of the declaration, since a body may be parsed once for each kernel.
  std::map<std::pair<int, int>, Address> addresses;
  std::map<const PtxFunction*, std::unique_ptr<DecodedKernel>> kernels;
  std::map<std::string, Resources, std::less<>> resources;  ///< By symbol.
};

/// Allocates and initialises a .global or .const variable, the first time it is asked for.
Address address_of(Program& program, const Variable& variable);

/// Places every variable of the module's top level.
void place_variables(Program& program);

std::unique_ptr<DecodedKernel> decode_kernel(Program& program, PtxFunction& function);

InstructionSite site_of(const Program& program, const Code& code, const Detail& detail);

/// Sets `in_library` in the functions that the kernel calls.
void mark_library_steps(const Program& program, Code& code);

/// "softmax.cu:31".
std::string line_text(const InstructionSite& site);

/// A symbol as its author wrote it, without scopes or parameters.
std::string plain_name(std::string_view symbol);

}  // namespace assay::emulator
