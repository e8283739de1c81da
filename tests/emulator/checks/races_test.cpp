// What orders two accesses and what does not, under several schedules.
#include "emulator/checks/vector_clock.h"
#include "tests/emulator/schedules.h"

namespace assay::emulator {
namespace {

TEST(Races, AWarpBarrierOrdersOnlyItsMembers) {
  const std::string halves =
      "setp.lt.u32 %p1, %t, 16; selp.b32 %r1, 0xffff, 0xffff0000, %p1; bar.warp.sync %r1;";
  EXPECT_EQ(judged(write_own + read_of(1)), "race");
  EXPECT_EQ(judged(write_own + halves + read_of(1)), "clean");
  EXPECT_EQ(judged(write_own + halves + read_of(16)), "race");
  EXPECT_EQ(judged(write_own + "bar.warp.sync -1;" + read_of(16)), "clean");
  EXPECT_EQ(judged(write_own + "bar.warp.sync -1;" + read_of(32), 64), "race");
}

TEST(Races, AShuffleOrdersEarlierReadsButNotEarlierWrites) {
  const std::string shuffle = "shfl.sync.bfly.b32 %r1, %t, 1, 31, -1;";
  EXPECT_EQ(judged(read_of(1) + write_own), "race");
  EXPECT_EQ(judged(read_of(1) + shuffle + write_own), "clean");
  EXPECT_EQ(judged(write_own + shuffle + read_of(1)), "race");
}

TEST(Races, ANamedBarrierOrdersOnlyItsWarps) {
  const std::string pairs = "shr.u32 %r1, %t, 6; add.u32 %r1, %r1, 1; bar.sync %r1, 64;";
  EXPECT_EQ(judged(write_own + pairs + read_of(32), 128), "clean");
  EXPECT_EQ(judged(write_own + pairs + read_of(64), 128), "race");
  const std::string hand_over =
      "setp.lt.u32 %p1, %t, 32; @%p1 bar.arrive 1, 64; @!%p1 bar.sync 1, 64;";
  EXPECT_EQ(judged(write_own + hand_over + "@%p1 ret;" + read_of(32), 64), "clean");
  EXPECT_EQ(judged(write_own + hand_over + "@!%p1 ret;" + read_of(32), 64), "race");
}

TEST(Races, EveryReaderCountsAndNotOnlyTheLast) {
  const auto with_barrier_of = [](int threads) {
    return judged(
        fmt::format(R"(ld.shared.u32 %r0, [s]; setp.lt.u32 %p1, %t, {0}; @%p1 bar.sync 1, {0};
                                 setp.eq.u32 %p2, %t, 0; @%p2 st.shared.u32 [s], 1;)",
                    threads),
        128);
  };
  EXPECT_EQ(with_barrier_of(128), "clean");
  EXPECT_EQ(with_barrier_of(96), "race");
}

TEST(Races, OnlyOneStoresLanesMayCompeteAndOnlyInTriton) {
  const auto competing = [](const std::string& body) {
    std::string text = module_with(shared + body + keep, ".extern .shared .b8 global_smem[];");
    text.insert(text.find(") {") + 1, " .reqntid 128");
    return verdict(Rig(text, {.compute_capability = 90}).run("k", {{1}, {128}}, {0, 0}));
  };
  const std::string first = "st.shared.u32 [s], %t;";
  EXPECT_EQ(judged(first, 128), "race");
  EXPECT_EQ(competing(first), "clean");
  EXPECT_EQ(competing(first + "add.u32 %r1, %t, 200; st.shared.u32 [s], %r1;"), "race");
  EXPECT_EQ(competing(first + "ld.shared.u32 %r0, [s];"), "race");
}

TEST(Races, ALoadRacesOnlyIfItsThreadUsesTheValue) {
  // Both warps load one word, which the first thread then overwrites.
  const auto with = [](const std::string& use) {
    return judged(R"(setp.eq.u32 %p1, %t, 0; setp.eq.u32 %p2, %t, 40;
        ld.u32 %r1, [%out]; add.u32 %r2, %r1, 1; @%p1 st.u32 [%out], %r2;)" +
                      use,
                  64);
  };
  EXPECT_EQ(with(""), "clean");
  EXPECT_EQ(with("mov.u32 %r2, 3; @%p2 st.u32 [%mine], %r2;"), "clean");
  EXPECT_EQ(with("@%p2 st.u32 [%mine], %r2;"), "race");
  EXPECT_EQ(with("@%p1 mov.u32 %r2, 3; @%p2 st.u32 [%mine], %r2;"), "race");
  EXPECT_EQ(with("setp.eq.u32 %p3, %r2, 99; @%p3 st.u32 [%mine], 1;"), "race");
  EXPECT_EQ(with("setp.eq.u32 %p3, %r2, 99; @%p3 bra end; st.u32 [%mine+512], 1; end:"), "race");
  for (const std::string choice :
       {"@%p3 mov.u32 %r3, 1;", "@!%p3 mov.u32 %r3, 1;",
        "@%p3 bra end; mov.u32 %r3, 1; end:", "@!%p3 bra end; mov.u32 %r3, 1; end:",
        "@%p3 bra other; mov.u32 %r3, 1; bra end; other: mov.u32 %r3, 2; end:"}) {
    const std::string start = "mov.u32 %r3, 0; setp.eq.u32 %p3, %r2, 99;" + choice;
    EXPECT_EQ(with(start + "mov.u32 %r4, 1; @%p2 st.u32 [%mine], %r4;"), "clean") << choice;
    EXPECT_EQ(with(start + "@%p2 st.u32 [%mine], %r3;"), "race") << choice;
  }
  EXPECT_EQ(with("mad.wide.u32 %d1, %r2, 0, %mine; @%p2 st.u32 [%d1], 1;"), "race");
  for (const std::string across :
       {"shfl.sync.idx.b32 %r3, %r2, 0, 31, -1;", "redux.sync.min.u32 %r3, %r2, -1;",
        "setp.eq.u32 %p3, %r2, 99; vote.sync.ballot.b32 %r3, %p3, -1;"}) {
    EXPECT_EQ(with(across), "clean") << across;
    EXPECT_EQ(with(across + "@%p2 st.u32 [%mine], %r3;"), "race") << across;
  }
}

