// wgmma and tcgen05, on small integers that every type holds. The layouts are written out here as
// the ISA's tables have them.
#include "emulator/instructions/arithmetic/formats.h"
#include "support/text.h"
#include "tests/emulator/hopper.h"

namespace assay::emulator {
namespace {

constexpr int columns = 16;
constexpr int second_tile = 16384;

struct TileLayout {
  int span = 16;  ///< Of the swizzle.
  bool is_transposed = false;

  /// The strides that the tests choose, which differ so that a swap shows.
  [[nodiscard]] int leading() const { return is_transposed && span > 16 ? 32 * span : 2048; }
  [[nodiscard]] int stride() const { return 8 * span; }

  [[nodiscard]] int bit_of(int row, int term, int bits) const {
    const int each = 128 / bits;
    const int wide = span / 16;
    const int byte = !is_transposed ? row % 8 * span + row / 8 * stride() +
                                          term / each * (wide > 1 ? 16 : leading())
                     : wide == 1 ? row / each * stride() + term % 8 * 16 + term / 8 * leading()
                                 : row / each % wide * 16 + row / each / wide * leading() +
                                       term % 8 * span + term / 8 * stride();
    return 8 * (byte ^ (byte >> 7 & (wide - 1)) << 4) + (is_transposed ? row : term) % each * bits;
  }

  [[nodiscard]] uint64_t descriptor(int start, bool is_tcgen05) const {
    const uint64_t mode = span == 16 ? 0 : span == 128 ? 1 : span == 64 ? 2 : 3;
    return start / 16 | leading() / 16 << 16 | uint64_t{stride() / 16U} << 32 | mode << 62 |
           uint64_t{is_tcgen05} << 46;
  }
};

int a_at(int row, int term) { return (row * 7 + term * 3 + row * term) % 4 - 1; }
int b_at(int column, int term) { return (column * 5 + term + column * term / 3) % 4 - 2; }

uint64_t bits_of(int value, PtxType type) {
  if (type.is_integer()) return value & low_bits(type.bits);
  return encode(value, format_of(type.kind), RoundingMode::nearest) << (type.bits == 32 ? 13 : 0);
}

struct Product {
  PtxType type;
  TileLayout layout;
  int rows = 64;

  [[nodiscard]] int depth() const { return 256 / type.bits; }

  [[nodiscard]] Scenario scenario(int capability) const {
    Scenario made{.threads = 128,
                  .in = Words(8192),
                  .out_words = 128 * columns,
                  .settings{.compute_capability = capability}};
    const auto place = [&](int start, int row, int term, int value) {
      const int bit = 8 * start + layout.bit_of(row, term, type.bits);
      made.in.at(bit / 32) |= bits_of(value, type) << bit % 32;
    };
    for (int term = 0; term < depth(); ++term) {
      for (int row = 0; row < rows; ++row) place(0, row, term, a_at(row, term));
      for (int column = 0; column < columns; ++column)
        place(second_tile, column, term, b_at(column, term));
    }
    return made;
  }

  [[nodiscard]] uint32_t sum(int row, int column, int factor = 1) const {
    int total = 0;
    for (int term = 0; term < depth(); ++term)
      total += factor * a_at(row, term) * b_at(column, term);
    return type.is_integer() ? total : std::bit_cast<uint32_t>(static_cast<float>(total));
  }

  /// Leaves the tiles' descriptors in %d1 and %d2.
  [[nodiscard]] std::string describe(bool is_tcgen05) const {
    return fmt::format(
        "mov.u64 %d1, {}; mov.u64 %d2, {}; mov.u32 %r40, s; bfe.u32 %r40, %r40, 4, 14;"
        "cvt.u64.u32 %d3, %r40; add.u64 %d1, %d1, %d3; add.u64 %d2, %d2, %d3;"
        "mad.wide.u32 %mine, %t, 64, %out;",
        layout.descriptor(0, is_tcgen05), layout.descriptor(second_tile, is_tcgen05));
  }

