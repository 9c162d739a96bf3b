"""The examples of README.md and docs/, run as they are written, and the links between the pages.

Each sh, toml or python block is named by a test's `@runs`, or else in NOT_RUN.
"""

import gzip
import json
import re
import shutil
import urllib.request

import pytest
from conftest import skip_if
from lab.cluster import PROGRAM, ROOT, eventually
from lab.ec2_catalog import OURS
from lab.gpus import Gpus, zone_where
from lab.manual import (
    BLOCKS,
    PAGES,
    Reader,
    anchors_in,
    blocks_named,
    commands_in,
    free_ports,
    links_in,
    swapped,
)
from lab.nodes import staff
from lab.queues import FAST, queue
from lab.scontrol import POWERING_UP, Scontrol
from lab.tools import fake_tool

NOT_RUN = {
    "README.md: scripts/test": "installs packages, builds, and runs these tests",
    "contributing.md: TOWLINE_UNITY": "builds",
    "contributing.md: rails up": "makes hosts under a fixed name; the fixture `lab` runs that tool",
    "contributing.md: bin/simulate": "is a long campaign; scripts/test runs a short one",
    "ec2.md: aws ec2": "asks the real AWS",
    "installing.md: pip install": "builds; test_packages.py does that",
    "installing.md: apt install": "installs packages",
    "installing.md: conda install": "installs packages",
    "installing.md: scripts/package": "builds; test_packages.py does that",
    "installing.md: cmake --install": "builds; test_install.py installs the build that there is",
    "installing.md: systemctl": "changes the user's services",
    "link.md: cmake --install": "builds; test_install.py builds against the installed library",
    "mpi.md: mpi-env": "needs ssh; test_mpi.py runs it with a stand-in, on test hosts",
    "watching.md: ssh -t": "needs ssh",
    "workers.md: deploy-ssh": "needs ssh; test_deploy_ssh.py runs it with a stand-in",
}
CLOUD_SETTINGS = "slurm-cloud.md: state_dir"
RUN = [CLOUD_SETTINGS]  # By the fixture `site`.
EXAMPLES = ("sh", "toml", "python")
OTHER_LANGUAGES = ("", "cmake", "console", "cpp", "ini", "json")


def runs(*names):
    """Gives the test's `reader` each of those blocks in turn."""
    RUN.extend(names)
    pages = [name.partition(":")[0] for name in names]
    return pytest.mark.parametrize("reader", names, indirect=True, ids=pages)


@pytest.fixture
def reader(request, cluster):
    """Name it after `slurm` and `ec2`, so that its server stops before they do."""
    (block,) = blocks_named(request.param)
    reader = Reader(cluster, block)
    yield reader
    reader.close()


@pytest.fixture
def roomy(served):
    """A server, and a worker with more than any example asks for."""
    served.start_worker("--resource=mem=sum(65536)", cpus=8)
    return served


@pytest.fixture
def gpus(cluster):
    """Two cards, at one o'clock in the night."""
    gpus = Gpus(cluster.base / "gpus", PROGRAM)
    cluster.env |= gpus.env | zone_where("01:00", 0)
    return gpus


@pytest.fixture
def account(ec2):
    """The fake EC2, with what the examples name."""
    ec2.region = "eu-west-1"
    ec2.images["ami-0123456789abcdef0"] = OURS
    ec2.types |= {"c7i.2xlarge": OURS, "c6i.2xlarge": OURS}
    ec2.subnets.add("subnet-0a1b2c3d")
    return ec2


def test_every_example_is_run_or_has_a_reason():
    names = [*RUN, *NOT_RUN]
    assert [name for name in names if len(blocks_named(name)) != 1] == []
    named = [block for name in names for block in blocks_named(name)]
    examples = [block for block in BLOCKS if block.language not in OTHER_LANGUAGES]
    assert [block for block in examples if named.count(block) != 1] == []
    assert {block.language for block in examples} == set(EXAMPLES)