TEST(Races, AWaiverIsForOneKindAtOneLine) {
  const auto with = [](const std::string& waiver, const std::string& more = "") {
    return run_body(".loc 1 7 1\nst.u32 [%out], %t;\n.loc 1 8 1\n" + more,
                    {.settings{.waivers{parse_waiver(waiver)}},
                     .declarations = ".file 1 \"src/scan.cu\"\n"})
        .report;
  };
  const LaunchReport waived = with("race at scan.cu:7: any will do");
  EXPECT_THAT(waived, IsClean());
  EXPECT_THAT(waived.waived, testing::Contains(testing::HasSubstr("any will do")));
  EXPECT_THAT(with("race at scan.cu:8: any will do"), Finds("race"));
  EXPECT_THAT(with("race at can.cu:7: any will do"), Finds("race"));
  EXPECT_THAT(with("out_of_bounds at scan.cu:7: any will do"), Finds("race"));
  EXPECT_THAT(with("race at scan.cu:7: any will do", "st.u32 [%out+4], %t;"), Finds("race"));
  for (const char* bad : {"race at scan.cu:7", "race at scan.cu:7: ", "race at scan.cu: why",
                          "deadlock at scan.cu:7: why", "scan.cu:7: why"}) {
    EXPECT_THROW(parse_waiver(bad), Error) << bad;
  }
}

TEST(Races, NeighbouringBytesDoNotRace) {
  const std::string wide = "setp.eq.u32 %p1, %t, 0; @%p1 st.shared.v4.u32 [s], {1, 1, 1, 1};";
  const std::string bytes = "add.u32 %r1, %r60, %t; st.shared.u8 [%r1], %t;";
  EXPECT_EQ(judged(bytes, 64), "clean");
  EXPECT_EQ(judged(wide + bytes, 64), "race");
  EXPECT_EQ(judged(wide + "bar.sync 0;" + bytes, 64), "clean");
  EXPECT_EQ(judged("mad.wide.u32 %d1, %b, 2, %out; st.u16 [%d1], %b;", 1, 8), "clean");
}

TEST(Races, WritesOfOneValueDoNotRace) {
  EXPECT_EQ(judged("st.u32 [%out], 7;", 64, 3), "clean");
  EXPECT_EQ(judged("st.u32 [%out], %b;", 1, 3), "race");
  EXPECT_EQ(judged("st.shared.u32 [s], %t;"), "race");
  EXPECT_EQ(judged("st.u32 [%out], 7; ld.u32 %r0, [%out];", 1, 3), "race");
  EXPECT_THAT(run_body("st.u32 [%out], %t;", {.settings{.lockstep = true}}).report, Finds("race"));
}

TEST(Races, WritesThatEndInOneValueStillRaceOnTheWay) {
  EXPECT_EQ(judged("setp.eq.u32 %p1, %b, 0; @%p1 st.u32 [%out], 5; st.u32 [%out], 7;", 1, 2),
            "race");
  const std::string twice = "st.u32 [%out], 5; {0} ld.u32 %r0, [%out]; {0} st.u32 [%out], 7;";
  EXPECT_EQ(judged(fmt::format(fmt::runtime(twice), "bar.warp.sync -1;"), 32), "clean");
  EXPECT_EQ(judged(fmt::format(fmt::runtime(twice), "bar.sync 0;"), 64), "clean");
}

