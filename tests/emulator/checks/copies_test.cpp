// Who may touch the two sides of an asynchronous copy, and when.
#include "tests/emulator/schedules.h"

namespace assay::emulator {
namespace {

/// Thread 0 has %p1. The mbarrier waits for `count` arrivals.
std::string start(int count = 1) {
  return fmt::format(
      "setp.eq.u32 %p1, %t, 0; @%p1 mbarrier.init.shared.b64 [s+2048], {}; bar.sync 0;", count);
}

const std::string expect = "@%p1 mbarrier.arrive.expect_tx.shared.b64 _, [s+2048], 256;";
const std::string bulk =
    "@%p1 cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [s], [%in], 256, "
    "[s+2048];";
const std::string block_barrier = "bar.sync 0;";

std::string wait(int parity = 0, const char* order = "") {
  return fmt::format(
      "{{ again: mbarrier.try_wait.parity{}.shared.b64 %p2, [s+2048], {}; @!%p2 bra again; }}",
      order, parity);
}

std::string by_thread_0(const std::string& body) {
  return "{ @!%p1 bra others;" + body + "others: }";
}

TEST(BulkCopies, TheirBytesAreForThoseWhoComeAfterAWait) {
  const std::string copy = start() + expect + bulk;
  EXPECT_EQ(judged(copy + wait() + read_of(0), 64), "clean");
  EXPECT_EQ(judged(copy + by_thread_0(wait()) + block_barrier + read_of(0), 64), "clean");
  EXPECT_EQ(judged(copy + block_barrier + read_of(0), 64), "race");
  EXPECT_EQ(judged(copy + block_barrier + write_own, 64), "race");
  EXPECT_EQ(judged(copy + read_of(0), 1), "race");
  EXPECT_EQ(judged(copy + "cp.async.wait_all;" + read_of(0), 1), "race");
  EXPECT_EQ(judged(copy + block_barrier + by_thread_0(wait()) + read_of(0), 64), "race");
  EXPECT_EQ(judged(copy + block_barrier + "ld.shared.u32 %r0, [%r61+256];" + wait(), 64), "clean");
}

TEST(BulkCopies, AWaitCoversOnlyTheCopiesOfItsPhase) {
  const std::string first = start() + expect + bulk + wait() + read_of(0);
  EXPECT_EQ(judged(first + block_barrier + expect + bulk + wait(1) + read_of(0), 64), "clean");
  EXPECT_EQ(judged(first + block_barrier + expect + bulk + block_barrier + read_of(0), 64), "race");
  const std::string uncounted = "@%p1 mbarrier.arrive.shared.b64 _, [s+2048];" + bulk;
  EXPECT_EQ(judged(start() + uncounted + block_barrier + wait() + read_of(0), 64), "race");
  EXPECT_EQ(judged(start() + expect + bulk + expect + bulk + wait(1), 1), "race");
}

TEST(BulkCopies, ARelaxedWaitNeedsAFenceAfterIt) {
  const std::string waited = start() + expect + bulk + wait(0, ".relaxed.cta");
  EXPECT_EQ(judged(waited + read_of(0), 64), "race");
  EXPECT_EQ(judged(waited + "fence.acquire.cta;" + read_of(0), 64), "clean");
}

TEST(BulkCopies, TheSourceIsTheirsUntilAWait) {
  const std::string store = "st.u32 [%given], 5;";
  const std::string copy = expect + bulk;
  EXPECT_EQ(judged(start() + copy + block_barrier + store + wait(), 64), "race");
  EXPECT_EQ(judged(start() + copy + wait() + store, 64), "clean");
  EXPECT_EQ(judged(store + start() + copy + wait(), 64), "race");
  EXPECT_EQ(judged(store + "fence.proxy.async.shared::cta;" + start() + copy + wait(), 64), "race");
  EXPECT_EQ(judged(store + "fence.proxy.async.global;" + start() + copy + wait(), 64), "clean");
  EXPECT_EQ(judged(store + start() + "fence.proxy.async;" + copy + wait(), 64), "clean");
}

const std::string small_copy = "cp.async.ca.shared.global [%r61], [%given], 4;";

TEST(SmallCopies, OneThatIsHandedToAnMbarrierStillNeedsAWait) {
  const std::string copy =
      start(64) + small_copy + "cp.async.mbarrier.arrive.noinc.shared.b64 [s+2048];";
  EXPECT_EQ(judged(copy + wait() + read_of(32), 64), "clean");
  EXPECT_EQ(judged(copy + read_of(0), 64), "race");
  EXPECT_EQ(judged(copy + block_barrier + read_of(32), 64), "race");
  EXPECT_EQ(judged(copy + "cp.async.wait_all;" + block_barrier + read_of(32), 64), "clean");
}

TEST(SmallCopies, TheSourceIsTheirsUntilAWait) {
  EXPECT_EQ(judged(small_copy + "st.u32 [%given], 5; cp.async.wait_all;"), "race");
  EXPECT_EQ(judged(small_copy + "st.u32 [%given+128], 5; cp.async.wait_all;"), "clean");
  EXPECT_EQ(judged(small_copy + "cp.async.wait_all; st.u32 [%given], 5;"), "clean");
}

TEST(Mbarriers, SeveralThreadsMayGiveOneTheSameCount) {
  const std::string initialize = "mbarrier.init.shared.b64 [s], 64;";
  const std::string arrive = "mbarrier.arrive.shared.b64 %d1, [s];";
  EXPECT_EQ(judged(initialize + block_barrier + arrive, 64), "clean");
  EXPECT_EQ(judged(initialize + arrive, 64), "race");
  EXPECT_EQ(judged("add.u32 %r1, %t, 1; mbarrier.init.shared.b64 [s], %r1;"), "race");
}

TEST(Mbarriers, TheirCountsHaveRules) {
  const std::string arrive = "mbarrier.arrive.noComplete.shared.b64 %d1, [s+2048], 1;";
  EXPECT_EQ(judged(start(33) + arrive), "clean");
  EXPECT_EQ(judged(start(32) + arrive), "barrier_divergence");
  EXPECT_EQ(judged(start(0)), "barrier_divergence");
  EXPECT_EQ(judged(start(1 << 20)), "barrier_divergence");
}

}  // namespace
}  // namespace assay::emulator
