#include "core/worker/definitions.hpp"

#include <algorithm>

#include "base/limits.hpp"
#include "base/text.hpp"
#include "core/model/resources.hpp"

namespace towline::core {
namespace {

bool is_digit(char letter) { return letter >= '0' && letter <= '9'; }
bool is_letter(char letter) {
  return (letter >= 'a' && letter <= 'z') || (letter >= 'A' && letter <= 'Z');
}
bool is_blank(char letter) { return std::string_view{" \t\r\n"}.contains(letter); }
bool is_in_label(char letter) {
  return !is_blank(letter) && !std::string_view{",[]\""}.contains(letter);
}

Result<> check_units(std::uint64_t count) {
  if (count <= limits::kUnits) return {};
  return fail("a resource may have at most {} units; for a larger quantity use sum(N)",
              limits::kUnits);
}

// Blanks may stand between any two tokens.
class Parser {
 public:
  explicit Parser(std::string_view text) : text_(text), rest_(text) {}

  Result<pb::Resource> resource() {
    const std::string_view resource_name = TRY(name());
    TRY(expect("=", "'=' (a name has only letters, digits and '/')"));
    return definition(resource_name);
  }

  Result<pb::Resource> definition(std::string_view name) {
    pb::Resource resource;
    if (take("[")) {
      resource = make_groups(name, TRY(groups()));
    } else if (take("range")) {
      resource = TRY(range(name));
    } else if (take("sum")) {
      TRY(expect("(", "'('"));
      resource = make_sum(name, TRY(parse_amount(trim(run([](char c) { return c != ')'; })))));
      TRY(expect(")", "')'"));
    } else if (!rest_.empty() && is_digit(rest_.front())) {
      resource = TRY(grid(name));
    } else {
      return expected("[a,b], [[a,b],[c,d]], range(1-4), 2x8 or sum(100)");
    }
    TRY(end());
    return resource;
  }

  Result<std::vector<NamedCoupling>> couplings() {
    std::vector<NamedCoupling> all;
    do {
      NamedCoupling& coupling = all.emplace_back();
      coupling.one = TRY(side());
      TRY(expect(":", "':', as in cpus[0]:gpus[0]"));
      coupling.other = TRY(side());
      if (take("=")) coupling.weight = TRY(number());
      if (coupling.weight > UINT16_MAX) return fail("a weight may be at most {}", UINT16_MAX);
    } while (take(","));
    TRY(end());
    return all;
  }

 private:
  template <class Predicate>
  std::string_view run(const Predicate& belongs) {
    const std::string_view taken{rest_.begin(), std::ranges::find_if_not(rest_, belongs)};
    rest_.remove_prefix(taken.size());
    return taken;
  }

  bool take(std::string_view token) {
    run(is_blank);
    const bool is_next = rest_.starts_with(token);
    if (is_next) rest_.remove_prefix(token.size());
    return is_next;
  }

  [[nodiscard]] std::unexpected<Error> expected(std::string_view what) const {
    const std::string where = rest_.empty() ? "the end" : fmt::format("'{}'", head(rest_, 20));
    return fail("expected {} at {} of '{}'", what, where, head(text_, 200));
  }

  Result<> expect(std::string_view token, std::string_view what) {
    return take(token) ? Result<>{} : expected(what);
  }

  Result<> end() {
    run(is_blank);
    return rest_.empty() ? Result<>{} : expected("nothing more");
  }

  Result<std::uint32_t> number() {
    run(is_blank);
    const std::string_view before = rest_;
    const auto value = parse_uint(run([](char c) { return is_digit(c) || c == '_'; }));
    if (value) return *value;
    rest_ = before;
    return expected("a whole number below 2^32");
  }

  Result<std::string_view> name() {
    run(is_blank);
    if (rest_.empty() || !is_letter(rest_.front())) return expected("the name of a resource");
    return run([](char c) { return is_letter(c) || is_digit(c) || c == '/'; });
  }

  // After its opening bracket, like groups().
  Result<std::vector<std::string>> list() {
    std::vector<std::string> labels;
    do {
      const bool is_quoted = take("\"");
      labels.emplace_back(is_quoted ? run([](char c) { return c != '"'; }) : run(is_in_label));
      if (labels.back().empty()) return expected("a label");
      if (is_quoted) TRY(expect("\"", "a closing quote"));
    } while (take(","));
    TRY(expect("]", "',' or ']'"));
    return labels;
  }

