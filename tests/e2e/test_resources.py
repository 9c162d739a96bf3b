"""The units that tasks get, and the variables that tell them so."""

import os

import pytest
from lab.cluster import PROGRAM, eventually


def variables(cluster, *flags):
    job = cluster.submit("--stdout=env-%{JOB_ID}", "--stderr=none", *flags, "env")
    assert cluster.wait(job) == {"finished": 1}
    return dict(line.split("=", 1) for line in cluster.lines(f"env-{job}") if "=" in line)


def hold(cluster, resource, *flags):
    """Starts a task that keeps its units until its job is canceled. Gives both."""
    job = cluster.submit_script(
        f"echo $HQ_RESOURCE_VALUES_{resource} > held-$HQ_JOB_ID; exec sleep 1000", *flags
    )
    return job, cluster.await_lines(f"held-{job}", 1)[0].split(",")


def test_each_kind_of_resource_reaches_the_task(served):
    served.start_worker(
        '--resource=fpga/x=[a,b,"c d"]',
        "--resource=lic=range(5-8)",
        "--resource=disk=sum(9.5)",
        cpus=8,
    )
    env = variables(
        served,
        "--cpus=2",
        "--resource=fpga/x=all",
        "--resource=lic=1.5 scatter",
        "--resource=disk=0.25",
    )
    ours = {name[3:]: value for name, value in env.items() if name.startswith("HQ_")}
    assert {name[9:]: value for name, value in ours.items() if name.startswith("RESOURCE_")} == {
        "REQUEST_cpus": "2 compact",
        "VALUES_cpus": "7,6",
        "REQUEST_disk": "0.25 compact",
        "REQUEST_fpga_x": "all",
        "VALUES_fpga_x": "c d,b,a",
        "REQUEST_lic": "1.5 scatter",
        "VALUES_lic": "8,7",
    }
    assert (ours["CPUS"], env["OMP_NUM_THREADS"]) == ("7,6", "2")
    assert all(env[f"TOWLINE_{name}"] == value for name, value in ours.items())
    assert env["HQ"] == env["TOWLINE"] == str(PROGRAM.resolve())


@pytest.mark.parametrize(
    "policy, split",
    [("compact", [3, 3, 4]), ("tight!", [2, 4, 4]), ("scatter", [2, 2, 3, 3])],
)
def test_a_policy_splits_the_cpus_between_groups(served, policy, split):
    served.start_worker(cpus="4x4")
    groups = [
        int(cpu) // 4 for cpu in variables(served, f"--cpus=10 {policy}")["HQ_CPUS"].split(",")
    ]
    assert sorted(map(groups.count, set(groups))) == split


def test_a_strict_request_waits_for_a_whole_group_and_holds_up_no_other(served):
    served.start_worker(cpus="2x4")
    holder, _ = hold(served, "cpus", "--cpus=4 scatter")
    strict = served.submit_script("echo $HQ_CPUS > strict", "--cpus=4 compact!")
    assert len(variables(served, "--cpus=4 compact")["HQ_CPUS"].split(",")) == 4
    assert served.counts(strict) == {"waiting": 1}
    served.run("job", "cancel", holder)
    assert served.wait(strict) == {"finished": 1}
    assert served.lines("strict")[0] in ("0,1,2,3", "4,5,6,7")


def test_fractions_share_a_unit_and_leftovers_are_not_merged(served):
    served.start_worker("--resource=gpus=[a,b]", cpus=8)
    first, one = hold(served, "gpus", "--resource=gpus=0.5")
    _, same = hold(served, "gpus", "--resource=gpus=0.2")
    _, other = hold(served, "gpus", "--resource=gpus=0.7")
    assert one == same != other
    half = served.submit_script("echo $HQ_RESOURCE_VALUES_gpus > half", "--resource=gpus=0.5")
    assert variables(served, "--resource=gpus=0.3")["HQ_RESOURCE_VALUES_gpus"] in ("a", "b")
    assert served.counts(half) == {"waiting": 1}
    served.run("job", "cancel", first)
    assert served.wait(half) == {"finished": 1}
    assert served.lines("half") == one


def test_coupled_groups_are_given_together(served):
    served.start_worker(
        "--resource=nic=[[a],[b]]", "--coupling=cpus[0]:nic[1],nic[0]:cpus[1]=64", cpus="2x2"
    )
    for cpus, nic in (("0,1", "b"), ("2,3", "a")):
        job = served.submit_script(
            "echo $HQ_CPUS $HQ_RESOURCE_VALUES_nic >> pairs; exec sleep 1000",
            "--cpus=2",
            "--resource=nic=1",
        )
        assert served.await_lines("pairs", job)[-1] == f"{cpus} {nic}"


def test_no_unit_is_ever_in_two_tasks(served):
    served.start_worker("--resource=gpus=2x2", cpus="2x4")
    script = """
    units="$(echo c$HQ_CPUS | sed 's/,/ c/g') $(echo g$HQ_RESOURCE_VALUES_gpus | sed 's/,/ g/g')"
    mkdir $units && sleep 0.01 && rmdir $units
    """
    jobs = [
        served.submit_script(script, "--array=1-25", f"--cpus={cpus}", f"--resource=gpus={gpus}")
        for cpus, gpus in (("1", "1"), ("3 tight!", "1"), ("2 scatter", "2 compact!"), ("5", "1"))
    ]
    assert [served.wait(job) for job in jobs] == [{"finished": 25}] * 4


