// The commands, as the command line calls them. This header is not installed.
// A command never throws: bad input is a report whose verdict is `error`.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "assay/assay.h"

namespace assay {

class SigningKey;

struct GateRequest {
  std::vector<std::string> targets;
  std::vector<std::string> required;
  std::vector<std::string> merge;
  std::string baseline;
  std::string shard;
  bool quick = false;
  bool afresh = false;
  std::string worker;  ///< The one item to run, for the gate that started this process.
};

struct Request {
  std::string command;
  std::string graph;
  api::Options options;
  std::vector<std::string> dims;      ///< NAME=N
  std::vector<std::string> inputs;    ///< NAME=FILE
  std::vector<std::string> examples;  ///< NAME=FILE
  std::string weights;
  std::string output_directory;
  std::string json_path;
  bool check_this_call = false;
  bool has_kernel = false;
  std::string kernel;
  std::string entry;
  std::vector<std::string> include_directories;
  std::vector<std::string> defines;
  std::vector<std::string> compiler_flags;  ///< Each may hold several words.
  std::vector<std::string> waivers;
  std::optional<double> timeout_seconds;
  std::string subject;  ///< The counterexample of replay, the operator of init, or a gate's file.
  std::string language = "cu";
  std::vector<std::string> program;  ///< For exec, with its arguments.
  std::vector<std::string> reports;
  std::optional<std::string> sign;                ///< A private key's file.
  std::shared_ptr<const SigningKey> signing_key;  ///< What that holds, once it is read.
  // These are for report, verify, keygen and export.
  std::string evidence;
  std::string format;
  std::string output_file;
  std::optional<std::string> key;
  std::string sources_directory;
  GateRequest gate;
  std::string lowerings;  ///< A gate's file.
  std::vector<std::string> rules;
  bool tunes = false;
  std::vector<std::string> print_after;
  /// Of a command line that could not be parsed: the words that may name inputs.
  std::vector<std::string> unparsed;
};

/// Runs the command, prints its report and writes its JSON. Returns the exit status. It takes over
/// the signals that end a program, so it is called once.
int execute(Request request);

/// Reports a mistake in the command line itself, in the same ways.
int refuse(const Request& request, const std::string& cause);

std::string version_text();
/// The operators that init knows.
std::string skeletons_text();

}  // namespace assay
