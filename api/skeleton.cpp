#include "api/skeleton.h"

#include <filesystem>
#include <map>

#include "formats/language/graph_file.h"
#include "support/files.h"
#include "support/text.h"
#include "validation/toolchains/signature.h"

namespace assay {
namespace {

using harness::Language;

const std::map<std::string, std::string>& graphs() {
  const std::string rows = "dim M = 1..512\ndim N = 1..4096\ninput x: f32[M, N]\n";
  static const std::map<std::string, std::string> all = {
      {"add", "dim N = 1..1000000\ninput a: f32[N]\ninput b: f32[N]\ny = a + b"},
      {"argmax", rows + "y = argmax(x, axis=1)"},
      {"attention",
       "dim H = 1..8\ndim T = 1..512\ndim D = 64\ninput q: f32[H, T, D]\ninput k: f32[H, T, D]\n"
       "input v: f32[H, T, D]\ny = attention(q, k, v, causal=true)"},
      {"cumsum", rows + "y = cumsum(x, axis=1)"},
      {"gelu", "dim N = 1..1000000\ninput x: f32[N]\ny = gelu(x, approximate=tanh)"},
      {"index_add",
       "dim V = 1..512\ndim T = 1..512\ndim D = 1..256\ninput x: f32[V, D]\n"
       "input index: i32[T] in 0..V-1\ninput source: f32[T, D]\ny = index_add(x, index, source, "
       "axis=0)"},
      {"layer_norm",
       rows +
           "input weight: f32[N]\ninput bias: f32[N]\ny = layer_norm(x, weight, bias, eps=1e-5)"},
      {"matmul",
       "dim M = 1..512\ndim K = 1..512\ndim N = 1..512\ninput a: f32[M, K]\ninput b: f32[K, N]\ny "
       "= matmul(a, b)"},
      {"paged_attention",
       "dim B = 1..4\ndim G = 1..2\ndim D = [64, 128]\ndim P = 1..32\ndim M = 1..8\n"
       "input q: f32[B, 4 * G, D] in -4..4\ninput k_cache: f32[P, 16, G, D] in -4..4\n"
       "input v_cache: f32[P, 16, G, D]\ninput table: i32[B, M] in 0..P-1\n"
       "input lengths: i32[B] in 1..16 * M\n"
       "garbage k_cache, v_cache where unused_slots(k_cache, table, lengths)\n"
       "garbage table where unused_pages(table, lengths, 16)\n"
       "y = paged_attention(q, k_cache, v_cache, table, lengths)"},
      {"quantized_matmul",
       "dim M = 1..64\ndim K = 32..1024 step 32\ndim N = 1..256\ninput x: f32[M, K]\n"
       "# GGUF's Q4_0. `assay operators` lists the other formats.\n"
       "input w: u8[N, K / 32 * 18]\ny = q4_0_matmul(x, w)"},
      {"rotary",
       "dim T = 1..256\ndim H = 1..8\ndim D = [64, 80, 128]\ninput x: f32[T, H, D]\n"
       "input cosines: f32[T, 1, D / 2] in -1..1\ninput sines: f32[T, 1, D / 2] in -1..1\n"
       "y = rotary(x, cosines, sines, interleaved=false)"},
      {"selective_scan",
       "dim S = 1..2\ndim D = 1..16\ndim L = 1..8192\ndim N = 16\ninput u: f32[S, D, L] in -4..4\n"
       "input delta: f32[S, D, L] in 0..1\ninput A: f32[D, N] in -8..0\n"
       "input B: f32[S, N, L] in -4..4\ninput C: f32[S, N, L] in -4..4\n"
       "y = selective_scan(u, delta, A, B, C)"},
      {"rms_norm", rows + "input weight: f32[N]\ny = rms_norm(x, weight, eps=1e-5)"},
      {"softmax", rows + "y = softmax(x, axis=-1)"},
      {"sum", rows + "y = sum(x, axis=1)"},
      {"transpose", rows + "y = transpose(x, perm=[1, 0])"}};
  return all;
}

std::string launcher(const std::string& name, const Graph& graph, Language language) {
  const Shape& shape = graph[graph.outputs[0].node].shape;
  const std::string count = join(shape, " * ", [&](const Size& size) { return graph.text(size); });
  const std::string signature = harness::signature_text(graph, "launch", language);
  const std::string work =
      fmt::format("// Compute y[i] here. y is row-major, of shape {}.", graph.text(shape));
  if (language != Language::cuda && language != Language::hip) {
    return fmt::format(
        "#include <math.h>\n#include <stdint.h>\n\n{} {{\n  for (int64_t i = 0; i < {}; ++i) {{\n  "
        "  {}\n  }}\n}}\n",
        signature, count, work);
  }
  return (language == Language::hip ? "#include <hip/hip_runtime.h>\n\n" : "") +
         fmt::format(
             "#include <cstdint>\n\n__global__ void {0}_kernel({1}) {{\n"
             "  const int64_t i = blockIdx.x * int64_t(blockDim.x) + threadIdx.x;\n  if (i >= {2}) "
             "return;\n  {3}\n}}\n\n"
             "// The pointers are the device's.\n{4} {{\n  {0}_kernel<<<({2} + 255) / 256, "
             "256>>>({5});\n}}\n",
             name, harness::parameter_list(graph, language), count, work, signature,
             join(harness::parameter_names(graph)));
}

}  // namespace

std::vector<std::string> skeleton_names() {
  std::vector<std::string> names;
  for (const auto& entry : graphs()) names.push_back(entry.first);
  return names;
}

std::vector<std::string> write_skeleton(const std::string& name, const std::string& language,
                                        const std::string& directory) {
  const auto found = graphs().find(name);
  if (found == graphs().end())
    fail("there is no skeleton for '{}'; there are {}", printable(name), join(skeleton_names()));
  if (!contains(std::array{"cu", "hip", "c", "cpp"}, language))
    fail("--language is cu, hip, c or cpp, not '{}'", printable(language));
  const std::filesystem::path stem = std::filesystem::path(directory) / name;
  std::vector<std::string> paths = {stem.string() + ".assay", stem.string() + '.' + language};
  for (const std::string& path : paths) {
    if (std::filesystem::exists(std::filesystem::symlink_status(path)))
      fail("{} exists already; move it, or give another --output", path);
  }
  const std::string text = fmt::format(
      "# assay may call the kernel on any input that these lines allow.\n{}\noutput y\n",
      found->second);
  if (!directory.empty()) make_directories(directory);
  write_file(paths[0], {text});
  write_file(paths[1],
             {fmt::format("// assay check {0}.assay --kernel {0}.{1}\n", name, language),
              launcher(name, parse_graph(text, paths[0]).graph, harness::language_of(paths[1]))});
  return paths;
}

}  // namespace assay
