// Makes a skip certificate of the valuations that a kernel reported in one run, and has it checked.
// A step that skips nothing by design has none.
#pragma once

#include "runtime/session.h"

namespace assay {

struct CertifiedSkips {
  std::optional<SkipCertificate> certificate;
  std::string fault;  ///< Why the checker refused it, if it did.
};

CertifiedSkips certify_skips(const Step& step, const DimValues& dims, const Leaves& leaves,
                             const Tensor& result, const std::vector<Tensor>& workspaces);

}  // namespace assay
