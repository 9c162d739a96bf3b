// What the transport asks of Open MPI's run-time: who the ranks are, how to reach them, and a way
// to speak to the user.
#pragma once

#include <compare>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "open_mpi.hpp"

namespace towline::mpi {

struct RankName {
  std::uint32_t job = 0;  // Each MPI_Comm_spawn makes another.
  std::uint32_t rank = 0;

  auto operator<=>(const RankName&) const = default;
};

RankName name_of(const opal_proc_t& process);
RankName own_name();
// "rank 3 on node7".
std::string describe(RankName name);

// During MPI_Init, after which every rank can look it up.
[[nodiscard]] bool publish_contact(const std::string& contact);
// None if that rank runs without this transport.
std::optional<std::string> contact_of(RankName name);

// A line on stderr, under this rank's name.
void say(std::string_view text);

}  // namespace towline::mpi
