#include "formats/csv.h"

#include <charconv>
#include <cmath>
#include <optional>

#include "formats/lexer.h"
#include "graph/graph.h"
#include "support/text.h"

namespace assay {
namespace {

using Cells = std::vector<std::string>;

std::string_view trimmed(std::string_view text) {
  const size_t first = text.find_first_not_of(" \t");
  return first == std::string_view::npos
             ? ""
             : text.substr(first, text.find_last_not_of(" \t") + 1 - first);
}

/// The strongest that the line has outside quotes. A space stands for any run of blanks.
char separator_of(std::string_view line) {
  std::string unquoted;
  bool quoted = false;
  for (const char letter : trimmed(line)) {
    quoted = quoted != (letter == '"');
    if (!quoted) unquoted += letter;
  }
  for (const char separator : {';', '\t', '|', ','}) {
    if (contains(unquoted, separator)) return separator;
  }
  return ' ';
}

/// Without quotes, padding, and the empty cells at the end.
Cells cells_of(std::string_view line, char separator) {
  Cells cells(1);
  bool quoted = false;
  for (const char letter : line) {
    if (letter == '"') {
      quoted = !quoted;
    } else if (letter != separator || quoted) {
      cells.back() += letter;
    } else if (separator != ' ' || !cells.back().empty()) {
      cells.emplace_back();
    }
  }
  if (quoted) fail("a quote is not closed");
  for (std::string& cell : cells) cell = std::string(trimmed(cell));
  while (!cells.empty() && cells.back().empty()) cells.pop_back();
  return cells;
}

std::string lower_case(std::string text) {
  for (char& letter : text)
    letter = letter >= 'A' && letter <= 'Z' ? static_cast<char>(letter + 'a' - 'A') : letter;
  return text;
}

/// A cell that was meant as a value, well written or not. A line without one is a heading.
bool is_meant_as_value(const std::string& cell) {
  static const Cells words = {"nan", "inf", "infinity", "true", "false",
                              "na",  "n/a", "null",     "none"};
  const size_t digit = cell.find_first_of("0123456789");
  const auto is_letter = [](char letter) { return letter >= 'a' && letter <= 'z'; };
  const std::string word = lower_case(cell);
  // O(5^3) is a p-adic number.
  return word.starts_with("o(") ||
         contains(words, word.substr(std::min(word.find_first_not_of("+-#"), word.size()))) ||
         (digit != std::string::npos && std::ranges::none_of(word.substr(0, digit), is_letter));
}

/// As 1,234 and 12,345 are, whose comma may be either mark.
bool may_be_thousands(std::string_view cell) {
  if (cell.starts_with('-')) cell.remove_prefix(1);
  const size_t comma = cell.find(',');
  return comma >= 1 && comma <= 3 && cell.size() == comma + 4 && cell[0] != '0';
}

long double number_in(const std::string& cell, Type type) {
  const std::string text = with_plain_marks(lower_case(cell));
  if (type == Type::boolean && (text == "true" || text == "false")) return text == "true" ? 1 : 0;
  double unused = 0;
  const auto [end, problem] = std::from_chars(text.data(), text.data() + text.size(), unused);
  if (problem == std::errc::invalid_argument || end != text.data() + text.size())
    fail("{}", cell.empty() ? "it is empty" : "'" + printable(cell) + "' is not a plain number");
  const auto value = nearest_value<long double>(text);
  if (!is_float(type)) {
    if (value != std::floor(value) || value < static_cast<long double>(least_value(type)) ||
        value > static_cast<long double>(greatest_value(type)))
      fail("{} is no {}", printable(cell), name_of(type));
    return value;
  }
  const FloatFormat format = format_of(type);
  // Half a step beyond the greatest number, which in a format that saturates is one step less.
  const long double beyond = std::ldexp(
      2 - std::ldexp(format.saturates ? 3.0L : 1.0L, -format.precision), format.max_exponent);
  if (std::abs(value) >= beyond && (format.saturates || !contains(text, 'i')))
    fail("{} is too large for {}", printable(cell), name_of(type));
  return type == Type::f64   ? nearest_value<double>(text)
         : type == Type::f32 ? nearest_value<float>(text)
                             : value;
}

class TableReader {
 public:
  explicit TableReader(const CellReader& read_cell) : read_cell_(read_cell) {}

