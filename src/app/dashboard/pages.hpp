// The pages that both dashboards have, and the one that a report is.
#pragma once

#include <array>

#include "app/dashboard/outputs.hpp"
#include "app/dashboard/sheet.hpp"
#include "survey.pb.h"

namespace towline::app {

enum class Tab : std::uint8_t { overview, jobs, workers, gpus, queues, failures };
inline constexpr auto kTabNames =
    std::to_array<std::string_view>({"Overview", "Jobs", "Workers", "GPUs", "Queues", "Failures"});

struct Route {
  Tab tab = Tab::overview;
  Subject subject;  // If there is one, the page is about that.

  [[nodiscard]] bool shows(Tab some) const { return tab == some && subject.job == 0; }
  bool operator==(const Route&) const = default;
};

struct Page {
  std::vector<Figure> figures;
  std::vector<Sheet> sheets;
};

// "3" or "3.17".
Result<Subject> parse_subject(std::string_view text);

pb::Survey survey_for(const Route& route);
// `panorama` is the answer to that survey.
Page page_for(const Route& route, const pb::Panorama& panorama, Outputs& outputs);
Page report_page(const pb::Panorama& panorama);

}  // namespace towline::app
