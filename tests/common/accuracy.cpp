#include "tests/common/accuracy.h"

#include <map>
#include <numbers>

#include "oracle/encoding.h"
#include "oracle/reference/number.h"
#include "runtime/inputs/inputs.h"
#include "runtime/session.h"
#include "support/random.h"

// The sweep needs AVX2 anyway, for the target with FMA.
#if defined(__x86_64__)
#define ASSAY_WIDE gnu::target("avx2")
#else
#define ASSAY_WIDE
#endif

namespace assay::test {
namespace {

constexpr int64_t batch = 8192;
/// So many neighbouring patterns share an exponent, and nearly always a parabola.
constexpr int run = 256;
/// In ulp. The interval evaluator is eight times as good.
constexpr double filter_doubt = 0x1p-9;

struct Reference {
  int (*truth)(mpfr_ptr, mpfr_srcptr, mpfr_rnd_t);
  double (*filter)(double);
};

const std::map<std::string, Reference> references = {{"sqrt", {mpfr_sqrt, std::sqrt}},
                                                     {"exp", {mpfr_exp, std::exp}},
                                                     {"exp2", {mpfr_exp2, std::exp2}},
                                                     {"expm1", {mpfr_expm1, std::expm1}},
                                                     {"log", {mpfr_log, std::log}},
                                                     {"log2", {mpfr_log2, std::log2}},
                                                     {"log1p", {mpfr_log1p, std::log1p}},
                                                     {"sin", {mpfr_sin, std::sin}},
                                                     {"cos", {mpfr_cos, std::cos}},
                                                     {"tan", {mpfr_tan, std::tan}},
                                                     {"asin", {mpfr_asin, std::asin}},
                                                     {"acos", {mpfr_acos, std::acos}},
                                                     {"atan", {mpfr_atan, std::atan}},
                                                     {"sinh", {mpfr_sinh, std::sinh}},
                                                     {"cosh", {mpfr_cosh, std::cosh}},
                                                     {"tanh", {mpfr_tanh, std::tanh}},
                                                     {"erf", {mpfr_erf, std::erf}},
                                                     {"floor", {mpfr_rint_floor, std::floor}},
                                                     {"round", {mpfr_rint_roundeven, std::rint}}};

/// One function's kernel on one target, with its buffers.
class Compiled {
 public:
  Compiled(const std::string& text, const std::string& target, const std::vector<Tensor>& inputs)
      : executable_(loaded(text, target)),
        session_(executable_, {}, 1),
        outputs_(allocate_outputs(executable_.graph(), {})),
        values_(session_.bind(inputs, outputs_)) {}

  const Tensor& results() {
    session_.run(values_);
    return outputs_[0];
  }

 private:
  static Executable loaded(const std::string& text, const std::string& target) {
    Executable made =
        plan_and_prove(parse_graph(text, ""),
                       {.backend = "cpu", .target = target, .may_fall_back = false}, Cache());
    load_kernels(made, Cache());
    return made;
  }

  Executable executable_;
  Session session_;
  std::vector<Tensor> outputs_;
  std::vector<Tensor> values_;
};

/// Infinity counts as the number after the greatest.
double capped(double x) { return x > 0x1p128 ? 0x1p128 : x < -0x1p128 ? -0x1p128 : x; }

/// In f64, for a run of neighbouring f32.
class IntervalEvaluator {
 public:
  using Run = std::array<double, run>;

  IntervalEvaluator(const std::string& name, std::optional<Type> narrow)
      : name_(name), narrow_(narrow) {
    if (!narrow) function_ = references.at(name).filter;
  }

  void estimate(const float* x, Run& y) {
    const double step = static_cast<double>(x[1]) - x[0];
    if (std::isnan(x[0])) return y.fill(NAN);
    if (std::isfinite(step) && (circular_ ? by_angles(x, step, y) : by_parabola(x[0], step, y)))
      return;
    for (int i = 0; i < run; ++i) y[i] = at(x[i]);
  }

 private:
  [[nodiscard]] double at(double x) const {
    return capped(narrow_ ? oracle::rounded(x, format_of(*narrow_)) : function_(x));
  }

