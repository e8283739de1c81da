// wgmma. Each of a warpgroup's four warps multiplies its own 16 rows as it issues the instruction.
// A wait covers the products of all four, as kernels assume when one thread releases a buffer.
#include <cstdio>

#include "emulator/checks/accumulators.h"
#include "emulator/checks/findings.h"
#include "emulator/checks/ordering.h"
#include "emulator/instructions/arithmetic/primitives.h"
#include "emulator/instructions/matrix/descriptors.h"
#include "emulator/instructions/matrix/matrix.h"
#include "emulator/instructions/matrix/registers.h"

namespace assay::emulator {
namespace {

constexpr uint32_t warps_in_a_group = 4;
constexpr int rows_of_a_warp = 16;

// The inputs of a product. A's are one descriptor or four registers, and the accumulators follow.
enum WarpgroupInput { b_descriptor, keeps_sums, first_of_a };
enum WarpgroupMode : uint32_t {
  negates_product = 1,
  transposes_a = 2,
  transposes_b = 4,
  saturates_sums = 8
};

std::span<Warp> warpgroup_of(Warp& warp, const DecodedInstruction& step) {
  const uint32_t first = warp.number / warps_in_a_group * warps_in_a_group;
  if (first + warps_in_a_group > warp.block->warps.size()) {
    stop_misused(warp, 0, step, FaultKind::barrier_divergence,
                 "runs wgmma in a warpgroup that has fewer than four warps");
  }
  return std::span(warp.block->warps).subspan(first, warps_in_a_group);
}

uint64_t product_key(const Warp& warp) {
  return event_key(ClockEvent::product, warp.block->serial, warp.number);
}

SharedMatrix warpgroup_matrix(Warp& warp, const DecodedInstruction& step, const Operand& operand,
                              bool is_transposed) {
  require_defined(warp, step, operand, warp.all, "a matrix descriptor");
  const uint64_t descriptor = warp.get(operand, 0);
  constexpr std::array<uint32_t, 4> spans = {16, 128, 64, 32};
  return {warp.block->shared, descriptor, {spans[descriptor >> 62]}, is_transposed};
}

void multiply_in_warpgroup(Warp& warp, const DecodedInstruction& step, Mask lanes) {
  const Detail& detail = *step.detail;
  const MatrixShape& shape = detail.matrix;
  GridRun& run = *warp.run;
  warpgroup_of(warp, step);
  WarpProducts& products = warp.agents.products;
  if (!std::exchange(products.has_fenced, true)) {
    const Actor who = actor(warp, 0, step);
    report(run, FaultKind::race, who, std::nullopt, [&] {
      return fmt::format("race on registers: {} runs wgmma with no wgmma.fence before it",
                         thread_text(run, who));
    });
  }
  require_defined(warp, step, detail.in[keeps_sums], lanes, "whether a wgmma accumulates");
  order_lanes(warp, lanes);
  if (run.settings.check_races) products.past = past_of(warp, lanes);

  AsyncAccess access(warp, step, start_operation(warp, 0, Agent::product, {product_key(warp)}));
  FactorReader reader(warp, step, 0, access);
  const auto read = [&](WarpgroupInput input, WarpgroupMode transposes, PtxType type, int first_row,
                        int rows) {
    ProductFactor factor(run, rows, shape.k, type);
    reader.read(warpgroup_matrix(warp, step, detail.in[input], (detail.mode & transposes) != 0),
                {type, shape.k / 2}, first_row, rows, factor);
    return factor;
  };
  const auto own_rows = static_cast<int>(warp.number % warps_in_a_group) * rows_of_a_warp;
  ProductFactor a = shape.a_registers == 0
                        ? read(first_of_a, transposes_a, shape.a, own_rows, rows_of_a_warp)
                        : load_factor(warp, step, {&detail.in[first_of_a], rows_of_a_warp, shape.a},
                                      shape.k, shape.a);
  const ProductFactor b = read(b_descriptor, transposes_b, shape.b, 0, shape.n);
  access.finish();
  if ((detail.mode & negates_product) != 0) a.negate();

  const Operand* const old = &detail.in[detail.in.size() - detail.out.size()];
  ProductSums sums = warp.get(detail.in[keeps_sums], 0) != 0
                         ? load_sums(warp, {old, rows_of_a_warp, shape.d}, shape.n)
                         : ProductSums(run, rows_of_a_warp, shape.n, shape.d);
  add_product(run,
              {async_adder_of(run.settings.compute_capability, shape.a.kind),
               (detail.mode & saturates_sums) != 0},
              a, b, sums);
  store_sums(warp, step, {detail.out.data(), rows_of_a_warp, shape.d}, sums);
  hold_accumulators(warp, step);
}

void fence_products(Warp& warp, const DecodedInstruction& /*step*/, Mask /*lanes*/) {
  warp.agents.products.has_fenced = true;
}

void commit_products(Warp& warp, const DecodedInstruction& /*step*/, Mask /*lanes*/) {
  WarpProducts& products = warp.agents.products;
  products.groups.push_back({warp.run->tick(), products.past});
}

/// The mode of a wait is how many groups may stay pending.
size_t groups_waited_for(const Warp& warp, const DecodedInstruction& step) {
  const size_t committed = warp.agents.products.groups.size();
  return committed - std::min<size_t>(committed, step.detail->mode);
}

bool has_warpgroup_committed(Warp& warp, const DecodedInstruction& step, Mask /*lanes*/) {
  return std::ranges::all_of(warpgroup_of(warp, step), [&](const Warp& other) {
    return other.agents.products.groups.size() >= groups_waited_for(warp, step);
  });
}

void finish_products(Warp& warp, const DecodedInstruction& step, Mask lanes) {
  const size_t groups = groups_waited_for(warp, step);
  if (groups <= warp.agents.products.finished_groups) return;
  warp.agents.products.finished_groups = groups;
  if (!warp.run->settings.check_races) return;
  for (const Warp& other : warpgroup_of(warp, step)) {
    const WarpProducts::Group& group = other.agents.products.groups[groups - 1];
    ThreadClocks past = group.past;
    past.observed |= VectorClock(product_key(other), group.commit);
    learn(warp, lanes, past);
  }
}

MatrixShape read_warpgroup_shape(Decoder& decoder) {
  MatrixShape shape{.m = 64};
  const std::string name(decoder.take_prefixed("m64n").value_or(""));
  // NOLINTNEXTLINE(bugprone-unchecked-string-to-number-conversion): three digits cannot overflow.
  decoder.supported_if(std::sscanf(name.c_str(), "m64n%3dk%3d", &shape.n, &shape.k) == 2);
  for (PtxType* type : {&shape.d, &shape.a, &shape.b}) *type = decoder.type();
  const bool has_sums =
      shape.a.is_integer()
          ? shape.b.is_integer() && shape.d.is_signed() && shape.d.bits == 32
          : shape.b.is_float() && (shape.d == f32 || shape.d == PtxType{Kind::f16, 16});
  decoder.supported_if(has_sums && shape.n >= 8 && shape.n <= 256 && shape.n % 8 == 0 &&
                       shape.a.bits == shape.b.bits && shape.k * shape.a.bits == 256 &&
                       shape.a.count == 1 && shape.a != f32 &&
                       (shape.a.bits >= 8 || shape.a.bits == 1) &&
                       shape.a.bits <= (shape.a.is_integer() ? 8 : 32));
  if (shape.a.bits == 1) decoder.supported_if(decoder.take("and") && decoder.take("popc"));
  return shape;
}

void decode_warpgroup_product(Decoder& decoder) {
  decoder.supported_if(!decoder.has("sp"));
  MatrixShape shape = read_warpgroup_shape(decoder);
  std::vector<Operand> in = {decoder.source(2, b64), decoder.source(3, pred)};
  if (decoder.term(1).form == PtxTerm::Form::list) {
    shape.a_registers = 4;
    std::ranges::copy(fragment(decoder, 1, b32, 4, false), std::back_inserter(in));
  } else {
    in.push_back(decoder.source(1, b64));
  }
  uint32_t mode = shape.a.is_integer() && decoder.take("satfinite") ? saturates_sums : 0U;
  size_t next = 4;
  for (int factor = 0; factor < 2 && shape.a.is_float(); ++factor) {
    if (decoder.immediate(next++) != 1) mode ^= negates_product;
  }
  if (shape.a.is_half()) {
    if (shape.a_registers == 0 && decoder.immediate(next++) != 0) mode |= transposes_a;
    if (decoder.immediate(next) != 0) mode |= transposes_b;
  }
  const std::vector<Operand> out =
      fragment(decoder, 0, shape.d, words_for(rows_of_a_warp, shape.n, shape.d), true);
  std::ranges::copy(out, std::back_inserter(in));
  Detail& detail = decoder.emit(multiply_in_warpgroup, out, in, Flow::aligned);
  if (shape.a.is_float()) moves_shadows(detail);
  detail.matrix = shape;
  detail.mode = mode;
}

void decode_warpgroup(Decoder& decoder) {
  for (const char* modifier : {"sync", "aligned"}) decoder.require({modifier});
  note_agents(decoder.code());
  decoder.code().has_warpgroup_products = true;
  if (decoder.take("mma_async")) return decode_warpgroup_product(decoder);
  const uint32_t action = decoder.require({"fence", "commit_group", "wait_group"});
  decoder.emit(std::array{fence_products, commit_products, do_nothing}[action], {}, {},
               Flow::aligned);
  if (action < 2) return;
  Detail& detail = decoder.emit(finish_products, {}, {}, Flow::blocking);
  detail.is_ready = has_warpgroup_committed;
  detail.mode = std::min<uint64_t>(decoder.immediate(0), INT32_MAX);
}

}  // namespace

void add_warpgroup_opcodes(Opcodes& table) { table["wgmma"] = decode_warpgroup; }

}  // namespace assay::emulator
