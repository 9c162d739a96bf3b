"""`job submit-file`: graphs and arrays in TOML."""

import re

import pytest
from lab.cluster import parse_record

TASK = '[[task]]\ncommand = ["true"]\n'


def task(script, **keys):
    lines = "".join(f"{key} = {value}\n" for key, value in keys.items())
    return f'[[task]]\ncommand = ["sh", "-c", "{script}"]\n{lines}'


def test_tasks_run_after_their_dependencies(staffed):
    note = "echo $HQ_TASK_ID >> order"
    toml = task(note, deps=[4, 2]) + task(note, id=2, deps=[4]) + task(f"sleep 0.2; {note}", id=4)
    (staffed.work / "job.toml").write_text(toml)
    result = staffed.run("job", "submit-file", "job.toml")
    assert (result.stdout, result.stderr) == ("Job submitted successfully, job ID: 1\n", "")
    assert staffed.wait(1) == {"finished": 3}
    assert staffed.lines("order") == ["4", "2", "5"]
    record = parse_record(staffed.run("job", "info", 1).stdout)
    assert (record["Tasks"], record["Submission directory"]) == ("3; Ids: 2,4-5", str(staffed.work))
    assert "Command" not in record
    assert parse_record(staffed.run("task", "info", 1, 5).stdout)["Dependencies"] == "2,4"


def test_a_failure_aborts_what_depends_on_it(staffed):
    job = staffed.submit_file(task("false") + task(":", deps=[1]) + task(":", deps=[2]) + TASK)
    staffed.wait(job)
    states = [each["state"] for each in staffed.tasks(job)]
    assert states == ["failed", "aborted", "aborted", "finished"]


def test_every_key_of_a_task(staffed):
    job = staffed.submit_file("""
        name = "all keys"
        max_fails = 2
        data_layer = true
        [[task]]
        command = ["sh", "-c", "cat; echo $A; pwd"]
        env = { A = "b" }
        cwd = "sub"
        stdin = "in\\n"
        stdout = "out:%{TASK_ID}"
        stderr = { path = "err", on_close = "rm-if-finished" }
        pin = "omp"
        task_dir = true
        time_limit = "1m 10s"
        priority = -1
        crash_limit = "unlimited"
        [[task.request]]
        resources = { cpus = "8 tight", gpus = 0.25, mem = 2048 }
        time_request = "10s"
        weight = 2
        [[task.request]]
        resources = { cpus = 1 }
        [[task]]
        command = ["echo", "second"]
        stderr = "none"
        crash_limit = 7
    """)
    assert staffed.output(job) == f"in\nb\n{staffed.work}/sub\nsecond\n"
    assert [path.name for path in (staffed.work / "sub").iterdir()] == ["out:1"]
    (detail,) = staffed.json("job", "info", job)
    assert (detail["info"]["name"], detail["max_fails"]) == ("all keys", 2)
    first, second = detail["submits"][0]["graph"]
    assert [first[key] for key in ("pin_mode", "task_dir", "time_limit", "priority")] == [
        "openmp",
        True,
        70.0,
        -1,
    ]
    assert (first["crash_limit"], second["crash_limit"]) == ("unlimited", 7)
    assert first["resources"][0]["min_time"] == 10.0
    assert second["program"] == {
        "args": ["echo", "second"],
        "env": {},
        "cwd": str(staffed.work),
        "stdout": "%{CWD}/job-1/%{TASK_ID}.stdout",
        "stderr": None,
    }
    assert parse_record(staffed.run("task", "info", job, 1).stdout)["Resources"] == (
        "# Variant 1\ncpus: 8 tight\ngpus: 0.25 compact\nmem: 2048 compact\n[weight: 2]\n\n"
        "# Variant 2\ncpus: 1 compact"
    )


@pytest.mark.parametrize(
    ("keys", "output"),
    [
        ('ids = "2-6:4"', "2=\n6=\n"),
        ('entries = ["a", ""]', "0=a\n1=\n"),
        ('ids = "9,1-2"\nentries = ["a", "b", "c"]', "1=b\n2=c\n9=a\n"),
    ],
)
def test_an_array(staffed, keys, output):
    toml = f'[array]\ncommand = ["sh", "-c", "echo $HQ_TASK_ID=$HQ_ENTRY"]\n{keys}'
    assert staffed.output(staffed.submit_file(toml)) == output


def test_a_stream_takes_the_channels_that_have_no_path(served):
    job = served.submit_file(f'stream = "logs"\n{TASK}stderr = "err"\n')
    program = served.json("job", "info", job)[0]["submits"][0]["graph"][0]["program"]
    assert (program["stdout"], program["stderr"]) == ("<pipe>", "err")


