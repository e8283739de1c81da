// Integer, bit and comparison instructions, against C++ and against cases worked from the ISA.
#include "tests/emulator/rig.h"

namespace assay::emulator {
namespace {

using Huge = __int128;

std::vector<Operands> awkward_cases() {
  std::vector<uint64_t> values = {0, 1, 2, 3, 15, 16, 31, 32, 33, 63, 64, 255};
  for (const int bits : {16, 32, 64}) {
    const uint64_t top = uint64_t{1} << (bits - 1);
    values.insert(values.end(), {top, top - 1, top + (top - 1)});
  }
  Random random(1);
  for (int count = 0; count < 8; ++count) values.push_back(random.bits());
  std::vector<Operands> cases;
  for (const uint64_t a : values) {
    for (const uint64_t b : values) cases.push_back({a, b, random.pick(values)});
  }
  return cases;
}

struct Width {
  int bits;
  bool is_signed;
  char letter;

  [[nodiscard]] Huge value(uint64_t raw) const {
    const Huge low = raw & ((Huge{1} << bits) - 1);
    return is_signed && low >> (bits - 1) != 0 ? low - (Huge{1} << bits) : low;
  }
};

using Answer = std::function<std::optional<Huge>(Huge a, Huge b, Huge c)>;

/// In `form`, T stands for the type and # for its registers' letter.
void expect_answers(std::string form, const Width& width, const Answer& answer) {
  const std::string type = fmt::format("{}{}", width.is_signed ? 's' : 'u', width.bits);
  for (size_t at = 0; (at = form.find('T')) != std::string::npos;) form.replace(at, 1, type);
  std::replace(form.begin(), form.end(), '#', width.letter);
  static const std::vector<Operands> cases = awkward_cases();
  const auto found = evaluate(form, fmt::format("%{}0", width.letter), cases);
  for (size_t at = 0; at < cases.size(); ++at) {
    const auto [a, b, c] = cases[at];
    const auto expected = answer(width.value(a), width.value(b), width.value(c));
    if (expected && width.value(found[at]) != width.value(*expected)) {
      FAIL() << fmt::format("{} of {:#x}, {:#x}, {:#x} gives {:#x}", form, a, b, c, found[at]);
    }
  }
}

Huge product(Huge a, Huge b) { return static_cast<unsigned __int128>(a) * b; }

TEST(Integers, ArithmeticAgreesWithWideIntegers) {
  for (const Width width : {Width{16, false, 'h'}, Width{16, true, 'h'}, Width{32, false, 'r'},
                            Width{32, true, 'r'}, Width{64, false, 'd'}, Width{64, true, 'd'}}) {
    const auto check = [&](const char* form, const Answer& answer) {
      expect_answers(form, width, answer);
    };
    check("add.T %#0, %#1, %#2", [](Huge a, Huge b, Huge) { return a + b; });
    check("sub.T %#0, %#1, %#2", [](Huge a, Huge b, Huge) { return a - b; });
    check("min.T %#0, %#1, %#2", [](Huge a, Huge b, Huge) { return std::min(a, b); });
    check("max.T %#0, %#1, %#2", [](Huge a, Huge b, Huge) { return std::max(a, b); });
    check("mul.lo.T %#0, %#1, %#2", [](Huge a, Huge b, Huge) { return product(a, b); });
    check("mad.hi.T %#0, %#1, %#2, %#3",
          [&](Huge a, Huge b, Huge c) { return (product(a, b) >> width.bits) + c; });
    check("div.T %#0, %#1, %#2",
          [](Huge a, Huge b, Huge) { return b == 0 ? std::nullopt : std::optional(a / b); });
    check("rem.T %#0, %#1, %#2",
          [](Huge a, Huge b, Huge) { return b == 0 ? std::nullopt : std::optional(a % b); });
    check("sad.T %#0, %#1, %#2, %#3",
          [](Huge a, Huge b, Huge c) { return c + (a < b ? b - a : a - b); });
    check("and.b32 %r2, %r2, 127; shr.T %#0, %#1, %r2",
          [](Huge a, Huge b, Huge) { return a >> (b & 127); });
    check("and.b32 %r2, %r2, 127; shl.T %#0, %#1, %r2",
          [](Huge a, Huge b, Huge) { return (b & 64) != 0 ? 0 : product(a, Huge{1} << (b & 63)); });
    check("setp.le.T %p0, %#1, %#2; selp.T %#0, 7, %#3, %p0",
          [](Huge a, Huge b, Huge c) { return a <= b ? 7 : c; });
    if (!width.is_signed) continue;
    check("abs.T %#0, %#1", [](Huge a, Huge, Huge) { return a < 0 ? -a : a; });
    check("neg.T %#0, %#1", [](Huge a, Huge, Huge) { return -a; });
  }
}

TEST(Integers, CarriesChainTheWordsOfWideNumbers) {
  const Width width{64, false, 'd'};
  const std::string split =
      "mov.b64 {%r1, %r4}, %d1; mov.b64 {%r2, %r5}, %d2; mov.b64 {%r3, %r6}, %d3;";
  const std::string join = "; mov.b64 %d0, {%r7, %r8}";
  expect_answers(split + "add.cc.u32 %r7, %r1, %r2; addc.u32 %r8, %r4, %r5" + join, width,
                 [](Huge a, Huge b, Huge) { return a + b; });
  expect_answers(split + "sub.cc.u32 %r7, %r1, %r2; subc.u32 %r8, %r4, %r5" + join, width,
                 [](Huge a, Huge b, Huge) { return a - b; });
  expect_answers(split + "mad.lo.cc.u32 %r7, %r1, %r2, %r3; madc.hi.u32 %r8, %r1, %r2, %r6" + join,
                 width,
                 [](Huge a, Huge b, Huge c) { return (a & UINT32_MAX) * (b & UINT32_MAX) + c; });
  expect_answers("mad.wide.s32 %d0, %r1, %r2, %d3", width, [](Huge a, Huge b, Huge c) {
    return Huge{static_cast<int32_t>(a)} * static_cast<int32_t>(b) + c;
  });
}

TEST(Integers, WorkedCases) {
  struct Case {
    const char* form;
    Operands operands;
    uint64_t expected;
  };
  const std::vector<Case> cases = {
      {"add.sat.s32 %r0, %r1, %r2", {0x7fffffff, 1}, 0x7fffffff},
      {"sub.sat.s32 %r0, %r1, %r2", {0x80000000, 1}, 0x80000000},
      {"add.u16x2 %r0, %r1, %r2", {0x0001ffff, 0x00020002}, 0x00030001},
      {"max.relu.s16x2 %r0, %r1, %r2", {0xffff0005, 0xfffe0003}, 5},
      {"mul.wide.s16 %r0, %h1, %h2", {0xffff, 3}, 0xfffffffd},
      {"mul24.lo.s32 %r0, %r1, %r2", {0x7fffffff, 5}, 0xfffffffb},
      {"mad24.hi.u32 %r0, %r1, %r2, %r3", {0x800000, 0x800000, 1}, 0x40000001},
      {"dp4a.s32.u32 %r0, %r1, %r2, %r3", {0xff020304, 0xff010101, 1000}, 754},
      {"dp2a.hi.u32.s32 %r0, %r1, %r2, %r3", {0x00020100, 0xff030000, 0}, 766},
      {"popc.b64 %r0, %d1", {0xf00000000000000f}, 8},
      {"clz.b32 %r0, %r1", {0}, 32},
      {"clz.b64 %r0, %d1", {0x100}, 55},
      {"bfind.u32 %r0, %r1", {0}, 0xffffffff},
      {"bfind.s32 %r0, %r1", {0xfffffff0}, 3},
      {"bfind.shiftamt.u32 %r0, %r1", {0x10}, 27},
      {"fns.b32 %r0, %r1, 3, 1", {0xaaaaaaaa}, 3},
      {"fns.b32 %r0, %r1, 2, -1", {0xaaaaaaaa}, 1},
      {"fns.b32 %r0, %r1, 0, 17", {0xaaaaaaaa}, 0xffffffff},
      {"brev.b32 %r0, %r1", {0x12345678}, 0x1e6a2c48},
      {"bfe.u32 %r0, %r1, 4, 8", {0x12345f78}, 0xf7},
      {"bfe.s32 %r0, %r1, 4, 8", {0x12345f78}, 0xfffffff7},
      {"bfe.s32 %r0, %r1, 40, 8", {0x80000000}, 0xffffffff},
      {"bfe.s32 %r0, %r1, 4, 0", {0xffffffff}, 0},
      {"bfi.b32 %r0, %r1, %r2, 28, 8", {0xab, 0x12345678}, 0xb2345678},
      {"shf.l.wrap.b32 %r0, %r1, %r2, 36", {0xa0000000, 0x12345678}, 0x2345678a},
      {"shf.r.clamp.b32 %r0, %r1, %r2, 36", {1, 2}, 2},
      {"szext.wrap.s32 %r0, %r1, 36", {0x18}, 0xfffffff8},
      {"bmsk.clamp.b32 %r0, 28, 40", {}, 0xf0000000},
      {"prmt.b32 %r0, %r1, %r2, 0x7f04", {0x33221100, 0x87665544}, 0x87ff0044},
      {"prmt.b32.f4e %r0, %r1, %r2, 1", {0x33221100, 0x77665544}, 0x44332211},
      {"prmt.b32.b4e %r0, %r1, %r2, 1", {0x33221100, 0x77665544}, 0x66770011},
      {"prmt.b32.ecr %r0, %r1, %r2, 2", {0x33221100, 0x77665544}, 0x22221100},
      {"lop3.b32 %r0, %r1, %r2, %r3, 0xca", {0xff00, 0x1234, 0xabcd}, 0x12cd},
      {"cnot.b32 %r0, %r1", {0}, 1},
      {"not.b64 %d0, %d1; mov.b64 {_, %r0}, %d0", {0x0000000f00000000}, 0xfffffff0},
      {"vabsdiff4.u32.u32.u32.add %r0, %r1, %r2, %r3", {0x01ff0010, 0x02000020, 1}, 273},
      {"vadd2.s32.s32.s32.sat %r0, %r1, %r2, %r3", {0x7fff8000, 0x0001ffff}, 0x7fff8000},
      {"vset4.u32.u32.gt %r0, %r1, %r2, %r3", {0x01020304, 0x02020202}, 0x0101},
      {"cvt.s32.s8 %r0, %r1", {0x1280}, 0xffffff80},
      {"cvt.u8.s32 %r0, %r1", {0xffffff80}, 0x80},
      {"cvt.sat.u8.s32 %r0, %r1", {0xffffff80}, 0},
      {"cvt.sat.s8.u32 %r0, %r1", {0xffffff80}, 127},
      {"cvt.pack.sat.u8.s32.b32 %r0, %r1, %r2, %r3", {300, 7, 0x1234}, 0x1234ff07},
      {"set.lo.u32.u32 %r0, %r1, %r2", {1, 0xffffffff}, 0xffffffff},
      {"set.lt.f32.s32 %r0, %r1, %r2", {0xffffffff, 1}, 0x3f800000},
      {"slct.u32.s32 %r0, %r1, %r2, %r3", {5, 6, 0xffffffff}, 6},
      {"setp.eq.and.u32 %p4|%p5, %r1, %r2, !%p3; selp.u32 %r0, 1, 2, %p5", {1, 2, 0}, 1},
      {"@%p1 setp.eq.u32 %p1|%p2, %r1, 7; selp.u32 %r0, 1, 2, %p2", {1, 0}, 1},
      {"mov.b32 {%h4, %h5}, %r1; mov.b32 %r0, {%h5, %h4}", {0x12345678}, 0x56781234},
      {"{ .reg .v2 .b32 v; mov.b64 v, %d1; sub.u32 %r0, v.y, v.x; }", {0x900000002}, 7},
      {"{ .reg .b128 w; mov.b128 w, {%d1, %d2}; mov.b128 {%r4, %r5, %r0, %r6}, w; }", {1, 2}, 2},
      {"mov.u32 %r0, (1 << 4 | 3) * 2 - 010", {}, 30}};
  for (const auto& [form, operands, expected] : cases) {
    EXPECT_THAT(evaluate(form, "%r0", {operands}), ElementsAre(expected)) << form;
  }
}

}  // namespace
}  // namespace assay::emulator
