// Streams and events. Work runs at once, in the order in which it is submitted, but counts as
// unfinished until the host has waited for it. So the other orders are checked too.
#pragma once

#include "emulator/cuda/state.h"

namespace assay::emulator::cuda {

/// The handle 1 names the legacy default stream, 2 this thread's own, and 0 one of those.
Stream& stream_from(Stream* handle);

/// Whether the call that this thread is making takes the handle 0 for the thread's own stream.
bool& means_own_stream();

/// Runs `work` now, or keeps it for a graph if the stream is being captured.
void submit(Stream* handle, Work work);

/// What the stream's next work comes after.
Clock start_of_next(const Stream& stream);
/// Makes the stream's later work come after all this too.
void extend(Stream& stream, const Clock& clock);
void perform(const Work& work, const Turn& turn);

/// The host has waited for all the context's work.
void finish(const Context& context);

// The same for the current context, and for one stream. Both fail if a kernel has faulted.
void synchronize();
void wait_for_stream(Stream* handle);

}  // namespace assay::emulator::cuda
