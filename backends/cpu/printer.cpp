#include "backends/cpu/printer.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <set>
#include <span>
#include <utility>

#include "kernel/ir/index_codegen.h"
#include "kernel/ir/listing.h"
#include "support/error.h"
#include "support/text.h"

namespace assay::cpu {
namespace {

using namespace kernel;

class Printer {
 public:
  explicit Printer(const Kernel& kernel) : kernel_(kernel), codegen_(kernel), lanes_(kernel.lanes) {
    for_each_statement(kernel.body, [&](const Statement& statement) {
      const auto* assign = std::get_if<Assign>(&statement.what);
      if (assign != nullptr && assign->terms &&
          kernel.reductions[static_cast<size_t>(assign->terms->reduction)].exact)
        exact_sums_.insert(assign->variable);
    });
  }

  std::string print(std::string_view name, std::string_view linkage) {
    out_.depth = 2;
    block(kernel_.body);
    const std::string body = std::exchange(out_.text, "");
    out_.depth = 0;
    out_.line("namespace assay_kernels {{");
    out_.line("{} int {}(char* const* buffers, [[maybe_unused]] const i64* arguments,", linkage,
              name);
    out_.line("    [[maybe_unused]] char* scratch, i64 first, i64 last) {{");
    out_.depth = 1;
    declarations();
    out_.line("for (i64 task = first; task < last; ++task) {{");
    out_.depth = 2;
    std::string rest = "task";
    for (size_t axis = kernel_.grid.size(); axis-- > 0;) {
      const std::string extent = "most(" + text(kernel_.grid[axis].extent) + ", 1)";
      out_.line("const i64 n{} = {}{};", kernel_.grid[axis].symbol, rest,
                axis == 0 ? "" : " % " + extent);
      rest += " / " + extent;
    }
    return fmt::format("{}{}  }}\n{}  return 0;\n}}\n}}  // namespace assay_kernels\n", out_.text,
                       body, fences_);
  }

 private:
  [[nodiscard]] std::string text(const Index& index) const { return codegen_.of(index).text(); }

  void declarations() {
    for (const Type type : used_)
      out_.line("using v{0} = Vector<{0}, {1}>;", name_of(type), lanes_);
    for (size_t i = 0; i < kernel_.parameters.size(); ++i) {
      out_.line("[[maybe_unused]] const i64 n{} = arguments[{}];", kernel_.parameters[i].symbol, i);
    }
    const Shape offsets = kernel_.scratch_offsets();
    size_t scratch = 0;
    size_t argument = 0;
    for (size_t i = 0; i < kernel_.buffers.size(); ++i) {
      const Buffer& buffer = kernel_.buffers[i];
      const std::string memory = buffer.role == Buffer::Role::scratch
                                     ? "scratch + " + codegen_.wrapped(offsets[scratch++]).text()
                                     : fmt::format("buffers[{}]", argument++);
      out_.line("[[maybe_unused]] auto* const b{} = ({}{}*)({});  // [{}]", i,
                buffer.role == Buffer::Role::input ? "const " : "", name_of(buffer.type), memory,
                join(buffer.shape, ", ", [](const Size& size) { return size.text(symbol_name); }));
      if (!buffer.uncached_bytes) continue;
      out_.line("const bool uncached{} = {}.0{} >= {};", i, byte_size(buffer.type),
                join(buffer.shape, "", [&](const Size& size) { return " * (" + text(size) + ')'; }),
                *buffer.uncached_bytes);
      fences_ += fmt::format("  if (uncached{}) finish_stores();\n", i);
    }
  }

  /// A mask is a signed integer of the lane's width, with all bits set or none.
  [[nodiscard]] Type held(Type type) const {
    return type == Type::boolean ? integer_type(kernel_.lane_bytes, true) : type;
  }
  [[nodiscard]] Type type_of(int id) const { return kernel_.value_types[static_cast<size_t>(id)]; }

  std::string vector_of(Type type) {
    used_.insert(held(type));
    return fmt::format("v{}", name_of(held(type)));
  }

  std::string converted(const std::string& expression, Type from, Type to) {
    if (held(from) == held(to)) return expression;
    return fmt::format("converted<{}>({})", vector_of(to), expression);
  }

  [[nodiscard]] Type mask_for(Type type) const { return integer_type(byte_size(held(type)), true); }

  [[nodiscard]] std::string address(const Access& access) const {
    return fmt::format("b{} + ({})", access.buffer, codegen_.offset(access).text());
  }

  /// Nothing if the access is a whole contiguous vector; else its stride and count.
  [[nodiscard]] std::string partial(const Access& access) const {
    const Index& stride =
        kernel_.buffers[static_cast<size_t>(access.buffer)].strides[*access.lane_axis];
    if (stride == 1 && access.count.constant().value_or(0) >= access.width.value_or(lanes_))
      return "";
    return fmt::format(", {}, {}", codegen_.wrapped(stride).text(), text(access.count));
  }

