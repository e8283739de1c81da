// What assay and the process that holds a user's kernel say to each other: a request for each call,
// and a reply. Expected values never cross. The programs link none of assay, so it is all here.
#pragma once

#include <sys/socket.h>

#include <array>
#include <cerrno>
#include <cstdint>
#include <cstring>
#include <stdexcept>
#include <string>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <vector>

namespace assay::harness {

inline constexpr int channel = 3;
inline constexpr int64_t page_bytes = 4096;
inline constexpr size_t most_arguments = 128;
inline constexpr size_t most_floats_by_value = 8;
/// Starts the line of standard error on which a dying process gives a finding's kind and message.
inline constexpr const char* fault_marker = "assay-fault: ";
/// In place of that kind, where the machine or assay lacks something.
inline constexpr const char* lack_kind = "unsupported";

/// The functions of libgomp that a kernel calls through openmp.cpp under the race detector.
inline constexpr std::string_view wrapped_openmp =
    "GOMP_parallel GOMP_parallel_sections GOMP_parallel_loop_dynamic "
    "GOMP_parallel_loop_guided GOMP_parallel_loop_runtime GOMP_parallel_loop_nonmonotonic_dynamic "
    "GOMP_parallel_loop_nonmonotonic_guided GOMP_parallel_loop_nonmonotonic_runtime "
    "GOMP_parallel_loop_maybe_nonmonotonic_runtime GOMP_loop_dynamic_next GOMP_loop_guided_next "
    "GOMP_loop_nonmonotonic_dynamic_next GOMP_loop_nonmonotonic_guided_next GOMP_sections_next "
    "GOMP_barrier GOMP_barrier_cancel GOMP_loop_end GOMP_loop_end_cancel GOMP_sections_end "
    "GOMP_sections_end_cancel GOMP_single_copy_start GOMP_single_copy_end GOMP_critical_start "
    "GOMP_critical_end GOMP_critical_name_start GOMP_critical_name_end GOMP_atomic_start "
    "GOMP_atomic_end GOMP_ordered_start GOMP_ordered_end omp_set_lock omp_unset_lock omp_test_lock "
    "omp_set_nest_lock omp_unset_nest_lock omp_test_nest_lock GOMP_task GOMP_taskloop "
    "GOMP_taskloop_ull";

enum class Direction : uint8_t { read, write, update };

/// How a launcher takes a tensor. A scalar may go by value.
enum class Passing : char { pointer = 'p', integer = 'i', floating = 'f' };

/// A tensor's memory, from its first element to its last.
struct BufferMessage {
  std::string name;
  Direction access = Direction::read;
  int64_t element_bytes = 1;
  int64_t bytes = 0;
  int64_t origin = 0;     ///< Where the kernel's pointer points.
  int64_t alignment = 1;  ///< Of that pointer, at the least.
  int64_t offset = 0;     ///< How far it is past a large power of two.
  uint64_t poison = 0;    ///< An element's bits, for the memory around it.
  /// In a sparse call, whole pages that repeat to its end.
  std::string content;
  std::vector<int64_t> wanted_pages;  ///< In a sparse call, those to send back even if untouched.
  // A Python kernel takes arrays, and not pointers.
  std::string type;
  std::vector<int64_t> shape;
  std::vector<int64_t> strides;
  int64_t output = -1;   ///< The one that it holds after the call.
  bool is_held = false;  ///< The kernel has it already, as a module has its weights.
  Passing passing = Passing::pointer;

  auto fields() {
    return std::tie(name, access, element_bytes, bytes, origin, alignment, offset, poison, content,
                    wanted_pages, type, shape, strides, output, is_held, passing);
  }
};

/// Which constant's shadow is made too large, and by what share.
struct Nudging {
  double nudged = 0;
  double nudge = 0;

  auto fields() { return std::tie(nudged, nudge); }
};

/// What the elements of an input may be, in a symbolic call.
struct SymbolRange {
  bool is_symbolic = false;  ///< If not, they are the buffer's own.
  bool are_integers = false;
  long double least = 0;
  long double greatest = 0;
  std::vector<int64_t> others;

