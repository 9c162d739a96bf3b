// Puts, gets and atomic operations, carried out by the rank that owns the memory when it next is in
// an MPI call. Open MPI builds one-sided communication on them, and fetches large messages by gets.
//
// Any thread may call any method, but `handle` must be given the messages in their order.
#pragma once

#include <cstdint>
#include <map>
#include <mutex>
#include <optional>
#include <string_view>

#include "links.hpp"
#include "open_mpi.hpp"
#include "wire.hpp"

namespace towline::mpi {

// An operation that this rank started, and whom to tell when it is done.
struct Operation {
  Endpoint* target = nullptr;
  void* local = nullptr;  // The source of a put. Otherwise where the result goes, if anywhere.
  mca_btl_base_rdma_completion_fn_t callback = nullptr;
  void* context = nullptr;
  void* data = nullptr;

  void complete(mca_btl_base_module_t* module) const {
    if (callback != nullptr) callback(module, target, local, nullptr, context, data, OPAL_SUCCESS);
  }
};

class RemoteMemory {
 public:
  explicit RemoteMemory(Links& links) : links_(links) {}

  void put(const Operation& operation, std::uint64_t address, std::size_t size);
  void get(const Operation& operation, std::uint64_t address, std::size_t size);
  void apply(const Operation& operation, Atomic atomic);

  // Serves a request, or takes an answer. Returns the operation of ours that it ended, if any.
  std::optional<Operation> handle(Endpoint& sender, std::string_view message);

 private:
  struct Pending {
    Operation operation;
    std::size_t old_value_bytes = 0;
  };

  Ticket begin(const Pending& pending);
  Operation finish(const Done& done);

  Links& links_;
  std::mutex mutex_;
  std::uint64_t tickets_issued_ = 0;
  std::map<Ticket, Pending> pending_;
};

}  // namespace towline::mpi