  std::string literal(Type type, uint64_t bits) {
    const double number = type == Type::f32 ? std::bit_cast<float>(static_cast<uint32_t>(bits))
                                            : std::bit_cast<double>(bits);
    if (is_float(type) && std::isfinite(number))
      return fmt::format("splat<{}>({}({:a}))", lanes_, name_of(type), number);
    const Type whole = integer_type(byte_size(held(type)), false);
    const uint64_t pattern = type == Type::boolean ? 0 - bits : bits;
    return fmt::format("({})splat<{}>({}({:#x}))", vector_of(type), lanes_, name_of(whole),
                       pattern);
  }

  std::string infix(const Define& define, std::string_view symbol) {
    return fmt::format("{} {} {}", value_name(define.operands[0]), symbol,
                       value_name(define.operands[1]));
  }

  /// Signed overflow is undefined in C++, so integers wrap as unsigned ones.
  std::string arithmetic(const Define& define, Type type, std::string_view symbol) {
    if (!is_signed_integer(type)) return infix(define, symbol);
    const std::string right =
        define.operands.size() == 2
            ? fmt::format("({}){}", unsigned_vector(type), value_name(define.operands[1]))
            : std::to_string(define.bits);
    return fmt::format("({})(({}){} {} {})", vector_of(type), unsigned_vector(type),
                       value_name(define.operands[0]), symbol, right);
  }

  std::string unsigned_vector(Type type) { return vector_of(integer_type(byte_size(type), false)); }

  std::string comparison(const Define& define, std::string_view symbol) {
    return converted(infix(define, symbol), mask_for(type_of(define.operands[0])), Type::boolean);
  }

  std::string expression(const Define& define, Type type) {
    std::string operands = join(define.operands, ", ", value_name);
    const Type from = define.operands.empty() ? type : type_of(define.operands[0]);
    switch (define.operation) {
      case Operation::literal: return literal(type, define.bits);
      case Operation::index: {
        std::vector<std::string> steps;
        steps.reserve(static_cast<size_t>(lanes_));
        for (int lane = 0; lane < lanes_; ++lane)
          steps.push_back(std::to_string(lane * define.bits));
        const std::string base = fmt::format("splat<{}>({}({}))", lanes_, name_of(type),
                                             codegen_.value(define.index).text());
        return define.bits == 0 ? base
                                : fmt::format("{} + {}{{{}}}", base, vector_of(type), join(steps));
      }
      case Operation::load: {
        if (!define.access.lane_axis)
          return fmt::format("splat<{}>(*({}))", lanes_, address(define.access));
        const std::string rest = partial(define.access);
        return fmt::format("{}load{}<{}>({}{})",
                           define.access.width ? '(' + vector_of(type) + ')' : "",
                           rest.empty() ? "" : "_some", define.access.width.value_or(lanes_),
                           address(define.access), rest);
      }
      case Operation::variable: return operands;
      case Operation::add: return arithmetic(define, type, "+");
      case Operation::subtract: return arithmetic(define, type, "-");
      case Operation::multiply: return arithmetic(define, type, "*");
      case Operation::divide: return infix(define, "/");
      case Operation::fused_multiply_add: return fmt::format("fused({})", operands);
      case Operation::square_root: return fmt::format("square_root({})", operands);
      case Operation::scale: return fmt::format("scale({})", operands);
      case Operation::greater_of: return fmt::format("extreme<true>({})", operands);
      case Operation::lesser_of: return fmt::format("extreme<false>({})", operands);
      case Operation::equal: return comparison(define, "==");
      case Operation::not_equal: return comparison(define, "!=");
      case Operation::less: return comparison(define, "<");
      case Operation::less_equal: return comparison(define, "<=");
      case Operation::bit_and: return infix(define, "&");
      case Operation::bit_or: return infix(define, "|");
      case Operation::bit_xor: return infix(define, "^");
      case Operation::shift_left:
        return is_signed_integer(type) ? arithmetic(define, type, "<<")
                                       : fmt::format("{} << {}", operands, define.bits);
      case Operation::shift_right: return fmt::format("{} >> {}", operands, define.bits);
      case Operation::select:
        return fmt::format("{} ? {} : {}",
                           converted(value_name(define.operands[0]), Type::boolean, mask_for(type)),
                           value_name(define.operands[1]), value_name(define.operands[2]));
      case Operation::convert:
        if (is_half(from)) return fmt::format("from_{}<{}>({})", name_of(from), lanes_, operands);
        if (is_half(type)) return fmt::format("to_{}<{}>({})", name_of(type), lanes_, operands);
        return converted(operands, from, type);
      case Operation::reinterpret: return fmt::format("({}){}", vector_of(type), operands);
      case Operation::shuffle:
        return fmt::format("__builtin_shufflevector({}, {})", operands,
                           join(define.lanes, ", ", [](int lane) { return std::to_string(lane); }));
      case Operation::multiply_high: return fmt::format("multiply_high({})", operands);
      case Operation::pair_of_shorts: return fmt::format("pair_of_shorts({})", operands);
      case Operation::add_pair_products: return fmt::format("add_pair_products({})", operands);
      case Operation::add_byte_products: return fmt::format("add_byte_products({})", operands);
      case Operation::add_byte_pairs: return fmt::format("add_byte_pairs({})", operands);
      case Operation::add_bf16_products: return fmt::format("add_bf16_products({})", operands);
      case Operation::add_low_product: return fmt::format("add_half_product<false>({})", operands);
      case Operation::add_high_product: return fmt::format("add_half_product<true>({})", operands);
      case Operation::from_partner:
      case Operation::from_thread:
      case Operation::power_of_two:
      case Operation::pair_of:
      case Operation::pick_bytes: break;
    }
    throw Bug("a CPU kernel has no operation of a GPU");
  }

