#include "validation/cases/random_cases.h"

#include "support/text.h"

namespace assay {
namespace {

constexpr int64_t random_cases = 120;
/// Past these, even the least sizes run only in part.
constexpr double most_whole_work = 3e8;
constexpr int64_t most_sparse_bytes = int64_t{1} << 36;
constexpr double most_sparse_work = 1e5;
/// A case on a real GPU has room for a product of 4,096 a side.
constexpr double full_work = 2e8;
constexpr double products_on_a_gpu = 1000;
constexpr int64_t most_full_bytes = int64_t{1} << 31;
/// For the dims that a huge case does not need.
constexpr int64_t small_size = 33;
/// Beyond any range, so that `Sizes::at` gives the greatest value.
constexpr int64_t unbounded_size = int64_t{1} << 40;
/// A quarter past the reach of a signed 32-bit index, and of an unsigned one, in elements. By then
/// a fifth of the rows have wrapped, so the last blocks are sure to meet one.
constexpr int64_t past_signed_index = int64_t{5} << 29;
constexpr int64_t past_unsigned_index = int64_t{5} << 30;
constexpr int64_t longest_scan = 16384;
/// The y and z axes of a CUDA grid have no more blocks.
constexpr int64_t most_grid_rows = 65535;
/// No common kernel has a wider tile, so this size is on every fast path.
constexpr int64_t widest_tile = 128;
/// What allocators give. A pointer that is aligned to this is aligned for every vector.
constexpr int64_t full_alignment = 256;

// Shares of the usual budget. Every distribution runs at a small size, at which faults shrink
// quickly, at a middling one, and at the largest.
constexpr double small_share = 1.0 / 64;
constexpr double middling_share = 1.0 / 4;
/// The whole search may take as long as so many cases of the usual budget.
constexpr double usual_cases_in_all = 150;
/// So many random cases come before the large ones, since most faults need no large size.
constexpr ptrdiff_t early_random_cases = 60;

class Drawer {
 public:
  Drawer(const Graph& graph, const DrawOptions& options)
      : graph_(graph),
        options_(options),
        random_(options.seed),
        sizes_(graph, options.dims, usual_budget(), options.tiles, random_),
        source_(Random(options.seed).fork(1)),
        draws_{{graph, options.dims}} {}

  Draws run() {
    const DimValues large = sizes_.largest_valid();
    const double most = options_.samples_early ? usual_budget().most : most_whole_work;
    if (options_.on_emulator && draws_.offered.free_dims().empty() && sizes_.work(large) > most &&
        largest_bytes(graph_, large) <= most_sparse_bytes) {
      draw_sampled(large);
      draw_full();
      return draws_;
    }
    if (sizes_.work(large) <= most_whole_work) draw_whole(large);
    if (!options_.cases || draws_.usual.empty()) draw_huge();
    if (!options_.examples.empty() && !draws_.usual.empty()) add_example();
    draw_full();
    draws_.skips_undefined_sizes = sizes_.skips_undefined();
    return draws_;
  }

 private:
  /// From `low` to `high`, each as likely as another.
  int64_t draw(int64_t low, int64_t high) { return low + source_.below(high - low + 1); }

  /// Each power of two is about as likely as another.
  int64_t draw_up_to(int64_t high) {
    const int64_t top = int64_t{1} << draw(0, std::bit_width(static_cast<uint64_t>(high)));
    return std::min(draw(top / 2 + 1, top), high);
  }

  /// Sizes on a kernel's fast path are multiples of its tiles, all of them at once.
  DimValues any_sizes() {
    enum Style : uint8_t { square, tiled, ragged };
    constexpr std::array styles = {square, tiled, tiled, ragged, ragged, ragged};
    const Style style = styles[draw(0, styles.size() - 1)];
    const int64_t tile = int64_t{1} << draw(2, 8);
    const int64_t side = draw_up_to(4096);
    // Three cases in four are small, so that there can be many.
    const double allowed = sizes_.budget().usual / (draw(0, 3) == 0 ? 1 : 16);
    DimValues wanted = sizes_.tops();
    DimValues above_least(wanted.size());
    for (size_t dim = 0; dim < wanted.size(); ++dim) {
      wanted[dim] = style == square ? side : draw_up_to(std::max<int64_t>(wanted[dim], 1));
      above_least[dim] = draw(0, 2) == 0 ? 0 : draw_up_to(64);
    }
    const auto settled = [&] {
      DimValues dims = wanted;
      for (size_t dim = 0; dim < dims.size(); ++dim) {
        // A pitch follows its row.
        if (!graph_.dims[dim].low.constant())
          dims[dim] = range_of(graph_.dims[dim], sizes_.at(dims)).low + above_least[dim];
        if (style == tiled) dims[dim] = (dims[dim] + tile - 1) / tile * tile;
      }
      return sizes_.at(dims);
    };
    while (sizes_.work(settled()) > allowed && *std::ranges::max_element(wanted) > 1) {
      int64_t& largest = *std::ranges::max_element(wanted);
      largest = largest * 2 / 3;
    }
    return sizes_.work(settled()) > sizes_.budget().usual ? sizes_.shrunk(settled()) : settled();
  }

