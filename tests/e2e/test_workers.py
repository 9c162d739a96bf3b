"""What a worker offers, how it is shown, and when it ends."""

import json
import os
import re
import signal
import time

import pytest
from lab.cluster import PROGRAM, eventually, parse_record
from lab.gpus import Gpus
from lab.tools import fake_tool

# Two NUMA nodes of two cores, whose second threads are numbered after all the first.
TWO_SOCKETS = {"HWLOC_SYNTHETIC": "pack:2 [numa] core:2 pu:2(indexes=0,4,1,5,2,6,3,7)"}


def by_name(hardware):
    return {each.pop("name"): each for each in hardware["resources"]}


def detected(cluster, *flags, **options):
    return by_name(cluster.json("worker", "hwdetect", *flags, **options))


def cpus_in(resources):
    return resources["cpus"].get("groups") or [resources["cpus"]["values"]]


def first_of(groups, count):
    """What a cgroup's quota, if the tests run under one, leaves of them."""
    kept = [cpu for group in groups for cpu in group][:count]
    return [left for group in groups if (left := [str(cpu) for cpu in group if cpu in kept])]


def start(cluster, *flags, **options):
    """Gives the configuration of a new worker that is not told its cpus."""
    worker = cluster.spawn("worker", "start", *flags, **options)
    eventually(lambda: "On server lost" in worker.log.read_text())
    return cluster.json("worker", "info", "last")[0]["configuration"]


def test_hwdetect_needs_no_server(cluster):
    resources = detected(cluster)
    assert {int(cpu) for group in cpus_in(resources) for cpu in group} <= os.sched_getaffinity(0)
    installed = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    assert 0 < resources["mem"]["size"] <= installed * 10_000 / 2**20

    env = {
        "HWLOC_SYNTHETIC": "pu:1",
        "ROCR_VISIBLE_DEVICES": "3,4",
        "SLURM_JOB_ID": "1",
        "SLURM_MEM_PER_NODE": "64000",
    }
    assert cluster.run("worker", "hwdetect", env=env).stdout == (
        "Summary:\ncpus: 1\ngpus/amd: 2\nmem: 62.50 GiB\n\n"
        "Full Description:\ncpus: [0]\ngpus/amd: [3,4]\nmem: sum(64000)\n"
    )
    assert cluster.run("--output-mode=quiet", "worker", "hwdetect").stdout == ""


def test_cpus_are_grouped_by_numa_node(cluster):
    found = cpus_in(detected(cluster, env=TWO_SOCKETS))
    allowed = sum(map(len, found))
    assert found == first_of([[0, 1, 4, 5], [2, 3, 6, 7]], allowed)
    cores = cpus_in(detected(cluster, "--no-hyper-threading", env=TWO_SOCKETS))
    assert cores == first_of([[0, 1], [2, 3]], allowed)
    one_each = {"HWLOC_SYNTHETIC": "pack:2 [numa] [numa] core:1 pu:1"}
    assert cpus_in(detected(cluster, env=one_each)) == first_of([[0], [1]], allowed)


def test_detection_keeps_to_the_affinity(cluster):
    cpu = max(os.sched_getaffinity(0))
    resources = detected(cluster, preexec_fn=lambda: os.sched_setaffinity(0, {cpu}))
    assert resources["cpus"] == {"kind": "list", "values": [str(cpu)]}


def test_detection_keeps_to_the_cgroup_and_counts_the_drivers_gpus(served, own_namespaces):
    script = """set -e
    mount -t tmpfs none /sys/fs/cgroup; cd /sys/fs/cgroup; mkdir cpu memory
    echo 250000 100000 > cpu.max; echo 250000 > cpu/cpu.cfs_quota_us
    echo 100000 > cpu/cpu.cfs_period_us
    echo 104857600 | tee memory.max > memory/memory.limit_in_bytes
    mount -t tmpfs none /proc/driver && cd /proc/driver && mkdir -p nvidia/gpus/a nvidia/gpus/b
    exec "$0" "$@"
    """
    no_cards = Gpus(served.base / "gpus", PROGRAM, count=0).env  # Or NVML would show real ones.
    config = start(served, prefix=[*own_namespaces, "sh", "-c", script], env=TWO_SOCKETS | no_cards)
    resources = by_name(config["resources"])
    assert resources["cpus"] == {"kind": "list", "values": ["0", "1", "4"]}
    assert resources["mem"]["size"] == 100 * 10_000
    if os.path.isdir("/proc/driver"):
        assert resources["gpus/nvidia"] == {"kind": "range", "start": 0, "end": 1}