  void store(const Store& store) {
    if (!store.access.lane_axis)
      return out_.line("*({}) = {}[0];", address(store.access), value_name(store.value));
    const std::string rest = partial(store.access);
    if (rest.empty() && kernel_.buffers[static_cast<size_t>(store.access.buffer)].uncached_bytes)
      return out_.line("store_past_cache<{}>(uncached{}, {}, {});", lanes_, store.access.buffer,
                       address(store.access), value_name(store.value));
    out_.line("store{}<{}>({}{}, {});", rest.empty() ? "" : "_some", lanes_, address(store.access),
              rest, value_name(store.value));
  }

  void nested(const Block& body) {
    out_.nest([&] { block(body); });
  }

  /// A tile of exact sums, from its first variable to its last store, becomes a function. It needs
  /// every register, and would otherwise share them with the constants of the reductions around it.
  void block(std::span<const Statement> statements) {
    const auto starts = [&](const Statement& statement) {
      const auto* define = std::get_if<Define>(&statement.what);
      return define != nullptr && exact_sums_.contains(define->value);
    };
    const auto ends = [&](const Statement& statement) {
      const auto* store = std::get_if<Store>(&statement.what);
      return store != nullptr && exact_sums_.contains(store->value);
    };
    const auto first = std::ranges::find_if(statements, starts);
    const auto last = std::find_if(statements.rbegin(), statements.rend(), ends).base();
    if (last <= first) return in_turn(statements);
    in_turn({statements.begin(), first});
    out_.line("[=]() __attribute__((noinline)) {{");
    ++out_.depth;
    in_turn({first, last});
    --out_.depth;
    out_.line("}}();");
    in_turn({last, statements.end()});
  }

  void in_turn(std::span<const Statement> statements) {
    for (const Statement& statement : statements) {
      std::visit(
          Match{
              [&](const Define& define) {
                const Type type = type_of(define.value);
                out_.line("{}{} {} = {};", define.operation == Operation::variable ? "" : "const ",
                          vector_of(type), value_name(define.value), expression(define, type));
              },
              [&](const Assign& assign) {
                out_.line("{} = {};", value_name(assign.variable), value_name(assign.value));
              },
              [&](const Store& each) { store(each); },
              [&](const Prefetch& each) {
                out_.line("__builtin_prefetch({}, 0, {});", address(each.access),
                          each.nearest ? 3 : 2);
              },
              [&](const Bind& bind) {
                out_.line("const i64 n{} = {}[0];", bind.symbol, value_name(bind.value));
                out_.line("if (n{0} < 0 || n{0} >= {1}) return 1;", bind.symbol, text(bind.limit));
              },
              [&](const Trap& trap) {
                out_.line("if (any_lane({})) return 1;", value_name(trap.condition));
              },
              [&](const Loop& loop) {
                out_.line("for (i64 n{0} = 0, end{0} = {1}; n{0} < end{0}; ++n{0}) {{", loop.symbol,
                          text(loop.extent));
                nested(loop.body);
              },
              [&](const Branch& branch) {
                out_.line(
                    "if ({} >= 0{}) {{", text(branch.slack),
                    branch.condition ? " && any_lane(" + value_name(*branch.condition) + ')' : "");
                nested(branch.body);
              },
              [](const auto&) { throw Bug("a CPU kernel has no statement of a GPU"); }},
          statement.what);
    }
  }

  const Kernel& kernel_;
  IndexCodegen codegen_;
  int lanes_;
  std::set<Type> used_;
  std::set<int> exact_sums_;
  Listing out_;
  std::string fences_;
};

}  // namespace

std::string_view prelude() {
  return
#include "cpu_prelude_text.inc"
      ;
}

std::string print_kernel(const CheckedKernel& checked, std::string_view name,
                         std::string_view linkage) {
  return Printer(*checked).print(name, linkage);
}

}  // namespace assay::cpu