  Case call_at(const DimValues& dims, std::optional<Distribution> distribution = {}) {
    Case call{dims, static_cast<Distribution>(draw(0, distribution_names.size() - 1)),
              static_cast<uint64_t>(draw(0, INT32_MAX))};
    // Every third has no tolerance, so that no tail goes unseen.
    call.distribution =
        distribution.value_or(draw(0, 2) == 0 ? Distribution::integers : call.distribution);
    // A kernel may take another path where every address happens to be aligned.
    const bool aligned = draw(0, 2) == 0;
    for (const Port& port : ports_of(graph_, dims)) {
      const std::array<int64_t, 4> steps = {0, 1, 1, draw(0, 15)};
      call.offsets.push_back(aligned ? 0 : port.alignment * steps[draw(0, 3)] % most_offset_bytes);
    }
    call.schedule = draw(0, 1) == 0 ? 0 : draw(1, 1 << 20);
    call.at_end = !aligned && draw(0, 1) == 0;
    // Half of the cases get NaN, which shows in most results.
    call.poison = static_cast<Poison>(std::max<int64_t>(draw(-1, 2), 0));
    if (std::ranges::any_of(graph_.inputs, [](const Input& input) { return input.layout.is_free; }))
      call.views = draw(0, 3) == 0 ? 0 : draw(1, INT32_MAX);
    return call;
  }

  /// Odd sizes leave a part of every tile empty.
  DimValues odd(double share) {
    DimValues dims = sizes_.shrunk(sizes_.tops(), {}, share);
    for (size_t dim = 0; dim < dims.size(); ++dim)
      dims[dim] = (dims[dim] - dims[dim] / 8 - 2 * static_cast<int64_t>(dim)) | 1;
    return sizes_.at(dims);
  }

  void add(std::vector<Case>& calls, const DimValues& dims,
           std::optional<Distribution> distribution = {}) {
    if (sizes_.work(dims) <= sizes_.budget().most && sizes_.is_valid(dims))
      calls.push_back(call_at(dims, distribution));
  }

  /// At the same addresses, so that what a kernel keeps under a pointer goes stale.
  void add_every_distribution(const DimValues& dims) {
    std::vector<Case>& calls = draws_.usual;
    const size_t first = calls.size();
    for (size_t distribution = 0; distribution < distribution_names.size(); ++distribution)
      add(calls, dims, static_cast<Distribution>(distribution));
    if (calls.size() == first) return;
    calls[first + 1].offsets = calls[first].offsets;
    calls[first + 1].at_end = calls[first].at_end;
    calls.insert(calls.begin() + static_cast<ptrdiff_t>(first), Case(calls[first]));
  }

  void draw_whole(const DimValues& large) {
    std::vector<Case>& usual = draws_.usual;
    for (const DimValues& dims : {odd(small_share), odd(middling_share)}) {
      if (sizes_.is_valid(dims) && !contains(draws_.ragged, dims)) draws_.ragged.push_back(dims);
    }
    if (draws_.ragged.empty()) draws_.ragged = {large};
    add_every_distribution(odd(small_share));
    add_least_sizes();
    std::vector<DimValues> edges = sizes_.edge_sizes();
    std::ranges::stable_sort(edges, {}, [&](const DimValues& dims) { return sizes_.work(dims); });
    const auto costly = std::ranges::find_if(
        edges, [&](const DimValues& dims) { return sizes_.work(dims) > sizes_.budget().usual; });
    std::vector<Case> mixed;
    std::for_each(edges.begin(), costly, [&](const DimValues& dims) { add(mixed, dims); });
    const int64_t wanted = std::max(random_cases, options_.cases.value_or(0));
    for (int64_t count = 0; count < wanted; ++count)
      add(mixed, edges.empty() ? large : any_sizes());
    for (size_t left = mixed.size(); left > 1; --left)
      std::swap(mixed[left - 1], mixed[random_.below(static_cast<int64_t>(left))]);
    const auto middle =
        mixed.begin() + std::min<ptrdiff_t>(std::ssize(mixed) / 2, early_random_cases);
    if (!edges.empty()) {
      usual.insert(usual.end(), mixed.begin(), middle);
      add_every_distribution(odd(middling_share));
      add_every_distribution(large);
      add_longest_rows();
      add_near_misses();
    }
    add_next_sizes();
    const int64_t deliberate = std::ssize(usual);
    usual.insert(usual.end(), edges.empty() ? mixed.begin() : middle, mixed.end());
    trim(deliberate, options_.cases.value_or(INT64_MAX),
         options_.cases ? HUGE_VAL : usual_cases_in_all * usual_budget().usual);
    if (!options_.cases) add_costly({costly, edges.end()});
  }

