#include "host/boot/bundle.hpp"

#include <link.h>
#include <openssl/evp.h>

#include <algorithm>
#include <array>

#include "base/check.hpp"
#include "base/limits.hpp"
#include "base/text.hpp"
#include "io/files.hpp"

namespace towline::host {
namespace {

// As in the program's rpath, which src/CMakeLists.txt sets.
constexpr std::string_view kLibraryDirectory = "towline-libs";

bool belongs_to_glibc(std::string_view name) {
  constexpr std::array kPrefixes{"ld-",        "libc.so",   "libm.so",      "libmvec.so",
                                 "libdl.so",   "librt.so",  "libresolv.so", "libpthread.so",
                                 "libutil.so", "libanl.so", "libnss_"};
  return std::ranges::any_of(kPrefixes, [&](const char* each) { return name.starts_with(each); });
}

int note_library(dl_phdr_info* object, std::size_t /*size*/, void* paths) {
  const std::string_view path = object->dlpi_name;
  if (path.contains('/') && !belongs_to_glibc(split(path, '/').back())) {
    static_cast<std::vector<std::string>*>(paths)->emplace_back(path);
  }
  return 0;
}

Result<BundledFile> read_for_bundle(const std::string& path, std::string name) {
  std::string bytes = TRY(io::read_file(path, 1024 * limits::kMiB));
  std::string digest(32, '\0');
  TOWLINE_CHECK(EVP_Q_digest(nullptr, "SHA256", nullptr, bytes.data(), bytes.size(),
                             reinterpret_cast<unsigned char*>(digest.data()), nullptr) == 1);
  return BundledFile{std::move(name), to_hex(digest), std::move(bytes)};
}

}  // namespace

Bundler::Bundler() { ::dl_iterate_phdr(note_library, &libraries_); }

Result<std::shared_ptr<const Bundle>> Bundler::bundle() {
  const std::scoped_lock lock{mutex_};
  if (bundle_) return bundle_;
  Bundle files;
  // Through /proc, so that it is this very program even if the file has been replaced.
  files.push_back(TRY(read_for_bundle("/proc/self/exe", "towline")));
  for (const std::string& path : libraries_) {
    const std::string name = fmt::format("{}/{}", kLibraryDirectory, split(path, '/').back());
    files.push_back(TRY(read_for_bundle(path, name)));
  }
  return bundle_ = std::make_shared<const Bundle>(std::move(files));
}

}  // namespace towline::host
