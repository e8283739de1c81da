#include "emulator/waivers.h"

#include <charconv>
#include <filesystem>

#include "support/error.h"
#include "support/text.h"

namespace assay::emulator {
namespace {

/// A launch cannot go on after the others.
constexpr std::array waivable = {FaultKind::race, FaultKind::uninitialized_read,
                                 FaultKind::out_of_bounds};

bool is_at(const InstructionSite& site, const SourceLine& place) {
  const std::string file = std::filesystem::path(site.source.file).lexically_normal();
  return site.source.line == place.line && (file == place.file || file.ends_with('/' + place.file));
}

}  // namespace

Waiver parse_waiver(const std::string& text) {
  const auto refuse = [&](std::string_view cause) {
    fail("the waiver '{}' {}; write it as 'race at scan.cu:31: the reason'", printable(text),
         cause);
  };
  constexpr std::string_view at = " at ";
  const size_t start = text.find(at);
  const size_t colon = text.find(':', start);
  if (colon == std::string::npos) refuse("names no place");
  const auto* kind = std::ranges::find(waivable, std::string_view(text).substr(0, start),
                                       [](FaultKind each) { return name(each); });
  if (kind == waivable.end()) refuse("is not of a race, uninitialized_read or out_of_bounds");
  const std::filesystem::path file = text.substr(start + at.size(), colon - start - at.size());
  Waiver waiver{*kind, {file.lexically_normal()}};
  const char* rest =
      std::from_chars(text.data() + colon + 1, text.data() + text.size(), waiver.place.line).ptr;
  if (waiver.place.line <= 0 || file.empty()) refuse("names no line of a file");
  const size_t reason = text.find_first_not_of(": ", rest - text.data());
  if (*rest != ':' || reason == std::string::npos) refuse("gives no reason");
  waiver.reason = text.substr(reason);
  if (waiver.reason != printable(waiver.reason, 1000)) refuse("is not one line of text");
  return waiver;
}

std::vector<Waiver> parse_waivers(const std::vector<std::string>& texts) {
  std::vector<Waiver> waivers(texts.size());
  std::ranges::transform(texts, waivers.begin(), parse_waiver);
  return waivers;
}

const Waiver* waiver_for(const std::vector<Waiver>& waivers, const Fault& finding) {
  const auto found = std::ranges::find_if(waivers, [&](const Waiver& each) {
    return each.kind == finding.kind &&
           (is_at(finding.site, each.place) ||
            (finding.other_site && is_at(*finding.other_site, each.place)));
  });
  return found == waivers.end() ? nullptr : &*found;
}

std::string waiver_note(const Waiver& waiver) {
  return fmt::format("the {} at {}:{}, which was found and is waived: {}", name(waiver.kind),
                     waiver.place.file, waiver.place.line, waiver.reason);
}

}  // namespace assay::emulator
