// Walks an ONNX model's nodes, and the functions that they call, and translates each.
#include "formats/onnx/operators.h"
#include "support/text.h"

namespace assay::models {
namespace {

constexpr int64_t newest_opset = 29;
constexpr int deepest_call = 32;
constexpr int64_t most_nodes = 1'000'000;
/// A dim that nothing fixes ranges up to one of the powers of two between these.
constexpr int64_t widest_range = 4096;
constexpr int64_t narrowest_range = 16;

const OnnxOperators& operators() {
  static const OnnxOperators table = [] {
    OnnxOperators made;
    for (const auto add :
         {add_elementwise_operators, add_shape_operators, add_index_operators, add_resize_operators,
          add_reduction_operators, add_layer_operators, add_window_operators})
      add(made);
    return made;
  }();
  return table;
}

/// A rounding of the input may change the result by any amount.
bool jumps(const std::string& op) {
  static const std::set<std::string> names = {
      "ArgMax",  "ArgMin",          "Ceil", "Equal",       "Floor", "Greater", "GreaterOrEqual",
      "Hardmax", "IsInf",           "Less", "LessOrEqual", "Mod",   "Round",   "Shrink",
      "Sign",    "ThresholdedRelu", "TopK"};
  return names.contains(op);
}

Unsupported entry_for(const std::string& op, const std::string& message) {
  return {printable(op), "", Reason::no_kernel, message};
}

bool is_known(const OnnxFile& file, const OnnxNode& node) {
  return operators().contains(node.op) || node.op == "Scan" ||
         file.functions.contains({node.op, node.overload});
}

void refuse_unknown_operators(const OnnxFile& file) {
  std::map<std::string, size_t> unknown;
  const auto look_at = [&](const std::vector<OnnxNode>& nodes) {
    for (const OnnxNode& node : nodes) {
      if (!is_known(file, node)) ++unknown[node.op];
    }
  };
  look_at(file.nodes);
  for (const auto& [name, function] : file.functions) look_at(function.nodes);
  std::vector<Unsupported> entries;
  entries.reserve(unknown.size());
  for (const auto& [op, count] : unknown)
    entries.push_back(entry_for(op, "assay has no such operator, for " + counted(count, "node")));
  if (!entries.empty()) throw UnsupportedModel(file.files[0], entries);
}

class Walk {
 public:
  Walk(OnnxFile& file, const Known& known, int64_t range)
      : file_(file), add_(file.files[0], known), range_(range) {}

  bool has_free_dims = false;

  Specification run() {
    Scope scope;
    for (const OnnxPort& port : file_.inputs) {
      blaming("input", "input '" + printable(port.name) + "'", [&] { declare(port, scope); });
    }
    translate(file_.nodes, scope, file_.opset, 0);
    for (const OnnxPort& port : file_.outputs) {
      blaming(makers_.contains(port.name) ? makers_[port.name] : "output",
              "output '" + printable(port.name) + "'", [&] { deliver(port, scope); });
    }
    return add_.finish(file_.files);
  }

 private:
  using Scope = std::map<std::string, ModelValue>;

  void blaming(const std::string& op, const std::string& place,
               const std::function<void()>& step) const {
    try {
      step();
    } catch (const UnsupportedModel&) {
      throw;
    } catch (const Beyond& error) {
      throw UnsupportedModel(file_.files[0], {entry_for(op, place + ": " + error.what())});
    } catch (const Error& error) {
      fail("{}: {}", place, error.what());
    }
  }

  void declare(const OnnxPort& port, Scope& scope) {
    const Tensor* given = add_.given(port.name);
    if (given == nullptr && file_.initializers.contains(port.name)) return;
    Type type{};
    try {
      type = onnx_type(port.element);
    } catch (const Beyond&) {
      // The first operator that takes it is the one to report.
      foreign_[port.name] = port.element;
      return;
    }
    if (!port.shape && given == nullptr) beyond("the model does not say its rank; give that input");
    Shape shape;
    for (const OnnxPort::Extent& extent :
         port.shape.value_or(std::vector<OnnxPort::Extent>(given ? given->shape.size() : 0))) {
      const size_t axis = shape.size();
      const auto seen = given != nullptr && axis < given->shape.size()
                            ? std::optional(given->shape[axis])
                            : seen_elsewhere(extent.label);
      const std::string label =
          extent.label.empty() ? fmt::format("{}_{}", port.name, axis) : extent.label;
      shape.push_back(extent.value ? *extent.value : add_.dim(label, seen, range_));
      has_free_dims = has_free_dims || !shape.back().constant();
    }
    if (!scope.emplace(port.name, add_.input(port.name, type, shape)).second)
      fail("it is declared twice");
  }

