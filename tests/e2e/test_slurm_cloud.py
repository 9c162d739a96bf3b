"""Slurm's cloud nodes on the fake EC2: with a real Slurm, and with a fake `scontrol`."""

import json
import re
import shutil
import signal

import pytest
from lab.cluster import PROGRAM, eventually, parse_list
from lab.ec2 import BROKEN_IMAGE, IMAGE, TYPES
from lab.scontrol import OFF, POWERING_UP, Scontrol

CLOUD_NODES = """
NodeName=c[1-3] State=CLOUD CPUs=2 Port=@PORT@
PartitionName=cloud Nodes=c[1-3] SuspendTime={idle}
SuspendExcNodes=c3
ResumeProgram={base}/resume
SuspendProgram={base}/suspend
"""
# In the lab, slurmd binds to its host name, and its jobs need the name that resolves.
USER_DATA = """#!/bin/sh
export SLURM_CONF={conf}
hostname "$(hostname | cut -c4- | tr - .)"
{program} slurm-cloud node --config {settings} -- sh -c 'slurmd -b -N "$0"'
shutdown -h now
"""


class Site:
    def __init__(self, cluster, ec2):
        self.cluster, self.ec2 = cluster, ec2
        self.file = cluster.base / "towline.toml"
        self.manager = None

    def configure(self, top=None, **group):
        top = {
            "cluster": "lab",
            "region": self.ec2.region,
            "state_dir": str(self.cluster.base / "cloud"),
            "poll_interval": "1s",
            "heartbeat_timeout": "30s",
        } | (top or {})
        group = {"nodes": "c[1-2]", "image": IMAGE, "instance_types": [TYPES[0]]} | group
        lines = [f"{key} = {json.dumps(value)}" for key, value in (top | group).items()]
        lines.insert(len(top), "[group.cpu]")
        self.file.write_text("\n".join(lines) + "\n")

    def run(self, verb, *args, **options):
        return self.cluster.run("slurm-cloud", verb, f"--config={self.file}", *args, **options)

    def manage(self):
        self.manager = self.cluster.spawn("slurm-cloud", "manage", f"--config={self.file}")
        eventually(lambda: "Managing" in self.manager.log.read_text())
        eventually(lambda: self.run("status", status=None).returncode == 0)

    def kill_manager(self):
        self.manager.kill()
        self.manager.wait()

    def group(self):
        (group,) = self.cluster.json("slurm-cloud", "status", f"--config={self.file}")
        return group


class RealSite(Site):
    def start(self, top=None, **group):
        user_data = USER_DATA.format(
            conf=self.cluster.env["SLURM_CONF"], program=PROGRAM.resolve(), settings=self.file
        )
        top = {"scontrol": shutil.which("scontrol")} | (top or {})
        self.configure(top, user_data=user_data, **group)
        self.manage()

    def node(self, name):
        shown = self.slurm.run("scontrol", "show", "node", name)
        fields = dict(re.findall(r"(\w+)=(\S*)", shown))
        return fields | dict(re.findall(r"^ *(Reason)=(.*)", shown, re.M))

    def await_state(self, name, state):
        eventually(lambda: self.node(name)["State"] == state, 90)

    def submit(self, *flags, then="true"):
        """A job that notes its nodes in the file `ran`."""
        script = f"echo $SLURM_JOB_NODELIST >>{self.cluster.work}/ran; {then}"
        return self.slurm.sbatch(script, "--partition=cloud", *flags)

    def await_runs(self, count):
        return eventually(lambda: len(runs := self.cluster.lines("ran")) >= count and runs, 120)


@pytest.fixture
def cloud_slurm(cluster, make_slurm):
    settings = cluster.base / "towline.toml"
    for verb in ("resume", "suspend"):
        command = f'{PROGRAM.resolve()} slurm-cloud {verb} --config {settings} "$1"'
        (cluster.base / verb).write_text(f"#!/bin/sh\nexec {command} 2>>{cluster.work}/{verb}\n")
        (cluster.base / verb).chmod(0o755)
    slurm = make_slurm(nodes=1, config=CLOUD_NODES.format(idle=3, base=cluster.base))
    for name in ("c1", "c2", "c3"):
        (slurm.dir / "spool" / name).mkdir()
    return slurm


@pytest.fixture
def real(cluster, cloud_slurm, ec2):
    site = RealSite(cluster, ec2)
    site.slurm = cloud_slurm
    return site


@pytest.fixture
def site(cluster, ec2):
    ec2.boots = False
    return Site(cluster, ec2)


