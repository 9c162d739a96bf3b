"""Programs that were written for hq: what they send, and how they read the replies."""

import json
import os
import re
import textwrap

import pytest
from lab.cluster import ROOT, eventually, is_alive
from lab.queues import install

SUBMITTED = re.compile(r"Job submitted successfully, job ID: (\d+)\n")


@pytest.fixture
def equipped(served):
    """A server, and a worker with all that these clients ask for."""
    resources = ("mem=sum(8192)", "gpus=[0]", "model=range(1-1)")
    served.start_worker(*(f"--resource={each}" for each in resources), cpus=4)
    return served


@pytest.fixture
def engines():
    """The programs of scripts/engines.txt."""
    directory = ROOT / "build/engines"
    if not (directory / "installed").exists():
        assert not os.environ.get("CI"), "CI must have the workflow engines"
        pytest.skip("needs the workflow engines, which scripts/test installs")
    return directory / "bin"


def test_a_real_snakemake_workflow(equipped, engines):
    (equipped.work / "Snakefile").write_text(
        textwrap.dedent("""
            rule gather:
                input: expand("part-{n}", n=[1, 2])
                output: "whole"
                shell: "cat {input} > {output}"
            rule part:
                output: "part-{n}"
                shell: "echo {wildcards.n} $HQ_RESOURCE_REQUEST_cpus > {output}"
        """)
    )
    equipped.shell(
        f"{engines}/snakemake --jobs 2 --seconds-between-status-checks 1 "
        "--executor cluster-generic --cluster-generic-submit-cmd 'hq submit --cpus 2'"
    )
    assert equipped.lines("whole") == ["1 2 compact", "2 2 compact"]
    assert [equipped.wait(job) for job in (1, 2, 3)] == 3 * [{"finished": 1}]


def test_the_real_aiida_scheduler(equipped, engines):
    driver = ROOT / "tests/lab/aiida_driver.py"
    result = equipped.shell(f"{engines}/python {driver}", env={"AIIDA_PATH": str(equipped.base)})
    assert json.loads(result.stdout) == {
        "ids": ["1", "2"],
        "listed": [["1", "aiida-7", "running"], ["2", "aiida-7", "queued"]],
        "killed": [True, True, False],
        "left": [],
        "complaints": 1,
    }
    assert equipped.lines("_scheduler-stdout.txt") == ["1024 compact"]


def test_older_aiida(equipped):
    (equipped.work / "job.sh").write_text("#!/bin/bash\n#HQ --resource mem=0\nsleep 1000")
    assert SUBMITTED.fullmatch(equipped.shell("hq job submit job.sh").stdout)
    eventually(lambda: equipped.counts(1) == {"running": 1})
    table = equipped.shell("hq job list --filter waiting,running").stdout
    assert re.findall(r"^\|\s+(\d+) \| (\S+) +\| (\w+) +\| (\d+) +\|$", table, re.M) == [
        ("1", "bash", "RUNNING", "1")
    ]
    details = equipped.shell("hq job info 1 --output-mode json").stdout
    assert json.loads(details)[0]["info"]["id"] == 1


@pytest.mark.parametrize("output", ["--log", "--stream"])
def test_nextflow(equipped, output):
    (equipped.work / ".command.run").write_text(
        textwrap.dedent(f"""\
            #!/bin/bash
            #HQ --name nf-align_1
            #HQ {output} {equipped.work}/.command.log
            #HQ --cwd {equipped.work}
            #HQ --resource mem=4096
            #HQ --cpus 4
            #HQ --time-limit 3600sec
            #HQ --resource gpus=1
            echo out; echo err >&2; echo >> started; sleep 1000
        """)
    )
    submit = "hq --output-mode=quiet submit --directives=file .command.run 2>&1"
    poll = "hq --output-mode=quiet job list --all 2>&1"
    assert equipped.shell(f"{submit}; {submit}").stdout == "1\n2\n"
    equipped.await_lines("started", 1)
    eventually(lambda: equipped.shell(poll).stdout == "1 RUNNING\n2 WAITING\n")
    if output == "--log":
        assert equipped.lines(".command.log") == ["out", "err"]
    equipped.shell("hq job cancel 1,2")
    assert equipped.shell(poll).stdout == "1 CANCELED\n2 CANCELED\n"


