// What comes before what, among the work of all streams and the host.
// Work that runs in order forms a line. A clock says how far along each line something comes after.
#pragma once

#include <cstdint>
#include <map>

namespace assay::emulator::cuda {

using StreamLine = uint64_t;
using Tick = uint64_t;  ///< Numbers the pieces of work, in the order of their submission.
using Clock = std::map<StreamLine, Tick>;

class Timeline {
 public:
  StreamLine new_line() { return ++lines_; }
  /// Puts a piece of work at the end of the line, and of the clock.
  Tick advance(StreamLine line, Clock& clock);

  /// Drops what has finished, since all later work comes after that anyway.
  void join(Clock& into, const Clock& other) const;

  /// The host now knows that this much has finished. Returns whether that is news.
  bool finish(const Clock& clock);
  [[nodiscard]] bool has_finished(StreamLine line, Tick tick) const;
  [[nodiscard]] bool has_finished(const Clock& clock) const;

 private:
  struct Backlog {
    Tick first;  ///< All before it has finished.
    Tick last;
  };

  StreamLine lines_ = 0;
  Tick ticks_ = 0;
  std::map<StreamLine, Backlog> unfinished_;
};

}  // namespace assay::emulator::cuda
