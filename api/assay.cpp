#include "assay/assay.h"

#include "api/embedding.h"
#include "support/text.h"

namespace assay::api {
namespace {

/// Callers see only the public kind of error.
template <class Action>
auto publicly(Action action) {
  try {
    return action();
  } catch (const assay::Error& error) {
    throw Error(error.what());
  }
}

Tensors tensors_of(const Arrays& arrays) {
  Tensors tensors;
  for (const auto& [name, array] : arrays) {
    const auto type = type_named(array.type);
    if (!type)
      fail("the array for '{}' has the unknown type '{}'", printable(name), printable(array.type));
    if (array.shape.size() > most_axes || std::any_of(array.shape.begin(), array.shape.end(),
                                                      [](int64_t extent) { return extent < 0; })) {
      fail("the array for '{}' has the impossible shape {}", printable(name),
           extents_text(array.shape));
    }
    // Nothing writes to a tensor that it was given.
    const Tensor tensor{*type, array.shape, dense_strides(array.shape),
                        static_cast<std::byte*>(const_cast<void*>(array.data))};
    if (tensor.count() > 0 &&
        (array.data == nullptr ||
         reinterpret_cast<uintptr_t>(array.data) % byte_size(part_type(*type)) != 0)) {
      fail("the array for '{}' has no data, or data that is not aligned for {}", printable(name),
           array.type);
    }
    tensors[name] = tensor;
  }
  return tensors;
}

}  // namespace

Graph::Graph(std::string text, std::string name) : text_(std::move(text)), name_(std::move(name)) {}

Graph Graph::load(const std::string& path) {
  if (is_model(path)) return Graph("", path);
  return publicly([&] { return Graph(read_graph(path).graph.source.text, path); });
}

void Graph::add(const std::string& statement) {
  if (statement.find_first_of("\r\n#") != std::string::npos) {
    throw Error(fmt::format("'{}' holds a line break or a #", printable(statement)));
  }
  if (!text_.empty() && !text_.ends_with('\n')) text_ += '\n';
  text_ += statement + '\n';
}

std::string Graph::dim(const std::string& name, int64_t low, int64_t high) {
  add(fmt::format("dim {} = {}..{}", name, low, high));
  return name;
}

std::string Graph::input(const std::string& name, const std::string& type,
                         const std::vector<std::string>& shape) {
  add(fmt::format("input {}: {}[{}]", name, type, join(shape)));
  return name;
}

std::string Graph::call(const std::string& operator_name, const std::vector<std::string>& operands,
                        const std::map<std::string, std::string>& attributes) {
  std::vector<std::string> arguments = operands;
  for (const auto& [key, value] : attributes) arguments.push_back(fmt::format("{}={}", key, value));
  std::string result = fmt::format("_{}_{}", operator_name, text_.size());
  add(fmt::format("{} = {}({})", result, operator_name, join(arguments)));
  return result;
}

void Graph::output(const std::string& name, const std::string& value, const std::string& type) {
  if (name != value) add(fmt::format("{} = {}", name, value));
  add(fmt::format("output {}{}{}", name, type.empty() ? "" : ": ", type));
}

struct Program::State : EmbeddedProgram {
  using EmbeddedProgram::EmbeddedProgram;
};

Program::Program(std::shared_ptr<State> state) : state_(std::move(state)) {}

const Report& Program::evidence() const { return state_->evidence(); }

Arrays Program::run(const Arrays& inputs) const {
  return publicly([&] {
    Arrays results;
    size_t position = 0;
    for (const Tensor& output : state_->run(tensors_of(inputs))) {
      const Tensor dense = output.is_dense() ? output : dense_copy(output);
      results[public_name(state_->graph().outputs[position++])] = {
          std::string(name_of(dense.type)), dense.shape, dense.data, dense.owner};
    }
    return results;
  });
}

Program compile(const Graph& graph, const Options& options) {
  return Program(publicly([&] {
    auto state = std::make_shared<Program::State>(Supplied{graph.text(), graph.name()}, options);
    if (state->evidence().verdict != "pass") throw Error(state->evidence().text);
    return state;
  }));
}

Report check(const Graph& graph, const Options& options, const Arrays& inputs) {
  return publicly([&] {
    return check_supplied({graph.text(), graph.name(), tensors_of(inputs)}, options);
  });
}

Report check_kernel(const Graph& graph, const KernelFile& kernel, const Options& options,
                    const Arrays& inputs) {
  KernelOptions chosen;
  chosen.source = {kernel.path, kernel.entry, kernel.flags};
  chosen.timeout_seconds = kernel.timeout_seconds;
  chosen.output_directory = kernel.output;
  return publicly([&] {
    return check_supplied_kernel({graph.text(), graph.name(), tensors_of(inputs)}, options, chosen,
                                 {}, {});
  });
}

Report replay(const std::string& counterexample) {
  return publicly([&] { return replay_saved(counterexample, {}); });
}

}  // namespace assay::api
