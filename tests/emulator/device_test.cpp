// The host's side: allocations, modules and what makes a launch invalid.
#include <cfenv>

#include "tests/emulator/rig.h"

namespace assay::emulator {
namespace {

using testing::ThrowsMessage;

const std::string copy = "ld.u32 %r0, [%given]; st.u32 [%mine], %r0;";

TEST(Device, MisuseOfMemoryIsAnError) {
  Rig rig(module_with(copy));
  Device& device = rig.device;
  const Address buffer = device.allocate(10, {"x", 6});
  EXPECT_EQ(buffer % 512, 6);
  EXPECT_EQ(device.find(buffer + 9)->name, "x");
  EXPECT_FALSE(device.find(buffer + 10));
  EXPECT_THAT([&] { device.write(buffer + 8, "abc", 3); },
              ThrowsMessage<Error>(HasSubstr("would not fit in x")));
  EXPECT_THAT([&] { device.free(buffer + 1); }, ThrowsMessage<Error>(HasSubstr("not the start")));
  device.free(buffer);
  EXPECT_EQ(device.allocated_bytes(), 0);
  EXPECT_THAT([&] { device.free(buffer); }, ThrowsMessage<Error>(HasSubstr("freed twice")));
  EXPECT_THAT([&] { device.allocate(size_t{1} << 50); },
              ThrowsMessage<Error>(HasSubstr("out of device memory")));
  EXPECT_THAT(messages(rig.run("k", {}, {buffer + 2, buffer + 2})), HasSubstr("use after free"));
}

TEST(Device, CopiesAndKernelsCarryWhatIsUndefined) {
  Rig rig(module_with(copy));
  Device& device = rig.device;
  const Address first = device.allocate(16);
  const Address second = device.allocate(16);
  const Address third = device.allocate(16);
  const std::array pattern = {std::byte{1}, std::byte{2}, std::byte{3}};
  device.fill(first, pattern, 16);
  device.poison(first + 5, 2);
  device.copy(second, first, 16);
  EXPECT_THAT(rig.run("k", {{1}, {3}}, {second, third}), IsClean());
  std::array<uint8_t, 16> bytes{};
  const Uninitialized found = device.read(bytes.data(), third, 16);
  EXPECT_THAT((std::vector{found.bytes, found.first, found.never_written}), ElementsAre(6, 5, 4));
  EXPECT_EQ(found.origin, "k.ptx:11: the value was read at line 11");
  EXPECT_EQ(bytes[11], 3);
}

TEST(Device, KernelsReachHostMemoryWithinItsBounds) {
  Rig rig(module_with(copy, ".global .attribute(.managed) .u32 shown = 9;"));
  Words host(2);
  const Address mapped = rig.device.map_host(host.data(), 8);
  const Address shown = rig.device.variable(rig.module, "shown")->address;
  EXPECT_THAT(rig.run("k", {}, {shown, mapped}), IsClean());
  EXPECT_EQ(host[0], *std::bit_cast<const uint32_t*>(shown));
  EXPECT_THAT(rig.run("k", {{1}, {3}}, {rig.upload(Words(3)), mapped}), Finds("out_of_bounds"));
  EXPECT_THAT(rig.run("k", {}, {rig.device.allocate(4), mapped}).undefined_host_allocations,
              ElementsAre(mapped));
  EXPECT_THROW(rig.device.map_host(&host[1], 4), Error);
}

TEST(Device, AFewBlocksRunOnSparseMemory) {
  Rig rig(module_with("mad.wide.u32 %given, %b, 128, %given;" + copy));
  size_t filled = 0;
  const Address huge = rig.device.allocate(
      size_t{1} << 35, {.fill = [&](size_t offset, std::span<std::byte> piece) {
        filled += piece.size();
        std::fill(piece.begin(), piece.end(), static_cast<std::byte>(offset >> 28));
      }});
  const Address out = rig.device.allocate(128);
  EXPECT_THAT(rig.run("k", {.grid{1 << 28}, .block{32}, .only_blocks = {{(1 << 28) - 1, 0, 0}}},
                      {huge, out}),
              IsClean());
  EXPECT_THAT(rig.download(out, 32), Each(0x7f7f7f7f));
  EXPECT_EQ(filled, 4096);
}

TEST(Device, AStoreIntoAnInputIsAFinding) {
  Rig rig(module_with(copy));
  const Address input = rig.upload(Words(1), "x");
  rig.device.set_read_only(input, true);
  EXPECT_THAT(rig.run("k", {}, {input, rig.upload(Words(1))}), IsClean());
  EXPECT_THAT(rig.run("k", {}, {input, input}), Finds("input_modified"));
}

TEST(Device, InvalidLaunchesAreRefused) {
  Rig rig(module_with(
              "", ".entry bounded() .maxntid 64 { ret; } .entry exact() .reqntid 8, 2 { ret; }"),
          {80});
  const auto run = [&](const GridLaunch& launch) { return rig.run("k", launch, {0, 0}); };
  for (const GridLaunch& launch : std::vector<GridLaunch>{{{0}},
                                                          {{1, 65536}},
                                                          {{1}, {1025}},
                                                          {{1}, {32, 33}},
                                                          {{1}, {1, 1, 65}},
                                                          {{1}, {1}, 49153},
                                                          {{1}, {1}, 166913, {}, 200000}}) {
    EXPECT_THAT(run(launch), Finds("invalid_launch"));
  }
  EXPECT_THAT(run({{1}, {1024}, 166912, {}, 166912}), IsClean());
  EXPECT_THAT(rig.run("bounded", {{1}, {65}}, {}), Finds("invalid_launch"));
  EXPECT_THAT(rig.run("exact", {{1}, {16}}, {}), Finds("invalid_launch"));
  EXPECT_THAT(rig.run("exact", {{1}, {8, 2}}, {}), IsClean());
}

TEST(Device, WhatItLacksIsUnsupportedOnlyWhenItIsReached) {
  for (const std::string lacking :
       {"tex.1d.v4.f32.s32 {%r0, %r1, %r2, %r3}, [%d1, {%t}];", "add.wrong.s32 %r0, %t, 1;",
        "call elsewhere;", "tcgen05.shift.cta_group::1.down [%r1];"}) {
    const auto with_threads = [&](uint32_t threads) {
      return run_body("setp.eq.u32 %p1, %t, 40; @%p1 " + lacking,
                      {.threads = threads, .declarations = ".extern .func elsewhere();"})
          .report;
    };
    EXPECT_THAT(with_threads(32), IsClean());
    EXPECT_THAT(with_threads(64), Finds("unsupported"));
    EXPECT_THAT(messages(with_threads(64)), HasSubstr("k.ptx:11: the emulator lacks"));
  }
}

TEST(Device, FindingsAreCappedButEveryKindIsKept) {
  std::string body;
  for (int line = 0; line < 10; ++line) body += fmt::format("st.u32 [%out+{}], %t;\n", 4 * line);
  const LaunchReport report = run_body(body + "trap;", {.settings{.finding_limit = 3}}).report;
  EXPECT_THAT(report, Finds("crash race"));
  EXPECT_EQ(report.findings.size(), 4);
}

TEST(Device, TheHostsRoundingModeNeitherMattersNorChanges) {
  std::fesetround(FE_UPWARD);
  const auto sums = evaluate("add.f32 %r0, %r1, %r2", "%r0", {{0x3f800000, 1}});
  EXPECT_EQ(std::fegetround(), FE_UPWARD);
  std::fesetround(FE_TONEAREST);
  EXPECT_THAT(sums, ElementsAre(0x3f800000));
}

TEST(Device, ModulesDescribeTheirKernelsAndVariables) {
  Rig rig(module_with(
      "", R"(.global .s16 grid[2][3] = {{1, -2}, {4}}; .const .f32 halves[] = {0.5, 0f3e800000};
      .global .u64 inside = generic(grid) + 6; .shared .b8 unused[99], used[3];
      .entry mixed(.param .u8 a, .param .align 16 .b8 b[20], .param .u64 .ptr .global .align 1 c) {
        .shared .f64 own[2]; st.shared.u8 [used], 0; st.shared.u8 [own], 0; })"));
  Device& device = rig.device;
  const Address grid = device.variable(rig.module, "grid")->address;
  EXPECT_THAT(rig.download<int16_t>(grid, 6), ElementsAre(1, -2, 0, 4, 0, 0));
  EXPECT_THAT(rig.download<float>(device.variable(rig.module, "halves")->address, 2),
              ElementsAre(0.5, 0.25));
  EXPECT_THAT(rig.download<Address>(device.variable(rig.module, "inside")->address, 1),
              ElementsAre(grid + 6));
  EXPECT_THAT(device.kernel_names(rig.module), ElementsAre("mixed", "k"));
  const PtxKernel& mixed = *device.kernel(rig.module, "mixed");
  EXPECT_THAT((std::vector{mixed.parameters[1].offset, mixed.parameters[2].offset,
                           mixed.parameter_bytes, mixed.static_shared_bytes}),
              ElementsAre(16, 40, 48, 24));
  EXPECT_EQ(device.kernel(rig.module, "absent"), nullptr);
  device.unload(rig.module);
  EXPECT_FALSE(device.find(grid));
  EXPECT_THROW(device.kernel(rig.module, "k"), Error);
}

}  // namespace
}  // namespace assay::emulator
