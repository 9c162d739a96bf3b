#include "host/ec2/http.hpp"

#include <curl/curl.h>
#include <dlfcn.h>
#include <openssl/evp.h>

#include <array>
#include <memory>

#include "base/limits.hpp"
#include "base/result.hpp"
#include "base/text.hpp"
#include "io/system.hpp"

namespace towline::host {
namespace {

constexpr long kConnectTimeoutMs = 10'000;
constexpr unsigned kOldestCurl = 0x07'56'00;  // 7.86 is the first to sign all our headers.

struct Curl {
  decltype(&curl_global_init) global_init = nullptr;
  decltype(&curl_version_info) version_info = nullptr;
  decltype(&curl_easy_init) init = nullptr;
  decltype(&curl_easy_cleanup) cleanup = nullptr;
  decltype(&curl_easy_setopt) set = nullptr;
  decltype(&curl_easy_getinfo) get = nullptr;
  decltype(&curl_easy_perform) perform = nullptr;
  decltype(&curl_easy_strerror) explain = nullptr;
  decltype(&curl_slist_append) append = nullptr;
  decltype(&curl_slist_free_all) free_list = nullptr;
  bool can_sign = false;
};

Result<Curl> load_curl() {
  void* library = ::dlopen("libcurl.so.4", RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) return fail("EC2 takes libcurl, so install it: {}", ::dlerror());
  bool has_all = true;
  const auto find = [&]<class Function>(Function& function, const char* name) {
    function = reinterpret_cast<Function>(::dlsym(library, name));
    has_all = has_all && function != nullptr;
  };
  Curl curl;
  find(curl.global_init, "curl_global_init");
  find(curl.version_info, "curl_version_info");
  find(curl.init, "curl_easy_init");
  find(curl.cleanup, "curl_easy_cleanup");
  find(curl.set, "curl_easy_setopt");
  find(curl.get, "curl_easy_getinfo");
  find(curl.perform, "curl_easy_perform");
  find(curl.explain, "curl_easy_strerror");
  find(curl.append, "curl_slist_append");
  find(curl.free_list, "curl_slist_free_all");
  if (!has_all || curl.global_init(CURL_GLOBAL_DEFAULT) != CURLE_OK) {
    return fail("libcurl.so.4 does not work; install it again");
  }
  // The program has told OpenSSL not to register these, and certificates are signed with them.
  for (const EVP_MD* digest : {EVP_sha256(), EVP_sha384(), EVP_sha512()}) EVP_add_digest(digest);
  curl.can_sign = curl.version_info(CURLVERSION_NOW)->version_num >= kOldestCurl;
  return curl;
}

std::size_t collect_body(char* bytes, std::size_t /*one*/, std::size_t size, void* into) {
  std::string& body = *static_cast<std::string*>(into);
  if (body.size() + size > limits::kCloudReplyBytes) return 0;
  body.append(bytes, size);
  return size;
}

// It is called between connecting and sending.
int note_connected(void* flag, char* /*ip*/, char* /*own_ip*/, int /*port*/, int /*own_port*/) {
  *static_cast<bool*>(flag) = true;
  return CURL_PREREQFUNC_OK;
}

void configure(const Curl& curl, CURL* handle, const HttpRequest& request) {
  curl.set(handle, CURLOPT_URL, request.url.c_str());
  curl.set(handle, CURLOPT_PROTOCOLS_STR, "http,https");
  curl.set(handle, CURLOPT_NOSIGNAL, 1L);
  // With HTTP/2, libcurl repeats a refused request by itself.
  curl.set(handle, CURLOPT_HTTP_VERSION, long{CURL_HTTP_VERSION_1_1});
  curl.set(handle, CURLOPT_USERAGENT, "towline");
  curl.set(handle, CURLOPT_CONNECTTIMEOUT_MS, kConnectTimeoutMs);
  curl.set(handle, CURLOPT_TIMEOUT_MS, std::max<long>(1, io::milliseconds_until(request.deadline)));
  if (!request.body.empty()) {
    curl.set(handle, CURLOPT_POSTFIELDS, request.body.c_str());
    curl.set(handle, CURLOPT_POSTFIELDSIZE, static_cast<long>(request.body.size()));
  }
  if (request.bypasses_proxies) curl.set(handle, CURLOPT_NOPROXY, "*");
  if (!request.trusted_roots.empty()) {
    curl.set(handle, CURLOPT_CAINFO, request.trusted_roots.c_str());
    curl.set(handle, CURLOPT_CAPATH, static_cast<const char*>(nullptr));
  }
  if (const auto& signer = request.signer) {
    const std::string scope = fmt::format("aws:amz:{}:{}", signer->region, signer->service);
    curl.set(handle, CURLOPT_AWS_SIGV4, scope.c_str());
    curl.set(handle, CURLOPT_USERNAME, signer->key_id.c_str());
    curl.set(handle, CURLOPT_PASSWORD, signer->secret.c_str());
  }
}

}  // namespace

std::optional<PlainUrl> parse_plain_url(std::string_view url) {
  constexpr std::string_view kScheme = "http://";
  if (!url.starts_with(kScheme)) return std::nullopt;
  url.remove_prefix(kScheme.size());
  const std::string_view authority = url.substr(0, url.find_first_of("/?#"));
  const std::size_t colon = authority.ends_with(']') ? std::string::npos : authority.rfind(':');
  const auto port = parse_uint(colon == std::string::npos ? "80" : authority.substr(colon + 1));
  std::string_view host = authority.substr(0, colon);
  if (host.starts_with('[') && host.ends_with(']')) host = host.substr(1, host.size() - 2);
  if (!port || *port > UINT16_MAX || authority.contains('@')) return std::nullopt;
  return PlainUrl{std::string{authority}, std::string{host}, static_cast<std::uint16_t>(*port),
                  std::string{url.substr(authority.size())}};
}

std::expected<HttpReply, HttpFailure> send_http(const HttpRequest& request) {
  static const Result<Curl> curl = load_curl();
  const auto unsent = [](std::string why) { return std::unexpected(HttpFailure{std::move(why)}); };
  if (!curl) return unsent(curl.error().message);
  if (request.signer && !curl->can_sign) return unsent("EC2 takes libcurl 7.86 or later");
  const std::unique_ptr<CURL, decltype(curl->cleanup)> handle{curl->init(), curl->cleanup};
  if (!handle) return unsent("libcurl has no room for a request");

  std::unique_ptr<curl_slist, decltype(curl->free_list)> headers{nullptr, curl->free_list};
  for (const std::string& header : request.headers) {
    if (header.find_first_of("\r\n") != std::string::npos) return unsent("a token has two lines");
    headers.reset(curl->append(headers.release(), header.c_str()));
  }
  HttpReply reply;
  std::array<char, CURL_ERROR_SIZE> detail{};
  bool has_connected = false;
  configure(*curl, handle.get(), request);
  curl->set(handle.get(), CURLOPT_HTTPHEADER, headers.get());
  curl->set(handle.get(), CURLOPT_ERRORBUFFER, detail.data());
  curl->set(handle.get(), CURLOPT_WRITEFUNCTION, collect_body);
  curl->set(handle.get(), CURLOPT_WRITEDATA, &reply.body);
  curl->set(handle.get(), CURLOPT_PREREQFUNCTION, note_connected);
  curl->set(handle.get(), CURLOPT_PREREQDATA, &has_connected);

  if (const CURLcode code = curl->perform(handle.get()); code != CURLE_OK) {
    const char* why = detail.front() != '\0' ? detail.data() : curl->explain(code);
    return std::unexpected(HttpFailure{fmt::format("{}: {}", request.url, why), has_connected});
  }
  long status = 0;
  curl->get(handle.get(), CURLINFO_RESPONSE_CODE, &status);
  reply.status = static_cast<int>(status);
  return reply;
}

}  // namespace towline::host
