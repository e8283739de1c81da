#include "validation/cases/distributions.h"

#include <bit>
#include <cmath>
#include <utility>

#include "oracle/encoding.h"
#include "validation/cases/exact_distributions.h"

namespace assay {
namespace {

/// The value of the type that is nearest to `end` from the side of `inward` (1 or -1).
double float_end(long double end, Type type, int inward) {
  const FloatFormat format = format_of(type);
  const long double largest = oracle::greatest_finite(format);
  end = std::clamp(end, -largest, largest);
  const int spacing =
      std::max(end == 0 ? format.min_exponent : std::ilogb(end), format.min_exponent) -
      format.precision + 1;
  return static_cast<double>(
      std::scalbn(inward * std::ceil(inward * std::scalbn(end, -spacing)), spacing));
}

/// The lines of a tensor along the axis that it is reduced over.
template <class FillLine>
void for_each_line(const Tensor& tensor, const InputRole& role, FillLine fill_line) {
  Extents starts = tensor.shape;
  int64_t length = 1;
  int64_t stride = 0;
  if (!starts.empty()) {
    const size_t axis = role.axis.value_or(starts.size() - 1);
    length = std::exchange(starts[axis], 1);
    stride = tensor.strides[axis];
  }
  Cursor start(starts, tensor.strides);
  for (int64_t lines = length == 0 ? 0 : element_count(starts); lines > 0;
       --lines, start.advance()) {
    fill_line(start.offset(), stride, length);
  }
}

/// Draws the lines of one float tensor.
class FloatGenerator {
 public:
  FloatGenerator(Type type, const Allowed& allowed, const InputRole& role,
                 Distribution distribution, Random random)
      : specials_(allowed.specials),
        multiplied_(role.multiplied && distribution <= Distribution::sparse_left),
        factor_(role.factor),
        right_operand_(role.right_operand),
        carried_(role.carried),
        scored_(role.scored),
        least_normal_(std::ldexp(1.0, format_of(type).min_exponent)),
        epsilon_(std::ldexp(1.0, 1 - format_of(type).precision)),
        low_(float_end(allowed.low, type, 1)),
        high_(float_end(allowed.high, type, -1)),
        distribution_(distribution),
        random_(random),
        sign_(random_.one_in(2) ? 1 : -1) {
    // A range that falls between two values of the type stands for the nearer.
    if (low_ > high_) low_ = high_ = static_cast<double>(oracle::cast_value(allowed.low, type));
    base_ = within(0);
    if (distribution == Distribution::sparse_left && (role.right_operand || !role.axis))
      distribution_ = Distribution::typical;
    if (distribution == Distribution::sparse_right && !role.right_operand)
      distribution_ = Distribution::typical;
    // Wrong weights would not show on values that are all alike.
    if (distribution == Distribution::ends && role.averaged) distribution_ = Distribution::typical;
    while (grid_ > least_normal_ && std::floor(high_ / grid_) - std::ceil(low_ / grid_) < 1)
      grid_ /= 2;
  }

  /// The first line has its marks at both ends, so that a dropped first or last term always shows.
  void draw(std::vector<double>& line) {
    const bool first = lines_drawn_++ == 0;
    const auto each = [&](auto value) { std::generate(line.begin(), line.end(), value); };
    if (multiplied_) return near_one(line);
    switch (distribution_) {
      case Distribution::typical: return each([&] { return typical(); });
      case Distribution::integers: return each([&] { return small_whole(line.size()); });
      case Distribution::sparse_left:
      case Distribution::sparse_right:
        each([&] { return base_; });
        (first ? line.front() : somewhere(line)) = typical();
        (first ? line.back() : somewhere(line)) = typical();
        return;
      case Distribution::offset: return offset(line);
      case Distribution::spikes: return spikes(line, first);
      case Distribution::wide: return wide(line);
      case Distribution::ties: {
        const std::vector<double> few = {0.0, -0.0, typical(), typical()};
        const double only = random_.pick(few);
        const bool constant = random_.one_in(3);
        return each([&] { return constant ? only : random_.pick(few); });
      }
      case Distribution::same_sign:
        return each([&] { return base_ + sign_ * (0.5 + 3 * random_.unit()); });
      case Distribution::ends: return ends(line, first);
      case Distribution::negative_zeros: return each([] { return -0.0; });
      case Distribution::scales: {
        const int exponent = 6 - static_cast<int>(random_.below(random_.one_in(2) ? 8 : 26));
        return each([&] { return base_ + std::ldexp(between(-2, 2), exponent); });
      }
      case Distribution::ramps: return ramp(line, first);
      case Distribution::saturated: {
        const double end = -low_ > high_ || (low_ == -high_ && sign_ < 0) ? low_ : high_;
        return each([&] { return scored_ && factor_ ? base_ : end * (1 - random_.unit() / 64); });
      }
      case Distribution::boundaries: return each([&] { return boundary(); });
      case Distribution::thresholds:
      case Distribution::specials: return each([&] { return typical(); });
    }
  }

