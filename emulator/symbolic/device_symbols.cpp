// What a Device tells of its terms.
#include "emulator/device_state.h"

namespace assay::emulator {

SymbolicTensor symbolic_tensor(std::string_view type, int64_t element_bytes, int64_t bytes) {
  const std::optional<PtxType> as_float =
      type.starts_with('f') || type == "bf16"
          ? type_named(type.substr(type.starts_with("f8") ? 2 : 0))
          : std::nullopt;
  const Kind kind = as_float                ? as_float->kind
                    : type.starts_with('i') ? Kind::signed_integer
                                            : Kind::unsigned_integer;
  return {kind, static_cast<int>(element_bytes), static_cast<size_t>(bytes / element_bytes)};
}

void Device::start_symbols(const SymbolSettings& settings) {
  state_->shadows.emplace(ShadowSettings{});
  state_->symbols.emplace(settings);
}

void Device::take_as_symbols(Address start, const SymbolicTensor& tensor, uint32_t number) {
  if (tensor.count == 0) return;
  symbolic::TermTable& terms = state_->symbols.value().terms;
  MemoryRegion& region = state_->memory.holding(start, tensor.count * tensor.element_bytes);
  for (size_t index = 0; index < tensor.count; ++index) {
    const auto offset = static_cast<int64_t>(start - region.address + index * tensor.element_bytes);
    const symbolic::Term term = terms.make(symbolic::Operator::input, number, index);
    const auto encoding = encoding_of(tensor.kind).value_or(symbolic::Encoding::integer);
    const SymbolicValue value = value_of_term(terms, term, encoding, tensor.element_bytes);
    store_cells(region, offset, value.size, value.cells());
  }
}

std::vector<symbolic::Term> Device::terms_at(Address start, const SymbolicTensor& tensor) {
  if (tensor.count == 0) return {};
  symbolic::TermTable& terms = state_->symbols.value().terms;
  const MemoryRegion& region = state_->memory.holding(start, tensor.count * tensor.element_bytes);
  std::vector<symbolic::Term> found;
  for (size_t index = 0; index < tensor.count; ++index) {
    const auto offset = static_cast<int64_t>(start - region.address + index * tensor.element_bytes);
    const SymbolicValue value = load_value(region, offset, tensor.element_bytes);
    found.push_back(tensor.kind >= Kind::f16
                        ? float_term(terms, value, tensor.kind)
                        : terms.wrap(low_bits_term(terms, value), 8 * value.size,
                                     tensor.kind == Kind::signed_integer));
  }
  return found;
}

SymbolicTrace Device::stop_symbols() {
  Symbols& symbols = state_->symbols.value();
  SymbolicTrace trace{{symbols.terms.nodes().begin(), symbols.terms.nodes().end()},
                      symbols.terms.texts(),
                      symbols.leak,
                      symbols.order,
                      std::max(symbols.steps, symbols.terms.size())};
  state_->symbols.reset();
  stop_shadows();
  return trace;
}

}  // namespace assay::emulator
