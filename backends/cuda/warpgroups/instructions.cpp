#include "backends/cuda/warpgroups/instructions.h"

#include "domains/tensor/type.h"
#include "support/text.h"

namespace assay::cuda {
namespace {

std::string instruction(bool adds, bool takes_words, Type type, int columns) {
  const int count = columns / 2;
  std::vector<std::string> places;
  std::vector<std::string> sums;
  for (int at = 0; at < count; ++at) {
    places.push_back(fmt::format("%{}", at));
    sums.push_back(fmt::format("\"{}f\"(sums[{}])", adds ? '+' : '=',
                               at / 2 % 2 * count / 2 + at / 4 * 2 + at % 2));
  }
  const std::string left = takes_words ? fmt::format("{{%{}, %{}, %{}, %{}}}", count + 3, count + 4,
                                                     count + 5, count + 6)
                                       : fmt::format("%{}", count + 3);
  const std::string transposes = !is_half(type) ? ""
                                 : takes_words  ? fmt::format(", %{}", count + 2)
                                                : fmt::format(", %{}, %{}", count + 1, count + 2);
  return fmt::format(
      R"(
// part: {name}<
template <int LeftTransposed, int RightTransposed>
ASSAY_DEVICE void {name}(f32* sums, {left_type} left, u64 right) {{
  asm volatile(
      "wgmma.mma_async.sync.aligned.m64n{columns}k{depth}.f32.{type}.{type} {{{places}}}, {left}, %{right}, {adds:d}, 1, 1{transposes};"
      : {sums}
      : "l"(right), "n"(LeftTransposed), "n"(RightTransposed), {left_operands});
}}
)",
      fmt::arg("name", fmt::format("{}_{}_{}_{}", adds ? "add" : "set",
                                   takes_words ? "words" : "tiles", name_of(type), columns)),
      fmt::arg("left_type", takes_words ? "const u32*" : "u64"), fmt::arg("columns", columns),
      fmt::arg("depth", 32 / byte_size(type)),
      fmt::arg("type", name_of(type).substr(is_fp8(type) ? 2 : 0)),
      fmt::arg("places", join(places)), fmt::arg("left", left), fmt::arg("right", count),
      fmt::arg("adds", adds), fmt::arg("transposes", transposes), fmt::arg("sums", join(sums)),
      fmt::arg("left_operands", takes_words
                                    ? R"("r"(left[0]), "r"(left[1]), "r"(left[2]), "r"(left[3]))"
                                    : R"("l"(left))"));
}

}  // namespace

std::string product_instructions() {
  std::string parts;
  for (const Type type : {Type::f16, Type::bf16, Type::f8e4m3, Type::f8e5m2}) {
    for (const int columns : {64, 128, 256}) {
      parts += instruction(true, false, type, columns) + instruction(false, false, type, columns) +
               instruction(true, true, type, columns);
    }
  }
  return parts;
}

}  // namespace assay::cuda
