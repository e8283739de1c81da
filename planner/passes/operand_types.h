// The narrow type in which a product's two operands may be multiplied, as a matrix unit needs them.
// It follows from how they are stored, and from what the contract lets a kernel round.
#pragma once

#include <optional>

#include "contracts/contract.h"
#include "planner/region.h"

namespace assay {

/// f16, bf16, i8 or u8; f32 for TF32; or none. For a matmul or an attention.
std::optional<Type> narrow_operand_type(const Graph& graph, const Region& region,
                                        const Contract& contract);

/// The 8-bit float type that both operands have, if they do. Of attention's, the scores'.
std::optional<Type> fp8_operand_type(const Region& region);

/// The type of a matmul operand's view, if the casts on the way to the product change no value.
std::optional<Type> unchanged_type(const Region& region, size_t side);

/// The type that `allow narrow` lets a graph store its intermediates in, if that is 16 bits.
std::optional<Type> narrow_storage(const Graph& graph, const Contract& contract);

}  // namespace assay
