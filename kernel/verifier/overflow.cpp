// No operation on indices overflows the width that it is computed in. Intervals settle most of
// them, and the solver gets the rest. Offsets wrap, and are right by offset_within_footprint.
#include <algorithm>
#include <set>

#include "kernel/ir/index_codegen.h"
#include "kernel/verifier/queries.h"
#include "support/error.h"

namespace assay::kernel {
namespace {

using ExpressionKind = IndexExpression::Kind;

/// Ends included. No product of two values in 64 bits overflows it.
struct Span {
  WideInt low = 0;
  WideInt high = 0;

  [[nodiscard]] bool holds(const Span& other) const {
    return low <= other.low && other.high <= high;
  }
};

Span span_of(Type type) {
  return {std::max<WideInt>(least_value(type), -INT64_MAX),
          std::min<WideInt>(greatest_value(type), INT64_MAX)};
}
Span span_of(Width width) { return span_of(width == Width::narrow ? Type::i32 : Type::i64); }

WideInt rounded_down(WideInt a, int64_t b) { return a / b - (a % b < 0 ? 1 : 0); }

/// What it computes, if nothing overflows.
Index value_of(const IndexExpression& node) {
  const auto operand = [&](size_t at) { return value_of(node.operands[at]); };
  switch (node.kind) {
    case ExpressionKind::number: return node.number;
    case ExpressionKind::symbol: return Index::symbol(static_cast<int>(node.number));
    case ExpressionKind::converted: return operand(0);
    case ExpressionKind::negated: return 0 - operand(0);
    case ExpressionKind::sum: return operand(0) + operand(1);
    case ExpressionKind::difference: return operand(0) - operand(1);
    case ExpressionKind::product: return operand(0) * operand(1);
    case ExpressionKind::quotient: return floor_div(operand(0), node.number);
    case ExpressionKind::remainder: return remainder(operand(0), node.number);
    case ExpressionKind::minimum: return min(operand(0), operand(1));
    case ExpressionKind::maximum: return max(operand(0), operand(1));
    case ExpressionKind::exclusive_or: break;
  }
  throw Bug("a swizzled offset is small enough for intervals");
}

class Overflows {
 public:
  explicit Overflows(const AccessAnalysis& analysis)
      : analysis_(analysis), kernel_(analysis.kernel), codegen_(kernel_), instance_(kernel_, 'a') {
    for (const Parameter& each : kernel_.parameters) {
      symbols_[each.symbol] = each.is_extent ? Span{0, each.most} : span_of(Width::wide);
      if (each.is_extent)
        limits_.push_back(instance_.not_negative(each.most - Index::symbol(each.symbol)));
    }
  }

  Formula find() {
    const Binders none;
    scopes_ = &none;
    for (const Binder& axis : analysis_.grid) declare(axis.symbol, *axis.bound);
    for (const StatementSite& site : analysis_.sites) {
      scopes_ = &site.scopes;
      visit(site);
    }
    for (const MemoryAccess& use : analysis_.accesses) {
      scopes_ = &use.site->scopes;
      visit(*use.access);
    }
    return all_of({all_of(limits_), any_of(faults_)});
  }

 private:
  void visit(const StatementSite& site) {
    if (const auto* loop = site.as<Loop>()) declare(loop->symbol, loop->extent);
    if (const auto* bind = site.as<Bind>()) declare(bind->symbol, bind->limit);
    if (const auto* branch = site.as<Branch>()) span(branch->slack);
    if (const auto* hint = site.as<Prefetch>()) visit(hint->access);
    if (const auto* product = site.as<MultiplyTiles>()) span(product->first_row);
    if (const auto* receive = site.as<Receive>()) {
      // There is room to add where a panel starts.
      const Span room{INT32_MIN, INT32_MAX - most_panel_rows};
      for (const Shape& corner : receive->corners) {
        for (const Index& index : corner) confine(index, room);
      }
    }
    const auto* define = site.as<Define>();
    if (define == nullptr) return;
    if (define->operation == Operation::from_thread) confine(define->index, {0, kernel_.wave - 1});
    if (define->operation != Operation::index || codegen_.is_data(define->index)) return;
    const Type type = kernel_.value_types[static_cast<size_t>(define->value)];
    Span room = span_of(is_float(type) ? Type::i64 : type);
    room.high -= static_cast<WideInt>(define->bits) * (kernel_.lanes - 1);
    confine(define->index, room);
  }

