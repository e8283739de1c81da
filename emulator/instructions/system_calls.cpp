// The functions that the driver gives every module: vprintf, __assertfail, malloc and free.
#include <cstdio>

#include "emulator/checks/findings.h"
#include "emulator/instructions/arithmetic/primitives.h"
#include "emulator/instructions/memory/memory.h"
#include "emulator/machine/access.h"
#include "support/text.h"

namespace assay::emulator {
namespace {

constexpr size_t output_limit = 16 << 20;
constexpr size_t string_limit = 1 << 16;
constexpr int field_limit = 4096;

/// Reads memory for one lane, with every check that a load has.
struct Reader {
  Warp& warp;
  const DecodedInstruction& step;
  int lane;

  [[nodiscard]] uint64_t input(size_t index) const {
    require_defined(warp, step, step.detail->in[index], bit(lane), "an argument of a system call");
    return warp.get(step.detail->in[index], lane);
  }

  [[nodiscard]] uint64_t value(Address address, uint32_t bytes) const {
    const Span span = locate(warp, step, {zero, address, Space::generic, bytes}, bit(lane));
    if (!note_read(warp, step, span) && warp.run->settings.check_initialization) {
      const Actor who = actor(warp, lane, step);
      report(*warp.run, FaultKind::uninitialized_read, who, std::nullopt, [&] {
        return fmt::format("{} prints an uninitialised value", thread_text(*warp.run, who));
      });
    }
    return load_bytes(span.region->data + span.base, bytes);
  }

  [[nodiscard]] std::string text(Address address, size_t limit = string_limit) const {
    if (address == 0) return "(null)";
    std::string letters;
    while (letters.size() < limit) {
      const auto letter = static_cast<char>(value(address + letters.size(), 1));
      if (letter == '\0') break;
      letters += letter;
    }
    return letters;
  }
};

class Printer {
 public:
  explicit Printer(const Reader& reader)
      : reader_(reader), format_(reader.text(reader.input(0))), next_(reader.input(1)) {}

  std::string print() {
    std::string printed;
    while (at_ < format_.size()) {
      const char letter = format_[at_++];
      printed += letter == '%' ? conversion() : std::string(1, letter);
    }
    return printed;
  }

  [[nodiscard]] int arguments() const { return arguments_; }

 private:
  uint64_t argument(uint32_t bytes) {
    ++arguments_;
    next_ = round_up(next_, bytes) + bytes;
    return reader_.value(next_ - bytes, bytes);
  }

  std::string take_any(std::string_view letters) {
    const size_t start = at_;
    at_ = std::min(format_.find_first_not_of(letters, at_), format_.size());
    return format_.substr(start, at_ - start);
  }

  int field() {
    const int64_t number = !take_any("*").empty()
                               ? sign_extend(argument(4), 32)
                               : std::strtoll(take_any("0123456789").c_str(), nullptr, 10);
    return static_cast<int>(std::clamp<int64_t>(number, -field_limit, field_limit));
  }

  std::string conversion() {
    const size_t start = at_ - 1;
    const std::string head = "%" + take_any("-+ #0") + "*.*";
    const int width = field();
    const int precision = take_any(".").empty() ? -1 : field();
    const std::string length = take_any("hlzjt");
    const char letter = at_ < format_.size() ? format_[at_++] : '\0';
    const auto formatted = [&](const std::string& tail, auto value) {
      const std::string whole = head + tail;
      std::string text(std::snprintf(nullptr, 0, whole.c_str(), width, precision, value), '\0');
      std::snprintf(text.data(), text.size() + 1, whole.c_str(), width, precision, value);
      return text;
    };
    if (contains(std::string_view("diuoxX"), letter)) {
      const int bits = length.empty() ? 32 : length == "h" ? 16 : length == "hh" ? 8 : 64;
      const uint64_t value = argument(bits == 64 ? 8 : 4) & low_bits(bits);
      const bool is_signed = letter == 'd' || letter == 'i';
      return formatted(std::string("ll") + letter,
                       static_cast<long long>(is_signed ? sign_extend(value, bits) : value));
    }
    if (contains(std::string_view("fFeEgGaA"), letter)) {
      return formatted({letter}, std::bit_cast<double>(argument(8)));
    }
    if (letter == 'c') return formatted("c", static_cast<int>(argument(4)));
    if (letter == 'p') return formatted("s", fmt::format("{:#x}", argument(8)).c_str());
    if (letter == 's') {
      return formatted("s",
                       reader_.text(argument(8), precision < 0 ? string_limit : precision).c_str());
    }
    return letter == '%' ? "%" : format_.substr(start, at_ - start);
  }