def test_slurms_memory_counts_only_under_slurm(cluster):
    def memory(**env):
        return detected(cluster, env=env)["mem"]["size"] / 10_000

    assert memory(SLURM_JOB_ID="1", SLURM_MEM_PER_NODE="300", SLURM_MEM_PER_CPU="7") == 300
    assert memory(SLURM_JOB_ID="1", SLURM_MEM_PER_CPU="7", SLURM_CPUS_ON_NODE="6") == 42
    assert memory(SLURM_JOB_ID="1", SLURM_MEM_PER_CPU="7", HWLOC_SYNTHETIC="pu:1") == 7
    assert (
        memory(SLURM_MEM_PER_NODE="300")
        == memory(SLURM_JOB_ID="1", SLURM_MEM_PER_NODE="3G")
        == memory()
    )


def test_a_gpu_variable_with_duplicates_is_skipped_with_a_warning(cluster):
    env = {"CUDA_VISIBLE_DEVICES": "", "ROCR_VISIBLE_DEVICES": "1,1"}
    result = cluster.run("worker", "hwdetect", env=env)
    assert "gpus/amd" not in result.stdout
    assert re.search("WARN ROCR_VISIBLE_DEVICES is ignored.*twice", result.stderr)


def test_definitions_beat_detection_which_can_be_narrowed(served):
    env = {"CUDA_VISIBLE_DEVICES": "0,1", "ROCR_VISIBLE_DEVICES": "0"} | TWO_SOCKETS
    flags = ["--detect-resources=gpus/nvidia,gpus/amd", "--resource", "gpus/amd = [x, y]"]
    config = start(served, *flags, "--resource=cpus=range(2-5)", "--no-hyper-threading", env=env)
    assert by_name(config["resources"]) == {
        "cpus": {"kind": "list", "values": ["2", "3"]},
        "gpus/amd": {"kind": "list", "values": ["x", "y"]},
        "gpus/nvidia": {"kind": "list", "values": ["0", "1"]},
    }


@pytest.mark.parametrize(
    "flags, status, cause",
    [
        ("--resource=a_b=[x]", 2, "only letters"),
        ("--resource=a=[]", 2, "a label"),
        ("--resource=a=4", 2, "range(1-8)"),
        ("--resource=a=range(3-2)", 2, "ends before"),
        ("--resource=a=range(0-4000000000)", 2, "at most"),
        ("--resource=a=sum(1.23456)", 2, "4 decimals"),
        ("--cpus=[[0],1]", 2, "'['"),
        ("--coupling=cpus[0]", 2, "':'"),
        ("--coupling=cpus[0]:cpus[1]=65536", 2, "at most 65535"),
        ("--detect-resources=disk", 2, "gpus/amd"),
        ("--min-utilization=1.5", 2, "0 to 1"),
        ("--overview-interval=5", 2, "no unit"),
        ("--heartbeat=150ms", 2, "150ms"),
        ("--manager=lsf", 2, "slurm"),
        ("--resource=a=[[x],[x]]", 1, "'x' twice"),
        ("--resource=a=sum(0)", 1, "empty"),
        ("--cpus=0", 1, "empty"),
        ("--cpus=2x0", 1, "empty"),
        ("--resource=a=[x] --resource=a=[y]", 1, "defined twice"),
        ("--cpus=2 --resource=cpus=[0]", 1, "defined twice"),
        ("--cpus=sum(4)", 1, "cannot be a sum"),
        ("--detect-resources=none", 1, "no cpus"),
        ("--cpus=2x2 --coupling=cpus[0]:gpus[0]", 1, "no resource"),
        ("--cpus=4 --coupling=cpus[0]:cpus[0]", 1, "several groups"),
        ("--cpus=2x2 --coupling=cpus[0]:cpus[2]", 1, "0 to 1"),
        ("--cpus=2x2 --coupling=cpus[0]:cpus[1],cpus[1]:cpus[0]", 1, "coupled twice"),
        ("--manager=pbs", 1, "PBS_ENVIRONMENT"),
        ("--manager=slurm", 1, "SLURM_JOB_ID"),
    ],
)
def test_bad_flags_are_refused_with_their_cause(cluster, flags, status, cause):
    assert cause in cluster.run("worker", "start", *flags.split(), status=status).stderr


