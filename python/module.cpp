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

#include "api/embedding.h"

namespace assay {
namespace {

namespace nb = nanobind;
using Code = nb::dlpack::dtype_code;

/// An array, and the type that its bits are of if DLPack's name for them is not to be believed.
using Given = std::pair<nb::ndarray<nb::ro, nb::device::cpu>, std::string>;
using Arrays = std::map<std::string, Given>;
using Reported = std::pair<std::string, std::string>;

/// The narrow floats that NumPy lacks travel as their bits.
nb::dlpack::dtype dtype_of(Type type) {
  const Code code = is_complex(type)                                             ? Code::Complex
                    : type == Type::boolean                                      ? Code::Bool
                    : is_signed_integer(type)                                    ? Code::Int
                    : is_integer(type) || type == Type::bf16 || is_quarter(type) ? Code::UInt
                                                                                 : Code::Float;
  return {static_cast<uint8_t>(code), static_cast<uint8_t>(8 * byte_size(type)), 1};
}

Type type_of(const std::string& name, const Given& given) {
  const nb::dlpack::dtype held = given.first.dtype();
  if (held.code == static_cast<uint8_t>(Code::Bfloat) && held.bits == 16) return Type::bf16;
  static const std::vector<std::string> names = type_names();
  for (size_t number = 0; number < names.size(); ++number) {
    const auto type = static_cast<Type>(number);
    const bool is_bits = type == Type::bf16 || is_quarter(type);
    if (dtype_of(type) == held && (is_bits ? given.second == names[number] : given.second.empty()))
      return type;
  }
  fail("the array for '{}' has a type that assay lacks", name);
}

Tensors tensors_of(const Arrays& arrays) {
  Tensors tensors;
  for (const auto& [name, given] : arrays) {
    const auto& array = given.first;
    if (array.ndim() > most_axes) fail("the array for '{}' has more than {} axes", name, most_axes);
    // Nothing writes to a tensor that it was given.
    Tensor tensor{
        type_of(name, given), {}, {}, static_cast<std::byte*>(const_cast<void*>(array.data()))};
    tensor.shape.assign(array.shape_ptr(), array.shape_ptr() + array.ndim());
    tensor.strides.assign(array.stride_ptr(), array.stride_ptr() + array.ndim());
    const bool is_aligned =
        reinterpret_cast<uintptr_t>(tensor.data) % byte_size(part_type(tensor.type)) == 0;
    if (!is_aligned && tensor.count() > 0)
      fail("the array for '{}' is not aligned for its type", name);
    tensors[name] = std::move(tensor);
  }
  return tensors;
}

nb::tuple array_of(const Tensor& tensor) {
  const nb::capsule owner(new std::shared_ptr<void>(tensor.owner), [](void* held) noexcept {
    delete static_cast<std::shared_ptr<void>*>(held);
  });
  const std::vector<size_t> shape(tensor.shape.begin(), tensor.shape.end());
  return nb::make_tuple(nb::ndarray<nb::numpy>(tensor.data, shape.size(), shape.data(), owner,
                                               tensor.strides.data(), dtype_of(tensor.type)),
                        std::string(name_of(tensor.type)));
}

/// It keeps the arrays that are bound into it.
struct Program {
  Program(const std::string& text, const std::string& name, Arrays arrays,
          const std::string& weights, const api::Options& options)
      : bound(std::move(arrays)) {
    const Supplied supplied{text, name, tensors_of(bound), weights};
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

  [[nodiscard]] nb::dict run(const Arrays& arrays) const {
    const Tensors given = tensors_of(arrays);
    std::vector<Tensor> outputs;
    {
      const nb::gil_scoped_release unlocked;
      outputs = held->run(given);
    }
    nb::dict results;
    for (size_t position = 0; position < outputs.size(); ++position)
      results[public_name(held->graph().outputs[position]).c_str()] = array_of(outputs[position]);
    return results;
  }

  Arrays bound;
  std::shared_ptr<EmbeddedProgram> held;
};

void add_programs(nb::module_& module) {
  nb::class_<api::Options>(module, "Options")
      .def(nb::init<>())
      .def_rw("backend", &api::Options::backend)
      .def_rw("target", &api::Options::target)
      .def_rw("fallback", &api::Options::fallback)
      .def_rw("dims", &api::Options::dims)
      .def_rw("seed", &api::Options::seed)
      .def_rw("cases", &api::Options::cases)
      .def_rw("threads", &api::Options::threads);
  nb::class_<Program>(module, "Program")
      .def(nb::init<const std::string&, const std::string&, Arrays, const std::string&,
                    const api::Options&>())
      .def("evidence",
           [](const Program& self) {
             return Reported(self.held->evidence().text, self.held->evidence().json);
           })
      .def("inputs", &Program::inputs)
      .def("run", &Program::run);
  module.def("check", [](const std::string& text, const std::string& name, const Arrays& arrays,
                         const std::string& weights, const api::Options& options) {
    const Supplied supplied{text, name, tensors_of(arrays), weights};
    const nb::gil_scoped_release unlocked;
    const api::Report report = check_supplied(supplied, options);
    return Reported(report.text, report.json);
  });
  module.def("html", html_of);
  nb::class_<GraphReader>(module, "Reader")
      .def(nb::init<>())
      .def("add_line", &GraphReader::add_line)
      .def("describe", [](const GraphReader& self, const std::string& name) {
        const Node& node = self.graph()[self.node_named(name)];
        std::vector<std::optional<int64_t>> shape;
        for (const Size& size : node.shape) shape.push_back(size.constant());
        return std::pair(node.type_name(), shape);
      });
}

std::string bytes_in(nb::handle object) {
  const auto held = nb::cast<nb::bytes>(object);
  return {held.c_str(), held.size()};
}

nb::bytes as_bytes(const std::string& text) { return nb::bytes(text.data(), text.size()); }

/// Of a tensor's storage, as PyTorch gives its address.
std::span<char> memory_at(uintptr_t address, size_t bytes) {
  return {std::bit_cast<char*>(address), bytes};
}

void add_harness(nb::module_& module) {
  using namespace harness;
  nb::class_<Buffer>(module, "Buffer")
      .def_ro("name", &Buffer::name)
      .def_ro("type", &Buffer::type)
      .def_ro("shape", &Buffer::shape)
      .def_ro("strides", &Buffer::strides)
      .def_ro("element_bytes", &Buffer::element_bytes)
      .def_ro("origin", &Buffer::origin)
      .def_ro("offset", &Buffer::offset)
      .def_ro("output", &Buffer::output)
      .def_prop_ro("is_input", [](const Buffer& self) { return self.access != Access::write; })
      .def_prop_ro("content", [](const Buffer& self) { return as_bytes(self.content); });
  nb::class_<Request>(module, "Request")
      .def_ro("finish", &Request::finish)
      .def_ro("buffers", &Request::buffers)
      .def_ro("schedule", &Request::schedule)
      .def_ro("sparse", &Request::sparse)
      .def_ro("loop_budget", &Request::loop_budget)
      .def_ro("candidate", &Request::candidate);
  nb::class_<Reply>(module, "Reply")
      .def(nb::init<>())
      .def_rw("fault_kind", &Reply::fault_kind)
      .def_rw("fault", &Reply::fault)
      .def_rw("unsupported", &Reply::unsupported)
      .def_rw("notes", &Reply::notes)
      .def_rw("instructions", &Reply::instructions)
      .def_rw("candidates", &Reply::candidates)
      .def_rw("candidate", &Reply::candidate)
      .def("abandon", [](Reply& self) { self.extent = Extent::abandoned; })
      .def("add_buffer",
           [](Reply& self, nb::handle content, nb::handle states, const std::string& origin) {
             self.buffers.push_back({{{0, bytes_in(content)}}, bytes_in(states), origin});
           });
  module.def("next_request", next_request);
  module.def("send_reply", send_reply);
  nb::class_<Mirror>(module, "Mirror")
      .def(nb::init<int>())
      .def("start_call", &Mirror::start_call)
      .def("most_shared_bytes", &Mirror::most_shared_bytes)
      .def("declare",
           [](Mirror& self, uintptr_t address, size_t bytes, const std::string& name,
              bool is_readable, bool is_writable) {
             self.declare(memory_at(address, bytes), name,
                          !is_writable  ? Access::read
                          : is_readable ? Access::update
                                        : Access::write);
           })
      .def("address_of",
           [](Mirror& self, uintptr_t address, size_t bytes, const std::string& name) {
             return self.address_of(memory_at(address, bytes), name);
           })
      .def("launch",
           [](Mirror& self, const std::string& ptx, const std::string& name,
              std::tuple<uint32_t, uint32_t, uint32_t> grid, uint32_t threads, size_t shared_bytes,
              const nb::list& parameters) {
             std::vector<std::string> words;
             for (const nb::handle each : parameters) words.push_back(bytes_in(each));
             return self.launch(ptx, name, std::make_from_tuple<emulator::Dim3>(grid), threads,
                                shared_bytes, words);
           })
      .def("definedness", [](Mirror& self, uintptr_t address, size_t bytes) {
        const Contents contents = self.contents_of(memory_at(address, bytes));
        return nb::make_tuple(as_bytes(contents.definedness), contents.origin);
      });
}

}  // namespace
}  // namespace assay

// NOLINTNEXTLINE(performance-unnecessary-value-param)
NB_MODULE(_core, module) {
  // PyTorch keeps compiled programs until the process ends.
  nanobind::set_leak_warnings(false);
  nanobind::exception<assay::Error> error(module, "Error");
  error.attr("__module__") = "assay";
  assay::add_programs(module);
  assay::add_harness(module);
}
