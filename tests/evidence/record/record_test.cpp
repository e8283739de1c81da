// Records through JSON and back, a gate's text, and what findings point at.
#include "evidence/record/seal.h"
#include "evidence/record/sources.h"
#include "evidence/record/wrong_map.h"
#include "support/files.h"
#include "tests/common/helpers.h"

namespace assay::test {
namespace {

using testing::ElementsAre;
using testing::EndsWith;
using testing::Not;

Finding full_finding() {
  return {Finding::Kind::race,
          "two threads",
          {{"N", 33}},
          0,
          "the last row",
          Finding::Element{"y", {0, 32}, "nan", "1", "0.5", "inf"},
          {"a detail"},
          {"tf32"},
          "behaves as TF32",
          "out/k",
          {{"k.cu", 3}, {"k.h", 9}},
          map_wrong("y", {{"N", 33}}, {2, 33}, {32})};
}

Record gate_record() {
  Record record{Verdict::fail, "gate"};
  record.findings = {full_finding()};
  record.gate = {"proved", std::string(64, 'a'), 2, 3, 900, {}, {"exp in f16"}};
  for (int i = 0; i < 300; ++i) {
    record.gate->items.push_back({fmt::format("fine.{}", i),
                                  "capability",
                                  "cpu",
                                  "avx2",
                                  Verdict::pass,
                                  "",
                                  ExecutionTarget::host,
                                  {{Claim::aligned, Status::proved, "", {"a_theorem"}}},
                                  {},
                                  7,
                                  {{"N", 1}},
                                  {{"N", 9}},
                                  {"add in f32"},
                                  std::string(64, 'b'),
                                  i % 3 == 0,
                                  0.1});
  }
  record.gate->items.push_back({"broken",
                                "rule",
                                "cuda",
                                "sm_80",
                                Verdict::fail,
                                "",
                                ExecutionTarget::emulator,
                                {{Claim::in_bounds, Status::unknown, "no answer"}},
                                record.findings});
  return record;
}

TEST(Record, ComesBackFromItsJsonAsItWas) {
  Record full = check_text("allow ftz\ndim N = 1..9\ninput x: f32[N]\ny = x / 3\noutput y");
  full.verdict = Verdict::fail;
  full.message = "a \"message\"\n";
  full.seed = UINT64_MAX;
  full.findings = {full_finding()};
  full.unsupported = {{"sqrt", "cpu", Reason::contract, "why", "scalar", 4}};
  full.steps[0].rewrites = {"a_rewrite"};
  full.steps[0].kernels = {{"symbol", "hash", 1, 2, 3, 4, 5, 6, Traffic{1, 2, 3, 4, 5, 6}}};
  full.execution = {"GPU",   "1.0", "ptx", {{"x", 4}}, {{"x", true, 0, 4}, {"y", false, 1, 4}},
                    {"wait"}};
  full.kernel = {
      "k.cu", "launch", {"-DA"}, "hash", {{"a sanitizer", 2}}, 3, {{{{"N", 9}}, "a block", 5}}};
  full.kernel->lines_never_run.emplace()["k.cu"] = {2, 7};
  full.kernel->search = {17, {{"N", 9}}, {"x"}, 0.5};
  full.builds = {{"k.cu", "sm_80", "platform", "options", "text", {"-I./a"}, {"./b.so"}}};
  full.installed = {{"package", "/a.py", "hash"}};
  full.files = {"y.npy"};
  full.median_seconds = 1e-7;
  full.sources[0].from_evidence = "../g.assay";
  for (const Record& record : {full, gate_record(), Record{Verdict::error, "check", "why"}}) {
    const Record back = parse_record(to_json(record), "e.json");
    EXPECT_EQ(to_json(back), to_json(record));
    EXPECT_EQ(to_text(back), to_text(record));
    EXPECT_TRUE(back.seal.holds());
  }
}

TEST(Record, KnowsWhoSignedIt) {
  const SigningKey key = SigningKey::generate();
  const std::string plain = to_json(gate_record());
  std::string text = resealed(plain, "", key);
  EXPECT_TRUE(seal_of(text, "").is_signed_by(key.public_key()));
  EXPECT_FALSE(seal_of(text, "").is_signed_by(SigningKey::generate().public_key()));
  EXPECT_FALSE(seal_of(plain, "").is_signed_by(""));
  text.replace(text.find("fail"), 4, "pass");
  EXPECT_FALSE(parse_record(text, "").seal.is_signed_by(key.public_key()));
}

TEST(Record, RefusesWhatIsTooLarge) {
  const auto error_for = [](const std::string& text) {
    return error_of([&] { parse_record(text, "e.json"); });
  };
  EXPECT_THAT(error_for(std::string(65 << 20, ' ')), HasSubstr("e.json: larger than the limit"));
  std::string keys = "{";
  for (int i = 0; i < 5000; ++i) keys += fmt::format("\"{}\": 0,", i);
  EXPECT_THAT(error_for(keys), HasSubstr("more than 4096 keys"));
  EXPECT_THAT(error_for(R"({"format": 1, "verdict": "pass", "steps": [{}, {"reads": [3]}]})"),
              HasSubstr("steps[1].reads[0]: expected a string"));
}

TEST(Record, ThePlanHashFollowsChoicesAndNotNames) {
  Record record = check_text("input x: f32[4]\ny = x / 3\noutput y");
  const std::string hash = plan_hash(record);
  EXPECT_EQ(plan_hash(check_text("input a: f32[4]\nb = a / 3\noutput b")), hash);
  record.steps[0].rule += ".other";
  EXPECT_NE(plan_hash(record), hash);
}

TEST(GateText, HasFailuresInFullAndPassesInATally) {
  const std::string text = to_text(gate_record());
  EXPECT_THAT(text,
              HasSubstr("fail: rule broken on cuda (sm_80)\n  race: two threads\n  at N=33\n"));
  EXPECT_THAT(text, HasSubstr("  in_bounds is unknown: no answer\nlost: exp in f16\n"));
  EXPECT_THAT(text, testing::ContainsRegex("cpu .avx2. +300 +-\ncuda .sm_80. +- +0 of 1\n"));
  EXPECT_THAT(text, Not(HasSubstr("fine.")));
  EXPECT_THAT(text, EndsWith("\nfail: 300 of 301 items passed, 100 reused, 1 lost since the "
                             "baseline (shard 2/3 of 900 items)\n"));
}

TEST(Sources, AreCurrentUntilTheyChange) {
  const TemporaryDirectory folder;
  const std::string path = folder.file("k.c");
  write_file(path, {"a\r\nb"});
  const SourceRecord source = source_of("kernel", path);
  EXPECT_EQ(source.text, "a\nb");
  EXPECT_TRUE(is_current(source));
  write_file(path, {std::string(300'000, 'a')});
  EXPECT_FALSE(is_current(source));
  EXPECT_EQ(source_of("kernel", path).text, "");
  EXPECT_FALSE(is_current({"kernel", folder.path(), source.hash}));
}

TEST(Sources, AFindingPointsOnlyAtThem) {
  Record record{
      .findings = {
          {Finding::Kind::race,
           "k.cu:7: with (a/k.cu:3), not sk.cu:4, /usr/k.cu:5 or k.cu:x; k.cu:7 (line 12)"}}};
  record.sources = {{"kernel", "k.cu"}, {"header", "a/k.cu"}};
  locate_findings(record);
  EXPECT_THAT(record.findings[0].locations,
              ElementsAre(Location{"k.cu", 7}, Location{"a/k.cu", 3}, Location{"k.cu", 12}));
}

TEST(WrongMap, BinsAResultOfAnySize) {
  const WrongMap map = *map_wrong("y", {}, {10, 10, 1000}, {0, 15, 16, 99'999});
  EXPECT_EQ(std::pair(map.cell_rows, map.cell_columns), std::pair(int64_t{4}, int64_t{16}));
  ASSERT_EQ(map.counts.size(), 25);
  EXPECT_THAT((std::array{map.counts[0][0], map.counts[0][1], map.counts[24].back()}),
              ElementsAre(2, 1, 1));
  EXPECT_THAT(map_wrong("y", {}, {}, {0})->counts, ElementsAre(ElementsAre(1)));
  EXPECT_FALSE(map_wrong("y", {}, {4}, {}));
}

}  // namespace
}  // namespace assay::test