  /// One for each distribution that a pass needs, each with another choice of blocks.
  void draw_sampled(const DimValues& dims) {
    for (size_t number = 0; number < distribution_names.size(); ++number) {
      const auto distribution = static_cast<Distribution>(number);
      if (!draws_.offered.needs(distribution)) continue;
      Case& call = draws_.sampled.emplace_back(call_at(dims, distribution));
      call.mode = Mode::sampled;
      call.schedule = number;
      draws_.offered.add(call);
    }
  }

  /// The greatest sizes that memory affords, and ragged ones just under them. The oracle is slower
  /// than a GPU, so it judges a share of the tiles.
  void draw_full() {
    if (!options_.has_a_gpu) return;
    Budget budget = usual_budget();
    budget.products = products_on_a_gpu;
    budget.usual = full_work;
    const DimValues all = Sizes(graph_, options_.dims, budget, {}, random_).shrunk(sizes_.tops());
    DimValues ragged = all;
    for (int64_t& size : ragged) size = (size - size / 8) | 1;
    ragged = sizes_.at(ragged);
    const bool stands_alone = draws_.usual.empty() && draws_.sampled.empty();
    for (size_t number = 0; number < distribution_names.size(); ++number) {
      const auto distribution = static_cast<Distribution>(number);
      const bool is_usual =
          distribution == Distribution::typical || distribution == Distribution::integers;
      if (!is_usual && !(stands_alone && draws_.offered.needs(distribution))) continue;
      const DimValues& dims =
          distribution == Distribution::integers && sizes_.is_valid(ragged) ? ragged : all;
      if (!sizes_.is_valid(dims) || largest_bytes(graph_, dims) > most_full_bytes) continue;
      Case& call = draws_.full.emplace_back(call_at(dims, distribution));
      call.one_in = static_cast<int64_t>(std::ceil(sizes_.work(dims) / (4 * usual_budget().most)));
      call.turn = static_cast<int64_t>(number);
      if (stands_alone) draws_.offered.add(call);
    }
  }

  /// Where even the least sizes use up the budget, a dim would otherwise never leave them.
  void add_next_sizes() {
    Diversity drawn(graph_, options_.dims);
    for (const Case& call : draws_.usual) drawn.add(call);
    draws_.offered = drawn;
    const DimValues least = sizes_.at(DimValues(graph_.dims.size(), 1));
    for (const size_t dim : drawn.free_dims()) {
      const int64_t step = range_of(graph_.dims[dim], least).step;
      for (int64_t steps = 0; steps < 3; ++steps) {
        DimValues dims = least;
        dims[dim] += steps * step;
        dims = sizes_.at(dims);
        Diversity with_it = draws_.offered;
        with_it.add_sizes(dims);
        if (draws_.offered.gaps(with_it).empty() || !sizes_.is_valid(dims)) continue;
        draws_.offered = with_it;
        if (sizes_.work(dims) <= most_whole_work)
          draws_.usual.push_back(call_at(dims, Distribution::integers));
      }
    }
  }

  /// Its shapes settle its sizes, and those of no other call.
  void add_example() {
    std::map<std::string, int64_t> named;
    for (size_t dim = 0; dim < graph_.dims.size(); ++dim) {
      if (options_.dims[dim]) named[graph_.dims[dim].name] = *options_.dims[dim];
    }
    Case& call = draws_.example.emplace(draws_.usual.front());
    call.inputs = options_.examples;
    call.views = 0;
    call.dims = nearest_dims(graph_, dims_from(graph_, call.inputs, named), call.dims);
    check_dims(graph_, call.dims);
    for (auto& [position, tensor] : call.inputs) {
      as_declared(graph_, position, tensor, call.dims);
      tensor = dense_copy(tensor);
    }
  }

