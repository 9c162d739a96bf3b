#include "links.hpp"

#include <fmt/format.h>

#include <utility>

#include "settings.hpp"

namespace towline::mpi {

Endpoint& Links::add(RankName name, std::string contact) {
  const std::scoped_lock lock{mutex_};
  Endpoint& endpoint = endpoint_named(name);
  endpoint.contact = std::move(contact);
  return endpoint;
}

Endpoint& Links::endpoint_named(RankName name) {
  return endpoints_.try_emplace(name, name).first->second;
}

bool Links::send(Endpoint& to, Parcel parcel) {
  const std::scoped_lock lock{mutex_};
  if (!to.link) dial(to);
  return post(to, std::move(parcel));
}

void Links::dial(Endpoint& to) {
  to.link = hub_.connect(to.contact);
  far_ends_[*to.link] = &to;
  has_any_ = true;
  const RankName self = own_name();
  post(to, {.message = encode(Hello{.job = self.job, .rank = self.rank})});
}

bool Links::post(Endpoint& to, Parcel parcel) {
  const bool was_backlogged = !to.outbox.is_empty();
  if (to.outbox.send(hub_, *to.link, std::move(parcel))) return true;
  if (!was_backlogged) backlogged_.push_back(&to);
  has_backlog_ = true;
  return false;
}

std::vector<Fragment*> Links::flush() {
  if (!has_backlog_) return {};
  const std::scoped_lock lock{mutex_};
  std::vector<Fragment*> gone;
  for (Endpoint* endpoint : backlogged_) endpoint->outbox.flush(hub_, gone);
  std::erase_if(backlogged_, [](const Endpoint* endpoint) { return endpoint->outbox.is_empty(); });
  has_backlog_ = !backlogged_.empty();
  return gone;
}

std::optional<Links::Arrival> Links::receive() {
  while (arrived_.empty()) {
    std::optional<link::News> news = hub_.next(std::chrono::nanoseconds::zero());
    if (!news) return std::nullopt;
    if (news->kind == link::News::Kind::message) {
      const std::scoped_lock lock{mutex_};
      on_message(news->peer, std::move(news->data));
    } else {
      on_news(*news);
    }
  }
  Arrival arrival = std::move(arrived_.front());
  arrived_.pop_front();
  return arrival;
}

void Links::on_message(link::Peer link, std::string message) {
  const Kind kind = kind_of(message);
  if (kind == Kind::hello) {
    on_hello(link, header_of<Hello>(message));
    return;
  }
  Endpoint& sender = *far_ends_.at(link);
  if (kind == Kind::moved_here) {
    sender.has_moved_here = true;
  } else if (kind == Kind::moved_away) {
    sender.has_moved_away = true;
    far_ends_[link] = nullptr;
    post(sender, {.message = encode(Move{Kind::move_seen})});
    for (std::string& held : std::exchange(sender.held, {})) {
      arrived_.push_back({&sender, std::move(held)});
    }
  } else if (kind == Kind::move_seen) {
    far_ends_[sender.old_link] = nullptr;
    hub_.close(sender.old_link);
  } else if (link == sender.link && sender.has_moved_here && !sender.has_moved_away) {
    sender.held.push_back(std::move(message));
  } else {
    arrived_.push_back({&sender, std::move(message)});
  }
}

void Links::on_hello(link::Peer link, const Hello& hello) {
  Endpoint& sender = endpoint_named({hello.job, hello.rank});
  far_ends_[link] = &sender;
  has_any_ = true;
  if (!sender.link) {
    sender.link = link;
  } else if (sender.name < own_name()) {
    post(sender, {.message = encode(Move{Kind::moved_away})});
    sender.old_link = *std::exchange(sender.link, link);
    post(sender, {.message = encode(Move{Kind::moved_here})});
  }
}

void Links::on_news(const link::News& news) {
  using enum link::News::Kind;
  const bool is_about_lane = news.kind == lane_down || news.kind == lane_up;
  if (news.kind != lost && !(is_about_lane && is_verbose())) return;

  std::unique_lock lock{mutex_};
  const auto found = far_ends_.find(news.peer);
  const bool is_known = found != far_ends_.end();
  const Endpoint* far_end = is_known ? found->second : nullptr;
  lock.unlock();  // Open MPI takes locks of its own.
  // The close of a link that was given up is of no consequence, however it ends.
  if (is_known && far_end == nullptr) return;

  const std::string who = is_known ? describe(far_end->name) : "a rank that has not named itself";
  if (news.kind == lost) throw Lost{fmt::format("lost {}: {}", who, news.data)};
  say(fmt::format("lane {} to {}: {}", news.kind == lane_up ? "up" : "down", who, news.data));
}

}  // namespace towline::mpi