  [[nodiscard]] double within(double value) const { return std::clamp(value, low_, high_); }

  /// Called on a line that is already within the range.
  void add_specials(std::vector<double>& line) {
    if (distribution_ != Distribution::specials || specials_.empty()) return;
    const double special = random_.pick(specials_);
    const auto length = static_cast<int64_t>(line.size());
    switch (random_.below(8)) {
      case 0: somewhere(line) = special; return;
      case 1: std::fill(line.begin(), line.begin() + random_.below(length), special); return;
      case 2: std::fill(line.end() - random_.below(length), line.end(), special); return;
      case 3: std::fill(line.begin(), line.end(), special); return;
      case 4:
        for (double& value : line) value = random_.one_in(2) ? random_.pick(specials_) : value;
        return;
      default: return;
    }
  }

 private:
  double between(double low, double high) {
    const double share = random_.unit();
    return low * (1 - share) + high * share;
  }
  [[gnu::always_inline]] double typical() { return between(within(base_ - 2), within(base_ + 2)); }

  /// One of the few multiples of `grid_` nearest to zero. Long sums get smaller terms.
  double small_whole(size_t terms) {
    const double reach = terms > (size_t{1} << 18) ? 1 : 3;
    const double centre = std::round(base_ / grid_);
    const double first = std::max(std::ceil(low_ / grid_), centre - reach);
    const double last = std::min(std::floor(high_ / grid_), centre + reach);
    return (first + std::floor(random_.unit() * (last - first + 1))) * grid_;
  }

  /// A number of few bits, which is a tie for some narrower float, or a neighbour of such.
  double boundary() {
    const int bits = random_.pick<int>({1, 1, 2, 4, 5, 9, 9, 12, 12});
    const double odd = 2 * std::floor(std::ldexp(between(0.5, 1), bits - 1)) + 1;
    const int exponent =
        static_cast<int>(random_.one_in(4) ? random_.below(20) - 10 : random_.below(4) - 2);
    const double value =
        std::ldexp(odd, exponent + 1 - bits) * (low_ < 0 && random_.one_in(2) ? -1 : 1);
    return base_ + value * (1 + epsilon_ * random_.pick<double>({0, 0, -1, 1}));
  }

  /// No partial product leaves the range of an f32. Of the integers, all are exact.
  void near_one(std::vector<double>& line) {
    const double reach = distribution_ == Distribution::integers
                             ? 0
                             : std::min(1.0, 40 / static_cast<double>(line.size()));
    for (double& value : line) {
      const double size = 1 + between(-reach, reach) / 2;
      value = low_ < -size && random_.one_in(2) ? -size : size;
    }
    somewhere(line) *= 0.25;
    line.front() *= 3;
    line.back() *= 0.625;
  }

  /// Faults gather at the ends, and where tiles meet.
  double& somewhere(std::vector<double>& line) {
    const int64_t choice = random_.below(8);
    if (choice < 2) return choice == 0 ? line.front() : line.back();
    const auto length = static_cast<int64_t>(line.size());
    int64_t place = random_.below(length);
    if (choice < 4) {
      const int64_t tile = int64_t{1} << random_.below(std::bit_width(line.size()));
      place = std::max<int64_t>(place / tile * tile - (choice - 2), 0);
    }
    return line[static_cast<size_t>(place)];
  }

  /// A product's right operand stays at one end, so that whole rows of the product are extreme.
  void ends(std::vector<double>& line, bool first) {
    if (carried_ && (first || random_.one_in(2))) {
      // So near the top of its range, a gate lets a state last for thousands of steps.
      for (double& value : line) value = between(high_, high_ - (high_ / 8192 - low_ / 8192));
      return;
    }
    const bool low = !right_operand_ && (first || random_.one_in(2));
    const double end = low ? low_ : high_;
    for (double& value : line) value = end + (low ? 3 : -3) * random_.unit();
  }

