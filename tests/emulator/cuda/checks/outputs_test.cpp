// Which undefined bytes pass for padding. In a picture of some bytes,
// d is defined, n never written, u undefined and moved, c undefined and computed.
#include "emulator/cuda/checks/outputs.h"

#include <gtest/gtest.h>

namespace assay::emulator::cuda {
namespace {

std::string repeated(const std::string& picture, int times) {
  std::string all;
  for (int time = 0; time < times; ++time) all += picture;
  return all;
}

bool passes(const std::string& picture) {
  std::vector<Definedness> bytes;
  for (const char letter : picture) {
    bytes.push_back(letter == 'd'   ? Definedness::defined
                    : letter == 'n' ? Definedness::never_written
                    : letter == 'c' ? Definedness::computed_undefined
                                    : Definedness::stored_undefined);
  }
  return looks_like_padding(bytes);
}

TEST(Padding, OfCommonStructs) {
  for (const std::string layout : {"duuudddd", "dddduuuudddddddd", "dddddddddddduuuu", "dudd"}) {
    EXPECT_TRUE(passes(layout)) << layout;
    EXPECT_TRUE(passes(repeated(layout, 50))) << layout;
    EXPECT_TRUE(passes(repeated(layout, 5) + std::string(3 * layout.size(), 'n'))) << layout;
    EXPECT_TRUE(passes(repeated(layout, 5) + std::string(3 * layout.size(), 'd'))) << layout;
  }
}

TEST(Padding, IsNotAWholeElementOrTheEdgeOfATile) {
  EXPECT_FALSE(passes("uuuu"));
  EXPECT_FALSE(passes("ddddddddddddcccc"));
  EXPECT_FALSE(passes(repeated("dddduuuu", 32)));
  EXPECT_FALSE(passes(repeated("dddddddduuuuuuuu", 32)));
  EXPECT_FALSE(passes(repeated("uuuudddddddddddd", 32)));
  EXPECT_FALSE(passes(repeated("dddd", 15) + "uuuu"));
  EXPECT_FALSE(passes(repeated(repeated("dddd", 31) + "uuuu", 8)));
  EXPECT_FALSE(passes(repeated("dddduuuudddddddd", 8) + "dddduuuuuuuuuuuu"));
}

}  // namespace
}  // namespace assay::emulator::cuda
