// Fat binaries made here, whole and damaged. tests/cli reads the ones that nvcc writes.
#include "emulator/cuda/binaries/images.h"

#include <gmock/gmock.h>
#include <zstd.h>

#include <cstring>

#include "support/error.h"
#include "support/random.h"

namespace assay::emulator::cuda {
namespace {

template <class PtxNumber>
void put(std::string& bytes, size_t offset, PtxNumber number) {
  std::memcpy(&bytes[offset], &number, sizeof number);
}

std::string entry(uint16_t kind, uint32_t architecture, const std::string& text) {
  std::string packed(ZSTD_compressBound(text.size()), '\0');
  packed.resize(ZSTD_compress(packed.data(), packed.size(), text.data(), text.size(), 1));
  std::string header(64, '\0');
  put(header, 0, kind);
  put(header, 4, uint32_t{64});
  put(header, 8, packed.size());
  put(header, 16, static_cast<uint32_t>(packed.size()));
  put(header, 28, architecture);
  put(header, 40, uint64_t{0x8000});
  put(header, 56, text.size());
  return header + packed;
}

std::string fat_binary() {
  const std::string body = entry(1, 75, "old") + entry(2, 80, "machine code") + entry(1, 90, "new");
  std::string header(16, '\0');
  put(header, 0, uint32_t{0xba55ed50});
  put(header, 6, uint16_t{16});
  put(header, 8, body.size());
  return header + body;
}

TEST(Images, OnlyPtxIsOffered) {
  const std::string image = fat_binary();
  EXPECT_THAT(images_at(image.data()), testing::ElementsAre(image));
  EXPECT_THAT(ptx_architectures(image),
              testing::ElementsAre(testing::Field(&Architecture::number, 75),
                                   testing::Field(&Architecture::number, 90)));
  EXPECT_EQ(ptx_text(image, 1), "new");
  EXPECT_THROW(ptx_architectures("\177ELF"), Error);
}

TEST(Images, ASuffixNarrowsWhereCodeRuns) {
  const auto devices_for = [](const std::string& target) {
    const Architecture architecture =
        ptx_architectures("// .target sm_50\n.target " + target).at(0);
    std::vector<int> devices{90, 100, 103, 120};
    std::erase_if(devices, [&](int device) { return !architecture.runs_on(device); });
    return devices;
  };
  EXPECT_THAT(devices_for("sm_100"), testing::ElementsAre(100, 103, 120));
  EXPECT_THAT(devices_for("sm_100f"), testing::ElementsAre(100, 103));
  EXPECT_THAT(devices_for("sm_100a, debug"), testing::ElementsAre(100));
}

TEST(Images, DamageIsAnErrorAndNoCrash) {
  const std::string whole = fat_binary();
  for (size_t length = 4; length < whole.size(); ++length) {
    EXPECT_THROW(ptx_architectures(whole.substr(0, length)), Error);
  }
  Random random(1);
  int refused = 0;
  for (int round = 0; round < 3000; ++round) {
    std::string image = whole;
    image[random.below(static_cast<int64_t>(image.size()))] ^= 1 << random.below(3);
    try {
      for (size_t index = 0; index < ptx_architectures(image).size(); ++index)
        ptx_text(image, index);
    } catch (const Error&) {
      ++refused;
    }
  }
  EXPECT_GT(refused, 100);
}

}  // namespace
}  // namespace assay::emulator::cuda
