#include "formats/tensors/nested_lists.h"

#include "domains/tensor/tensor.h"
#include "formats/language/lexer.h"
#include "support/text.h"

namespace assay {
namespace {

class ListReader {
 public:
  ListReader(std::string_view text, const CellReader& read_cell)
      : text_(text), read_cell_(read_cell) {}

  NestedLists read() {
    item();
    if (at_ < text_.size()) fail("there is more after the tensor's end");
    return std::move(lists_);
  }

  [[nodiscard]] int64_t line() const { return 1 + std::ranges::count(text_.substr(0, at_), '\n'); }

 private:
  void skip_blanks() { at_ = std::min(text_.find_first_not_of(" \t\n", at_), text_.size()); }

  bool accept(char symbol) {
    if (at_ == text_.size() || text_[at_] != symbol) return false;
    ++at_;
    return true;
  }

  void item() {
    skip_blanks();
    if (accept('{')) fail("expected lists of numbers, but found an object");
    accept('[') ? list() : element();
    skip_blanks();
  }

  void list() {
    const size_t axis = indices_.size();
    if (axis == most_axes) fail("the lists are nested deeper than the limit of {}", most_axes);
    if (axis == lists_.shape.size()) {
      if (!lists_.values.empty())
        fail("at {}: expected a number, but found a list", extents_text(indices_));
      lists_.shape.push_back(-1);
    }
    indices_.push_back(0);
    skip_blanks();
    for (; !accept(']'); ++indices_.back()) {
      if (at_ == text_.size()) fail("a list is not closed");
      if (indices_.back() > 0 && !accept(',')) fail("expected ',' or ']'");
      item();
    }
    const int64_t length = indices_.back();
    indices_.pop_back();
    if (lists_.shape[axis] < 0) lists_.shape[axis] = length;
    if (lists_.shape[axis] != length) {
      fail("the list at {} has {}, but the first has {}", extents_text(indices_),
           counted(static_cast<size_t>(length), "item"), lists_.shape[axis]);
    }
  }

  void element() {
    const bool quoted = accept('"');
    const size_t end =
        std::min(text_.find_first_of(quoted ? "\"\n" : ",] \t\n", at_), text_.size());
    std::string cell(text_.substr(at_, end - at_));
    at_ = end;
    if (quoted && !accept('"')) fail("a quote is not closed");
    // Some writers escape the slash of a fraction.
    if (const size_t slash = cell.find("\\/"); slash != std::string::npos) cell.erase(slash, 1);
    try {
      if (indices_.size() != lists_.shape.size()) fail("expected a list");
      if (contains(cell, ',')) fail("'{}' is not a plain number", printable(cell));
      lists_.values.push_back(read_cell_(cell));
    } catch (const Error& error) {
      if (indices_.empty()) throw;
      fail("at {}: {}", extents_text(indices_), error.what());
    }
  }

  std::string_view text_;
  const CellReader& read_cell_;
  size_t at_ = 0;
  Extents indices_;
  NestedLists lists_;
};

void append_lists(std::string& text, const Extents& shape, size_t axis, const std::string*& next) {
  if (axis == shape.size()) {
    text += '"' + *next++ + '"';
    return;
  }
  text += '[';
  for (int64_t index = 0; index < shape[axis]; ++index) {
    if (index > 0) text += axis + 1 == shape.size() ? ", " : ",\n" + std::string(axis + 1, ' ');
    append_lists(text, shape, axis + 1, next);
  }
  text += ']';
}

}  // namespace

NestedLists parse_nested_lists(std::string_view text, const std::string& name,
                               const CellReader& read_cell) {
  const std::string plain = normalised_text(name, text);
  ListReader reader(plain, read_cell);
  try {
    return reader.read();
  } catch (const Error& error) {
    fail("{}:{}: {}", name, reader.line(), error.what());
  }
}

std::string nested_lists_text(const Extents& shape, const std::vector<std::string>& elements) {
  std::string text;
  const std::string* next = elements.data();
  append_lists(text, shape, 0, next);
  return text + '\n';
}

}  // namespace assay
