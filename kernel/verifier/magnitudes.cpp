#include "kernel/verifier/magnitudes.h"

#include <algorithm>
#include <bit>
#include <set>
#include <span>
#include <utility>

#include "kernel/ir/ranges.h"
#include "kernel/verifier/access_analysis.h"
#include "support/error.h"

namespace assay::kernel {
namespace {

/// What is known of a value: that it is the integer it stands for, and within these bounds.
struct Known : Bounds {
  bool pair = false;  ///< The bounds are those of its two halves.
};
/// Nothing, if the value may have wrapped or been rounded on its way.
using Magnitude = std::optional<Known>;

/// Far beyond any word. Products stop here, and so a few of them can be added.
constexpr WideInt enormous = WideInt{1} << 120;

WideInt product_of(WideInt a, WideInt b) {
  WideInt product = 0;
  if (__builtin_mul_overflow(a, b, &product)) return (a < 0) == (b < 0) ? enormous : -enormous;
  return std::clamp(product, -enormous, enormous);
}

Bounds operator+(const Bounds& a, const Bounds& b) { return {a.low + b.low, a.high + b.high}; }
Bounds operator*(const Bounds& a, const Bounds& b) {
  const auto [low, high] = std::minmax({product_of(a.low, b.low), product_of(a.low, b.high),
                                        product_of(a.high, b.low), product_of(a.high, b.high)});
  return {low, high};
}
bool holds(const Bounds& outer, const Bounds& inner) {
  return outer.low <= inner.low && inner.high <= outer.high;
}

Magnitude either(const Magnitude& a, const Magnitude& b) {
  if (!a || !b || a->pair != b->pair) return std::nullopt;
  return Known{{std::min(a->low, b->low), std::max(a->high, b->high)}, a->pair};
}

/// The run of integers that the type holds exactly.
Bounds bounds_of(Type type) {
  if (!is_float(type)) return {least_value(type), greatest_value(type)};
  const WideInt most = WideInt{1} << format_of(type).precision;
  return {-most, most};
}

Magnitude fitted(const Bounds& bounds, Type type) {
  return holds(bounds_of(type), bounds) ? Magnitude(Known{bounds}) : std::nullopt;
}

Magnitude of_literal(uint64_t bits, Type type) {
  if (type == Type::f64 && bits == 0) return Known{};
  const WideInt value = is_signed_integer(type) ? WideInt{static_cast<int64_t>(bits)} : bits;
  return is_float(type) ? std::nullopt : fitted({value, value}, type);
}

class Analysis {
 public:
  explicit Analysis(const Kernel& kernel) : kernel_(kernel), analysis_(kernel) {
    for (const Parameter& parameter : kernel.parameters) {
      if (parameter.is_extent) ranges_.declare_extent(parameter.symbol);
    }
    for (const Binder& scope : analysis_.grid) ranges_.declare(scope.symbol, *scope.bound);
    for (const StatementSite& site : analysis_.sites) {
      if (const auto* loop = site.as<Loop>()) ranges_.declare(loop->symbol, loop->extent);
      if (const auto* define = site.as<Define>()) definitions_[define->value] = &site;
      if (const auto* assign = site.as<Assign>()) assignments_[assign->variable].push_back(&site);
    }
    for (const Reduced& each : kernel.reduced) moduli_[each.value] = each.modulus;
  }

  /// Empty if there is none.
  std::string first_fault() {
    for (const StatementSite& site : analysis_.sites) {
      if (const auto* assign = site.as<Assign>(); assign != nullptr && is_exact(assign->terms)) {
        if (!of(assign->variable)) return overflow(assign->variable);
      } else if (const auto* store = site.as<Store>(); store != nullptr && is_exact(store->terms)) {
        if (!of(store->value)) return overflow(store->value);
      } else if (const auto* atomic = site.as<AtomicAdd>()) {
        if (is_exact(atomic->terms)) return "nothing bounds a sum of atomic additions";
      } else if (const auto* product = site.as<MultiplyFragments>()) {
        if (std::ranges::any_of(product->terms, [&](const Terms& each) { return is_exact(each); }))
          return "nothing bounds the sums of a matrix unit";
      }
    }
    for (const MemoryAccess& use : analysis_.accesses) {
      const std::optional<Bounds>& promised = analysis_.buffer(*use.access).bounds;
      if (use.kind == MemoryAccess::Kind::read || !promised) continue;
      const Magnitude written = written_by(*use.site);
      if (!written || written->pair || !holds(*promised, *written))
        return fmt::format("a value may be outside its buffer's {}..{}", promised->low,
                           promised->high);
    }
    for (const Reduced& each : kernel_.reduced) {
      if (each.operand && !of(*each.operand)) return overflow(*each.operand);
      if (!meets_premises(each))
        return fmt::format("{} is too narrow for a reduction modulo {}",
                           name_of(type_of(each.value)), each.modulus);
    }
    return "";
  }

