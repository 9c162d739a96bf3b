// TLS 1.3 with a pre-shared key, as a filter on bytes. Both ends prove that they hold the key.
#pragma once

#include <expected>
#include <memory>
#include <string>
#include <string_view>

#include "link/protocol/types.hpp"

struct ssl_st;

namespace towline::link {

struct Credential {
  std::string identity;  // Sent in the clear.
  std::string key;       // 32 random bytes.
};

class Tls {
 public:
  enum class Side : std::uint8_t { dialer, acceptor };

  Tls(Side side, Credential credential);
  Tls(const Tls&) = delete;
  Tls& operator=(const Tls&) = delete;
  ~Tls();

  // Takes bytes from the wire, and appends the plain text in them. A dialer begins by giving none.
  // Whatever the result, there may be something to take for the wire: an alert, if nothing else.
  std::expected<void, Fault> decrypt(std::string_view wire, std::string& plain);
  // Requires is_established().
  void encrypt(std::string_view plain);
  void take_for_wire(std::string& wire);

  [[nodiscard]] bool is_established() const { return is_established_; }

 private:
  [[nodiscard]] Fault explain_failure() const;

  Credential credential_;
  ssl_st* ssl_;
  bool is_established_ = false;
};

}  // namespace towline::link
