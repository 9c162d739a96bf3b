"""`cmake --install`, and a program of someone else's built against what it gives."""

import os
import re
import subprocess

import pytest
from lab.cluster import PROGRAM, ROOT

BUILD = PROGRAM.parents[1]


def output_of(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, timeout=300, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.fixture
def install(tmp_path):
    """Installs a component, and then moves it: nothing may depend on the prefix."""
    if not (BUILD / "cmake_install.cmake").exists():
        pytest.skip("the program under test is not in a build directory")

    def run(component):
        output_of("cmake", "--install", BUILD, "--prefix", tmp_path / "a", "--component", component)
        return (tmp_path / "a").rename(tmp_path / "prefix")

    return run


def test_the_program_is_installed_under_both_names(install):
    prefix = install("program")
    assert os.readlink(prefix / "bin/hq") == "towline"
    assert output_of(prefix / "bin/towline", "--version") == output_of(PROGRAM, "--version")


def test_the_example_builds_as_cpp17_against_the_installed_library_and_runs(install, tmp_path):
    prefix = install("link")
    compiler = re.search(r"CMAKE_CXX_COMPILER:\w+=(.*)", (BUILD / "CMakeCache.txt").read_text())[1]
    output_of(
        "cmake", "-S", ROOT / "examples/link", "-B", tmp_path / "build", "-GNinja",
        f"-DCMAKE_PREFIX_PATH={prefix}", f"-DCMAKE_CXX_COMPILER={compiler}",
        "-DCMAKE_CXX_STANDARD=17", "-DCMAKE_CXX_FLAGS=-Wall -Wextra -Wpedantic -Werror",
    )  # fmt: skip
    commands = output_of("cmake", "--build", tmp_path / "build", "--verbose")
    assert "++17" in commands
    assert not re.search(r"(-l|lib)(fmt|ssl|crypto|protobuf)", commands)

    shout = tmp_path / "build/shout"
    assert re.search(rf"libtowline-link\.so\.[\d.]+ => {prefix}/", output_of("ldd", shout))
    env = os.environ | {"TOWLINE_INTERFACES": "lo"}
    with subprocess.Popen([shout], stdout=subprocess.PIPE, text=True, env=env) as listener:
        try:
            contact = listener.stdout.readline().strip()
            assert output_of(shout, contact, "all", "hands", env=env) == "ALL\nHANDS\n"
            assert listener.wait(30) == 0
        finally:
            listener.kill()
