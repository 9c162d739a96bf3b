#include "app/dashboard/web_dashboard.hpp"

#include <algorithm>
#include <csignal>
#include <deque>

#include "app/dashboard/web_page.hpp"
#include "base/containers.hpp"
#include "base/limits.hpp"
#include "base/text.hpp"
#include "io/address.hpp"
#include "io/log.hpp"
#include "io/system.hpp"
#include "io/tcp.hpp"

namespace towline::app {
namespace {

constexpr std::size_t kTokenBytes = 16;

std::string_view value_in(const HttpHead& head, const std::string& name) {
  const std::string* value = find_in(head.query, name);
  return value != nullptr ? std::string_view{*value} : "";
}

// Its time does not tell how much of a guess was right.
bool is_same_secret(std::string_view guess, std::string_view secret) {
  unsigned difference = guess.size() == secret.size() ? 0 : 1;
  for (std::size_t at = 0; at < std::min(guess.size(), secret.size()); ++at) {
    difference |= static_cast<unsigned>(guess[at] ^ secret[at]);
  }
  return difference == 0;
}

// A site can point its own name at our address, and its script would then be let in by the browser.
// Any port will do, since a tunnel has its own.
bool names_us(const WebRequest& request) {
  const std::string& host = request.head.host;
  if (const auto ip = io::parse_ip(host)) return ip->is_loopback() || *ip == request.reached_at;
  return host == "localhost" || host == in_lower_case(io::hostname());
}

struct Inquiry {
  VisitId visit{};
  Route route;
  pb::Survey survey;
};

Result<Inquiry> parse_inquiry(const WebRequest& request) {
  Inquiry inquiry{request.id};
  for (std::size_t at = 0; at < kTabNames.size(); ++at) {
    if (in_lower_case(kTabNames.at(at)) == value_in(request.head, "tab")) {
      inquiry.route.tab = static_cast<Tab>(at);
    }
  }
  const std::string_view subject = value_in(request.head, "open");
  if (!subject.empty()) inquiry.route.subject = TRY(parse_subject(subject));
  inquiry.survey = survey_for(inquiry.route);
  inquiry.survey.set_with_timeline(inquiry.route.shows(Tab::workers));
  const std::chrono::seconds span{parse_uint(value_in(request.head, "span")).value_or(0)};
  inquiry.survey.set_span(std::min<Duration>(span, limits::kDuration).count());
  return inquiry;
}

class WebDashboard {
 public:
  WebDashboard(io::EventLoop& loop, Source& source, io::Fd listener, std::string token)
      : source_(source),
        token_(std::move(token)),
        web_(loop, std::move(listener), std::bind_front(&WebDashboard::reply_to, this)),
        outputs_(loop, [] {}) {}

  void run(const std::function<bool()>& is_wanted) {
    while (is_wanted()) {
      const Deadline next_sweep = web_.sweep(io::instant());
      if (inquiries_.empty()) {
        source_.wait(next_sweep);
        continue;
      }
      const Inquiry inquiry = inquiries_.front();
      const Surveyed panorama = source_.survey(inquiry.survey, is_wanted);
      // All who wait get that answer, or each would sit out the outage in turn.
      const bool is_outage = !panorama && panorama.error().is_outage;
      do {
        web_.answer(inquiries_.front().visit, reply_with(inquiry.route, panorama));
        inquiries_.pop_front();
      } while (is_outage && !inquiries_.empty());
    }
  }

 private:
  std::optional<WebReply> reply_to(const WebRequest& request) {
    if (!names_us(request)) {
      return WebReply{http::kForbidden,
                      "This dashboard does not go by that host name. Use the address that `towline "
                      "dashboard --web` printed, or localhost through a tunnel.\n"};
    }
    if (!is_same_secret(value_in(request.head, "token"), token_)) {
      return WebReply{http::kForbidden,
                      "The token is missing or out of date. Use the whole address that `towline "
                      "dashboard --web` printed.\n"};
    }
    const std::vector<std::string>& path = request.head.path;
    if (path == std::vector<std::string>{""}) {
      return WebReply{http::kOk, web_page(), "text/html; charset=utf-8",
                      "X-Frame-Options: DENY\r\n"};
    }
    if (path != std::vector<std::string>{"data"}) {
      return WebReply{http::kNotFound, "No such page.\n"};
    }
    Result<Inquiry> inquiry = parse_inquiry(request);
    if (!inquiry) return WebReply{http::kNotFound, printable(inquiry.error().message)};
    if (inquiries_.size() >= limits::kVisitors) {
      return WebReply{http::kBusy, "too many are watching"};
    }
    inquiries_.push_back(*std::move(inquiry));
    return std::nullopt;
  }

  WebReply reply_with(const Route& route, const Surveyed& panorama) {
    if (!panorama) {
      return {panorama.error().is_outage ? http::kBusy : http::kNotFound,
              printable(panorama.error().message)};
    }
    return {http::kOk, page_data(page_for(route, *panorama, outputs_), *panorama),
            "application/json"};
  }

  Source& source_;
  std::string token_;
  WebServer web_;
  Outputs outputs_;
  std::deque<Inquiry> inquiries_;
};

}  // namespace

Result<> serve_to_browsers(io::EventLoop& loop, Source& source, WebAddress address,
                           const std::function<Result<>(const std::string&)>& announce) {
  Result<io::Listener> listener = io::listen_at(address.ip, address.port);
  if (!listener) return fail("{}; choose another --port or --address", listener.error().message);
  address.port = listener->port;
  const auto is_over = std::make_shared<bool>();  // The loop outlasts us.
  loop.on_signals({SIGINT, SIGTERM, SIGHUP}, [is_over](int /*signal*/) { *is_over = true; });
  const std::string token = to_hex(io::random_bytes(kTokenBytes));
  WebDashboard dashboard{loop, source, std::move(listener->socket), token};
  TRY(announce(fmt::format("{}/?token={}", url_of(address), token)));
  io::log_from(Level::error);  // Or each look at a damaged stream would warn again.
  dashboard.run([&] { return !*is_over; });
  return {};
}

}  // namespace towline::app
