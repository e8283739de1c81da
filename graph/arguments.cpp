#include "graph/arguments.h"

#include <sstream>

#include "support/text.h"

namespace assay {
namespace {

struct Parameter {
  std::string name;
  bool optional = false;
  bool variadic = false;
};

std::vector<Parameter> parse_parameters(std::string_view text) {
  std::vector<Parameter> parameters;
  std::istringstream words{std::string(text)};
  for (std::string word; std::getline(words >> std::ws, word, ',');) {
    const bool optional = word.ends_with('?');
    const bool variadic = word.starts_with('*');
    if (optional) word.pop_back();
    parameters.push_back({word.substr(variadic ? 1 : 0), optional, variadic});
  }
  return parameters;
}

NodeId node_of(const Argument& argument, const std::string& name) {
  if (argument.kind == Argument::Kind::value) return argument.node;
  if (argument.kind == Argument::Kind::word) fail("'{}' is not defined", printable(argument.word));
  fail("'{}' must be a tensor or a number, not a list", name);
}

}  // namespace

Call::Call(GraphBuilder& builder, std::string_view parameters,
           const std::vector<Argument>& arguments)
    : builder_(builder) {
  const std::vector<Parameter> declared = parse_parameters(parameters);
  std::vector<std::string> names;
  names.reserve(declared.size());
  for (const Parameter& parameter : declared) names.push_back(parameter.name);

  size_t next = 0;
  for (const Argument& argument : arguments) {
    std::string name = argument.keyword;
    if (name.empty()) {
      if (next == declared.size()) fail("too many arguments; it takes ({})", join(names));
      name = names[next];
      if (declared[next].variadic && argument.kind != Argument::Kind::list) {
        given_[name].kind = Argument::Kind::list;
        given_[name].items.push_back(argument);
        continue;
      }
      ++next;
    } else if (!contains(names, name)) {
      const bool means_axis = name == "dim" && contains(names, "axis");
      fail("there is no argument '{}'; it takes ({}){}", printable(name), join(names),
           suggestion(means_axis ? "axis" : name, names));
    }
    if (!given_.emplace(name, argument).second) fail("'{}' is given twice", name);
  }
  for (const Parameter& parameter : declared) {
    if (!parameter.optional && !has(parameter.name)) {
      fail("'{}' is missing; it takes ({})", parameter.name, join(names));
    }
  }
}

std::vector<Argument> Call::entries(const std::string& name) const {
  if (!has(name)) return {};
  const Argument& argument = given_.at(name);
  return argument.kind == Argument::Kind::list ? argument.items : std::vector{argument};
}

NodeId Call::tensor(const std::string& name) const { return node_of(given_.at(name), name); }

std::vector<NodeId> Call::tensors(const std::string& name) const {
  std::vector<NodeId> nodes;
  for (const Argument& entry : entries(name)) nodes.push_back(node_of(entry, name));
  if (nodes.empty()) fail("needs at least one tensor");
  return nodes;
}

NodeId Call::number(const std::string& name, const std::string& fallback) const {
  if (!has(name)) return builder_.number(fallback);
  if (!builder_[tensor(name)].literal) fail("'{}' must be a number, not a tensor", name);
  return tensor(name);
}

Shape Call::sizes(const std::string& name) const {
  Shape shape;
  for (const Argument& entry : entries(name)) {
    if (entry.kind == Argument::Kind::word) node_of(entry, name);
    if (!entry.size) fail("'{}' must be made of whole numbers and dims", name);
    shape.push_back(*entry.size);
  }
  return shape;
}

std::vector<int64_t> Call::integers(const std::string& name) const {
  std::vector<int64_t> values;
  for (const Size& size : sizes(name)) {
    if (!size.constant()) fail("'{}' cannot depend on a dim that varies", name);
    values.push_back(*size.constant());
  }
  return values;
}

int64_t Call::integer(const std::string& name, int64_t fallback) const {
  if (!has(name)) return fallback;
  const std::vector<int64_t> values = integers(name);
  if (values.size() != 1) fail("'{}' must be one whole number", name);
  return values[0];
}

bool Call::flag(const std::string& name) const { return word(name, {"false", "true"}) == "true"; }

std::string Call::word(const std::string& name, const std::vector<std::string>& choices) const {
  if (!has(name)) return choices.front();
  const std::string& given = given_.at(name).word;
  if (!contains(choices, given)) fail("'{}' must be one of: {}", name, join(choices));
  return given;
}

}  // namespace assay
