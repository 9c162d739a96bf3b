// A shepherd is a small process that runs one task after another for a worker.
//
// It adopts orphans and never has two tasks, so its descendants are exactly the current task's
// tree, or an idle Interpreter's. It talks to the worker over a stream socket, in messages that
// begin with a 32-bit length:
//
//   the worker sends a Launch    the shepherd answers with an Outcome, once the tree is gone
//   ... that begins a sprint     likewise, for the task that ends the sprint
//   ... and a last descriptor    that is the lap board, for this sprint and later ones
//   it shuts down its sending    the task is stopped, gently first; the shepherd then exits
//   it dies                      the task is killed at once
//
// A second socket takes a ShepherdOrder at any time. No task may follow one that has had an order,
// since that could be meant for either.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "io/fd.hpp"

namespace google::protobuf {
class MessageLite;
}

namespace towline::host {

struct ShepherdOrder {
  enum class Kind : std::uint8_t { signal, begin_grace, kill };

  Kind kind{};
  std::uint8_t signal = 0;
};

[[noreturn]] void run_shepherd(const io::Fd& worker, const io::Fd& orders);
// Answers in place of a shepherd for which the machine had no room.
void decline(const io::Fd& worker, int error);

std::string frame_message(const google::protobuf::MessageLite& message);
// True if `bytes` is one whole frame, which is then in `message`.
bool parse_frame(std::string_view bytes, google::protobuf::MessageLite& message);

}  // namespace towline::host