def test_a_task_sees_only_the_gpus_that_it_holds(served):
    served.start_worker(env={"CUDA_VISIBLE_DEVICES": "GPU-1,GPU-2", "ROCR_VISIBLE_DEVICES": "4,5"})
    nvidia = variables(served, "--resource=gpus/nvidia=1")
    assert nvidia["CUDA_VISIBLE_DEVICES"] == nvidia["HQ_RESOURCE_VALUES_gpus_nvidia"] == "GPU-2"
    assert nvidia["CUDA_DEVICE_ORDER"] == "PCI_BUS_ID"
    assert variables(served, "--resource=gpus/amd=1")["ROCR_VISIBLE_DEVICES"] == "5"
    assert variables(served)["CUDA_VISIBLE_DEVICES"] == ""
    assert variables(served, "--env=CUDA_VISIBLE_DEVICES=7")["CUDA_VISIBLE_DEVICES"] == "7"


def test_cuda_devices_are_not_hidden_from_gpus_that_may_need_them(served):
    flags = ("--detect-resources=none", "--resource=gpus/amd=[0]", "--resource=gpus=[0]")
    served.start_worker(*flags, env={"CUDA_VISIBLE_DEVICES": "0"})
    for resource in ("gpus", "gpus/amd"):
        assert variables(served, f"--resource={resource}=1")["CUDA_VISIBLE_DEVICES"] == "0"


def test_a_worker_without_gpus_leaves_their_variables_alone(served):
    served.start_worker("--detect-resources=none", env={"CUDA_VISIBLE_DEVICES": "0"})
    assert variables(served)["CUDA_VISIBLE_DEVICES"] == "0"


def test_omp_gets_a_thread_count_unless_it_is_a_fraction_or_the_task_has_one(served):
    served.start_worker(env={"OMP_NUM_THREADS": "64"})
    assert variables(served, "--cpus=all")["OMP_NUM_THREADS"] == "2"
    assert variables(served, "--cpus=1.5")["OMP_NUM_THREADS"] == "64"
    assert variables(served, "--env=OMP_NUM_THREADS=9")["OMP_NUM_THREADS"] == "9"


def test_pinning_with_taskset(served):
    cpu = max(os.sched_getaffinity(0))
    served.start_worker(cpus=f"[{cpu}]")
    script = "echo $HQ_PIN $(grep Cpus_allowed_list /proc/self/status) > pinned"
    assert served.wait(served.submit_script(script, "--pin=taskset")) == {"finished": 1}
    assert served.lines("pinned") == [f"taskset Cpus_allowed_list: {cpu}"]


def test_pinning_with_omp(staffed):
    env = variables(staffed, "--pin=omp", "--cpus=2")
    assert (env["HQ_PIN"], env["OMP_PROC_BIND"], env["OMP_PLACES"]) == ("omp", "close", "{1,0}")
    assert variables(staffed, "--pin=omp", "--env=OMP_PLACES=cores")["OMP_PLACES"] == "cores"


def submit_file(cluster, text):
    (cluster.work / "job.toml").write_text(text)
    return cluster.json("job", "submit-file", "job.toml")["id"]


def test_a_task_without_cpus_runs_beside_full_cpus_and_cannot_be_pinned(served):
    served.start_worker("--resource=lic=sum(1)")
    hold(served, "cpus", "--cpus=all")
    task = """[[task]]
        command = ["sh", "-c", "test -z $HQ_CPUS"]
        request = [{resources = {lic = 1}}]
        """
    assert served.wait(submit_file(served, task)) == {"finished": 1}
    pinned = submit_file(served, task + 'pin = "omp"')
    assert served.wait(pinned) == {"failed": 1}
    assert "holds no cpus" in served.tasks(pinned)[0]["error"]


def test_a_task_is_told_which_variant_it_got(staffed):
    job = submit_file(
        staffed,
        """[[task]]
        command = ["sh", "-c", "echo $HQ_RESOURCE_VARIANT $HQ_RESOURCE_REQUEST_cpus > variant"]
        request = [{resources = {cpus = 1, fpga = 1}}, {resources = {cpus = 2}}]""",
    )
    assert staffed.wait(job) == {"finished": 1}
    assert staffed.lines("variant") == ["1 2 compact"]


def test_variables_of_an_enclosing_task_do_not_leak(served):
    names = "ENTRY PIN TASK_DIR ERROR_FILENAME NODE_FILE HOST_FILE NUM_NODES RESOURCE_VALUES_x"
    stale = {f"{prefix}_{name}": "stale" for name in names.split() for prefix in ("HQ", "TOWLINE")}
    served.start_worker(env=stale | {"HQ_ACCESS_KEY": "stale", "HQ_MINE": "kept"})
    env = variables(served)
    assert "stale" not in env.values()
    assert env["HQ_MINE"] == "kept"


def test_a_worker_waits_for_enough_work_to_reach_its_minimum_utilization(served):
    served.start_worker("--min-utilization=0.75", cpus=4)
    small = served.submit_script("true")
    eventually(lambda: served.json("job", "info", small)[0]["waits_for"])
    assert served.counts(small) == {"waiting": 1}
    assert served.wait(served.submit_script("true", "--cpus=2")) == {"finished": 1}
    assert served.wait(small) == {"finished": 1}
