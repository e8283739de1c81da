#include "tests/emulator/rig.h"

#include <filesystem>
#include <set>

#include "support/files.h"
#include "support/process.h"
#include "support/text.h"

namespace assay::emulator {

bool full_run() { return environment("ASSAY_FULL") == "1"; }

std::string compiled(const std::string& name) {
  const std::string path = fmt::format("{}/{}.ptx", ASSAY_PTX_DIR, name);
  return std::filesystem::exists(path) ? read_file(path, size_t{1} << 28) : "";
}

std::string module_with(const std::string& body, const std::string& declarations) {
  return ".version 8.7\n.target sm_75\n.address_size 64\n" + declarations + R"(
.entry k(.param .u64 in, .param .u64 out) {
  .reg .pred %p<16>; .reg .b16 %h<16>; .reg .b32 %r<64>, %t, %b; .reg .b64 %d<32>;
  .reg .b64 %in, %out, %mine, %given;
  ld.param.u64 %in, [in]; ld.param.u64 %out, [out];
  mov.u32 %t, %tid.x; mov.u32 %b, %ctaid.x;
  mad.wide.u32 %mine, %t, 4, %out; mad.wide.u32 %given, %t, 4, %in;
)" + body +
         "\n  ret;\n}\n";
}

std::string verdict(const LaunchReport& report) {
  if (report.unsupported) return "unsupported";
  if (report.clean()) return "clean";
  std::set<std::string_view> kinds;
  for (const Fault& finding : report.findings) kinds.insert(name(finding.kind));
  return join(kinds, " ", [](std::string_view kind) { return kind; });
}

std::string messages(const LaunchReport& report) {
  if (report.unsupported) return report.unsupported->message;
  return join(report.findings, "\n", [](const Fault& finding) { return finding.message; });
}

Rig::Rig(const std::string& ptx, const DeviceSettings& settings)
    : device(settings), module(device.load(ptx, "k.ptx")) {}

LaunchReport Rig::run(const std::string& name, GridLaunch launch,
                      const std::vector<Argument>& arguments) {
  const PtxKernel* const kernel = device.kernel(module, name);
  if (kernel == nullptr || kernel->parameters.size() != arguments.size()) {
    fail("there is no kernel {} with {} parameters", name, arguments.size());
  }
  std::vector<const void*> values;
  values.reserve(arguments.size());
  for (const Argument& argument : arguments) values.push_back(&argument.bits);
  launch.parameters = pack_parameters(*kernel, values.data());
  return device.launch(*kernel, launch);
}

Outcome run_body(const std::string& body, const Scenario& scenario) {
  Rig rig(module_with(scenario.keeps ? body + keep : body, scenario.declarations),
          scenario.settings);
  Outcome outcome{.out = Words(scenario.out_words != 0 ? scenario.out_words : scenario.threads)};
  const Address out = rig.upload(outcome.out, "out");
  GridLaunch launch{{scenario.blocks}, {scenario.threads}};
  if (scenario.cluster != 0) launch.cluster = Dim3{scenario.cluster};
  outcome.report = rig.run("k", launch, {rig.upload(scenario.in, "in"), out});
  rig.device.read(outcome.out.data(), out, 4 * outcome.out.size());
  outcome.states = rig.device.definedness(out, 4 * outcome.out.size());
  return outcome;
}

std::vector<uint64_t> evaluate(const std::string& instructions, const std::string& result,
                               const std::vector<Operands>& cases) {
  std::string body = fmt::format(
      "mad.lo.u32 %t, %b, 256, %t; setp.ge.u32 %p0, %t, {}; @%p0 ret;\n"
      "mad.wide.u32 %given, %t, 24, %in; mad.wide.u32 %mine, %t, 8, %out;\n",
      cases.size());
  for (int operand = 1; operand <= 3; ++operand) {
    body += fmt::format(
        "ld.u64 %d{0}, [%given+{1}]; cvt.u32.u64 %r{0}, %d{0}; cvt.u16.u64 %h{0}, %d{0};"
        "setp.ne.u64 %p{0}, %d{0}, 0;\n",
        operand, 8 * (operand - 1));
  }
  body += instructions + ";\n";
  if (result == "%p0") body += "selp.u64 %d0, 1, 0, %p0;";
  if (result == "%h0") body += "cvt.u64.u16 %d0, %h0;";
  if (result == "%r0") body += "cvt.u64.u32 %d0, %r0;";
  Rig rig(module_with(body + "st.u64 [%mine], %d0;"));
  const Address out = rig.device.allocate(8 * cases.size());
  const auto blocks = static_cast<uint32_t>((cases.size() + 255) / 256);
  EXPECT_THAT(rig.run("k", {{blocks}, {256}}, {rig.upload(cases), out}), IsClean()) << instructions;
  return rig.download<uint64_t>(out, cases.size());
}

}  // namespace assay::emulator
