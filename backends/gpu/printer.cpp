#include "backends/gpu/printer.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "backends/gpu/machine.h"
#include "backends/gpu/pipeline_printer.h"
#include "kernel/ir/index_codegen.h"
#include "kernel/ir/listing.h"
#include "support/error.h"
#include "support/hash.h"
#include "support/text.h"

namespace assay::gpu {
namespace {

using namespace kernel;
using Role = Buffer::Role;

constexpr std::string_view common_prelude =
#include "gpu_prelude_text.inc"
    ;

std::string literal(Type type, uint64_t bits) {
  if (!is_float(type)) return fmt::format("{}({:#x})", name_of(type), bits);
  const double number = type == Type::f32 ? std::bit_cast<float>(static_cast<uint32_t>(bits))
                                          : std::bit_cast<double>(bits);
  if (std::isfinite(number)) return fmt::format("{:a}{}", number, type == Type::f32 ? "f" : "");
  return fmt::format("bits_as<{}>(u{}({:#x}))", name_of(type), 8 * byte_size(type), bits);
}

/// Signed overflow is undefined in C++, and narrow types would compute as int.
std::string wrapping(Type type, const std::string& a, std::string_view symbol,
                     const std::string& b) {
  if (is_float(type)) return fmt::format("{} {} {}", a, symbol, b);
  return fmt::format("{0}(u{1}({2}) {3} u{1}({4}))", name_of(type), byte_size(type) == 8 ? 64 : 32,
                     a, symbol, b);
}

class Printer {
 public:
  explicit Printer(const Kernel& kernel)
      : kernel_(kernel), codegen_(kernel), pipelines_(kernel, codegen_, out_) {
    ensure(kernel.lanes == 1, "a thread's values have one lane");
  }

  /// From the parameters on.
  std::string print() {
    out_.line("(");
    out_.depth = 1;
    parameters();
    memory();
    if (kernel_.pipelines.empty()) {
      position("blockIdx.x");
      block(kernel_.body);
    } else {
      pipelines_.roles([&] { position("task"); }, [&] { block(kernel_.body); });
    }
    return out_.text + "}\n";
  }

 private:
  [[nodiscard]] const Buffer& buffer(const Access& access) const {
    return kernel_.buffers[static_cast<size_t>(access.buffer)];
  }
  [[nodiscard]] Type type_of(int id) const { return kernel_.value_types[static_cast<size_t>(id)]; }
  [[nodiscard]] std::string text(const Index& index) const { return codegen_.of(index).text(); }

  void parameters() {
    std::vector<std::string> list;
    for (size_t i = 0; i < kernel_.buffers.size(); ++i) {
      const Buffer& each = kernel_.buffers[i];
      if (!each.is_argument()) continue;
      list.push_back(fmt::format(
          "{}{}* b{} /* [{}] */", each.role == Role::input ? "const " : "", name_of(each.type), i,
          join(each.shape, ", ", [](const Size& size) { return size.text(symbol_name); })));
    }
    for (const Parameter& parameter : kernel_.parameters)
      list.push_back(codegen_.declaration(parameter.symbol));
    if (can_fault(kernel_)) list.emplace_back("int* fault");
    std::ranges::move(pipelines_.parameters(), std::back_inserter(list));
    out_.line("  {}) {{", join(list, ",\n    "));
  }

  void memory() {
    const Extents offsets = kernel_.shared_offsets();
    if (offsets.size() > 1)
      out_.line("ASSAY_SHARED({}, {});",
                kernel_.pipelines.empty() ? bank_line_bytes : panel_alignment, offsets.back());
    size_t next = 0;
    for (size_t i = 0; i < kernel_.buffers.size(); ++i) {
      const Buffer& each = kernel_.buffers[i];
      if (each.role == Role::shared) {
        out_.line("{0}* const b{1} = ({0}*)(shared + {2});  // [{3}]", name_of(each.type), i,
                  offsets[next++],
                  join(each.shape, ", ", [&](const Size& size) { return text(size); }));
      } else if (each.role == Role::scratch) {
        out_.line("alignas({}) {} b{}[{}];", each.alignment, name_of(each.type), i,
                  text(element_count(each.shape)));
      }
    }
  }

  /// A launch has fewer than 2^31 blocks, so every extent of its grid fits in 32 bits.
  void position(const char* task) {
    for (const auto& [axes, number] :
         {std::pair{&kernel_.grid, task}, {&kernel_.threads, "threadIdx.x"}}) {
      std::string rest = number;
      for (size_t at = axes->size(); at-- > 0;) {
        const GridAxis& axis = (*axes)[at];
        const std::string extent =
            fmt::format(axis.extent.constant() ? fmt::runtime("{}") : fmt::runtime("u32({})"),
                        text(axis.extent));
        const bool whole = at == 0 && axes == &kernel_.grid;
        out_.line("[[maybe_unused]] const {} = {}{};", codegen_.declaration(axis.symbol), rest,
                  whole ? "" : " % " + extent);
        rest += " / " + extent;
      }
    }
  }