def test_um_bridge(equipped):
    (equipped.work / "job.sh").write_text(
        textwrap.dedent("""\
            #! /bin/bash
            #HQ --resource model=1
            #HQ --time-request=1m
            #HQ --time-limit=2m
            #HQ --stdout none
            #HQ --stderr none
            sleep 1000 &
            echo $K $! > url-$HQ_JOB_ID
            wait
        """)
    )
    job = equipped.shell("hq submit --env K=V --priority=-0 --output-mode=quiet job.sh").stdout[:-1]
    value, pid = equipped.await_lines(f"url-{job}", 1)[0].split()
    assert value == "V"
    poll = f"hq job info {job} | grep State | awk '{{print $4}}'"
    eventually(lambda: equipped.shell(poll).stdout == "RUNNING\n")
    equipped.shell(f"hq job cancel {job}")
    assert equipped.shell(poll).stdout == "CANCELED\n"
    eventually(lambda: not is_alive(pid))


@pytest.mark.parametrize(
    "flags",
    [
        "--backlog 1 --time-limit 30m --name aiida --no-hyper-threading "
        "--workers-per-alloc 2 -- -p x",
        "--time-limit 10m --idle-timeout 3m --backlog 1 --workers-per-alloc 1 --max-worker-count 5 "
        '--resource "model=range(1-1)" --cpus=1 -- -p x',
        "--time-limit=600s -- -p x -A project --gpus=1",
    ],
    ids=["aiida", "um_bridge", "heappe"],
)
def test_the_queues_that_clients_add(cluster, flags):
    install(cluster, sbatch="echo Submitted batch job 7", scancel="", squeue="")
    cluster.start_server()
    added = cluster.shell(f"hq alloc add slurm {flags}")
    assert (added.stdout, "queue 1 was added" in added.stderr) == ("", True)
    assert "-p,x" in cluster.shell("hq alloc list").stdout
    assert "removed" in cluster.shell("hq alloc remove 1").stderr


def test_heappe(equipped):
    result = equipped.shell(
        "(nohup hq server start &) && sleep 1 && hq submit --name=s --time-limit=60s --cwd=d "
        "--stdout=o --stderr=e --array=1-1 --env K=V --resource gpus=1 true"
    )
    assert SUBMITTED.fullmatch(result.stdout)
    equipped.wait(1)
    (job,) = json.loads(equipped.shell("hq job info 1 --output-mode=json").stdout)
    assert (job["info"]["name"], job["info"]["task_stats"]["finished"]) == ("s", 1)
    assert job["tasks"][0]["started_at"] <= job["tasks"][-1]["finished_at"]
    assert equipped.shell("hq job info 2 --output-mode=json").stdout == "[]\n"


def test_batchtools(equipped):
    submit = (
        "hq submit --name=job1a2b --stdout=none --stderr=none --cpus=3 --resource mem=512MiB "
        "--time-limit=60s --time-request=60s -- sh -c 'sleep 1000'"
    )
    assert SUBMITTED.findall(equipped.shell(f"{submit}; {submit}").stdout) == ["1", "2"]

    def ids(state):
        listed = equipped.shell(f"hq job list --filter {state} --output-mode json").stdout
        return [job["id"] for job in json.loads(listed)]

    eventually(lambda: (ids("running"), ids("waiting")) == ([1], [2]))
    equipped.shell("hq job cancel 2")
    assert ids("waiting") == []


def test_a_batch_script_around_a_server(cluster):
    script = """
        hq server stop &> /dev/null || true
        hq server start --host 127.0.0.1 &> /dev/null &
        until hq job list &> /dev/null; do sleep 0.1; done
        hq server info > /dev/null
        hq worker start --manager slurm --on-server-lost finish-running --cpus=2 &> /dev/null &
        hq worker wait 1
        hq worker list | grep -c RUNNING
        hq worker stop all
        hq server stop
        wait
    """
    env = {"TOWLINE_SERVER_DIR": "", "HQ_SERVER_DIR": str(cluster.dir), "SLURM_JOB_ID": "77"}
    assert cluster.shell(script, env=env).stdout == "1\n"
