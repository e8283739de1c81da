// Lanes together and apart: shuffles, votes, reconvergence, barriers, and loops that never end.
#include "tests/emulator/rig.h"

namespace assay::emulator {
namespace {

/// Expects each thread to leave `expected(thread)` in %r0.
void expect_each(const std::string& body, const std::function<uint32_t(uint32_t)>& expected,
                 const Scenario& scenario = {}) {
  const Outcome outcome = run_body(body + "; st.u32 [%mine], %r0;", scenario);
  Words wanted(scenario.threads);
  for (uint32_t thread = 0; thread < scenario.threads; ++thread) wanted[thread] = expected(thread);
  EXPECT_THAT(outcome.report, IsClean()) << body;
  EXPECT_EQ(outcome.out, wanted) << body;
  EXPECT_THAT(outcome.states, Each(Definedness::defined)) << body;
}

TEST(Warps, ShufflesStayInTheirSegments) {
  expect_each("shfl.sync.up.b32 %r0, %t, 3, 0x1800, -1",
              [](uint32_t t) { return t % 8 < 3 ? t : t - 3; });
  expect_each("shfl.sync.down.b32 %r0, %t, 3, 0x181f, -1",
              [](uint32_t t) { return t % 8 > 4 ? t : t + 3; });
  expect_each("shfl.sync.idx.b32 %r0, %t, 13, 0x181f, -1",
              [](uint32_t t) { return t / 8 * 8 + 5; });
  expect_each("shfl.sync.bfly.b32 %r0, %t, 8, 0x181f, -1", [](uint32_t t) { return t & ~8U; });
  expect_each("shfl.sync.down.b32 %r1|%p1, %t, 2, 31, -1; selp.u32 %r0, 1, 0, %p1",
              [](uint32_t t) { return t < 30; });
}

TEST(Warps, VotesMatchesAndReductions) {
  const std::string odd = "and.b32 %r1, %t, 1; setp.eq.u32 %p1, %r1, 1;";
  const std::string halves = "setp.lt.u32 %p2, %t, 16; selp.b32 %r2, 0xffff, 0xffff0000, %p2;";
  expect_each(odd + halves + "vote.sync.ballot.b32 %r0, !%p1, %r2",
              [](uint32_t t) { return t < 16 ? 0x5555 : 0x55550000; });
  expect_each(halves + "vote.sync.all.pred %p3, %p2, %r2; selp.u32 %r0, 1, 0, %p3",
              [](uint32_t t) { return t < 16; });
  expect_each(odd + "vote.sync.uni.pred %p3, %p1, -1; selp.u32 %r0, 1, 0, %p3",
              [](uint32_t) { return 0; });
  expect_each("shr.u32 %r1, %t, 2; match.any.sync.b32 %r0, %r1, -1",
              [](uint32_t t) { return 15U << t / 4 * 4; });
  expect_each(halves + "match.all.sync.b32 %r0|%p3, %r2, %r2",
              [](uint32_t t) { return t < 16 ? 0xffff : 0xffff0000; });
  expect_each(halves + "redux.sync.add.u32 %r0, %t, %r2",
              [](uint32_t t) { return t < 16 ? 120 : 376; });
  expect_each("sub.s32 %r1, %t, 9; redux.sync.min.s32 %r0, %r1, -1", [](uint32_t) { return -9; });
  expect_each("elect.sync _|%p1, -1; selp.u32 %r0, 1, 0, %p1", [](uint32_t t) { return t == 0; });
}

TEST(Warps, AWaveOf64HasWideMasksAndLaneNumbers) {
  const Scenario wave{.threads = 128, .settings{.warp_width = 64, .lockstep = true}};
  expect_each(
      "shfl.sync.bfly.b32 %r0, %t, 32, 63, -1", [](uint32_t t) { return t ^ 32; }, wave);
  expect_each(
      "mov.u32 %r1, %laneid; add.u32 %r0, %r1, WARP_SZ", [](uint32_t t) { return t % 64 + 64; },
      wave);
  expect_each(
      "setp.gt.u32 %p1, %t, 61; vote.sync.ballot.b64 %d1, %p1, -1; mov.b64 {_, %r0}, %d1",
      [](uint32_t t) { return t < 64 ? 0xc0000000 : 0xffffffff; }, wave);
}

TEST(Warps, LanesMeetAtDifferentShuffles) {
  expect_each(R"(setp.lt.u32 %p1, %t, 16; add.u32 %r1, %t, 100; @%p1 bra low;
                 shfl.sync.bfly.b32 %r2, %r1, 16, 31, -1; mov.b32 %r0, %r2; bra done;
            low: shfl.sync.bfly.b32 %r0, %t, 16, 31, -1;
            done: )",
              [](uint32_t t) { return t < 16 ? t + 116 : t - 16; });
}

TEST(Warps, LanesJoinAgainEvenWhenTheJoinComesFirstInTheText) {
  expect_each(R"(setp.lt.u32 %p1, %t, 5; @%p1 bra cold;
           join: activemask.b32 %r0; bra done;
           cold: add.u32 %r1, %t, 1; bra join;
           done: )",
              [](uint32_t) { return ~0U; });
}

