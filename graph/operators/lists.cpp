// A list where a tensor is wanted.
#include "domains/tensor/tensor.h"
#include "graph/operators/definitions.h"
#include "support/text.h"

namespace assay {
namespace {

/// Adds the entries at every depth, in order, and returns the list's shape.
Shape flatten_list(const Argument& list, std::vector<NodeId>& entries) {
  if (list.kind == Argument::Kind::word) fail("'{}' is not defined", printable(list.word));
  if (list.kind == Argument::Kind::open) fail("an open or a cover is no tensor");
  if (list.kind == Argument::Kind::value) {
    entries.push_back(list.node);
    return {};
  }
  if (list.items.empty()) fail("an empty list is no tensor");
  Shape shape = flatten_list(list.items[0], entries);
  for (size_t at = 1; at < list.items.size(); ++at) {
    if (flatten_list(list.items[at], entries) != shape) fail("the list's rows differ in length");
  }
  shape.insert(shape.begin(), std::ssize(list.items));
  return shape;
}

/// i64 if all are written as whole numbers that it holds, or else u64 if that does.
Tensor table_of(const Graph& graph, const std::vector<NodeId>& numbers, Type real) {
  const auto all_whole = [&](long double low, long double end) {
    return std::ranges::all_of(numbers, [&](NodeId id) {
      const std::string& text = graph[id].constant();
      const auto value = nearest_value<long double>(text);
      return text.find_first_not_of("-0123456789") == std::string::npos && low <= value &&
             value < end;
    });
  };
  const Type type = all_whole(-0x1p63L, 0x1p63L) ? Type::i64
                    : all_whole(0, 0x1p64L)      ? Type::u64
                                                 : real;
  const Tensor table = allocate(type, {std::ssize(numbers)});
  for (int64_t at = 0; at < table.count(); ++at) {
    const std::string& text = graph[numbers[static_cast<size_t>(at)]].constant();
    if (table.type == Type::i64) table.write<int64_t>(at, std::stoll(text));
    if (table.type == Type::u64) table.write<uint64_t>(at, std::stoull(text));
    if (table.type == Type::f32) table.write(at, nearest_value<float>(text));
    if (table.type == Type::f64) table.write(at, nearest_value<double>(text));
  }
  return table;
}

}  // namespace

NodeId tensor_of_list(GraphBuilder& builder, const Argument& list, bool is_wide) {
  std::vector<NodeId> entries;
  Shape shape = flatten_list(list, entries);
  const auto is_number = [&](NodeId id) {
    return builder[id].op == Op::constant && builder[id].literal;
  };
  if (std::ranges::all_of(entries, is_number)) {
    const Type real = is_wide ? Type::f64 : builder.graph.working_type();
    return builder.reshape(builder.table(table_of(builder.graph, entries, real)), shape);
  }
  const Shape each = builder[entries[0]].shape;
  for (NodeId& id : entries) id = Symbolic{&builder, id}.unsqueezed(0).id;
  shape.insert(shape.end(), each.begin(), each.end());
  return builder.reshape(builder.concat(entries, 0), shape);
}

}  // namespace assay
