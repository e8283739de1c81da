// Linking PTX modules as text.
#include "emulator/cuda/binaries/link.h"

#include <gmock/gmock.h>

#include "support/error.h"

namespace assay::emulator::cuda {
namespace {

TEST(Link, ADefinitionReplacesDeclarationsAndWeakTwins) {
  EXPECT_EQ(
      link_ptx({".version 8.0\n.extern .global .u32 x;\n.weak .func f() { { ret; } }\n"
                ".extern .func (.param .b32 r) vprintf(.param .b64 p);",
                ".version 8.0\n.visible .global .u32 x[2] = {1, 2};\n.weak .func f() { trap; }"}),
      "\n.version 8.0\n.weak .func f() { { ret; } }\n"
      ".extern .func (.param .b32 r) vprintf(.param .b64 p);\n"
      ".visible .global .u32 x[2] = {1, 2};");
}

TEST(Link, PrivateNamesAndFileNumbersStayApart) {
  const auto module = [](const std::string& kernel) {
    return ".global .b8 $str;\n.entry " + kernel +
           "() { .loc 1 5 0\nmov.u64 %a, $str; }\n.file 1 \"$str\"";
  };
  EXPECT_EQ(link_ptx({module("a"), module("b")}),
            "\n" + module("a") +
                "\n.global .b8 $str$unit1;\n.entry b() { .loc 10001 5 0\n"
                "mov.u64 %a, $str$unit1; }\n.file 10001 \"$str\"");
}

TEST(Link, TwoStrongDefinitionsAreAnError) {
  EXPECT_THROW(link_ptx({".visible .global .u32 x;", ".visible .global .u32 x;"}), Error);
}

}  // namespace
}  // namespace assay::emulator::cuda
