"""Each does one round of a kind of work, checks it, and gives the number of its tasks."""

import time
from pathlib import Path

from soak.checker import check_all_gone, check_calls, check_job, check_ran, parse_log, require

WITNESS = str(Path(__file__).with_name("witness"))
STUBBORN = ("--crash-limit=unlimited",)
SILENT = ("--stdout=none", "--stderr=none")
CALLS = """
import os, re, subprocess, sys, towline
from pathlib import Path
witness = sys.argv[2:]
def name_of_worker(pid):  # A call has its caller's environment.
    name = re.search("SOAK_WORKER=([-a-z0-9]+)", Path(f"/proc/{pid}/environ").read_text())
    stat = Path(f"/proc/{pid}/stat").read_text()
    return name[1] if name else name_of_worker(stat.rpartition(")")[2].split()[1])
def call(number):
    env = os.environ | {"SOAK_WORKER": name_of_worker(os.getpid())}
    return int(subprocess.check_output([*witness, str(number)], env=env).split()[0])
with towline.Executor(name=sys.argv[1], resources={"near": 1}, crash_limit=1000) as executor:
    print(executor.job_id, flush=True)
    print(*executor.map(call, range(30)))
"""


def log_in(ledger):
    return parse_log((ledger / "log").read_text())


def run_job(site, ledger, ids, command, deps=None):
    """Gives its id, and the instance that has each task's result."""
    job = site.persist(*command)["id"]
    site.persist("job", "wait", job)
    tasks = site.persist("task", "list", job)[str(job)]
    results = {task["id"]: task.get("instance", 0) for task in tasks if task["state"] == "finished"}
    require(len(tasks) == len(ids), f"job {job} has {len(tasks)} tasks")
    errors = {task["id"]: task["error"] for task in tasks if task.get("error")}
    require(not errors, f"tasks of job {job} have failed: {errors}")
    check_job(log_in(ledger), ids, results, site.killed, deps)
    check_all_gone(ledger)
    site.persist("job", "forget", job)
    return job, results


def submit(ledger, ids, *rest):
    return ["submit", f"--name={ledger.name}", f"--array={ids[0]}-{ids[-1]}", *STUBBORN, *rest]


def array(site, ledger, dice):
    ids = range(dice.randint(20, 120))
    return len(run_job(site, ledger, ids, submit(ledger, ids, *SILENT, WITNESS, ledger))[1])


def sprints(site, ledger, dice):
    """Its tasks only take notes, since the witness is too slow for a sprint."""
    time.sleep(dice.uniform(0, 4))  # Or the others would seldom get a cpu.
    count, nap = dice.choice([(dice.randint(300, 1500), ":"), (300, "sleep 0.00$(($$ % 10))")])
    ids = range(count)
    note = f'$HQ_TASK_ID $HQ_INSTANCE_ID $SOAK_WORKER" >>{ledger}/log'
    command = ("--priority=1", *SILENT, "sh", "-c", f'echo "start {note}; {nap}; echo "end {note}')
    return len(run_job(site, ledger, ids, submit(ledger, ids, *command))[1])


def graph(site, ledger, dice):
    ids = range(40)
    deps = {task: dice.sample(range(task), min(task // 8, 2)) for task in ids}
    settings = f'command = ["{WITNESS}", "{ledger}"]\ncrash_limit = "unlimited"\n'
    settings += 'stdout = "none"\nstderr = "none"\n'
    tasks = (f"[[task]]\nid = {task}\ndeps = {deps[task]}\n{settings}" for task in ids)
    (ledger / "job.toml").write_text(f'name = "{ledger.name}"\n' + "".join(tasks))
    return len(run_job(site, ledger, ids, ["job", "submit-file", ledger / "job.toml"], deps)[1])


def streams(site, ledger, dice):
    ids, logs = range(dice.randint(10, 40)), ledger / "streams"
    job, results = run_job(
        site, ledger, ids, submit(ledger, ids, f"--stream={logs}", WITNESS, ledger)
    )
    found = {each["id"]: each["stdout"] for each in site.persist("output-log", logs, "export", job)}
    require(
        found == {task: f"{task} {results[task]}\n" for task in ids}, f"the streams hold {found}"
    )
    return len(ids)


def staged_files(site, ledger, dice):
    ids, folder = range(8), ledger.relative_to(site.cluster.work)
    data = dice.randbytes(dice.randint(1, 3 << 20))
    (ledger / "in").write_bytes(data)
    flags = ["--resource=distant=1", f"--input={folder}/in", f"--output={folder}/out-%{{TASK_ID}}"]
    script = f"({WITNESS} {ledger} && cat {folder}/in) >{folder}/out-$HQ_TASK_ID"
    _, results = run_job(
        site, ledger, ids, submit(ledger, ids, *flags, *SILENT, "sh", "-c", script)
    )
    for task in ids:
        expected = f"{task} {results[task]}\n".encode() + data
        require(
            (ledger / f"out-{task}").read_bytes() == expected, f"output {task} is not the result's"
        )
    return len(ids)


def lease(site, ledger, dice):
    """Its lock is the card's. It may be refused while the server is away, or lose its worker."""
    number = dice.randrange(100)
    lock = f"{site.cluster.base}/$CUDA_VISIBLE_DEVICES"
    script = f"echo $TOWLINE_LEASE_ID; exec {WITNESS} {ledger} {number} {lock}"
    holder = site.workers["gpus"].name
    result = site.run("lease", "run", "--wait=forever", "sh", "-c", script)
    if not (ledger / "log").exists():
        require(result.returncode != 0, "a lease succeeded without running")
        return 0
    require(result.returncode == 0 or holder in site.killed, f"a lease was cut short: {result}")
    check_ran(log_in(ledger), [number] if result.returncode == 0 else [])
    site.persist("job", "wait", result.stdout.split()[0])
    site.persist("job", "forget", result.stdout.split()[0])
    return 1


def python_calls(site, ledger, dice):
    result = site.python("-c", CALLS, ledger.name, WITNESS, ledger)
    if not result.stdout and "TowlineError" in result.stderr:
        return 0  # The server was away, or its disk full.
    require(result.returncode == 0, f"the executor failed: {result.stderr}")
    job, *values = map(int, result.stdout.split())
    require(values == list(range(30)), f"the calls gave {values}")
    check_calls(log_in(ledger), range(30), site.killed)
    site.persist("job", "wait", job)
    site.persist("job", "forget", job)
    return len(values)


CAMPAIGNS = [array, sprints, graph, streams, staged_files, python_calls, lease, lease, lease]
