#include "emulator/tensor_map.h"
#include "tests/emulator/hopper.h"

namespace assay::emulator {
namespace {

/// Of the 32-bit words of `in`, which count from 1, or of `out`.
struct MapFields {
  std::vector<int> sizes = {40, 10};
  std::vector<int> box = {32, 8};
  int type = 2;
  int swizzle = 0;
  int atomicity = 0;
  int fill = 0;
  int row_step = 1;
  std::string tensor = "%in";
};

/// Warp 0 makes the map, at %d9 in the end of `in`.
std::string make_map(const MapFields& map, bool acquires = true) {
  std::string text =
      "add.u64 %d9, %in, 8192; @!%p2 bra made; @%p1 st.bulk.shared::cta [s+16384], 128, 0;";
  const auto set = [&](const std::string& field, const std::string& value, int bits = 32) {
    text += fmt::format("@%p1 tensormap.replace.tile.{}.shared::cta.b1024.b{} [s+16384], {};\n",
                        field, bits, value);
  };
  set("global_address", map.tensor, 64);
  for (const auto& [field, value] : {std::pair{"rank", static_cast<int>(map.sizes.size()) - 1},
                                     {"elemtype", map.type},
                                     {"swizzle_mode", map.swizzle},
                                     {"swizzle_atomicity", map.atomicity},
                                     {"fill_mode", map.fill}})
    set(field, std::to_string(value));
  for (int axis = 0, stride = 4; axis < std::ssize(map.sizes); ++axis) {
    set("global_dim", fmt::format("{}, {}", axis, map.sizes[axis]));
    set("box_dim", fmt::format("{}, {}", axis, map.box[axis]));
    set("element_stride", fmt::format("{}, {}", axis, axis == 1 ? map.row_step : 1));
    set("global_stride", fmt::format("{}, {}", axis, stride *= (map.sizes[axis] + 3) / 4 * 4), 64);
  }
  return text +
         "tensormap.cp_fenceproxy.global.shared::cta.tensormap::generic.release.gpu.sync.aligned "
         "[%d9], [s+16384], 128;" +
         (acquires ? "fence.proxy.tensormap::generic.acquire.gpu [%d9], 128;" : "") +
         "made: bar.sync 0;";
}

const std::string own_word = "mov.u32 %r1, s; mad.lo.u32 %r1, %t, 4, %r1;";
const std::string show_tile = own_word + "ld.shared.u32 %r0, [%r1]; st.u32 [%mine], %r0;";

std::string load_box(const std::string& form, const std::string& coordinates, int words,
                     const std::string& more = "") {
  return fmt::format(
             "@%p1 mbarrier.arrive.expect_tx.shared.b64 _, [bar], {}; @%p1 cp.async.bulk.tensor.{}."
             "shared::cluster.global.mbarrier::complete_tx::bytes [s], [%d9, {{{}}}], [bar]{};",
             4 * words, form, coordinates, more) +
         wait_at(0);
}

Scenario counting(uint32_t threads, size_t out_words = 0) {
  Scenario scenario{.threads = threads, .in = Words(2048 + 32), .out_words = out_words};
  std::iota(scenario.in.begin(), scenario.in.end(), 1);
  return scenario;
}

Outcome loaded(const MapFields& map, const std::string& coordinates, int words,
               const std::string& form = "2d") {
  return run_in_any_order(make_map(map) + load_box(form, coordinates, words) + show_tile,
                          counting(words));
}

TEST(TensorCopies, ABoxIsFilledPastEveryEdge) {
  for (const auto [left, top] : {std::array{0, 0}, {-4, -3}, {12, 7}, {40, 0}}) {
    const Outcome outcome = loaded({.sizes = {37, 10}}, fmt::format("{}, {}", left, top), 256);
    ASSERT_THAT(outcome.report, IsClean());
    for (int at = 0; at < 256; ++at) {
      const int column = left + at % 32;
      const int row = top + at / 32;
      const bool is_within = column >= 0 && column < 37 && row >= 0 && row < 10;
      ASSERT_EQ(outcome.out[at], is_within ? row * 40 + column + 1 : 0) << left << ", " << top;
    }
  }
  EXPECT_TRUE(
      std::isnan(std::bit_cast<float>(loaded({.type = 7, .fill = 1}, "0, 9", 256).out[32])));
}

TEST(TensorCopies, EachSwizzleIsTheOneInTheManual) {
  // For each line of 128 bytes, the piece of 16 that comes first in it.
  const std::vector<std::tuple<int, int, std::vector<int>>> tables = {
      {1, 0, {0, 1, 0, 1, 0, 1, 0, 1}}, {2, 0, {0, 1, 2, 3, 0, 1, 2, 3}},
      {3, 0, {0, 1, 2, 3, 4, 5, 6, 7}}, {3, 1, {0, 2, 4, 6, 0, 2, 4, 6}},
      {3, 2, {0, 2, 4, 6, 0, 2, 4, 6}}, {3, 3, {0, 4, 0, 4, 0, 4, 0, 4}}};
  for (const auto& [mode, atomicity, firsts] : tables) {
    const int row = 4 << mode;
    const Outcome outcome = loaded(
        {.sizes = {row, 32}, .box = {row, 256 / row}, .swizzle = mode, .atomicity = atomicity},
        "0, 0", 256);
    ASSERT_THAT(outcome.report, IsClean());
    for (int at = 0; at < 256; ++at) {
      const int flip = atomicity == 2 ? at / 32 % 2 * 2 : 0;
      ASSERT_EQ(outcome.out[at], (at ^ 4 * firsts[at / 32] ^ flip) + 1) << mode << atomicity;
    }
  }
}

TEST(TensorCopies, RowsMayBeSkippedGatheredOrOfSeveralAxes) {
  EXPECT_EQ(loaded({.row_step = 3}, "0, 1", 96).out[64], 7 * 40 + 1);
  EXPECT_EQ(loaded({.box = {32, 1}}, "4, 9, 2, 11, 5", 128, "2d.tile::gather4").out[96],
            5 * 40 + 5);
  EXPECT_EQ(loaded({.sizes = {8, 3, 4, 5}, .box = {8, 2, 2, 2}}, "0, 1, 2, 3", 64, "4d").out[63],
            ((4 * 4 + 3) * 4 + 2) * 8 + 8);  // The second axis is padded to 4.
}

TEST(TensorCopies, ColumnsFollowTheFilterOverPaddedImages) {
  Rig rig(module_with(set_up + "mov.u64 %d9, %in;" +
                          load_box("4d.im2col", "0, 0, 1, 0", 32, ", {1, 2}") + show_tile,
                      tile_and_barriers));
  Words images(2 * 3 * 3 * 4);
  std::iota(images.begin(), images.end(), 1);
  const TensorMap map{.address = rig.upload(images),
                      .strides = {16, 48, 144},
                      .sizes = {4, 3, 3, 2},
                      .mark = TensorMap::signature,
                      .box = {4, 8},
                      .lower = {-1, -1},
                      .upper = {-1, -1},
                      .steps = {1, 1, 1, 1},
                      .last_axis = 3,
                      .element = MapElement::u32,
                      .mode = TensorMap::Mode::columns};
  const Address out = rig.device.allocate(128);
  ASSERT_THAT(rig.run("k", {{1}, {32}}, {rig.upload(std::vector{map, map}), out}), IsClean());
  Words firsts;
  for (size_t pixel = 0; pixel < 8; ++pixel) firsts.push_back(rig.download(out, 32)[4 * pixel]);
  // Two pixels of the padding below the first image, and then rows 1 and 2 of the second.
  EXPECT_THAT(firsts, ElementsAre(0, 0, 49, 53, 57, 61, 65, 69));
}

const std::string fill_tile = own_word + "st.shared.u32 [%r1], %t;";
const std::string publish = "fence.proxy.async; bar.sync 0;";
const std::string store_box =
    "@%p1 cp.async.bulk.tensor.2d.global.shared::cta.bulk_group [%d9, {16, 7}], [s];"
    "cp.async.bulk.commit_group;";

Outcome with_output_map(const std::string& body) {
  return run_in_any_order(make_map({.tensor = "%out"}) + body, counting(256, 400));
}

TEST(TensorCopies, AStoreLeavesOutWhatIsPastTheEdges) {
  const Outcome outcome = with_output_map(fill_tile + publish + store_box);
  ASSERT_THAT(outcome.report, IsClean());
  for (uint32_t at = 0; at < 400; ++at)
    ASSERT_EQ(outcome.out[at], at >= 280 && at % 40 >= 16 ? (at / 40 - 7) * 32 + at % 40 - 16 : 0);
}

TEST(TensorCopies, ReductionsAddAndDoNotRace) {
  const std::string add =
      "@%p1 cp.reduce.async.bulk.tensor.2d.global.shared::cta.add.bulk_group [%d9, {0, 0}], [s];"
      "@%p1 cp.reduce.async.bulk.global.shared::cta.bulk_group.add.u32 [%out], [s], 64;";
  const Outcome outcome = with_output_map(fill_tile + publish + add);
  EXPECT_THAT(outcome.report, IsClean());
  EXPECT_THAT((std::array{outcome.out[15], outcome.out[16], outcome.out[41]}),
              ElementsAre(30, 16, 33));
}

TEST(TensorCopies, EveryWriterOfTheSourceNeedsAProxyFenceAfterIt) {
  const auto fenced = [](const std::string& between) {
    return with_output_map(fill_tile + between + store_box).report;
  };
  EXPECT_THAT(fenced("bar.sync 0; @%p1 fence.proxy.async.shared::cta;"), IsClean());
  for (const char* wrong : {"bar.sync 0;", "@%p2 fence.proxy.async; bar.sync 0;",
                            "fence.proxy.async.global; bar.sync 0;"})
    EXPECT_THAT(fenced(wrong), Says("needs fence.proxy.async")) << wrong;
}

TEST(TensorCopies, AGroupsWaitCoversItsReadsOrItsWrites) {
  const auto after = [](const std::string& wait, const std::string& use) {
    return with_output_map(fill_tile + publish + store_box + wait + "bar.sync 0;" + use).report;
  };
  const std::string refill = "st.shared.u32 [%r1], 7;";
  const std::string read_back = "ld.global.u32 %r0, [%out+1200];";
  EXPECT_THAT(after("cp.async.bulk.wait_group.read 0;", refill), IsClean());
  EXPECT_THAT(after("cp.async.bulk.wait_group 0;", read_back), IsClean());
  EXPECT_THAT(after("cp.async.bulk.wait_group 1;", refill), Says("cp.async.bulk.wait_group"));
  EXPECT_THAT(after("@!%p1 cp.async.bulk.wait_group 0;", refill), Finds("race"));
  EXPECT_THAT(after("cp.async.bulk.wait_group.read 0;", read_back), Finds("race"));
}

TEST(TensorCopies, AMapOrABoxThatBreaksARuleIsAFinding) {
  EXPECT_THAT(loaded({}, "2, 0", 256).report, Finds("misaligned"));
  EXPECT_THAT(loaded({.box = {32, 300}}, "0, 0", 256).report, Says("from 1 to 256 elements"));
  EXPECT_THAT(loaded({.swizzle = 1}, "0, 0", 256).report, Says("more than its swizzle"));
  EXPECT_THAT(loaded({}, "0", 256, "1d").report, Says("another rank"));
  EXPECT_THAT(loaded({.sizes = {40, 100}}, "0, 60", 256).report, Finds("out_of_bounds"));
  EXPECT_THAT(
      run_in_any_order(make_map({}, false) + load_box("2d", "0, 0", 256), counting(32)).report,
      Says("fence.proxy.tensormap"));
  EXPECT_THAT(
      run_in_any_order("mov.u64 %d9, %in;" + load_box("2d", "0, 0", 256), counting(32)).report,
      Says("never encoded"));
}

}  // namespace
}  // namespace assay::emulator
