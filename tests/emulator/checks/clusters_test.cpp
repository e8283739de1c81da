#include "tests/emulator/hopper.h"

namespace assay::emulator {
namespace {

Outcome in_a_pair(const std::string& body) {
  return run_in_any_order(body, {.threads = 64, .blocks = 2, .out_words = 128, .cluster = 2});
}

/// %r1 is the thread's word of its own tile, %r2 that of its peer's, and %r3 the peer's mbarrier.
const std::string with_peer = R"(
  mov.u32 %r1, s; mad.lo.u32 %r1, %t, 4, %r1; xor.b32 %r4, %r60, 1;
  mapa.shared::cluster.u32 %r2, %r1, %r4; mapa.shared::cluster.u32 %r3, bar, %r4;
  mad.lo.u32 %r5, %b, 64, %t; mad.wide.u32 %mine, %r5, 4, %out;
)";
const std::string fill_own = with_peer + "st.shared.u32 [%r1], %r5;";
const std::string read_peer = "ld.shared::cluster.u32 %r0, [%r2]; st.u32 [%mine], %r0;";

TEST(Clusters, BlocksReadEachOthersMemory) {
  const Outcome outcome = in_a_pair(fill_own + cluster_sync + read_peer + cluster_sync);
  EXPECT_THAT(outcome.report, IsClean());
  for (uint32_t at = 0; at < 128; ++at) EXPECT_EQ(outcome.out[at], at ^ 64);
}

TEST(Clusters, OnlyAReleaseAtTheClustersBarrierOrdersItsBlocks) {
  for (const std::string between :
       {"bar.sync 0;", "barrier.cluster.arrive.relaxed; barrier.cluster.wait;"})
    EXPECT_THAT(in_a_pair(one_text({fill_own, between, read_peer, cluster_sync})).report,
                Says("race on shared"));
  EXPECT_THAT(in_a_pair(fill_own + "fence.acq_rel.cluster; barrier.cluster.arrive.relaxed;" +
                        "barrier.cluster.wait;" + read_peer + cluster_sync)
                  .report,
              IsClean());
}

TEST(Clusters, ABlockStaysWhileAnotherUsesItsMemory) {
  EXPECT_THAT(in_a_pair(fill_own + cluster_sync + read_peer).report, Says("may have exited"));
  const std::string signal = with_peer + "@%p1 mbarrier.arrive.shared::cluster.b64 _, [%r3];";
  EXPECT_THAT(in_a_pair(signal).report, Says("may have exited"));
  EXPECT_THAT(in_a_pair(signal + wait_at(0)).report, IsClean());
}

TEST(Clusters, ABlockMustHaveStarted) {
  EXPECT_THAT(run_body("mov.u32 %r60, %cluster_ctarank;" + with_peer +
                           "st.shared::cluster.u32 [%r2], 1; mov.u32 %r0, 0;" + cluster_sync,
                       {.blocks = 2, .declarations = tile_and_barriers, .cluster = 2})
                  .report,
              Says("may not have started"));
}

TEST(Clusters, AnotherBlocksAddressNeedsTheClustersSpace) {
  EXPECT_THAT(
      in_a_pair(fill_own + cluster_sync + "ld.shared.u32 %r0, [%r2];" + cluster_sync).report,
      Says("needs .shared::cluster"));
  EXPECT_THAT(in_a_pair(with_peer + "mapa.shared::cluster.u32 %r2, %r1, 2;" + read_peer).report,
              Finds("out_of_bounds"));
}

TEST(Clusters, AnAtomicReachesAsFarAsItsScope) {
  const auto add = [](const std::string& scope) {
    return in_a_pair("red.relaxed." + scope + ".global.add.u32 [%out], 1;").report;
  };
  EXPECT_THAT(add("cluster"), IsClean());
  EXPECT_THAT(add("cta"), Finds("race"));
}

TEST(Clusters, AsynchronousStoresCompleteOnThePeersBarrier) {
  const std::string send = with_peer +
                           "@%p1 mbarrier.arrive.expect_tx.shared.b64 _, [bar], 256;"
                           "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.u32 [%r2], "
                           "%r5, [%r3];";
  const std::string use = "ld.shared.u32 %r0, [%r1]; st.u32 [%mine], %r0;";
  const Outcome outcome = in_a_pair(send + wait_at(0) + use);
  EXPECT_THAT(outcome.report, IsClean());
  EXPECT_EQ(outcome.out[3], 67);
  EXPECT_THAT(in_a_pair(send + cluster_sync + use + wait_at(0)).report, Says("asynchronous store"));
}

TEST(Clusters, AMulticastFillsEveryBlockThatItNames) {
  Scenario scenario{.threads = 64, .blocks = 2, .out_words = 128, .cluster = 2};
  std::iota(scenario.in.begin(), scenario.in.end(), 100);
  const auto body = [](int ranks) {
    return with_peer + "@%p1 mbarrier.arrive.expect_tx.shared.b64 _, [bar], 256;" +
           fmt::format(
               "and.pred %p4, %p1, %p3; @%p4 cp.async.bulk.shared::cluster.global."
               "mbarrier::complete_tx::bytes.multicast::cluster [s], [%in], 256, [bar], {};",
               ranks) +
           wait_at(0) + "ld.shared.u32 %r0, [%r1]; st.u32 [%mine], %r0;";
  };
  const Outcome outcome = run_in_any_order(body(3), scenario);
  EXPECT_THAT(outcome.report, IsClean());
  EXPECT_EQ(outcome.out[64 + 5], 105);
  EXPECT_THAT(run_in_any_order(body(1), scenario).report, Says("lacks 256 expected bytes"));
}

TEST(Clusters, TheLaunchMustFitItsCluster) {
  const auto launch = [](uint32_t blocks, uint32_t cluster, int capability = 90) {
    return run_body(
               "mov.u32 %r0, 0;",
               {.blocks = blocks, .settings{.compute_capability = capability}, .cluster = cluster})
        .report;
  };
  EXPECT_THAT(launch(8, 8), IsClean());
  EXPECT_THAT(launch(3, 2), Says("no multiple of its cluster"));
  EXPECT_THAT(launch(16, 16), Says("from 1 to 8 blocks"));
  EXPECT_THAT(launch(2, 2, 80), Finds("invalid_launch"));
}

TEST(Clusters, CancelledClustersAreDoneOnceByTheOthers) {
  const Outcome outcome = run_in_any_order(R"(
    .reg .b128 answer; mov.u32 %r1, %b; mov.u32 %r2, 0;
  work:
    mad.wide.u32 %d1, %r1, 4, %out; red.add.u32 [%d1], 1;
    mad.wide.u32 %d1, %b, 4, %out; red.add.u32 [%d1+28], 1;
    mbarrier.arrive.expect_tx.shared.b64 _, [bar], 16;
    clusterlaunchcontrol.try_cancel.async.shared::cta.mbarrier::complete_tx::bytes.b128 [s], [bar];
  again:
    mbarrier.try_wait.parity.shared.b64 %p5, [bar], %r2; @!%p5 bra again;
    xor.b32 %r2, %r2, 1; ld.shared.b128 answer, [s];
    clusterlaunchcontrol.query_cancel.get_first_ctaid::x.b32.b128 %r1, answer;
    clusterlaunchcontrol.query_cancel.is_canceled.pred.b128 %p5, answer; @%p5 bra work;)",
                                           {.threads = 1, .blocks = 7, .out_words = 14});
  EXPECT_THAT(outcome.report, IsClean());
  EXPECT_THAT(outcome.out, ElementsAre(1, 1, 1, 1, 1, 1, 1, 3, 0, 0, 3, 0, 0, 1));
}