TEST(Races, AtomicsRaceWithPlainAccessesOnly) {
  const std::string count = "red.add.u32 [%out], 1;";
  const std::string look = "setp.eq.u32 %p1, %t, 0; @%p1 ld.u32 %r0, [%out];";
  EXPECT_EQ(judged(count, 256, 3), "clean");
  EXPECT_EQ(judged(count + "bar.sync 0;" + look, 256), "clean");
  EXPECT_EQ(judged(count + "bar.sync 0;" + look, 256, 2), "race");
  EXPECT_EQ(judged(count + look, 64), "race");
}

TEST(Races, WhoeverDrawsTheLastTicketMayResetTheCounter) {
  const auto resetting = [](const char* who) {
    return judged(
        fmt::format("atom.add.u32 %r1, [%out], 1; setp.eq.u32 %p1, {}; @%p1 st.u32 [%out], 0;",
                    who),
        1, 3);
  };
  EXPECT_EQ(resetting("%r1, 2"), "clean");
  EXPECT_EQ(resetting("%r1, 1"), "race");
  EXPECT_EQ(resetting("%b, 2"), "race");
}

TEST(Races, AMessageNeedsItsReleaseAndItsAcquire) {
  const auto passing = [](const char* store, const char* load) {
    return judged(fmt::format(R"(setp.eq.u32 %p1, %t, 0; setp.eq.u32 %p2, %b, 0; @%p2 bra wait;
        st.u32 [%mine+4], 1; bar.sync 0; @%p1 {} [%out], 1; ret;
        wait: {} %r1, [%out]; setp.eq.u32 %p3, %r1, 0; @%p3 bra wait; ld.u32 %r0, [%out+200];)",
                              store, load),
                  64, 2);
  };
  EXPECT_EQ(passing("st.release.gpu.u32", "ld.acquire.gpu.u32"), "clean");
  EXPECT_EQ(passing("red.release.gpu.add.u32", "ld.acquire.sys.u32"), "clean");
  EXPECT_EQ(passing("st.relaxed.gpu.u32", "ld.acquire.gpu.u32"), "race");
  EXPECT_EQ(passing("st.release.gpu.u32", "ld.relaxed.gpu.u32"), "race");
  EXPECT_EQ(passing("st.release.cta.u32", "ld.acquire.gpu.u32"), "race");
}

TEST(Races, AnAsynchronousCopyNeedsItsWaitAndThenABarrier) {
  const std::string copy = "cp.async.ca.shared.global [%r61], [%given], 4; cp.async.commit_group;";
  const std::string later =
      "cp.async.ca.shared.global [%r61+512], [%given], 4; cp.async.commit_group;";
  EXPECT_EQ(judged(copy + read_of(0)), "race");
  EXPECT_EQ(judged(copy + "cp.async.wait_all;" + read_of(0)), "clean");
  EXPECT_EQ(judged(copy + later + "cp.async.wait_group 1;" + read_of(0)), "clean");
  EXPECT_EQ(judged(later + copy + "cp.async.wait_group 1;" + read_of(0)), "race");
  EXPECT_EQ(judged(copy + "bar.sync 0; cp.async.wait_all;" + read_of(32), 64), "race");
  EXPECT_EQ(judged(copy + "cp.async.wait_all; bar.sync 0;" + read_of(32), 64), "clean");
  EXPECT_EQ(judged(read_of(32) + copy, 64), "race");
  EXPECT_EQ(judged(copy + write_own), "race");
}

TEST(Races, AnMbarrierOrdersWhatCameBeforeItsArrivals) {
  const std::string start =
      R"(setp.eq.u32 %p1, %t, 0; @%p1 mbarrier.init.shared.b64 [s+2048], 64; bar.sync 0;)";
  const std::string arrive = "mbarrier.arrive.shared.b64 %d1, [s+2048];";
  const std::string wait =
      "wait: mbarrier.test_wait.shared.b64 %p2, [s+2048], %d1; @!%p2 bra wait;";
  EXPECT_EQ(judged(start + write_own + arrive + wait + read_of(32), 64), "clean");
  EXPECT_EQ(judged(start + arrive + write_own + wait + read_of(32), 64), "race");
  EXPECT_EQ(judged(start + arrive + wait, 32), "barrier_divergence");
  EXPECT_EQ(judged(arrive), "barrier_divergence");
}