  void ramp(std::vector<double>& line, bool first) {
    const double scale = factor_ ? 4 : random_.pick<double>({4, 30, 200});
    const double reach = scale * between(0.75, 1);
    const double from = within(base_ - reach);
    const double to = within(base_ + reach);
    for (size_t i = 0; i < line.size(); ++i)
      line[i] = from + (to - from) * static_cast<double>(i) / static_cast<double>(line.size());
    if (!first && random_.one_in(2)) std::reverse(line.begin(), line.end());
  }

  void spikes(std::vector<double>& line, bool first) {
    const double top = within(first ? 100 : random_.pick<double>({0, 100, -100}));
    // A product's operands make their spike together: the first row meets the first column.
    for (double& value : line) value = factor_ ? (first ? top : base_) : top - 200 - random_.unit();
    if (first) line.front() = top;
    (first ? line.back() : somewhere(line)) = top - random_.unit();
    if (!first && random_.one_in(2)) somewhere(line) = top - random_.unit();
  }

  void offset(std::vector<double>& line) {
    const double end =
        std::abs(low_) > std::abs(high_) || (low_ == -high_ && random_.one_in(2)) ? low_ : high_;
    const double centre = between(end, within(end * 0.75));
    // Too small a spread drowns in the mean's own bound, which grows with the length. One outlier
    // leaves the variance's bound far tighter than noise in every element does.
    const auto length_bits = static_cast<int>(std::bit_width(line.size()));
    const int finest = std::clamp(22 - length_bits, 6, 15);
    const double spread =
        std::ldexp(std::abs(centre), -finest + static_cast<int>(random_.below(finest - 3)));
    const bool outlier = !random_.one_in(length_bits > 10 ? 8 : 2);
    for (double& value : line)
      value = outlier ? centre : centre - std::copysign(spread, end) * random_.unit();
    if (outlier) somewhere(line) = centre - std::copysign(spread, end);
  }

  void wide(std::vector<double>& line) {
    const int64_t kind = random_.below(4);
    const int line_shrink = static_cast<int>(random_.below(24));
    for (double& value : line) {
      value = between(low_, high_);
      if (kind == 1) value = std::ldexp(value, -line_shrink);
      if (kind == 2) value = std::ldexp(value, -static_cast<int>(random_.below(40)));
      if (kind == 3 && random_.one_in(4)) {
        const double tiny = least_normal_ * random_.unit();
        value = random_.pick<double>({low_, high_, 0, 1, -1, tiny, -tiny});
      }
    }
  }

