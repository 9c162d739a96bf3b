"""What pip and scripts/package make, tried away from the checkout. These need whole builds."""

import os
import re
import shutil
import sys
import tarfile
import zipfile
from pathlib import Path

import pytest
from lab.cluster import ROOT
from lab.ec2 import IMAGE, TYPES
from lab.installed import MAP, SQUARES, output_of, run_echo_and_map
from lab.queues import FAST, add_queue

pytestmark = pytest.mark.packaged

PYTHON = f"{sys.version_info.major}.{sys.version_info.minor}"
VERSION = re.search(r"^version = .(.*).$", (ROOT / "pyproject.toml").read_text(), re.M)[1]
SYSROOT = ROOT / "build/package/tools/x86_64-conda-linux-gnu/sysroot"
BUILD_SECONDS = 3600
APART = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}


@pytest.fixture(scope="module")
def dist():
    assert "PYTEST_XDIST_WORKER" not in os.environ, "these share one build, so give -n 0"
    output_of(ROOT / "scripts/package", PYTHON, timeout=BUILD_SECONDS)
    return ROOT / "build/dist"


@pytest.fixture(scope="module")
def wheel(dist):
    tag = "cp" + PYTHON.replace(".", "")
    return dist / f"towline-{VERSION}-{tag}-{tag}-manylinux_2_28_x86_64.whl"


@pytest.fixture(scope="module")
def guest(dist):
    """Python and a shell that run on an old glibc."""
    prefix = ROOT / f"build/package/guest{PYTHON}"
    install = f'source scripts/dependencies.sh && conda_install "$0" python={PYTHON} bash coreutils'
    output_of("bash", "-c", install, prefix, cwd=ROOT, env=APART | {"CONDA_OVERRIDE_GLIBC": "2.28"})
    return prefix


@pytest.fixture
def unpacked(dist, tmp_path):
    name = f"towline-{VERSION}-linux-x86_64"
    with tarfile.open(dist / f"{name}.tar.gz") as archive:
        archive.extractall(tmp_path / "root/my tools")
    return tmp_path / "root/my tools" / name


def make_venv(path, requirement, python=sys.executable):
    output_of(python, "-m", "venv", path, env=APART)
    output_of(path / "bin/pip", "install", requirement, env=APART, timeout=BUILD_SECONDS)
    return path


def elf_files(tree):
    files = (path for path in tree.rglob("*") if path.is_file())
    return [path for path in files if path.read_bytes().startswith(b"\x7fELF")]


def test_pip_installs_from_git(cluster, tmp_path):
    """It builds the last commit, with the libraries of this machine."""
    venv = make_venv(tmp_path / "my venv", f"git+{ROOT.as_uri()}")
    run_echo_and_map(cluster, venv / "bin", venv / "bin/python")


def test_the_wheel_works_in_a_new_environment(cluster, wheel, tmp_path):
    venv = make_venv(tmp_path / "my venv", wheel)
    run_echo_and_map(cluster, venv / "bin", venv / "bin/python")
    assert list(venv.glob("lib/*/site-packages/towline/py.typed"))
    assert (venv / "share/man/man1/towline.1").exists()


@pytest.mark.parametrize("order", ["towline, ssl", "ssl, towline"])
def test_the_wheel_leaves_python_its_own_libraries(wheel, tmp_path, order):
    venv = make_venv(tmp_path / "venv", wheel)
    facts = "; print(ssl.OPENSSL_VERSION, ssl.get_default_verify_paths())"
    alone, together = (
        output_of(venv / "bin/python", "-c", f"import {modules}{facts}", env=APART)
        for modules in ("ssl", order)
    )
    assert together == alone
    for library in venv.glob("lib/*/site-packages/towline/**/*.so*"):
        assert " UNIQUE " not in output_of("readelf", "--dyn-syms", "--wide", library)


def test_no_file_needs_a_later_glibc_or_a_library_from_outside(unpacked, wheel, tmp_path):
    with zipfile.ZipFile(wheel) as packed:
        packed.extractall(tmp_path / "wheel")
    for tree in (unpacked, tmp_path / "wheel"):
        files = elf_files(tree)
        assert len(files) > 10
        present = {path.name for path in files} | {path.name for path in SYSROOT.glob("lib64/*")}
        for path in files:
            headers = output_of("readelf", "--dynamic", "--version-info", path)
            assert set(re.findall(r"Shared library: \[(.*)\]", headers)) <= present, path
            assert max(map(int, re.findall(r"Name: GLIBC_2\.(\d+)", headers))) <= 28, path
            assert bytes(ROOT / "build/package/tools/ssl") not in path.read_bytes(), path


