#include "validation/cases/arena.h"

#include "validation/cases/sections.h"

namespace assay {

Tensor Arena::blank(const std::string& name, Type type, const Shape& shape, const Shape& strides,
                    int64_t alignment) {
  return guarded_
      .emplace_back(name, GuardedTensor(type, evaluate(shape, case_.dims),
                                        evaluate(strides, case_.dims), alignment))
      .second.tensor();
}

Tensor Arena::generated(const Stored& value, const Input* input, int64_t alignment,
                        const InputRole& role, uint64_t label) {
  Tensor tensor = blank(value.name, value.type, value.shape, value.strides, alignment);
  fill(tensor, allowed_values(graph_, value.type, value.domain, input, case_.dims), role,
       case_.distribution, Random(case_.seed).fork(label));
  return tensor;
}

std::optional<std::string> Arena::damaged() const {
  for (const auto& [name, guarded] : guarded_) {
    if (!guarded.is_intact()) return name;
  }
  return std::nullopt;
}

std::vector<Tensor> Arena::inputs(const GivenInputs& given) {
  std::set<NodeId> roots;
  for (const Output& output : graph_.outputs) roots.insert(output.node);
  std::map<NodeId, InputRole> roles = roles_of(graph_, roots, {}, case_.dims);
  std::vector<Tensor> tensors;
  for (size_t position = 0; position < graph_.inputs.size(); ++position) {
    const Input& input = graph_.inputs[position];
    const Node& node = graph_[input.node];
    const auto found = given.find(position);
    tensors.push_back(found != given.end()
                          ? as_declared(graph_, position, found->second, case_.dims)
                          : generated({.name = input.name,
                                       .type = node.type,
                                       .shape = node.shape,
                                       .strides = input.layout.strides,
                                       .domain = node.domain},
                                      &input, input.layout.alignment, roles[input.node], position));
  }
  relate_sections(graph_, case_.dims, case_.distribution, case_.seed, given, tensors);
  return tensors;
}

}  // namespace assay
