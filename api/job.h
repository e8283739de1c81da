// One graph on its way from a specification to a checked program, with its evidence so far.
// The commands and the public API are both written in terms of it. It is not installed.
#pragma once

#include <memory>

#include "assay/assay.h"
#include "runtime/session.h"
#include "validation/check.h"

namespace assay {

/// What the command line can add to the planner's choices.
struct Choices {
  std::vector<UserLowering> lowerings;
  std::vector<std::string> forced_rules;
  bool tunes = false;
  std::vector<std::string> print_after;
  std::string counterexamples;  ///< Where they go. If it is empty, none is saved.
  std::set<size_t> frozen;      ///< The given inputs that keep their values for good.
  /// The given inputs that are weights from files, and a way to read all of those again. The
  /// first-run check draws values of its own, and takes their memory for that.
  std::set<size_t> in_files;
  std::function<GivenInputs()> read_again;
};

class Job {
 public:
  /// Plans and proves. With `one_size`, every input must be given and settles the sizes.
  Job(Specification specification, const api::Options& options, GivenInputs given,
      bool one_size = false, const Choices& choices = {});
  Job(const Job&) = delete;
  Job& operator=(const Job&) = delete;
  ~Job() = default;

  Record record;

  [[nodiscard]] const Executable& executable() const { return executable_; }
  [[nodiscard]] const GivenInputs& given() const { return checking_.inputs; }
  [[nodiscard]] bool passes() const { return record.verdict == Verdict::pass; }

  /// Checks on the given inputs, and on generated ones for the rest. Returns the outputs, if every
  /// input was given.
  /// If it `proves`, each kernel that the emulator runs is then proved for all input values.
  std::vector<Tensor> check(bool proves = false);
  /// Checks as a program must be before its first use, or finds that evidence in the cache.
  void validate_first_run();
  /// Does the work on the frozen inputs, and lets go of those that no call reads. The job's `given`
  /// then has their shapes alone. It needs an admitted program.
  void prepare();
  [[nodiscard]] bool is_frozen(size_t input) const {
    return executable_.options.preferences.frozen.contains(input);
  }
  /// Admits the program at one set of sizes, and times a warm run on the given inputs and typical
  /// ones for the rest. On the emulator it counts instead.
  void bench();

  /// Needs an admitted program. Of the inputs that outputs go `into`, those in `lent` are
  /// overwritten where they are, and the others in copies.
  std::vector<Tensor> run(const GivenInputs& inputs, bool certifies = false,
                          const std::set<size_t>& lent = {});

 private:
  /// From here on, the only sizes that the job checks and runs.
  void fix_dims(const DimValues& dims);
  /// Returns whether there is a program to check.
  bool load();
  /// Loads the program and checks it, unless something on the way is unsupported.
  void if_supported(const std::function<void()>& checking);
  /// Returns the checksum of each weight that it has let go of.
  std::map<size_t, size_t> put_weights_away();
  void take_weights_back(const std::map<size_t, size_t>& checksums);
  Session& session_at(const DimValues& dims);
  /// In the memory of earlier ones that nobody holds any more: fresh pages cost as much as a
  /// kernel.
  std::vector<Tensor> blank_outputs();

  Cache cache_;
  std::map<std::string, int64_t> named_dims_;
  std::set<size_t> in_files_;
  std::function<GivenInputs()> read_again_;
  CheckOptions checking_;
  Executable executable_;
  std::optional<DimValues> checked_dims_;  ///< Of the first-run check, if there are kernels.
  std::optional<Prepared> prepared_;
  std::unique_ptr<Session> session_;
  std::map<size_t, Extents> last_shapes_;  ///< Of the inputs that the session's sizes came from.
  std::array<std::vector<Tensor>, 2> earlier_outputs_;
  bool loaded_ = false;
  bool validated_ = false;
};

/// These refuse what is out of range.
int threads_of(const api::Options& options);
CheckOptions check_options(const Graph& graph, const api::Options& options, GivenInputs given);

api::Report report_of(const Record& record);

}  // namespace assay
