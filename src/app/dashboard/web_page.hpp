// The web page, and the data that its script draws.
#pragma once

#include "app/dashboard/pages.hpp"

namespace towline::app {

// JSON that may stand inside HTML.
std::string page_data(const Page& page, const pb::Panorama& panorama);

// All in one piece, with a policy that lets it load nothing else. Without `data`, it asks for that.
std::string web_page(std::string_view data = {});

}  // namespace towline::app