TEST(Warps, IndexedBranches) {
  const std::string body = R"(targets: .branchtargets even, odd; brx.idx %r1, targets;
      even: mov.u32 %r0, 10; bra done; odd: mov.u32 %r0, 11; done: )";
  expect_each("and.b32 %r1, %t, 1;" + body, [](uint32_t t) { return 10 + t % 2; });
  EXPECT_THAT(run_body("and.b32 %r1, %t, 3;" + body).report, Finds("crash"));
}

TEST(Warps, AMaskMustNameItsOwnLaneAndOnlyLanesThatCome) {
  EXPECT_THAT(run_body("shfl.sync.idx.b32 %r0, %t, 0, 31, 0xffff;").report,
              Finds("barrier_divergence"));
  const std::string some = "setp.lt.u32 %p1, %t, 16; @%p1 shfl.sync.idx.b32 %r0, %t, 0, 31, -1;";
  EXPECT_THAT(run_body(some).report, IsClean());
  const LaunchReport report = run_body(some + "bar.sync 0;").report;
  EXPECT_THAT(report, Finds("barrier_divergence"));
  EXPECT_THAT(messages(report),
              HasSubstr("deadlock: thread 0 waits at shfl.sync.idx.b32 while thread 16"));
}

TEST(Barriers, ThreadsThatHaveExitedDoNotCount) {
  const Outcome outcome = run_body(R"(setp.ge.u32 %p1, %t, 40; @%p1 ret; setp.lt.u32 %p2, %t, 35;
      bar.red.popc.u32 %r0, 0, %p2; bar.red.and.pred %p3, 0, !%p1; @%p3 st.u32 [%mine], %r0;)",
                                   {.threads = 96});
  EXPECT_THAT(outcome.report, IsClean());
  EXPECT_EQ(outcome.out[39], 35);
}

TEST(Barriers, OnlyAnUnalignedBarrierMayBeReachedInTwoPlaces) {
  const auto arms = [](const std::string& barrier) {
    return run_body("setp.lt.u32 %p1, %t, 32; @%p1 " + barrier + "; @!%p1 " + barrier + ";",
                    {.threads = 64})
        .report;
  };
  EXPECT_THAT(arms("bar.sync 0"), Finds("barrier_divergence"));
  EXPECT_THAT(arms("barrier.sync 0"), IsClean());
  EXPECT_THAT(arms("bar.sync 1, 64"), IsClean());
  EXPECT_THAT(arms("bar.sync 1, 96"), Finds("barrier_divergence"));
}

TEST(Loops, OneThatRepeatsItselfIsProvedEndless) {
  for (const char* body :
       {"again: bra again;", "bra head; tail: mov.u32 %r1, 0; head: mov.u32 %r2, 0; bra tail;",
        "again: st.u32 [%mine], %t; bar.sync 0; bra again;",
        "mov.u32 %r1, 0; again: add.u32 %r1, %r1, 2; and.b32 %r1, %r1, 255;"
        "setp.ne.u32 %p1, %r1, 7; @%p1 bra again;"}) {
    const LaunchReport report = run_body(body, {.threads = 64, .blocks = 1000}).report;
    EXPECT_THAT(report, Finds("timeout"));
    EXPECT_THAT(messages(report), HasSubstr("keeps coming back to the same state"));
  }
}

