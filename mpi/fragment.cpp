#include "fragment.hpp"

#include "buffers.hpp"

namespace towline::mpi {
namespace {

mca_btl_base_segment_t payload_of(std::string& message) {
  return {.seg_addr = {.pval = message.data() + sizeof(FragmentHeader)},
          .seg_len = message.size() - sizeof(FragmentHeader)};
}

}  // namespace

Fragment::Fragment(mca_btl_base_endpoint_t* destination, std::size_t size, std::uint32_t flags)
    : mca_btl_base_descriptor_t{.des_segments = &segment_,
                                .des_segment_count = 1,
                                .des_flags = flags,
                                .order = MCA_BTL_NO_ORDER},
      destination_(destination),
      message_(make_buffer(sizeof(FragmentHeader) + size)),
      segment_(payload_of(*message_)) {}

std::size_t Fragment::pack(opal_convertor_t& data, std::size_t offset, std::size_t size) {
  if (size > 0) {
    iovec room{static_cast<char*>(segment_.seg_addr.pval) + offset, size};
    std::uint32_t rooms = 1;
    opal_convertor_pack(&data, &room, &rooms, &size);
  }
  segment_.seg_len = offset + size;
  return size;
}

Message Fragment::seal(mca_btl_base_tag_t tag) {
  message_->resize(sizeof(FragmentHeader) + segment_.seg_len);
  bytes_of(FragmentHeader{.tag = tag}).copy(message_->data(), sizeof(FragmentHeader));
  return message_;
}

void Fragment::complete(mca_btl_base_module_t* module) {
  // If it is not ours, the callback may delete it.
  const bool is_ours = (des_flags & MCA_BTL_DES_FLAGS_BTL_OWNERSHIP) != 0;
  if ((des_flags & MCA_BTL_DES_SEND_ALWAYS_CALLBACK) != 0 && des_cbfunc != nullptr) {
    des_cbfunc(module, destination_, this, OPAL_SUCCESS);
  }
  if (is_ours) delete this;
}

void deliver_fragment(mca_btl_base_module_t* module, std::string& message) {
  const mca_btl_base_tag_t tag = header_of<FragmentHeader>(message).tag;
  mca_btl_base_segment_t payload = payload_of(message);
  mca_btl_base_descriptor_t descriptor{.des_segments = &payload, .des_segment_count = 1};
  const mca_btl_active_message_callback_t& receiver = mca_btl_base_active_message_trigger[tag];
  receiver.cbfunc(module, tag, &descriptor, receiver.cbdata);
}

}  // namespace towline::mpi
