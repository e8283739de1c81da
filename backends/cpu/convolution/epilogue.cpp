#include "backends/cpu/convolution/epilogue.h"

#include <set>

namespace assay::cpu {
namespace {

/// The floats that are computed from the channel alone, and that something which varies more uses.
std::vector<size_t> channel_terms_of(const Region& region) {
  enum class Varies : uint8_t { never, by_channel, by_pixel };
  std::vector<Varies> varies;
  std::set<size_t> found;
  for (const Term& term : region.terms) {
    Varies own = term.op == Op::contract || term.op == Op::iota || term.op == Op::size
                     ? Varies::by_pixel
                     : Varies::never;
    if (term.op == Op::input) {
      const Shape& shape = region.views[term.which].shape;
      own = element_count(shape) == shape[channel_axis] ? Varies::by_channel : Varies::by_pixel;
    }
    for (const size_t operand : term.operands) own = std::max(own, varies[operand]);
    for (const size_t operand : term.operands) {
      const Term& used = region.terms[operand];
      if (own == Varies::by_pixel && varies[operand] == Varies::by_channel &&
          used.op == Op::elementwise && is_float(used.type))
        found.insert(operand);
    }
    varies.push_back(own);
  }
  return {found.begin(), found.end()};
}

}  // namespace

WindowEpilogue::WindowEpilogue(Lowering& out, kernel::Buffer::Role role)
    : out_(out), channel_terms_(channel_terms_of(out.region)) {
  if (channel_terms_.empty()) return;
  workspace_ = add_workspace(out, role, out.region.working,
                             {std::ssize(channel_terms_), out.iteration_space()[channel_axis]});
}

bool WindowEpilogue::has_channel_terms(const Region& region) {
  return !channel_terms_of(region).empty();
}

kernel::Access WindowEpilogue::place(size_t number, const kernel::Index& channel,
                                     const kernel::Index& count) const {
  return {workspace_, {static_cast<int64_t>(number), channel}, 1, count};
}

void WindowEpilogue::compute_channel_terms(const kernel::Index& channel,
                                           const kernel::Index& count) {
  TermValues known;
  for (size_t number = 0; number < channel_terms_.size(); ++number) {
    out_.store(
        place(number, channel, count),
        out_.term(channel_terms_[number], {{0, 0, 0, channel, 0}, channel_axis, count}, known));
  }
}

void WindowEpilogue::prefetch(const Site& site) {
  const Region& region = out_.region;
  out_.prefetch(out_.access(region.views.size(), {site.indices}));
  for (size_t view = 0; view < region.window.input; ++view) {
    if (region.views[view].shape == region.result.shape)
      out_.prefetch(out_.access(view, {site.indices}));
  }
}

void WindowEpilogue::finish(const Site& site, kernel::Value sums) {
  TermValues known = {{out_.region.core_term(), sums}};
  for (size_t number = 0; number < channel_terms_.size(); ++number)
    known[channel_terms_[number]] =
        out_.load(place(number, site.indices[channel_axis], site.count));
  out_.write(site, out_.term(out_.region.terms.size() - 1, site, known));
}

}  // namespace assay::cpu
