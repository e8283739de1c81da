#include "runtime/inputs/plain_inputs.h"

#include "formats/tensors/csv.h"
#include "formats/tensors/mapped.h"
#include "formats/tensors/nested_lists.h"
#include "oracle/encoding.h"
#include "runtime/inputs/exact_values.h"
#include "support/extension.h"
#include "support/text.h"

namespace assay {
namespace {

constexpr size_t largest_csv = size_t{256} << 20;

bool is_raw(const std::string& path) { return has_extension(path, {".bin", ".raw"}); }

bool is_json(const std::string& path) { return has_extension(path, {".json"}); }

/// Computer algebra systems write `2 + 3*5 + O(5^2)`, whose blanks separate no cells.
std::string with_tight_sums(std::string_view text) {
  std::string tight;
  for (size_t at = 0; (at = text.find(" + ")) != std::string_view::npos; text.remove_prefix(at + 3))
    tight.append(text.substr(0, at)).push_back('+');
  return tight.append(text);
}

Tensor tensor_of(Type type, const Extents& shape, const std::vector<long double>& values) {
  Tensor tensor = allocate(type, shape);
  int64_t offset = 0;
  for (const long double value : values)
    oracle::store_value(tensor, offset++, oracle::cast_value(value, type));
  return tensor;
}

/// The extents at which `shape` has `count` elements, if at most one dim is still free.
Extents fitting(const Graph& graph, const Shape& shape, const FixedDims& fixed, int64_t count,
                std::string_view unit) {
  DimValues values;
  std::vector<size_t> free;
  for (size_t dim = 0; dim < fixed.size(); ++dim) {
    values.push_back(fixed[dim].value_or(0));
    const auto mentions = [&](const Size& size) { return size.mentions(static_cast<int>(dim)); };
    if (!fixed[dim] && std::ranges::any_of(shape, mentions)) free.push_back(dim);
  }
  if (free.size() > 1) {
    fail("{} do not settle both {} and {}; give one with --dim",
         counted(static_cast<size_t>(count), unit), graph.dims[free[0]].name,
         graph.dims[free[1]].name);
  }
  for (const size_t dim : free) {
    const Dim& range = graph.dims[dim];
    int64_t low = range.low.constant().value_or(0);
    for (int64_t high = range.high.constant().value_or(int64_t{1} << 48); low < high;) {
      values[dim] = low + (high - low) / 2;
      const bool reaches = elements(shape, values) >= static_cast<double>(count);
      (reaches ? high : low) = values[dim] + (reaches ? 0 : 1);
    }
    values[dim] = low;
  }
  if (elements(shape, values) != static_cast<double>(count))
    fail("{} do not fit {}", counted(static_cast<size_t>(count), unit), graph.text(shape));
  return evaluate(shape, values);
}

/// The extent of these axes together, if no dim in them is free.
std::optional<double> settled_count(const Shape& axes, const FixedDims& fixed) {
  DimValues values;
  for (size_t dim = 0; dim < fixed.size(); ++dim) {
    const auto mentions = [&](const Size& size) { return size.mentions(static_cast<int>(dim)); };
    if (!fixed[dim] && std::ranges::any_of(axes, mentions)) return std::nullopt;
    values.push_back(fixed[dim].value_or(0));
  }
  return elements(axes, values);
}

/// Refuses a table that can be read in two ways, unless the graph's sizes allow only this one.
void settle_doubts(const Table& table, const Shape& shape, const FixedDims& fixed) {
  const auto settle = [&](const std::string& doubt, const Shape& axes, int64_t count) {
    const auto settled = settled_count(axes, fixed);
    if (doubt.empty() || settled == static_cast<double>(count)) return;
    fail("{}; {}", doubt,
         settled ? "as it stands, the table does not fit the input"
                 : "mend the file, or confirm the table's size with --dim");
  };
  if (shape.size() < 2)
    return settle(table.doubt_of_columns.empty() ? table.doubt_of_rows : table.doubt_of_columns,
                  shape, std::ssize(table.values));
  settle(table.doubt_of_columns, {shape.end() - 1, shape.end()}, table.columns);
  settle(table.doubt_of_rows, {shape.begin(), shape.end() - 1}, table.rows);
}

/// Each row of the table runs along the last axis. A vector may also be a column.
Tensor from_table(const Graph& graph, const Node& node, const FixedDims& fixed,
                  const Table& table) {
  const size_t rank = node.shape.size();
  Extents shape = {table.rows, table.columns};
  if (rank < 2) {
    if (std::min(table.rows, table.columns) != 1 || (rank == 0 && table.values.size() != 1)) {
      fail("{} of {} do not fit {}", counted(static_cast<size_t>(table.rows), "row"),
           counted(static_cast<size_t>(table.columns), "value"), graph.text(node.shape));
    }
    shape.assign(rank, std::ssize(table.values));
  } else if (rank > 2) {
    shape = fitting(graph, {node.shape.begin(), node.shape.end() - 1}, fixed, table.rows, "row");
    shape.push_back(table.columns);
  }
  return tensor_of(node.type, shape, table.values);
}

Tensor from_bytes(const Graph& graph, const Input& input, const FixedDims& fixed,
                  const MappedFile& file) {
  const Node& node = graph[input.node];
  const Type type = input.complex ? complex_type(node.type) : node.type;
  const Shape shape(node.shape.begin(), node.shape.end() - (input.complex ? 1 : 0));
  if (node.domain.has_handles())
    fail("raw bytes cannot hold {}; use .npy, CSV or JSON", node.type_name());
  if (file.bytes.starts_with("\x93NUMPY")) fail("it is a .npy file; give it that extension");
  if (file.bytes.size() % static_cast<size_t>(byte_size(type)) != 0)
    fail("{} are no whole number of {} elements", counted(file.bytes.size(), "byte"),
         name_of(type));
  return mapped_tensor(
      file, file.bytes, type,
      fitting(graph, shape, fixed, std::ssize(file.bytes) / byte_size(type), "element"));
}

}  // namespace

bool is_plain_file(const std::string& path) {
  return is_raw(path) || is_json(path) || has_extension(path, {".csv", ".tsv", ".txt"});
}

void give_plain_file(GivenInputs& given, const Graph& graph, const std::string& name,
                     const std::string& path, const std::map<std::string, int64_t>& named) {
  const auto input = std::ranges::find(graph.inputs, name, &Input::name);
  // With no input of that name, this says which there are.
  if (input == graph.inputs.end()) return give_input(given, graph, name, {}, path);
  const Node& node = graph[input->node];
  if (input->complex && !is_raw(path))
    fail("{}: a table cannot hold the complex input '{}'", path, name);
  const FixedDims fixed = dims_from(graph, given, named);
  const auto blaming = [&](const auto& shaped) {
    try {
      return shaped();
    } catch (const Error& error) {
      throw Error(graph.source, input->place, fmt::format("{}: {}", path, error.what()));
    }
  };
  if (is_raw(path)) {
    const MappedFile file = map_file(path);
    return give_input(given, graph, name,
                      blaming([&] { return from_bytes(graph, *input, fixed, file); }), path);
  }
  const auto position = static_cast<size_t>(input - graph.inputs.begin());
  const CellReader cells =
      node.domain.is_exact() ? exact_cells(graph, node.domain) : plain_cells(node.type);
  std::string text = read_file(path, largest_csv);
  if (is_json(path)) {
    NestedLists lists = parse_nested_lists(text, path, cells);
    // An empty list does not show the extents inside it.
    for (size_t axis = lists.shape.size(); lists.values.empty() && axis < node.shape.size(); ++axis)
      lists.shape.push_back(
          node.shape[axis].evaluate(nearest_dims(graph, fixed, DimValues(fixed.size()))));
    return give_stored(given, graph, position, tensor_of(node.type, lists.shape, lists.values));
  }
  if (node.domain.kind == Domain::Kind::qp) text = with_tight_sums(text);
  const Table table = parse_csv(text, path, cells);
  settle_doubts(table, node.shape, fixed);
  give_stored(given, graph, position,
              blaming([&] { return from_table(graph, node, fixed, table); }));
}

}  // namespace assay