  /// Describes the tiles, and copies them in.
  [[nodiscard]] std::string start(bool is_tcgen05) const {
    return describe(is_tcgen05) +
           "@%p1 mbarrier.arrive.expect_tx.shared.b64 _, [bar], 32768; @%p1 cp.async.bulk."
           "shared::cluster.global.mbarrier::complete_tx::bytes [s], [%in], 32768, [bar];" +
           wait_at(0);
  }
};

PtxType named(const std::string& name) { return type_named(name).value_or(f32); }

const Product of_halves{named("f16")};
const std::string sums = "{%r0, %r1, %r2, %r3, %r4, %r5, %r6, %r7}";
const std::string show_sums =
    "st.v4.u32 [%mine], {%r0, %r1, %r2, %r3}; st.v4.u32 [%mine+16], {%r4, %r5, %r6, %r7};";
const std::string fence_sums = "wgmma.fence.sync.aligned;";
const std::string commit = "wgmma.commit_group.sync.aligned;";
const std::string finish = commit + "wgmma.wait_group.sync.aligned 0;";

std::string wgmma(const std::string& name, const Product& product, bool adds, int sign = 1) {
  const int transposes = product.layout.is_transposed ? 1 : 0;
  return fmt::format(
      "wgmma.mma_async.sync.aligned.m64n16k{0}.{1}.{2}.{2} {3}, %d1, %d2, {4}{5}{6};",
      product.depth(), product.type.is_integer() ? "s32" : "f32", name, sums, adds ? 1 : 0,
      product.type.is_integer() ? "" : fmt::format(", {}, 1", sign),
      product.type.is_half() ? fmt::format(", {0}, {0}", transposes) : "");
}

void expect_fragments(const Outcome& outcome, const Product& product, int factor) {
  ASSERT_THAT(outcome.report, IsClean());
  for (int thread = 0; thread < 128; ++thread) {
    for (int word = 0; word < 8; ++word) {
      ASSERT_EQ(outcome.out[thread * columns + word],
                product.sum(thread / 32 * 16 + thread % 32 / 4 + word / 2 % 2 * 8,
                            word / 4 * 8 + thread % 4 * 2 + word % 2, factor));
    }
  }
}

TEST(Matrices, WarpgroupsMultiplyEveryTypeInEveryLayout) {
  for (const std::string name : {"f16", "bf16", "tf32", "e4m3", "e5m2", "s8"}) {
    for (const int span : {16, 32, 64, 128}) {
      for (const bool is_transposed : {false, true}) {
        const Product product{named(name), {span, is_transposed}};
        if (is_transposed && !product.type.is_half()) continue;
        SCOPED_TRACE(fmt::format("{} {} {}", name, span, is_transposed));
        Scenario scenario = product.scenario(90);
        scenario.declarations = tile_and_barriers;
        expect_fragments(run_body(one_text({set_up, product.start(false), fence_sums,
                                            wgmma(name, product, false, -1),
                                            wgmma(name, product, true, -1), finish, show_sums}),
                                  scenario),
                         product, product.type.is_integer() ? 2 : -2);
      }
    }
  }
}

Outcome in_a_warpgroup(const std::string& body) {
  return run_in_any_order(of_halves.start(false) + body, of_halves.scenario(90));
}

TEST(Matrices, AWarpgroupTakesItsFirstFactorFromRegisters) {
  expect_fragments(
      in_a_warpgroup(R"(
    shr.u32 %r10, %t, 5; and.b32 %r11, %t, 15; mad.lo.u32 %r10, %r10, 16, %r11; bfe.u32 %r11, %t, 4, 1;
    mov.u32 %r12, s; mad.lo.u32 %r12, %r10, 16, %r12; mad.lo.u32 %r12, %r11, 2048, %r12;
    ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%r20, %r21, %r22, %r23}, [%r12];)" +
                     fence_sums + "wgmma.mma_async.sync.aligned.m64n16k16.f32.f16.f16 " + sums +
                     ", {%r20, %r21, %r22, %r23}, %d2, 0, 1, 1, 0;" + finish + show_sums),
      of_halves, 1);
}

TEST(WarpgroupProducts, AccumulatorsWaitForTheirGroup) {
  const std::string issue = fence_sums + wgmma("f16", of_halves, false);
  const std::string all_but_one = "wgmma.wait_group.sync.aligned 1;";
  EXPECT_THAT(in_a_warpgroup(issue + commit + commit + all_but_one + show_sums).report, IsClean());
  EXPECT_THAT(in_a_warpgroup(issue + "mov.b32 %r9, %r1;" + finish + "st.u32 [%mine], %r9;").report,
              IsClean());
  for (const std::string& early :
       {one_text({commit, all_but_one, show_sums}), "wgmma.wait_group.sync.aligned 0;" + show_sums,
        "mov.b32 %r9, %r1; st.u32 [%mine], %r9;" + finish})
    EXPECT_THAT(in_a_warpgroup(issue + early).report, Says("reads an accumulator")) << early;
  EXPECT_THAT(in_a_warpgroup(wgmma("f16", of_halves, false) + finish).report,
              Says("no wgmma.fence"));
}

