#include "api/delivery.h"

#include <cstdio>
#include <filesystem>
#include <functional>
#include <tuple>

#include "api/overwrites.h"
#include "evidence/record/seal.h"
#include "evidence/record/verification.h"
#include "evidence/reports/report.h"
#include "support/error.h"
#include "support/files.h"
#include "support/interrupts.h"
#include "support/log.h"
#include "support/text.h"
#include "validation/toolchains/rebuild.h"

namespace assay {
namespace {

namespace fs = std::filesystem;

void print(std::FILE* stream, const std::string& text) {
  if (std::fwrite(text.data(), 1, text.size(), stream) != text.size() || std::fflush(stream) != 0) {
    fail("cannot write to standard {}", stream == stdout ? "output" : "error");
  }
}

void write_output(const Request& request, const std::string& path, FileKind kind,
                  const std::string& text) {
  if (path == "-") return print(stdout, text);
  check_may_write(request, path, kind);
  write_file(path, {text});
}

void write_report(const Request& request, const std::string& path, const Record& record) {
  write_output(request, path, FileKind::report, to_report(record, format_of_file(path)));
}

/// The one input that may be replaced: a baseline, by the record of a whole gate.
bool refreshes_baseline(const Request& request) {
  return request.gate.shard.empty() && is_same_file(request.json_path, request.gate.baseline);
}

Request without_baseline(Request request) {
  request.gate.baseline.clear();
  return request;
}

void write_record(const Request& request, Verdict verdict, const std::string& sealed) {
  if (!refreshes_baseline(request))
    return write_output(request, request.json_path, FileKind::record, sealed);
  if (verdict == Verdict::pass)
    return write_output(without_baseline(request), request.json_path, FileKind::record, sealed);
  log_warning(request.json_path + " is left as it was: only a pass replaces the baseline");
}

}  // namespace

Request prepared(Request request) {
  // Such as /dev/stdout, where the shell has made that a file.
  if (std::error_code unseen; fs::is_regular_file(request.json_path, unseen) &&
                              is_same_file(request.json_path, "/dev/stdout"))
    request.json_path = "-";
  check_may_write(refreshes_baseline(request) ? without_baseline(request) : request,
                  request.json_path, FileKind::record);
  for (const std::string& path : request.reports) {
    format_of_file(path);
    if (is_same_file(path, request.json_path))
      fail("{}: --json and --report name the same file", path);
    check_may_write(request, path, FileKind::report);
  }
  if (!request.sign) return request;
  if (request.sign->empty()) fail("--sign needs a key's file, but the name is empty");
  if (!keeps_evidence(request)) fail("--sign has nothing to sign; add --json FILE");
  request.signing_key = std::make_shared<SigningKey>(SigningKey::read(*request.sign));
  return request;
}

bool keeps_evidence(const Request& request) {
  return !request.json_path.empty() || !request.reports.empty() || request.command == "emit";
}

std::string evidence_for(const Request& request, const std::string& json, const std::string& path) {
  return resealed(json, path == "-" ? "" : path,
                  request.signing_key ? std::optional(*request.signing_key) : std::nullopt);
}

int deliver(const Request& request, Verdict verdict, const std::string& text,
            const std::string& json) {
  const bool text_on_stderr =
      request.json_path == "-" || verdict == Verdict::error || request.command == "exec";
  // After Ctrl-C this does not return, so work that was cut short gives no verdict.
  std::ignore = Uninterrupted();
  bool delivered = true;
  // One file that cannot be written must not leave an earlier pass in the others.
  const auto attempt = [&](const std::function<void()>& step) {
    try {
      step();
    } catch (const Error& error) {
      if (error.what() + std::string("\n") != text) std::fprintf(stderr, "%s\n", error.what());
      delivered = false;
    }
  };
  attempt([&] { print(text_on_stderr ? stderr : stdout, text); });
  std::string sealed;
  if (keeps_evidence(request))
    attempt([&] { sealed = evidence_for(request, json, request.json_path); });
  if (!sealed.empty() && !request.json_path.empty())
    attempt([&] { write_record(request, verdict, sealed); });
  for (const std::string& path : request.reports) {
    if (!sealed.empty() && request.command != "report" && !is_same_file(path, request.json_path))
      attempt([&] { write_report(request, path, parse_record(sealed, "the record")); });
  }
  return exit_status(delivered ? verdict : Verdict::error);
}

int report(const Request& request) {
  const std::string output = request.output_file.empty() ? "-" : request.output_file;
  const ReportFormat format = !request.format.empty() ? format_named(request.format)
                              : output == "-"         ? ReportFormat::html
                                                      : format_of_file(output);
  const Record record = read_record(request.evidence);
  if (!record.seal.holds())
    log_warning(fmt::format("{} cannot be trusted: {}", request.evidence, record.seal.fault));
  check_may_write(request, output, FileKind::report);
  for (const std::string& path : request.reports) write_report(request, path, record);
  if (request.reports.empty() || !request.output_file.empty() || !request.format.empty())
    write_output(request, output, FileKind::report, to_report(record, format));
  return exit_status(Verdict::pass);
}

int verify(const Request& request) {
  // An unset variable in a script must not turn the check of the signer off.
  if (request.key && request.key->empty()) fail("--key needs a public key, but the name is empty");
  const EvidenceAudit found =
      verify_evidence(request.evidence, request.key ? read_public_key(*request.key) : "",
                      request.sources_directory, harness::check_build);
  Record record;
  record.verdict = found.faults.empty() ? Verdict::pass : Verdict::fail;
  record.command = request.command;
  record.message =
      found.faults.empty() ? request.evidence + " is intact and current" : join(found.faults, "; ");
  std::string text;
  for (const std::string& line : found.lines) text += printable(line, 2000) + '\n';
  text += fmt::format("{}: {}\n", name_of(record.verdict), printable(record.message, 2000));
  return deliver(request, record.verdict, text, to_json(record));
}

int keygen(const Request& request) {
  const SigningKey key = SigningKey::generate();
  key.write(request.output_file);
  print(
      stdout,
      fmt::format("wrote {0}, the private key, for --sign\nwrote {0}.pub, for verify --key: {1}\n",
                  request.output_file, key.public_key()));
  return exit_status(Verdict::pass);
}

}  // namespace assay