  std::vector<double> specials_;
  bool multiplied_;
  bool factor_;
  bool right_operand_;
  bool carried_;
  bool scored_;
  int64_t lines_drawn_ = 0;
  double least_normal_;
  double epsilon_;
  double low_;
  double high_;
  double base_ = 0;  ///< The value nearest to zero.
  double grid_ = 1;  ///< The coarsest power of two, up to 1, with two multiples in the range.
  Distribution distribution_;
  Random random_;
  double sign_;
};

void fill_floats(const Tensor& tensor, const Allowed& allowed, const InputRole& role,
                 Distribution distribution, Random random) {
  // Neighbouring columns are stored together, or each element would miss the cache.
  constexpr size_t most_lines = 16;
  constexpr int64_t longest_held_line = 1 << 16;
  FloatGenerator generator(tensor.type, allowed, role, distribution, random);
  std::array<std::vector<double>, most_lines> lines;
  size_t held = 0;
  int64_t first = 0;
  int64_t step = 0;
  const auto store_held = [&] {
    const size_t count = std::exchange(held, 0);
    const size_t length = count == 0 ? 0 : lines[0].size();
    for (size_t along = 0; along < length; ++along) {
      int64_t at = first + static_cast<int64_t>(along) * step;
      for (size_t line = 0; line < count; ++line, ++at) {
        if (tensor.type == Type::f32) {
          tensor.write(at, static_cast<float>(lines[line][along]));
        } else {
          oracle::store_value(tensor, at, oracle::cast_value(lines[line][along], tensor.type));
        }
      }
    }
  };
  for_each_line(tensor, role, [&](int64_t start, int64_t stride, int64_t length) {
    if (held == most_lines || start != first + static_cast<int64_t>(held) ||
        length > longest_held_line)
      store_held();
    if (held == 0) first = start;
    step = stride;
    std::vector<double>& line = lines[held++];
    line.resize(static_cast<size_t>(length));
    generator.draw(line);
    for (double& value : line) value = generator.within(value);
    generator.add_specials(line);
  });
  store_held();
}

WideInt near_a_power_of_two(WideInt low, WideInt high, Random& random) {
  const auto bits =
      static_cast<int64_t>(std::bit_width(static_cast<uint64_t>(std::max(high, -low))));
  const int64_t exponent = random.below(bits + 1);
  // A bit further down makes a tie for some float, or just misses one.
  const int64_t lower = exponent - random.pick<int64_t>({8, 11, 24, 53, 64, 64});
  const WideInt value =
      (WideInt{1} << exponent) + (lower >= 0 ? WideInt{1} << lower : 0) + random.below(3) - 1;
  return std::clamp(low < 0 && random.one_in(2) ? -value : value, low, high);
}

void fill_integers(const Tensor& tensor, const Allowed& allowed, const InputRole& role,
                   Distribution distribution, Random random) {
  auto low = static_cast<WideInt>(oracle::cast_value(std::ceil(allowed.low), tensor.type));
  auto high = static_cast<WideInt>(oracle::cast_value(std::floor(allowed.high), tensor.type));
  if ((role.index_limit || role.radicand) && high >= 0) low = std::max<WideInt>(low, 0);
  if (role.index_limit && *role.index_limit > low)
    high = std::min<WideInt>(high, *role.index_limit - 1);
  high = std::max(low, high);
  const bool whole_range = distribution == Distribution::wide ||
                           ((role.index_limit || role.packed || allowed.is_of_places) &&
                            distribution != Distribution::ties);
  const WideInt reach = distribution == Distribution::ties       ? 1
                        : distribution == Distribution::integers ? 3
                                                                 : 100;
  const WideInt base = distribution == Distribution::offset || distribution == Distribution::ends
                           ? (random.one_in(2) ? low : high)
                           : std::clamp<WideInt>(0, low, high);
  const WideInt first = whole_range ? low : std::max(low, base - reach);
  const WideInt last =
      whole_range
          ? high
          : std::min(high,
                     base + (distribution == Distribution::same_sign && low < -1 ? -1 : reach));
  // It is 0 for all 2^64 values.
  const auto count = static_cast<uint64_t>(std::max(last, first) - first + 1);
  for_each_line(tensor, role, [&](int64_t start, int64_t stride, int64_t length) {
    for (; length > 0; --length, start += stride) {
      WideInt value = first + (count == 0 ? random.bits() : random.bits() % count);
      if (whole_range && random.one_in(8))
        value = std::clamp(random.pick<WideInt>({low, high, -1, 0, 1}), low, high);
      if (distribution == Distribution::saturated && !whole_range)
        value = std::max(low, high - random.below(3));
      if (distribution == Distribution::boundaries) value = near_a_power_of_two(low, high, random);
      // Enough even factors would wrap any product to 0.
      if (role.multiplied && distribution != Distribution::ties && value < high) value |= 1;
      if (role.divisor && value == 0) value = high > 0 ? 1 : std::max<WideInt>(low, -1);
      tensor.set_bits(start, static_cast<uint64_t>(tensor.type == Type::i4 ? value & 15 : value));
    }
  });
}

/// In some rows, one element, a run at the end, about half of them, or all.
void add_sentinels(const Tensor& tensor, const Allowed& allowed, Random random) {
  for_each_line(tensor, {}, [&](int64_t start, int64_t stride, int64_t length) {
    const int64_t kind = random.below(8);
    const int64_t place = random.below(length);
    for (int64_t k = 0; k < length; ++k) {
      if (kind < 2 ? k == place : kind < 4 ? k >= place : kind < 7 ? random.one_in(2) : true)
        oracle::store_value(tensor, start + k * stride, random.pick(allowed.specials));
    }
  });
}

/// Puts some elements on the role's thresholds, and some on the values next to them.
void add_thresholds(const Tensor& tensor, const Allowed& allowed, const InputRole& role,
                    Random random) {
  std::vector<long double> values;
  for (const long double threshold : role.thresholds) {
    const long double on = oracle::cast_value(threshold, tensor.type);
    const long double step =
        is_float(tensor.type) ? std::ldexp(std::abs(on), 1 - format_of(tensor.type).precision) : 1;
    for (const long double near : {on - step, on, on, on + step}) {
      const long double value = oracle::cast_value(near, tensor.type);
      const bool harmless = !(role.divisor && value == 0) &&
                            !((role.radicand || role.index_limit) && value < 0) &&
                            !(role.index_limit && value >= *role.index_limit);
      if (harmless && (!allowed.declared || (allowed.low <= value && value <= allowed.high)))
        values.push_back(value);
    }
  }
  Cursor cursor(tensor.shape, tensor.strides);
  for (int64_t left = values.empty() ? 0 : tensor.count(); left > 0; --left, cursor.advance()) {
    if (!random.one_in(3)) oracle::store_value(tensor, cursor.offset(), random.pick(values));
  }
}

}  // namespace

Allowed allowed_values(const Graph& graph, const Input& input, const DimValues& dims) {
  return allowed_values(graph, graph[input.node].type, graph[input.node].domain, &input, dims);
}

Allowed allowed_values(const Graph& graph, Type type, const Domain& domain, const Input* input,
                       const DimValues& dims) {
  Allowed allowed{-usual_magnitude, usual_magnitude};
  if (!is_float(type))
    allowed = {static_cast<long double>(least_value(type)),
               static_cast<long double>(greatest_value(type))};
  if (type == Type::f8e8m0) allowed = {0x1p-40, 0x1p40};
  allowed.domain = domain;
  allowed.values = graph.values.get();
  const auto modulus = domain.word_modulus();
  if (modulus) allowed.high = *modulus - 1;
  if (input == nullptr) return allowed;
  allowed.specials = input->specials;
  allowed.is_of_places = input->promises != Promises{};
  if (!input->range) return allowed;
  allowed.is_of_places = allowed.is_of_places || input->range->second.number.empty();
  allowed.declared = true;
  allowed.low = input->range->first.value(dims);
  allowed.high = input->range->second.value(dims);
  if (modulus) {
    allowed.low = std::max(allowed.low, 0.0L);
    allowed.high = std::min<long double>(allowed.high, *modulus - 1);
  }
  for (const long double end : {allowed.low, allowed.high}) {
    if (std::isinf(end) && is_float(type)) allowed.specials.push_back(static_cast<double>(end));
  }
  return allowed;
}

void make_dominant(const Tensor& tensor, const Allowed& allowed, Random random) {
  const size_t rank = tensor.shape.size();
  if (rank < 2 || tensor.shape[rank - 1] != tensor.shape[rank - 2] || tensor.count() == 0) return;
  const int64_t order = tensor.shape.back();
  const double low = float_end(allowed.low, tensor.type, 1);
  const double high = std::max(low, float_end(allowed.high, tensor.type, -1));
  for (int64_t first = 0; first < tensor.count(); first += order * order) {
    const auto at = [&, start = tensor.offset_of(first)](int64_t row, int64_t column) {
      return start + row * tensor.strides[rank - 2] + column * tensor.strides[rank - 1];
    };
    const auto value = [&](int64_t i, int64_t j) {
      return oracle::value_at<double>(tensor, at(i, j));
    };
    std::vector<double> diagonal(static_cast<size_t>(order));
    for (int64_t i = 0; i < order; ++i) {
      for (int64_t j = 0; j < order; ++j)
        diagonal[i] += std::max(std::abs(value(i, j)), std::abs(value(j, i)));
      diagonal[i] = diagonal[i] == 0 ? 1 : diagonal[i] * (1.125 + random.unit() / 4);
    }
    const double excess = *std::max_element(diagonal.begin(), diagonal.end()) / high;
    if (!std::isfinite(excess)) continue;
    const double scale = excess > 1 ? std::ldexp(1.0, -1 - std::ilogb(excess)) : 1;
    for (int64_t i = 0; i < order; ++i) {
      for (int64_t j = 0; j < order; ++j) {
        const double wanted = std::clamp((i == j ? diagonal[i] : value(i, j)) * scale, low, high);
        oracle::store_value(tensor, at(i, j), oracle::cast_value(wanted, tensor.type));
      }
    }
  }
}

void fill(const Tensor& tensor, const Allowed& allowed, const InputRole& role,
          Distribution distribution, Random random) {
  if (allowed.domain.is_exact()) return fill_exact(tensor, allowed, role, distribution, random);
  (is_float(tensor.type) ? fill_floats : fill_integers)(tensor, allowed, role, distribution,
                                                        random);
  if (distribution == Distribution::thresholds)
    add_thresholds(tensor, allowed, role, random.fork(1));
  const bool has_sentinels = !is_float(tensor.type) && !allowed.specials.empty();
  if (has_sentinels && (distribution == Distribution::specials || random.fork(3).one_in(3)))
    add_sentinels(tensor, allowed, random.fork(4));
  if (role.pivots && is_float(tensor.type)) make_dominant(tensor, allowed, random.fork(2));
}

}  // namespace assay