  [[nodiscard]] std::optional<int64_t> seen_elsewhere(const std::string& label) const {
    for (const OnnxPort& port : file_.inputs) {
      const Tensor* given = add_.given(port.name);
      if (label.empty() || given == nullptr || !port.shape) continue;
      for (size_t axis = 0; axis < std::min(port.shape->size(), given->shape.size()); ++axis) {
        if ((*port.shape)[axis].label == label) return given->shape[axis];
      }
    }
    return std::nullopt;
  }

  ModelValue look_up(const std::string& name, Scope& scope, int depth) {
    if (const auto found = scope.find(name); found != scope.end()) return found->second;
    if (depth == 0 && foreign_.contains(name)) onnx_type(foreign_[name]);
    if (depth > 0 || !file_.initializers.contains(name))
      fail("nothing before it makes '{}'", printable(name));
    try {
      return scope[name] = add_.constant(file_.tensor(file_.initializers[name]), name);
    } catch (const Beyond&) {
      throw;
    } catch (const Error& error) {
      fail("the tensor '{}': {}", printable(name), error.what());
    }
  }

  void deliver(const OnnxPort& port, Scope& scope) {
    const ModelValue value = look_up(port.name, scope, 0);
    const Type type = port.element == 0 ? value.type : onnx_type(port.element);
    if (type != value.type)
      fail("it is declared as {}, but is {}", name_of(type), name_of(value.type));
    add_.output(port.name, value, type);
  }

  Values called(const OnnxFunction& function, const OnnxNode& caller,
                const std::vector<std::optional<ModelValue>>& arguments, int depth) {
    if (depth == deepest_call) fail("functions nest deeper than the limit of {}", deepest_call);
    Scope scope;
    std::set<std::string> absent;
    for (size_t i = 0; i < function.inputs.size(); ++i) {
      const std::optional<ModelValue> argument = i < arguments.size() ? arguments[i] : std::nullopt;
      if (argument) scope[function.inputs[i]] = *argument;
      if (!argument) absent.insert(function.inputs[i]);
    }
    OnnxAttributes passed = caller.attributes;
    passed.insert(function.defaults.begin(), function.defaults.end());
    std::vector<OnnxNode> nodes = function.nodes;
    for (OnnxNode& node : nodes) {
      std::ranges::replace_if(
          node.inputs, [&](const std::string& name) { return absent.contains(name); }, "");
      std::erase_if(node.attributes, [&](const auto& entry) {
        return !entry.second.reference.empty() && !passed.contains(entry.second.reference);
      });
      for (auto& [name, attribute] : node.attributes) {
        if (!attribute.reference.empty()) attribute = passed.at(attribute.reference);
      }
    }
    translate(nodes, scope, function.opset.value_or(file_.opset), depth + 1);
    Values results;
    for (const std::string& name : function.outputs)
      results.push_back(look_up(name, scope, depth + 1));
    return results;
  }

  /// The body's results, from these values of its inputs. It also sees the values around it.
  Values run_body(const OnnxGraph& body, const Values& given, Scope scope, int64_t opset,
                  int depth) {
    if (std::exchange(is_in_a_scan_, true)) beyond("it lies in the body of another");
    if (body.inputs.size() != given.size())
      fail("its body takes {}, but is given {}", counted(body.inputs.size(), "input"),
           given.size());
    for (const auto& [name, stored] : body.initializers)
      scope[name] = add_.constant(file_.tensor(stored), name);
    for (size_t i = 0; i < given.size(); ++i) scope[body.inputs[i].name] = given[i];
    for (const OnnxNode& node : body.nodes) {
      if (!is_known(file_, node))
        beyond("assay has no operator {}, for its body", printable(node.op));
    }
    translate(body.nodes, scope, opset, depth);
    Values results;
    for (const OnnxPort& port : body.outputs) results.push_back(look_up(port.name, scope, depth));
    is_in_a_scan_ = false;
    return results;
  }

