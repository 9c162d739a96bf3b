#include "host/boot/bundle.hpp"

#include <fmt/ranges.h>
#include <link.h>
#include <openssl/evp.h>

#include <algorithm>
#include <array>
#include <span>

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

using GlibcVersion = std::vector<std::uint32_t>;

GlibcVersion glibc_version_in(std::string_view name) {
  constexpr std::string_view kPrefix = "GLIBC_";
  if (name == "GLIBC_ABI_DT_RELR") return {2, 36};
  GlibcVersion version;
  if (!name.starts_with(kPrefix)) return version;
  for (const std::string_view part : split(name.substr(kPrefix.size()), '.')) {
    version.push_back(parse_uint(part).value_or(0));
  }
  return version;
}

template <class T>
const T* in_memory_at(ElfW(Addr) address) {
  return reinterpret_cast<const T*>(address);  // NOLINT(performance-no-int-to-ptr)
}

// 0 if it has no such table. The loader adds the object's base to some of them, and not to others.
ElfW(Addr) dynamic_table(const dl_phdr_info& object, std::int64_t tag) {
  for (const ElfW(Phdr) & segment : std::span{object.dlpi_phdr, object.dlpi_phnum}) {
    if (segment.p_type != PT_DYNAMIC) continue;
    const auto* entry = in_memory_at<ElfW(Dyn)>(object.dlpi_addr + segment.p_vaddr);
    while (entry->d_tag != DT_NULL && entry->d_tag != tag) ++entry;
    if (entry->d_tag == DT_NULL) break;
    const ElfW(Addr) address = entry->d_un.d_ptr;
    return address < object.dlpi_addr ? object.dlpi_addr + address : address;
  }
  return 0;
}

int note_glibc_needed(dl_phdr_info* object, std::size_t /*size*/, void* newest) {
  if (belongs_to_glibc(split(object->dlpi_name, '/').back())) return 0;
  GlibcVersion& version = *static_cast<GlibcVersion*>(newest);
  const ElfW(Addr) names = dynamic_table(*object, DT_STRTAB);
  for (ElfW(Addr) at = dynamic_table(*object, DT_VERNEED); at != 0;) {
    const auto& library = *in_memory_at<ElfW(Verneed)>(at);
    ElfW(Addr) next = at + library.vn_aux;
    for (int left = library.vn_cnt; left > 0; --left) {
      const auto& need = *in_memory_at<ElfW(Vernaux)>(next);
      version = std::max(version, glibc_version_in(in_memory_at<char>(names + need.vna_name)));
      next += need.vna_next;
    }
    at = library.vn_next == 0 ? 0 : at + library.vn_next;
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

std::string least_glibc() {
  GlibcVersion version;
  ::dl_iterate_phdr(note_glibc_needed, &version);
  return fmt::format("{}", fmt::join(version, "."));
}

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
