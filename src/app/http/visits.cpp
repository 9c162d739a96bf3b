#include "app/http/visits.hpp"

#include <sys/socket.h>

#include <algorithm>
#include <array>

#include "base/containers.hpp"
#include "base/ids.hpp"
#include "base/limits.hpp"
#include "io/system.hpp"

namespace towline::app {
namespace {

constexpr std::size_t kBytesPerTurn = 128 * limits::kKiB;

}  // namespace

void Visits::receive(io::Fd socket, OnInput on_input) {
  if (visits_.size() >= limits::kVisitors) {
    static_assert(limits::kDownloads < limits::kVisitors);
    dismiss(std::ranges::find_if(visits_, [](const auto& entry) {
              return !entry.second.download;
            })->first);
  }
  const VisitId id = last_id_ = successor(last_id_);
  Connection& visit = visits_[id];
  visit.id = id;
  visit.socket = std::move(socket);
  visit.on_input = std::move(on_input);
  visit.watch.emplace(loop_, visit.socket, io::Watch::For::reading, [this, &visit] {
    if (!read(visit) || !write(visit)) dismiss(visit.id);
  });
  allow(id, limits::kVisitTime);
}

void Visits::answer(VisitId id, std::string reply) {
  Connection* visit = find_in(visits_, id);
  if (visit == nullptr) return;
  visit->unsent = std::move(reply);
  visit->is_answered = true;
  if (!write(*visit)) dismiss(id);
}

void Visits::allow(VisitId id, Duration time) { expiries_.set(id, io::instant() + time); }

Deadline Visits::sweep(Instant now) {
  while (const auto id = expiries_.take_due(now)) dismiss(*id);
  return expiries_.next();
}

std::size_t Visits::downloads() const {
  return static_cast<std::size_t>(std::ranges::count_if(
      visits_, [](const auto& entry) { return entry.second.download.has_value(); }));
}

// It reads on after the answer: closing with input unread could destroy that.
bool Visits::read(Connection& visit) const {
  std::array<char, 16 * limits::kKiB> buffer;
  const ssize_t size = ::recv(visit.socket.get(), buffer.data(), buffer.size(), 0);
  if (size <= 0) return size < 0 && (errno == EAGAIN || errno == EINTR);
  visit.received += static_cast<std::size_t>(size);
  if (visit.received > most_bytes_) return false;
  if (visit.is_answered) return true;
  visit.unread.append(buffer.data(), static_cast<std::size_t>(size));
  return visit.on_input(visit);
}

bool Visits::write(Connection& visit) {
  const std::string_view next = visit.unsent.empty() ? visit.download.value_or("") : visit.unsent;
  const ssize_t size = next.empty() ? 0
                                    : ::send(visit.socket.get(), next.data(),
                                             std::min(next.size(), kBytesPerTurn), MSG_NOSIGNAL);
  if (size < 0 && errno != EAGAIN && errno != EINTR) return false;
  const auto sent = static_cast<std::size_t>(std::max<ssize_t>(size, 0));
  if (!visit.unsent.empty()) {
    visit.unsent.erase(0, sent);
  } else if (visit.download) {
    visit.download->remove_prefix(sent);
  }
  const bool has_more = !visit.unsent.empty() || !visit.download.value_or("").empty();
  if (!has_more && visit.is_answered) ::shutdown(visit.socket.get(), SHUT_WR);
  visit.watch->want(has_more ? io::Watch::For::both : io::Watch::For::reading);
  return true;
}

void Visits::dismiss(VisitId id) {
  expiries_.erase(id);
  visits_.erase(id);
}

}  // namespace towline::app