  auto fields() { return std::tie(is_symbolic, are_integers, least, greatest, others); }
};

/// Those of each grid that run, in a call of few blocks.
enum class Blocks : uint8_t { both_ends, first, last };

struct CallRequest {
  bool finish = false;  ///< Asks for the lines that never ran, and then to exit.
  std::vector<BufferMessage> buffers;
  std::vector<int64_t> dims;
  uint64_t schedule = 0;  ///< Picks the order of warps and blocks, or the number of threads.
  bool at_end = false;    ///< On the host, buffers end at a guard page rather than start at one.
  bool sparse = false;    ///< Memory is filled on demand.
  bool few_blocks = false;
  Blocks blocks = Blocks::both_ends;
  int64_t walked_bytes = 0;  ///< Of the largest buffer that a grid goes all through.
  uint64_t loop_budget = 0;
  /// If there are any, a sparse call on the host streams through its buffers, and is given up once
  /// it is seen to need more.
  double streaming_seconds = 0;
  int64_t candidate = 0;  ///< Which of an autotuner's configurations to take.
  /// If there is one, a sparse call runs a sample of each grid that would take it past so many.
  uint64_t instruction_budget = 0;
  bool returns_outputs = false;  ///< The kernel makes them, as a Python function does.
  std::vector<std::string> waivers;
  bool traces = false;  ///< Asks for its comparisons, and for the bytes that it read.
  bool keeps_shadows = false;
  Nudging nudging;
  bool calls_reference = false;      ///< In the kernel's place, the PyTorch function of the graph.
  uint64_t most_symbolic_steps = 0;  ///< If there are any, the call is symbolic.
  std::vector<SymbolRange> symbols;

  auto fields() {
    return std::tie(finish, buffers, dims, schedule, at_end, sparse, few_blocks, blocks,
                    walked_bytes, loop_budget, streaming_seconds, candidate, instruction_budget,
                    returns_outputs, waivers, traces, keeps_shadows, nudging, calls_reference,
                    most_symbolic_steps, symbols);
  }
};

struct Chunk {
  int64_t offset = 0;
  std::string bytes;
  std::string definedness;  ///< An emulator::Definedness for each byte, if that is known.

  auto fields() { return std::tie(offset, bytes, definedness); }
};

/// What a call left in a buffer that it may write.
struct Contents {
  std::vector<Chunk> pieces;
  std::string origin;  ///< Of an undefined value in it.
  std::string reads;   ///< Of an input in a traced call, a 1 for each byte that was read.
  // For each element of an output, its gaps included.
  std::vector<double> shadows;   ///< NaN where one was lost.
  std::vector<uint64_t> losses;  ///< A bit for each of the reply's.
  std::vector<uint32_t> terms;

  auto fields() { return std::tie(pieces, origin, reads, shadows, losses, terms); }
};

/// What one comparison in the code saw.
struct ComparisonSite {
  static constexpr uint8_t equal = 2;

  uint64_t site = 0;
  bool are_floats = false;
  double left = 0;  ///< Of the pair that were nearest to each other.
  double right = 0;
  uint8_t outcomes = 0;  ///< A bit each for less, equal and greater.
  bool left_varies = false;
  bool right_varies = false;

  auto fields() {
    return std::tie(site, are_floats, left, right, outcomes, left_varies, right_varies);
  }
};

/// A number in a kernel's compiled code.
struct Literal {
  double value = 0;
  std::string place;

  auto fields() { return std::tie(value, place); }
};

/// A line at which a value parted from its shadow.
struct Loss {
  /// As emulator::PrecisionLoss numbers them.
  enum Way : uint8_t { rounds, overflows, underflows, flushes, approximates, cancels };

  Way way = rounds;
  std::string type;
  std::string place;

  auto fields() { return std::tie(way, type, place); }
};

/// How much of a call ran, and so what may be concluded from it.
enum class Completion : uint8_t {
  whole,
  some_blocks,  ///< What they wrote is final.
  faults_only,  ///< What they wrote may not be.
  abandoned,
};

struct SourceLineNumber {
  std::string file;
  int64_t number = 0;

