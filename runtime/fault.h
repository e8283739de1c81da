// The ways in which a run can go wrong through no fault of its input.
// A check turns them into findings and reports; elsewhere they are errors.
#pragma once

#include "evidence/record/record.h"
#include "support/error.h"

namespace assay {

class KernelFault : public Error {
 public:
  KernelFault(Finding::Kind what, const std::string& message) : Error(message), kind(what) {}

  Finding::Kind kind;
};

/// The emulator met an instruction that it lacks.
class UnsupportedInstruction : public Error {
 public:
  using Error::Error;
};

}  // namespace assay