def test_commands_that_are_not_run_parse(cluster):
    def parses(words):
        # The program reads its variables after the command line, and before it does anything.
        result = cluster.run(*words, env={"TOWLINE_DEBUG": "only parse"}, status=None)
        return result.returncode == 0 if words == ["--version"] else "only parse" in result.stderr

    assert not parses(["dashboard", "--no-such-flag"])
    blocks = [block for name in NOT_RUN for block in blocks_named(name)]
    commands = [words for block in blocks for words in commands_in(block.text)]
    assert {"run", "mpi-env", "dashboard", "worker"} <= {words[0] for words in commands}
    assert [words for words in commands if not parses(words)] == []
    assert not cluster.dir.exists()


def test_links_and_anchors_resolve():
    def resolves(page, link):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        return target.exists() and (not anchor or anchor in anchors_in(target))

    assert not resolves(ROOT / "README.md", "docs/jobs.md#no-such-heading")
    links = [(page, link) for page in PAGES for link in links_in(page)]
    assert len(links) > len(PAGES)
    assert [(page.name, link) for page, link in links if not resolves(page, link)] == []


@pytest.mark.parametrize(
    ("claim", "row"),
    [
        ("times the rate of `xargs", "`/bin/true`: speed as a ratio to `xargs`"),
        ("of a bare `exec` loop's", "`/bin/true`: speed as a ratio to the bare loop"),
        ("times Ray's", "Empty Python calls: speed as a ratio to Ray"),
        ("µs of the server's cpu", "Server cpu for a task of an array, µs"),
    ],
)
def test_the_readme_repeats_the_measured_figures(claim, row):
    told = re.search(rf"([\d.]+) {re.escape(claim)}", " ".join(PAGES[0].read_text().split()))[1]
    table = (ROOT / "docs/performance.md").read_text()
    measured = re.search(rf"\| {re.escape(row)} \| \**([\d.]+)", table)[1]
    assert told == f"{float(measured):.{len(told.partition('.')[2])}f}"


def test_the_readme_lists_every_page():
    listed = re.findall(r"^\| \[.+?\]\((.+?)\)", PAGES[0].read_text(), re.MULTILINE)
    assert sorted(listed) == sorted(str(page.relative_to(ROOT)) for page in PAGES[1:])


@runs("README.md: gzip")
def test_files_are_compressed_without_set_up(cluster, reader):
    for name in ("a.csv", "b c.csv"):
        reader.write(name, name)
    reader.run()
    found = {each.stem: gzip.decompress(each.read_bytes()) for each in cluster.work.iterdir()}
    assert found == {"a.csv": b"a.csv", "b c.csv": b"b c.csv"}


@runs("README.md: server start")
def test_a_server_and_a_worker(reader):
    assert re.findall(r"^seed (\d+)$", reader.run(), re.M) == [str(n) for n in range(1, 101)]


@runs("README.md: alloc add")
def test_queues_are_added(cluster, slurm, account, reader):
    cluster.env["AWS_REGION"] = account.region
    cluster.start_server()
    reader.swap({"--partition=cpu": "--partition=main"})
    reader.run()
    assert [queue(cluster, id)["manager"] for id in (1, 2)] == ["Slurm", "EC2"]


@runs("README.md: lease run")
def test_training_gets_two_cards_at_night(gpus, reader):
    reader.write("train.py", "import os; print(os.environ['CUDA_VISIBLE_DEVICES'])")
    assert sorted(reader.run().strip().split(",")) == gpus.uuids


@runs("README.md: --retries")
def test_a_bad_day_ends_well(roomy, reader):
    reader.stand_in("simulate.sh", "[ $HQ_INSTANCE_ID = 2 ]")
    reader.swap({"1-10000": "1-2"})
    reader.run()
    assert roomy.wait(1) == {"finished": 2}
    assert len(reader.calls()) == 6


@runs("README.md: Executor")
def test_squares_are_summed(reader):
    assert int(reader.run_python()) == sum(n * n for n in range(1000))


