#include "link/net/tls.hpp"

#include <openssl/err.h>
#include <openssl/ssl.h>

#include <array>
#include <utility>

#include "base/check.hpp"

namespace towline::link {
namespace {

// As ALPN writes a list of one. The handshake protects the choice.
constexpr std::string_view kPlainOffer = "\x0dtowline-plain";

const unsigned char* as_bytes(std::string_view text) {
  return reinterpret_cast<const unsigned char*>(text.data());
}

std::string_view as_text(const unsigned char* bytes, std::size_t size) {
  return {reinterpret_cast<const char*>(bytes), size};
}

SSL_SESSION* make_session(SSL* ssl, const std::string& key) {
  constexpr std::array<unsigned char, 2> kAes128GcmSha256{0x13, 0x01};
  SSL_SESSION* session = SSL_SESSION_new();
  TOWLINE_CHECK(
      session != nullptr && SSL_SESSION_set1_master_key(session, as_bytes(key), key.size()) == 1 &&
      SSL_SESSION_set_cipher(session, SSL_CIPHER_find(ssl, kAes128GcmSha256.data())) == 1 &&
      SSL_SESSION_set_protocol_version(session, TLS1_3_VERSION) == 1);
  return session;
}

}  // namespace

struct TlsCallbacks {
  static const Tls& owner(const SSL* ssl) {
    return *static_cast<const Tls*>(SSL_get_app_data(ssl));
  }

  static int offer_key(SSL* ssl, const EVP_MD* /*digest*/, const unsigned char** identity,
                       std::size_t* size, SSL_SESSION** session) {
    const Credential& credential = owner(ssl).credential_;
    *identity = as_bytes(credential.identity);
    *size = credential.identity.size();
    *session = make_session(ssl, credential.key);
    return 1;
  }

  static int find_key(SSL* ssl, const unsigned char* identity, std::size_t size,
                      SSL_SESSION** session) {
    const auto key = owner(ssl).find_key_(as_text(identity, size));
    *session = key ? make_session(ssl, *key) : nullptr;
    return 1;
  }

  static int choose_protocol(SSL* ssl, const unsigned char** chosen, unsigned char* chosen_size,
                             const unsigned char* offer, unsigned size, void* /*argument*/) {
    if (owner(ssl).plain_ == Plain::refused || as_text(offer, size) != kPlainOffer) {
      return SSL_TLSEXT_ERR_NOACK;
    }
    *chosen = offer + 1;
    *chosen_size = *offer;
    return SSL_TLSEXT_ERR_OK;
  }

  static int read_wire(BIO* wire, char* bytes, std::size_t room, std::size_t* size) {
    std::string_view& unread = static_cast<Tls*>(BIO_get_data(wire))->from_wire_;
    *size = unread.copy(bytes, room);
    unread.remove_prefix(*size);
    BIO_clear_retry_flags(wire);
    if (*size == 0) BIO_set_retry_read(wire);
    return *size > 0 ? 1 : 0;
  }

  static int write_wire(BIO* wire, const char* bytes, std::size_t size, std::size_t* written) {
    static_cast<Tls*>(BIO_get_data(wire))->for_wire_.append(bytes, size);
    *written = size;
    return 1;
  }

  // OpenSSL's own memory BIO would keep the room of its largest burst for as long as it lives.
  static BIO_METHOD* make_wire_method() {
    BIO_METHOD* method = BIO_meth_new(BIO_TYPE_SOURCE_SINK, "wire");
    TOWLINE_CHECK(method != nullptr);
    BIO_meth_set_read_ex(method, read_wire);
    BIO_meth_set_write_ex(method, write_wire);
    BIO_meth_set_ctrl(
        method, [](BIO*, int order, auto, void*) { return order == BIO_CTRL_FLUSH ? 1L : 0L; });
    return method;
  }

  static BIO* make_wire(Tls& tls) {
    static const BIO_METHOD* const method = make_wire_method();
    BIO* wire = BIO_new(method);
    TOWLINE_CHECK(wire != nullptr);
    BIO_set_data(wire, &tls);
    BIO_set_init(wire, 1);
    return wire;
  }

