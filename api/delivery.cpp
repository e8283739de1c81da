#include "api/delivery.h"

#include <cstdio>
#include <filesystem>

#include "evidence/report.h"
#include "evidence/seal.h"
#include "evidence/verification.h"
#include "support/error.h"
#include "support/files.h"
#include "support/log.h"
#include "support/text.h"

namespace assay {
namespace {

namespace fs = std::filesystem;

void print(std::FILE* stream, const std::string& text) {
  if (std::fwrite(text.data(), 1, text.size(), stream) != text.size() || std::fflush(stream) != 0) {
    fail("cannot write to standard {}", stream == stdout ? "output" : "error");
  }
}

/// One slip of a flag must not cost a key, or the evidence itself.
void refuse_to_replace(const Request& request, const std::string& path) {
  for (const std::string& kept :
       {request.sign.value_or(""), request.key.value_or(""), request.evidence}) {
    std::error_code missing;
    if (fs::is_regular_file(path, missing) && fs::equivalent(kept, path, missing))
      fail("{}: this command reads that file, and will not write over it", path);
  }
}

void write_output(const Request& request, const std::string& path, const std::string& text) {
  if (path == "-") return print(stdout, text);
  refuse_to_replace(request, path);
  write_file(path, {text});
}

void write_reports(const Request& request, const Record& record) {
  for (const std::string& path : request.reports)
    write_output(request, path, to_report(record, format_of_file(path)));
}

}  // namespace

Request prepared(Request request) {
  for (const std::string& path : request.reports) {
    format_of_file(path);
    if (path == request.json_path) fail("{}: --json and --report name the same file", path);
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
  try {
    print(text_on_stderr ? stderr : stdout, text);
    if (!keeps_evidence(request)) return exit_status(verdict);
    const std::string sealed = evidence_for(request, json, request.json_path);
    if (!request.json_path.empty()) write_output(request, request.json_path, sealed);
    if (!request.reports.empty() && request.command != "report")
      write_reports(request, parse_record(sealed, "the record"));
  } catch (const Error& error) {
    if (error.what() + std::string("\n") != text) std::fprintf(stderr, "%s\n", error.what());
    return exit_status(Verdict::error);
  }
  return exit_status(verdict);
}

int report(const Request& request) {
  const std::string output = request.output_file.empty() ? "-" : request.output_file;
  const ReportFormat format = !request.format.empty() ? format_named(request.format)
                              : output == "-"         ? ReportFormat::html
                                                      : format_of_file(output);
  const Record record = read_record(request.evidence);
  if (!record.seal.holds())
    log_warning(fmt::format("{} cannot be trusted: {}", request.evidence, record.seal.fault));
  write_reports(request, record);
  if (request.reports.empty() || !request.output_file.empty() || !request.format.empty())
    write_output(request, output, to_report(record, format));
  return exit_status(Verdict::pass);
}

int verify(const Request& request) {
  // An unset variable in a script must not turn the check of the signer off.
  if (request.key && request.key->empty()) fail("--key needs a public key, but the name is empty");
  const Verification found =
      verify_evidence(request.evidence, request.key ? read_public_key(*request.key) : "",
                      request.sources_directory);
  const Record record{found.faults.empty() ? Verdict::pass : Verdict::fail, request.command,
                      found.faults.empty() ? request.evidence + " is intact and current"
                                           : join(found.faults, "; ")};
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
