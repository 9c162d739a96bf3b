// A shepherd is a small process that runs one task after another for a worker.
//
// It adopts orphans and never has two tasks, so its descendants are exactly the current task's
// tree. It talks to the worker over a stream socket, in messages that begin with a 32-bit length:
//
//   the worker sends a Launch    the shepherd answers with an Outcome, once the tree is gone
//   it shuts down its sending    the task is stopped, gently first; the shepherd then exits
//   it dies                      the task is killed at once
#pragma once

#include <optional>
#include <string>

#include "io/fd.hpp"

namespace google::protobuf {
class MessageLite;
}

namespace towline::host {

[[noreturn]] void run_shepherd(const io::Fd& worker);
// Answers in place of a shepherd for which the machine had no room.
void decline(const io::Fd& worker, int error);

std::string frame_message(const google::protobuf::MessageLite& message);
// True if `bytes` is one whole frame, which is then in `message`.
bool parse_frame(std::string_view bytes, google::protobuf::MessageLite& message);

}  // namespace towline::host
