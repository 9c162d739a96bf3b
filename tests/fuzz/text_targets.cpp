// What people write, and what other programs print.
#include <sys/mman.h>

#include "app/cli/input/cloud_file.hpp"
#include "app/cli/input/entries.hpp"
#include "app/cli/input/file_paths.hpp"
#include "app/cli/input/gate_flags.hpp"
#include "app/cli/input/host_file.hpp"
#include "app/cli/input/job_file.hpp"
#include "app/cli/input/job_options.hpp"
#include "app/cli/input/requests.hpp"
#include "app/cli/input/script.hpp"
#include "app/cli/input/shell_words.hpp"
#include "app/cli/input/term_flags.hpp"
#include "app/cli/input/toml_pieces.hpp"
#include "app/cli/input/values.hpp"
#include "app/cli/parser.hpp"
#include "app/dashboard/pages.hpp"
#include "app/http/head.hpp"
#include "base/check.hpp"
#include "base/signals.hpp"
#include "base/text.hpp"
#include "core/cards/window.hpp"
#include "core/exec/command.hpp"
#include "core/model/placeholders.hpp"
#include "core/model/resources.hpp"
#include "core/model/spec.hpp"
#include "core/worker/definitions.hpp"
#include "core/worker/hardware.hpp"
#include "fuzz/targets.hpp"
#include "host/batch/pbs.hpp"
#include "host/batch/slurm.hpp"
#include "host/boot/join_token.hpp"
#include "host/boot/server_host.hpp"
#include "host/ec2/credentials.hpp"
#include "host/ec2/metadata.hpp"
#include "host/hardware/overview.hpp"
#include "host/manager.hpp"
#include "host/slurm/cloud_dir.hpp"
#include "host/store/access_file.hpp"
#include "io/address.hpp"
#include "io/fd.hpp"
#include "link/net/contact.hpp"
#include "link/net/settings.hpp"