def test_a_worker_in_every_output_mode(served):
    flags = """--hostname=n1 --group=rack --idle-timeout=1h --time-limit=2:00:00 --heartbeat=3s
        --overview-interval=1m --min-utilization=0.5 --work-dir=scratch --retract-check-interval=5s
        --on-server-lost=stop --detect-resources=none --resource=mem=sum(511.5) --resource=nic=2x1
        --resource=lic=range(5-8) --coupling=nic[1]:cpus[0]=9"""
    worker = served.start_worker(*flags.split(), cpus="[[0,1,2],[3],[4]]")
    (info,) = served.json("worker", "info", "1")
    assert info["runtime_info"] == {
        "SingleNodeTasks": {"assigned_tasks": 0, "running_tasks": 0, "is_reserved": False}
    }
    assert info["allocation"] is info["ended"] is info["last_task_started"] is None
    assert served.json("worker", "list") == [info | {"runtime_info": None}]
    config = info["configuration"]
    assert config.pop("resources") == {
        "resources": [
            {"name": "cpus", "kind": "groups", "groups": [["0", "1", "2"], ["3"], ["4"]]},
            {"name": "lic", "kind": "range", "start": 5, "end": 8},
            {"name": "mem", "kind": "sum", "size": 5_115_000},
            {"name": "nic", "kind": "groups", "groups": [["0"], ["1"]]},
        ],
        "coupling": {
            "weights": [
                {
                    "resource1_idx": 0,
                    "group1_idx": 0,
                    "resource2_idx": 3,
                    "group2_idx": 1,
                    "weight": 9,
                }
            ]
        },
    }
    assert config == {
        "hostname": "n1",
        "group": "rack",
        "work_dir": str(served.work / "scratch"),
        "listen_address": "n1:0",
        "heartbeat_interval": 3.0,
        "reconnect_timeout": 600.0,
        "idle_timeout": 3600.0,
        "time_limit": 7200.0,
        "on_server_lost": "stop",
        "min_utilization": 0.5,
    }

    record = parse_record(served.run("worker", "info", "1").stdout)
    assert list(parse_record(worker.log.read_text())) == [
        each for each in record if each not in ("Runtime Info", "Lanes")
    ]
    assert (
        record["Resources"]
        == "cpus: 2x1 1x3 [coupled]\nlic: 4\nmem: 511.50 MiB\nnic: 2x1 [coupled]"
    )
    labels = "Idle timeout,Overview interval,Time Limit,Group,Manager,Manager Job ID,Runtime Info"
    shown = ["1h", "1m", "2h", "rack", "None", "N/A", "assigned tasks: 0"]
    assert [record[label] for label in labels.split(",")] == shown
    summary = "cpus 2x1 1x3 [coupled]; lic 4; mem 511.50 MiB; nic 2x1 [coupled]"
    assert (
        f"|  1 | RUNNING | n1       | {summary} | None    | N/A "
        in served.run("worker", "list").stdout
    )
    assert served.run("--output-mode=quiet", "worker", "list").stdout == "1 RUNNING\n"


def test_worker_address(staffed):
    for mode in ("cli", "json", "quiet"):
        assert staffed.run("--output-mode", mode, "worker", "address", "1").stdout == "node1\n"
    assert "not found" in staffed.run("worker", "address", "2", status=1).stderr


def test_a_worker_exits_on_sigtstp(staffed):
    staffed.worker.send_signal(signal.SIGTSTP)
    assert staffed.worker.wait(30) == 0


def test_a_worker_ends_at_its_time_limit_and_its_task_runs_again(served):
    job = served.submit_script(
        "echo >> ran; [ $HQ_INSTANCE_ID = 1 ] || sleep 99", "--crash-limit=1"
    )
    assert served.start_worker("--time-limit=4s").wait(30) == 0
    assert len(served.lines("ran")) == 1
    assert (
        served.run("--output-mode=quiet", "worker", "list", "--all").stdout
        == "1 TIME LIMIT REACHED\n"
    )
    served.start_worker()
    assert served.wait(job) == {"finished": 1}


def test_a_time_request_passes_over_a_worker_that_ends_too_soon(served):
    served.start_worker("--time-limit=10m")
    long = served.submit_script("true", "--time-request=11m")
    assert served.wait(served.submit_script("true", "--time-request=9m")) == {"finished": 1}
    assert served.counts(long) == {"waiting": 1}
    served.start_worker()
    assert served.wait(long) == {"finished": 1}
    assert served.tasks(long)[0]["worker"] == 2


@pytest.mark.parametrize("owner", ["server", "worker"])
def test_an_idle_worker_ends_and_a_busy_one_does_not(cluster, owner):
    cluster.start_server("--idle-timeout=1s" if owner == "server" else "--idle-timeout=1h")
    job = cluster.submit_script("sleep 2")
    worker = cluster.start_worker(*["--idle-timeout=1s"] * (owner == "worker"))
    assert parse_record(worker.log.read_text())["Idle timeout"] == "1s"
    assert worker.wait(30) == 0
    assert cluster.counts(job) == {"finished": 1}
    assert "IDLE TIMEOUT" in cluster.run("worker", "list", "--filter=offline").stdout


