#include "formats/tensors/csv.h"

#include <csv.h>

#include <charconv>
#include <cmath>
#include <optional>

#include "formats/language/lexer.h"
#include "graph/graph.h"
#include "support/text.h"

namespace assay {
namespace {

using Cells = std::vector<std::string>;

/// Without blanks and no-break spaces at its ends.
std::string_view trimmed(std::string_view text) {
  for (size_t before = SIZE_MAX; text.size() < before;) {
    before = text.size();
    for (const std::string_view blank : {" ", "\t", "\xc2\xa0"}) {
      if (text.starts_with(blank)) text.remove_prefix(blank.size());
      if (text.ends_with(blank)) text.remove_suffix(blank.size());
    }
  }
  return text;
}

/// The strongest that the line has outside quotes. A space stands for any run of blanks.
char separator_of(std::string_view line) {
  std::string unquoted;
  bool quoted = false;
  for (const char letter : trimmed(line)) {
    quoted = quoted != (letter == '"');
    if (!quoted) unquoted += letter;
  }
  for (const char separator : {';', '\t', '|', ',', ' '}) {
    if (contains(unquoted, separator)) return separator;
  }
  // A tab beside a lone value parts it from an empty cell.
  return contains(line, '\t') ? '\t' : ' ';
}

/// Without quotes and padding. A blank line has none.
Cells cells_of(std::string_view line, char separator) {
  if (std::ranges::count(line, '"') % 2 != 0) fail("a quote is not closed");
  struct Row {
    Cells cells;
    bool keeps_gaps;
  } row{{}, separator != ' '};
  const auto add = [](void* cell, size_t size, void* to) {
    Row& into = *static_cast<Row*>(to);
    if (cell != nullptr || into.keeps_gaps)
      into.cells.emplace_back(trimmed({static_cast<const char*>(cell), size}));
  };
  csv_parser parser{};
  csv_init(&parser, CSV_EMPTY_IS_NULL);
  csv_set_delim(&parser, static_cast<unsigned char>(separator));
  // The buffer grows by this much, so one step holds any cell.
  csv_set_blk_size(&parser, line.size() + 1);
  const bool whole =
      csv_parse(&parser, line.data(), line.size(), add, nullptr, &row) == line.size();
  csv_fini(&parser, add, nullptr, &row);
  csv_free(&parser);
  if (!whole) throw std::bad_alloc();
  return std::move(row.cells);
}

bool is_empty(const std::string& cell) { return cell.empty(); }

std::string lower_case(std::string text) {
  for (char& letter : text)
    letter = letter >= 'A' && letter <= 'Z' ? static_cast<char>(letter + 'a' - 'A') : letter;
  return text;
}

/// As a spreadsheet shows a formula that failed, or a number that does not fit: #DIV/0!, #NAME?,
/// Err:502 or ####.
bool is_error_code(const std::string& word) {
  return word.starts_with("err:") || (word.size() > 1 && word.starts_with('#') &&
                                      contains(std::string_view("!?#"), word.back()));
}

/// A cell that was meant as a value, well written or not. A line without one is a heading.
bool is_meant_as_value(const std::string& cell) {
  static const Cells words = {"nan",  "inf",  "infinity", "true", "false", "na", "n/a",
                              "<na>", "null", "none",     "nv",   "?",     "."};
  // Full-width digits, from U+FF10 on, count too.
  size_t digit = cell.find_first_of("0123456789");
  if (cell.size() > 2 && cell.starts_with("\xef\xbc") && (cell[2] & 0xf0) == 0x90) digit = 0;
  const auto is_letter = [](char letter) { return letter >= 'a' && letter <= 'z'; };
  const std::string word = lower_case(cell);
  // O(5^3) is a p-adic number.
  return word.starts_with("o(") || word == "-" || is_error_code(word) ||
         contains(words, word.substr(std::min(word.find_first_not_of("+-#"), word.size()))) ||
         (digit != std::string::npos && std::ranges::none_of(word.substr(0, digit), is_letter));
}

bool names_an_index(const std::string& heading) {
  static const Cells names = {"unnamed: 0", "index", "idx", "id", "row", "#", "no", "no.", "nr"};
  return contains(names, lower_case(heading));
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

/// A line above the first number.
struct Heading {
  int64_t line;
  std::string_view text;
};

class TableReader {
 public:
  TableReader(const std::string& name, const CellReader& read_cell)
      : name_(name), read_cell_(read_cell) {}

  void read(std::string_view line, int64_t number) {
    if (trimmed(line).starts_with("# ") || trimmed(line) == "#") return;
    if (table_.rows == 0) separator_ = separator_of(line);
    Cells cells = split({number, line});
    if (cells.empty()) {
      if (blank_line_ == 0 && (table_.rows > 0 || !headings_.empty())) blank_line_ = number;
    } else if (table_.rows == 0 && is_heading(cells)) {
      headings_.push_back({number, line});
      blank_line_ = 0;
    } else {
      if (std::ranges::all_of(cells, is_empty)) refuse(number, empty_row);
      if (table_.rows == 0) ends_in_separator_ = cells.back().empty();
      if (ends_in_separator_ && !cells.back().empty())
        refuse(first_line_, fmt::format("column {}: it is empty", table_.columns + 1));
      if (ends_in_separator_) cells.pop_back();
      if (table_.rows == 0) start(cells, number);
      add_row(cells, number);
    }
  }

  Table finished() {
    if (table_.rows == 0) fail("{}: there are no numbers in it", name_);
    if (doubtful_ && (has_point_ || !has_decimal_comma_)) {
      refuse(doubtful_->first,
             fmt::format("the comma in '{}' may mark decimals or thousands; write "
                         "plain numbers, with a point",
                         doubtful_->second));
    }
    if (has_point_ && has_decimal_comma_)
      fail("{}: some decimals have a point and some a comma", name_);
    if (numbers_columns_ && table_.rows > 1 && later_rows_have_decimals_)
      table_.doubt_of_rows = at(first_line_, "the row may be a header that numbers the columns");
    if (table_.doubt_of_columns.empty() && table_.columns > 1 && counts_rows_ &&
        (is_named_index_ || (table_.rows > 1 && rest_has_decimals_)))
      table_.doubt_of_columns = at(first_line_, "column 1 may be an index that numbers the rows");
    return std::move(table_);
  }

 private:
  [[nodiscard]] std::string at(int64_t line, std::string_view cause) const {
    return fmt::format("{}:{}: {}", name_, line, cause);
  }

  [[noreturn]] void refuse(int64_t line, std::string_view cause) const {
    throw Error(at(line, cause));
  }

  [[nodiscard]] Cells split(const Heading& line) const {
    try {
      return cells_of(line.text, separator_);
    } catch (const Error& error) {
      refuse(line.line, error.what());
    }
  }

  /// Between blanks, a title's words are no cells: its first one decides.
  [[nodiscard]] bool is_heading(const Cells& cells) const {
    return separator_ == ' ' ? !is_meant_as_value(cells[0])
                             : std::ranges::none_of(cells, is_meant_as_value);
  }

  /// Holds the headings against the first row, since one of them may be a row that went wrong.
  void start(const Cells& row, int64_t line) {
    first_line_ = line;
    table_.columns = std::ssize(row);
    counts_from_ = row[0] == "1" ? 1 : 0;
    numbers_columns_ = row.size() > 1 && headings_.empty();
    for (size_t column = 0; column < row.size(); ++column)
      numbers_columns_ = numbers_columns_ && row[column] == std::to_string(column);
    if (ends_in_separator_)
      table_.doubt_of_columns = at(line, "the separator at the row's end may be an empty column");
    if (headings_.empty()) return;
    const Heading& last = headings_.back();
    Cells header = split(last);
    if (std::ranges::all_of(header, is_empty) || trimmed(last.text).empty())
      refuse(last.line, empty_row);
    if (ends_in_separator_ && header.back().empty()) header.pop_back();
    if (ends_in_separator_ && header.size() == row.size()) table_.doubt_of_columns.clear();
    if (row.size() == 1 && header.size() > 1 && is_meant_as_value(header.back()))
      table_.doubt_of_rows = at(last.line, "the row may be a title, or a value with a remark");
    const auto is_full = [&](const Heading& heading) {
      const Cells cells = split(heading);
      return cells.size() == row.size() && std::ranges::none_of(cells, is_empty);
    };
    const bool repeats =
        header.size() > 1 && std::ranges::count(header, header[0]) == std::ssize(header);
    if (is_full(last) && (repeats || std::ranges::any_of(header, is_meant_as_value) ||
                          (headings_.size() > 1 && is_full(headings_.end()[-2]))))
      table_.doubt_of_rows = at(last.line, "the row may be a heading, or values that are missing");
    check_header(header, last.line);
  }

  void check_header(const Cells& header, int64_t line) {
    const int64_t width = std::ssize(header);
    if (width == table_.columns && header[0].empty())
      refuse(line, "column 1 has no name, as an index has none; save the table without its index");
    // R gives the column of row names no heading.
    is_named_index_ = names_an_index(header[0]) || width + 1 == table_.columns;
    if (width == table_.columns || separator_ == ' ') return;
    const std::string mismatch = fmt::format("the header has {}, but the first row has {}",
                                             counted(header.size(), "name"), table_.columns);
    const bool is_title = std::all_of(header.begin() + 1, header.end(), is_empty);
    if (!is_title && ends_in_separator_ && width == table_.columns + 1)
      refuse(first_line_, fmt::format("column {}: it is empty", width));
    if (!is_title) refuse(line, mismatch + "; if it is a title, start it with '# '");
    if (table_.columns == 2 && separator_ == ',')
      table_.doubt_of_columns = at(line, mismatch + ", so the comma may mark decimals");
  }

  void add_row(const Cells& cells, int64_t line) {
    if (blank_line_ != 0 && table_.columns == 1)
      refuse(blank_line_, "the line is blank, which in a single column may be a missing value");
    if (std::ssize(cells) != table_.columns) {
      refuse(line, fmt::format("the row has {}, but the first has {}",
                               counted(cells.size(), "value"), table_.columns));
    }
    counts_rows_ = counts_rows_ && cells[0] == std::to_string(counts_from_ + table_.rows);
    for (size_t column = 0; column < cells.size(); ++column) {
      const std::string& cell = cells[column];
      note_marks(cell, line);
      const bool is_whole = cell.find_first_not_of("+-0123456789") == std::string::npos;
      if (is_whole && column > 0) rest_has_decimals_ = false;
      if (is_whole && table_.rows > 0) later_rows_have_decimals_ = false;
      try {
        table_.values.push_back(read_cell_(cell));
      } catch (const Error& error) {
        refuse(line, fmt::format("column {}: {}", column + 1, error.what()));
      }
    }
    ++table_.rows;
  }

  void note_marks(const std::string& cell, int64_t line) {
    has_point_ = has_point_ || contains(cell, '.');
    if (!contains(cell, ',')) return;
    has_decimal_comma_ = has_decimal_comma_ || !may_be_thousands(cell);
    if (may_be_thousands(cell) && !doubtful_) doubtful_ = {line, printable(cell)};
  }

  static constexpr std::string_view empty_row =
      "the row is empty; delete it, or write nan for each missing value";

  const std::string& name_;
  const CellReader& read_cell_;
  Table table_;
  char separator_ = ',';
  bool ends_in_separator_ = false;  ///< Every row does, as a loop that prints "%f," leaves it.
  std::vector<Heading> headings_;
  int64_t first_line_ = 0;
  int64_t blank_line_ = 0;  ///< The first one below the headings.
  bool has_point_ = false;
  bool has_decimal_comma_ = false;
  std::optional<std::pair<int64_t, std::string>> doubtful_;
  // Signs that the first column, or the first row, only numbers the others.
  int64_t counts_from_ = 0;
  bool counts_rows_ = true;
  bool is_named_index_ = false;
  bool rest_has_decimals_ = true;
  bool numbers_columns_ = false;
  bool later_rows_have_decimals_ = true;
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
  const std::string plain = normalised_text(name, text);
  TableReader reader(name, read_cell);
  int64_t number = 0;
  for (std::string_view rest = plain; !rest.empty();) {
    const std::string_view line = rest.substr(0, rest.find('\n'));
    rest.remove_prefix(std::min(line.size() + 1, rest.size()));
    reader.read(line, ++number);
  }
  return reader.finished();
}

}  // namespace assay
