#include "runtime/standalone.h"

#include "support/hash.h"
#include "support/text.h"

namespace assay {
namespace {

constexpr std::string_view launcher = R"(
namespace assay_kernels {

[[noreturn]] static void stop(const char* why) {
  std::fprintf(stderr, "launch: %s\n", why);
  std::abort();
}

struct Memory {
  char* const bytes;
  explicit Memory(i64 size) : bytes((char*)std::aligned_alloc(64, (size / 64 + 1) * 64)) {
    if (bytes == nullptr) stop("out of memory");
  }
  Memory(const Memory&) = delete;
  ~Memory() { std::free(bytes); }
};

template <class Kernel>
static void run(Kernel kernel, char* const* buffers, const i64* arguments, i64 scratch_bytes,
                i64 tasks) {
  const i64 grain = max(tasks / 256, 1);
#ifdef _OPENMP
#pragma omp parallel if (tasks > 1)
#endif
  {
    const Memory scratch(scratch_bytes);
#ifdef _OPENMP
#pragma omp for schedule(dynamic)
#endif
    for (i64 first = 0; first < tasks; first += grain) {
      if (kernel(buffers, arguments, scratch.bytes, first, min(first + grain, tasks)) != 0) {
        stop("an index is out of range, or an integer is divided by zero");
      }
    }
  }
}

}  // namespace assay_kernels
)";

std::string c_type(Type type) {
  if (type == Type::f64) return "double";
  if (type == Type::f32) return "float";
  return fmt::format("{}int{}_t", is_signed_integer(type) ? "" : "u", 8 * byte_size(type));
}

/// Names get a prefix, since a user's may be a keyword of C++.
class LaunchWriter {
 public:
  explicit LaunchWriter(const Executable& executable)
      : graph_(executable.graph()), plan_(executable.plan) {}

  [[nodiscard]] std::string function() const {
    std::string body;
    for (size_t slot = 0; slot < plan_.slot_count; ++slot) {
      body += fmt::format("  i64 bytes{} = 0;\n", slot);
      for (const Step& step : plan_.steps) {
        const Stored& value = plan_.values[step.writes];
        if (value.home != Stored::Home::slot || value.position != slot) continue;
        body += fmt::format("  bytes{0} = max(bytes{0}, {1});\n", slot,
                            text(element_count(value.shape) * byte_size(value.type)));
      }
      body += fmt::format("  const Memory slot{0}(bytes{0});\n", slot);
    }
    for (size_t number = 0; number < plan_.steps.size(); ++number) body += call(number);
    return fmt::format(
        "extern \"C\" void launch(\n    {}) {{\n  using namespace assay_kernels;\n{}}}\n",
        join(parameters(), ",\n    "), body);
  }

 private:
  [[nodiscard]] std::string text(const Size& size) const {
    return size.text([&](int dim) { return "dim_" + graph_.dims[static_cast<size_t>(dim)].name; });
  }

  [[nodiscard]] std::vector<std::string> parameters() const {
    std::vector<std::string> list;
    const auto add = [&](std::string_view qualifier, Type type, const std::string& name,
                         NodeId node) {
      list.push_back(fmt::format("[[maybe_unused]] {}{}* {} /* {}{} */", qualifier, c_type(type),
                                 name, name_of(type), graph_.text(graph_[node].shape)));
    };
    for (size_t position = 0; position < graph_.inputs.size(); ++position) {
      const Input& input = graph_.inputs[position];
      add(graph_.is_overwritten(position) ? "" : "const ", graph_[input.node].type,
          "in_" + input.name, input.node);
    }
    for (const Output& output : graph_.outputs) {
      if (!output.into) add("", output.type, "out_" + output.name, output.node);
    }
    for (const Dim& dim : graph_.dims) list.push_back("[[maybe_unused]] int64_t dim_" + dim.name);
    return list;
  }

  [[nodiscard]] std::string address(size_t stored, const View& view) const {
    const Stored& value = plan_.values[stored];
    const std::string base =
        value.home == Stored::Home::input    ? "(char*)in_" + graph_.inputs[value.position].name
        : value.home == Stored::Home::output ? "(char*)out_" + graph_.outputs[value.position].name
                                             : fmt::format("slot{}.bytes", value.position);
    return view.offset == 0
               ? base
               : fmt::format("{} + ({})", base, text(view.offset * byte_size(view.type)));
  }

  [[nodiscard]] std::string call(size_t number) const {
    const Step& step = plan_.steps[number];
    const kernel::Kernel& kernel = step.lowered->kernel;
    const Shape& arguments = step.lowered->arguments;
    const auto in_dims = [&](const kernel::Index& index) {
      return index.substitute([&](int symbol) {
        const auto found =
            std::find_if(kernel.parameters.begin(), kernel.parameters.end(),
                         [&](const kernel::Parameter& each) { return each.symbol == symbol; });
        return arguments.at(static_cast<size_t>(found - kernel.parameters.begin()));
      });
    };
    std::vector<std::string> buffers;
    for (const View& view : step.region.views)
      buffers.push_back(address(step.reads.at(view.source), view));
    buffers.push_back(address(step.writes, step.region.result));
    std::string tasks = "i64{1}";
    for (const kernel::GridAxis& axis : kernel.grid)
      tasks += fmt::format(" * ({})", text(in_dims(axis.extent)));
    return fmt::format(
        "  if ({} > 0) {{  // {}: {}\n    char* const buffers[] = {{{}}};\n    const i64 "
        "arguments[] = {{{}}};\n"
        "    run(step{}, buffers, arguments, {}, {});\n  }}\n",
        text(element_count(step.region.result.shape)), plan_.values[step.writes].name, step.rule.id,
        join(buffers),
        arguments.empty() ? "0"
                          : join(arguments, ", ", [&](const Size& size) { return text(size); }),
        number, text(in_dims(kernel.scratch_offsets().back())), tasks);
  }

  const Graph& graph_;
  const Plan& plan_;
};

}  // namespace

std::string standalone_source(const Executable& executable) {
  const cpu::Target& target = cpu::target_named(executable.backend->capabilities.target);
  std::string source = fmt::format(
      "// Generated by assay {} for {}, from the graph with hash\n// {}.\n"
      "// Compile it with: c++ -std=c++17 -O2 -fopenmp -fno-math-errno {}\n"
      "// The sizes and the values must be within what the graph declares.\n"
      "#include <cstdint>\n#include <cstdio>\n#include <cstdlib>\n\n{}",
      version(), target.name, executable.graph().hash(), join(target.flags, " "), cpu::prelude());
  for (size_t number = 0; number < executable.steps.size(); ++number) {
    ensure(executable.steps[number].proof.kernel.has_value(), "every emitted step has a kernel");
    source += '\n' + cpu::print_kernel(*executable.steps[number].proof.kernel,
                                       fmt::format("step{}", number), "static");
  }
  return fmt::format("{}{}\n{}", source, launcher, LaunchWriter(executable).function());
}

}  // namespace assay