  /// Each dim at its least while the others are not, and then all of them.
  void add_least_sizes() {
    const size_t count = graph_.dims.size();
    std::vector<DimValues> seen = {odd(small_share)};
    for (size_t dim = 0; dim < count + 2; ++dim) {
      DimValues dims =
          dim < count ? seen.front() : DimValues(count, static_cast<int64_t>(dim - count));
      if (dim < count) dims[dim] = 0;
      dims = sizes_.at(dims);
      if (contains(seen, dims)) continue;
      seen.push_back(dims);
      add(draws_.usual, dims, Distribution::typical);
    }
  }

  /// Calls that meet every likely condition of a fast path, and then all but one: a dim that has
  /// too few factors of two, or a pointer that is not aligned.
  void add_near_misses() {
    DimValues round = sizes_.tops();
    for (int64_t& value : round)
      value = std::min<int64_t>(std::bit_floor(static_cast<uint64_t>(value)), widest_tile);
    round = sizes_.shrunk(round, {}, 0.4);
    const auto add_aligned = [&](const DimValues& dims, std::optional<size_t> but) {
      if (sizes_.work(dims) > sizes_.budget().usual || !sizes_.is_valid(dims)) return;
      Case& call = draws_.usual.emplace_back(call_at(dims, Distribution::integers));
      call.at_end = false;
      std::ranges::fill(call.offsets, 0);
      if (but) call.offsets[*but] = ports_of(graph_, dims)[*but].alignment;
    };
    add_aligned(round, {});
    for (size_t port = 0; sizes_.is_valid(round) && port < ports_of(graph_, round).size(); ++port) {
      if (ports_of(graph_, round)[port].alignment < full_alignment) add_aligned(round, port);
    }
    for (size_t dim = 0; dim < round.size(); ++dim) {
      for (int64_t step = 1; step < round[dim]; step *= 2) {
        DimValues dims = round;
        dims[dim] += sizes_.tops()[dim] < round[dim] + step ? -step : step;
        if (sizes_.at(dims)[dim] == dims[dim]) add_aligned(sizes_.at(dims), {});
      }
    }
  }

  /// A kernel often has a path of its own for long rows.
  void add_longest_rows() {
    std::vector<DimValues> seen;
    for (size_t dim = 0; dim < graph_.dims.size(); ++dim) {
      DimValues dims = sizes_.shrunk(sizes_.tops(), dim, 0.5);
      dims = sizes_.shrunk(dims, {}, 0.5);
      if (options_.dims[dim] || contains(seen, dims)) continue;
      seen.push_back(dims);
      for (const Distribution distribution :
           {Distribution::integers, Distribution::spikes, Distribution::ends,
            Distribution::negative_zeros, Distribution::offset, Distribution::specials,
            Distribution::saturated, Distribution::typical})
        add(draws_.usual, dims, distribution);
    }
  }

  /// Random calls go first. If that is not enough, the calls that vary most are kept.
  void trim(int64_t deliberate, int64_t count, double work) {
    std::vector<Case>& usual = draws_.usual;
    int64_t kept = 0;
    for (double left = work; kept < std::min(count, std::ssize(usual)) && left > 0; ++kept)
      left -= sizes_.work(usual[kept].dims);
    if (kept >= deliberate) {
      usual.resize(kept);
    } else {
      usual = most_varied(usual, {graph_, options_.dims}, sizes_, count, work);
    }
  }

  /// The largest first, while there is time: one past each tile, and the ends of the ranges.
  void add_costly(std::vector<DimValues> edges) {
    const Budget& budget = sizes_.budget();
    if (options_.on_emulator)
      edges.push_back(sizes_.shrunk(sizes_.tops(), {}, budget.most / budget.usual / 2));
    std::ranges::stable_sort(edges, std::greater(),
                             [&](const DimValues& dims) { return sizes_.work(dims); });
    double work_left = (options_.on_emulator ? 2.5 : 2) * budget.most;
    for (const DimValues& dims : edges) {
      const double work = sizes_.work(dims);
      const int64_t largest = dims.empty() ? 0 : *std::ranges::max_element(dims);
      if (work <= budget.usual || work > work_left ||
          std::has_single_bit(static_cast<uint64_t>(largest + 1)))
        continue;
      work_left -= work;
      add(draws_.costly, dims,
          draws_.costly.size() % 3 == 2 ? Distribution::typical : Distribution::integers);
    }
    // A grid is often capped at that many blocks, by a kernel that then forgets to stride.
    for (size_t dim = 0; dim < graph_.dims.size() && options_.on_emulator; ++dim) {
      DimValues dims(graph_.dims.size(), 2);
      dims[dim] = most_grid_rows + 2;
      if (sizes_.at(dims)[dim] > most_grid_rows)
        add(draws_.costly, sizes_.at(dims), Distribution::integers);
    }
    std::ranges::reverse(draws_.costly);
    add_corners();
    add_longest_scans();
  }

