// Relaxed atomics, one-way fences, non-coherent loads, dependent launches and AMD's bare barrier.
#include "emulator/amd.h"
#include "tests/emulator/schedules.h"

namespace assay::emulator {
namespace {

/// Block 0 writes a word and raises a flag. Block 1 polls the flag, and then loads the word.
std::string passing(const std::string& release, const std::string& poll, const std::string& load) {
  return judged(fmt::format(R"(setp.eq.u32 %p1, %b, 1; @%p1 bra wait;
      st.u32 [%out+512], 42; {}; atom.exch.b32 %r1, [%out], 1; ret;
      wait: {}; setp.eq.u32 %p2, %r1, 0; @%p2 bra wait; {} %r0, [%out+512];)",
                            release, poll, load),
                1, 2);
}

TEST(MemoryModel, PollingWithARelaxedAtomicAcquiresNothing) {
  for (const char* poll :
       {"atom.add.u32 %r1, [%out], 0", "atom.or.b32 %r1, [%out], 0", "atom.max.u32 %r1, [%out], 0",
        "atom.cas.b32 %r1, [%out], 1, 1", "ld.volatile.u32 %r1, [%out]"}) {
    EXPECT_EQ(passing("membar.gl", poll, "ld.u32"), "race") << poll;
    EXPECT_EQ(passing("membar.gl", poll, "membar.cta; ld.u32"), "race") << poll;
    EXPECT_EQ(passing("membar.gl", poll, "membar.gl; ld.u32"), "clean") << poll;
    EXPECT_EQ(passing("membar.gl", poll, "ld.global.cg.u32"), "clean") << poll;
  }
  EXPECT_EQ(passing("membar.gl", "atom.acquire.gpu.add.u32 %r1, [%out], 0", "ld.u32"), "clean");
}

TEST(MemoryModel, AOneWayFenceWorksOneWay) {
  const std::string poll = "ld.relaxed.gpu.u32 %r1, [%out]";
  EXPECT_EQ(passing("fence.release.gpu", poll, "fence.acquire.gpu; ld.u32"), "clean");
  EXPECT_EQ(passing("fence.acquire.gpu", poll, "fence.acquire.gpu; ld.u32"), "race");
  EXPECT_EQ(passing("fence.release.gpu", poll, "fence.release.gpu; ld.u32"), "race");
}

TEST(MemoryModel, TheLastTicketMakesSafeOnlyLoadsThatNoCacheCanServe) {
  const auto last_block = [](const char* first, const char* load) {
    return judged(fmt::format(R"({0} setp.ne.u32 %p1, %t, 0; @%p1 bra meet;
        mad.wide.u32 %d1, %b, 4, %out; st.u32 [%d1+512], 1; membar.gl;
        atom.inc.u32 %r1, [%out], 4; st.shared.u32 [s], %r1;
        meet: bar.sync 0; ld.shared.u32 %r1, [s]; setp.ne.u32 %p2, %r1, 3; @%p2 ret;
        {1} %r0, [%out+512]; {1} %r0, [%out+516];)",
                              first, load),
                  64, 4);
  };
  const char* const same_line = "ld.u32 %r9, [%out+600];";
  EXPECT_EQ(last_block("", "ld.u32"), "clean");
  EXPECT_EQ(last_block("ld.u32 %r9, [%out+640];", "ld.u32"), "clean");
  EXPECT_EQ(last_block(same_line, "ld.u32"), "race");
  EXPECT_EQ(last_block(same_line, "ld.volatile.u32"), "clean");
  EXPECT_EQ(last_block(same_line, "membar.gl; ld.u32"), "clean");
  EXPECT_EQ(last_block("", "membar.gl; ld.global.nc.u32"), "race");
}

TEST(MemoryModel, ANonCoherentLoadMayComeOnlyBeforeItsKernelsWrites) {
  const std::string store = "st.global.u32 [%mine], 7;";
  for (const std::string load : {"ld.global.nc.u32 %r0, [%mine];", "ldu.global.u32 %r0, [%out];"}) {
    EXPECT_EQ(judged(fmt::format("{} bar.sync 0; {}", load, store)), "clean");
    EXPECT_EQ(judged(fmt::format("{} bar.sync 0; {}", store, load)), "race");
  }
  EXPECT_EQ(judged(store + "ld.global.nc.u32 %r0, [%mine+128];"), "clean");
  EXPECT_THAT(messages(run_body(store + "ld.global.nc.u32 %r0, [%mine];").report),
              HasSubstr("may miss any write of its own kernel"));
}