  /// Through three points, and held against the two where it would be the furthest off.
  [[ASSAY_WIDE]] bool by_parabola(double first, double step, Run& y) const {
    constexpr double middle = (run - 1) / 2.0;
    const auto sample = [&](double place) { return at(first + (middle + place) * step); };
    const double low = sample(-middle);
    const double centre = sample(0);
    const double high = sample(middle);
    const double slope = (high - low) / (2 * middle);
    const double bend = ((high - centre) - (centre - low)) / (2 * middle * middle);
    const auto parabola = [&](double place) { return centre + place * (slope + place * bend); };
    const double tolerance = std::max(std::min(std::abs(low), std::abs(high)) * 0x1p-37, 0x1p-170);
    const auto fits = [&](double place) {
      return std::abs(parabola(place) - sample(place)) <= tolerance;
    };
    const bool undefined = std::isnan(low) && std::isnan(high);
    if (!undefined && !(low * high >= 0 && fits(-0.577 * middle) && fits(0.577 * middle)))
      return false;
    for (int i = 0; i < run; ++i) y[i] = parabola(i - middle);
    return true;
  }

  /// By the addition theorems, but for where they cancel.
  [[ASSAY_WIDE]] bool by_angles(const float* x, double step, Run& y) {
    auto [entry, fresh] = turns_.try_emplace(step);
    auto& [sines, cosines] = entry->second;
    for (int i = 0; i < run && fresh; ++i) {
      sines[i] = std::sin(i * step);
      cosines[i] = std::cos(i * step);
    }
    const double sine = std::sin(static_cast<double>(x[0]));
    const double cosine = std::cos(static_cast<double>(x[0]));
    const bool wants_cosine = name_ == "cos";
    const bool wants_tangent = name_ == "tan";
    Run cancelling;
    for (int i = 0; i < run; ++i) {
      const double up = sine * cosines[i] + cosine * sines[i];
      const double across = cosine * cosines[i] - sine * sines[i];
      y[i] = wants_tangent ? up / across : wants_cosine ? across : up;
      cancelling[i] = std::abs(up * across);
    }
    for (int i = 0; i < run && std::abs(x[0]) >= 1; ++i) {
      if (cancelling[i] < 0x1p-12) y[i] = at(x[i]);
    }
    return true;
  }

  std::string name_;
  std::optional<Type> narrow_;
  double (*function_)(double) = nullptr;
  bool circular_ = name_ == "sin" || name_ == "cos" || name_ == "tan";
  std::map<double, std::pair<Run, Run>> turns_;
};

double ulp_at(double x) {
  const auto binade = std::bit_cast<double>(std::bit_cast<uint64_t>(x) & 0x7ffULL << 52);
  return std::clamp(binade, 0x1p-126, 0x1p127) * 0x1p-23;
}

/// Whether the interval evaluator puts a result's error above `limit` ulp.
bool is_doubtful(float got, double expected, double limit) {
  return std::isnan(got) != std::isnan(expected) ||
         std::abs(capped(got) - expected) > limit * ulp_at(expected);
}

/// Clears nearly every run at the speed of memory. A run with any doubtful result is not cleared.
[[ASSAY_WIDE]] bool is_clear(const float* got, const IntervalEvaluator::Run& expected,
                             double limit) {
  uint64_t unclear = 0;
  if (std::isnan(expected.front()) || std::isinf(got[0])) {
    const auto first = std::bit_cast<uint64_t>(expected.front());
    for (int i = 0; i < run; ++i) {
      unclear |= std::bit_cast<uint64_t>(expected[i]) ^ first;
      unclear |= std::bit_cast<uint32_t>(got[i]) ^ std::bit_cast<uint32_t>(got[0]);
    }
    return unclear == 0 && !is_doubtful(got[0], expected.front(), limit);
  }
  const double share = limit * 0x1p-23;
  for (int i = 0; i < run; ++i) {
    const auto binade =
        std::bit_cast<double>(std::bit_cast<uint64_t>(expected[i]) & 0x7ffULL << 52);
    const double most = share * (binade > 0x1p-126 ? binade : 0x1p-126);
    unclear |= std::abs(got[i] - expected[i]) <= most && binade < 0x1p128 ? 0 : ~uint64_t{0};
  }
  return unclear == 0;
}

class Sweeper {
 public:
  WorstByTarget worst;