TEST(Phases, AWaitThatMayPassTwoPhasesEarlyIsARace) {
  // Warp 0 runs through three phases. Warp 1 waits for the third, which has the first's parity.
  const std::string third =
      "@!%p2 bra late; @!%p1 bra end;" +
      join(std::array{0, 1, 0}, "",
           [](int parity) { return "mbarrier.arrive.shared.b64 _, [bar];" + wait_at(0, parity); }) +
      "bra end; late:" + wait_at(0) + "end:";
  EXPECT_THAT(run_in_any_order(third, {.threads = 64}).report, Says("two phases early"));
}

TEST(Phases, AWaiterThatMayBeOvertakenIsARace) {
  const std::string arrive = "@%p1 mbarrier.arrive.shared.b64 _, [bar];";
  const auto twice = [&](const std::string& between) {
    return run_in_any_order(arrive + wait_at(0) + between + arrive + wait_at(0, 1), {.threads = 64})
        .report;
  };
  EXPECT_THAT(twice("bar.sync 0;"), IsClean());
  EXPECT_FALSE(twice("").clean());
  // The relaxed flag gives the one order in which nothing goes wrong, and promises nothing.
  EXPECT_THAT(twice("@!%p2 st.volatile.global.u32 [%out], 1; spin: ld.volatile.global.u32 %r1, "
                    "[%out]; setp.eq.u32 %p4, %r1, 0; @%p4 bra spin;"),
              Says("may miss its own"));
}

TEST(RegisterPool, WarpsWaitForTheRegistersThatOthersGiveUp) {
  const auto split = [](int kept, int taken) {
    return run_in_any_order(
               fmt::format("setp.lt.u32 %p4, %t, 128; @%p4 setmaxnreg.dec.sync.aligned.u32 {};"
                           "@!%p4 setmaxnreg.inc.sync.aligned.u32 {}; bar.sync 0;",
                           kept, taken),
               {.threads = 384})
        .report;
  };
  EXPECT_THAT(split(24, 240), IsClean());
  EXPECT_THAT(split(56, 240), Says("waits at setmaxnreg.inc"));
}

}  // namespace
}  // namespace assay::emulator
