// The parts of an ONNX file that give it meaning. The file is mapped, and a tensor's elements are
// not touched until they are asked for.
#pragma once

#include <map>
#include <optional>
#include <vector>

#include "domains/tensor/tensor.h"
#include "support/files.h"

namespace assay::models {

struct OnnxAttribute {
  Extents integers;  ///< A single value is a list of one, here and below.
  std::vector<double> reals;
  std::vector<std::string> texts;
  std::optional<std::string_view> tensor;
  std::optional<std::string_view> graph;
  std::string reference;  ///< In a function: the caller's attribute that it stands for.
};

using OnnxAttributes = std::map<std::string, OnnxAttribute>;

struct OnnxNode {
  std::string name;
  std::string op;  ///< With its domain in front, unless that is ONNX's own.
  std::string overload;
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  OnnxAttributes attributes;
};

/// A graph's input or output.
struct OnnxPort {
  struct Extent {
    std::optional<int64_t> value;
    std::string label;
  };

  std::string name;
  int64_t element = 0;  ///< ONNX's number for the type. It is 0 unless this is a tensor.
  std::optional<std::vector<Extent>> shape;
};

struct OnnxFunction {
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  std::vector<OnnxNode> nodes;
  OnnxAttributes defaults;
  std::optional<int64_t> opset;
};

struct OnnxGraph {
  std::vector<OnnxPort> inputs;
  std::vector<OnnxPort> outputs;
  std::vector<OnnxNode> nodes;
  std::map<std::string, std::string_view> initializers;

  void read_graph(std::string_view message);
};

/// One that assay lacks is Beyond.
Type onnx_type(int64_t number);

class OnnxFile : public OnnxGraph {
 public:
  /// Only maps it.
  explicit OnnxFile(const std::string& path) : files{path}, file_(map_file(path)) {}

  void read_model();
  /// Of a TensorProto in this file; by default, of the one that the whole file is.
  Tensor tensor(std::optional<std::string_view> part = {});

  std::vector<std::string> files;  ///< This one, and those that tensors have come from.
  int64_t opset = 0;
  std::map<std::pair<std::string, std::string>, OnnxFunction> functions;  ///< By op and overload.

 private:
  Tensor decoded(std::string_view message);
  Tensor external(const std::map<std::string, std::string>& place, Type type, const Extents& shape);

  MappedFile file_;
  std::map<std::string, MappedFile> others_;
  std::map<const char*, Tensor> read_;  ///< By where its message starts.
};

}  // namespace assay::models
