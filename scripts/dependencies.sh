# shellcheck shell=bash
# Sourced by the other scripts. Installs what the build needs, and builds.
#
# TOWLINE_PACKAGES=apt or conda chooses the source. Otherwise it is apt where that is usable and
# recent enough, and else a conda-forge environment in build/conda, which needs no root.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
conda_prefix=$root/build/conda

apt_packages=(
  g++ cmake ninja-build ccache mold libssl-dev zlib1g-dev libprotobuf-dev protobuf-compiler
  libcli11-dev libfmt-dev nlohmann-json3-dev libtomlplusplus-dev libhwloc-dev
  libcurl4-openssl-dev libpugixml-dev curl
  libgtest-dev librapidcheck-dev python3-pytest python3-pytest-xdist python3-dev openssl
)
conda_packages=(
  gxx_linux-64=13 sysroot_linux-64=2.28 cmake ninja ccache mold openssl zlib libprotobuf
  cli11 fmt nlohmann_json tomlplusplus libhwloc libcurl curl pugixml
  gtest rapidcheck python pytest pytest-xdist
)

say() { printf '%s\n' "$*" >&2; }

die() {
  say "Error: $*"
  exit 1
}

has() { command -v "$1" >/dev/null; }

as_root() {
  if ((EUID == 0)); then "$@"; else sudo "$@"; fi
}

can_be_root() {
  ((EUID == 0)) && return
  has sudo || return
  sudo -n true 2>/dev/null || { [[ -t 0 ]] && id -nG | grep -qwE 'sudo|wheel|admin'; }
}

are_installed() {
  local states
  states=$(dpkg-query -W -f '${db:Status-Status}\n' "$@" 2>/dev/null) && ! grep -qvx installed <<<"$states"
}

apt_install() {
  are_installed "$@" && return
  say "Installing with apt: $*"
  as_root apt-get -qq -o DPkg::Lock::Timeout=600 update || say 'Going on with the old package lists.'
  as_root env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=600 install -y \
    --no-install-recommends "$@"
}

# Debian 12 and Ubuntu 24.04 were the first with a new enough g++ and CMake.
apt_is_recent() {
  local ID='' VERSION_ID=''
  # shellcheck source=/dev/null
  has apt-get && source <(grep -E '^(ID|VERSION_ID)=' /etc/os-release) || return
  local major=${VERSION_ID%%.*}
  [[ $ID == debian && ${major:-99} -ge 12 || $ID == ubuntu && $major -ge 24 ]]
}

choose_source() {
  if [[ -n ${TOWLINE_PACKAGES:-} ]]; then
    echo "$TOWLINE_PACKAGES"
  elif [[ ! -d $conda_prefix ]] && apt_is_recent && { are_installed "${apt_packages[@]}" || can_be_root; }; then
    echo apt
  else
    echo conda
  fi
}

# conda_install PREFIX PACKAGE...
conda_install() {
  local prefix=$1 record=$1/towline-packages tool
  shift
  [[ -f $record && $(<"$record") == "$*" ]] && return
  for tool in "${MAMBA_EXE:-}" micromamba mamba "${CONDA_EXE:-}" conda ''; do
    has "$tool" && break
  done
  [[ -n $tool ]] || die 'the dependencies cannot be installed. That takes either root on Debian 12,' \
    'Ubuntu 24.04 or later, or one of micromamba, mamba and conda in PATH (try: module load conda).'
  say "Installing into $prefix with $tool; this takes a few minutes."
  rm -rf "$prefix"
  # The downloads stay in the checkout too: home directories on clusters are small.
  MAMBA_ROOT_PREFIX=$root/build/conda-cache CONDA_PKGS_DIRS=$root/build/conda-cache/pkgs \
    "$tool" create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge \
    "$@" || die "$tool could not install the dependencies."
  echo "$*" >"$record"
}

