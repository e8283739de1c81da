// Times FFLAS-FFPACK's fgemm modulo a small number: fgemm SIZE MODULUS prints a line of JSON.
// Debian's build is not tuned, so it reports the best depth of Winograd's recursion, and field.
#include <fflas-ffpack/fflas/fflas.h>
#include <givaro/modular-balanced.h>

#include <algorithm>
#include <chrono>
#include <iostream>
#include <random>
#include <string>
#include <vector>

namespace {

/// As `assay bench` does: 0.1 s to warm up, then 0.4 s and at least five runs.
template <class Run>
double median_seconds(const Run& run) {
  std::vector<double> times;
  for (const auto& [seconds, least] : {std::pair{0.1, 1U}, {0.4, 5U}}) {
    times.clear();
    for (double total = 0; total < seconds || times.size() < least; total += times.back()) {
      const auto start = std::chrono::steady_clock::now();
      run();
      times.push_back(
          std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
    }
  }
  std::sort(times.begin(), times.end());
  return times[times.size() / 2];
}

template <class Real>
double best_seconds(size_t size, int64_t modulus) {
  using Field = Givaro::ModularBalanced<Real>;
  if (static_cast<Real>(modulus) > Field::maxCardinality()) return HUGE_VAL;
  const Field field(static_cast<Real>(modulus));
  std::mt19937_64 random(size);
  std::vector<Real> a(size * size), b(a), c(a);
  for (std::vector<Real>* matrix : {&a, &b}) {
    for (Real& element : *matrix) field.init(element, static_cast<int64_t>(random() % modulus));
  }
  double best = HUGE_VAL;
  for (const int levels : {0, 1, 2}) {
    best = std::min(best, median_seconds([&] {
                      FFLAS::MMHelper<Field, FFLAS::MMHelperAlgo::Winograd> helper(field, levels);
                      FFLAS::fgemm(field, FFLAS::FflasNoTrans, FFLAS::FflasNoTrans, size, size,
                                   size, field.one, a.data(), size, b.data(), size, field.zero,
                                   c.data(), size, helper);
                    }));
  }
  return best;
}

}  // namespace

extern "C" char* openblas_get_config();

int main(int count, char** words) {
  if (count != 3) return 2;
  const size_t size = std::stoul(words[1]);
  const int64_t modulus = std::stoll(words[2]);
  const double seconds =
      std::min(best_seconds<float>(size, modulus), best_seconds<double>(size, modulus));
  std::cout << R"({"median_seconds": )" << seconds << R"(, "about": "FFLAS-FFPACK )"
            << __FFLASFFPACK_VERSION << " on " << openblas_get_config() << "\"}\n";
}