  const Reader& reader_;
  std::string format_;
  size_t at_ = 0;
  Address next_;
  int arguments_ = 0;
};

void print(Warp& warp, const DecodedInstruction& step, Mask lanes) {
  std::string& output = warp.run->report.output;
  for (const int lane : each(lanes)) {
    const Reader reader{warp, step, lane};
    Printer printer(reader);
    const std::string text = printer.print();
    if (output.size() < output_limit) output += text;
    warp.set(step.detail->out[0], lane, printer.arguments());
  }
  warp.define(step.detail->out[0], lanes);
}

void fail_assertion(Warp& warp, const DecodedInstruction& step, Mask lanes) {
  const int lane = first_lane(lanes);
  const Reader reader{warp, step, lane};
  const std::string condition = reader.text(reader.input(0));
  const auto [block, thread] = warp.run->thread_id(warp.block->serial, warp.first_thread + lane);
  warp.run->report.output +=
      fmt::format("{}:{}: {}: block: [{},{},{}], thread: [{},{},{}] Assertion `{}` failed.\n",
                  reader.text(reader.input(1)), reader.input(2), reader.text(reader.input(3)),
                  block.x, block.y, block.z, thread.x, thread.y, thread.z, condition);
  stop(warp, lane, step, FaultKind::crash, Ending::failed_assertion,
       fmt::format("the assertion `{}` fails in {}", printable(condition, 200),
                   thread_text(*warp.run, actor(warp, lane, step))));
}

void use_heap(GridRun& run) {
  // The heap cannot be rolled back.
  if (run.speculation != Speculation::none) throw Misspeculation{};
  run.report.used_heap = true;
}

void allocate(Warp& warp, const DecodedInstruction& step, Mask lanes) {
  use_heap(*warp.run);
  // AMD's heap grows as it is needed.
  const DeviceSettings& settings = warp.run->settings;
  const size_t heap_bytes = settings.amd != nullptr ? SIZE_MAX : settings.heap_bytes;
  for (const int lane : each(lanes)) {
    const MemoryRegion* const region =
        warp.run->memory.allocate_in_heap(Reader{warp, step, lane}.input(0), heap_bytes);
    warp.set(step.detail->out[0], lane, region != nullptr ? region->address : 0);
  }
  warp.define(step.detail->out[0], lanes);
}

void release(Warp& warp, const DecodedInstruction& step, Mask lanes) {
  use_heap(*warp.run);
  for (const int lane : each(lanes)) {
    const Address address = Reader{warp, step, lane}.input(0);
    if (address == 0) continue;
    MemoryRegion* const region = warp.run->memory.near(address);
    if (region == nullptr || region->address != address || !region->in_heap) {
      stop(warp, lane, step, FaultKind::out_of_bounds, Ending::illegal_address,
           fmt::format("{} frees {:#x}, which is not a live result of malloc",
                       thread_text(*warp.run, actor(warp, lane, step)), address));
    }
    warp.run->memory.free(*region);
  }
}

struct SystemCall {
  std::string_view name;
  Handler run;
  size_t arguments;
};

constexpr std::array<SystemCall, 4> system_calls = {{{"vprintf", print, 2},
                                                     {"__assertfail", fail_assertion, 5},
                                                     {"malloc", allocate, 1},
                                                     {"free", release, 1}}};

}  // namespace

void decode_system_call(Decoder& decoder, std::string_view name, const std::vector<Slot>& arguments,
                        std::vector<Slot> results) {
  const auto* const found = std::find_if(system_calls.begin(), system_calls.end(),
                                         [&](const SystemCall& call) { return call.name == name; });
  if (found == system_calls.end() || found->arguments != arguments.size()) {
    throw Lacking{fmt::format("a definition of the function {}", printable(name))};
  }
  const auto type_of = [](const Slot& slot) { return slot.bytes >= 8 ? b64 : b32; };
  const auto place_of = [&](const Slot& slot) {
    return Reference{decoder.frame(), slot.offset, Space::local};
  };
  std::vector<Operand> in;
  for (const Slot& slot : arguments) {
    in.push_back(slot.value.value_or(decoder.temporary(type_of(slot).bits)));
    if (!slot.value) emit_load(decoder, {}, place_of(slot), type_of(slot), {in.back()});
  }
  const Operand out = decoder.temporary(64);
  decoder.emit(found->run, {out}, in);
  if (results.empty()) return;
  if (results[0].value) return decoder.move(*results[0].value, out);
  emit_store(decoder, {}, place_of(results[0]), type_of(results[0]), {out});
}

}  // namespace assay::emulator
