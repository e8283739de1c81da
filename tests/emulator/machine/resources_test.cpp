// A device has only so much shared memory, heap and stack, and so many registers.
#include "tests/emulator/rig.h"

namespace assay::emulator {
namespace {

// The figures are those of cuda::arch_traits, in NVIDIA's CCCL.
TEST(Resources, EachArchitectureHasItsOwnLimits) {
  const std::vector<std::array<uint32_t, 4>> architectures = {
      {75, 64, 1024, 16},   {80, 163, 2048, 32},  {86, 99, 1536, 16},  {87, 163, 1536, 16},
      {88, 99, 1536, 16},   {89, 99, 1536, 24},   {90, 227, 2048, 32}, {100, 227, 2048, 32},
      {103, 227, 2048, 32}, {110, 227, 1536, 24}, {120, 99, 1536, 24}, {121, 99, 1536, 24}};
  for (const auto& [capability, shared_kib, threads, blocks] : architectures) {
    const Limits limits = limits_of(static_cast<int>(capability));
    EXPECT_EQ(limits.shared_bytes_opt_in, shared_kib << 10) << capability;
    EXPECT_EQ(limits.threads_per_multiprocessor, threads) << capability;
    EXPECT_EQ(limits.blocks_per_multiprocessor, blocks) << capability;
  }
}

TEST(Resources, RegistersLimitTheBlock) {
  Rig rig(module_with(""));
  const auto run = [&](uint32_t registers, uint32_t threads) {
    rig.device.set_resources(rig.module, "k", {.registers = registers});
    return rig.run("k", {{1}, {threads}}, {0, 0});
  };
  EXPECT_THAT(run(64, 1024), IsClean());
  EXPECT_THAT(run(65, 1024), Finds("invalid_launch"));
  EXPECT_THAT(run(65, 896), IsClean());
  EXPECT_THAT(run(255, 257), Finds("invalid_launch"));
  EXPECT_EQ(rig.device.resident_blocks(*rig.device.kernel(rig.module, "k"), 128, 0), 2);
}

TEST(Resources, MallocFailsWhenTheHeapIsFull) {
  const std::string declarations = R"(.extern .func (.param .b64 p) malloc(.param .b64 n);
                                      .extern .func free(.param .b64 p);)";
  const auto successes = [&](uint64_t bytes, const char* then, size_t heap_bytes = 8 << 20) {
    const Outcome outcome = run_body(fmt::format(R"(mov.u64 %d1, {}; call (%d2), malloc, (%d1); {}
                       setp.ne.u64 %p1, %d2, 0; @%p1 red.add.u32 [%out], 1;)",
                                                 bytes, then),
                                     {.threads = 1,
                                      .blocks = 5,
                                      .settings{.heap_bytes = heap_bytes},
                                      .declarations = declarations});
    EXPECT_THAT(outcome.report, IsClean());
    EXPECT_TRUE(outcome.report.used_heap);
    return outcome.out[0];
  };
  EXPECT_EQ(successes(3 << 20, ""), 2);
  EXPECT_EQ(successes(3 << 20, "call free, (%d2);"), 5);
  EXPECT_EQ(successes(3 << 20, "", 16 << 20), 5);
  EXPECT_EQ(successes(9 << 20, ""), 0);
  EXPECT_EQ(successes(INT64_MAX, ""), 0);
}

TEST(Resources, RecursionMustFitTheStack) {
  const auto nested = [](int depth, int local_bytes, size_t stack_bytes,
                         std::optional<uint32_t> frame_bytes = std::nullopt) {
    Rig rig(module_with(fmt::format("call down, ({});", depth),
                        fmt::format(R"(.func down(.reg .b32 n) {{
                            .local .b8 own[{}]; .reg .pred last; st.local.u8 [own], n;
                            sub.u32 n, n, 1; setp.eq.u32 last, n, 0; @!last call down, (n); }})",
                                    local_bytes)),
            {.stack_bytes = stack_bytes});
    if (frame_bytes) rig.device.set_resources(rig.module, "down", {.frame_bytes = *frame_bytes});
    return verdict(rig.run("k", {{1}, {1}}, {0, 0}));
  };
  EXPECT_EQ(nested(4, 248, 1024), "clean");
  EXPECT_EQ(nested(5, 248, 1024), "crash");
  EXPECT_EQ(nested(5, 248, 2048), "clean");
  EXPECT_EQ(nested(4, 248, 1024, 280), "crash");
  // The driver makes room for calls that are not recursive.
  EXPECT_EQ(nested(1, 8000, 1024), "clean");
  EXPECT_EQ(nested(2, 8000, 1024), "crash");
  EXPECT_EQ(nested(2000, 8, 1 << 16), "unsupported");
}

}  // namespace
}  // namespace assay::emulator
