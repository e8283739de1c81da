#include "formats/language/importer.h"

#include <filesystem>

#include "formats/language/library.h"
#include "formats/language/site_statements.h"
#include "support/files.h"
#include "support/text.h"

namespace assay {
namespace {

namespace fs = std::filesystem;

constexpr size_t deepest_import = 32;
constexpr size_t most_files = 256;

const std::vector<std::string>& statement_words() {
  static const std::vector<std::string> words = {"dim",   "input",   "output", "contract",
                                                 "allow", "garbage", "def",    "import"};
  return words;
}

bool is_assignment(const Tokens& tokens) { return tokens.at("=", 1) || tokens.at(",", 1); }

void add(Definitions& definitions, const std::shared_ptr<const Definition>& definition) {
  const auto& earlier = definitions.emplace(definition->name.text, definition).first->second;
  if (earlier == definition) return;
  fail("'{}' is defined twice: at {}:{} and at {}:{}", definition->name.text, earlier->file,
       earlier->name.place.line, definition->file, definition->name.place.line);
}

}  // namespace

void fail_on_statement(const Tokens& tokens, const Token& first) {
  std::vector<std::string> known = statement_words();
  known.insert(known.end(), site_words.begin(), site_words.end());
  tokens.fail_at(first, fmt::format("expected {} or NAME = ...{}", join(statement_words()),
                                    suggestion(first.text, known)));
}

Importer::Importer(const std::string& path, const Imports* saved)
    : saved_(saved), open_{{saved == nullptr ? fs::path(path).filename().string() : "", path}} {}

bool Importer::read_statement(Tokens& tokens, Namespace& names) {
  if (is_assignment(tokens)) return false;
  if (tokens.accept("def")) {
    add(names.definitions,
        std::make_shared<const Definition>(ExpressionParser(tokens, names).definition()));
  } else if (tokens.accept("import")) {
    const Token file = tokens.expect(Token::Kind::string, "a file's name in quotes");
    at_place(tokens.source(), file.place, [&] {
      for (const auto& [name, definition] : import(file.text)) add(names.definitions, definition);
    });
  } else {
    return false;
  }
  tokens.expect(Token::Kind::end, "the end of the line");
  return true;
}

std::string Importer::text_of(const File& file) {
  if (saved_ != nullptr) {
    if (!saved_->contains(file.key)) fail("'{}' was not saved with the graph", printable(file.key));
    return saved_->at(file.key);
  }
  if (std::error_code problem; !fs::is_regular_file(file.path, problem)) {
    std::vector<std::string> names;
    for (const auto& [name, text] : library_texts()) names.push_back(name);
    fail("there is no file {}; the shipped libraries are {}", printable(file.path, 400),
         join(names));
  }
  return read_file(file.path, largest_graph_file);
}

const Definitions& Importer::import(const std::string& written) {
  const auto beside = [&](const std::string& path) {
    return fs::path(path).parent_path() / written;
  };
  File file{beside(open_.back().key).lexically_normal(), beside(open_.back().path)};
  // A file of the user's own comes before a library that is named with its extension.
  std::error_code problem;
  const bool is_own =
      saved_ != nullptr ? saved_->contains(file.key) : fs::is_regular_file(file.path, problem);
  const std::string stem =
      written.ends_with(".assay") && !is_own ? written.substr(0, written.rfind('.')) : written;
  const bool shipped = library_texts().contains(stem);
  if (shipped) file = {'<' + stem + '>', '<' + stem + '>'};

  if (const auto found = read_.find(file.key); found != read_.end()) return found->second;
  if (const auto first = std::ranges::find(open_, file.key, &File::key); first != open_.end()) {
    fail("the imports form a cycle: {} -> {}",
         join(std::vector(first, open_.end()), " -> ", [](const File& each) { return each.path; }),
         first->path);
  }
  if (open_.size() > deepest_import)
    fail("imports nest deeper than the limit of {}", deepest_import);
  if (imported_.size() == most_files) fail("more than the limit of {} imported files", most_files);
  const Source source{
      file.path, shipped ? library_texts().at(stem) : normalised_text(file.path, text_of(file))};
  bytes_ += source.text.size();
  if (bytes_ > largest_graph_file)
    fail("the imported files hold more than the limit of {} MiB", largest_graph_file >> 20);
  if (!shipped) imported_[file.key] = source.text;
  open_.push_back(file);
  Definitions definitions = definitions_in(source, shipped);
  open_.pop_back();
  return read_[file.key] = std::move(definitions);
}

Definitions Importer::definitions_in(const Source& source, bool shipped) {
  Namespace names{.sees_library = !shipped};
  for_each_line(source, [&](Tokens& tokens) {
    if (read_statement(tokens, names) || is_assignment(tokens)) return;
    // The rest of a graph file is passed over, so that one can be imported for its defs.
    const Token& first = tokens.peek();
    if (!contains(statement_words(), first.text) && !contains(site_words, first.text))
      fail_on_statement(tokens, first);
  });
  std::erase_if(names.definitions, [](const auto& entry) { return entry.first.starts_with('_'); });
  return names.definitions;
}

}  // namespace assay
