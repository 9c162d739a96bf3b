// The makers of GPUs whose devices a worker finds, and shows to the tasks that hold them.
#pragma once

#include <string_view>

namespace towline::core {

struct Vendor {
  std::string_view resource;
  std::string_view variable;  // It lists the devices that a process may use.
};

inline constexpr Vendor kNvidia{"gpus/nvidia", "CUDA_VISIBLE_DEVICES"};
inline constexpr Vendor kAmd{"gpus/amd", "ROCR_VISIBLE_DEVICES"};

}  // namespace towline::core