@runs("allocations.md: alloc add")
def test_slurm_gives_workers(cluster, slurm, reader):
    cluster.env |= FAST
    reader.stand_in("simulate", "echo $SLURM_JOB_PARTITION")
    reader.swap({"1-100000": "1-2", "--partition=cpu": "--partition=main"})
    reader.run()
    assert cluster.output(1) == "main\n" * 2


@runs("bad-days.md: job stats")
def test_a_failed_task_is_retried_within_its_memory(roomy, reader):
    reader.stand_in("simulate.sh", "echo $TOWLINE_MEMORY_LIMIT; [ $HQ_INSTANCE_ID = 1 ]")
    reader.swap({"1-10000": "1-2"})
    reader.run()
    assert roomy.output(1) == f"{2 << 30}\n" * 2


@runs("bad-days.md: --warn-signal")
def test_a_warned_script_goes_on_from_its_checkpoint(roomy, reader):
    reader.stand_in("advance", '[ "$HQ_INSTANCE_ID $1" != "0 1" ] || kill -USR1 $PPID')
    reader.swap({"1000": "3"})
    assert roomy.wait(roomy.submit(reader.write("job.sh"))) == {"finished": 1}
    assert reader.calls() == [f"advance {step} #0" for step in (0, 1, 1, 2)]


@runs("ec2.md: alloc add")
def test_an_instance_gets_inputs_and_returns_outputs(cluster, account, reader):
    cluster.env |= FAST
    account.hidden.append(cluster.work)
    reader.write("reference.fa", "ACGT")
    reader.write("align.sh", "#!/bin/sh\ncp reference.fa aligned/$HQ_TASK_ID.bam")
    reader.swap({"6790": free_ports(1)[0], "1-1000": "1-2"})
    reader.run()
    assert cluster.wait(1) == {"finished": 2}
    assert [cluster.lines(f"aligned/{id}.bam") for id in (1, 2)] == [["ACGT"]] * 2


@runs("files.md: --no-shared-disk")
def test_files_come_and_go(served, reader):
    for name in ("reference.fa", "reads/1.fq", "reads/2.fq"):
        reader.write(name, f"{name}\n")
    reader.write("align.sh", "#!/bin/sh\ncat reference.fa reads/* >aligned/$HQ_TASK_ID.bam")
    reader.swap({"1-100": "1-2"})
    reader.run()
    assert served.wait(1) == {"finished": 2}
    assert served.lines("aligned/2.bam") == ["reference.fa", "reads/2.fq"]


@runs("job-files.md: mesh and solve")
def test_a_graph_runs_in_order(roomy, reader):
    reader.stand_in("mesh")
    reader.stand_in("solve", "echo $HQ_RESOURCE_VARIANT")
    assert roomy.output(roomy.submit_file(reader.text)) == "1\n"
    assert reader.calls() == ["mesh #1", "solve --fast #2"]


@runs("jobs.md: names.txt")
def test_an_entry_stays_text(cluster, reader):
    reader.write("names.txt", "it's a $name\n")
    reader.write("it's a $name", "b\na\n")
    reader.run()
    assert cluster.lines("it's a $name.sorted") == ["a", "b"]


@runs("jobs.md: first sweep")
def test_directives_make_the_job(roomy, reader):
    reader.stand_in("simulate", "echo $OMP_NUM_THREADS $HQ_RESOURCE_REQUEST_mem")
    reader.swap({"1-100": "1-2"})
    assert roomy.output(roomy.submit(reader.write("job.sh"))) == "4 2048 compact\n" * 2
    assert sorted(reader.calls()) == ["simulate --seed 1 #1", "simulate --seed 2 #2"]
    assert [job["name"] for job in roomy.json("job", "list", "--all")] == ["first sweep"]


@runs("jobs.md: job open")
def test_an_open_job_takes_two_submits(roomy, reader):
    reader.stand_in("first")
    reader.stand_in("second")
    reader.write("inputs.txt", "a\nb\n")
    reader.run()
    assert roomy.wait(1) == {"finished": 3}
    assert sorted(reader.calls()) == ["first #0", "second #1", "second #2"]