def test_a_graph_of_many_parts(staffed):
    tasks = (task("false", id=n, deps=[n + 1] if n < 4999 else []) for n in range(5000))
    job = staffed.submit_file("".join(tasks))
    assert staffed.wait(job) == {"failed": 1, "aborted": 4999}
    assert len(staffed.json("job", "info", job)[0]["submits"][0]["graph"]) == 5000


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_from_windows(served, encoding):
    (served.work / "job.toml").write_bytes((2 * TASK).replace("\n", "\r\n").encode(encoding))
    served.run("job", "submit-file", "job.toml")
    assert served.run("job", "task-ids", 1).stdout == "1-2\n"


@pytest.mark.parametrize(
    ("toml", "cause"),
    [
        ("", " has no tasks"),
        ("nam = 1", ", line 1: `nam`: there is no such key"),
        ('name = "a\\tb"\n' + TASK, ", line 1: `name`: a job's name cannot contain a tab"),
        (TASK + "dep = [1]", ", line 3: `dep`: there is no such key"),
        (TASK + "id = ", ", line 3: this is not valid TOML"),
        # These fail assertions of toml++, if those are on.
        ("[[[task]]]", ", line 1: this is not valid TOML"),
        ('command = ["true",}]', ", line 1: this is not valid TOML"),
        ("a = 1979-05-27T:", ", line 1: this is not valid TOML"),
        (TASK + "id = -1", ", line 3: `id`: it must be a whole number"),
        (TASK + "[[task]]", ", line 3: `task`: it needs a command"),
        ('[[task]]\ncommand = "true"', ", line 2: `command`: it must be a list"),
        ('[task]\ncommand = ["true"]', ", line 1: `task`: it must be a list, like [[task]]"),
        (TASK + 'time_limit = "30"', ", line 3: `time_limit`: '30' has no unit"),
        (TASK + 'stdout = { path = "a" }', ", line 3: `stdout`: it needs both"),
        (TASK + 'cwd = "%{CWD}"', ", line 1: `task`: the working directory cannot"),
        (TASK + "[[task.request]]\nweight = 2", ", line 3: `request`: it asks for nothing"),
        (TASK + "[[task.request]]\nresources.cpus = 0", ", line 4: `cpus`: the amount must"),
        (2 * (TASK + "id = 1\n"), ", line 4: an earlier task has the id 1"),
        (TASK + "deps = [9]", ", line 1: task 1 depends on 9"),
        (
            task(":", deps=[2]) + task(":", deps=[1]),
            ", line 1: the dependencies form a cycle: 1 -> 2",
        ),
        (TASK + '[array]\nids = "1"\ncommand = ["a"]', ", line 1: `task`: a file has either"),
        ('[array]\ncommand = ["a"]', ", line 1: `array`: it needs ids, entries or both"),
        (
            '[array]\ncommand = ["a"]\nids = "1"\nentries = ["a", "b"]',
            ", line 1: `array`: it has 1 id",
        ),
        pytest.param(5000 * TASK + "x = 1", ", line 10001: `x`", id="far down"),
        pytest.param("a." * 99999 + "a = 1", ", line 1: a key is nested deeper", id="deep"),
    ],
)
def test_errors_give_file_and_line(cluster, toml, cause):
    (cluster.work / "job.toml").write_text(toml)
    assert f"job.toml{cause}" in cluster.run("job", "submit-file", "job.toml", status=1).stderr


def test_a_resource_that_no_worker_can_have_is_refused(cluster):
    (cluster.work / "job.toml").write_text(TASK + 'request = [{ resources = { "my_res" = 1 } }]')
    error = cluster.run("job", "submit-file", "job.toml", status=1).stderr
    assert "job.toml, line 3: `my_res`: no worker can have" in error


@pytest.mark.parametrize(
    ("line", "doubt"),
    [
        ("request = [{ n_nodes = 1, resources = { cpus = 2 } }]", "`resources`: n_nodes takes"),
        ('stdout = "p.log:rm-if-finished"', '`stdout`: .* on_close = "rm-if-finished" }'),
    ],
)
def test_a_likely_mistake_is_told_once(served, line, doubt):
    for toml in (2 * f"{TASK}{line}\n", f'[array]\ncommand = ["true"]\n{line}\nids = "1"'):
        (warning,) = served.run("job", "submit-file", "-", input=toml).stderr.splitlines()
        assert re.search(f"WARN stdin, line 3: {doubt}", warning)


@pytest.mark.parametrize("line", ['name = "other"', "max_fails = 0", ""])
def test_an_open_job_keeps_its_name_and_max_fails(served, line):
    served.run("job", "open", "--name=mine")
    result = served.run("job", "submit-file", "-", "--job=1", input=f"{line}\n{TASK}")
    assert ("do nothing with --job" in result.stderr) == bool(line)
    (detail,) = served.json("job", "info", 1)
    assert (detail["info"]["name"], detail["max_fails"]) == ("mine", None)
