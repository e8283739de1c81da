#include <gmock/gmock.h>

#include <cstdlib>

#include "tests/common/helpers.h"

int main(int count, char** words) {
  ::setenv("ASSAY_CACHE_DIR", ASSAY_TEST_CACHE, 0);
  ::setenv("ASSAY_LOG", "warn", 0);
  ::setenv("RC_PARAMS", assay::test::is_full_run() ? "seed=1 max_success=1000" : "seed=1", 0);
  testing::InitGoogleMock(&count, words);
  return RUN_ALL_TESTS();
}
