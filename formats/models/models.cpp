#include "formats/models/models.h"

#include "formats/language/importer.h"
#include "support/extension.h"
#include "support/files.h"
#include "support/text.h"

namespace assay {

UnsupportedModel::UnsupportedModel(const std::string& path, std::vector<Unsupported> entries)
    : Error(join(entries, "\n",
                 [&](const Unsupported& entry) {
                   return fmt::format("{}: {} is unsupported: {}", path, entry.op, entry.message);
                 })),
      entries_(std::make_shared<const std::vector<Unsupported>>(std::move(entries))) {}

bool is_model(const std::string& path) { return has_extension(path, {".onnx", ".mlir"}); }

Specification read_graph(const std::string& path, const Known& known) {
  if (has_extension(path, {".onnx"})) return models::read_onnx(path, known);
  if (has_extension(path, {".mlir"})) return models::read_stablehlo(path, known);
  return parse_graph(read_file(path, largest_graph_file), path);
}

}  // namespace assay
