#include "validation/toolchains/build.h"

#include <sstream>

#include "emulator/waivers.h"
#include "evidence/record/sources.h"
#include "support/text.h"
#include "validation/executors/protocol.h"
#include "validation/toolchains/compiler.h"
#include "validation/toolchains/toolchain.h"

namespace assay::harness {
namespace {

LanguageToolchain& toolchain_for(Language language) {
  switch (language) {
    case Language::c:
    case Language::cpp: break;
    case Language::cuda: return build_cuda_source;
    case Language::hip: return build_hip_source;
    case Language::library: return take_library;
    case Language::python: return take_python;
  }
  return build_host_source;
}

}  // namespace

bool is_shortage(const std::string& message) {
  Words signs = {"cannot start a process",
                 "would start no more threads",
                 "too many open files",
                 "out of memory",
                 "Killed signal",
                 "File size limit exceeded",
                 "bad_alloc"};
  for (const int code : {ENOSPC, EDQUOT, EFBIG, EROFS, ENOMEM, EMFILE, ENFILE, EAGAIN})
    signs.push_back(std::generic_category().message(code));
  std::istringstream lines(message);
  for (std::string line; std::getline(lines, line);) {
    const auto is_said = [&](const std::string& sign) {
      return line.find(sign) != std::string::npos;
    };
    // A compiler indents the source that it quotes.
    if (!line.starts_with(' ') && std::ranges::any_of(signs, is_said)) return true;
  }
  return false;
}

std::string UserKernel::with_short_paths(std::string text) const {
  for (const auto& [real, shown] : files) {
    for (size_t at = text.find(real); at != std::string::npos;
         at = text.find(real, at + shown.size()))
      text.replace(at, real.size(), shown);
  }
  return text;
}

UserKernel build(const Graph& graph, const KernelSource& source, const Cache& cache) {
  const std::string& entry = source.entry;
  const auto is_letter = [](unsigned char each) { return std::isalnum(each) != 0 || each == '_'; };
  if (entry.empty() || std::isdigit(entry[0]) != 0 || !std::ranges::all_of(entry, is_letter))
    fail("--entry '{}' is not the name of a C function", printable(entry));
  if (!source.path.ends_with(".py") && parameter_names(graph).size() > most_arguments)
    fail("a kernel may take at most {} parameters", most_arguments);
  const auto check_port = [&](const auto& end) {
    if (!graph[end.node].domain.has_handles()) return;
    throw Error(
        graph.source, end.place,
        fmt::format("a kernel's pointer cannot hold {}; it can hold mod, gf, and zp below 2^63",
                    graph[end.node].type_name()));
  };
  std::ranges::for_each(graph.inputs, check_port);
  std::ranges::for_each(graph.outputs, check_port);
  for (const Input& input : graph.inputs) {
    if (input.layout.is_free && !source.path.ends_with(".py")) {
      throw Error(
          graph.source, input.place,
          "only a Python kernel sees strides; for this one, give them as dims: strides [LD, 1]");
    }
  }
  emulator::parse_waivers(source.waivers);
  const FileTime began = FileTime::clock::now();
  const MappedFile file = map_file(source.path);
  UserKernel built{source, language_of(source.path)};
  built.began = began;
  built.sources = {source_of("kernel", source.path, file.bytes)};
  built.record.kernel = source.path;
  built.directory = std::make_shared<TemporaryDirectory>();
  toolchain_for(built.language)(built, graph, file.bytes, cache);
  if (!source.waivers.empty() && !built.on_emulator && !built.python)
    fail("{} runs on the host, and only a finding of the emulator's can be waived", source.path);
  return built;
}

std::vector<std::string> split_words(const std::string& text) {
  Words words;
  bool inside = false;
  char quote = 0;
  for (size_t at = 0; at < text.size(); ++at) {
    const char letter = text[at];
    if (quote == 0 && std::isspace(static_cast<unsigned char>(letter)) != 0) {
      inside = false;
      continue;
    }
    if (!std::exchange(inside, true)) words.emplace_back();
    if (letter == '\\' && quote != '\'' && at + 1 < text.size()) {
      words.back() += text[++at];
    } else if (letter == quote || (quote == 0 && (letter == '"' || letter == '\''))) {
      quote = quote == 0 ? letter : '\0';
    } else {
      words.back() += letter;
    }
  }
  if (quote != 0) fail("'{}' has a quote that is not closed", printable(text));
  return words;
}

}  // namespace assay::harness