Usage usage_of(const std::string& body, bool dependent = true) {
  Rig rig(module_with("setp.lt.u32 %p1, %t, 8;" + body));
  const GridLaunch launch{.grid{1}, .block{64}, .tracing = Tracing::all, .dependent = dependent};
  const LaunchReport report = rig.run("k", launch, {rig.upload(Words(64)), rig.upload(Words(64))});
  EXPECT_THAT(report, IsClean());
  return report.usage;
}

/// The first word that is touched with no wait before it, or -1.
int64_t first_early_word(const Usage& usage) {
  ByteRanges all;
  all.append({0, 256});
  const auto early = std::ranges::find_if(usage.accesses, &AllocationUse::early);
  return early == usage.accesses.end() ? -1 : *early->bytes.first_shared(all) / 4;
}

TEST(DependentLaunch, ATouchIsEarlyUnlessAWaitIsOrderedBeforeIt) {
  const std::string wait = "griddepcontrol.wait;";
  const std::string wait_of_eight = "@%p1 " + wait;
  const std::string then_warp = wait_of_eight + "bar.warp.sync -1;";
  const std::string then_block = wait_of_eight + "bar.sync 0;";
  for (const std::string touch : {"ld.u32 %r0, [%given];", "st.u32 [%mine], 1;"}) {
    EXPECT_EQ(first_early_word(usage_of(touch)), 0);
    EXPECT_EQ(first_early_word(usage_of(touch, false)), -1);
    EXPECT_EQ(first_early_word(usage_of(wait + touch)), -1);
    EXPECT_EQ(first_early_word(usage_of(touch + wait)), 0);
    EXPECT_EQ(first_early_word(usage_of(wait_of_eight + touch)), 8);
    EXPECT_EQ(first_early_word(usage_of(then_warp + touch)), 32);
    EXPECT_EQ(first_early_word(usage_of(then_block + touch)), -1);
  }
}

TEST(DependentLaunch, TheReportSaysWhetherTheTriggerFollowsTheWait) {
  const std::string wait = "griddepcontrol.wait;";
  const std::string trigger = "griddepcontrol.launch_dependents;";
  EXPECT_FALSE(usage_of(wait).triggers);
  EXPECT_TRUE(usage_of(trigger).triggers);
  EXPECT_TRUE(usage_of(wait).waits_before_trigger);
  EXPECT_TRUE(usage_of(wait + trigger).waits_before_trigger);
  EXPECT_FALSE(usage_of("").waits_before_trigger);
  EXPECT_FALSE(usage_of(trigger + wait).waits_before_trigger);
  EXPECT_FALSE(usage_of("@%p1 " + wait + trigger).waits_before_trigger);
}

TEST(BareBarrier, OrdersOnlyWhatEachWaveHasWaitedFor) {
  const auto waves = [](const std::string& body) {
    const Scenario scenario{.threads = 128, .settings = settings_for(amd_target("gfx90a"))};
    return verdict(run_body(shared + body, scenario).report);
  };
  const std::string barrier = "bar.sync.bare 0;";
  const std::string lds = "waitcnt.shared 0;";
  const std::string global = "waitcnt.global 0;";
  EXPECT_EQ(waves(write_own + barrier + read_of(64)), "race");
  EXPECT_EQ(waves(write_own + barrier + read_of(1)), "clean");
  EXPECT_EQ(waves(write_own + lds + barrier + read_of(64)), "clean");
  EXPECT_EQ(waves(write_own + lds + read_of(64)), "race");
  EXPECT_EQ(waves(lds + write_own + barrier + read_of(64)), "race");
  EXPECT_EQ(waves(write_own + barrier + lds + read_of(64)), "race");
  EXPECT_EQ(waves(write_own + global + barrier + read_of(64)), "race");
  EXPECT_EQ(waves(read_of(64) + barrier + write_own), "race");
  EXPECT_EQ(waves(read_of(64) + lds + barrier + write_own), "clean");
  EXPECT_EQ(waves(write_own + "waitcnt.shared 1;" + barrier + read_of(64)), "unsupported");

  const std::string store = "st.u32 [%mine], 1;";
  const std::string load = "ld.u32 %r0, [%out]; ld.u32 %r0, [%out+256];";
  EXPECT_EQ(waves(store + lds + barrier + load), "race");
  EXPECT_EQ(waves(store + global + barrier + load), "clean");
}

}  // namespace
}  // namespace assay::emulator
