#include "runtime/inputs/promises.h"

#include <set>

#include "oracle/encoding.h"
#include "support/text.h"

namespace assay {
namespace {

std::string broken_order(const Input& input, const Tensor& tensor, const DimValues& dims) {
  const Promises& promises = input.promises;
  const auto value = [&](int64_t at) { return oracle::value_at<long double>(tensor, at); };
  const auto text = [&](long double number) { return oracle::value_text(number, tensor.type); };
  std::string cause;
  const auto look_for_twins = [&](const Extents& row) {
    std::set<long double> seen;
    for (const int64_t at : row) {
      if (cause.empty() && !std::isnan(value(at)) && !seen.insert(value(at)).second)
        cause = fmt::format("it holds {} twice", text(value(at)));
    }
  };
  const auto look_for_a_fall = [&](const Extents& row) {
    const auto fall = std::ranges::is_sorted_until(row, {}, value);
    if (fall != row.end())
      cause = fmt::format("it falls from {} to {}", text(value(fall[-1])), text(value(*fall)));
    if (!promises.offsets || row.empty() || !input.range) return;
    const long double low = input.range->first.value(dims);
    const long double high = input.range->second.value(dims);
    if (value(row.front()) != low || value(row.back()) != high) {
      cause = fmt::format("it runs from {} to {}, and not from {} to {}", text(value(row.front())),
                          text(value(row.back())), text(low), text(high));
    }
  };
  if (promises.distinct != Promises::Distinct::no)
    for_each_row(input, tensor, promises.distinct == Promises::Distinct::everywhere,
                 look_for_twins);
  if (promises.sorted) for_each_row(input, tensor, false, look_for_a_fall);
  return cause;
}

std::string broken_structure(const Promises& promises, const Tensor& tensor) {
  const int64_t order = tensor.shape.back();
  for (int64_t batch = 0; batch * order * order < tensor.count(); ++batch) {
    const auto value = [&](int64_t row, int64_t column) {
      return oracle::value_at<long double>(tensor, matrix_offset(tensor, batch, row, column));
    };
    for (int64_t i = 0; i < order; ++i) {
      long double in_row = 0;
      long double in_column = 0;
      for (int64_t j = 0; j < order; ++j) {
        if (promises.symmetric && (value(i, j) < value(j, i)))
          return fmt::format("its elements [{0}, {1}] and [{1}, {0}] differ", i, j);
        in_row += j == i ? 0 : std::abs(value(i, j));
        in_column += j == i ? 0 : std::abs(value(j, i));
      }
      if (promises.dominant && !(value(i, i) > std::max(in_row, in_column)))
        return fmt::format("its element [{0}, {0}] does not exceed the rest of its row and column",
                           i);
    }
  }
  return "";
}

}  // namespace

bool is_special(const Input& input, long double value) {
  return std::ranges::any_of(input.specials, [&](double special) {
    return special == value || (std::isnan(special) && std::isnan(value));
  });
}

void for_each_row(const Input& input, const Tensor& tensor, bool everywhere,
                  const std::function<void(const Extents&)>& visit) {
  const int64_t count = tensor.count();
  const int64_t length = everywhere || tensor.shape.empty() ? count : tensor.shape.back();
  Cursor cursor(tensor.shape, tensor.strides);
  Extents row;
  for (int64_t first = 0; first < count; first += length) {
    row.clear();
    for (int64_t left = length; left > 0; --left, cursor.advance()) {
      if (!is_special(input, oracle::value_at<long double>(tensor, cursor.offset())))
        row.push_back(cursor.offset());
    }
    visit(row);
  }
}

int64_t matrix_offset(const Tensor& tensor, int64_t batch, int64_t row, int64_t column) {
  const size_t rank = tensor.shape.size();
  return tensor.offset_of(batch * tensor.shape[rank - 2] * tensor.shape[rank - 1]) +
         row * tensor.strides[rank - 2] + column * tensor.strides[rank - 1];
}

std::string broken_promise(const Input& input, const Tensor& tensor, const DimValues& dims) {
  const Promises& promises = input.promises;
  return promises.symmetric || promises.dominant ? broken_structure(promises, tensor)
                                                 : broken_order(input, tensor, dims);
}

}  // namespace assay
