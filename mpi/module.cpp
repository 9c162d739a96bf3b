#include "module.hpp"

#include "fragment.hpp"
#include "transport.hpp"

namespace towline::mpi {
namespace {

using Module = mca_btl_base_module_t;
using Descriptor = mca_btl_base_descriptor_t;
using Handle = mca_btl_base_registration_handle_t;  // Unused: memory needs no registration.
using Callback = mca_btl_base_rdma_completion_fn_t;

Transport& transport_of(Module* module) { return *static_cast<Transport*>(module); }

// Ranks of this host are reachable too. Open MPI still prefers shared memory for messages to them,
// but a window needs one transport that reaches all of its ranks.
int add_ranks(Module* module, std::size_t count, opal_proc_t** processes, Endpoint** endpoints,
              opal_bitmap_t* reachable) noexcept {
  for (std::size_t index = 0; index < count; ++index) {
    const RankName name = name_of(*processes[index]);
    std::optional<std::string> contact = contact_of(name);
    endpoints[index] =
        contact ? &transport_of(module).links.add(name, std::move(*contact)) : nullptr;
    if (contact && reachable != nullptr) opal_bitmap_set_bit(reachable, static_cast<int>(index));
  }
  return OPAL_SUCCESS;
}

// Links stay until MPI_Finalize, since the other rank may still be sending.
int remove_ranks(Module*, std::size_t, opal_proc_t**, Endpoint**) noexcept { return OPAL_SUCCESS; }

int set_error_callback(Module* module, mca_btl_base_module_error_cb_fn_t callback) noexcept {
  transport_of(module).on_error = callback;
  return OPAL_SUCCESS;
}

Descriptor* allocate(Module*, Endpoint* to, std::uint8_t /*order*/, std::size_t size,
                     std::uint32_t flags) noexcept {
  return new (std::nothrow) Fragment{to, size, flags};
}

Descriptor* allocate_and_pack(Module*, Endpoint* to, opal_convertor_t* data, std::uint8_t /*order*/,
                              std::size_t header_size, std::size_t* size,
                              std::uint32_t flags) noexcept {
  auto* fragment = new (std::nothrow) Fragment{to, header_size + *size, flags};
  if (fragment != nullptr) *size = fragment->pack(*data, header_size, *size);
  return fragment;
}

int release(Module*, Descriptor* descriptor) noexcept {
  delete static_cast<Fragment*>(descriptor);
  return OPAL_SUCCESS;
}

int send(Module* module, Endpoint* to, Descriptor* descriptor, mca_btl_base_tag_t tag) noexcept {
  constexpr int kGone = 1;
  auto* fragment = static_cast<Fragment*>(descriptor);
  if (!transport_of(module).links.send(*to,
                                       {.message = fragment->seal(tag), .fragment = fragment})) {
    return OPAL_SUCCESS;
  }
  fragment->complete(module);
  return kGone;
}

int put(Module* module, Endpoint* target, void* local, std::uint64_t address, Handle*, Handle*,
        std::size_t size, int /*flags*/, int /*order*/, Callback callback, void* context,
        void* data) noexcept {
  transport_of(module).memory.put({target, local, callback, context, data}, address, size);
  return OPAL_SUCCESS;
}

int get(Module* module, Endpoint* target, void* local, std::uint64_t address, Handle*, Handle*,
        std::size_t size, int /*flags*/, int /*order*/, Callback callback, void* context,
        void* data) noexcept {
  transport_of(module).memory.get({target, local, callback, context, data}, address, size);
  return OPAL_SUCCESS;
}

bool is_32_bits(int flags) { return (flags & MCA_BTL_ATOMIC_FLAG_32BIT) != 0; }

int fetch_and_apply(Module* module, Endpoint* target, void* local, std::uint64_t address, Handle*,
                    Handle*, mca_btl_base_atomic_op_t operation, std::uint64_t operand, int flags,
                    int /*order*/, Callback callback, void* context, void* data) noexcept {
  // Open MPI does not say whether the integers are signed. Refused, it does these under a lock.
  if (operation == MCA_BTL_ATOMIC_MIN || operation == MCA_BTL_ATOMIC_MAX) {
    return OPAL_ERR_NOT_SUPPORTED;
  }
  transport_of(module).memory.apply({target, local, callback, context, data},
                                    {.is_32_bits = is_32_bits(flags),
                                     .operation = static_cast<std::uint16_t>(operation),
                                     .address = address,
                                     .operand = static_cast<std::int64_t>(operand)});
  return OPAL_SUCCESS;
}

int apply(Module* module, Endpoint* target, std::uint64_t address, Handle*,
          mca_btl_base_atomic_op_t operation, std::uint64_t operand, int flags, int order,
          Callback callback, void* context, void* data) noexcept {
  return fetch_and_apply(module, target, nullptr, address, nullptr, nullptr, operation, operand,
                         flags, order, callback, context, data);
}

int compare_and_swap(Module* module, Endpoint* target, void* local, std::uint64_t address, Handle*,
                     Handle*, std::uint64_t expected, std::uint64_t value, int flags, int /*order*/,
                     Callback callback, void* context, void* data) noexcept {
  transport_of(module).memory.apply({target, local, callback, context, data},
                                    {.is_32_bits = is_32_bits(flags),
                                     .operation = Atomic::kCompareAndSwap,
                                     .address = address,
                                     .operand = static_cast<std::int64_t>(value),
                                     .expected = static_cast<std::int64_t>(expected)});
  return OPAL_SUCCESS;
}

}  // namespace

mca_btl_base_module_t module_table() noexcept {
  constexpr std::size_t kFragmentBytes = 64 * 1024;
  return {
      // As with Open MPI's TCP, so that a program which counts on buffered sends still runs.
      .btl_eager_limit = kFragmentBytes,
      .btl_rndv_eager_limit = kFragmentBytes,
      .btl_max_send_size = kFragmentBytes,
      .btl_rdma_pipeline_send_length = kFragmentBytes,
      .btl_rdma_pipeline_frag_size = 16 * kFragmentBytes,
      // These three only rank transports: this one comes after shared memory and before TCP.
      .btl_exclusivity = MCA_BTL_EXCLUSIVITY_DEFAULT,
      .btl_latency = 100,
      .btl_bandwidth = 100,
      .btl_flags = MCA_BTL_FLAGS_SEND | MCA_BTL_FLAGS_RDMA | MCA_BTL_FLAGS_ATOMIC_OPS |
                   MCA_BTL_FLAGS_ATOMIC_FOPS,
      .btl_atomic_flags = MCA_BTL_ATOMIC_SUPPORTS_ADD | MCA_BTL_ATOMIC_SUPPORTS_AND |
                          MCA_BTL_ATOMIC_SUPPORTS_OR | MCA_BTL_ATOMIC_SUPPORTS_XOR |
                          MCA_BTL_ATOMIC_SUPPORTS_SWAP | MCA_BTL_ATOMIC_SUPPORTS_CSWAP |
                          MCA_BTL_ATOMIC_SUPPORTS_32BIT | MCA_BTL_ATOMIC_SUPPORTS_GLOB,
      .btl_add_procs = add_ranks,
      .btl_del_procs = remove_ranks,
      .btl_alloc = allocate,
      .btl_free = release,
      .btl_prepare_src = allocate_and_pack,
      .btl_send = send,
      .btl_put = put,
      .btl_get = get,
      .btl_dump = mca_btl_base_dump,
      .btl_atomic_op = apply,
      .btl_atomic_fop = fetch_and_apply,
      .btl_atomic_cswap = compare_and_swap,
      .btl_register_error = set_error_callback,
  };
}

}  // namespace towline::mpi
