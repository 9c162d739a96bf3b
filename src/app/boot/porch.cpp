#include "app/boot/porch.hpp"

#include <sys/socket.h>

#include <algorithm>
#include <array>

#include "base/limits.hpp"
#include "base/text.hpp"
#include "io/files.hpp"
#include "io/log.hpp"
#include "io/system.hpp"

namespace towline::app {
namespace {

constexpr std::string_view kOk = "200 OK";
constexpr std::string_view kNotFound = "404 Not Found";
constexpr std::string_view kGone = "410 Gone";
constexpr std::string_view kBusy = "503 Service Unavailable";
constexpr std::size_t kMostHeadBytes = 4 * limits::kKiB;
constexpr std::size_t kBytesPerTurn = 128 * limits::kKiB;

// Anybody who knows the order can send this, and `alloc log` prints it as it is.
Result<> write_log(const std::string& directory, const std::string& text) {
  TRY(io::make_private_directory(directory));
  return io::replace_file(directory + "/stderr", printable(text), 0600);
}

}  // namespace

Porch::Porch(io::EventLoop& loop, const core::Queues& queues, host::Access access,
             std::shared_ptr<host::Bundler> bundler)
    : loop_(loop),
      queues_(queues),
      access_(std::move(access)),
      bundler_(std::move(bundler)),
      bundling_(loop),
      log_writer_(loop) {
  access_.client.reset();
}

void Porch::receive(io::Fd socket) {
  const bool expects_any = std::ranges::any_of(queues_.all(), [](const auto& entry) {
    return entry.second.spec().manager() == pb::WorkerConfig::EC2;
  });
  if (!expects_any) return;
  if (visits_.size() >= limits::kVisitors) {
    static_assert(limits::kDownloads < limits::kVisitors);
    dismiss(std::ranges::find_if(visits_, [](const auto& entry) {
              return !entry.second.download;
            })->first);
  }
  const VisitId id = last_id_ = successor(last_id_);
  Visit& visit = visits_[id];
  visit.socket = std::move(socket);
  visit.watch.emplace(loop_, visit.socket, io::Watch::For::reading, [this, id] { on_ready(id); });
  expiries_.set(id, io::instant() + limits::kVisitTime);
}

Deadline Porch::sweep(Instant now) {
  while (const auto id = expiries_.take_due(now)) dismiss(*id);
  return expiries_.next();
}

void Porch::on_ready(VisitId id) {
  Visit& visit = visits_.at(id);
  if (!read(id, visit) || !write(visit)) dismiss(id);
}

// It reads on after the answer: closing with input unread could destroy that.
bool Porch::read(VisitId id, Visit& visit) {
  std::array<char, 16 * limits::kKiB> buffer;
  const ssize_t size = ::recv(visit.socket.get(), buffer.data(), buffer.size(), 0);
  if (size <= 0) return size < 0 && (errno == EAGAIN || errno == EINTR);
  visit.received += static_cast<std::size_t>(size);
  if (visit.received > kMostHeadBytes + limits::kBootLogBytes) return false;
  if (visit.is_answered) return true;
  visit.unread.append(buffer.data(), static_cast<std::size_t>(size));

  if (!visit.desk && visit.unread.starts_with(kJoinRequest)) {
    visit.unread.erase(0, kJoinRequest.size());
    visit.desk.emplace(access_, [this](const core::JoinClaim& claim, std::string_view instance) {
      return core::judge_join(queues_, claim, instance, io::now().wall);
    });
  }
  if (visit.desk) {
    visit.is_answered = !visit.desk->on_bytes(std::exchange(visit.unread, {}), visit.unsent);
    return true;
  }
  const auto head = parse_http_head(std::string_view{visit.unread}.substr(0, kMostHeadBytes));
  if (!head) return visit.unread.size() < kMostHeadBytes;
  visit.unsent = answer(id, visit, *head).value_or("");
  visit.is_answered = !visit.unsent.empty();
  return true;
}

bool Porch::write(Visit& visit) {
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

std::optional<std::string> Porch::answer(VisitId id, Visit& visit, const HttpHead& head) {
  const std::vector<std::string>& path = head.path;
  const auto order = path.empty() ? std::nullopt : core::parse_order_token(path[0]);
  const bool wants_file = head.method == "GET" && path.size() == 2;
  const bool brings_log = head.method == "POST" && path.size() == 3 && path[1] == "log";
  if (!order || (!wants_file && !brings_log)) return http_reply_head(kNotFound);
  if (!core::is_pending_order(queues_, *order) &&
      core::find_instance(queues_, *order, "") == nullptr) {
    return http_reply_head(kGone);
  }
  if (wants_file) return offer_file(id, visit, path[1]);
  if (head.body_size > limits::kBootLogBytes) return http_reply_head("413 Content Too Large");
  const std::string_view body = std::string_view{visit.unread}.substr(head.size, head.body_size);
  if (body.size() < head.body_size) return std::nullopt;
  return keep_log(*order, path[2], body);
}

std::string Porch::offer_file(VisitId id, Visit& visit, const std::string& sha256) {
  if (!bundle_ && !std::exchange(is_bundling_, true)) {
    bundling_.run([bundler = bundler_] { return bundler->bundle(); },
                  [this](const Result<std::shared_ptr<const host::Bundle>>& bundle) {
                    if (!bundle) io::log(Level::warn, "{}", bundle.error().message);
                    bundle_ = bundle.value_or(nullptr);
                    is_bundling_ = false;
                  });
  }
  const auto downloads = std::ranges::count_if(
      visits_, [](const auto& entry) { return entry.second.download.has_value(); });
  if (!bundle_ || std::cmp_greater_equal(downloads, limits::kDownloads)) {
    return http_reply_head(kBusy);
  }
  const auto file = std::ranges::find(*bundle_, sha256, &host::BundledFile::sha256);
  if (file == bundle_->end()) return http_reply_head(kGone);
  visit.download = file->bytes;
  expiries_.set(id, io::instant() + limits::kDownloadTime);
  return http_reply_head(kOk, file->bytes.size());
}

std::string Porch::keep_log(std::uint64_t order, const std::string& instance,
                            std::string_view text) {
  const pb::Allocation* allocation = core::find_instance(queues_, order, instance);
  if (allocation == nullptr) {
    return http_reply_head(core::is_pending_order(queues_, order) ? kBusy : kGone);
  }
  if (unwritten_logs_ >= limits::kVisitors) return http_reply_head(kBusy);
  ++unwritten_logs_;
  log_writer_.run(std::bind_front(write_log, allocation->directory(), std::string{text}),
                  [this](const Result<>& written) {
                    --unwritten_logs_;
                    if (written) return;
                    io::log(Level::warn, "An instance's log is lost: {}", written.error().message);
                  });
  return http_reply_head(kOk);
}

void Porch::dismiss(VisitId id) {
  expiries_.erase(id);
  visits_.erase(id);
}

}  // namespace towline::app
