#include "tests/fuzz/targets.h"

#include <fstream>

#include "emulator/cuda/binaries/images.h"
#include "emulator/cuda/binaries/link.h"
#include "emulator/cuda/journal.h"
#include "evidence/record/seal.h"
#include "evidence/reports/report.h"
#include "formats/models/models.h"
#include "formats/tensors/nested_lists.h"
#include "formats/tensors/npy.h"
#include "formats/tensors/safetensors.h"
#include "gate/manifest.h"
#include "runtime/inputs/exact_values.h"
#include "tests/emulator/fuzz.h"
#include "validation/counterexample.h"
#include "validation/executors/crash_report.h"

namespace assay::fuzz {
namespace {

/// For the parsers that take a path.
std::string file_with(std::string_view name, std::string_view bytes) {
  static const TemporaryDirectory folder;
  std::ofstream(folder.file(name), std::ios::binary) << bytes;
  return folder.file(name);
}

/// Removes and returns what comes before the first `mark`.
std::string_view take_until(std::string_view& bytes, char mark) {
  const std::string_view taken = bytes.substr(0, bytes.find(mark));
  bytes.remove_prefix(std::min(taken.size() + 1, bytes.size()));
  return taken;
}

/// So that a tensor which reaches past its file is seen.
void read_ends(const Tensor& tensor) {
  if (tensor.count() == 0) return;
  for (const int64_t position : {int64_t{0}, tensor.count() - 1}) {
    [[maybe_unused]] const volatile uint64_t bits = tensor.bits(tensor.offset_of(position));
  }
}

Graph graph_in(std::string_view text) {
  const Imports imports = {{"lib.assay", "def twice(x) = x + x\n"}};
  return parse_graph(text, "g.assay", &imports).graph;
}

void graph(std::string_view bytes) {
  const Graph parsed = graph_in(bytes);
  ensure(!parsed.hash().empty(), "a graph has a hash");
  harness::signature_check(parsed, "launch", harness::Language::cuda);
}

/// The first line names the type.
CellReader cells_for(std::string_view& bytes, Graph& holder) {
  holder = graph_in(fmt::format("input x: {}[1]\noutput x\n", take_until(bytes, '\n')));
  const Node& node = holder[holder.inputs.front().node];
  return node.domain.is_exact() ? exact_cells(holder, node.domain) : plain_cells(node.type);
}

void csv(std::string_view bytes) {
  Graph holder;
  const CellReader cells = cells_for(bytes, holder);
  const Table table = parse_csv(bytes, "x.csv", cells);
  ensure(std::ssize(table.values) == table.rows * table.columns, "a table is a rectangle");
}

void lists(std::string_view bytes) {
  Graph holder;
  const CellReader cells = cells_for(bytes, holder);
  const NestedLists read = parse_nested_lists(bytes, "x.json", cells);
  int64_t count = 1;
  for (const int64_t extent : read.shape) count *= extent;
  ensure(std::ssize(read.values) == count, "nested lists fill their shape");
}

void npy(std::string_view bytes) { read_ends(read_npy(file_with("x.npy", bytes))); }

void safetensors(std::string_view bytes) {
  const WeightsFile file(file_with("w.safetensors", bytes));
  for (const std::string& name : file.names()) read_ends(file.tensor(name));
}

void tensor_proto(std::string_view bytes) {
  read_ends(read_tensor_proto(file_with("x.pb", bytes)));
}

void onnx(std::string_view bytes) {
  for (const auto& [name, tensor] : read_graph(file_with("m.onnx", bytes)).weights)
    read_ends(tensor);
}

void stablehlo(std::string_view bytes) { read_graph(file_with("m.mlir", bytes)); }

void ptx(std::string_view bytes) { emulator::try_module(std::string(bytes)); }

/// A form feed parts the modules.
void ptx_link(std::string_view bytes) {
  std::vector<std::string> modules;
  while (!bytes.empty()) modules.emplace_back(take_until(bytes, '\f'));
  emulator::cuda::link_ptx(modules);
}

void fat_binary(std::string_view bytes) {
  const size_t count = emulator::cuda::ptx_architectures(bytes).size();
  for (size_t index = 0; index < count; ++index) emulator::cuda::ptx_text(bytes, index);
}

void evidence(std::string_view bytes) {
  const Record record = parse_record(bytes, "e.json");
  to_text(record);
  for (const char* format : {"html", "markdown", "junit", "sarif"})
    to_report(record, format_named(format));
  ensure(seal_of(resealed(bytes, "", std::nullopt), "e.json").holds(), "a fresh seal holds");
}

void counterexample(std::string_view bytes) {
  static const bool prepared = [] {
    file_with("graph.assay", "dim N = 1..64\ninput x: f32[N]\ny = x * 2\noutput y\n");
    Tensor x = allocate(Type::f32, {1});
    x.set_bits(0, 0);
    write_npy(file_with("x.npy", ""), x);
    return true;
  }();
  if (prepared) load_counterexample(file_with("case.json", bytes));
}

void gate_file(std::string_view bytes) {
  static const std::array named = {file_with("softmax.assay", ""), file_with("softmax.cu", "")};
  gate::read_manifest(file_with("assay.toml", bytes), {});
}

void key(std::string_view bytes) {
  const std::string path = file_with("key", bytes);
  try {
    read_public_key(path);
  } catch (const Error&) {
    const SigningKey read = SigningKey::read(path);
    ensure(signature_holds("text", read.sign("text"), read.public_key()), "a key can sign");
  }
}

void journal(std::string_view bytes) { emulator::cuda::read_journal(file_with("journal", bytes)); }

void crash_report(std::string_view bytes) {
  harness::UserKernel built;
  built.files = {{"/src/k.c", "k.c"}};
  harness::cause_of_death(built, std::string(bytes), 139);
}

}  // namespace

const std::map<std::string, Target>& targets() {
  static const std::map<std::string, Target> all = {{"counterexample", counterexample},
                                                    {"crash_report", crash_report},
                                                    {"csv", csv},
                                                    {"evidence", evidence},
                                                    {"fat_binary", fat_binary},
                                                    {"gate_file", gate_file},
                                                    {"graph", graph},
                                                    {"journal", journal},
                                                    {"key", key},
                                                    {"lists", lists},
                                                    {"npy", npy},
                                                    {"onnx", onnx},
                                                    {"ptx", ptx},
                                                    {"ptx_link", ptx_link},
                                                    {"safetensors", safetensors},
                                                    {"stablehlo", stablehlo},
                                                    {"tensor_proto", tensor_proto}};
  return all;
}

}  // namespace assay::fuzz
