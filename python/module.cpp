// assay._core: the few native calls that the Python package is written on. _core.pyi describes
// them.
#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>
#include <sys/prctl.h>

#include <csignal>

#include "api/embedding.h"

namespace assay {
namespace {

namespace nb = nanobind;
using Code = nb::dlpack::dtype_code;

/// A NumPy array, and the type that its bits are of if NumPy lacks it.
using Given = std::pair<nb::object, std::string>;
using Arrays = std::map<std::string, Given>;
using Reported = std::pair<std::string, std::string>;

/// The narrow floats that NumPy lacks travel as their bits.
nb::dlpack::dtype dtype_of(Type type) {
  const Code code = is_complex(type)                                               ? Code::Complex
                    : type == Type::boolean                                        ? Code::Bool
                    : is_signed_integer(type) && !is_nibble(type)                  ? Code::Int
                    : is_integer(type) || type == Type::bf16 || is_minifloat(type) ? Code::UInt
                                                                                   : Code::Float;
  return {static_cast<uint8_t>(code), static_cast<uint8_t>(8 * byte_size(type)), 1};
}

/// Of an element in this machine's byte order, as the buffer protocol spells it.
std::optional<Type> type_of(std::string_view format, int bytes) {
  format.remove_prefix(std::min(format.find_first_not_of("@=<"), format.size()));
  if (format == "Zf" || format == "Zd") return complex_type(bytes == 8 ? Type::f32 : Type::f64);
  const auto is_among = [&](std::string_view letters) {
    return format.size() == 1 && letters.find(format[0]) != std::string_view::npos;
  };
  if (is_among("efd")) return bytes == 2 ? Type::f16 : bytes == 4 ? Type::f32 : Type::f64;
  if (is_among("bhilqBHILQ")) return integer_type(bytes, is_among("bhilq"));
  return format == "?" ? std::optional(Type::boolean) : std::nullopt;
}

/// The array's own memory. Nothing, if it cannot be read in place.
std::optional<Tensor> in_place(nb::handle array) {
  Py_buffer view;
  if (PyObject_GetBuffer(array.ptr(), &view, PyBUF_RECORDS_RO) != 0) {
    PyErr_Clear();
    return std::nullopt;
  }
  const std::unique_ptr<Py_buffer, void (*)(Py_buffer*)> released(&view, PyBuffer_Release);
  const std::optional<Type> type = type_of(view.format, static_cast<int>(view.itemsize));
  if (!type || static_cast<size_t>(view.ndim) > most_axes) return std::nullopt;
  Tensor tensor{*type,
                {view.shape, view.shape + view.ndim},
                {view.strides, view.strides + view.ndim},
                static_cast<std::byte*>(view.buf)};
  bool is_aligned = reinterpret_cast<uintptr_t>(view.buf) % byte_size(part_type(*type)) == 0;
  for (size_t axis = 0; axis < tensor.shape.size(); ++axis) {
    is_aligned =
        is_aligned && (tensor.shape[axis] == 1 || tensor.strides[axis] % view.itemsize == 0);
    tensor.strides[axis] /= view.itemsize;
  }
  return is_aligned || view.len == 0 ? std::optional(std::move(tensor)) : std::nullopt;
}

Tensors tensors_of(const Arrays& arrays) {
  Tensors tensors;
  for (const auto& [name, given] : arrays) {
    std::optional<Tensor> tensor = in_place(given.first);
    if (!tensor)
      fail("the array for '{}' has more than {} axes, or is not aligned for its type", name,
           most_axes);
    if (!given.second.empty()) tensor->type = type_named(given.second).value();
    tensors[name] = std::move(*tensor);
  }
  return tensors;
}

nb::object array_of(const Tensor& tensor) {
  const nb::capsule owner(new std::shared_ptr<void>(tensor.owner), [](void* held) noexcept {
    delete static_cast<std::shared_ptr<void>*>(held);
  });
  const std::vector<size_t> shape(tensor.shape.begin(), tensor.shape.end());
  return nb::ndarray<nb::numpy>(tensor.data, shape.size(), shape.data(), owner,
                                tensor.strides.data(), dtype_of(tensor.type))
      .cast();
}

/// It keeps the arrays that are bound into it.
struct Program {
  Program(const std::string& text, const std::string& name, Arrays arrays,
          const std::string& weights, const api::Options& options, bool freezes, bool tunes,
          bool writes)
      : bound(std::move(arrays)), overwrites(writes) {
    const Supplied supplied{text, name, tensors_of(bound), weights, freezes, tunes};
    const nb::gil_scoped_release unlocked;
    held = std::make_shared<EmbeddedProgram>(supplied, options);
  }