TEST(WarpgroupProducts, OneWarpsWaitFreesTheTilesOfAllFour) {
  const std::string issue = fence_sums + wgmma("f16", of_halves, false);
  const std::string overwrite = "@%p1 st.shared.u32 [s+16384], 9;";
  EXPECT_THAT(in_a_warpgroup(issue + finish + overwrite).report, IsClean());
  EXPECT_THAT(in_a_warpgroup(issue + "bar.sync 0;" + overwrite + finish).report,
              Says("the wgmma of"));
  EXPECT_THAT(in_a_warpgroup("bar.sync 0;" + overwrite + "bar.sync 0;" + issue + finish).report,
              Says("needs fence.proxy.async"));
  EXPECT_THAT(in_a_warpgroup("@!%p2 ret;" + issue + finish).report,
              Says("waits at wgmma.wait_group"));
}

TEST(WarpgroupProducts, UndefinedFactorsMakeUndefinedSums) {
  const Outcome outcome = run_in_any_order(
      of_halves.describe(false) + fence_sums + wgmma("f16", of_halves, false) + finish + show_sums,
      of_halves.scenario(90));
  EXPECT_EQ(outcome.states[0], Definedness::computed_undefined);
}

/// %r41 is the allocation, and %r42 the warp's part of it.
std::string allocate(int group = 1) {
  return fmt::format(
      "@%p2 tcgen05.alloc.cta_group::{}.sync.aligned.shared::cta.b32 [slot], 64; bar.sync 0;"
      "ld.shared.u32 %r41, [slot]; shr.u32 %r42, %t, 5; mad.lo.u32 %r42, %r42, 0x200000, %r41;",
      group);
}

std::string release(int group = 1) {
  return fmt::format("bar.sync 0; @%p2 tcgen05.dealloc.cta_group::{}.sync.aligned.b32 %r41, 64;",
                     group);
}

const std::string commit_work =
    "@%p1 tcgen05.commit.cta_group::1.mbarrier::arrive::one.b64 [bar+8];";
const std::string load_columns = "tcgen05.ld.sync.aligned.32x32b.x8.b32 " + sums + ", [%r42];";
const std::string wait_for_loads = "tcgen05.wait::ld.sync.aligned;";

uint32_t instruction(const Product& product, int type, int blocks = 1) {
  return (product.type.is_integer() ? 2 : 1) << 4 | type << 7 | type << 10 |
         (product.layout.is_transposed ? 3 : 0) << 15 | blocks * columns / 8 << 17 |
         blocks * product.rows / 16 << 24;
}

std::string tcgen05(const std::string& kind, const Product& product, int type) {
  return fmt::format("@%p1 tcgen05.mma.cta_group::1.kind::{} [%r41], %d1, %d2, {}, 0;", kind,
                     instruction(product, type));
}

TEST(Matrices, TensorCoresMultiplyEveryKindIntoTensorMemory) {
  const std::vector<std::tuple<std::string, std::string, int>> kinds = {
      {"f16", "f16", 0},     {"f16", "bf16", 1},    {"tf32", "tf32", 2},
      {"f8f6f4", "e4m3", 0}, {"f8f6f4", "e5m2", 1}, {"i8", "s8", 1}};
  for (const auto& [kind, name, type] : kinds) {
    for (const auto& [layout, rows] :
         {std::pair{TileLayout{128}, 128}, {TileLayout{16}, 64}, {TileLayout{64, true}, 128}}) {
      const Product product{named(name), layout, rows};
      if (layout.is_transposed && kind == "tf32") continue;
      Scenario scenario = product.scenario(100);
      scenario.declarations = tile_and_barriers;
      const Outcome outcome =
          run_body(one_text({set_up, product.start(true), allocate(), tcgen05(kind, product, type),
                             commit_work, wait_at(1), load_columns, show_sums, release()}),
                   scenario);
      ASSERT_THAT(outcome.report, IsClean()) << name;
      for (int at = 0; at < rows * 8; ++at) {
        const int lane = rows == 64 ? at / 8 / 16 * 32 + at / 8 % 16 : at / 8;
        ASSERT_EQ(outcome.out[lane * columns + at % 8], product.sum(at / 8, at % 8))
            << name << rows;
      }
    }
  }
}

