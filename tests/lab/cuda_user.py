"""Uses the first card that CUDA shows it, through the driver alone, so it needs no toolkit.

usage: cuda_user.py GIBIBYTES [idle|busy]
It fills so much, and prints its pid and the card's UUID. Then it exits, or stays until killed.
"""

import ctypes
import os
import signal
import sys
import uuid

# Spins until the first word of the memory is 0, which it never is.
KERNEL = b"""
.version 6.0
.target sm_50
.address_size 64
.visible .entry spin(.param .u64 memory) {
  .reg .u64 address;
  .reg .u32 word;
  .reg .pred again;
  ld.param.u64 address, [memory];
top:
  ld.volatile.global.u32 word, [address];
  setp.ne.u32 again, word, 0;
  @again bra top;
  ret;
}
"""


def cuda(function, *args):
    if code := getattr(ctypes.CDLL("libcuda.so.1"), function)(*args):
        name = ctypes.c_char_p()
        cuda("cuGetErrorName", code, ctypes.byref(name))
        raise RuntimeError(f"{function}: {name.value.decode()}")


def made_by(function, *args):
    handle = ctypes.c_void_p()
    cuda(function, ctypes.byref(handle), *args)
    return handle


def open_card():
    """Returns its UUID."""
    cuda("cuInit", 0)
    cuda("cuCtxSetCurrent", made_by("cuDevicePrimaryCtxRetain", 0))
    raw = ctypes.create_string_buffer(16)
    cuda("cuDeviceGetUuid_v2", raw, 0)
    return f"GPU-{uuid.UUID(bytes=raw.raw)}"


def fill(gibibytes):
    size = ctypes.c_size_t(int(gibibytes * 2**30))
    memory = made_by("cuMemAlloc_v2", size)
    cuda("cuMemsetD8_v2", memory, 1, size)
    cuda("cuCtxSynchronize")
    return memory


def start_spinning(memory):
    spin = made_by("cuModuleGetFunction", made_by("cuModuleLoadData", KERNEL), b"spin")
    parameters = (ctypes.c_void_p * 1)(ctypes.addressof(memory))
    cuda("cuLaunchKernel", spin, 1, 1, 1, 1, 1, 1, 0, None, parameters, None)


def main(gibibytes, stay=None):
    card = open_card()
    memory = fill(float(gibibytes))
    if stay == "busy":
        start_spinning(memory)
    print(os.getpid(), card, flush=True)
    if stay:
        signal.pause()


if __name__ == "__main__":
    main(*sys.argv[1:])
