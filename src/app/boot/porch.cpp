#include "app/boot/porch.hpp"

#include <algorithm>

#include "base/limits.hpp"
#include "base/text.hpp"
#include "io/files.hpp"
#include "io/log.hpp"
#include "io/system.hpp"

namespace towline::app {
namespace {

constexpr std::size_t kMostHeadBytes = 4 * limits::kKiB;

// Anybody who knows the order can send this, and `alloc log` prints it as it is.
Result<> write_log(const std::string& directory, const std::string& text) {
  TRY(io::make_private_directory(directory));
  return io::replace_file(directory + "/stderr", printable(text), 0600);
}

}  // namespace

Porch::Porch(io::EventLoop& loop, const core::Queues& queues, host::Access access,
             std::shared_ptr<host::Bundler> bundler)
    : queues_(queues),
      access_(std::move(access)),
      bundler_(std::move(bundler)),
      bundling_(loop),
      log_writer_(loop),
      visits_(loop, kMostHeadBytes + limits::kBootLogBytes) {
  access_.client.reset();
}

void Porch::receive(io::Fd socket) {
  const bool expects_any = std::ranges::any_of(queues_.all(), [](const auto& entry) {
    return entry.second.spec().manager() == pb::WorkerConfig::EC2;
  });
  if (!expects_any) return;
  visits_.receive(std::move(socket), [this, desk = std::make_shared<std::optional<JoinDesk>>()](
                                         Visit& visit) { return on_input(visit, *desk); });
}

bool Porch::on_input(Visit& visit, std::optional<JoinDesk>& desk) {
  if (!desk && visit.unread.starts_with(kJoinRequest)) {
    visit.unread.erase(0, kJoinRequest.size());
    desk.emplace(access_, [this](const core::JoinClaim& claim, std::string_view instance) {
      return core::judge_join(queues_, claim, instance, io::now().wall);
    });
  }
  if (desk) {
    visit.is_answered = !desk->on_bytes(std::exchange(visit.unread, {}), visit.unsent);
    return true;
  }
  const auto head = parse_http_head(std::string_view{visit.unread}.substr(0, kMostHeadBytes));
  if (!head) return visit.unread.size() < kMostHeadBytes;
  visit.unsent = answer(visit, *head).value_or("");
  visit.is_answered = !visit.unsent.empty();
  return true;
}

std::optional<std::string> Porch::answer(Visit& visit, const HttpHead& head) {
  const std::vector<std::string>& path = head.path;
  const auto order = core::parse_order_token(path.empty() ? "" : path[0]);
  const bool wants_file = head.method == "GET" && path.size() == 2;
  const bool brings_log = head.method == "POST" && path.size() == 3 && path[1] == "log";
  if (!order || (!wants_file && !brings_log)) return http_reply_head(http::kNotFound);
  if (!core::is_pending_order(queues_, *order) &&
      core::find_instance(queues_, *order, "") == nullptr) {
    return http_reply_head(http::kGone);
  }
  if (wants_file) return offer_file(visit, path[1]);
  if (head.body_size > limits::kBootLogBytes) return http_reply_head(http::kTooLarge);
  const std::string_view body = std::string_view{visit.unread}.substr(head.size, head.body_size);
  if (body.size() < head.body_size) return std::nullopt;
  return keep_log(*order, path[2], body);
}

std::string Porch::offer_file(Visit& visit, const std::string& sha256) {
  if (!bundle_ && !std::exchange(is_bundling_, true)) {
    bundling_.run([bundler = bundler_] { return bundler->bundle(); },
                  [this](const Result<std::shared_ptr<const host::Bundle>>& bundle) {
                    if (!bundle) io::log(Level::warn, "{}", bundle.error().message);
                    bundle_ = bundle.value_or(nullptr);
                    is_bundling_ = false;
                  });
  }
  if (!bundle_ || visits_.downloads() >= limits::kDownloads) return http_reply_head(http::kBusy);
  const auto file = std::ranges::find(*bundle_, sha256, &host::BundledFile::sha256);
  if (file == bundle_->end()) return http_reply_head(http::kGone);
  visit.download = file->bytes;
  visits_.allow(visit.id, limits::kDownloadTime);
  return http_reply_head(http::kOk, file->bytes.size());
}

std::string Porch::keep_log(std::uint64_t order, const std::string& instance,
                            std::string_view text) {
  const pb::Allocation* allocation = core::find_instance(queues_, order, instance);
  if (allocation == nullptr) {
    return http_reply_head(core::is_pending_order(queues_, order) ? http::kBusy : http::kGone);
  }
  if (unwritten_logs_ >= limits::kVisitors) return http_reply_head(http::kBusy);
  ++unwritten_logs_;
  log_writer_.run(std::bind_front(write_log, allocation->directory(), std::string{text}),
                  [this](const Result<>& written) {
                    --unwritten_logs_;
                    if (written) return;
                    io::log(Level::warn, "An instance's log is lost: {}", written.error().message);
                  });
  return http_reply_head(http::kOk);
}

}  // namespace towline::app
