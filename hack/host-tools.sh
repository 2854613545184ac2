#!/usr/bin/env bash
# Unpacks the Debian packages that the long tests run beside the agent.
#
#   hack/host-tools.sh daemons|machine...
#
# Installing them would change how this machine runs, so each set goes into a folder under
# ${XDG_CACHE_HOME:-~/.cache}/anyvip, which the tests lay over /usr and /etc for their own processes.
set -euo pipefail

cache=${XDG_CACHE_HOME:-$HOME/.cache}/anyvip

die() { echo "host-tools: $*" >&2; exit 1; }

# unpack FOLDER PACKAGE... unpacks the packages and their dependencies, less what this machine has.
unpack() {
	local root=$cache/$1 missing package
	shift
	[[ $(cat "$root/packages" 2>/dev/null) != "$*" ]] || return 0
	command -v apt-get >/dev/null || die "these tests need Debian's packages $*"
	echo "host-tools: unpacking $*" >&2
	apt-get update -qq
	# A line that gives the installed version, in brackets, is an upgrade.
	missing=$(apt-get install --simulate --no-install-recommends "$@" | awk '$1 == "Inst" && $3 !~ /^\[/ { print $2 }')
	rm -rf "$root"
	mkdir -p "$root"/{downloads,etc,usr/{bin,sbin,lib}}
	ln -s usr/{bin,sbin,lib} "$root"
	for package in $missing; do
		(cd "$root/downloads" && apt-get download -qq -o APT::Sandbox::User=root "$package")
		dpkg-deb --fsys-tarfile "$root/downloads/$package"_*.deb | tar -x --keep-directory-symlink -C "$root"
	done
	rm -r "$root/downloads"
	echo "$*" >"$root/packages"
}

usage="usage: hack/host-tools.sh daemons|machine..."
(($#)) || die "$usage"
for what; do
	case $what in
	daemons) unpack daemons dbus-daemon dbus-system-bus-common firewalld network-manager systemd gobgpd exabgp ;;
	machine) unpack machine qemu-system-x86 "linux-image-$(dpkg --print-architecture)" busybox-static kmod cpio ipset iptables conntrack ;;
	*) die "$usage" ;;
	esac
done
