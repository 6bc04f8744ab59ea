# shellcheck shell=bash
# What each ./dev command needs, and how it gets installed.

export build_packages=(
	build-essential cmake ninja-build pkg-config python3 python3-pip
	libaio-dev libblkid-dev libbsd-dev libcmocka-dev libdpdk-dev libibverbs-dev libisal-dev
	libjansson-dev libnuma-dev libnvme-dev librbd-dev librdmacm-dev libssl-dev libsystemd-dev
	librocksdb-dev liburing-dev libuv1-dev uuid-dev
)
export lint_packages=(clang-format clang-tidy libclang-rt-dev python3-venv shellcheck)
# The second line is what the .deb's client needs. Its manual page is made by running it.
export packaging_packages=(
	ansible-core debhelper dh-python help2man python3-setuptools python3-shtab python3-wheel
	python3-cheroot python3-prometheus-client python3-requests python3-rich python3-yaml
)
export soak_packages=(e2fsprogs iproute2 nftables procps python3-venv)
export test_packages=(
	"${soak_packages[@]}"
	"${packaging_packages[@]}"
	bash-completion curl e2fsprogs fdisk fio git iproute2 libiscsi-bin man-db openssl procps
	python3-venv strace systemd
)
# llvm has the programs that put names to a crash's addresses, and that report coverage.
export fuzz_packages=(clang libclang-rt-dev llvm)
export lab_packages=(
	dmsetup ibverbs-providers kmod nvme-cli open-iscsi qemu-system-x86 socat xz-utils zstd
)

# The distribution's Python, which python3-venv belongs to, whatever else is on the path.
python=/usr/bin/python3

as_root() {
	if ((EUID == 0)); then
		"$@"
	elif command -v sudo >/dev/null; then
		sudo "$@"
	else
		echo "dev: sudo is missing; run this as root, then try again: $*" >&2
		exit 1
	fi
}

# So that test and lint can run side by side: only one installs, or builds into build/, at a time.
take_turn() {
	mkdir -p build
	exec {turn}>build/lock
	flock "$turn"
}

end_turn() {
	exec {turn}>&-
}

apt_get() {
	as_root env DEBIAN_FRONTEND=noninteractive ${start_no_service:+SYSTEMD_OFFLINE=1} \
		apt-get -qq -o Acquire::Retries=3 -o DPkg::Lock::Timeout=600 -o Dpkg::Use-Pty=0 "$@"
}

# One unreachable source fails the update, yet the others may have all that is wanted.
refresh_package_lists() {
	apt_get update || echo "dev: going on with the package lists at hand" >&2
}

install_packages() {
	if ! command -v dpkg-query >/dev/null; then
		echo "dev: this is not Debian; assuming that the likes of these are installed: $*" >&2
		return
	fi

	local installed package missing=()
	installed=$(dpkg-query --show --showformat '${db:Status-Status} ${Package}\n')
	for package; do
		grep -qxF "installed $package" <<<"$installed" || missing+=("$package")
	done
	((${#missing[@]})) || return 0

	echo "Installing ${missing[*]}"
	refresh_package_lists
	apt_get install --yes --no-install-recommends "${missing[@]}" >/dev/null
}

# The tests start a cluster of their own, so the packages' services must not run, now or after a
# boot. Those of a package that was there already are left as they are. A preset keeps the others
# from ever being enabled, so a run may stop at any point.
install_ceph() {
	local package units=() preset=/etc/systemd/system-preset/00-basalt-dev-ceph.preset
	local -A services=([ceph-base]=ceph-crash.service [ceph-common]='ceph.target rbdmap.service'
		[ceph-mon]=ceph-mon.target [ceph-osd]=ceph-osd.target)
	for package in "${!services[@]}"; do
		[[ $(dpkg-query --show --showformat '${db:Status-Status}' "$package" 2>&1) == installed ]] ||
			read -ra units <<<"${units[*]} ${services[$package]}"
	done
	if ((${#units[@]})) && command -v dpkg-query >/dev/null; then
		printf 'disable %s\n' "${units[@]}" | as_root install -D -m 644 /dev/stdin "$preset"
	fi
	start_no_service=true install_packages "${!services[@]}"
	[[ ! -e $preset ]] || as_root rm "$preset"
}

# Usage: pins_of GROUP...
pins_of() {
	"$python" -c 'import sys, tomllib
with open("pyproject.toml", "rb") as file:
    groups = tomllib.load(file)["dependency-groups"]
print(*(pin for group in sys.argv[1:] for pin in groups[group]), sep="\n")' "$@"
}

install_client_libraries() {
	local pins stamp=build/python/installed
	pins=$(pins_of client)
	[[ ! -f $stamp || $(<"$stamp") != "$pins" ]] || return 0

	echo "Installing the client's libraries in build/python"
	rm -rf build/python
	"$python" -m pip install --quiet --disable-pip-version-check --root-user-action ignore \
		--target build/python -r /dev/stdin <<<"$pins"
	echo "$pins" >"$stamp"
}

install_python_tools() {
	local pins wanted stamp=.venv/installed
	pins=$(pins_of client dev)
	# A virtual environment survives neither a move nor a new Python.
	wanted="$PWD $("$python" --version) $pins"
	[[ ! -f $stamp || $(<"$stamp") != "$wanted" ]] || return 0

	echo "Installing the Python tools in .venv"
	"$python" -m venv --clear .venv
	.venv/bin/python -m pip install --quiet --disable-pip-version-check -r /dev/stdin <<<"$pins"
	echo "$wanted" >"$stamp"
}

install_guest_kernel() {
	tests/tools/vm-run --prepare && return
	echo "dev: refreshing the package lists, then trying again" >&2
	refresh_package_lists
	tests/tools/vm-run --prepare
}
