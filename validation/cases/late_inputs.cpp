#include "validation/cases/late_inputs.h"

#include "validation/cases/conforming.h"

namespace assay {

LateInputs::LateInputs(const Graph& graph, const Ports& ports, const Case& call, bool is_wanted)
    : graph_(graph), ports_(ports), call_(call) {
  constexpr int64_t least_elements = 1 << 14;
  const auto has_garbage = [](const Input& input) { return input.garbage.has_value(); };
  if (!is_wanted || !graph.gluings.empty() || std::ranges::any_of(graph.inputs, has_garbage))
    return;
  for (size_t position = 0; position < graph.inputs.size(); ++position) {
    if (element_count(ports[position].shape) >= least_elements && !call.inputs.contains(position) &&
        !graph.is_overwritten(position) && !has_structure(graph, position))
      positions_.insert(position);
  }
  if (!positions_.empty()) roles_ = input_roles(graph, ports, call.dims);
}

Tensor LateInputs::draw(size_t position) {
  const Port& port = ports_[position];
  Tensor tensor = drawn_input(graph_, port, position, roles_[port.node], call_, guards_);
  drawn_.push_back({position, tensor, checksum(tensor)});
  return tensor;
}

std::optional<std::string> LateInputs::release() {
  std::optional<std::string> changed = guards_.damaged();
  for (const auto& [position, tensor, hash] : drawn_) {
    if (checksum(tensor) != hash) changed = ports_[position].name;
  }
  drawn_.clear();
  guards_ = {};
  return changed;
}

}  // namespace assay