  [[nodiscard]] std::vector<std::pair<std::string, std::string>> inputs() const {
    const Graph& graph = held->graph();
    std::vector<std::pair<std::string, std::string>> free;
    for (size_t position = 0; position < graph.inputs.size(); ++position) {
      const Input& input = graph.inputs[position];
      const Type type = graph[input.node].type;
      if (!held->is_bound(position))
        free.emplace_back(public_name(input), name_of(input.complex ? complex_type(type) : type));
    }
    return free;
  }

  [[nodiscard]] std::vector<std::pair<std::string, std::string>> outputs() const {
    std::vector<std::pair<std::string, std::string>> all;
    for (const Output& output : held->graph().outputs)
      all.emplace_back(public_name(output),
                       name_of(output.complex ? complex_type(output.type) : output.type));
    return all;
  }

  /// The inputs that are overwritten where they are, if a call gives them.
  [[nodiscard]] std::vector<std::string> overwritten() const {
    const Graph& graph = held->graph();
    std::vector<std::string> names;
    for (const Output& output : graph.outputs) {
      if (overwrites && output.into) names.push_back(public_name(graph.inputs[*output.into]));
    }
    return names;
  }

  [[nodiscard]] nb::dict run_on(const Tensors& given) const {
    std::vector<Tensor> made;
    {
      const nb::gil_scoped_release unlocked;
      made = held->run(given, overwrites);
    }
    nb::dict results;
    const Graph& graph = held->graph();
    for (size_t position = 0; position < made.size(); ++position) {
      const Output& output = graph.outputs[position];
      if (!overwrites || !output.into || !given.contains(public_name(graph.inputs[*output.into])))
        results[public_name(output).c_str()] = array_of(made[position]);
    }
    return results;
  }

  /// Python's own preparing of the arrays takes as long as a small kernel.
  [[nodiscard]] std::optional<nb::dict> run_if_plain(const nb::dict& arrays) const {
    Tensors given;
    for (const auto& [name, array] : arrays) {
      const bool is_numpys = std::string_view(Py_TYPE(array.ptr())->tp_name) == "numpy.ndarray";
      std::optional<Tensor> tensor = is_numpys ? in_place(array) : std::nullopt;
      if (!tensor) return std::nullopt;
      given[nb::cast<std::string>(name)] = std::move(*tensor);
    }
    return run_on(given);
  }

  Arrays bound;
  bool overwrites;
  std::shared_ptr<EmbeddedProgram> held;
};

/// Evaluates sizes in Python's arithmetic, so the dims may be another library's symbols.
struct SizesAt {
  nb::list dims;
  nb::handle least;
  nb::handle greatest;

  [[nodiscard]] nb::object value_of(const Size::Atom& atom) const {
    using enum Size::Atom::Kind;
    if (atom.kind == symbol) return dims[atom.symbol];
    const nb::object left = value_of(atom.operands[0]);
    const nb::object right = value_of(atom.operands[1]);
    if (atom.kind == quotient) return left.floor_div(right);
    return (atom.kind == minimum ? least : greatest)(left, right);
  }