@runs("journal.md: jq")
def test_the_stream_tells_of_a_failure(roomy, reader):
    if not shutil.which("jq"):
        pytest.skip("needs jq")
    reader.swap({"jq -c": "jq -c --unbuffered"})  # As it is on a terminal.
    shell = reader.start()
    roomy.submit("--array=17", "false")
    event = json.loads(eventually(shell.out.read_text))["event"]
    (shown,) = blocks_named('journal.md: {"event"')
    assert event == json.loads(shown.text)["event"] | {"job": 1}


@runs("leases.md: gpu status")
def test_leases_and_tasks_share_cards(cluster, gpus, reader):
    for name in ("demo", "train", "sweep"):
        reader.write(name, f"#!/bin/sh\necho {name} $TOWLINE_GPUS")
    reader.swap({"1-500": "1-2"})
    assert re.match(r"demo gpu[01]\ntrain gpu0,gpu1\n", reader.run())
    assert re.fullmatch(r"(sweep gpu[01]\n){2}", cluster.output("last"))


@runs("leases.md: --lease-file")
def test_others_can_only_lease(cluster, gpus, reader):
    shared = cluster.base / "etc"
    reader.swap({"6789": free_ports(1)[0], "sudo ": "", "/etc/towline": shared})
    reader.run()
    other = {"env": {"TOWLINE_SERVER_DIR": str(shared)}}
    leased = cluster.run("lease", "run", "printenv", "CUDA_VISIBLE_DEVICES", **other)
    assert leased.stdout.strip() in gpus.uuids
    assert "only for `lease`" in cluster.run("submit", "true", status=1, **other).stderr


@runs("mpi.md: -- mpirun", "resources.md: -- mpirun")
def test_mpirun_reaches_every_node(cluster, make_lab, reader):
    skip_if(not shutil.which("mpirun") and "needs Open MPI or MPICH")
    del cluster.env["TOWLINE_INTERFACES"]  # Test hosts reach nothing but each other.
    staff(cluster, make_lab(hosts=2, rails=1), cpus=1)
    reader.stand_in(reader.text.split()[-1], "hostname")
    reader.swap({"--nodes 4": "--nodes 2"})
    reader.run()
    assert sorted(cluster.output(1).split()) == ["h1", "h2"]


@runs("mpi.md: torchrun")
def test_task_exec_starts_each_rank_and_tells_of_a_failure(cluster, reader):
    fake_tool(cluster, "torchrun", '[ "$HQ_JOB_ID $4" != "2 1" ]')
    cluster.start_server()
    for name in ("node1", "node2"):
        cluster.start_worker(f"--hostname={name}")
    assert cluster.wait(cluster.submit("--nodes=2", "sh", reader.write("job"))) == {"finished": 1}
    calls = "\n".join(sorted(cluster.lines("torchrun.calls")))
    rank = r"--nnodes 2 --node-rank {} --master-addr {} train.py"
    assert re.fullmatch(rank.format(0, r"(node\d)") + "\n" + rank.format(1, r"\1"), calls)
    cluster.run("submit", "--wait", "--nodes=2", "sh", "job", status=None)
    assert cluster.counts(2) == {"failed": 1}


@runs("python.md: progress=True")
def test_map_gives_values_in_order(reader):
    assert json.loads(reader.run_python()) == [n * n for n in range(1000)]


@runs("python.md: executor.options")
def test_a_future_feeds_a_call_with_a_gpu(gpus, roomy, reader):
    before = """
import os, towline
executor = towline.Executor()
load = lambda path: path.upper()
train = lambda data: (data, os.environ["CUDA_VISIBLE_DEVICES"])
"""
    data, card = reader.run_python(before, "print(*model.result())").split()
    assert data == "TRAIN.CSV"
    assert card in gpus.uuids


@runs("python.md: LocalCluster")
def test_a_function_follows_a_program(cluster, reader):
    reader.run_python()
    assert cluster.lines("1.stdout") == ["10"]


