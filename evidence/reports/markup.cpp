#include "evidence/reports/markup.h"

#include <array>
#include <bit>

namespace assay {
namespace {

/// The bytes of the first letter; 0 if they are not one, or it is not fit to show.
size_t letter_size(std::string_view text) {
  const auto first = static_cast<unsigned char>(text[0]);
  const auto size = static_cast<size_t>(std::countl_one(first));
  if (size == 0) return (first >= ' ' && first != 0x7f) || first == '\t' || first == '\n' ? 1 : 0;
  if (size == 1 || size > 4 || size > text.size()) return 0;
  uint32_t code = first & 0x7fU >> size;
  for (const char next : text.substr(1, size - 1)) {
    if ((next & 0xc0) != 0x80) return 0;
    code = code << 6 | (next & 0x3f);
  }
  const auto within = [code](uint32_t low, uint32_t high) { return low <= code && code <= high; };
  constexpr std::array<uint32_t, 3> least = {0xa0, 0x800, 0x10000};
  const bool turns_text = within(0x202a, 0x202e) || within(0x2066, 0x2069);
  const bool is_letter =
      within(least[size - 2], 0x10ffff) && !within(0xd800, 0xdfff) && !within(0xfffe, 0xffff);
  return is_letter && !turns_text ? size : 0;
}

}  // namespace

std::string well_formed(std::string_view text, size_t most) {
  std::string made;
  for (size_t count = 1; !text.empty(); ++count) {
    const size_t size = letter_size(text);
    const std::string_view letter = size == 0 ? "\ufffd" : text.substr(0, size);
    text.remove_prefix(std::max<size_t>(size, 1));
    if (count >= most && !text.empty()) return made + "\u2026";
    made += letter;
  }
  return made;
}

Markup::Markup(std::string_view text) {
  constexpr std::string_view special = "&<>\"'";
  constexpr std::array entities = {"&amp;", "&lt;", "&gt;", "&quot;", "&#39;"};
  for (const char letter : well_formed(text)) {
    const size_t which = special.find(letter);
    source_ += which == std::string_view::npos ? std::string_view(&letter, 1) : entities[which];
  }
}

}  // namespace assay
