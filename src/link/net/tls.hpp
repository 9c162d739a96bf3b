// TLS 1.3 with a pre-shared key, as a filter on bytes. Both ends prove that they hold the key.
#pragma once

#include <expected>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "link/protocol/types.hpp"

struct ssl_st;

namespace towline::link {

// The key for an identity that a dialer offers, if there is one.
using KeyFinder = std::function<std::optional<std::string>(std::string_view identity)>;

// If both ends allow it, what follows the handshake is plain text.
enum class Plain : bool { refused, allowed };

// Spares OpenSSL loading what TLS 1.3 does not use, which is a tenth of a short command's time. It
// holds for the whole process, so it is not for a library to call.
void load_only_what_tls_needs();

// Does what the first handshake would have to do, which takes longer than that handshake itself.
void prepare_tls();

class Tls {
 public:
  Tls(Credential ours, Plain plain);     // To dial.
  Tls(KeyFinder find_key, Plain plain);  // To accept.
  Tls(const Tls&) = delete;
  Tls& operator=(const Tls&) = delete;
  ~Tls();

  // Takes bytes from the wire, and appends the plain text in them. A dialer begins by giving none.
  // Whatever the result, there may be something to take for the wire: an alert, if nothing else.
  std::expected<void, Fault> decrypt(std::string_view wire, std::string& plain);
  // Requires is_established(), and not is_plain().
  void encrypt(std::string_view plain);
  void take_for_wire(std::string& wire);

  // The peer's first message was made with the key. That is no proof yet, since it can be replayed.
  [[nodiscard]] bool has_seen_key() const;
  [[nodiscard]] bool is_established() const { return is_established_; }
  // The handshake has ended, and with it this filter's work.
  [[nodiscard]] bool is_plain() const { return is_plain_; }

 private:
  friend struct TlsCallbacks;

  explicit Tls(Plain plain);
  std::expected<void, Fault> take_from_wire(std::string& plain);
  void on_established(std::string& plain);
  [[nodiscard]] Fault explain_failure() const;

  Credential credential_;
  KeyFinder find_key_;
  Plain plain_;
  ssl_st* ssl_;
  std::string_view from_wire_;  // Only during decrypt().
  std::string for_wire_;
  bool is_established_ = false;
  bool is_plain_ = false;
};

}  // namespace towline::link
