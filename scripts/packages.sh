# shellcheck shell=bash disable=SC2034
# The Debian 12 packages that ./dev needs, and how it gets them. None that is installed brings a service.

build_packages=(
  g++ cmake ninja-build ccache mold pkg-config protobuf-compiler python3
  libboost1.81-dev libprotobuf-dev libsqlite3-dev libpugixml-dev libfyaml-dev libcsv-dev zlib1g-dev libxxhash-dev
  libboost-json1.81-dev libboost-url1.81-dev libcli11-dev libfmt-dev libssl-dev libnghttp2-dev libzstd-dev libmsgpuck-dev librabbitmq-dev
  libcurl4-openssl-dev ca-certificates
)
packaging_packages=(dpkg-dev file)
unit_test_packages=(libgtest-dev libgmock-dev librapidcheck-dev)
program_test_packages=(
  python3-pytest python3-pytest-xdist chromium graphviz openssl iproute2 netbase python3-pika procps libtinfo6
  python3-jsonschema curl jq rsync git groff-base zsh fish "${packaging_packages[@]}"
  dbus-x11 # Without it, Chromium's dependencies make systemd the init system.
)
fuzz_packages=(clang-19 libclang-rt-19-dev) # Clang 14 cannot compile libstdc++ 12's ranges.
format_packages=(git python3 clang-format-19)
lint_packages=("${format_packages[@]}" clang-tidy-19 clang-tools-19 mypy flake8 shellcheck eslint node-typescript)

# Installing these would start and enable services (parallel through sysstat), so they are only unpacked.
peer_packages=(redis-server redis-tools gearman-job-server parallel)
rabbitmq_packages=(
  rabbitmq-server erlang-{asn1,base,crypto,eldap,inets,mnesia,os-mon,parsetools,public-key,runtime-tools,ssl}
  erlang-{syntax-tools,tools,xmerl}
)
slurm_packages=(slurmctld slurmd slurm-client slurm-wlm-basic-plugins munge libmunge2 libhwloc15 liblua5.1-0)
systemd_packages=(systemd libsystemd-shared libapparmor1 libip4tc2 libkmod2)
# What the benchmarks and the unpacked peers run on.
bench_packages=(
  python3 make perl procps time wrk libpcre2-8-0
  libatomic1 libjemalloc2 liblzf1 libssl3 libsystemd0
  libboost-program-options1.74.0 libevent-2.1-7 libevent-pthreads-2.1-7 libhiredis0.14 libmariadb3 libmemcached11 libpq5
)

can_become_root() {
  [[ $EUID -eq 0 ]] || { command -v sudo > /dev/null && { sudo --non-interactive true 2> /dev/null || sudo true; }; }
}

apt_as_root() {
  local command=(env DEBIAN_FRONTEND=noninteractive NEEDRESTART_SUSPEND=1 apt-get -qq "$@")
  if [[ $EUID -ne 0 ]]; then command=(sudo "${command[@]}"); fi
  "${command[@]}"
}

# One broken source fails the whole update, although the packages may come from the others.
refresh_package_lists() {
  apt_as_root update || echo "dev: could not refresh every package list; trying with those at hand" >&2
}

