// A client's side of a request: when to send it again, and when to give up.
//
// Before it has ever reached the server a client fails fast, so that a script can probe. After
// that the request may have been heard, so it is repeated to whichever server comes next.
#pragma once

#include <optional>
#include <string>

#include "base/result.hpp"
#include "base/time.hpp"
#include "client.pb.h"
#include "core/model/outage.hpp"

namespace towline::core {

class Caller {
 public:
  // With `expected_within`, a server that is not there yet is awaited for that long.
  explicit Caller(std::optional<Duration> expected_within) : expected_within_(expected_within) {}

  // Replaces the request in progress. `patience` is the longest outage that it will sit out.
  void call(Instant now, pb::Request request, Duration patience);

  // From now on, a request that the server's full disk refuses is repeated until there is room.
  void sit_out_full_disks() { sits_out_full_disks_ = true; }

  void on_linked();
  void on_link_resumed() { outage_.reset(); }
  void on_outage(Instant now, const Outage& outage);
  // Whether the reply answers the request in progress, which ends unless it is interim.
  bool on_reply(Instant now, const pb::Reply& reply);

  // The request, each time that it must be sent.
  const pb::Request* take_unsent(Instant now);
  // Ends the request if it is time to.
  std::optional<Error> take_failure(Instant now);
  [[nodiscard]] Deadline next_deadline() const;

  // Why the server is out of reach, while it is.
  [[nodiscard]] const std::optional<Outage>& outage() const { return outage_; }
  // Why the request in progress had to be repeated, if it was for the disk.
  [[nodiscard]] const std::optional<std::string>& disk_trouble() const { return disk_trouble_; }

 private:
  [[nodiscard]] Deadline gives_up_at() const;
  [[nodiscard]] Duration tolerance_for(Outage::Kind kind) const;

  std::optional<Duration> expected_within_;
  std::optional<pb::Request> request_;
  std::uint64_t last_id_ = 0;
  Duration patience_{};
  bool linked_ = false;
  bool sent_ = false;
  std::optional<Outage> outage_;
  Instant outage_since_;
  bool sits_out_full_disks_ = false;
  std::optional<std::string> disk_trouble_;
  Deadline repeats_at_;
};

}  // namespace towline::core