  explicit Sweeper(const Measured& function) : function_(function) {
    if (function.name.starts_with("to ")) narrow_ = type_named(function.name.substr(3));
    std::string text;
    for (int i = 0; i < function.operand_count(); ++i) {
      text += fmt::format("input x{}: {}[{}]\n", i, name_of(function.type), batch);
      inputs_.push_back(allocate(function.type, {batch}));
    }
    text += narrow_ ? fmt::format("y = cast(x0, to={})", name_of(*narrow_))
            : function.name == "widen"
                ? "y = cast(x0, to=f32)"
                : fmt::format("y = {}({})", function.name, inputs_.size() == 1 ? "x0" : "x0, x1");
    text += fmt::format("\noutput y: {}", name_of(result_type_));
    for (const char* target : accuracy_targets)
      kernels_.push_back(std::make_unique<Compiled>(text, target, inputs_));
  }

  /// Runs of patterns, in an order that spreads them over the whole type.
  [[ASSAY_WIDE]] void enumerate_singles(int64_t count) {
    IntervalEvaluator filter(function_.name, narrow_);
    auto* const x = reinterpret_cast<float*>(inputs_[0].data);
    std::vector<IntervalEvaluator::Run> expected(batch / run);
    for (uint32_t next = 0; next < std::min(count / run, int64_t{1} << 24);) {
      for (size_t part = 0; part < expected.size(); ++part) {
        const uint32_t first = next++ * 0x9e3779U * run;
        for (uint32_t i = 0; i < run; ++i) x[part * run + i] = std::bit_cast<float>(first + i);
        filter.estimate(x + part * run, expected[part]);
      }
      for (size_t target = 0; target < kernels_.size(); ++target) {
        const auto* const y = reinterpret_cast<const float*>(kernels_[target]->results().data);
        for (size_t part = 0; part < expected.size(); ++part)
          judge_run(target, x + part * run, y + part * run, expected[part]);
      }
    }
  }

  /// `operands(i)` gives the values of input number i, in turn.
  void measure(int64_t count, const std::function<std::vector<double>(int64_t)>& operands) {
    for (int64_t first = 0; first < count; first += batch) {
      const int64_t length = std::min(batch, count - first);
      std::vector<std::vector<double>> given;
      for (int64_t i = 0; i < batch; ++i) {
        given.push_back(i < length ? operands(first + i) : given.front());
        for (size_t which = 0; which < inputs_.size(); ++which) {
          double& value = given.back()[which];
          value = oracle::cast_value(value, function_.type);
          oracle::store_value(inputs_[which], i, value);
        }
      }
      const std::array results = {kernels_[0]->results(), kernels_[1]->results()};
      for (int64_t i = 0; i < length; ++i) {
        const oracle::Float expected = truth(given[i]);
        for (size_t target = 0; target < results.size(); ++target)
          judge(target, given[i], oracle::value_at<double>(results[target], i), expected);
      }
    }
  }

 private:
  void judge_run(size_t target, const float* x, const float* y,
                 const IntervalEvaluator::Run& expected) {
    const double limit = std::max(worst[target].ulp - filter_doubt, filter_doubt);
    if (std::isinf(limit) || is_clear(y, expected, limit)) return;
    for (int i = 0; i < run; ++i) {
      if (is_doubtful(y[i], expected[i], limit)) judge(target, {x[i]}, y[i], truth({x[i]}));
    }
  }

  oracle::Float truth(const std::vector<double>& operands) {
    const oracle::Number first = arithmetic_.from(operands.front());
    const oracle::Float& a = first.low;
    const oracle::Float b = arithmetic_.from(operands.back()).low;
    oracle::Float result = a;
    const std::string& name = function_.name;
    if (narrow_) {
      mpfr_set_ld(result, arithmetic_.cast(first, *narrow_), MPFR_RNDN);
    } else if (name == "remainder") {
      mpfr_fmod(result, a, b, MPFR_RNDN);
      if (mpfr_nan_p(result) == 0 && mpfr_sgn(result) * mpfr_sgn(b) < 0)
        mpfr_add(result, result, b, MPFR_RNDN);
    } else if (operands.size() == 2) {
      (name == "pow" ? mpfr_pow : mpfr_atan2)(result, a, b, MPFR_RNDN);
    } else if (name != "widen") {
      references.at(name).truth(result, a, MPFR_RNDN);
    }
    return result;
  }

