// mma and ldmatrix, with fragments laid out by the formulas in the ISA's tables.
#include <cmath>

#include "emulator/instructions/matrix/tensor_core.h"
#include "support/text.h"
#include "tests/emulator/rig.h"

namespace assay::emulator {
namespace {

/// The row and column of a lane's element i, from its group (lane / 4) and its place in it.
using Position = std::pair<int, int> (*)(int group, int place, int i);

struct Table {
  std::string shape;
  std::string type;
  int m, k, bits;
  Position a, b;
};

std::pair<int, int> accumulator(int group, int place, int i) {
  return {group + (i < 2 ? 0 : 8), place * 2 + (i & 1)};
}

std::vector<Table> tables() {
  const Position a16 = [](int g, int t, int i) {
    return std::pair(i < 2 || (i >= 4 && i < 6) ? g : g + 8, t * 2 + (i & 1) + (i >= 4 ? 8 : 0));
  };
  const Position b16 = [](int g, int t, int i) {
    return std::pair(t * 2 + (i & 1) + (i >= 2 ? 8 : 0), g);
  };
  const Position a32 = [](int g, int t, int i) {
    return std::pair(i % 2 == 0 ? g : g + 8, i < 2 ? t : t + 4);
  };
  const Position b32 = [](int g, int t, int i) { return std::pair(i == 0 ? t : t + 4, g); };
  const Position a8 = [](int g, int t, int i) {
    return std::pair(i < 4 || (i >= 8 && i < 12) ? g : g + 8, t * 4 + (i & 3) + (i >= 8 ? 16 : 0));
  };
  const Position b8 = [](int g, int t, int i) {
    return std::pair(t * 4 + (i & 3) + (i >= 4 ? 16 : 0), g);
  };
  const Position a4 = [](int g, int t, int i) { return std::pair(g, t * 8 + i); };
  const Position b4 = [](int g, int t, int i) { return std::pair(t * 8 + i, g); };
  return {{"m16n8k16", "f16", 16, 16, 16, a16, b16},  {"m16n8k8", "f16", 16, 8, 16, a16, b16},
          {"m16n8k16", "bf16", 16, 16, 16, a16, b16}, {"m16n8k8", "tf32", 16, 8, 32, a32, b32},
          {"m16n8k4", "tf32", 16, 4, 32, a32, b32},   {"m16n8k32", "s8", 16, 32, 8, a8, b8},
          {"m8n8k16", "s8", 8, 16, 8, a8, b8},        {"m16n8k32", "e4m3", 16, 32, 8, a8, b8},
          {"m8n8k32", "s4", 8, 32, 4, a4, b4}};
}

/// For integers from -4 to 4.
uint32_t encoded(int value, const std::string& type) {
  const auto bits = std::bit_cast<uint32_t>(static_cast<float>(value));
  const auto narrowed = [&](int exponent_bits, int fraction_bits) {
    const uint32_t rebias = (128U - (1U << (exponent_bits - 1))) << 23;
    return value == 0 ? 0
                      : bits >> 31 << (exponent_bits + fraction_bits) |
                            ((bits << 1 >> 1) - rebias) >> (23 - fraction_bits);
  };
  if (type == "f16") return narrowed(5, 10);
  if (type == "e4m3") return narrowed(4, 3);
  if (type[0] == 's') return value & (type == "s8" ? 0xff : type == "s4" ? 0xf : ~0U);
  return type == "bf16" ? bits >> 16 : bits;
}

/// Loads each lane's 16 words into %r0 to %r15, runs `instruction`, and stores %r16 to %r19.
Outcome run_on_fragments(const std::string& instruction, const Words& in, int capability = 80) {
  std::string body = "mad.wide.u32 %given, %t, 64, %in; mad.wide.u32 %mine, %t, 16, %out;\n";
  for (int word = 0; word < 16; ++word)
    body += fmt::format("ld.b32 %r{}, [%given+{}];", word, 4 * word);
  body +=
      "mov.b64 {%r18, %r19}, 0;\n" + instruction + "; st.v4.b32 [%mine], {%r16, %r17, %r18, %r19};";
  return run_body(body, {.in = in, .out_words = 128, .settings{capability}});
}

std::string registers(int first, int count) {
  std::vector<int> numbers(count);
  std::iota(numbers.begin(), numbers.end(), first);
  return "{" + join(numbers, ", ", [](int number) { return fmt::format("%r{}", number); }) + "}";
}

TEST(Matrices, EveryShapeFollowsItsTable) {
  const auto a = [](int row, int column) {
    return (row * 5 + column * column + row * column) % 9 - 4;
  };
  const auto b = [](int row, int column) { return (row * row + 7 * column + row / 9) % 9 - 4; };
  for (const Table& table : tables()) {
    const std::string sum = table.type[0] == 's' ? "s32" : "f32";
    const int a_count = table.m * table.k / 32;
    const int b_count = table.k / 4;
    Words in(32 * 16);
    Words expected(128);
    for (int lane = 0; lane < 32; ++lane) {
      const auto fill = [&](int first, int count, Position position, const auto& matrix) {
        for (int i = 0; i < count; ++i) {
          const auto [row, column] = position(lane / 4, lane % 4, i);
          in[16 * lane + first + i * table.bits / 32] |= encoded(matrix(row, column), table.type)
                                                         << i * table.bits % 32;
        }
      };
      fill(0, a_count, table.a, a);
      fill(4, b_count, table.b, b);
      for (int i = 0; i < table.m / 4; ++i) {
        const auto [row, column] = accumulator(lane / 4, lane % 4, i);
        int total = 8 * row + column;
        in[16 * lane + 8 + i] = encoded(total, sum);
        for (int k = 0; k < table.k; ++k) total += a(row, k) * b(k, column);
        expected[4 * lane + i] = encoded(total, sum);
      }
    }
    const std::string instruction = fmt::format(
        "mma.sync.aligned.{0}.row.col.{1}.{2}.{2}.{1} {3}, {4}, {5}, {6}", table.shape, sum,
        table.type, registers(16, table.m / 4), registers(0, a_count * table.bits / 32),
        registers(4, b_count * table.bits / 32), registers(8, table.m / 4));
    const Outcome outcome = run_on_fragments(instruction, in);
    EXPECT_THAT(outcome.report, IsClean());
    EXPECT_EQ(outcome.out, expected) << instruction;
  }
}

const std::string half_product =
    "mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%r16, %r17, %r18, %r19}, {%r0, %r1}, {%r4},"
    "{%r8, %r9, %r10, %r11}";

TEST(Matrices, SumsAreTruncatedAndHopperKeepsOneMoreBit) {
  // Element (0, 0) is 1 + 8 products of 2^-25, and element (8, 0) is 1 + 8 of 0.9375 * 2^-26.
  Words in(32 * 16);
  for (int lane = 0; lane < 4; ++lane) {
    in[16 * lane] = 0x0c000c00;
    in[16 * lane + 1] = 0x07800780;
    in[16 * lane + 4] = 0x08000800;
  }
  in[8] = in[10] = 0x3f800000;
  EXPECT_EQ(run_on_fragments(half_product, in, 80).out[0], 0x3f800000);
  const Words hopper = run_on_fragments(half_product, in, 90).out;
  EXPECT_EQ(hopper[0], 0x3f800002);
  EXPECT_EQ(hopper[2], 0x3f800000);
}

TEST(Matrices, TheVectorisedModelIsThePlainOne) {
  Random random(5);
  for (int round = 0; round < (full_run() ? 20000 : 200); ++round) {
    const int spread = random.pick<int>({1, 4, 30});
    const bool extreme = random.one_in(8);
    const auto draw = [&](size_t count, int bits, int exponent) {
      std::vector<float> values(count);
      for (float& value : values) {
        const int64_t digits = extreme ? (1 << bits) - 1 : random.below(2 << bits) - (1 << bits);
        value = std::ldexp(static_cast<float>(digits),
                           exponent - bits - static_cast<int>(random.below(spread)));
      }
      return values;
    };
    const auto a = draw(256, 11, 5);
    const auto b = draw(128, 11, 5);
    const auto c = draw(128, 24, extreme ? 9 : random.pick<int>({-20, 9, 30}));
    const Kind kind = random.one_in(2) ? Kind::f16 : Kind::tf32;
    const Adder adder = adder_of(random.one_in(2) ? 80 : 90, kind);
    std::vector<float> quick = c;
    if (!accumulate_tile(adder, a.data(), b.data(), 16, 16, quick.data(), kind)) {
      EXPECT_EQ(spread, 30);
      continue;
    }
    for (int at = 0; at < 128; ++at) {
      ASSERT_EQ(quick[at],
                accumulate(adder, &a[at / 8 * 16], &b[at % 8], 8, 16, c[at], kind, Kind::f32));
    }
  }
}

TEST(Matrices, AnUndefinedElementSpoilsOnlyItsRow) {
  const Outcome outcome = run_on_fragments(
      "setp.eq.u32 %p1, %t, 5; @%p1 mov.b32 %r0, %r40;" + half_product, Words(32 * 16));
  for (size_t word = 0; word < 128; ++word) {
    const bool in_row_one = word / 16 == 1 && word % 4 < 2;
    EXPECT_EQ(outcome.states[4 * word] != Definedness::defined, in_row_one) << word;
  }
}

TEST(Matrices, APartialWarpIsAFault) {
  EXPECT_THAT(
      run_on_fragments("setp.eq.u32 %p1, %t, 5; @%p1 ret;" + half_product, Words(512)).report,
      Finds("barrier_divergence"));
}

TEST(Matrices, TilesAreLoadedAndStoredAsTheyAreOrTransposed) {
  // Element e of the row that lane r names holds 8r + e.
  Words in(32 * 16);
  for (uint32_t at = 0; at < 128; ++at) in[at / 4 * 16 + at % 4] = 2 * at | (2 * at + 1) << 16;
  const std::string fill = R"(.shared .align 16 .b8 tile[512];
      mov.u32 %r20, tile; xor.b32 %r21, %t, 9; mad.lo.u32 %r20, %r21, 16, %r20;
      st.shared.v4.b32 [%r20], {%r0, %r1, %r2, %r3};)";
  for (const std::string way : {"", ".trans"}) {
    const std::string form = ".sync.aligned.m8n8.x4" + way + ".shared.b16 ";
    const std::string load = fmt::format("{}ldmatrix{}{}, [%r20]", fill, form, registers(16, 4));
    const Outcome loaded = run_on_fragments(load, in);
    EXPECT_THAT(loaded.report, IsClean());
    for (uint32_t at = 0; at < 256; ++at) {
      const uint32_t lane = at / 8;
      const uint32_t across = 2 * (lane % 4) + at % 2;
      const uint32_t within = way.empty() ? 8 * (lane / 4) + across : 8 * across + lane / 4;
      EXPECT_EQ(loaded.out[at / 2] >> 16 * (at % 2) & 0xffff, at % 8 / 2 * 64 + within);
    }
    const Outcome stored = run_on_fragments(
        fmt::format("{0}; st.shared.v4.b32 [%r20], {{0, 0, 0, 0}}; stmatrix{1}[%r20], {2};"
                    "ld.shared.v4.b32 {2}, [%r20]",
                    load, form, registers(16, 4)),
        in);
    for (uint32_t at = 0; at < 128; ++at) EXPECT_EQ(stored.out[at], in[at / 4 * 16 + at % 4]);
  }
}

}  // namespace
}  // namespace assay::emulator
