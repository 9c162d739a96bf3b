#include "host/ec2/replies.hpp"

#include <charconv>
#include <pugixml.hpp>

#include "base/result.hpp"
#include "base/text.hpp"

namespace towline::host {
namespace {

using core::CloudAnswer;
using core::CloudFault;
using Element = pugi::xml_node;

constexpr std::size_t kMostMessageBytes = 2000;

std::string value_at(Element element, const char* path) {
  return element.first_element_by_path(path).child_value();
}

auto items_of(Element element, const char* list) { return element.child(list).children("item"); }

// A proxy's page, or half a reply, must not read as a list with nothing in it.
CloudResult<Element> open_reply(pugi::xml_document& document, const std::string& action,
                                const std::string& body) {
  const bool is_whole = document.load_buffer(body.data(), body.size());
  const Element root = document.child((action + "Response").c_str());
  if (is_whole && !root.empty()) return root;
  return std::unexpected(CloudFault{std::string{CloudFault::kNoReply},
                                    fmt::format("the reply to {} cannot be read", action), 200});
}

pb::Instance::Phase phase_named(std::string_view name) {
  if (name == "running") return pb::Instance::RUNNING;
  if (name == "stopping" || name == "stopped") return pb::Instance::STOPPED;
  if (name == "shutting-down") return pb::Instance::SHUTTING_DOWN;
  if (name == "terminated") return pb::Instance::TERMINATED;
  return pb::Instance::PENDING;  // It exists, and nothing more is known.
}

pb::Market market_in(Element element) {
  pb::Market market;
  market.set_instance_type(value_at(element, "instanceType"));
  market.set_subnet(value_at(element, "subnetId"));
  return market;
}

void add_instances(Element parent, CloudAnswer& answer) {
  for (const Element item : items_of(parent, "instancesSet")) {
    core::InstanceReport report{.id = value_at(item, "instanceId"),
                                .phase = phase_named(value_at(item, "instanceState/name") +
                                                     value_at(item, "currentState/name")),
                                .market = market_in(item),
                                .address = value_at(item, "privateIpAddress"),
                                .reason = value_at(item, "stateReason/code")};
    for (const Element tag : items_of(item, "tagSet")) {
      const std::string key = value_at(tag, "key");
      const std::string value = value_at(tag, "value");
      if (key == core::kOwnerTag) report.owner = value;
      if (key != core::kOrderTag) continue;
      std::from_chars(value.data(), value.data() + value.size(), report.token, 16);
    }
    if (!report.id.empty()) answer.instances.push_back(std::move(report));
  }
}

void add_fleet(Element root, CloudAnswer& answer) {
  const auto market_of = [](Element item) {
    return market_in(item.first_element_by_path("launchTemplateAndOverrides/overrides"));
  };
  for (const Element item : items_of(root, "fleetInstanceSet")) {
    pb::Market market = market_of(item);
    market.MergeFrom(market_in(item));
    for (const Element id : items_of(item, "instanceIds")) {
      if (id.text().empty()) continue;
      answer.instances.push_back({.id = id.child_value(), .market = market});
    }
  }
  for (const Element item : items_of(root, "errorSet")) {
    answer.faults.push_back({value_at(item, "errorCode"),
                             std::string{head(value_at(item, "errorMessage"), kMostMessageBytes)},
                             200, market_of(item)});
  }
}

void add_health(Element root, CloudAnswer& answer) {
  for (const Element item : items_of(root, "instanceStatusSet")) {
    core::HealthReport report{value_at(item, "instanceId"), value_at(item, "instanceStatus/status"),
                              value_at(item, "systemStatus/status")};
    for (const Element event : items_of(item, "eventsSet")) {
      report.events.push_back({value_at(event, "code"), value_at(event, "description")});
    }
    if (!report.id.empty()) answer.health.push_back(std::move(report));
  }
}

TemplateVersion version_in(Element item) {
  const Element data = item.child("launchTemplateData");
  return {parse_uint(value_at(item, "versionNumber")).value_or(0),
          value_at(item, "defaultVersion") == "true",
          value_at(item, "versionDescription"),
          value_at(data, "imageId"),
          value_at(data, "instanceType"),
          value_at(data, "userData"),
          value_at(data, "instanceInitiatedShutdownBehavior") == "terminate",
          !data.first_element_by_path("networkInterfaceSet/item").empty()};
}

}  // namespace

CloudFault parse_fault(const HttpReply& reply) {
  pugi::xml_document document;
  document.load_buffer(reply.body.data(), reply.body.size());
  const Element root = document.document_element();
  Element error = root.first_element_by_path("Errors/Error");
  if (error.empty()) error = root.child("Error");  // As STS has it.
  if (value_at(error, "Code").empty()) {
    return {std::string{CloudFault::kNoReply},
            fmt::format("HTTP {} came back, and not in AWS's words", reply.status), reply.status};
  }
  return {std::string{head(value_at(error, "Code"), kMostMessageBytes)},
          std::string{head(value_at(error, "Message"), kMostMessageBytes)}, reply.status};
}

CloudResult<CloudAnswer> parse_answer(const std::string& action, const std::string& body) {
  pugi::xml_document document;
  const Element root = TRY(open_reply(document, action, body));
  CloudAnswer answer{.next_page = value_at(root, "nextToken")};
  add_instances(root, answer);
  for (const Element reservation : items_of(root, "reservationSet")) {
    add_instances(reservation, answer);
  }
  add_fleet(root, answer);
  add_health(root, answer);
  return answer;
}

CloudResult<TemplateVersions> parse_versions(const std::string& action, const std::string& body) {
  pugi::xml_document document;
  const Element root = TRY(open_reply(document, action, body));
  TemplateVersions page{.next_page = value_at(root, "nextToken")};
  for (const Element item : items_of(root, "launchTemplateVersionSet")) {
    page.versions.push_back(version_in(item));
  }
  for (const Element made : root.children("launchTemplateVersion")) {
    page.versions.push_back(version_in(made));
  }
  return page;
}

CloudResult<Architectures> parse_architectures(const std::string& action, const std::string& body) {
  pugi::xml_document document;
  const Element root = TRY(open_reply(document, action, body));
  Architectures found;
  for (const Element image : items_of(root, "imagesSet")) {
    found[value_at(image, "imageId")] = {value_at(image, "architecture")};
  }
  for (const Element type : items_of(root, "instanceTypeSet")) {
    std::vector<std::string>& suited = found[value_at(type, "instanceType")];
    for (const Element each : items_of(type.child("processorInfo"), "supportedArchitectures")) {
      suited.emplace_back(each.child_value());
    }
  }
  return found;
}

CloudResult<RoleKeys> parse_role_keys(const std::string& action, const std::string& body) {
  pugi::xml_document document;
  const Element keys = TRY(open_reply(document, action, body))
                           .child((action + "Result").c_str())
                           .child("Credentials");
  return RoleKeys{value_at(keys, "AccessKeyId"), value_at(keys, "SecretAccessKey"),
                  value_at(keys, "SessionToken"), value_at(keys, "Expiration")};
}

}  // namespace towline::host