 private:
  [[nodiscard]] Type type_of(int id) const { return kernel_.value_types[static_cast<size_t>(id)]; }
  [[nodiscard]] const Define& definition(int id) const {
    return *definitions_.at(id)->as<Define>();
  }
  [[nodiscard]] bool is_exact(const std::optional<Terms>& terms) const {
    return terms && kernel_.reductions[static_cast<size_t>(terms->reduction)].exact;
  }
  [[nodiscard]] std::string overflow(int id) const {
    return fmt::format("a sum of products of residues, or a factor of one, may not fit its {}",
                       name_of(type_of(id)));
  }

  [[nodiscard]] bool meets_premises(const Reduced& reduced) const {
    const Type type = type_of(reduced.value);
    if (type != Type::u32 && type != Type::u64) return false;
    const WideInt word = greatest_value(type) + 1;
    switch (reduced.method) {
      case Reduced::Method::mask:
        return std::has_single_bit(reduced.modulus) && reduced.modulus <= word;
      case Reduced::Method::shoup: return 2 * WideInt{reduced.modulus} <= word;
      default: return reduced.modulus > 0 && reduced.modulus < word;
    }
  }

  /// Over the whole run. A value that is met again while it is being worked out is unknown.
  Magnitude of(int id) {
    if (const auto [entry, fresh] = values_.try_emplace(id); !fresh) return entry->second;
    if (moduli_.contains(id)) return values_[id] = Known{{0, moduli_[id] - 1}};
    return values_[id] = evaluate(definition(id));
  }

  Magnitude of_buffer(int number) {
    const Buffer& buffer = kernel_.buffers[static_cast<size_t>(number)];
    if (const auto [entry, fresh] = buffers_.try_emplace(number); !fresh) return entry->second;
    if (!buffer.bounds && buffer.is_argument()) return std::nullopt;
    // Idle lanes, and whatever lies beyond an edge, are zero.
    Magnitude all = Known{};
    if (buffer.bounds) return buffers_[number] = either(all, Known{*buffer.bounds});
    bool first = true;
    for (const MemoryAccess& use : analysis_.accesses) {
      if (use.kind == MemoryAccess::Kind::read || use.access->buffer != number) continue;
      const Magnitude written = written_by(*use.site);
      if (std::exchange(first, false) && written) all = Known{{}, written->pair};
      all = either(all, written);
    }
    return buffers_[number] = all;
  }

  Magnitude written_by(const StatementSite& site) {
    if (const auto* store = site.as<Store>()) return of(store->value);
    if (const auto* copy = site.as<Copy>()) return of_buffer(copy->from.buffer);
    return std::nullopt;
  }

  /// The multiplier ignores a factor's upper bits, so there may be none.
  std::optional<Bounds> half_product(const Define& step) {
    constexpr Bounds half{0, (WideInt{1} << half_product_bits) - 1};
    const Magnitude a = of(step.operands[0]);
    const Magnitude b = of(step.operands[1]);
    if (!a || !b || a->pair || b->pair || !holds(half, *a) || !holds(half, *b)) return std::nullopt;
    const WideInt most = a->high * b->high;
    return Bounds{0, step.operation == Operation::add_high_product ? most >> half_product_bits
                                                                   : std::min(most, half.high)};
  }

  /// What a step of a running sum adds to its last operand.
  std::optional<Bounds> increase(const Define& step) {
    if (step.operation == Operation::add_low_product ||
        step.operation == Operation::add_high_product)
      return half_product(step);
    const bool pairs = step.operation == Operation::add_pair_products;
    if (!pairs && step.operation != Operation::fused_multiply_add &&
        step.operation != Operation::add)
      return std::nullopt;
    const Magnitude a = of(step.operands[0]);
    if (!a || a->pair != pairs) return std::nullopt;
    if (step.operation == Operation::add) return *a;
    const Magnitude b = of(step.operands[1]);
    if (!b || b->pair != pairs) return std::nullopt;
    return pairs ? *a * *b + *a * *b : *a * *b;
  }

  /// Only a running sum has bounds: its start, and each step as often as its loops can take it.
  Magnitude of_variable(const Define& variable) {
    const Magnitude start = of(variable.operands[0]);
    if (!start || start->pair) return std::nullopt;
    Bounds total = *start;
    const size_t outside = definitions_.at(variable.value)->scopes.size();
    for (const StatementSite* site : assignments_[variable.value]) {
      const Define& step = definition(site->as<Assign>()->value);
      if (step.operands.empty() || step.operands.back() != variable.value) return std::nullopt;
      std::optional<Bounds> added = increase(step);
      if (!added) return std::nullopt;
      added = *added * Bounds{0, 1};
      for (const Binder& scope : std::span(site->scopes).subspan(outside)) {
        if (scope.kind != Binder::Kind::loop && scope.kind != Binder::Kind::unrolled) continue;
        const long double trips = std::clamp(ranges_.of(*scope.bound).high, 0.0L, 0x1p120L);
        added = *added * Bounds{0, static_cast<WideInt>(trips)};
      }
      total = total + *added;
      if (!fitted(total, type_of(variable.value))) return std::nullopt;
    }
    return Known{total};
  }

