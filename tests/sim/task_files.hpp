// What simulated tasks read and write, and what must be true of it.
#pragma once

#include "core/model/job.hpp"
#include "launch.pb.h"
#include "sim/tree.hpp"

namespace towline::sim {

inline constexpr std::uint64_t kTinyChunkBytes = 8;
inline constexpr std::string_view kPrivateFolder = "/private";

// Makes the submitter's inputs, or changes some of them.
void write_inputs(Tree& home, std::uint32_t version);
void add_files(pb::TaskSpec& task);

// A task finds its inputs whole, and spoils them if they are its own.
void use_inputs(Tree& tree, const pb::Launch& launch);
void write_outputs(Tree& tree, const Attempt& attempt, const pb::Launch& launch);
// For a task that the journal shows as finished.
void check_outputs(const Tree& home, const core::Job& job, core::Place place);
// For a worker that has nothing to do.
void check_tidiness(const Tree& tree, std::uint64_t cache_bytes);

}  // namespace towline::sim
