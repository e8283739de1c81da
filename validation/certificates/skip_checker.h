// Holds a skip certificate against a product's operands, by plain division.
// It knows nothing of plans or kernels, and shares no code with what makes the certificate.
#pragma once

#include "domains/tensor/tensor.h"
#include "evidence/record/record.h"

namespace assay {

/// The first thing that is wrong with it; empty if nothing is. The tensors are dense: the operands
/// are [batches, rows, depth] and [batches, depth, columns], and the output has any shape.
std::string fault_of(const SkipCertificate& certificate, const Tensor& left, const Tensor& right,
                     const Tensor& output);

}  // namespace assay