  /// An arm of a select on `a < b`, one of which is a literal, sees less of the other.
  Magnitude of_arm(const Define& condition, int arm, bool taken) {
    if (condition.operation != Operation::less) return of(arm);
    const bool literal_first = definition(condition.operands[0]).operation == Operation::literal;
    const int tested = condition.operands[literal_first ? 1 : 0];
    const Magnitude limit = of(condition.operands[literal_first ? 0 : 1]);
    Magnitude seen = of(tested);
    if (!limit || !seen || limit->low != limit->high || seen->pair ||
        definition(tested).operation == Operation::variable)
      return of(arm);
    const int strictly = taken ? 1 : 0;
    if (literal_first == taken) {
      seen->low = std::min(std::max(seen->low, limit->low + strictly), seen->high);
    } else {
      seen->high = std::max(std::min(seen->high, limit->low - strictly), seen->low);
    }
    if (arm == tested) return seen;
    const Define& made = definition(arm);
    const bool moves = made.operation == Operation::add || made.operation == Operation::subtract;
    return moves && made.operands[0] == tested ? arithmetic(made, seen, of(made.operands[1]))
                                               : of(arm);
  }

  [[nodiscard]] Magnitude arithmetic(const Define& define, const Magnitude& a,
                                     const Magnitude& b) const {
    if (!a || !b || a->pair || b->pair) return std::nullopt;
    const Type type = type_of(define.value);
    const int bits = 8 * byte_size(type);
    switch (define.operation) {
      case Operation::add: return fitted(*a + *b, type);
      case Operation::subtract: return fitted(*a + Bounds{-b->high, -b->low}, type);
      case Operation::multiply: return fitted(*a * *b, type);
      case Operation::multiply_high:
        if (a->low < 0 || b->low < 0) return std::nullopt;
        return Known{{0, static_cast<WideInt>(static_cast<__uint128_t>(a->high) *
                                                  static_cast<__uint128_t>(b->high) >>
                                              bits)}};
      case Operation::bit_and: return b->low < 0 ? std::nullopt : fitted({0, b->high}, type);
      case Operation::shift_right:
        return fitted({a->low >> define.bits, a->high >> define.bits}, type);
      case Operation::convert: return fitted(*a, type);
      case Operation::pair_of_shorts:
        if (!fitted(*a, Type::i16) || !fitted(*b, Type::i16)) return std::nullopt;
        return either(Known{*a, true}, Known{*b, true});
      default: return std::nullopt;
    }
  }

  Magnitude evaluate(const Define& define) {
    const std::vector<int>& operands = define.operands;
    const Type type = type_of(define.value);
    switch (define.operation) {
      case Operation::literal: return of_literal(define.bits, type);
      case Operation::index: return std::nullopt;
      case Operation::load: return of_buffer(define.access.buffer);
      case Operation::variable: return of_variable(define);
      case Operation::shuffle: return either(of(operands[0]), of(operands[1]));
      case Operation::select:
        return either(of_arm(definition(operands[0]), operands[1], true),
                      of_arm(definition(operands[0]), operands[2], false));
      default: return arithmetic(define, of(operands.front()), of(operands.back()));
    }
  }

  const Kernel& kernel_;
  AccessAnalysis analysis_;
  Ranges ranges_;
  std::map<int, const StatementSite*> definitions_;
  std::map<int, std::vector<const StatementSite*>> assignments_;
  std::map<int, uint64_t> moduli_;
  std::map<int, Magnitude> values_;
  std::map<int, Magnitude> buffers_;
};

}  // namespace

std::optional<Obligation> check_magnitudes(const Kernel& kernel) {
  if (kernel.reduced.empty() && std::ranges::none_of(kernel.reductions, &ReductionDomain::exact))
    return std::nullopt;
  constexpr std::array by_method = {"masked_reduction_right", "modular_sum_right",
                                    "barrett_reduction_right", "shoup_multiplication_right"};
  std::set<std::string> theorems(kernel.theorems.begin(), kernel.theorems.end());
  for (const Reduced& each : kernel.reduced)
    theorems.insert(by_method[static_cast<size_t>(each.method)]);
  const std::string fault = Analysis(kernel).first_fault();
  return Obligation{Claim::no_value_overflow,
                    fault.empty() ? Status::proved : Status::refuted,
                    fault,
                    {theorems.begin(), theorems.end()}};
}

}  // namespace assay::kernel