  [[nodiscard]] std::string element(const Access& access) const {
    return fmt::format("b{}[{}]", access.buffer, codegen_.offset(access).text());
  }

  [[nodiscard]] std::string scalar(const Access& access) const {
    ensure(access.count == 1, "a load or a store moves one element");
    return element(access);
  }

  [[nodiscard]] bool is_whole(const Access& access) const {
    return !buffer(access).is_argument() || (access.aligned && access.count == *access.width);
  }

  [[nodiscard]] std::string whole(const Access& access) const {
    ensure(is_whole(access), "one side of a copy is a whole word");
    return '&' + element(access);
  }

  /// The prelude tests at run time whatever is not known of it.
  [[nodiscard]] std::string partial(const Access& access) const {
    ensure(buffer(access).is_argument(), "only global memory has edges");
    return fmt::format("&{}, {}, {}", element(access),
                       codegen_.wrapped(buffer(access).strides[*access.lane_axis]).text(),
                       text(access.count));
  }

  void copy(const Copy& copy) {
    const int64_t width = *copy.from.width;
    ensure(copy.to.width == width && buffer(copy.from).type == buffer(copy.to).type,
           "a copy keeps its width and type");
    if (copy.asynchronous) {
      out_.line("copy_async<{}, {}>({}, {});", width, copy.from.aligned, whole(copy.to),
                partial(copy.from));
    } else if (!is_whole(copy.from)) {
      out_.line("read_some<{}, {}>({}, {});", width, copy.from.aligned, whole(copy.to),
                partial(copy.from));
    } else if (buffer(copy.to).is_argument()) {
      out_.line("write_some<{}, {}>({}, {});", width, copy.to.aligned, partial(copy.to),
                whole(copy.from));
    } else {
      out_.line("move<{}>({}, {});", width, whole(copy.to), whole(copy.from));
    }
  }

  std::string expression(const Define& define, Type type) {
    const std::string all = join(define.operands, ", ", value_name);
    const auto operand = [&](size_t at) { return value_name(define.operands[at]); };
    const auto infix = [&](std::string_view symbol) {
      return fmt::format("{} {} {}", operand(0), symbol, operand(1));
    };
    const auto call = [&](std::string_view function) {
      return fmt::format("{}({})", function, all);
    };
    switch (define.operation) {
      case Operation::literal: return literal(type, define.bits);
      case Operation::index:
        return fmt::format("{}({})", name_of(type), codegen_.value(define.index).text());
      case Operation::load: return scalar(define.access);
      case Operation::variable: return operand(0);
      case Operation::add: return wrapping(type, operand(0), "+", operand(1));
      case Operation::subtract: return wrapping(type, operand(0), "-", operand(1));
      case Operation::multiply:
        return is_float(type) ? call("times") : wrapping(type, operand(0), "*", operand(1));
      case Operation::divide: return is_float(type) ? call("over") : infix("/");
      case Operation::fused_multiply_add: return call("fused");
      case Operation::square_root: return call("square_root");
      case Operation::scale: return call("scale");
      case Operation::greater_of:
        return fmt::format("{} ? {} : {}", infix(">"), operand(0), operand(1));
      case Operation::lesser_of:
        return fmt::format("{} ? {} : {}", infix("<"), operand(0), operand(1));
      case Operation::equal: return infix("==");
      case Operation::not_equal: return infix("!=");
      case Operation::less: return infix("<");
      case Operation::less_equal: return infix("<=");
      case Operation::bit_and: return infix("&");
      case Operation::bit_or: return infix("|");
      case Operation::bit_xor: return infix("^");
      case Operation::shift_left:
        return wrapping(type, operand(0), "<<", std::to_string(define.bits));
      case Operation::shift_right: return fmt::format("{} >> {}", all, define.bits);
      case Operation::select:
        return fmt::format("{} ? {} : {}", operand(0), operand(1), operand(2));
      case Operation::convert: {
        const Type from = type_of(define.operands[0]);
        if (is_half(from)) return call(fmt::format("from_{}", name_of(from)));
        return call(fmt::format("{}{}", is_half(type) ? "to_" : "", name_of(type)));
      }
      case Operation::reinterpret: return call(fmt::format("bits_as<{}>", name_of(type)));
      case Operation::from_partner: return fmt::format("from_partner({}, {})", all, define.bits);
      case Operation::from_thread:
        return fmt::format("from_thread({}, {})", all, text(define.index));
      case Operation::power_of_two: return call("power_of_two");
      case Operation::pair_of:
        return call(fmt::format("pair_of_{}", name_of(static_cast<Type>(define.bits))));
      case Operation::pick_bytes: return call("__byte_perm");
      case Operation::multiply_high: return call("multiply_high");
      case Operation::pair_of_shorts:
      case Operation::add_pair_products:
      case Operation::add_byte_products:
      case Operation::add_byte_pairs:
      case Operation::add_bf16_products:
      case Operation::add_low_product:
      case Operation::add_high_product:
      case Operation::shuffle: break;
    }
    throw Bug("a GPU kernel has no operation of a CPU");
  }