TEST(Matrices, APairOfBlocksSharesTheSecondFactor) {
  const Product product{named("f16"), {128}, 128};
  Scenario scenario = product.scenario(100);
  scenario.blocks = scenario.cluster = 2;
  const auto body = [&](const std::string& between) {
    return product.start(true) + allocate(2) + between +
           fmt::format(
               "and.pred %p4, %p1, %p3; @%p4 tcgen05.mma.cta_group::2.kind::f16 [%r41], %d1, "
               "%d2, {}, 0; @%p4 tcgen05.commit.cta_group::2.mbarrier::arrive::one."
               "shared::cluster.multicast::cluster.b64 [bar+8], 3;",
               instruction(product, 0, 2)) +
           wait_at(1) + "add.u32 %r42, %r42, 20;" + load_columns + "@%p3 bra shown;" + show_sums +
           "shown:" + release(2);
  };
  const Outcome outcome = run_in_any_order(body(cluster_sync), scenario);
  ASSERT_THAT(outcome.report, IsClean());
  EXPECT_EQ(outcome.out[77 * columns + 3], product.sum(77, 7));
  EXPECT_FALSE(run_in_any_order(body(""), scenario).report.clean());
}

TEST(Matrices, BlockScalesComeFromEachPartitionsOwnCopy) {
  // The scales of each four blocks are 1, 2, 1 and 4 for A, and all 1/2 for B.
  for (const auto& [kind, name, type, scales, blocks] :
       {std::tuple{"mxf8f6f4.block_scale", "e4m3", 0, std::array{0x817f807fU, 0x7e7e7e7eU}, 1},
        {"mxf4.block_scale", "e2m1", 1, std::array{0x817f807fU, 0x7e7e7e7eU}, 2},
        {"mxf4nvf4.block_scale.block16", "e2m1", 1, std::array{0x48384038U, 0x30303030U}, 4}}) {
    const Product product{named(name), {128}, 128};
    const int first = blocks == 1 ? 1 : blocks == 2 ? 2 : 0;
    const uint32_t word =
        (instruction(product, type) & ~0x30U) | (blocks < 4 ? 1 << 23 : 0) | first << 29;
    const Outcome outcome = run_in_any_order(
        product.start(true) + allocate() +
            fmt::format("mov.u32 %r10, {}; mov.u32 %r11, {}; tcgen05.st.sync.aligned.32x32b.x8.b32 "
                        "[%r42+32], {{%r10, %r10, %r10, %r10, %r11, %r11, %r11, %r11}};"
                        "tcgen05.wait::st.sync.aligned; bar.sync 0; @%p1 tcgen05.mma.cta_group::1."
                        "kind::{} [%r41], %d1, %d2, {}, [%r41+32], [%r41+36], 0;",
                        scales[0], scales[1], kind, word) +
            one_text({commit_work, wait_at(1), load_columns, show_sums, release()}),
        product.scenario(100));
    ASSERT_THAT(outcome.report, IsClean()) << kind;
    for (int at = 0; at < 128 * 8; ++at) {
      float total = 0;
      for (int term = 0; term < product.depth(); ++term) {
        total += std::array{0.5F, 1.F, 0.5F, 2.F}[first + term * blocks / product.depth()] *
                 static_cast<float>(a_at(at / 8, term) * b_at(at % 8, term));
      }
      ASSERT_EQ(std::bit_cast<float>(outcome.out[at / 8 * columns + at % 8]), total) << kind;
    }
  }
}

