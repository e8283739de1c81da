// What nvcc makes of right kernels gives right answers, with no findings.
#include <cmath>

#include "tests/common/tools.h"
#include "tests/emulator/rig.h"

namespace assay::emulator {
namespace {

class Compiled : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    const std::string ptx = compiled(GetParam());
    ASSAY_NEEDS(!ptx.empty(), "nvcc");
    rig = std::make_unique<Rig>(ptx);
  }

  std::unique_ptr<Rig> rig;
};

class Ordinary : public Compiled {};
class Libraries : public Compiled {};
INSTANTIATE_TEST_SUITE_P(Builds, Ordinary, testing::Values("ordinary", "ordinary_debug"));
INSTANTIATE_TEST_SUITE_P(Builds, Libraries, testing::Values("libraries", "libraries_hopper"));

std::vector<float> small_integers(size_t count, uint64_t seed) {
  Random random(seed);
  std::vector<float> values(count);
  for (float& value : values) value = static_cast<float>(random.below(9) - 4);
  return values;
}

/// Adds the product of the upper left corners of two matrices with `stride` columns to `c`.
void add_product(const std::vector<float>& a, const std::vector<float>& b, std::vector<float>& c,
                 int stride, std::array<int, 3> shape) {
  for (int row = 0; row < shape[0]; ++row) {
    for (int column = 0; column < shape[1]; ++column) {
      for (int k = 0; k < shape[2]; ++k) {
        c[row * stride + column] += a[row * stride + k] * b[k * stride + column];
      }
    }
  }
}

TEST_P(Ordinary, TiledProduct) {
  constexpr int n = 48;
  const auto a = small_integers(n * n, 1);
  const auto b = small_integers(n * n, 2);
  std::vector<float> expected(n * n);
  add_product(a, b, expected, n, {n, n, n});
  for (const int width : {32, 64}) {
    rig->device.settings().warp_width = width;
    const Address c = rig->device.allocate(4 * n * n);
    EXPECT_THAT(
        rig->run("tiled_product", {{3, 3}, {16, 16}}, {rig->upload(a), rig->upload(b), c, n}),
        IsClean());
    EXPECT_EQ(rig->download<float>(c, n * n), expected);
  }
}

TEST_P(Ordinary, SumByShufflesAndAtomics) {
  Words values(5000);
  std::iota(values.begin(), values.end(), 1);
  const Address total = rig->upload(Words{0});
  EXPECT_THAT(rig->run("block_sum", {{5}, {128}}, {rig->upload(values), total, 5000}), IsClean());
  EXPECT_THAT(rig->download(total, 1), ElementsAre(5000 * 5001 / 2));
}

TEST_P(Ordinary, DivergentLoopsJoinBeforeTheStore) {
  const Address steps = rig->device.allocate(4 * 27);
  const LaunchReport report = rig->run("collatz", {{1}, {27}}, {steps});
  EXPECT_THAT(report, IsClean());
  const Words found = rig->download(steps, 27);
  EXPECT_THAT((Words{found[0], found[5], found[6], found[26]}), ElementsAre(0, 8, 16, 111));
  EXPECT_EQ(report.counters.memory.global_requests, 1);
}

TEST_P(Ordinary, RecursionPointersStructsAndConstants) {
  const Address out = rig->device.allocate(4 * 128);
  EXPECT_THAT(rig->run("calls", {{1}, {32}}, {out}), IsClean());
  const Words found = rig->download(out, 128);
  const Words fibonacci = {0, 1, 1, 2, 3, 5, 8, 13, 21, 34, 55, 89};
  for (uint32_t t = 0; t < 32; ++t) {
    EXPECT_EQ(found[t], fibonacci[t % 12]);
    EXPECT_EQ(found[32 + t], t % 2 == 0 ? 2 * t : t * t);
    EXPECT_EQ(found[64 + t], t % 8 * t * 3 / 2);
    EXPECT_EQ(found[96 + t], (Words{10, 15, 25, 35}[t % 4]));
  }
}

TEST_P(Ordinary, PrintsAndAsserts) {
  const LaunchReport fine = rig->run("prints", {{1}, {2}}, {2});
  EXPECT_THAT(fine, IsClean());
  EXPECT_EQ(fine.output, "0| 2.50|ab  |10000000000|z|%|+07\n1| 2.50|ab  |10000000000|z|%|+07\n");
  const LaunchReport failed = rig->run("prints", {{1}, {2}}, {1});
  EXPECT_EQ(failed.ending, Ending::failed_assertion);
  EXPECT_THAT(messages(failed), HasSubstr("`threadIdx.x < limit` fails in thread 1"));
}

