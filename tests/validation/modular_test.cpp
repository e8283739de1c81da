// What guards the kernels for residues must be able to fail: the obligation on their sums,
// Freivalds' test, and the checker of skip certificates.
#include "backends/cpu/backend.h"
#include "backends/cuda/toolchain.h"
#include "backends/gpu/rules/rules.h"
#include "kernel/verifier/magnitudes.h"
#include "oracle/algebra/freivalds.h"
#include "support/hash.h"
#include "support/random.h"
#include "tests/common/helpers.h"
#include "validation/certificates/skip_checker.h"

namespace assay::test {
namespace {

using namespace kernel;
using Change = std::function<void(Kernel&)>;

std::string product_in(const std::string& domain, int size) {
  return fmt::format("input a: {0}[{1}, {1}]\ninput b: {0}[{1}, {1}]\ny = matmul(a, b)\n", domain,
                     size);
}

Kernel kernel_for(const std::string& domain, const Backend& backend) {
  const Specification product = parse(product_in(domain, 1024) + "output y");
  return make_plan(product.graph, {product.contract, {&backend, 1}, false, {}, {}, Cache()})
      .steps.at(0)
      .lowered.value()
      .kernel;
}

Backend on_cpu(const std::string& target = "avx2") {
  return cpu::make_backend(cpu::target_named(target));
}

Backend on_gpu() {
  static const gpu::Machine machine{"gpu", 32, 48 << 10, true, 100, 1e12, 1e11, 1e11};
  return gpu::make_backend(machine, "any", {}, cuda::translation_unit);
}

/// Each innermost loop around terms goes on for longer.
Change with_longer_sums(int64_t times, int64_t more) {
  return [=](Kernel& kernel) {
    change_each<Loop>(kernel.body, [=](Loop& loop) {
      const auto takes_terms = [](const Statement& statement) {
        const auto* assign = std::get_if<Assign>(&statement.what);
        return assign != nullptr && assign->terms;
      };
      if (std::ranges::any_of(loop.body, takes_terms)) loop.extent = loop.extent * times + more;
    });
  };
}

Change with_operation(Operation from, Operation to) {
  return [=](Kernel& kernel) {
    change_each<Define>(kernel.body, [=](Define& define) {
      if (define.operation == from) define.operation = to;
    });
  };
}

/// Each select gives its last operand, so residues are not centred.
void without_centring(Kernel& kernel) {
  change_each<Define>(kernel.body, [](Define& define) {
    if (define.operation == Operation::select) define.operands[1] = define.operands[2];
  });
}

void expect_change_refuted(const std::string& domain, const Backend& backend,
                           const Change& change) {
  SCOPED_TRACE(domain + " on " + backend.capabilities.backend);
  Kernel kernel = kernel_for(domain, backend);
  EXPECT_EQ(check_magnitudes(kernel).value().status, Status::proved);
  change(kernel);
  EXPECT_EQ(check_magnitudes(kernel).value().status, Status::refuted);
}

TEST(ValueOverflow, IsExcludedOnEveryTargetAtEveryWidthOfModulus) {
  for (const Backend& backend : {on_cpu("avx512"), on_cpu(), on_cpu("portable"), on_gpu()}) {
    for (int bits = 2; bits < 63; bits += is_full_run() ? 1 : 15) {
      for (const int64_t off : {-1, 0, 1}) {
        const std::string domain = fmt::format("mod<{}>", (int64_t{1} << bits) + off);
        const Obligation found = check_magnitudes(kernel_for(domain, backend)).value();
        EXPECT_EQ(found.status, Status::proved) << domain << ": " << found.detail;
        EXPECT_THAT(known_theorems(), testing::IsSupersetOf(found.theorems));
      }
    }
  }
}

TEST(ValueOverflow, IsFoundInBrokenProducts) {
  expect_change_refuted("mod<65521>", on_cpu(), with_longer_sums(1, 1));
  expect_change_refuted("mod<17592186044414>", on_cpu(), with_longer_sums(1, 1));
  expect_change_refuted("zp<3,39>", on_cpu(), with_longer_sums(8, 0));
  expect_change_refuted("mod<65521>", on_cpu(), without_centring);
  expect_change_refuted("zp<5,8>", on_cpu(), with_operation(Operation::bit_and, Operation::add));
  expect_change_refuted("mod<251>", on_cpu(),
                        [](Kernel& kernel) { kernel.buffers[0].bounds.reset(); });
  expect_change_refuted("mod<251>", on_cpu(),
                        [](Kernel& kernel) { kernel.reduced[0].modulus = 1ULL << 32; });
  expect_change_refuted("zp<5,13>", on_gpu(), with_longer_sums(2, 0));
  expect_change_refuted("mod<14000>", on_gpu(), with_longer_sums(2, 0));
  expect_change_refuted("zp<3,39>", on_gpu(), with_operation(Operation::subtract, Operation::add));
}

TEST(ValueOverflow, IsFoundInBrokenSumsOfHalves) {
  cpu::Target target = cpu::target_named("avx512");
  target.adds_half_products = true;
  const Backend backend = cpu::make_backend(target);
  const std::string widest = "mod<4503599627370495>";
  EXPECT_THAT(kernel_for(widest, backend).theorems, testing::Contains("product_halves_right"));
  expect_change_refuted(widest, backend, with_longer_sums(2, 1));
  expect_change_refuted(widest, backend,
                        [](Kernel& kernel) { kernel.buffers[0].bounds->high += 2; });
}

TEST(ValueOverflow, IsFoundInAProductThatWraps) {
  Backend backend = on_cpu();
  std::erase_if(backend.rules,
                [](const Rule& rule) { return rule.declaration.id != "cpu.matmul.packed"; });
  backend.rules.at(0).declaration = with_residues(backend.rules.at(0).declaration);
  EXPECT_FALSE(kernel::verify(kernel_for("mod<65521>", backend), Cache()).kernel);
}

TEST(SkippedTerms, MustBeDeclared) {
  Kernel kernel = kernel_for("zp<251,1>", on_cpu());
  EXPECT_TRUE(kernel::verify(kernel, Cache()).kernel);
  for (ReductionDomain& reduction : kernel.reductions) reduction.skips = false;
  const std::vector<Obligation> found = kernel::verify(kernel, Cache()).obligations;
  EXPECT_EQ(std::ranges::find(found, Claim::terms_taken_once, &Obligation::claim)->status,
            Status::refuted);
}

TEST(Freivalds, CatchesOneWrongElementEvenIfItIsOffByAZeroDivisor) {
  constexpr int size = 256;
  for (const auto& [modulus, prime] :
       {std::pair<uint64_t, uint64_t>{(1ULL << 63) - 2, 2}, {390625, 5}}) {
    const std::string domain = fmt::format("mod<{}>", modulus);
    const Specification given = parse(product_in(domain, size) + "z = y + b\noutput z");
    const Type type = given.graph[given.graph.inputs[0].node].type;
    Random random(modulus);
    GivenInputs inputs;
    for (const size_t input : {0, 1}) {
      const Tensor& matrix = inputs[input] = allocate(type, {size, size});
      for (int at = 0; at < size * size; ++at) matrix.set_bits(at, random.bits() % modulus);
    }
    const oracle::Subgraph subgraph = whole_subgraph(given.graph, inputs);
    const oracle::ErrorModel error_model(given.graph, given.contract);
    const Tensor result = allocate(type, {size, size});
    oracle::compute(subgraph, error_model, result, {});
    const auto test = [&] {
      return oracle::test_product(subgraph, error_model, result, 1).value();
    };
    EXPECT_TRUE(test().passed);
    EXPECT_LE(test().error_probability, 0x1p-64);
    // One round alone would miss an error of n / p once in p times.
    for (int trial = 0; trial < 8; ++trial) {
      const int64_t at = trial == 0 ? size * size - 1 : random.below(result.count());
      const uint64_t right = result.bits(at);
      result.set_bits(at, trial == 1 ? right + modulus
                                     : (right + (trial == 0 ? 1 : modulus / prime)) % modulus);
      EXPECT_FALSE(test().passed) << domain << ", trial " << trial;
      result.set_bits(at, right);
    }
  }
}

TEST(Freivalds, LeavesTheComparisonToNameTheWrongElement) {
  Specification given = parse(product_in("mod<250>", 256) + "output y");
  const Executable executable = plan_and_prove(std::move(given), {"cpu"}, Cache());
  CheckOptions options{.cases = 1};
  options.substitute = [&](size_t step, const Leaves& leaves, const Tensor& result) {
    const Graph& graph = executable.graph();
    oracle::compute(subgraph_of(graph, executable.plan.steps[step], result.type, {}, leaves),
                    {graph, executable.specification.contract}, result, {});
    result.set_bits(3 * 256 + 7, (result.bits(3 * 256 + 7) + 125) % 250);
  };
  EXPECT_THAT(assay::check(executable, options).findings.at(0).message, HasSubstr("y[3, 7] is"));
}

TEST(SkipCertificates, AreRefusedUnlessEveryFieldIsRight) {
  // Modulo 3^4, in tiles of one row, two columns and two terms.
  const Tensor left = tensor_of(Type::u32, {1, 2, 3}, {9, 18, 2, 27, 0, 3});
  const Tensor right = tensor_of(Type::u32, {1, 3, 2}, {27, 54, 0, 27, 9, 6});
  const Tensor output = tensor_of(Type::u32, {2, 2}, {18, 12, 27, 18});
  const SkipCertificate right_one{3,
                                  4,
                                  {1, 2, 2, 3},
                                  {1, 2, 2},
                                  content_hash(left.bytes()),
                                  content_hash(right.bytes()),
                                  content_hash(output.bytes()),
                                  "02000301",
                                  "0301",
                                  4,
                                  8,
                                  5,
                                  1};
  EXPECT_EQ(fault_of(right_one, left, right, output), "");
  using Claimed = SkipCertificate&;
  const std::vector<std::pair<std::function<void(Claimed)>, std::string>> forgeries = {
      {[](Claimed each) { each.left_valuations = "02030301"; }, "least valuation"},
      {[](Claimed each) { each.right_valuations = "0302"; }, "least valuation"},
      {[](Claimed each) { each.right_valuations = "03"; }, "least valuation"},
      {[](Claimed each) { each.prime = 5; }, "least valuation"},
      {[](Claimed each) { each.tile[2] = 3; }, "least valuation"},
      {[](Claimed each) { each.precision = 6; }, "counts"},
      {[](Claimed each) { ++each.skipped_terms; }, "counts"},
      {[](Claimed each) { --each.evaluated_terms; }, "counts"},
      {[](Claimed each) { each.least_skipped_sum = 6; }, "least skipped sum"},
      {[](Claimed each) { each.margin.reset(); }, "margin"},
      {[](Claimed each) { each.left_digest = each.right_digest; }, "other operands"},
      {[](Claimed each) { each.right_digest = each.left_digest; }, "other operands"},
      {[](Claimed each) { each.output_digest.clear(); }, "another result"},
      {[](Claimed each) { each.shape[3] = 2; }, "shape"},
      {[](Claimed each) { each.tile[0] = 0; }, "malformed"},
      {[](Claimed each) { each.precision = 40; }, "malformed"}};
  for (const auto& [forge, reason] : forgeries) {
    SkipCertificate forged = right_one;
    forge(forged);
    EXPECT_THAT(fault_of(forged, left, right, output), HasSubstr(reason));
  }
}

}  // namespace
}  // namespace assay::test