  [[nodiscard]] nb::object value_of(const Size& size) const {
    nb::object total = nb::int_(0);
    for (const Size::Term& term : size.terms()) {
      nb::object product = nb::int_(term.coefficient);
      for (const Size::Atom& atom : term.factors) product = product * value_of(atom);
      total = total + product;
    }
    return total;
  }
};

/// Sizes are printed with C's functions, for which a graph file has other spellings.
std::string as_in_a_graph_file(std::string_view sizes) {
  std::string text;
  std::vector<bool> is_quotient;
  for (const char each : sizes) {
    if (each == '(') {
      is_quotient.push_back(text.ends_with("floor_div"));
      if (is_quotient.back()) text.replace(text.size() - 4, 4, "(");
      if (text.ends_with("min") || text.ends_with("max")) text += "imum";
    }
    const bool divides = !is_quotient.empty() && is_quotient.back();
    text += divides && each == ',' ? ") / (" : divides && each == ')' ? "))" : std::string(1, each);
    if (each == ')') is_quotient.pop_back();
  }
  return text;
}

void add_programs(nb::module_& module) {
  nb::class_<api::Options>(module, "Options")
      .def(nb::init<>())
      .def_rw("backend", &api::Options::backend)
      .def_rw("target", &api::Options::target)
      .def_rw("on", &api::Options::on)
      .def_rw("fallback", &api::Options::fallback)
      .def_rw("dims", &api::Options::dims)
      .def_rw("seed", &api::Options::seed)
      .def_rw("prove", &api::Options::prove)
      .def_rw("cases", &api::Options::cases)
      .def_rw("threads", &api::Options::threads);
  nb::class_<Program>(module, "Program")
      .def(nb::init<const std::string&, const std::string&, Arrays, const std::string&,
                    const api::Options&, bool, bool, bool>())
      .def("evidence",
           [](const Program& self) {
             return Reported(self.held->evidence().text, self.held->evidence().json);
           })
      .def("inputs", &Program::inputs)
      .def("overwritten", &Program::overwritten)
      .def("outputs", &Program::outputs)
      .def("run", [](const Program& self,
                     const Arrays& arrays) { return self.run_on(tensors_of(arrays)); })
      .def("run_if_plain", &Program::run_if_plain);
  module.def("check", [](const std::string& text, const std::string& name, const Arrays& arrays,
                         const std::string& weights, const api::Options& options) {
    const Supplied supplied{text, name, tensors_of(arrays), weights};
    const nb::gil_scoped_release unlocked;
    const api::Report report = check_supplied(supplied, options);
    return Reported(report.text, report.json);
  });
  nb::class_<harness::PythonCaller>(module, "Caller")
      .def(nb::init<std::string, std::string, std::string>());
  nb::class_<KernelOptions>(module, "Kernel")
      .def("__init__", [](KernelOptions* self, const std::string& path, const std::string& entry,
                          const std::string& flags, double timeout, const std::string& output,
                          const harness::PythonCaller& python,
                          const std::vector<std::string>& waivers) {
        const harness::KernelSource source{path, entry,  harness::split_words(flags),
                                           "",   python, waivers};
        new (self)
            KernelOptions{.source = source, .timeout_seconds = timeout, .output_directory = output};
      });
  module.def(
      "check_kernel", [](const std::string& text, const std::string& name, const Arrays& arrays,
                         const std::string& weights, const api::Options& options,
                         const KernelOptions& kernel, const Arrays& examples) {
        const Supplied supplied{text, name, tensors_of(arrays), weights};
        const Tensors first = tensors_of(examples);
        const nb::gil_scoped_release unlocked;
        const api::Report report = check_supplied_kernel(supplied, options, kernel, first, [] {
          const nb::gil_scoped_acquire locked;
          if (PyErr_CheckSignals() != 0) throw nb::python_error();
        });
        return Reported(report.text, report.json);
      });
  module.def("replay",
             [](const std::string& counterexample, KernelOptions kernel, const std::string& on) {
               kernel.on = on;
               const nb::gil_scoped_release unlocked;
               const api::Report report = replay_saved(counterexample, kernel);
               return Reported(report.text, report.json);
             });
  module.def("end_with_parent", [] { ::prctl(PR_SET_PDEATHSIG, SIGKILL); });
  module.def("html", html_of);
  nb::class_<GraphReader>(module, "Reader")
      .def(nb::init<>())
      .def("add_line", &GraphReader::add_line)
      .def("describe",
           [](const GraphReader& self, const std::string& name) {
             const Node& node = self.graph()[self.node_named(name)];
             std::vector<std::optional<int64_t>> shape;
             for (const Size& size : node.shape) shape.push_back(size.constant());
             return std::tuple(node.type_name(), shape, node.literal);
           })
      .def("declaration",
           [](const GraphReader& self, const std::string& name) {
             const Node& node = self.graph()[self.node_named(name)];
             return node.type_name() + as_in_a_graph_file(self.graph().text(node.shape));
           })
      .def("shape_at", [](const GraphReader& self, const std::string& name, const nb::list& dims,
                          nb::handle minimum, nb::handle maximum) {
        const SizesAt sizes{dims, minimum, maximum};
        nb::list shape;
        for (const Size& size : self.graph()[self.node_named(name)].shape)
          shape.append(sizes.value_of(self.graph().plain(size)));
        return shape;
      });
}

std::string bytes_in(nb::handle object) {
  const auto held = nb::cast<nb::bytes>(object);
  return {held.c_str(), held.size()};
}

nb::bytes as_bytes(const std::string& text) { return nb::bytes(text.data(), text.size()); }

void add_harness(nb::module_& module) {
  using namespace harness;
  nb::class_<BufferMessage>(module, "Buffer")
      .def_ro("name", &BufferMessage::name)
      .def_ro("type", &BufferMessage::type)
      .def_ro("shape", &BufferMessage::shape)
      .def_ro("strides", &BufferMessage::strides)
      .def_ro("element_bytes", &BufferMessage::element_bytes)
      .def_ro("origin", &BufferMessage::origin)
      .def_ro("offset", &BufferMessage::offset)
      .def_ro("output", &BufferMessage::output)
      .def_ro("size", &BufferMessage::bytes)
      .def_ro("is_held", &BufferMessage::is_held)
      .def_prop_ro("is_input",
                   [](const BufferMessage& self) { return self.access != Direction::write; })
      .def_prop_ro("content", [](const BufferMessage& self) { return as_bytes(self.content); });
  nb::class_<CallRequest>(module, "Request")
      .def_ro("finish", &CallRequest::finish)
      .def_ro("buffers", &CallRequest::buffers)
      .def_ro("sparse", &CallRequest::sparse)
      .def_ro("traces", &CallRequest::traces)
      .def_ro("calls_reference", &CallRequest::calls_reference)
      .def_ro("candidate", &CallRequest::candidate);
  nb::class_<Reply>(module, "Reply")
      .def(nb::init<>())
      .def_rw("fault_kind", &Reply::fault_kind)
      .def_rw("fault", &Reply::fault)
      .def_rw("unsupported", &Reply::unsupported)
      .def_rw("candidates", &Reply::candidates)
      .def_rw("candidate", &Reply::candidate)
      .def("abandon", [](Reply& self) { self.extent = Completion::abandoned; })
      .def("take_ending",
           [](Reply& self, const Reply& other) {
             std::tie(self.fault_kind, self.fault, self.unsupported) =
                 std::tie(other.fault_kind, other.fault, other.unsupported);
             self.extent = std::max(self.extent, other.extent);
           })
      .def("add_literal", [](Reply& self, double value) { self.literals.push_back({value}); })
      .def("add_buffer", [](Reply& self, nb::handle content) {
        self.buffers.push_back({{{0, bytes_in(content)}}});
      });
  module.def("next_request", next_request);
  module.def("send_reply", send_reply);
  nb::class_<CudaServer>(module, "Server")
      .def(nb::init<const std::string&, const std::string&>())
      .def("reply_to", &CudaServer::reply_to)
      .def("begin", &CudaServer::begin)
      .def("adopt", &CudaServer::adopt)
      .def("end", &CudaServer::end)
      .def("reply", &CudaServer::reply, nb::rv_policy::reference_internal)
      .def_static("idle_lines", &CudaServer::idle_lines);
  nb::class_<DeviceServer>(module, "DeviceServer")
      .def(nb::init<>())
      .def("reply_to", &DeviceServer::reply_to)
      .def("begin", &DeviceServer::begin)
      .def("adopt", &DeviceServer::adopt)
      .def("end", &DeviceServer::end)
      .def("reply", &DeviceServer::reply, nb::rv_policy::reference_internal);
}

}  // namespace
}  // namespace assay

/// The shim libraries find this only where a kernel's host has made the module global.
extern "C" [[gnu::visibility("default")]] void* assay_cuda_resolve(const char* symbol) {
  return assay::cuda_entry(symbol);
}

// NOLINTNEXTLINE(performance-unnecessary-value-param)
NB_MODULE(_core, module) {
  // PyTorch keeps compiled programs until the process ends.
  nanobind::set_leak_warnings(false);
  nanobind::exception<assay::Error> error(module, "Error");
  nanobind::exception<assay::DomainError> domain_error(module, "DomainError", error);
  error.attr("__module__") = "assay";
  assay::add_programs(module);
  assay::add_harness(module);
}