# Installs those of the named packages that are missing.
need() {
  local missing
  if ! command -v dpkg-query > /dev/null; then
    echo "dev: this is not Debian, so nothing is installed. You need the equivalents of: $*" >&2
    return
  fi
  mapfile -t missing < <(
    printf '%s\n' "$@" |
      grep -vxFf <(dpkg-query -Wf '${db:Status-Status} ${Package}\n' | sed -n 's/^installed //p')
  )
  if [[ ${#missing[@]} -eq 0 ]]; then return; fi
  echo "dev: installing ${missing[*]}" >&2
  if ! can_become_root; then
    echo "dev: that takes root or sudo, and you have neither. Have root run this, and try again:" >&2
    echo "  apt-get update && apt-get install --no-install-recommends ${missing[*]}" >&2
    echo "dev: or run ./dev package on another machine. Its tarball needs no root: see docs/install.md" >&2
    exit 1
  fi
  refresh_package_lists
  apt_as_root install --yes --no-install-recommends "${missing[@]}"
}

# unpack DIRECTORY PACKAGE... puts the packages' files there without installing them, unless it exists.
unpack() (
  local directory=$1
  shift
  if [[ -d $directory ]]; then return; fi
  mkdir -p "$directory.unpacking"
  cd "$directory.unpacking" || exit
  echo "dev: unpacking $* under $directory" >&2
  download() { apt-get -qq -o APT::Sandbox::User="$(id -un)" download "$@"; }
  download "$@" 2> /dev/null || { refresh_package_lists && download "$@"; } || exit
  for archive in *.deb; do dpkg-deb --extract "$archive" .; done
  rm ./*.deb
  mv --no-target-directory "$directory.unpacking" "$directory"
)

# Installing etcd would start a service. taskbag looks for it under etcd/, beside itself in the build DIRECTORY.
unpack_etcd() {
  if command -v dpkg-query > /dev/null && unpack "$1/etcd" etcd-server; then return; fi
  echo "dev: going on without etcd, which only a cluster needs" >&2
}

# Installing RabbitMQ or Erlang would start services. The tests look for both under rabbitmq/ in the build DIRECTORY.
unpack_rabbitmq() {
  if command -v dpkg-query > /dev/null && unpack "$1/rabbitmq" "${rabbitmq_packages[@]}"; then
    # shellcheck disable=SC2016 # Debian's script takes Erlang to be installed. This has it look beside itself.
    sed -i 's|ROOTDIR=/usr/lib/erlang|ROOTDIR=$(dirname "$(realpath "$0")")/..|' "$1/rabbitmq/usr/lib/erlang/bin/erl"
  else
    echo "dev: going on without RabbitMQ, whose tests will be skipped" >&2
  fi
}

# Installing HAProxy would start a service. The ski resort's test looks for it under haproxy/ in the build DIRECTORY.
unpack_haproxy() {
  if command -v dpkg-query > /dev/null &&
    unpack "$1/haproxy" haproxy liblua5.3-0 libopentracing-c-wrapper0 libopentracing1; then return; fi
  echo "dev: going on without HAProxy, whose tests will be skipped" >&2
}

# Installing Slurm or MUNGE would start services. The tests look for both under slurm/ in the build DIRECTORY.
unpack_slurm() {
  if command -v dpkg-query > /dev/null && unpack "$1/slurm" "${slurm_packages[@]}"; then return; fi
  echo "dev: going on without Slurm, whose tests will be skipped" >&2
}

# Installing systemd would change how the machine starts. The tests look for its tools under systemd/ in the DIRECTORY.
unpack_systemd() {
  if command -v dpkg-query > /dev/null && unpack "$1/systemd" "${systemd_packages[@]}"; then return; fi
  echo "dev: going on without systemd, whose tests will be skipped" >&2
}

# fetch_from_conda DIRECTORY PACKAGE[=VERSION] does nothing without micromamba, or if the package's program is there.
fetch_from_conda() {
  if [[ -x $1/bin/${2%=*} ]] || ! command -v micromamba > /dev/null; then return; fi
  echo "dev: installing conda-forge's $2 under $1" >&2
  micromamba create --quiet --yes --prefix "$1" --channel conda-forge "$2" || echo "dev: going on without it" >&2
}

# Puts Debian's peers under DIRECTORY/debian and DIRECTORY/nats, and beside them a newer Redis and RabbitMQ.
unpack_peers() {
  unpack "$1/debian" "${peer_packages[@]}"
  unpack "$1/nats" nats-server
  unpack "$1/nginx" nginx
  fetch_from_conda "$1/conda" redis-server
  fetch_from_conda "$1/rabbitmq" rabbitmq-server=4.2
}