  void read(std::string_view line, int64_t number) {
    if (trimmed(line).starts_with("# ") || trimmed(line) == "#") return;
    if (table_.rows == 0) separator_ = separator_of(line);
    const Cells cells = cells_of(line, separator_);
    if (cells.empty() || (table_.rows == 0 && is_heading(cells))) return;
    if (table_.rows++ == 0) table_.columns = std::ssize(cells);
    if (std::ssize(cells) != table_.columns) {
      fail("the row has {}, but the first has {}", counted(cells.size(), "value"), table_.columns);
    }
    for (size_t column = 0; column < cells.size(); ++column) {
      try {
        note_marks(cells[column], number);
        table_.values.push_back(read_cell_(cells[column]));
      } catch (const Error& error) {
        fail("column {}: {}", column + 1, error.what());
      }
    }
  }

  Table finished(const std::string& name) {
    if (table_.rows == 0) fail("{}: there are no numbers in it", name);
    if (doubtful_ && (has_point_ || !has_decimal_comma_)) {
      fail(
          "{}:{}: the comma in '{}' may mark decimals or thousands; write plain numbers, with a "
          "point",
          name, doubtful_->first, doubtful_->second);
    }
    if (has_point_ && has_decimal_comma_)
      fail("{}: some decimals have a point and some a comma", name);
    return std::move(table_);
  }

 private:
  /// Between blanks, a title's words are no cells: its first one decides.
  [[nodiscard]] bool is_heading(const Cells& cells) const {
    return separator_ == ' ' ? !is_meant_as_value(cells[0])
                             : std::ranges::none_of(cells, is_meant_as_value);
  }

  void note_marks(const std::string& cell, int64_t line) {
    has_point_ = has_point_ || contains(cell, '.');
    if (!contains(cell, ',')) return;
    has_decimal_comma_ = has_decimal_comma_ || !may_be_thousands(cell);
    if (may_be_thousands(cell) && !doubtful_) doubtful_ = {line, printable(cell)};
  }

  const CellReader& read_cell_;
  Table table_;
  char separator_ = ',';
  bool has_point_ = false;
  bool has_decimal_comma_ = false;
  std::optional<std::pair<int64_t, std::string>> doubtful_;
};

}  // namespace

CellReader plain_cells(Type type) {
  return [type](const std::string& cell) { return number_in(cell, type); };
}

std::string with_plain_marks(std::string cell) {
  if (cell.starts_with("\xe2\x88\x92")) cell.replace(0, 3, "-");
  if (cell.starts_with('+') && !cell.starts_with("+-")) cell.erase(0, 1);
  if (std::ranges::count(cell, ',') == 1 && !contains(cell, '.')) cell[cell.find(',')] = '.';
  return cell;
}

std::string csv_text(const std::vector<std::string>& cells, int64_t columns) {
  std::string text;
  int64_t written = 0;
  for (const std::string& cell : cells) text += cell + (++written % columns == 0 ? '\n' : ',');
  return text;
}

Table parse_csv(std::string_view text, const std::string& name, const CellReader& read_cell) {
  std::string plain = normalised_text(name, text);
  for (size_t at = 0; (at = plain.find("\xc2\xa0", at)) != std::string::npos;)
    plain[at] = plain[at + 1] = ' ';
  TableReader reader(read_cell);
  int64_t number = 0;
  for (std::string_view rest = plain; !rest.empty();) {
    const std::string_view line = rest.substr(0, rest.find('\n'));
    rest.remove_prefix(std::min(line.size() + 1, rest.size()));
    try {
      reader.read(line, ++number);
    } catch (const Error& error) {
      fail("{}:{}: {}", name, number, error.what());
    }
  }
  return reader.finished(name);
}

}  // namespace assay