TEST_P(Ordinary, TheHeapHasBounds) {
  const Address out = rig->device.allocate(12);
  EXPECT_THAT(rig->run("heap", {{1}, {3}}, {out, 0}), IsClean());
  EXPECT_THAT(rig->download(out, 3), ElementsAre(3, 4, 5));
  EXPECT_THAT(rig->run("heap", {{1}, {3}}, {out, 1}), Finds("out_of_bounds"));
}

TEST_P(Ordinary, ACompareAndSwapLoopMayStartFromAPlainLoad) {
  const Address total = rig->upload<double>({0});
  EXPECT_THAT(rig->run("double_sum", {{2}, {64}}, {rig->upload(std::vector(64, 0.25)), total}),
              IsClean());
  EXPECT_THAT(rig->download<double>(total, 1), ElementsAre(32));
}

TEST_P(Ordinary, LibraryFunctionsKeepTheirDocumentedError) {
  constexpr size_t count = 256;
  Random random(3);
  std::vector<float> x(count);
  for (float& value : x) value = static_cast<float>(16 * random.unit() - 8);
  const Address y = rig->device.allocate(32 * count);
  const Address z = rig->device.allocate(16 * count);
  EXPECT_THAT(rig->run("functions", {{1}, {count}}, {rig->upload(x), y, z}), IsClean());
  const auto singles = rig->download<float>(y, 8 * count);
  const auto doubles = rig->download<double>(z, 2 * count);
  for (size_t at = 0; at < count; ++at) {
    const double v = x[at];
    const std::array expected = {
        std::exp(v),  std::log(std::abs(v)), std::sin(double{x[at] * 1e6F}),
        std::tanh(v), std::erf(v),           std::pow(std::abs(v), 1.5),
        std::atan(v), std::cbrt(v)};
    for (size_t which = 0; which < expected.size(); ++which) {
      EXPECT_NEAR(singles[8 * at + which], expected[which], 0x1p-22 * std::abs(expected[which]))
          << "function " << which << " of " << v;
    }
    EXPECT_DOUBLE_EQ(doubles[2 * at], expected[0]);
    EXPECT_DOUBLE_EQ(doubles[2 * at + 1], expected[1]);
  }
}

TEST_P(Libraries, AGridSynchronises) {
  constexpr uint32_t count = 20 * 64;
  const std::vector<Argument> buffers = {rig->device.allocate(4 * count),
                                         rig->device.allocate(4 * count)};
  EXPECT_THAT(rig->run("grid_reverse", {.grid{20}, .block{64}, .cooperative = true}, buffers),
              IsClean());
  Words expected(count);
  std::iota(expected.rbegin(), expected.rend(), 0);
  EXPECT_EQ(rig->download(buffers[1].bits, count), expected);
  EXPECT_THAT(rig->run("grid_reverse", {{20}, {64}}, buffers), Finds("crash"));
  EXPECT_THAT(rig->run("grid_reverse", {.grid{100000}, .block{64}, .cooperative = true}, buffers),
              Finds("invalid_launch"));
}

TEST_P(Libraries, TilesAndCoalescedGroups) {
  const Address out = rig->device.allocate(4 * 86);
  EXPECT_THAT(rig->run("tile_sums", {{1}, {64}}, {out}), IsClean());
  const Words found = rig->download(out, 86);
  for (uint32_t t = 0; t < 64; ++t) EXPECT_EQ(found[t], t / 8 * 64 + 28);
  EXPECT_THAT(Words(found.begin() + 64, found.end()), Each(11));
}

TEST_P(Libraries, BarriersAndPipelinesWaitForTheirCopies) {
  Words in(512);
  std::iota(in.begin(), in.end(), 0);
  for (const char* name : {"barrier_copy", "pipeline_copy"}) {
    const Address out = rig->device.allocate(4 * 128);
    EXPECT_THAT(rig->run(name, {{1}, {64}}, {rig->upload(in), out}), IsClean()) << name;
    const Words found = rig->download(out, 128);
    for (uint32_t at = 0; at < 128; ++at) EXPECT_EQ(found[at], at / 64 * 256 + 255 - at % 64);
  }
}

TEST_P(Libraries, NarrowFloats) {
  const Address out = rig->device.allocate(4 * 96);
  EXPECT_THAT(rig->run("narrow_floats", {{1}, {32}}, {out}), IsClean());
  const auto found = rig->download<float>(out, 96);
  for (int t = 0; t < 32; ++t) {
    EXPECT_EQ(found[t], 4 * t);
    EXPECT_EQ(found[32 + t], 0.5 * t);
    EXPECT_EQ(found[64 + t], std::min(32 * t, 448));
  }
}