  void judge(size_t target, const std::vector<double>& operands, double got,
             oracle::Float expected) {
    const FloatFormat format = format_of(result_type_);
    const long double beyond = std::ldexp(1.0L, format.max_exponent + 1);
    double ulp = std::isnan(got) == (mpfr_nan_p(expected) != 0) ? 0 : HUGE_VAL;
    if (!std::isnan(got) && ulp == 0) {
      const long double near = std::clamp(mpfr_get_ld(expected, MPFR_RNDZ), -beyond, beyond);
      if (std::abs(near) == beyond) mpfr_set_ld(expected, near, MPFR_RNDN);
      const oracle::Float result =
          arithmetic_.from(std::clamp<long double>(got, -beyond, beyond)).low;
      mpfr_sub(expected, expected, result, MPFR_RNDN);
      const int exponent = std::clamp(std::ilogb(near), format.min_exponent, format.max_exponent);
      mpfr_mul_2si(expected, expected, format.precision - 1 - exponent, MPFR_RNDN);
      ulp = std::abs(mpfr_get_d(expected, MPFR_RNDN));
    }
    if (ulp > worst[target].ulp) worst[target] = {ulp, operands};
  }

  Measured function_;
  Type result_type_ = function_.type == Type::f64 ? Type::f64 : Type::f32;
  std::optional<Type> narrow_;
  std::vector<Tensor> inputs_;
  std::vector<std::unique_ptr<Compiled>> kernels_;
  oracle::BigArithmetic arithmetic_{oracle::BigArithmetic::first_precision};
};

/// From all patterns, from where the functions bend, and from what is hard for some of them.
std::vector<double> drawn(const Measured& function, Random& random) {
  const bool single = function.type == Type::f32;
  const auto signed_unit = [&] { return random.unit() * 2 - 1; };
  const auto one = [&]() -> double {
    // The last is the f64 nearest to a multiple of pi / 2.
    const std::vector<double> edges = {0,   1,     2,      3,     0.5,   HUGE_VAL,
                                       NAN, 88.72, 709.78, 710.4, 745.1, 0x1.6ac5b262ca1ffp+849};
    switch (random.below(8)) {
      case 0: return random.pick(edges) * (random.one_in(2) ? 1 : -1);
      case 1: return static_cast<double>(random.below(1 << 20)) * (std::numbers::pi / 4);
      case 2:
      case 3:
        return single ? std::bit_cast<float>(static_cast<uint32_t>(random.bits()))
                      : std::bit_cast<double>(random.bits());
      default: {
        const auto exponent = static_cast<int>(random.below(14)) - 3;
        return std::ldexp(signed_unit(), exponent);
      }
    }
  };
  if (function.operand_count() == 1) return {one()};
  if (function.name != "pow" || random.one_in(2)) return {one(), one()};
  // A logarithm's error weighs the most where the power is about to overflow.
  const auto nearness = 1 + static_cast<int>(random.below(random.one_in(2) ? 2 : single ? 22 : 50));
  return {1 + std::ldexp(signed_unit(), -nearness),
          std::ldexp(signed_unit() * (single ? 128 : 1024), nearness)};
}

}  // namespace

int Measured::operand_count() const {
  return name == "pow" || name == "atan2" || name == "remainder" ? 2 : 1;
}

WorstByTarget sweep_accuracy(const Measured& function, int64_t count,
                             const std::vector<std::vector<double>>& further) {
  Sweeper sweeper(function);
  Random random(1);
  if (!function.is_enumerable()) {
    sweeper.measure(count, [&](int64_t) { return drawn(function, random); });
  } else if (function.type == Type::f32) {
    sweeper.enumerate_singles(count);
  } else {
    const Tensor one = allocate(function.type, {});
    sweeper.measure(std::min(count, int64_t{1} << 8 * byte_size(function.type)), [&](int64_t bits) {
      one.set_bits(0, static_cast<uint64_t>(bits));
      return std::vector{oracle::value_at<double>(one, 0)};
    });
  }
  sweeper.measure(std::ssize(further), [&](int64_t i) { return further[i]; });
  return sweeper.worst;
}

}  // namespace assay::test
