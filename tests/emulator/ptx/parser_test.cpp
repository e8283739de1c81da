// Malformed PTX is an error that says where and why, whatever is wrong with it.
#include "support/files.h"
#include "tests/emulator/fuzz.h"
#include "tests/emulator/rig.h"

namespace assay::emulator {
namespace {

std::string error_of(const std::string& ptx) {
  try {
    Rig rig(ptx);
    rig.device.kernel(rig.module, "k");
  } catch (const Error& error) {
    return error.what();
  }
  return "accepted";
}

std::string assorted() { return read_file(ASSAY_KERNELS_DIR "/assorted.ptx", 1 << 20); }

TEST(Parser, ErrorsGiveTheLineTheColumnAndTheCause) {
  const std::vector<std::pair<std::string, std::string>> bodies = {
      {"add.u32 %r0, %r1 %r2;", "11:18: expected ',' or ';', found '%r2'"},
      {"add.u32 %r0, %r1, %r64;", "11:19: '%r64' is not declared"},
      {"add.u32 %r0, %r1;", "11:1: 'add.u32' needs at least 3 operands"},
      {"neg.s32 %r0, %r1, %r2;", "11:19: 'neg.s32' has too many operands"},
      {"add.u64 %r0, %d1, %d2;", "11:9: '%r0' has the wrong type"},
      {"add %r0, %r1, %r2;", "11:1: 'add' needs a type"},
      {"bra nowhere;", "11:5: there is no label 'nowhere'"},
      {"here: here:", "11:7: the label 'here' is defined twice"},
      {"ld.v2.u32 {%r0}, [%in];", "11:11: expected 2 elements"},
      {"ld.shared.u32 %r0, [in];", "11:20: 'in' is not in shared memory"},
      {"mov.u32 %r0, 0x1g;", "11:14: '0x1g' is not a number"},
      {"mov.u32 %r0, 1 / 0;", "11:16: division by zero"},
      {".reg .b33 x;", "11:6: '.b33' is not a type"},
      {".local .b8 x[600000]; st.local.u8 [x], 0;", "11:12: a function may have at most 512 KiB"},
      {"/* open", "11:1: this comment never ends"},
      {"{", "this brace is never closed"},
      {"\x01", "11:1: byte 0x01 cannot appear in PTX"},
      {std::string(5000, '{') + std::string(5000, '}'), "braces are nested too deeply"},
      {"mov.u32 %r0, " + std::string(5000, '('), "this expression is nested too deeply"}};
  for (const auto& [body, cause] : bodies)
    EXPECT_THAT(error_of(module_with(body)), HasSubstr(cause));

  EXPECT_THAT(error_of(""), HasSubstr("k.ptx:1:1: expected '.version'"));
  EXPECT_THAT(error_of(".version 9.0 .target sm_121 .address_size 64"), HasSubstr("is for sm_121"));
  EXPECT_THAT(error_of(".version 9.0 .target sm_80 .address_size 32"),
              HasSubstr("32-bit addresses"));
  EXPECT_THAT(error_of(module_with("", ".global .b8 x[1] = {1, 2};")),
              HasSubstr("too many initial values"));
  EXPECT_THAT(error_of(module_with("", ".global .b8 x[99999][999999];")),
              HasSubstr("at most 16 GiB"));
  EXPECT_THAT(error_of(module_with("", ".global .u64 x = y;")), HasSubstr("'y' is no function"));
}

TEST(Parser, LineEndsTabsAndAByteOrderMarkChangeNothing) {
  const std::string plain = module_with("\nst.u32 [%out], %t; // A race.\n");
  std::string typed = "\xef\xbb\xbf";
  for (const char letter : plain)
    typed += letter == '\n' ? "\r\n" : letter == ' ' ? "\t" : std::string(1, letter);
  const auto findings = [](const std::string& ptx) {
    Rig rig(ptx);
    return messages(rig.run("k", {{1}, {2}}, {0, rig.upload(Words(1), "out")}));
  };
  EXPECT_THAT(findings(plain), HasSubstr("k.ptx:12: race"));
  EXPECT_EQ(findings(typed + '\0'), findings(plain));
}

TEST(Parser, TheSeedOfTheFuzzersRunsToItsEnd) {
  Rig rig(assorted());
  const LaunchReport report =
      rig.run("assorted", {{1}, {64}}, {rig.upload(Words(1024)), rig.upload(Words(1))});
  EXPECT_THAT(report, IsClean());
  EXPECT_EQ(report.output, "0\n");
}

TEST(Parser, MutantsAreRunOrRejected) {
  const std::string seed = assorted();
  const auto word_at = [&](Random& random) {
    constexpr const char* separators = " .,;\n[]{}()";
    const size_t first = seed.find_last_of(separators, 3 + random.below(std::ssize(seed) - 4)) + 1;
    return std::pair(first, seed.find_first_of(separators, first) - first);
  };
  Random random(1);
  int accepted = 0;
  const int rounds = full_run() ? 100000 : 1500;
  for (int round = 0; round < rounds; ++round) {
    std::string text = seed;
    const auto [first, length] = word_at(random);
    const auto [other, other_length] = word_at(random);
    switch (random.below(8)) {
      case 0: text.resize(first); break;
      case 1: text[first] = static_cast<char>(random.bits()); break;
      case 2: text.replace(first, length, std::to_string(random.bits() >> random.below(64))); break;
      case 3: text.erase(first - 1, length + 1); break;
      default: text.replace(first, length, seed.substr(other, other_length));
    }
    accepted += try_module(text) ? 1 : 0;
  }
  EXPECT_GT(accepted, rounds / 10);
  EXPECT_LT(accepted, rounds * 9 / 10);
}

}  // namespace
}  // namespace assay::emulator
