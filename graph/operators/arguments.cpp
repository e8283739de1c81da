#include "graph/operators/arguments.h"

#include <charconv>
#include <sstream>

#include "support/text.h"

namespace assay {
namespace {

NodeId node_of(GraphBuilder& builder, const Argument& argument, const std::string& name) {
  if (argument.kind == Argument::Kind::value) return argument.node;
  if (argument.kind == Argument::Kind::word) fail("'{}' is not defined", printable(argument.word));
  if (argument.kind == Argument::Kind::list) return tensor_of_list(builder, argument);
  fail("'{}' must be a tensor or a number, not an open or a cover", name);
}

}  // namespace

Argument Argument::number(GraphBuilder& builder, const std::string& text) {
  int64_t whole = 0;
  const auto [end, problem] = std::from_chars(text.data(), text.data() + text.size(), whole);
  if (problem == std::errc() && end == text.data() + text.size() && whole != INT64_MIN) {
    return of(builder, whole);
  }
  return of(builder.number(text));
}

std::map<std::string, Argument> matched(const std::vector<OperatorParameter>& parameters,
                                        const std::vector<Argument>& arguments) {
  std::vector<std::string> names;
  names.reserve(parameters.size());
  for (const OperatorParameter& parameter : parameters) names.push_back(parameter.name);

  std::map<std::string, Argument> given;
  size_t next = 0;
  for (const Argument& argument : arguments) {
    std::string name = argument.keyword;
    if (name.empty()) {
      if (next == names.size()) fail("too many arguments; it takes ({})", join(names));
      name = names[next];
      if (parameters[next].variadic && argument.kind != Argument::Kind::list) {
        given[name].kind = Argument::Kind::list;
        given[name].items.push_back(argument);
        continue;
      }
      ++next;
    } else if (!contains(names, name)) {
      const bool means_axis = name == "dim" && contains(names, "axis");
      fail("there is no argument '{}'; it takes ({}){}", printable(name), join(names),
           suggestion(means_axis ? "axis" : name, names));
    }
    if (!given.emplace(name, argument).second) fail("'{}' is given twice", name);
  }
  for (const OperatorParameter& parameter : parameters) {
    const auto found = given.find(parameter.name);
    if (found == given.end()) {
      if (!parameter.optional) fail("'{}' is missing; it takes ({})", parameter.name, join(names));
    } else if (parameter.optional && found->second.kind == Argument::Kind::word &&
               found->second.word == "none") {
      given.erase(found);
    }
  }
  return given;
}

OperatorCall::OperatorCall(GraphBuilder& builder, std::string_view parameters,
                           const std::vector<Argument>& arguments)
    : builder_(builder) {
  std::vector<OperatorParameter> declared;
  std::map<std::string, std::string> defaults;
  std::istringstream words{std::string(parameters)};
  for (std::string word; std::getline(words >> std::ws, word, ',');) {
    const size_t start = word.starts_with('*') ? 1 : 0;
    const size_t end = std::min(word.find_first_of("?="), word.size());
    declared.push_back({word.substr(start, end - start), end < word.size(), start == 1});
    if (end + 1 < word.size()) defaults[declared.back().name] = word.substr(end + 1);
  }
  given_ = matched(declared, arguments);
  for (const auto& [name, text] : defaults) {
    if (has(name)) continue;
    given_[name] = text[0] >= 'a' ? Argument{.kind = Argument::Kind::word, .word = text}
                                  : Argument::number(builder, text);
  }
}

std::vector<Argument> OperatorCall::entries(const std::string& name) const {
  if (!has(name)) return {};
  const Argument& argument = given_.at(name);
  return argument.kind == Argument::Kind::list ? argument.items : std::vector{argument};
}

NodeId OperatorCall::tensor(const std::string& name) const {
  return node_of(builder_, given_.at(name), name);
}

std::vector<NodeId> OperatorCall::tensors(const std::string& name) const {
  std::vector<NodeId> nodes;
  for (const Argument& entry : entries(name)) nodes.push_back(node_of(builder_, entry, name));
  if (nodes.empty()) fail("needs at least one tensor");
  return nodes;
}

NodeId OperatorCall::number(const std::string& name) const {
  if (!builder_[tensor(name)].literal) fail("'{}' must be a number, not a tensor", name);
  return tensor(name);
}

Shape OperatorCall::sizes(const std::string& name) const {
  Shape shape;
  for (const Argument& entry : entries(name)) {
    if (entry.kind == Argument::Kind::word) node_of(builder_, entry, name);
    if (!entry.size) fail("'{}' must be made of whole numbers and dims", name);
    shape.push_back(*entry.size);
  }
  return shape;
}

Size OperatorCall::size(const std::string& name) const {
  const Shape values = sizes(name);
  if (values.size() != 1) fail("'{}' must be one whole number", name);
  return values[0];
}

std::vector<int64_t> OperatorCall::integers(const std::string& name) const {
  std::vector<int64_t> values;
  for (const Size& size : sizes(name)) {
    if (!size.constant()) fail("'{}' cannot depend on a dim that varies", name);
    values.push_back(*size.constant());
  }
  return values;
}

int64_t OperatorCall::integer(const std::string& name, int64_t fallback) const {
  if (!has(name)) return fallback;
  const std::vector<int64_t> values = integers(name);
  if (values.size() != 1) fail("'{}' must be one whole number", name);
  return values[0];
}

bool OperatorCall::flag(const std::string& name) const {
  return word(name, {"false", "true"}) == "true";
}

std::string OperatorCall::word(const std::string& name,
                               const std::vector<std::string>& choices) const {
  if (!has(name)) return choices.front();
  const std::string& given = given_.at(name).word;
  if (!contains(choices, given)) fail("'{}' must be one of: {}", name, join(choices));
  return given;
}

}  // namespace assay
