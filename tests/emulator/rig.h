// A device with short ways to make buffers and launch kernels, for the machine's tests.
// Kernels come from PTX text, or from the CUDA files that the build compiled.
#pragma once

#include <gmock/gmock.h>

#include <bit>
#include <cstring>
#include <numeric>

#include "emulator/device.h"
#include "support/error.h"
#include "support/random.h"

namespace assay::emulator {

using testing::Each;
using testing::ElementsAre;
using testing::HasSubstr;
using Words = std::vector<uint32_t>;

/// Whether ASSAY_FULL asks for the long sweeps.
bool full_run();

/// The PTX that the build made under this name. Empty if there is no toolkit.
std::string compiled(const std::string& name);

/// A module with one kernel, `k(in, out)`. Its body has %in and %out, %t (the thread), %b (the
/// block), %mine and %given (word %t of out and in), and registers %p, %h, %r and %d of 1, 16,
/// 32 and 64 bits.
std::string module_with(const std::string& body, const std::string& declarations = "");

/// The kinds of a report's findings, or "clean", or "unsupported".
std::string verdict(const LaunchReport& report);
std::string messages(const LaunchReport& report);

MATCHER_P(Finds, kinds, "finds " + std::string(kinds)) {
  *result_listener << messages(arg);
  return verdict(arg) == kinds;
}
inline auto IsClean() { return Finds("clean"); }
inline void PrintTo(const LaunchReport& report, std::ostream* out) { *out << verdict(report); }

/// Up to 8 bytes of a kernel's parameters.
struct Argument {
  template <class Value>
  Argument(Value value) {  // NOLINT(google-explicit-constructor): arguments are written in braces.
    std::memcpy(&bits, &value, sizeof value);
  }
  uint64_t bits = 0;
};

struct Rig {
  explicit Rig(const std::string& ptx,
               const DeviceSettings& settings = {.compute_capability = 100});

  template <class Value>
  Address upload(const std::vector<Value>& values, const std::string& name = "") {
    const Address address = device.allocate(values.size() * sizeof(Value), {name});
    device.write(address, values.data(), values.size() * sizeof(Value));
    return address;
  }

  /// Fails the test if a byte is undefined.
  template <class Value = uint32_t>
  std::vector<Value> download(Address address, size_t count) {
    std::vector<Value> values(count);
    const Uninitialized undefined = device.read(values.data(), address, count * sizeof(Value));
    EXPECT_EQ(undefined.bytes, 0) << "from byte " << undefined.first << ", " << undefined.origin;
    return values;
  }

  LaunchReport run(const std::string& name, GridLaunch launch,
                   const std::vector<Argument>& arguments);

  Device device;
  Module module;
};

struct Outcome {
  LaunchReport report;
  Words out;
  std::vector<Definedness> states;  ///< Of the bytes of `out`.
};

struct Scenario {
  uint32_t threads = 32;
  uint32_t blocks = 1;
  Words in = Words(1024);
  size_t out_words = 0;  ///< One for each thread unless it is set.
  DeviceSettings settings{.compute_capability = 100};
  std::string declarations;
  bool keeps = true;     ///< Whether `keep` comes after the body.
  uint32_t cluster = 0;  ///< Its blocks, if there is one.
};

/// A load races only if its value is used. This uses %r0.
inline const std::string keep = "\n{ .local .b32 kept; st.local.u32 [kept], %r0; }";

/// Runs a body for module_with. Its output starts as zeros.
Outcome run_body(const std::string& body, const Scenario& scenario = {});

using Operands = std::array<uint64_t, 3>;

/// Runs instructions once for each case. Operands 1 to 3 and the result 0 are in registers of
/// every size (%h1, %r1, %d1 and %p1 for the first), and `result` names the one to return.
std::vector<uint64_t> evaluate(const std::string& instructions, const std::string& result,
                               const std::vector<Operands>& cases);

}  // namespace assay::emulator