  Result<LabelGroups> groups() {
    LabelGroups groups;
    const bool is_nested = take("[");
    groups.push_back(TRY(list()));
    while (is_nested && take(",")) {
      TRY(expect("[", "'['"));
      groups.push_back(TRY(list()));
    }
    if (is_nested) TRY(expect("]", "',' or ']'"));
    return groups;
  }

  Result<pb::Resource> range(std::string_view name) {
    TRY(expect("(", "'('"));
    const std::uint32_t first = TRY(number());
    TRY(expect("-", "'-'"));
    const std::uint32_t last = TRY(number());
    TRY(expect(")", "')'"));
    if (last < first) return fail("range({}-{}) ends before it starts", first, last);
    TRY(check_units(std::uint64_t{last - first} + 1));
    pb::Resource resource = make_range(name, 1);
    resource.set_first(first);
    resource.set_last(last);
    return resource;
  }

  Result<pb::Resource> grid(std::string_view name) {
    const std::uint32_t count = TRY(number());
    TRY(expect("x", "'x' (write 2x8 for groups, range(1-8) for units or sum(8) for a quantity)"));
    const std::uint32_t size = TRY(number());
    TRY(check_units(std::uint64_t{count} * size));
    if (count <= 1 || size == 0) return make_range(name, count * size);
    LabelGroups groups(count);
    for (std::uint32_t unit = 0; unit < count * size; ++unit) {
      groups[unit / size].push_back(std::to_string(unit));
    }
    return make_groups(name, groups);
  }

  Result<NamedCoupling::Side> side() {
    NamedCoupling::Side side{std::string{TRY(name())}};
    TRY(expect("[", "'[' and the number of a group"));
    side.group = TRY(number());
    TRY(expect("]", "']'"));
    return side;
  }

  std::string_view text_;
  std::string_view rest_;
};

}  // namespace

Result<pb::Resource> parse_resource_definition(std::string_view text) {
  return Parser{text}.resource();
}

Result<pb::Resource> parse_cpus_definition(std::string_view text) {
  const auto count = parse_uint(trim(text));
  if (!count) return Parser{text}.definition(kCpus);
  if (*count > limits::kCpus) return fail("a worker may have at most {} cpus", limits::kCpus);
  return make_range(kCpus, *count);
}

Result<std::vector<NamedCoupling>> parse_couplings(std::string_view text) {
  return Parser{text}.couplings();
}

std::string definition_of(const pb::Resource& resource) {
  if (resource.kind() == pb::Resource::SUM) {
    return fmt::format("sum({})", format_amount(resource.size()));
  }
  if (resource.kind() == pb::Resource::RANGE) {
    return fmt::format("range({}-{})", resource.first(), resource.last());
  }
  std::string text;
  for (const pb::Resource::Group& group : resource.groups()) {
    text += text.empty() ? "[" : ",[";
    for (const std::string& label : group.labels()) {
      if (!text.ends_with('[')) text += ',';
      text += std::ranges::all_of(label, is_in_label) ? label : '"' + label + '"';
    }
    text += ']';
  }
  return resource.kind() == pb::Resource::GROUPS ? "[" + text + "]" : text;
}

pb::Resource make_groups(std::string_view name, const LabelGroups& groups) {
  pb::Resource resource;
  resource.set_name(std::string{name});
  resource.set_kind(groups.size() > 1 ? pb::Resource::GROUPS : pb::Resource::LIST);
  for (const std::vector<std::string>& labels : groups) {
    resource.add_groups()->mutable_labels()->Add(labels.begin(), labels.end());
  }
  return resource;
}

pb::Resource make_range(std::string_view name, std::uint32_t count) {
  pb::Resource resource = make_groups(name, {});
  if (count == 0) return resource;
  resource.set_kind(pb::Resource::RANGE);
  resource.set_last(count - 1);
  return resource;
}

pb::Resource make_sum(std::string_view name, std::uint64_t size) {
  pb::Resource resource = make_groups(name, {});
  resource.set_kind(pb::Resource::SUM);
  resource.set_size(size);
  return resource;
}

LabelGroups labels_of(const pb::Resource& resource) {
  LabelGroups groups;
  if (resource.kind() == pb::Resource::RANGE) {
    groups.emplace_back();
    for (std::uint64_t unit = resource.first(); unit <= resource.last(); ++unit) {
      groups.back().push_back(std::to_string(unit));
    }
  }
  for (const pb::Resource::Group& group : resource.groups()) {
    groups.emplace_back(group.labels().begin(), group.labels().end());
  }
  return groups;
}

}  // namespace towline::core