  static SSL_CTX* make_context() {
    // A thread may still be at work on a lane when the program exits.
    OPENSSL_init_ssl(OPENSSL_INIT_NO_ATEXIT, nullptr);
    SSL_CTX* context = SSL_CTX_new(TLS_method());
    // The suite must match the key's hash, or the right key fails like a wrong one. Some systems
    // prefer P-384, which is ten times slower than X25519.
    TOWLINE_CHECK(context != nullptr &&
                  SSL_CTX_set_min_proto_version(context, TLS1_3_VERSION) == 1 &&
                  SSL_CTX_set_ciphersuites(context, "TLS_AES_128_GCM_SHA256") == 1);
    if (SSL_CTX_set1_groups_list(context, "X25519:P-256") != 1) ERR_clear_error();
    SSL_CTX_set_num_tickets(context, 0);
    SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
    SSL_CTX_set_mode(context, SSL_MODE_RELEASE_BUFFERS);
    SSL_CTX_set_psk_use_session_callback(context, offer_key);
    SSL_CTX_set_psk_find_session_callback(context, find_key);
    SSL_CTX_set_alpn_select_cb(context, choose_protocol, nullptr);
    return context;
  }

  static SSL_CTX* context() {
    static SSL_CTX* const made = make_context();
    return made;
  }
};

void load_only_what_tls_needs() {
  OPENSSL_init_crypto(OPENSSL_INIT_NO_ATEXIT | OPENSSL_INIT_NO_ADD_ALL_CIPHERS |
                          OPENSSL_INIT_NO_ADD_ALL_DIGESTS | OPENSSL_INIT_NO_LOAD_CRYPTO_STRINGS,
                      nullptr);
}

void prepare_tls() { TlsCallbacks::context(); }

Tls::Tls(Plain plain) : plain_(plain), ssl_(SSL_new(TlsCallbacks::context())) {
  TOWLINE_CHECK(ssl_ != nullptr);
  SSL_set_app_data(ssl_, this);
  BIO* wire = TlsCallbacks::make_wire(*this);
  SSL_set_bio(ssl_, wire, wire);
}

Tls::Tls(Credential ours, Plain plain) : Tls(plain) {
  credential_ = std::move(ours);
  // With no trusted roots, this refuses any server that shows a certificate in place of the key.
  SSL_set_verify(ssl_, SSL_VERIFY_PEER, nullptr);
  if (plain == Plain::allowed) SSL_set_alpn_protos(ssl_, as_bytes(kPlainOffer), kPlainOffer.size());
  SSL_set_connect_state(ssl_);
}

Tls::Tls(KeyFinder find_key, Plain plain) : Tls(plain) {
  find_key_ = std::move(find_key);
  SSL_set_accept_state(ssl_);
}

Tls::~Tls() { SSL_free(ssl_); }

std::expected<void, Fault> Tls::decrypt(std::string_view wire, std::string& plain) {
  from_wire_ = wire;
  auto outcome = take_from_wire(plain);
  from_wire_ = {};
  return outcome;
}

std::expected<void, Fault> Tls::take_from_wire(std::string& plain) {
  ERR_clear_error();
  int result = is_established_ ? 1 : SSL_do_handshake(ssl_);
  if (result == 1 && !has_seen_key()) {
    return std::unexpected(Fault{Fault::Kind::wrong_key, "it does not hold the key"});
  }
  if (result == 1 && !is_established_) on_established(plain);
  if (is_plain_) return {};

  std::array<char, SSL3_RT_MAX_PLAIN_LENGTH> record;
  while (result > 0) {
    result = SSL_read(ssl_, record.data(), record.size());
    if (result > 0) plain.append(record.data(), static_cast<std::size_t>(result));
  }
  if (SSL_get_error(ssl_, result) == SSL_ERROR_WANT_READ) return {};
  return std::unexpected(explain_failure());
}

bool Tls::has_seen_key() const { return SSL_session_reused(ssl_) == 1; }

void Tls::on_established(std::string& plain) {
  const unsigned char* chosen = nullptr;
  unsigned size = 0;
  SSL_get0_alpn_selected(ssl_, &chosen, &size);
  is_established_ = true;
  is_plain_ = plain_ == Plain::allowed && size > 0;
  if (is_plain_) plain += from_wire_;
}

void Tls::encrypt(std::string_view plain) {
  std::size_t written = 0;
  TOWLINE_CHECK(SSL_write_ex(ssl_, plain.data(), plain.size(), &written) == 1);
}

void Tls::take_for_wire(std::string& wire) {
  std::string made = std::exchange(for_wire_, {});
  if (wire.empty()) return wire.swap(made);
  wire += made;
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