TEST(Matrices, ScaledFragmentsTakeTheirScalesFromTheLanesThatAreNamed) {
  // All factors are 1. Lane t offers the scales 2^(t % 4) and 1 for A, and 2^(t / 4) twice for B.
  const Outcome outcome = run_body(R"(
    mov.u32 %r1, 0x22222222; mov.u32 %r2, 0; and.b32 %r3, %t, 3; add.u32 %r3, %r3, 0x7f7f;
    shr.u32 %r4, %t, 2; mad.lo.u32 %r4, %r4, 0x01010000, 0x7f7f0000;
    mma.sync.aligned.m16n8k64.row.col.kind::mxf4.block_scale.f32.e2m1.e2m1.f32.ue8m0
      {%r0, %r5, %r6, %r7}, {%r1, %r1, %r1, %r1}, {%r1, %r1}, {%r2, %r2, %r2, %r2},
      %r3, {0, 1}, %r4, {2, 3};
    mad.wide.u32 %mine, %t, 8, %out; st.v2.u32 [%mine], {%r5, %r6};)",
                                   {.out_words = 64, .settings{.compute_capability = 120}});
  ASSERT_THAT(outcome.report, IsClean());
  for (size_t lane = 0; lane < 32; ++lane) {
    EXPECT_EQ(std::bit_cast<float>(outcome.out[2 * lane]), 32 * (4 + 1) << (lane % 4 * 2 + 1));
    EXPECT_EQ(std::bit_cast<float>(outcome.out[2 * lane + 1]), 32 * (8 + 1) << lane % 4 * 2);
  }
}

Outcome with_tensor_memory(const std::string& body) {
  const Product product{named("f16"), {128}, 128};
  return run_in_any_order(product.start(true) + allocate() + body, product.scenario(100));
}

TEST(TensorMemory, EachShapeOfLoadHasItsOwnLanesAndColumns) {
  std::string fill;
  for (int word = 0; word < 8; ++word) fill += fmt::format("mad.lo.u32 %r{0}, %t, 100, {0};", word);
  fill +=
      "tcgen05.st.sync.aligned.32x32b.x8.b32 [%r42], " + sums + "; tcgen05.wait::st.sync.aligned;";
  const auto seventh = [&](const std::string& shape, const std::string& more = "") {
    const Outcome outcome = with_tensor_memory(fill + "tcgen05.ld.sync.aligned." + shape +
                                               ".b32 {%r0, %r1, %r2, %r3}, [%r42]" + more + ";" +
                                               show_sums + release());
    EXPECT_THAT(outcome.report, IsClean());
    return Words(&outcome.out[size_t{32 + 23} * columns], &outcome.out[(32 + 23) * columns + 4]);
  };
  EXPECT_THAT(seventh("16x64b.x4"), ElementsAre(4501, 4503, 4505, 4507));
  EXPECT_THAT(seventh("16x128b.x2"), ElementsAre(3703, 4503, 3707, 4507));
  EXPECT_THAT(seventh("16x256b.x1"), ElementsAre(3706, 3707, 4506, 4507));
  EXPECT_THAT(seventh("16x32bx2.x4", ", 4"), ElementsAre(3904, 3905, 3906, 3907));
  EXPECT_EQ(seventh("32x32b.x4.pack::16b")[1], 5502 | 5503 << 16);
}

TEST(TensorMemory, ItsUsersWaitForEachOther) {
  const std::string multiply = tcgen05("f16", {named("f16"), {128}, 128}, 0);
  const std::string done = commit_work + wait_at(1);
  const std::string again = "bar.sync 0;" + multiply + commit_work + wait_at(1, 1) + release();
  EXPECT_THAT(with_tensor_memory(multiply + done + load_columns + wait_for_loads + again).report,
              IsClean());
  EXPECT_THAT(with_tensor_memory(multiply + done + load_columns + again).report,
              Says("tcgen05.wait::ld"));
  EXPECT_THAT(with_tensor_memory(multiply + "bar.sync 0;" + load_columns + done + release()).report,
              Says("no wait for a tcgen05.commit"));
  EXPECT_THAT(with_tensor_memory(multiply + release()).report, Says("race on tensor memory"));
}

TEST(TensorMemory, OnlyWhatIsAllocatedIsUsedAndAllOfThatIsFreed) {
  EXPECT_THAT(with_tensor_memory("").report, Says("tensor memory is not freed"));
  EXPECT_THAT(with_tensor_memory("add.u32 %r42, %r42, 60;" + load_columns).report,
              Says("column 64, which is not allocated"));
  EXPECT_THAT(with_tensor_memory("mov.u32 %r42, %r41;" + load_columns).report,
              Says("its warp has lanes"));
  EXPECT_THAT(with_tensor_memory(release() + release()).report, Finds("out_of_bounds"));
  EXPECT_THAT(with_tensor_memory(
                  "bar.sync 0; @%p2 tcgen05.alloc.cta_group::1.sync.aligned.b32 [slot], 512;")
                  .report,
              Says("deadlock"));
}

}  // namespace
}  // namespace assay::emulator
