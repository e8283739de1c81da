#include "emulator/cuda/checks/outputs.h"

#include <fmt/core.h>

#include <algorithm>
#include <bitset>

#include "emulator/cuda/state.h"
#include "support/text.h"

namespace assay::emulator::cuda {
namespace {

// Beyond these sizes, the edge of a tile is a likelier cause than a struct.
constexpr size_t largest_struct = 64;
constexpr size_t largest_lone_struct = 32;
constexpr size_t largest_member = 16;

using Columns = std::bitset<largest_struct>;

bool has_member(const Columns& defined, size_t struct_bytes, size_t member_bytes) {
  const Columns member((uint64_t{1} << member_bytes) - 1);
  for (size_t offset = 0; offset < struct_bytes; offset += member_bytes) {
    if (((defined >> offset) & member) == member) return true;
  }
  return false;
}

/// Padding follows a member, and ends at the alignment of a larger one.
bool is_padding(size_t start, size_t end, const Columns& defined, size_t struct_bytes) {
  for (size_t alignment = 2; alignment <= largest_member; alignment *= 2) {
    if (start > 0 && end - start < alignment && end % alignment == 0 &&
        struct_bytes % alignment == 0 && has_member(defined, struct_bytes, alignment)) {
      return true;
    }
  }
  return false;
}

bool is_stored(Definedness state) {
  return state == Definedness::stored_undefined || state == Definedness::computed_undefined;
}

/// `first` and `last` are the first and last bytes that were stored undefined.
bool fits_structs_of(size_t struct_bytes, std::span<const Definedness> bytes, size_t first,
                     size_t last) {
  if (first / struct_bytes != last / struct_bytes) {
    // A run of structs may fill only part of a buffer that was cleared.
    bytes =
        bytes.first((last / struct_bytes + 1) * struct_bytes).subspan(first - first % struct_bytes);
  } else if (struct_bytes > largest_lone_struct) {
    return false;
  }
  Columns defined;
  Columns undefined;
  for (size_t start = 0; start < bytes.size(); start += struct_bytes) {
    for (size_t column = 0; column < struct_bytes; ++column) {
      if (bytes[start + column] == Definedness::defined) defined.set(column);
      if (is_stored(bytes[start + column])) undefined.set(column);
    }
    if ((defined & undefined).any()) return false;
  }
  for (size_t column = 0; column < struct_bytes; ++column) {
    if (!undefined[column]) continue;
    size_t start = column;
    while (start > 0 && !defined[start - 1]) --start;
    while (column < struct_bytes && !defined[column]) ++column;
    if (!is_padding(start, column, defined, struct_bytes)) return false;
  }
  return true;
}

/// "file:line", and the words that may follow it after a colon.
std::pair<std::string, std::string> split_origin(const std::string& origin) {
  const size_t end = origin.rfind(": the value");
  if (end == std::string::npos) return {origin, ""};
  return {origin.substr(0, end), " (" + origin.substr(end + 2) + ')'};
}

InstructionSite site_from(const std::string& place) {
  const size_t colon = place.rfind(':');
  if (colon == std::string::npos) return {};
  return {.source = {place.substr(0, colon),
                     static_cast<int>(std::strtol(place.c_str() + colon + 1, nullptr, 10))}};
}

}  // namespace

bool looks_like_padding(std::span<const Definedness> bytes) {
  if (contains(bytes, Definedness::computed_undefined)) return false;
  const size_t first = std::ranges::find_if(bytes, is_stored) - bytes.begin();
  const size_t last = bytes.rend() - std::find_if(bytes.rbegin(), bytes.rend(), is_stored) - 1;
  if (first == bytes.size()) return true;
  for (size_t size = 4; size <= std::min(largest_struct, bytes.size()); size += 2) {
    if (bytes.size() % size == 0 && fits_structs_of(size, bytes, first, last)) return true;
  }
  return false;
}

void OutputCheck::add(Address row, size_t bytes, const Uninitialized& undefined) {
  if (total_.bytes == 0) total_.first = rows_.size() * bytes + undefined.first;
  if (total_.origin.empty()) total_.origin = undefined.origin;
  total_.bytes += undefined.bytes;
  total_.never_written += undefined.never_written;
  rows_.push_back(row);
  row_bytes_ = bytes;
}

std::vector<Definedness> OutputCheck::definedness() const {
  Device& device = *current_or_null()->device;
  std::vector<Definedness> states;
  for (const Address row : rows_) {
    const std::vector<Definedness> more = device.definedness(row, row_bytes_);
    states.insert(states.end(), more.begin(), more.end());
  }
  return states;
}

void OutputCheck::report(std::string_view route) const {
  if (total_.bytes == 0) return;
  const Allocation source = current_or_null()->device->find(rows_.front()).value_or(Allocation{});
  const size_t stored = total_.bytes - total_.never_written;
  const bool whole_program = driver().hosting.has_value();
  if (whole_program && stored == 0) {
    note(unwritten_bytes_note);
    return;
  }
  size_t first = total_.first;
  if (stored > 0) {
    const std::vector<Definedness> states = definedness();
    if (whole_program && looks_like_padding(states)) {
      note("undefined bytes that reached the host were taken for the padding of structs");
      return;
    }
    first = std::ranges::find_if(states, is_stored) - states.begin();
  }
  const std::string what =
      stored > 0 ? counted(stored, "byte") + " that a kernel stored from undefined values"
                 : counted(total_.bytes, "byte") + " that nothing wrote";
  const auto [place, remark] = split_origin(total_.origin);
  record(
      {.kind = FaultKind::uninitialized_read,
       .message = fmt::format(
           "{}{}uninitialised value reaches an output: {} holds {}, the first at offset {} of {}{}",
           place, place.empty() ? "" : ": ", route, what,
           rows_[first / row_bytes_] + first % row_bytes_ - source.address, source.name, remark),
       .site = site_from(place)});
}

void check_host_output(Address allocation) {
  Device& device = *current_or_null()->device;
  std::vector<std::byte> values(device.find(allocation).value_or(Allocation{}).bytes);
  OutputCheck output;
  output.add(allocation, values.size(), device.read(values.data(), allocation, values.size()));
  output.report("memory shared with the host");
}

}  // namespace assay::emulator::cuda
