// The fixture of the CUDA backend's tests, which are skipped where there is no NVRTC.
// They run on a GPU if there is one that runs their target, and otherwise on the emulator.
#pragma once

#include "backends/cuda/driver.h"
#include "backends/cuda/toolchain.h"
#include "tests/common/conformance.h"
#include "tests/common/tools.h"

namespace assay::test {

class Cuda : public testing::Test {
 protected:
  void SetUp() override { ASSAY_NEEDS(cuda::Toolchain::find(cuda::target_named("")), "NVRTC"); }
};

template <class Parameter>
class CudaWith : public Cuda, public testing::WithParamInterface<Parameter> {};

/// y = matmul(a, b) in this type. A letter T in `layout` stores that operand transposed.
inline std::string product_graph(const std::string& type, const std::string& layout,
                                 const std::string& dims) {
  const auto operand = [&](const std::string& name, char how) {
    const std::string value = how == 'T' ? "transpose(" + name + ')' : name;
    return type == "i8" ? "cast(" + value + ", to=i32)" : value;
  };
  return fmt::format("{0}\n{1}input a: {2}[{3}]\ninput b: {2}[{4}]\ny = matmul({5}, {6})\noutput y",
                     dims, type == "tf32" ? "allow tf32\n" : "", type == "tf32" ? "f32" : type,
                     layout[0] == 'T' ? "K, M" : "M, K", layout[1] == 'T' ? "N, K" : "K, N",
                     operand("a", layout[0]), operand("b", layout[1]));
}

/// Causal, over q, k and v of [H, T, D].
inline std::string attention_graph(const std::string& type, const std::string& dims) {
  return fmt::format(
      "{0}\n{1}input q: {2}[H, T, D]\ninput k: {2}[H, T, D]\ninput v: {2}[H, T, D]\ny = "
      "attention(q, k, v, causal=true)\noutput y",
      dims, type == "tf32" ? "allow tf32\n" : "", type == "tf32" ? "f32" : type);
}

}  // namespace assay::test
