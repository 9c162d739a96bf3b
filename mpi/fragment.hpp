// A message that Open MPI fills in place and then sends. Open MPI sees only the descriptor.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>

#include "open_mpi.hpp"
#include "wire.hpp"

namespace towline::mpi {

class Fragment : public mca_btl_base_descriptor_t {
 public:
  Fragment(mca_btl_base_endpoint_t* destination, std::size_t size, std::uint32_t flags);
  Fragment(const Fragment&) = delete;
  Fragment& operator=(const Fragment&) = delete;
  ~Fragment() = default;

  // Copies up to `size` bytes of the user's data to `offset`, and ends there. Returns how many.
  std::size_t pack(opal_convertor_t& data, std::size_t offset, std::size_t size);
  Message seal(mca_btl_base_tag_t tag);

  // Tells Open MPI that it has gone, if Open MPI asked, and deletes it if it is ours to delete.
  void complete(mca_btl_base_module_t* module);

 private:
  mca_btl_base_endpoint_t* destination_;
  std::shared_ptr<std::string> message_;
  mca_btl_base_segment_t segment_{};
};

// Hands a fragment that arrived to the part of Open MPI that it is for.
void deliver_fragment(mca_btl_base_module_t* module, std::string& message);

}  // namespace towline::mpi