  /// A state that is carried wrongly may show only after many chunks.
  void add_longest_scans() {
    DimValues wanted(graph_.dims.size(), 2);
    for (const Node& node : graph_.nodes) {
      for (int dim = 0; node.op == Op::recurrence && dim < std::ssize(wanted); ++dim) {
        if (node.size_attribute()->mentions(dim)) wanted[dim] = longest_scan;
      }
    }
    const DimValues dims = sizes_.at(wanted);
    if (!contains(wanted, longest_scan) || sizes_.work(dims) > most_whole_work ||
        !sizes_.is_valid(dims))
      return;
    // A state lasts where a logarithmic decay is tiny, or a gate is at the end of its range.
    for (const Distribution distribution : {Distribution::scales, Distribution::ends})
      draws_.costly.push_back(call_at(dims, distribution));
  }

  /// Each pair of dims at its greatest and the others small, for a fault that needs both.
  [[nodiscard]] std::vector<DimValues> corners() const {
    constexpr size_t most_corners = 10;
    std::vector<DimValues> found;
    const size_t count = graph_.dims.size();
    const auto is_free = [&](size_t dim) {
      return !options_.dims[dim] && graph_.dims[dim].low.constant() &&
             graph_.dims[dim].low != graph_.dims[dim].high;
    };
    for (size_t one = 0; one < count; ++one) {
      for (size_t other = one + 1; other < count && found.size() < most_corners; ++other) {
        DimValues wanted(count, 3);
        wanted[one] = wanted[other] = unbounded_size;
        if (is_free(one) && is_free(other)) found.push_back(sizes_.at(wanted));
      }
    }
    return found;
  }

  /// The host has no partial cases to reach them with. Its products are far cheaper, though.
  void add_corners() {
    if (options_.on_emulator) return;
    Budget budget = usual_budget();
    budget.products = 100;
    budget.usual = 1.5 * budget.most;
    const Sizes roomy(graph_, options_.dims, budget, {}, random_);
    const DimValues all = roomy.shrunk(roomy.tops());
    std::vector<DimValues> sizes = {all};
    for (const DimValues& corner : corners()) {
      const DimValues dims = roomy.shrunk(corner, {}, 0.25);
      if (!std::ranges::equal(all, dims, std::greater_equal())) sizes.push_back(dims);
    }
    for (const DimValues& dims : sizes) {
      const auto is_same = [&](const Case& call) { return call.dims == dims; };
      if (sizes_.work(dims) > sizes_.budget().usual &&
          std::ranges::none_of(draws_.costly, is_same) && sizes_.is_valid(dims))
        draws_.costly.push_back(call_at(dims, Distribution::integers));
    }
  }

  /// Raises these dims in turn, until the port spans so many elements or they can go no further.
  [[nodiscard]] DimValues reaching(size_t port, const std::vector<size_t>& raised,
                                   int64_t span) const {
    DimValues wanted(graph_.dims.size(), small_size);
    const auto reaches = [&] {
      const DimValues dims = sizes_.at(wanted);
      if (largest_bytes(graph_, dims) > most_sparse_bytes) return true;
      const MemorySpan held = ports_of(graph_, dims)[port].span();
      return held.last - held.first >= span;
    };
    for (const size_t dim : raised) {
      int64_t low = small_size;
      for (int64_t high = unbounded_size; low < high;) {
        wanted[dim] = low + (high - low) / 2;
        reaches() ? high = wanted[dim] : low = wanted[dim] + 1;
      }
      wanted[dim] = low;
      if (reaches()) break;
    }
    return sizes_.at(wanted);
  }