SLURM = {"SLURM_JOB_ID": "77", "SLURM_JOBID": "older"}
PBS = {"PBS_ENVIRONMENT": "PBS_BATCH", "PBS_JOBID": "5.head"}


def test_a_worker_under_slurm(served):
    fake_tool(
        served, "scontrol", "echo 'JobId=77\n   RunTime=00:10:00 TimeLimit=1-02:00:00 TimeMin=N/A'"
    )
    config = start(served, env=SLURM)
    assert (config["group"], config["time_limit"]) == ("77", 26 * 3600 - 600)
    assert served.json("worker", "list")[0]["allocation"] == {"manager": "Slurm", "id": "77"}
    assert re.search(r"\| SLURM +\| 77 ", served.run("worker", "list").stdout)

    config = start(served, "--manager=slurm", "--time-limit=5m", "--group=mine", env=SLURM | PBS)
    assert (config["group"], config["time_limit"]) == ("mine", 300)
    config = start(served, "--manager=none", env=SLURM)
    assert (config["group"], config["time_limit"]) == ("default", None)
    assert served.lines("scontrol.calls") == ["show job 77"]


def test_a_worker_under_pbs(served):
    job = {"Resource_List": {"walltime": "01:00:00"}, "resources_used": {"walltime": "00:00:30"}}
    fake_tool(served, "qstat", f"echo '{json.dumps({'Jobs': {'5.head': job}})}'")
    config = start(served, env=PBS | SLURM)
    assert (config["group"], config["time_limit"]) == ("5.head", 3570)
    assert served.json("worker", "list")[0]["allocation"] == {"manager": "PBS", "id": "5.head"}
    assert served.lines("qstat.calls") == ["-f 5.head -F json"]


@pytest.mark.parametrize(
    "script, cause",
    [("echo RunTime=0:01 TimeLimit=UNLIMITED", "UNLIMITED"), ("exit 3", "exit code 3")],
)
def test_a_manager_that_tells_no_time_gives_a_warning(served, script, cause):
    fake_tool(served, "scontrol", script)
    worker = served.start_worker(env={"SLURM_JOBID": "8"})
    assert re.search(f"WARN .*no time limit.*{cause}", worker.log.read_text())
    assert served.json("worker", "list")[0]["configuration"]["time_limit"] is None


def overviews(stream):
    events = [json.loads(line)["event"] for line in stream.log.read_text().split("\n")[:-1]]
    return [
        event["hw-state"]["state"] for event in events if event.get("type") == "worker-overview"
    ]


def test_overviews_tell_the_load(served):
    fake_tool(served, "nvidia-smi", "echo '0000:3B:00.0, 35 %, 512 MiB, 2048 MiB'")
    card = {"GPU use (%)": "7", "GPU memory use (%)": "50", "PCI Bus": "0000:C1:00.0"}
    fake_tool(served, "rocm-smi", f"echo '{json.dumps({'card0': card})}'")
    stream = served.spawn("journal", "stream")
    served.start_worker(
        "--overview-interval=100ms", "--resource=gpus/nvidia=[0]", "--resource=gpus/amd=[0]"
    )
    state = eventually(lambda: overviews(stream))[0]
    assert state["nvidia_gpus"] == {
        "gpus": [{"id": "0000:3B:00.0", "processor_usage": 35, "mem_usage": 25}]
    }
    assert state["amd_gpus"] == {
        "gpus": [{"id": "0000:C1:00.0", "processor_usage": 7, "mem_usage": 50}]
    }
    assert 0 < state["memory_usage"]["free"] <= state["memory_usage"]["total"]
    assert state["network_usage"]["rx_bytes"] > 0
    usage = state["cpu_usage"]["cpu_per_core_percent_usage"]
    assert usage and all(0 <= each <= 100 for each in usage)
    assert served.lines("rocm-smi.calls")[0] == "--json --showuse --showbus --showmemuse"
    assert served.lines("nvidia-smi.calls")[0] == (
        "--format=csv,noheader --query-gpu=pci.bus_id,utilization.gpu,memory.used,memory.total"
    )


def test_a_gpu_tool_that_hangs_or_fails_holds_up_no_task(served):
    fake_tool(served, "nvidia-smi", f'until [ -e "{served.work}/go" ]; do sleep 0.05; done; exit 9')
    worker = served.start_worker("--overview-interval=50ms", "--resource=gpus/nvidia=[0]")
    served.await_lines("nvidia-smi.calls", 1)
    started = time.monotonic()
    assert served.wait(served.submit_script("touch go")) == {"finished": 1}
    assert time.monotonic() - started < 9
    served.await_lines("nvidia-smi.calls", 4)
    assert worker.log.read_text().count("nvidia-smi ended with exit code 9") == 1