@runs("resources.md: fpga")
def test_a_task_gets_resources_of_your_own(served, reader):
    reader.stand_in("simulate", "echo $HQ_RESOURCE_VALUES_fpga $HQ_RESOURCE_REQUEST_scratch")
    reader.swap({"worker start": "worker start --cpus 2"})  # This machine may have only one.
    reader.run()
    assert re.fullmatch(r"[ab] 120 compact\n", served.output(1))


@runs("servers.md: generate-access")
def test_keys_are_handed_out_in_advance(cluster, reader):
    client, worker = free_ports(2)
    reader.swap({"login1": cluster.host, "--client-port 6789": f"--client-port {client}"})
    reader.swap({"--worker-port 6790": f"--worker-port {worker}"})
    shell = reader.start()
    eventually(lambda: "Journal path" in shell.out.read_text())
    cluster.start_worker("--server-dir=worker")
    assert cluster.run("--server-dir=client", "run", "echo", "hi").stdout == "hi\n"


@pytest.fixture
def site(cluster, account):
    """The settings of slurm-cloud.md beside a slurm.conf, and a fake Slurm with their nodes."""
    account.boots = False
    (settings,) = blocks_named(CLOUD_SETTINGS)
    text = swapped(settings.text, {"/shared/towline": cluster.base / "cloud"})
    (cluster.base / "towline.toml").write_text(f'poll_interval = "1s"\n{text}')
    cluster.env["SLURM_CONF"] = str(cluster.base / "slurm.conf")
    slurm = Scontrol(cluster.base / "slurm", "25.11.6", [f"cpu{n}" for n in range(101)])
    fake_tool(cluster, "scontrol", f'{slurm.program} "$@" | sed "/^SuspendExc/s/(null)/cpu0/"')
    return slurm


@runs("slurm-cloud.md: slurm-cloud manage")
def test_the_manager_gives_a_node_its_instance(site, account, reader):
    site.set(["cpu1"], state=POWERING_UP)
    shell = reader.start()
    eventually(lambda: site.nodes()["cpu1"].get("instanceid") or shell.poll() is not None)
    assert site.nodes()["cpu1"].get("instanceid") in account.instances


@runs("slurm-cloud.md: slurm-cloud resume")
def test_resume_without_a_manager_sets_nodes_down(cluster, site, reader):
    site.set(["cpu1"], state=POWERING_UP)
    reader.swap({"/usr/local/bin/towline": PROGRAM, "/var/log/slurm": cluster.work})
    cluster.run("cpu1", program=reader.write("resume"), status=None)
    assert site.nodes()["cpu1"]["state"].startswith("DOWN"), cluster.lines("towline.log")


@runs("steering.md: --after")
def test_a_job_comes_after_another(roomy, reader):
    reader.stand_in("download.sh")
    reader.stand_in("merge.sh")
    reader.swap({"1-500": "1-3"})
    assert "did not finish" not in reader.run()
    assert [call.split()[0] for call in reader.calls()] == ["download.sh"] * 3 + ["merge.sh"]


@runs("streaming.md: --stream")
def test_one_tasks_output_is_read_from_the_stream(roomy, reader):
    reader.stand_in("simulate", "echo result $HQ_TASK_ID")
    reader.swap({"1-1000000": "16-18"})
    assert re.findall(r"result \d+", reader.run()) == ["result 17"]


@runs("watching.md: journal report")
def test_the_three_views_show_a_job(roomy, reader, tmux):
    roomy.wait(roomy.submit("--name=marmot", "true"))
    terminal, web, report = reader.text.splitlines()
    tmux.enter(terminal)
    assert "Overview" in tmux.await_text("marmot")
    shell = reader.start(web)
    address = eventually(lambda: re.search(r"(http://\S+/)(\?token=\w+)", shell.out.read_text()))
    with urllib.request.urlopen(f"{address[1]}data{address[2]}", timeout=60) as reply:
        assert b"marmot" in reply.read()
    reader.run(report)
    assert "marmot" in (roomy.work / "report.html").read_text()
