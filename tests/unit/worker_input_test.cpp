// What a worker reads: definitions, host files, and the replies of tools and of the kernel.
#include <filesystem>
#include <fstream>

#include "app/cli/input/host_file.hpp"
#include "core/worker/definitions.hpp"
#include "core/worker/launch.hpp"
#include "host/hardware/overview.hpp"
#include "host/hardware/survey.hpp"
#include "host/manager.hpp"
#include "io/system.hpp"
#include "unit/property.hpp"

namespace towline::core {
namespace {

using namespace std::string_literals;

std::string text_of(const std::vector<std::string>& tokens) {
  std::string text;
  for (const auto& token :
       *rc::gen::container<std::vector<std::string>>(rc::gen::elementOf(tokens))) {
    text += token;
  }
  return text;
}

std::string blanks() { return *rc::gen::element(""s, " "s, " \t"s); }

TEST(Definitions, MeanWhatTheManualSays) {
  const auto read = [](std::string_view text) {
    return definition_of(parse_resource_definition(text).value());
  };
  EXPECT_EQ(read("gpus/a1 = [ a , \"c d\",\"]\" ]"), "[a,\"c d\",\"]\"]");
  EXPECT_EQ(read("a=range( 5 - 1_0 )"), "range(5-10)");
  EXPECT_EQ(read("a=2x3"), "[[0,1,2],[3,4,5]]");
  EXPECT_EQ(read("a=1x4"), "range(0-3)");
  EXPECT_EQ(read("a=[[x,y]]"), "[x,y]");
  EXPECT_EQ(read("a=sum(120.50)"), "sum(120.5)");
  EXPECT_EQ(definition_of(parse_cpus_definition(" 4").value()), "range(0-3)");
  for (const char* bad :
       {"", "a", "1a=[x]", "a-b=[x]", "a=[x", "a=[x,]", "a=[x y]", "a=[\"x]", "a=[[x],y]", "a=[[]]",
        "a=[x]y", "a=2x", "a=sum()", "a=sum(-1)", "a=65536x65536", "a=range(1-4294967296)"}) {
    EXPECT_FALSE(parse_resource_definition(bad)) << bad;
  }
}

TEST(Definitions, AreReadAsTheyAreWritten) {
  for_all([] {
    const auto label = rc::gen::nonEmpty(
        rc::gen::container<std::string>(rc::gen::element('a', '0', ' ', ',', '[', ']', '=')));
    const auto labels = rc::gen::nonEmpty(rc::gen::container<std::vector<std::string>>(label));
    const auto groups =
        *rc::gen::resize(8, rc::gen::nonEmpty(rc::gen::container<LabelGroups>(labels)));
    for (const pb::Resource& resource :
         {make_groups("r/1", groups), make_range("r/1", *rc::gen::inRange(1U, 1'000'000U)),
          make_sum("r/1", *rc::gen::arbitrary<std::uint32_t>())}) {
      const auto read =
          parse_resource_definition("r/1" + blanks() + "=" + blanks() + definition_of(resource));
      RC_ASSERT(read.value().SerializeAsString() == resource.SerializeAsString());
    }
  });
}

TEST(Definitions, AnythingElseIsRefusedWithAReason) {
  for_all([] {
    const std::string text =
        text_of({"[", "]", ",", "\"", "a", "2", "x", "sum(", "range(", ")", "-", ":", "="});
    const auto cpus = parse_cpus_definition(text);
    RC_ASSERT((cpus ? cpus->name() == "cpus" : !cpus.error().message.empty()));
    const auto couplings = parse_couplings(text);
    RC_ASSERT((couplings ? text.contains(':') : !couplings.error().message.empty()));
  });
}

TEST(Couplings, AreReadAsTheyAreWritten) {
  for_all([] {
    const auto group = *rc::gen::arbitrary<std::uint32_t>();
    const auto weight = *rc::gen::arbitrary<std::uint16_t>();
    const auto read = parse_couplings(fmt::format(
        "cpus[{0}]{2}:{2}gpus/amd[1]{2},{2}a[{2}2]:a[{0}]{2}={2}{1}", group, weight, blanks()));
    RC_ASSERT(read.value().size() == 2U);
    const NamedCoupling& first = read->front();
    RC_ASSERT(first.one.group == group && first.other.resource == "gpus/amd" &&
              first.weight == 256U);
    RC_ASSERT(read->back().other.group == group && read->back().weight == weight);
  });
}

TEST(AccessKeys, NameTheirAttempt) {
  for_all([](std::uint32_t job, std::uint32_t task, std::uint32_t instance) {
    const Attempt attempt{JobId{job}, TaskId{task}, instance};
    RC_ASSERT(attempt_named(name_of(attempt)) == attempt);
    RC_ASSERT(!attempt_named(name_of(attempt) + "-") && !attempt_named(name_of(attempt) + "x"));
  });
}

TEST(HostFiles, AreReadWhateverEndsTheirLines) {
  for_all([] {
    const std::string line_end = *rc::gen::element("\n"s, "\r\n"s, "\r"s);
    std::string text = *rc::gen::element(""s, "\xef\xbb\xbf"s);
    std::vector<app::SshHost> hosts(*rc::gen::inRange(1U, 5U));
    for (app::SshHost& host : hosts) {
      host.name = *rc::gen::element("n-1.example"s, "me@n2"s, "10.0.0.1"s);
      if (*rc::gen::arbitrary<bool>()) host.port = *rc::gen::positive<std::uint16_t>();
      text += fmt::format("{0}{1}{2}{0}{3}{4}", blanks(), host.name,
                          host.port ? fmt::format(":{}", *host.port) : "",
                          *rc::gen::element(""s, "# x"s, line_end), line_end);
    }
    RC_ASSERT(app::parse_host_file(text, "hosts").value() == hosts);
  });
}

TEST(HostFiles, NeverGiveSshAnOption) {
  for_all([] {
    const std::string text = *rc::gen::resize(
        6, rc::gen::exec([] { return text_of({"-", "v", "@", "[", "]", ":", "2", " ", "\n"}); }));
    const auto hosts = app::parse_host_file(text, "hosts");
    if (!hosts) RC_ASSERT(hosts.error().message.starts_with("hosts"));
    for (const app::SshHost& host : hosts.value_or(std::vector<app::SshHost>{})) {
      RC_ASSERT(!host.name.empty() && host.name.front() != '-' && !host.name.contains(' '));
    }
  });
}

TEST(Managers, TellTheTimeThatIsLeft) {
  for_all([] {
    const int limit = *rc::gen::inRange(0, 1'000'000);
    const int used = *rc::gen::inRange(0, limit + 1);
    const auto slurm = [](int all) {
      return fmt::format("{}{:02}:{:02}:{:02}", all < 86400 ? "" : fmt::format("{}-", all / 86400),
                         all / 3600 % 24, all / 60 % 60, all % 60);
    };
    const std::string shown =
        fmt::format("JobId=1\n  RunTime={} TimeLimit={}\n", slurm(used), slurm(limit));
    RC_ASSERT(host::parse_scontrol_time_left(shown).value() == (limit - used) * 1s);
  });
  const auto pbs = [](std::string_view job) {
    return host::parse_qstat_time_left(fmt::format(R"({{"Jobs": {{"1.a": {}}}}})", job), "1.a");
  };
  EXPECT_EQ(pbs(R"({"Resource_List": {"walltime": "48:00:00"}})").value(), 48h);
  for (const char* bad : {"", "[]", "7", R"({"Resource_List": {"walltime": 7}})"}) {
    EXPECT_FALSE(pbs(bad)) << bad;
  }
  for (const char* bad :
       {"", "TimeLimit=5:00", "RunTime=1 TimeLimit=1-2-3", "RunTime=9 TimeLimit=8"}) {
    EXPECT_FALSE(host::parse_scontrol_time_left(bad)) << bad;
  }
}

TEST(GpuTools, MayNotKnowEverything) {
  const auto nvidia =
      host::parse_nvidia_smi("a, [N/A], 0 MiB, 0 MiB\r\nb, 99 %, 1 MiB, 4 MiB\n").value();
  ASSERT_EQ(nvidia.gpus_size(), 2);
  EXPECT_EQ(nvidia.gpus(0).processor_percent() + nvidia.gpus(0).memory_percent(), 0);
  EXPECT_EQ(nvidia.gpus(1).memory_percent(), 25);
  EXPECT_FALSE(host::parse_nvidia_smi("No devices were found"));

  const auto amd =
      host::parse_rocm_smi(R"({"card1": {"PCI Bus": "b"}, "card0": {"PCI Bus": "a"}, "system": 1})")
          .value();
  ASSERT_EQ(amd.gpus_size(), 2);
  EXPECT_EQ(amd.gpus(0).id(), "a");
  EXPECT_FALSE(host::parse_rocm_smi("[1"));
}

TEST(Cgroups, LimitByTheLeastOnTheWayDown) {
  namespace fs = std::filesystem;
  const fs::path root = fs::temp_directory_path() / fmt::format("cgroup-{}", io::random_number());
  for (const auto& [name, text] :
       std::map<std::string, std::string>{{"job/cpu.max", "150000 100000"},
                                          {"job/memory.max", "max"},
                                          {"job/step/cpu.max", "max 100000"},
                                          {"job/step/memory.max", "4096"},
                                          {"cpu/cpu.cfs_quota_us", "-1"},
                                          {"cpu/cpu.cfs_period_us", "100000"},
                                          {"cpu/old/cpu.cfs_quota_us", "300000"},
                                          {"cpu/old/cpu.cfs_period_us", "100000"},
                                          {"memory/memory.limit_in_bytes", "8192"}}) {
    fs::create_directories((root / name).parent_path());
    std::ofstream{root / name} << text << '\n';
  }
  const auto limits = [&](std::string_view membership) {
    const host::CgroupLimits found = host::read_cgroup_limits(membership, root);
    return fmt::format("{} {}", found.cpus.value_or(0), found.memory_bytes.value_or(0));
  };
  EXPECT_EQ(limits("0::/job/step\n"), "2 4096");
  EXPECT_EQ(limits("3:cpu,cpuacct:/old\n2:memory:/not/mounted/here\n1:cpuset:/job\n"), "3 8192");
  EXPECT_EQ(limits("0::/\n3:cpu:/\n"), "0 0");
  fs::remove_all(root);
}

}  // namespace
}  // namespace towline::core
