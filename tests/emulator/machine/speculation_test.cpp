// Launches that are run on a guess, or on several threads, report what a serial launch does.
#include "support/text.h"
#include "tests/emulator/rig.h"

namespace assay::emulator {
namespace {

constexpr uint32_t many_blocks = 400;
constexpr uint32_t block_threads = 128;

/// %mine and %given move to the thread's place in the grid, and there is work enough to share.
const std::string in_the_grid = R"(
  mad.lo.u32 %r9, %b, 128, %t; mad.wide.u32 %mine, %r9, 4, %out; mad.wide.u32 %given, %r9, 4, %in;
  mov.u32 %r0, 0; mov.u32 %r8, 0;
  busy: add.u32 %r8, %r8, 1; setp.lt.u32 %p8, %r8, 80; @%p8 bra busy;
  setp.eq.u32 %p1, %b, 399;
)";

Outcome on_threads(const std::string& body, int threads, uint64_t seed = 0) {
  Words in(many_blocks * block_threads);
  std::iota(in.begin(), in.end(), 1);
  return run_body(in_the_grid + body,
                  {.threads = block_threads,
                   .blocks = many_blocks,
                   .in = in,
                   .out_words = in.size(),
                   .settings = {.compute_capability = 100, .seed = seed, .threads = threads},
                   .declarations = ".shared .u32 turn;"});
}

/// The report on four threads, once it is seen to be that of one.
LaunchReport alike_on_any_threads(const std::string& body, uint64_t seed = 0) {
  const Outcome one = on_threads(body, 1, seed);
  const Outcome four = on_threads(body, 4, seed);
  EXPECT_EQ(one.report.threads, 1);
  EXPECT_EQ(four.out, one.out);
  EXPECT_EQ(four.states, one.states);
  EXPECT_EQ(messages(four.report), messages(one.report));
  EXPECT_EQ(four.report.output, one.report.output);
  EXPECT_EQ(four.report.allocations_used, one.report.allocations_used);
  const Counters& counters = four.report.counters;
  EXPECT_EQ(counters.warp_instructions, one.report.counters.warp_instructions);
  EXPECT_EQ(counters.memory.sectors, one.report.counters.memory.sectors);
  return four.report;
}

TEST(Speculation, IndependentBlocksRunOnEveryThread) {
  const std::string doubles = "ld.u32 %r0, [%given]; add.u32 %r0, %r0, %r0; st.u32 [%mine], %r0;";
  const LaunchReport report = alike_on_any_threads(doubles);
  EXPECT_THAT(report, IsClean());
  EXPECT_EQ(report.threads, 4);
  EXPECT_EQ(on_threads(doubles, 4).out.back(), 2 * many_blocks * block_threads);
}

TEST(Speculation, AnUpdateInPlaceIsMadeOnce) {
  const std::string adds = "ld.u32 %r0, [%mine]; add.u32 %r0, %r0, 5; st.u32 [%mine], %r0;";
  EXPECT_EQ(alike_on_any_threads(adds + adds).threads, 4);
  EXPECT_THAT(on_threads(adds + adds, 4).out, Each(10));
}

TEST(Speculation, EachBlockKeepsItsOrderOfWarpsAndItsMultiprocessor) {
  const std::string draws = R"(
    st.shared.u32 [turn], 0; bar.sync 0; atom.shared.add.u32 %r0, [turn], 1;
    mov.u32 %r1, %smid; mad.lo.u32 %r0, %r1, 1000, %r0; st.u32 [%mine], %r0;)";
  for (const uint64_t seed : {0, 1, 2}) EXPECT_EQ(alike_on_any_threads(draws, seed).threads, 4);
  EXPECT_NE(on_threads(draws, 4, 1).out, on_threads(draws, 4, 2).out);
}

TEST(Speculation, ARaceBetweenFarBlocksIsFound) {
  // Neither block is among the first few, which one thread runs.
  const std::string far = "mad.wide.u32 %d1, %t, 4, %out; add.u64 %d1, %d1, 51200;";
  const std::string own = "add.u32 %r1, %r9, 1; st.u32 [%mine], %r1;";
  const std::string update = "ld.u32 %r0, [%mine]; add.u32 %r0, %r0, 1; st.u32 [%mine], %r0;";
  for (const std::string& first : {own, update}) {
    for (const char* last : {"@%p1 st.u32 [%d1], 0;", "@%p1 ld.u32 %r0, [%d1];",
                             "@%p1 st.u8 [%d1+3], 9;", "@%p1 atom.add.u32 %r0, [%d1], 1;"}) {
      for (const uint64_t seed : {0, 3})
        EXPECT_THAT(alike_on_any_threads(far + first + last, seed), Finds("race")) << first << last;
    }
  }
}

