#include <assay/assay.h>

#include <filesystem>
#include <thread>

#include "support/files.h"
#include "tests/common/helpers.h"

namespace assay::test {
namespace {

api::Graph linear_layer() {
  api::Graph graph;
  const std::string rows = graph.dim("M", 1, 8);
  const std::string x = graph.input("x", "f32", {rows, "2"});
  const std::string w = graph.input("w", "f32", {"2"});
  graph.output("y", graph.call("relu", {graph.call("matmul", {x, w})}));
  return graph;
}

TEST(Api, BuildsCompilesAndRunsAtSeveralSizesFromSeveralThreads) {
  const api::Program program = api::compile(linear_layer());
  EXPECT_EQ(program.evidence().verdict, "pass");
  const std::vector<float> x = {1, 2, 3, -4, 5, 6};
  const std::vector<float> w = {10, 100};
  const auto run = [&](int64_t rows) {
    for (int round = 0; round < 20; ++round) {
      const api::Array y =
          program.run({{"x", {"f32", {rows, 2}, x.data()}}, {"w", {"f32", {2}, w.data()}}}).at("y");
      ASSERT_EQ(y.shape, std::vector<int64_t>{rows});
      const auto* values = static_cast<const float*>(y.data);
      EXPECT_EQ(values[0], 210);
      EXPECT_EQ(values[rows - 1], rows == 2 ? 0 : 650);
    }
  };
  std::thread other(run, 2);
  run(3);
  other.join();
}

TEST(Api, LeavesAnOverwrittenInputAlone) {
  const std::vector<int32_t> x = {1, 2};
  const api::Arrays result = api::compile(api::Graph("input x: i32[2]\ny = x * 3\noutput y into x"))
                                 .run({{"x", {"i32", {2}, x.data()}}});
  EXPECT_EQ(static_cast<const int32_t*>(result.at("y").data)[1], 6);
  EXPECT_EQ(x[1], 2);
}

TEST(Api, Checks) {
  const api::Report report = api::check(linear_layer(), {.backend = "scalar"});
  EXPECT_EQ(report.verdict, "pass");
  EXPECT_THAT(report.json, HasSubstr("\"backend\": \"scalar\""));
  EXPECT_EQ(api::check(linear_layer(), {.backend = "hip", .on = "device"}).verdict, "unsupported");
}

TEST(Api, ChecksAUsersKernelAndReplaysItsFailure) {
  const TemporaryDirectory folder;
  const api::KernelFile kernel{.path = folder.file("twice.c"), .output = folder.file("out")};
  const auto write_kernel = [&](const std::string& count) {
    write_file(kernel.path, {"void launch(const float* x, float* y, long N) {\n",
                             "  for (long i = 0; i < " + count + "; ++i) y[i] = 2 * x[i];\n}\n"});
  };
  const api::Graph graph("dim N = 1..100\ninput x: f32[N]\ny = x * 2\noutput y");
  write_kernel("(N < 37 ? N : 37)");
  const api::Report report = api::check_kernel(graph, kernel);
  ASSERT_EQ(report.verdict, "fail");
  EXPECT_THAT(report.text, HasSubstr("smallest failing case: N=38"));

  const std::string saved = std::filesystem::directory_iterator(kernel.output)->path();
  EXPECT_EQ(api::replay(saved).verdict, "fail");
  write_kernel("N");
  EXPECT_EQ(api::replay(saved).verdict, "pass");
}

TEST(Api, HandsOutOnlyCheckedProgramsForCheckedSizes) {
  EXPECT_THROW((void)api::compile(linear_layer(), {.backend = "hip", .on = "device"}), api::Error);
  const api::Program program = api::compile(linear_layer(), {.dims = {{"M", 1}}});
  const std::vector<float> x(4);
  const auto message = [&](const api::Array& array) {
    return error_of([&] { (void)program.run({{"x", array}, {"w", {"f32", {2}, x.data()}}}); });
  };
  EXPECT_THAT(message({"f32", {2, 2}, x.data()}), HasSubstr("with M=1"));
  EXPECT_THAT(message({"f64", {1, 2}, x.data()}), HasSubstr("is f32, but its array holds f64"));
  EXPECT_THAT(message({"f32", {1, 2}, nullptr}), HasSubstr("has no data"));
  EXPECT_THROW(api::Graph().input("x: f32[1]\noutput x #", "f32", {}), api::Error);
}

}  // namespace
}  // namespace assay::test
