#include "validation/toolchains/task.h"

#include "formats/language/importer.h"
#include "formats/tensors/safetensors.h"
#include "support/extension.h"

namespace assay::harness {

bool is_task(const std::string& path) { return has_extension(path, {".py"}); }

Specification read_task(const std::string& path, const std::map<std::string, int64_t>& dims,
                        KernelSource& solution) {
  map_file(path);
  if (!is_task(solution.path))
    fail("{} is a task, so its kernel is a .py file with ModelNew, and not {}", path,
         solution.path);
  solution.task = path;
  if (solution.entry.empty() || solution.entry == "launch") solution.entry = "ModelNew";
  for (const auto& [name, size] : dims)
    solution.task_dims.push_back(fmt::format("{}={}", name, size));
  const TemporaryDirectory scratch;
  std::vector<std::string> words = {scratch.path(), path};
  words.insert(words.end(), solution.task_dims.begin(), solution.task_dims.end());
  try {
    PythonProcess("assay._task", words, solution.python).wait(path);
  } catch (const NoPython& lack) {
    throw UnsupportedModel(path, {{"Model", "", Reason::no_kernel, lack.what()}});
  }
  Specification specification =
      parse_graph(read_file(scratch.file("graph.assay"), largest_graph_file), path);
  const WeightsFile constants(scratch.file("constants.safetensors"));
  for (const std::string& name : constants.names())
    specification.weights[name] = constants.tensor(name);
  specification.model_files = {path};
  return specification;
}

}  // namespace assay::harness
