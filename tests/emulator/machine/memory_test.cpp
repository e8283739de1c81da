// Memory as kernels see it: bounds, undefined values, atomics and the counters.
#include "tests/emulator/rig.h"

namespace assay::emulator {
namespace {

TEST(Bounds, EachSpaceEndsAtItsLastByte) {
  const std::string declarations =
      ".const .b8 table[5]; .global .b8 plain[5]; .shared .b8 one[5], two[5];";
  for (const std::string place :
       {"const.u8 %h0, [table", "u8 %h0, [plain", "shared.u8 %h0, [one", "local.u8 %h0, [own"}) {
    const auto at = [&](int offset) {
      return run_body(fmt::format(".local .b8 own[5]; ld.shared.u8 %h0, [two]; ld.{}+{}];", place,
                                  offset),
                      {.declarations = declarations, .keeps = false})
          .report;
    };
    EXPECT_THAT(at(4), IsClean()) << place;
    EXPECT_THAT(at(5), Finds("out_of_bounds")) << place;
    EXPECT_THAT(at(-1), Finds("out_of_bounds")) << place;
  }
}

TEST(Bounds, MessagesSayWhoWhatAndWhere) {
  EXPECT_EQ(messages(run_body("st.global.u32 [%mine+4], 0;").report),
            "k.ptx:11: out of bounds in global memory: thread 31 writes 4 bytes at offset 128 of "
            "out (128 bytes)");
  EXPECT_THAT(
      messages(run_body("ld.v2.u32 {%r0, %r1}, [%given];").report),
      HasSubstr(
          "thread 1 reads 8 bytes at offset 4 of in (4096 bytes), at an address that is 4 past"));
  EXPECT_THAT(messages(run_body("ld.u32 %r0, [0];").report),
              HasSubstr("at 0x0, which is not in device memory"));
  EXPECT_THAT(run_body("st.u8 [table], 0;", {.declarations = ".const .b8 table[5];"}).report,
              Finds("out_of_bounds"));
}

TEST(Bounds, AnIndexThatWrapsAt32BitsIsCaught) {
  EXPECT_THAT(
      run_body(
          "setp.eq.u32 %p1, %t, 7; @%p1 add.u64 %given, %given, 0x100000000; ld.u32 %r0, [%given];")
          .report,
      Finds("out_of_bounds"));
}

TEST(Bounds, OneRequestMayReachSeveralSpaces) {
  const Outcome outcome = run_body(R"(.shared .b32 s[32]; .local .b32 own;
      cvta.shared.u64 %d1, s; mad.wide.u32 %d1, %t, 4, %d1; cvta.local.u64 %d2, own;
      setp.lt.u32 %p1, %t, 10; setp.lt.u32 %p2, %t, 20; selp.b64 %d3, %d2, %given, %p2; selp.b64 %d3, %d1, %d3, %p1;
      st.u32 [%d3], %t; isspacep.shared %p3, %d3; ld.u32 %r0, [%d3]; @%p3 add.u32 %r0, %r0, 100; st.u32 [%mine], %r0;)");
  EXPECT_THAT(outcome.report, IsClean());
  for (uint32_t t = 0; t < 32; ++t) EXPECT_EQ(outcome.out[t], t < 10 ? t + 100 : t);
}

TEST(Loads, NarrowElementsAreExtendedAndPacked) {
  const Outcome outcome =
      run_body(R"(ld.v4.s8 {%h0, %h1, _, %h3}, [%in]; st.v4.u16 [%out], {%h3, %h1, %h0, 5};
      ld.s16 %d1, [%in+2]; st.u64 [%out+8], %d1;
      .shared .align 16 .b8 s[16]; cp.async.cg.shared.global [s], [%in], 16, 3; cp.async.wait_all;
      ld.shared.v4.u32 {%r0, %r1, %r2, %r3}, [s]; st.v4.u32 [%out+16], {%r0, %r1, %r2, %r3};)",
               {.threads = 1, .in = {0x807f02ff}, .out_words = 8});
  EXPECT_THAT(outcome.report, IsClean());
  EXPECT_THAT(outcome.out,
              ElementsAre(0x0002ff80, 0x0005ffff, 0xffff807f, 0xffffffff, 0x7f02ff, 0, 0, 0));
}

TEST(Atomics, EachOperationLeavesWhatTheIsaSays) {
  const std::vector<std::tuple<const char*, uint32_t, uint32_t>> cases = {
      {"inc.u32 %r0, [%in], 4", 3, 1},
      {"dec.u32 %r0, [%in], 9", 1, 8},
      {"min.s32 %r0, [%in], -4", 3, -4},
      {"max.u32 %r0, [%in], -4", 3, -4},
      {"xor.b32 %r0, [%in], %t", 8, 11},
      {"cas.b32 %r0, [%in], %t, 2", 1, 2},
      {"add.f32 %r0, [%in], 0.5", 0x3f800000, 0x40200000},
      {"add.f32 %r0, [%in], 0f00000001", 0, 0},
      {"add.noftz.f16x2 %r0, [%in], 0x3c000001", 0, 0x42000003}};
  for (const auto& [form, before, after] : cases) {
    const Outcome outcome =
        run_body(fmt::format("atom.{}; bar.sync 0; ld.u32 %r1, [%in]; st.u32 [%mine+4], %r1;"
                             "setp.eq.u32 %p1, %t, 0; @%p1 st.u32 [%out], %r0;",
                             form),
                 {.threads = 3, .in = {before}, .out_words = 4});
    EXPECT_THAT(outcome.out, ElementsAre(before, after, after, after)) << form;
  }
}

/// The bytes of %r0 after the body, lowest first: '.' if defined, else 'm'oved or 'c'omputed.
/// %r9 and %h9 hold values from shared memory that nobody wrote.
std::string undefined_bytes(const std::string& body) {
  const Outcome outcome =
      run_body(".shared .b32 s[4]; ld.shared.u32 %r9, [s]; ld.shared.u16 %h9, [s];" + body +
               "; st.u32 [%mine], %r0;");
  if (!outcome.report.clean()) return verdict(outcome.report);
  std::string bytes;
  for (size_t byte = 0; byte < 4; ++byte) bytes += "nmc."[static_cast<int>(outcome.states[byte])];
  return bytes;
}

TEST(UndefinedValues, AreFollowedBitByBit) {
  const std::vector<std::pair<const char*, const char*>> cases = {
      {"mov.b32 %r0, %r9", "mmmm"},
      {"mov.b32 %r0, %r50", "mmmm"},
      {"mul.f32 %r0, %r9, 0.0", "cccc"},
      {"mul.lo.u32 %r0, %r9, 0", "...."},
      {"mad.lo.u32 %r0, %r9, 65536, %t", "..cc"},
      {"and.b32 %r0, %r9, 0xff00", ".m.."},
      {"or.b32 %r0, %r9, 0xff00", "m.mm"},
      {"lop3.b32 %r0, 0xff, %r9, %t, 0xca", "m..."},
      {"shr.u32 %r0, %r9, 16", "mm.."},
      {"prmt.b32 %r0, %t, %r9, 0x0400", "..m."},
      {"mov.b32 %r0, {1, %h9}", "..mm"},
      {"mov.b32 %r1, {1, %h9}; add.f16x2 %r0, %r1, %r1", "..cc"},
      {"mov.b32 %r1, {1, %h9}; cvt.u32.u16 %r0, %r1", "...."},
      {"cvt.rn.f16x2.f32 %r0, %r9, %t", "..cc"},
      {"mov.b64 %d1, {%t, %r9}; add.u64 %d1, %d1, 1; cvt.u32.u64 %r0, %d1", "...."},
      {"setp.eq.u32 %p1, %t, 0; selp.b32 %r0, %t, %r9, %p1", "...."},
      {"setp.eq.u32 %p1, %r9, 0; selp.b32 %r0, 1, 2, %p1", "c..."},
      {"setp.eq.u32 %p1, %r9, 0; mov.b32 %r0, 0; @%p1 mov.b32 %r0, 1", "cccc"},
      {".local .b32 own; st.local.u8 [own+1], 1; ld.local.u32 %r0, [own]", "m.mm"},
      {"setp.eq.u32 %p1, %t, 1; selp.b32 %r1, %t, %r9, %p1; shfl.sync.idx.b32 %r0, %r1, 1, 31, -1",
       "...."},
      {"setp.eq.u32 %p1, %t, 1; @%p1 ret; shfl.sync.idx.b32 %r0, %t, 1, 31, -1", "cccc"},
      {"setp.eq.u32 %p1, %t, 9; selp.b32 %r1, %r9, 0, %p1; setp.eq.u32 %p2, %r1, 0; "
       "vote.sync.ballot.b32 %r0, %p2, -1",
       ".c.."},
      {"atom.shared.add.u32 %r1, [s+4], 1; bar.sync 0; ld.shared.u32 %r0, [s+4]", "cccc"},
      {"atom.shared.exch.b32 %r1, [s+4], 1; bar.sync 0; ld.shared.u32 %r0, [s+4]", "...."},
      {"setp.eq.u32 %p1, %r9, 0; @%p1 bra next; next: mov.b32 %r0, 0", "uninitialized_read"}};
  for (const auto& [body, expected] : cases) EXPECT_EQ(undefined_bytes(body), expected) << body;
}

TEST(UndefinedValues, AreReportedWithTheLineThatReadThem) {
  const LaunchReport report = run_body(
                                  ".shared .b32 s; ld.shared.u32 %r1, [s];\n and.b32 %r1, %r1, 1;\n"
                                  "mad.wide.u32 %d1, %r1, 4, %in; ld.u32 %r0, [%d1];")
                                  .report;
  EXPECT_EQ(
      messages(report),
      "k.ptx:13: an uninitialised value decides an address in thread 0 (it was read at line 11)");
}

TEST(UndefinedValues, DoNotSurviveFromAnEarlierBlock) {
  const Outcome outcome = run_body(
      R"(.shared .b32 s; setp.eq.u32 %p1, %b, 0; @%p1 st.shared.u32 [s], 1; @%p1 mov.b32 %r1, 1;
      @%p1 ret; ld.shared.u32 %r0, [s]; st.v2.u32 [%out], {%r0, %r1};)",
      {.threads = 1, .blocks = 2, .out_words = 2});
  EXPECT_THAT(outcome.states, Each(Definedness::stored_undefined));
}

