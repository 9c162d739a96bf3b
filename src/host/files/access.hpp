// What all the disk work of transfers is made of. All of it can block.
#pragma once

#include <sys/stat.h>

#include <cstdint>
#include <string>
#include <vector>

#include "core/files/disk.hpp"
#include "io/fd.hpp"

namespace towline::host {

template <class T = void>
using Carried = std::expected<T, pb::FileTrouble>;

// "cannot <verb> <path>: <what errno says>". What has vanished counts as CHANGED.
std::unexpected<pb::FileTrouble> cannot(std::string_view verb, std::string_view path);
std::unexpected<pb::FileTrouble> has_changed(std::string_view path);

// Links are followed in `root`, which the user named, and not in `path`.
Carried<io::Fd> open_below(const std::string& root, const std::string& path, int flags);
Carried<std::vector<std::string>> sorted_names_in(const std::string& folder);
std::uint64_t stamp_of(const struct stat& status);
Carried<std::string> digest_of(const io::Fd& file, const std::string& name);

core::disk::Answer carry_out(const core::disk::Read& work);
core::disk::Answer carry_out(const core::disk::Write& work);
core::disk::Answer carry_out(const core::disk::Verify& work);

}  // namespace towline::host