namespace towline::fuzz {
namespace {

void ids(std::string_view text) {
  const auto set = IdSet::parse(text);
  if (set) TOWLINE_CHECK(IdSet::parse(set->to_string()).value().size() == set->size());
}

void duration(std::string_view text) {
  const auto span = parse_duration(text);
  if (span) TOWLINE_CHECK(parse_duration(format_duration(*span)).value() == *span);
}

void request(std::string_view text) {
  std::ignore = app::parse_weight(text);
  const auto need = app::parse_named_need(text);
  if (!need) return;
  const auto again = app::parse_need(need->resource(), core::describe(*need));
  TOWLINE_CHECK(again.value().amount() == need->amount());
}

void values(std::string_view text) {
  std::ignore = app::parse_selector(text);
  std::ignore = app::parse_states(text);
  std::ignore = app::parse_priority(text);
  std::ignore = app::parse_crash_limit(text);
  std::ignore = app::parse_variable(text);
  std::ignore = app::parse_sink(text);
  std::ignore = app::parse_shell_words(text);
  std::ignore = app::parse_size(text);
  std::ignore = app::parse_number(text);
  std::ignore = app::parse_awaited(text);
  std::ignore = app::parse_card_names(text);
  std::ignore = app::parse_input_path(text);
  std::ignore = app::parse_subject(text);
  const auto signal = parse_signal(text);
  if (signal) TOWLINE_CHECK(parse_signal(signal_name(*signal)).value() == *signal);
}

// Not a whole contact, since its host names would be looked up.
void addresses(std::string_view text) {
  const auto ip = io::parse_ip(text);
  if (ip) TOWLINE_CHECK(io::parse_ip(ip->text()) == ip);
  std::ignore = io::parse_subnet(text);
  std::ignore = link::parse_interfaces(text);
  std::ignore = link::make_credential(text);
  std::ignore = host::parse_server_host(text);
}

void exec_call(std::string_view text) {
  std::vector<std::string> words;
  for (const std::string_view word : split(text, ' ')) words.emplace_back(word);
  std::ignore = core::parse_exec_call(words);
  std::ignore = core::parse_rsh_call(words);
}

void placeholders(std::string_view text) {
  TOWLINE_CHECK(core::expand(text, {}) == text);
  core::placeholders_in(text);
}

void terminal_text(std::string_view text) {
  TOWLINE_CHECK(!printable(text).contains('\x1b'));
  TOWLINE_CHECK(text.starts_with(head(text, 5)) && text.ends_with(tail(text, 5)));
  display_width(text);
}

// A definition on each line, and couplings on the last.
void hardware(std::string_view text) {
  core::HardwareWishes wishes;
  for (const std::string_view line : split(text, '\n')) {
    auto resource = line.contains('=') ? core::parse_resource_definition(line)
                                       : core::parse_cpus_definition(line);
    if (resource) wishes.defined.push_back(*std::move(resource));
    if (auto couplings = core::parse_couplings(line)) wishes.couplings = *std::move(couplings);
  }
  std::vector<Note> notes;
  std::ignore = core::settle_hardware(wishes, {.visible_nvidia = std::string{text}}, notes);
}

void each_line(std::string_view bytes) {
  const auto text = app::decode_text(std::string{bytes}, "file");
  if (text) std::ignore = app::entries_from_lines(*text, "file");
}

void from_json(std::string_view text) { std::ignore = app::entries_from_json(text, "file"); }

void script(std::string_view text) {
  const auto parsed = app::parse_script(text, "file");
  app::JobOptions options;
  app::Syntax syntax;
  options.declare(syntax, "{}");
  if (parsed && app::apply_directives(*parsed, syntax)) std::ignore = options.describe_task();
}

void command_line(std::string_view text) {
  app::JobOptions options;
  std::vector<std::string> program;
  std::vector<app::CommandSyntax> commands{{"job"}, {"job submit"}};
  options.declare(commands.back().syntax, "{}");
  commands.back().syntax.program = &program;
  std::vector<std::string> args{"hq"};
  for (const std::string_view word : split(text, ' ')) args.emplace_back(word);
  std::ignore = app::parse_command_line(args, {}, commands);
}

void job_file(std::string_view text) {
  std::ignore = app::cut_at_tasks(text, "file", 1);
  std::ignore = app::parse_job_file(text, "file");
}

void host_file(std::string_view text) {
  const auto hosts = app::parse_host_file(std::string{text}, "file");
  for (const app::SshHost& host : hosts.value_or(std::vector<app::SshHost>{})) {
    TOWLINE_CHECK(!host.name.empty() && !host.name.starts_with('-'));
  }
}

void access_file(std::string_view text) {
  const io::Fd file{::memfd_create("access", MFD_CLOEXEC)};
  TOWLINE_CHECK(io::write_all(file.get(), text));
  std::ignore = host::read_access_file(fmt::format("/proc/self/fd/{}", file.get()));
}

void manager_output(std::string_view text) {
  std::ignore = host::parse_scontrol_time_left(text);
  std::ignore = host::parse_qstat_time_left(text, "7");
  std::ignore = host::parse_squeue(text);
  std::ignore = host::parse_scontrol_job(text, "7");
  std::ignore = host::parse_qstat(text);
  std::ignore = host::Slurm{{}, {}}.id_in(text);
  std::ignore = host::Pbs{{}}.id_in(text);
}

void gpu_output(std::string_view text) {
  std::ignore = host::parse_nvidia_smi(text);
  std::ignore = host::parse_rocm_smi(text);
}

void aws_reply(std::string_view text) {
  const std::string body{text};
  const std::string action = body.substr(0, body.find("Response")).erase(0, 1);
  std::ignore = host::parse_fault({400, body});
  std::ignore = host::parse_answer(action, body);
  std::ignore = host::parse_versions(action, body);
  std::ignore = host::parse_architectures(action, body);
  std::ignore = host::parse_role_keys(action, body);
}

void aws_settings(std::string_view text) {
  std::ignore = host::parse_ini(text);
  std::ignore = host::parse_credentials(text, "it");
  std::ignore = host::parse_spot_notice(text);
  std::ignore = host::parse_plain_url(text);
  std::ignore = host::from_base64(text);
  TOWLINE_CHECK(host::from_base64(host::to_base64(text)).value() == text);
}

void visitor(std::string_view text) {
  const auto head = app::parse_http_head(text);
  if (head) TOWLINE_CHECK(head->size <= text.size());
  std::ignore = host::JoinToken::parse(text);
}

constexpr const char* kListing = R"(<DescribeInstancesResponse><reservationSet><item><instancesSet>
<item><instanceId>i-1</instanceId><instanceState><name>running</name></instanceState><tagSet><item>
<key>towline:order</key><value>ff</value></item></tagSet></item></instancesSet></item>
</reservationSet><nextToken>2</nextToken></DescribeInstancesResponse>)";

constexpr const char* kFleet = R"(<CreateFleetResponse><errorSet><item><errorCode>E</errorCode>
</item></errorSet><fleetInstanceSet><item><instanceIds><item>i-1</item></instanceIds></item>
</fleetInstanceSet></CreateFleetResponse>)";

void window(std::string_view text) {
  const auto parsed = core::parse_window(text);
  if (!parsed) return;
  const WallTime now{500'000h};
  TOWLINE_CHECK(core::is_open(*parsed, now) !=
                core::is_open(*parsed, core::next_change(*parsed, now)));
}

void cloud_file(std::string_view text) { std::ignore = app::parse_cloud_file(text, "f"); }

void slurm_nodes(std::string_view text) {
  std::ignore = core::binding_of(text);
  std::ignore = core::expand_hostlist(text);
  std::ignore = host::parse_resume_file(text);
  std::ignore = core::parse_nodes(text, core::Binding::through_extra);
  std::ignore = core::parse_nodes(text, core::Binding::singly);
}

constexpr const char* kCloudFile = R"(cluster = "a"
region = "b-1"
state_dir = "/c"
poll_interval = "9s"
[group.d]
nodes = "e[1-2]"
launch_template = "f:3"
subnets = ["g"]
tags = { h = "i" }
)";

