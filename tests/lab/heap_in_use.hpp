// The bytes that this process has allocated, whichever allocator it has.
#pragma once

#include <malloc.h>

#include <cstddef>

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
extern "C" std::size_t __sanitizer_get_current_allocated_bytes();
#define HEAP_IN_USE __sanitizer_get_current_allocated_bytes()
#else
#define HEAP_IN_USE (mallinfo2().uordblks + mallinfo2().hblkhd)
#endif
