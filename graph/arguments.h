// What a call passes to an operator, and how the operator's definition reads it.
// Front ends make Arguments; definitions see them through a Call, which checks their kinds.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "graph/builder.h"

namespace assay {

struct Argument {
  enum class Kind : uint8_t { value, word, list };

  Kind kind = Kind::value;
  NodeId node = -1;          ///< Of a value.
  std::optional<Size> size;  ///< A value's reading as a size, in which `/` rounds down.
  std::string word;
  std::vector<Argument> items;
  std::string keyword;  ///< Empty for a positional argument.

  static Argument of(NodeId node) { return {.node = node}; }
  static Argument of(GraphBuilder& builder, const Size& size) {
    return {.node = builder.number(size), .size = size};
  }
};

/// Arguments matched to an operator's parameters.
class Call {
 public:
  /// `parameters` is a list like "x, axis?": a `?` marks an optional one, and a leading `*`
  /// one that takes all the tensors passed by position.
  Call(GraphBuilder& builder, std::string_view parameters, const std::vector<Argument>& arguments);

  [[nodiscard]] GraphBuilder& builder() const { return builder_; }

  [[nodiscard]] bool has(const std::string& name) const { return given_.contains(name); }
  [[nodiscard]] NodeId tensor(const std::string& name) const;
  [[nodiscard]] std::vector<NodeId> tensors(const std::string& name) const;
  [[nodiscard]] NodeId number(const std::string& name, const std::string& fallback) const;
  [[nodiscard]] int64_t integer(const std::string& name, int64_t fallback) const;
  [[nodiscard]] bool flag(const std::string& name) const;
  /// One of `choices`, the first by default.
  [[nodiscard]] std::string word(const std::string& name,
                                 const std::vector<std::string>& choices) const;
  /// A single entry counts as a list of one; a missing list is empty.
  [[nodiscard]] Shape sizes(const std::string& name) const;
  [[nodiscard]] std::vector<int64_t> integers(const std::string& name) const;

 private:
  [[nodiscard]] std::vector<Argument> entries(const std::string& name) const;

  GraphBuilder& builder_;
  std::map<std::string, Argument> given_;
};

}  // namespace assay