  auto fields() { return std::tie(file, number); }
};

/// After a fault, or something unsupported or abandoned, the process exits.
struct Reply {
  std::string error;  ///< Why the kernel could not be loaded.
  std::string fault_kind;
  std::string fault;
  std::string unsupported;
  std::string instruction;  ///< That is unsupported, if it is one.
  Completion extent = Completion::whole;
  std::vector<Contents> buffers;
  std::vector<std::string> notes;
  uint64_t instructions = 0;
  std::vector<SourceLineNumber> idle_lines;
  int64_t candidates = 1;
  std::string candidate;                    ///< The one that ran, in words.
  std::vector<ComparisonSite> comparisons;  ///< In the order of their sites.
  /// As f32, those that were the lesser in some comparison, and those that were the greater.
  std::vector<double> lesser_floats;
  std::vector<double> greater_floats;
  std::vector<Literal> literals;  ///< That shadows saw, or of a traced Python function.
  std::vector<Loss> losses;
  // Of a symbolic call, as an emulator::SymbolicTrace has them. The nodes are their bytes.
  std::string nodes;
  std::vector<std::string> texts;
  std::string leak;
  std::string order;
  uint64_t symbolic_steps = 0;

  auto fields() {
    return std::tie(error, fault_kind, fault, unsupported, instruction, extent, buffers, notes,
                    instructions, idle_lines, candidates, candidate, comparisons, lesser_floats,
                    greater_floats, literals, losses, nodes, texts, leak, order, symbolic_steps);
  }
};

inline constexpr std::string_view no_entry_error = "no entry";

template <class Value>
void encode(std::string& bytes, Value& value) {
  if constexpr (std::is_scalar_v<Value>) {
    bytes.append(reinterpret_cast<const char*>(&value), sizeof value);
  } else if constexpr (requires { value.size(); }) {
    uint64_t size = value.size();
    encode(bytes, size);
    if constexpr (std::is_same_v<Value, std::string>) {
      bytes += value;
    } else {
      for (auto& item : value) encode(bytes, item);
    }
  } else {
    std::apply([&](auto&... field) { (encode(bytes, field), ...); }, value.fields());
  }
}

/// Throws std::out_of_range on a damaged message: a kernel may have written anywhere.
template <class Value>
void decode(std::string_view& bytes, Value& value) {
  const auto take = [&](uint64_t count) {
    const std::string_view taken = bytes.substr(0, count);
    bytes = bytes.substr(count);
    return taken;
  };
  if constexpr (std::is_scalar_v<Value>) {
    take(sizeof value).copy(reinterpret_cast<char*>(&value), sizeof value);
  } else if constexpr (requires { value.size(); }) {
    uint64_t size = 0;
    decode(bytes, size);
    if constexpr (std::is_same_v<Value, std::string>) {
      value = take(size);
    } else {
      for (; size > 0; --size) decode(bytes, value.emplace_back());
    }
  } else {
    std::apply([&](auto&... field) { (decode(bytes, field), ...); }, value.fields());
  }
}

/// With its length in front.
template <class Message>
std::string framed(Message& message) {
  std::string bytes(sizeof(uint64_t), '\0');
  encode(bytes, message);
  const uint64_t length = bytes.size() - sizeof length;
  std::memcpy(bytes.data(), &length, sizeof length);
  return bytes;
}

// The programs' side.

inline void send_reply(Reply reply, int to = channel) {
  const std::string bytes = framed(reply);
  for (size_t sent = 0; sent < bytes.size();) {
    const ssize_t count = ::send(to, &bytes[sent], bytes.size() - sent, MSG_NOSIGNAL);
    if (count < 0 && errno != EINTR) return;
    if (count > 0) sent += count;
  }
}

/// If assay has gone, it is the last.
inline CallRequest next_request(int from = channel) {
  const auto fill = [from](void* data, size_t size) {
    for (size_t got = 0; got < size;) {
      const ssize_t count = ::recv(from, static_cast<char*>(data) + got, size - got, 0);
      if (count == 0 || (count < 0 && errno != EINTR)) return false;
      if (count > 0) got += count;
    }
    return true;
  };
  uint64_t length = 0;
  if (!fill(&length, sizeof length)) return {.finish = true};
  std::string bytes(length, '\0');
  if (!fill(bytes.data(), length)) return {.finish = true};
  CallRequest request;
  std::string_view rest = bytes;
  decode(rest, request);
  return request;
}

}  // namespace assay::harness
