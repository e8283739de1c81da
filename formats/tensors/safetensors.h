// Reads safetensors weights files. Only the tensors asked for are read, so the file may hold
// types that assay lacks.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "domains/tensor/tensor.h"
#include "support/files.h"

namespace assay {

class WeightsFile {
 public:
  explicit WeightsFile(std::string path);

  [[nodiscard]] bool has(const std::string& name) const { return entries_.contains(name); }
  [[nodiscard]] std::vector<std::string> names() const;
  [[nodiscard]] Tensor tensor(const std::string& name) const;

 private:
  struct Entry {
    std::string type;
    Extents shape;
    std::string_view bytes;
  };

  void read_header();

  std::string path_;
  MappedFile file_;
  std::map<std::string, Entry> entries_;
};

}  // namespace assay
