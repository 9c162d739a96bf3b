#include "app/dashboard/web_page.hpp"

#include <cmath>
#include <nlohmann/json.hpp>

#include "app/dashboard/listings.hpp"
#include "app/dashboard/web_files.hpp"
#include "base/histogram.hpp"
#include "base/ids.hpp"
#include "base/text.hpp"
#include "io/system.hpp"

namespace towline::app {
namespace {

using Json = nlohmann::json;

// In the order of their enums. They are classes in the style sheet.
constexpr auto kToneNames =
    std::to_array({"plain", "faint", "good", "busy", "waiting", "warning", "bad", "odd"});
constexpr auto kFitNames = std::to_array({"left", "right", "clipped", "wrapped", "verbatim"});

// As JavaScript counts.
std::int64_t in_ms(std::int64_t ns) { return Duration{ns} / 1ms; }

Json json_of(const google::protobuf::RepeatedField<float>& values) {
  Json list = Json::array();
  for (const double value : values) {
    list.push_back(value == 0 ? Json(0) : Json(std::round(value * 100) / 100));
  }
  return list;
}

Json json_of(const Cell& cell) {
  Json json{{"text", printable(cell.text)}};
  if (cell.tone != Tone::plain) json["tone"] = kToneNames.at(raw(cell.tone));
  if (cell.time != 0) json["time"] = in_ms(cell.time);
  for (const Share& share : cell.bar) {
    json["bar"].push_back({{"tone", kToneNames.at(raw(share.tone))},
                           {"fraction", share.fraction},
                           {"isPale", share.is_pale}});
  }
  return json;
}

Json json_of(const Sheet& sheet) {
  Json json{{"title", sheet.title},
            {"note", printable(sheet.note)},
            {"ifEmpty", printable(sheet.if_empty)},
            {"rows", Json::array()}};
  for (const Column& column : sheet.columns) {
    json["columns"].push_back({{"heading", column.heading},
                               {"fit", kFitNames.at(raw(column.fit))},
                               {"isLink", column.names_subject}});
  }
  for (const auto& [cells, opens] : sheet.rows) {
    Json& row = json["rows"].emplace_back();
    for (const Cell& cell : cells) row["cells"].push_back(json_of(cell));
    if (opens.job != 0) {
      row["opens"] =
          std::to_string(opens.job) + (opens.task ? fmt::format(".{}", *opens.task) : "");
    }
  }
  return json;
}

Json json_of(const pb::Plot& plot) {
  return {{"cpus", json_of(plot.cpus())},
          {"finished", json_of(plot.finished())},
          {"failed", json_of(plot.failed())},
          {"jobs", plot.jobs()}};
}

Json json_of(const pb::Charts& charts) {
  Json json{
      {"from", in_ms(charts.from())},
      {"to", in_ms(charts.to())},
      {"step", in_ms(charts.step())},
      {"busy", json_of(charts.busy())},
      {"offered", json_of(charts.offered().cpus())},
      {"durations",
       {{"finished", charts.durations().finished()}, {"failed", charts.durations().failed()}}},
      {"workers", charts.workers()},
      {"timeline", Json::array()}};
  for (const Duration bound : Histogram::kBounds) {
    json["durations"]["bounds"].push_back(1000 * to_seconds(bound));
  }
  for (const pb::Charts::Lane& lane : charts.timeline()) {
    json["timeline"].push_back({{"worker", lane.worker()},
                                {"host", printable(lane.host())},
                                {"cpus", lane.cpus()},
                                {"joined", in_ms(lane.joined_at())},
                                {"left", in_ms(lane.left_at())},
                                {"busy", json_of(lane.busy())}});
  }
  return json;
}

Json json_of(const pb::Panorama::CardDay& day) {
  Json json{{"name", printable(day.past().host() + " " + day.past().card())},
            {"tenures", Json::array()},
            {"openings", Json::array()}};
  for (const pb::Tenure& tenure : day.past().tenures()) {
    json["tenures"].push_back(
        {{"job", tenure.job()},
         {"who", printable(name_holder(tenure.job(), tenure.is_lease(), tenure.name()))},
         {"since", in_ms(tenure.since())},
         {"until", in_ms(tenure.until())}});
  }
  for (const pb::Panorama::Opening& opening : day.openings()) {
    Json edges = Json::array();
    for (const std::int64_t edge : opening.edges()) edges.push_back(in_ms(edge));
    json["openings"].push_back(
        {{"job", opening.job()},
         {"who",
          printable(name_holder(opening.job(), opening.who().is_lease(), opening.who().name()))},
         {"window", printable(opening.window())},
         {"edges", std::move(edges)}});
  }
  return json;
}

}  // namespace

std::string page_data(const Page& page, const pb::Panorama& panorama) {
  Json json{{"run", printable(panorama.server_uid())},
            {"isLive", panorama.is_live()},
            {"now", in_ms(panorama.taken_at())},
            {"trouble", printable(panorama.census().trouble())},
            {"charts", json_of(panorama.charts())},
            {"cardsFrom", in_ms(panorama.card_days_from())},
            {"cardsTo", in_ms(panorama.card_days_to())},
            {"jobNames", Json::object()}};
  for (const char* list : {"figures", "sheets", "cards"}) json[list] = Json::array();
  for (const Figure& figure : page.figures) {
    json["figures"].push_back({{"label", figure.label},
                               {"value", figure.value},
                               {"note", figure.note},
                               {"tone", kToneNames.at(raw(figure.tone))}});
  }
  for (const Sheet& sheet : page.sheets) json["sheets"].push_back(json_of(sheet));
  for (const pb::Panorama::CardDay& day : panorama.card_days()) {
    json["cards"].push_back(json_of(day));
  }
  for (const pb::Panorama::Job& job : panorama.jobs()) {
    json["jobNames"][std::to_string(job.info().id())] =
        printable(name_holder(job.info().id(), job.is_lease(), job.info().name()));
  }

  std::string data;
  for (const char letter : json.dump(-1, ' ', false, Json::error_handler_t::replace)) {
    data += letter == '<' ? "\\u003c" : std::string_view{&letter, 1};
  }
  return data;
}

std::string web_page(std::string_view data) {
  return fmt::format(fmt::runtime(kWebMarkup), fmt::arg("nonce", to_hex(io::random_bytes(16))),
                     fmt::arg("style", kWebStyle), fmt::arg("script", kWebScript),
                     fmt::arg("data", data));
}

}  // namespace towline::app
