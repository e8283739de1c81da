#include "emulator/cuda/binaries/line_tables.h"

#include <filesystem>
#include <map>
#include <sstream>
#include <vector>

#include "support/error.h"
#include "support/text.h"

namespace assay::emulator::cuda {
namespace {

struct LineRow {
  uint64_t address = 0;
  uint64_t file = 1;
  int64_t line = 1;
  uint64_t caller = 0;  ///< If it was inlined: the call's row, counted from 1.
};

struct LineTable {
  std::vector<std::string> files;
  std::vector<std::vector<LineRow>> functions;
};

/// Of DWARF 2, as its section 6.2 has it.
class LineProgram {
 public:
  explicit LineProgram(std::string_view bytes) : rest_(bytes) {}

  LineTable run() {
    read_header();
    std::vector<LineRow> rows;
    while (!rest_.empty()) {
      const uint64_t opcode = fixed(1);
      if (opcode >= first_special_) {
        row_.address += (opcode - first_special_) / line_range_ * quantum_;
        row_.line += line_base_ + static_cast<int64_t>((opcode - first_special_) % line_range_);
        rows.push_back(row_);
      } else if (opcode == copy) {
        rows.push_back(row_);
      } else if (opcode != extended) {
        run_standard(opcode);
      } else if (run_extended()) {
        table_.functions.push_back(std::exchange(rows, {}));
        row_ = {};
      }
    }
    return std::move(table_);
  }

 private:
  enum Opcode : uint8_t { extended, copy, advance, advance_line, set_file, add = 8, advance_fixed };
  /// The last is NVIDIA's.
  enum Extended : uint8_t { end_sequence = 1, set_address = 2, set_caller = 0x90 };

  std::string_view take(uint64_t count) {
    if (count > rest_.size()) fail("the cubin's line table is cut short");
    return std::exchange(rest_, rest_.substr(count)).substr(0, count);
  }

  uint64_t fixed(size_t bytes) {
    uint64_t value = 0;
    take(bytes).copy(reinterpret_cast<char*>(&value), sizeof value);
    return value;
  }

  uint64_t leb128(bool is_signed = false) {
    uint64_t value = 0;
    for (int shift = 0; shift < 56; shift += 7) {
      const uint64_t byte = fixed(1);
      value |= (byte & 0x7f) << shift;
      if (byte < 0x80)
        return is_signed && byte >= 0x40 ? value | ~uint64_t{0} << (shift + 7) : value;
    }
    fail("the cubin's line table has a number that is too long");
  }

  std::string text() {
    const std::string_view found = take(std::min(rest_.find('\0'), rest_.size()) + 1);
    return std::string(found.substr(0, found.size() - 1));
  }

  void read_header() {
    rest_ = take(fixed(4));
    take(2);
    LineProgram header(take(fixed(4)));
    quantum_ = header.fixed(1);
    header.take(1);
    const auto base = static_cast<int64_t>(header.fixed(1));
    line_base_ = base < 0x80 ? base : base - 0x100;
    line_range_ = header.fixed(1);
    first_special_ = header.fixed(1);
    if (line_range_ == 0) fail("the cubin's line table has a malformed header");
    operand_counts_ = header.take(first_special_ - 1);
    std::vector<std::filesystem::path> folders(1);
    for (std::string name; !(name = header.text()).empty();) folders.emplace_back(name);
    for (std::string name; !(name = header.text()).empty(); header.leb128(), header.leb128()) {
      const uint64_t folder = header.leb128();
      table_.files.push_back(folders[folder < folders.size() ? folder : 0] / name);
    }
  }

  void run_standard(uint64_t opcode) {
    switch (opcode) {
      case advance: row_.address += leb128() * quantum_; return;
      case advance_line: row_.line = static_cast<int32_t>(row_.line + leb128(true)); return;
      case set_file: row_.file = leb128(); return;
      case add: row_.address += (255 - first_special_) / line_range_ * quantum_; return;
      case advance_fixed: row_.address += fixed(2); return;
      default:
        for (char count = operand_counts_[opcode - 1]; count > 0; --count) leb128();
    }
  }

  /// Whether it ends a function.
  bool run_extended() {
    LineProgram operands(take(leb128()));
    const uint64_t opcode = operands.fixed(1);
    if (opcode == set_address) row_.address = operands.fixed(operands.rest_.size());
    if (opcode == set_caller) row_.caller = operands.leb128();
    return opcode == end_sequence;
  }

  std::string_view rest_;
  std::string_view operand_counts_;
  uint64_t quantum_ = 1;
  int64_t line_base_ = 0;
  uint64_t line_range_ = 1;
  uint64_t first_special_ = 1;
  LineRow row_;
  LineTable table_;
};

std::string directives_for(const std::vector<LineRow>& rows, size_t at) {
  const auto place = [](const LineRow& row) {
    return fmt::format("{} {} 0", row.file, std::max<int64_t>(row.line, 0));
  };
  std::string text;
  // A caller's row comes before its callee's.
  for (; rows[at].caller > 0 && rows[at].caller <= at; at = rows[at].caller - 1)
    text.insert(0, fmt::format(".loc {}, inlined_at {} ", place(rows[at]),
                               place(rows[rows[at].caller - 1])));
  return fmt::format(".loc {} {}", place(rows[at]), text);
}

}  // namespace

std::string with_source_lines(std::string_view ptx, std::string_view source_table,
                              std::string_view ptx_table) {
  if (source_table.empty() || ptx_table.empty()) return std::string(ptx);
  const LineTable sources = LineProgram(source_table).run();
  const LineTable statements = LineProgram(ptx_table).run();
  if (sources.functions.size() != statements.functions.size()) return std::string(ptx);
  std::map<int64_t, std::string> directives;
  for (size_t function = 0; function < sources.functions.size(); ++function) {
    const std::vector<LineRow>& rows = sources.functions[function];
    for (const LineRow& statement : statements.functions[function]) {
      const auto after = std::ranges::upper_bound(rows, statement.address, {}, &LineRow::address);
      if (after != rows.begin() && !directives.contains(statement.line))
        directives[statement.line] = directives_for(rows, after - rows.begin() - 1);
    }
  }
  std::string text;
  std::istringstream lines{std::string(ptx)};
  int64_t number = 0;
  bool is_between_statements = false;
  for (std::string line; std::getline(lines, line);) {
    const auto found = directives.find(++number);
    const size_t last = line.find_last_not_of(" \t");
    const bool is_whole = last != std::string::npos && line[last] == ';';
    if (found != directives.end() && is_between_statements && is_whole) text += found->second;
    if (last != std::string::npos) is_between_statements = contains(";:{}", line[last]);
    text += line + '\n';
  }
  for (size_t file = 0; file < sources.files.size(); ++file) {
    std::string name = printable(sources.files[file], 4096);
    std::erase_if(name, [](char letter) { return letter == '"' || letter == '\\'; });
    text += fmt::format(".file {} \"{}\"\n", file + 1, name);
  }
  return text;
}

}  // namespace assay::emulator::cuda
