// Skips a test that needs a missing tool. In CI, which sets ASSAY_REQUIRE_TOOLS, it fails instead.
#pragma once

#include <gtest/gtest.h>

#include <cstdlib>

#define ASSAY_NEEDS(found, tool)                                                     \
  if (!(found)) {                                                                    \
    if (std::getenv("ASSAY_REQUIRE_TOOLS") != nullptr) FAIL() << "needs " << (tool); \
    GTEST_SKIP() << "needs " << (tool);                                              \
  }                                                                                  \
  static_assert(true)