  void visit(const Access& access) {
    span(codegen_.offset(access));
    if (!access.lane_axis) return;
    span(access.count);
    span(codegen_.wrapped(analysis_.buffer(access).strides[*access.lane_axis]));
  }

  /// A loop's symbol reaches its extent.
  void declare(int symbol, const Index& extent) {
    const Span extents = confine(extent, {-INT64_MAX, span_of(codegen_.width_of(symbol)).high});
    symbols_[symbol] = {0, std::max<WideInt>(extents.high - 1, 0)};
  }

  Span span(const Index& index) {
    const IndexExpression spelled = codegen_.of(index);
    if (spelled_right_.insert(index).second)
      ensure(value_of(spelled) == index, "an index is spelled as what it is");
    return span(spelled);
  }

  Span confine(const Index& index, const Span& room) {
    return confine(span(index), room, [&] { return index; });
  }

  /// The span, if the solver finds no overflow.
  template <class Value>
  Span confine(const Span& found, const Span& room, Value value) {
    if (room.holds(found)) return found;
    const IntegerTerm term = instance_.term(value());
    const Formula fits = all_of({integer(static_cast<int64_t>(room.low)) <= term,
                                 term <= integer(static_cast<int64_t>(room.high))});
    faults_.push_back(all_of({instance_.happens(*scopes_), negation(fits)}));
    return {std::clamp(found.low, room.low, room.high),
            std::clamp(found.high, room.low, room.high)};
  }

  Span span(const IndexExpression& node) {
    const Span a = node.operands.empty() ? Span{} : span(node.operands.front());
    const Span b = node.operands.size() < 2 ? Span{} : span(node.operands.back());
    const Width width = node.width();
    if (width == Width::wrapping) {
      ensure(node.kind <= ExpressionKind::product, "only sums and products wrap");
      return span_of(Width::wide);
    }
    return confine(combined(node, a, b), span_of(width), [&] { return value_of(node); });
  }

  [[nodiscard]] Span combined(const IndexExpression& node, const Span& a, const Span& b) const {
    switch (node.kind) {
      case ExpressionKind::number: return {node.number, node.number};
      case ExpressionKind::symbol: return symbols_.at(static_cast<int>(node.number));
      case ExpressionKind::converted: return a;
      case ExpressionKind::negated: return {-a.high, -a.low};
      case ExpressionKind::sum: return {a.low + b.low, a.high + b.high};
      case ExpressionKind::difference: return {a.low - b.high, a.high - b.low};
      case ExpressionKind::product: {
        const auto [low, high] =
            std::minmax({a.low * b.low, a.low * b.high, a.high * b.low, a.high * b.high});
        return {low, high};
      }
      case ExpressionKind::quotient:
        ensure(node.number > 0, "a kernel divides indices by positive constants only");
        return {rounded_down(a.low, node.number), rounded_down(a.high, node.number)};
      case ExpressionKind::remainder: return {0, node.number - 1};
      case ExpressionKind::minimum: return {std::min(a.low, b.low), std::min(a.high, b.high)};
      case ExpressionKind::maximum: return {std::max(a.low, b.low), std::max(a.high, b.high)};
      case ExpressionKind::exclusive_or: break;
    }
    // It has no higher bit than its operands have.
    const WideInt most = 2 * std::max({-a.low, a.high, -b.low, b.high});
    return {-most, most};
  }

  const AccessAnalysis& analysis_;
  const Kernel& kernel_;
  IndexCodegen codegen_;
  Instance instance_;
  const Binders* scopes_ = nullptr;
  std::map<int, Span> symbols_;
  std::set<Index> spelled_right_;
  std::vector<Formula> limits_;
  std::vector<Formula> faults_;
};

}  // namespace

Queries overflow_queries(const AccessAnalysis& analysis) {
  return {{Claim::no_index_overflow, "an index overflows", Overflows(analysis).find()}};
}

}  // namespace assay::kernel