TEST(Loops, ALongOneEndsAndOnlyTheBudgetStopsIt) {
  const std::string body =
      "mov.u32 %r0, 0; again: add.u32 %r0, %r0, 1; setp.lt.u32 %p1, %r0, 500000; @%p1 bra again";
  expect_each(body, [](uint32_t) { return 500000; });
  const LaunchReport report = run_body(body + ";", {.settings{.loop_budget = 10000}}).report;
  EXPECT_THAT(messages(report), HasSubstr("that is the budget, and no proof"));
}

TEST(Loops, ALockWithinAWarpNeedsIndependentLanes) {
  const std::string body =
      R"(again: atom.cas.b32 %r1, [%out], 0, 1; setp.ne.u32 %p1, %r1, 0; @%p1 bra again;
                              atom.exch.b32 %r1, [%out], 0;)";
  EXPECT_THAT(run_body(body).report, IsClean());
  EXPECT_THAT(run_body(body, {.settings{.lockstep = true}}).report, Finds("timeout"));
}

TEST(Loops, BlocksCannotWaitForOneThatDoesNotFit) {
  const std::string body = R"(red.add.u32 [%out], 1; mov.u32 %r2, %nctaid.x;
      again: ld.volatile.u32 %r1, [%out]; setp.ne.u32 %p1, %r1, %r2; @%p1 bra again;)";
  EXPECT_THAT(run_body(body, {.threads = 1, .blocks = 640, .settings{75}}).report, IsClean());
  EXPECT_THAT(messages(run_body(body, {.threads = 1, .blocks = 641, .settings{75}}).report),
              HasSubstr("holds only 640 of these blocks"));
}

TEST(Calls, AllocaTakesFreshMemoryUntilTheStackIsRestored) {
  const std::string two = R"(stacksave.u64 %d3; alloca.u64 %d0, 6; alloca.u64 %d1, 4, 16;
      st.local.u32 [%d0], %t; st.local.u32 [%d1], 100;)";
  expect_each(two + "ld.local.u32 %r1, [%d0]; ld.local.u32 %r2, [%d1]; add.u32 %r0, %r1, %r2",
              [](uint32_t t) { return t + 100; });
  EXPECT_THAT(run_body(two + R"(stackrestore.u64 %d3; alloca.u64 %d2, 4; ld.local.u32 %r1, [%d2];
                  setp.eq.u32 %p1, %r1, 0; @%p1 ret;)")
                  .report,
              Finds("uninitialized_read"));
  EXPECT_THAT(run_body("alloca.u64 %d0, 2000;").report, Finds("crash"));
  const Scenario roomy{.settings{.stack_bytes = 1 << 18}};
  EXPECT_THAT(run_body("alloca.u64 %d0, 2000;", roomy).report, IsClean());
  EXPECT_THAT(run_body("alloca.u64 %d0, 100000;", roomy).report, Finds("unsupported"));
}

TEST(Calls, RegisterParametersAndEndlessRecursion) {
  const Scenario scenario{.declarations = R"(
      .func (.reg .b32 total) sum_to(.reg .b32 n) {
        .reg .pred none; .reg .b32 less;
        mov.u32 total, 0; setp.eq.u32 none, n, 0; @none ret;
        sub.u32 less, n, 1; call (total), sum_to, (less); add.u32 total, total, n; })"};
  expect_each(
      "call (%r0), sum_to, (%t)", [](uint32_t t) { return t * (t + 1) / 2; }, scenario);
  EXPECT_THAT(messages(run_body("call (%r0), sum_to, (-1);", scenario).report),
              HasSubstr("overflows its stack"));
}

}  // namespace
}  // namespace assay::emulator