  Values scanned(OnnxOperation& op, const Scope& scope, int depth) {
    if (op.opset < 9) beyond("before opset 9 it scans batches");
    const OnnxAttribute* attribute = op.attribute("body");
    if (attribute == nullptr || !attribute->graph) fail("'body' must be a graph");
    OnnxGraph body;
    body.read_graph(*attribute->graph);
    const Values inputs = op.inputs();
    const int64_t sequences = op.integer("num_scan_inputs");
    const int64_t carried = std::ssize(inputs) - std::clamp<int64_t>(sequences, 0, INT32_MAX);
    if (sequences < 1 || carried < 0 || std::ssize(body.outputs) < carried)
      fail("'num_scan_inputs' does not fit its inputs and outputs");
    const auto each_of = [&](const std::string& name, int64_t count) {
      Extents values = op.attribute(name) == nullptr ? Extents(count) : op.integers(name);
      if (std::ssize(values) != count) fail("'{}' must have {} entries", name, count);
      return values;
    };
    Values states;
    Values slices;
    for (int64_t i = 0; i < carried; ++i) states.push_back(add_("scan_state({})", inputs[i]));
    const Extents axes = each_of("scan_input_axes", sequences);
    const Extents directions = each_of("scan_input_directions", sequences);
    for (int64_t i = 0; i < sequences; ++i) {
      const ModelValue& x = inputs[carried + i];
      slices.push_back(add_("scan_slice({}, {}, {})", x, x.axis(axes[i]), directions[i] != 0));
    }
    const Values made = run_body(body, states + slices, scope, op.opset, depth);
    Values nexts(made.begin(), made.begin() + carried);
    // A scan with no state is a map.
    if (carried == 0) nexts = states = {add_("scan_state(0)")};
    const int64_t stacked = std::ssize(made) - carried;
    const Extents output_axes = each_of("scan_output_axes", stacked);
    const Extents output_directions = each_of("scan_output_directions", stacked);
    Values results;
    for (int64_t i = 0; i < carried; ++i)
      results.push_back(add_("scan_results({}, {}, {})[{}]", states, slices, nexts, i));
    for (int64_t i = 0; i < stacked; ++i) {
      const ModelValue& output = made[carried + i];
      const int64_t axis = ModelValue{.shape = Shape(output.rank() + 1)}.axis(output_axes[i]);
      results.push_back(add_("scan_results({}, {}, {}, [{}], {}, {})[{}]", states, slices, nexts,
                             output, axis, output_directions[i] != 0, states.size()));
    }
    return results;
  }

  void translate(const OnnxNode& node, Scope& scope, int64_t opset, int depth) {
    if (++nodes_ > most_nodes) fail("more than the limit of {} nodes", most_nodes);
    add_.describe(node.op, node.name);
    std::vector<std::optional<ModelValue>> inputs;
    inputs.reserve(node.inputs.size());
    for (const std::string& name : node.inputs)
      inputs.push_back(name.empty() ? std::nullopt : std::optional(look_up(name, scope, depth)));
    Values results;
    if (const auto own = file_.functions.find({node.op, node.overload});
        own != file_.functions.end()) {
      results = called(own->second, node, inputs, depth);
    } else {
      if (opset < 1) fail("the model imports no version of ONNX's operators");
      if (opset > newest_opset) beyond("opset {} is newer than {}", opset, newest_opset);
      for (std::optional<ModelValue>& input : inputs) {
        if (input && jumps(node.op)) input = add_.rounded(*input);
      }
      OnnxOperation operation(add_, file_, exponentials_, node, opset, std::move(inputs));
      results =
          node.op == "Scan" ? scanned(operation, scope, depth) : operators().at(node.op)(operation);
      operation.refuse_unread_attributes();
    }
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      const std::string& name = node.outputs[i];
      if (name.empty()) continue;
      if (i >= results.size()) beyond("assay does not give its output number {}", i);
      if (!scope.emplace(name, add_.rounded_if_positional(add_.folded(results[i]))).second)
        fail("'{}' is made twice", printable(name));
      if (depth == 0) makers_[name] = node.op;
    }
  }

  void translate(const std::vector<OnnxNode>& nodes, Scope& scope, int64_t opset, int depth) {
    for (const OnnxNode& node : nodes) {
      const std::string name = node.name.empty() ? std::to_string(&node - nodes.data())
                                                 : "'" + printable(node.name) + "'";
      blaming(node.op, fmt::format("node {} ({})", name, printable(node.op)),
              [&] { translate(node, scope, opset, depth); });
    }
  }

  OnnxFile& file_;
  Translation add_;
  int64_t range_;
  int64_t nodes_ = 0;
  bool is_in_a_scan_ = false;
  Exponentials exponentials_;
  std::map<std::string, int64_t> foreign_;     ///< Inputs of types that assay lacks.
  std::map<std::string, std::string> makers_;  ///< The operator behind each value.
};

/// A model does not say how large its dims may be. Past the length of a table of positions, its
/// shapes no longer agree, so the ranges shrink until they do.
Specification with_widest_ranges(OnnxFile& file, const Known& known) {
  for (int64_t range = widest_range;; range /= 2) {
    Walk walk(file, known, range);
    try {
      return walk.run();
    } catch (const UnsupportedModel&) {
      if (!walk.has_free_dims || range == narrowest_range) throw;
    } catch (const Error& error) {
      if (!walk.has_free_dims) throw;
      if (range == narrowest_range)
        fail("{}; if that holds at some sizes, fix the dims with --dim or --input", error.what());
    }
  }
}

}  // namespace

