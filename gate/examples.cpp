#include "gate/examples.h"

#include <map>

#include "graph/graph.h"
#include "support/text.h"

namespace assay::gate {
namespace {

/// `#` stands for the type, and `@` for its special values.
std::vector<std::string> forms_of(Pattern pattern, Type type) {
  const bool numeric = type != Type::boolean;
  const std::string x = "input x: #[2, M, N] @\n";
  switch (pattern) {
    case Pattern::elementwise: return {x + "input w: #[N, M] @\ny = maximum(x, transpose(w))"};
    case Pattern::reduction:
      return {
          x + "y = sum(x, axis=2)\nz = argmax(x, axis=2)\noutput z", x + "y = prod(x, axis=2)",
          x + "y = (x == max(x, axis=1, keepdims=true)) + (x == min(x, axis=1, keepdims=true))"};
    case Pattern::scan: return {x + "y = cumsum(x, axis=2)"};
    case Pattern::matmul:
      if (!numeric) return {};
      return {
          "input a: #[2, M, K] @\ninput b: #[K, N] @\ninput c: #[N]\ny = matmul(a, b) + c",
          "input a: #[2, K, M] @\ninput b: #[2, N, K] @\ny = matmul(transpose(a), transpose(b))"};
    case Pattern::block_matmul: {
      if (!is_float(type)) return {};
      const std::string scales = "input s: #[M, B] @\ninput t: #[N, B] @\n";
      return {"dim B = 2..5\ninput a: i8[M, 32 * B]\ninput b: i4[N, 32 * B]\ninput c: #[N]\n" +
                  scales + "y = block_matmul(a, s, b, t) + c",
              "dim B = 2..3\ninput a: i8[M, 132 * B]\ninput b: u8[N, 132 * B]\n" + scales +
                  "y = block_matmul(a, s, b, t)"};
    }
    case Pattern::recomputed_attention:
      if (!is_float(type)) return {};
      return {
          "input q: #[2, M, K + 1] in -4..4\ninput k: #[N, K + 1] in -4..4\ninput v: #[N, K] @\n"
          "input b: #[M, N] in -4..4\ny = attention(q, k, v, causal=true, bias=b, scores=relu)"};
    case Pattern::convolution:
      if (!is_float(type)) return {};
      return {
          "input x: #[2, 3, K, N] @\ninput w: #[20, 3, 3, 2] @\ninput b: #[20]\n"
          "y = relu(conv2d(x, w, b, stride=[1, 2], padding=[2, 1]))",
          "input x: #[2, 9, 7, 12] @\ninput w: #[18, 6, 3, 3]\ninput v: #[18] in 1..2\n"
          "h = conv2d(transpose(x, perm=[0, 3, 1, 2]), w, padding=1, groups=2)\n"
          "y, _mean, _variance = batch_norm(h, v, v)"};
    case Pattern::depthwise:
      if (!is_float(type)) return {};
      return {
          "input x: #[2, K, N, 12] @\ninput w: #[12, 1, 3, 3] @\n"
          "y = conv2d(transpose(x, perm=[0, 3, 1, 2]), w, padding=2, groups=12)",
          "input x: #[1, 9, 41, 20] @\n"
          "y = max_pool2d(transpose(x, perm=[0, 3, 1, 2]), 3, stride=2, padding=1)"};
    case Pattern::attention:
      if (!is_float(type)) return {};
      return {
          "input q: #[2, M, K + 1]\ninput k: #[2, N, K + 1]\ninput v: #[N, K] @\n"
          "y = attention(q, k, v, causal=true)",
          "input q: #[M, 8] @\ninput k: #[N, 8] @\ninput v: #[N, 8]\ny = attention(q, k, v)"};
    case Pattern::gather:
      return {x + "input k: i64[K]\ny = index_select(x, k, axis=1)",
              x + "input k: i32[2, K, N]\ny = gather(x, k, axis=1)"};
    case Pattern::scatter_add:
      if (!numeric) return {};
      return {x + "input k: i32[K]\ninput s: #[2, K, N] @\ny = index_add(x, k, s, axis=1)",
              x + "input k: i64[2, K, N]\ninput s: #[2, K, N] @\ny = scatter_add(x, k, s, axis=1)"};
    case Pattern::scatter:
      return {x + "input k: i32[2, M, K]\ninput s: #[2, M, K] @\ny = scatter(x, k, s, axis=2)"};
    case Pattern::sort: return {"input x: #[M, N] @\ny = argsort(x)"};
    case Pattern::nonzero: return {x + "y = nonzero(x)"};
    case Pattern::factor:
      return {"input a: #[2, K, K]\ny = cholesky(a)",
              "input a: #[K, K]\ninput b: #[2, K, M]\ny = solve(a, b)",
              "input a: #[K, K]\ninput b: #[K, M]\ny = triangular_solve(a, b)"};
    case Pattern::recurrence: return {x + "y = cummax(x, axis=1)"};
    case Pattern::concat: return {x + "input w: #[2, M, K] @\ny = concat(x, w, axis=2)"};
  }
  return {};
}

std::string filled(const std::string& form, Type type, const Domain& domain = {}) {
  std::string text;
  for (const char letter : form) {
    text += letter == '#'    ? name_of(type, domain)
            : letter != '@'  ? std::string(1, letter)
            : is_float(type) ? "with inf, -inf, nan"
                             : "";
  }
  return text;
}

}  // namespace

std::vector<std::string> examples_of(const RuleDeclaration& rule, Pattern pattern, Type type) {
  // The loops are the same in every type, and proved for all sizes. One type takes the large ones.
  const bool large =
      type == Type::f32 || !rule.operand_types.empty() || pattern == Pattern::recomputed_attention;
  std::string start = large ? "dim M = 0..140\ndim N = 0..200\ndim K = 0..70\n"
                            : "dim M = 1..9\ndim N = 1..35\ndim K = 1..18\n";
  if (type == Type::f32 && !rule.operand_types.empty()) start += "allow tf32\n";
  if (is_fp8(type) && rule.layouts == Layouts::tensor_maps) start += "allow narrow_accumulate\n";
  if (rule.flushes_operands) start += "allow ftz\n";
  std::vector<std::string> examples = forms_of(pattern, type);
  // Only cpu reads windows in place, and only at fixed sizes.
  if (type == Type::f32 && rule.layouts == Layouts::any && rule.id.starts_with("cpu.")) {
    const std::string images = "input x: #[2, 3, 9, 41] @\n";
    if (pattern == Pattern::matmul)
      examples.push_back(images + "input w: #[3, 3, 3, 2]\ny = conv2d(x, w, stride=[1, 2])");
    if (pattern == Pattern::reduction)
      examples.push_back(images + "y = max_pool2d(x, 3, stride=2)");
  }
  for (std::string& text : examples)
    text = fmt::format("{}{}\noutput y\n", start, filled(text, type));
  return examples;
}

std::vector<Domain> residue_domains(const RuleDeclaration& rule) {
  std::vector<Domain> domains;
  for (const char* name :
       {"zp<5,8>", "zp<3,39>", "zp<2,32>", "zp<5,13>", "mod<251>", "mod<65521>", "mod<4294967294>",
        "mod<4503599627370495>", "mod<9223372036854775806>", "int"}) {
    const Domain domain = domain_named(name).value();
    if (contains(rule.domains, domain.kind)) domains.push_back(domain);
  }
  return domains;
}

std::vector<std::string> residue_examples(Pattern pattern, const Domain& domain) {
  const std::string x = "input x: #[2, M, N]\n";
  // Residues have no order, which the usual forms of these two need.
  std::vector<std::string> forms =
      pattern == Pattern::elementwise ? std::vector{x + "input w: #[N, M]\ny = x * transpose(w)"}
      : pattern == Pattern::reduction ? std::vector{x + "y = sum(x, axis=2) - prod(x, axis=2)"}
                                      : forms_of(pattern, domain.storage());
  // The oracle would have to add to it.
  if (domain.has_handles()) forms.erase(forms.begin());
  const char* start = pattern == Pattern::matmul ? "dim M = 0..40\ndim N = 0..80\ndim K = 0..200\n"
                                                 : "dim M = 1..9\ndim N = 1..35\ndim K = 1..18\n";
  for (std::string& text : forms)
    text = fmt::format("{}{}\noutput y\n", start, filled(text, domain.storage(), domain));
  return forms;
}

std::vector<std::string> residue_arithmetic_examples(const Domain& domain) {
  std::vector<std::string> forms = {
      "input a: #[4, 37]\ninput b: #[4, 37]\ninput c: i64[4, 37]\ninput d: u8[4, 37]\n"
      "y = where(a == b, -a, square(a) - b * cast(c, to=#)) + cast(d, to=#) * 3\n"
      "output y\nz = cast(a, to=u64)\noutput z\n",
      "input a: #[4, 37]\ninput b: #[4, 37]\ninput e: i32[4, 37]\ninput u: #[4, 37]\n"
      "y = a / b\nz = pow(u, e)\noutput y\noutput z\n"};
  for (std::string& text : forms) text = filled(text, domain.storage(), domain);
  return forms;
}

std::string primitives_example(const Capabilities& declared, Type type) {
  std::string text =
      filled("input a: #[4, 37] @\ninput b: #[4, 37] @\ninput p: bool[37]\ninput f: f32[]\n", type);
  text += filled("input g: #[4, 36] @\n", type);
  // Where an integer may not be negative, it is one that the other primitives do not share.
  text += filled("input n: #[4, 37] @\n", type);
  const std::map<Primitive, std::string> unusual = {
      {Primitive::promote, "a * f"},
      {Primitive::where, "where(p, a, b)"},
      {Primitive::bitcast, fmt::format("bitcast(g, to={})", is_float(type)       ? "u8"
                                                            : bit_size(type) > 8 ? "f16"
                                                                                 : "f8e5m2")},
      {Primitive::sqrt, "sqrt(n)"},
      {Primitive::log2, "log2(n)"},
      {Primitive::pow, "pow(a, n)"}};
  for (const Primitive each : all_primitives()) {
    const std::string primitive(name_of(each));
    const auto found =
        std::ranges::find(declared.primitives, primitive, &PrimitiveSupport::primitive);
    if (found == declared.primitives.end() || !contains(found->types, type)) continue;
    const std::string call = unusual.contains(each)
                                 ? unusual.at(each)
                                 : primitive + (operand_count(each) == 2 ? "(a, b)" : "(a)");
    text += fmt::format("y_{0} = {1}\noutput y_{0}\n", primitive, call);
  }
  return text;
}

std::vector<std::string> cast_examples(Type from) {
  std::string text =
      filled(is_float(from) ? "input x: #[8, 37] in -1e20..1e20 @\n" : "input x: #[8, 37]\n", from);
  // One mention of f64 makes the whole graph compute in it, so that cast has a graph of its own.
  const std::string widest = text + "output x: f64\n";
  for (const Type to : all_types) {
    if (to != Type::f64)
      text += fmt::format("to_{0} = cast(x, to={0})\noutput to_{0}\n", name_of(to));
  }
  return {widest, text};
}

std::string sheaf_example(Type type, const Domain& domain) {
  return filled(
      "dim N = 1..3\nsite grid[6, 9]\nopen top = grid[0..3, :]\nopen left = grid[2..5, 0..5]\n"
      "open right = grid[2..5, [8, 4..7]]\ncover tiles of grid = top, left, right\n"
      "input a: #[4, 9, N] over top @\ninput b: #[4, 6, N] over left @\n"
      "input c: #[4, 5, N] over right @\nagree = check_compatible(tiles, a, b, c)\n"
      "y = restrict(glue(tiles, a, b, c), right)\noutput agree\noutput y\n",
      type, domain);
}

std::vector<std::pair<std::string, std::string>> agreed_examples() {
  const std::string product = "input a: #[37, 70] in -3..3\ninput b: #[70, 45] in -3..3\n";
  return {
      {"f32_product", filled(product, Type::f32) + "y = relu(matmul(a, b))\noutput y\n"},
      {"f16_product", filled(product, Type::f16) + "y = matmul(a, b)\noutput y: f32\n"},
      {"reductions",
       "input x: f32[9, 300] in -8..8\ny = cumsum(x - max(x, axis=1, keepdims=true), axis=1)\n"
       "z = argmax(x, axis=0)\noutput y\noutput z\n"},
      {"reproducible",
       "contract reproducible\ninput x: f32[37, 301]\ninput w: f32[301, 45]\n"
       "h = gelu(matmul(layer_norm(x), w) / 50)\ny = cumsum(softmax(h), axis=1)\noutput y\n"},
      {"integers",
       "input x: i32[33, 20]\ninput k: i64[50] in 0..32\nrows = index_select(x * x, k, axis=0)\n"
       "y = concat(index_add(x, k, rows, axis=0), x, axis=1)\noutput y\n"}};
}

}  // namespace assay::gate
