// The dashboard for a browser. It changes nothing, and answers only those who have its token.
//
//     GET /?token=T                                   the page
//     GET /data?token=T&tab=jobs&open=3.17&span=3600  what that draws; 503 during an outage
#pragma once

#include "app/dashboard/source.hpp"
#include "app/http/web_server.hpp"

namespace towline::app {

// Until a signal ends it. `announce` gets the URL.
Result<> serve_to_browsers(io::EventLoop& loop, Source& source, WebAddress address,
                           const std::function<Result<>(const std::string&)>& announce);

}  // namespace towline::app