constexpr const char* kGraph = R"(name = "g"
[[task]]
id = 4
command = ["a", """
[[task]]
"""]
stdout = { path = "p", on_close = "rm-if-finished" }
[[task]]
command = ['b']
deps = [4]
time_limit = "1m"
[[task.request]]
resources = { cpus = "8 tight", mem = 2.5 }
)";

}  // namespace

std::vector<Target> text_targets() {
  return {
      {"ids", ids, {"1-100:3, 2-50:3,1_000"}},
      {"duration", duration, {"1h 30min", "48:00:00"}},
      {"request", request, {"gpus/amd=0.5 tight!", "mem=2GiB", "cpus=all"}},
      {"values",
       values,
       {"out:rm-if-finished", "failed,opened", "A=b", R"(a 'b c' "d\"")", "1.5GiB", "SIGusr1"}},
      {"addresses", addresses, {"10.0.0.0/8,^ib*", "[fe80::1]:80", "::ffff:1.2.3.4"}},
      {"exec_call", exec_call, {"-x -o a=b me@node -- ls -l"}},
      {"placeholders", placeholders, {"%{CWD}/%{TASK_ID}.out"}},
      {"terminal_text", terminal_text, {"na\u00efve \u65e5\u672c\x1b[1m"}},
      {"hardware", hardware, {"2x4\ng=[[a,\"b\"],[c]]\nr=range(1-3)\ns=sum(2.5)\ncpus[0]:g[1]=9"}},
      {"each_line", each_line, {"\xef\xbb\xbfone\r\ntwo\n", {"\xff\xfez\0\n\0", 6}}},
      {"from_json", from_json, {R"([1, {"a": [2.5, null]}, "x"])"}},
      {"script", script, {"#! /bin/sh -l\n#HQ --name=\"a b\" --cpus 2\n#HQ --resource g=1\nls\n"}},
      {"command_line", command_line, {"job submit --name= --array 1-3 -- ls [a,b]"}},
      {"job_file",
       job_file,
       {kGraph, "[array]\nids = \"1-2\"\nentries = [\"a\", \"b\"]\ncommand = [\"c\"]\n"}},
      {"host_file", host_file, {"me@node1:22\n[::1]:2 # two\r\n"}},
      {"access_file", access_file, {R"({"client": {"host": "h", "port": 1, "secret_key": null}})"}},
      {"manager_output",
       manager_output,
       {"JobState=RUNNING RunTime=00:01:00 TimeLimit=1-02:00:00\n", "Submitted batch job 7\n",
        "7\x1fPENDING\x1fPriority\x1fhq-1-1\x1ftowline-1\x1f/s\n",
        "{\"Jobs\":{\"7\":{\n\"Variable_List\":{\n\"A\":\"\\h\"\n },\n\"job_state\":\"F\"}}}",
        R"({"Jobs": {"7": {"Resource_List": {"walltime": "01:00:00"}}}})"}},
      {"aws_reply",
       aws_reply,
       {kListing, kFleet, "<Response><Errors><Error><Code>A</Code></Error></Errors></Response>"}},
      {"aws_settings",
       aws_settings,
       {"[profile a]\ns3 =\n  b = c\nregion=d\n", "http://[::1]:80/a", "YQ==",
        R"({"AccessKeyId": "a", "SecretAccessKey": "b", "time": "2026-01-31T12:00:00.5+01:00"})"}},
      {"window", window, {"mon-wed,sat 23:00-07:00 Europe/Oslo"}},
      {"cloud_file", cloud_file, {kCloudFile}},
      {"slurm_nodes",
       slurm_nodes,
       {"slurm-wlm 22.05.8", "a[01-3,7]b[1-2],c", R"({"jobs": [{"nodes": "c[1-2]"}]})",
        "NodeName=a\n State=IDLE+CLOUD NodeAddr=b InstanceId=i-1\n Extra=i-2\n Reason=c=d\n"}},
      {"visitor",
       visitor,
       {"POST /00000000000000ff/log/i-1 HTTP/1.1\r\nContent-Length: 2\r\n\r\nab",
        "GET /survey?job=1&token=a%20b HTTP/1.1\r\nHost: [::1]:80\r\n\r\n",
        "00000000000000ff.1800000000." + std::string(64, 'a')}},
      {"gpu_output",
       gpu_output,
       {"0000:3B:00.0, 35 %, 512 MiB, 16384 MiB\n",
        R"x({"card0": {"GPU use (%)": "1", "GPU memory use (%)": "2", "PCI Bus": "b"}})x"}},
  };
}

}  // namespace towline::fuzz
