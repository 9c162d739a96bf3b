// What an instance can learn about itself, from version 2 of the metadata service. Asking blocks.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/result.hpp"
#include "base/time.hpp"

namespace towline::host {

// What is at `path` under /latest/meta-data/, or none if nothing is.
Result<std::optional<std::string>> ask_metadata(const std::string& path, Instant deadline);

// It tries for a few seconds, since the service can be late or busy while an instance boots.
Result<std::string> own_instance_id();

// When EC2 will take this spot instance away, if it has said so.
Result<std::optional<WallTime>> ask_spot_notice();
Result<WallTime> parse_spot_notice(std::string_view json);

// As AWS writes it: "2026-01-31T12:00:00Z", perhaps with a fraction or an offset.
std::optional<WallTime> parse_aws_time(const std::string& text);

}  // namespace towline::host
