// Hopper's and Blackwell's instructions on whole tiles. Each thread stores its operands side by
// side in shared memory, so the same bytes are read through every layout.
#include <fmt/core.h>

#include <array>
#include <cmath>

#include "bench/gpu/forms.h"

namespace assay::bench {
namespace {

const std::string barrier = "[%shared+8192]";
const std::string first_thread = "setp.eq.u32 %p, %lane, 0;\n";
const std::string start_barrier =
    first_thread + "@%p mbarrier.init.shared.b64 " + barrier + ", 1;\n";
const std::string publish = "fence.proxy.async;\nbar.sync 0;\n";
/// It gives up after about a second, so that a wrong count of bytes costs one form and not all.
const std::string await_barrier =
    "{ .reg .pred done, late; .reg .u64 end, now;\n"
    "mov.u64 end, %clock64; add.u64 end, end, 2000000000;\n"
    "again: mov.u64 now, %clock64; setp.gt.u64 late, now, end; @late trap;\n"
    "mbarrier.try_wait.parity.shared.b64 done, " +
    barrier + ", 0; @!done bra again; }\n";
const std::string cluster_meets = "barrier.cluster.arrive;\nbarrier.cluster.wait;\n";
const std::string expect_a_kib =
    "@%p mbarrier.arrive.expect_tx.shared.b64 _, " + barrier + ", 1024;\n";

/// Eight words, from the register numbered `first` on.
std::string moved(bool stores, const std::string& space, const std::string& address,
                  size_t first = 0) {
  std::string text;
  for (size_t half = 0; half < 2; ++half) {
    const std::string words = register_list(stores ? "%a" : "%d", first + 4 * half, 4);
    const std::string place = fmt::format("[{}+{}]", address, 4 * first + 16 * half);
    text += fmt::format("{}.{}.v4.b32 {}, {};\n", stores ? "st" : "ld", space,
                        stores ? place : words, stores ? words : place);
  }
  return text;
}

void add_tensor_copies(std::vector<Family>& families) {
  const auto add = [&](const MapOfOperands& map, const char* corner, const char* operands) {
    families.push_back(
        {.instruction = "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::"
                        "bytes [%shared], [%map, {%t1, %t2}], " +
                        barrier,
         .signature = fmt::format("8*b32 = 16*{}", operands),
         .capability = 90,
         .before = fmt::format("{}{}{}{}\n@%p", start_barrier, publish, expect_a_kib, corner),
         .after = await_barrier + moved(false, "shared", "%mine"),
         .setting = {.map = map},
         .variant = fmt::format("type {}, swizzle {}, fill {}", map.type, map.swizzle, map.fill)});
  };
  // Boxes lie before, in and past the rows, as the blocks go on.
  constexpr const char* sliding =
      "mov.u32 %t2, %ctaid.x;\nmad.lo.s32 %t1, %t2, 20, -12;\nrem.s32 %t1, %t1, 160;\nsub.s32 %t2, "
      "%t2, 3;";
  for (const int swizzle : {0, 1, 2, 3}) add({2, swizzle, 0, 4U << swizzle}, sliding, "b32");
  add({7, 0, 1, 32}, sliding, "f32");   // Filled with NaN.
  add({11, 0, 0, 32}, sliding, "f32");  // Rounded to TF32.
}

void add_bulk_reductions(std::vector<Family>& families) {
  for (const auto& [operations, type] : {std::pair{"<add/min/max/inc/dec>.u32", "u32"},
                                         {"<min/max>.s32", "s32"},
                                         {"<and/or/xor>.b32", "b32"},
                                         {"add.f32", "f32"},
                                         {"<add.noftz/min/max>.f16", "f16x2"},
                                         {"<add.noftz/min/max>.bf16", "bf16x2"}}) {
    families.push_back(
        {.instruction = fmt::format(
             "cp.reduce.async.bulk.global.shared::cta.bulk_group.{} [%global], [%mine+32], 32",
             operations),
         .signature = fmt::format("8*{0} = 16*{0}", type),
         .capability = 90,
         .before = moved(true, "global", "%global") + moved(true, "shared", "%mine", 8) +
                   "fence.proxy.async;",
         .after = "cp.async.bulk.commit_group;\ncp.async.bulk.wait_group 0;\n" +
                  moved(false, "global", "%global")});
  }
}

void add_cluster_moves(std::vector<Family>& families) {
  const std::string partner = "mov.u32 %t1, %cluster_ctarank;\nxor.b32 %t1, %t1, 1;\n";
  families.push_back({.instruction = "mapa.shared::cluster.u32 %t2, %mine, %t1",
                      .signature = "8*b32 = 8*b32",
                      .capability = 90,
                      .before = moved(true, "shared", "%mine") + cluster_meets + partner,
                      .after = moved(false, "shared::cluster", "%t2") + cluster_meets,
                      .setting = {.in_pairs = true}});
  families.push_back({.instruction = "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::"
                                     "bytes.multicast::cluster [%shared], [%in], 1024, " +
                                     barrier + ", 3",
                      .signature = "8*b32 = 8*b32",
                      .capability = 90,
                      .before = start_barrier + "fence.proxy.async;\n" + cluster_meets +
                                expect_a_kib + partner + "setp.eq.and.u32 %p, %t1, 0, %p;\n@%p",
                      .after = await_barrier + moved(false, "shared", "%mine") + cluster_meets,
                      .setting = {.in_pairs = true, .needs_its_gpu = true}});
}

struct Factor {
  const char* name;
  const char* word;
  int bits;
  const char* kind;  ///< tcgen05's, and its number for the type.
  int code;
};

constexpr auto factors = std::to_array<Factor>({{"f16", "f16x2", 16, "f16", 0},
                                                {"bf16", "bf16x2", 16, "f16", 1},
                                                {"tf32", "tf32", 32, "tf32", 2},
                                                {"e4m3", "e4m3x4", 8, "f8f6f4", 0},
                                                {"e5m2", "e5m2x4", 8, "f8f6f4", 1},
                                                {"s8", "b32", 8, "i8", 1}});

/// Fills the 8 KiB, and leaves a descriptor of its start in %wide, and of its second half in %map.
std::string fill_and_describe(int span, bool is_tcgen05) {
  const uint64_t mode = span == 16 ? 0 : span == 128 ? 1 : span == 64 ? 2 : 3;
  const uint64_t fields =
      1024 / 16 << 16 | uint64_t{8U * span / 16} << 32 | uint64_t{is_tcgen05} << 46 | mode << 62;
  return "mad.lo.u32 %t0, %lane, 64, %shared;\n" + moved(true, "shared", "%t0") +
         moved(true, "shared", "%t0", 8) +
         fmt::format(
             "bfe.u32 %t0, %shared, 4, 14;\ncvt.u64.u32 %wide, %t0;\nor.b64 %wide, %wide, "
             "{:#x};\nadd.u64 %map, %wide, 256;\n",
             fields);
}

Family on_a_warpgroup(const Factor& factor, int span, bool is_transposed) {
  const bool is_integer = factor.name[0] == 's';
  return {.instruction = fmt::format(
              "wgmma.mma_async.sync.aligned.m64n16k{0}.{1}.{2}.{2} {3}, %wide, %map, 0{4}{5}",
              256 / factor.bits, is_integer ? "s32" : "f32", factor.name, register_list("%d", 0, 8),
              is_integer ? "" : ", 1, 1",
              factor.bits == 16 ? fmt::format(", {0:d}, {0:d}", is_transposed) : ""),
          .capability = 90,
          .before = fill_and_describe(span, false) + publish + "wgmma.fence.sync.aligned;",
          .after = "wgmma.commit_group.sync.aligned;\nwgmma.wait_group.sync.aligned 0;"};
}

/// 64 rows fill only half of each warp's lanes, and a load of 16 lanes reads just those.
Family in_tensor_memory(const Factor& factor, int span, bool is_transposed) {
  const uint32_t descriptor = (factor.name[0] == 's' ? 2 : 1) << 4 | factor.code << 7 |
                              factor.code << 10 | (is_transposed ? 3 : 0) << 15 | 16 / 8 << 17 |
                              64 / 16 << 24;
  const std::string first_warp = "setp.lt.u32 %p, %lane, 32;\n@%p ";
  return {
      .instruction = fmt::format("tcgen05.mma.cta_group::1.kind::{} [%t1], %wide, %map, {}, 0",
                                 factor.kind, descriptor),
      .capability = 100,
      .before = fill_and_describe(span, true) + first_warp +
                "tcgen05.alloc.cta_group::1.sync.aligned.shared::cta.b32 [%shared+8200], 32;\n" +
                start_barrier + publish +
                "tcgen05.fence::after_thread_sync;\nld.shared.u32 %t1, [%shared+8200];\n@%p",
      .after = "@%p tcgen05.commit.cta_group::1.mbarrier::arrive::one.shared::cluster.b64 " +
               barrier + ";\n" + await_barrier +
               "tcgen05.fence::after_thread_sync;\nshr.u32 %t2, %lane, 5;\nmad.lo.u32 %t2, %t2, "
               "0x200000, %t1;\n"
               "tcgen05.ld.sync.aligned.16x256b.x2.b32 " +
               register_list("%d", 0, 8) +
               ", [%t2];\n"
               "tcgen05.wait::ld.sync.aligned;\ntcgen05.fence::before_thread_sync;\nbar.sync 0;\n" +
               first_warp + "tcgen05.dealloc.cta_group::1.sync.aligned.b32 %t1, 32;"};
}

/// Small whole numbers test its layout exactly. In one layout, fractions then test how it adds.
void add_tile_product(std::vector<Family>& families, Family family, const Factor& factor, int span,
                      bool is_transposed) {
  const bool is_integer = factor.name[0] == 's';
  family.setting = {.threads = 128, .needs_its_gpu = true};
  family.variant = fmt::format("{} in rows of {} bytes{}", factor.name, span,
                               is_transposed ? ", transposed" : "");
  family.signature =
      is_integer ? "8*s32 = 16*b32" : fmt::format("8*f32 = 16*{}:whole", factor.word);
  families.push_back(family);
  if (is_integer || span != 128 || is_transposed) return;
  const int additions = 256 / factor.bits + 1;
  family.signature = fmt::format("8*f32 = 16*{}:unit", factor.word);
  family.tolerance.absolute = std::ldexp(additions * additions, factor.bits == 8 ? -13 : -23);
  families.push_back(family);
}

}  // namespace

std::vector<Family> bulk_copy_families() {
  std::vector<Family> families;
  add_tensor_copies(families);
  add_bulk_reductions(families);
  add_cluster_moves(families);
  return families;
}

std::vector<Family> tile_product_families() {
  std::vector<Family> families;
  for (const auto product : {on_a_warpgroup, in_tensor_memory}) {
    for (const Factor& factor : factors) {
      for (const int span : {16, 32, 64, 128}) {
        add_tile_product(families, product(factor, span, false), factor, span, false);
        if (factor.bits == 16)
          add_tile_product(families, product(factor, span, true), factor, span, true);
      }
    }
  }
  return families;
}

}  // namespace assay::bench
