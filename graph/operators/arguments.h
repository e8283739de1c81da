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
  /// `open` is a site, an open or a cover, whose name is `word`.
  enum class Kind : uint8_t { value, word, list, open };

  Kind kind = Kind::value;
  NodeId node = -1;          ///< Of a value.
  std::optional<Size> size;  ///< A value's reading as a size, in which `/` rounds down.
  std::string word;
  std::vector<Argument> items;
  std::string keyword;  ///< Empty for a positional argument.

  /// A literal, which is also a size if it is written as a whole number.
  static Argument number(GraphBuilder& builder, const std::string& text);
  static Argument of(NodeId node) { return {.node = node}; }
  static Argument of(GraphBuilder& builder, const Size& size) {
    return {.node = builder.number(size), .size = size};
  }
};

/// A list of numbers is a constant: i64 if all are whole, and else of the graph's working type so
/// far, or f64 if `is_wide`. Other entries are stacked.
NodeId tensor_of_list(GraphBuilder& builder, const Argument& list, bool is_wide = false);

struct OperatorParameter {
  std::string name;
  bool optional = false;
  bool variadic = false;  ///< Takes all the tensors that are passed by position, as a list.
};

/// Each argument under its parameter's name. The word `none` leaves an optional one out.
std::map<std::string, Argument> matched(const std::vector<OperatorParameter>& parameters,
                                        const std::vector<Argument>& arguments);

/// Arguments matched to an operator's parameters.
class OperatorCall {
 public:
  /// `parameters` is a list like "x, axis?, eps=1e-5". A `?` marks an optional one, and a leading
  /// `*` a variadic one. A default is read as a whole number, a literal or a word.
  OperatorCall(GraphBuilder& builder, std::string_view parameters,
               const std::vector<Argument>& arguments);

  [[nodiscard]] GraphBuilder& builder() const { return builder_; }

  [[nodiscard]] bool has(const std::string& name) const { return given_.contains(name); }
  [[nodiscard]] const Argument& argument(const std::string& name) const { return given_.at(name); }
  [[nodiscard]] NodeId tensor(const std::string& name) const;
  [[nodiscard]] std::vector<NodeId> tensors(const std::string& name) const;
  [[nodiscard]] NodeId number(const std::string& name) const;
  [[nodiscard]] Size size(const std::string& name) const;
  [[nodiscard]] int64_t integer(const std::string& name, int64_t fallback = 0) const;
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
