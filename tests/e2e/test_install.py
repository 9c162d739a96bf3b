"""`cmake --install` and what it gives, and configuring without a dependency."""

import os
import re
import shutil
import subprocess
import sys
from urllib.parse import unquote

import pytest
from lab.cluster import PROGRAM, ROOT, eventually
from lab.installed import output_of, run_echo_and_map
from lab.python import import_paths
from test_help import commands_under

BUILD = PROGRAM.parents[1]


def cached(name):
    found = re.search(rf"^{name}:\w+=(.*)", (BUILD / "CMakeCache.txt").read_text(), re.M)
    return found[1] if found else ""


def tool(name):
    return shutil.which(name) or pytest.skip(f"needs {name}")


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
    # For EC2 instances.
    assert "$ORIGIN/towline-libs" in output_of(tool("readelf"), "-d", prefix / "bin/towline")


def test_a_program_that_holds_the_cxx_runtime_loads_no_second_one():
    commands = BUILD / "compile_commands.json"
    if not commands.exists() or "built_in" not in commands.read_text():
        assert not os.environ.get("CI"), "CI's system has all the archives"
        pytest.skip("this build keeps the C++ libraries shared")
    loaded = output_of(tool("ldd"), PROGRAM)
    assert "libstdc++" not in loaded
    assert "libgcc_s" not in loaded
    assert "libcrypto" in loaded


def test_the_manual_and_the_completions_are_installed(install):
    prefix = install("program")
    page = prefix / "share/doc/towline/docs/mpi.md"
    assert unquote(output_of(prefix / "bin/hq", "doc", "mpi")) == f"file://{page}\n"
    assert page.read_text() == (ROOT / "docs/mpi.md").read_text()
    for shell, path in [
        ("bash", "bash-completion/completions/towline"),
        ("bash", "bash-completion/completions/hq"),
        ("fish", "fish/vendor_completions.d/towline.fish"),
        ("fish", "fish/vendor_completions.d/hq.fish"),
        ("zsh", "zsh/site-functions/_towline"),
    ]:
        script = output_of(PROGRAM, "generate-completion", shell)
        assert (prefix / "share" / path).read_text() == script


def test_the_man_page_has_every_option_and_example_of_the_help(install, cluster):
    source = (install("program") / "share/man/man1/towline.1").read_text()
    source = source.replace("\\&", "").replace("\\-", "-")
    sections = dict(re.findall(r"^\.SS towline (.*)\n((?:(?!\.S[SH]).*\n)*)", source, re.M))
    common = source.partition(".SH COMMANDS")[0]
    for path, text in commands_under(cluster):
        section = sections[" ".join(path)]
        for option in re.findall(r"^ +(?:-\w, *)?(--[\w-]+)", text, re.M):
            assert option in section + common, path
        assert f"Example: towline {' '.join(path)}" in section


def test_man_shows_the_page_under_both_names_with_its_text_intact(install):
    env = os.environ | {"MANPATH": str(install("program") / "share/man"), "MANWIDTH": "400"}
    tool("groff")
    example = output_of(PROGRAM, "run", "--help").partition("Example:")[2].strip()
    for name in ("towline", "hq"):
        shown = subprocess.run(
            [tool("man"), "--warnings", name], env=env, capture_output=True, text=True, timeout=60
        )
        assert shown.stderr == ""
        assert f"Example: {example}\n" in shown.stdout


def test_the_commands_of_the_systemd_units_make_a_cluster(install, cluster):
    units = install("program") / "share/towline/systemd"
    for role in ("server", "worker"):
        unit = (units / f"towline-{role}.service").read_text()
        words = re.search(r"^ExecStart=%h/.local/bin/towline (.*)", unit, re.M)[1].split()
        cluster.spawn(*words, env={"TOWLINE_INTERFACES": "lo"})
        cluster.run("server", "wait")
    eventually(lambda: cluster.worker_states())
    assert cluster.output(cluster.submit("echo", "hi")) == "hi\n"


@pytest.fixture
def package(install):
    """What a wheel holds, as `pip install --target` lays it out."""
    if (BUILD / "CMakeCache.txt").exists() and cached("TOWLINE_PYTHON") != "ON":
        pytest.skip("the Python package is not built")
    return install("python")


def test_the_installed_python_package_has_its_own_program(package, cluster):
    assert not [path for path in (package / "towline/bin").iterdir() if path.is_symlink()]
    assert (package / "towline/py.typed").exists()
    assert (package / "towline/_native.pyi").exists()
    run_echo_and_map(cluster, package / "bin", sys.executable, f"{package}:{import_paths()[1]}")


def test_the_python_package_has_the_mpi_transport_if_that_is_built(package):
    if not (BUILD / "lib/towline/openmpi/mca_btl_towline.so").exists():
        pytest.skip("the MPI transport is not built")
    plugins = package / "towline/lib/towline/openmpi"
    assert str(plugins) in output_of(package / "bin/towline", "mpi-env")
    assert f"=> {package}/" in output_of("ldd", plugins / "mca_btl_towline.so")


@pytest.mark.parametrize("packages", ["lib/{}/site", "lib64/{}/site", "lib/{}/dist"])
def test_pips_commands_find_the_package(package, tmp_path, packages):
    version = output_of(PROGRAM, "--version")
    python = f"python{sys.version_info.major}.{sys.version_info.minor}"
    directory = package / f"{packages.format(python)}-packages"
    directory.mkdir(parents=True)
    (package / "towline").rename(directory / "towline")
    assert output_of("./hq", "--version", cwd=package / "bin") == version
    (tmp_path / "link").symlink_to(package / "bin/hq")
    assert output_of(tmp_path / "link", "--version") == version

    moved = (package / "bin").rename(tmp_path / "moved")
    (package / "bin").symlink_to(moved)
    assert output_of(package / "bin/hq", "--version") == version
    astray = subprocess.run([moved / "hq"], capture_output=True, text=True, timeout=60)
    assert astray.returncode == 127
    assert "Install it again" in astray.stderr


def failure_to_configure(directory, *options, **variables):
    result = subprocess.run(
        ["cmake", "-S", ROOT, "-B", directory, "-GNinja", *options],
        env=os.environ | variables, capture_output=True, text=True, timeout=300,
    )  # fmt: skip
    assert result.returncode != 0
    return result.stderr


def test_one_error_gives_the_commands_that_install_all_that_is_missing(tmp_path):
    if not (BUILD / "CMakeCache.txt").exists():
        pytest.skip("the program under test is not in a build directory")
    error = failure_to_configure(
        tmp_path,
        *(f"-D{name}={cached(name)}" for name in ("CMAKE_CXX_COMPILER", "CMAKE_PREFIX_PATH")),
        *(f"-DCMAKE_DISABLE_FIND_PACKAGE_{name}=ON" for name in ("fmt", "Protobuf")),
        "-DTOWLINE_TESTS=OFF",
    )
    assert "sudo apt install libfmt-dev libprotobuf-dev protobuf-compiler\n" in error
    assert "conda install -c conda-forge fmt libprotobuf\n" in error


def test_a_missing_compiler_is_named_too(tmp_path):
    assert "sudo apt install g++\n" in failure_to_configure(tmp_path, CXX="/bin/false")


def test_the_example_builds_as_cpp17_against_the_installed_library_and_runs(install, tmp_path):
    prefix = install("link")
    compiler = cached("CMAKE_CXX_COMPILER")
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
