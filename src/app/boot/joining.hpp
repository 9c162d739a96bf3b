// How an instance trades its join token for the worker's part of the access file.
//
// It sends kJoinRequest to the worker port, and TLS follows with the token as the pre-shared key.
// That key never opens a link. One message goes each way, and each ends with a zero byte:
//
//     INSTANCE-ID \n THE-HOST-THAT-IT-DIALED \n THE-PORT
//     granted \n ACCESS-FILE      or      later \n REASON      or      refused \n REASON
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "host/boot/join_token.hpp"
#include "host/store/access_file.hpp"
#include "link/net/tls.hpp"

namespace towline::app {

inline constexpr std::string_view kJoinRequest = "POST /join HTTP/1.1\r\n\r\n";

struct JoinTarget {
  std::vector<std::string> hosts;
  std::uint16_t port = 0;
  host::JoinToken token;
  Duration timeout{};
};

// The instance's side. It blocks, and gives the text of the access file.
Result<std::string> join_server(const JoinTarget& target, const std::string& instance);

// The server's side, as a filter on bytes.
class JoinDesk {
 public:
  using Judge = std::function<core::Admission(const core::JoinClaim&, std::string_view instance)>;

  // `access` has only the worker's door, and must outlive this.
  JoinDesk(const host::Access& access, Judge judge);

  // Appends what is to be sent. False once nothing more is to be said.
  bool on_bytes(std::string_view wire, std::string& reply);

 private:
  std::optional<std::string> key_for(std::string_view identity);
  [[nodiscard]] std::string answer(std::string_view request) const;

  const host::Access& access_;
  Judge judge_;
  link::Tls tls_;
  std::optional<core::JoinClaim> claim_;
  std::string request_;
};

}  // namespace towline::app
