"""What the program says about itself: help, completions and the manual."""

import re
from pathlib import Path
from urllib.parse import unquote, urlparse

import pytest

TOPICS = """job jobs tasks taskarray resources worker workers autoalloc pbs slurm python-api python
retries steering why ec2 ec2-setup files mpi cheatsheet changelog faq missing installing
dashboard metrics job-files scheduling servers networks streaming journal security limits"""


def commands_under(cluster, *path):
    text = cluster.run(*path, "--help").stdout
    names = re.findall(
        r"^  ([a-z]+)  ", re.split("(?i)subcommands:", text + "subcommands:")[1], re.M
    )
    return [leaf for name in names for leaf in commands_under(cluster, *path, name)] or [
        (path, text)
    ]


def test_every_command_has_help_with_an_example(cluster):
    commands = commands_under(cluster)
    assert len(commands) > 20
    for path, text in commands:
        assert f"towline {' '.join(path)}" in text.partition("Example:")[2]


def test_version(cluster):
    assert re.fullmatch(r"towline [.\d]+\n", cluster.run("--version").stdout)
    assert cluster.shell("hq -V").stdout == cluster.run("--version").stdout
    cluster.run("job", "list", "-V", status=2)


@pytest.mark.parametrize("topic", ["", *TOPICS.split()])
def test_doc_points_at_a_page_that_exists(cluster, topic):
    url = urlparse(cluster.run("doc", *topic.split()).stdout.strip())
    headings = re.findall(r"^#+ (.*)", Path(unquote(url.path)).read_text(), re.M)
    assert url.fragment in ["", *(heading.lower().replace(" ", "-") for heading in headings)]


def test_doc_opens_the_page(cluster):
    opener = cluster.work / "xdg-open"
    opener.write_text('#!/bin/sh\necho "opened $1"')
    opener.chmod(0o755)
    opened = cluster.run("doc", "--open", "faq", env={"PATH": str(cluster.work)}).stdout
    assert opened == "opened " + cluster.run("doc", "faq").stdout
    assert "xdg-open" in cluster.run("doc", "--open", env={"PATH": "/none"}, status=1).stderr


@pytest.mark.parametrize(
    ("line", "offered"),
    [
        ("su", "submit"),
        ("job su", "submit submit-file summary"),
        ("--server-dir job job cl", "close"),
        ("job list --all --f", "--filter"),
        ("submit --pin ''", "omp taskset"),
        ("job list --output-mode = j", "json"),
        ("submit --cwd ''", ""),
        ("job submit-file ''", ""),
    ],
)
def test_bash_completes(cluster, line, offered):
    result = cluster.shell(f"""
        source <(hq generate-completion bash)
        COMP_WORDS=(hq {line}) COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
        $(complete -p hq | grep -o '_towline')
        echo "${{COMPREPLY[@]}}"
    """)
    assert sorted(result.stdout.split()) == offered.split()


@pytest.mark.parametrize("shell", ["elvish", "fish", "powershell", "zsh"])
def test_other_shells_get_the_same_table(cluster, shell):
    def rows(name):
        script = cluster.run("--output-mode=json", "generate-completion", name).stdout
        return re.findall(r"'(towline[^']*)'.*'([^']*)'(?: ;;)?$", script, re.M)

    assert rows(shell) == rows("bash") != []


def test_the_usage_line_names_the_program(cluster):
    assert (
        "towline submit [OPTIONS] [--] PROGRAM [ARGS...]\n"
        in cluster.run("submit", "--help").stdout
    )


def test_a_missing_argument_is_explained(cluster):
    error = cluster.run("job", "cat", "1", status=2).stderr
    assert "CHANNEL is required\n  CHANNEL: stdout or stderr\n" in error
    assert "--array needs a value\n  --array: " in cluster.run("submit", "--array", status=2).stderr


@pytest.mark.parametrize("command", ["", "job", "job list"])
def test_unexpected_words_come_in_order(cluster, command):
    error = cluster.run(*command.split(), "one", "--two", "three", status=2).stderr
    assert "not expected here: one --two three\n" in error