TEST(Speculation, ALateWriteRacesWithReadsThatWereNotMarked) {
  EXPECT_THAT(alike_on_any_threads("ld.u32 %r0, [%given]; @%p1 st.u32 [%given+-512], 0;"),
              Finds("race"));
  EXPECT_THAT(alike_on_any_threads("ld.u32 %r0, [%given]; @%p1 st.u32 [%given], 0;"), IsClean());
}

TEST(Speculation, BytesAreAThreadsOwnOnlyWhileNoOtherReadsThem) {
  const std::string neighbour = "xor.b32 %r1, %r9, 32; mad.wide.u32 %d1, %r1, 4, %out;";
  const std::string read = "ld.u32 %r2, [%mine]; bar.sync 0;";
  const std::string write = "add.u32 %r2, %r2, 1; st.u32 [%mine], %r2;";
  EXPECT_THAT(alike_on_any_threads(neighbour + read + "ld.u32 %r0, [%d1];" + write), Finds("race"));
  EXPECT_THAT(alike_on_any_threads(neighbour + read + "ld.u32 %r0, [%d1]; bar.sync 0;" + write),
              IsClean());
  EXPECT_THAT(alike_on_any_threads(read + write + "ld.global.nc.u32 %r0, [%mine];"), Finds("race"));
}

TEST(Speculation, AFaultInALateBlockLeavesWhatASerialLaunchWould) {
  const std::string own = "add.u32 %r1, %r9, 1; st.u32 [%mine], %r1; setp.eq.u32 %p2, %b, 300;";
  EXPECT_THAT(alike_on_any_threads(own + "@%p2 st.u32 [%mine+204800], 1;"), Finds("out_of_bounds"));
  EXPECT_THAT(alike_on_any_threads(own + "@%p2 trap;"), Finds("crash"));
  alike_on_any_threads(own + "@%p2 st.u32 [%mine], %r20;");
  alike_on_any_threads("@%p1 mov.u32 %r0, %clock; st.u32 [%mine], %r0;");
}

TEST(Speculation, TheBytesThatEachThreadWroteAreListed) {
  Rig rig(module_with(in_the_grid + "st.u32 [%mine], 1;"), {.threads = 4});
  const size_t bytes = size_t{4} * many_blocks * block_threads;
  const Address out = rig.device.allocate(bytes + 4);
  const LaunchReport report =
      rig.run("k", {.grid = {many_blocks}, .block = {block_threads}, .tracing = Tracing::writes},
              {out, out});
  EXPECT_EQ(report.threads, 4);
  ASSERT_EQ(report.usage.accesses.size(), 1);
  EXPECT_TRUE(report.usage.accesses[0].bytes.covers(ByteRange{0, bytes}));
  EXPECT_FALSE(report.usage.accesses[0].bytes.covers(ByteRange{0, bytes + 1}));
}

TEST(RepeatedAccesses, AreStillHeldToBoundsAlignmentAndDefinedness) {
  const auto walking = [](int step) {
    return run_body(fmt::format(R"(
      mov.u64 %d1, %given; mov.u32 %r1, 0;
      again: ld.u32 %r0, [%d1]; setp.eq.u32 %p2, %r0, 7; @%p2 ret;
      add.s64 %d1, %d1, {}; add.u32 %r1, %r1, 1; setp.lt.u32 %p1, %r1, 32; @%p1 bra again;)",
                                step))
        .report;
  };
  EXPECT_THAT(walking(128), IsClean());
  EXPECT_THAT(walking(132), Finds("out_of_bounds"));
  EXPECT_THAT(walking(-4), Finds("out_of_bounds"));
  EXPECT_THAT(walking(2), Finds("misaligned"));
  EXPECT_THAT(run_body(R"(
    mov.u32 %r2, s; mad.lo.u32 %r2, %t, 4, %r2; st.shared.u32 [%r2], 1; mov.u32 %r1, 0;
    again: ld.shared.u32 %r0, [%r2]; setp.eq.u32 %p2, %r0, 7; @%p2 ret;
    add.u32 %r2, %r2, 128; add.u32 %r1, %r1, 1; setp.lt.u32 %p1, %r1, 2; @%p1 bra again;)",
                       {.declarations = ".shared .align 4 .u32 s[64];"})
                  .report,
              Finds("uninitialized_read"));
}

}  // namespace
}  // namespace assay::emulator
