#include "validation/toolchains/signature.h"

#include <filesystem>
#include <map>

#include "support/text.h"

namespace assay::harness {
namespace {

struct Pointer {
  std::string name;
  Type type;
  bool written;
  bool is_scalar = false;
};

std::vector<Pointer> pointers_of(const Graph& graph) {
  std::vector<Pointer> pointers;
  pointers.reserve(graph.inputs.size() + graph.outputs.size());
  for (const Input& input : graph.inputs)
    pointers.push_back({input.name, graph[input.node].type, graph.is_overwritten(pointers.size()),
                        graph[input.node].shape.empty()});
  for (const Output& output : graph.outputs) {
    if (!output.into) pointers.push_back({output.name, output.type, true});
  }
  return pointers;
}

std::string type_name(Type type, Language language) {
  const bool vendor = language == Language::cuda || language == Language::hip;
  if (type == Type::f64) return "double";
  if (type == Type::f32) return "float";
  if (type == Type::f16 && vendor) return "half";
  if (type == Type::bf16 && vendor)
    return language == Language::hip ? "hip_bfloat16" : "__nv_bfloat16";
  if (type == Type::boolean) return "bool";
  return fmt::format("{}int{}_t", is_signed_integer(type) ? "" : "u", 8 * byte_size(type));
}

/// C++11, with names that no macro of the user's is likely to have. A pointer to void or to a
/// struct, such as float4, stands for any element.
constexpr std::string_view traits = R"(
#include <type_traits>
#ifdef __CUDACC__
struct __half;
struct __nv_bfloat16;
#endif
namespace assay_signature {
template <class assay_t, bool = std::is_void<assay_t>::value || std::is_class<assay_t>::value>
struct assay_element {
  static constexpr bool assay_is(char assay_kind, unsigned assay_bytes) {
    return sizeof(assay_t) == assay_bytes &&
           (assay_kind == 'f'   ? std::is_floating_point<assay_t>::value
            : assay_kind == 'i' ? std::is_integral<assay_t>::value && std::is_signed<assay_t>::value
            : assay_kind == 'u' ? std::is_unsigned<assay_t>::value
                                : true);
  }
};
template <class assay_t>
struct assay_element<assay_t, true> {
  static constexpr bool assay_is(char assay_kind, unsigned) {
#ifdef __CUDACC__
    return std::is_same<assay_t, __half>::value          ? assay_kind == 'h'
           : std::is_same<assay_t, __nv_bfloat16>::value ? assay_kind == 'b'
                                                         : true;
#elif defined(ASSAY_HIP_TARGET)
    return assay_hip::letter_of((assay_t*)0) == 0 || assay_hip::letter_of((assay_t*)0) == assay_kind;
#else
    return assay_kind != 0;
#endif
  }
};
template <char assay_kind, unsigned assay_bytes, bool assay_written>
struct assay_pointer {
  template <class assay_t>
  static constexpr bool assay_fits() {
    typedef typename std::remove_pointer<assay_t>::type assay_to;
    return std::is_pointer<assay_t>::value && !(assay_written && std::is_const<assay_to>::value) &&
           assay_element<typename std::remove_cv<assay_to>::type>::assay_is(assay_kind, assay_bytes);
  }
};
template <char assay_kind, unsigned assay_bytes, bool assay_written>
struct assay_scalar {
  template <class assay_t>
  static constexpr bool assay_fits() {
    return assay_pointer<assay_kind, assay_bytes, false>::template assay_fits<assay_t>() ||
           (sizeof(assay_t) == assay_bytes &&
            (assay_kind == 'h' || assay_kind == 'b' ? std::is_class<assay_t>::value
                                                    : std::is_arithmetic<assay_t>::value) &&
            assay_element<assay_t>::assay_is(assay_kind, assay_bytes));
  }
};
struct assay_letters {
  template <class... assay_ts>
  constexpr assay_letters(int, assay_ts... assay_given)
      : assay_marker{"assay's passing"}, assay_each{assay_given...} {}
  char assay_marker[16], assay_each[129];
};
template <class assay_result, class... assay_gs>
constexpr assay_letters assay_letters_of(assay_result (*)(assay_gs...)) {
  return assay_letters(
      0, (std::is_pointer<assay_gs>::value ? 'p' : std::is_floating_point<assay_gs>::value ? 'f' : 'i')...);
}
struct assay_dim {
  template <class assay_t>
  static constexpr bool assay_fits() {
    return std::is_integral<assay_t>::value && sizeof(assay_t) == 8;
  }
};
template <class assay_wanted, class assay_given>
struct assay_match : std::false_type {};
template <>
struct assay_match<void(), void()> : std::true_type {};
template <class assay_w, class... assay_ws, class assay_g, class... assay_gs>
struct assay_match<void(assay_w, assay_ws...), void(assay_g, assay_gs...)>
    : std::integral_constant<bool, assay_w::template assay_fits<assay_g>() &&
                                       assay_match<void(assay_ws...), void(assay_gs...)>::value> {};
template <class assay_wanted, class assay_result, class... assay_gs>
assay_match<assay_wanted, assay_result(assay_gs...)> assay_test(assay_result (*)(assay_gs...));
}
)";

std::string cpp_check(const Graph& graph, const std::string& entry) {
  std::vector<std::string> wanted;
  std::string letters;
  for (const auto& [name, type, written, is_scalar] : pointers_of(graph)) {
    const bool may_go_by_value = is_scalar && !written;
    if (may_go_by_value) {
      letters = fmt::format(
          "extern \"C\" {{ extern const assay_signature::assay_letters {0};\n"
          "__attribute__((visibility(\"default\"))) const assay_signature::assay_letters {0} = "
          "assay_signature::assay_letters_of(&{1}); }}\n",
          passing_symbol, entry);
    }
    const char kind = type == Type::f16                             ? 'h'
                      : type == Type::bf16                          ? 'b'
                      : type == Type::boolean || is_minifloat(type) ? 'y'
                                                                    : name_of(type).front();
    wanted.push_back(fmt::format("assay_signature::assay_{}<'{}', {}, {}>",
                                 may_go_by_value ? "scalar" : "pointer", kind, byte_size(type),
                                 written));
  }
  wanted.insert(wanted.end(), graph.dims.size(), "assay_signature::assay_dim");
  // The marker is split, so that it shows only in the assertion's message and not in a quoted line.
  return fmt::format(
      "{}static_assert(decltype(assay_signature::assay_test<void({})>(&{}))::value, \"{}\" "
      "\"{}\");\n{}",
      traits, join(wanted), entry, signature_marker.substr(0, 5), signature_marker.substr(5),
      letters);
}

/// C has no way to take a type apart, so this makes a call in which every conversion is an error.
std::string c_check(const Graph& graph, const std::string& entry) {
  std::vector<std::string> arguments;
  for (const auto& [name, type, written, is_scalar] : pointers_of(graph)) {
    // These have several spellings that C holds to be different types.
    const bool plain = type == Type::f32 || type == Type::f64 || byte_size(type) == 4;
    const std::string element = type == Type::i32   ? "int"
                                : type == Type::u32 ? "unsigned"
                                                    : type_name(type, Language::c);
    arguments.push_back(fmt::format("({}*)assay_memory", plain ? element : "void"));
  }
  arguments.insert(arguments.end(), graph.dims.size(), "assay_size");
  std::string text;
  for (const char* warning : {"incompatible-pointer-types", "int-conversion", "conversion",
                              "implicit-function-declaration"})
    text += fmt::format("#pragma GCC diagnostic error \"-W{}\"\n", warning);
  return text + fmt::format(
                    "#pragma GCC diagnostic ignored \"-Wsign-conversion\"\n"
                    "static inline void {}(void* assay_memory, long assay_size) {{ {}({}); }}\n",
                    signature_marker, entry, join(arguments));
}

}  // namespace

