#include "core/files/manifest.hpp"

#include <algorithm>
#include <map>

#include "base/containers.hpp"
#include "base/limits.hpp"
#include "base/text.hpp"

namespace towline::core {
namespace {

using Kinds = std::map<std::pair<std::uint32_t, std::string_view>, pb::FileEntry::Kind>;

bool is_in_a_listed_folder(const pb::FileEntry& entry, const Kinds& earlier) {
  const std::string_view path = entry.path();
  const std::size_t slash = path.rfind('/');
  const pb::FileEntry::Kind* parent = find_in(
      earlier, std::pair{entry.root(), path.substr(0, slash == std::string::npos ? 0 : slash)});
  return parent != nullptr && *parent == pb::FileEntry::FOLDER;
}

bool is_sound(const pb::FileEntry& entry) {
  switch (entry.kind()) {
    case pb::FileEntry::REGULAR:
      return entry.size() <= limits::kFileBytes;
    case pb::FileEntry::FOLDER:
      return entry.size() == 0;
    case pb::FileEntry::LINK:
      return entry.size() == 0 && stays_inside(entry.path(), entry.link_to());
    default:
      return false;
  }
}

}  // namespace

bool is_plain_path(std::string_view path) {
  return path.empty() || std::ranges::none_of(split(path, '/'), [](std::string_view step) {
           return step.empty() || step == "." || step == ".." || step.contains('\0') ||
                  step.starts_with(kPartPrefix);
         });
}

// After a name, which may be another link, there is no telling where ".." leads.
bool stays_inside(std::string_view path, std::string_view link_to) {
  if (path.empty() || link_to.empty() || link_to.starts_with('/') || link_to.contains('\0')) {
    return false;
  }
  auto ways_up = std::ranges::count(path, '/');
  for (const std::string_view step : split(link_to, '/')) {
    if (step == ".." && --ways_up < 0) return false;
    if (step != ".." && step != "." && !step.empty()) ways_up = 0;
  }
  return true;
}

Result<> check_manifest(const pb::Manifest& manifest, std::size_t roots) {
  if (std::cmp_greater(manifest.entries_size(), limits::kFilesPerTask)) {
    return fail("the files are over the limit of {} for one task", limits::kFilesPerTask);
  }
  Kinds kinds;
  for (const pb::FileEntry& entry : manifest.entries()) {
    if (entry.root() >= roots || !is_plain_path(entry.path()) || !is_sound(entry) ||
        !(entry.path().empty() || is_in_a_listed_folder(entry, kinds)) ||
        !kinds.try_emplace({entry.root(), entry.path()}, entry.kind()).second) {
      return fail("'{}' has no place among the task's files", printable(head(entry.path(), 200)));
    }
  }
  return {};
}

pb::FileTrouble make_trouble(pb::FileTrouble::Kind kind, std::string message) {
  pb::FileTrouble trouble;
  trouble.set_kind(kind);
  trouble.set_message(std::move(message));
  return trouble;
}

Layout::Layout(pb::Manifest checked) : manifest_(std::move(checked)) {
  for (const pb::FileEntry& entry : manifest_.entries()) ends_.push_back(bytes() + entry.size());
}

std::vector<Slice> Layout::slices(const std::vector<std::string>& roots, std::uint64_t offset,
                                  std::uint64_t size) const {
  std::vector<Slice> slices;
  for (auto end = std::ranges::upper_bound(ends_, offset); end != ends_.end() && size > 0; ++end) {
    const pb::FileEntry& entry = manifest_.entries(static_cast<int>(end - ends_.begin()));
    const std::uint64_t taken = std::min(size, *end - offset);
    if (taken == 0) continue;
    slices.push_back({roots.at(entry.root()), entry.path(), offset - (*end - entry.size()), taken,
                      entry.stamp()});
    offset += taken;
    size -= taken;
  }
  return slices;
}

}  // namespace towline::core