Specification read_onnx(const std::string& path, const Known& known) {
  OnnxFile file(path);
  try {
    file.read_model();
    refuse_unknown_operators(file);
    return with_widest_ranges(file, known);
  } catch (const UnsupportedModel&) {
    throw;
  } catch (const Beyond& error) {
    throw UnsupportedModel(path, {entry_for("model", error.what())});
  } catch (const Error& error) {
    if (error.place().line != 0) throw;
    fail("{}: {}", path, error.what());
  }
}

const ModelValue& OnnxOperation::operator[](size_t input) const {
  if (input < inputs_.size()) {
    if (const std::optional<ModelValue>& value = inputs_[input]) return *value;
  }
  fail("its input number {} is missing", input);
}

Values OnnxOperation::inputs() const {
  Values all = {(*this)[0]};
  while (all.size() < inputs_.size()) all.push_back((*this)[all.size()]);
  return all;
}

const OnnxAttribute* OnnxOperation::attribute(const std::string& name) {
  read_.insert(name);
  const auto found = node_.attributes.find(name);
  return found == node_.attributes.end() ? nullptr : &found->second;
}

int64_t OnnxOperation::integer(const std::string& name, std::optional<int64_t> fallback) {
  const OnnxAttribute* found = attribute(name);
  if (found == nullptr && fallback) return *fallback;
  if (found == nullptr || found->integers.size() != 1) fail("'{}' must be one integer", name);
  return found->integers[0];
}

double OnnxOperation::real(const std::string& name, float fallback) {
  const OnnxAttribute* found = attribute(name);
  if (found != nullptr && found->reals.size() != 1) fail("'{}' must be one float", name);
  return found == nullptr ? fallback : found->reals[0];
}

bool OnnxOperation::flag(const std::string& name, bool fallback) {
  return integer(name, fallback ? 1 : 0) != 0;
}

std::string OnnxOperation::word(const std::string& name, const std::vector<std::string>& choices) {
  const OnnxAttribute* found = attribute(name);
  if (found == nullptr) return choices[0];
  if (found->texts.size() != 1) fail("'{}' must be one string", name);
  if (!contains(choices, found->texts[0]))
    beyond("its {} is '{}', and assay has {}", name, printable(found->texts[0]), join(choices));
  return found->texts[0];
}

Extents OnnxOperation::integers(const std::string& name) {
  const OnnxAttribute* found = attribute(name);
  return found == nullptr ? Extents{} : found->integers;
}

Extents OnnxOperation::integers(const std::string& name, int64_t count, int64_t each) {
  Extents values = attribute(name) == nullptr ? Extents(count, each) : integers(name);
  if (std::ssize(values) != count) fail("'{}' must have {} entries", name, count);
  for (const int64_t value : values) {
    if (value < each || value > INT32_MAX) fail("'{}' cannot hold {}", name, value);
  }
  return values;
}

std::optional<Shape> OnnxOperation::sizes(size_t input, const std::string& name) {
  if (has(input)) return add.wholes((*this)[input]);
  const OnnxAttribute* found = attribute(name);
  if (found == nullptr) return std::nullopt;
  return Shape(found->integers.begin(), found->integers.end());
}

std::optional<Extents> OnnxOperation::axes(size_t input, const std::string& name, int64_t rank) {
  const auto given = sizes(input, name);
  if (!given) return std::nullopt;
  Extents all;
  for (const Size& size : *given) {
    const int64_t axis = ModelValue{.shape = Shape(rank)}.axis(fixed(size));
    if (contains(all, axis)) fail("axis {} is named twice", axis);
    all.push_back(axis);
  }
  return all;
}

Size OnnxOperation::size(size_t input) {
  const Shape all = add.wholes((*this)[input]);
  if (all.size() != 1) fail("its input number {} must hold one integer", input);
  return all[0];
}

void OnnxOperation::refuse_unread_attributes() const {
  for (const auto& [name, attribute] : node_.attributes) {
    if (!read_.contains(name)) beyond("assay does not take its attribute '{}'", printable(name));
  }
}

}  // namespace assay::models
