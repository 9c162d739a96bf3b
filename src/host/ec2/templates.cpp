#include "host/ec2/templates.hpp"

#include <algorithm>
#include <span>

#include "base/limits.hpp"
#include "base/text.hpp"
#include "core/cloud/faults.hpp"
#include "host/ec2/requests.hpp"

namespace towline::host {
namespace {

constexpr std::string_view kDraftMark = "Temporary, for Towline's queue ";
constexpr std::size_t kMostVersionsDeleted = 200;  // EC2's limit for one call.

std::string draft_prefix(const pb::Recipe& recipe) {
  return fmt::format("{}{}, order ", kDraftMark, recipe.owner());
}

std::string draft_description(const pb::Recipe& recipe, const pb::Order& order) {
  return fmt::format("{}{:016x}", draft_prefix(recipe), order.token());
}

bool is_meant(const TemplateVersion& version, const std::string& wanted) {
  if (const auto number = parse_uint(wanted)) return version.number == number;
  if (in_lower_case(wanted).ends_with("latest")) {
    return !version.description.starts_with(kDraftMark);
  }
  return version.is_default;
}

// As a part of a MIME document. cloud-init tells what plain text is by its first line.
std::string as_mime_part(const std::string& data) {
  const std::string start = in_lower_case(head(data, 20));
  if (start.starts_with("content-type:") || start.starts_with("mime-version:")) return data;
  if (data.starts_with("\x1f\x8b")) {
    return "Content-Type: application/x-gzip\nContent-Transfer-Encoding: base64\n\n" +
           to_base64(data);
  }
  return "Content-Type: text/plain; charset=\"utf-8\"\n\n" + data;
}

// One document from which cloud-init runs the template's user data, and then ours.
std::string combine_user_data(const std::string& theirs, const std::string& ours) {
  if (trim(theirs).empty()) return ours;
  std::string boundary = "towline-part";
  while (theirs.contains(boundary) || ours.contains(boundary)) boundary += '=';
  // Scripts run in the order of their names, and those without one are part-001 and so on.
  return fmt::format(
      "Content-Type: multipart/mixed; boundary=\"{0}\"\nMIME-Version: 1.0\n\n--{0}\n{1}\n--{0}\n"
      "Content-Disposition: attachment; filename=\"zz-towline\"\n{2}\n--{0}--\n",
      boundary, as_mime_part(theirs), as_mime_part(ours));
}

CloudResult<std::uint32_t> find_or_make_version(const AwsService& ec2, const pb::Recipe& recipe,
                                                const pb::Order& order, TemplateSurvey& survey,
                                                const std::string& user_data) {
  const auto found = std::ranges::find(survey.drafts, draft_description(recipe, order),
                                       &TemplateVersion::description);
  if (found != survey.drafts.end()) return found->number;
  const std::optional<Form> form = TRY(create_version(recipe, order, survey.source, user_data));
  if (!form) return survey.source.number;
  const TemplateVersions made = TRY(parse_versions(form->action(), TRY(ec2.send(*form))));
  if (made.versions.empty()) return std::unexpected(not_sent("EC2 made no template version"));
  return survey.drafts.emplace_back(made.versions.front()).number;
}

// EC2 can take a moment to see a version that it has just made. It has then launched nothing.
void excuse_if_too_early(core::CloudFault& fault, std::uint32_t draft) {
  if (!fault.code.ends_with(".VersionNotFound")) return;
  fault = not_sent(fmt::format("EC2 does not see the template's new version {} yet", draft));
}

// Whether the pool will send the same order again.
bool is_unsettled(const CloudResult<core::CloudAnswer>& answer) {
  if (!answer) return core::call_for_a_repeat({&answer.error(), 1});
  return answer->instances.empty() && core::call_for_a_repeat(answer->faults);
}

}  // namespace

CloudResult<TemplateSurvey> survey_template(const AwsService& ec2, const pb::Recipe& recipe) {
  const std::string& wanted = recipe.template_version();
  TemplateSurvey survey;
  std::string page;
  do {
    Form form{"DescribeLaunchTemplateVersions"};
    name_template(form, recipe).add("MaxResults", "200").add("NextToken", page);
    if (parse_uint(wanted)) form.add("MinVersion", wanted);
    TemplateVersions listed = TRY(parse_versions(form.action(), TRY(ec2.send(form))));
    for (const TemplateVersion& version : listed.versions) {
      if (version.description.starts_with(draft_prefix(recipe))) survey.drafts.push_back(version);
      if (is_meant(version, wanted) && version.number > survey.source.number) {
        survey.source = version;
      }
    }
    page = std::move(listed.next_page);
  } while (!page.empty());
  std::ranges::sort(survey.drafts, {}, &TemplateVersion::number);
  if (survey.source.number != 0) return survey;
  return std::unexpected(core::CloudFault{
      "InvalidLaunchTemplateId.VersionNotFound",
      fmt::format("the launch template {} has no version {}", recipe.launch_template(), wanted),
      400});
}

CloudResult<std::optional<Form>> create_version(const pb::Recipe& recipe, const pb::Order& order,
                                                const TemplateVersion& source,
                                                const std::string& user_data) {
  if (user_data.empty() && recipe.security_groups().empty() && recipe.instance_profile().empty() &&
      recipe.key_name().empty() && source.terminates_on_shutdown) {
    return std::nullopt;
  }
  const auto refuse = [&](const std::string& why) {
    const std::string message = fmt::format("the template {} {}", recipe.launch_template(), why);
    return std::unexpected(core::CloudFault{"InvalidParameterCombination", message, 400});
  };
  if (source.has_interfaces && !recipe.security_groups().empty()) {
    return refuse("has network interfaces, so security groups can only be given there");
  }
  const Result<std::string> theirs = from_base64(source.user_data);
  if (!theirs) return refuse("has user data that is not base64");
  const std::string both = user_data.empty() ? "" : combine_user_data(*theirs, user_data);
  if (both.size() > limits::kUserDataBytes) {
    return refuse(fmt::format("has user data that makes {} bytes with ours, and EC2 allows {}",
                              both.size(), limits::kUserDataBytes));
  }
  Form form{"CreateLaunchTemplateVersion"};
  // Mocks of EC2 ignore the source, and cannot do without its image and type.
  name_template(form, recipe)
      .add("SourceVersion", std::to_string(source.number))
      .add("VersionDescription", draft_description(recipe, order))
      .add("LaunchTemplateData.ImageId", source.image)
      .add("LaunchTemplateData.InstanceType", source.instance_type);
  add_instance_settings(form, "LaunchTemplateData.", recipe, both);
  return form;
}

Form delete_versions(const pb::Recipe& recipe, const std::vector<std::string>& numbers) {
  Form form{"DeleteLaunchTemplateVersions"};
  return name_template(form, recipe).add_list("LaunchTemplateVersion", numbers);
}

CloudResult<core::CloudAnswer> launch_fleet(const AwsService& ec2, const pb::Recipe& recipe,
                                            const pb::Order& order, const std::string& user_data) {
  CloudResult<TemplateSurvey> survey = survey_template(ec2, recipe);
  if (!survey && survey.error().code == core::CloudFault::kNoReply) {
    return std::unexpected(not_sent(survey.error().message));
  }
  if (!survey) return std::unexpected(survey.error());
  const std::uint32_t version = TRY(find_or_make_version(ec2, recipe, order, *survey, user_data));

  const Form form = create_fleet(recipe, order, std::to_string(version));
  const CloudResult<std::string> body = ec2.send(form);
  auto answer = body ? parse_answer(form.action(), *body) : std::unexpected(body.error());
  if (version != survey->source.number) {
    for (core::CloudFault& fault :
         answer ? std::span{answer->faults} : std::span{&answer.error(), 1}) {
      excuse_if_too_early(fault, version);
    }
  }
  std::vector<std::string> spent;
  for (const TemplateVersion& draft : survey->drafts) {
    const bool is_needed = draft.number == version && is_unsettled(answer);
    if (!is_needed && spent.size() < kMostVersionsDeleted) {
      spent.push_back(std::to_string(draft.number));
    }
  }
  // If this fails, the next launch tries again.
  if (!spent.empty()) std::ignore = ec2.send(delete_versions(recipe, spent));
  return answer;
}

}  // namespace towline::host
