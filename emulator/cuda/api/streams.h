// Streams. Work runs at once, in the order in which it is submitted, but counts as
// unfinished until the host has waited for it. So the other orders are checked too.
#pragma once

#include "emulator/cuda/state.h"

namespace assay::emulator::cuda {

/// The handle 1 names the legacy default stream, 2 this thread's own, and 0 one of those.
Stream& stream_from(Stream* handle);

/// The same, to give it work or to wait for it. Fails where a capture or a callback forbids that.
Stream& stream_to_use(Stream* handle);

/// Whether it and the legacy default stream wait for each other.
bool is_blocking(const Stream& stream);

/// A function of the program's that a stream runs may not give the device work, or wait for it.
void check_not_in_callback();

/// Whether the call that this thread is making takes the handle 0 for the thread's own stream.
bool& means_own_stream();

/// Runs `work` now, or keeps it for a graph if the stream is being captured.
void submit(Stream* handle, Work work);

/// What the stream's next work comes after.
Clock start_of_next(const Stream& stream);
/// Makes the stream's later work come after all this too.
void extend(Stream& stream, const Clock& clock);
/// Puts a piece of work at the end of the stream.
Turn take_turn(Stream& stream);
void perform(const Work& work, const Turn& turn);

/// The host has waited for all the context's work.
void finish(const Context& context);

// The same for some work, the current context and one stream. They fail if a kernel has faulted.
void wait_for(const Clock& clock);
void synchronize();
void wait_for_stream(const Stream& stream);

/// Unfinished work is not ready at the first asking, so a program that ignores the answer has not
/// waited. It is ready at the next, so a loop that polls ends.
void query(StreamPosition& position, const Clock& clock);

}  // namespace assay::emulator::cuda
