#include "sim/tree.hpp"

#include "base/containers.hpp"
#include "base/text.hpp"

namespace towline::sim {
namespace {

namespace disk = core::disk;

std::string checksum_of(const std::string& contents) {
  return std::to_string(std::hash<std::string>{}(contents));
}

std::string part_for(const std::string& destination, const std::string& mark) {
  return fmt::format("/parts/{}{}", mark, destination);
}

std::unexpected<pb::FileTrouble> trouble_of(pb::FileTrouble::Kind kind, std::string message) {
  return std::unexpected(core::make_trouble(kind, std::move(message)));
}

}  // namespace

std::string contents_of(std::string_view name, std::uint32_t version) {
  const std::string text = fmt::format("{}:{}", version, name);
  return fmt::format("{}:{}", text, checksum_of(text));
}

std::optional<std::uint32_t> version_of(std::string_view contents) {
  const auto fields = split(contents, ':');
  const auto version = fields.size() == 3 ? parse_uint(fields[0]) : std::nullopt;
  return version && contents == contents_of(fields[1], *version) ? version : std::nullopt;
}

void Tree::start(Timeline& timeline, disk::Work work, std::function<bool()> is_alive,
                 std::function<void(disk::Answer)> done) {
  Duration delay = timeline.random.between(0s, timeline.random.one_in(50) ? 1s : 1ms);
  if (on_next_rename && std::holds_alternative<disk::Place>(work)) {
    delay = std::exchange(on_next_rename, {})();
  }
  timeline.after(delay, [this, &timeline, work = std::move(work), is_alive = std::move(is_alive),
                         done = std::move(done)] {
    if (is_alive()) done(carry_out(timeline, work));
  });
}

disk::Answer Tree::carry_out(Timeline& timeline, const disk::Work& work) {
  if (on_next_write && std::holds_alternative<disk::Write>(work)) {
    std::exchange(on_next_write, {})();
  }
  const bool needs_room =
      std::holds_alternative<disk::Write>(work) || std::holds_alternative<disk::Furnish>(work);
  if (needs_room && timeline.now() < full_until_) {
    timeline.probe("no room for a file");
    return trouble_of(pb::FileTrouble::FULL, "the disk is full");
  }
  disk::Answer answer = std::visit(
      Overloaded{[&](const disk::List& each) { return list(each); },
                 [&](const disk::Read& each) { return read(each); },
                 [&](const disk::Write& each) { return write(each); },
                 [&](const disk::OpenParts& each) { return open_parts(each); },
                 [&](const disk::Verify& each) { return verify(each); },
                 [&](const disk::Place& each) { return place(each); },
                 [&](const disk::DropParts& each) { return remove("/parts/" + each.mark); },
                 [&](const disk::Furnish& each) { return furnish(each); },
                 [&](const disk::Remove& each) { return remove(each.tree); }},
      work);
  if (!answer) timeline.probe(answer.error().message());
  if (answer && answer->bytes > 0) timeline.probe("output resumed");
  return answer;
}

void Tree::lose_power(Timeline& timeline) {
  for (auto& [path, file] : files_) {
    if (file.is_synced || file.contents.empty()) continue;
    const std::uint64_t at = timeline.random.below(file.contents.size());
    timeline.random.one_in(2) ? file.contents.resize(at) : void(file.contents[at] = '\0');
  }
}

void Tree::put(const std::string& path, std::string contents) {
  files_[path] = {std::move(contents), ++last_stamp_};
}

const Tree::File* Tree::find(const std::string& path) const { return find_in(files_, path); }

std::map<std::string, Tree::File> Tree::under(const std::string& root) const {
  if (const File* file = find(root)) return {{"", *file}};
  std::map<std::string, File> found;
  for (auto each = files_.lower_bound(root + "/");
       each != files_.end() && each->first.starts_with(root + "/"); ++each) {
    found[each->first.substr(root.size() + 1)] = each->second;
  }
  return found;
}

disk::Answer Tree::list(const disk::List& work) const {
  disk::Yield yield;
  for (std::uint32_t root = 0; root < work.roots.size(); ++root) {
    if (work.roots[root].path.empty()) continue;
    const auto found = under(work.roots[root].path);
    if (found.empty() && work.roots[root].is_declared) {
      return trouble_of(pb::FileTrouble::LASTING, "a file is missing");
    }
    if (!found.empty() && !found.contains("")) {
      pb::FileEntry& folder = *yield.manifest.add_entries();
      folder.set_root(root);
      folder.set_kind(pb::FileEntry::FOLDER);
    }
    for (const auto& [path, file] : found) {
      pb::FileEntry& entry = *yield.manifest.add_entries();
      entry.set_root(root);
      entry.set_path(path);
      entry.set_size(file.contents.size());
      entry.set_digest(checksum_of(file.contents));
      entry.set_stamp(file.stamp);
    }
  }
  return yield;
}

disk::Answer Tree::read(const disk::Read& work) const {
  disk::Yield yield;
  for (const core::Slice& slice : work.slices) {
    const File* file = find(core::path_below(slice.root, slice.path));
    if (file == nullptr || file->stamp != slice.stamp) {
      return trouble_of(pb::FileTrouble::CHANGED, "file changed while it was read");
    }
    yield.data += file->contents.substr(slice.offset, slice.size);
  }
  return yield;
}

disk::Answer Tree::write(const disk::Write& work) {
  std::string_view data = work.data;
  for (const core::Slice& slice : work.slices) {
    File& file = files_[core::path_below(slice.root, slice.path)];
    file.contents.resize(std::max(file.contents.size(), slice.offset + slice.size));
    require(file.contents[slice.offset] == '\0', "a transfer did not resume where it had stopped");
    file.contents.replace(slice.offset, slice.size, data.substr(0, slice.size));
    file.is_synced = false;
    data.remove_prefix(slice.size);
  }
  return {};
}

disk::Answer Tree::open_parts(const disk::OpenParts& work) {
  disk::Yield yield;
  for (const std::string& destination : work.destinations) {
    yield.paths.push_back(destination.empty() ? "" : part_for(destination, work.mark));
  }
  bool is_whole_so_far = true;
  for (const pb::FileEntry& entry : work.files->manifest().entries()) {
    if (entry.kind() != pb::FileEntry::REGULAR) continue;
    File& file = files_[core::path_below(yield.paths.at(entry.root()), entry.path())];
    if (!is_whole_so_far) file = {};
    yield.bytes += file.contents.size();
    is_whole_so_far = is_whole_so_far && file.contents.size() == entry.size();
  }
  return yield;
}

disk::Answer Tree::verify(const disk::Verify& work) {
  for (const pb::FileEntry& entry : work.files->manifest().entries()) {
    if (entry.kind() != pb::FileEntry::REGULAR) continue;
    const std::string path = core::path_below(work.roots.at(entry.root()), entry.path());
    if (checksum_of(files_[path].contents) != entry.digest()) {
      files_.erase(path);
      return trouble_of(pb::FileTrouble::CHANGED, "checksum differs");
    }
    files_[path].is_synced |= work.syncs;
    require(!keeps_all_inputs || fetched_.insert(entry.digest()).second,
            "an input was sent to one worker twice");
  }
  return {};
}

disk::Answer Tree::place(const disk::Place& work) {
  for (std::size_t root = 0; root < work.parts.size(); ++root) {
    if (work.parts[root].empty()) continue;
    for (const auto& [below, file] : under(work.parts[root])) {
      const std::string path = core::path_below(work.destinations.at(root), below);
      const File* earlier = find(path);
      require(version_of(file.contents).has_value(), "{} appeared, but not whole", path);
      require(earlier == nullptr || version_of(earlier->contents) <= version_of(file.contents),
              "an older attempt has replaced {}", path);
      const std::string aside = root < work.asides.size() ? work.asides[root] : "";
      if (earlier != nullptr && !aside.empty()) files_.try_emplace(aside, *earlier);
      files_[path] = file;
    }
    std::ignore = remove(work.parts[root]);
  }
  return {};
}

disk::Answer Tree::furnish(const disk::Furnish& work) {
  for (const pb::FileEntry& entry : work.files->manifest().entries()) {
    if (entry.kind() != pb::FileEntry::REGULAR) continue;
    const File* source = find(work.sources.at(entry.digest()));
    if (source == nullptr) {
      std::ignore = remove(work.folder);
      return trouble_of(pb::FileTrouble::CHANGED, "cached file gone");
    }
    put(core::path_below(work.roots.at(entry.root()), entry.path()), source->contents);
  }
  return {};
}

disk::Answer Tree::remove(const std::string& root) {
  for (const auto& [below, file] : under(root)) files_.erase(core::path_below(root, below));
  return {};
}

}  // namespace towline::sim