MemoryCounters counted(const std::string& access, int stride) {
  const LaunchReport report = run_body(fmt::format(R"(.shared .align 128 .b8 s[8192];
      mov.u32 %r20, s; mad.lo.u32 %r20, %t, {0}, %r20; mad.wide.u32 %d1, %t, {0}, %in; {1};)",
                                                   stride, access),
                                       {.keeps = false})
                                  .report;
  EXPECT_THAT(report, IsClean());
  EXPECT_EQ(report.counters.instructions.size(), 1);
  return report.counters.memory;
}

TEST(Counters, SectorsAndTheLeastThatWouldDo) {
  const auto sectors = [](const std::string& access, int stride) {
    const MemoryCounters counters = counted(access, stride);
    return std::vector{counters.global_requests, counters.sectors, counters.least_sectors};
  };
  EXPECT_THAT(sectors("ld.global.u32 %r0, [%d1]", 4), ElementsAre(1, 4, 4));
  EXPECT_THAT(sectors("ld.global.u32 %r0, [%d1+4]", 4), ElementsAre(1, 5, 4));
  EXPECT_THAT(sectors("ld.global.u32 %r0, [%d1]", 0), ElementsAre(1, 1, 1));
  EXPECT_THAT(sectors("st.u8 [%d1], 0", 64), ElementsAre(1, 32, 1));
  EXPECT_THAT(sectors("cp.async.cg.shared.global [%r20], [%d1], 16", 16), ElementsAre(1, 16, 16));
}

TEST(Counters, BankConflictsByPhase) {
  const auto passes = [](const std::string& access, int stride) {
    const MemoryCounters counters = counted(access, stride);
    return std::vector{counters.wavefronts, counters.least_wavefronts};
  };
  const std::string tiles = "ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%r0, %r1, %r2, %r3}, [%r20]";
  EXPECT_THAT(passes("ld.shared.u32 %r0, [%r20]", 0), ElementsAre(1, 1));
  EXPECT_THAT(passes("ld.shared.u8 %r0, [%r20]", 1), ElementsAre(1, 1));
  EXPECT_THAT(passes("ld.shared.u32 %r0, [%r20]", 8), ElementsAre(2, 1));
  EXPECT_THAT(passes("ld.shared.u32 %r0, [%r20]", 128), ElementsAre(32, 1));
  EXPECT_THAT(passes("ld.shared.u32 %r0, [%r20]", 132), ElementsAre(1, 1));
  EXPECT_THAT(passes("st.shared.u64 [%r20], 0", 8), ElementsAre(2, 2));
  EXPECT_THAT(passes(tiles, 128), ElementsAre(32, 4));
  EXPECT_THAT(passes(tiles, 144), ElementsAre(4, 4));
}

}  // namespace
}  // namespace assay::emulator
