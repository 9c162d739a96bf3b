#include "core/model/messages.hpp"

#include <vector>

namespace towline::core {

Result<IdSet> id_set_from(const IdRanges& ranges) {
  std::vector<IdRange> plain;
  for (const pb::IdRange& range : ranges) {
    plain.push_back({range.first(), range.last(), range.step()});
  }
  return IdSet::of(std::move(plain));
}

void write_to(IdRanges& ranges, const IdSet& ids) {
  ranges.Clear();
  for (const IdRange& range : ids.ranges()) {
    pb::IdRange& message = *ranges.Add();
    message.set_first(range.first);
    message.set_last(range.last);
    message.set_step(range.step);
  }
}

pb::Outcome make_outcome(pb::Outcome::Kind kind, int code, std::string message) {
  pb::Outcome outcome;
  outcome.set_kind(kind);
  outcome.set_code(code);
  if (!message.empty()) outcome.set_message(std::move(message));  // Even an empty one allocates.
  return outcome;
}

}  // namespace towline::core