TEST(Races, LaunchesAreOrdered) {
  Rig rig(module_with("xor.b64 %given, %given, 4; ld.u32 %r0, [%given]; st.u32 [%mine], %r0;"));
  const Address first = rig.upload(Words(32));
  const Address second = rig.upload(Words(32));
  EXPECT_THAT(rig.run("k", {{1}, {32}}, {first, second}), IsClean());
  EXPECT_THAT(rig.run("k", {{1}, {32}}, {second, first}), IsClean());
  EXPECT_THAT(rig.run("k", {{1}, {32}}, {first, first}), Finds("race"));
  rig.device.settings().check_races = false;
  EXPECT_THAT(rig.run("k", {{1}, {32}}, {first, first}), IsClean());
}

/// Random straight-line programs of accesses and barriers, judged by comparing every pair.
TEST(Races, AgreeWithAComparisonOfEveryPair) {
  struct Access {
    uint32_t thread, first, end;
    bool writes;
    int block_epoch, warp_epoch;
  };
  Random random(11);
  int racy = 0;
  const int rounds = full_run() ? 20000 : 300;
  for (int round = 0; round < rounds; ++round) {
    const bool global = random.one_in(2);
    std::string body = global ? "mad.lo.u32 %t, %b, 64, %t; mov.b64 %d1, %out;"
                              : shared + "cvta.shared.u64 %d1, s;";
    std::vector<Access> accesses;
    int block_epoch = 0;
    int warp_epoch = 0;
    for (uint32_t line = 1; line <= 6; ++line) {
      const int64_t sync = random.below(4);
      body += sync == 0 ? "bar.sync 0;" : sync == 1 ? "bar.warp.sync -1;" : "";
      block_epoch += sync == 0 ? 1 : 0;
      warp_epoch += sync <= 1 ? 1 : 0;
      const bool writes = random.one_in(3);
      const auto bytes = random.pick<uint32_t>({1, 2, 4, 8});
      const auto count = random.pick<uint32_t>({1, 2, 8, 40});
      const auto lowest = static_cast<uint32_t>(random.below((global ? 129 : 65) - count));
      const uint32_t stride = writes ? bytes : random.pick<uint32_t>({0, bytes});
      const auto start = static_cast<uint32_t>(8 * random.below(24));
      // Every byte that a line stores is its number, so no write repeats an earlier value.
      body += fmt::format(
          "sub.u32 %r1, %t, {}; setp.lt.u32 %p1, %r1, {}; mad.wide.u32 %d2, %r1, {}, %d1;", lowest,
          count, stride);
      body += writes ? fmt::format("@%p1 st.u{} [%d2+{}], {};\n", 8 * bytes, start,
                                   0x0101010101010101 * line)
                     : fmt::format(
                           "@%p1 ld.u{} %d3, [%d2+{}]; cvt.u32.u64 %r2, %d3; @%p1 xor.b32 %r0, "
                           "%r0, %r2;\n",
                           8 * bytes, start);
      for (uint32_t index = 0; index < count; ++index) {
        const uint32_t first = start + index * stride;
        accesses.push_back({lowest + index, first, first + bytes, writes, block_epoch, warp_epoch});
      }
    }
    bool races = false;
    for (const Access& a : accesses) {
      for (const Access& b : accesses) {
        races |= a.writes && a.thread != b.thread && a.first < b.end && b.first < a.end &&
                 (a.thread / 64 != b.thread / 64 || a.block_epoch == b.block_epoch) &&
                 (a.thread / 32 != b.thread / 32 || a.warp_epoch == b.warp_epoch);
      }
    }
    racy += races ? 1 : 0;
    const Scenario scenario{64, global ? 2U : 1U, Words(1), 256, {.seed = random.bits()}};
    ASSERT_THAT(run_body(body, scenario).report, Finds(races ? "race" : "clean")) << body;
  }
  EXPECT_GT(racy, rounds / 5);
  EXPECT_LT(racy, rounds * 4 / 5);
}

TEST(Races, AClockJoinsLikeAMapOfMaxima) {
  Random random(2);
  std::vector<std::pair<VectorClock, std::map<uint64_t, Time>>> clocks(8);
  for (int round = 0; round < 2000; ++round) {
    auto& [clock, map] = clocks[random.below(8)];
    const uint64_t key = thread_key(random.below(9) * random.below(1000), random.below(4));
    const auto time = static_cast<Time>(random.below(1000));
    const auto [other, others] =
        random.one_in(8) ? clocks[random.below(8)]
                         : std::pair(VectorClock(key, time), std::map<uint64_t, Time>{{key, time}});
    clock |= other;
    for (const auto& [known, when] : others) map[known] = std::max(map[known], when);
    ASSERT_EQ(clock.before(key), map.contains(key) ? map[key] : 0);
  }
  for (const auto& [clock, map] : clocks) {
    for (const auto& [key, time] : map) ASSERT_EQ(clock.before(key), time);
  }
}

}  // namespace
}  // namespace assay::emulator
