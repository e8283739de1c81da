// The table in docs/reference/accuracy.md, held against the sweep that prints it.
#include "tests/common/accuracy.h"

#include <iostream>
#include <regex>

#include "support/files.h"
#include "support/text.h"
#include "tests/common/helpers.h"

namespace assay::test {
namespace {

constexpr int64_t full_sample = 1 << 20;

std::vector<Measured> all_measured() {
  std::vector<Measured> all;
  for (const Type type : {Type::f32, Type::f64}) {
    for (const char* name :
         {"sqrt", "exp",   "exp2",  "expm1", "log",   "log2",     "log1p", "sin",
          "cos",  "tan",   "asin",  "acos",  "atan",  "sinh",     "cosh",  "tanh",
          "erf",  "floor", "round", "pow",   "atan2", "remainder"})
      all.push_back({name, type});
  }
  for (const Type type : {Type::f16, Type::bf16, Type::f8e4m3, Type::f8e5m2})
    all.insert(all.end(), {{fmt::format("to {}", name_of(type))}, {"widen", type}});
  return all;
}

std::string row_start(const Measured& function) {
  return fmt::format("| {} | {} | {} |", function.name, name_of(function.type),
                     function.is_enumerable() ? "all" : "sample");
}

std::string row_of(const Measured& function, const WorstByTarget& found) {
  std::string row = row_start(function);
  for (const Worst& worst : found) {
    row += fmt::format(" {:.2f} | {} |", std::ceil(worst.ulp * 100) / 100,
                       join(worst.operands, ", ", [](double x) { return fmt::format("{:a}", x); }));
  }
  return row;
}

class Accuracy : public testing::TestWithParam<Measured> {};

/// The short sweep also tries where the table says that the worst is, so it must give the same row.
TEST_P(Accuracy, IsWhatTheTableSays) {
  if (!contains(runnable_targets(), accuracy_targets[0])) GTEST_SKIP() << "no FMA here";
  const Measured& function = GetParam();
  const std::string table = read_file(ASSAY_SOURCE_DIR "/docs/reference/accuracy.md", 1 << 20);
  const size_t start = std::min(table.find(row_start(function)), table.size());
  const std::string stated = table.substr(start, table.find('\n', start) - start);

  std::vector<std::vector<double>> places;
  const std::regex place(R"((-?0x[^ ,]+)(?:, (\S+))?)");
  for (std::sregex_iterator each(stated.begin(), stated.end(), place), end; each != end; ++each) {
    places.push_back({nearest_value<double>((*each)[1])});
    if ((*each)[2].matched) places.back().push_back(nearest_value<double>((*each)[2]));
  }
  const WorstByTarget found =
      is_full_run()
          ? sweep_accuracy(function, function.is_enumerable() ? INT64_MAX : full_sample)
          : sweep_accuracy(function, function.is_enumerable() ? 1 << 20 : 1 << 13, places);
  const std::string row = row_of(function, found);
  if (is_full_run()) std::cout << row << '\n' << std::flush;
  EXPECT_EQ(row, stated);
  const bool exact = function.name == "floor" || function.name == "round" ||
                     function.name == "widen" || function.name.starts_with("to ");
  for (const Worst& worst : found) EXPECT_LE(worst.ulp, exact ? 0 : 4) << row;
}

INSTANTIATE_TEST_SUITE_P(Of, Accuracy, testing::ValuesIn(all_measured()), [](const auto& each) {
  return std::regex_replace(fmt::format("{} {}", each.param.name, name_of(each.param.type)),
                            std::regex(" "), "_");
});

}  // namespace
}  // namespace assay::test
