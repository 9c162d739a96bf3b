// Why a task's process never became its program.
#pragma once

#include <cstdint>
#include <span>

#include "model.pb.h"

namespace towline::host {

// What the child leaves behind, in the memory that it shares with its shepherd.
struct Mishap {
  enum class Step : std::uint8_t { none, fork, work_in, read_from, write_to, run };

  Step step = Step::none;
  const char* path = nullptr;
  int error = 0;
};

pb::Outcome no_room(int error);
// Of a process that ended with this status from wait().
pb::Outcome outcome_of_status(int status);

// The system's own words for a failed exec mislead, so this looks at the program itself.
pb::Outcome explain(const Mishap& mishap, std::string_view cwd, std::span<char* const> environment);

}  // namespace towline::host
