// Stream capture, and what CUDA forbids while it goes on. A forbidden call is a finding, since it
// spoils the capture, and a program that ignores its code goes on without the graph's work.
#pragma once

#include <string_view>

#include "emulator/cuda/state.h"

namespace assay::emulator::cuda {

// A `deed` is such as "a wait for a stream".

/// Invalidates the capture, and fails the call.
[[noreturn]] void spoil(Capture& capture, std::string_view cause, ApiStatus status);

/// Fails if an earlier call has invalidated it.
void check_valid(const Capture& capture);

/// For what a graph would not repeat. The modes of this thread and of the captures decide.
void check_safe_beside_captures(std::string_view deed);

/// For what has no meaning in a graph.
void check_not_capturing(const Stream& stream, std::string_view deed);
void check_not_capturing(const Context& context, std::string_view deed);

/// For any use of a stream. The legacy one waits for blocking streams, even while they capture.
void check_usable(const Stream& stream);

/// Ends the capture that began in this stream, if one did, with no graph.
void abandon_capture(const Stream& origin);

}  // namespace assay::emulator::cuda
