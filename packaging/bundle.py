"""Gives a wheel or an installed prefix the libraries that it needs, and packs it.

For scripts/package. The libraries go where the program, and so an EC2 instance, seeks them.
"""

import argparse
import json
import os
import re
import shutil
import struct
import subprocess
import sys
import tarfile
from dataclasses import dataclass
from pathlib import Path

GLIBC = (2, 28)
PLATFORM = "manylinux_2_28_x86_64"
LIBRARIES = "bin/towline-libs"
PART_OF_GLIBC = re.compile(r"(ld-linux-x86-64|lib(c|m|dl|rt|pthread|resolv|util))\.so")
COMPILED_IN = ["cli11", "nlohmann_json", "tomlplusplus"]


def run(*command: str | Path) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


@dataclass(frozen=True)
class Package:
    name: str
    version: str
    licence: str
    # As it was downloaded. Installing writes this machine's paths into libraries, and OpenSSL would
    # read its configuration from whoever has that path elsewhere.
    directory: Path


def packages_in(environment: Path) -> dict[str, Package]:
    """By their names, and by the paths of their files."""
    packages: dict[str, Package] = {}
    for path in sorted((environment / "conda-meta").glob("*.json")):
        record = json.loads(path.read_text())
        directory = Path(record["extracted_package_dir"])
        if not directory.is_dir():
            sys.exit(f"Error: {directory} is gone; remove {environment} and try again.")
        package = Package(record["name"], record["version"], record.get("license", ""), directory)
        packages |= dict.fromkeys([package.name, *record["files"]], package)
    return packages


def private_name(library: str) -> str:
    """A process has one library of each name, and Python may have an OpenSSL of its own."""
    # glibc unwinds threads with the libgcc_s of that name, and two unwinders cannot share a stack.
    if library.startswith("libgcc_s.") or PART_OF_GLIBC.match(library):
        return library
    return library.replace(".so", "-towline.so", 1)


def unshare_symbols(path: Path) -> None:
    """Makes GNU's "unique" symbols plain ones.

    The loader merges those across a whole process. Our libstdc++ would share half of its locale's
    state with the one that another Python module has loaded.
    """
    dynamic_symbols, unique, plain = 11, 10, 1
    elf = bytearray(path.read_bytes())
    # e_shoff, e_shentsize and e_shnum; sh_type, sh_offset, sh_size and sh_entsize; st_info.
    table, entry_size, entries = struct.unpack_from("<Q10xHH", elf, 40)
    for header in range(table, table + entry_size * entries, entry_size):
        kind, start, size, step = struct.unpack_from("<4xI16xQQ16xQ", elf, header)
        if kind == dynamic_symbols:
            for info in range(start + 4, start + size, step):
                if elf[info] >> 4 == unique:
                    elf[info] = plain << 4 | elf[info] & 0xF
    path.write_bytes(elf)


def is_elf(path: Path) -> bool:
    if path.is_symlink() or not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(4) == b"\x7fELF"