def with_fake_slurm(site, version, count=2, top=None, **group):
    names = [f"c{number}" for number in range(1, count + 1)]
    slurm = Scontrol(site.cluster.base / "slurm", version, names)
    site.configure({"scontrol": str(slurm.program)} | (top or {}), nodes=f"c[1-{count}]", **group)
    return slurm, names


def bindings(slurm):
    nodes = slurm.nodes().values()
    return {(node["instanceid"], node["nodeaddr"]) for node in nodes if node.get("instanceid")}


def test_a_job_brings_up_an_instance_whose_address_comes_late(real, ec2):
    ec2.unlisted_for, ec2.addressless_for = 2, 6
    real.start()
    real.submit("--nodelist=c1", then="sleep 2")
    (instance,) = eventually(ec2.alive)
    assert real.await_runs(1) == ["c1"]
    node = real.node("c1")
    assert (node["NodeAddr"], node["Extra"]) == (instance.address, instance.id)
    assert parse_list(real.run("status").stdout)[1][:3] == ["cpu", "c1", instance.id]

    eventually(lambda: not instance.is_alive, 60)
    assert instance.reason == "Client.UserInitiatedShutdown"
    real.await_state("c1", OFF)
    eventually(lambda: real.node("c1")["NodeAddr"] == "c1" and not real.node("c1").get("Extra"))
    assert list(ec2.instances) == [instance.id]
    assert real.cluster.lines("resume") == real.cluster.lines("suspend") == []


def test_a_static_node_is_replaced_and_outlives_its_manager(real, ec2):
    real.start(static_nodes="c3")
    real.run("check")
    real.await_state("c3", "IDLE+CLOUD")
    (first,) = ec2.alive()
    real.kill_manager()
    real.manage()
    eventually(lambda: [each["status"] for each in real.group()["instances"]] == ["running"])
    assert ec2.alive() == [first]

    ec2.take(first)
    (second,) = eventually(ec2.alive, 60)
    real.await_state("c3", "IDLE+CLOUD")
    assert real.node("c3")["Extra"] == second.id
    assert len(ec2.instances) == 2
    log = real.manager.log.read_text()
    assert f"{first.id} of c3: EC2 took the spot instance back" in log
    assert f"gives {second.id} to c3" in log


def test_a_job_gets_all_its_nodes_or_none(real, ec2):
    ec2.capacity[TYPES[0]] = 1
    real.start()
    step = f"hostname h1; srun printenv SLURMD_NODENAME >>{real.cluster.work}/step"
    job = real.submit("--nodelist=c[1-2]", then=step)
    for name in ("c1", "c2"):
        eventually(lambda n=name: "InsufficientInstanceCapacity" in real.node(n).get("Reason", ""))
    assert ec2.instances == {}

    del ec2.capacity[TYPES[0]]
    real.run("retry")
    for name in ("c1", "c2"):
        real.await_state(name, OFF)
    real.slurm.run("scontrol", "update", f"jobid={job}", "starttime=now")
    assert real.await_runs(1) == ["c[1-2]"]
    assert sorted(real.cluster.await_lines("step", 2)) == ["c1", "c2"]
    assert len(ec2.instances) == 2


def test_without_a_manager_resume_refuses_and_only_nodes_that_are_down_end(real, ec2):
    real.start({"heartbeat_timeout": "8s"})
    real.submit("--nodelist=c1", "--no-requeue", then="sleep 1000")
    real.await_runs(1)
    (instance,) = ec2.alive()
    real.kill_manager()
    eventually(lambda: "has made no pass since" in real.run("status", status=None).stderr)

    real.submit("--nodelist=c2")
    eventually(lambda: "is not running" in real.node("c2").get("Reason", ""))
    assert "has made no pass since" in real.cluster.await_lines("resume", 1)[0]
    assert ec2.alive() == [instance]

    real.slurm.run("scontrol", "update", "nodename=c1", "state=down", "reason=by hand")
    eventually(lambda: not instance.is_alive)
    assert instance.reason == "Client.InstanceInitiatedShutdown"


@pytest.mark.parametrize(("version", "lines"), [("23.11.0", 30), ("25.11.5", 30), ("25.11.6", 1)])
def test_newer_releases_get_instance_ids(site, ec2, version, lines):
    slurm, names = with_fake_slurm(site, version, 30)
    slurm.set(names, state=POWERING_UP)
    slurm.set(["c1"], instanceid="i-01,i-02")
    site.manage()
    eventually(lambda: len(bindings(slurm)) == 30)
    assert bindings(slurm) == {(each.id, each.address) for each in ec2.alive()}
    assert len(ec2.instances) == 30
    assert [len(run) for run in slurm.updates()] == [lines]

    slurm.set(names, state=OFF)
    site.run("suspend", "c[1-30]")
    eventually(lambda: not ec2.alive() and not bindings(slurm))
    assert [node["nodeaddr"] for node in slurm.nodes().values()] == names


