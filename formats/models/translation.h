// Writes a model out as a graph file, a line at a time, and reads each line as it goes, so that
// every value has its type and shape. A model then means what that text means.
#pragma once

#include <concepts>

#include "formats/language/graph_file.h"
#include "formats/models/known_values.h"
#include "formats/models/models.h"

namespace assay::models {

struct ModelValue {
  std::string name;
  NodeId node = -1;
  Type type = Type::f32;
  Shape shape;
  std::string literal;        ///< If it is a scalar constant: the number, which has no type.
  int64_t counts_along = -1;  ///< If it is an iota: the axis.

  [[nodiscard]] int64_t rank() const { return std::ssize(shape); }
  /// Counts a negative one from the end. It is an Error if there is no such axis.
  [[nodiscard]] int64_t axis(int64_t number) const;
  [[nodiscard]] const Size& extent(int64_t number) const { return shape[axis(number)]; }
  /// The extents from one axis up to another.
  [[nodiscard]] Shape extents(int64_t first, int64_t last = 99) const;
};

using Values = std::vector<ModelValue>;

/// What a model's operator asks for is valid, and beyond assay.
class Beyond : public Error {
 public:
  using Error::Error;
};

template <class... Arguments>
[[noreturn]] void beyond(fmt::format_string<Arguments...> format, Arguments&&... arguments) {
  throw Beyond(fmt::format(format, std::forward<Arguments>(arguments)...));
}

/// Its one value. One that depends on a dim is Beyond.
int64_t fixed(const Size& size);

template <class Item>
std::vector<Item> operator+(std::vector<Item> front, const std::vector<Item>& back) {
  front.insert(front.end(), back.begin(), back.end());
  return front;
}

/// first, first + 1, ... up to just before last.
Extents counting(int64_t first, int64_t last);

class Translation {
 public:
  Translation(std::string path, const Known& known);

  /// For the lines that follow: what their values' names start with, and their comment.
  void describe(const std::string& stem, const std::string& comment);

  /// The same label gives the same dim. It ranges up to `greatest`, unless it is known.
  Size dim(const std::string& label, std::optional<int64_t> seen, int64_t greatest);
  [[nodiscard]] const Tensor* given(const std::string& label) const;
  ModelValue input(const std::string& label, Type type, const Shape& shape);
  ModelValue constant(const Tensor& tensor, const std::string& label = "");
  ModelValue scalar(const KnownNumber& number, Type type);
  ModelValue vector(const Shape& sizes, Type type = Type::i64);

  /// Adds a line. The pattern is fmt's, and never holds a model's own text.
  template <class... Parts>
  ModelValue operator()(std::string_view pattern, const Parts&... parts) {
    return define(pattern, {spelled(parts)...});
  }
  ModelValue define(std::string_view pattern, const std::vector<std::string>& parts);

  /// These tie the graph to the given inputs that the numbers follow from.
  Shape wholes(const ModelValue& value);
  std::vector<double> reals(const ModelValue& value);
  /// Only if they follow from no input.
  std::optional<Shape> constant_wholes(const ModelValue& value);
  /// The same value, no longer computed if it is a few whole numbers that are known.
  ModelValue folded(const ModelValue& value);
  /// As its type holds it, which is what an operator that jumps must see.
  ModelValue rounded(const ModelValue& value);
  /// The same, but only for arithmetic on positions and sizes: each step of that decides an index.
  ModelValue rounded_if_positional(const ModelValue& value);

  /// If an index only moves or casts an input's elements, the input gets this range.
  void declare_range(const ModelValue& index, const Size& low, const Size& high);

  void output(const std::string& label, const ModelValue& value, Type type);
  /// Without the lines that no output needs.
  Specification finish(std::vector<std::string> files);

  [[nodiscard]] std::string spelled(const Size& size) const;
  static std::string spelled(const ModelValue& value) { return value.name; }
  static std::string spelled(double real);
  static std::string spelled(Type type) { return std::string(name_of(type)); }
  static std::string spelled(const std::string& text) { return text; }
  static std::string spelled(const char* text) { return text; }
  static std::string spelled(bool holds) { return holds ? "true" : "false"; }
  static std::string spelled(std::integral auto whole) {
    return fmt::format(fmt::runtime(static_cast<int64_t>(whole) < 0 ? "({})" : "{}"), whole);
  }
  template <class Item>
  [[nodiscard]] std::string spelled(const std::vector<Item>& items) const {
    std::string text;
    for (const Item& item : items) text += (text.empty() ? "" : ", ") + spelled(item);
    return '[' + text + ']';
  }

 private:
  struct Line {
    enum class Kind : uint8_t { dim, input, weight, value, output };
    Kind kind;
    std::string name;
    std::string text;
    std::string comment;
  };

  /// A value has the last of these that any of its operands has.
  enum class Origin : uint8_t { constants, positions, data };

  std::string fresh_name(const std::string& label);
  void add(Line::Kind kind, const std::string& name, const std::string& text);
  ModelValue value_named(const std::string& name) const;
  ModelValue declare(Line::Kind kind, const std::string& label, Type type, const Shape& shape);
  const std::vector<KnownNumber>& numbers(const ModelValue& value);

  std::string path_;
  const Known& known_;
  GraphReader reader_;
  KnownValues values_;
  std::vector<Line> lines_;
  std::map<std::string, int> taken_;           ///< Names, and the last suffix that each was given.
  std::map<std::string, std::string> labels_;  ///< By name.
  std::map<std::string, Size> dims_;           ///< By label.
  std::map<std::string, std::string> ranges_;  ///< By an input's name.
  std::map<std::string, Tensor> weights_;      ///< By name.
  std::vector<Origin> origins_;                ///< By node.
  std::string stem_ = "value";
  std::string comment_;
};

}  // namespace assay::models