# Sets PATH, `python` and `cmake_options`. Only one set of libraries may be in sight: an active
# conda environment beside apt's would mix versions.
install_dependencies() {
  mkdir -p "$root/build"
  case $(choose_source) in
    apt)
      apt_install "${apt_packages[@]}" || die 'apt failed; TOWLINE_PACKAGES=conda does without it.'
      PATH=/usr/bin:/bin:$PATH
      python=/usr/bin/python3
      cmake_options=(-DCMAKE_CXX_COMPILER=/usr/bin/g++ -DCMAKE_FIND_USE_CMAKE_ENVIRONMENT_PATH=OFF
        "-DCMAKE_IGNORE_PREFIX_PATH=${CONDA_PREFIX:-}")
      ;;
    conda)
      conda_install "$conda_prefix" "${conda_packages[@]}"
      PATH=$conda_prefix/bin:$PATH
      python=$conda_prefix/bin/python
      export CCACHE_DIR=${CCACHE_DIR:-$root/build/ccache}
      cmake_options=("-DCMAKE_CXX_COMPILER=$conda_prefix/bin/x86_64-conda-linux-gnu-g++"
        "-DCMAKE_PREFIX_PATH=$conda_prefix" "-DCMAKE_BUILD_RPATH=$conda_prefix/lib")
      ;;
    *) die 'TOWLINE_PACKAGES must be apt or conda.' ;;
  esac
  unset CXXFLAGS CPPFLAGS LDFLAGS
  export python
}

# Debian starts a daemon as it installs it, and again at every boot. The tests start their own.
# Each package is named like its service.
install_daemons() (
  policy=/usr/sbin/policy-rc.d missing=()
  for package; do are_installed "$package" || missing+=("$package"); done
  ((${#missing[@]} > 0)) || return 0
  if [[ ! -e $policy ]]; then
    trap 'rm -f "$policy"' EXIT
    printf '#!/bin/sh\nexit 101\n' >"$policy"
    chmod +x "$policy"
  fi
  apt_install "${missing[@]}" || return
  if [[ -d /run/systemd/system ]]; then systemctl --quiet disable --now "${missing[@]}"; fi
)

# install_lab_tools [PACKAGE...]: what rails and slurm-lab in tests/lab need. Only root can use them.
install_lab_tools() {
  ((EUID == 0)) && has apt-get || return 0
  install_daemons munge slurmctld slurmd
  apt_install iproute2 nftables procps slurm-client "$@"
}

# Open MPI, so that the transport is built, and the programs that test it on those hosts. MPICH is
# mpirun.mpich: Debian ranks it lower, so plain mpirun and mpicc stay Open MPI's.
install_mpi() {
  [[ $python != /usr/bin/python3 ]] ||
    install_lab_tools libopenmpi-dev openmpi-bin mpich libmpich-dev hpcc python3-mpi4py python3-numpy
}

# What the dashboards and the metrics are tested with.
install_viewers() {
  ((EUID == 0)) && [[ $python == /usr/bin/python3 ]] || return 0
  install_daemons prometheus
  apt_install chromium chromium-driver python3-selenium fonts-dejavu-core tmux jq
}

# install_from_pypi NAME: keeps what scripts/NAME.txt lists in the virtual environment build/NAME.
install_from_pypi() {
  local list=$root/scripts/$1.txt venv=$root/build/$1
  cmp -s "$list" "$venv/installed" && return
  [[ $python != /usr/bin/python3 ]] || apt_install python3-venv
  "$python" -m venv --clear "$venv"
  "$venv/bin/pip" install --quiet --no-compile --requirement "$list"
  cp "$list" "$venv/installed"
}

# At most eight compilers at once, since this may well be a shared login node.
jobs_to_run() {
  local cpus
  cpus=$(env -u OMP_NUM_THREADS nproc)
  echo "${CMAKE_BUILD_PARALLEL_LEVEL:-$((cpus < 8 ? cpus : 8))}"
}

# configure PRESET. TOWLINE_UNITY=1 makes it a unity build: quicker from nothing, slower after an edit.
# The Python package is built once `install_from_pypi python` has brought what it needs.
configure() {
  local record=$root/build/$1/options options=("${cmake_options[@]}")
  if [[ $1 =~ release|tidy && -e $root/build/python/installed ]]; then
    options+=(-DTOWLINE_PYTHON=ON "-DPython_EXECUTABLE=$root/build/python/bin/python")
  fi
  [[ -z ${TOWLINE_UNITY:-} ]] || options+=(-DCMAKE_UNITY_BUILD=ON)
  [[ $record -nt $root/CMakePresets.json && $(<"$record") == "$root ${options[*]}" ]] && return
  cmake -S "$root" --preset "$1" --fresh --log-level=WARNING "${options[@]}" >/dev/null
  echo "$root ${options[*]}" >"$record"
}

# build PRESET [TARGET...]
build() {
  local preset=$1
  shift
  configure "$preset"
  cmake --build "$root/build/$preset" --parallel "$(jobs_to_run)" --target "${@:-all}"
}
