// Turns an endpoint's events into news, and holds a bounded amount of it for the program.
#pragma once

#include <deque>
#include <map>
#include <optional>
#include <set>

#include "link/protocol/endpoint.hpp"
#include "towline/link.hpp"

namespace towline::link {

class Newsroom {
 public:
  explicit Newsroom(Endpoint& endpoint) : endpoint_(endpoint) {}

  void add_peer(LinkId link) { peers_.insert(link); }
  void collect();
  [[nodiscard]] bool has_news() const { return !urgent_.news.empty() || !ordinary_.news.empty(); }
  std::optional<News> take();

  // Closes every link, also those that open later, and drops the messages that still come.
  void close();
  [[nodiscard]] bool is_closing() const { return is_closing_; }
  // Loses the peers that are left.
  void abandon();
  // A peer was lost during the close, or the news of that had not been taken before it.
  [[nodiscard]] bool has_unheard_loss() const { return has_unheard_loss_; }

 private:
  struct Queue {
    std::deque<News> news;
    std::size_t weight = 0;

    void push(News::Kind kind, LinkId link, std::string data);
    std::optional<News> pop();
  };

  void on_event(Event event);
  void on_interrupted(LinkId link, const std::string& why);
  [[nodiscard]] bool has_room(const Queue& queue) const;
  // True once the link has no more.
  bool read(LinkId link);

  Endpoint& endpoint_;
  std::set<LinkId> peers_;
  std::map<LinkId, std::string> outages_;  // With the reason that was last told.
  std::deque<LinkId> unread_;
  Queue urgent_;    // With the news of lanes and of new peers.
  Queue ordinary_;  // With the last news of peers.
  bool is_closing_ = false;
  bool has_unheard_loss_ = false;
};

}  // namespace towline::link
