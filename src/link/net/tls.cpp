#include "link/net/tls.hpp"

#include <openssl/err.h>
#include <openssl/ssl.h>

#include <array>

#include "base/check.hpp"

namespace towline::link {
namespace {

const unsigned char* as_bytes(const std::string& text) {
  return reinterpret_cast<const unsigned char*>(text.data());
}

const Credential& credential_of(const SSL* ssl) {
  return *static_cast<const Credential*>(SSL_get_app_data(ssl));
}

SSL_SESSION* make_session(SSL* ssl) {
  constexpr std::array<unsigned char, 2> kAes128GcmSha256{0x13, 0x01};
  const std::string& key = credential_of(ssl).key;
  SSL_SESSION* session = SSL_SESSION_new();
  TOWLINE_CHECK(
      session != nullptr && SSL_SESSION_set1_master_key(session, as_bytes(key), key.size()) == 1 &&
      SSL_SESSION_set_cipher(session, SSL_CIPHER_find(ssl, kAes128GcmSha256.data())) == 1 &&
      SSL_SESSION_set_protocol_version(session, TLS1_3_VERSION) == 1);
  return session;
}

int offer_key(SSL* ssl, const EVP_MD* /*digest*/, const unsigned char** identity, std::size_t* size,
              SSL_SESSION** session) {
  *identity = as_bytes(credential_of(ssl).identity);
  *size = credential_of(ssl).identity.size();
  *session = make_session(ssl);
  return 1;
}

int find_key(SSL* ssl, const unsigned char* identity, std::size_t size, SSL_SESSION** session) {
  const std::string_view offered{reinterpret_cast<const char*>(identity), size};
  *session = offered == credential_of(ssl).identity ? make_session(ssl) : nullptr;
  return 1;
}

SSL_CTX* make_context() {
  SSL_CTX* context = SSL_CTX_new(TLS_method());
  // The suite must match the key's hash, or the right key fails like a wrong one. Some systems
  // prefer P-384, which is ten times slower than X25519.
  TOWLINE_CHECK(context != nullptr && SSL_CTX_set_min_proto_version(context, TLS1_3_VERSION) == 1 &&
                SSL_CTX_set_ciphersuites(context, "TLS_AES_128_GCM_SHA256") == 1);
  if (SSL_CTX_set1_groups_list(context, "X25519:P-256") != 1) ERR_clear_error();
  SSL_CTX_set_num_tickets(context, 0);
  SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
  SSL_CTX_set_mode(context, SSL_MODE_RELEASE_BUFFERS);
  SSL_CTX_set_psk_use_session_callback(context, offer_key);
  SSL_CTX_set_psk_find_session_callback(context, find_key);
  return context;
}

}  // namespace

Tls::Tls(Side side, Credential credential) : credential_(std::move(credential)) {
  static SSL_CTX* const context = make_context();
  ssl_ = SSL_new(context);
  TOWLINE_CHECK(ssl_ != nullptr);
  SSL_set_app_data(ssl_, &credential_);
  SSL_set_bio(ssl_, BIO_new(BIO_s_mem()), BIO_new(BIO_s_mem()));
  if (side == Side::dialer) {
    // With no trusted roots, this refuses any server that shows a certificate in place of the key.
    SSL_set_verify(ssl_, SSL_VERIFY_PEER, nullptr);
    SSL_set_connect_state(ssl_);
  } else {
    SSL_set_accept_state(ssl_);
  }
}

Tls::~Tls() { SSL_free(ssl_); }

std::expected<void, Fault> Tls::decrypt(std::string_view wire, std::string& plain) {
  ERR_clear_error();
  if (!wire.empty()) BIO_write(SSL_get_rbio(ssl_), wire.data(), static_cast<int>(wire.size()));
  int result = is_established_ ? 1 : SSL_do_handshake(ssl_);
  if (result == 1 && SSL_session_reused(ssl_) != 1) {
    return std::unexpected(Fault{Fault::Kind::wrong_key, "it does not hold the key"});
  }
  is_established_ = result == 1;

  std::array<char, SSL3_RT_MAX_PLAIN_LENGTH> record;
  while (result > 0) {
    result = SSL_read(ssl_, record.data(), record.size());
    if (result > 0) plain.append(record.data(), static_cast<std::size_t>(result));
  }
  if (SSL_get_error(ssl_, result) == SSL_ERROR_WANT_READ) return {};
  return std::unexpected(explain_failure());
}

void Tls::encrypt(std::string_view plain) {
  std::size_t written = 0;
  TOWLINE_CHECK(SSL_write_ex(ssl_, plain.data(), plain.size(), &written) == 1);
}

void Tls::take_for_wire(std::string& wire) {
  const std::size_t pending = BIO_ctrl_pending(SSL_get_wbio(ssl_));
  if (pending == 0) return;
  wire.resize(wire.size() + pending);
  BIO_read(SSL_get_wbio(ssl_), &wire[wire.size() - pending], static_cast<int>(pending));
}

Fault Tls::explain_failure() const {
  if (is_established_) return {Fault::Kind::broken, "its data was corrupt"};
  switch (ERR_GET_REASON(ERR_peek_error())) {
    case SSL_R_SSLV3_ALERT_ILLEGAL_PARAMETER:
    case SSL_R_TLSV1_ALERT_DECRYPT_ERROR:
      return {Fault::Kind::wrong_key, "it rejected our key"};
    case SSL_R_SSLV3_ALERT_HANDSHAKE_FAILURE:
      return {Fault::Kind::wrong_key, "it takes no key for our role on this port"};
    case SSL_R_CERTIFICATE_VERIFY_FAILED:
      return {Fault::Kind::wrong_key, "it does not hold the key"};
    default:
      return {Fault::Kind::incompatible, "it speaks another protocol"};
  }
}

}  // namespace towline::link
