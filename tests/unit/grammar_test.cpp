// Requests, directives and shell words.
#include "app/cli/input/job_options.hpp"
#include "app/cli/input/requests.hpp"
#include "app/cli/input/script.hpp"
#include "app/cli/input/shell_words.hpp"
#include "core/model/resources.hpp"
#include "unit/property.hpp"

namespace towline::app {
namespace {

using namespace std::string_literals;
using Words = std::vector<std::string>;

rc::Gen<std::string> text_of(const std::string& alphabet) {
  return rc::gen::container<std::string>(rc::gen::elementOf(alphabet));
}

Amount any_amount() { return *rc::gen::inRange<Amount>(1, kLargestAmount + 1); }

TEST(Requests, ReadAsTheyAreShown) {
  for_all([] {
    const auto policy = static_cast<pb::Need::Policy>(*rc::gen::inRange(0, pb::Need::ALL + 1));
    const pb::Need need = core::make_need(*rc::gen::element("mem"s, "gpus/amd2"s),
                                          policy == pb::Need::ALL ? 0 : any_amount(), policy);
    std::string shown = core::describe(need);
    if (*rc::gen::arbitrary<bool>()) std::erase(shown, ' ');
    RC_ASSERT(parse_named_need(need.resource() + "=" + shown).value().SerializeAsString() ==
              need.SerializeAsString());
  });
}

TEST(Requests, ThatAreAcceptedAreValid) {
  for_all([] {
    const auto pieces = rc::gen::element("1"s, "0"s, "4294967295"s, "."s, " "s, "T"s, "tight"s);
    const auto need = parse_need("mem", *pieces + *pieces + *pieces + *pieces);
    if (!need || asks_for_nothing(*need)) return;
    RC_ASSERT(core::validate({core::make_variant({*need})}).has_value());
  });
}

TEST(Requests, HaveUnitsOnlyForMemory) {
  for (const auto& [text, mebibytes] : {std::pair{"512MiB", "512"},
                                        {"2G", "2048"},
                                        {"1.5 gb scatter", "1536"},
                                        {"1T", "1048576"},
                                        {"512k", "0.5"},
                                        {"0", "0"}}) {
    EXPECT_EQ(format_amount(parse_need("mem", text).value().amount()), mebibytes) << text;
  }
  for (const char* text : {"disk=2G", "gpus=0", "mem=4096T", "mem=-1", "mem=1e3", "a_b=1", "=1"}) {
    EXPECT_FALSE(parse_named_need(text)) << text;
  }
}

TEST(Weights, KeepFourDecimals) {
  for_all([] {
    const Amount weight = any_amount();
    RC_ASSERT(parse_weight(format_amount(weight)).value() == weight);
  });
  for (const char* text : {"0", "0.00001", "-1", "nan", "inf", "1e10", "", "1,5"}) {
    EXPECT_FALSE(parse_weight(text)) << text;
  }
}

TEST(Directives, AreOneListHoweverTheyAreLaidOut) {
  for_all([] {
    const auto values = *rc::gen::container<Words>(text_of("a #'=\t-\\"));
    const std::string line_end = *rc::gen::element("\n"s, "\r\n"s, "\r"s);
    const auto gap = rc::gen::element(" "s, " \t "s, line_end + "#HQ ",
                                      line_end + line_end + "#HQX y" + line_end + " #TOWLINE\t");
    std::string text = "#!/bin/sh  -e" + line_end + "#HQ";
    for (const std::string& value : values) {
      text += *gap + "--env" + (*rc::gen::arbitrary<bool>() ? "=" : *gap) + "A=\"" + value + '"';
    }
    const Script script = parse_script(text + line_end + "x" + line_end + "#HQ y", "file").value();
    JobOptions options;
    Syntax syntax;
    options.declare(syntax, "");
    RC_ASSERT(apply_directives(script, syntax).has_value());
    Words read;
    for (const pb::Variable& variable : options.env) read.push_back(variable.value());
    RC_ASSERT(read == values);
    RC_ASSERT(script.interpreter == (Words{"/bin/sh", "-e"}));
    RC_ASSERT(script.doubt.empty() == (line_end == "\n"));
  });
}

TEST(ShellWords, SurviveEveryKindOfQuoting) {
  for_all([] {
    const auto words = *rc::gen::nonEmpty(rc::gen::container<Words>(text_of("a \t'\"\\$")));
    std::string text;
    for (const std::string& word : words) {
      text += *rc::gen::element(" ''"s, "\t\"\""s, " \\\n ''"s);
      for (const char letter : word) {
        const bool is_special = std::string_view{"\"\\$"}.contains(letter);
        text += *rc::gen::element("\\"s + letter, letter == '\'' ? "\"'\""s : "'"s + letter + "'",
                                  (is_special ? "\"\\"s : "\""s) + letter + '"');
      }
    }
    RC_ASSERT(parse_shell_words(text).value() == words);
  });
  for (const char* text : {"", " ", "a 'b", R"("a\")"}) {
    EXPECT_FALSE(parse_shell_words(text)) << text;
  }
}

}  // namespace
}  // namespace towline::app
