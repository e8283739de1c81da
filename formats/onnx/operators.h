// One node of an ONNX model as its translation sees it, and the tables of translations.
// An attribute that a translation never asks for makes the node unsupported.
#pragma once

#include <functional>

#include "formats/models/idioms.h"
#include "formats/onnx/file.h"

namespace assay::models {

/// A value that is e^x, or the sum of that along one axis.
struct Exponential {
  ModelValue x;
  std::optional<int64_t> summed_axis;
};

/// The logarithm of such a sum has a form that neither overflows nor cancels.
using Exponentials = std::map<NodeId, Exponential>;

class OnnxOperation {
 public:
  OnnxOperation(Translation& translation, OnnxFile& source, Exponentials& seen,
                const OnnxNode& node, int64_t version,
                std::vector<std::optional<ModelValue>> inputs)
      : add(translation),
        file(source),
        exponentials(seen),
        opset(version),
        node_(node),
        inputs_(std::move(inputs)) {}

  Translation& add;
  OnnxFile& file;
  Exponentials& exponentials;
  int64_t opset;

  [[nodiscard]] bool has(size_t input) const { return input < inputs_.size() && inputs_[input]; }
  const ModelValue& operator[](size_t input) const;
  [[nodiscard]] Values inputs() const;
  [[nodiscard]] size_t output_count() const { return node_.outputs.size(); }
  [[nodiscard]] bool wants(size_t output) const {
    return output < output_count() && !node_.outputs[output].empty();
  }

  /// Null if it is not there.
  const OnnxAttribute* attribute(const std::string& name);
  /// Without a fallback, it must be there.
  int64_t integer(const std::string& name, std::optional<int64_t> fallback = {});
  double real(const std::string& name, float fallback);
  bool flag(const std::string& name, bool fallback = false);
  /// The first choice is the default.
  std::string word(const std::string& name, const std::vector<std::string>& choices);
  /// With a count, it has that many entries, which are `each` by default.
  Extents integers(const std::string& name);
  Extents integers(const std::string& name, int64_t count, int64_t each);

  /// What older opsets hold in an attribute, and newer ones in an input.
  std::optional<Shape> sizes(size_t input, const std::string& name = "");
  /// The same, as different axes of a tensor of this rank.
  std::optional<Extents> axes(size_t input, const std::string& name, int64_t rank);
  /// The one whole number in an input.
  Size size(size_t input);

  /// Beyond, if there is one.
  void refuse_unread_attributes() const;

 private:
  const OnnxNode& node_;
  std::vector<std::optional<ModelValue>> inputs_;
  std::set<std::string> read_;
};

using OnnxOperators = std::map<std::string, std::function<Values(OnnxOperation&)>>;

void add_elementwise_operators(OnnxOperators& table);
void add_shape_operators(OnnxOperators& table);
void add_index_operators(OnnxOperators& table);
void add_resize_operators(OnnxOperators& table);
void add_reduction_operators(OnnxOperators& table);
void add_layer_operators(OnnxOperators& table);
void add_window_operators(OnnxOperators& table);

/// ONNX counts a negative index from the end.
ModelValue from_the_front(Translation& add, const ModelValue& index, const Size& extent);
/// A vector laid along one axis of a tensor of this rank.
ModelValue along(Translation& add, const ModelValue& vector, int64_t axis, int64_t rank);

}  // namespace assay::models