def test_best_effort_binds_what_came(site, ec2):
    ec2.capacity[TYPES[0]] = 1
    slurm, names = with_fake_slurm(site, "25.11.6", top={"strategy": "best-effort"})
    site.manage()
    jobs = site.cluster.base / "resume.json"
    jobs.write_text(json.dumps({"jobs": [{"job_id": 1, "nodes_resume": "c[1-2]"}]}))
    slurm.set(names, state=POWERING_UP)
    site.run("resume", "c[1-2]", env={"SLURM_RESUME_FILE": str(jobs)})
    eventually(lambda: "InsufficientInstanceCapacity" in slurm.nodes()["c2"].get("reason", ""))
    (instance,) = ec2.alive()
    assert bindings(slurm) == {(instance.id, instance.address)}


def test_protection_outlives_the_manager_until_a_retry(site, ec2):
    top = {"boot_timeout": "1s", "poll_interval": "3s"}
    slurm, names = with_fake_slurm(site, "25.11.6", 10, top, image=BROKEN_IMAGE)
    slurm.set(names, state=POWERING_UP)
    site.manage()
    eventually(lambda: site.group()["is_protected"] and not ec2.alive())
    site.manager.send_signal(signal.SIGTERM)
    assert site.manager.wait(30) == 0
    (site.cluster.base / "cloud/status").unlink()
    site.manage()
    assert "10 instances in a row never came up" in site.run("status").stdout
    assert len(ec2.instances) == 10
    site.run("retry")
    eventually(lambda: not site.group()["is_protected"])


def test_without_its_journal_the_manager_takes_back_what_nodes_name(site, ec2):
    slurm, names = with_fake_slurm(site, "25.11.6")
    slurm.set(names, state=POWERING_UP)
    site.manage()
    eventually(lambda: len(bindings(slurm)) == 2)
    site.kill_manager()
    shutil.rmtree(site.cluster.base / "cloud")
    slurm.set(["c1"], state="ALLOCATED+CLOUD")
    slurm.set(["c2"], state=OFF)
    site.manage()
    eventually(lambda: len(ec2.alive()) == 1)
    (kept,) = ec2.alive()
    assert bindings(slurm) == {(kept.id, kept.address)}
    assert slurm.nodes()["c1"]["instanceid"] == kept.id


def test_settings_that_lose_sight_of_an_instance_are_refused(site, ec2):
    slurm, names = with_fake_slurm(site, "25.11.6")
    slurm.set(names, state=POWERING_UP)
    site.manage()
    assert "another `slurm-cloud manage`" in site.run("manage", status=1).stderr
    eventually(lambda: len(bindings(slurm)) == 2)
    site.kill_manager()
    site.configure({"scontrol": str(slurm.program)}, nodes="c1")
    assert "c2 still has the instance" in site.run("manage", status=1).stderr
    assert len(ec2.alive()) == 2


def test_check_asks_ec2_and_slurm_and_launches_nothing(site, ec2):
    slurm, _ = with_fake_slurm(site, "25.11.6")
    top = {"scontrol": str(slurm.program)}
    site.configure(top, nodes="c1")
    assert "c2: in Slurm's cloud, but in no group" in site.run("check").stderr
    for group, complaint in [
        ({"image": "ami-00000000"}, "InvalidAMIID.NotFound"),
        ({"nodes": "c[1-9]"}, "c3 and 6 more: not shown by Slurm"),
        ({"nodes": "c1", "static_nodes": "c2"}, "add to SuspendExcNodes"),
    ]:
        site.configure(top, **group)
        assert complaint in site.run("check", status=1).stderr
    assert ec2.instances == {}


@pytest.mark.parametrize(
    ("top", "group", "complaint"),
    [
        ({"clutser": "x"}, {}, "line 6: `clutser`"),
        ({"state_dir": "state"}, {}, "absolute path"),
        ({"heartbeat_timeout": "1s"}, {}, "at least 3 times `poll_interval`"),
        ({}, {"nodes": "c[2-1]"}, "no range of numbers"),
        ({}, {"static_nodes": "c2"}, "c2 is named twice"),
        ({}, {"launch_template": "both"}, "either an image or a launch template"),
        ({}, {"instance_types": "m5.large"}, '["c7i.large"]'),
    ],
)
def test_bad_settings_are_named(site, top, group, complaint):
    site.configure(top, **group)
    assert complaint in site.run("manage", status=1).stderr