  void print(const Define& define) {
    const Type type = type_of(define.value);
    out_.line("{}{} {} = {};", define.operation == Operation::variable ? "" : "const ",
              name_of(type), value_name(define.value), expression(define, type));
  }
  void print(const Assign& assign) {
    out_.line("{} = {};", value_name(assign.variable), value_name(assign.value));
  }
  void print(const Store& store) {
    out_.line("{} = {};", scalar(store.access), value_name(store.value));
  }
  void print(const Copy& each) { copy(each); }
  void print(const Prefetch& /*hint*/) {}
  void print(const AtomicAdd& atomic) {
    out_.line("add_atomically(&{}, {});", scalar(atomic.access), value_name(atomic.value));
  }
  void print(const Trap& trap) {
    out_.line("if ({}) atomicExch(fault, 1);", value_name(trap.condition));
  }

  void print(const Bind& bind) {
    out_.line("if (i64({0}) < 0 || i64({0}) >= {1}) return (void)atomicExch(fault, 1);",
              value_name(bind.value), text(bind.limit));
    out_.line("const {} = {};", codegen_.declaration(bind.symbol), value_name(bind.value));
  }

  void print(const Synchronise& synchronise) {
    switch (synchronise.kind) {
      case Synchronise::Kind::task:
        return kernel_.pipelines.empty() ? out_.line("__syncthreads();") : pipelines_.barrier();
      case Synchronise::Kind::wave: return out_.line("wave_barrier();");
      case Synchronise::Kind::commit: return out_.line("commit_copies();");
      case Synchronise::Kind::await: return out_.line("await_copies<{}>();", synchronise.pending);
    }
  }

  void print(const LoadFragments& load) {
    out_.line("load_fragments<{}>({}, {});", load.transposed, whole(load.words), whole(load.row));
  }

  void print(const MultiplyFragments& product) {
    out_.line("multiply_{}({}, {}, {});", name_of(product.type), whole(product.left),
              whole(product.right),
              join(product.sums, ", ", [&](const Access& sum) { return scalar(sum); }));
  }

  void print(const Receive& receive) { pipelines_.print(receive); }
  void print(const Release& release) { pipelines_.print(release); }
  void print(const MultiplyTiles& product) { pipelines_.print(product); }
  void print(const AwaitProducts& await) { pipelines_.print(await); }

  void print(const Loop& loop) {
    out_.line("#pragma unroll{}", loop.unrolled ? "" : " 1");
    out_.line("{}", codegen_.loop_header(loop));
    out_.nest([&] { block(loop.body); });
  }

  void print(const Branch& branch) {
    ensure(!branch.condition, "a GPU kernel branches on indices only");
    if (branch.body.empty()) return;
    out_.line("if ({} >= 0) {{", text(branch.slack));
    out_.nest([&] { block(branch.body); });
  }

  void block(const Block& statements) {
    for (const Statement& statement : statements)
      std::visit([&](const auto& each) { print(each); }, statement.what);
  }

  const Kernel& kernel_;
  IndexCodegen codegen_;
  Listing out_;
  PipelinePrinter pipelines_;
};

}  // namespace

PrintedKernel print_kernel(const CheckedKernel& checked, std::string_view name) {
  const std::string rest = Printer(*checked).print();
  std::string symbol = fmt::format("{}_{}", name, digest({rest}).substr(0, 12));
  std::replace(symbol.begin(), symbol.end(), '.', '_');
  // Unless told that one block is enough, the assembler may spill to make room for one more.
  const bool has_tiles = checked->shared_offsets().back() >= 16 << 10;
  return {symbol, fmt::format("extern \"C\" __global__ void __launch_bounds__({}{}) {}{}",
                              checked->block_threads(), has_tiles ? ", 1" : "", symbol, rest)};
}

std::string with_prelude(std::string_view dialect, const std::string& kernels) {
  constexpr std::string_view marker = "// part: ";
  std::string text = kernels;
  for (std::string_view rest : {dialect, common_prelude}) {
    for (size_t at = rest.rfind(marker); at != std::string_view::npos; at = rest.rfind(marker)) {
      const std::string_view part = rest.substr(at + marker.size());
      const size_t line_end = part.find('\n');
      if (text.find(part.substr(0, line_end)) != std::string::npos)
        text.insert(0, part.substr(line_end + 1));
      rest = rest.substr(0, at);
    }
    text.insert(0, rest);
  }
  return fmt::format("namespace assay_kernels {{\n{}}}  // namespace assay_kernels\n", text);
}

}  // namespace assay::gpu
