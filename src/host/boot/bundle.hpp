// This program and its libraries, for machines that have neither. glibc's are left out, since they
// only work with their own loader.
#pragma once

#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "base/result.hpp"

namespace towline::host {

struct BundledFile {
  std::string name;  // From the program's directory, beside which it seeks its libraries.
  std::string sha256;
  std::string bytes;
};

using Bundle = std::vector<BundledFile>;

// The oldest glibc that this program and its libraries work with: "2.36". Empty if they name none.
std::string least_glibc();

// Thread-safe.
class Bundler {
 public:
  // Before anything is loaded with dlopen(), or that is bundled too.
  Bundler();

  // Blocks. The files are read once, and then kept in memory.
  Result<std::shared_ptr<const Bundle>> bundle();

 private:
  std::vector<std::string> libraries_;
  std::mutex mutex_;
  std::shared_ptr<const Bundle> bundle_;
};

}  // namespace towline::host