Language language_of(const std::string& path) {
  static const std::map<std::string, Language> known = {
      {".c", Language::c},        {".cpp", Language::cpp},  {".cc", Language::cpp},
      {".cxx", Language::cpp},    {".cu", Language::cuda},  {".hip", Language::hip},
      {".so", Language::library}, {".py", Language::python}};
  const std::filesystem::path file(path);
  if (const auto found = known.find(file.extension()); found != known.end()) return found->second;
  if (file.filename().string().find(".so.") != std::string::npos) return Language::library;
  fail("{}: a kernel is a .hip, .cu, .c, .cpp, .py or .so file", path);
}

std::vector<std::string> parameter_names(const Graph& graph) {
  std::vector<std::string> taken = {
      "and",    "auto",   "bool",  "break", "case",   "char",     "class",  "const",  "default",
      "do",     "double", "else",  "enum",  "float",  "for",      "half",   "if",     "int",
      "long",   "new",    "not",   "or",    "return", "short",    "signed", "static", "struct",
      "switch", "this",   "union", "using", "void",   "unsigned", "while",  "xor"};
  const size_t reserved = taken.size();
  const auto add = [&](std::string name) {
    while (contains(taken, name)) name += '_';
    taken.push_back(name);
  };
  for (const Pointer& pointer : pointers_of(graph)) add(pointer.name);
  for (const Dim& dim : graph.dims) add(dim.name);
  return {taken.begin() + static_cast<ptrdiff_t>(reserved), taken.end()};
}

std::string parameter_list(const Graph& graph, Language language) {
  std::vector<std::string> list = parameter_names(graph);
  const std::vector<Pointer> pointers = pointers_of(graph);
  for (size_t i = 0; i < list.size(); ++i) {
    list[i].insert(0, i >= pointers.size()
                          ? "int64_t "
                          : fmt::format("{}{}* ", pointers[i].written ? "" : "const ",
                                        type_name(pointers[i].type, language)));
  }
  return join(list);
}

std::string signature_text(const Graph& graph, const std::string& entry, Language language) {
  return fmt::format("{}void {}({})", language == Language::c ? "" : "extern \"C\" ", entry,
                     parameter_list(graph, language));
}

std::string passing_in(std::string_view library) {
  using namespace std::string_view_literals;
  constexpr std::string_view marker = "assay's passing\0"sv;
  const size_t at = library.find(marker);
  if (at == std::string_view::npos) return "";
  library.remove_prefix(at + marker.size());
  return std::string(library.substr(0, library.find('\0')));
}

std::string signature_check(const Graph& graph, const std::string& entry, Language language) {
  return language == Language::c ? c_check(graph, entry) : cpp_check(graph, entry);
}

}  // namespace assay::harness