TEST_P(Libraries, WmmaInEveryTypeAndLayout) {
  const std::map<std::string, std::array<int, 3>> shapes = {
      {"half_rows", {16, 16, 16}}, {"half_tall", {32, 8, 16}},  {"brain_wide", {8, 32, 16}},
      {"tf32_rows", {16, 16, 8}},  {"byte_rows", {16, 16, 16}}, {"double_columns", {8, 8, 4}}};
  const auto a = small_integers(1024, 1);
  const auto b = small_integers(1024, 2);
  for (const auto& [name, shape] : shapes) {
    auto expected = small_integers(1024, 3);
    const Address c = rig->upload(expected);
    add_product(a, b, expected, 32, shape);
    EXPECT_THAT(rig->run(name, {{1}, {32}}, {rig->upload(a), rig->upload(b), c}), IsClean())
        << name;
    EXPECT_EQ(rig->download<float>(c, 1024), expected) << name;
  }
}

class Faults : public Compiled {
 protected:
  LaunchReport run(const std::string& name, bool wrong) {
    out = rig->upload(Words(1024), "out");
    return rig->run(name, {{6}, {64}}, {rig->upload(Words(1024, 1), "in"), out, wrong});
  }

  Address out = 0;
};
INSTANTIATE_TEST_SUITE_P(Builds, Faults, testing::Values("faults", "faults_debug"));

TEST_P(Faults, EachIsFoundUnderEveryScheduleAndItsTwinIsClean) {
  struct Case {
    const char* kernel;
    const char* kind;
    uint32_t first_output;
  };
  const std::vector<Case> cases = {{"reused_tile", "race", 3},
                                   {"lockstep_sum", "race", 64},
                                   {"last_block_sum", "race", 6},
                                   {"lock_release", "race", 24},
                                   {"lock_acquire", "race", 6},
                                   {"chain", "race", 6},
                                   {"scatter", "race", 12},
                                   {"block_scope", "race", 64},
                                   {"tail", "out_of_bounds", 0},
                                   {"shared_neighbour", "out_of_bounds", 2},
                                   {"wide_load", "misaligned", 4},
                                   {"unset_index", "uninitialized_read", 1},
                                   {"skipped_barrier", "barrier_divergence", 1},
                                   {"forgotten_flag", "timeout", 1}};
  for (const auto& [kernel, kind, first_output] : cases) {
    // Unoptimised code copies an int4 word by word, and that is aligned.
    if (GetParam() == "faults_debug" && std::string(kernel) == "wide_load") continue;
    for (uint64_t seed = 0; seed < 4; ++seed) {
      SCOPED_TRACE(fmt::format("{}, seed {}", kernel, seed));
      rig->device.settings().seed = seed;
      EXPECT_THAT(run(kernel, false), IsClean());
      EXPECT_THAT(rig->download(out, 1), ElementsAre(first_output));
      EXPECT_THAT(run(kernel, true), Finds(kind));
    }
  }
}

TEST_P(Faults, ARaceNamesItsLinesAndThreads) {
  const LaunchReport report = run("reused_tile", true);
  ASSERT_EQ(report.findings.size(), 1);
  const Fault& race = report.findings[0];
  EXPECT_THAT(
      race.message,
      testing::EndsWith(
          "faults.cu:11: race on shared memory: thread 0 of block 0 reads tile[63] while thread "
          "63 writes it (line 9)"));
  EXPECT_EQ(race.threads.size(), 2);
  EXPECT_GT(race.occurrences, 1);
}

TEST_P(Faults, LockstepMakesTheOldWarpSumRight) {
  rig->device.settings().lockstep = true;
  EXPECT_THAT(run("lockstep_sum", true), IsClean());
  EXPECT_THAT(rig->download(out, 1), ElementsAre(64));
}

TEST_P(Faults, LinesThatNeverRanAreListed) {
  const auto idle_lines = [&] {
    std::vector<int> lines;
    for (const SourceLine& line : rig->device.lines_never_run({rig->module})) {
      if (line.file.ends_with("faults.cu")) lines.push_back(line.line);
    }
    return lines;
  };
  run("scatter", false);
  EXPECT_THAT(idle_lines(), ElementsAre(84));
  run("scatter", true);
  EXPECT_THAT(idle_lines(), ElementsAre());
}

}  // namespace
}  // namespace assay::emulator