def test_both_carry_the_licences_of_their_libraries(unpacked, wheel):
    in_wheel = zipfile.Path(wheel, f"towline-{VERSION}.dist-info/licenses/")
    for licences in (unpacked / "share/doc/towline/licenses", in_wheel):
        assert "Apache License" in (licences / "openssl/LICENSE.txt").read_text()
        assert "GENERAL PUBLIC LICENSE" in (licences / "libstdcxx/COPYING3").read_text()
        assert "Permission is hereby granted" in (licences / "pugixml/LICENSE").read_text()
        assert "nlohmann_json" in (licences / "README").read_text()


def test_the_archive_and_the_wheel_run_in_a_root_with_only_glibc_2_28(
    unpacked, wheel, guest, own_namespaces, tmp_path
):
    root = tmp_path / "root"
    for name in ("bin", "dev", "home", "lib64", "proc", "python", "sys", "tmp"):
        (root / name).mkdir()
    for library in SYSROOT.glob("lib64/*.so.[0-9]"):
        shutil.copy(library, root / "lib64")
    assert "version 2.28" in output_of(
        root / "lib64/ld-linux-x86-64.so.2", root / "lib64/libc.so.6"
    )
    shutil.copy(guest / "bin/echo", root / "bin")
    commands = Path("/") / unpacked.relative_to(root) / "bin"

    def inside(*command, python=""):
        """In a new home directory. Whatever the command leaves running ends with it."""
        script = """
            ip link set lo up
            for each in dev proc sys; do mount --rbind "/$each" "$0/$each"; done
            [ -z "$1" ] || mount --bind "$1" "$0/python"
            chroot=$(command -v chroot) path=$2 && shift 2
            home=$(mktemp -d "$0/home/XXXX")
            set -- "HOME=${home#"$0"}" "PATH=$path" "$chroot" "$0" "$@"
            env -i AWS_EC2_METADATA_DISABLED=true "$@"
        """
        apart = [*own_namespaces, "--net", "--pid", "--kill-child", "--mount-proc"]
        path = f"{commands}:/bin:/python/bin"
        return output_of(*apart, "sh", "-ec", script, root, python, path, *command, timeout=60)

    assert inside("towline", "run", "--", "echo", "hi") == "hi\n"

    (root / "bin/sh").symlink_to("/python/bin/bash")
    output_of(guest / "bin/pip", "install", "--target", root / "packages", wheel, env=APART)
    python = ["env", "PYTHONPATH=/packages", "python", "-c", MAP]
    assert inside(*python, python=guest) == SQUARES
    # Now on the archive's server and worker.
    start = """
        { towline server start & towline server wait; towline worker start & } >&2
        "$@"
    """
    assert inside("sh", "-ec", start, "sh", *python, python=guest) == SQUARES


@pytest.fixture(params=["archive", "wheel"])
def program(request, unpacked, wheel, tmp_path):
    if request.param == "archive":
        return unpacked / "bin/towline"
    return next(make_venv(tmp_path / "venv", wheel).glob("lib/*/*/towline/bin/towline"))


def test_an_ec2_instance_gets_all_that_it_needs(program, cluster, ec2, monkeypatch):
    monkeypatch.setattr("lab.cluster.PROGRAM", program)
    ec2.hidden += [program.parent, SYSROOT.parents[1]]
    cluster.start_server(env=FAST)
    add_queue(cluster, "ec2", f"--image={IMAGE}", f"--instance-type={TYPES[0]}", "--shared-disk")
    loaded = cluster.output(cluster.submit("sh", "-c", 'ldd "$(command -v towline)"'))
    assert re.search(r"libssl\S+ => \S+/towline\.\w+/bin/towline-libs/", loaded)


def test_the_systems_libcurl_checks_certificates_beside_our_openssl(program, tmp_path):
    test = "tests/e2e/test_ec2_api.py::test_https_and_the_region_from_the_config_file"
    command = [sys.executable, "-m", "pytest", f"--basetemp={tmp_path / 'inner'}", test]
    env = APART | {"TOWLINE_UNDER_TEST": str(program)}
    assert " 1 passed" in output_of(*command, cwd=ROOT, env=env)
