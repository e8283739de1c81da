#include "backends/cpu/backend.h"

#include "backends/cpu/rules.h"

namespace assay::cpu {
namespace {

bool has_lowering(Primitive primitive, Type type) {
  switch (primitive) {
    case Primitive::promote: return !is_float(type);
    case Primitive::sub:
    case Primitive::div:
    case Primitive::neg: return type != Type::boolean;
    case Primitive::sqrt: return is_float(type);
    default: return is_float(type) || !is_transcendental(primitive);
  }
}

}  // namespace

Backend make_backend(const Target& target) {
  Backend backend{{"cpu", target.name}};
  for (const Primitive primitive : all_primitives()) {
    PrimitiveSupport& support = backend.capabilities.primitives.emplace_back();
    support.primitive = name_of(primitive);
    for (const Type type : all_types) {
      if (has_lowering(primitive, type)) support.types.push_back(type);
    }
  }
  for (const auto& family :
       {row_rules(target), packed_matmul_rules(target), skinny_matmul_rules(target),
        attention_rules(target), index_rules(target)}) {
    backend.rules.insert(backend.rules.end(), family.begin(), family.end());
  }
  return backend;
}

}  // namespace assay::cpu
