// Reads any graph: a graph file, an ONNX model or StableHLO text, by the file's extension.
// docs/reference/models.md says what is imported.
#pragma once

#include "contracts/unsupported.h"
#include "formats/language/graph_file.h"

namespace assay {

/// What a model's shapes may follow from, by the names that the model or its graph has.
struct Known {
  std::map<std::string, Tensor> tensors;
  std::map<std::string, int64_t> dims;
};

/// A valid model, with operators that have no translation. Each has an entry.
class UnsupportedModel : public Error {
 public:
  UnsupportedModel(const std::string& path, std::vector<Unsupported> entries);
  [[nodiscard]] const std::vector<Unsupported>& entries() const { return *entries_; }

 private:
  std::shared_ptr<const std::vector<Unsupported>> entries_;
};

bool is_model(const std::string& path);
Specification read_graph(const std::string& path, const Known& known = {});

/// ONNX's TensorProto.
Tensor read_tensor_proto(const std::string& path);

/// A StableHLO module whose `main` takes the inputs and gives the outputs, at these sizes.
std::string to_stablehlo(const Graph& graph, const std::vector<int64_t>& dims);

namespace models {

Specification read_onnx(const std::string& path, const Known& known);
Specification read_stablehlo(const std::string& path, const Known& known);

}  // namespace models
}  // namespace assay
