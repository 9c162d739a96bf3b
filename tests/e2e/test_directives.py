"""Scripts with a shebang and #HQ lines."""

import pytest

SCRIPT = """\
#! /bin/sh -u
# A comment, and then a blank line.

#HQ --name "two words" --array=1-2
  #TOWLINE --env A="b c" --priority
#HQ -3 --weight 2
echo "$A $HQ_TASK_ID $1"
#HQ --too-late
"""


def write(cluster, text, name="job.sh", encoding="utf-8"):
    (cluster.work / name).write_bytes(text.encode(encoding))
    return name


def test_a_script_needs_neither_a_path_nor_an_execute_bit(staffed):
    result = staffed.run("submit", write(staffed, SCRIPT), "x")
    assert (result.stderr, staffed.output(1)) == ("", "b c 1 x\nb c 2 x\n")
    spec = staffed.description(1)
    assert spec["program"]["args"] == ["/bin/sh", "-u", "job.sh", "x"]
    assert (spec["priority"], spec["resources"][0]["weight"]) == (-3, 20000)
    assert staffed.json("job", "list", "--all")[0]["name"] == "two words"
    assert staffed.run("run", "--array=5", "job.sh", "y").stdout == "b c 5 y\n"


def test_the_command_line_wins_and_lists_add_up(served):
    script = write(served, "#!/bin/bash\n#HQ --cpus 4 --resource a=1 --env A=1 --each-line no\n")
    job = served.submit("--cpus=2", "--resource=b=1", "--env=B=2", "--array=3", script)
    spec = served.description(job)
    assert {n["resource"]: n["request"]["Compact"] for n in spec["resources"][0]["resources"]} == {
        "a": 10000,
        "b": 10000,
        "cpus": 20000,
    }
    assert spec["program"]["env"] == {"A": "1", "B": "2"}
    assert [task["id"] for task in served.tasks(job)] == [3]
    assert served.json("job", "list")[0]["name"] == "bash"
    assert "twice" in served.run("submit", "--resource=a=2", "--array=3", script, status=1).stderr


@pytest.mark.parametrize(
    ("name", "mode", "priority"),
    [("JOB.SH", "auto", -3), ("job", "auto", 0), ("job", "file", -3), ("job.sh", "off", 0)],
)
def test_modes(served, name, mode, priority):
    spec = served.description(served.submit(f"--directives={mode}", write(served, SCRIPT, name)))
    assert (spec["priority"], len(spec["program"]["args"])) == (priority, 3 if priority else 1)


def test_directives_from_stdin(staffed):
    staffed.run("submit", "--stdin", "--directives=stdin", "sh", "-s", "z", input=SCRIPT)
    assert staffed.output(1) == "b c 1 z\nb c 2 z\n"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_script_from_windows(served, encoding):
    script = write(served, SCRIPT.replace("\n", "\r\n"), encoding=encoding)
    assert "carriage return" in served.run("submit", script).stderr
    spec = served.description(1)
    assert spec["program"]["args"] == ["/bin/sh", "-u", "job.sh"]
    assert (spec["priority"], len(served.tasks(1))) == (-3, 2)


def test_only_whole_lines_of_the_first_32_kib_count(served):
    padding = "#" * (32 * 1024 - len("#HQ --cpus 2\n\n#HQ --priority 1"))
    job = served.submit(write(served, f"#HQ --cpus 2\n{padding}\n#HQ --priority 12\n"))
    spec = served.description(job)
    assert (spec["priority"], spec["resources"][0]["resources"][0]["request"]) == (
        0,
        {"Compact": 20000},
    )


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("--cpus 0", "--cpus: the amount must be above 0"),
        ("--cpus 1,5", "--cpus: '1,5' is not a request"),
        ("--wait", "--wait is not an option that a directive can give"),
        ("--name", "--name needs a value"),
        ("--name --task-dir", "--name needs a value"),
        ("--task-dir=no", "--task-dir takes no value"),
        ('--name "open', "a quote is not closed"),
        ("--name 'a b'", "'b'' is not an option; only double quotes"),
        ("--cpus 2 # two", "'#' is not an option"),
        ("--pin omp", "--pin is given more than once"),
        ("--nodes 2", "--nodes excludes --pin"),
    ],
)
def test_errors_give_file_and_line(cluster, line, cause):
    script = write(cluster, f"#!/bin/sh\n#HQ --pin taskset\n#HQ {line}\n")
    assert f"job.sh, line 3: {cause}" in cluster.run("submit", script, status=1).stderr


def test_a_script_that_only_the_task_finds_runs_without_its_directives(staffed):
    (staffed.work / "bin").mkdir()
    (staffed.work / "bin/tool.sh").write_text("#!/bin/sh\n#HQ --cpus 99\n")
    (staffed.work / "bin/tool.sh").chmod(0o755)
    path = f"{staffed.work}/bin:/bin"
    for job in (
        staffed.submit("--cwd=bin", "./tool.sh"),
        staffed.submit(f"--env=PATH={path}", "tool.sh", env={"PATH": path}),
    ):
        assert staffed.wait(job) == {"finished": 1}


def test_a_script_that_is_nowhere_is_refused(cluster):
    assert "--directives=off" in cluster.run("submit", "missing.sh", status=1).stderr


@pytest.mark.parametrize(
    ("line", "flag", "nodes", "pin"),
    [
        ("--nodes 2", "--cpus=1", 0, None),
        ("--nodes 2", "--pin=omp", 0, "openmp"),
        ("--cpus 2 --pin omp", "--nodes=2", 2, None),
        ("--cpus 2 --pin omp", "--nodes=0", 0, "openmp"),
    ],
)
def test_a_flag_replaces_the_directives_that_it_excludes(served, line, flag, nodes, pin):
    assert served.run("submit", flag, write(served, f"#!/bin/sh\n#HQ {line}\n")).stderr == ""
    spec = served.description(1)
    assert (spec["resources"][0]["n_nodes"], spec["pin_mode"]) == (nodes, pin)


@pytest.mark.parametrize(
    ("line", "flag"), [("--cpus 2", "--resource=cpus=3"), ("--resource cpus=3", "--cpus=2")]
)
def test_cpus_given_in_both_ways_name_the_script(cluster, line, flag):
    error = cluster.run("submit", flag, write(cluster, f"#HQ {line}\n"), status=1).stderr
    assert "exclude each other, counting the directives of job.sh" in error