  /// Those that only its strides use come first, since they cost no work.
  [[nodiscard]] std::vector<size_t> dims_of(NodeId node, const Layout& layout) const {
    std::vector<size_t> found;
    for (const bool in_shape : {false, true}) {
      for (int dim = 0; dim < std::ssize(graph_.dims); ++dim) {
        const auto uses = [&](const Shape& sizes) {
          return std::ranges::any_of(sizes, [&](const Size& size) { return size.mentions(dim); });
        };
        if (uses(graph_[node].shape) == in_shape && (in_shape || uses(layout.strides)))
          found.push_back(dim);
      }
    }
    return found;
  }

  void draw_huge() {
    std::vector<std::vector<size_t>> by_port;
    by_port.reserve(graph_.inputs.size() + graph_.outputs.size());
    for (const Input& input : graph_.inputs) by_port.push_back(dims_of(input.node, input.layout));
    for (const Output& output : graph_.outputs) {
      if (!output.into) by_port.push_back(dims_of(output.node, output.layout));
    }
    std::vector<DimValues> sizes;
    // Each dim alone, for the limits of a grid and of shared memory.
    for (size_t dim = 0; dim < graph_.dims.size(); ++dim) {
      const auto user =
          std::ranges::find_if(by_port, [&](const auto& dims) { return contains(dims, dim); });
      if (user != by_port.end())
        sizes.push_back(reaching(user - by_port.begin(), {dim}, past_unsigned_index));
    }
    for (const int64_t span : {past_signed_index, past_unsigned_index}) {
      for (size_t port = 0; port < by_port.size(); ++port)
        sizes.push_back(reaching(port, by_port[port], span));
    }
    sizes.push_back(sizes_.at(DimValues(graph_.dims.size(), unbounded_size)));
    if (largest_bytes(graph_, sizes.back()) > most_sparse_bytes)
      std::ranges::copy(corners(), std::back_inserter(sizes));

    Budget elements_only = usual_budget();
    elements_only.span_weight = 0;
    const Sizes sparse(graph_, options_.dims, elements_only, {}, random_);
    std::vector<DimValues> seen;
    for (const DimValues& dims : sizes) {
      if (contains(seen, dims) || largest_bytes(graph_, dims) > most_sparse_bytes ||
          !sizes_.is_valid(dims))
        continue;
      seen.push_back(dims);
      Case call = call_at(dims, Distribution::typical);
      call.mode = sparse.work(dims) <= most_sparse_work ? Mode::sparse : Mode::few_blocks;
      if (call.mode == Mode::sparse || options_.on_emulator ||
          largest_bytes(graph_, dims) > INT32_MAX)
        draws_.huge.push_back(call);
    }
    if (options_.narrow_indices == NarrowIndices::none) return;
    for (size_t port = 0; port < by_port.size(); ++port) {
      if (options_.narrow_indices == NarrowIndices::any)
        add_streamed(port, by_port[port], int64_t{1} << 32, sparse);
      add_streamed(port, by_port[port], int64_t{1} << 31, sparse);
    }
  }

  /// At sizes at which the port's last row starts just past `reach` elements. If it has fewer, it
  /// may still have more bytes than an int can count.
  void add_streamed(size_t port, const std::vector<size_t>& raised, int64_t reach,
                    const Sizes& sparse) {
    // A little past it, so that whole pages of results lie beyond.
    const int64_t least = reach + reach / 128;
    DimValues dims = reaching(port, raised, least);
    if (largest_bytes(graph_, dims) > most_sparse_bytes) return;
    const Port first = ports_of(graph_, dims)[port];
    int64_t row = 0;
    for (size_t axis = 0; axis < first.shape.size(); ++axis) {
      if (first.shape[axis] > 1) row = std::max(row, std::abs(first.strides[axis]));
    }
    dims = reaching(port, raised, least + std::min(2 * row, reach / 2));
    const auto is_same = [&](const Case& call) { return call.dims == dims; };
    if (first.bytes() <= INT32_MAX || largest_bytes(graph_, dims) > most_sparse_bytes ||
        sparse.work(dims) <= most_sparse_work || !sizes_.is_valid(dims) ||
        std::ranges::any_of(draws_.streamed, is_same))
      return;
    draws_.streamed.emplace_back(call_at(dims, Distribution::typical)).mode = Mode::streamed;
  }

  const Graph& graph_;
  const DrawOptions& options_;
  Random random_;
  Sizes sizes_;
  Random source_;
  Draws draws_;
};

}  // namespace

Budget usual_budget() {
  return {.usual = 1e6, .most = 1.7e7, .products = 20, .row_weight = 16, .span_weight = 1};
}

Draws draw_cases(const Graph& graph, const DrawOptions& options) {
  return Drawer(graph, options).run();
}

}  // namespace assay
