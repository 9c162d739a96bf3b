#include "link/hub/newsroom.hpp"

#include <algorithm>

#include "base/containers.hpp"
#include "base/ids.hpp"
#include "io/system.hpp"

namespace towline::link {
namespace {

// Past this, messages stay with their link, whose window then stops the sender.
constexpr std::size_t kMostWeight = std::size_t{4} * 1024 * 1024;

}  // namespace

void Newsroom::Queue::push(News::Kind kind, LinkId link, std::string data) {
  weight += weight_of(data);
  news.push_back({kind, Peer{raw(link)}, std::move(data)});
}

std::optional<News> Newsroom::Queue::pop() {
  std::optional<News> first = take_front(news);
  if (first) weight -= weight_of(first->data);
  return first;
}

std::optional<News> Newsroom::take() {
  return urgent_.news.empty() ? ordinary_.pop() : urgent_.pop();
}

void Newsroom::collect() {
  do {
    while (auto event = endpoint_.next_event()) on_event(*std::move(event));
    // Those that had to stop go to the back, so that no peer starves.
    std::optional<std::size_t> first_starved;
    for (std::size_t left = unread_.size(); left > 0; --left) {
      const LinkId link = *take_front(unread_);
      const bool had_room = has_room(ordinary_);
      if (read(link)) continue;
      if (!had_room && !first_starved) first_starved = unread_.size();
      unread_.push_back(link);
    }
    std::ranges::rotate(unread_,
                        unread_.begin() + static_cast<std::ptrdiff_t>(first_starved.value_or(0)));
  } while (endpoint_.has_events());
}

void Newsroom::on_event(Event event) {
  using enum Event::Kind;
  switch (event.kind) {
    case opened:
      peers_.insert(event.link);
      if (is_closing_) endpoint_.close(io::instant(), event.link);
      return urgent_.push(News::Kind::connected, event.link, {});
    case readable:
      if (std::ranges::count(unread_, event.link) == 0) unread_.push_back(event.link);
      return;
    case lane_down:
    case lane_up:
      if (urgent_.weight >= kMostWeight) return;
      return urgent_.push(event.kind == lane_up ? News::Kind::lane_up : News::Kind::lane_down,
                          event.link, std::move(event.fault.detail));
    case interrupted:
      return on_interrupted(event.link, event.fault.detail);
    case resumed:
      outages_.erase(event.link);
      return;
    case closed:
      outages_.erase(event.link);
      peers_.erase(event.link);
      return ordinary_.push(News::Kind::closed, event.link, {});
    case lost:
      outages_.erase(event.link);
      peers_.erase(event.link);
      has_unheard_loss_ = is_closing_;
      return ordinary_.push(News::Kind::lost, event.link, std::move(event.fault.detail));
  }
}

// The first word of an outage repeats the last lane's failure. Later ones say why it goes on.
void Newsroom::on_interrupted(LinkId link, const std::string& why) {
  if (!peers_.contains(link) || urgent_.weight >= kMostWeight) return;
  const auto [outage, is_new] = outages_.try_emplace(link);
  if (is_new || std::exchange(outage->second, why) == why) return;
  urgent_.push(News::Kind::lane_down, link, "no lane can be built: " + why);
}

bool Newsroom::has_room(const Queue& queue) const {
  return is_closing_ || queue.weight < kMostWeight;
}

bool Newsroom::read(LinkId link) {
  while (true) {
    if (!has_room(urgent_)) return false;
    std::optional<std::string> message = endpoint_.receive_urgent(link);
    if (!message) break;
    if (!is_closing_) urgent_.push(News::Kind::message, link, *std::move(message));
  }
  for (const Instant now = io::instant(); has_room(ordinary_);) {
    std::optional<std::string> message = endpoint_.receive(now, link);
    if (!message) return true;
    if (!is_closing_) ordinary_.push(News::Kind::message, link, *std::move(message));
  }
  return false;
}

void Newsroom::abandon() {
  while (!peers_.empty()) {
    const LinkId link = *peers_.begin();
    endpoint_.abort(link);
    on_event({Event::Kind::lost, link, {}, {{}, "the close ran out of time"}});
  }
}

void Newsroom::close() {
  if (std::exchange(is_closing_, true)) return;
  has_unheard_loss_ = std::ranges::count(ordinary_.news, News::Kind::lost, &News::kind) > 0;
  for (const LinkId link : peers_) endpoint_.close(io::instant(), link);
}

}  // namespace towline::link
