// Shadows through instructions on bits. Compilers move, pack, negate and scale floats with these.
// Whatever else they do to a float's bits may be a rounding, so it mangles them.
#include <cmath>

#include "emulator/shadow/cells.h"
#include "emulator/shadow/shadows.h"

namespace assay::emulator {
namespace {

constexpr uint16_t sign_of_a_head = 0x8000;
constexpr uint32_t f32_fraction = 0x7fffff;

class BitMove {
 public:
  BitMove(const Warp& warp, const Detail& detail, int lane, const Inputs& in)
      : detail_(detail), in_(in), result_(warp.get(detail.out[0], lane)) {
    for (size_t index = 0; index < detail.in.size(); ++index) {
      if (index < operands_.size()) operands_[index] = cells_of(warp, detail.in[index], lane);
      trusts_[index] = trust_as_bits(warp, detail.in[index], lane);
    }
  }

  [[nodiscard]] ShadowCells result() const {
    if (detail_.meaning.operation == Meaning::Operation::compare_integers)
      return plain(comparison());
    switch (detail_.spread) {
      case Propagation::bitwise: return detail_.in.size() == 1 ? operands_[0] : masked();
      case Propagation::both:
      case Propagation::either: return masked();
      case Propagation::selected:
        return is_in_doubt(trusts_[2]) ? plain(Trust::lost) : operands_[(in_.c & 1) != 0 ? 0 : 1];
      case Propagation::moved: return moved(1);
      case Propagation::merged: return moved(2);
      case Propagation::carried: return scaled();
      default: return plain(worst());
    }
  }

 private:
  using Part = ShadowCell::Part;

  static ShadowCells plain(Trust trust) {
    ShadowCells cells;
    cells.fill({.trust = trust});
    return cells;
  }
  static uint16_t piece(uint64_t bits, int number) {
    return static_cast<uint16_t>(bits >> 16 * number);
  }
  /// A float's sign and exponent say which case it is, and no rounding is made of them.
  static Trust as_exponent(Trust trust) { return trust == Trust::mangled ? Trust::sure : trust; }

  [[nodiscard]] Trust worst() const { return std::ranges::max(trusts_); }
  [[nodiscard]] uint64_t bits(size_t operand) const { return operand == 0 ? in_.a : in_.b; }

  [[nodiscard]] std::optional<Shadowed> single(size_t operand) const {
    const ShadowCell& head = operands_[operand][1];
    if (head.part != Part::head || head.kind == Kind::f16 || detail_.in[operand].bits != 32 ||
        trusts_[1 - operand] > Trust::opaque)
      return std::nullopt;
    return float_in(operands_[operand].data(), bits(operand), Kind::f32);
  }

  /// Libraries classify a float by its bits, and a swap's loop tests them for equality.
  [[nodiscard]] Trust comparison() const {
    if (detail_.spread == Propagation::equality) return as_exponent(worst());
    for (const size_t operand : {0, 1}) {
      if (const std::optional<Shadowed> number = single(operand)) {
        Inputs other = in_;
        (operand == 0 ? other.a : other.b) =
            std::bit_cast<uint32_t>(static_cast<float>(number->value));
        return detail_.scalar(detail_, other) == result_ ? number->trust : Trust::lost;
      }
    }
    return worst();
  }

  /// Adding to the exponent multiplies by a power of two.
  [[nodiscard]] ShadowCells scaled() const {
    for (size_t operand = 0; operand < 2 && detail_.out[0].bits == 32; ++operand) {
      std::optional<Shadowed> number = single(operand);
      const double real = value_in(result_, Kind::f32);
      if (!number || ((bits(operand) ^ result_) & f32_fraction) != 0 ||
          !std::isnormal(static_cast<float>(real)) ||
          !std::isnormal(static_cast<float>(number->real)))
        continue;
      number->value *= real / number->real;
      ShadowCells cells;
      put_float(cells.data(), result_, Kind::f32, *number);
      return cells;
    }
    return plain(worst());
  }

  /// The operation itself shows where each piece goes, if it is given a marker for each.
  [[nodiscard]] ShadowCells moved(size_t moving) const {
    constexpr std::array<uint64_t, 2> markers = {0x0708'0506'0304'0102, 0x1718'1516'1314'1112};
    if (std::any_of(trusts_.begin() + moving, trusts_.end(), is_in_doubt))
      return plain(Trust::lost);
    if (detail_.opcode.starts_with("shr") && detail_.in[0].bits == 32 && in_.b >= 23)
      return plain(as_exponent(worst()));
    const auto marker = [&](size_t operand) {
      return markers[operand] & low_bits(detail_.in[operand].bits);
    };
    const uint64_t marked =
        detail_.scalar(detail_, {marker(0), moving > 1 ? marker(1) : in_.b, in_.c, in_.d});
    ShadowCells cells;
    for (int to = 0; to < cells_in(detail_.out[0].bits); ++to) {
      if (piece(marked, to) != 0 || piece(result_, to) != 0) cells[to].trust = worst();
      for (size_t operand = 0; operand < moving; ++operand) {
        for (int from = 0; from < detail_.in[operand].bits / 16; ++from) {
          if (piece(marked, to) == piece(markers[operand], from))
            cells[to] = operands_[operand][from];
        }
      }
    }
    return cells;
  }

  [[nodiscard]] ShadowCell masked_piece(int number) const {
    const bool clears = detail_.spread == Propagation::both;
    const size_t own =
        trust_as_bits(operands_[0][number]) >= trust_as_bits(operands_[1][number]) ? 0 : 1;
    ShadowCell cell = operands_[own][number];
    const Trust other = trust_as_bits(operands_[1 - own][number]);
    const uint16_t mask = piece(bits(1 - own), number);
    const Trust mixed = std::max(trust_as_bits(cell), other);
    if (other > Trust::opaque) return {.trust = mixed};
    if (clears && mask == 0) return {};
    if (clears && number == 1 && (bits(1 - own) & f32_fraction) == 0)
      return {.trust = as_exponent(mixed)};
    const auto changed = static_cast<uint16_t>(cell.bits ^ piece(result_, number));
    if (cell.part == Part::none || (changed & ~(cell.part == Part::head ? sign_of_a_head : 0)) != 0)
      return {.trust = mixed};
    // A sign that is set or cleared is the shadow's own only if the two agreed.
    const bool forces_sign =
        detail_.spread != Propagation::bitwise && ((mask & sign_of_a_head) == 0) == clears;
    if (cell.part == Part::head && forces_sign && cell.value != 0 &&
        std::signbit(cell.value) != ((cell.bits & sign_of_a_head) != 0))
      cell.trust = Trust::lost;
    if (changed != 0) cell.value = -cell.value;
    cell.bits ^= changed;
    return cell;
  }

  [[nodiscard]] ShadowCells masked() const {
    if (detail_.out[0].bits < 16) return plain(worst());
    return {masked_piece(0), detail_.out[0].bits > 16 ? masked_piece(1) : ShadowCell{}};
  }

  const Detail& detail_;
  const Inputs& in_;
  uint64_t result_;
  std::array<ShadowCells, 2> operands_;
  std::array<Trust, 4> trusts_{};
};

}  // namespace

void move_cells(Warp& warp, const DecodedInstruction& step, int lane, const Inputs& in) {
  set_cells(warp, step.detail->out[0], lane, BitMove(warp, *step.detail, lane, in).result());
}

}  // namespace assay::emulator
