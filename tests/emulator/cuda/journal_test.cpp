#include "emulator/cuda/journal.h"

#include <gtest/gtest.h>

#include "support/files.h"

namespace assay::emulator::cuda {
namespace {

/// Reads the record of one race, after `from` in it has become `to`.
ExecResult edited(std::string_view from, std::string_view to) {
  const TemporaryDirectory folder;
  const std::string path = folder.file("journal");
  write_file(path, {""});
  Activity activity;
  activity.findings.push_back({.kind = FaultKind::race});
  EXPECT_TRUE(append_to_journal(path, activity, 80));
  std::string text = read_file(path, 4096);
  write_file(path, {text.replace(text.find(from), from.size(), to)});
  return read_journal(path);
}

TEST(Journal, ANumberThatItsFieldCannotHoldIsDamage) {
  const ExecResult whole = edited("80", "90");
  EXPECT_EQ(whole.target, "sm_90");
  EXPECT_EQ(whole.findings.size(), 1);
  EXPECT_TRUE(whole.unsupported.empty());
  for (const ExecResult& damaged :
       {edited("80", "8018446744073709551615"), edited(R"("kind":2)", R"("kind":99)"),
        edited(R"("kind":2)", R"("kind":-1)")}) {
    EXPECT_TRUE(damaged.findings.empty());
    ASSERT_EQ(damaged.unsupported.size(), 1);
    EXPECT_EQ(damaged.unsupported[0].message, "the record of this run was damaged");
  }
}

}  // namespace
}  // namespace assay::emulator::cuda
