#include "runtime.hpp"

#include <fmt/format.h>

#include <cstdlib>

#include "wire.hpp"

namespace towline::mpi {
namespace {

std::string contact_key() { return fmt::format("btl.towline.{}", kWireVersion); }

opal_process_name_t to_opal(RankName name) { return {.jobid = name.job, .vpid = name.rank}; }

}  // namespace

RankName name_of(const opal_proc_t& process) {
  return {process.proc_name.jobid, process.proc_name.vpid};
}

RankName own_name() { return name_of(*opal_proc_local_get()); }

std::string describe(RankName name) {
  return fmt::format("rank {}{} on {}", name.rank,
                     name.job == own_name().job ? "" : " of another job",
                     opal_get_proc_hostname(opal_proc_for_name(to_opal(name))));
}

bool publish_contact(const std::string& contact) {
  std::string key = contact_key();
  int status = OPAL_ERROR;
  OPAL_MODEX_SEND_STRING(status, OPAL_PMIX_GLOBAL, key.data(), contact.data(), contact.size());
  return status == OPAL_SUCCESS;
}

std::optional<std::string> contact_of(RankName name) {
  const std::string key = contact_key();
  const opal_process_name_t process = to_opal(name);
  std::uint8_t* bytes = nullptr;
  std::size_t size = 0;
  int status = OPAL_ERROR;
  OPAL_MODEX_RECV_STRING(status, key.c_str(), &process, &bytes, &size);
  if (status != OPAL_SUCCESS) return std::nullopt;
  std::string contact(bytes, bytes + size);
  std::free(bytes);
  return contact;
}

void say(std::string_view text) {
  opal_output(0, "%s", fmt::format("towline: rank {}: {}", own_name().rank, text).c_str());
}

}  // namespace towline::mpi