class Bundler:
    def __init__(self, tools: Path):
        self.binutils = f"{tools}/bin/x86_64-conda-linux-gnu-"
        self.packages = packages_in(tools)
        self.used = {self.packages[name] for name in COMPILED_IN}

    def bundle(self, tree: Path, prefix: Path) -> None:
        for path in sorted(filter(is_elf, tree.rglob("*"))):
            self.adapt(path, prefix / LIBRARIES)

    def adapt(self, path: Path, libraries: Path, *changes: str) -> None:
        run(self.binutils + "strip", "--strip-unneeded", path)
        self.check_glibc(path)
        unshare_symbols(path)
        needed = run("patchelf", "--print-needed", path).split()
        needed = [name for name in needed if not PART_OF_GLIBC.match(name)]
        for name in needed:
            self.add(name, libraries)
            changes += ("--replace-needed", name, private_name(name))
        if changes:
            run("patchelf", *changes, path)
        run("patchelf", "--remove-rpath", path)
        if needed:
            rpath = f"$ORIGIN/{os.path.relpath(libraries, path.parent)}"
            run("patchelf", "--force-rpath", "--set-rpath", rpath, path)

    def add(self, name: str, libraries: Path) -> None:
        copy = libraries / private_name(name)
        if copy.exists():
            return
        package = self.packages.get(f"lib/{name}")
        if package is None:
            sys.exit(f"Error: the build has linked {name}, which is not from conda-forge.")
        self.used.add(package)
        libraries.mkdir(exist_ok=True)
        shutil.copyfile(package.directory / "lib" / name, copy)
        self.adapt(copy, libraries, "--set-soname", copy.name)

    def check_glibc(self, path: Path) -> None:
        versions = run(self.binutils + "readelf", "--version-info", path)
        for major, minor in re.findall(r"Name: GLIBC_(\d+)\.(\d+)", versions):
            if (int(major), int(minor)) > GLIBC:
                sys.exit(f"Error: {path.name} needs glibc {major}.{minor}; pin an older build.")

    def write_licences(self, directory: Path) -> None:
        index = "Towline comes with these conda-forge packages, or with code from them.\n\n"
        for package in sorted(self.used, key=lambda package: package.name):
            sources = [package.directory / each / "licenses" for each in ("info", "share")]
            if not any(source.is_dir() for source in sources):
                sys.exit(f"Error: {package.name} comes without the text of its licence.")
            for source in filter(Path.is_dir, sources):
                shutil.copytree(source, directory / package.name, dirs_exist_ok=True)
            self.complete_licence(package, directory / package.name)
            about = json.loads((package.directory / "info/about.json").read_text())
            index += f"{package.name} {package.version}: {package.licence}, {about['home']}\n"
        (directory / "README").write_text(index)

    def complete_licence(self, package: Package, directory: Path) -> None:
        if package.licence.startswith("GPL-3.0"):  # GCC's have only their exception to it.
            gpl = self.packages["ld_impl_linux-64"].directory / "info/licenses/COPYING3"
            shutil.copyfile(gpl, directory / gpl.name)
        if package.licence.startswith("LGPL"):  # It names the exact source, and has the patches.
            shutil.copytree(package.directory / "info/recipe", directory / "recipe")
        if package.name == "pugixml":  # The text is only at the end of its header.
            header = (package.directory / "include/pugixml.hpp").read_text()
            (directory / "LICENSE").write_text(header[header.rindex("/**") :])
        texts = (
            each.read_text(errors="replace") for each in directory.rglob("*") if each.is_file()
        )
        if not any(re.search("warrant", text, re.IGNORECASE) for text in texts):
            sys.exit(f"Error: what {package.name} comes with is not the text of a licence.")


def make_wheel(wheel: Path, bundler: Bundler, output: Path) -> Path:
    run(sys.executable, "-m", "wheel", "unpack", "--dest", wheel.parent, wheel)
    (metadata,) = wheel.parent.glob("*/*.dist-info")
    tree = metadata.parent
    bundler.bundle(tree, tree / "towline")
    bundler.used.add(packages_in(Path(sys.prefix))["nanobind"])
    bundler.write_licences(metadata / "licenses")
    tags = metadata / "WHEEL"
    tags.write_text(tags.read_text().replace("linux_x86_64", PLATFORM))
    run(sys.executable, "-m", "wheel", "pack", "--dest-dir", output, tree)
    return output / wheel.name.replace("linux_x86_64", PLATFORM)


def make_archive(prefix: Path, bundler: Bundler, output: Path) -> Path:
    def without_owner(member: tarfile.TarInfo) -> tarfile.TarInfo:
        member.uid = member.gid = 0
        member.uname = member.gname = "root"
        member.mode = 0o755 if member.mode & 0o100 else 0o644
        return member

    bundler.bundle(prefix, prefix)
    bundler.write_licences(prefix / "share/doc/towline/licenses")
    version = run(prefix / "bin/towline", "--version").split()[-1]
    name = f"towline-{version}-linux-x86_64"
    path = output / f"{name}.tar.gz"
    with tarfile.open(path, "w:gz") as archive:
        archive.add(prefix, name, filter=without_owner)
    return path


def main() -> None:
    makers = {"wheel": make_wheel, "archive": make_archive}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kind", choices=makers)
    parser.add_argument("source", type=Path, help="the wheel, or the prefix, which is changed")
    parser.add_argument("tools", type=Path, help="the conda environment that it was built in")
    parser.add_argument("output", type=Path, help="a directory")
    args = parser.parse_args()
    print(makers[args.kind](args.source, Bundler(args.tools), args.output))


if __name__ == "__main__":
    main()
