// What the toolchains of all compiled languages share: the cache and its key, the check of the
// entry's signature, and telling a fault of the source from one of the machine.
#pragma once

#include <atomic>
#include <mutex>

#include "validation/toolchains/compiler.h"

namespace assay::harness {

class SourceBuilder {
 public:
  SourceBuilder(const Graph& graph, UserKernel& built, std::string compiler, const Cache& cache);
  virtual ~SourceBuilder() = default;
  SourceBuilder(const SourceBuilder&) = delete;
  SourceBuilder& operator=(const SourceBuilder&) = delete;

  /// Returns false, and keeps nothing, if a file changed meanwhile.
  bool run();

 protected:
  /// Throws CompileFailure.
  virtual void build_variants() = 0;
  /// The source is at fault only if the compiler can build an empty one.
  virtual void blame(const ProcessResult& failure);
  /// Compiles what the host's compiler does not. Returns the flags that put it into the library.
  [[nodiscard]] virtual Words with_device_code() const { return {}; }
  [[nodiscard]] virtual std::string for_linker(const std::string& flag) const { return flag; }

  void read_sources();
  /// Returns its notes, if it has any.
  std::string add(Variant variant, const Words& extra);
  void keep(const std::string& key, std::string_view content);
  [[noreturn]] void fail_with(const ProcessResult& result) const;

  const Graph& graph_;
  UserKernel& built_;
  const Cache& cache_;
  Compiler compiler_;

 private:
  [[nodiscard]] std::string hashes_of_sources() const;
  /// The key has nothing of what the assembler reads, so such a build is not kept.
  [[nodiscard]] bool may_cache() const { return !text_.embeds_files; }
  /// Whether all that was built and hashed is of one state of the files.
  [[nodiscard]] bool is_settled() const;
  void record_build();
  /// Compiles with the check of the signature. That cannot see an entry in a namespace.
  void link(const std::string& name, const Words& given, bool checks);
  void link_plain(const Words& flags);
  [[nodiscard]] Words linker_words(const Words& flags) const;
  [[nodiscard]] std::set<std::string> inputs_listed_in(const std::string& listing) const;
  void note_linked(std::set<std::string> files);
  /// Whether the linker would take the same files as for a build that was kept, all unchanged.
  bool links_as_before(const std::string& hashes);

  Preprocessed text_;
  std::set<std::string> linked_;  ///< But for the runtime's libraries.
  std::string linked_hashes_;     ///< A line for each: its hash and its path.
  std::mutex mutex_;
  std::map<std::string, std::string>
      fresh_;  ///< For the cache, once the build is known to be good.
  std::atomic<bool> has_compiled_ = false;
  bool unchecked_ = false;
};

/// Builds again while files keep changing. `missing` says how to get the compiler.
template <class LanguageBuilder>
void build_with(UserKernel& built, const Graph& graph, const Cache& cache, const char* missing) {
  constexpr int most_attempts = 3;
  const auto compiler = Compiler::find(built.language);
  if (!compiler) built.unsupported = {"kernel", built.backend, Reason::no_toolchain, missing};
  for (int attempt = 0; compiler; ++attempt) {
    if (attempt == most_attempts)
      throw Interference(built.source.path +
                         " or a file that it needs kept changing while it was built");
    UserKernel made = built;
    made.began = FileTime::clock::now();
    made.directory = std::make_shared<TemporaryDirectory>();
    if (!LanguageBuilder(graph, made, *compiler, cache).run()) continue;
    built = std::move(made);
    return;
  }
}

}  // namespace assay::harness
